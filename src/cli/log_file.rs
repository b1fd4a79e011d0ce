//! `--log FILE`: a line for each login, round, judgement and step.
//!
//! Lines name nodes, keys and steps. They never hold a value, a file's text or a URL's path.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tracing::Level;

use crate::model::file::{has_contents, make_private};

/// How much the log says.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Detail {
    /// Failures
    Warn,
    /// Also logins, judgements, steps, and each node's first round
    Info,
    /// Also every round of every node
    Debug,
}

fn is_log(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start);
    let mut words = start.split_whitespace();
    let has_time = words.next().is_some_and(|it| it.parse::<Timestamp>().is_ok());
    Ok(has_time && words.next().is_some_and(|it| it.parse::<Level>().is_ok()))
}

fn open(path: &Path) -> Result<File> {
    ensure!(!has_contents(path) || is_log(path)?, "it holds something else; name another file");
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    if fs::symlink_metadata(path)?.is_file() {
        make_private(path);
    }
    Ok(file)
}

pub fn start(path: &Path, detail: Detail) -> Result<()> {
    let file = open(path).with_context(|| format!("cannot log to {}", path.display()))?;
    let level = match detail {
        Detail::Warn => Level::WARN,
        Detail::Info => Level::INFO,
        Detail::Debug => Level::DEBUG,
    };
    // A full disk must not print over the console.
    let format = tracing_subscriber::fmt().with_target(false).log_internal_errors(false);
    let logger = format.with_max_level(level).with_writer(Arc::new(file)).finish();
    tracing::subscriber::set_global_default(logger)?;
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // Only the place, since a message may quote what was being read.
        tracing::error!(at = panic.location().map(ToString::to_string), "panic");
        report(panic);
    }));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "start");
    Ok(())
}
