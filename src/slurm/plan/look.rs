//! How Slurm stands to a step. One look serves as precondition, as read-back, and after a crash.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::draft::{Draft, WAKING, unsuited};
use super::{Awaited, KnownJob, SlurmAction, accounts, whole_reason};
use crate::model::{NodeName, nodeset};
use crate::plan::Step;
use crate::plan::changes::Direction;
use crate::slurm::state::{
    Accounts, Holder, Job, JobId, JobState, NodeState, Order, Queue, QueueNode, Reservation, Start,
};

/// Whether a step can be done, has been done, or no longer fits.
#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a verdict is matched at once, and never stored")]
pub enum SlurmState {
    /// As the step expects; this would do it.
    Ready(Order),
    /// As the step would leave it.
    Arrived,
    /// Neither, and this is what was found.
    Elsewhere(String),
}

/// What marks the job of a step, so that it is found again if its id was never seen.
pub fn comment(plan: &str, step: &str) -> String {
    format!("kilter:{plan}:{step}")
}

/// What Slurm showed at one time.
pub struct Seen<'a> {
    plan: &'a str,
    queue: &'a Queue,
    accounts: Accounts,
    by_id: FxHashMap<&'a str, &'a Job>,
    by_comment: FxHashMap<&'a str, Vec<&'a Job>>,
    /// The job that each step of this run submitted.
    pub submitted: BTreeMap<String, JobId>,
    /// The steps that it judges have just been sent.
    pub is_read_back: bool,
}

impl<'a> Seen<'a> {
    pub fn new(plan: &'a str, queue: &'a Queue, accounts: Accounts) -> Self {
        let mut by_comment: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for job in &queue.jobs {
            job.comment.iter().for_each(|text| by_comment.entry(&**text).or_default().push(job));
        }
        let by_id = queue.jobs.iter().map(|job| (&*job.id, job)).collect();
        Self {
            plan,
            queue,
            accounts,
            by_id,
            by_comment,
            submitted: BTreeMap::new(),
            is_read_back: false,
        }
    }

    /// Takes in an order that Slurm accepted, for the steps that are judged before the next look.
    pub fn expect(&mut self, step: &Step, order: Order, job: Option<JobId>) {
        self.submitted.extend(job.map(|job| (step.id.clone(), job)));
        match order {
            Order::Add { holder, association: to } | Order::Modify { holder, to, .. } => {
                self.accounts.set(holder, Some(to));
            }
            Order::Delete { holder, new_default } => {
                let heir = new_default.map(|account| Holder { account, user: holder.user.clone() });
                if let Some(heir) = heir.and_then(|it| self.accounts.associations.get_mut(&it)) {
                    heir.others.insert("DefaultAccount".to_owned(), String::new());
                }
                self.accounts.set(holder, None);
            }
            _ => {}
        }
    }

    /// A step's job, or all its tasks if the script made it an array.
    fn jobs_of(&self, step: &str) -> impl Iterator<Item = &'a Job> {
        let marked = self.by_comment.get(&*comment(self.plan, step)).into_iter().flatten();
        let id = self.submitted.get(step);
        // Its owner may have changed the comment since.
        let known = id.and_then(|id| self.by_id.get(&**id)).filter(|job| {
            job.comment.as_ref().is_none_or(|text| *text != comment(self.plan, step))
        });
        let marked = marked.filter(move |job| id.is_none_or(|id| job.id.whole() == *id));
        marked.chain(known).copied()
    }

    /// The job that a step submitted, in this run or an earlier one, unless it came to nothing.
    pub fn job_of(&self, step: &str, user: &str) -> Option<JobId> {
        let alive = |job: &&Job| !job.state.has_ended() || job.state == JobState::Completed;
        self.jobs_of(step).filter(alive).find(|job| job.user == user).map(|job| job.id.whole())
    }

    fn node(&self, name: &NodeName) -> Result<&'a QueueNode, String> {
        if self.queue.is_unsure(name) {
            return Err(format!("Kilter cannot read Slurm's line about {name}"));
        }
        self.queue.node(name).ok_or_else(|| format!("Slurm has no node {name}"))
    }

    fn job(&self, known: &KnownJob) -> Option<&'a Job> {
        let job = self.by_id.get(&*known.id)?;
        (job.user == known.user && job.name == known.name).then_some(job)
    }

    pub fn judge(&self, step: &Step, action: &SlurmAction, direction: Direction) -> SlurmState {
        match self.order(step, action, direction) {
            Ok(order) => order.map_or(SlurmState::Arrived, SlurmState::Ready),
            Err(found) => SlurmState::Elsewhere(found),
        }
    }

    fn order(&self, step: &Step, action: &SlurmAction, direction: Direction) -> Looked {
        use {Direction::*, SlurmAction::*};
        if self.is_unread(action) {
            return Err("Kilter cannot read Slurm's line about it".into());
        }
        match (action, direction) {
            (Drain { node, reason, kept: Some(kept) }, _) if Draft::is_watchers(kept) => {
                let (from, to) = direction.order(kept.clone(), whole_reason(reason, Some(kept)));
                let found = self.node(node)?;
                match found.reason.as_ref().filter(|_| found.drained) {
                    Some(found) if *found == to => Ok(None),
                    Some(found) if *found != from => Err(format!("{node} is drained for: {found}")),
                    None if direction == Undo => Ok(None),
                    _ => Ok(Some(Order::Drain {
                        nodes: vec![node.clone()],
                        reason: to,
                        failing: false,
                    })),
                }
            }
            (Drain { node, reason, kept }, Apply) => {
                self.drain(node, kept.as_deref(), whole_reason(reason, kept.as_deref()), false)
            }
            (Drain { node, reason, kept }, Undo) => {
                self.undrain(node, &whole_reason(reason, kept.as_deref()), kept.clone(), false)
            }
            (Undrain { node, reason, failing }, Apply) => {
                self.undrain(node, reason, None, *failing)
            }
            (Undrain { node, reason, failing }, Undo) => {
                self.drain(node, Some(reason), reason.clone(), *failing)
            }
            (SetWeight { node, from, to }, _) => {
                let (from, weight) = direction.order(*from, *to);
                match self.node(node)?.weight {
                    found if found == weight => Ok(None),
                    found if found == from => {
                        Ok(Some(Order::Weigh { nodes: vec![node.clone()], weight }))
                    }
                    found => Err(format!("the weight of {node} is {found}")),
                }
            }
            (Pin { job, from, to }, _) => self.pin(job, direction.order(from, to), direction),
            (Submit { job, waits }, Apply) => {
                if self.job_of(&step.id, &job.user).is_some() {
                    return Ok(None);
                }
                self.in_service(&job.nodes)?;
                let dependency = waits.try_map(|awaited| self.awaited(awaited))?;
                let comment = comment(self.plan, &step.id);
                let excluded = self.all_but(&job.among)?;
                Ok(Some(Order::Submit { job: job.clone(), dependency, comment, excluded }))
            }
            (Submit { job, .. }, Undo) => {
                // A submission that was in flight at a crash may have left a twin, still held.
                let marked = self.by_comment.get(&*comment(self.plan, &step.id));
                let twins = marked.into_iter().flatten().copied().filter(|job| job.is_held());
                // Its script may have made it an array, or a job whose parts go only together.
                let jobs = self.jobs_of(&step.id).chain(twins).filter(|it| it.user == *job.user);
                Ok(cancel(jobs, JobId::whole))
            }
            (Release {}, Apply) => self.release(&step.after),
            // The undo of each submission cancels its job.
            (Release {}, Undo) | (Cancel { .. }, Undo) => Ok(None),
            (Cancel { job, only_waiting }, Apply) => match self.job(job).map(|it| it.state) {
                Some(JobState::Pending | JobState::Cancelled) => {
                    Ok(cancel(self.job(job), JobId::clone))
                }
                // A waiting task of an array leaves no record when it is cancelled.
                None if self.is_read_back && job.id != job.id.whole() => Ok(None),
                _ if *only_waiting => Err(format!("job {} is no longer waiting", job.id)),
                _ => Ok(cancel(self.job(job), JobId::clone)),
            },
            (SetAssociation { holder, from, to }, _) => {
                accounts::order(&self.accounts, holder, [from.as_deref(), to.as_deref()], direction)
            }
            (SetReservation { from, to, only_free }, _) => {
                let order = self.reserve(direction.order(from.as_deref(), to.as_deref()))?;
                let is_new =
                    |node: &&NodeName| from.as_ref().is_none_or(|it| !it.nodes.contains(node));
                let to = to.iter().filter(|_| order.is_some() && direction == Apply);
                for name in to.flat_map(|it| &it.nodes).filter(is_new) {
                    self.in_service([name])?;
                    if *only_free && self.node(name)?.has_jobs() {
                        return Err(format!("{name} has been given a job"));
                    }
                }
                Ok(order)
            }
        }
    }

    /// Whether what a step is about may be missing only because its line could not be read.
    fn is_unread(&self, action: &SlurmAction) -> bool {
        let mentions = |text: String| self.queue.unread.iter().any(|it| it.line.contains(&text));
        match action {
            SlurmAction::Pin { job, .. } | SlurmAction::Cancel { job, .. } => {
                self.job(job).is_none() && self.queue.is_unsure_of(&job.id)
            }
            SlurmAction::Submit { .. } | SlurmAction::Release {} => {
                mentions(comment(self.plan, ""))
            }
            SlurmAction::SetReservation { from, to, .. } => {
                from.iter().chain(to).any(|it| mentions(format!("ReservationName={} ", it.name)))
            }
            _ => false,
        }
    }

    /// Slurm takes a pin, a job or a reservation on nodes that are out of service, and it waits.
    fn in_service<'n>(&self, names: impl IntoIterator<Item = &'n NodeName>) -> Result<(), String> {
        names.into_iter().try_for_each(|name| match self.node(name)? {
            node if node.drained || node.state == NodeState::Down => {
                Err(format!("{name} is {}", node.status()))
            }
            _ => Ok(()),
        })
    }

    /// The nodes to keep a job off, if it is to run on one of these.
    fn all_but(&self, among: &[NodeName]) -> Result<Vec<NodeName>, String> {
        if among.is_empty() {
            return Ok(Vec::new());
        }
        if among.iter().all(|name| self.in_service([name]).is_err()) {
            return Err(format!("none of {} is in service", nodeset::fold(among)));
        }
        let among = BTreeSet::from_iter(among);
        let others = self.queue.nodes.iter().map(|node| &node.name);
        Ok(others.filter(|name| !among.contains(name)).cloned().collect())
    }

    fn drain(
        &self,
        name: &NodeName,
        expected: Option<&str>,
        reason: String,
        failing: bool,
    ) -> Looked {
        let node = self.node(name)?;
        match node.reason.as_deref() {
            // Lifting a FAIL takes two commands, and a crash may have come between them.
            found if node.drained && (node.failing || !failing || found != expected) => Ok(None),
            Some(found) if Some(found) != expected => {
                Err(format!("{name} is {}: {found}", node.status()))
            }
            _ if node.waking_for_job => Err(format!("{name} is {WAKING}")),
            _ => Ok(Some(Order::Drain { nodes: vec![name.clone()], reason, failing })),
        }
    }

    fn undrain(
        &self,
        name: &NodeName,
        expected: &str,
        kept: Option<String>,
        failing: bool,
    ) -> Looked {
        let (node, nodes) = (self.node(name)?, vec![name.clone()]);
        match node.reason.as_deref() {
            _ if !node.drained => Ok(None),
            Some(found) if found != expected => Err(format!("{name} is drained for: {found}")),
            _ if node.failing && !failing => Err(format!("{name} is in State=FAIL")),
            _ => {
                let failing = node.failing.then(|| expected.to_owned());
                Ok(Some(Order::Undrain { nodes, reason: kept, failing }))
            }
        }
    }

    /// Whether these nodes are still a choice that Kilter would make for the job.
    fn suit(&self, job: &Job, nodes: &[NodeName]) -> Result<(), String> {
        self.in_service(nodes)?;
        unsuited(self.queue, job, nodes).map_or(Ok(()), Err)?;
        nodes.iter().try_for_each(|name| match self.node(name)?.reserved {
            true => Err(format!("{name} is reserved")),
            false => Ok(()),
        })
    }

    fn pin(
        &self,
        known: &KnownJob,
        (from, to): (&Vec<NodeName>, &Vec<NodeName>),
        direction: Direction,
    ) -> Looked {
        let job = self.job(known).ok_or("the job has left the queue")?;
        if job.pins == *to {
            return match job.reason.as_deref() {
                Some("BadConstraints") if !to.is_empty() => {
                    Err("Slurm says that the job cannot run there".into())
                }
                _ => Ok(None),
            };
        }
        match job.state {
            JobState::Pending if job.pins == *from => {
                if direction == Direction::Apply && !to.is_empty() {
                    self.suit(job, to)?;
                }
                let at_once = job.restarts > 0 && job.reason.as_deref() == Some("BeginTime");
                Ok(Some(Order::Pin { job: job.id.clone(), nodes: to.clone(), at_once }))
            }
            JobState::Pending if job.pins.is_empty() => Err("the job is not pinned".into()),
            JobState::Pending => Err(format!("the job is pinned to {}", nodeset::fold(&job.pins))),
            state => Err(format!("the job is {state}")),
        }
    }

    /// Slurm drops a dependency on a job that it has forgotten, even if that job failed.
    fn awaited(&self, awaited: &Awaited) -> Result<JobId, String> {
        match awaited {
            Awaited::Job(id) if self.by_id.contains_key(&**id) => Ok(id.clone()),
            Awaited::Job(id) => Err(format!("job {id}, which it waits for, has left the queue")),
            Awaited::Step(step) => {
                self.submitted.get(step).cloned().ok_or_else(|| format!("step {step} has no job"))
            }
        }
    }

    fn release(&self, steps: &[String]) -> Looked {
        let held = |step: &&String| self.jobs_of(step).any(Job::is_held);
        let jobs: Vec<_> =
            steps.iter().filter(held).filter_map(|s| self.submitted.get(s)).collect();
        Ok((!jobs.is_empty()).then(|| Order::Release { jobs: jobs.into_iter().cloned().collect() }))
    }

    /// A job of these steps that has been cancelled or forgotten.
    pub fn missing_job<'s>(&self, steps: &'s [String]) -> Option<&'s str> {
        let gone = |step: &&String| self.jobs_of(step).all(|job| job.state == JobState::Cancelled);
        steps
            .iter()
            .filter(|step| self.submitted.contains_key(*step))
            .find(gone)
            .map(|step| &**step)
    }

    fn reserve(&self, (from, to): Both<Reservation>) -> Looked {
        let Some(name) = from.or(to).map(|it| it.name.clone()) else { return Ok(None) };
        let (found, now) = (self.queue.reservation(&name), self.queue.time);
        let is = |state: Option<&Reservation>| match (found, state) {
            (Some(a), Some(b)) => {
                // Slurm keeps whole seconds, and has its own idea of "now".
                let starts = b.start <= now || a.start.as_second() == b.start.as_second();
                (&a.nodes, &a.users, &a.accounts) == (&b.nodes, &b.users, &b.accounts)
                    && starts
                    && a.end.as_second() == b.end.as_second()
            }
            (found, state) => found.is_none() && state.is_none(),
        };
        match (found, to) {
            _ if is(to) => Ok(None),
            (None, _) if !is(from) => Err("it does not exist".into()),
            (Some(found), _) if !is(from) => Err(format!("it holds {found}")),
            (_, None) => Ok(Some(Order::Unreserve { name })),
            (_, Some(to)) if to.end <= now => Err("its end has passed".into()),
            (_, Some(to)) => {
                let start = match found {
                    _ if to.start > now => Start::AsStated,
                    Some(found) if found.start <= now => Start::Unchanged,
                    _ => Start::Now,
                };
                Ok(Some(Order::Reserve { reservation: to.clone(), exists: found.is_some(), start }))
            }
        }
    }
}

/// The order that is still needed, or what stands in the way.
type Looked = Result<Option<Order>, String>;
/// The state to leave, and the state to reach.
type Both<'a, T> = (Option<&'a T>, Option<&'a T>);

fn cancel<'a>(jobs: impl IntoIterator<Item = &'a Job>, id: fn(&JobId) -> JobId) -> Option<Order> {
    let alive = jobs.into_iter().filter(|job| !job.state.has_ended() && !job.ending);
    let jobs: BTreeSet<_> = alive.map(|job| id(&job.id)).collect();
    (!jobs.is_empty()).then(|| Order::Cancel { jobs: jobs.into_iter().collect() })
}
