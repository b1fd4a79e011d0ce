//! A real node: a shell for temperatures, one for facts and one for writes, each opened when needed.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::BoxFuture;
use tokio::process::Command;
use tokio::sync::Mutex;

use super::exec::{self, CommandEnding, CommandOutcome, RemoteCommand, StopSignal, stop_wanted};
use super::pipe::Pipe;
use super::reading::{LaneReader, ReadInProgress};
use super::shell::{Broken, Purpose, Shell};
use super::ssh::Remote;
use super::{Invocation, Lane, Link, Permit, Route, Timeouts, WriteError, job};
use crate::model::NodeName;
use crate::model::request::{Answer, Output, Source, Unreachable};

/// Where shells come from.
pub enum ShellTarget {
    /// With a search path, `sh` and the tools come from there.
    Local(Option<PathBuf>),
    Ssh(Box<Remote>, NodeName),
}

impl ShellTarget {
    pub async fn open(&self, purpose: Purpose) -> Result<Shell, Unreachable> {
        match self {
            // Boxed, so that a round on an open shell does not carry the state of a login.
            Self::Ssh(remote, node) => Box::pin(log_in(remote, node, purpose)).await,
            Self::Local(tools) => Box::pin(open_local(tools.as_ref(), purpose)).await,
        }
    }
}

async fn log_in(remote: &Remote, node: &str, purpose: Purpose) -> Result<Shell, Unreachable> {
    let asked = std::time::Instant::now();
    let opened = remote.open(purpose).await;
    let ms = asked.elapsed().as_millis();
    match &opened {
        Ok(_) => tracing::info!(node, ?purpose, route = ?remote.route(), ms, "login"),
        Err(why) => tracing::warn!(node, why = why.reason, ms, "login failed"),
    }
    opened
}

async fn open_local(tools: Option<&PathBuf>, purpose: Purpose) -> Result<Shell, Unreachable> {
    let mut command = Command::new("/bin/sh");
    match tools {
        None => command.args(["-c", purpose.command()]),
        Some(tools) => {
            command.env("PATH", tools).args(["-c", &purpose.command().replace("/bin/sh", "sh")])
        }
    };
    let pipe = Pipe::spawn(&mut command, false).map_err(|error| {
        Unreachable::new(format!("cannot start /bin/sh: {error}"), "check this machine's limits")
    })?;
    Shell::greet(pipe, Timeouts::default().connect()).await.map_err(|none| none.broken.into())
}

#[derive(Default)]
struct ReadingLane {
    reader: Mutex<LaneReader>,
    /// What was set aside gets another chance at the next read.
    forgive: AtomicBool,
}

/// A link that renders requests as shell text. Its shells are apart, so a slow read delays no
/// round.
pub struct ShellLink {
    target: ShellTarget,
    timeouts: Timeouts,
    may_sudo: bool,
    lanes: [ReadingLane; 2],
    writer: Mutex<Option<Shell>>,
}

impl ShellLink {
    pub fn new(target: ShellTarget, timeouts: Timeouts, may_sudo: bool) -> Self {
        Self { target, timeouts, may_sudo, lanes: Default::default(), writer: Mutex::default() }
    }

    fn forgive(&self) {
        self.lanes.iter().for_each(|lane| lane.forgive.store(true, Ordering::Relaxed));
    }

    /// A shell that holds the request and waits for its input. Until that comes, nothing runs.
    async fn armed(&self, kept: Option<Shell>, request: Vec<u8>) -> Result<Shell, Unreachable> {
        let patience = self.timeouts.connect();
        if let Some(kept) = kept
            && let Ok(shell) = kept.exchange(request.clone(), patience).await
        {
            return Ok(shell);
        }
        Ok(self.target.open(Purpose::Writing).await?.exchange(request, patience).await?)
    }

    async fn write(&self, run: Invocation) -> Result<Output, WriteError> {
        if run.words.iter().any(|word| word.contains('\0')) {
            let why = Unreachable::new("an argument holds a NUL byte", "take it out of the value");
            return Err(WriteError::NotSent(why));
        }
        let (request, input) = job::write(&run.words, run.as_root && self.may_sudo, &run.stdin);
        let mut writer = self.writer.lock().await;
        let mut shell = self.armed(writer.take(), request).await.map_err(WriteError::NotSent)?;
        let sent = shell.send(input, run.deadline).await;
        sent.map_err(|broken| WriteError::NotSent(broken.into()))?;
        let reply = shell.reply(run.deadline).await.map_err(|broken| {
            let advice = "look at the node to see whether the change was made";
            WriteError::Lost(match broken {
                Broken::Closed => Unreachable::new("connection lost", advice),
                Broken::Stalled => Unreachable::new("the command did not end in time", advice),
                Broken::Flooded => Unreachable::new("the command printed too much", advice),
            })
        })?;
        *writer = Some(shell);
        Ok(reply.into())
    }
}

impl Link for ShellLink {
    fn address(&self) -> BoxFuture<'_, Result<String, Unreachable>> {
        Box::pin(async move {
            match &self.target {
                ShellTarget::Ssh(remote, _) => remote.address().await,
                ShellTarget::Local(_) => {
                    Ok(format!("local:{}", rustix::system::uname().nodename().to_string_lossy()))
                }
            }
        })
    }

    fn read<'a>(
        &'a self,
        lane: Lane,
        sources: &'a [Source],
    ) -> BoxFuture<'a, Result<Vec<Answer>, Unreachable>> {
        Box::pin(async move {
            let ReadingLane { reader, forgive } = &self.lanes[lane as usize];
            let mut reader = reader.lock().await;
            if forgive.swap(false, Ordering::Relaxed) {
                reader.forgive();
            }
            let patience = self.timeouts.reading(lane);
            let reading =
                ReadInProgress::new(&self.target, &mut reader, patience, lane == Lane::Fast);
            // A node that was away may have rebooted, which cures most hangs.
            reading.answer(sources).await.inspect_err(|_| self.forgive())
        })
    }

    fn run(&self, _: Permit, run: Invocation) -> BoxFuture<'_, Result<Output, WriteError>> {
        Box::pin(self.write(run))
    }

    fn exec<'a>(
        &'a self,
        _: Permit,
        command: &'a RemoteCommand,
        mut stop: StopSignal,
    ) -> BoxFuture<'a, CommandOutcome> {
        Box::pin(async move {
            let opened = tokio::select! {
                biased;
                () = stop_wanted(&mut stop) => return CommandEnding::unstarted().into(),
                opened = self.target.open(Purpose::Writing) => opened,
            };
            match opened {
                Ok(shell) => exec::run(shell, command, self.timeouts.connect(), stop).await,
                Err(why) => CommandEnding::NotRun(why.reason).into(),
            }
        })
    }

    fn retry(&self) {
        self.forgive();
        if let ShellTarget::Ssh(remote, _) = &self.target {
            remote.retry();
        }
    }

    fn login(&self, _: Permit) -> Option<std::process::Command> {
        match &self.target {
            ShellTarget::Ssh(remote, _) => Some(remote.login()),
            ShellTarget::Local(_) => None,
        }
    }

    fn route(&self) -> Route {
        match &self.target {
            ShellTarget::Ssh(remote, _) => remote.route(),
            ShellTarget::Local(_) => Route::Local,
        }
    }
}
