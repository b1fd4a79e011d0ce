//! A simulated node: it answers reads from its files, and changes really change them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use glob::Pattern;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::faults::{self, PlantedFault};
use super::files::{self, Gauge, Image, SimulatedFile};
use super::hardware::{ENERGY_RANGE, SOCKETS};
use super::heat::Warmth;
use super::layout::{DemoMachine, chance};
use super::{health, heat, load, programs, shell};
use crate::model::change::{Change, Outcome, reads_as};
use crate::model::request::{Answer, FileEntry, Output, Source, Unreachable};
use crate::model::text::sha256;
use crate::model::{Text, lock};
use crate::transport::{
    CommandEnding, CommandOutcome, Invocation, Lane, Link, Permit, RemoteCommand, StopSignal,
    WriteError,
};

/// In seconds since 1970.
pub const BOOTED: f64 = 1.7e9;

/// Files that differ from the image. `None` is one that was removed.
type Overlay = BTreeMap<String, Option<String>>;

#[derive(Serialize, Deserialize)]
struct Written {
    version: u32,
    files: Overlay,
}

/// The link to one simulated machine.
pub struct DemoNode {
    machine: Arc<DemoMachine>,
    image: Arc<Image>,
    /// Holds what plans have written.
    disk: PathBuf,
    ticks: Mutex<CpuTicks>,
    /// When each socket's energy was last read, and its microjoules.
    energy: Mutex<[(Timestamp, u64); SOCKETS]>,
}

/// What /proc/stat showed when it was last read.
struct CpuTicks {
    since: Timestamp,
    busy: f64,
    idle: f64,
}

/// A node at one instant.
struct Moment<'a> {
    node: &'a DemoNode,
    now: Timestamp,
    warmth: Warmth,
    own: Overlay,
}

impl DemoNode {
    pub fn new(machine: Arc<DemoMachine>, image: Arc<Image>, disk: PathBuf) -> Self {
        let now = Timestamp::now();
        let (ticks, energy) =
            (CpuTicks { since: now, busy: 1e6, idle: 1e6 }.into(), [(now, 0); SOCKETS].into());
        Self { machine, image, disk, ticks, energy }
    }

    fn written(&self) -> io::Result<Overlay> {
        match std::fs::read(&self.disk) {
            Ok(bytes) => match serde_json::from_slice(&bytes)? {
                Written { version: 1, files } => Ok(files),
                _ => Err(io::Error::other("it is from a newer Kilter")),
            },
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Overlay::new()),
            Err(error) => Err(error),
        }
    }

    fn write(&self, path: &str, text: Option<String>) -> io::Result<()> {
        let mut files = self.written()?;
        files.insert(path.to_owned(), text);
        let folder = self.disk.parent().unwrap_or(&self.disk);
        crate::model::file::private_folder(folder)?;
        crate::model::file::replace_input(
            &self.disk,
            0o600,
            &serde_json::to_vec(&Written { version: 1, files })?,
        )
    }

    /// Takes a little time, as a network would, so that progress can be watched.
    async fn reach(&self, milliseconds: f64) -> Result<Moment<'_>, Unreachable> {
        let delay = milliseconds * (0.5 + chance(("delay", self.machine.place)));
        tokio::time::sleep(Duration::from_secs_f64(delay / 1e3)).await;
        let unreachable = |reason, advice| Unreachable { reason, advice, needs_user: false };
        if self.machine.has(PlantedFault::Down) {
            return Err(unreachable(
                "no route to host".into(),
                "check its power and its cable".into(),
            ));
        }
        let written = self.written().map_err(|error| {
            unreachable(
                format!("its simulated disk is unreadable: {error}"),
                format!("delete {}", self.disk.display()),
            )
        })?;
        let now = Timestamp::now();
        let planted =
            faults::files(&self.machine).into_iter().chain(health::files(&self.machine, now));
        let planted = planted.map(|(path, text)| (path, Some(text)));
        let warmth = Warmth::at(&self.machine, now);
        Ok(Moment { node: self, now, warmth, own: planted.chain(written).collect() })
    }
}

impl Moment<'_> {
    fn text(&self, path: &str) -> Option<String> {
        match (self.own.get(path), self.node.image.get(path)) {
            (Some(own), _) => own.clone(),
            (None, Some(SimulatedFile::Text(text))) => Some(text.clone()),
            (None, Some(SimulatedFile::Gauge(gauge))) => Some(self.gauge(*gauge) + "\n"),
            (None, None) => None,
        }
    }

    fn gauge(&self, gauge: Gauge) -> String {
        let machine = &*self.node.machine;
        let cpus = machine.model.cpus() as f64;
        let throttled = |socket: usize| self.warmth.packages[socket] > heat::THROTTLES_AT;
        match gauge {
            Gauge::Heat { socket, part } => {
                let package = self.warmth.packages[socket];
                format!(
                    "{:.0}000",
                    part.map_or(package, |part| heat::part(machine, package, socket, part))
                )
            }
            Gauge::Inlet => format!("{:.0}000", self.warmth.inlet),
            Gauge::Energy(socket) => {
                let (since, count) = &mut lock(&self.node.energy)[socket];
                let seconds = self.now.duration_since(*since).as_secs_f64();
                let used = (self.warmth.package_watts[socket] * seconds * 1e6) as u64;
                (*since, *count) = (self.now.max(*since), (*count + used) % ENERGY_RANGE);
                count.to_string()
            }
            Gauge::Watts(socket) => {
                let watts = socket.map_or(self.warmth.watts, |it| self.warmth.package_watts[it]);
                format!("{watts:.0}000000")
            }
            Gauge::Uptime => format!("{:.2} 0.00", self.now.as_duration().as_secs_f64() - BOOTED),
            Gauge::Fan(fan) => format!("{:.0}", self.warmth.fans[fan]),
            Gauge::Frequency(socket) => {
                if throttled(socket) { "2100000" } else { "3300000" }.to_owned()
            }
            Gauge::Throttles(socket) => {
                if throttled(socket) { self.now.as_second() % 86_400 } else { 0 }.to_string()
            }
            Gauge::LoadAverage => {
                format!("{0:.2} {0:.2} {0:.2} 1/512 4242", cpus * load::share(machine, self.now))
            }
            Gauge::Ticks => {
                let CpuTicks { since, busy, idle } = &mut *lock(&self.node.ticks);
                let ticks = 100.0 * cpus * self.now.duration_since(*since).as_secs_f64().max(0.0);
                let share = load::share(machine, self.now);
                (*since, *busy, *idle) =
                    (self.now, *busy + ticks * share, *idle + ticks * (1.0 - share));
                let each = |cpu| {
                    format!("cpu{cpu} {:.0} 0 0 {:.0} 0 0 0 0 0 0\n", *busy / cpus, *idle / cpus)
                };
                let each: String = (0..machine.model.cpus()).map(each).collect();
                format!("cpu  {busy:.0} 0 0 {idle:.0} 0 0 0 0 0 0\n{each}btime {BOOTED}")
            }
        }
    }

    fn expand(&self, patterns: &[Text]) -> BTreeSet<String> {
        let mut paths = BTreeSet::new();
        for pattern in patterns {
            paths.extend(self.node.image.matching(pattern).iter().cloned());
            paths.extend(files::matching(pattern, self.own.keys()));
        }
        paths.retain(|path| self.own.get(path) != Some(&None));
        paths
    }

    fn answer(&self, source: &Source) -> Answer {
        let entries = |paths: BTreeSet<String>, show: fn(String) -> String| {
            let entry = |path: String| Some(FileEntry { text: Ok(show(self.text(&path)?)), path });
            Answer::Files(paths.into_iter().filter_map(entry).collect())
        };
        let value = |text: String| text.strip_suffix('\n').unwrap_or(&text).to_owned();
        match source {
            Source::Files(patterns) => entries(self.expand(patterns), value),
            Source::FirstLines(paths) => {
                let line = |path: &Text| Some(format!("{}\n", self.text(path)?.lines().next()?));
                let lines = paths.iter().map(line).collect::<Option<_>>();
                lines.map_or_else(|| entries(self.expand(paths), value), Answer::Lines)
            }
            Source::Contents(patterns) => entries(self.expand(patterns), |text| text),
            Source::Hashes(patterns) => {
                entries(self.expand(patterns), |text| sha256(text.as_bytes()))
            }
            Source::Tree { root, skip } => {
                let skip: Vec<_> =
                    skip.iter().filter_map(|pattern| Pattern::new(pattern).ok()).collect();
                let wanted = |path: &&String| {
                    !path.split('/').any(|name| skip.iter().any(|skip| skip.matches(name)))
                };
                let own = self.own.keys().filter(|path| path.starts_with(&**root));
                entries(
                    self.node.image.under(root).chain(own).filter(wanted).cloned().collect(),
                    value,
                )
            }
            Source::Paths(patterns) => Answer::Files(
                self.expand(patterns)
                    .into_iter()
                    .map(|path| FileEntry { text: Ok(path.clone()), path })
                    .collect(),
            ),
            Source::Command(words) => {
                Answer::Output(programs::run(&self.node.machine, words, self.now))
            }
        }
    }

    fn change(&self, change: &Change) -> Outcome {
        let (path, text) = match change {
            Change::SetValue { path, from, to } => match self.text(path) {
                Some(text) if reads_as(&text, from) => (path, Some(set_to(&text, to))),
                found => return Outcome::Moved { found: found.unwrap_or_default() },
            },
            Change::ReplaceFile { path, from, to } if self.text(path) == *from => {
                (path, to.clone())
            }
            Change::ReplaceFile { .. } => {
                return Outcome::Moved { found: "other contents".to_owned() };
            }
            Change::Lock { .. } | Change::Unlock { .. } => return Outcome::Done,
        };
        self.node
            .write(path, text)
            .map_or_else(|error| Outcome::Failed { reason: error.to_string() }, |()| Outcome::Done)
    }
}

/// What a kernel file shows once `value` has been written to it.
fn set_to(text: &str, value: &str) -> String {
    if !text.contains('[') {
        return format!("{value}\n");
    }
    let choices = text.split_whitespace().map(|choice| choice.trim_matches(['[', ']']));
    let choices: Vec<_> = choices
        .map(|choice| if choice == value { format!("[{choice}]") } else { choice.to_owned() })
        .collect();
    choices.join(" ") + "\n"
}

impl Link for DemoNode {
    fn address(&self) -> BoxFuture<'_, Result<String, Unreachable>> {
        Box::pin(async { Ok(format!("simulated {}", self.machine.name)) })
    }

    fn read<'a>(
        &'a self,
        _: Lane,
        sources: &'a [Source],
    ) -> BoxFuture<'a, Result<Vec<Answer>, Unreachable>> {
        Box::pin(async move {
            let moment = self.reach(5.0).await?;
            Ok(sources.iter().map(|source| moment.answer(source)).collect())
        })
    }

    fn run(&self, _: Permit, run: Invocation) -> BoxFuture<'_, Result<Output, WriteError>> {
        Box::pin(async move {
            let moment = self.reach(100.0).await.map_err(WriteError::NotSent)?;
            let words: Vec<Text> = run.words.into_iter().map(Text::from).collect();
            Ok(programs::run(&self.machine, &words, moment.now))
        })
    }

    fn exec<'a>(
        &'a self,
        _: Permit,
        command: &'a RemoteCommand,
        _: StopSignal,
    ) -> BoxFuture<'a, CommandOutcome> {
        Box::pin(async move {
            let moment = match self.reach(100.0).await {
                Ok(moment) => moment,
                Err(why) => return CommandEnding::NotRun(why.reason).into(),
            };
            let program = |name: &str| programs::run(&self.machine, &[name.into()], moment.now);
            let Output { status, stdout, stderr } =
                shell::run(&command.text, |path| moment.text(path), program);
            let outcome = CommandEnding::Exited(status).into();
            CommandOutcome { stdout: stdout.into(), stderr, ..outcome }.within(command.most_bytes)
        })
    }

    fn change<'a>(
        &'a self,
        _: Permit,
        change: &'a Change,
    ) -> BoxFuture<'a, Result<Outcome, WriteError>> {
        Box::pin(
            async move { Ok(self.reach(100.0).await.map_err(WriteError::NotSent)?.change(change)) },
        )
    }
}
