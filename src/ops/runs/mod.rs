//! Applying, resuming and undoing plans.

mod admit;
mod attempt;
mod find;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use tokio::sync::watch;

use crate::apply::index::{self, Holding};
use crate::apply::{self, Access, Preview, Run, RunProgress};
use crate::cluster::Cluster;
use crate::model::change::Written;
use crate::model::{Control, NodeName};
use crate::ops;
use crate::plan::changes::Direction;
use crate::plan::{Plan, Step, ansible, targets_of};
use crate::transport::Link;
pub use admit::{admit, look_ahead, unreachable, vet};
pub use attempt::Attempt;
pub use find::{
    Unattended, commands, find_journal, find_last, is_last, journals, journals_of, state_folders,
};

/// What applying a plan would do to the chosen nodes.
pub fn preview(cluster: &Cluster, plan: Plan) -> Result<Preview> {
    plan.check()?;
    Ok(Preview::apply(plan, &|node| cluster.is_chosen(node)))
}

/// What finishing a run, or its undo, would do to the chosen nodes but for those in `leave`.
/// It reads the nodes that the run has done, since they may have rebooted.
pub async fn preview_resume(cluster: &Cluster, run: Run, leave: &[NodeName]) -> Result<Preview> {
    let chosen = |node: &NodeName| cluster.is_chosen(node) && !leave.contains(node);
    let preview = Preview::resume(run, &chosen);
    if preview.direction() == Direction::Undo || preview.plan().origin != cluster.origin {
        return Ok(preview);
    }
    let links = links_to(cluster, targets_of(&preview.plan().steps).into_iter().filter(chosen))?;
    let run = apply::recheck(&preview, &links, &*cluster.slurm.driver).await;
    Ok(Preview::resume(run, &chosen))
}

fn links_to(
    cluster: &Cluster,
    nodes: impl Iterator<Item = NodeName>,
) -> Result<BTreeMap<NodeName, Arc<dyn Link>>> {
    nodes.map(|node| Ok((node.clone(), cluster.link(&node)?.clone()))).collect()
}

/// What undoing a run would do to the chosen nodes.
pub fn preview_undo(cluster: &Cluster, run: Run) -> Preview {
    Preview::undo(run, &|node| cluster.is_chosen(node))
}

/// For each node of the cluster and each key, the latest value that a run wrote and no undo
/// took back. Blocks on the disk.
pub fn writes_in_effect(cluster: &Cluster) -> Result<Vec<Written>> {
    Ok(index::in_effect(&cluster.state, Holding::Settings, &[])?)
}

/// A preview's changes for Ansible to make.
pub fn playbook(cluster: &Cluster, preview: &Preview) -> Result<String> {
    cluster.refuse_slip()?;
    admit::require_allowed(cluster, preview)?;
    ensure!(
        !preview.plan().is_all_or_none(),
        "a playbook cannot promise all nodes or none; apply the plan with Kilter"
    );
    ensure!(
        preview.steps().all(|step| step.action.slurm().is_none()),
        "a playbook cannot hold steps for Slurm; apply the plan, or skip those steps"
    );
    ensure!(
        !preview.steps().any(Step::only_measures),
        "a playbook cannot keep measurements; apply the plan with Kilter"
    );
    Ok(ansible::playbook(preview.plan(), preview.changes(), preview.wave_size()))
}

/// Carries out a preview that the admin has confirmed. Cancelling `control` stops it after the
/// steps under way. A node that fails is in the result, and is no error.
pub async fn apply(
    cluster: &Cluster,
    preview: &Preview,
    control: &Control,
    progress: &watch::Sender<RunProgress>,
) -> Result<RunProgress> {
    let permit = cluster.permit()?;
    admit(cluster, preview).await?;
    if !preview.allows_large_drain()
        && let Some(why) = ops::slurm::large_drains(cluster, preview).await?.first()
    {
        bail!("nothing was changed: {why}, which needs a second confirmation");
    }
    // A failure puts back what an earlier try wrote, too.
    let nodes = match preview.direction() == Direction::Apply && preview.plan().is_all_or_none() {
        true => targets_of(&preview.plan().steps),
        false => targets_of(preview.steps()),
    };
    let links = links_to(cluster, nodes.into_iter().chain(preview.locked().to_vec()))?;
    let slurm = &*cluster.slurm.driver;
    let resting = ops::sense::resting(cluster, preview)?;
    let (state, user, latest) = (preview.run().state(&cluster.state), who(), latest_order(cluster));
    let on_start = &|| {
        if !preview.steps().all(Step::only_measures) {
            Attempt::clear(&cluster.state);
        }
    };
    let access = Access { permit, links, slurm, state, user, latest, on_start, resting };
    ops::proposals::use_up(cluster, preview)?;
    let result = apply::carry_out(preview, &access, control, progress).await;
    if preview.steps().any(|step| step.target.node().is_none()) {
        cluster.slurm.expire().await;
    }
    let result = result?;
    ops::drift::note_run(cluster, preview.direction(), &result);
    ops::sense::keep_measurements(cluster, preview)?;
    Ok(result)
}

/// Runs are in one order across clusters, since `log` and `last` may look at them all.
fn latest_order(cluster: &Cluster) -> jiff::Timestamp {
    let all = cluster.state.parent().and_then(|folder| find::clusters(folder).ok());
    let latest = |state| Some(index::list([state]).ok()?.first()?.order);
    all.into_iter().flatten().filter_map(latest).max().unwrap_or_default()
}

/// The person at this console, as journals and locks name them.
pub fn who() -> String {
    let named = ["SUDO_USER", "LOGNAME", "USER"].into_iter().find_map(|v| std::env::var(v).ok());
    let user = named.unwrap_or_else(|| format!("uid{}", rustix::process::getuid().as_raw()));
    format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}

/// An admin is the same one on every login node.
pub fn login(who: &str) -> &str {
    who.rsplit_once('@').map_or(who, |(user, _)| user)
}
