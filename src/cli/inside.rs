//! A command that is typed in the console. It runs in the console's process, on its connections.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{CommandFactory, FromArgMatches};

use super::{Cli, Context, dispatch, output};
use crate::cluster::{self, Cluster, Nodes, Options, panics};
use crate::model::Control;
use crate::model::file::{forget_inputs_but, inputs};

/// That of a main thread, which is where commands otherwise run.
const STACK: usize = 8 << 20;
const GLANCE: Duration = Duration::from_millis(100);

/// What a command shares with the console that runs it.
pub struct OpenConsole {
    cluster: Arc<Cluster>,
    /// What it was opened with.
    options: Options,
    pub control: Control,
}

impl OpenConsole {
    /// The open cluster or, for options that choose another, one that shares what logins it can.
    pub fn cluster_for(&self, wanted: &Options) -> Result<Arc<Cluster>> {
        let own = &self.options;
        let is_same_way =
            wanted.nodes == own.nodes && wanted.settings.ssh_config == own.settings.ssh_config;
        let rest = |it: &Options| {
            let files = [&it.settings.inventory, &it.settings.rules, &it.settings.intent];
            (it.take.clone(), it.leave.clone(), files.map(Clone::clone), it.state.clone(), it.seed)
        };
        if is_same_way && rest(wanted) == rest(own) {
            return Ok(self.cluster.clone());
        }
        let holds_logins = own.nodes == Nodes::Ssh && self.cluster.attachment.attached().is_none();
        let shared = (is_same_way && holds_logins).then(|| self.cluster.reopen(wanted, true));
        shared.and_then(Result::ok).map_or_else(|| Cluster::open(wanted), Ok)
    }
}

/// All that the command printed, with its error if it had one. It runs as under `--read-only`.
pub async fn run_in_console(
    cluster: Arc<Cluster>,
    words: Vec<String>,
    control: Control,
) -> Result<String> {
    let (runtime, (done, text)) =
        (tokio::runtime::Handle::current(), tokio::sync::oneshot::channel());
    // Commands compute where they stand, which on a worker would hold up polling.
    std::thread::Builder::new().stack_size(STACK).spawn(move || {
        let earlier = inputs();
        let work = cluster::without_permits(panics::catch_async(run(cluster, words, control)));
        let (outcome, mut text) = runtime.block_on(output::captured(work));
        forget_inputs_but(earlier);
        if let Err(error) = outcome.unwrap_or_else(|bug| Err(bug.into())) {
            text += &format!("error: {error:#}");
        }
        _ = done.send(text);
    })?;
    Ok(text.await?)
}

async fn run(cluster: Arc<Cluster>, words: Vec<String>, control: Control) -> Result<()> {
    let is_terminal = |word: &String| ["/dev/std", "/dev/tty"].iter().any(|it| word.contains(it));
    ensure!(!words.iter().any(is_terminal), "the console is using the terminal; name a file");
    let line = std::env::args_os().chain(words.into_iter().map(Into::into));
    let matches = match Cli::command().try_get_matches_from(line) {
        Ok(matches) => matches,
        Err(usage) => return output::print(usage),
    };
    match matches.subcommand_name() {
        None => bail!("type a command, or help"),
        Some("exec") => bail!("exec has a screen of its own: type :exec"),
        Some(name @ ("watch" | "discover")) => {
            bail!("{name} goes on until it is stopped; run it from a shell")
        }
        Some(_) => {}
    }
    let (mut cli, own) = (Cli::from_arg_matches(&matches)?, <Cli as clap::Parser>::try_parse()?);
    cli.options.read_only = true;
    let console =
        OpenConsole { cluster, options: own.options.resolve()?, control: control.clone() };
    let cx = Context::new(cli.options, Some(console));
    let mut work = std::pin::pin!(dispatch(cli.command, &cx));
    let status = loop {
        if let Ok(status) = tokio::time::timeout(GLANCE, &mut work).await {
            break status;
        }
        control.check()?;
    };
    cx.close();
    status.map(drop)
}
