//! Kilter's commands from within the console, for those that work on files and need no screen.

use anyhow::{Context, Result, ensure};

use super::app::App;
use super::dialog;
use crate::cli::run_in_console;

const HELP: &str = "Runs on these nodes, read-only, and shows what it prints:
  infer MODEL -e DB -q P,Q            gather -o night.jsonl
  learn MODEL -e DB -q P,Q -o OUT     rules check DIR";

const RUNNING: &str = "running";

pub fn ask(app: &mut App) -> Result<()> {
    ensure!(!app.is(RUNNING), "a command is running; {} stops it", app.keymap.press("stop"));
    dialog::ask(app, "kilter", HELP, "", |app, typed| {
        let words = shlex::split(typed).context("a quote is not closed")?;
        ensure!(!words.is_empty(), "type a command, or help");
        let title = format!("kilter {typed}");
        app.start(
            RUNNING,
            |cluster, control| run_in_console(cluster, words, control),
            move |app, text| {
                dialog::read(app, &title, text);
                Ok(())
            },
        );
        Ok(())
    });
    Ok(())
}
