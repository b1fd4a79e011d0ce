//! The built-in client, from a name to a logged-in session.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ssh2::{MethodType, Session};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::config::{Settings, beside};
use super::faults;
use super::known_hosts::Trust;
use super::session::{Connection, Wire};
use crate::model::request::Unreachable;
use crate::transport::shell::Broken;

pub enum Failure {
    /// The system's ssh would fare no better.
    Down(Unreachable),
    /// It might, for this reason.
    Unable(&'static str),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Down(faults::of_socket(&error))
    }
}

/// Tries each of the host's addresses in turn, as ssh does.
pub async fn dial(settings: &Settings, patience: Duration) -> Result<TcpStream, Failure> {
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
    settings: &Arc<Settings>,
    trust: &Trust,
    patience: Duration,
) -> Result<Connection, Failure> {
    let address = settings.with_port(&socket.peer_addr()?.ip().to_string());
    let wire = Wire::new(socket)?;
    let stalled = |_| Failure::Down(Broken::Stalled.into());
    prefer(&wire.session, settings, trust)
        .map_err(|_| Failure::Unable("the built-in client has none of the allowed algorithms"))?;
    let shaken = timeout(patience, wire.handshake()).await.map_err(stalled)?;
    let shown = shaken.ok().and_then(|()| wire.session.host_key());
    let (shown, _) = shown.ok_or(Failure::Unable("the built-in client's key exchange failed"))?;
    trust.check(shown, settings, &address).map_err(Failure::Unable)?;

    // libssh2 blocks on the agent whatever its mode. If we stop waiting, dropping the wire shuts
    // the socket, which frees the thread.
    let (session, settings) = (wire.session.clone(), settings.clone());
    let accepted = tokio::task::spawn_blocking(move || {
        session.set_blocking(true);
        let accepted = authenticate(&session, &settings);
        session.set_blocking(!accepted);
        accepted
    });
    match timeout(patience, accepted).await.map_err(stalled)? {
        Ok(true) => Ok(Connection::start(wire)),
        _ => Err(Failure::Unable("the built-in client's keys were not accepted")),
    }
}

/// Offers only what the user's settings allow. libssh2 drops the names that it does not know.
fn prefer(session: &Session, settings: &Settings, trust: &Trust) -> Result<(), ssh2::Error> {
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

/// Offers keys in ssh's order: those both configured and in the agent, the agent's others, files.
fn authenticate(session: &Session, settings: &Settings) -> bool {
    let files = settings
        .identity_files
        .iter()
        .filter(|file| file.exists() || beside(file, ".pub").exists());
    let files: Vec<_> = files.map(|file| (file, public_half(file))).collect();
    let mut offered = Vec::new();
    if let Some((agent, mut keys)) = settings.agent.as_deref().and_then(|at| agent(session, at)) {
        let rank = |key: &[u8]| files.iter().position(|file| file.1.as_deref() == Some(key));
        keys.retain(|key| !settings.identities_only || rank(key.blob()).is_some());
        keys.sort_by_key(|key| rank(key.blob()).unwrap_or(usize::MAX));
        for key in keys {
            if agent.userauth(&settings.user, &key).is_ok() {
                return session.authenticated();
            }
            offered.push(key.blob().to_vec());
        }
    }
    let mut fresh =
        files.iter().filter(|file| file.1.as_ref().is_none_or(|k| !offered.contains(k)));
    // An empty passphrase, for with none OpenSSL might ask the terminal.
    fresh
        .any(|(file, _)| session.userauth_pubkey_file(&settings.user, None, file, Some("")).is_ok())
        && session.authenticated()
}

fn agent(session: &Session, socket: &Path) -> Option<(ssh2::Agent, Vec<ssh2::PublicKey>)> {
    let mut agent = session.agent().ok()?;
    agent.set_identity_path(socket).ok()?;
    agent.connect().ok()?;
    agent.list_identities().ok()?;
    let keys = agent.identities().ok()?;
    Some((agent, keys))
}

/// An IdentityFile may itself be a public key, which picks one of the agent's.
fn public_half(file: &Path) -> Option<Vec<u8>> {
    let is_public = file.extension().is_some_and(|extension| extension == "pub");
    let text = std::fs::read_to_string(beside(file, if is_public { "" } else { ".pub" })).ok()?;
    BASE64_STANDARD.decode(text.split_whitespace().nth(1)?).ok()
}
