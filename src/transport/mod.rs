//! Carrying requests to a node, and its answers back.
//!
//! A real node is a `link` with up to three long-lived `shell`s. Each sits at the end of a `pipe`,
//! which leads to this machine or through `ssh`. `reading` turns sources into a shell's `job`s.

mod aside;
pub mod child;
mod exec;
mod job;
mod link;
mod pipe;
mod reading;
mod shell;
pub mod speed;
mod ssh;
#[cfg(test)]
mod tests;
mod write;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::model::Host;
use crate::model::change::{Change, Outcome};
use crate::model::request::{Answer, Output, Source, Unreachable};
use crate::model::text::positive;
pub use exec::{CommandEnding, CommandOutcome, RemoteCommand, StopSignal};
use link::{ShellLink, ShellTarget};

/// Reads on one lane never wait for those on the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Temperatures.
    Fast,
    /// Facts.
    Slow,
}

/// Leave to change a node. Every write needs one, and `Cluster::permit` alone hands them out.
#[derive(Clone, Copy, Debug)]
pub struct Permit(());

impl Permit {
    pub fn unless(read_only: bool) -> Option<Self> {
        (!read_only).then_some(Self(()))
    }
}

/// A program to run on the shell that is kept for writes, where no polling deadline applies.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub words: Vec<String>,
    pub stdin: Vec<u8>,
    /// Through `sudo -n`, unless the login is root or the inventory says not to.
    pub as_root: bool,
    pub deadline: Duration,
}

/// Why a write has no answer, and whether it may have happened all the same.
#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
    /// The node certainly did not get the request.
    #[error("{0}")]
    NotSent(Unreachable),
    /// The node may or may not have acted.
    #[error("{0}")]
    Lost(Unreachable),
}

/// The way that a link takes to its node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// Kilter's own SSH client.
    BuiltIn,
    /// The system's `ssh`, and why.
    SystemSsh(String),
    Local,
    Simulated,
}

/// One node, real or simulated. A link connects when first asked, and again after a loss.
pub trait Link: Send + Sync {
    /// Where the name leads (`user@host:port`), without connecting.
    fn address(&self) -> BoxFuture<'_, Result<String, Unreachable>>;

    /// One answer for each source, in order.
    fn read<'a>(
        &'a self,
        lane: Lane,
        sources: &'a [Source],
    ) -> BoxFuture<'a, Result<Vec<Answer>, Unreachable>>;

    fn run(&self, permit: Permit, run: Invocation) -> BoxFuture<'_, Result<Output, WriteError>>;

    fn change<'a>(
        &'a self,
        permit: Permit,
        change: &'a Change,
    ) -> BoxFuture<'a, Result<Outcome, WriteError>> {
        Box::pin(async move { Ok(write::outcome(self.run(permit, write::script(change)).await?)) })
    }

    /// Runs an admin's own command, at most once, until it ends, its deadline comes or `stop` says so.
    fn exec<'a>(
        &'a self,
        _: Permit,
        _: &'a RemoteCommand,
        _stop: StopSignal,
    ) -> BoxFuture<'a, CommandOutcome> {
        Box::pin(async { CommandEnding::NotRun("it takes no commands".to_owned()).into() })
    }

    /// The user asked to try again: forgets a refused login, and any backoff.
    fn retry(&self) {}

    /// The way that the latest attempt took.
    fn route(&self) -> Route {
        Route::Simulated
    }

    /// The `ssh` that gives the user a shell on the node, where it is reached by SSH.
    fn login(&self, _: Permit) -> Option<std::process::Command> {
        None
    }
}

/// How long to wait for a node, and for the commands that name nodes.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    #[serde(deserialize_with = "seconds")]
    pub connect_seconds: f64,
    #[serde(deserialize_with = "seconds")]
    pub sensor_seconds: f64,
    #[serde(deserialize_with = "seconds")]
    pub probe_seconds: f64,
    #[serde(deserialize_with = "seconds")]
    pub group_seconds: f64,
    #[serde(deserialize_with = "seconds")]
    pub ansible_seconds: f64,
}

fn seconds<'a, D: serde::Deserializer<'a>>(from: D) -> Result<f64, D::Error> {
    positive(from, "a number of seconds")
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            connect_seconds: 10.0,
            sensor_seconds: 3.0,
            probe_seconds: 20.0,
            group_seconds: 20.0,
            ansible_seconds: 120.0,
        }
    }
}

impl Timeouts {
    fn connect(self) -> Duration {
        Self::duration(self.connect_seconds)
    }

    fn reading(self, lane: Lane) -> Duration {
        Self::duration(match lane {
            Lane::Fast => self.sensor_seconds,
            Lane::Slow => self.probe_seconds,
        })
    }

    pub fn group(self) -> Duration {
        Self::duration(self.group_seconds)
    }

    pub fn ansible(self) -> Duration {
        Self::duration(self.ansible_seconds)
    }

    /// Any number gives a usable wait, from a tenth of a second to a day.
    fn duration(seconds: f64) -> Duration {
        Duration::try_from_secs_f64(seconds.clamp(0.1, 86_400.0)).unwrap_or(Duration::from_secs(10))
    }
}

/// What the links to real nodes share.
pub struct Connector {
    client: Arc<ssh::Client>,
    timeouts: Timeouts,
}

impl Connector {
    /// `ssh_config` is as in `ssh -F`.
    pub fn new(ssh_config: Option<PathBuf>, timeouts: Timeouts) -> Self {
        // The usual soft limit of 1,024 is less than a cluster. Should raising it fail, the nodes
        // beyond it say so.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        // Most of a connection's buffers are never touched, but huge pages would make them resident.
        let _ = rustix::thread::disable_transparent_huge_pages(true);
        Self { client: Arc::new(ssh::Client::new(ssh_config, timeouts)), timeouts }
    }

    /// Lets later commands know which hosts the built-in client fails on.
    pub fn keep_notes_in(&self, folder: PathBuf) {
        self.client.keep_notes_in(folder);
    }

    pub fn ssh(&self, host: &Host) -> Arc<dyn Link> {
        let target = ShellTarget::Ssh(
            Box::new(ssh::Remote::new(self.client.clone(), host)),
            host.name.clone(),
        );
        Arc::new(ShellLink::new(target, self.timeouts, host.login.sudo.unwrap_or(true)))
    }

    /// This machine, without SSH.
    pub fn local(&self) -> Arc<dyn Link> {
        Arc::new(ShellLink::new(ShellTarget::Local(None), self.timeouts, true))
    }
}
