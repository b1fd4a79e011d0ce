//! From what is wanted of Slurm to the steps that bring it about.

use indexmap::IndexMap;

use super::{KnownJob, SlurmAction};
use crate::model::{NodeName, nodeset};
use crate::plan::{Advice, Step, StepAction, Target};
use crate::slurm::state::{Job, JobState, NodeState, Queue, QueueNode, Reservation};

/// Slurm requeues the job of a node that is drained while it powers up.
pub(super) const WAKING: &str =
    "powering up for a job, which a drain would requeue; drain it once it is up";

/// Why what was asked of Slurm cannot be planned.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DraftError(pub(super) String);

/// Steps being gathered for `ops::slurm::plan`. What is already so makes no step.
pub struct Draft<'a> {
    pub(super) queue: &'a Queue,
    pub steps: Vec<Step>,
    /// The nodes that were left alone, by subject and reason.
    left: IndexMap<(&'static str, String), Vec<NodeName>>,
}

impl<'a> Draft<'a> {
    /// How the reason of an unattended drain begins.
    pub const WATCHER_MARK: &'static str = "kilter watch: ";

    /// Whether a drain is a watcher's, and no person has added a reason to it.
    pub fn is_watchers(reason: &str) -> bool {
        reason.starts_with(Self::WATCHER_MARK) && !reason.contains(';')
    }

    /// Without Slurm, an empty queue still gives steps to preview.
    pub fn new(queue: &'a Queue) -> Self {
        Self { queue, steps: Vec::new(), left: IndexMap::new() }
    }

    pub fn finish(self) -> (Vec<Step>, Vec<Advice>) {
        let advice = self.left.into_iter().map(|((subject, text), nodes)| Advice {
            subject: subject.to_owned(),
            nodes,
            text,
        });
        (self.steps, advice.collect())
    }

    pub(super) fn next_id(&self) -> String {
        format!("slurm/{}", self.steps.len() + 1)
    }

    pub(super) fn push(
        &mut self,
        id: String,
        subject: String,
        action: SlurmAction,
        after: Vec<String>,
    ) -> Result<(), DraftError> {
        let step = Step {
            id,
            target: Target::Controller,
            subject,
            survives_reboot: !matches!(action, SlurmAction::SetWeight { .. }),
            action: StepAction::Slurm(action),
            after,
            needs_idle: false,
            note: None,
        };
        step.check().map_err(|why| DraftError(format!("{}: {why}", step.subject)))?;
        self.steps.push(step);
        Ok(())
    }

    fn add(&mut self, subject: impl Into<String>, action: SlurmAction) -> Result<(), DraftError> {
        self.push(self.next_id(), subject.into(), action, Vec::new())
    }

    fn leave(&mut self, subject: &'static str, node: &NodeName, why: impl Into<String>) {
        self.left.entry((subject, why.into())).or_default().push(node.clone());
    }

    /// `None` if Slurm lacks the node, and `Some(None)` if there is no Slurm.
    fn find(&mut self, subject: &'static str, name: &NodeName) -> Option<Option<&'a QueueNode>> {
        let node = self.queue.node(name);
        if self.queue.is_unsure(name) {
            self.leave(subject, name, "Kilter cannot read Slurm's line about it");
            return None;
        }
        if node.is_none() && !self.queue.nodes.is_empty() {
            self.leave(subject, name, "Slurm has no node of that name");
            return None;
        }
        Some(node)
    }

    /// Running jobs carry on. A node that is drained already keeps its reason, but a watcher's
    /// gets this one too, so that the watcher no longer lifts it.
    pub fn drain(&mut self, nodes: &[NodeName], reason: &str) -> Result<(), DraftError> {
        let (first, jobs) = (self.steps.len(), self.queue.jobs_by_node());
        let mut running: Vec<&Job> = Vec::new();
        for name in nodes {
            let Some(node) = self.find("drain", name) else { continue };
            let kept = node.and_then(|node| node.reason.clone());
            if node.is_some_and(|node| node.drained)
                && !kept.as_deref().is_some_and(Self::is_watchers)
            {
                let kept = kept.unwrap_or_default();
                self.leave(
                    "drain",
                    name,
                    format!("already drained, and the reason is kept: {kept}"),
                );
                continue;
            }
            if node.is_some_and(|node| node.waking_for_job) {
                self.leave("drain", name, WAKING);
                continue;
            }
            running.extend(jobs.get(name).into_iter().flatten());
            self.add(
                "drain",
                SlurmAction::Drain { node: name.clone(), reason: reason.trim().into(), kept },
            )?;
        }
        let note = super::describe::spared(running);
        self.steps[first..].iter_mut().for_each(|step| step.note.clone_from(&note));
        Ok(())
    }

    pub fn undrain(&mut self, nodes: &[NodeName]) -> Result<(), DraftError> {
        let (first, mut down) = (self.steps.len(), Vec::new());
        for name in nodes {
            let Some(node) = self.find("undrain", name) else { continue };
            if node.is_some_and(|node| !node.drained) {
                self.leave("undrain", name, "not drained");
                continue;
            }
            let reason =
                node.and_then(|node| node.reason.as_deref()).unwrap_or("unknown").to_owned();
            let failing = node.is_some_and(|node| node.failing);
            self.add("undrain", SlurmAction::Undrain { node: name.clone(), reason, failing })?;
            down.extend(node.filter(|node| node.state == NodeState::Down).map(|node| &node.name));
        }
        let note =
            (!down.is_empty()).then(|| format!("What is down stays down: {}", nodeset::fold(down)));
        self.steps[first..].iter_mut().for_each(|step| step.note.clone_from(&note));
        Ok(())
    }

    /// Slurm fills the lowest weights first, and forgets them when it is reconfigured.
    pub fn weigh(&mut self, name: &NodeName, to: u32) -> Result<(), DraftError> {
        match self.find("weight", name).map(|node| node.map_or(1, |node| node.weight)) {
            Some(from) if from != to => {
                self.add("weight", SlurmAction::SetWeight { node: name.clone(), from, to })
            }
            _ => Ok(()),
        }
    }

    /// Has a pending job run on these nodes; with none, wherever Slurm likes.
    pub fn pin(&mut self, job: &Job, nodes: &[NodeName]) -> Result<(), DraftError> {
        let mut to = nodes.to_vec();
        to.sort();
        to.dedup();
        let subject = format!("pin job {} of {}", job.id, job.user);
        if let Some(why) = unsuited(self.queue, job, &to) {
            return Err(DraftError(format!("cannot {subject}: {why}")));
        }
        if to == job.pins {
            return Ok(());
        }
        self.add(subject, SlurmAction::Pin { job: known(job), from: job.pins.clone(), to })
    }

    /// With `only_waiting`, the step fails if the job has started by the time that it is applied.
    pub fn cancel(&mut self, job: &Job, only_waiting: bool) -> Result<(), DraftError> {
        if job.state.has_ended() {
            return Ok(());
        }
        let subject = format!("cancel job {} of {}", job.id, job.user);
        self.add(subject, SlurmAction::Cancel { job: known(job), only_waiting })
    }

    /// Creates or updates a reservation of free nodes, or with `None` deletes it. Its name begins `kilter-`.
    pub fn reserve(&mut self, name: &str, wanted: Option<Reservation>) -> Result<(), DraftError> {
        let found = self.queue.reservation(name).cloned();
        let begun = |it: &Reservation| it.start <= self.queue.time;
        let wanted = wanted.map(|wanted| match found.as_ref().filter(|it| begun(it)) {
            Some(found) => Reservation { start: found.start, ..wanted },
            None => wanted,
        });
        if found == wanted {
            return Ok(());
        }
        let (from, to) = (found.map(Box::new), wanted.map(Box::new));
        self.add(
            format!("reservation {name}"),
            SlurmAction::SetReservation { from, to, only_free: true },
        )
    }
}

/// Slurm would take each of these pins, and might leave the job waiting for ever.
pub(super) fn unsuited(queue: &Queue, job: &Job, nodes: &[NodeName]) -> Option<String> {
    let in_partition = |name: &NodeName| {
        let mut partitions = queue.node(name).into_iter().flat_map(|node| &node.partitions);
        partitions.any(|partition| job.partitions.iter().any(|own| **own == **partition))
    };
    if job.state != JobState::Pending {
        return Some(format!("it is {}", job.state));
    }
    if nodes.len() > job.node_count as usize {
        return Some(format!("it asks for fewer nodes than {}", nodeset::fold(nodes)));
    }
    if let Some(node) = nodes.iter().find(|node| job.excluded.contains(node)) {
        return Some(format!("it excludes {node}"));
    }
    if let Some(node) = nodes.iter().find(|node| !in_partition(node)) {
        return Some(format!("{node} is not in partition {}", job.partitions.join(" or ")));
    }
    for ahead in queue.reservations_within(job.longest()) {
        if let Some(node) = nodes.iter().find(|node| ahead.nodes.contains(node)) {
            return Some(format!("reservation {} takes {node} within its time limit", ahead.name));
        }
    }
    job.left_to_slurm.clone().filter(|_| !nodes.is_empty())
}

fn known(job: &Job) -> KnownJob {
    KnownJob { id: job.id.clone(), user: job.user.clone(), name: job.name.clone() }
}
