//! One receiver's task: sending what it is owed, and trying again.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, timeout};

use super::Deliveries;
use super::alertmanager::{AlertOutline, Alertmanager};
use super::event::ProblemEvent;
use super::ledger::ToldLedger;
use super::receiver::{Receiver, Way};
use crate::cluster::Cluster;
use crate::cluster::panics::catch_async;
use crate::model::lock;
use crate::store::history::{Heard, ToldRecord};
use crate::watch::Watch;

/// How often silences and retries are looked at. A new problem is not kept waiting for it.
const GLANCE: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// Alertmanager keeps alerts only in memory, so a restarted one has none until they are sent again.
const RESEND: Duration = Duration::from_secs(60);
/// A disk that takes longer than this does not hold up the next page.
const SAVING: Duration = Duration::from_secs(1);

/// Serves one receiver.
pub struct Courier<'a> {
    watch: &'a Watch,
    receiver: &'a Receiver,
    deliveries: &'a Mutex<Deliveries>,
    warn: fn(String),
    ledger: ToldLedger,
    /// The failures of each problem's revision, so that one which is refused holds up no other.
    failed: BTreeMap<(String, u32), u32>,
    backoff: Duration,
    retry_at: Instant,
    /// What Alertmanager was last sent, and when.
    sent: Option<(AlertOutline, Instant)>,
    /// Gives back what it could not save.
    saving: Option<JoinHandle<BTreeMap<String, ToldRecord>>>,
}

/// What a receiver has heard, and the ends that it is owed of problems that the watch no longer lists.
fn recall(cluster: &Cluster, key: &str, pages: bool, now: Timestamp) -> Result<ToldLedger> {
    let heard = cluster.history.heard(key, now)?;
    let open = heard.told.values().filter(|it| it.severity.is_some());
    let problems = cluster.history.problems(open.map(|it| it.time).fold(now, Timestamp::min))?;
    let mut ledger = ToldLedger::new(pages, heard);
    ledger.update(&problems, now);
    Ok(ledger)
}

impl<'a> Courier<'a> {
    pub async fn new(
        watch: &'a Watch,
        receiver: &'a Receiver,
        deliveries: &'a Mutex<Deliveries>,
        warn: fn(String),
        start: Timestamp,
    ) -> Self {
        let (cluster, key, pages) = (watch.cluster(), receiver.key.clone(), receiver.pages());
        let recalled = spawn_blocking(move || recall(&cluster, &key, pages, start)).await;
        // Without history, a page too many is better than none. That history fails is a problem of its own.
        let afresh = || ToldLedger::new(pages, Heard::since(start));
        let ledger = recalled.ok().and_then(Result::ok).unwrap_or_else(afresh);
        let (failed, backoff, sent, saving) = Default::default();
        Self {
            watch,
            receiver,
            deliveries,
            warn,
            ledger,
            failed,
            backoff,
            retry_at: Instant::now(),
            sent,
            saving,
        }
    }

    pub async fn run(mut self) {
        let mut problems = self.watch.problems();
        problems.mark_changed();
        loop {
            if problems.has_changed().unwrap_or(false) {
                let list = problems.borrow_and_update().clone();
                self.ledger.update(&list, Timestamp::now());
                // The list is empty until the watch has first read history.
                if !list.is_empty() {
                    self.ledger.forget_ended();
                }
            }
            lock(self.deliveries).waiting = self.ledger.owed(Timestamp::now()).count();
            let receiver = self.receiver;
            let outcome = match &receiver.way {
                Way::Alertmanager(server) => self.send_alerts(server).await,
                _ => self.send_event().await,
            };
            let is_idle = outcome.is_none();
            outcome.into_iter().for_each(|outcome| self.note(outcome));
            self.save().await;
            if is_idle && timeout(GLANCE, problems.changed()).await.is_ok() {
                problems.mark_changed();
            }
        }
    }

    /// Sends the most pressing event, if it is time to. What is new is tried at once, whatever has failed.
    async fn send_event(&mut self) -> Option<Result<()>> {
        let time = Timestamp::now();
        let owed = self.ledger.owed(time).map(|(happening, problem)| {
            let key = (problem.id.clone(), problem.revision);
            (self.failed.get(&key).copied().unwrap_or(0), key, happening, problem)
        });
        let owed: Vec<_> = owed.collect();
        self.failed = owed.iter().filter(|it| it.0 > 0).map(|it| (it.1.clone(), it.0)).collect();
        let (failures, key, happening, problem) =
            owed.into_iter().min_by_key(|&(failures, .., it)| {
                (failures, it.cleared, Reverse(it.symptom.severity), it.since)
            })?;
        if failures > 0 && Instant::now() < self.retry_at {
            return None;
        }
        let cluster = self.watch.cluster().origin.cluster.clone();
        let event = ProblemEvent { happening, time, cluster, problem: problem.clone() };
        let outcome =
            catch_async(self.receiver.send(&event)).await.unwrap_or_else(|it| Err(it.into()));
        match outcome {
            Ok(()) => {
                let (receiver, id) = (&self.receiver.name, &event.problem.id);
                tracing::info!(receiver, id, event = happening.name(), "told");
                self.ledger.note_told(&event.problem, time);
            }
            Err(_) => _ = self.failed.insert(key, failures + 1),
        }
        Some(outcome)
    }

    async fn send_alerts(&mut self, server: &Alertmanager) -> Option<Result<()>> {
        let (now, is_failing) = (Timestamp::now(), !self.backoff.is_zero());
        let outline = AlertOutline::of(&self.ledger, now);
        let is_due = match &self.sent {
            Some((sent, _)) if *sent != outline => true,
            _ if is_failing => Instant::now() >= self.retry_at,
            sent => sent.as_ref().is_none_or(|(_, when)| when.elapsed() >= RESEND),
        };
        if !is_due {
            return None;
        }
        let cluster = self.watch.cluster().origin.cluster.clone();
        let mut outcome = server.send_alerts(&cluster, &self.ledger, now).await;
        if outcome.is_ok() {
            let told: Vec<_> = self.ledger.owed(now).map(|(_, problem)| problem.clone()).collect();
            told.iter().for_each(|problem| self.ledger.note_told(problem, now));
            tracing::debug!(receiver = self.receiver.name, news = told.len(), "told");
            outcome = server.match_silences(&cluster, &self.ledger, now).await;
        }
        self.sent = Some((AlertOutline::of(&self.ledger, now), Instant::now()));
        Some(outcome)
    }

    fn note(&mut self, outcome: Result<()>) {
        let (failure, receiver) =
            (outcome.err().map(|error| format!("{error:#}")), &self.receiver.name);
        self.backoff = match failure {
            Some(_) => (2 * self.backoff).clamp(GLANCE, LONGEST_BACKOFF),
            None => Duration::ZERO,
        };
        self.retry_at = Instant::now() + self.backoff;
        let was_failing = {
            let mut deliveries = lock(self.deliveries);
            *(if failure.is_some() { &mut deliveries.failures } else { &mut deliveries.sent }) += 1;
            std::mem::replace(&mut deliveries.failure, failure.clone()).is_some()
        };
        if let Some(why) = &failure {
            tracing::warn!(receiver, why, "not told");
        }
        match (was_failing, failure) {
            (false, Some(why)) => {
                (self.warn)(format!("warning: cannot tell {receiver}: {why}; trying again"))
            }
            (true, None) => (self.warn)(format!("{receiver} is being told again")),
            _ => {}
        }
    }

    /// A kill between a page and this repeats that one page.
    async fn save(&mut self) {
        if let Some(done) = self.saving.take_if(|saving| saving.is_finished()) {
            self.take_back(done.await.unwrap_or_default());
        }
        if self.saving.is_some() || self.ledger.unsaved.is_empty() {
            return;
        }
        let (cluster, key) = (self.watch.cluster(), self.receiver.key.clone());
        let told = std::mem::take(&mut self.ledger.unsaved);
        let mut saving = spawn_blocking(move || match cluster.history.add_told(&key, &told) {
            Ok(()) => BTreeMap::new(),
            Err(_) => told,
        });
        match timeout(SAVING, &mut saving).await {
            Ok(unsaved) => self.take_back(unsaved.unwrap_or_default()),
            Err(_) => self.saving = Some(saving),
        }
    }

    fn take_back(&mut self, mut unsaved: BTreeMap<String, ToldRecord>) {
        unsaved.append(&mut self.ledger.unsaved);
        self.ledger.unsaved = unsaved;
    }
}
