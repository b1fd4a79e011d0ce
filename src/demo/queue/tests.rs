use jiff::SignedDuration;
use tempfile::TempDir;

use super::*;
use crate::demo::load;
use crate::model::NodeName;
use crate::slurm::state::{Dependency, JobState, Submission};

fn simulated() -> (SimulatedSlurm, TempDir) {
    let folder = TempDir::new().unwrap();
    (DemoRoom::new(100).unwrap().slurm(folder.path()), folder)
}

fn after(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_secs(seconds)
}

fn name(text: &str) -> NodeName {
    text.parse().unwrap()
}

fn submit(slurm: &SimulatedSlurm, node: &str, dependency: Dependency) -> JobId {
    let word = || "akim".parse().unwrap();
    let job = Submission {
        nodes: vec![name(node)],
        cpus: Some(24),
        expected_seconds: Some(100),
        ..Submission::new("j".into(), word(), word(), "#!/bin/sh".into())
    };
    let order = Order::Submit {
        job: Box::new(job),
        dependency,
        comment: String::new(),
        excluded: Vec::new(),
    };
    slurm.take(&order, after(0)).unwrap().unwrap()
}

fn needs(jobs: &[&JobId]) -> Dependency {
    Dependency::All { succeeded: jobs.iter().copied().cloned().collect(), ended: Vec::new() }
}

fn states<const N: usize>(slurm: &SimulatedSlurm, ids: [&JobId; N], time: i64) -> [JobState; N] {
    let queue = slurm.queue_at(after(time)).unwrap();
    ids.map(|id| queue.jobs.iter().find(|job| job.id == *id).unwrap().state)
}

#[test]
fn allocated_cpus_are_the_heat_models_load() {
    let (slurm, _folder) = simulated();
    let jobs = ["cn001", "cn001", "cn009"].map(|node| submit(&slurm, node, needs(&[]))).into();
    slurm.take(&Order::Release { jobs }, after(0)).unwrap();
    for time in [0, 50, 150, 700, 5_000].map(after) {
        let queue = slurm.queue_at(time).unwrap();
        for node in &queue.nodes {
            let load = load::share(&slurm.machines[&node.name], time) * f64::from(node.cpus);
            assert_eq!(f64::from(node.cpus_allocated), load, "{node:?}");
            assert!(node.cpus_allocated <= node.cpus, "{node:?}");
        }
        let ids: BTreeSet<_> = queue.jobs.iter().map(|job| &job.id).collect();
        assert!(ids.len() == queue.jobs.len() && queue.pending().count() >= 8);
    }
}

#[test]
fn jobs_wait_for_release_for_room_and_for_one_another() {
    use JobState::*;
    let (slurm, _folder) = simulated();
    let (a, b) = (submit(&slurm, "cn001", needs(&[])), submit(&slurm, "cn001", needs(&[])));
    let either = submit(&slurm, "cn002", Dependency::Any(vec![a.clone(), b.clone()]));
    let both = submit(&slurm, "cn003", needs(&[&a, &b]));
    let ids = [&a, &b, &either, &both];
    assert_eq!(states(&slurm, ids, 900), [Pending; 4]);
    slurm.take(&Order::Release { jobs: ids.map(Clone::clone).into() }, after(0)).unwrap();
    assert_eq!(states(&slurm, ids, 50), [Running, Pending, Pending, Pending]);
    assert_eq!(states(&slurm, ids, 150), [Completed, Running, Running, Pending]);
    assert_eq!(states(&slurm, ids, 250), [Completed, Completed, Completed, Running]);
    slurm.take(&Order::Cancel { jobs: vec![b.clone()] }, after(150)).unwrap();
    assert_eq!(states(&slurm, ids, 250), [Completed, Cancelled, Completed, Cancelled]);
}

#[test]
fn a_drained_node_finishes_its_job_and_takes_no_other() {
    let (slurm, _folder) = simulated();
    let fan =
        slurm.by_place.iter().find(|it| it.has(PlantedFault::FailingFan)).unwrap().name.clone();
    slurm
        .take(
            &Order::Drain { nodes: vec![fan.clone()], reason: "fan".into(), failing: false },
            after(0),
        )
        .unwrap();
    let status = |time| slurm.queue_at(after(time)).unwrap().node(&fan).unwrap().status();
    assert_eq!([status(0), status(1_200), status(9_000)], ["draining", "drained", "drained"]);
}

#[test]
fn version_1_of_the_book_is_read_and_a_newer_is_refused() {
    let (slurm, _folder) = simulated();
    let first = include_str!("../../../tests/fixtures/demo-slurm-v1.json");
    fs::write(&slurm.path, first).unwrap();
    let queue = slurm.queue_at(after(0)).unwrap();
    assert_eq!(queue.node(&name("cn002")).unwrap().reason.as_deref(), Some("fan"));
    fs::write(&slurm.path, r#"{"version":2}"#).unwrap();
    assert!(slurm.queue_at(after(0)).unwrap_err().to_string().contains("newer Kilter"));
}
