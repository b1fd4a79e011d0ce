//! Where jobs should go so that heat is even, and the plans that put them there.

use crate::cluster::{Cluster, compute};
use crate::model::{Control, TextFile, nodeset};
use crate::ops;
use crate::ops::fitness::Fitness;
use crate::org::{JobTotals, Ledger};
use crate::plan::Plan;
use crate::resources::Preference;
use crate::slurm::plan::{Draft, JobToSubmit};
use crate::slurm::state::{Queue, Submission};
use crate::thermal::Survey;
use crate::thermal::place::{self, Day, Placed, Placement, Room, Wanted};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A placement rests on temperatures and a queue, and is made into a plan only while they hold.
const GOOD_FOR: Duration = Duration::from_secs(300);

/// A placement, with what it was found from.
pub struct ProposedPlacement {
    pub survey: Arc<Survey>,
    pub placement: Placement,
    made: Instant,
}

/// Scripts are named from the job file's folder.
pub fn read_jobs(path: &Path) -> Result<Vec<Wanted>> {
    let mut jobs = Wanted::read(&TextFile::read(path)?)?;
    for script in jobs.iter_mut().filter_map(|job| job.script.as_mut()) {
        *script = path.with_file_name(&*script).display().to_string();
    }
    Ok(jobs)
}

/// Places these jobs or, with none given, Slurm's pending ones, within an organization's limits.
pub async fn propose(
    cluster: &Arc<Cluster>,
    survey: Arc<Survey>,
    jobs: Option<Vec<Wanted>>,
    org: Option<&Path>,
    prefer: Option<&Preference>,
    control: &Control,
) -> Result<ProposedPlacement> {
    let queue = match jobs {
        Some(_) => cluster.queue_or_empty().await?,
        None => cluster
            .slurm
            .queue()
            .await
            .context("name a job file, since there is no pending queue to place")?,
    };
    let mut jobs = jobs.unwrap_or_else(|| Wanted::pending(&queue));
    let ledger = ops::org::ledger(cluster, org, &queue, control).await?;
    let scores = match prefer {
        Some(preference) => {
            Some(ops::select::preference_scores(cluster, preference, control).await?)
        }
        None => None,
    };
    let fitness = Fitness::of(cluster, queue.clone()).await?;
    let (cluster, control) = (cluster.clone(), control.clone());
    compute(move || {
        let cores = |at: usize| {
            let profile = survey.profiles[at].as_ref();
            profile
                .map(|it| ops::heat::core_curves(&cluster, &survey.fleet.nodes[at], it))
                .unwrap_or_default()
        };
        // A node that was never measured is the least preferred.
        let score = |at: usize| {
            let name = &survey.fleet.nodes[at].name;
            scores.as_ref().map_or(1.0, |scores| scores.get(name).copied().unwrap_or(0.0))
        };
        let find = |jobs| {
            let room = room(&survey, &queue, &fitness).preferring(score);
            Placement::find((&survey, &queue, room), jobs, cores, cluster.seed, &control)
        };
        let whole_node = survey.fleet.nodes.iter().filter_map(|it| it.cpus).max().unwrap_or(1);
        let limited = within_limits(&jobs, ledger.clone(), whole_node);
        let holds = limited.iter().zip(&jobs).any(|(now, was)| now.held != was.held);
        let mut placement = find(limited.clone())?;
        if holds {
            // A job that found no room must not use up a limit that another could.
            let roomless: BTreeMap<_, _> =
                placement.unplaced.iter().map(|it| (&it.job.name, &it.why)).collect();
            for (job, _) in jobs.iter_mut().zip(&limited).filter(|it| it.1.held.is_none()) {
                job.held = roomless.get(&job.name).map(|&why| why.clone());
            }
            placement = find(within_limits(&jobs, ledger, whole_node))?;
        }
        Ok(ProposedPlacement { survey, placement, made: Instant::now() })
    })
    .await?
}

fn room(survey: &Survey, queue: &Queue, fitness: &Fitness) -> Room {
    Room::of(survey, queue, |node| Some(fitness.fault(node)?.text()))
}

pub async fn simulate_day(
    cluster: &Arc<Cluster>,
    survey: Arc<Survey>,
    control: &Control,
) -> Result<Day> {
    let queue = cluster.queue_or_empty().await?;
    let room = room(&survey, &queue, &Fitness::of(cluster, queue.clone()).await?);
    ensure!(!room.sites.is_empty(), "no node is usable; kilter hot says which have no temperature");
    let (seed, control) = (cluster.seed, control.clone());
    Ok(compute(move || Day::simulate(&room, seed, &control)).await??)
}

/// Pins pending jobs to their nodes, or submits a file's jobs to theirs.
pub async fn plan(cluster: &Arc<Cluster>, proposal: &ProposedPlacement) -> Result<Plan> {
    let (placed, queue) = (&proposal.placement.placed, cluster.queue_or_empty().await?);
    ensure!(!placed.is_empty(), "no job was placed, so there is nothing to plan");
    ensure!(
        proposal.made.elapsed() < GOOD_FOR,
        "this placement is over 5 minutes old; place again"
    );
    let (fitness, fleet) = (Fitness::of(cluster, queue.clone()).await?, cluster.snapshot());
    for node in placed.iter().flat_map(|job| &job.nodes).filter_map(|name| fleet.node(name)) {
        if let Some(why) = fitness.unfit(node) {
            bail!("{} is now left out, {}; place again", node.name, why.text());
        }
    }
    let (mut draft, mut tasks) = (Draft::new(&queue), Vec::new());
    for job in placed {
        match &job.job.queued {
            Some(queued) => draft.pin(queued, &job.nodes)?,
            None => tasks.push(JobToSubmit::new(
                format!("job/{}", tasks.len() + 1),
                submission(job, &queue)?,
            )),
        }
    }
    let title = if tasks.is_empty() { "pin pending jobs by heat" } else { "submit jobs by heat" };
    draft.submit(tasks)?;
    ops::slurm::plan(cluster, title, draft).await
}

/// Weights with which Slurm itself fills the coolest nodes first.
pub async fn plan_weights(cluster: &Arc<Cluster>, survey: &Survey) -> Result<Plan> {
    let known = survey.profiles.iter().any(Option::is_some);
    ensure!(known, "no node has a thermal profile; kilter hot says which have no temperature");
    let queue = cluster.queue_or_empty().await?;
    let (mut draft, fitness) = (Draft::new(&queue), Fitness::of(cluster, queue.clone()).await?);
    place::weights(survey, |node| fitness.fault(node).is_some())
        .try_for_each(|(node, weight)| draft.weigh(node, weight))?;
    ops::slurm::plan(cluster, "weigh nodes by heat", draft).await
}

/// A line about weights that Kilter set and a reconfigure has erased, if there are any.
pub async fn weights_warning(cluster: &Cluster) -> Option<String> {
    // Whoever asks for the queue itself hears of a Slurm that does not answer.
    let erased =
        ops::slurm::erased_weights(cluster).await.ok().filter(|erased| !erased.is_empty())?;
    let nodes = nodeset::fold(erased.keys());
    Some(format!(
        "Slurm has lost the weights that Kilter gave {nodes}; kilter place --weights sets them again."
    ))
}

/// Holds back each job that would take its unit over a limit, given the jobs before it.
fn within_limits(jobs: &[Wanted], mut ledger: Ledger, whole_node: u32) -> Vec<Wanted> {
    let judge = |job: &Wanted| {
        let nodes = u64::from(job.nodes.get());
        let demand = JobTotals {
            account: job.account.as_deref(),
            user: job.user.as_deref(),
            // Slurm charges an exclusive job for all the CPUs that it keeps from others.
            cpus: nodes * u64::from(job.cpus().filter(|_| !job.exclusive).unwrap_or(whole_node)),
            memory_mb: nodes.saturating_mul(job.memory_mb),
            gpus: nodes * u64::from(job.gpus),
            nodes,
            minutes: job.minutes.map(u32::from),
            partition: job.partitions().first().copied(),
            ..JobTotals::default()
        };
        let held =
            job.held.clone().or_else(|| ledger.admits(&demand).err().map(|held| held.to_string()));
        if held.is_none() {
            ledger.charge(&demand);
        }
        Wanted { held, ..job.clone() }
    };
    jobs.iter().map(judge).collect()
}

fn submission(placed: &Placed, queue: &Queue) -> Result<Submission> {
    let job = &placed.job;
    let lacks =
        |field: &str| format!("job {:?} names no {field}; add `{field}` to the job file", job.name);
    let user = job.user.clone().with_context(|| lacks("user"))?;
    let account = job.account.clone().with_context(|| lacks("account"))?;
    let script = TextFile::read(Path::new(job.script.as_ref().with_context(|| lacks("script"))?))?;
    let first = placed.nodes.first().and_then(|node| queue.node(node));
    let holds_it =
        |name: &&str| first.is_none_or(|node| node.partitions.iter().any(|it| **it == **name));
    Ok(Submission {
        partition: job.partitions().into_iter().find(holds_it).map(str::parse).transpose()?,
        nodes: placed.nodes.clone(),
        cpus: job.cpus(),
        memory_mb: Some(job.memory_mb).filter(|&mb| mb > 0),
        gpus: Some(job.gpus).filter(|&gpus| gpus > 0),
        limit_minutes: job.minutes.map(u32::from),
        exclusive: job.exclusive,
        bind: placed.binding(),
        expected_seconds: job.minutes.map(|minutes| minutes.get().saturating_mul(60)),
        ..Submission::new(job.name.clone(), user, account, script.text)
    })
}
