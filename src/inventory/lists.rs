//! Inventories of one entry a line: plain host lists, and genders files.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Range;

use super::groups::Resolver;
use super::{Inventory, InventoryError, Listed};
use crate::model::{Host, TextFile, nodeset};

/// What a spreadsheet calls its column of names.
const HEADERS: [&str; 7] = ["name", "host", "hosts", "hostname", "node", "nodes", "nodename"];

/// The lines that say something, trimmed and without comments, each with its place.
pub fn lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut next = 0;
    text.split(['\n', '\r']).filter_map(move |line| {
        let start = next + line.len() - line.trim_start().len();
        next += line.len() + 1;
        let said = line.split('#').next().unwrap_or_default().trim();
        (!said.is_empty()).then(|| (start..start + said.len(), said))
    })
}

pub fn host_list(file: &TextFile) -> Result<Inventory, InventoryError> {
    let (mut listed, nothing) = (Listed::default(), Inventory::default());
    let mut resolver = Resolver::new(&nothing);
    for (nth, (place, line)) in lines(&file.text).enumerate() {
        let first =
            line.split([',', ';', '\t']).next().unwrap_or_default().trim_matches(['"', ' ']);
        let is_header = nth == 0 && HEADERS.iter().any(|header| header.eq_ignore_ascii_case(first));
        let is_table = [".csv", ".tsv"].iter().any(|end| file.path.to_lowercase().ends_with(end));
        let cells = line.trim_end_matches([',', ';']);
        if has_unlike_cells(cells)
            || (is_header || is_table) && cells.contains([',', ';']) && !cells.contains('[')
        {
            let hint =
                "keep only the names, or give the other columns as labels in a TOML inventory";
            return Err(file
                .error(place, "this looks like a table, not a list of hosts", hint)
                .into());
        } else if is_header {
            continue;
        }
        // Lists that are wrapped over lines end them with a comma.
        let line = line.trim_end_matches(',');
        if has_columns(line) {
            let hint = "separate names with commas, begin a remark with #, or call a genders file `genders`";
            return Err(file.error(place, "this line seems to hold more than names", hint).into());
        }
        for name in resolver.expand(line).map_err(|error| error.in_file(file, place))? {
            listed.host(name, Host::from)?;
        }
    }
    Ok(listed.into_inventory())
}

/// `cn1<tab>r1` is a row of a table, and `cn1<tab>cn2` a row of names.
fn has_unlike_cells(line: &str) -> bool {
    let cells = line.split('\t').map(str::trim).filter(|cell| !cell.is_empty());
    let stems: Vec<_> = cells.map(|cell| cell.split(|c: char| !c.is_alphabetic()).next()).collect();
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
        let (nodes, attributes) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let attributes = attributes.trim_start();
        let error = |message: &str, hint| {
            file.error(place.end - attributes.len()..place.end, message, hint)
        };
        let attributes: Vec<_> =
            attributes.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        if attributes.iter().any(|it| it.contains(char::is_whitespace) || it.starts_with('=')) {
            let hint = "write them as compute,rack=r1";
            return Err(error("these are not genders attributes", hint).into());
        }
        for name in nodeset::expand(nodes).map_err(|error| error.in_file(file, place.clone()))? {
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
