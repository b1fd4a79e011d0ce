//! known_hosts, as sshd(8) describes it. libssh2's own check would accept a revoked key.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use wildmatch::WildMatch;

use super::config::SshSettings;
use super::keys::rsa_bits;
use crate::model::lock;

struct Key {
    kind: String,
    blob: Vec<u8>,
    is_authority: bool,
}

enum Hosts {
    /// Keyed with the salt once, since every host is tried against every such line.
    Hashed(Box<Hmac<Sha1>>, Vec<u8>),
    /// Each with whether it is negated.
    Patterns(Vec<(bool, WildMatch)>),
}

#[derive(Default)]
struct File {
    by_name: HashMap<String, Vec<Arc<Key>>>,
    others: Vec<(Hosts, Arc<Key>)>,
    /// For whichever host: ssh decides whether the line applies.
    /// The hosts of each `@revoked` line, and its key.
    revoked: Vec<(Option<Hosts>, Vec<u8>)>,
}

/// What tells that a file has changed.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    seconds: i64,
    nanoseconds: i64,
}

/// The files, each parsed again only when it changes.
#[derive(Default)]
pub struct KnownHosts(Mutex<HashMap<PathBuf, (Stamp, Arc<File>)>>);

/// What the files say of one host.
pub struct Trust {
    keys: Vec<Arc<Key>>,
    files: Vec<Arc<File>>,
}

impl Hosts {
    fn parse(text: &str) -> Option<Self> {
        if let Some(hashed) = text.strip_prefix("|1|") {
            let (salt, hash) = hashed.split_once('|')?;
            let salt = BASE64_STANDARD.decode(salt).ok().filter(|salt| salt.len() == 20)?;
            let keyed = Box::new(Hmac::new_from_slice(&salt).ok()?);
            return Some(Self::Hashed(keyed, BASE64_STANDARD.decode(hash).ok()?));
        }
        let pattern = |text: &str| {
            let positive = text.strip_prefix('!');
            (positive.is_some(), WildMatch::new(&positive.unwrap_or(text).to_ascii_lowercase()))
        };
        Some(Self::Patterns(text.split(',').map(pattern).collect()))
    }

    fn include(&self, name: &str) -> bool {
        match self {
            Self::Hashed(keyed, hash) => {
                Hmac::clone(keyed).chain_update(name).verify_slice(hash).is_ok()
            }
            Self::Patterns(patterns) => {
                let mut hits = patterns.iter().filter(|(_, it)| it.matches(name)).peekable();
                hits.peek().is_some() && hits.all(|(negated, _)| !negated)
            }
        }
    }
}

impl File {
    /// Like ssh, passes over lines that make no sense.
    fn parse(text: &str) -> Self {
        let mut file = Self::default();
        for line in text.lines() {
            file.add(line);
        }
        file
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty()).peekable();
        let marker = words.next_if(|word| word.starts_with('@'));
        let hosts = words.next().filter(|word| !word.starts_with('#'))?;
        let kind = words.next()?.to_owned();
        // ssh skips any kind of space within the key, so a revocation may hold one.
        let blob = words.next()?.replace(|c: char| c.is_whitespace() || c == '\0', "");
        let blob = BASE64_STANDARD.decode(blob).ok()?;
        let is_authority = match marker {
            Some("@revoked") => {
                self.revoked.push((Hosts::parse(hosts), blob));
                return Some(());
            }
            Some("@cert-authority") => true,
            Some(_) => return None,
            None => false,
        };
        let named = [&(kind.len() as u32).to_be_bytes(), kind.as_bytes()].concat();
        let key = Arc::new(blob.starts_with(&named).then_some(Key { kind, blob, is_authority })?);
        if hosts.contains(['*', '?', '!', '|']) {
            self.others.push((Hosts::parse(hosts)?, key));
        } else {
            for name in hosts.split(',') {
                self.by_name.entry(name.to_ascii_lowercase()).or_default().push(key.clone());
            }
        }
        Some(())
    }

    fn revokes_for(&self, name: &str) -> bool {
        self.revoked.iter().any(|(hosts, _)| hosts.as_ref().is_none_or(|hosts| hosts.include(name)))
    }

    fn keys(&self, name: &str) -> impl Iterator<Item = &Arc<Key>> {
        let others = self.others.iter().filter(move |(hosts, _)| hosts.include(name));
        self.by_name.get(name).into_iter().flatten().chain(others.map(|(_, key)| key))
    }
}

impl KnownHosts {
    fn file(&self, path: &Path) -> std::io::Result<Arc<File>> {
        let status = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Arc::default()),
            status => status?,
        };
        let stamp = Stamp {
            inode: status.ino(),
            size: status.size(),
            seconds: status.ctime(),
            nanoseconds: status.ctime_nsec(),
        };
        let mut files = lock(&self.0);
        if let Some((_, file)) = files.get(path).filter(|(read, _)| *read == stamp) {
            return Ok(file.clone());
        }
        let bytes = if status.is_file() { std::fs::read(path)? } else { Vec::new() };
        let file = Arc::new(File::parse(&String::from_utf8_lossy(&bytes)));
        files.insert(path.to_owned(), (stamp, file.clone()));
        Ok(file)
    }

    /// The host's plain keys, or why only the system's ssh can judge it.
    pub fn trust(&self, settings: &SshSettings) -> Result<Trust, &'static str> {
        let files = settings.known_hosts.iter().map(|path| self.file(path));
        let files = files.collect::<Result<_, _>>().map_err(|_| "known_hosts cannot be read")?;
        Trust::of(&settings.known_as(), files)
    }
}

impl Trust {
    fn of(name: &str, files: Vec<Arc<File>>) -> Result<Self, &'static str> {
        let keys: Vec<_> = files.iter().flat_map(|file| file.keys(name)).cloned().collect();
        match () {
            _ if keys.iter().any(|key| key.is_authority) => {
                Err("a certificate authority vouches for it")
            }
            // The line may name its certificate or the authority, neither of which libssh2 is shown.
            _ if files.iter().any(|file| file.revokes_for(name)) => {
                Err("known_hosts revokes a key for it")
            }
            _ if keys.is_empty() => Err("known_hosts has no key for it"),
            _ => Ok(Self { keys, files }),
        }
    }

    /// Host key algorithms in the order in which OpenSSH would offer them, so that the server
    /// shows both of us the same key. See `order_hostkeyalgs` in its sshconnect2.c.
    pub fn algorithms(&self, configured: &str) -> String {
        let known = |name: &str| {
            let kind = if name.starts_with("rsa-sha2-") { "ssh-rsa" } else { name };
            self.keys.iter().any(|key| key.kind == kind)
        };
        let mut plain: Vec<_> = configured.split(',').filter(|n| !n.contains("-cert-")).collect();
        // A list that the user wrote out is never reordered; ssh's own begins with certificates.
        let is_default =
            configured.split(',').take(3).filter(|n| n.contains("-cert-")).count() == 3;
        if is_default && !plain.first().is_some_and(|best| known(best)) {
            plain.sort_by_key(|name| !known(name));
        }
        plain.join(",")
    }

    /// `address` is the node's address as known_hosts would name it.
    pub fn check(
        &self,
        shown: &[u8],
        settings: &SshSettings,
        address: &str,
    ) -> Result<(), &'static str> {
        if self.files.iter().any(|file| file.revoked.iter().any(|(_, key)| key == shown)) {
            return Err("its key is marked as revoked");
        }
        let key = self.keys.iter().find(|key| key.blob == shown);
        let key = key.ok_or("its key is not the one in known_hosts")?;
        if key.kind == "ssh-rsa" && rsa_bits(shown) < settings.required_rsa_bits {
            return Err("its RSA key is short");
        }
        if settings.check_host_ip {
            let mut keys = self.files.iter().flat_map(|file| file.keys(address)).peekable();
            if keys.peek().is_some() && !keys.any(|key| key.blob == shown) {
                return Err("its address has another key in known_hosts");
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn blob(kind: &str, filler: u8) -> Vec<u8> {
        [&(kind.len() as u32).to_be_bytes(), kind.as_bytes(), &[filler; 36]].concat()
    }

    /// `KEY` and `OTHER` stand for two keys, of which the node shows the first.
    fn verdict(text: &str) -> Result<(), &'static str> {
        let key = |n| format!("ssh-ed25519 {}", BASE64_STANDARD.encode(blob("ssh-ed25519", n)));
        let file = File::parse(&text.replace("KEY", &key(1)).replace("OTHER", &key(2)));
        let mut settings = SshSettings::default();
        settings.check_host_ip = true;
        Trust::of("cn1", vec![file.into()])?.check(&blob("ssh-ed25519", 1), &settings, "10.0.0.1")
    }

    #[test]
    fn a_key_is_found_as_ssh_finds_it() {
        for text in ["a,CN1 KEY note", "bad line\r\n  cn?\tKEY\r\n", "cn1 OTHER\n*,!cn2 KEY"] {
            assert_eq!(verdict(text), Ok(()), "{text}");
        }
    }

    #[test]
    fn every_doubt_is_left_to_ssh() {
        for text in [
            "cn1 OTHER",
            "cn10 KEY",
            "#cn1,cn1 KEY",
            "cn*,!cn1 KEY",
            "[cn1]:2222 KEY",
            "@unknown cn1 KEY",
            "cn1 KEY\n@revoked * KEY",
            "cn1 KEY\n@revoked cn* OTHER",
            "cn1 KEY\n@cert-authority cn* OTHER",
            "cn1 KEY\n10.0.0.1 OTHER",
        ] {
            assert!(verdict(text).is_err(), "{text}");
        }
    }

    #[test]
    fn known_kinds_of_key_come_first_unless_the_user_chose_the_order() {
        let line = format!("cn1 ssh-rsa {}", BASE64_STANDARD.encode(blob("ssh-rsa", 1)));
        let trust = Trust::of("cn1", vec![File::parse(&line).into()]).unwrap();
        let default = "a-cert-v01,b-cert-v01,c-cert-v01,ssh-ed25519,rsa-sha2-512";
        assert_eq!(trust.algorithms(default), "rsa-sha2-512,ssh-ed25519");
        assert_eq!(trust.algorithms("ssh-ed25519,rsa-sha2-512"), "ssh-ed25519,rsa-sha2-512");
    }

    proptest! {
        #[test]
        fn no_text_without_the_key_vouches_for_it(text in "(cn1|OTHER|@revoked|\\|1\\||[ |*!,\n]|\\PC){0,20}") {
            prop_assert!(text.contains("KEY") || verdict(&text).is_err());
        }
    }
}
