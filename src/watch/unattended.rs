//! The watcher's work under standing approvals: drains, and weights that follow heat.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::book::{Judgement, Patience};
use super::{Duty, Watch};
use crate::model::problem::{Severity, Symptom};
use crate::model::{Control, lock};
use crate::ops::allow::{self, ApprovalKind, ChangedWeights, HeldBack};
use crate::ops::balance;
use crate::thermal::place::TURN_SECONDS;

const SOURCE: &str = "approvals";
const PATIENCE: Patience = Patience { opening: 0, opening_if_critical: 0, settling: 10 };
/// The duty comes round every 5 s, so this is a turn on average.
const TURN: Duration = Duration::from_secs(TURN_SECONDS - 2);

/// When Slurm was last written to, or that was tried.
#[derive(Default)]
pub struct UnattendedState {
    weights: Turns,
    drains: Turns,
}

/// Bounds the rate of one kind of write.
#[derive(Default)]
struct Turns {
    /// When the last began, and under which approval.
    last: Mutex<Option<(Instant, Option<String>)>>,
    /// It stands until the next turn, or a lasting failure would never last long enough to be told.
    failure: Mutex<Option<String>>,
}

impl Turns {
    /// An approval that begins or ends does not wait for its turn.
    fn take(&self, approval: Option<&allow::Approval>) -> bool {
        let (mut last, id) = (lock(&self.last), approval.map(|it| it.id.clone()));
        let is_due =
            last.as_ref().is_none_or(|(begun, then)| *then != id || begun.elapsed() >= TURN);
        if is_due {
            *last = Some((Instant::now(), id));
        }
        is_due
    }

    fn end(&self, outcome: Result<()>) {
        *lock(&self.failure) = outcome.err().map(|error| format!("{error:#}"));
    }

    fn outcome(&self) -> Result<()> {
        lock(&self.failure).clone().map_or(Ok(()), |why| Err(anyhow::Error::msg(why)))
    }
}

impl Watch {
    pub(super) async fn act_on_approvals(self: &Arc<Self>, control: &Control) -> Result<()> {
        if !self.is_watcher() || self.cluster().settings.read_only {
            return Ok(());
        }
        let drains = self.tend_drains(control).await;
        self.tend_weights(control).await.and(drains)
    }

    async fn tend_weights(&self, control: &Control) -> Result<()> {
        let (cluster, turns) = (self.cluster(), &self.unattended.weights);
        // Until the facts are in, unlike nodes are taken for peers, and judged unfit.
        let has_swept = lock(&self.rereads).has_swept();
        let survey = lock(&self.situation).heat.clone().filter(|_| has_swept);
        match (allow::in_force(&cluster, ApprovalKind::Weights)?, survey) {
            (Some(approval), Some(survey)) if turns.take(Some(&approval)) => {
                turns.end(balance::follow_heat(&cluster, &approval, &survey, control).await);
            }
            (None, _) if ChangedWeights::read(&cluster.state)?.nodes.is_empty() => {
                turns.end(Ok(()))
            }
            (None, _) if turns.take(None) => {
                turns.end(balance::put_back(&cluster, control).await.map(drop));
            }
            _ => {}
        }
        turns.outcome()
    }

    async fn tend_drains(self: &Arc<Self>, control: &Control) -> Result<()> {
        let (cluster, turns) = (self.cluster(), &self.unattended.drains);
        // Until then the problems that history has are not in the list.
        if lock(&self.situation).done(Duty::Outages).is_none() {
            return Ok(());
        }
        let approval = allow::in_force(&cluster, ApprovalKind::Drains)?;
        let (approval, problems) = (approval.as_ref(), self.problems.borrow().clone());
        let refused = Mutex::new(false);
        let may_write = || {
            let is_due = turns.take(approval);
            *lock(&refused) = !is_due;
            is_due
        };
        let held_back =
            allow::tend_drains(&cluster, approval, &problems, &may_write, control).await;
        let held_back = match held_back {
            Ok(held_back) => held_back,
            Err(error) => {
                turns.end(Err(error));
                return turns.outcome();
            }
        };
        if !*lock(&refused) {
            turns.end(Ok(()));
        }
        if !held_back.is_empty() || problems.iter().any(|it| it.is_open() && it.source == SOURCE) {
            let judgement = Judgement::new(SOURCE, cluster.now(), PATIENCE, Box::new(|_, _| true));
            let symptoms = held_back.into_iter().map(symptom).collect();
            self.enter(vec![Judgement { symptoms, ..judgement }]).await?;
        }
        turns.outcome()
    }
}

fn symptom(HeldBack { nodes, why, is_failing }: HeldBack) -> Symptom {
    let (cause, severity, summary, next) = match is_failing {
        true => (
            "drains stopped",
            Severity::Critical,
            format!("failing, and not drained: {why}"),
            "look for a cause that they share, and drain what must be with kilter drain",
        ),
        false => (
            "drain kept",
            Severity::Warning,
            format!("no fault shows, but it is left drained: {why}"),
            "kilter undrain puts it back in service",
        ),
    };
    Symptom {
        kind: "approval".into(),
        cause: cause.to_owned(),
        subjects: vec![cause.into()],
        severity,
        nodes,
        summary,
        next: next.to_owned(),
        ..Symptom::default()
    }
}
