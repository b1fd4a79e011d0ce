//! What a preview must pass before it is carried out. Every command and the console come here.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, stream};
use rustc_hash::FxHashSet;

use crate::apply::Preview;
use crate::cluster::Cluster;
use crate::model::request::Source;
use crate::model::{NodeName, nodeset};
use crate::ops;
use crate::plan::changes::Direction;
use crate::plan::{OriginKind, Step, is_slurm_conf, targets_of};
use crate::slurm::SlurmError;
use crate::transport::Lane;

const AT_ONCE: usize = 256;

/// Refuses steps that the allowlist does not name, whoever put them in the plan.
pub(super) fn require_allowed(cluster: &Cluster, preview: &Preview) -> Result<()> {
    let (allowlist, is_whole) = (cluster.allowlist()?, preview.plan().is_all_or_none());
    let mut judged = FxHashSet::default();
    for step in preview.steps().filter(|step| judged.insert((&step.action, step.needs_idle))) {
        // A node is at risk from a slurm.conf that differs, so one for all waits for no idle node.
        let verdict = match is_whole && step.action.path().is_some_and(is_slurm_conf) {
            true => allowlist.permits(&Step { needs_idle: true, ..step.clone() }),
            false => allowlist.permits(step),
        };
        if let Err(why) = verdict {
            let Step { id, target, .. } = step;
            bail!("the plan is refused at step {id}, on {target}: {why}");
        }
    }
    Ok(())
}

/// Says why a preview may not be carried out here.
pub async fn admit(cluster: &Cluster, preview: &Preview) -> Result<()> {
    vet(cluster, preview).await?;
    ops::proposals::require_approval(cluster, preview)
}

/// As `admit`, before anyone is asked to confirm. It also has the preview name the nodes that do
/// not answer, and say how its proposal stands.
pub async fn look_ahead(cluster: &Cluster, preview: &mut Preview) -> Result<()> {
    vet(cluster, preview).await?;
    // A measurement goes on past any node.
    let changing = targets_of(preview.steps().filter(|step| !step.only_measures()));
    preview.unreachable = unreachable(cluster, changing).await?;
    let proposal = ops::proposals::of_preview(cluster, preview).ok().flatten();
    preview.proposal = proposal.map(|it| it.story());
    ops::proposals::require_approval(cluster, preview)
}

/// Those of these nodes that do not answer, and why.
pub async fn unreachable(
    cluster: &Cluster,
    nodes: Vec<NodeName>,
) -> Result<BTreeMap<NodeName, String>> {
    let mut asked = Vec::new();
    for node in nodes {
        let link = cluster.link(&node)?;
        asked.push(async move {
            let anything = [Source::Files(vec!["/proc/loadavg".into()])];
            link.read(Lane::Slow, &anything).await.err().map(|why| (node, why.to_string()))
        });
    }
    let answers: Vec<_> = stream::iter(asked).buffer_unordered(AT_ONCE).collect().await;
    Ok(answers.into_iter().flatten().collect())
}

/// All that `admit` asks but a second admin's approval.
pub async fn vet(cluster: &Cluster, preview: &Preview) -> Result<()> {
    cluster.refuse_slip()?;
    let (origin, here) = (&preview.plan().origin, &cluster.origin);
    match origin.kind {
        OriginKind::Replay => bail!(
            "the plan was made from {origin}, so it can only be previewed or exported; \
             make it again on the live nodes"
        ),
        _ if origin == here => {}
        OriginKind::Demo => bail!(
            "the plan is for {origin}, not for {here}; add --{}",
            origin.cluster.replace('-', "=")
        ),
        OriginKind::Live => bail!(
            "the plan is for {origin}, not for {here}; give the -i and -F that it was made with"
        ),
    }
    // What a run wrote can be taken back even after the allowlist has been narrowed.
    if preview.direction() == Direction::Apply {
        require_allowed(cluster, preview)?;
    }
    // A bad slurm.conf may be why Slurm is silent, and the old one must go back all the same.
    let is_rescue = preview.direction() == Direction::Undo && preview.plan().is_all_or_none();
    match ops::slurm::admit_controller(cluster, preview).await {
        Err(silence) if is_rescue && silence.is::<SlurmError>() => {}
        admitted => admitted?,
    }
    require_same_addresses(cluster, preview).await?;
    ops::rollout::require_whole(cluster, preview).await
}

async fn require_same_addresses(cluster: &Cluster, preview: &Preview) -> Result<()> {
    let (plan, mut moved) = (preview.plan(), BTreeMap::new());
    for (node, address) in ops::plans::addresses(cluster, targets_of(preview.steps())).await? {
        let address = address.with_context(|| format!("cannot tell where {node} leads"))?;
        if plan.addresses.get(&node) != Some(&address) {
            moved.insert(node, address);
        }
    }
    let Some((node, now)) = moved.first_key_value() else { return Ok(()) };
    bail!(
        "the address of {} has changed since the plan was made: {node} was {}, and is now {now}; \
         make the plan again, or leave them out with -x",
        nodeset::fold(moved.keys()),
        plan.addresses.get(node).map_or("unknown", String::as_str),
    )
}
