//! Forecasts of the nodes, from history.

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;

use crate::cluster::history::Sample;
use crate::cluster::{Cluster, compute};
use crate::model::fleet::busy_share;
use crate::model::{Control, Fleet, Node, NodeName};
use crate::resources::forecast::{DAYS, Forecast, Horizon, Rise, Series};
use crate::thermal::USUAL_LIMIT;

pub const TEMPERATURE: &str = "temperature";
/// The percentage of the CPUs that are busy.
pub const LOAD: &str = "load";
/// The most of heat and load that is learnt from sample by sample.
const RECENT: SignedDuration = SignedDuration::from_hours(3);
/// Nodes that are looked at seldom have fewer samples than this in that time, and then a day counts.
const FEW_SAMPLES: usize = 12;
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// From this horizon on, the past weeks are read for their rhythms.
const FAR: SignedDuration = SignedDuration::from_mins(30);
/// The weeks of this many series are in memory at once.
const SERIES_AT_ONCE: usize = 512;

type Points = Vec<(Timestamp, f64)>;

/// What is expected of one metric of one node.
pub struct Outlook {
    pub node: NodeName,
    pub metric: String,
    /// How many the end of the horizon is forecast from.
    pub samples: usize,
    first: Timestamp,
    /// Of the last sample.
    pub time: Timestamp,
    pub last: f64,
    /// The usual gap between samples.
    step: Option<SignedDuration>,
    pub next: Forecast,
    /// The horizon, in steps and in time.
    pub steps: usize,
    pub ahead: Option<SignedDuration>,
    pub end: Forecast,
    pub rise: Option<Rise>,
}

pub(super) fn load(busy: Option<f64>, cpus: Option<u32>) -> Option<f64> {
    Some(100.0 * busy_share(busy, cpus)?)
}

fn is_polled(metric: &str) -> bool {
    [TEMPERATURE, LOAD].contains(&metric)
}

fn points(metric: &str, samples: &[Sample]) -> Points {
    let point = |sample: &Sample| match metric {
        LOAD => Some((sample.time, load(sample.busy, sample.cpus)?)),
        _ => Some((sample.time, sample.celsius?.0)),
    };
    samples.iter().filter_map(point).collect()
}

/// Each chosen node's series of these metrics, where it has any. Heat and load go back by
/// `span`; measurements are rare, so all of them count. Blocks on the disk.
pub(super) fn series(
    cluster: &Cluster,
    metrics: &[&str],
    span: SignedDuration,
    control: &Control,
    mut visit: impl FnMut(&NodeName, &str, Points),
) -> Result<()> {
    let (polled, measured): (Vec<&str>, Vec<&str>) = metrics.iter().partition(|it| is_polled(it));
    if !polled.is_empty() {
        let since = cluster.now().checked_sub(span).unwrap_or(Timestamp::MIN);
        cluster.fleet_samples(since, control, |node, samples| {
            for &metric in &polled {
                let points = points(metric, samples);
                if !points.is_empty() {
                    visit(node, metric, points);
                }
            }
        })?;
    }
    cluster.fleet_metrics(&measured, Timestamp::MIN, control, visit)
}

fn limit(node: &Node) -> f64 {
    node.hottest().and_then(|sensor| sensor.crit).map_or(USUAL_LIMIT, |crit| crit.0)
}

/// Of a node's temperatures, oldest first. One that is not being read is not said to be rising.
pub fn rise(
    cluster: &Cluster,
    node: &Node,
    now: Timestamp,
    points: &[(Timestamp, f64)],
) -> Option<Rise> {
    node.celsius().filter(|_| !cluster.is_stale(node, now))?;
    Rise::of(points, limit(node))
}

impl Outlook {
    fn new(node: NodeName, metric: String, points: &Points, horizon: Horizon) -> Option<Self> {
        let series = Series::of(points);
        let (step, steps) = (series.step, horizon.steps(series.step).unwrap_or(1));
        let ahead = match horizon {
            Horizon::Time(time) => Some(time),
            Horizon::Steps(_) => step.map(|step| step.saturating_mul(steps as i32)),
        };
        let [next, end] = series.ahead(&[1, steps]).try_into().ok()?;
        let (samples, first, (time, last)) = (points.len(), points.first()?.0, *points.last()?);
        Some(Self {
            node,
            metric,
            samples,
            first,
            time,
            last,
            step,
            next,
            steps,
            ahead,
            end,
            rise: None,
        })
    }

    /// Forecasts the end again from a sample every `step`, if those reach much further back.
    fn learn_from(&mut self, mut points: Points, step: SignedDuration) -> Option<()> {
        let (step, ahead, now) = (step.max(self.step.unwrap_or(step)), self.ahead?, self.time);
        points.retain(|point| point.0 < now);
        if now.duration_since(points.first()?.0) <= now.duration_since(self.first) * 2 {
            return None;
        }
        points.push((now, self.last));
        let steps = (ahead.div_duration_f64(step).round() as usize).max(1);
        self.end = Series::every(step, &points).ahead(&[steps]).pop()?;
        self.samples = points.len();
        if self.steps == 1 && self.step.is_some() {
            self.next = self.end.clone();
        }
        Some(())
    }

    /// Load stops at 100%, and a processor throttles at its limit. The band takes in a rise that goes on.
    fn bound(&mut self, fleet: &Fleet) {
        if let (Some(rise), Some(ahead), Some(band)) = (self.rise, self.ahead, &mut self.end.band) {
            let risen = self.last + rise.celsius_per_minute * ahead.as_secs_f64() / 60.0;
            *band = *band.start()..=band.end().max(risen);
        }
        let most = match (&*self.metric, fleet.node(&self.node)) {
            (LOAD, _) => 100.0,
            (TEMPERATURE, Some(node)) => limit(node),
            _ => return,
        };
        [self.next, self.end] = [&self.next, &self.end].map(|it| it.capped(self.last.max(most)));
    }
}

/// The step and the span of the weeks that are read. A larger fleet gets fewer samples of each node.
fn weeks(nodes: usize) -> (SignedDuration, SignedDuration) {
    let (minutes, days) = match nodes {
        ..=500 => (15, DAYS as i32),
        501..=2_500 => (60, DAYS as i32),
        _ => (60, 15),
    };
    (SignedDuration::from_mins(minutes), DAY * days)
}

fn learn_rhythms(cluster: &Cluster, outlooks: &mut [Outlook], control: &Control) -> Result<()> {
    let (step, span) = weeks(cluster.hosts.len());
    let since = cluster.now().checked_sub(span).unwrap_or(Timestamp::MIN);
    let is_far = |it: &&mut Outlook| is_polled(&it.metric) && it.ahead >= Some(FAR);
    let mut far: Vec<_> = outlooks.iter_mut().filter(is_far).collect();
    control.begin(far.len());
    for some in far.chunks_mut(SERIES_AT_ONCE) {
        let mut nodes: Vec<_> = some.iter().map(|it| &it.node).collect();
        nodes.dedup();
        let mut all = vec![Points::new(); some.len()];
        cluster.history.samples_every(step, &nodes, since, |node, samples| {
            let own = some.iter().zip(&mut all).filter(|(it, _)| it.node == *node);
            own.for_each(|(it, found)| *found = points(&it.metric, samples));
        })?;
        some.par_iter_mut().zip(all).for_each(|(it, points)| _ = it.learn_from(points, step));
        control.advance(some.len());
        control.check()?;
    }
    Ok(())
}

/// In the order of the nodes. A series of which history has nothing is left out.
pub async fn outlooks(
    cluster: &Arc<Cluster>,
    metrics: Vec<String>,
    horizon: Horizon,
    control: &Control,
) -> Result<Vec<Outlook>> {
    cluster.read_temps(control).await;
    let (cluster, control, fleet) = (cluster.clone(), control.clone(), cluster.snapshot());
    compute(move || {
        let read = |span| {
            let (metrics, mut all) = (Vec::from_iter(metrics.iter().map(|it| &**it)), Vec::new());
            let keep = |node: &NodeName, metric: &str, points| {
                all.push((node.clone(), metric.to_owned(), points))
            };
            series(&cluster, &metrics, span, &control, keep).map(|()| all)
        };
        let mut recent = read(match horizon {
            Horizon::Time(time) => time.saturating_mul(4).clamp(Rise::PAST, RECENT),
            Horizon::Steps(_) => Rise::PAST,
        })?;
        if recent.iter().all(|(_, metric, points)| !is_polled(metric) || points.len() < FEW_SAMPLES)
        {
            recent = read(DAY)?;
        }
        let outlook = |(node, metric, points): (NodeName, String, Points)| {
            let heated = fleet.node(&node).filter(|_| metric == TEMPERATURE);
            let rise = heated.and_then(|node| rise(&cluster, node, fleet.now, &points));
            Some(Outlook { rise, ..Outlook::new(node, metric, &points, horizon)? })
        };
        let mut outlooks: Vec<_> = recent.into_par_iter().filter_map(outlook).collect();
        outlooks.sort_by(|a, b| a.node.cmp(&b.node));
        learn_rhythms(&cluster, &mut outlooks, &control)?;
        outlooks.iter_mut().for_each(|outlook| outlook.bound(&fleet));
        Ok(outlooks)
    })
    .await?
}
