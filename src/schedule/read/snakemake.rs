//! Snakemake's jobs as tasks. Each task has Snakemake run that one job, as its own executors do.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Source, UNKNOWN_WORK};
use crate::model::TextFile;
use crate::model::text::{clipped, inert, sha256};
use crate::schedule::workflow::{Edge, Task, Workflow};

/// How long a file may take to show on another node, in seconds.
const LATENCY: &str = "60";
/// Of the inputs that a job waits to see.
const AWAITED_LIMIT: usize = 200;
const NAME_LIMIT: usize = 100;

/// How Snakemake is run, both to list the jobs and to do each.
pub struct SnakemakeCall {
    pub file: String,
    /// The same in every job, since a rule's threads may be worked out from it.
    pub cores: u32,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
}

/// Why Snakemake's jobs cannot be scheduled.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SnakemakeError(String);

#[derive(Deserialize)]
struct Listing {
    program: String,
    jobs: Vec<ListedJob>,
    /// The files that Snakemake would delete once they have been used.
    temporary: Vec<String>,
    has_checkpoints: bool,
}

#[derive(Deserialize)]
struct ListedJob {
    rule: String,
    wildcards: BTreeMap<String, String>,
    inputs: Vec<String>,
    outputs: Vec<String>,
    threads: u32,
    resources: BTreeMap<String, Value>,
    after: Vec<usize>,
    obstacle: Option<String>,
}

fn line<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String, SnakemakeError> {
    shlex::try_join(words).map_err(|_| SnakemakeError("a name holds a NUL character".into()))
}

impl ListedJob {
    fn wildcards(&self) -> String {
        Vec::from_iter(self.wildcards.iter().map(|(name, it)| format!("{name}={it}"))).join(",")
    }

    /// It is the same in each run, so that times can be learned and a run can be taken up.
    fn name(&self) -> String {
        let whole = match self.wildcards.is_empty() {
            true => self.rule.clone(),
            false => format!("{}[{}]", self.rule, self.wildcards()),
        };
        match clipped(&inert(&whole), NAME_LIMIT) {
            shown if shown == whole => whole,
            shown => format!("{shown}#{}", &sha256(whole.as_bytes())[..8]),
        }
    }

    /// The first of these resources that it has. Zero stands for none.
    fn amount(&self, names: &[&str]) -> Result<Option<u64>, SnakemakeError> {
        let found = names.iter().find_map(|name| self.resources.get_key_value(*name));
        let Some((name, value)) = found else { return Ok(None) };
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        let number = number.filter(|it| (0.0..=u32::MAX.into()).contains(it)).ok_or_else(|| {
            SnakemakeError(format!("rule {} has {name}={value}; give a number", self.rule))
        })?;
        Ok(Some(number.ceil() as u64).filter(|&it| it > 0))
    }

    fn word(&self, name: &str) -> Option<&str> {
        self.resources.get(name)?.as_str().map(|it| it.trim_matches(['\'', '"']))
    }

    fn refuse_obstacle(&self) -> Result<(), SnakemakeError> {
        let constraint = self.word("constraint").unwrap_or_default();
        let why = match self.obstacle.as_deref() {
            Some("checkpoint" | "dynamic") => {
                "decides which jobs follow it, so they cannot be planned yet. Run the workflow \
                 as far as that with snakemake --until, and then schedule the rest"
            }
            Some(_) => "passes its output on through a pipe or a service; have it write a file",
            None if self.resources.contains_key("mpi") || self.amount(&["nodes"])? > Some(1) => {
                "runs on several nodes, and a task has one"
            }
            None if constraint.contains(['|', '[', '(', '*']) => {
                "has a constraint that is more than a list of features"
            }
            None => return Ok(()),
        };
        Err(SnakemakeError(format!("rule {} {why}", self.rule)))
    }
}

impl SnakemakeCall {
    pub fn common_arguments(&self) -> Vec<String> {
        let own = ["--snakefile".into(), self.file.clone(), format!("--cores={}", self.cores)];
        // The last ends any list of values that the user's have begun.
        own.into_iter().chain(self.arguments.clone()).chain(["--nocolor".into()]).collect()
    }

    fn command(&self, listing: &Listing, job: &ListedJob) -> Result<String, SnakemakeError> {
        let settings = self.environment.iter().map(|(name, value)| format!("{name}={value}"));
        let mut words = Vec::from_iter(["env".into()].into_iter().chain(settings));
        words.push(listing.program.clone());
        words.extend(self.common_arguments());
        let mut add = |more: &[&str]| words.extend(more.iter().map(|&it| it.to_owned()));
        // Other jobs work in the same folder, and may still need this one's temporary files.
        add(&["--force", "--nolock", "--notemp", "--no-hooks", "--ignore-incomplete"]);
        add(&["--force-use-threads", "--scheduler=greedy", "--max-inventory-time=0"]);
        add(&["--latency-wait", LATENCY]);
        if !job.inputs.is_empty() {
            add(&["--wait-for-files"]);
            job.inputs.iter().take(AWAITED_LIMIT).for_each(|input| add(&[input]));
        }
        // The jobs after a finished checkpoint cannot be found without its rule.
        if !listing.has_checkpoints {
            add(&["--allowed-rules", &job.rule]);
        }
        match job.outputs.first().filter(|_| job.wildcards.values().any(|it| it.contains(','))) {
            // Snakemake has no way to quote a comma in a wildcard.
            Some(output) => add(&["--", output]),
            None => add(&["--target-jobs", &format!("{}:{}", job.rule, job.wildcards())]),
        }
        line(words.iter().map(String::as_str))
    }

    fn task(&self, listing: &Listing, job: &ListedJob) -> Result<Task, SnakemakeError> {
        job.refuse_obstacle()?;
        let minutes = job.amount(&["runtime"])?;
        let cpus = job.amount(&["cpus_per_task"])?.unwrap_or(job.threads.max(1).into());
        let features = job.word("constraint").into_iter().flat_map(|it| it.split(['&', ',']));
        Ok(Task {
            name: job.name(),
            work: minutes.map_or(UNKNOWN_WORK, |minutes| minutes as f64 * 60.0),
            command: Some(self.command(listing, job)?),
            cpus: Some(cpus as u32),
            memory_mb: (job.amount(&["mem_mb"])?)
                .or(job.amount(&["mem_mb_per_cpu"])?.map(|each| each * cpus)),
            gpus: job.amount(&["gpu", "gpus", "nvidia_gpu"])?.map(|gpus| gpus as u32),
            limit_minutes: minutes.map(|minutes| minutes as u32),
            partition: job.word("slurm_partition").map(String::from),
            features: features.filter(|it| !it.is_empty()).map(String::from).collect(),
            ..Task::default()
        })
    }

    /// `listing` is what `ops/snakemake/jobs.py` printed.
    pub fn workflow(&self, listing: &str) -> Result<Workflow, SnakemakeError> {
        let garbled = |why: String| SnakemakeError(format!("cannot read Snakemake's jobs: {why}"));
        let mut listing: Listing =
            serde_json::from_str(listing).map_err(|it| garbled(it.to_string()))?;
        if listing.jobs.is_empty() {
            let file = &self.file;
            return Err(SnakemakeError(format!(
                "{file} has nothing to run: its outputs are up to date"
            )));
        }
        // Snakemake's own order changes from run to run.
        let mut jobs = Vec::from_iter(std::mem::take(&mut listing.jobs).into_iter().enumerate());
        jobs.sort_by_cached_key(|(_, job)| job.name());
        let places: BTreeMap<_, _> = jobs.iter().map(|(listed, _)| *listed).zip(0..).collect();
        let (mut tasks, mut edges) = (Vec::new(), Vec::new());
        for (to, (_, job)) in jobs.iter().enumerate() {
            tasks.push(self.task(&listing, job)?);
            for parent in &job.after {
                let from =
                    *places.get(parent).ok_or_else(|| garbled(format!("no job {parent}")))?;
                edges.push(Edge { from, to, data: 0.0 });
            }
        }
        if !listing.temporary.is_empty() {
            let mut is_last = vec![true; tasks.len()];
            edges.iter().for_each(|edge| is_last[edge.from] = false);
            let (lasts, to) = ((0..tasks.len()).filter(|&at| is_last[at]), tasks.len());
            edges.extend(lasts.map(|from| Edge { from, to, data: 0.0 }));
            let remove = |files: &[String]| {
                line(["rm", "-rf", "--"].into_iter().chain(files.iter().map(String::as_str)))
            };
            let lines: Result<Vec<_>, _> = listing.temporary.chunks(100).map(remove).collect();
            let (name, command) = ("remove temporary files".into(), Some(lines?.join("\n")));
            tasks.push(Task { name, work: 1.0, command, ..Task::default() });
        }
        edges.sort_by_key(|edge| (edge.from, edge.to));
        let workflow = Workflow { tasks, edges, ..Workflow::default() };
        let checked = Source(&TextFile::new(&self.file, "")).check(&workflow);
        checked.map(|()| workflow).map_err(|mistake| SnakemakeError(mistake.to_string()))
    }
}
