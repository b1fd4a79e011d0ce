//! A schedule as Slurm's jobs, and what is left of one that runs.

use super::{by, fork, length};
use crate::schedule::follow::{TaskJob, WorkflowProgress};
use crate::schedule::{Algorithm, submit};
use crate::slurm::plan::Awaited;
use crate::slurm::state::JobState;

#[test]
fn a_child_waits_for_any_copy_of_its_parent() {
    let outcome = by(Algorithm::Ldbs, &fork(Some("make"), true));
    let submit::WorkflowJobs { jobs, starts } =
        submit::jobs(&outcome, &Default::default(), Some(9)).unwrap();
    let step = |at: usize| Awaited::Step(jobs[at].id.clone());
    assert_eq!(jobs[3].needs, [[step(0), step(1)]]);
    assert_eq!((jobs[3].follows.len(), starts[&jobs[3].id]), (1, 1.0));
}

#[test]
fn the_rest_waits_for_what_runs_and_avoids_what_is_lost() {
    let job = |id: u32, task: &str, node: &str, state| TaskJob {
        task: task.to_owned(),
        node: node.parse().unwrap(),
        among: [].into(),
        deadline: (id == 2).then_some(3.0),
        job: id.to_string().parse().unwrap(),
        state: Some(state),
        planned: 0.0..8.0,
        start: (state == JobState::Running).then_some(1.0),
        end: None,
    };
    let jobs = vec![
        job(1, "root", "a", JobState::Running),
        job(2, "left", "a", JobState::Pending),
        job(3, "right", "b", JobState::Pending),
    ];
    let mut following = WorkflowProgress {
        run: "r".to_owned(),
        now: 4.0,
        jobs,
        lost: ["b".parse().unwrap()].into(),
        queue: Default::default(),
    };
    assert_eq!(following.missed(), ["left"].into());
    let whole = fork(Some("make"), false);
    let rest = following.rest(&whole).unwrap();
    let outcome = by(Algorithm::Rdls, &rest.workflow);
    assert_eq!(
        (length(&outcome), rest.replaced.len(), following.stranded_on().len()),
        (25.0, 2, 1)
    );
    let jobs = submit::jobs(&outcome, &rest.underway, Some(9)).unwrap().jobs;
    assert!(jobs.iter().all(|job| job.needs == [[Awaited::Job("1".parse().unwrap())]]));
    assert!(jobs.iter().all(|it| it.job.begin_seconds.is_none()), "a parent may end early");
    following.jobs[0].state = None;
    assert!(following.rest(&whole).unwrap_err().to_string().contains("forgotten"));
}
