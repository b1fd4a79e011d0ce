//! The one way in which a plan is carried out with nobody there.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use tokio::sync::watch;

use super::store::{self, Approval, ApprovalKind, ApprovalState, ChangedWeights};
use crate::apply::{self, Access, Preview, RunProgress, index, journal};
use crate::cluster::Cluster;
use crate::model::text::count;
use crate::model::{Control, NodeName, nodeset};
use crate::ops;
use crate::plan::{Plan, Step};
use crate::slurm::plan::{Draft, RESERVATION_PREFIX, SlurmAction};
use crate::slurm::state::{Queue, QueueNode};

/// How many runs are kept for each approval.
const RUNS_KEPT: usize = 200;
/// What comes between a title and the id of its approval.
pub(super) const UNDER: &str = ", under approval ";

/// The approval of this kind that may be acted on now. A read-only Kilter has none.
pub fn in_force(cluster: &Cluster, kind: ApprovalKind) -> Result<Option<Approval>> {
    if cluster.settings.read_only || cluster.is_recorded() {
        return Ok(None);
    }
    let mut all =
        store::of_kind(&cluster.state, kind, cluster.settings.require_approval)?.into_iter();
    Ok(all.find(|it| it.state(Timestamp::now()) == ApprovalState::InForce))
}

/// Carries out a plan if the approval, as it is on disk now, covers every step. Otherwise nothing
/// is changed. A step that fails is in the result, and is no error.
pub async fn carry_out(
    cluster: &Cluster,
    approval: &Approval,
    mut plan: Plan,
    control: &Control,
) -> Result<RunProgress> {
    let permit = cluster.permit()?;
    let all = store::of_kind(&cluster.state, approval.kind, cluster.settings.require_approval)?;
    let id = &approval.id;
    let found = all.into_iter().find(|it| it.id == *id);
    let mut approval = found.with_context(|| format!("approval {id} is gone"))?;
    approval.nodes.retain(|node| cluster.is_chosen(node));
    if plan.steps.is_empty() {
        return Ok(RunProgress::default());
    }
    plan.title = format!("{}{UNDER}{id}", plan.title);
    plan.id = plan.digest();
    plan.check()?;
    let preview = Preview::apply(plan, &|_| true);
    (admit(cluster, &approval, &preview).await)
        .with_context(|| format!("approval {id} does not cover the plan"))?;
    let folder = approval.folder(&cluster.state);
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let access = Access {
        permit,
        // With no link, no step could reach a node.
        links: Default::default(),
        slurm: &*cluster.slurm.driver,
        state: &folder,
        user: format!("approval-{id}@{host}"),
        latest: prune(&folder)?,
        on_start: &|| {},
        resting: BTreeSet::new(),
    };
    let progress = watch::Sender::new(RunProgress::default());
    let result = apply::carry_out(&preview, &access, control, &progress).await;
    cluster.slurm.expire().await;
    Ok(result?)
}

/// For a caller that will try again, and has only to say why it must.
pub fn require_success(run: &RunProgress) -> Result<()> {
    let why = run.targets.iter().map(|it| &*it.detail).find(|it| !it.is_empty());
    ensure!(run.is_well(), "run {} did not finish: {}", run.run, why.unwrap_or("it was stopped"));
    Ok(())
}

async fn admit(cluster: &Cluster, approval: &Approval, preview: &Preview) -> Result<()> {
    let (plan, Approval { origin, controller, .. }) = (preview.plan(), approval);
    ensure!(*origin == cluster.origin && *origin == plan.origin, "it is for {origin}");
    ensure!(plan.controller.as_ref() == Some(controller), "it is for Slurm's {controller}");
    ops::slurm::admit_controller(cluster, preview).await?;
    if let Some(why) = ops::slurm::large_drains(cluster, preview).await?.first() {
        bail!("{why}");
    }
    let changed = match approval.kind {
        ApprovalKind::Weights => ChangedWeights::read(&cluster.state)?,
        _ => ChangedWeights::default(),
    };
    covers(approval, &plan.steps, &*cluster.slurm.queue().await?, &changed, Timestamp::now())
}

/// Putting a weight back is the one step that outlasts its approval, and that no cap counts.
pub(super) fn covers(
    approval: &Approval,
    steps: &[Step],
    queue: &Queue,
    changed: &ChangedWeights,
    now: Timestamp,
) -> Result<()> {
    use {ApprovalKind::*, SlurmAction::*};
    let Approval { kind, cap, .. } = *approval;
    let mut reservations: Vec<_> = queue.reservations.iter().collect();
    reservations.retain(|it| it.name.starts_with(RESERVATION_PREFIX) && it.end > now);
    let mut held = BTreeSet::from_iter(match kind {
        Drains => drained_unattended(queue).map(|node| &node.name).collect(),
        Reservations => reservations.iter().flat_map(|it| &it.nodes).collect(),
        Weights => Vec::new(),
    });
    let before = held.len();
    for step in steps {
        let mut nodes: Vec<&NodeName> = step.nodes().collect();
        match (kind, step.action.slurm()) {
            (Weights, Some(SetWeight { node, from, to })) => {
                if changed
                    .nodes
                    .get(node)
                    .is_some_and(|it| it.own == *to && it.given.contains(from))
                {
                    continue;
                }
                held.insert(node);
            }
            (Drains, Some(Drain { node, reason, kept: None })) if Draft::is_watchers(reason) => {
                held.insert(node);
            }
            (Drains, Some(Undrain { node, reason, failing: false }))
                if Draft::is_watchers(reason) =>
            {
                held.remove(node);
            }
            (Reservations, Some(SetReservation { from, to, .. })) => {
                nodes.extend(from.iter().flat_map(|it| &it.nodes));
                reservations.retain(|it| from.iter().chain(to).all(|own| own.name != it.name));
                reservations.extend(to.as_deref());
                held = reservations.iter().flat_map(|it| &it.nodes).collect();
            }
            _ => bail!("it is for {}, and step {} is: {}", kind.name(), step.id, step.subject),
        }
        let state = approval.state(now);
        ensure!(state == ApprovalState::InForce, "it is {}", state.name());
        nodes.retain(|node| !approval.nodes.contains(*node));
        ensure!(nodes.is_empty(), "it is not for {}", nodeset::fold(nodes));
    }
    // What is over a cap that has been lowered can still be given back.
    let (after, cap_is) = (held.len(), count(cap, "node"));
    ensure!(after <= cap || after < before, "its cap is {cap_is}, and this would make {after}");
    Ok(())
}

/// The nodes that a watcher drained, and whose reason nobody has changed since.
pub(super) fn drained_unattended(queue: &Queue) -> impl Iterator<Item = &QueueNode> {
    let is_marked = |it: &QueueNode| it.reason.as_ref().is_some_and(|it| Draft::is_watchers(it));
    queue.nodes.iter().filter(move |node| node.drained && is_marked(node))
}

/// Makes room for one more run, and returns the order of the latest.
fn prune(folder: &Path) -> Result<Timestamp> {
    let journals = index::list([folder.to_owned()])?;
    for old in journals.iter().skip(RUNS_KEPT - 1).filter(|it| !journal::is_running(&it.path)) {
        // One that stays is tried again at the next run.
        let _ = std::fs::remove_file(&old.path);
    }
    Ok(journals.first().map(|it| it.order).unwrap_or_default())
}
