//! What a node's name says of it. Only its own name and labels count, so that no other node can
//! change the answer.

use super::keys::PeerKeys;
use crate::model::Node;

/// Words that any node's name may hold, whatever cluster it belongs to.
const COMMON: [&str; 22] = [
    "node", "nodes", "compute", "comp", "host", "server", "blade", "sled", "worker", "work",
    "exec", "batch", "calc", "cluster", "gpunode", "cpunode", "cnode", "gnode", "bigmem", "himem",
    "storage", "shelf",
];
/// Words that say what a node is for, in its name or in a label's.
const ROLES: [&str; 20] = [
    "role",
    "cluster",
    "partition",
    "kind",
    "type",
    "class",
    "group",
    "purpose",
    "login",
    "head",
    "admin",
    "mgmt",
    "master",
    "controller",
    "nfs",
    "storage",
    "gateway",
    "router",
    "viz",
    "dtn",
];
/// Shorter words are abbreviations, such as `cn`, `gpu` and `nid`.
const PROPER_LETTERS: usize = 4;

/// What the names of one family's nodes have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FamilyName {
    /// Its words, with a cluster's number if it has one: `gpu` for r17-gpu08, `orion2` for orion2-14.
    pub words: String,
    pub kind: NameKind,
}

/// How much a node's name says of which cluster it is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameKind {
    /// It could be any node's: cn017, r17-gpu08.
    #[default]
    Common,
    /// It is a cluster's own: orion-14.
    Proper,
    /// It is that of one cluster in a series: orion2-14.
    Numbered,
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

pub fn is_among(word: &str, list: &[impl AsRef<str>]) -> bool {
    list.iter().any(|it| it.as_ref().eq_ignore_ascii_case(word))
}

pub fn speaks_of_a_role(text: &str) -> bool {
    words(text).any(|word| is_among(word, &ROLES))
}

impl PeerKeys {
    pub fn family_name(&self, node: &Node) -> FamilyName {
        let places = node.labels.iter().filter(|(label, _)| self.is_place(label));
        let places: Vec<&str> = places.map(|(_, value)| &**value).collect();
        FamilyName::of(&node.name, &self.places, &places)
    }
}

impl FamilyName {
    /// `places` are the words for a rack and the like, and `stands_in` says where this node stands.
    fn of(name: &str, places: &[String], stands_in: &[&str]) -> Self {
        // Single letters mark a rack, a slot or a sled as often as a role.
        let is_telling = |word: &&str| word.len() > 1 && !is_among(word, stands_in);
        let is_proper = |word: &str| {
            word.len() >= PROPER_LETTERS && !is_among(word, &COMMON) && !is_among(word, places)
        };
        let host = name.split('.').next().unwrap_or(name);
        let mut all = words(name).filter(is_telling).collect::<Vec<_>>().join("-");
        let kind = match series(host) {
            Some((word, number))
                if is_proper(word)
                    && !stands_in.iter().any(|it| last_number(it) == Some(number)) =>
            {
                all += &number.to_string();
                NameKind::Numbered
            }
            _ if words(host).filter(is_telling).any(is_proper) => NameKind::Proper,
            _ => NameKind::Common,
        };
        Self { words: all, kind }
    }
}

/// The word and first number of a name such as orion2-14.
fn series(host: &str) -> Option<(&str, u64)> {
    let (stem, member) = host.rsplit_once(['-', '_'])?;
    let word = words(stem).next().filter(|word| stem.starts_with(word))?;
    member.parse::<u64>().ok()?;
    let number = &stem[word.len()..];
    Some((word, number.parse().ok()?))
}

fn last_number(text: &str) -> Option<u64> {
    text.rsplit(|c: char| !c.is_ascii_digit()).find(|it| !it.is_empty())?.parse().ok()
}

/// A name with `*` for each number: `r*n*`.
pub fn name_shape(name: &str) -> String {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| if run[0].is_ascii_digit() { "*".into() } else { String::from_utf8_lossy(run) })
        .collect()
}

/// A name up to its last number, if it has an earlier one: `r17n*`.
pub fn name_stem(name: &str) -> Option<String> {
    let digit = |c: char| c.is_ascii_digit();
    let stem = name[..name.rfind(digit)?].trim_end_matches(digit);
    stem.contains(digit).then(|| format!("{stem}*"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_a_role_and_a_place() {
        assert_eq!(name_shape("r17-gpu08.hpc"), "r*-gpu*.hpc");
        assert_eq!(name_stem("r17n08.hpc").as_deref(), Some("r17n*"));
        assert_eq!(name_stem("cn001"), None);
        assert_eq!(name_stem("head"), None);
    }

    #[test]
    fn a_number_names_a_cluster_only_after_a_word_of_its_own() {
        use NameKind::*;
        for (name, stands_in, words, kind) in [
            ("cn017", "", "cn", Common),
            ("c07-02", "", "", Common),
            ("r17-gpu08.example.org", "", "gpu-example-org", Common),
            ("compute-3-12", "", "compute", Common),
            ("node3-12", "", "node", Common),
            ("rack3-12", "", "rack", Common),
            ("ab12", "AB", "", Common),
            ("orion-14", "", "orion", Proper),
            ("orion-2-14", "", "orion", Proper),
            ("orion2-14", "r02", "orion", Proper),
            ("orion2-14", "r7", "orion2", Numbered),
        ] {
            let found = FamilyName::of(name, &["rack".into()], &[stands_in]);
            assert_eq!((&*found.words, found.kind), (words, kind), "{name}");
        }
    }
}
