//! What went wrong, in words that are the same for every node and on both paths.

use std::io;

use super::config::SshSettings;
use super::gate::Failed;
use crate::model::request::Unreachable;

/// ssh's words for two failures that the built-in client meets as well.
pub const REFUSED: &str = "Permission denied (";
pub const TOO_MANY_KEYS: &str = "Too many authentication failures";

/// Words of ssh's or of the system's, our reason, our advice, and whether it needs the user.
/// The first that matches holds.
#[rustfmt::skip]
const FAULTS: &[(&[&str], &str, &str, bool)] = &[
    (&["REVOKED HOST KEY", "revoked by file"], "host key is revoked",
     "give the node a new host key; this one must not be trusted", true),
    (&["IDENTIFICATION HAS CHANGED", "differs from the key for the IP"], "host key has changed",
     "`ssh NODE` shows the new key; if the node was reinstalled, replace its line in known_hosts", true),
    (&["Certificate invalid"], "host certificate is not valid",
     "check its dates and principals with `ssh-keygen -L`", true),
    (&["Host key verification failed"], "host key is unknown",
     "check the fingerprint that `ssh NODE` shows, and add the key to known_hosts", true),
    (&[TOO_MANY_KEYS], "login refused: too many keys offered",
     "name the right key with IdentityFile, and set IdentitiesOnly yes", true),
    (&[REFUSED], "login refused",
     "check the user, and load the key with ssh-add: Kilter never asks for a password", true),
    (&["Unable to negotiate", "Invalid key length"], "no algorithm in common",
     "`ssh -v NODE` shows what each side offers", true),
    (&["account is currently not available", "account has expired", "password has expired"],
     "the account may not log in", "check its shell and expiry dates on the node", true),
    (&["pam_slurm_adopt", "no active jobs"], "login refused: no job on the node",
     "exempt this user from pam_slurm_adopt", true),
    (&["Could not resolve", "failed to lookup address", "Name or service not known"],
     "name not found", "check the spelling, DNS, and HostName in ssh's configuration", false),
    (&["Connection refused"], "connection refused",
     "check that sshd is running, and on which port", false),
    (&["No route to host", "Network is unreachable"], "no route to host",
     "check the node's power and network", false),
    (&["during banner exchange"], "not answering",
     "the node is frozen or overloaded, or its login hangs; look at its console", false),
    (&["timed out"], "connection timed out",
     "check the node's power and network, and any firewall on the way", false),
    (&["Too many open files"], "too many open files on this machine",
     "raise the hard limit (ulimit -Hn), or choose fewer nodes", false),
    (&["administratively prohibited"], "the jump host does not forward",
     "check AllowTcpForwarding and PermitOpen on the jump host", true),
    (&["Connection closed", "Connection reset", "closed by remote host"], "connection closed",
     "the node may be booting, or sshd may shun us after failed logins; see its log", false),
];

pub fn recognise(said: &str) -> Option<Unreachable> {
    let fault = FAULTS.iter().find(|(words, ..)| words.iter().any(|word| said.contains(word)));
    fault.map(|&(_, reason, advice, needs_user)| Unreachable {
        needs_user,
        ..Unreachable::new(reason, advice)
    })
}

pub fn of_socket(error: &io::Error) -> Unreachable {
    of_words(&error.to_string())
}

pub fn of_words(said: &str) -> Unreachable {
    recognise(said).unwrap_or_else(|| Unreachable::new(said, "try `ssh -v NODE`"))
}

pub fn cannot_start(error: &io::Error) -> Unreachable {
    match error.kind() {
        io::ErrorKind::NotFound => {
            Unreachable::new("ssh is not installed here", "install OpenSSH's client").needing_user()
        }
        _ => of_socket(error),
    }
}

/// Why the system's ssh gave no shell.
pub fn of_ssh(said: &str, settings: &SshSettings) -> Failed {
    let hop = settings.proxy.failed_hop(said);
    let mut why = recognise(said).unwrap_or_else(|| {
        let last = said.lines().map(str::trim).rfind(|line| !line.is_empty());
        let last = last.unwrap_or("the login ended at once").replace(&settings.hostname, "NODE");
        let reason = format!("no shell: {}", last.chars().take(200).collect::<String>());
        Unreachable::new(reason, "try `ssh -v NODE /bin/sh`")
    });
    if hop.is_some() {
        why.reason.insert_str(0, "jump host: ");
    }
    Failed { why, hop }
}
