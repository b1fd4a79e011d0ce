//! Saving to a file, and opening one in the user's editor, for any screen.

use super::app::{App, Effect};
use super::dialog;
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::process::Command;

pub fn write_file(app: &mut App, suggested: &str, text: String) {
    write_with(app, suggested, move |path| Ok(std::fs::write(path, text)?));
}

/// Asks where to save something, and refuses a file that exists.
pub fn write_with(
    app: &mut App,
    suggested: &str,
    save: impl FnOnce(&Path) -> Result<()> + Clone + Send + 'static,
) {
    dialog::ask(app, "Write", "To which new file?", suggested, move |app, path| {
        let (path, save) = (std::path::absolute(path)?, save.clone());
        ensure!(!path.exists(), "that file exists; give another name");
        let write = move |_: &_, _: &_| {
            save(&path).with_context(|| format!("cannot write {}", path.display())).map(|()| path)
        };
        app.start_blocking("writing", write, |app, path| {
            app.say(format!("wrote {}", path.display()));
            Ok(())
        });
        Ok(())
    });
}

/// Opens `path:line` in the user's editor.
pub fn edit(app: &mut App, place: &str) -> Result<()> {
    let (path, line) = place.rsplit_once(':').context("this has no place in a file")?;
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|set| !set.is_empty()));
    let words = shlex::split(editor.as_deref().unwrap_or("vi")).unwrap_or_default();
    let (program, options) = words.split_first().context("$EDITOR is not a command")?;
    let mut command = Command::new(program);
    command.args(options).arg(format!("+{line}")).arg(std::path::absolute(path)?);
    app.effects.push(Effect::Shell(command));
    Ok(())
}
