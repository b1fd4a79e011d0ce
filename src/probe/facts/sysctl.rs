//! Running sysctls, and their names.

use std::borrow::Cow;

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

/// How the names of sysctls end whose digits are no number: masks of CPUs, and text.
const NOT_NUMBERS: [&str; 5] = ["cpumask", "default_mask", "cpu_bitmap", "name", "pattern"];

/// A written value as the kernel shows it. It takes 0x10 and 020 as C does, and prints 16.
pub fn as_read_back<'a>(name: &str, value: &'a str) -> Cow<'a, str> {
    let number = |word: &str| {
        let (sign, digits) = word.strip_prefix('-').map_or(("", word), |rest| ("-", rest));
        let (radix, digits) = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
            Some(digits) => (16, digits),
            None => (if digits.starts_with('0') { 8 } else { 10 }, digits),
        };
        let number =
            u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
        Some(format!("{sign}{number}"))
    };
    let words = || value.split_ascii_whitespace();
    let has_base = words().any(|word| word != "0" && word.trim_start_matches('-').starts_with('0'));
    if !has_base || NOT_NUMBERS.iter().any(|end| name.ends_with(end)) {
        return value.into();
    }
    words().map(number).collect::<Option<Vec<_>>>().map_or(value.into(), |it| it.join(" ").into())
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
