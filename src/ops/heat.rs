//! Why nodes are hot, and how each one warms.

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tokio::task::JoinSet;

use crate::cluster::facts::together;
use crate::cluster::{Cluster, compute};
use crate::model::{Control, Fleet, Node, SensorKind};
use crate::slurm::SlurmError;
use crate::thermal::{
    CoreCurve, CoreReading, Cores, HeatReading, Profile, Rules, Survey, SurveyTerms, Trace,
};

/// Profiles are learned from this much history.
const PAST: SignedDuration = SignedDuration::from_hours(7 * 24);

fn learning_begins(cluster: &Cluster) -> Timestamp {
    cluster.now().checked_sub(PAST).unwrap_or(Timestamp::MIN)
}

/// Reads the chosen nodes and their peers once, and surveys them.
pub async fn find(cluster: &Arc<Cluster>, control: &Control) -> Result<Arc<Survey>> {
    Rules::read(&cluster.models())?;
    let names = cluster.chosen();
    // Waiting for a slow node must not make the others' readings stale.
    let asked = cluster.now();
    let (shared, mut peers) = (cluster.clone(), JoinSet::new());
    peers.spawn(async move { shared.read_peers().await });
    cluster.read_facts(&names, control).await?;
    cluster.read_temps(control).await;
    let rest = async { peers.join_next().await.transpose()?.transpose() };
    together(vec![rest], control).await?;
    survey(cluster, asked, control).await
}

/// Surveys what is already known, without asking any node. Readings must be fresh as of `now`.
pub async fn survey(
    cluster: &Arc<Cluster>,
    now: Timestamp,
    control: &Control,
) -> Result<Arc<Survey>> {
    let (rules, shared) = (Rules::read(&cluster.models())?, cluster.clone());
    let is_chosen = move |node: &Node| shared.is_chosen(&node.name);
    survey_of(cluster, rules, cluster.snapshot_with_peers(), is_chosen, now, control).await
}

/// The same for any of the cluster's nodes, under any rules. It writes nothing.
pub async fn survey_of(
    cluster: &Arc<Cluster>,
    rules: Rules,
    fleet: Fleet,
    is_chosen: impl Fn(&Node) -> bool + Send + 'static,
    now: Timestamp,
    control: &Control,
) -> Result<Arc<Survey>> {
    let (cluster, control) = (cluster.clone(), control.clone());
    let mut warnings = Vec::new();
    let queue = match cluster.slurm.queue().await {
        Ok(queue) => Some(queue),
        Err(SlurmError::Missing(_)) => None,
        Err(error) => {
            warnings.push(format!("Jobs and drains are unknown: {error}"));
            None
        }
    };
    compute(move || {
        let mut traces = vec![Trace::default(); fleet.nodes.len()];
        let (names, since) =
            (Vec::from_iter(fleet.nodes.iter().map(|it| &it.name)), learning_begins(&cluster));
        let read = cluster.history.samples_of(&names, since, &control, |node, samples| {
            let Some(at) = fleet.position(node) else { return };
            traces[at] = Trace::with_capacity(samples.len());
            for it in samples {
                traces[at].push(HeatReading {
                    time: it.time,
                    busy: it.busy.filter(|_| it.reached),
                    cpus: it.cpus,
                    celsius: it.celsius,
                    sockets: &it.sockets,
                    gpu: it.gpu_celsius,
                    power: &it.power,
                });
            }
        });
        control.check()?;
        warnings.extend(read.err().map(|error| format!("Judged without history: {error:#}")));
        let terms = SurveyTerms {
            is_chosen: &is_chosen,
            is_stale: &|node| cluster.is_stale(node, now),
            queue: queue.as_deref(),
            rules: &rules,
            seed: cluster.seed,
            control: &control,
        };
        let mut survey = Survey::take(fleet, traces, &terms)?;
        survey.warnings = warnings;
        Ok(Arc::new(survey))
    })
    .await?
}

/// From history and the present readings. Blocks on the disk.
pub fn core_curves(cluster: &Cluster, node: &Node, profile: &Profile) -> Vec<CoreCurve> {
    let present = node.current_sensors().iter().filter(|it| it.kind == SensorKind::Core);
    let present = present.filter_map(|it| {
        Some(CoreReading {
            socket: it.socket.unwrap_or(0),
            index: it.index?,
            celsius: it.celsius?.0,
        })
    });
    let (present, mut cores) = (present.collect::<Vec<_>>(), Cores::new(profile));
    if present.is_empty() {
        return Vec::new();
    }
    cores.add(node, node.busy, &present);
    // The survey has already warned of history that cannot be read.
    for sample in
        cluster.history.core_samples(&node.name, learning_begins(cluster)).unwrap_or_default()
    {
        let readings: Vec<_> = sample
            .cores
            .iter()
            .map(|it| CoreReading { socket: it.socket, index: it.index, celsius: it.celsius.0 })
            .collect();
        cores.add(node, sample.busy, &readings);
    }
    cores.curves()
}
