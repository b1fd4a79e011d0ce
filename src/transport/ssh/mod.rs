//! Choosing, for each host, between the built-in client and the system's `ssh`.
//!
//! The built-in client takes a host whose key is plainly known, on settings that it follows in
//! full. Every doubt goes to the system's `ssh`, whose verdict stands. Doubts are settled before
//! connecting where they can be, as sshd counts failures against our address.

mod account;
mod config;
mod detours;
mod faults;
mod gate;
mod keys;
mod known_hosts;
mod login;
mod proxy;
mod resolve;
mod session;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::pipe::Pipe;
use super::shell::{Broken, NoShell, Purpose, Shell};
use super::{Lane, Route, Timeouts};
use crate::model::request::Unreachable;
use crate::model::{Host, lock};
use account::Kerberos;
use config::SshSettings;
use detours::Detours;
use gate::{Failed, Gate, JumpHost};
use known_hosts::KnownHosts;
use login::LoginFailure;
use resolve::Resolver;
pub use session::Channel;
use session::Connection;

/// What all hosts share.
pub struct Client {
    resolver: Resolver,
    timeouts: Timeouts,
    known_hosts: KnownHosts,
    kerberos: Kerberos,
    detours: Detours,
    direct: Gate,
    jump_hosts: Mutex<HashMap<String, Arc<JumpHost>>>,
}

impl Client {
    pub fn new(config: Option<PathBuf>, timeouts: Timeouts) -> Self {
        Self {
            resolver: Resolver::new(config, timeouts.connect()),
            timeouts,
            known_hosts: KnownHosts::default(),
            kerberos: Kerberos::default(),
            detours: Detours::default(),
            direct: Gate::new(48),
            jump_hosts: Mutex::default(),
        }
    }

    pub fn keep_notes_in(&self, folder: PathBuf) {
        self.detours.0.get_or_init(|| folder);
    }

    fn hops(&self, settings: &SshSettings) -> Vec<Arc<JumpHost>> {
        let mut known = lock(&self.jump_hosts);
        settings
            .proxy
            .hops
            .iter()
            .map(|hop| known.entry(hop.clone()).or_default().clone())
            .collect()
    }

    /// Why the built-in client should not even try.
    async fn needs_system_ssh(&self, settings: &SshSettings) -> Option<String> {
        match settings.needs_system_ssh() {
            Some(why) => Some(why),
            None if settings.allows_kerberos && self.kerberos.has_ticket().await => {
                Some("there is a Kerberos ticket".to_owned())
            }
            None => self.detours.recall(settings),
        }
    }
}

#[derive(Default)]
struct State {
    settings: Option<Arc<SshSettings>>,
    /// When they were read.
    resolved: Option<Instant>,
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
        let mut ssh = self.client.resolver.plain_ssh();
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
            state.settings.iter().flat_map(|it| self.client.hops(it)).for_each(|hop| hop.retry());
            *state = State { connection: state.connection.take(), ..State::default() };
        }
    }

    async fn settings(&self) -> Result<Arc<SshSettings>, Unreachable> {
        if let Some(settings) = lock(&self.state).settings.clone() {
            return Ok(settings);
        }
        self.resolve().await
    }

    async fn resolve(&self) -> Result<Arc<SshSettings>, Unreachable> {
        let settings = Arc::new(self.client.resolver.settings(&self.arguments).await?);
        let mut state = lock(&self.state);
        state.resolved = Some(Instant::now());
        Ok(state.settings.insert(settings).clone())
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
        // A watcher runs for months, in which a node may be given another address or key.
        let is_fresh = lock(&self.state).resolved.is_some_and(|it| it.elapsed() < resolve::FRESH);
        let settings = if is_fresh { self.settings().await? } else { self.resolve().await? };
        let settled = {
            let state = lock(&self.state);
            state.system.clone().filter(|_| state.stay_on_system)
        };
        let known = match settled {
            None => self.client.needs_system_ssh(&settings).await,
            settled => settled,
        };
        let (why, tried) = match known {
            Some(why) => (why, false),
            None => {
                lock(&self.state).system = None;
                match self.built_in(&settings, purpose).await {
                    Ok(shell) => return Ok(shell),
                    Err(LoginFailure::Down(why)) => return Err(why),
                    Err(LoginFailure::Unable(why)) => (why.to_owned(), false),
                    Err(LoginFailure::Tried(why)) => (why.to_owned(), true),
                }
            }
        };
        lock(&self.state).system = Some(why.clone());
        let opened = self.system(&settings, purpose).await;
        if tried && opened.is_ok() {
            self.client.detours.keep(&settings, &why);
        }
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

    async fn built_in(
        &self,
        settings: &Arc<SshSettings>,
        purpose: Purpose,
    ) -> Result<Shell, LoginFailure> {
        let (known_hosts, patience) = (&self.client.known_hosts, self.client.timeouts.connect());
        let mut turn = self.client.direct.enter().await;
        let trust = known_hosts.trust(settings).map_err(LoginFailure::Unable)?;
        let keys = turn.keep_for(gate::LOGIN, login::keys(settings, patience)).await?;
        let socket = turn.keep_for(gate::TCP, login::dial(settings, patience)).await?;
        let rest = async {
            let connection = login::log_in(socket, settings, &trust, keys, patience).await?;
            self.shell_on(connection, purpose).await.map_err(|none| match none.broken {
                Broken::Closed => LoginFailure::Tried("the built-in client got no shell"),
                broken => LoginFailure::Down(broken.into()),
            })
        };
        turn.keep_for(gate::LOGIN, rest).await
    }

    async fn system(&self, settings: &SshSettings, purpose: Purpose) -> Result<Shell, Unreachable> {
        let login = async {
            let patience = self.client.timeouts.connect();
            let mut ssh = self.client.resolver.ssh();
            ssh.args(settings.system_options(patience))
                .args(&self.arguments)
                .arg(purpose.command());
            let own = |why| Failed { why, hop: None };
            let pipe =
                Pipe::spawn(&mut ssh, true).map_err(|error| own(faults::cannot_start(&error)))?;
            // A little longer than ssh waits, so that it can say what it was waiting for.
            let greeted = Shell::greet(pipe, patience + Duration::from_secs(2)).await;
            greeted.map_err(|none| match none.broken {
                Broken::Closed => faults::of_ssh(&none.said, settings),
                broken => own(broken.into()),
            })
        };
        let hops = self.client.hops(settings);
        if !hops.is_empty() {
            return gate::through(&hops, login).await;
        }
        let mut turn = self.client.direct.enter().await;
        turn.keep_for(gate::LOGIN, login).await.map_err(|failed| failed.why)
    }
}
