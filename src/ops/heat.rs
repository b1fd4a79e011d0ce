//! Why nodes are hot, and how each one warms.

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tokio::task::JoinSet;

use crate::cluster::facts::together;
use crate::cluster::{Cluster, compute};
use crate::model::{Control, Node, SensorKind};
use crate::slurm::SlurmError;
use crate::thermal::{CoreCurve, Cores, Profile, Rules, Survey, Trace};

/// Profiles are learned from this much history.
const PAST: SignedDuration = SignedDuration::from_hours(7 * 24);

fn learning_begins(cluster: &Cluster) -> Timestamp {
    cluster.now().checked_sub(PAST).unwrap_or(Timestamp::MIN)
}

/// Reads the chosen nodes and their peers once, and surveys them.
pub async fn find(cluster: &Arc<Cluster>, control: &Control) -> Result<Arc<Survey>> {
    Rules::read(&cluster.rules)?;
    let names: Vec<_> = cluster.hosts.iter().map(|host| host.name.clone()).collect();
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
    let (cluster, control, fleet) =
        (cluster.clone(), control.clone(), cluster.snapshot_with_peers());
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
            for it in samples {
                let sockets = it.sockets.iter().map(|socket| socket.map(|celsius| celsius.0));
                let load = (it.busy.filter(|_| it.reached), it.cpus);
                traces[at].push(it.time, load, it.celsius.map(|celsius| celsius.0), sockets);
            }
        });
        control.check()?;
        warnings.extend(read.err().map(|error| format!("Judged without history: {error:#}")));
        let (rules, is_stale) =
            (Rules::read(&cluster.rules)?, |node: &Node| cluster.is_stale(node, now));
        let mut survey = Survey::take(
            fleet,
            traces,
            (|node: &Node| cluster.is_chosen(&node.name), is_stale),
            queue.as_deref(),
            (&rules, cluster.seed),
            &control,
        )?;
        survey.warnings = warnings;
        Ok(Arc::new(survey))
    })
    .await?
}

/// From history and the present readings. Blocks on the disk.
pub fn core_curves(cluster: &Cluster, node: &Node, profile: &Profile) -> Vec<CoreCurve> {
    let present = node.current_sensors().iter().filter(|it| it.kind == SensorKind::Core);
    let present = present.filter_map(|it| Some((it.socket.unwrap_or(0), it.index?, it.celsius?.0)));
    let (present, mut cores) = (present.collect::<Vec<_>>(), Cores::default());
    if present.is_empty() {
        return Vec::new();
    }
    cores.add(node, node.busy, &present);
    // The survey has already warned of history that cannot be read.
    for sample in
        cluster.history.core_samples(&node.name, learning_begins(cluster)).unwrap_or_default()
    {
        let readings: Vec<_> =
            sample.cores.iter().map(|it| (it.socket, it.index, it.celsius.0)).collect();
        cores.add(node, sample.busy, &readings);
    }
    cores.curves(profile)
}
