//! Answering sources: list the files, read them in bulk, and read alone whatever gave trouble.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::aside::Aside;
use super::job::{self, Found, Want};
use super::link::ShellTarget;
use super::shell::{Broken, JobReply, Purpose, REPLY_LIMIT, Shell};
use crate::model::Text;
use crate::model::request::{Answer, FileEntry, Source, Unreachable, Unread};

/// Files that one process reads; far below any limit on arguments.
const FILES_PER_JOB: usize = 400;
/// The most files that one source may name.
const FILES_LIMIT: usize = 100_000;
/// After so many hung jobs, what is left of a read waits for the next one.
const HANGS_PER_READ: usize = 6;

/// A failed sensor seldom mends sooner, and each try that fails costs a round trip.
const IRREGULAR_FOR: Duration = Duration::from_secs(600);

/// What a lane keeps between reads.
#[derive(Default)]
pub struct LaneReader {
    shell: Option<Shell>,
    aside: Aside,
    /// Hashes of the requests for first lines in which some file gave none, and when.
    irregular: FxHashMap<u64, Instant>,
}

impl LaneReader {
    /// Gives whatever gave trouble another chance.
    pub fn forgive(&mut self) {
        (self.aside, self.irregular) = Default::default();
    }
}

/// One read in progress. It holds the shell, so that cancelling it leaves no half-read reply.
pub struct ReadInProgress<'a> {
    target: &'a ShellTarget,
    lane: &'a mut LaneReader,
    shell: Option<Shell>,
    patience: Duration,
    recurs: bool,
    hangs: usize,
    /// A shell from an earlier read may have died since, which says nothing about the node now.
    shell_is_old: bool,
    bytes: usize,
}

struct Job {
    script: Vec<u8>,
    /// It reads many files, so if it hangs we do not know which to blame.
    shared: bool,
}

type Outcome = Result<JobReply, Unread>;
/// Each file once, however many sources ask for it.
type Files<'s> = IndexMap<(Want, Cow<'s, [u8]>), Found, FxBuildHasher>;

/// How a source's answer is put together.
enum Recipe {
    /// Places in `Files`.
    Files(Vec<usize>),
    /// The place of its job.
    Command(usize),
    Unread(Unread),
}

impl<'a> ReadInProgress<'a> {
    pub fn new(
        target: &'a ShellTarget,
        lane: &'a mut LaneReader,
        patience: Duration,
        recurs: bool,
    ) -> Self {
        let shell = lane.shell.take();
        let shell_is_old = shell.is_some();
        Self { target, lane, shell, patience, recurs, hangs: 0, shell_is_old, bytes: 0 }
    }

    pub async fn answer(mut self, sources: &[Source]) -> Result<Vec<Answer>, Unreachable> {
        if let [Source::FirstLines(paths)] = sources
            && let Some(lines) = self.first_lines(paths).await?
        {
            self.lane.shell = self.shell.take();
            return Ok(vec![Answer::Lines(lines)]);
        }
        let listings = self.run(&listing_jobs(sources)).await?;
        let (mut files, mut commands) = (Files::default(), Vec::new());
        let mut listings = listings.into_iter().map(|outcome| job::listed(&outcome?));
        let mut recipes = Vec::with_capacity(sources.len());
        for source in sources {
            recipes.push(match source {
                Source::Command(words) => {
                    commands.push(Job { script: job::command(words), shared: false });
                    Recipe::Command(commands.len() - 1)
                }
                _ => enrol(source, &mut listings, &mut files),
            });
        }
        let mut outputs = self.read(&mut files, commands).await?;
        if self.shell_is_old || self.shell.is_none() {
            self.greet().await?;
        }
        self.lane.shell = self.shell.take();
        let answers = sources.iter().zip(recipes).map(|(source, recipe)| match recipe {
            Recipe::Files(places) => Answer::Files(entries(source, &places, &files)),
            Recipe::Unread(why) => Answer::Unread(why),
            Recipe::Command(at) => std::mem::replace(&mut outputs[at], Err(Unread::TimedOut))
                .map_or_else(Answer::Unread, |reply| Answer::Output(reply.into())),
        });
        Ok(answers.collect())
    }

    /// `None` if the files must be read with their names, to tell which one is at fault.
    async fn first_lines(&mut self, paths: &[Text]) -> Result<Option<String>, Unreachable> {
        let script = job::first_lines(paths);
        let key = FxBuildHasher.hash_one(&script);
        self.lane.irregular.retain(|_, since| since.elapsed() < IRREGULAR_FOR);
        // A file that is known to hang may be among them.
        if self.lane.irregular.contains_key(&key) || !self.lane.aside.is_empty() {
            return Ok(None);
        }
        let reply = self.run(&[Job { script, shared: true }]).await?.pop().and_then(Result::ok);
        let lines = reply.and_then(|reply| job::lines(reply, paths.len()));
        self.lane.irregular.extend(lines.is_none().then(|| (key, Instant::now())));
        Ok(lines)
    }

    /// Nothing had to be asked, yet an answer must mean that the node is there.
    async fn greet(&mut self) -> Result<(), Unreachable> {
        let shell = match self.shell.take() {
            Some(shell) => shell.exchange(job::nothing(), self.patience).await.ok(),
            None => None,
        };
        self.shell = Some(match shell {
            Some(shell) => shell,
            None => self.target.open(Purpose::Reading).await?,
        });
        Ok(())
    }

    /// Fills in the files, and returns what the commands printed.
    async fn read(
        &mut self,
        files: &mut Files<'_>,
        commands: Vec<Job>,
    ) -> Result<Vec<Outcome>, Unreachable> {
        let (mut bytes, mut hashes, mut alone) = (Vec::new(), Vec::new(), Vec::new());
        for (at, ((want, name), _)) in files.iter().enumerate().filter(|(_, f)| f.1.is_none()) {
            let suspect = self.lane.aside.suspects(|| want.script([&**name]));
            match want {
                _ if suspect || !want.can_share_job(name) => alone.push(at),
                Want::Hash => hashes.push(at),
                _ => bytes.push(at),
            }
        }
        let groups: Vec<_> =
            bytes.chunks(FILES_PER_JOB).chain(hashes.chunks(FILES_PER_JOB)).collect();
        let jobs = groups.iter().map(|group| file_job(files, group)).chain(commands);
        let mut outcomes = self.run(&jobs.collect::<Vec<_>>()).await?;
        let outputs = outcomes.split_off(groups.len());
        for (group, outcome) in groups.into_iter().zip(outcomes) {
            let (want, names) = named(files, group);
            match (outcome.ok().and_then(|reply| want.many(&names, &reply)), group) {
                (Some(found), _) => group.iter().zip(found).for_each(|(&at, f)| files[at] = f),
                (None, _) => alone.extend(group),
            }
        }
        // A chip that hangs does so on all its files, and must not use up the hangs of a read
        // before the others are tried. So one file of each folder goes ahead: the last, as the
        // first may be the chip's name, which the driver answers without asking the chip.
        let mut folders = FxHashSet::default();
        let (scouts, mut rest): (Vec<_>, Vec<_>) =
            alone.iter().rev().partition(|&&at| folders.insert(folder(files, at)));
        self.read_singly(files, &scouts).await?;
        let hung = scouts.iter().filter(|&&at| files[at] == Some(Err(Unread::TimedOut)));
        let hung: FxHashSet<_> = hung.map(|&at| folder(files, at)).collect();
        rest.sort_by_cached_key(|&at| (hung.contains(&folder(files, at)), at));
        self.read_singly(files, &rest).await?;
        Ok(outputs)
    }

    async fn read_singly(
        &mut self,
        files: &mut Files<'_>,
        places: &[usize],
    ) -> Result<(), Unreachable> {
        let jobs: Vec<_> = places.iter().map(|&at| file_job(files, &[at])).collect();
        for (&at, outcome) in places.iter().zip(self.run(&jobs).await?) {
            let (want, names) = named(files, &[at]);
            files[at] = outcome.map_or_else(|why| Some(Err(why)), |r| want.one(names[0], &r));
        }
        Ok(())
    }

    /// One outcome for each job. A job that hangs costs its shell, and the rest go to a new one.
    async fn run(&mut self, jobs: &[Job]) -> Result<Vec<Outcome>, Unreachable> {
        let now = Instant::now();
        let held: Vec<_> = jobs.iter().map(|job| self.lane.aside.holds(&job.script, now)).collect();
        let due = jobs.iter().zip(&held).filter(|(_, held)| held.is_none());
        let due: Vec<_> = due.map(|(job, _)| job).collect();
        let mut replies = Vec::with_capacity(due.len());
        while replies.len() < due.len() && self.hangs < HANGS_PER_READ {
            let mut shell = match self.shell.take() {
                Some(shell) => shell,
                None => self.target.open(Purpose::Reading).await?,
            };
            let waiting = &due[replies.len()..];
            let script = waiting.iter().map(|job| &*job.script).collect::<Vec<_>>().concat();
            let broken = match shell.ask(script, self.recurs, self.patience).await {
                Ok(()) => self.collect(&mut shell, waiting, &mut replies).await.err(),
                Err(_) if std::mem::take(&mut self.shell_is_old) => continue,
                Err(broken) => return Err(broken.into()),
            };
            let why = match (broken, std::mem::take(&mut self.shell_is_old)) {
                (None, _) => {
                    self.shell = Some(shell);
                    break;
                }
                (Some(Broken::Closed), true) => continue,
                (Some(Broken::Closed), false) => return Err(Broken::Closed.into()),
                (Some(Broken::Stalled), _) => Unread::TimedOut,
                (Some(Broken::Flooded), _) => Unread::TooLarge,
            };
            drop(shell);
            // Only a node that opens another shell shows that the job was at fault.
            self.shell = Some(self.target.open(Purpose::Reading).await?);
            self.hangs += 1;
            self.lane.aside.count_abandoned_shell(Instant::now());
            let culprit = due[replies.len()];
            if !culprit.shared {
                self.lane.aside.set(&culprit.script, why.clone(), Instant::now());
            }
            replies.push(Err(why));
        }
        let mut replies = replies.into_iter();
        let outcome = |held: Option<Unread>| held.map(Err).or_else(|| replies.next());
        Ok(held.into_iter().map(outcome).map(|o| o.unwrap_or(Err(Unread::TimedOut))).collect())
    }

    async fn collect(
        &mut self,
        shell: &mut Shell,
        jobs: &[&Job],
        replies: &mut Vec<Outcome>,
    ) -> Result<(), Broken> {
        for job in jobs {
            let reply = shell.reply(self.patience).await?;
            self.lane.aside.acquit(&job.script);
            let size = reply.output.len() + reply.errors.len();
            let fits = self.bytes + size <= 4 * REPLY_LIMIT;
            self.bytes += if fits { size } else { 0 };
            replies.push(if fits { Ok(reply) } else { Err(Unread::TooLarge) });
        }
        Ok(())
    }
}

/// In the order in which `enrol` takes their results.
fn listing_jobs(sources: &[Source]) -> Vec<Job> {
    let mut scripts = Vec::new();
    for source in sources {
        match source {
            Source::Files(paths)
            | Source::FirstLines(paths)
            | Source::Contents(paths)
            | Source::Hashes(paths)
            | Source::Paths(paths) => {
                let patterns = paths.iter().filter(|path| job::is_pattern(path));
                scripts.extend(patterns.map(|pattern| job::expand(pattern)));
            }
            Source::Tree { root, skip } => scripts.push(job::walk(root, skip)),
            Source::Command(_) => {}
        }
    }
    scripts.into_iter().map(|script| Job { script, shared: false }).collect()
}

/// Adds a source's files to those that are to be read.
fn enrol<'s>(
    source: &'s Source,
    listings: &mut impl Iterator<Item = Result<Vec<Vec<u8>>, Unread>>,
    files: &mut Files<'s>,
) -> Recipe {
    let mut listing = || match listings.next().unwrap_or(Ok(Vec::new())) {
        Ok(names) if names.len() > FILES_LIMIT => Err(Unread::TooLarge),
        names => names,
    };
    let mut add = |want, name, found| files.insert_full((want, name), found).0;
    let (want, paths) = match source {
        Source::Files(paths) | Source::FirstLines(paths) | Source::Contents(paths) => {
            (Want::Bytes, paths)
        }
        Source::Hashes(paths) => (Want::Hash, paths),
        Source::Paths(paths) => (Want::Path, paths),
        Source::Tree { .. } | Source::Command(_) => {
            return listing().map_or_else(Recipe::Unread, |names| {
                Recipe::Files(names.into_iter().map(|n| add(Want::Bytes, n.into(), None)).collect())
            });
        }
    };
    let mut places = Vec::with_capacity(paths.len());
    for path in paths {
        match job::is_pattern(path).then(&mut listing) {
            Some(Ok(names)) => places.extend(names.into_iter().map(|n| add(want, n.into(), None))),
            Some(Err(why)) => places.push(add(want, path.as_bytes().into(), Some(Err(why)))),
            None => places.push(add(want, path.as_bytes().into(), None)),
        }
    }
    Recipe::Files(places)
}

/// A group's files, of which the same is wanted.
fn named<'f>(files: &'f Files, group: &[usize]) -> (Want, Vec<&'f [u8]>) {
    let keys = group.iter().filter_map(|&at| Some(files.get_index(at)?.0));
    let want = keys.clone().next().map_or(Want::Bytes, |key| key.0);
    (want, keys.map(|key| &*key.1).collect())
}

fn folder(files: &Files, at: usize) -> Vec<u8> {
    let name = named(files, &[at]).1[0];
    name[..memchr::memrchr(b'/', name).unwrap_or(0)].to_vec()
}

fn file_job(files: &Files, group: &[usize]) -> Job {
    let (want, names) = named(files, group);
    Job { script: want.script(names), shared: group.len() > 1 }
}

fn entries(source: &Source, places: &[usize], files: &Files) -> Vec<FileEntry> {
    let text = |bytes: &[u8]| match source {
        Source::Contents(_) => String::from_utf8(bytes.to_vec())
            .map_err(|_| Unread::Failed("not UTF-8 text".to_owned())),
        Source::Files(_) | Source::FirstLines(_) | Source::Tree { .. } => {
            Ok(lossy(bytes.strip_suffix(b"\n").unwrap_or(bytes)))
        }
        _ => Ok(lossy(bytes)),
    };
    let mut seen = vec![false; files.len()];
    let mut entries = Vec::with_capacity(places.len());
    for &at in places.iter().filter(|&&at| !std::mem::replace(&mut seen[at], true)) {
        if let Some(((_, name), Some(found))) = files.get_index(at) {
            let text = found.as_deref().map_err(Unread::clone).and_then(text);
            entries.push(FileEntry { path: lossy(name), text });
        }
    }
    entries
}

fn lossy(bytes: &[u8]) -> String {
    // The strict check is several times faster, and nearly always passes.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), str::to_owned)
}
