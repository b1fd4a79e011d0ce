//! Telling apart clusters that have no name of their own, by where their nodes' names lead.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::model::Host;
use crate::model::file::{private_folder, replace};
use crate::model::name::Login;

const FILE: &str = "addresses.json";

/// By node. Empty text where the name itself is the address.
type Addresses = BTreeMap<String, String>;

/// All that an inventory says of which machine a name means.
fn address(Host { name, login, .. }: &Host) -> String {
    let Login { address, port, jump, ssh_options, .. } = login;
    let leads = |option: &&String| {
        ["-f", "-oproxy", "-ohostname", "-oport"]
            .iter()
            .any(|it| option.to_lowercase().starts_with(it))
    };
    let mut words = Vec::from_iter(address.clone().filter(|address| *address != **name));
    words.extend(port.filter(|&port| port != 22).map(|port| format!("port {port}")));
    words.extend(jump.iter().map(|jump| format!("via {jump}")));
    words.extend(ssh_options.iter().filter(leads).cloned());
    words.join(" ")
}

fn read(folder: &Path) -> Option<Addresses> {
    serde_json::from_slice(&fs::read(folder.join(FILE)).ok()?).ok()
}

/// How many of these nodes a folder knows; none if it knows half of them as other machines.
fn agreement(known: &Addresses, own: &Addresses) -> Option<usize> {
    let shared = own.iter().filter_map(|(node, address)| Some(known.get(node)? == address));
    let (same, other): (Vec<_>, Vec<_>) = shared.partition(|&same| same);
    (other.is_empty() || same.len() > other.len()).then_some(same.len())
}

/// The one of `NAME`, `NAME-2`, ... that these hosts have used before, or else the first that no
/// other machines of the same names have. What was stored without addresses goes to the first comer.
pub fn folder<'a>(clusters: &Path, name: &str, hosts: impl Iterator<Item = &'a Host>) -> PathBuf {
    let own: Addresses = hosts.map(|host| (host.name.to_string(), address(host))).collect();
    let numbered = |number: usize| match number {
        1 => clusters.join(name),
        _ => clusters.join(format!("{name}-{number}")),
    };
    // State that cannot be written is history's to report, and must not stop a look at the nodes.
    let turn = private_folder(clusters).and_then(|()| File::open(clusters));
    _ = turn.as_ref().map(File::lock);
    let mut used: Vec<_> = (1..).map_while(|number| read(&numbered(number))).collect();
    used.push(Addresses::new());
    let fitting = used.into_iter().zip(1..).filter_map(|(known, number)| {
        Some((std::cmp::Reverse(agreement(&known, &own)?), number, known))
    });
    let (_, number, mut known) = fitting.min().unwrap_or_default();
    let folder = numbered(number);
    if own.iter().any(|(node, address)| known.get(node) != Some(address)) {
        known.extend(own);
        _ = private_folder(&folder)
            .and_then(|()| replace(&folder.join(FILE), 0o600, &serde_json::to_vec(&known)?));
    }
    folder
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a node, with its address after `=`.
    fn folder_of(clusters: &Path, words: &str) -> String {
        let hosts = Vec::from_iter(words.split(' ').map(|word| {
            let (name, address) = word.split_once('=').unwrap_or((word, word));
            let login = Login { address: Some(address.to_owned()), ..Login::default() };
            Host { login, ..Host::from(name.parse::<crate::model::NodeName>().unwrap()) }
        }));
        let found = folder(clusters, "default", hosts.iter());
        found.file_name().unwrap().to_string_lossy().into_owned()
    }

    #[test]
    fn a_cluster_keeps_its_folder_as_it_changes_and_shares_it_with_no_other() {
        let clusters = tempfile::tempdir().unwrap();
        for (words, wanted) in [
            ("n1=a1 n2=a2 n3=a3", "default"),
            ("n1=b1 n2=b2 n3=b3 gpu1=b9", "default-2"),
            ("n1=a1 n2=a2 n3=moved n4=a4", "default"),
            ("n3=moved", "default"),
            ("gpu1=b9", "default-2"),
            ("n1 n2", "default-3"),
            ("login1", "default"),
            ("n2=b2", "default-2"),
        ] {
            assert_eq!(folder_of(clusters.path(), words), wanted, "{words}");
        }
    }
}
