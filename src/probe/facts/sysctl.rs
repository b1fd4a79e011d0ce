//! Running sysctls, and their names.

use super::secrets;
use super::shown::{Place, Record, Shown};
use crate::model::Text;
use crate::model::request::Source;

pub const ROOT: &str = "/proc/sys/";

pub const FIELDS: [&str; 2] = ["name", "value"];

/// These hold no setting: they act when written, and `stat_refresh` even when read.
pub const TRIGGERS: [&str; 4] = ["drop_caches", "compact_memory", "stat_refresh", "flush"];

/// Turns a path under /proc/sys into a name and back. A VLAN's dot is a slash in the name.
pub fn swap_separators(text: &str) -> String {
    let swap = |c| match c {
        '.' => '/',
        '/' => '.',
        c => c,
    };
    text.chars().map(swap).collect()
}

pub fn path(name: &str) -> String {
    format!("{ROOT}{}", swap_separators(name))
}

/// The names of files and folders to pass over: those of a rule file, and ours.
pub fn skipped<'a>(by_rule: impl Iterator<Item = &'a str>) -> Vec<Text> {
    by_rule.chain(secrets::SYSCTLS).chain(TRIGGERS).map(Text::from).collect()
}

pub fn source(skip: &[Text]) -> Source {
    Source::Tree { root: ROOT.trim_end_matches('/').into(), skip: skip.to_vec() }
}

pub fn records<'a>(shown: &'a Shown, skip: &[Text]) -> Result<Vec<Record<'a>>, String> {
    let entries = shown.entries(&source(skip))?;
    if entries.is_empty() {
        return Err("/proc/sys shows nothing".to_owned());
    }
    let records = entries.iter().filter_map(|entry| {
        let name = swap_separators(entry.path.strip_prefix(ROOT)?);
        let record = Record::default().with("name", name).at(Place::file(&entry.path));
        Some(match &entry.text {
            Ok(text) => record.with("value", &**text),
            Err(why) => record.failed(why),
        })
    });
    Ok(records.collect())
}
