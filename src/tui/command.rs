//! Kilter's commands from within the console, for those that work on files and need no screen.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::app::App;
use super::dialog;
use crate::cluster::Cluster;
use crate::model::Control;

const HELP: &str = "Runs on these nodes, read-only, and shows what it prints:
  infer MODEL -e DB -q P,Q            gather -o night.jsonl
  learn MODEL -e DB -q P,Q -o OUT     rules check DIR";

pub fn ask(app: &mut App) -> Result<()> {
    dialog::ask(app, "kilter", HELP, "", |app, typed| {
        let words = shlex::split(typed).context("a quote is not closed")?;
        ensure!(!words.is_empty(), "type a command, or help");
        let title = format!("kilter {typed}");
        app.start(
            "running",
            |cluster, control| output(cluster, words, control),
            move |app, text| {
                dialog::read(app, &title, text);
                Ok(())
            },
        );
        Ok(())
    });
    Ok(())
}

async fn output(cluster: Arc<Cluster>, words: Vec<String>, control: Control) -> Result<String> {
    let mut command = Command::new(std::env::current_exe()?);
    // Changes go through the Plan screen, which previews them.
    command.args(std::env::args_os().skip(1)).args(cluster.permit().map(|_| "--read-only"));
    let mut ended =
        std::pin::pin!(command.args(words).stdin(Stdio::null()).kill_on_drop(true).output());
    loop {
        control.check()?;
        if let Ok(output) = tokio::time::timeout(Duration::from_millis(100), &mut ended).await {
            let output = output?;
            return Ok(
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
            );
        }
    }
}
