//! The keys that ssh would offer, and offering them. See `pubkey_prepare` in OpenSSH's sshconnect2.c.
//!
//! sshd counts each failed login against our address (PerSourcePenalties). So the built-in client
//! connects only if it can offer all that ssh would, in the same order.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use libssh2_sys::{LIBSSH2_ERROR_AUTHENTICATION_FAILED, LIBSSH2_ERROR_PUBLICKEY_UNVERIFIED};
use ssh2::{Agent, ErrorCode, MethodType, PublicKey, Session};

use super::config::{SshSettings, beside};

/// The signatures that an RSA key can make.
const RSA: [&str; 3] = ["rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"];

/// An identity to offer: one that the agent holds, or a file.
#[derive(Debug, PartialEq)]
pub enum Key {
    /// By its public half.
    InAgent(Vec<u8>),
    File(PathBuf),
}

/// What a server made of the keys that were offered.
pub enum KeyVerdict {
    Accepted,
    /// The server turned every key down, as it would for ssh.
    Refused,
    /// It hung up before it had seen them all.
    TooMany,
    /// Something else went wrong, which ssh may get past or can name.
    Unsure,
}

struct KeyFile<'a> {
    path: &'a Path,
    public: Option<Vec<u8>>,
    /// It holds a private key that needs no passphrase.
    can_sign: bool,
}

/// The keys in ssh's order: those both configured and in the agent, the agent's others, files.
/// This blocks on the agent.
pub fn list(settings: &SshSettings) -> Result<Vec<Key>, &'static str> {
    let session = Session::new().map_err(|_| "the built-in client did not start")?;
    let held = agent(&session, settings).map(|(_, keys)| keys).unwrap_or_default();
    choose(settings, held.iter().map(|key| key.blob().to_vec()).collect())
}

fn choose(settings: &SshSettings, mut held: Vec<Vec<u8>>) -> Result<Vec<Key>, &'static str> {
    let files: Vec<_> = settings.identity_files.iter().map(|path| KeyFile::read(path)).collect();
    let is_named = |key: &Vec<u8>| files.iter().any(|file| file.public.as_ref() == Some(key));
    held.retain(|key| is_allowed(key, settings) && (is_named(key) || !settings.identities_only));
    held.sort_by_key(|key| !is_named(key));
    let is_fresh = |key: &Vec<u8>| is_allowed(key, settings) && !held.contains(key);
    let files = files.iter().filter(|file| file.can_sign && file.public.iter().all(is_fresh));
    let files: Vec<_> = files.collect();
    let mut all = held.iter().chain(files.iter().flat_map(|file| &file.public));
    if all.any(|key| kind(key).starts_with("sk-")) {
        return Err("a key is on a FIDO token");
    }
    let files = files.iter().map(|file| Key::File(file.path.to_owned()));
    let keys: Vec<_> = held.iter().cloned().map(Key::InAgent).chain(files).collect();
    if keys.is_empty() { Err("the built-in client has no key to offer") } else { Ok(keys) }
}

/// By PubkeyAcceptedAlgorithms and RequiredRSASize.
fn is_allowed(key: &[u8], settings: &SshSettings) -> bool {
    let accepts = |name: &str| {
        settings.key_algorithms.is_empty() || settings.key_algorithms.split(',').any(|n| n == name)
    };
    match kind(key).strip_prefix("ssh-rsa") {
        Some(certificate) => {
            rsa_bits(key) >= settings.required_rsa_bits
                && RSA.iter().any(|name| accepts(&format!("{name}{certificate}")))
        }
        None => accepts(kind(key)),
    }
}

/// Before the modulus come 23 bytes of type, exponent and lengths.
pub fn rsa_bits(key: &[u8]) -> usize {
    key.len().saturating_sub(23) * 8
}

/// Logs in on a session that blocks.
pub fn offer(session: &Session, settings: &SshSettings, keys: &[Key]) -> KeyVerdict {
    // Like ssh, asks first what the server wants, which may be nothing.
    match session.auth_methods(&settings.user) {
        _ if session.authenticated() => return KeyVerdict::Accepted,
        Ok(methods) if methods.contains("publickey") => {}
        Ok(_) => return KeyVerdict::Refused,
        Err(_) => return KeyVerdict::Unsure,
    }
    let signatures = settings.key_algorithms.split(',').filter(|name| RSA.contains(name));
    let signatures: Vec<_> = signatures.collect();
    if !signatures.is_empty() {
        let _ = session.method_pref(MethodType::SignAlgo, &signatures.join(","));
    }
    let agent = agent(session, settings);
    let mut verdict = KeyVerdict::Refused;
    for (refused, key) in keys.iter().enumerate() {
        let tried = match key {
            Key::InAgent(public) => agent.as_ref().and_then(|(agent, held)| {
                let key = held.iter().find(|key| key.blob() == public)?;
                Some(agent.userauth(&settings.user, key))
            }),
            // An empty passphrase, for with none OpenSSL might ask the terminal.
            Key::File(path) => {
                Some(session.userauth_pubkey_file(&settings.user, None, path, Some("")))
            }
        };
        match tried.as_ref().and_then(|tried| tried.as_ref().err()) {
            _ if session.authenticated() => return KeyVerdict::Accepted,
            Some(error) if is(error, LIBSSH2_ERROR_AUTHENTICATION_FAILED) => {}
            Some(error)
                if refused > 0 && matches!(verdict, KeyVerdict::Refused) && hung_up(error) =>
            {
                return KeyVerdict::TooMany;
            }
            _ => verdict = KeyVerdict::Unsure,
        }
    }
    verdict
}

fn is(error: &ssh2::Error, code: i32) -> bool {
    error.code() == ErrorCode::Session(code)
}

/// The connection ended when a key was shown, before any was signed with.
fn hung_up(error: &ssh2::Error) -> bool {
    is(error, LIBSSH2_ERROR_PUBLICKEY_UNVERIFIED)
        && error.message() == "Waiting for USERAUTH response"
}

fn agent(session: &Session, settings: &SshSettings) -> Option<(Agent, Vec<PublicKey>)> {
    let mut agent = session.agent().ok()?;
    agent.set_identity_path(settings.agent.as_deref()?).ok()?;
    agent.connect().ok()?;
    agent.list_identities().ok()?;
    let keys = agent.identities().ok()?;
    Some((agent, keys))
}

impl<'a> KeyFile<'a> {
    /// An IdentityFile may itself be a public key, which picks one of the agent's.
    fn read(path: &'a Path) -> Self {
        let read = |path: &Path| {
            path.is_file().then(|| std::fs::read_to_string(path).ok()).flatten().unwrap_or_default()
        };
        let line = |text: &str| {
            let key = BASE64_STANDARD.decode(text.split_whitespace().nth(1)?).ok()?;
            (!kind(&key).is_empty()).then_some(key)
        };
        let text = read(path);
        let (cipher, inside) = openssh_header(&text).unzip();
        let public = line(&text).or_else(|| line(&read(&beside(path, ".pub")))).or(inside);
        let is_locked = text.contains("ENCRYPTED") || cipher.is_some_and(|name| name != b"none");
        Self { path, public, can_sign: text.contains("PRIVATE KEY-----") && !is_locked }
    }
}

/// The cipher and the public half, which a private key in OpenSSH's format has in the clear.
fn openssh_header(text: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    let body: String = text.lines().map(str::trim).filter(|it| !it.starts_with("-----")).collect();
    let bytes = BASE64_STANDARD.decode(body).ok()?;
    let (cipher, rest) = field(bytes.strip_prefix(b"openssh-key-v1\0")?)?;
    // The passphrase's hash function, its options, and the number of keys.
    let (public, _) = field(field(field(rest)?.1)?.1.get(4..)?)?;
    Some((cipher.to_vec(), public.to_vec()))
}

/// A string of SSH's wire format, and what follows it.
fn field(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

fn kind(key: &[u8]) -> &str {
    field(key).and_then(|(name, _)| str::from_utf8(name).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_on_a_token_is_left_to_ssh_unless_ssh_would_skip_it() {
        let key = |kind: &str| [&(kind.len() as u32).to_be_bytes(), kind.as_bytes()].concat();
        let held = || vec![key("sk-ssh-ed25519@openssh.com"), key("ssh-ed25519")];
        let mut settings = SshSettings::default();
        assert!(choose(&settings, held()).unwrap_err().contains("FIDO"));
        settings.key_algorithms = "ssh-ed25519".into();
        assert_eq!(choose(&settings, held()).unwrap(), [Key::InAgent(key("ssh-ed25519"))]);
    }

    proptest::proptest! {
        #[test]
        fn no_key_file_causes_a_panic(bytes in proptest::collection::vec(0..3u8, 0..40)) {
            let text = BASE64_STANDARD.encode([b"openssh-key-v1\0", &*bytes].concat());
            assert!(openssh_header(&text).is_none_or(|(_, public)| public.len() < bytes.len()));
        }
    }
}
