//! Choosing nodes by preference, on what each is forecast to deliver.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use jiff::SignedDuration;

use super::discover::NEAR;
use super::fitness::{Fitness, Unfit};
use super::forecast::{LOAD, TEMPERATURE, load};
use crate::cluster::{Cluster, compute};
use crate::model::diagnostic::did_you_mean;
use crate::model::fleet::Metrics;
use crate::model::nodeset::fold;
use crate::model::{Control, Fleet, Node, NodeName};
use crate::ops;
use crate::resources::forecast::Series;
use crate::resources::select::{Clustering, MeasuredNodes, NODE_LIMIT};
use crate::resources::{LINK, NET, Need, Preference, Preferences, SENSED, Weights, as_slurm_has};
use crate::slurm::state::{FinishedFilter, HeldBy, Queue};

/// Metrics that need no benchmark: degrees below 100, the idle share, and the fastest link's Gb/s.
const COOL: &str = "cool";
const IDLE: &str = "idle";
const FABRIC: &str = "fabric";
/// Why a node with jobs is left out.
pub const HELD: &str = "held by jobs";
const RECENT: SignedDuration = SignedDuration::from_mins(10);
const DAYS_OF_RUNS: u32 = 90;

/// What a selection is to favour, and what it must have.
#[derive(Clone, Debug)]
pub struct Wish {
    pub preference: Preference,
    pub needs: Vec<Need>,
    /// `None` has it chosen.
    pub lambda: Option<f64>,
    /// Nodes that have jobs, or are soon reserved, may be chosen too.
    pub takes_busy: bool,
}

impl Wish {
    /// The nodes on which a job might have to wait for others, each with the reason.
    pub fn held<'a>(&self, queue: &'a Queue) -> BTreeMap<&'a NodeName, &'static str> {
        let holds = if self.takes_busy { BTreeMap::new() } else { queue.holds() };
        let held = holds.into_iter().filter_map(|(node, holds)| {
            let near = holds.iter().filter(|it| it.start.duration_since(queue.time) < NEAR);
            Some(match near.min_by_key(|it| it.start)?.by {
                HeldBy::Reservation(_) => (node, "reserved within a day"),
                HeldBy::Job(_) | HeldBy::Unseen => (node, HELD),
            })
        });
        held.collect()
    }
}

/// The nodes that could be chosen, and why the others could not.
pub struct Field {
    pub candidates: MeasuredNodes,
    pub left_out: BTreeMap<String, Vec<NodeName>>,
    /// Metrics of the preference that no node has, and that it does without.
    pub unmeasured: Vec<String>,
}

impl Field {
    pub fn notes(&self) -> Vec<String> {
        let without = (!self.unmeasured.is_empty())
            .then(|| format!("Not measured, so not counted: {}", self.unmeasured.join(", ")));
        let left =
            self.left_out.iter().map(|(why, nodes)| format!("Left out, {why}: {}", fold(nodes)));
        without.into_iter().chain(left).collect()
    }
}

/// InfiniBand ports say "200 Gb/sec (4X HDR)", and Ethernet says "25000", in Mb/s.
fn fabric(node: &Node) -> Option<f64> {
    let facts = node.facts()?;
    let rates = facts.values().iter().filter_map(|(key, value)| {
        let rate = || value.split_whitespace().next()?.parse::<f64>().ok();
        match key.rsplit_once('/')? {
            (port, "rate") if port.starts_with("ib/") => {
                let state = facts.value(&format!("{port}/state"));
                rate().filter(|_| state.is_none_or(|state| &**state == "ACTIVE"))
            }
            (interface, "speed") if interface.starts_with("net/") => Some(rate()? / 1e3),
            _ => None,
        }
    });
    rates.filter(|rate| rate.is_finite() && *rate > 0.0).reduce(f64::max)
}

pub async fn choose(
    cluster: &Arc<Cluster>,
    wish: &Wish,
    control: &Control,
) -> Result<(Field, Clustering)> {
    ensure!(wish.lambda.is_none_or(|it| (0.0..=1.0).contains(&it)), "lambda is from 0 to 1");
    let queue = cluster.queue_or_empty().await?;
    let field = field(cluster, wish, queue, true, control).await?;
    ensure!(
        field.candidates.nodes.len() <= NODE_LIMIT,
        "at most {NODE_LIMIT} nodes can be clustered; narrow them with -w or --need"
    );
    let (lambda, control) = (wish.lambda, control.clone());
    compute(move || {
        let clustering = field.candidates.cluster(lambda, &control)?;
        Ok((field, clustering))
    })
    .await?
}

/// From 0 to 1, the best. A node that is down or not measured is left out.
pub async fn preference_scores(
    cluster: &Arc<Cluster>,
    preference: &Preference,
    control: &Control,
) -> Result<BTreeMap<NodeName, f64>> {
    let wish =
        Wish { preference: preference.clone(), needs: vec![], lambda: None, takes_busy: true };
    let Field { candidates, .. } = field(cluster, &wish, Arc::default(), false, control).await?;
    Ok(candidates.nodes.iter().cloned().zip(candidates.scores()).collect())
}

async fn weights(cluster: &Cluster, preference: &Preference) -> Result<Weights> {
    Ok(match preference {
        Preference::Given(weights) => weights.clone(),
        Preference::Named(name) => Preferences::read(&cluster.models())?.get(name)?.clone(),
        Preference::Job(name) => {
            let past = FinishedFilter::Named { name: name.clone(), days: DAYS_OF_RUNS };
            Weights::of_jobs(&cluster.slurm.finished_jobs(&past).await?).with_context(|| {
                format!(
                    "Slurm's accounting has no completed job called {name} in the last \
                     {DAYS_OF_RUNS} days with its CPU time; check the name with sacct"
                )
            })?
        }
    })
}

async fn field(
    cluster: &Arc<Cluster>,
    wish: &Wish,
    queue: Arc<Queue>,
    tries_gpus: bool,
    control: &Control,
) -> Result<Field> {
    let Wish { preference, needs, .. } = wish;
    let weights = weights(cluster, preference).await?;
    let keys = needs.iter().filter(|need| !need.is_fact()).map(|need| &*need.key);
    let mut wanted: BTreeSet<_> =
        weights.iter().map(|it| it.0).chain(keys).map(String::from).collect();
    wanted.extend(wanted.contains(NET).then(|| LINK.to_owned()));
    cluster.read_temps(control).await;
    if wanted.contains(FABRIC) || needs.iter().any(Need::is_fact) {
        let mut unread = cluster.snapshot().nodes;
        unread.retain(|node| node.is_up() && node.facts().is_none());
        cluster
            .read_facts(&Vec::from_iter(unread.iter().map(|it| it.name.clone())), control)
            .await?;
    }
    let failing =
        if tries_gpus { ops::gpus::failing(cluster, control).await? } else { BTreeSet::new() };
    ops::sense::simulate_measurements(cluster).await;

    let (cluster, control, wish) = (cluster.clone(), control.clone(), wish.clone());
    let fitness = Fitness::of(&cluster, queue.clone()).await?;
    let strict = matches!(preference, Preference::Given(_));
    compute(move || {
        let (mut fleet, needs, held) = (cluster.snapshot(), &wish.needs, wish.held(&queue));
        fleet.nodes.iter_mut().for_each(|node| *node = as_slurm_has(node, &queue));
        let expected = expected(&cluster, &fleet, &wanted, &control)?;
        for need in needs {
            need.check(fleet.nodes.iter().map(|node| &**node).zip(&expected))?;
        }
        // The wire says more than the network stack, but only if all are judged by it.
        let mut sensed = expected.iter().filter(|it| it.contains_key(NET)).peekable();
        let by_link = !strict && sensed.peek().is_some() && sensed.all(|it| it.contains_key(LINK));
        let weights = if by_link { weights.moved(NET, LINK) } else { weights };
        let (weights, unmeasured) = measurable(weights, strict, &expected)?;
        let (mut nodes, mut left_out) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        let mut columns = vec![Vec::new(); weights.iter().count()];
        for (node, metrics) in fleet.nodes.iter().zip(&expected) {
            let unfit = fitness.unfit(node);
            let unmet = needs.iter().find(|need| !need.holds(node, metrics));
            let lacking = weights.iter().find(|(metric, _)| !metrics.contains_key(*metric));
            let why = match (unfit, unmet, lacking) {
                _ if !node.is_up() => Unfit::Unreachable.text(),
                (Some(unfit), ..) => unfit.text(),
                _ if failing.contains(&node.name) => Unfit::FailingGpu.text(),
                (_, Some(need), _) => format!("without {need}"),
                (.., Some((metric, _))) => format!("with no measure of {metric}"),
                _ if held.contains_key(&node.name) => held[&node.name].to_owned(),
                (None, None, None) => {
                    nodes.push(node.name.clone());
                    let values = weights.iter().map(|(metric, _)| metrics[metric]);
                    columns.iter_mut().zip(values).for_each(|(column, it)| column.push(it));
                    continue;
                }
            };
            left_out.entry(why).or_default().push(node.name.clone());
        }
        Ok(Field { candidates: MeasuredNodes { weights, nodes, columns }, left_out, unmeasured })
    })
    .await?
}

/// Each node's metrics: forecast where history has them, and else as last seen.
fn expected(
    cluster: &Cluster,
    fleet: &Fleet,
    wanted: &BTreeSet<String>,
    control: &Control,
) -> Result<Vec<Metrics>> {
    let derived = |metric: &str, value: f64| match metric {
        TEMPERATURE => (COOL.to_owned(), 100.0 - value),
        LOAD => (IDLE.to_owned(), (1.0 - value / 100.0).max(0.0)),
        _ => (metric.to_owned(), value),
    };
    let seen = |node: &Arc<Node>| {
        let present = [
            node.celsius().map(|celsius| derived(TEMPERATURE, celsius.0)),
            load(node.current_busy(), node.cpus).map(|load| derived(LOAD, load)),
            wanted.get(FABRIC).cloned().and_then(|name| Some((name, fabric(node)?))),
        ];
        present.into_iter().flatten().chain(node.metrics.clone()).collect::<Metrics>()
    };
    let mut expected: Vec<_> = fleet.nodes.iter().map(seen).collect();
    let sources = [(COOL, TEMPERATURE), (IDLE, LOAD)].into_iter();
    let sources = sources.filter(|(name, _)| wanted.contains(*name)).map(|(_, source)| source);
    let names: Vec<_> = sources.chain(wanted.iter().map(String::as_str)).collect();
    ops::forecast::series(cluster, &names, RECENT, control, |node, metric, points| {
        let next = Series::new(points.iter().map(|point| Some(point.1)).collect(), None).usual();
        if let Some((at, next)) = fleet.position(node).zip(next.filter(|it| it.is_finite())) {
            expected[at].extend([derived(metric, next)]);
        }
    })?;
    Ok(expected)
}

/// Weights that were given outright stand or fall whole. Others do without minor metrics.
fn measurable(
    weights: Weights,
    strict: bool,
    expected: &[Metrics],
) -> Result<(Weights, Vec<String>)> {
    let is_known = |metric: &&str| expected.iter().any(|node| node.contains_key(*metric));
    let unknown: Vec<_> = weights.iter().map(|it| it.0).filter(|it| !is_known(it)).collect();
    let Some(&first) = unknown.first() else { return Ok((weights.clone(), Vec::new())) };
    if let Some(rest) = weights.without(&unknown).filter(|_| !strict) {
        return Ok((rest, unknown.into_iter().map(String::from).collect()));
    }
    let sensed = SENSED.map(|(name, _)| name);
    let mut names: BTreeSet<_> = expected.iter().flat_map(|it| it.keys().map(|it| &**it)).collect();
    names.extend(sensed.into_iter().chain([COOL, IDLE, FABRIC]));
    let hint = match first {
        _ if sensed.contains(&first) => "measure them with `kilter sense`".to_owned(),
        COOL | IDLE | FABRIC => "`kilter doctor` shows what can be read of them".to_owned(),
        _ => did_you_mean(first, names.iter().copied())
            .unwrap_or(format!("the metrics are {}", Vec::from_iter(names).join(", "))),
    };
    bail!("no node has a measure of {}; {hint}", unknown.join(" or "))
}
