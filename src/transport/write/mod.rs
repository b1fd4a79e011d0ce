//! Changes, as shell scripts for a real node.
//!
//! The scripts are constant text for any POSIX shell. Data reaches them only as arguments or on
//! standard input, so no value is ever read as a command.

#[cfg(test)]
mod tests;

use std::time::Duration;

use super::Invocation;
use crate::model::change::{Change, LOCK_SECONDS, Outcome, setting};
use crate::model::request::Output;
use crate::model::text::sha256;

const COMMON: &str = include_str!("common.sh");
const SET_VALUE: &str = include_str!("set-value.sh");
const REPLACE_FILE: &str = include_str!("replace-file.sh");
const LOCK: &str = include_str!("lock.sh");

/// In memory, so that a reboot clears the lock and a full or read-only disk does not hinder it.
const LOCK_FOLDER: &str = "/run";

/// Taking CPUs offline or reserving huge pages can take the kernel a minute.
const DEADLINE: Duration = Duration::from_secs(120);

/// What sudo and the system say, and what that means to an admin.
const OBSTACLES: [(&str, &str); 14] = [
    ("password is required", "sudo wants a password; give this login NOPASSWD, or log in as root"),
    ("authentication is required", "sudo wants a password; give this login NOPASSWD"),
    ("must have a tty", "sudo wants a terminal; set `Defaults !requiretty` for this login"),
    ("not in the sudoers", "this login may not use sudo; add it to sudoers, or log in as root"),
    ("not allowed to", "sudo does not let this login run sh as root; allow it in sudoers"),
    ("sudo: not found", "sudo is not installed; install it, or log in as root"),
    ("sudo: command not found", "sudo is not installed; install it, or log in as root"),
    ("Read-only file system", "the filesystem is read-only"),
    ("No space left on device", "the disk is full"),
    ("quota exceeded", "the disk quota is used up"),
    ("Invalid argument", "the kernel refused the value (Invalid argument)"),
    ("resource busy", "it is in use, or is a mount point (Device or resource busy)"),
    ("Permission denied", "permission denied"),
    (
        "Operation not permitted",
        "not permitted; the file may be immutable, or the kernel locked down",
    ),
];

pub fn script(change: &Change) -> Invocation {
    let hash =
        |text: &Option<String>| text.as_ref().map_or("none".into(), |t| sha256(t.as_bytes()));
    match change {
        Change::SetValue { path, from, to } => shell(SET_VALUE, &[path, &setting(from), to], ""),
        Change::ReplaceFile { path, from, to } => {
            shell(REPLACE_FILE, &[path, &hash(from), &hash(to)], to.as_deref().unwrap_or(""))
        }
        Change::Lock { token, holder } => {
            shell(LOCK, &[token, holder, &LOCK_SECONDS.to_string()], "")
        }
        Change::Unlock { token, files } => {
            let words = [token, "", ""].into_iter().chain(files.iter().map(String::as_str));
            shell(LOCK, &Vec::from_iter(words), "")
        }
    }
}

fn shell(body: &str, arguments: &[&str], stdin: &str) -> Invocation {
    // sudo logs the whole command line, so the comments stay here.
    let lines = COMMON.lines().chain(body.lines()).map(str::trim_start);
    let script = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let script = script.collect::<Vec<_>>().join("\n");
    let words =
        ["sh", "-c", &script, "kilter", LOCK_FOLDER].into_iter().chain(arguments.iter().copied());
    Invocation {
        words: words.map(str::to_owned).collect(),
        stdin: stdin.into(),
        as_root: true,
        deadline: DEADLINE,
    }
}

pub fn outcome(output: Output) -> Outcome {
    match (output.status, output.stdout.split_once("kilter-moved ")) {
        (0, _) if output.stdout.trim_end().ends_with("kilter-done") => Outcome::Done,
        (3, Some((_, found))) => Outcome::Moved { found: found.trim_end().to_owned() },
        (status, _) => {
            let known = OBSTACLES.iter().find(|(said, _)| output.stderr.contains(said));
            // sudo may grumble about the host's name before the script says anything.
            let mut said = output.stderr.lines().filter(|line| !line.contains("unable to resolve"));
            let reason = match (known, said.next()) {
                (Some((_, meaning)), _) => (*meaning).to_owned(),
                (None, Some(line)) => line.chars().take(300).collect(),
                (None, None) => format!("the write ended with status {status}, and gave no reason"),
            };
            Outcome::Failed { reason }
        }
    }
}
