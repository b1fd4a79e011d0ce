//! Samples of heat and load: fine for hours, coarser for days, coarsest for weeks.

use std::cell::RefCell;
use std::ops::{ControlFlow, RangeInclusive};

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Row, params};
use smallvec::SmallVec;

use super::sample::Core;
use super::{CoreSample, History, HistoryError, Sample, horizon, time_of};
use crate::model::{Celsius, NodeName, Power, Watts};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// One sample of a node every `step`, for `kept` of watching; both in milliseconds.
#[derive(Clone, Copy)]
pub struct Tier {
    pub step: i64,
    kept: i64,
}

pub const FINE: Tier = Tier { step: 10_000, kept: 3 * HOUR };
pub const COARSE: Tier = Tier { step: 15 * MINUTE, kept: 30 * DAY };
pub const CORES: Tier = Tier { step: HOUR, kept: 7 * DAY };

/// Finest first. A sample goes to all of them, so nothing need be rolled up later.
const TIERS: [Tier; 3] = [FINE, Tier { step: MINUTE, kept: 2 * DAY }, COARSE];

/// A whole-fleet read holds this many nodes' samples at once.
const NODES_AT_ONCE: i64 = 64;

const UNKNOWN: i16 = i16::MIN;

impl Tier {
    pub fn slot(self, time: Timestamp) -> i64 {
        time.as_millisecond().div_euclid(self.step)
    }
}

/// At most `most` of a series: its end in full, and an even choice of all before that.
pub fn thin<T>(mut series: Vec<T>, most: usize) -> Vec<T> {
    if series.len() <= most {
        return series;
    }
    let recent = series.split_off(series.len() - most / 2);
    let stride = series.len().div_ceil(most.div_ceil(2).max(1));
    series.into_iter().step_by(stride).chain(recent).collect()
}

fn tenths_of(number: f64) -> i16 {
    ((number * 10.0).round() as i16).max(UNKNOWN + 1)
}

fn tenths(celsius: Celsius) -> i16 {
    tenths_of(celsius.0)
}

fn pack<T: Copy>(list: &[Option<T>], number: fn(T) -> f64) -> Vec<u8> {
    let tenths = list.iter().map(|it| it.map(number).map_or(UNKNOWN, tenths_of));
    tenths.flat_map(i16::to_le_bytes).collect()
}

fn unpack<T>(
    row: &Row,
    column: usize,
    unit: fn(f64) -> T,
) -> rusqlite::Result<SmallVec<[Option<T>; 2]>> {
    let bytes = row.get_ref(column)?.as_blob_or_null()?.unwrap_or_default();
    let tenths = bytes.as_chunks().0.iter().map(|&it| i16::from_le_bytes(it));
    Ok(tenths.map(|it| (it != UNKNOWN).then(|| unit(f64::from(it) / 10.0))).collect())
}

fn celsius(tenths: i16) -> Celsius {
    Celsius(f64::from(tenths) / 10.0)
}

impl History {
    /// Has `add` write to the slot of `now`. If that is new, drops those that are too many slots away from it. Only slots in use
    /// count, and each side by itself, so a leap of the clock costs nothing in either direction.
    fn fill_slot(
        &self,
        rows: &str,
        (tier, now): (Tier, Timestamp),
        add: impl FnOnce() -> rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        let (slot, most) = (tier.slot(now), tier.kept / tier.step);
        let is_old =
            self.db.prepare_cached(&format!("SELECT 1 FROM {rows} slot = ?"))?.exists([slot])?;
        add()?;
        if is_old {
            return Ok(());
        }
        for (nearest, beyond) in [("max", "<"), ("min", ">")] {
            let delete = format!(
                "WITH RECURSIVE used (at, hops) AS (
                    SELECT ?1, 0 UNION ALL
                    SELECT (SELECT {nearest}(slot) FROM {rows} slot {beyond} at), hops + 1
                    FROM used WHERE at NOT NULL AND hops < ?2)
                 DELETE FROM {rows} slot {beyond} (SELECT at FROM used WHERE hops = ?2)"
            );
            self.db.prepare_cached(&delete)?.execute([slot, most])?;
        }
        Ok(())
    }

    /// An outage is worse than throttling, which is worse than any temperature.
    pub(super) fn add_samples(&self, samples: &[(NodeName, Sample)]) -> rusqlite::Result<()> {
        let Some(now) = samples.iter().map(|(_, sample)| sample.time).max() else { return Ok(()) };
        let mut insert = self.db.prepare_cached(
            "INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET
                (into_slot, reached, throttling, celsius, sockets, busy, cpus, fan_rpm,
                 watts, package_watts, inlet, gpu_watts, hottest_gpu, gpu_celsius) =
                (?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17)
             WHERE (NOT ?5, ?6, ifnull(?7, -1e9)) > (NOT reached, throttling, ifnull(celsius, -1e9))",
        )?;
        for tier in TIERS {
            let add = |(node, sample): &(NodeName, Sample)| {
                let by_part = |parts: &[_]| {
                    parts.iter().any(Option::is_some).then(|| pack(parts, |it: Watts| it.0))
                };
                insert
                    .execute(params![
                        tier.step,
                        tier.slot(sample.time),
                        self.id(node)?,
                        sample.time.as_millisecond().rem_euclid(tier.step),
                        sample.reached,
                        sample.throttling,
                        sample.celsius.map(tenths),
                        pack(&sample.sockets, |celsius| celsius.0),
                        sample.busy.map(|busy| (busy * 100.0).round() as i64),
                        sample.cpus,
                        sample.fan_rpm,
                        sample.power.watts.map(|watts| watts.0.round() as i64),
                        by_part(&sample.power.package_watts),
                        sample.power.inlet.map(tenths),
                        by_part(&sample.power.gpu_watts),
                        sample.hottest_gpu,
                        sample.gpu_celsius.map(tenths),
                    ])
                    .map(drop)
            };
            let rows = format!("samples WHERE step = {} AND", tier.step);
            self.fill_slot(&rows, (tier, now), || samples.iter().try_for_each(add))?;
        }
        Ok(())
    }

    /// Hands `visit` each of these nodes that has samples from `since` on, oldest sample first.
    /// They are [`thin`]ned to `most`.
    pub fn samples<'a>(
        &self,
        nodes: impl IntoIterator<Item = &'a NodeName>,
        (since, most): (Timestamp, usize),
        visit: impl FnMut(&NodeName, &[Sample]) -> ControlFlow<()>,
    ) -> Result<(), HistoryError> {
        self.samples_in(nodes, since, |slots| thin(slots, most), visit)
    }

    /// The same, with the first sample in each `every`. The others are never read.
    pub fn samples_every<'a>(
        &self,
        nodes: impl IntoIterator<Item = &'a NodeName>,
        (since, every): (Timestamp, SignedDuration),
        visit: impl FnMut(&NodeName, &[Sample]) -> ControlFlow<()>,
    ) -> Result<(), HistoryError> {
        let spaced = |mut slots: Vec<Slot>| {
            slots.dedup_by_key(|it| (it.slot * it.step / 1_000).div_euclid(every.as_secs()));
            slots
        };
        self.samples_in(nodes, since, spaced, visit)
    }

    /// About `most` samples of a stretch of time, evenly chosen, each with how far apart they are
    /// there. Later ones are never read.
    pub fn samples_within(
        &self,
        nodes: &[&NodeName],
        (span, most): (RangeInclusive<Timestamp>, usize),
        mut visit: impl FnMut(&NodeName, &[(Sample, SignedDuration)]),
    ) -> Result<(), HistoryError> {
        let steps = RefCell::new(Vec::new());
        let choose = |mut slots: Vec<Slot>| {
            slots.retain(|it| it.slot * it.step <= span.end().as_millisecond());
            let stride = slots.len().div_ceil(most).max(1);
            steps.borrow_mut().extend(slots.iter().map(|it| (it.until, it.step * stride as i64)));
            steps.borrow_mut().dedup();
            slots.into_iter().step_by(stride).collect()
        };
        self.samples_in(nodes.iter().copied(), *span.start(), choose, |node, samples| {
            let steps = steps.borrow();
            let spaced = samples.iter().filter_map(|sample| {
                let (_, step) = steps.iter().find(|it| sample.time.as_millisecond() < it.0)?;
                Some((sample.clone(), SignedDuration::from_millis(*step)))
            });
            visit(node, &Vec::from_iter(spaced));
            ControlFlow::Continue(())
        })
    }

    fn samples_in<'a>(
        &self,
        nodes: impl IntoIterator<Item = &'a NodeName>,
        since: Timestamp,
        choose: impl FnOnce(Vec<Slot>) -> Vec<Slot>,
        mut visit: impl FnMut(&NodeName, &[Sample]) -> ControlFlow<()>,
    ) -> Result<(), HistoryError> {
        self.read(|| {
            let mut known = Vec::new();
            for node in nodes {
                known.extend(self.find_id(node)?.map(|id| (id, node)));
            }
            known.sort_unstable();
            let slots = choose(self.slots(since)?);
            for chunk in known.chunk_by(|a, b| a.0 / NODES_AT_ONCE == b.0 / NODES_AT_ONCE) {
                for ((_, node), samples) in chunk.iter().zip(self.scan(chunk, &slots, since)?) {
                    if !samples.is_empty() && visit(node, &samples).is_break() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        })
    }

    /// The slots in use, oldest first. Each tier serves until a finer one begins.
    fn slots(&self, since: Timestamp) -> rusqlite::Result<Vec<Slot>> {
        let mut next =
            self.db.prepare_cached("SELECT min(slot) FROM samples WHERE step = ? AND slot >= ?")?;
        let (mut slots, mut until) = (Vec::new(), horizon());
        for tier @ Tier { step, .. } in TIERS {
            let mut next = |from| next.query_row([step, from], |row| row.get::<_, Option<i64>>(0));
            let start = |slot: i64| slot.saturating_mul(step);
            let (mut own, mut from) = (Vec::new(), tier.slot(since));
            while let Some(slot) = next(from)?.filter(|&slot| start(slot) < until) {
                own.push(Slot { step, slot, until });
                from = slot + 1;
            }
            until = own.first().map_or(until, |first| start(first.slot));
            slots.splice(..0, own);
        }
        Ok(slots)
    }

    /// The samples of nodes whose ids are close together, and in order.
    fn scan(
        &self,
        nodes: &[(i64, &NodeName)],
        slots: &[Slot],
        since: Timestamp,
    ) -> rusqlite::Result<Vec<Vec<Sample>>> {
        let mut select = self.db.prepare_cached(
            "SELECT node, slot * step + into_slot AS time,
                    reached, throttling, celsius, sockets, busy, cpus, fan_rpm,
                    watts, package_watts, inlet, gpu_watts, hottest_gpu, gpu_celsius
             FROM samples WHERE step = ? AND slot = ? AND node BETWEEN ? AND ?
                AND time >= ? AND time < ?",
        )?;
        let mut found = vec![Vec::new(); nodes.len()];
        let (first, last) = (nodes[0].0, nodes[nodes.len() - 1].0);
        for &Slot { step, slot, until } in slots {
            let mut rows =
                select.query([step, slot, first, last, since.as_millisecond(), until])?;
            while let Some(row) = rows.next()? {
                if let Ok(at) = nodes.binary_search_by_key(&row.get(0)?, |node| node.0) {
                    found[at].push(sample(row)?);
                }
            }
        }
        Ok(found)
    }

    pub(super) fn add_cores(&self, samples: &[(NodeName, CoreSample)]) -> rusqlite::Result<()> {
        let Some(now) = samples.iter().map(|(_, sample)| sample.time).max() else { return Ok(()) };
        let mut insert =
            self.db.prepare_cached("INSERT OR IGNORE INTO cores VALUES (?, ?, ?, ?, ?)")?;
        let pack = |core: &Core| {
            let [a, b] = u16::try_from(core.index).ok()?.to_le_bytes();
            let [c, d] = tenths(core.celsius).to_le_bytes();
            Some([u8::try_from(core.socket).ok()?, a, b, c, d])
        };
        let add = |(node, CoreSample { time, busy, cores }): &(NodeName, CoreSample)| {
            let cores: Vec<u8> = cores.iter().filter_map(pack).flatten().collect();
            let slot = CORES.slot(*time);
            insert
                .execute(params![slot, self.id(node)?, time.as_millisecond(), busy, cores])
                .map(drop)
        };
        self.fill_slot("cores WHERE", (CORES, now), || samples.iter().try_for_each(add))
    }

    pub fn core_samples(
        &self,
        node: &NodeName,
        since: Timestamp,
    ) -> Result<Vec<CoreSample>, HistoryError> {
        let core = |&[socket, a, b, c, d]: &[u8; 5]| Core {
            socket: socket.into(),
            index: u16::from_le_bytes([a, b]).into(),
            celsius: celsius(i16::from_le_bytes([c, d])),
        };
        self.read(|| {
            // The recursion hops from slot to slot, so other nodes' rows are never read.
            let mut select = self.db.prepare_cached(
                "WITH RECURSIVE used (at) AS (
                    SELECT min(slot) FROM cores WHERE slot >= ?1 UNION ALL
                    SELECT (SELECT min(slot) FROM cores WHERE slot > at) FROM used WHERE at NOT NULL)
                 SELECT time, busy, cores FROM used CROSS JOIN cores ON slot = at AND node = ?2
                 WHERE time BETWEEN ?3 AND ?4 ORDER BY time",
            )?;
            let wanted = params![CORES.slot(since), self.find_id(node)?, since.as_millisecond(), horizon()];
            let rows = select.query_map(wanted, |row| {
                let cores = row.get_ref(2)?.as_blob()?.as_chunks().0.iter().map(core).collect();
                Ok(CoreSample { time: time_of(row.get(0)?)?, busy: row.get(1)?, cores })
            });
            rows?.collect()
        })
    }
}

struct Slot {
    step: i64,
    slot: i64,
    /// From this time on, a finer tier has the samples.
    until: i64,
}

fn sample(row: &Row) -> rusqlite::Result<Sample> {
    let degrees = |column| row.get::<_, Option<i16>>(column).map(|it| it.map(celsius));
    Ok(Sample {
        time: time_of(row.get(1)?)?,
        reached: row.get(2)?,
        throttling: row.get(3)?,
        celsius: degrees(4)?,
        sockets: unpack(row, 5, Celsius)?,
        busy: row.get::<_, Option<f64>>(6)?.map(|hundredths| hundredths / 100.0),
        cpus: row.get(7)?,
        fan_rpm: row.get(8)?,
        power: Power {
            watts: row.get::<_, Option<f64>>(9)?.map(Watts),
            package_watts: unpack(row, 10, Watts)?,
            inlet: degrees(11)?,
            gpu_watts: unpack(row, 12, Watts)?,
        },
        hottest_gpu: row.get(13)?,
        gpu_celsius: degrees(14)?,
    })
}
