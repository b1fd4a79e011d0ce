//! What every command has to hand: the cluster, progress and confirmation.

use std::io::{self, IsTerminal};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::inside::OpenConsole;
use super::options::Global;
use super::output;
use crate::cluster::{Cluster, Options};
use crate::model::Control;

/// Work that ends sooner shows no progress bar.
const TICK: Duration = Duration::from_millis(250);

/// One command's options, and the cluster that it opened, to be closed after it.
pub struct Context {
    pub global: Global,
    cluster: OnceLock<Arc<Cluster>>,
    /// The console that it was typed in, which has the terminal.
    console: Option<OpenConsole>,
}

impl Context {
    pub fn new(global: Global, console: Option<OpenConsole>) -> Self {
        Self { global, cluster: OnceLock::new(), console }
    }

    /// The cluster of the nodes that the options choose.
    pub fn cluster(&self) -> Result<Arc<Cluster>> {
        self.cluster_with(&self.global.resolve()?)
    }

    /// For a command that is about Slurm: where no nodes are named, it has Slurm's, if any.
    pub fn slurm_cluster(&self) -> Result<Arc<Cluster>> {
        let mut options = self.global.resolve()?;
        if !options.names_nodes() {
            match options.settings.slurm.is_local() {
                true => options.settings.inventory = Some("slurm".into()),
                // A cluster needs a node even so; it contacts none.
                false => options.take.push("none".into()),
            }
        }
        self.cluster_with(&options)
    }

    /// For a command that needs nodes: where none are named and this machine has a Slurm, Slurm's.
    pub fn cluster_or_slurms(&self) -> Result<Arc<Cluster>> {
        if self.global.resolve()?.settings.slurm.is_local() {
            self.slurm_cluster()
        } else {
            self.cluster()
        }
    }

    /// For a command that takes its nodes as an argument.
    pub fn cluster_of_nodes(&self, nodeset: String) -> Result<Arc<Cluster>> {
        let mut options = self.global.resolve()?;
        anyhow::ensure!(
            options.take.is_empty(),
            "name the nodes once, without -w; -x leaves some out"
        );
        options.take.push(nodeset);
        self.cluster_with(&options)
    }

    pub fn cluster_with(&self, options: &Options) -> Result<Arc<Cluster>> {
        let cluster = match &self.console {
            Some(console) => console.cluster_for(options)?,
            None => Cluster::open(options)?,
        };
        for warning in cluster.inventory.warnings.iter().chain(&cluster.slip) {
            output::note(format!("warning: {warning}"));
        }
        Ok(self.cluster.get_or_init(|| cluster).clone())
    }

    pub fn close(&self) {
        let Some(cluster) = self.cluster.get() else { return };
        let unsaved =
            cluster.history.flush().err().map(|error| format!("history was not saved: {error:#}"));
        let warnings = [
            unsaved.or_else(|| cluster.history.warning()),
            cluster.slurm.warning(),
            cluster.attachment.warning(),
        ];
        for warning in warnings.into_iter().flatten() {
            output::note(format!("warning: {warning}"));
        }
    }

    /// Runs long work with a progress bar on a terminal. Ctrl-C asks it to stop; a second ends it.
    pub async fn waiting<T>(
        &self,
        doing: &str,
        work: impl AsyncFnOnce(&Control) -> Result<T>,
    ) -> Result<T> {
        if let Some(console) = &self.console {
            return work(&console.control).await;
        }
        let control = Control::default();
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} {elapsed}")?;
        let bar = ProgressBar::no_length().with_style(style).with_message(doing.to_owned());
        let mut interrupts =
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + TICK, TICK);
        let mut work = std::pin::pin!(work(&control));
        let result = loop {
            tokio::select! {
                result = &mut work => break result,
                _ = interrupts.recv() => match control.is_cancelled() {
                    true => break Err(crate::model::Cancelled.into()),
                    false => control.cancel(),
                },
                _ = ticks.tick() => {
                    let (done, total) = control.progress();
                    bar.set_length(total);
                    bar.set_position(done);
                }
            }
        };
        bar.finish_and_clear();
        result
    }

    /// Has the user type `answer` to go ahead, unless `--yes` was given.
    pub async fn confirm(&self, question: &str, answer: &str) -> Result<()> {
        if self.global.yes {
            return Ok(());
        }
        ensure!(
            self.console.is_none() && io::stdin().is_terminal(),
            "nothing was changed: confirm on a terminal, or add --yes"
        );
        output::note(question);
        let typed = tokio::task::spawn_blocking(|| io::stdin().lines().next());
        tokio::select! {
            typed = typed => match typed?.transpose()? {
                Some(typed) if typed.trim() == answer => Ok(()),
                _ => bail!("nothing was changed: the answer was not {answer}"),
            },
            _ = tokio::signal::ctrl_c() => bail!("nothing was changed"),
        }
    }
}
