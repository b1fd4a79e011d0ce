//! Inventories of one entry a line: plain host lists, and genders files.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::groups::Resolver;
use super::{Inventory, InventoryError, Listed};
use crate::model::{Host, NodeName, TextFile, nodeset};

/// What a spreadsheet or sinfo calls its column of names. No node is called so.
const HEADERS: [&str; 5] = ["hostname", "hostnames", "nodename", "nodenames", "nodelist"];
/// These count on the first line only.
const FIRST_HEADERS: [&str; 7] = ["name", "host", "hosts", "node", "nodes", "Server", "Servers"];
/// How many lines a title may take above the header.
const TITLE_LINES: usize = 5;

/// The lines that say something, trimmed and without comments, each with its place.
pub fn lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut next = 0;
    text.split(['\n', '\r']).filter_map(move |line| {
        let start = next + line.len() - line.trim_start().len();
        next += line.len() + 1;
        let said = line.split('#').next().unwrap_or_default().trim();
        // Excel notes its separator so.
        (!said.is_empty() && !said.starts_with("sep=")).then(|| (start..start + said.len(), said))
    })
}

/// Only the first line may have a header that could also be a node's name.
fn is_header(line: &str, nth: usize) -> bool {
    let first = line.split([',', ';', '\t']).next().unwrap_or_default();
    let first = first.trim_matches(['"', ' ', ':']);
    let joined = first.to_lowercase().replace(" name", "name");
    let is_it = |header: &&str| *header == first || *header == joined;
    HEADERS.iter().any(is_it) || nth == 0 && FIRST_HEADERS.iter().any(is_it)
}

pub fn host_list(file: &TextFile) -> Result<Inventory, InventoryError> {
    let (mut listed, nothing) = (Listed::default(), Inventory::default());
    let mut resolver = Resolver::new(&nothing);
    let mut top = lines(&file.text).take(1 + TITLE_LINES).enumerate();
    let titles = top.position(|(nth, (_, line))| is_header(line, nth)).unwrap_or(0);
    let is_sheet = [".csv", ".tsv"].iter().any(|end| file.path.to_lowercase().ends_with(end));
    let mut seconds = FxHashSet::default();
    // So that no machine is counted twice, names beside addresses are a table too.
    let is_aliased = |line| unlike_pair(line).is_some_and(|it| it.parse::<IpAddr>().is_ok());
    let said = || lines(&file.text).map(|(_, line)| line);
    let is_sheet = is_sheet || said().nth(1).is_some() && said().all(is_aliased);
    for (nth, (place, line)) in lines(&file.text).enumerate() {
        let refuse = |message, hint| Err(file.error(place.clone(), message, hint).into());
        // Lists that are wrapped over lines end them with a comma.
        let line = line.trim_end_matches([',', ';']);
        let unquoted = line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let unquoted = unquoted.filter(|inside| !inside.contains('"'));
        let (line, is_header) = (unquoted.unwrap_or(line), is_header(line, nth));
        let has_cells = unquoted.is_none() && line.contains([',', ';']) && !line.contains('[');
        // A rack or a role recurs in a second column, as a node would not.
        let second = unlike_pair(line);
        if nth < titles && has_columns(line) {
            continue;
        } else if (is_header || is_sheet) && has_cells
            || has_unlike_cells(line)
            || second.is_some_and(|it| !seconds.insert(it))
        {
            let hint =
                "keep only the names, or give the other columns as labels in a TOML inventory";
            return refuse("this looks like a table, not a list of hosts", hint);
        } else if is_header {
            continue;
        } else if line.ends_with(':') && !line.ends_with("::") {
            return refuse("this looks like a heading", "begin it with #");
        } else if has_columns(line) || second.is_some_and(|it| it.parse::<u32>().is_ok()) {
            let hint = "separate names with commas, begin a remark with #, or call a genders file `genders`";
            return refuse("this line seems to hold more than names", hint);
        }
        for name in resolver.expand(line).map_err(|error| error.in_file(file, place))? {
            listed.host(name, Host::from)?;
        }
    }
    Ok(listed.into_inventory())
}

fn stem(cell: &str) -> Option<&str> {
    cell.split(|c: char| !c.is_alphabetic()).next()
}

/// The second of just two plain names that are unlike, as in `cn1 r1` or `cn1,64`.
fn unlike_pair(line: &str) -> Option<&str> {
    let (first, second) = line.split_once([',', ' '])?;
    let is_plain = |cell: &str| cell.trim().parse::<NodeName>().is_ok() && !cell.contains('@');
    Some(second.trim()).filter(|it| is_plain(first) && is_plain(it) && stem(first) != stem(it))
}

/// `cn1<tab>r1` is a row of a table, and `cn1<tab>cn2` a row of names.
fn has_unlike_cells(line: &str) -> bool {
    let cells = line.split('\t').map(str::trim).filter(|cell| !cell.is_empty());
    let stems: Vec<_> = cells.map(stem).collect();
    stems.windows(2).any(|pair| pair[0] != pair[1])
}

/// A title, an attribute or an alias as in /etc/hosts would otherwise be taken for a node.
fn has_columns(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().collect();
    let is_address = |word: &str| word.parse::<IpAddr>().is_ok();
    let is_prose = |word: &str| !word.contains(|c: char| c.is_ascii_digit() || "@!&^".contains(c));
    words.windows(2).filter(|pair| !pair[0].ends_with(',')).any(|pair| {
        is_prose(pair[0]) || is_prose(pair[1]) || is_address(pair[0]) != is_address(pair[1])
    })
}

/// `nodes attribute,attribute=value`. A bare attribute is a group, and one with a value a label.
pub fn genders(file: &TextFile) -> Result<Inventory, InventoryError> {
    let (mut listed, mut groups) = (Listed::default(), BTreeMap::<String, Vec<_>>::new());
    for (place, line) in lines(&file.text) {
        if line.starts_with("NodeName=") {
            let hint = "`-i slurm` asks Slurm for its nodes";
            return Err(file.error(place, "this is a line of slurm.conf", hint).into());
        }
        let (nodes, attributes) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let attributes = attributes.trim_start();
        if is_header(nodes, 0) && attributes.to_lowercase().starts_with("attribute") {
            continue;
        }
        let error = |message: &str, hint| {
            file.error(place.end - attributes.len()..place.end, message, hint)
        };
        let attributes: Vec<_> =
            attributes.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        let has_several = |it: &str| it.split_once('=').is_some_and(|(name, _)| name.contains(';'));
        if attributes
            .iter()
            .any(|it| it.contains(char::is_whitespace) || it.starts_with('=') || has_several(it))
        {
            let hint = "write them as compute,rack=r1";
            return Err(error("these are not genders attributes", hint).into());
        }
        for name in nodeset::expand(nodes).map_err(|error| error.in_file(file, place.clone()))? {
            listed.mention(attributes.len())?;
            let host = listed.host(name, Host::from)?;
            for &attribute in &attributes {
                let Some((label, value)) = attribute.split_once('=') else {
                    groups.entry(attribute.to_owned()).or_default().push(host.name.clone());
                    continue;
                };
                let parts: Vec<_> =
                    value.split("%%").map(|it| it.replace("%n", &host.name)).collect();
                let value = parts.join("%");
                let before = host.labels.insert(label.to_owned(), value.clone());
                if let Some(before) = before.filter(|before| *before != value) {
                    let message = format!("{} has {label}={before} already", host.name);
                    return Err(error(&message, "keep one of the values").into());
                }
                groups.entry(label.to_owned()).or_default().push(host.name.clone());
            }
        }
    }
    Ok(listed.into_inventory().with_groups(groups))
}
