//! Between polling and the disk. Polling only thins and queues; a thread of its own writes.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use super::heat::{CORES, FINE};
use super::{CoreSample, History, HistoryError, Sample, file, readings};
use crate::model::fleet::Metrics;
use crate::model::readings::Readings;
use crate::model::{Facts, NodeName, Observation, SensorKind, lock};
use crate::probe::facts::Masker;
use crate::store::cluster::Folder;

/// The most that a kill can lose.
const SAVE_EVERY: Duration = Duration::from_secs(5);

/// While the disk hangs, this many entries wait and later ones are dropped.
const QUEUE_LIMIT: usize = 250_000;

/// Keeps each write short, so that another process gets its turn.
const FACTS_IN_A_WRITE: usize = 200;

const GPUS_STAND_FOR: SignedDuration = SignedDuration::from_secs(30);

/// Takes observations without blocking, and saves them in batches.
pub struct Recorder {
    shared: Arc<Shared>,
    /// Dropping it has the writer save once more, and end.
    writer: OnceLock<mpsc::Sender<()>>,
}

struct Shared {
    path: PathBuf,
    folder: Mutex<Folder>,
    masker: Masker,
    queue: Mutex<Queue>,
    /// Held while saving, so that whoever saves next also waits for this save.
    history: Mutex<Option<History>>,
    failure: Mutex<Failure>,
}

#[derive(Default)]
struct Failure {
    /// Of the latest save.
    latest: Option<Arc<HistoryError>>,
    /// The latest that lost something. What finds the file busy only waits for the next save.
    gap: Option<Arc<HistoryError>>,
}

#[derive(Default)]
struct Queue {
    batch: Batch,
    taken: FxHashMap<NodeName, Taken>,
}

#[derive(Default)]
struct Batch {
    samples: Vec<(NodeName, Sample)>,
    cores: Vec<(NodeName, CoreSample)>,
    metrics: Vec<(NodeName, Timestamp, Metrics)>,
    /// The latest of each node.
    facts: FxHashMap<NodeName, (Timestamp, Arc<Facts>)>,
    readings: FxHashMap<NodeName, Arc<Readings>>,
    overflowed: bool,
}

/// What was last queued of a node.
#[derive(Default)]
struct Taken {
    /// The slot, whether it was an outage, and whether it was throttling.
    sample: Option<(i64, bool, bool)>,
    core_slot: Option<i64>,
    readings: Option<Arc<Readings>>,
    /// The latest with a GPU's temperature. nvidia-smi's seldom come in the first round of a slot.
    with_gpus: Option<Sample>,
}

impl Recorder {
    /// Touches the disk only once there is something to keep or to look up.
    pub fn new(folder: Folder, masker: Masker) -> Self {
        let path = file::path_in(&folder.path);
        crate::model::file::note_input(&path);
        let shared = Shared {
            path,
            folder: folder.into(),
            masker,
            queue: Mutex::default(),
            history: Mutex::default(),
            failure: Mutex::default(),
        };
        Self { shared: Arc::new(shared), writer: OnceLock::new() }
    }

    /// Never waits for the disk.
    pub fn note(&self, seen: &Observation) {
        lock(&self.shared.queue).add(seen);
        self.writer.get_or_init(|| {
            let (shared, (alive, ended)) = (self.shared.clone(), mpsc::channel());
            // Without a thread, `flush` still saves all that the queue can hold.
            _ = std::thread::Builder::new().name("history".to_owned()).spawn(move || {
                while ended.recv_timeout(SAVE_EVERY) == Err(RecvTimeoutError::Timeout) {
                    shared.save();
                }
                shared.save();
            });
            alive
        });
    }

    /// Waits until all that was noted is on disk. An error means that history has a gap.
    pub fn flush(&self) -> Result<(), Arc<HistoryError>> {
        self.shared.save();
        let failure = lock(&self.shared.failure);
        failure.latest.clone().or(failure.gap.clone()).map_or(Ok(()), Err)
    }

    /// See [`file::upgrade_beside`].
    pub fn upgrade_other_clusters(&self) {
        if self.writer.get().is_some() {
            file::upgrade_beside(&self.shared.path, &self.shared.masker);
        }
    }

    /// Why the latest save failed, if it did.
    pub fn trouble(&self) -> Option<Arc<HistoryError>> {
        lock(&self.shared.failure).latest.clone()
    }

    /// Writes to history now, and makes the file if there is none.
    pub fn keep<T>(
        &self,
        write: impl FnOnce(&History) -> Result<T, HistoryError>,
    ) -> Result<T, HistoryError> {
        // A folder that cannot be written is reported on opening.
        _ = lock(&self.shared.folder).claim();
        write(&History::open(&self.shared.path, &self.shared.masker)?)
    }

    /// Reads history, with all that was noted in it. Without history the answer is empty.
    pub fn look_up<T: Default>(
        &self,
        query: impl FnOnce(&History) -> Result<T, HistoryError>,
    ) -> Result<T, HistoryError> {
        self.shared.save();
        let path = &self.shared.path;
        // A connection of its own, so that readers do not wait for each other.
        if file::exists(path) {
            query(&History::open(path, &self.shared.masker)?)
        } else {
            Ok(T::default())
        }
    }
}

impl Queue {
    fn add(&mut self, seen: &Observation) {
        let Self { batch, taken } = self;
        let node = || seen.node.clone();
        if let Some(facts) = seen.facts.as_ref().filter(|_| seen.error.is_none()) {
            batch.facts.insert(node(), (seen.time, facts.clone()));
        }
        if let Some(new) = seen.readings.as_ref().filter(|_| seen.error.is_none()) {
            let kept = &mut taken.entry(node()).or_default().readings;
            if kept.as_ref().is_none_or(|kept| readings::is_news(kept, new)) {
                batch.readings.insert(node(), kept.insert(new.clone()).clone());
            }
        }
        if batch.len() >= QUEUE_LIMIT {
            batch.overflowed = true;
            return;
        }
        if let Some(metrics) = seen.metrics.as_ref().filter(|_| seen.error.is_none()) {
            batch.metrics.push((node(), seen.time, metrics.clone()));
        }
        if !seen.tells_of_heat() {
            return;
        }
        let taken = taken.entry(node()).or_default();
        if seen.error.is_some()
            || seen.sensors.iter().flatten().any(|it| it.kind == SensorKind::Gpu)
        {
            taken.with_gpus = Some(Sample::of(seen));
        }
        // The first of a slot is kept, and then only news of an outage or of throttling.
        let throttling = seen.cooling.as_ref().is_some_and(|cooling| cooling.throttling);
        let rank = (FINE.slot(seen.time), seen.error.is_some(), throttling);
        if taken.sample.is_none_or(|last| last.0 != rank.0 || last < rank) {
            taken.sample = Some(rank);
            let mut sample = Sample::of(seen);
            let is_recent =
                |it: &&Sample| seen.time.duration_since(it.time).abs() <= GPUS_STAND_FOR;
            if let Some(earlier) = taken.with_gpus.as_ref().filter(is_recent) {
                sample.raise_gpu(earlier.hottest_gpu, earlier.gpu_celsius);
            }
            batch.samples.push((node(), sample));
        }
        let core_slot = Some(CORES.slot(seen.time));
        if taken.core_slot != core_slot
            && let Some(cores) = CoreSample::of(seen)
        {
            taken.core_slot = core_slot;
            batch.cores.push((node(), cores));
        }
    }
}

impl Batch {
    fn len(&self) -> usize {
        let of_nodes = self.facts.len() + self.readings.len();
        self.samples.len() + self.cores.len() + self.metrics.len() + of_nodes
    }

    /// What is written is taken out.
    fn write(&mut self, history: &History) -> Result<(), HistoryError> {
        while self.len() > 0 {
            let nodes: Vec<_> = self.facts.keys().take(FACTS_IN_A_WRITE).cloned().collect();
            let read: Vec<_> = self.readings.keys().take(FACTS_IN_A_WRITE).cloned().collect();
            history.write(|| {
                history.add_samples(&self.samples)?;
                history.add_cores(&self.cores)?;
                history.add_metrics(&self.metrics)?;
                read.iter().try_for_each(|it| history.add_readings(it, &self.readings[it]))?;
                nodes.iter().try_for_each(|node| {
                    let (time, facts) = &self.facts[node];
                    history.add_facts(node, (*time, Timestamp::now()), facts)
                })
            })?;
            (self.samples, self.cores, self.metrics) = Default::default();
            nodes.iter().for_each(|node| _ = self.facts.remove(node));
            read.iter().for_each(|node| _ = self.readings.remove(node));
        }
        if self.overflowed { Err(HistoryError::Behind) } else { Ok(()) }
    }

    fn append(&mut self, later: Self) {
        self.samples.extend(later.samples);
        self.cores.extend(later.cores);
        self.metrics.extend(later.metrics);
        self.facts.extend(later.facts);
        self.readings.extend(later.readings);
        self.overflowed |= later.overflowed;
    }
}

impl Shared {
    fn save(&self) {
        let mut kept = lock(&self.history);
        let mut batch = std::mem::take(&mut lock(&self.queue).batch);
        if batch.len() == 0 {
            return;
        }
        // A folder that cannot be written is reported below.
        _ = lock(&self.folder).claim();
        // After a failure, or once the user has deleted the file, it is opened afresh.
        let open = kept.take().filter(|_| self.path.exists());
        let history = open.map_or_else(|| History::open(&self.path, &self.masker), Ok);
        let saved = history.and_then(|history| batch.write(&history).map(|()| history));
        let mut failure = lock(&self.failure);
        failure.latest = match saved {
            Ok(history) => {
                *kept = Some(history);
                None
            }
            Err(error @ HistoryError::Busy(_)) => {
                let queue = &mut lock(&self.queue).batch;
                batch.append(std::mem::take(queue));
                *queue = batch;
                Some(error.into())
            }
            Err(error) => Some(failure.gap.insert(error.into()).clone()),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_is_bounded() {
        let (mut queue, mut seen) =
            (Queue::default(), Observation::new("n".parse().unwrap(), Timestamp::MIN));
        seen.metrics = Some(Metrics::new());
        (0..=QUEUE_LIMIT).for_each(|_| queue.add(&seen));
        assert_eq!((queue.batch.len(), queue.batch.overflowed), (QUEUE_LIMIT, true));
    }
}
