//! `kilter init`, `completions` and `man`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use clap::CommandFactory;
use serde::Serialize;

use super::{Cli, Context, Status, output};
use crate::cluster::settings;
use crate::model::RuleFiles;
use crate::model::text::count;
use crate::tui::theme;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a starter configuration, with the rules and themes to edit
    #[command(after_help = "Files that exist are kept.\n\nExample:\n  kilter init")]
    Init {
        /// Where to write [default: ~/.config/kilter]
        folder: Option<PathBuf>,
    },
    /// Print completions for a shell
    #[command(after_help = "Example:\n  kilter completions bash > /etc/bash_completion.d/kilter")]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for each command
    #[command(
        after_help = "Examples:\n  kilter man | man -l -\n  kilter man -o /usr/local/share/man/man1"
    )]
    Man {
        /// Write all the pages into this folder
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Init { folder } => {
                init(&folder.map_or_else(settings::config_folder, Ok)?, cx.global.json)?
            }
            Self::Completions { shell } => {
                // The generator panics when its output closes early.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "kilter", &mut script);
                let script = super::get::complete_keys(shell, String::from_utf8(script)?);
                output::raw(|out| out.write_all(script.as_bytes()))?;
            }
            Self::Man { output: None } => {
                output::raw(|out| clap_mangen::Man::new(Cli::command()).render(out))?
            }
            Self::Man { output: Some(folder) } => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
                .with_context(|| format!("cannot write to {}", folder.display()))?,
        }
        Ok(Status::Well)
    }
}

#[derive(Serialize)]
struct InitJson<'a> {
    folder: &'a str,
    written: Vec<String>,
    kept: Vec<String>,
}

fn init(folder: &Path, as_json: bool) -> Result<()> {
    let rules = RuleFiles::built_in();
    let mut files = vec![("config.toml".to_owned(), settings::STARTER)];
    for domain in rules.domains() {
        files.extend(
            rules.files(domain).map(|(name, file)| (format!("rules/{domain}/{name}"), &*file.text)),
        );
    }
    files.extend(theme::built_in().map(|(name, text)| (format!("themes/{name}.toml"), text)));

    let (mut written, mut kept) = (Vec::new(), Vec::new());
    for (name, text) in files {
        let path = folder.join(&name);
        let created = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| File::create_new(&path));
        match created.and_then(|mut file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_file() => {
                kept.push(name)
            }
            done => written.push(
                done.map(|()| name).with_context(|| format!("cannot write {}", path.display()))?,
            ),
        }
    }
    if as_json {
        return output::json(&InitJson { folder: &folder.to_string_lossy(), written, kept });
    }
    output::print(format!(
        "Wrote {} in {}, and kept {} that existed.\nName your inventory in config.toml; then `kilter` alone opens the console.",
        count(written.len(), "file"),
        folder.display(),
        kept.len(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example() {
        fn check(command: &clap::Command) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(
                command.has_subcommands() || help.contains("kilter "),
                "{} has no example",
                command.get_name()
            );
            command.get_subcommands().for_each(check);
        }
        Cli::command().debug_assert();
        check(&Cli::command());
    }
}
