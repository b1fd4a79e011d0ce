//! Telling receivers of problems.
//!
//! There is no queue of events. Each receiver has a task of its own, which compares the problems as
//! they stand with what that receiver has been told, and sends the difference. So a receiver that
//! was dead catches up with the present, and delays no other.

mod alertmanager;
mod courier;
mod event;
mod http;
mod ledger;
mod receiver;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;

use super::Watch;
use super::book::{Judgement, Patience};
use crate::model::lock;
use crate::model::problem::{Severity, Symptom};
use courier::Courier;
pub use event::ProblemEvent;
pub use receiver::Receiver;

/// The kind of a problem that says that a receiver hears nothing.
const UNTOLD: &str = "untold";
/// A receiver that is only being restarted is no problem.
const PATIENCE: Patience = Patience { opening: 60, opening_if_critical: 60, settling: 30 };
const JUDGED_EVERY: Duration = Duration::from_secs(5);

/// How it goes with one receiver.
#[derive(Clone, Debug, Default)]
pub struct Deliveries {
    /// Free of secrets.
    pub receiver: String,
    pub sent: u64,
    pub failures: u64,
    /// The problems of which it has yet to hear.
    pub waiting: usize,
    /// Why the latest attempt failed.
    pub failure: Option<String>,
}

/// A watcher's receivers.
pub struct Teller {
    receivers: Vec<(Receiver, Mutex<Deliveries>)>,
    /// Says, outside any receiver, that one has failed or is back.
    warn: fn(String),
}

impl Teller {
    pub fn new(receivers: Vec<Receiver>, warn: fn(String)) -> Arc<Self> {
        let with_deliveries = |receiver: Receiver| {
            let deliveries =
                Deliveries { receiver: receiver.name.clone(), ..Deliveries::default() };
            (receiver, deliveries.into())
        };
        Arc::new(Self { receivers: receivers.into_iter().map(with_deliveries).collect(), warn })
    }

    pub fn deliveries(&self) -> Vec<Deliveries> {
        self.receivers.iter().map(|(_, deliveries)| lock(deliveries).clone()).collect()
    }

    /// Tells until the future is dropped. It ends only if a bug has ended a receiver's task.
    pub async fn run(self: Arc<Self>, watch: Arc<Watch>) {
        let start = Timestamp::now();
        let serve = |at: usize| {
            let (teller, watch) = (self.clone(), watch.clone());
            async move {
                let (receiver, deliveries) = &teller.receivers[at];
                Courier::new(&watch, receiver, deliveries, teller.warn, start).await.run().await
            }
        };
        let mut couriers: JoinSet<()> = (0..self.receivers.len()).map(serve).collect();
        while couriers.try_join_next().is_none() {
            tokio::time::sleep(JUDGED_EVERY).await;
            let judgement = judge(&self.deliveries(), Timestamp::now());
            let is_open =
                watch.problems.borrow().iter().any(|it| it.is_open() && it.source == UNTOLD);
            if is_open || !judgement.symptoms.is_empty() {
                _ = watch.enter(vec![judgement]).await;
            }
        }
    }
}

/// A receiver that keeps failing is a problem, of which `status`, consoles and the other receivers hear.
fn judge(all: &[Deliveries], now: Timestamp) -> Judgement {
    let symptom = |Deliveries { receiver, failure, .. }: &Deliveries| {
        Some(Symptom {
            kind: UNTOLD.into(),
            cause: receiver.clone(),
            subjects: vec![receiver.as_str().into()],
            severity: Severity::Warning,
            summary: format!("{receiver} is not being told of problems: {}", failure.as_ref()?),
            next: "mend it, and it is told what it missed; kilter watch --test tries it".to_owned(),
            ..Symptom::default()
        })
    };
    let symptoms = all.iter().filter_map(symptom).collect();
    Judgement { symptoms, ..Judgement::new(UNTOLD, now, PATIENCE, Box::new(|_, _| true)) }
}
