//! Masks: stand-ins that compare as their secrets do, and tell nothing of them.
//!
//! A mask is `<secret:KEY-DIGEST>`. The digest is an HMAC under a key that stays on the admin's
//! machine, so nobody can try guesses against a recording. `KEY` tells which key that was.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use hmac::{Hmac, KeyInit, Mac};
use regex::Regex;
use rustc_hash::FxHashSet;
use sha2::Sha256;

use super::names::promise;
use super::{SYSCTLS, covered};
use crate::model::{Facts, Labels, Text, lock};

/// Families whose keys name things, such as the package `passwd`, and whose values are the
/// system's own words. They hold most facts, so passing them over also keeps masking cheap.
const PLAIN: [&str; 8] =
    ["package/", "service/", "module/", "limits/", "mitigation/", "cpu/", "numa/", "hw/"];

/// Families in which a key's name says nothing of its value.
const NOT_BY_NAME: [&str; 6] = ["file/", "mount", "sshd/", "net/", "ib/", "sysctl"];

/// Files that every user of a node reads, and in which no password makes up much of the text.
/// Their hashes stay as `sha256sum` prints them. Any other may be one line around a short secret.
const PUBLIC_FILES: [&str; 9] = [
    "/slurm.conf",
    "/cgroup.conf",
    "/gres.conf",
    "/topology.conf",
    "/nsswitch.conf",
    "/resolv.conf",
    "/pam.d/",
    "/modprobe.d/",
    "/ld.so.conf.d/",
];

/// The most facts that are remembered as holding no secret.
const CLEARED: usize = 100_000;

const ELSEWHERE: &str = "masked on another machine, so it cannot be compared";

static MASK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("<(?:secret|hash):([0-9a-f]{4})-[0-9a-f]{8}>").expect("the expression is sound")
});

/// The name of the key under which `text` is masked, if it is.
fn key_of(text: &str) -> Option<&str> {
    text.contains('<').then(|| MASK.captures(text))??.get(1).map(|name| name.as_str())
}

/// Such text stands for a value, and must never be written to a node.
pub fn is_masked(text: &str) -> bool {
    key_of(text).is_some()
}

struct Key {
    mac: Hmac<Sha256>,
    name: String,
}

fn digest(mac: &Hmac<Sha256>, text: &str, bytes: usize) -> String {
    let digest = mac.clone().chain_update(text).finalize().into_bytes();
    digest[..bytes].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Masks the secrets in facts. Whatever it has masked, it leaves as it is.
#[derive(Clone)]
pub struct Masker {
    key: Arc<LazyLock<Key, Box<dyn FnOnce() -> Key + Send>>>,
    /// The key of the first mask in any facts. Only masks under it can be compared.
    leading: Arc<OnceLock<String>>,
    /// Facts without a secret. Most nodes show the same ones, and searching each is slow.
    cleared: Arc<Mutex<FxHashSet<(Text, Text)>>>,
}

impl fmt::Debug for Masker {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Masker")
    }
}

/// With a key that lasts no longer than it does.
impl Default for Masker {
    fn default() -> Self {
        Self::new(rand::random)
    }
}

impl Masker {
    /// `key` is called when the first secret is met.
    pub fn new(key: impl FnOnce() -> [u8; 32] + Send + 'static) -> Self {
        let make = || {
            let mac = Hmac::new_from_slice(&key()).expect("HMAC takes a key of any length");
            Key { name: digest(&mac, "", 2), mac }
        };
        Self {
            key: Arc::new(LazyLock::new(Box::new(make))),
            leading: Arc::default(),
            cleared: Arc::default(),
        }
    }

    fn mask(&self, kind: &str, secret: &str) -> String {
        format!("<{kind}:{}-{}>", self.key.name, digest(&self.key.mac, secret, 4))
    }

    /// Whether `text` holds a mask that cannot be compared with those of the facts seen so far.
    pub fn is_foreign(&self, text: &str) -> bool {
        key_of(text).is_some_and(|own| own != self.leading.get().unwrap_or_else(|| &self.key.name))
    }

    /// A message, or the text of a file.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        covered(text, false, |secret| self.mask("secret", secret))
    }

    /// A fact's key, which may hold a secret too: a kernel argument without `=` is all key.
    pub fn key<'a>(&self, key: &'a str) -> Cow<'a, str> {
        let is_word = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
        let Some((family, name)) = key.split_once('/') else { return key.into() };
        if is_plain(key) || key.bytes().all(is_word) && (family != "cmdline" || name.len() < 16) {
            return key.into();
        }
        // An argument is cut at its first `=`, which may lie within a URL's password.
        let open = name.split_once("://").filter(|(_, rest)| !rest.contains(['@', '/', '<']));
        let open = open.and_then(|(_, rest)| rest.split_once(':')).map(|(_, start)| start);
        match (self.text(name), open.filter(|start| start.parse::<u16>().is_err())) {
            (Cow::Owned(name), _) => format!("{family}/{name}").into(),
            (_, Some(start)) => {
                format!("{}{}", &key[..key.len() - start.len()], self.mask("secret", start)).into()
            }
            _ => key.into(),
        }
    }

    /// The value of `key`, whether or not that is masked yet.
    pub fn value<'a>(&self, key: &str, value: &'a str) -> Cow<'a, str> {
        if is_open(key, value) || is_masked(value) {
            return value.into();
        }
        let is_hash = crate::model::text::is_sha256(value);
        let name = key.rsplit('/').next().unwrap_or(key);
        let by_name = || {
            let word = value.split(' ').next().unwrap_or(value);
            !NOT_BY_NAME.iter().any(|family| key.starts_with(family))
                && promise(name).is_some_and(|promise| promise.is_kept_by(word))
        };
        let ends_a_password = key.contains("://") && !key.contains('@') && value.contains('@');
        let is_secret_sysctl = SYSCTLS.iter().any(|it| key.ends_with(it));
        if is_secret_sysctl || ends_a_password || by_name() {
            self.mask("secret", value).into()
        } else if is_hash && !PUBLIC_FILES.iter().any(|file| key.contains(file)) {
            self.mask("hash", &value.to_ascii_lowercase()).into()
        } else {
            covered(value, name == "setenv", |secret| self.mask("secret", secret))
        }
    }

    /// Inventories such as genders may keep a BMC's password among a node's attributes.
    pub fn labels(&self, labels: &mut Labels) {
        let mut cleared = lock(&self.cleared);
        for (name, value) in &labels.clone() {
            // A short word has no secret's shape, so its name decides, for all the nodes at once.
            let is_word = value.len() < 16
                && value.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
            let like = if is_word { "word" } else { value };
            let pair = (Text::from(&**name), Text::from(like));
            if cleared.contains(&pair) {
                continue;
            }
            if let Cow::Owned(masked) = self.value(name, value) {
                labels.insert(name.clone(), masked);
            } else if cleared.len() < CLEARED && self.value(name, like) == like {
                cleared.insert(pair);
            }
        }
    }

    /// `None` if there is nothing to change. Of recordings that were joined from two machines,
    /// the later one's masks become unread: they would differ even for equal secrets.
    pub fn facts(&self, facts: &Facts) -> Option<Facts> {
        let is_alien = |text: &str| {
            key_of(text).is_some_and(|own| own != self.leading.get_or_init(|| own.to_owned()))
        };
        let (mut changed, mut foreign) = (Vec::new(), Vec::new());
        let mut cleared = lock(&self.cleared);
        for (at, pair @ (own_key, own_value)) in facts.values().iter().enumerate() {
            if is_open(own_key, own_value) || cleared.contains(pair) {
                continue;
            }
            let (key, value) = (self.key(own_key), self.value(own_key, own_value));
            if is_alien(&key) {
                foreign.push(Text::from(&key[..key.find('/').map_or(0, |at| at + 1)]));
                changed.push((at, None));
            } else if is_alien(&value) {
                foreign.push(Text::from(key));
                changed.push((at, None));
            } else if matches!((&key, &value), (Cow::Owned(_), _) | (_, Cow::Owned(_))) {
                changed.push((at, Some((Text::from(key), Text::from(value)))));
            } else if cleared.len() < CLEARED {
                cleared.insert(pair.clone());
            }
        }
        drop(cleared);
        let tells =
            |(key, said): &(Text, Text)| self.key(key) != **key || self.text(said) != **said;
        if changed.is_empty() && !facts.unread.iter().chain(&facts.origins).any(tells) {
            return None;
        }
        let mut values: Vec<_> = facts.values().iter().cloned().map(Some).collect();
        changed.into_iter().for_each(|(at, pair)| values[at] = pair);
        let pair = |(key, said): &(Text, Text)| (self.key(key).into(), self.text(said).into());
        let mut masked = Facts::new(values.into_iter().flatten().collect());
        let foreign = foreign.into_iter().map(|name| (name, ELSEWHERE.into()));
        masked.unread = facts.unread.iter().map(pair).chain(foreign).collect();
        masked.origins = facts.origins.iter().map(pair).collect();
        masked.scope.clone_from(&facts.scope);
        Some(masked)
    }
}

/// Whether a fact can hold no secret, as a glance tells of most.
fn is_open(key: &str, value: &str) -> bool {
    let is_numbers = || value.bytes().all(|byte| byte.is_ascii_digit() || byte == b' ');
    key.starts_with("sysctl") && is_numbers() || is_plain(key)
}

fn is_plain(key: &str) -> bool {
    PLAIN.iter().any(|family| key.starts_with(family))
}
