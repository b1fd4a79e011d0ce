//! Telling apart clusters that have no name of their own, by where their nodes' names lead.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::model::Host;
use crate::model::file::{private_folder, replace};
use crate::model::name::Login;

const FILE: &str = "addresses.json";

/// Stands among the nodes for the Slurm cluster of the machine that reads their names. Two clusters
/// may share a home, and each has its own DNS.
const SITE: &str = "(slurm)";

/// By node. Empty text where the name itself is the address.
type Addresses = BTreeMap<String, String>;

/// All that an inventory says of which machine a name means.
pub fn address(Host { name, login, .. }: &Host) -> String {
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
    if known.get(SITE).zip(own.get(SITE)).is_some_and(|(known, own)| known != own) {
        return None;
    }
    let nodes = own.iter().filter(|(node, _)| *node != SITE);
    let shared = nodes.filter_map(|(node, address)| Some(known.get(node)? == address));
    let (same, other): (Vec<_>, Vec<_>) = shared.partition(|&same| same);
    (other.is_empty() || same.len() > other.len()).then_some(same.len())
}

/// A cluster's folder, and what that does not know yet of its nodes.
pub struct Folder {
    pub path: PathBuf,
    news: Addresses,
}

impl Folder {
    /// For a cluster that has a name.
    pub fn at(path: PathBuf) -> Self {
        Self { path, news: Addresses::new() }
    }

    /// The one of `NAME`, `NAME-2`, ... that these hosts have used before, or else the first that no
    /// other machines of the same names have. What was stored without addresses goes to the first
    /// inventory that is used.
    pub fn find(
        clusters: &Path,
        name: &str,
        site: Option<String>,
        (listed, chosen): (&[Host], &[Host]),
    ) -> Self {
        let hosts = listed.iter().chain(chosen);
        let mut own: Addresses = hosts.map(|host| (host.name.to_string(), address(host))).collect();
        own.extend(site.map(|site| (SITE.to_owned(), site)));
        let numbered = |number: usize| match number {
            1 => clusters.join(name),
            _ => clusters.join(format!("{name}-{number}")),
        };
        let names = clusters.read_dir().into_iter().flatten().flatten().map(|it| it.file_name());
        let number =
            |own: OsString| own.to_str()?.strip_prefix(name)?.strip_prefix('-')?.parse().ok();
        let used: BTreeSet<usize> = names.filter_map(number).collect();
        let free = (2..).find(|number| !used.contains(number));
        let fitting = used.into_iter().chain([1]).chain(free).filter_map(|number| {
            let known = read(&numbered(number)).unwrap_or_default();
            Some((std::cmp::Reverse(agreement(&known, &own)?), number, known))
        });
        let (_, number, known) = fitting.min().unwrap_or_default();
        // A look at one node by its name must not take an inventory's past from it.
        if listed.is_empty()
            && known.keys().all(|node| node == SITE)
            && numbered(number).join("history.sqlite").exists()
        {
            own.retain(|node, _| node == SITE);
        }
        own.retain(|node, address| known.get(node) != Some(address));
        Self { path: numbered(number), news: own }
    }

    /// Notes the addresses, once there is history to keep under them.
    pub(super) fn claim(&mut self) -> io::Result<()> {
        if self.news.is_empty() {
            return Ok(());
        }
        private_folder(&self.path)?;
        let mut known = read(&self.path).unwrap_or_default();
        known.append(&mut self.news);
        replace(&self.path.join(FILE), 0o600, &serde_json::to_vec(&known)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a node, with its address after `=`. The site follows ` at `.
    fn folder_of(clusters: &Path, words: &str) -> String {
        let (words, site) =
            words.split_once(" at ").map_or((words, None), |(a, b)| (a, Some(b.into())));
        let hosts = Vec::from_iter(words.split(' ').map(|word| {
            let (name, address) = word.split_once('=').unwrap_or((word, word));
            let login = Login { address: Some(address.to_owned()), ..Login::default() };
            Host { login, ..Host::from(name.parse::<crate::model::NodeName>().unwrap()) }
        }));
        let mut found = Folder::find(clusters, "default", site, (&hosts, &[]));
        found.claim().unwrap();
        found.path.file_name().unwrap().to_string_lossy().into_owned()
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
            ("n1 n2 at east", "default-3"),
            ("n1 n2 at west", "default-4"),
            ("n1 n2", "default-3"),
        ] {
            assert_eq!(folder_of(clusters.path(), words), wanted, "{words}");
        }
        fs::remove_dir_all(clusters.path().join("default")).unwrap();
        assert_eq!(folder_of(clusters.path(), "n2=b2"), "default-2");
    }

    #[test]
    fn what_was_stored_without_addresses_waits_for_an_inventory() {
        let clusters = tempfile::tempdir().unwrap();
        fs::create_dir(clusters.path().join("default")).unwrap();
        fs::write(clusters.path().join("default/history.sqlite"), "").unwrap();
        let named = [Host::from("n1".parse::<crate::model::NodeName>().unwrap())];
        Folder::find(clusters.path(), "default", None, (&[], &named)).claim().unwrap();
        assert_eq!(folder_of(clusters.path(), "n1=a1"), "default");
    }
}
