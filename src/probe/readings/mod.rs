//! A round of the probes that yield numbers: what to ask a node, and the readings that result.

mod log;
mod measure;
mod node;
mod program;
mod storage;

use jiff::{SignedDuration, Timestamp};

use super::facts::{Input, Probe, Probes, Record, Shown, Texts};
use crate::model::Text;
use crate::model::readings::{Bookmarks, Reading, Readings, Unreadable};
use crate::model::request::Source;
use crate::model::sensor::Fan;
pub use measure::{Builtin, Measure, source_name};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const UPTIME: &str = "/proc/uptime";
const PRODUCT: &str = "/sys/class/dmi/id/product_name";

/// Of one probe on one node. A log that names ever new devices must not fill our memory.
const MOST_READINGS: usize = 1_000;

/// A slow probe runs in one round of so many.
const TURNS: usize = 5;

/// Which probes a round runs. The others' readings stand as they were.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// A watcher's round with this number. The slow probes take turns, so that no round costs much.
    /// One that needs root and failed is left out: each refusal by sudo is logged, or mailed.
    Turn(usize),
    All,
}

/// One look at one node.
pub struct HealthRound<'a> {
    pub probes: &'a Probes,
    pub extent: Extent,
    /// From the node's last round, in this process or in history.
    pub earlier: Option<&'a Readings>,
    pub may_sudo: bool,
    /// As the sensors' round last read them.
    pub fans: &'a [Fan],
}

/// The node's first answers were made between these times.
#[derive(Clone, Copy, Debug)]
pub struct Exchange {
    pub asked: Timestamp,
    pub answered: Timestamp,
}

/// What a probe made of the node's answers.
#[derive(Default)]
struct Yield {
    values: Vec<Reading>,
    unread: Vec<(String, String)>,
}

fn identity() -> Source {
    Source::Files([BOOT_ID, UPTIME, PRODUCT].map(Text::from).into())
}

impl HealthRound<'_> {
    fn is_due(&self, probe: &Probe, measure: &Measure) -> bool {
        let name = measure::source_name(probe);
        let failed = |earlier: &Readings| earlier.unread.iter().any(|it| *it.name == *name);
        let may_be_refused = measure.as_root && self.may_sudo && self.earlier.is_some_and(failed);
        match self.extent {
            Extent::All => true,
            Extent::Turn(_) if may_be_refused => false,
            Extent::Turn(round) => !measure.is_slow || round % TURNS == self.turn_of(probe),
        }
    }

    /// Of a slow probe. Those of one program share a turn, since one run may serve several.
    fn turn_of(&self, probe: &Probe) -> usize {
        let mut sources = indexmap::IndexSet::new();
        let slow = self.probes.measuring().filter(|(_, measure)| measure.is_slow);
        let places = slow.map(|(other, _)| match &other.input {
            Input::Command { words, .. } => (other, sources.insert_full(&*words[0]).0),
            _ => (other, sources.insert_full(other.keys[0].as_str()).0),
        });
        places.filter(|(other, _)| std::ptr::eq(*other, probe)).map(|it| it.1 % TURNS).sum()
    }

    /// The earlier readings, if the node has not rebooted since.
    fn of_this_boot(&self, shown: &Shown) -> Option<&Readings> {
        let boot_id = shown.text(&identity(), BOOT_ID).ok().flatten();
        self.earlier.filter(|it| it.boot_id.as_deref().zip(boot_id).is_none_or(|(a, b)| a == b))
    }

    /// What to ask, given the answers so far.
    pub fn sources(&self, shown: &Shown) -> Vec<Source> {
        let mut sources = vec![identity()];
        let same_boot = self.of_this_boot(shown);
        for (probe, measure) in self.probes.measuring() {
            // After a reboot nothing that was read before it can stand.
            if same_boot.is_some() && !self.is_due(probe, measure) {
                continue;
            }
            sources.extend(measure.other_sources(probe));
            sources.extend(match &probe.input {
                Input::Command { .. } => program::sources(self, probe, measure, shown),
                Input::Measured(Builtin::KernelLog(_)) => log::sources(self, shown),
                Input::Measured(Builtin::Filesystems) => storage::local_sources(probe, shown),
                Input::Measured(Builtin::SharedMounts) => {
                    storage::shared_sources(probe, same_boot, shown)
                }
                Input::Measured(Builtin::Clock) => vec![node::clock_source()],
                Input::Measured(Builtin::StuckProcesses) => vec![node::waiting_source()],
                input => input.sources(shown),
            });
        }
        // The clock is read as early as can be. Other programs are the likeliest to hang.
        sources.sort_by_key(|it| matches!(it, Source::Command(_)) && *it != node::clock_source());
        sources
    }

    /// No secret gets past this.
    pub fn readings(&self, shown: &Shown, exchange: Exchange, texts: &Texts) -> Readings {
        let text = |path| shown.text(&identity(), path).ok().flatten().map(str::trim);
        let uptime = text(UPTIME).and_then(|text| text.split(' ').next()?.parse().ok());
        let uptime = uptime.and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok());
        let (same_boot, now) = (self.of_this_boot(shown), whole_second(exchange.answered));
        let mut all = Readings {
            time: now,
            model: text(PRODUCT).map(Text::from),
            boot_id: text(BOOT_ID).map(Text::from),
            booted: uptime.and_then(|it| now.checked_sub(it).ok()).map(whole_second),
            has_past: self.earlier.is_some(),
            bookmarks: same_boot.map(|it| it.bookmarks.clone()).unwrap_or_default(),
            ..Readings::default()
        };
        let log = std::cell::LazyCell::new(|| log::News::read(self, shown));
        for (probe, measure) in self.probes.measuring() {
            let name = measure::source_name(probe);
            if let Some(earlier) = same_boot.filter(|_| !self.is_due(probe, measure)) {
                all.values.extend(own(probe, earlier).cloned());
                let is_own = |it: &&Unreadable| *it.name == *name || yields(probe, &it.name);
                all.unread.extend(earlier.unread.iter().filter(is_own).cloned());
                continue;
            }
            let read = match &probe.input {
                _ if !measure.applies(shown)
                    && same_boot.is_none_or(|it| own(probe, it).next().is_none()) =>
                {
                    Ok(Yield::default())
                }
                Input::Measured(Builtin::KernelLog(lines)) => match &*log {
                    Ok(news) => {
                        all.bookmarks.log.clone_from(&news.bookmark);
                        Ok(news.count(probe, measure, lines, self.earlier, &all))
                    }
                    Err(why) => Err(why.clone()),
                },
                _ => self.measure(probe, measure, shown, exchange, &mut all.bookmarks).map(
                    |mut it| {
                        self.follow(probe, measure, &mut it.values, now, same_boot.is_none());
                        it
                    },
                ),
            };
            self.take_in(probe, read, same_boot, &mut all);
        }
        all.sort();
        all.unread.sort();
        all.unread.dedup_by(|a, b| a.name == b.name);
        self.mask_and_share(&mut all, texts);
        all
    }

    fn measure(
        &self,
        probe: &Probe,
        measure: &Measure,
        shown: &Shown,
        exchange: Exchange,
        bookmarks: &mut Bookmarks,
    ) -> Result<Yield, String> {
        let records: Vec<Record> = match &probe.input {
            Input::Command { .. } => return program::read(self, probe, measure, shown),
            Input::Measured(Builtin::Filesystems) => storage::local_records(probe, shown)?,
            Input::Measured(Builtin::SharedMounts) => {
                storage::shared_records(probe, self.of_this_boot(shown), shown, bookmarks)?
            }
            Input::Measured(Builtin::Fans) => node::fan_records(self.fans),
            Input::Measured(Builtin::Clock) => node::clock_records(shown, exchange)?,
            Input::Measured(Builtin::StuckProcesses) => {
                node::stuck_records(shown, exchange.answered, bookmarks)?
            }
            input => input.records(shown)?.unwrap_or_default(),
        };
        Ok(measure.read(probe, records, shown))
    }

    fn follow(
        &self,
        probe: &Probe,
        measure: &Measure,
        values: &mut [Reading],
        now: Timestamp,
        has_rebooted: bool,
    ) {
        let Some(earlier) = self.earlier else { return };
        for reading in values {
            if let Some(old) =
                earlier.get(&reading.key).filter(|it| it.is_counter == reading.is_counter)
            {
                let cleared = measure.cleared(probe, old.value, reading.value, has_rebooted);
                reading.follow(old, earlier.time, now, cleared);
            }
        }
    }

    /// What could not be read stands as it last was, since a fault does not end by going unseen.
    fn take_in(
        &self,
        probe: &Probe,
        read: Result<Yield, String>,
        same_boot: Option<&Readings>,
        all: &mut Readings,
    ) {
        let name = measure::source_name(probe);
        let mut read = read
            .unwrap_or_else(|why| Yield { unread: vec![(name.clone(), why)], ..Yield::default() });
        if read.values.len() > MOST_READINGS {
            read.values.truncate(MOST_READINGS);
            read.unread
                .push((probe.keys[0].as_str().into(), format!("over {MOST_READINGS} readings")));
        }
        if let Some(earlier) = same_boot.filter(|_| !read.unread.is_empty()) {
            let is_unread = |old: &&Reading| {
                read.unread.iter().any(|(unread, _)| *unread == name || **unread == *old.key)
            };
            let kept = own(probe, earlier).filter(is_unread);
            all.values.extend(kept.map(|old| Reading { is_stale: true, ..old.clone() }));
        }
        // The BMC may not have answered yet.
        if let (Input::Measured(Builtin::Fans), Some(earlier)) = (&probe.input, same_boot) {
            all.values
                .extend(own(probe, earlier).map(|old| Reading { is_stale: true, ..old.clone() }));
        }
        all.values.extend(read.values);
        let unread = read.unread.into_iter();
        all.unread
            .extend(unread.map(|(name, why)| Unreadable { name: name.into(), why: why.into() }));
    }

    fn mask_and_share(&self, all: &mut Readings, texts: &Texts) {
        let masker = &self.probes.masker;
        for reading in &mut all.values {
            // What an earlier round showed has been masked already.
            let old = self.earlier.and_then(|earlier| earlier.get(&reading.key));
            if old.is_none() {
                reading.key = masker.key(&reading.key).into();
            }
            if old.is_none_or(|old| old.detail != reading.detail) {
                reading.detail = reading.detail.take().map(|it| masker.text(&it).into());
            }
        }
        for unread in &mut all.unread {
            (unread.name, unread.why) =
                (masker.key(&unread.name).into(), masker.text(&unread.why).into());
        }
        if !all.values.is_sorted_by(|a, b| a.key < b.key) {
            all.sort();
        }
        let mut shared = texts.sharing();
        for reading in &mut all.values {
            reading.key = shared(&reading.key);
            reading.detail = reading.detail.as_deref().map(&mut shared);
        }
    }
}

fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

fn yields(probe: &Probe, key: &str) -> bool {
    probe.keys.iter().any(|keys| keys.matches(key))
}

/// Those of a round's readings that this probe can have yielded.
fn own<'a>(probe: &'a Probe, readings: &'a Readings) -> impl Iterator<Item = &'a Reading> {
    probe
        .keys
        .iter()
        .flat_map(|keys| readings.under(keys.stem()).iter().filter(|it| keys.matches(&it.key)))
}
