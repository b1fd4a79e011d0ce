//! Doing each duty, on its turn or at an admin's request.

use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::book::{Book, Judgement};
use super::{Duty, Watch, symptoms};
use crate::cluster::attach::{AttachState, Detached};
use crate::cluster::panics;
use crate::model::{Cancelled, Control, lock};
use crate::ops;
use crate::ops::proposals::Proposals;
use crate::probe::readings::Extent;
use crate::slurm::state::Queue;
use crate::thermal::Survey;

const QUIET: SignedDuration = SignedDuration::from_secs(30);

impl Watch {
    /// One pass over everything. One look cannot tell what lasts, so all that it sees counts.
    pub async fn look(self: &Arc<Self>, control: &Control) -> Result<()> {
        let cluster = self.cluster();
        ops::check_rules(&cluster)?;
        // A Slurm that does not answer is one of the problems.
        let slurm = self.perform(Duty::Slurm, control).map(drop);
        let (survey, ()) = tokio::join!(ops::heat::find(&cluster, control), slurm);
        let survey = survey?;
        lock(&self.rereads).swept(&cluster, false);
        self.attend(Duty::Heat, self.take_heat(survey, true)).await?;
        self.perform(Duty::Drift, control).await?;
        self.read_health(control).await?;
        // A failure is in the situation, and so becomes a problem.
        drop(self.perform(Duty::Accounts, control).await);
        self.attend(Duty::Outages, self.judge_outages(true)).await
    }

    /// Reads every node's configuration and readings now, and judges them.
    pub async fn infer(self: &Arc<Self>, control: &Control) -> Result<()> {
        self.attend(Duty::Facts, self.sweep(control)).await?;
        self.perform(Duty::Drift, control).await?;
        self.read_health(control).await
    }

    /// A node that has just been waited for in vain is not waited for again.
    async fn read_health(self: &Arc<Self>, control: &Control) -> Result<()> {
        let cluster = self.cluster();
        let (mut nodes, fleet) = (cluster.with_some_peers(), cluster.snapshot_with_peers());
        nodes.retain(|name| fleet.node(name).is_some_and(|node| node.is_up()));
        cluster.read_readings(&nodes, Extent::All, control).await?;
        self.perform(Duty::Health, control).await
    }

    /// Polls every node and asks Slurm now, and tries refused logins again.
    pub async fn poll_now(&self) {
        let cluster = self.cluster();
        cluster.poll_now();
        cluster.slurm.expire().await;
        self.hurry(Duty::Heat);
    }

    /// Shows a recording as of another time. Its problems are those of that time alone.
    pub fn seek(&self, time: Option<Timestamp>) {
        self.cluster().seek(time);
        *lock(&self.book) = Book::default();
        Duty::ALL.into_iter().for_each(|duty| self.hurry(duty));
    }

    pub async fn perform(self: &Arc<Self>, duty: Duty, control: &Control) -> Result<()> {
        let cluster = self.cluster();
        let at_once = cluster.is_recorded();
        let work = async {
            match duty {
                Duty::Facts => self.reread().await,
                Duty::Slurm => {
                    let queue = cluster.queue_or_empty().await?;
                    let known = &mut lock(&self.situation).queue;
                    // Without Slurm each answer is a new one, but is no news.
                    known.take_if(|it| {
                        !it.nodes.is_empty() || queue.time.duration_since(it.time).abs() >= QUIET
                    });
                    known.get_or_insert(queue);
                    Ok(())
                }
                Duty::Heat => {
                    let survey = ops::heat::survey(&cluster, cluster.now(), control).await?;
                    self.take_heat(survey, at_once).await
                }
                Duty::Drift => self.judge_drift(control).await,
                Duty::Health => self.judge_health(control).await,
                Duty::Outages => self.judge_outages(at_once).await,
                Duty::Inputs => self.follow_inputs().await,
                Duty::Approvals => self.act_on_approvals(control).await,
                Duty::Requests => self.serve_requests(control).await,
                Duty::Accounts => self.judge_accounts(control).await,
                Duty::Proposals => self.follow_proposals().await,
            }
        };
        self.attend(duty, work).await
    }

    /// Those that cannot be read are no fault of the cluster's. Their own screen names them.
    async fn follow_proposals(&self) -> Result<()> {
        let cluster = self.cluster();
        let store = Proposals::of(&cluster);
        let listed = tokio::task::spawn_blocking(move || store.list(true)).await?;
        let (mut open, _) = listed.unwrap_or_default();
        open.retain(|it| it.origin == cluster.origin);
        let known = &mut lock(&self.situation).proposals;
        if **known != open {
            *known = Arc::new(open);
        }
        Ok(())
    }

    /// Does a duty's work in its turn, and notes how it went.
    pub(super) async fn attend(
        &self,
        duty: Duty,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let row = self.timetable.row(duty);
        let (_turn, begun) = (row.turn.lock().await, Instant::now());
        let news = self.news(duty);
        *lock(&row.begun) = Some((begun, news));
        let outcome = panics::catch_async(work).await.unwrap_or_else(|bug| Err(bug.into()));
        if outcome.as_ref().is_err_and(|error| error.is::<Cancelled>()) {
            return outcome;
        }
        let failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let (now, mut situation) = (self.cluster().now(), lock(&self.situation));
        let state = situation.duties.entry(duty).or_default();
        let (name, ms) = (duty.name(), begun.elapsed().as_millis());
        match &failure {
            Some(why) if state.failure != failure => {
                // The other lines quote a file, which may hold a password.
                tracing::warn!(duty = name, why = why.lines().next(), "failed");
            }
            None if matches!(duty, Duty::Heat | Duty::Drift | Duty::Health) => {
                tracing::info!(duty = name, ms, "judged");
            }
            _ => {}
        }
        state.done = if failure.is_none() { Some(now) } else { state.done };
        state.failure = failure;
        outcome
    }

    /// Slurm's last answer, if there is a Slurm and it still answers.
    pub(super) fn queue(&self) -> Option<Arc<Queue>> {
        self.cluster().slurm.known_queue()?.ok()
    }

    async fn take_heat(self: &Arc<Self>, survey: Arc<Survey>, at_once: bool) -> Result<()> {
        let mut judgement = symptoms::heat::judge(&survey);
        // Until the facts are in, unlike nodes would be taken for peers.
        if !at_once && !lock(&self.rereads).has_swept() {
            judgement.keep_critical();
        }
        lock(&self.situation).heat = Some(survey);
        self.enter(vec![Judgement { at_once, queue: self.queue(), ..judgement }]).await
    }

    async fn judge_drift(self: &Arc<Self>, control: &Control) -> Result<()> {
        let cluster = self.cluster();
        let basis = lock(&self.rereads).basis();
        let report = Arc::new(ops::drift::report(&cluster, control).await?);
        let judgement = Judgement {
            at_once: basis.is_one_sweep || cluster.is_recorded(),
            as_of: basis.oldest,
            queue: self.queue(),
            ..symptoms::drift::judge(&report, cluster.snapshot(), &cluster)
        };
        lock(&self.situation).drift = Some(report);
        self.enter(vec![judgement]).await?;
        // A change made everywhere looks like drift until the other nodes have been read too.
        let is_in_doubt = lock(&self.book).is_confirming(Duty::Drift.name());
        lock(&self.rereads).is_sweep_wanted = is_in_doubt;
        Ok(())
    }

    async fn judge_health(self: &Arc<Self>, control: &Control) -> Result<()> {
        let cluster = self.cluster();
        let report = Arc::new(ops::health::judge(&cluster, control).await?);
        let mut judgement = symptoms::health::judge(&report, cluster.snapshot(), &cluster);
        // A watcher that has just restarted must not clear a fault on one reading.
        if self.is_watcher() && lock(&self.situation).health.is_none() {
            judgement.is_well = Box::new(|_, _| false);
        }
        // The first look is all that a command has, and a console should not open empty.
        let at_once =
            lock(&self.situation).health.replace(report).is_none() || cluster.is_recorded();
        self.enter(vec![Judgement { at_once, queue: self.queue(), ..judgement }]).await
    }

    async fn judge_outages(self: &Arc<Self>, at_once: bool) -> Result<()> {
        let cluster = self.cluster();
        if self.problems.borrow().is_empty() {
            // What is already open decides which outage a node is part of.
            self.enter(Vec::new()).await?;
        }
        let (mut situation, queue) = (self.situation(), self.queue());
        for duty in [Duty::Heat, Duty::Drift, Duty::Health] {
            if !at_once && self.is_hung(duty) {
                let failure = &mut situation.duties.entry(duty).or_default().failure;
                failure.get_or_insert_with(|| "its last judgement has not ended".to_owned());
            }
        }
        let unsaved = cluster.history.failure().or_else(|| lock(&self.book).failure.clone());
        let down = symptoms::down::judge(&situation, queue.clone());
        let blind = symptoms::blind::judge(&situation, unsaved);
        // Only a watcher can see its own failures end.
        let is_alone = matches!(
            *cluster.attachment.standings().borrow(),
            AttachState::Alone(Detached::NoWatcher | Detached::Ended)
        );
        let mut all = vec![Judgement { at_once, queue, ..down }];
        all.extend(
            (is_alone || !blind.symptoms.is_empty()).then_some(Judgement { at_once, ..blind }),
        );
        self.enter(all).await
    }
}
