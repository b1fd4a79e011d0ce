//! The limits that pam_limits would give a login, by the rules of limits.conf(5).
//!
//! limits.conf comes first, then limits.d by name, and for one domain the last line wins. `-` sets
//! both the soft limit and the hard one, and a soft limit is cut down to the hard one.

use std::collections::BTreeMap;
use std::ops::Range;

use super::shown::{Place, Record, Shown, numbered_lines};
use crate::model::Text;
use crate::model::request::Source;

pub const FIELDS: [&str; 4] = ["who", "type", "item", "value"];

const MAIN_FILE: &str = "/etc/security/limits.conf";
const FOLDER: &str = "/etc/security/limits.d";
const UNLIMITED: &str = "unlimited";

const IN_KILOBYTES: [&str; 7] = ["as", "core", "data", "fsize", "memlock", "rss", "stack"];
const COUNTED: [&str; 8] =
    ["cpu", "locks", "msgqueue", "nofile", "nproc", "rtprio", "rttime", "sigpending"];
/// These have one value, whatever type the line names. `chroot` is Debian's.
const SINGLE: [&str; 5] = ["maxlogins", "maxsyslogins", "nonewprivs", "priority", "chroot"];

pub fn patterns() -> Vec<Text> {
    vec![MAIN_FILE.into(), format!("{FOLDER}/*.conf").into()]
}

pub fn source() -> Source {
    Source::Contents(patterns())
}

/// Where a file comes in the order of reading.
pub fn turn(path: &str) -> (bool, &str) {
    (path != MAIN_FILE, path)
}

/// A value in its one spelling. `None` where pam_limits would pass over the line.
pub fn value(item: &str, written: &str) -> Option<String> {
    let written = written.to_ascii_lowercase();
    // As for strtol, a number ends at the first other sign, so 64k is 64.
    let sign = usize::from(written.starts_with(['-', '+']));
    let digits = written[sign..].bytes().take_while(u8::is_ascii_digit).count();
    let number = written[..sign + digits].parse::<i128>().ok();
    let most = i128::from(if IN_KILOBYTES.contains(&item) { u64::MAX / 1024 } else { u64::MAX });
    match item {
        "chroot" => Some(written),
        "nice" => Some(number?.clamp(-20, 19).to_string()),
        "priority" | "nonewprivs" => Some(number?.to_string()),
        _ if ![&IN_KILOBYTES[..], &COUNTED, &SINGLE].concat().contains(&item) => None,
        _ if ["-", "infinity", UNLIMITED].contains(&&*written) => Some(UNLIMITED.to_owned()),
        _ if (0..most).contains(&number?) => Some(number?.to_string()),
        _ => Some(UNLIMITED.to_owned()),
    }
}

/// How much a value allows. A lower niceness is more.
fn allowance(item: &str, value: &str) -> i128 {
    let number = value.parse().unwrap_or(i128::MAX);
    if item == "nice" { -number } else { number }
}

/// The words before any comment, each with its bytes.
fn words(line: &str) -> Vec<(&str, Range<usize>)> {
    let line = line.split('#').next().unwrap_or(line);
    let placed = line.split([' ', '\t']).scan(0, |at, word| {
        let start = std::mem::replace(at, *at + word.len() + 1);
        Some((word, start..start + word.len()))
    });
    placed.filter(|(word, _)| !word.is_empty()).collect()
}

pub fn records(shown: &Shown) -> Result<Vec<Record<'_>>, String> {
    let is_read = |path: &str| {
        path == MAIN_FILE
            || path.rsplit_once('/').is_some_and(|it| it.0 == FOLDER && it.1.ends_with(".conf"))
    };
    let mut files: Vec<_> =
        shown.entries(&source())?.iter().filter(|it| is_read(&it.path)).collect();
    files.sort_by_key(|file| turn(&file.path));
    let mut winners = BTreeMap::new();
    for file in files {
        let path = &*file.path;
        let text = file.text.as_ref().map_err(|why| format!("{path}: {why}"))?;
        for (number, offset, line) in numbered_lines(text) {
            let place = |span| Place { path, line: Some(number), span };
            match &words(line)[..] {
                // Such a line frees a user or a group of all limits.
                [(who, _), ("-", _)] if *who != "*" => {
                    let exempt = ("exempt".to_owned(), place(None));
                    winners.insert((*who, "all".to_owned(), "any"), exempt);
                }
                [(who, _), (kind, _), (item, _), (written, span), ..] => {
                    let item = item.to_ascii_lowercase();
                    let Some(value) = value(&item, written) else { continue };
                    let both = *kind == "-" || SINGLE.contains(&&*item);
                    let place = place(Some(offset + span.start..offset + span.end));
                    for own in ["soft", "hard"] {
                        if both || kind.eq_ignore_ascii_case(own) {
                            winners
                                .insert((*who, item.clone(), own), (value.clone(), place.clone()));
                        }
                    }
                }
                _ => {}
            }
        }
    }
    let records = winners.iter().map(|((who, item, kind), own)| {
        let hard = winners.get(&(*who, item.clone(), "hard"));
        let lower = hard.filter(|hard| allowance(item, &hard.0) < allowance(item, &own.0));
        let (value, place) = lower.unwrap_or(own).clone();
        let record = Record::default().with("who", *who).with("type", *kind);
        record.with("item", item.clone()).with("value", value).at(place)
    });
    Ok(records.collect())
}
