//! Numbers with units that a node showed, and how each has moved since it was first read.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Text;

/// Changes are forgotten after this long.
pub const REMEMBERED: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Of one reading. Past that the changes that are closest together, for their age, are merged.
const MOST_CHANGES: usize = 8;

/// One node's readings. They carry their own past, so that the latest are all that judging needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Readings {
    pub time: Timestamp,
    /// The product's name. Nodes that share it are compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub booted: Option<Timestamp>,
    /// Whether any rate could be known: the node had been read before.
    pub has_past: bool,
    /// Sorted by key, without repeats.
    pub values: Vec<Reading>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Unreadable>,
    pub bookmarks: Bookmarks,
}

/// A gauge, or a counter, which only rises until it is reset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub key: Text,
    pub value: f64,
    #[serde(default)]
    pub unit: Text,
    #[serde(default, rename = "counter", skip_serializing_if = "is_default")]
    pub is_counter: bool,
    /// It could not be read this time, and stands as it last was.
    #[serde(default, rename = "stale", skip_serializing_if = "is_default")]
    pub is_stale: bool,
    /// A module's label, a mount point or the latest line of the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Text>,
    /// From when on its changes are known. `None` at a first look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// `None` while it has never changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub past: Option<Box<Movement>>,
}

/// How a reading has changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Movement {
    /// Oldest first.
    pub shifts: Vec<Shift>,
    /// What a counter had counted before its resets, wraps and reboots.
    #[serde(skip_serializing_if = "is_default")]
    pub carried: f64,
    /// The most that a gauge has read.
    #[serde(skip_serializing_if = "is_default")]
    pub highest: f64,
}

/// A change at some time between two others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shift {
    pub from: Timestamp,
    pub to: Timestamp,
    pub by: f64,
}

/// A key or a source that could not be read. Hardware that a node lacks is not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unreadable {
    pub name: Text,
    pub why: Text,
}

/// Where the next round takes up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bookmarks {
    /// Stands for the last line of the kernel's log that was counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Text>,
    /// Each mount that hangs, with the process that was left waiting for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hung: Vec<(Text, u32)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<WaitingProcess>,
}

/// A process in uninterruptible sleep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitingProcess {
    pub pid: u32,
    /// Its start time and the CPU time that it has used, which stand still while it is stuck.
    pub ticks: u64,
    pub since: Timestamp,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Readings {
    pub fn get(&self, key: &str) -> Option<&Reading> {
        let at = self.values.binary_search_by(|reading| (*reading.key).cmp(key)).ok()?;
        Some(&self.values[at])
    }

    /// Without those that could not be read this time.
    pub fn current(&self) -> impl Iterator<Item = &Reading> {
        self.values.iter().filter(|reading| !reading.is_stale)
    }

    /// Those whose keys begin with `stem`.
    pub fn under(&self, stem: &str) -> &[Reading] {
        let rest = &self.values[self.values.partition_point(|reading| *reading.key < *stem)..];
        &rest[..rest.partition_point(|reading| reading.key.starts_with(stem))]
    }

    /// Of two readings of one key, the later stands.
    pub fn sort(&mut self) {
        self.values.reverse();
        self.values.sort_by(|a, b| a.key.cmp(&b.key));
        self.values.dedup_by(|a, b| a.key == b.key);
    }
}

impl Reading {
    pub fn shifts(&self) -> &[Shift] {
        self.past.as_ref().map_or(&[], |past| &past.shifts)
    }

    /// A gauge's value, or all that a counter has counted: this never falls.
    pub fn total(&self) -> f64 {
        self.value + self.past.as_ref().map_or(0.0, |past| past.carried)
    }

    pub fn highest(&self) -> f64 {
        self.past.as_ref().map_or(self.value, |past| past.highest.max(self.value))
    }

    /// By how much it changed in the time up to `now`. A shift that lies partly in it counts in part.
    pub fn rise(&self, within: SignedDuration, now: Timestamp) -> f64 {
        let share = |shift: &Shift| {
            let inside = (within - now.duration_since(shift.to)).as_secs_f64();
            let length = shift.to.duration_since(shift.from).as_secs_f64();
            if inside >= length { 1.0 } else { inside.max(0.0) / length.max(f64::MIN_POSITIVE) }
        };
        self.shifts().iter().map(|shift| shift.by * share(shift)).sum()
    }

    /// The totals that its shifts tell of, oldest first.
    pub fn trail(&self) -> Vec<(Timestamp, f64)> {
        let (mut total, mut points) = (self.total(), Vec::new());
        for shift in self.shifts().iter().rev() {
            points.extend([(shift.to, total), (shift.from, total - shift.by)]);
            total -= shift.by;
        }
        points.reverse();
        points
    }

    /// Takes over the past of the same reading in an earlier round.
    pub fn inherit(&mut self, earlier: &Self, then: Timestamp, now: Timestamp) {
        (self.since, self.past) = (earlier.since.or(Some(then)), earlier.past.clone());
        if let Some(past) = &mut self.past {
            past.shifts.retain(|shift| now.duration_since(shift.to) < REMEMBERED);
        }
    }

    /// As `inherit`, and notes the change since then. A counter that was cleared, as by a reboot,
    /// has risen by all that it shows now; one that wrapped has first risen to its limit.
    pub fn follow(&mut self, earlier: &Self, then: Timestamp, now: Timestamp, cleared: Cleared) {
        self.inherit(earlier, then, now);
        let lost = match cleared {
            _ if !self.is_counter => 0.0,
            Cleared::No => 0.0,
            Cleared::Reset => earlier.value,
            Cleared::WrappedAt(limit) => limit,
            Cleared::InPart => earlier.value - self.value,
        };
        if lost != 0.0 {
            self.past.get_or_insert_default().carried += lost;
        }
        self.shift(
            Shift { from: then.min(now), to: now, by: self.value + lost - earlier.value },
            now,
        );
        if let Some(past) = self.past.as_mut().filter(|_| !self.is_counter) {
            past.highest = past.highest.max(earlier.value);
        }
    }

    pub fn shift(&mut self, shift: Shift, now: Timestamp) {
        if shift.by == 0.0 || !shift.by.is_finite() || now.duration_since(shift.to) >= REMEMBERED {
            return;
        }
        let shifts = &mut self.past.get_or_insert_default().shifts;
        shifts.push(shift);
        // The latest stays as it is, since it says when the reading last moved.
        while shifts.len() > MOST_CHANGES {
            let blur = |at: &usize| {
                let (first, second) = (shifts[*at], shifts[at + 1]);
                let age = now.duration_since(first.from).as_secs_f64().max(1.0);
                second.to.duration_since(first.from).as_secs_f64() / age
            };
            let at = (0..shifts.len() - 2).min_by(|a, b| blur(a).total_cmp(&blur(b))).unwrap_or(0);
            let second = shifts.remove(at + 1);
            (shifts[at].to, shifts[at].by) = (second.to, shifts[at].by + second.by);
        }
    }

    /// With its unit: "18,234 errors", "99%".
    pub fn text(&self) -> String {
        self.in_unit(self.value)
    }

    /// For a column: "+12", nothing where it stood still, and "?" at a first look.
    pub fn last_hour(&self, now: Timestamp) -> String {
        match self.rise(SignedDuration::from_hours(1), now) {
            _ if self.since.is_none() => "?".to_owned(),
            rise if rise.abs() < 0.001 => String::new(),
            rise => format!("{}{}", if rise > 0.0 { "+" } else { "" }, number(rise)),
        }
    }

    pub fn in_unit(&self, value: f64) -> String {
        match &*self.unit {
            unit @ ("" | "%") => format!("{}{unit}", number(value)),
            "processes" if value == 1.0 => "1 process".to_owned(),
            unit if value == 1.0 && self.is_counter && unit.len() > 3 => {
                format!("1 {}", unit.strip_suffix('s').unwrap_or(unit))
            }
            unit => format!("{} {unit}", number(value)),
        }
    }
}

/// What became of a counter between two rounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cleared {
    No,
    Reset,
    WrappedAt(f64),
    /// A sum lost one of its terms, so what the others gained is unknown.
    InPart,
}

/// Thousands are set apart, and small numbers keep some decimals.
pub fn number(value: f64) -> String {
    if value.abs() < 100.0 {
        let decimals = if value.abs() < 1.0 { 3 } else { 1 };
        return format!("{value:.decimals$}")
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned();
    }
    let mut digits = format!("{:.0}", value.abs());
    for at in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(at, ',');
    }
    if value < 0.0 { format!("-{digits}") } else { digits }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    #[test]
    fn numbers_read_as_people_write_them() {
        let shown = [0.0, 0.25, 10.0, 98.94, 100.0, 1000.0, 65535.0, -1234567.0].map(number);
        assert_eq!(shown, ["0", "0.25", "10", "98.9", "100", "1,000", "65,535", "-1,234,567"]);
    }

    #[test]
    fn a_burst_of_yesterday_is_not_a_rise_of_the_last_hour() {
        let mut reading = Reading { is_counter: true, ..Reading::default() };
        for minute in 0..1440 {
            let (by, to) = (if minute < 60 { 1000.0 } else { 1.0 }, at(60 * minute + 60));
            reading.shift(Shift { from: at(60 * minute), to, by }, to);
        }
        let rise = reading.rise(SignedDuration::from_hours(1), at(86_400));
        assert!((59.0..61.0).contains(&rise), "{rise}");
    }

    proptest::proptest! {
        #[test]
        fn a_total_is_all_that_was_counted(
            rounds in proptest::collection::vec((0..200_u32, 0..8_u8), 1..60),
        ) {
            let mut reading = Reading { is_counter: true, ..Reading::default() };
            let (mut counted, mut now) = (0.0, 0);
            for (more, event) in rounds {
                let raw = if event == 0 { 0.0 } else { reading.value } + f64::from(more);
                let cleared = match event {
                    0 => Cleared::Reset,
                    _ if raw >= 256.0 => Cleared::WrappedAt(256.0),
                    _ => Cleared::No,
                };
                let mut next = Reading { value: raw % 256.0, ..reading.clone() };
                next.follow(&reading, at(now), at(now + 60), cleared);
                (reading, counted, now) = (next, counted + f64::from(more), now + 60);
                proptest::prop_assert_eq!(reading.total(), counted);
                proptest::prop_assert_eq!(reading.rise(REMEMBERED, at(now)), counted);
                proptest::prop_assert!(reading.shifts().len() <= MOST_CHANGES);
            }
        }
    }
}
