//! A host's settings, as `ssh -G` resolves them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::account;
use super::proxy::Proxy;
use crate::model::Host;

/// Settings that the built-in client cannot follow, as ssh_config(5) spells them.
const BEYOND_US: [&str; 10] = [
    "ProxyJump",
    "ProxyCommand",
    "RevokedHostKeys",
    "KnownHostsCommand",
    "CertificateFile",
    "PKCS11Provider",
    "GSSAPIKeyExchange",
    "BindAddress",
    "BindInterface",
    "SetEnv",
];

/// Settings that would keep a shell from starting, and what undoes each. Older versions of ssh
/// refuse these names, so each is passed only where it is set.
const UNDONE: [(&str, &str); 4] = [
    ("remotecommand", "none"),
    ("sessiontype", "default"),
    ("stdinnull", "no"),
    ("forkafterauthentication", "no"),
];

/// The arguments that name a host to ssh. What the inventory says beats ssh's configuration.
pub fn arguments(host: &Host) -> Vec<String> {
    let login = &host.login;
    let (user, name, port) = endpoint(login.address.as_deref().unwrap_or(&host.name));
    let options = [
        ("-l", login.user.as_deref().or(user).map(str::to_owned)),
        ("-p", login.port.or(port).map(|port| port.to_string())),
        ("-i", login.identity_file.clone()),
        ("-J", login.jump.clone()),
    ];
    let options = options.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
    let options = options.flatten().chain(login.ssh_options.iter().cloned());
    options.chain(["--".to_owned(), name.to_owned()]).collect()
}

/// Splits `user@host:port`. An IPv6 address takes a port only in brackets.
fn endpoint(text: &str) -> (Option<&str>, &str, Option<u16>) {
    let (user, rest) =
        text.rsplit_once('@').map_or((None, text), |(user, rest)| (Some(user), rest));
    let with_port = rest.rsplit_once(':').and_then(|(host, port)| {
        (host.ends_with(']') || !host.contains(':')).then_some((host, Some(port.parse().ok()?)))
    });
    let (host, port) = with_port.unwrap_or((rest, None));
    (user, host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host), port)
}

/// What OpenSSH would do to reach one host.
#[derive(Debug, Default)]
pub struct SshSettings {
    pub user: String,
    pub hostname: String,
    pub port: u16,
    /// `any`, `inet` or `inet6`.
    pub address_family: String,
    pub proxy: Proxy,
    /// ssh would try a Kerberos ticket, if there is one.
    pub allows_kerberos: bool,
    pub known_hosts: Vec<PathBuf>,
    pub check_host_ip: bool,
    pub required_rsa_bits: usize,
    pub identity_files: Vec<PathBuf>,
    pub identities_only: bool,
    pub agent: Option<PathBuf>,
    /// For the user's keys.
    pub key_algorithms: String,
    pub host_key_algorithms: String,
    pub key_exchanges: String,
    pub ciphers: String,
    pub macs: String,
    host_key_alias: Option<String>,
    control_path: Option<PathBuf>,
    beyond_us: Option<String>,
    overrides: Vec<String>,
}

impl SshSettings {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let lines = || text.lines().filter_map(|line| line.split_once(' '));
        let all: HashMap<_, _> = lines().collect();
        let word = |name: &str| all.get(name).copied().unwrap_or_default();
        let set =
            |name: &str| Some(word(name)).filter(|v| !["", "none", "no", "false"].contains(v));
        let known_hosts = ["userknownhostsfile", "globalknownhostsfile"].into_iter();
        let known_hosts: Vec<_> = known_hosts.filter_map(set).flat_map(|f| f.split(' ')).collect();
        let identities: Vec<_> = lines().filter(|l| l.0 == "identityfile").map(|l| l.1).collect();
        let agent = match word("identityagent") {
            "none" => None,
            "" | "SSH_AUTH_SOCK" => std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from),
            name if name.starts_with('$') => std::env::var_os(&name[1..]).map(PathBuf::from),
            socket => Some(path(socket)),
        };
        let allows = |setting, method| {
            let preferred = set("preferredauthentications");
            set(setting).is_some()
                && preferred.is_none_or(|all| all.split(',').any(|m| m == method))
        };
        let beyond_us = match BEYOND_US.iter().find(|name| set(&name.to_lowercase()).is_some()) {
            Some(name) => Some(format!("{name} is set")),
            None if !allows("pubkeyauthentication", "publickey") => {
                Some("the login is not by key".to_owned())
            }
            None if allows("hostbasedauthentication", "hostbased") => {
                Some("HostbasedAuthentication is set".to_owned())
            }
            None if identities
                .iter()
                .any(|f| f.contains(['%', '$']) || path(f).to_string_lossy().starts_with('~')) =>
            {
                Some("only ssh can find its keys".to_owned())
            }
            // A file that we cannot find might revoke a key. Names with spaces arrive in pieces.
            None if known_hosts.iter().any(|f| f.contains(['%', '$']) || path(f).is_relative()) => {
                Some("only ssh can find its known_hosts files".to_owned())
            }
            None => None,
        };
        let undone = UNDONE.iter().filter(|(name, to)| set(name).is_some_and(|value| value != *to));
        let mut overrides: Vec<_> = undone.map(|(name, to)| format!("-o{name}={to}")).collect();
        if word("serveraliveinterval") == "0" {
            overrides.push("-oServerAliveInterval=30".to_owned());
        }
        let (user, hostname) = (*all.get("user")?, *all.get("hostname")?);
        let proxy = match (set("proxyjump"), set("proxycommand")) {
            (Some(hosts), _) => Proxy::jump(hosts, user),
            (None, Some(command)) => Proxy::command(command, user, hostname),
            (None, None) => Proxy::default(),
        };
        overrides.extend(proxy.talkative.iter().map(|command| format!("-oProxyCommand={command}")));
        // OpenSSH 8.5 renamed it.
        let key_algorithms = set("pubkeyacceptedalgorithms").or(set("pubkeyacceptedkeytypes"));
        Some(Self {
            user: user.to_owned(),
            hostname: hostname.to_owned(),
            port: word("port").parse().ok()?,
            address_family: word("addressfamily").to_owned(),
            proxy,
            allows_kerberos: allows("gssapiauthentication", "gssapi-with-mic"),
            known_hosts: known_hosts.into_iter().map(path).collect(),
            check_host_ip: set("checkhostip").is_some(),
            required_rsa_bits: word("requiredrsasize").parse().unwrap_or(1024),
            identity_files: identities.into_iter().map(path).collect(),
            identities_only: set("identitiesonly").is_some(),
            agent,
            key_algorithms: key_algorithms.unwrap_or_default().to_owned(),
            host_key_algorithms: word("hostkeyalgorithms").to_owned(),
            key_exchanges: word("kexalgorithms").to_owned(),
            ciphers: word("ciphers").to_owned(),
            macs: word("macs").to_owned(),
            host_key_alias: all.get("hostkeyalias").map(|alias| alias.to_lowercase()),
            control_path: set("controlpath").map(path),
            beyond_us,
            overrides,
        })
    }

    pub fn address(&self) -> String {
        match self.hostname.contains(':') {
            true => format!("{}@[{}]:{}", self.user, self.hostname, self.port),
            false => format!("{}@{}:{}", self.user, self.hostname, self.port),
        }
    }

    /// The host's name in known_hosts.
    pub fn known_as(&self) -> String {
        self.host_key_alias.clone().unwrap_or_else(|| self.with_port(&self.hostname.to_lowercase()))
    }

    pub fn with_port(&self, host: &str) -> String {
        if self.port == 22 { host.to_owned() } else { format!("[{host}]:{}", self.port) }
    }

    pub fn needs_system_ssh(&self) -> Option<String> {
        if self.control_path.as_ref().is_some_and(|socket| socket.exists()) {
            return Some("a ControlMaster is open".to_owned());
        }
        let certified = |key: &PathBuf| beside(key, "-cert.pub").exists();
        let certified = || self.identity_files.iter().any(certified);
        self.beyond_us.clone().or_else(|| certified().then(|| "the key has a certificate".into()))
    }

    /// Options for the system's ssh. None of them bears on which hosts it trusts.
    pub fn system_options(&self, patience: Duration) -> Vec<String> {
        // As a master, our child would take other sessions down with it. It still uses one.
        let always = ["-a", "-x", "-oBatchMode=yes", "-oControlMaster=no", "-oLogLevel=INFO"];
        // With ControlPersist, what a proxy says would go to /dev/null.
        let unwanted =
            ["-oClearAllForwardings=yes", "-oPermitLocalCommand=no", "-oControlPersist=no"];
        let mut options: Vec<_> = always.into_iter().chain(unwanted).map(str::to_owned).collect();
        options.push(format!("-oConnectTimeout={}", patience.as_secs().max(1)));
        options.extend(self.overrides.iter().cloned());
        options
    }
}

/// `key` with a suffix: `id_rsa.pub`.
pub fn beside(key: &Path, suffix: &str) -> PathBuf {
    let mut name = key.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn path(text: &str) -> PathBuf {
    let in_home = text.strip_prefix("~/").and_then(|rest| Some(account::HOME.as_ref()?.join(rest)));
    in_home.unwrap_or_else(|| text.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PLAIN: &str = "user ops\nhostname CN1\nport 22\npubkeyauthentication true\n";

    #[test]
    fn user_port_and_ipv6_are_told_apart() {
        assert_eq!(endpoint("cn1"), (None, "cn1", None));
        assert_eq!(endpoint("a@b@cn1:2222"), (Some("a@b"), "cn1", Some(2222)));
        assert_eq!(endpoint("ops@fd00::22"), (Some("ops"), "fd00::22", None));
        assert_eq!(endpoint("ops@[fd00::1]:22"), (Some("ops"), "fd00::1", Some(22)));
        assert_eq!(endpoint("[fd00::1]"), (None, "fd00::1", None));
    }

    #[test]
    fn what_we_cannot_follow_goes_to_the_system() {
        let why = |more| SshSettings::parse(&format!("{PLAIN}{more}")).unwrap().needs_system_ssh();
        assert_eq!(why("gssapiauthentication yes\ngssapikeyexchange no"), None);
        assert_eq!(why("revokedhostkeys /krl").unwrap(), "RevokedHostKeys is set");
        assert!(why("preferredauthentications gssapi-with-mic").is_some());
        assert!(why("hostbasedauthentication yes").is_some());
        assert_eq!(why("hostbasedauthentication yes\npreferredauthentications publickey"), None);
        assert!(why("identityfile /keys/%h").is_some() && why("identityfile ~ops/key").is_some());
        assert!(why("userknownhostsfile /my hosts").is_some());
        assert!(why("globalknownhostsfile /keys/%h").is_some());
    }

    #[test]
    fn an_alias_is_looked_up_without_the_port() {
        let name = |more| SshSettings::parse(&format!("{PLAIN}{more}")).unwrap().known_as();
        assert_eq!(name(""), "cn1");
        assert_eq!(name("port 2222"), "[cn1]:2222");
        assert_eq!(name("port 2222\nhostkeyalias Pool"), "pool");
    }

    proptest! {
        #[test]
        fn no_text_causes_a_panic(text in "(identityagent |proxyjump |proxycommand ssh |-q |W |\\$|\n|[@:\\[\\]]|\\PC){0,20}") {
            let _ = SshSettings::parse(&format!("{PLAIN}{text}"));
            prop_assert!(text.contains(endpoint(&text).1));
        }
    }
}
