//! Files that name hosts but are no inventory.

use std::net::IpAddr;

use super::lines;
use crate::inventory::InventoryError;
use crate::model::TextFile;

const ASK_SLURM: &str = "`-i slurm` asks Slurm for its nodes";

/// Of a file that could not be read, says what it is instead, if that is plain.
pub fn explain(file: &TextFile, error: InventoryError) -> InventoryError {
    let found = lines(&file.text).take(1_000).find_map(|(place, line)| Some((place, kind(line)?)));
    match (error, found) {
        (InventoryError::Invalid(_), Some((place, (kind, hint)))) => file
            .error(place, &format!("this is a line of {kind}, not of an inventory"), hint)
            .into(),
        (error, _) => error,
    }
}

fn kind(line: &str) -> Option<(&'static str, &'static str)> {
    let mut words = line.split_whitespace();
    let (first, second) = (words.next()?.to_lowercase(), words.next().unwrap_or_default());
    let is_address = |word: &str| word.parse::<IpAddr>().is_ok();
    let is_key = ["ssh-ed25519", "ssh-rsa", "ecdsa-sha2-"].iter().any(|it| second.starts_with(it));
    Some(match first.split_once('=').map_or(&*first, |(key, _)| key) {
        "clustername" | "slurmctldhost" | "nodename" | "partitionname" if first.contains('=') => {
            ("slurm.conf", ASK_SLURM)
        }
        "switchname" | "blockname" => ("Slurm's topology.conf", ASK_SLURM),
        "partition" | "nodelist" if matches!(second, "AVAIL" | "NODES") => {
            ("sinfo's table", ASK_SLURM)
        }
        "proxyjump" | "proxycommand" | "identityfile" => SSH_CONFIG,
        _ if line.starts_with("HostName ") || line == "Host *" => SSH_CONFIG,
        _ if is_key => ("ssh's known_hosts", "list the names alone, one to a line"),
        _ if is_address(&first)
            && second.starts_with(char::is_alphabetic)
            && !line.contains('=')
            && !is_address(second) =>
        {
            ("/etc/hosts", "keep only the names: awk '{print $2}'")
        }
        _ if first.ends_with(':') && second.contains(['[', '@']) => {
            ("ClusterShell's groups", "leave out -i, and name a group with -w @NAME")
        }
        _ => return None,
    })
}

const SSH_CONFIG: (&str, &str) =
    ("ssh's configuration", "give it with -F, and name the nodes with -w");
