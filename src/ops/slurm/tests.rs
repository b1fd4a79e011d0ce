use std::path::Path;

use tokio::sync::watch;

use super::*;
use crate::apply::journal;
use crate::cluster::{Nodes, Options, inventory_host};
use crate::model::Control;
use crate::ops;
use crate::slurm::plan::{Awaited, JobToSubmit};
use crate::slurm::state::Submission;

fn demo(state: &Path) -> Arc<Cluster> {
    let (take, leave, settings) = Default::default();
    let (nodes, state) = (Nodes::Demo(48), state.to_owned());
    Cluster::open(&Options { nodes, take, leave, settings, state, seed: None }).unwrap()
}

async fn apply(cluster: &Cluster, plan: Plan) -> Result<Run> {
    let (preview, progress) = (ops::runs::preview(cluster, plan)?, watch::Sender::default());
    let result = ops::runs::apply(cluster, &preview, &Control::default(), &progress).await?;
    assert!(result.is_well(), "{result:?}");
    Ok(journal::read(&journal::path(&cluster.state, &result.run))?)
}

#[tokio::test]
async fn the_queue_is_asked_for_again_only_on_request() {
    let state = tempfile::tempdir().unwrap();
    let cluster = demo(state.path());
    assert!(cluster.slurm.known_queue().is_none());
    let (first, second) = tokio::join!(cluster.slurm.queue(), cluster.slurm.queue());
    let first = first.unwrap();
    assert!(Arc::ptr_eq(&first, &second.unwrap()));
    cluster.slurm.expire().await;
    assert!(Arc::ptr_eq(&first, &cluster.slurm.known_queue().unwrap().unwrap()));
    assert!(!Arc::ptr_eq(&first, &cluster.slurm.queue().await.unwrap()));
}

#[tokio::test]
async fn no_front_can_skip_the_second_confirmation() {
    let state = tempfile::tempdir().unwrap();
    let cluster = demo(state.path());
    let nodes = cluster.chosen();
    let refusal =
        apply(&cluster, ops::slurm::plan_drain(&cluster, &nodes, "air").await.unwrap()).await;
    assert!(refusal.unwrap_err().to_string().contains("second confirmation"));
}

#[tokio::test]
async fn submitted_jobs_are_followed_by_their_tasks_ids() {
    let state = tempfile::tempdir().unwrap();
    let cluster = demo(state.path());
    let task = |id: &str, seconds, needs: &[&str]| {
        let (user, account) = ("akim".parse().unwrap(), "biology".parse().unwrap());
        let job = Submission {
            nodes: vec!["gpu01".parse().unwrap()],
            expected_seconds: Some(seconds),
            ..Submission::new(id.into(), user, account, "#!/bin/sh".into())
        };
        let needs = needs.iter().map(|&id| vec![Awaited::Step(id.into())]).collect();
        JobToSubmit { needs, ..JobToSubmit::new(id.into(), job) }
    };
    let queue = cluster.slurm.queue().await.unwrap();
    let mut draft = Draft::new(&queue);
    draft.submit(vec![task("a", 0, &[]), task("b", 900, &["a"]), task("c", 9, &["b"])]).unwrap();
    let run =
        apply(&cluster, ops::slurm::plan(&cluster, "three", draft).await.unwrap()).await.unwrap();
    let jobs = ops::slurm::submitted(&cluster, &run).await.unwrap();
    let states = ["a", "b", "c"].map(|id| jobs[id].state.unwrap());
    assert_eq!(states, [JobState::Completed, JobState::Running, JobState::Pending]);
    let queue = cluster.slurm.queue().await.unwrap();
    assert_eq!(queue.jobs.iter().find(|job| job.id == jobs["b"].id).unwrap().partitions, ["gpu"]);
}

#[test]
fn only_slurm_and_slurm_host_name_slurm() {
    let hosts =
        ["slurm", "slurm:head", "slurm.toml", "./slurm"].map(|it| inventory_host(it.as_ref()));
    assert_eq!(hosts, [Some(""), Some("head"), None, None]);
}
