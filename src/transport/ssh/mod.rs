//! Choosing, for each host, between the built-in client and the system's `ssh`.
//!
//! The built-in client only ever says yes: to a plainly known key, on settings that it follows in
//! full. Every doubt goes to the system's `ssh`, whose verdict stands.

mod config;
mod faults;
mod gate;
mod known_hosts;
mod login;
mod session;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::process::Command;
use tokio::sync::Semaphore;

use super::pipe::Pipe;
use super::shell::{Broken, NoShell, Purpose, Shell};
use super::{Lane, Route, Timeouts};
use crate::model::request::Unreachable;
use crate::model::{Host, lock};
use config::Settings;
use gate::{Gate, JumpHost};
use known_hosts::KnownHosts;
use login::Failure;
pub use session::Channel;
use session::Connection;

/// What all hosts share.
pub struct Client {
    config: Option<PathBuf>,
    timeouts: Timeouts,
    known_hosts: KnownHosts,
    /// Bounds the `ssh -G` children.
    resolving: Semaphore,
    direct: Gate,
    jump_hosts: Mutex<HashMap<String, Arc<JumpHost>>>,
}

impl Client {
    pub fn new(config: Option<PathBuf>, timeouts: Timeouts) -> Self {
        Self {
            config,
            timeouts,
            known_hosts: KnownHosts::default(),
            resolving: Semaphore::new(16),
            direct: Gate::new(48),
            jump_hosts: Mutex::default(),
        }
    }

    fn plain_ssh(&self) -> std::process::Command {
        let mut ssh = std::process::Command::new("ssh");
        if let Some(config) = &self.config {
            ssh.arg("-F").arg(config);
        }
        ssh
    }

    fn ssh(&self) -> Command {
        let mut ssh = Command::from(self.plain_ssh());
        // BatchMode does not reach the ssh of a ProxyJump, which would prompt over the console.
        ssh.env("SSH_ASKPASS_REQUIRE", "force").env("SSH_ASKPASS", "false").arg("-T");
        ssh
    }

    fn jump_host(&self, settings: &Settings) -> Option<Arc<JumpHost>> {
        Some(lock(&self.jump_hosts).entry(settings.first_hop.clone()?).or_default().clone())
    }
}

#[derive(Default)]
struct State {
    settings: Option<Arc<Settings>>,
    connection: Option<Connection>,
    /// Why the latest attempt went through the system's ssh.
    system: Option<String>,
    /// That attempt worked, so the built-in client need not fail again first.
    stay_on_system: bool,
    failure: Option<(Instant, Unreachable)>,
}

/// One host.
pub struct Remote {
    client: Arc<Client>,
    /// What names it to ssh.
    arguments: Vec<String>,
    state: Mutex<State>,
    /// One login at a time, so that a refusal is met once.
    opening: tokio::sync::Mutex<()>,
}

impl Remote {
    pub fn new(client: Arc<Client>, host: &Host) -> Self {
        let arguments = config::arguments(host);
        Self { client, arguments, state: Mutex::default(), opening: Default::default() }
    }

    pub async fn address(&self) -> Result<String, Unreachable> {
        Ok(self.settings().await?.address())
    }

    pub fn login(&self) -> std::process::Command {
        let mut ssh = self.client.plain_ssh();
        ssh.args(&self.arguments);
        ssh
    }

    pub fn route(&self) -> Route {
        lock(&self.state).system.clone().map_or(Route::BuiltIn, Route::SystemSsh)
    }

    /// The user may have mended keys or settings, so those of a failed host are read again.
    pub fn retry(&self) {
        let mut state = lock(&self.state);
        if state.failure.is_some() {
            if let Some(jump) = state.settings.as_ref().and_then(|s| self.client.jump_host(s)) {
                jump.retry();
            }
            *state = State { connection: state.connection.take(), ..State::default() };
        }
    }

    async fn settings(&self) -> Result<Arc<Settings>, Unreachable> {
        if let Some(settings) = lock(&self.state).settings.clone() {
            return Ok(settings);
        }
        let _turn = self.client.resolving.acquire().await;
        let patience = self.client.timeouts.connect();
        let settings = Settings::resolve(self.client.ssh(), &self.arguments, patience).await?;
        Ok(lock(&self.state).settings.insert(Arc::new(settings)).clone())
    }

    pub async fn open(&self, purpose: Purpose) -> Result<Shell, Unreachable> {
        let asked = Instant::now();
        let _alone = self.opening.lock().await;
        if let Some((when, failure)) = &lock(&self.state).failure
            && (failure.needs_user || *when > asked)
        {
            return Err(failure.clone());
        }
        let opened = self.attempt(purpose).await;
        lock(&self.state).failure = opened.as_ref().err().map(|why| (Instant::now(), why.clone()));
        opened
    }

    async fn attempt(&self, purpose: Purpose) -> Result<Shell, Unreachable> {
        // A connection that fails here is forgotten, but lives on for a write that is using it.
        let kept = lock(&self.state).connection.take();
        if let Some(connection) = kept {
            match self.shell_on(connection, purpose).await {
                Ok(shell) => return Ok(shell),
                // It died unnoticed, or the server allows it no more sessions.
                Err(NoShell { broken: Broken::Closed, .. }) => {}
                Err(none) => return Err(none.broken.into()),
            }
        }
        let settings = self.settings().await?;
        let settled = {
            let state = lock(&self.state);
            state.system.clone().filter(|_| state.stay_on_system)
        };
        let why = match settled.or_else(|| settings.needs_system_ssh()) {
            Some(why) => why,
            None => {
                lock(&self.state).system = None;
                match self.built_in(&settings, purpose).await {
                    Ok(shell) => return Ok(shell),
                    Err(Failure::Down(why)) => return Err(why),
                    Err(Failure::Unable(why)) => why.to_owned(),
                }
            }
        };
        lock(&self.state).system = Some(why);
        let opened = self.system(&settings, purpose).await;
        lock(&self.state).stay_on_system = opened.is_ok();
        opened
    }

    async fn shell_on(&self, connection: Connection, purpose: Purpose) -> Result<Shell, NoShell> {
        // sshd itself grants a channel, so a node that is slow to do so has frozen.
        let (soon, patience) =
            (self.client.timeouts.reading(Lane::Fast), self.client.timeouts.connect());
        let channel = connection.open(purpose.command(), soon, patience).await;
        let channel = channel.map_err(|broken| NoShell { broken, said: String::new() })?;
        let shell = Shell::greet(Pipe::Channel(channel), patience).await?;
        lock(&self.state).connection = Some(connection);
        Ok(shell)
    }

    async fn built_in(&self, settings: &Arc<Settings>, purpose: Purpose) -> Result<Shell, Failure> {
        let (known_hosts, patience) = (&self.client.known_hosts, self.client.timeouts.connect());
        let mut turn = self.client.direct.enter().await;
        let trust = known_hosts.trust(settings).map_err(Failure::Unable)?;
        let socket = turn.keep_for(gate::TCP, login::dial(settings, patience)).await?;
        let rest = async {
            let connection = login::log_in(socket, settings, &trust, patience).await?;
            self.shell_on(connection, purpose).await.map_err(|none| match none.broken {
                Broken::Closed => Failure::Unable("the built-in client got no shell"),
                broken => Failure::Down(broken.into()),
            })
        };
        turn.keep_for(gate::LOGIN, rest).await
    }

    async fn system(&self, settings: &Settings, purpose: Purpose) -> Result<Shell, Unreachable> {
        let login = async {
            let patience = self.client.timeouts.connect();
            let mut ssh = self.client.ssh();
            ssh.args(settings.system_options(patience))
                .args(&self.arguments)
                .arg(purpose.command());
            let pipe = Pipe::spawn(&mut ssh, true).map_err(|error| faults::cannot_start(&error))?;
            // A little longer than ssh waits, so that it can say what it was waiting for.
            let greeted = Shell::greet(pipe, patience + Duration::from_secs(2)).await;
            greeted.map_err(|none| match none.broken {
                Broken::Closed => faults::of_ssh(&none.said, settings),
                broken => broken.into(),
            })
        };
        match self.client.jump_host(settings) {
            Some(jump) => jump.pass(login).await,
            None => self.client.direct.enter().await.keep_for(gate::LOGIN, login).await,
        }
    }
}
