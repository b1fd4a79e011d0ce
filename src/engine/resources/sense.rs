//! Measurements: planning them, keeping them, and finding the slow nodes among them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};

use super::benchmark;
use crate::apply::{Preview, Status, journal};
use crate::engine::{Engine, compute};
use crate::model::finding::Finding;
use crate::model::fleet::Metrics;
use crate::model::request::{Answer, Source};
use crate::model::{Control, Fleet, Host, NodeName, Observation, lock};
use crate::plan::changes::Direction;
use crate::plan::{Action, OriginKind, Plan, Sense, Step, Target};
use crate::resources::slow::{Judge, Measurement};
use crate::resources::{ALONE, SENSED};
use crate::transport::Lane;

/// Where the simulated nodes have Kilter.
pub const DEMO_PROGRAM: &str = "/opt/kilter/bin/kilter";
/// An older measurement accuses no node.
const TELLING: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Engine {
    /// A plan to measure every chosen node. Which are busy is decided each time that it is applied.
    pub async fn plan_sense(&self, sense: Sense) -> Result<Plan> {
        ensure!(self.origin.kind != OriginKind::Replay, "a recording has no nodes to measure");
        sense.check().map_err(|why| anyhow!(why))?;
        let step = |host: &Host| Step {
            id: format!("sense/{}", host.name),
            target: Target::Node(host.name.clone()),
            subject: "sense".to_owned(),
            action: Action::Sense(sense.clone()),
            after: Vec::new(),
            needs_idle: false,
            survives_reboot: true,
            note: Some(sense.note()),
        };
        let steps = self.hosts.iter().map(step).collect();
        self.new_plan("measure performance", steps, Vec::new()).await
    }

    /// For an engine on this machine alone.
    pub async fn sense_here(&self, scratch: PathBuf) -> Result<Metrics> {
        self.permit()?;
        let metrics = compute(move || benchmark::measure(&scratch)).await??;
        self.hosts.iter().for_each(|host| self.measured(&host.name, self.now(), metrics.clone()));
        Ok(metrics)
    }

    fn measured(&self, node: &NodeName, time: Timestamp, metrics: Metrics) {
        self.observe(Observation {
            metrics: Some(metrics),
            ..Observation::new(node.clone(), time)
        });
    }

    /// The nodes that were measured too lately to be loaded again.
    pub(in crate::engine) fn resting(&self, preview: &Preview) -> Result<BTreeSet<NodeName>> {
        let mut resting = BTreeSet::new();
        if preview.direction() == Direction::Apply && preview.steps().any(Step::only_measures) {
            let (since, control) = (self.now().checked_sub(Sense::REST)?, Control::default());
            let note = |node: &NodeName, _: &str, _: Vec<_>| _ = resting.insert(node.clone());
            tokio::task::block_in_place(|| self.fleet_metrics(&["flops"], since, &control, note))?;
        }
        Ok(resting)
    }

    /// Takes what a run has just measured from its journal into history.
    pub(in crate::engine) fn keep_measurements(&self, preview: &Preview) -> Result<()> {
        if !preview.steps().any(Step::only_measures) {
            return Ok(());
        }
        let run = journal::read(&journal::path(&self.state, &preview.run().id))?;
        for (&at, (time, standing)) in run.sittings.last().iter().flat_map(|it| &it.results) {
            let step = &run.plan.steps[at];
            let done = step.only_measures() && standing.status == Status::Verified;
            let figures = standing.outputs.iter();
            let metrics: Metrics =
                figures.filter_map(|(name, it)| Some((name.clone(), it.parse().ok()?))).collect();
            if let Some(node) = step.target.node().filter(|_| done && !metrics.is_empty()) {
                self.measured(node, *time, metrics);
            }
        }
        Ok(())
    }

    /// Simulated nodes have figures before anyone has measured them. History is not told.
    pub(super) async fn simulate_measurements(&self) {
        if self.origin.kind != OriginKind::Demo {
            return;
        }
        let sources = [Source::Command(vec![DEMO_PROGRAM.into()])];
        let asked = self.links.iter().map(|link| link.read(Lane::Slow, &sources));
        let answers = futures_util::future::join_all(Vec::from_iter(asked)).await;
        for (node, answer) in lock(&self.nodes).iter_mut().zip(answers) {
            if let (true, Ok([Answer::Output(output)])) =
                (node.metrics.is_empty(), answer.as_deref())
            {
                Arc::make_mut(node).metrics = Sense::figures(&output.stdout).unwrap_or_default();
            }
        }
    }

    /// The nodes of `fleet` that history shows to be slower than their like. Blocks on the disk.
    pub(in crate::engine) fn slow_nodes(
        &self,
        fleet: &Fleet,
        control: &Control,
    ) -> Result<Vec<Finding>> {
        let names: Vec<_> = [ALONE].into_iter().chain(SENSED.map(|(name, _)| name)).collect();
        let mut crowded = BTreeSet::new();
        let mut measured = BTreeMap::<String, Vec<_>>::new();
        self.metrics_of(
            fleet.nodes.iter().map(|node| &node.name),
            &names,
            fleet.now.checked_sub(TELLING)?,
            control,
            |node, name, past| {
                let Some(at) = fleet.position(node) else { return };
                if name == ALONE {
                    return crowded
                        .extend(past.iter().filter(|it| it.1 == 0.0).map(|it| (at, it.0)));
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
        let (judge, mut findings) = (Judge::read(&self.rules)?, Vec::new());
        for metric in SENSED {
            let measured = measured.get(metric.0).map_or(&[][..], Vec::as_slice);
            findings.extend(judge.judge(metric, measured, self.seed)?);
        }
        Ok(findings)
    }
}
