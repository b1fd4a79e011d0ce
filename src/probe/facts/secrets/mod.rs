//! What is never read, and what is masked. This is code, so that no rule file can loosen it.

mod find;
mod masker;
mod names;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::LazyLock;

use super::{Pattern, numbered_lines};
pub use masker::{Masker, is_masked};

pub const SYSCTLS: [&str; 3] = ["tcp_fastopen_key", "stable_secret", "netdev_rss_key"];

const PATHS: [&str; 17] = [
    "*/shadow",
    "*/shadow-",
    "*/gshadow",
    "*/gshadow-",
    "*/opasswd",
    "*.key",
    "*_key",
    "*.pem",
    "*.keytab",
    "*.keyring",
    "*secret*",
    "*/.ssh/id_*",
    "*/private/*",
    "*/slurmdbd.conf",
    "*/chrony.keys",
    "*/sssd.conf",
    "/proc/*/environ",
];

/// Where secrets usually lie. A probe that would sweep one up is refused before it runs.
const USUAL: [&str; 16] = [
    "/etc/shadow",
    "/etc/krb5.keytab",
    "/etc/munge/munge.key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/slurm/slurmdbd.conf",
    "/etc/slurm/slurm.key",
    "/etc/security/opasswd",
    "/etc/sssd/sssd.conf",
    "/etc/chrony.keys",
    "/etc/chrony/chrony.keys",
    "/root/.ssh/id_rsa",
    "/proc/1/environ",
    "/proc/sys/net/core/netdev_rss_key",
    "/proc/sys/net/ipv4/tcp_fastopen_key",
    "/proc/sys/net/ipv6/conf/all/stable_secret",
];

pub fn is_secret(path: &str) -> bool {
    static PATTERNS: LazyLock<[Pattern; PATHS.len()]> = LazyLock::new(|| PATHS.map(Pattern::new));
    PATTERNS.iter().any(|pattern| pattern.matches(path))
}

/// Text with `cover` in the place of each secret. A line that holds a mask has been through this.
fn covered(text: &str, environment: bool, cover: impl Fn(&str) -> String) -> Cow<'_, str> {
    let (mut shown, mut done, mut in_key) = (String::new(), 0, false);
    for (_, offset, line) in numbered_lines(text) {
        let is_edge = line.contains("PRIVATE KEY");
        in_key = in_key && !line.contains("-----END");
        let spans = if is_masked(line) || line.is_empty() {
            Vec::new()
        } else if in_key || is_edge && line.contains("-----BEGIN") {
            std::iter::once(0..line.len()).collect()
        } else {
            find::secrets_in(line, environment)
        };
        in_key |= is_edge && line.contains("-----BEGIN") && !line.contains("-----END");
        for span in spans {
            shown += &text[done..offset + span.start];
            shown += &cover(&line[span.clone()]);
            done = offset + span.end;
        }
    }
    if done == 0 { text.into() } else { (shown + &text[done..]).into() }
}

/// For text that is only shown, and never compared.
pub fn hidden(text: &str) -> Cow<'_, str> {
    covered(text, false, |_| "<secret>".to_owned())
}

/// Whether a file's text holds a secret, even in a comment.
pub fn is_in(text: &str) -> bool {
    matches!(hidden(text), Cow::Owned(_))
}

/// A secret that this pattern names or would match.
pub fn reached_by(pattern: &Pattern) -> Option<&str> {
    let usual = USUAL.into_iter().find(|path| pattern.capture_path(path).is_some());
    usual.or(is_secret(pattern.as_str()).then_some(pattern.as_str()))
}
