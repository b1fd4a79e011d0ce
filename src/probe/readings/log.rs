//! The kernel's log, from where it was last left. Its end is asked for first, and more only if the
//! last line that was counted is not in it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::measure::{self, Measure};
use super::{HealthRound, Yield, own, whole_second};
use crate::model::Text;
use crate::model::readings::{Reading, Readings, Shift};
use crate::model::request::{Output, Source};
use crate::model::text::sha256;
use crate::probe::facts::command::{NO_SUCH_PROGRAM, complaint};
use crate::probe::facts::{Probe, Record, Shown, split};

/// With -S and -s, util-linux asks the kernel for the last so many bytes. BusyBox knows only -r.
const REQUESTS: [&[&str]; 3] =
    [&["dmesg", "-S", "-r", "-s", "4096"], &["dmesg", "-S", "-r", "-s", "65536"], &["dmesg", "-r"]];
const REFUSALS: [&str; 3] = ["not permitted", "ermission denied", "sudo:"];

/// The lines that have not been counted yet.
pub struct News<'a> {
    text: &'a str,
    pub bookmark: Option<Text>,
    /// Whether earlier lines of this boot were counted.
    continues: bool,
    /// The node has no dmesg.
    is_absent: bool,
}

fn request(round: &HealthRound, nth: usize) -> Source {
    Source::as_root(REQUESTS[nth].iter().map(|&word| Text::from(word)), round.may_sudo)
}

/// The seconds since boot in `<4>[  812.034561] text`.
fn stamp(line: &str) -> Option<&str> {
    let rest = if line.starts_with('<') { line.split_once('>')?.1 } else { line };
    let stamp = rest.strip_prefix('[')?.split_once(']')?.0.trim_start();
    (!stamp.is_empty() && stamp.bytes().all(|it| it == b'.' || it.is_ascii_digit()))
        .then_some(stamp)
}

/// A line's time tells it from any other. A kernel may have been built to print none.
fn bookmark(line: &str) -> String {
    stamp(line).map_or_else(|| sha256(line.as_bytes())[..16].to_owned(), str::to_owned)
}

/// What follows the line that a bookmark stands for.
fn after<'a>(text: &'a str, wanted: &str) -> Option<&'a str> {
    let mut end = text.len();
    for line in text.split_inclusive('\n').rev() {
        if bookmark(line.trim_end()) == wanted {
            return Some(&text[end..]);
        }
        end -= line.len();
    }
    None
}

fn is_final(output: &Output) -> bool {
    output.status == NO_SUCH_PROGRAM || REFUSALS.iter().any(|it| output.stderr.contains(it))
}

/// The first request that is still to be made, or whose answer will do.
fn needed(round: &HealthRound, shown: &Shown) -> Source {
    let left_at = round.of_this_boot(shown).and_then(|it| it.bookmarks.log.as_deref());
    let suffices = |source: &Source| match (shown.output(source), left_at) {
        (_, None) => false,
        (Err(_), _) => true,
        (Ok(output), Some(left_at)) => is_final(output) || after(&output.stdout, left_at).is_some(),
    };
    let mut ends = (0..REQUESTS.len() - 1).map(|nth| request(round, nth));
    ends.find(suffices).unwrap_or_else(|| request(round, REQUESTS.len() - 1))
}

pub fn sources(round: &HealthRound, shown: &Shown) -> Vec<Source> {
    vec![needed(round, shown)]
}

impl<'a> News<'a> {
    pub fn read(round: &HealthRound, shown: &'a Shown) -> Result<Self, String> {
        let output = shown.output(&needed(round, shown)).map_err(|why| format!("dmesg: {why}"))?;
        let is_absent = output.status == NO_SUCH_PROGRAM;
        if output.status != 0 && !is_absent {
            let said = complaint(&["dmesg".into()], output, None).unwrap_or_default();
            return Err(match is_final(output) && !round.may_sudo {
                true => "denied; log in as root, or set `sudo = true` in the inventory".to_owned(),
                false => said,
            });
        }
        let left_at = round.of_this_boot(shown).and_then(|it| it.bookmarks.log.clone());
        // Without its line, the ring has turned over or was cleared, and all that it holds is new.
        let text =
            left_at.as_deref().and_then(|it| after(&output.stdout, it)).unwrap_or(&output.stdout);
        let mut lines = output.stdout.lines().rev();
        let last = lines.clone().find(|line| stamp(line).is_some()).or_else(|| lines.next());
        let bookmark = last.map(|line| bookmark(line.trim_end()).into()).or(left_at.clone());
        Ok(Self { text, bookmark, continues: left_at.is_some(), is_absent })
    }

    /// Adds the lines that match to the counts of this boot. `all` has the times of this round.
    pub(super) fn count(
        &self,
        probe: &Probe,
        measure: &Measure,
        lines: &Regex,
        earlier: Option<&Readings>,
        all: &Readings,
    ) -> Yield {
        if self.is_absent {
            return Yield::default();
        }
        let (now, mut counts) = (all.time, BTreeMap::new());
        let last_look = earlier.filter(|_| self.continues).map(|it| it.time.min(now));
        let first_time = self.text.lines().next().and_then(|line| time_of(line, all));
        let since = last_look.or(first_time);
        counts.extend(
            measure.defaults(probe).into_iter().map(|it| (it.key.clone(), Reading { since, ..it })),
        );
        for (old, then) in earlier.iter().flat_map(|it| own(probe, it).map(|old| (old, it.time))) {
            let mut kept = Reading { is_stale: false, ..old.clone() };
            kept.inherit(old, then, now);
            if !self.continues && kept.value > 0.0 {
                kept.past.get_or_insert_default().carried += std::mem::take(&mut kept.value);
            }
            if kept.value > 0.0 || !kept.shifts().is_empty() || counts.contains_key(&kept.key) {
                counts.insert(kept.key.clone(), kept);
            }
        }
        for line in self.text.lines().filter(|line| lines.is_match(line)) {
            let mut records = split(Record::default(), line, Some(lines));
            probe.lower(&mut records);
            let Some(record) = records.first().filter(|record| probe.admits(record)) else {
                continue;
            };
            let (from, to) = match time_of(line, all) {
                // The log's clock drifts from the wall's, but a new line came after the last look.
                Some(time) => {
                    (time.max(last_look.unwrap_or(time)), time.max(last_look.unwrap_or(time)))
                }
                None => (last_look.or(all.booted).unwrap_or(now), now),
            };
            let message = stamp(line).and_then(|_| line.split_once(']')).map_or(line, |it| it.1);
            for (key, _) in &probe.facts {
                let key = key.fill(|name| record.field(name));
                let new = || Reading { since, ..measure.reading(&key, 0.0, None) };
                let count = counts.entry(key.as_str().into()).or_insert_with(new);
                (count.value, count.detail) = (count.value + 1.0, measure::detail(message));
                count.shift(Shift { from, to, by: 1.0 }, now);
            }
        }
        Yield { values: counts.into_values().collect(), ..Yield::default() }
    }
}

fn time_of(line: &str, all: &Readings) -> Option<Timestamp> {
    let since_boot = SignedDuration::try_from_secs_f64(stamp(line)?.parse().ok()?).ok()?;
    Some(whole_second(all.booted?.checked_add(since_boot).ok()?).min(all.time))
}
