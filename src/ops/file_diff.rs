//! What lies between two hashes of a watched file. Only hashes are gathered, so the texts are read
//! from nodes that hold them now.

use futures_util::future::join_all;

use super::fix;
use crate::cluster::Cluster;
use crate::drift::FactsDiff;
use crate::model::compared::is_hash;
use crate::model::finding::Finding;
use crate::model::text::{count, inert};
use crate::model::{NodeName, Text};

/// In a report that was not asked for in full.
const MOST_FILES: usize = 5;
const MOST_LINES: usize = 20;

/// Two versions of one file.
#[derive(Clone, Debug, PartialEq)]
pub struct FileVersions {
    key: Text,
    /// The usual or earlier one first. `None` where there is no such file.
    hashes: [Option<Text>; 2],
    /// The nodes to read them from, if these hold them.
    preferred: Vec<NodeName>,
}

impl FileVersions {
    /// `None` unless the values differ, and each is a hash or absent.
    pub fn of(key: &Text, values: [Option<&Text>; 2], preferred: &[NodeName]) -> Option<Self> {
        let is_file = values[0] != values[1] && values.iter().flatten().all(|it| is_hash(it));
        let preferred = preferred.iter().take(2).cloned().collect();
        is_file.then(|| Self {
            key: key.clone(),
            hashes: values.map(Option::<&_>::cloned),
            preferred,
        })
    }

    /// Of a split, its two largest sides.
    pub fn of_finding(finding: &Finding) -> Option<Self> {
        let values = match &finding.sides[..] {
            [first, second, ..] if finding.is_split() => [&first.value, &second.value],
            _ => [&finding.expected, &finding.found],
        };
        Self::of(&finding.key, values.map(Option::as_ref), &finding.nodes)
    }

    /// A unified diff, or else a sentence on why there is none.
    pub async fn diff(&self, cluster: &Cluster) -> String {
        let fleet = cluster.snapshot_with_peers();
        let holder = |hash: &Option<Text>| {
            let preferred = self.preferred.iter().filter_map(|name| fleet.node(name));
            let mut nodes = preferred.map(|it| &**it).chain(fleet.nodes.iter().map(|it| &**it));
            let holder = nodes.find(|node| {
                node.error.is_none()
                    && node.facts().is_some_and(|it| it.value(&self.key) == hash.as_ref())
            });
            holder.map(|node| node.name.clone())
        };
        let why = match self.hashes.each_ref().map(holder) {
            _ if cluster.is_recorded() => "a recording holds no file's text".to_owned(),
            [Some(old), Some(new)] => match fix::diff_file(cluster, &self.key, &old, &new).await {
                Ok(diff) if diff.is_empty() => {
                    return format!("On {old} and {new} it now reads alike, with secrets masked.");
                }
                // Or two lines that differ in their ending would read alike.
                Ok(diff) => return diff.replace('\r', "\\r"),
                Err(error) => format!("{error:#}"),
            },
            _ => "no node that answers holds one of the two now".to_owned(),
        };
        format!("The texts differ, but only their hashes are known: {}.", why.trim_end_matches('.'))
    }
}

/// Each file's diff under its key, to follow a report. Unless `whole`, it is kept short.
pub async fn section(cluster: &Cluster, files: Vec<FileVersions>, whole: bool) -> String {
    let (most_files, most_lines) =
        if whole { (usize::MAX, usize::MAX) } else { (MOST_FILES, MOST_LINES) };
    let mut text = String::new();
    for some in files[..files.len().min(most_files)].chunks(MOST_FILES) {
        for (file, diff) in some.iter().zip(join_all(some.iter().map(|it| it.diff(cluster))).await)
        {
            text += &format!("\n{}\n", inert(&file.key));
            let mut lines = diff.lines();
            text.extend(lines.by_ref().take(most_lines).map(|line| format!("  {line}\n")));
            text.extend(left_out(lines.count(), "line").map(|it| format!("  {it}")));
        }
    }
    text.extend(left_out(files.len().saturating_sub(most_files), "diff"));
    text
}

fn left_out(number: usize, noun: &str) -> Option<String> {
    (number > 0).then(|| format!("… {} more; ask for one key to see all\n", count(number, noun)))
}

/// The diffs to follow a comparison of `nodes`.
pub async fn of_comparison(
    cluster: &Cluster,
    comparison: &FactsDiff,
    nodes: &[NodeName],
    whole: bool,
) -> String {
    let files = comparison.differences.iter();
    let files = files.filter_map(|it| {
        FileVersions::of(&it.key, it.values.each_ref().map(Option::as_ref), nodes)
    });
    section(cluster, Vec::from_iter(files), whole).await
}
