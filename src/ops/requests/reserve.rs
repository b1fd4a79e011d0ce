//! Keeping the requests' reservations in step under a standing approval.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::time::Instant;

use super::{RequestDesk, limits};
use crate::model::Control;
use crate::ops;
use crate::ops::allow::Approval;
use crate::ops::discover::{HOURS, ReservationTerms};
use crate::plan::Step;
use crate::slurm::plan::SlurmAction;
use crate::slurm::state::{Queue, Reservation};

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

/// The reservation that a step is about, as it is and as it is to be.
fn change(step: &Step) -> [Option<&Reservation>; 2] {
    match step.action.slurm() {
        Some(SlurmAction::SetReservation { from, to, .. }) => [from.as_deref(), to.as_deref()],
        _ => [None, None],
    }
}

fn name(step: &Step) -> &str {
    change(step).into_iter().flatten().next().map_or("", |it| &it.name)
}

/// Leaves out what the approval does not cover, which is for an admin to plan.
fn keep_covered(steps: &mut Vec<Step>, approval: &Approval, queue: &Queue) {
    let mut in_all = limits::reserved_in_all(queue);
    steps.retain(|step| {
        let [from, to] = change(step).map(|it| it.map_or(0, |it| it.nodes.len()));
        let mut nodes = change(step).into_iter().flatten().flat_map(|it| &it.nodes);
        let after = in_all.saturating_sub(from) + to;
        let is_covered =
            nodes.all(|it| approval.nodes.contains(it)) && (after <= approval.cap || to < from);
        in_all = if is_covered { after } else { in_all };
        is_covered
    });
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
        let terms = ReservationTerms {
            until: Some(approval.until),
            refused: self.failed.keys().cloned().collect(),
            ..ReservationTerms::renewing(HOURS)
        };
        let (mut steps, _) = desk.node_pools.steps(&desk.book(), &terms, &queue)?;
        keep_covered(&mut steps, approval, &queue);
        self.failed.retain(|failed, _| steps.iter().any(|step| name(step) == failed));
        let (again, new): (Vec<_>, _) =
            steps.iter().cloned().partition(|step| self.failed.contains_key(name(step)));
        let is_due = |step: &Step| self.failed[name(step)].next_try <= Instant::now();
        let again = Vec::from_iter(again.into_iter().filter(is_due).map(|step| vec![step]));
        let is_rested = self.last_run.is_none_or(|it| it.elapsed() >= REST);
        for steps in [new].into_iter().chain(again).filter(|it| is_rested && !it.is_empty()) {
            let names = Vec::from_iter(steps.iter().map(|step| name(step).to_owned()));
            let run = async {
                let plan = ops::plans::make(cluster, "reserve for requests", steps, Vec::new());
                let run = ops::allow::carry_out(cluster, approval, plan.await?, control).await?;
                let said = || Vec::from_iter(run.targets.iter().map(|it| &*it.detail)).join("; ");
                if run.is_well() { Ok(()) } else { Err(anyhow!(said())) }
            };
            let outcome: Result<()> = run.await;
            self.last_run = Some(Instant::now());
            names.into_iter().for_each(|name| self.note(name, &outcome));
        }
        // One that cannot be deleted is about to end.
        for step in steps.iter().filter(|step| change(step)[1].is_some()) {
            if let Some(it) = self.failed.get(name(step)).filter(|it| it.tries >= TRIES_UNTOLD) {
                bail!("{}: {}", step.subject, it.why);
            }
        }
        Ok(())
    }

    fn note(&mut self, name: String, outcome: &Result<()>) {
        let tries = self.failed.remove(&name).map_or(0, |it| it.tries) + 1;
        if let Err(error) = outcome {
            let delay = REST.saturating_mul(3_u32.saturating_pow(tries - 1)).min(LONGEST_DELAY);
            let why = format!("{error:#}");
            tracing::warn!(name, tries, why, "not reserved");
            self.failed.insert(name, Failure { tries, next_try: Instant::now() + delay, why });
        }
    }
}
