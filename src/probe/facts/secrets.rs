//! What is never read. This is code, so that no rule file can loosen it.

use std::sync::LazyLock;

use super::Pattern;

pub const SYSCTLS: [&str; 3] = ["tcp_fastopen_key", "stable_secret", "netdev_rss_key"];

/// How the names of settings that hold a password end, Slurm's among them.
const PASSWORDS: [&str; 4] = ["jobcomppass", "storagepass", "password", "bindpw"];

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

/// Whether a file's text holds a private key, or sets a password or a secret sysctl.
pub fn is_in(text: &str) -> bool {
    let sets = |line: &str| {
        let name = line.split_once('=').map_or("", |(name, _)| name.trim_end());
        let name = name.to_ascii_lowercase();
        let is_blank = line.split_once('=').is_none_or(|(_, value)| value.trim().is_empty());
        !is_blank && SYSCTLS.iter().chain(&PASSWORDS).any(|secret| name.ends_with(secret))
    };
    text.contains("PRIVATE KEY-----") || text.lines().any(sets)
}

/// A secret that this pattern names or would match.
pub fn reached_by(pattern: &Pattern) -> Option<&str> {
    let usual = USUAL.into_iter().find(|path| pattern.capture_path(path).is_some());
    usual.or(is_secret(pattern.as_str()).then_some(pattern.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_a_secret_even_in_a_comment_but_an_empty_setting_is_none() {
        assert!(is_in("ClusterName=a\nJobCompPass=hunter2\n") && is_in("#db_password = x"));
        assert!(!is_in("#JobCompPass=\nPasswordAuthentication=no\n"));
    }
}
