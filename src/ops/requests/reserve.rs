//! Keeping the requests' reservations in step under a standing approval.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::time::Instant;

use super::RequestDesk;
use crate::model::Control;
use crate::ops;
use crate::ops::allow::Approval;
use crate::ops::discover::{HOURS, ReservationTerms};
use crate::plan::Step;
use crate::slurm::plan::SlurmAction;

/// Between two runs, so that a job which keeps changing its mind does not keep Slurm busy.
const REST: Duration = Duration::from_secs(3);
const LONGEST_DELAY: Duration = Duration::from_secs(600);
/// A step fails now and then because a job got to a node first. More often, someone must look.
const TRIES_UNTOLD: u32 = 3;

/// The steps that have failed, by their reservation.
#[derive(Default)]
pub struct ReservationAttempts {
    failed: BTreeMap<String, Failure>,
    last_run: Option<Instant>,
}

struct Failure {
    tries: u32,
    next_try: Instant,
    why: String,
}

/// Slurm keeps a reservation for which a job still waits, which is its owner's affair.
fn only_frees(step: &Step) -> bool {
    matches!(step.action.slurm(), Some(SlurmAction::SetReservation { to: None, .. }))
}

impl ReservationAttempts {
    /// Steps go together until one fails. Then each goes alone, so that none holds up another.
    pub async fn follow(
        &mut self,
        desk: &RequestDesk,
        approval: &Approval,
        control: &Control,
    ) -> Result<()> {
        let cluster = desk.node_pools.home();
        let Some(queue) = desk.fresh_queue() else { return Ok(()) };
        let terms =
            ReservationTerms { until: Some(approval.until), ..ReservationTerms::renewing(HOURS) };
        let (steps, _) = desk.node_pools.steps(&desk.book(), &terms, &queue)?;
        self.failed.retain(|subject, _| steps.iter().any(|step| step.subject == *subject));
        let (again, new): (Vec<_>, _) =
            steps.iter().cloned().partition(|step| self.failed.contains_key(&step.subject));
        let is_due = |step: &Step| self.failed[&step.subject].next_try <= Instant::now();
        let again = Vec::from_iter(again.into_iter().filter(is_due).map(|step| vec![step]));
        let is_rested = self.last_run.is_none_or(|it| it.elapsed() >= REST);
        for steps in [new].into_iter().chain(again).filter(|it| is_rested && !it.is_empty()) {
            let subjects = Vec::from_iter(steps.iter().map(|step| step.subject.clone()));
            let run = async {
                let plan = ops::plans::make(cluster, "reserve for requests", steps, Vec::new());
                let run = ops::allow::carry_out(cluster, approval, plan.await?, control).await?;
                let said = || Vec::from_iter(run.targets.iter().map(|it| &*it.detail)).join("; ");
                if run.is_well() { Ok(()) } else { Err(anyhow!(said())) }
            };
            let outcome: Result<()> = run.await;
            self.last_run = Some(Instant::now());
            subjects.into_iter().for_each(|subject| self.note(subject, &outcome));
        }
        for step in steps.iter().filter(|step| !only_frees(step)) {
            if let Some(it) = self.failed.get(&step.subject).filter(|it| it.tries >= TRIES_UNTOLD) {
                bail!("{}: {}", step.subject, it.why);
            }
        }
        Ok(())
    }

    fn note(&mut self, subject: String, outcome: &Result<()>) {
        let tries = self.failed.remove(&subject).map_or(0, |it| it.tries) + 1;
        if let Err(error) = outcome {
            let delay = REST.saturating_mul(3_u32.saturating_pow(tries - 1)).min(LONGEST_DELAY);
            let why = format!("{error:#}");
            tracing::warn!(subject, tries, why, "not reserved");
            self.failed.insert(subject, Failure { tries, next_try: Instant::now() + delay, why });
        }
    }
}
