//! The sysctls that the next boot would set, by the rules of sysctl.d(5) and sysctl(8).
//!
//! Files are ordered by name across the folders, and a name counts once, in the first folder that
//! has it. The last line for a key wins. A line with a wildcard yields to any that names the key.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexMap;

use super::Pattern;
use super::shown::{Place, Record, Shown, numbered_lines};
use super::sysctl::{ROOT, as_read_back, swap_separators};
use crate::model::Text;
use crate::model::request::Source;

const FOLDERS: [&str; 5] = [
    "/etc/sysctl.d",
    "/run/sysctl.d",
    "/usr/local/lib/sysctl.d",
    "/usr/lib/sysctl.d",
    "/lib/sysctl.d",
];

/// procps reads this last; systemd only through a link in a folder.
const MAIN_FILE: &str = "/etc/sysctl.conf";

/// Exists where systemd booted the node, as sd_booted(3) has it.
const SYSTEMD: &str = "/run/systemd/system";

fn patterns() -> impl Iterator<Item = Text> {
    FOLDERS.iter().map(|folder| format!("{folder}/*.conf").into()).chain([MAIN_FILE.into()])
}

fn contents() -> Source {
    Source::Contents(patterns().collect())
}

pub fn links() -> Source {
    Source::Paths(patterns().chain([SYSTEMD.into()]).collect())
}

fn has_systemd(shown: &Shown) -> Result<bool, String> {
    Ok(shown.text(&links(), SYSTEMD)?.is_some())
}

/// The files that a boot reads, in order, each with its text.
fn files(shown: &Shown) -> Result<Vec<(&str, &str)>, String> {
    let (contents, links) = (contents(), links());
    let present = shown.entries(&contents)?.iter().chain(shown.entries(&links)?);
    let mut ranked: Vec<_> = present
        .filter_map(|entry| {
            let (folder, name) = entry.path.rsplit_once('/')?;
            Some((name, FOLDERS.iter().position(|known| *known == folder)?, &*entry.path))
        })
        .collect();
    ranked.sort_unstable();
    ranked.dedup_by_key(|(name, ..)| *name);
    let main = (!has_systemd(shown)?).then_some(MAIN_FILE);
    let mut files = Vec::new();
    for path in ranked.into_iter().map(|(.., path)| path).chain(main) {
        if shown.text(&links, path) != Ok(Some("/dev/null")) {
            let text = shown.text(&contents, path).map_err(|why| format!("{path}: {why}"))?;
            files.extend(text.map(|text| (path, text)));
        }
    }
    Ok(files)
}

/// One line of a sysctl file.
#[derive(Debug, PartialEq)]
struct Assignment {
    /// Under /proc/sys.
    path: String,
    /// Bytes of the line. `-key` alone has none: it keeps wildcards off that key.
    value: Option<Range<usize>>,
}

fn parse_line(line: &str) -> Option<Assignment> {
    let (name, value) = match line.split_once('=') {
        Some((name, value)) => {
            let start = line.len() - value.trim_ascii_start().len();
            (name.trim_ascii(), Some(start..start + without_remark(value.trim_ascii()).len()))
        }
        None => (Some(line.trim_ascii()).filter(|name| name.starts_with('-'))?, None),
    };
    if name.starts_with(['#', ';']) {
        return None;
    }
    let name = name.strip_prefix('-').unwrap_or(name).trim_ascii();
    let dotted = name.chars().find(|c| matches!(c, '.' | '/'))? == '.';
    let path = if dotted { swap_separators(name) } else { name.to_owned() };
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let sound = !parts.is_empty() && !parts.contains(&"..");
    (sound && name.bytes().all(|byte| byte.is_ascii_graphic()))
        .then(|| Assignment { path: parts.join("/"), value })
}

/// The loaders hand a remark to the kernel with the value, and it takes the numbers before it.
fn without_remark(value: &str) -> &str {
    let Some((before, _)) = value.split_once(['#', ';']) else { return value };
    let numbers = before.split_ascii_whitespace().all(|word| word.parse::<i128>().is_ok());
    if numbers && before.ends_with([' ', '\t']) { before.trim_ascii_end() } else { value }
}

fn is_wild(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

type Winners<'a> = IndexMap<String, Option<(&'a str, Place<'a>)>>;

/// The last line for each key or wildcard, in the order in which they are applied.
fn winners(shown: &Shown) -> Result<Winners<'_>, String> {
    let (mut winners, systemd) = (Winners::new(), has_systemd(shown)?);
    for (path, text) in files(shown)? {
        for (number, offset, line) in numbered_lines(text) {
            let Some(assignment) = parse_line(line) else { continue };
            let wild = is_wild(&assignment.path);
            let set = assignment.value.map(|span| {
                let own = (!wild).then_some(offset + span.start..offset + span.end);
                (&line[span], Place { path, line: Some(number), span: own })
            });
            let value = set.as_ref().map(|(value, _)| *value);
            // For systemd, `-key` also takes back an earlier value.
            if value.is_none() && !systemd && winners.contains_key(&assignment.path) {
                continue;
            }
            // Order matters only among wildcards. For systemd, one said again keeps its turn.
            if let (at, Some(earlier)) = winners.insert_full(assignment.path, set)
                && wild
                && !(systemd && earlier.map(|(value, _)| value) == value)
            {
                winners.move_index(at, winners.len() - 1);
            }
        }
    }
    Ok(winners)
}

fn listing(winners: &Winners) -> Option<Source> {
    let wild = winners.keys().filter(|path| is_wild(path));
    let mut patterns: Vec<Text> = wild.map(|path| format!("{ROOT}{path}").into()).collect();
    patterns.sort();
    (!patterns.is_empty()).then_some(Source::Paths(patterns))
}

/// The files, and once they are known, the keys that their wildcards match.
pub fn sources(shown: &Shown) -> Vec<Source> {
    let matched = winners(shown).ok().and_then(|winners| listing(&winners));
    [contents(), links()].into_iter().chain(matched).collect()
}

pub fn records<'a>(shown: &'a Shown, skip: &[Text]) -> Result<Vec<Record<'a>>, String> {
    let winners = winners(shown)?;
    let present = listing(&winners).map_or(Ok(&[][..]), |source| shown.entries(&source))?;
    let mut settled = BTreeMap::new();
    for (path, set) in &winners {
        let Some(set) = set else { continue };
        if !is_wild(path) {
            settled.insert(&**path, set);
            continue;
        }
        let pattern = Pattern::new(path);
        let keys = present.iter().filter_map(|entry| entry.path.strip_prefix(ROOT));
        let keys = keys.filter(|key| pattern.capture_path(key).is_some());
        settled.extend(keys.filter(|key| !winners.contains_key(*key)).map(|key| (key, set)));
    }
    let skip: Vec<_> = skip.iter().map(|name| Pattern::new(name)).collect();
    settled.retain(|path, _| !path.split('/').any(|part| skip.iter().any(|s| s.matches(part))));
    let records = settled.into_iter().map(|(path, (value, place))| {
        Record::default()
            .with("name", swap_separators(path))
            .with("value", as_read_back(path, value))
            .at(place.clone())
    });
    Ok(records.collect())
}
