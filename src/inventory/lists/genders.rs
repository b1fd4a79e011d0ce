//! genders files, and MPI's host files, which have the same shape.

use std::collections::BTreeMap;

use super::{Names, is_heading, lines};
use crate::inventory::groups::GroupResolver;
use crate::inventory::listed::MENTION_BYTES;
use crate::inventory::{Inventory, InventoryError, ListedHosts};
use crate::model::{Host, TextFile};

/// What Open MPI and MPICH say of a node, apart from how to log in.
const MPI_WORDS: [&str; 5] = ["slots", "cpu", "count", "binding", "ifhn"];

fn is_of_mpi(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.split(['-', '_']).any(|it| MPI_WORDS.contains(&it)))
}

/// MPI parts attributes with spaces, and genders with commas.
fn attributes(text: &str) -> Option<Vec<&str>> {
    if text.contains(char::is_whitespace)
        && text.split_whitespace().all(is_of_mpi)
        && !text.contains(", ")
    {
        return Some(text.split_whitespace().collect());
    }
    let is_sound = |it: &str| {
        let has_several = it.split_once('=').is_some_and(|(name, _)| name.contains(';'));
        !(it.contains(char::is_whitespace) || it.starts_with('=') || has_several)
    };
    let each = text.split(',').map(str::trim).filter(|it| !it.is_empty());
    each.map(|it| is_sound(it).then_some(it)).collect()
}

/// `nodes attribute,attribute=value`. Each attribute is a group, and one with a value a label.
pub fn genders(file: &TextFile) -> Result<Inventory, InventoryError> {
    let (mut listed, mut groups) = (ListedHosts::default(), BTreeMap::<&str, Vec<_>>::new());
    file.need_room(file.weigh(&[(",", 48)]))?;
    let nothing = Inventory::of(Vec::new());
    let mut names = Names::of(file, GroupResolver::new(&nothing));
    for (place, line) in lines(&file.text) {
        let (nodes, text) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let text = text.trim_start();
        if is_heading(nodes, true) && text.to_lowercase().starts_with("attribute") {
            continue;
        }
        let error =
            |message: &str, hint| file.error(place.end - text.len()..place.end, message, hint);
        let hint = "write them as compute,rack=r1; users and ports go in a TOML inventory";
        let attributes =
            attributes(text).ok_or_else(|| error("these are not genders attributes", hint))?;
        let nodes = names.read(nodes, &place, &mut listed)?;
        listed.allow(nodes.len().saturating_mul(attributes.len()))?;
        for name in nodes {
            listed.host(name.clone(), Host::from)?;
            for &attribute in &attributes {
                let Some((label, value)) = attribute.split_once('=') else {
                    listed.mention(1)?;
                    groups.entry(attribute).or_default().push(name.clone());
                    continue;
                };
                // The name may be far longer than the `%n` that stands for it.
                listed.allow(value.matches("%n").count() * name.len() / MENTION_BYTES)?;
                let parts: Vec<_> = value.split("%%").map(|it| it.replace("%n", &name)).collect();
                if let Some(message) = listed.label(&name, label, &parts.join("%"))? {
                    return Err(error(&message, "keep one of the values").into());
                }
                groups.entry(label).or_default().push(name.clone());
            }
        }
    }
    names.finish(&mut listed);
    let groups = groups.into_iter().map(|(name, members)| (name.to_owned(), members));
    Ok(listed.inventory().with_groups(groups))
}
