//! A run's journal: JSON Lines, of which the first holds the plan. It is only ever added to.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::run::{JournalEntry, JournalEvent, Run};
use crate::model::file::private_draft;
use crate::model::{Diagnostic, TextFile, lock};
use crate::plan::{Plan, check_version};

const FORMAT: &str = "journal";
const VERSION: u64 = 1;

/// Why a run's journal cannot be read or added to. Nothing is written to a node without one.
#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("cannot use the journal {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Wrong(#[from] Diagnostic),
    #[error("the journal {path} is damaged at line {line}: {cause}")]
    Damaged { path: PathBuf, line: usize, cause: String },
    #[error("run {0} is being carried out by another Kilter; wait for it, or stop it there")]
    Busy(String),
    #[error("run {0} has moved on since this preview; preview it again")]
    Outdated(String),
    #[error("run {0} was cut off before it started, and changed nothing; apply its plan again")]
    NeverStarted(String),
}

pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> JournalError {
    move |cause| JournalError::Io { path: path.to_owned(), cause }
}

#[derive(Serialize, Deserialize)]
struct Head {
    kilter: String,
    version: u64,
    run: String,
    plan: Arc<Plan>,
}

/// Where a run's journal is, in its cluster's state folder.
pub fn path(state: &Path, run: &str) -> PathBuf {
    state.join("runs").join(format!("{run}.jsonl"))
}

/// The order of a journal's last whole entry, from its end alone.
pub(super) fn last_order(path: &Path) -> Option<Timestamp> {
    let file = File::open(path).ok()?;
    let (length, mut size) = (file.metadata().ok()?.len(), 1024);
    loop {
        let mut end = vec![0; length.min(size) as usize];
        file.read_exact_at(&mut end, length.saturating_sub(size)).ok()?;
        let mut breaks = memchr::memrchr_iter(b'\n', &end);
        if let Some((to, from)) = breaks.next().zip(breaks.next()) {
            let entry: JournalEntry = serde_json::from_slice(&end[from..to]).ok()?;
            return entry.order.or(Some(entry.time));
        }
        size = (size < length).then_some(16 * size)?;
    }
}

/// Whether a run is being carried out now.
pub fn is_running(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| is_held(&file))
}

/// Whether some process holds a journal open for writing. The kernel lets go when it dies.
fn is_held(file: &File) -> bool {
    file.try_lock_shared().and_then(|()| file.unlock().map_err(TryLockError::Error)).is_err()
}

pub fn read(path: &Path) -> Result<Run, JournalError> {
    let file = File::open(path).map_err(at(path))?;
    let running = is_held(&file);
    let (mut run, _) = parse(path, &file)?;
    (run.running, run.state) = (running, path.ancestors().nth(2).map(Path::to_owned));
    run.locked = super::lock::read_list(path);
    Ok(run)
}

/// Reads a run to resume or undo it, which nobody else may be doing.
pub fn reopen(path: &Path) -> Result<Run, JournalError> {
    let run = read(path)?;
    match (run.running, run.passes.is_empty()) {
        (true, _) => Err(JournalError::Busy(run.id)),
        (_, true) => Err(JournalError::NeverStarted(run.id)),
        _ => Ok(run),
    }
}

/// The run, and the length of its whole lines. A last line that a crash cut short was never acted on.
fn parse(path: &Path, mut file: &File) -> Result<(Run, u64), JournalError> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(at(path))?;
    bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |last| last + 1));
    let damaged =
        |line, cause: String| JournalError::Damaged { path: path.to_owned(), line, cause };
    let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
    let head = String::from_utf8_lossy(lines.next().unwrap_or_default());
    let head = TextFile::new(path.display().to_string(), head);
    check_version(&head, FORMAT, VERSION)?;
    let Head { run, plan, .. } = head.json()?;
    plan.check().map_err(|fault| damaged(1, fault.to_string()))?;
    if run.is_empty() || !run.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(damaged(1, format!("{run:?} is not the name of a run")));
    }
    let mut run = Run::new(run, plan);
    for (line, number) in lines.zip(2..) {
        let entry =
            serde_json::from_slice(line).map_err(|error| damaged(number, error.to_string()))?;
        run.note(entry).ok_or_else(|| damaged(number, "it does not fit the plan".to_owned()))?;
    }
    Ok((run, bytes.len() as u64))
}

fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

/// An entry that comes after `latest` whatever the clock says, and becomes the latest.
fn entry(latest: &mut Timestamp, event: JournalEvent) -> JournalEntry {
    let time = Timestamp::now();
    *latest = time.max(latest.checked_add(SignedDuration::from_nanos(1)).unwrap_or(*latest));
    JournalEntry { time, order: (*latest != time).then_some(*latest), boot: None, event }
}

/// A journal that this process alone is writing.
pub(super) struct Journal {
    path: PathBuf,
    file: Arc<File>,
    run: Mutex<Run>,
    latest: Mutex<Timestamp>,
    /// After a failed write the file may end in half a line, and nothing may follow that.
    failed: Mutex<Option<io::ErrorKind>>,
}

impl Journal {
    /// Adds `opened` to the journal of a new run, or of one which is still as `run` shows it. Its
    /// entries will come after `latest`, the order of the latest on record.
    pub async fn open(
        state: &Path,
        run: &Run,
        opened: JournalEvent,
        mut latest: Timestamp,
    ) -> Result<Self, JournalError> {
        let path = path(state, &run.id);
        let is_new = run.entries == 0 && !path.exists();
        if is_new {
            create(&path, run, &entry(&mut latest, opened.clone())).map_err(at(&path))?;
        }
        let file = OpenOptions::new().read(true).append(true).open(&path).map_err(at(&path))?;
        // A reader holds the lock for an instant, to see whether it is held.
        let mut tries = 0;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(cause) => return Err(at(&path)(cause)),
                _ if tries == 20 => return Err(JournalError::Busy(run.id.clone())),
                _ => tokio::time::sleep(Duration::from_millis(25)).await,
            }
            tries += 1;
        }
        let (mut on_disk, length) = parse(&path, &file)?;
        if on_disk.entries != run.entries + usize::from(is_new) {
            return Err(JournalError::Outdated(run.id.clone()));
        }
        on_disk.rechecked.clone_from(&run.rechecked);
        file.set_len(length).map_err(at(&path))?;
        let (file, run, latest) = (Arc::new(file), Mutex::new(on_disk), Mutex::new(latest));
        let journal = Self { path, file, run, latest, failed: Mutex::new(None) };
        if !is_new {
            journal.add(opened)?;
            journal.sync().await?;
        }
        Ok(journal)
    }

    /// Ends an apply, a resume or an undo.
    pub async fn close(&self, stopped: Option<String>) -> Result<(), JournalError> {
        self.add(JournalEvent::Closed { stopped })?;
        self.sync().await?;
        let length = self.file.metadata().map_err(at(&self.path))?.len();
        super::index::summarize(&self.path, length, &self.run());
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn run(&self) -> MutexGuard<'_, Run> {
        lock(&self.run)
    }

    /// Adds an entry, which outlives this process at once, and this machine after `sync`.
    pub fn add(&self, event: JournalEvent) -> Result<(), JournalError> {
        self.add_in_boot(event, None)
    }

    pub fn add_in_boot(
        &self,
        event: JournalEvent,
        boot: Option<String>,
    ) -> Result<(), JournalError> {
        let mut failed = lock(&self.failed);
        let entry = JournalEntry { boot, ..entry(&mut lock(&self.latest), event) };
        let written = match *failed {
            Some(kind) => Err(kind.into()),
            None => line(&entry).and_then(|line| (&*self.file).write_all(&line)),
        };
        written.inspect_err(|error| *failed = Some(error.kind())).map_err(at(&self.path))?;
        self.run().note(entry);
        Ok(())
    }

    pub async fn sync(&self) -> Result<(), JournalError> {
        let file = self.file.clone();
        let synced = tokio::task::spawn_blocking(move || file.sync_data()).await;
        synced.unwrap_or_else(|error| Err(error.into())).map_err(at(&self.path))
    }
}

/// The file appears with its plan and what was confirmed of it, or not at all.
fn create(path: &Path, run: &Run, opened: &JournalEntry) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    let head = Head {
        kilter: FORMAT.into(),
        version: VERSION,
        run: run.id.clone(),
        plan: run.plan.clone(),
    };
    let mut draft = private_draft(folder)?;
    draft.write_all(&line(&head)?)?;
    draft.write_all(&line(opened)?)?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    let folder = folder.canonicalize()?;
    folder.ancestors().take(missing + 1).try_for_each(|folder| File::open(folder)?.sync_all())
}
