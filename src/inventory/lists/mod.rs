//! Inventories of one entry a line: host lists, tables of hosts, MPI's host files and genders.

mod foreign;
mod genders;
mod plain;
mod table;

use std::ops::Range;

use super::groups::GroupResolver;
use super::{InventoryError, ListedHosts};
use crate::model::{NodeName, TextFile};
pub use foreign::explain;
pub use genders::genders;
pub use plain::host_list;

/// What a spreadsheet or sinfo calls its column of names. No node is called so.
const HEADERS: [&str; 5] = ["hostname", "hostnames", "nodename", "nodenames", "nodelist"];
/// These could also be nodes.
const LIKELY_HEADERS: [&str; 7] = ["name", "host", "hosts", "node", "nodes", "Server", "Servers"];
/// In `cn01:16`, the usual counts of processes are under the first, and the usual ports from the second on.
const SUFFIXES: Range<u16> = 80..1024;

/// The lines that say something, trimmed and without comments, each with its place.
pub fn lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    raw_lines(text).filter_map(|(start, line)| {
        let start = start + line.len() - line.trim_start().len();
        let said = line.split('#').next().unwrap_or_default().trim();
        // Excel notes its separator so.
        (!said.is_empty() && !said.starts_with("sep=")).then(|| (start..start + said.len(), said))
    })
}

fn raw_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut next = 0;
    text.split(['\n', '\r']).map(move |line| {
        next += line.len() + 1;
        (next - line.len() - 1, line)
    })
}

fn is_heading(cell: &str, is_likely: bool) -> bool {
    let cell = cell.trim_matches(['"', ' ', ':']);
    let joined = cell.to_lowercase().replace(" name", "name").replace("_name", "name");
    let is_it = |header: &&str| *header == cell || *header == joined;
    HEADERS.iter().any(is_it) || is_likely && LIKELY_HEADERS.iter().any(is_it)
}

/// The number after a name's only colon.
fn suffix(word: &str) -> Option<(&str, u16)> {
    let (name, number) = word.split_once(':')?;
    Some((name, number.parse().ok()?))
}

/// `Inventory` or `GPU`, as nodes are seldom called.
fn is_titled(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && !word.contains(|c: char| c.is_ascii_digit())
}

/// What the readers of one file share.
struct Names<'a> {
    file: &'a TextFile,
    resolver: GroupResolver<'a>,
    /// It is MPICH's kind of file, where `cn01:16` counts processes.
    has_counts: bool,
    /// Some names are in lower case, and no header says where the names begin.
    doubts_titles: bool,
    /// The first line that has two readings. It is read as the manual says.
    doubt: Option<String>,
}

impl<'a> Names<'a> {
    fn of(file: &'a TextFile, resolver: GroupResolver<'a>) -> Self {
        let firsts = || lines(&file.text).filter_map(|(_, line)| line.split_whitespace().next());
        let has_counts = firsts()
            .flat_map(|it| it.split(','))
            .filter_map(suffix)
            .any(|(_, it)| it < SUFFIXES.start && it != 22);
        let doubts_titles = firsts().any(|word| !word.starts_with(char::is_uppercase));
        Self { file, resolver, has_counts, doubts_titles, doubt: None }
    }

    fn doubt(&mut self, place: &Range<usize>, message: &str, hint: &str) {
        self.doubt.get_or_insert_with(|| {
            format!("{message}, at {}; {hint}", self.file.place(place.start))
        });
    }

    /// The nodes of a node set that stands on the line at `place`.
    fn read(
        &mut self,
        nodes: &str,
        place: &Range<usize>,
        listed: &mut ListedHosts,
    ) -> Result<Vec<NodeName>, InventoryError> {
        if self.doubts_titles && is_titled(nodes) && !self.file.text[place.clone()].ends_with(',') {
            let hint = "begin a title with #, or end a node's line with a comma";
            self.doubt(place, &format!("`{nodes}` is read as a node, but may be a title"), hint);
        }
        let is_low = |it: u16| it < SUFFIXES.end && it % 100 != 22;
        if !self.has_counts && nodes.split([',', ' ']).filter_map(suffix).any(|(_, it)| is_low(it))
        {
            let message = "this number is read as a port, but may be MPI's count of processes";
            self.doubt(place, message, "remove counts; give ports in a TOML inventory");
        }
        let mut names = listed.expand(&mut self.resolver, nodes, self.file, place.clone())?;
        for name in names.iter_mut().filter(|_| self.has_counts) {
            let counted = suffix(name).filter(|(_, it)| *it < SUFFIXES.end);
            if let Some(bare) = counted.and_then(|(bare, _)| bare.parse().ok()) {
                *name = bare;
            }
        }
        Ok(names)
    }

    fn finish(self, listed: &mut ListedHosts) {
        listed.warnings.extend(self.doubt);
    }
}
