//! Forecasts of the nodes, from history.

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use crate::cluster::history::Sample;
use crate::cluster::{Cluster, compute};
use crate::model::{Control, NodeName};
use crate::resources::forecast::{Forecast, Forecaster, Horizon};

pub const TEMPERATURE: &str = "temperature";
/// The percentage of the CPUs that are busy.
pub const LOAD: &str = "load";
/// How much of heat and load is learnt from, unless the horizon is longer.
const LEARNT: SignedDuration = SignedDuration::from_hours(1);
/// Nodes that are looked at seldom have fewer samples than this in that time, and then a day counts.
const FEW_SAMPLES: usize = 12;
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// What is expected of one metric of one node.
pub struct Outlook {
    pub node: NodeName,
    pub metric: String,
    pub samples: usize,
    pub last: (Timestamp, f64),
    pub next: Forecast,
    /// The last step of the horizon, and its number.
    pub end: (usize, Forecast),
}

pub(super) fn load(busy: Option<f64>, cpus: Option<u32>) -> Option<f64> {
    Some(100.0 * busy? / f64::from(cpus.filter(|&cpus| cpus > 0)?))
}

/// Each chosen node's series of these metrics, where it has any. Heat and load go back by
/// `span`; measurements are rare, so all of them count. Blocks on the disk.
pub(super) fn series(
    cluster: &Cluster,
    metrics: &[&str],
    span: SignedDuration,
    control: &Control,
    mut visit: impl FnMut(&NodeName, &str, Vec<(Timestamp, f64)>),
) -> Result<()> {
    let (polled, measured): (Vec<&str>, Vec<&str>) =
        metrics.iter().partition(|metric| [TEMPERATURE, LOAD].contains(metric));
    if !polled.is_empty() {
        let since = cluster.now().checked_sub(span).unwrap_or(Timestamp::MIN);
        cluster.fleet_samples(since, control, |node, samples| {
            for &metric in &polled {
                let point = |sample: &Sample| match metric {
                    LOAD => Some((sample.time, load(sample.busy, sample.cpus)?)),
                    _ => Some((sample.time, sample.celsius?.0)),
                };
                let points: Vec<_> = samples.iter().filter_map(point).collect();
                if !points.is_empty() {
                    visit(node, metric, points);
                }
            }
        })?;
    }
    cluster.fleet_metrics(&measured, Timestamp::MIN, control, visit)
}

/// In the order of the nodes. A series of which history has nothing is left out.
pub async fn outlooks(
    cluster: &Arc<Cluster>,
    metrics: Vec<String>,
    horizon: Horizon,
    control: &Control,
) -> Result<Vec<Outlook>> {
    cluster.read_temps(control).await;
    let (cluster, control) = (cluster.clone(), control.clone());
    let span = match horizon {
        Horizon::Time(time) => time.saturating_mul(4).max(LEARNT),
        Horizon::Steps(_) => LEARNT,
    };
    let learn = move |span| {
        let (metrics, mut outlooks) = (Vec::from_iter(metrics.iter().map(|it| &**it)), Vec::new());
        series(&cluster, &metrics, span, &control, |node, metric, points| {
            let (times, values): (Vec<_>, Vec<_>) = points.iter().copied().unzip();
            let mut ahead = Forecaster::from_iter(values).ahead(horizon.steps(&times));
            for it in ahead.iter_mut().filter(|_| metric == LOAD) {
                it.band = it.band.map(|(low, high)| (low, high.min(it.value.max(100.0))));
            }
            if let (Some(&last), Some(&next), Some(&end)) =
                (points.last(), ahead.first(), ahead.last())
            {
                let (node, metric, end) = (node.clone(), metric.to_owned(), (ahead.len(), end));
                outlooks.push(Outlook { node, metric, samples: points.len(), last, next, end });
            }
        })?;
        outlooks.sort_by(|a, b| a.node.cmp(&b.node));
        anyhow::Ok(outlooks)
    };
    compute(move || match learn(span)? {
        few if span < DAY && few.iter().all(|it| it.samples < FEW_SAMPLES) => learn(DAY),
        enough => Ok(enough),
    })
    .await?
}
