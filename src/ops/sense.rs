//! Measurements: planning them, keeping them, and finding the slow nodes among them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};

use super::benchmark;
use crate::apply::{Preview, StepStatus, journal};
use crate::cluster::{Cluster, compute};
use crate::model::finding::Finding;
use crate::model::fleet::Metrics;
use crate::model::request::{Answer, Source};
use crate::model::{Control, Fleet, Host, NodeName, Observation, RuleFiles};
use crate::ops;
use crate::plan::changes::Direction;
use crate::plan::{Plan, Sense, Step, StepAction, Target};
use crate::resources::slow::{Measurement, SlowJudge};
use crate::resources::{ALONE, SENSED};
use crate::transport::Lane;

/// Where the simulated nodes have Kilter.
pub const DEMO_PROGRAM: &str = "/opt/kilter/bin/kilter";
/// An older measurement accuses no node.
const TELLING: SignedDuration = SignedDuration::from_hours(30 * 24);

/// A plan to measure every chosen node. Which are busy is decided each time that it is applied.
pub async fn plan(cluster: &Cluster, sense: Sense) -> Result<Plan> {
    ensure!(!cluster.is_recorded(), "a recording has no nodes to measure");
    sense.check().map_err(|why| anyhow!(why))?;
    let step = |host: &Host| Step {
        id: format!("sense/{}", host.name),
        target: Target::Node(host.name.clone()),
        subject: "sense".to_owned(),
        action: StepAction::Sense(sense.clone()),
        after: Vec::new(),
        needs_idle: false,
        survives_reboot: true,
        note: Some(sense.note()),
    };
    let steps = cluster.hosts.iter().map(step).collect();
    ops::plans::make(cluster, "measure performance", steps, Vec::new()).await
}

/// For a cluster of this machine alone.
pub async fn measure_here(cluster: &Cluster, scratch: PathBuf) -> Result<Metrics> {
    cluster.permit()?;
    let metrics = compute(move || benchmark::measure(&scratch)).await??;
    cluster
        .hosts
        .iter()
        .for_each(|host| measured(cluster, &host.name, cluster.now(), metrics.clone()));
    Ok(metrics)
}

fn measured(cluster: &Cluster, node: &NodeName, time: Timestamp, metrics: Metrics) {
    cluster.observe(Observation { metrics: Some(metrics), ..Observation::new(node.clone(), time) });
}

/// The nodes that were measured too lately to be loaded again.
pub(super) fn resting(cluster: &Cluster, preview: &Preview) -> Result<BTreeSet<NodeName>> {
    let mut resting = BTreeSet::new();
    if preview.direction() == Direction::Apply && preview.steps().any(Step::only_measures) {
        let (since, control) = (cluster.now().checked_sub(Sense::REST)?, Control::default());
        let note = |node: &NodeName, _: &str, _: Vec<_>| _ = resting.insert(node.clone());
        tokio::task::block_in_place(|| cluster.fleet_metrics(&["flops"], since, &control, note))?;
    }
    Ok(resting)
}

/// Takes what a run has just measured from its journal into history.
pub(super) fn keep_measurements(cluster: &Cluster, preview: &Preview) -> Result<()> {
    if !preview.steps().any(Step::only_measures) {
        return Ok(());
    }
    let run = journal::read(&journal::path(&cluster.state, &preview.run().id))?;
    for (&at, result) in run.passes.last().iter().flat_map(|it| &it.results) {
        let (time, standing) = (&result.time, &result.standing);
        let step = &run.plan.steps[at];
        let done = step.only_measures() && standing.status == StepStatus::Verified;
        let figures = standing.outputs.iter();
        let metrics: Metrics =
            figures.filter_map(|(name, it)| Some((name.clone(), it.parse().ok()?))).collect();
        if let Some(node) = step.target.node().filter(|_| done && !metrics.is_empty()) {
            measured(cluster, node, *time, metrics);
        }
    }
    Ok(())
}

/// Simulated nodes have figures before anyone has measured them. History is not told.
pub(super) async fn simulate_measurements(cluster: &Cluster) {
    if cluster.demo.is_none() {
        return;
    }
    let sources = [Source::Command(vec![DEMO_PROGRAM.into()])];
    let fleet = cluster.snapshot_with_peers();
    let asked = cluster.links.iter().map(|link| link.read(Lane::Slow, &sources));
    let answers = futures_util::future::join_all(Vec::from_iter(asked)).await;
    for (host, answer) in cluster.hosts.iter().chain(&cluster.peers).zip(answers) {
        let is_measured = fleet.node(&host.name).is_some_and(|it| !it.metrics.is_empty());
        if let (false, Ok([Answer::Output(output)])) = (is_measured, answer.as_deref()) {
            cluster.suppose_metrics(&host.name, Sense::figures(&output.stdout).unwrap_or_default());
        }
    }
}

/// The nodes of `fleet` that history shows to be slower than their like. Blocks on the disk.
pub(super) fn slow_nodes(
    cluster: &Cluster,
    rules: &RuleFiles,
    fleet: &Fleet,
    control: &Control,
) -> Result<Vec<Finding>> {
    let names: Vec<_> = [ALONE].into_iter().chain(SENSED.map(|(name, _)| name)).collect();
    let mut crowded = BTreeSet::new();
    let mut measured = BTreeMap::<String, Vec<_>>::new();
    cluster.history.metrics_of(
        fleet.nodes.iter().map(|node| &node.name),
        &names,
        fleet.now.checked_sub(TELLING)?,
        control,
        |node, name, past| {
            let Some(at) = fleet.position(node) else { return };
            if name == ALONE {
                return crowded.extend(past.iter().filter(|it| it.1 == 0.0).map(|it| (at, it.0)));
            }
            let past = past.into_iter().map(|(time, value)| Measurement {
                time,
                value,
                alone: !crowded.contains(&(at, time)),
            });
            measured.entry(name.into()).or_default().push((&*fleet.nodes[at], past.collect()));
        },
    )?;
    if measured.is_empty() {
        return Ok(Vec::new());
    }
    let (judge, mut findings) = (SlowJudge::read(rules)?, Vec::new());
    for metric in SENSED {
        let measured = measured.get(metric.0).map_or(&[][..], Vec::as_slice);
        findings.extend(judge.judge(metric, measured, cluster.seed)?);
    }
    Ok(findings)
}
