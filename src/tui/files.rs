//! Asking for a file, saving to one, and opening one in the user's editor, for any screen.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::app::{App, Effect};
use super::dialog;
use crate::cluster::settings::from_home;

/// As far as the names that begin with `typed` agree.
fn completed(typed: &str) -> String {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |at| at + 1));
    let entries =
        from_home(Path::new(folder)).ok().and_then(|it| Path::new(".").join(it).read_dir().ok());
    let names = entries.into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok().filter(|name| name.starts_with(start))?;
        Some(if entry.path().is_dir() { name + "/" } else { name })
    });
    let shared = names.reduce(|a, b| {
        a.chars().zip(b.chars()).map_while(|(a, b)| (a == b).then_some(a)).collect()
    });
    format!("{folder}{}", shared.as_deref().unwrap_or(start))
}

fn ask_path(
    app: &mut App,
    (title, question): (&str, &str),
    typed: &str,
    answered: impl Fn(&mut App, PathBuf) -> Result<()> + Send + 'static,
) {
    dialog::ask(app, title, question, typed, move |app, typed| {
        answered(app, from_home(typed.as_ref())?)
    });
    app.dialog.iter_mut().for_each(|dialog| dialog.complete_with(completed));
}

/// Asks for a file that exists. An empty answer is `None`.
pub fn choose(
    app: &mut App,
    asked: (&str, &str),
    present: Option<PathBuf>,
    chosen: fn(&mut App, Option<PathBuf>) -> Result<()>,
) {
    ask_path(app, asked, &present.unwrap_or_default().to_string_lossy(), move |app, path| {
        let path = Some(path).filter(|path| !path.as_os_str().is_empty());
        ensure!(path.as_ref().is_none_or(|path| path.is_file()), "there is no such file");
        chosen(app, path)
    });
}

pub fn write_file(app: &mut App, suggested: &str, text: String) {
    write_with(app, suggested, move |path| Ok(std::fs::write(path, text)?));
}

/// Asks where to save something, and refuses a file that exists.
pub fn write_with(
    app: &mut App,
    suggested: &str,
    save: impl FnOnce(&Path) -> Result<()> + Clone + Send + 'static,
) {
    ask_path(app, ("Write", "To which new file?"), suggested, move |app, path| {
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
