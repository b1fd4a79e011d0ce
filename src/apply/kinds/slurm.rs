//! The controller's steps. Like steps go in batches, with one look before and one after, so that
//! weighing 2,000 nodes does not read the queue 4,000 times.

use std::collections::BTreeMap;
use std::mem::discriminant;

use super::{StepContext, TargetState, Trouble, precondition, read_back};
use crate::apply::idle::Idleness;
use crate::apply::journal::{Journal, JournalError};
use crate::apply::run::{JournalEvent, Outputs, StepResult, StepStatus};
use crate::plan::changes::Direction;
use crate::plan::{Plan, Step};
use crate::slurm::plan::{Seen, SlurmAction, SlurmState};
use crate::slurm::state::{Accounts, JobId, Order, Queue};
use crate::slurm::{Slurm, SlurmError};
use crate::transport::Permit;

/// The output of a submission.
pub const JOB: &str = "job";
/// The most commands between a look and the last write that rests on it.
const COMMANDS: usize = 40;

impl From<SlurmError> for Trouble {
    fn from(error: SlurmError) -> Self {
        match error {
            SlurmError::Missing(why) | SlurmError::Failed(why) => Self::Failed(why),
            SlurmError::Lost(why) => Self::Lost(why),
        }
    }
}

/// Carries out one plan's steps for Slurm, in one direction.
pub struct ControllerSteps<'a> {
    pub slurm: &'a dyn Slurm,
    pub permit: Permit,
    pub plan: &'a Plan,
    pub direction: Direction,
    pub journal: &'a Journal,
    pub idleness: &'a Idleness<'a>,
}

/// What became of a batch, by position in the plan.
pub type Standings = BTreeMap<usize, StepResult>;

/// Orders that are yet to be sent, each with the steps that it is for.
type Waiting<'a> = Vec<(Order, Vec<(usize, StepContext<'a>)>)>;
type Sent<'a> = BTreeMap<usize, (StepContext<'a>, Result<Option<JobId>, SlurmError>)>;

impl<'a> ControllerSteps<'a> {
    fn site(&self, at: usize) -> StepContext<'a> {
        let Self { plan, direction, journal, .. } = *self;
        let before = journal.run().steps[at].standing.clone();
        let (step, idleness) = (&plan.steps[at], self.idleness);
        StepContext { step, neighbours: &[], direction, before, journal, node: None, idleness }
    }

    /// Only what this kind of step looks at, so that accounting is needed for accounts alone.
    async fn read(&self, step: &Step) -> Result<(Queue, Accounts), SlurmError> {
        Ok(match step.action.slurm() {
            Some(SlurmAction::SetAssociation { .. }) => {
                (Queue::default(), self.slurm.accounts().await?)
            }
            _ => (self.slurm.queue().await?, Accounts::default()),
        })
    }

    fn seen<'q>(&'q self, queue: &'q Queue, accounts: Accounts) -> Seen<'q> {
        let mut seen = Seen::new(&self.plan.id, queue, accounts);
        seen.submitted = self.journal.run().jobs();
        seen
    }

    fn look(&self, seen: &Seen, step: &Step) -> Result<TargetState<Order>, Trouble> {
        let action =
            step.action.slurm().ok_or(Trouble::Failed("it is no step for Slurm".into()))?;
        Ok(match seen.judge(step, action, self.direction) {
            SlurmState::Ready(order) => TargetState::Ready(order),
            SlurmState::Arrived => TargetState::Arrived,
            SlurmState::Elsewhere(found) => {
                TargetState::Elsewhere { found, outputs: Outputs::new() }
            }
        })
    }

    /// Does the first of `steps`, and as many like it as fit. `awaited` names a step that should
    /// have gone first, leaving aside those that it is told are under way.
    pub async fn batch(
        &self,
        steps: &[usize],
        awaited: impl Fn(usize, &dyn Fn(usize) -> bool) -> Option<String>,
    ) -> Result<Standings, JournalError> {
        let first = &self.plan.steps[steps[0]];
        if first.reconfigures() {
            return self.reconfigure(steps[0]).await;
        }
        let (queue, accounts) = match self.read(first).await {
            Ok(read) => read,
            Err(error) => {
                return self.end([(steps[0], self.site(steps[0]).unwritten(error.into()))].into());
            }
        };
        let mut seen = self.seen(&queue, accounts);
        let kind = |step: &Step| step.action.slurm().map(discriminant);
        let (mut ended, mut waiting, mut sent) = (Standings::new(), Waiting::new(), Sent::new());
        let (mut under_way, mut commands) = (vec![false; self.plan.steps.len()], 0);
        for &at in steps.iter().take_while(|&&at| kind(&self.plan.steps[at]) == kind(first)) {
            let site = self.site(at);
            let look = match awaited(at, &|other| under_way[other]) {
                Some(other) => Err(Trouble::Moved(format!("it has to follow {other}"))),
                None => self.whole_group(&seen, &site).and_then(|()| self.look(&seen, site.step)),
            };
            let order = match precondition(&site, look) {
                Ok(order) => order,
                Err(standing) => {
                    let standing = self.complete(&mut seen, site.step, standing);
                    ended.extend(self.end([(at, standing)].into())?);
                    continue;
                }
            };
            under_way[at] = true;
            let at_once = matches!(site.step.action.slurm(), Some(action) if action.goes_alone(self.direction));
            match waiting.iter_mut().position(|(other, _)| other.absorb(&order)) {
                Some(same) => waiting[same].1.push((at, site)),
                None => {
                    waiting.push((order, vec![(at, site)]));
                    commands += 1;
                }
            }
            if commands >= COMMANDS
                || at_once && !self.send(&mut waiting, &mut sent, &mut seen).await?
            {
                break;
            }
        }
        self.send(&mut waiting, &mut sent, &mut seen).await?;
        ended.extend(self.verify(first, sent, &seen.submitted).await?);
        Ok(ended)
    }

    /// Slurm does not show whether it needs one, and a second does no harm. It is verified by the
    /// controller's answering afterwards, since a file that it cannot take may end it.
    async fn reconfigure(&self, at: usize) -> Result<Standings, JournalError> {
        let site = self.site(at);
        self.journal.add(JournalEvent::Began { step: site.step.id.clone() })?;
        self.journal.sync().await?;
        let refusal = match self.slurm.order(self.permit, &Order::Reconfigure).await {
            Ok(_) => self.slurm.queue().await.err().map(|why| format!("no answer since: {why}")),
            Err(why) => Some(why.to_string()),
        };
        let standing = match refusal {
            None => site.verified(Outputs::new()),
            Some(why) => StepResult { in_effect: true, ..site.standing(StepStatus::Failed, why) },
        };
        self.end([(at, standing)].into())
    }

    /// Nothing is released if one of its group has been cancelled since it was submitted.
    fn whole_group(&self, seen: &Seen, site: &StepContext) -> Result<(), Trouble> {
        let releasing = matches!(site.step.action.slurm(), Some(SlurmAction::Release {}));
        match seen.missing_job(&site.step.after).filter(|_| releasing && !site.before.in_effect) {
            Some(step) => Err(Trouble::Moved(format!("the job of step {step} has been cancelled"))),
            None => Ok(()),
        }
    }

    /// Whether Slurm took them all. Those after one that it did not take are dropped.
    async fn send(
        &self,
        waiting: &mut Waiting<'a>,
        sent: &mut Sent<'a>,
        seen: &mut Seen<'_>,
    ) -> Result<bool, JournalError> {
        for (order, sites) in std::mem::take(waiting) {
            for (_, site) in &sites {
                self.journal.add(JournalEvent::Began { step: site.step.id.clone() })?;
            }
            self.journal.sync().await?;
            let reply = self.slurm.order(self.permit, &order).await;
            if let (Ok(job), Some((_, site))) = (&reply, sites.first()) {
                seen.expect(site.step, order, job.clone());
            }
            sent.extend(sites.into_iter().map(|(at, site)| (at, (site, reply.clone()))));
            if reply.is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn verify(
        &self,
        first: &Step,
        sent: Sent<'a>,
        submitted: &BTreeMap<String, JobId>,
    ) -> Result<Standings, JournalError> {
        if sent.is_empty() {
            return Ok(Standings::new());
        }
        let read = self.read(first).await;
        let mut seen = read.as_ref().map(|(queue, accounts)| self.seen(queue, accounts.clone()));
        if let Ok(seen) = &mut seen {
            (seen.submitted, seen.is_read_back) = (submitted.clone(), true);
        }
        let mut standings = Standings::new();
        for (at, (site, reply)) in sent {
            let look = seen.as_ref().map_err(|&error| error.clone().into());
            let look = async { look.and_then(|seen| self.look(seen, site.step)) };
            let performed = reply.map(|_| site.before.outputs.clone()).map_err(Trouble::from);
            let standing = read_back(&site, performed, look).await;
            let standing = match &mut seen {
                Ok(seen) => self.complete(seen, site.step, standing),
                Err(_) => standing,
            };
            standings.insert(at, standing);
        }
        self.end(standings)
    }

    /// A step that is done names its job, and leaves nothing to undo if it has no undo.
    fn complete(&self, seen: &mut Seen, step: &Step, mut standing: StepResult) -> StepResult {
        match step.action.slurm().filter(|_| standing.status.is_reached()) {
            Some(SlurmAction::Submit { job, .. }) if self.direction == Direction::Apply => {
                if let Some(id) = seen.job_of(&step.id, &job.user) {
                    standing.outputs.insert(JOB.to_owned(), id.to_string());
                    seen.submitted.insert(step.id.clone(), id);
                }
            }
            Some(action) if !action.has_undo() => standing.in_effect = false,
            _ => {}
        }
        standing
    }

    fn end(&self, standings: Standings) -> Result<Standings, JournalError> {
        for (at, standing) in &standings {
            let step = self.plan.steps[*at].id.clone();
            self.journal.add(JournalEvent::Ended { step, standing: standing.clone() })?;
        }
        Ok(standings)
    }

    /// Cancels the held jobs of each group that this turn could not release, so that a resume
    /// submits it afresh. A group with a write in doubt is left for the resume to settle.
    pub async fn cancel_unreleased(&self, turn: &[usize]) -> Result<(), JournalError> {
        let (doomed, jobs) = {
            let run = self.journal.run();
            let releases =
                self.plan.steps.iter().zip(&run.steps).enumerate().filter(|(at, (step, state))| {
                    matches!(step.action.slurm(), Some(SlurmAction::Release {}))
                        && !state.standing.status.is_reached()
                        && !state.standing.in_effect
                        && (!state.included || turn.binary_search(at).is_ok())
                });
            let groups = releases.map(|(_, (step, _))| {
                step.after.iter().filter_map(|id| run.position(id)).collect::<Vec<_>>()
            });
            let status = |at: &usize| run.steps[*at].standing.status;
            let sure =
                groups.filter(|group| group.iter().all(|at| status(at) != StepStatus::Unknown));
            let (jobs, held) =
                (run.jobs(), sure.flatten().filter(|at| status(at) == StepStatus::Verified));
            let held = held.filter_map(|at| Some((at, jobs.get(&self.plan.steps[at].id)?.clone())));
            held.unzip::<_, _, Vec<_>, Vec<_>>()
        };
        // If this fails they stay held, which harms nobody, and the undo cancels them.
        if jobs.is_empty() || self.slurm.order(self.permit, &Order::Cancel { jobs }).await.is_err()
        {
            return Ok(());
        }
        let detail = "cancelled, since not all of its group could be submitted".to_owned();
        let cancelled = StepResult { status: StepStatus::Skipped, detail, ..StepResult::default() };
        self.end(doomed.into_iter().map(|at| (at, cancelled.clone())).collect()).map(drop)
    }
}
