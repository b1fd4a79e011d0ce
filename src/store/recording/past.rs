//! What history is asked, answered from a recording. Nothing after `now` is known.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::index::{Recording, Time, unpack};
use super::read::RecordingError;
use crate::model::fleet::Metrics;
use crate::model::power::RecentPower;
use crate::model::{Celsius, Facts, NodeName, Power, Text, Watts};
use crate::store::history::{CHANGES_OF_A_KEY, CoreSample, FactChange, Sample, thin};

/// Of one node. A longer series is thinned as it is read.
const MOST_SAMPLES: usize = 100_000;
/// Each costs reading a line again. History keeps about as many.
const MOST_CORE_SAMPLES: i64 = 200;
/// Sets of unread keys that are remembered of one node. Real nodes have two or three.
const MOST_GAPS: usize = 32;

type Times = RangeInclusive<Timestamp>;

impl Recording {
    fn id(&self, node: &NodeName) -> Option<i64> {
        Some(self.tracks.get(node)?.id)
    }

    pub fn samples(&self, node: &NodeName, times: Times) -> Result<Vec<Sample>, RecordingError> {
        let mut select = self.past()?.prepare_cached(
            "SELECT time, reached, celsius, sockets, busy, cpus, fan_rpm, throttling, is_sample,
                gpu_celsius, watts, package_watts, gpu_watts, inlet, hottest_gpu
             FROM lines WHERE node = ? AND time <= ? ORDER BY time, start",
        )?;
        let mut rows = select.query(params![self.id(node), Time(*times.end())])?;
        let (mut samples, mut latest, mut cpus) = (Vec::<Sample>::new(), Sample::default(), None);
        let mut power = RecentPower::default();
        while let Some(row) = rows.next()? {
            let mut line = sample(row)?;
            match line.reached {
                true => power.update(std::mem::take(&mut line.power), line.time),
                false => power = RecentPower::default(),
            }
            if line.time != latest.time {
                // Load stands until a line supersedes it; temperatures belong to their own time.
                cpus = latest.cpus.or(cpus);
                latest = Sample { time: line.time, cpus, busy: latest.busy, ..Sample::default() };
            }
            latest.add(line);
            latest.power = power.get().clone();
            let is_known = samples.pop_if(|last| last.time == latest.time).is_some();
            if times.contains(&latest.time) && (is_known || row.get(8)?) {
                samples.push(latest.clone());
            }
            if samples.len() > 2 * MOST_SAMPLES {
                samples = thin(samples, MOST_SAMPLES);
            }
        }
        Ok(samples)
    }

    pub fn core_samples(
        &mut self,
        node: &NodeName,
        times: Times,
    ) -> Result<Vec<CoreSample>, RecordingError> {
        let (id, (since, now), mut samples) = (self.id(node), times.into_inner(), Vec::new());
        let wanted = (
            "node = ? AND time BETWEEN ? AND ? AND has_cores",
            params![id, Time(since), Time(now)],
        );
        self.reread(wanted, MOST_CORE_SAMPLES, |_, line| {
            samples.extend(CoreSample::of(&line));
            Ok(())
        })?;
        Ok(samples)
    }

    pub fn metric(
        &self,
        node: &NodeName,
        name: &str,
        times: Times,
    ) -> Result<Vec<(Timestamp, f64)>, RecordingError> {
        let mut select = self.past()?.prepare_cached(
            "SELECT time, metrics FROM lines
             WHERE node = ? AND time BETWEEN ? AND ? AND reached AND metrics NOT NULL
             ORDER BY time, start",
        )?;
        let (since, now) = times.into_inner();
        let rows = select.query_map(params![self.id(node), Time(since), Time(now)], |row| {
            let metrics: Option<Metrics> = serde_json::from_str(row.get_ref(1)?.as_str()?).ok();
            Ok(Some(row.get::<_, Time>(0)?.0).zip(metrics.and_then(|mut all| all.remove(name))))
        })?;
        Ok(rows.filter_map(Result::transpose).collect::<Result<_, _>>()?)
    }

    pub fn facts_at(
        &mut self,
        node: &NodeName,
        time: Timestamp,
    ) -> Result<Option<Facts>, RecordingError> {
        let answers = self.lines_at(node, time)?.into_iter().filter(|line| line.error.is_none());
        Ok(answers.filter_map(|line| line.facts).next_back().map(Arc::unwrap_or_clone))
    }

    /// As many changes of each key and node as history keeps, in the order in which they were seen.
    pub fn fact_changes(
        &mut self,
        keys: &[Text],
        now: Timestamp,
    ) -> Result<Vec<FactChange>, RecordingError> {
        self.find_changes()?;
        let names: BTreeMap<_, _> =
            self.tracks.iter().map(|(name, track)| (track.id, name)).collect();
        let mut select = self.db.prepare_cached(
            "SELECT node, time, after, old, new FROM (
                SELECT *, rowid, row_number() OVER (PARTITION BY node ORDER BY rowid DESC) AS age
                FROM changes WHERE key = ? AND time <= ?)
             WHERE age <= ? ORDER BY rowid",
        )?;
        let mut changes = Vec::new();
        for key in keys {
            for row in
                select.query_map(params![key, Time(now), CHANGES_OF_A_KEY], |row| row.try_into())?
            {
                let (id, Time(time), Time(after), from, to) = row?;
                let node = names.get(&id).copied().cloned();
                let (key, after) = (key.clone(), Some(after));
                changes.extend(node.map(|node| FactChange { node, key, time, after, from, to }));
            }
        }
        Ok(changes)
    }

    /// Reads every line with facts again, once.
    fn find_changes(&mut self) -> Result<(), RecordingError> {
        if self.has_changes {
            return Ok(());
        }
        let changing = self.tracks.values().filter(|track| track.lines_with_facts > 1);
        let changing: Vec<_> = changing.map(|track| track.id).collect();
        self.db.execute_batch("SAVEPOINT finding; DELETE FROM changes")?;
        for id in changing {
            let mut known = Known::default();
            self.reread(("node = ? AND reached AND has_facts", [id]), i64::MAX, |db, line| {
                let Some(facts) = line.facts else { return Ok(()) };
                let mut insert =
                    db.prepare_cached("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)")?;
                for Change { key, after, from, to } in known.add(line.time, facts) {
                    insert.execute(params![key, id, Time(line.time), Time(after), from, to])?;
                }
                Ok(())
            })?;
        }
        self.has_changes = true;
        Ok(self.db.execute_batch("RELEASE finding")?)
    }
}

fn sample(row: &Row) -> rusqlite::Result<Sample> {
    let number = |at| row.get::<_, Option<f64>>(at);
    Ok(Sample {
        time: row.get::<_, Time>(0)?.0,
        reached: row.get(1)?,
        celsius: number(2)?.map(Celsius),
        sockets: unpack(row.get_ref(3)?.as_blob()?, Celsius).collect(),
        busy: row.get(4)?,
        cpus: row.get(5)?,
        fan_rpm: row.get(6)?,
        throttling: row.get(7)?,
        hottest_gpu: row.get(14)?,
        gpu_celsius: number(9)?.map(Celsius),
        power: Power {
            watts: number(10)?.map(Watts),
            package_watts: unpack(row.get_ref(11)?.as_blob()?, Watts).collect(),
            gpu_watts: unpack(row.get_ref(12)?.as_blob()?, Watts).collect(),
            inlet: number(13)?.map(Celsius),
        },
    })
}

struct Change {
    key: Text,
    after: Timestamp,
    from: Option<Text>,
    to: Option<Text>,
}

/// What a node's readings have shown so far. A failed read is no change, and hides none.
#[derive(Default)]
struct Known {
    /// Oldest first: the latest reading of those with each set of gaps.
    readings: Vec<(Timestamp, Arc<Facts>)>,
}

impl Known {
    fn add(&mut self, time: Timestamp, facts: Arc<Facts>) -> Vec<Change> {
        let mut changes = Vec::new();
        for (at, (after, old)) in self.readings.iter().enumerate() {
            for (key, from, to) in old.beside(&facts).filter(|(_, from, to)| from != to) {
                let is_read = |(_, later): &(_, Arc<Facts>)| later.get(key).known().is_some();
                if let Some((from, to)) = from.known().zip(to.known())
                    && !self.readings[at + 1..].iter().any(is_read)
                {
                    let (from, to) = (from.cloned(), to.cloned());
                    changes.push(Change { key: key.clone(), after: *after, from, to });
                }
            }
        }
        self.readings.retain(|(_, old)| {
            old.scope != facts.scope
                || old.unread.iter().map(|it| &it.0).ne(facts.unread.iter().map(|it| &it.0))
        });
        self.readings.drain(..self.readings.len().saturating_sub(MOST_GAPS));
        self.readings.push((time, facts));
        changes
    }
}
