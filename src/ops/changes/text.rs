//! The fleet's changes in words, for the command and the console alike.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::{FleetChange, FleetChanges, RunCredit};
use crate::drift::BRIEF;
use crate::model::compared::pair;
use crate::model::text::{clipped, count, inert, some_of};
use crate::model::{NodeName, nodeset};
use crate::ops::file_diff::FileVersions;

/// As `--since` takes it.
fn minute(time: Timestamp) -> String {
    time.strftime("%FT%H:%M").to_string()
}

fn counted(nodes: &[NodeName]) -> String {
    format!("{} ({})", nodeset::fold(nodes), nodes.len())
}

impl FleetChange {
    /// "60 -> 10", with each value cut to `most` letters.
    pub fn movement(&self, most: usize) -> String {
        let [from, to] = pair([&self.from, &self.to], most);
        format!("{from} -> {to}")
    }

    pub fn versions(&self) -> Option<FileVersions> {
        FileVersions::of(&self.key, [self.from.as_ref(), self.to.as_ref()], &self.nodes)
    }

    pub fn cause(&self) -> String {
        match &self.by {
            Some(RunCredit { run, action, user }) => format!("By run {run} ({action} by {user})"),
            None => "Not by any of Kilter's runs".to_owned(),
        }
    }

    pub fn when(&self) -> String {
        match [self.between.0, self.between.1].map(minute) {
            [after, seen] if after == seen => format!("at {seen}"),
            [after, seen] if after[..10] == seen[..10] => {
                format!("between {after} and {}", &seen[11..])
            }
            [after, seen] => format!("between {after} and {seen}"),
        }
    }
}

impl FleetChanges {
    pub fn headline(&self) -> String {
        let changed = BTreeSet::from_iter(self.changes.iter().flat_map(|it| &it.nodes));
        let gaps = self.not_compared.values().chain(self.unread.values()).flatten();
        let mut text = format!(
            "Since {} UTC: {} changed, {} unchanged",
            minute(self.since),
            count(changed.len(), "node"),
            self.unchanged.len()
        );
        match BTreeSet::from_iter(gaps).len() {
            0 => {}
            gaps => text += &format!(", {gaps} not fully compared"),
        }
        text
    }

    /// What could not be compared, a line for each cause with its nodes.
    pub fn gaps(&self) -> Vec<(String, &[NodeName])> {
        let mut unread = BTreeMap::<_, Vec<_>>::new();
        self.unread.iter().for_each(|(key, nodes)| unread.entry(&**nodes).or_default().push(key));
        let unread = unread.into_iter();
        let unread =
            unread.map(|(nodes, keys)| (format!("unread: {}", some_of(keys, BRIEF)), nodes));
        self.not_compared.iter().map(|(why, nodes)| (why.clone(), &**nodes)).chain(unread).collect()
    }

    /// What else bears on the answer.
    pub fn notes(&self) -> Vec<String> {
        let next_second = |time: Timestamp| time.checked_add(SignedDuration::from_secs(1)).ok();
        let whole = self.whole_from.and_then(next_second).map(|time| {
            format!(
                "Younger histories are compared from their start; all go back to {}.",
                time.strftime("%FT%T")
            )
        });
        let never = (!self.never_read.is_empty()).then(|| {
            let nodes = nodeset::fold(BTreeSet::from_iter(self.never_read.values().flatten()));
            let keys = some_of(self.never_read.keys(), BRIEF);
            format!("Read neither then nor now, so not compared: {keys}; among {nodes}")
        });
        let commands = self.commands.iter().map(|it| {
            let (begun, nodes) = (&it.begun, nodeset::fold(&it.nodes()));
            let (time, command) = (minute(begun.time), clipped(&begun.command, 60));
            format!("exec {} at {time} by {} on {nodes}: {command}", begun.id, begun.user)
        });
        let warnings = self.warnings.iter().map(|it| format!("warning: {it}"));
        whole.into_iter().chain(never).chain(commands).chain(warnings).collect()
    }
}

/// Long values are cut short; in the alternate form, `{:#}`, they are whole.
impl fmt::Display for FleetChanges {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let most = if f.alternate() { usize::MAX } else { 32 };
        writeln!(f, "{}", self.headline())?;
        for changes in self.changes.chunk_by(|a, b| a.by == b.by) {
            writeln!(f, "\n{}", inert(&changes[0].cause()))?;
            for change in changes {
                writeln!(f, "  {}  {}", inert(&change.key), change.movement(most))?;
                writeln!(f, "      {}, {}", counted(&change.nodes), change.when())?;
            }
        }
        for (at, (why, nodes)) in self.gaps().iter().enumerate() {
            let heading = if at == 0 { "\nNot compared\n" } else { "" };
            writeln!(f, "{heading}  {}: {}", counted(nodes), inert(why))?;
        }
        for (at, note) in self.notes().iter().enumerate() {
            writeln!(f, "{}{}", if at == 0 { "\n" } else { "" }, inert(note))?;
        }
        Ok(())
    }
}
