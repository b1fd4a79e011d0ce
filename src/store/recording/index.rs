//! A recording, indexed so that any moment of it can be shown without holding it in memory.
//!
//! A line supersedes the fields that it carries. So of a node's lines of one *shape*, which carry
//! the same fields and sensors, only the latest counts, and a node at any time is a handful of lines.
//! Those of the end are kept from the first reading. Others are read again from the file, through a
//! table of lines in a temporary database.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, ToSql, params};
use rustc_hash::FxHashMap;

use super::read::{LineSpan, RecordingError, RecordingReader};
use crate::model::{Host, Labels, Node, NodeName, Observation, Power};
use crate::probe::facts::{Masker, spelling};
use crate::store::history::{CoreSample, Sample};

/// Nodes of one round answer at slightly different times. Within this they make one step.
const STEP: SignedDuration = SignedDuration::from_secs(1);

/// Lines of one time keep the file's order, which is that of `start`.
const TABLES: &str = "
    PRAGMA cache_size = -16000;
    CREATE TABLE lines (
        start INTEGER PRIMARY KEY, length, node, time, shape, reached, has_facts, has_cores,
        is_sample, celsius, sockets, busy, cpus, fan_rpm, throttling, metrics,
        gpu_celsius, watts, package_watts, gpu_watts, inlet, hottest_gpu);
    CREATE TABLE changes (key, node, time, after, old, new);
    CREATE INDEX changes_by_key ON changes (key, node, time);";

/// An open recording, with where each node's lines are.
pub struct Recording {
    reader: RecordingReader,
    masker: Masker,
    pub(super) db: Connection,
    pub(super) tracks: BTreeMap<NodeName, Track>,
    /// Whether the table of changes has been filled.
    pub(super) has_changes: bool,
    pub end: Timestamp,
    /// Says so, when the file ends in the middle of a line.
    pub warning: Option<String>,
}

/// One node's part of a recording.
#[derive(Default)]
pub(super) struct Track {
    pub id: i64,
    pub lines_with_facts: usize,
    /// Until a line says otherwise, a node stands where the recording first places it.
    first_labels: Option<(Timestamp, Labels)>,
    /// The latest line of each shape.
    latest: FxHashMap<i64, (LineSpan, Observation)>,
}

/// A time as SQLite sorts it, to the nanosecond.
pub(super) struct Time(pub Timestamp);

impl ToSql for Time {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        (self.0.as_nanosecond() ^ i128::MIN).to_be_bytes().to_sql(to)
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        let nanosecond = i128::from_be_bytes(FromSql::column_result(value)?) ^ i128::MIN;
        Timestamp::from_nanosecond(nanosecond).map(Self).map_err(FromSqlError::other)
    }
}

/// What is unknown is NaN.
fn pack<T: Copy>(list: &[Option<T>], number: fn(T) -> f64) -> Vec<u8> {
    list.iter().flat_map(|it| it.map_or(f64::NAN, number).to_le_bytes()).collect()
}

pub(super) fn unpack<T>(bytes: &[u8], unit: fn(f64) -> T) -> impl Iterator<Item = Option<T>> {
    let numbers = bytes.as_chunks().0.iter().map(|&it| f64::from_le_bytes(it));
    numbers.map(move |it| (!it.is_nan()).then(|| unit(it)))
}

fn shape(line: &Observation) -> i64 {
    let Observation {
        node: _,
        time: _,
        error,
        labels,
        facts,
        readings,
        cpus,
        busy,
        metrics,
        sensors,
        cooling,
        power: Power { watts, package_watts, gpu_watts, inlet },
    } = line;
    let mut shape = DefaultHasher::new();
    [error.is_some(), labels.is_some(), facts.is_some(), cpus.is_some()].hash(&mut shape);
    [busy.is_some(), metrics.is_some(), cooling.is_some(), readings.is_some()].hash(&mut shape);
    [watts.is_some(), package_watts.is_empty(), gpu_watts.is_empty(), inlet.is_some()]
        .hash(&mut shape);
    for sensor in sensors.iter().flatten() {
        (&sensor.source, sensor.kind as u8, sensor.socket, sensor.index).hash(&mut shape);
    }
    shape.finish().cast_signed()
}

impl Track {
    fn add(&mut self, span: LineSpan, shape: i64, line: Observation) {
        self.lines_with_facts += usize::from(line.facts.is_some());
        if let Some(labels) = &line.labels
            && self.first_labels.as_ref().is_none_or(|(first, _)| line.time < *first)
        {
            self.first_labels = Some((line.time, labels.clone()));
        }
        if self.latest.get(&shape).is_none_or(|(_, latest)| latest.time <= line.time) {
            self.latest.insert(shape, (span, line));
        }
    }
}

impl Recording {
    /// Secrets are masked in what it gives, since an old recording may hold some.
    pub fn read(path: &Path, masker: Masker) -> Result<Self, RecordingError> {
        let (mut reader, db) = (RecordingReader::open(path)?, Connection::open("")?);
        let (mut tracks, mut end) = (FxHashMap::<NodeName, Track>::default(), Timestamp::MIN);
        db.execute_batch(TABLES)?;
        let all = db.unchecked_transaction()?;
        let mut insert =
            db.prepare(&format!("INSERT INTO lines VALUES (?{})", ", ?".repeat(21)))?;
        let warning = reader.each_line(|span, line| {
            let id = tracks.len() as i64;
            let track =
                tracks.entry(line.node.clone()).or_insert_with(|| Track { id, ..Track::default() });
            let (shape, sample) = (shape(&line), Sample::of(&line));
            insert.execute(params![
                span.start,
                span.length,
                track.id,
                Time(line.time),
                shape,
                sample.reached,
                line.facts.is_some(),
                CoreSample::of(&line).is_some(),
                line.tells_of_heat(),
                sample.celsius.map(|celsius| celsius.0),
                pack(&sample.sockets, |celsius| celsius.0),
                sample.busy,
                sample.cpus,
                sample.fan_rpm,
                sample.throttling,
                line.metrics.as_ref().and_then(|metrics| serde_json::to_string(metrics).ok()),
                sample.gpu_celsius.map(|celsius| celsius.0),
                sample.power.watts.map(|watts| watts.0),
                pack(&sample.power.package_watts, |watts| watts.0),
                pack(&sample.power.gpu_watts, |watts| watts.0),
                sample.power.inlet.map(|celsius| celsius.0),
                sample.hottest_gpu,
            ])?;
            end = end.max(line.time);
            track.add(span, shape, line);
            Ok(())
        })?;
        drop(insert);
        all.commit()?;
        let mut tracks: BTreeMap<_, _> = tracks.into_iter().collect();
        for (_, line) in tracks.values_mut().flat_map(|track| track.latest.values_mut()) {
            as_today(&masker, line);
        }
        Ok(Self { reader, masker, db, tracks, has_changes: false, end, warning })
    }

    /// With the labels that the recording ends on.
    pub fn hosts(&self) -> Vec<Host> {
        let host = |(name, track): (&NodeName, &Track)| {
            let labelled = track.latest.values().filter(|(_, line)| line.labels.is_some());
            let last = labelled.max_by_key(|(span, line)| (line.time, span.start));
            let labels = last.and_then(|(_, line)| line.labels.clone()).unwrap_or_default();
            Host { labels, ..name.clone().into() }
        };
        self.tracks.iter().map(host).collect()
    }

    /// The lines that say all that is known of a node at a time, oldest first.
    pub(super) fn lines_at(
        &mut self,
        name: &NodeName,
        time: Timestamp,
    ) -> Result<Vec<Observation>, RecordingError> {
        let Some(track) = self.tracks.get(name) else { return Ok(Vec::new()) };
        let mut lines = Vec::new();
        for (shape, latest) in &track.latest {
            if latest.1.time <= time {
                lines.push(latest.clone());
                continue;
            }
            self.db
                .prepare_cached("CREATE INDEX IF NOT EXISTS by_shape ON lines (node, shape, time)")?
                .execute([])?;
            let mut select = self.db.prepare_cached(
                "SELECT start, length FROM lines WHERE node = ? AND shape = ? AND time <= ?
                 ORDER BY time DESC, start DESC LIMIT 1",
            )?;
            let found = select.query_row(params![track.id, shape, Time(time)], span).optional()?;
            if let Some(span) = found {
                let mut line = self.reader.line(span)?;
                as_today(&self.masker, &mut line);
                lines.push((span, line));
            }
        }
        lines.sort_by_key(|(span, line)| (line.time, span.start));
        Ok(lines.into_iter().map(|(_, line)| line).collect())
    }

    /// None if the recording never names it.
    pub fn node_at(
        &mut self,
        name: &NodeName,
        time: Timestamp,
    ) -> Result<Option<Node>, RecordingError> {
        let Some(track) = self.tracks.get(name) else { return Ok(None) };
        let mut labels = track.first_labels.clone().map(|(_, labels)| labels).unwrap_or_default();
        self.masker.labels(&mut labels);
        let mut node = Node::new(&Host { labels, ..name.clone().into() });
        self.lines_at(name, time)?.into_iter().for_each(|line| node.observe(line));
        Ok(Some(node))
    }

    /// Most commands never ask for the past, so they are spared its index.
    pub(super) fn past(&self) -> rusqlite::Result<&Connection> {
        self.db
            .prepare_cached("CREATE INDEX IF NOT EXISTS by_time ON lines (node, time)")?
            .execute([])?;
        Ok(&self.db)
    }

    /// Reads again the lines that meet a condition, oldest first: all, or an even choice of `most`.
    pub(super) fn reread(
        &mut self,
        (condition, values): (&str, impl Params + Copy),
        most: i64,
        mut visit: impl FnMut(&Connection, Observation) -> rusqlite::Result<()>,
    ) -> Result<(), RecordingError> {
        let count = format!("SELECT count(*) FROM lines WHERE {condition}");
        let count: i64 =
            self.past()?.prepare_cached(&count)?.query_row(values, |row| row.get(0))?;
        let select =
            format!("SELECT start, length FROM lines WHERE {condition} ORDER BY time, start");
        let mut select = self.db.prepare_cached(&select)?;
        for span in select.query_map(values, span)?.step_by((count / most + 1) as usize) {
            let mut line = self.reader.line(span?)?;
            as_today(&self.masker, &mut line);
            visit(&self.db, line)?;
        }
        Ok(())
    }

    /// The time at which each step ends. A step holds one time, at most, of each node.
    pub fn steps(&self) -> Result<Vec<Timestamp>, RecordingError> {
        // Of one time, the node that spoke most lately decides whether a step begins.
        let mut select = self.past()?.prepare(
            "SELECT time, max(previous) FROM (
                SELECT time, lag(time) OVER (PARTITION BY node ORDER BY time) AS previous
                FROM (SELECT DISTINCT node, time FROM lines))
             GROUP BY time ORDER BY time",
        )?;
        let (mut ends, mut start) = (Vec::new(), Timestamp::MIN);
        for moment in select.query_map([], |row| <(Time, Option<Time>)>::try_from(row))? {
            let (Time(time), previous) = moment?;
            let is_first = previous.is_none_or(|Time(previous)| previous < start);
            match ends.last_mut() {
                Some(end) if is_first && time.duration_since(start) < STEP => *end = time,
                _ => {
                    ends.push(time);
                    start = time;
                }
            }
        }
        Ok(ends)
    }
}

fn as_today(masker: &Masker, line: &mut Observation) {
    line.labels.iter_mut().for_each(|labels| masker.labels(labels));
    if let Some(usual) = line.facts.as_deref().and_then(spelling::facts) {
        line.facts = Some(usual.into());
    }
    if let Some(masked) = line.facts.as_ref().and_then(|facts| masker.facts(facts)) {
        line.facts = Some(masked.into());
    }
}

fn span(row: &rusqlite::Row) -> rusqlite::Result<LineSpan> {
    Ok(LineSpan { start: row.get(0)?, length: row.get(1)? })
}
