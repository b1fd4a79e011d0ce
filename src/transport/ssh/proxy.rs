//! What stands between us and a node: ProxyJump's hosts, or a ProxyCommand.

use std::sync::LazyLock;

use regex::Regex;

/// The route to a node, which is empty for a direct one.
#[derive(Debug, Default)]
pub struct Proxy {
    /// A name for each hop, which holds the hops before it. Nodes that share a hop share its name.
    pub hops: Vec<String>,
    /// False if the hop depends on the node, so that its refusal says nothing of other nodes.
    pub is_shared: bool,
    /// The ProxyCommand, changed so that its ssh says why it fails.
    pub talkative: Option<String>,
}

/// `ssh`, and the options before its first other word.
static SSH: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^((?:exec +)?(?:\S*/)?ssh) +((?:-\S+ +)*)").ok());
/// `-q`, alone or among other flags.
static QUIET: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(^| )-([46ACNTaknxq]*)q([46ACNTaknx]*W?) ").ok());

impl Proxy {
    pub fn jump(hosts: &str, user: &str) -> Self {
        let hosts = hosts.replace("%r", user);
        let ends = hosts.match_indices(',').map(|(at, _)| at).chain([hosts.len()]);
        let hops = ends.map(|end| hosts[..end].to_owned()).collect();
        Self { hops, is_shared: mentions(&hosts) == 0, talkative: None }
    }

    pub fn command(command: &str, user: &str, hostname: &str) -> Self {
        // FreeIPA's helper looks the host key up, and then connects straight to the node.
        if command.contains("sss_ssh_knownhostsproxy") {
            return Self::default();
        }
        let talkative = talkative(command);
        let hop = command.replace("%r", user).replace(&format!(" {hostname}:"), " %h:");
        let forwards = ["%h:", "%h]:", "%n:", "%h %p", "%h 22"].iter().any(|to| hop.contains(to));
        let is_shared = match mentions(&hop) {
            0 => true,
            // In `ssh %h sudo sshd -i`, the hop is the node itself.
            1 => forwards || talkative.is_none(),
            _ => false,
        };
        Self { hops: vec![hop], is_shared, talkative }
    }

    /// The hop that failed, if one did, going by what every ssh on the way `said`.
    ///
    /// Each ssh behind a failed one says only that its connection closed. The failed one has the
    /// last word before that. A node's own failure ends otherwise, or follows words of no ssh's.
    pub fn failed_hop(&self, said: &str) -> Option<usize> {
        const GAVE_UP: [&str; 7] = [
            "Permission denied (",
            "Host key verification failed",
            "Unable to negotiate with ",
            "Disconnected from ",
            "Connection closed by ",
            "Connection reset by ",
            "during banner exchange",
        ];
        let lines = said.lines().map(str::trim).rev().filter(|line| !line.is_empty());
        let mut lines = lines.filter(|line| !line.contains("_exchange_identification")).peekable();
        let is_closure = |line: &&str| {
            ["Connection closed by UNKNOWN", "Connection reset by UNKNOWN"]
                .iter()
                .any(|words| line.starts_with(words))
        };
        let behind = std::iter::from_fn(|| lines.next_if(is_closure)).count();
        let last = lines.next()?;
        let gave_up = last.starts_with("ssh: ") || GAVE_UP.iter().any(|words| last.contains(words));
        (self.is_shared && behind > 0 && gave_up).then(|| self.hops.len().saturating_sub(behind))
    }
}

fn mentions(text: &str) -> usize {
    text.matches("%h").count() + text.matches("%n").count()
}

/// Ansible's manual has `ssh -W %h:%p -q`, whose refusal would look like a node that is down.
fn talkative(command: &str) -> Option<String> {
    let found = SSH.as_ref()?.captures(command)?;
    let (program, options) = (found.get(1)?, found.get(2)?);
    // With -W there is no remote command, which might have a -q of its own.
    let end = if command.contains("W ") { command.len() } else { options.end() };
    let own = format!("{} ", &command[options.start()..end]);
    let own = QUIET.as_ref()?.replace_all(&own, |flags: &regex::Captures| {
        let others = format!("{}{}", &flags[2], &flags[3]).replace('q', "");
        if others.is_empty() { flags[1].to_owned() } else { format!("{}-{others} ", &flags[1]) }
    });
    let words = [program.as_str(), "-oLogLevel=INFO", own.trim(), &command[end..]];
    Some(words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_ssh_is_made_to_talk_and_nothing_else_changes() {
        for (command, wanted) in [
            ("ssh -W %h:%p -q ops@gw", "ssh -oLogLevel=INFO -W %h:%p ops@gw"),
            ("ssh gw -W %h:%p -q", "ssh -oLogLevel=INFO gw -W %h:%p"),
            ("exec /bin/ssh -AqW %h:%p gw", "exec /bin/ssh -oLogLevel=INFO -AW %h:%p gw"),
            ("ssh -q gw nc -q 0 %h %p", "ssh -oLogLevel=INFO gw nc -q 0 %h %p"),
            ("ssh -l quincy -W %h:%p gw", "ssh -oLogLevel=INFO -l quincy -W %h:%p gw"),
        ] {
            assert_eq!(talkative(command).unwrap(), wanted);
        }
        assert_eq!(talkative("nc -q 0 %h %p"), None);
    }

    #[test]
    fn a_hop_that_depends_on_the_node_is_not_shared() {
        let proxy = |command| Proxy::command(command, "ops", "cn1");
        for command in ["ssh -W %h:%p gw", "ssh gw nc %h %p", "jump %h", "ssh -W cn1:22 gw"] {
            assert!(proxy(command).is_shared, "{command}");
        }
        for command in ["ssh -W %h:%p gw-%h", "ssh %h sudo sshd -i"] {
            assert!(!proxy(command).is_shared, "{command}");
        }
        assert_eq!(proxy("ssh -W cn1:22 %r@gw").hops, ["ssh -W %h:22 ops@gw"]);
        assert!(proxy("/usr/bin/sss_ssh_knownhostsproxy -p %p %h").hops.is_empty());
        assert!(!Proxy::jump("bmc-%h", "ops").is_shared);
    }

    #[test]
    fn only_the_last_words_of_an_ssh_on_the_way_blame_a_hop() {
        let closed = "Connection closed by UNKNOWN port 65535\r\n";
        let older =
            format!("kex_exchange_identification: Connection closed by remote host\n{closed}");
        let denied = "ops@gw: Permission denied (publickey).\r\n";
        for (said, hop) in [
            (format!("{denied}{older}{older}"), Some(0)),
            (format!("{denied}{closed}"), Some(1)),
            (
                format!("ssh: connect to host gw port 22: Connection refused\n{closed}{closed}"),
                Some(0),
            ),
            (denied.to_owned(), None),
            (closed.to_owned(), None),
            (format!("Access denied by pam_slurm_adopt: you have no active jobs\n{closed}"), None),
            (
                format!("nc: connect to cn1 port 22 (tcp) failed: Connection refused\n{closed}"),
                None,
            ),
            (
                format!(
                    "channel 0: open failed: connect failed\nstdio forwarding failed\n{closed}"
                ),
                None,
            ),
            ("Too many authentication failures\nDisconnected from UNKNOWN port 65535".into(), None),
        ] {
            assert_eq!(Proxy::jump("gw,rack", "ops").failed_hop(&said), hop, "{said}");
        }
    }
}
