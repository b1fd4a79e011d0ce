//! The built-in client, from a name to a logged-in session.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ssh2::{MethodType, Session};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::config::SshSettings;
use super::faults;
use super::keys::{self, Key, KeyVerdict};
use super::known_hosts::Trust;
use super::session::{Connection, Wire};
use crate::model::request::Unreachable;
use crate::transport::shell::Broken;

/// Why the built-in client did not log in, and whether the system's ssh might.
pub enum LoginFailure {
    /// The system's ssh would fare no better.
    Down(Unreachable),
    /// It might, for this reason, which we knew before we connected.
    Unable(&'static str),
    /// It might, and the server has seen us fail.
    Tried(&'static str),
}

impl From<io::Error> for LoginFailure {
    fn from(error: io::Error) -> Self {
        Self::Down(faults::of_socket(&error))
    }
}

/// The keys to offer. libssh2 blocks on the agent whatever its mode.
pub async fn keys(
    settings: &Arc<SshSettings>,
    patience: Duration,
) -> Result<Vec<Key>, LoginFailure> {
    let settings = settings.clone();
    match timeout(patience, tokio::task::spawn_blocking(move || keys::list(&settings))).await {
        Ok(Ok(keys)) => keys.map_err(LoginFailure::Unable),
        _ => Err(LoginFailure::Down(Unreachable::new(
            "ssh-agent does not answer",
            "try `ssh-add -l`",
        ))),
    }
}

/// Tries each of the host's addresses in turn, as ssh does.
pub async fn dial(settings: &SshSettings, patience: Duration) -> Result<TcpStream, LoginFailure> {
    let wanted = |address: &SocketAddr| match &*settings.address_family {
        "inet" => address.is_ipv4(),
        "inet6" => address.is_ipv6(),
        _ => true,
    };
    let mut error = io::Error::other("failed to lookup address");
    let addresses = timeout(patience, lookup_host((&*settings.hostname, settings.port))).await;
    for address in addresses.into_iter().flatten().flatten().filter(wanted) {
        match timeout(patience, TcpStream::connect(address)).await {
            Ok(Ok(socket)) => return Ok(socket),
            Ok(Err(failed)) => error = failed,
            Err(elapsed) => error = elapsed.into(),
        }
    }
    Err(error.into())
}

pub async fn log_in(
    socket: TcpStream,
    settings: &Arc<SshSettings>,
    trust: &Trust,
    keys: Vec<Key>,
    patience: Duration,
) -> Result<Connection, LoginFailure> {
    let address = settings.with_port(&socket.peer_addr()?.ip().to_string());
    let wire = Wire::new(socket)?;
    let stalled = |_| LoginFailure::Down(Broken::Stalled.into());
    prefer(&wire.session, settings, trust).map_err(|_| {
        LoginFailure::Tried("the built-in client has none of the allowed algorithms")
    })?;
    let shaken = timeout(patience, wire.handshake()).await.map_err(stalled)?;
    let shown = shaken.ok().and_then(|()| wire.session.host_key());
    let (shown, _) =
        shown.ok_or(LoginFailure::Tried("the built-in client's key exchange failed"))?;
    trust.check(shown, settings, &address).map_err(LoginFailure::Tried)?;

    // If we stop waiting, dropping the wire shuts the socket, which frees the thread.
    let (session, settings) = (wire.session.clone(), settings.clone());
    let verdict = tokio::task::spawn_blocking(move || {
        session.set_blocking(true);
        let verdict = keys::offer(&session, &settings, &keys);
        session.set_blocking(!session.authenticated());
        verdict
    });
    match timeout(patience, verdict).await.map_err(stalled)? {
        Ok(KeyVerdict::Accepted) => Ok(Connection::start(wire)),
        Ok(KeyVerdict::Refused) => Err(LoginFailure::Down(faults::of_words(faults::REFUSED))),
        Ok(KeyVerdict::TooMany) => Err(LoginFailure::Down(faults::of_words(faults::TOO_MANY_KEYS))),
        _ => Err(LoginFailure::Tried("the built-in client's keys were not accepted")),
    }
}

/// Offers only what the user's settings allow. libssh2 drops the names that it does not know.
fn prefer(session: &Session, settings: &SshSettings, trust: &Trust) -> Result<(), ssh2::Error> {
    // libssh2's post-quantum exchanges do not yet work with OpenSSH's.
    let exchanges = settings.key_exchanges.split(',');
    let exchanges: Vec<_> = exchanges.filter(|name| !name.starts_with("mlkem")).collect();
    session.method_pref(MethodType::Kex, &exchanges.join(","))?;
    session.method_pref(MethodType::HostKey, &trust.algorithms(&settings.host_key_algorithms))?;
    // Processors do AES-GCM in hardware.
    let mut ciphers: Vec<_> = settings.ciphers.split(',').collect();
    ciphers.sort_by_key(|name| !name.contains("-gcm"));
    session.method_pref(MethodType::CryptCs, &ciphers.join(","))?;
    session.method_pref(MethodType::CryptSc, &ciphers.join(","))?;
    session.method_pref(MethodType::MacCs, &settings.macs)?;
    session.method_pref(MethodType::MacSc, &settings.macs)
}
