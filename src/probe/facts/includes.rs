//! The files that Slurm's configuration takes in with `Include`, as slurm.conf(5) describes it.

use std::collections::BTreeSet;

use super::secrets;
use super::shown::{Place, Record, Shown};
use crate::model::Text;
use crate::model::request::Source;

pub const FIELDS: [&str; 2] = ["path", "value"];

/// The packages' folder, the copy that a configless slurmd keeps, and a source build's.
const FOLDERS: [&str; 3] = ["/etc/slurm", "/run/slurm/conf", "/usr/local/etc"];
const NAMES: [&str; 5] = ["slurm", "cgroup", "gres", "topology", "plugstack"];

/// How many includes deep files are followed. Each level is a question to the node.
const DEPTH: usize = super::ROUNDS - 1;

/// The paths that each level of files includes, as far as the node has shown them.
fn levels(shown: &Shown) -> Vec<Vec<Text>> {
    let main = FOLDERS.iter().flat_map(|at| NAMES.map(|name| format!("{at}/{name}.conf").into()));
    let (mut levels, mut cluster) = (vec![Vec::<Text>::from_iter(main)], String::new());
    while let Some(last) = levels.last().filter(|last| levels.len() <= DEPTH && !last.is_empty()) {
        let mut next = BTreeSet::<Text>::new();
        for file in shown.entries(&Source::Contents(last.clone())).unwrap_or_default() {
            let folder = file.path.rsplit_once('/').unwrap_or_default().0;
            for line in file.text.as_deref().unwrap_or_default().lines() {
                let line = line.split('#').next().unwrap_or(line).trim();
                let (word, rest) = line.split_once([' ', '\t', '=']).unwrap_or_default();
                let rest = rest.trim_matches([' ', '\t', '=', '"']);
                if word.eq_ignore_ascii_case("ClusterName") {
                    cluster = rest.to_ascii_lowercase();
                } else if word.eq_ignore_ascii_case("include") && !rest.is_empty() {
                    let name = rest.strip_prefix("./").unwrap_or(rest).replace("%c", &cluster);
                    let is_whole = name.starts_with('/');
                    next.insert(if is_whole { name } else { format!("{folder}/{name}") }.into());
                }
            }
        }
        next.retain(|path| !secrets::is_secret(path) && !levels.iter().any(|it| it.contains(path)));
        levels.push(next.into_iter().collect());
    }
    levels.retain(|level| !level.is_empty());
    levels
}

/// The files that are included, whether or not they exist.
pub fn paths(shown: &Shown) -> Vec<Text> {
    levels(shown)[1..].concat()
}

pub fn sources(shown: &Shown) -> Vec<Source> {
    let levels = levels(shown);
    let hashes = levels[1..].iter().cloned().map(Source::Hashes);
    levels.iter().take(DEPTH).cloned().map(Source::Contents).chain(hashes).collect()
}

pub fn records(shown: &Shown) -> Vec<Record<'_>> {
    let named = |path: &str| Record::default().with("path", path[1..].to_owned());
    let mut records = Vec::new();
    for level in levels(shown).into_iter().skip(1) {
        match shown.entries(&Source::Hashes(level.clone())) {
            Ok(files) => records.extend(
                files.iter().filter(|file| !secrets::is_secret(&file.path)).map(|file| {
                    let record = named(&file.path).at(Place::file(&file.path));
                    match &file.text {
                        Ok(hash) => record.with("value", &**hash),
                        Err(why) => record.failed(why),
                    }
                }),
            ),
            Err(why) => records.extend(level.iter().map(|path| named(path).failed(&why))),
        }
    }
    records
}
