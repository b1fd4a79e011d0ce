//! `kilter` without a command.

use anyhow::Result;

use super::{Context, Status};

pub async fn run(cx: &Context) -> Result<Status> {
    cx.engine()?;
    Ok(Status::Well)
}
