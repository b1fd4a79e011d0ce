//! `kilter allow`.

use anyhow::Result;

use super::{Context, Status};

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _cx: &Context) -> Result<Status> {
        match self {}
    }
}
