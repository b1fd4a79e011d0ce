//! Proposing fixes, and showing how a watched file differs.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use crate::cluster::facts::together;
use crate::cluster::{Cluster, compute};
use crate::drift::fix::watched::{self, FileVersion, Watched};
use crate::drift::fix::{Allowlist, Fix, FixDraft, Planned, plan_node};
use crate::drift::{self, Hold};
use crate::model::finding::{Finding, Side};
use crate::model::request::Source;
use crate::model::text::count;
use crate::model::{Control, Fleet, NodeName};
use crate::ops;
use crate::plan::Plan;
use crate::probe::facts::Shown;

/// Puts in the place of each split or change under way that has a side which `is_right` the
/// drift of the chosen nodes from that side. A value that is accepted stays.
pub fn take_side(
    cluster: &Cluster,
    findings: Vec<Finding>,
    is_right: impl Fn(&Side) -> bool,
) -> Result<Vec<Finding>> {
    let (judge, fleet, mut decided) = (ops::drift::judge(cluster)?, cluster.snapshot(), Vec::new());
    for finding in findings {
        match finding.choices().find(|side| is_right(side)) {
            Some(side) => decided.extend(finding.toward(side).map(|mut drift| {
                let (key, found) = (&drift.key, drift.found.as_ref());
                drift
                    .nodes
                    .retain(|it| cluster.is_chosen(it) && !judge.accepts(key, found, it, &fleet));
                drift
            })),
            None => decided.push(finding.clone()),
        }
    }
    decided.retain(|finding| !finding.nodes.is_empty());
    Ok(decided)
}

/// A plan for those findings that may be fixed, with advice on the rest. Changes nothing.
pub async fn plan(cluster: &Arc<Cluster>, findings: &[Finding], control: &Control) -> Result<Plan> {
    let allowlist = cluster.allowlist()?;
    let (mut fixes, mut proposal) = (Vec::new(), FixDraft::default());
    let mut open = Vec::new();
    for row in drift::rows(findings) {
        let device = row.typical().device.as_ref().filter(|_| row.is_folded());
        // A device that came or went gets one piece of advice, however many keys it has.
        match device
            .filter(|it| it.came_or_went())
            .and_then(|_| Hold::of(row.typical(), &allowlist))
        {
            Some((_, advice)) => {
                let Finding { key, nodes, .. } = row.first();
                proposal.advise(key, nodes, format!("{}. {advice}", row.summary()));
            }
            None => open.extend(row.findings),
        }
    }
    let prepared = open.iter().enumerate().map(|(at, &finding)| {
        let fix = prepare(cluster, &allowlist, finding);
        async move { Ok((at, fix.await)) }
    });
    for (at, fix) in together(prepared.collect(), control).await? {
        match fix {
            Ok(fix) => fixes.push(fix),
            Err(why) => proposal.advise(&open[at].key, &open[at].nodes, why),
        }
    }
    add_steps(cluster, &fixes, &mut proposal, control).await?;
    let (steps, advice) = proposal.finish();
    let mut keys: Vec<_> = steps.iter().map(|step| &*step.subject).collect();
    keys.sort_unstable();
    keys.dedup();
    let title = match keys[..] {
        [key] => format!("Fix {key}"),
        _ => format!("Fix {}", count(keys.len(), "key")),
    };
    let plan = ops::plans::make(cluster, &title, steps, advice).await?;
    ops::drift::note_planned(cluster, findings, &plan, control).await;
    Ok(plan)
}

/// Reads the nodes of these fixes, and adds their steps or the advice that takes their place.
pub(super) async fn add_steps(
    cluster: &Cluster,
    fixes: &[Fix<'_>],
    proposal: &mut FixDraft,
    control: &Control,
) -> Result<()> {
    let fleet = cluster.snapshot();
    let mut by_node: BTreeMap<&NodeName, Vec<usize>> = BTreeMap::new();
    for (at, fix) in fixes.iter().enumerate() {
        fix.finding.nodes.iter().for_each(|node| by_node.entry(node).or_default().push(at));
    }
    let jobs = by_node.iter().map(|(node, own)| {
        plan_on(cluster, node, own.iter().map(|&at| &fixes[at]).collect(), &fleet)
    });
    let mut planned = Vec::new();
    for ((node, own), steps) in by_node.iter().zip(together(jobs.collect(), control).await?) {
        planned.extend(own.iter().zip(steps).map(|(&at, steps)| (at, *node, steps)));
    }
    planned.sort_by_key(|(at, ..)| *at);
    for (at, node, steps) in planned {
        proposal.add(&fixes[at].finding.key, node, steps);
    }
    Ok(())
}

/// A finding's fix, with a peer's file if it needs one; or the advice that takes its place.
async fn prepare<'a>(
    cluster: &Cluster,
    allowlist: &'a Allowlist,
    finding: &'a Finding,
) -> Result<Fix<'a>, String> {
    if let Some((_, advice)) = Hold::of(finding, allowlist) {
        return Err(advice);
    }
    let mut fix = allowlist.fix(finding)?;
    let Some(file) = fix.watched() else { return Ok(fix) };
    let mut obstacle =
        "No peer has the expected file to copy. `kilter rollout file` sends one of yours."
            .to_owned();
    for peer in watched::agreeing_peers(finding) {
        let shown = look(cluster, peer, |shown| file.sources(shown)).await;
        match shown.and_then(|shown| fix.restore_from(peer, &shown)) {
            Ok(()) => return Ok(fix),
            Err(why) => obstacle = format!("Cannot copy the file from {peer}. {why}"),
        }
    }
    Err(obstacle)
}

async fn plan_on(
    cluster: &Cluster,
    name: &NodeName,
    fixes: Vec<&Fix<'_>>,
    fleet: &Fleet,
) -> Result<Vec<Planned>> {
    let node = fleet.node(name).with_context(|| format!("{name} is not among the chosen nodes"))?;
    let wanted = |shown: &Shown| fixes.iter().flat_map(|fix| fix.sources(shown)).collect();
    let (shown, obstacle) = match look(cluster, name, wanted).await {
        Ok(shown) => (shown, None),
        Err(why) => (Shown::default(), Some(why)),
    };
    // Some fixes need no look at the node, so even a recording can preview them.
    let planned = plan_node(&fixes, node, &shown).into_iter();
    Ok(planned.map(|steps| steps.map_err(|why| obstacle.clone().unwrap_or(why))).collect())
}

/// As `ask`, with any obstacle as a sentence.
async fn look(
    cluster: &Cluster,
    node: &NodeName,
    wanted: impl Fn(&Shown) -> Vec<Source>,
) -> Result<Shown, String> {
    let link = cluster.link(node).map_err(|why| format!("Its files are needed, but {why}."))?;
    let shown = cluster.gathering.ask(&**link, wanted).await;
    shown.map_err(|why| format!("The node could not be reached: {why}."))
}

async fn version(
    cluster: &Cluster,
    file: Watched<'_>,
    node: &NodeName,
) -> Result<Option<FileVersion>> {
    let shown = look(cluster, node, |shown| file.sources(shown)).await;
    shown.and_then(|shown| file.version(&shown)).map_err(|why| anyhow!("{node}: {why}"))
}

/// Whether `key` is the hash of a file, so that there is a diff to ask for.
pub fn is_watched(cluster: &Cluster, key: &str) -> bool {
    cluster.probes().is_ok_and(|probes| Watched::of(&probes, key).is_some())
}

/// A watched file on two nodes, as a unified diff from `a` to `b`. Empty when they agree.
pub async fn diff_file(cluster: &Cluster, key: &str, a: &NodeName, b: &NodeName) -> Result<String> {
    let probes = cluster.probes()?;
    let file = Watched::of(&probes, key).with_context(|| format!("{key} is not a watched file"))?;
    let (old, new) = tokio::try_join!(version(cluster, file, a), version(cluster, file, b))?;
    let (a, b) = (a.clone(), b.clone());
    compute(move || watched::diff([(&a, old.as_ref()), (&b, new.as_ref())])).await
}

/// How a watched file on a finding's first node differs from an agreeing peer's.
pub async fn diff_finding(cluster: &Cluster, finding: &Finding) -> Result<String> {
    let node = finding.nodes.first().context("the finding names no node")?;
    let mut diff = Err(anyhow!("no peer has the expected file"));
    for peer in watched::agreeing_peers(finding) {
        diff = diff_file(cluster, &finding.key, peer, node).await;
        if diff.is_ok() {
            break;
        }
    }
    diff
}
