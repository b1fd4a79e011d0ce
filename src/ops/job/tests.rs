use jiff::{SignedDuration, Timestamp};

use super::{JobCourse, NodeCourse, job_id, suspects};
use crate::cluster::history::Sample;
use crate::model::problem::{Problem, Severity, Symptom};
use crate::model::{Celsius, NodeName};

fn at(minute: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute)
}

/// The job ran from minute 100 to 200. The node was polled, and throttled, in these minutes.
fn node(polled: std::ops::Range<i64>, throttled: std::ops::Range<i64>) -> NodeCourse {
    let sample = |minute| Sample {
        time: at(minute),
        celsius: Some(Celsius(70.0)),
        throttling: throttled.contains(&minute),
        reached: true,
        ..Sample::default()
    };
    let mut node = NodeCourse { spans: vec![at(100)..=at(200)], ..NodeCourse::default() };
    node.take(&Vec::from_iter(polled.map(|it| (sample(it), SignedDuration::from_mins(1)))));
    node
}

fn name(number: usize) -> NodeName {
    format!("n{number}").parse().unwrap()
}

fn problem(node: usize, kind: &str, subject: &str, minutes: [i64; 2]) -> Problem {
    let symptom = Symptom {
        kind: kind.into(),
        subjects: vec![subject.into()],
        severity: Severity::Warning,
        nodes: vec![name(node)],
        ..Symptom::default()
    };
    let (since, cleared) = (at(minutes[0]), Some(at(minutes[1])));
    Problem { id: subject.to_owned(), symptom, since, cleared, ..Problem::default() }
}

fn verdict(nodes: Vec<NodeCourse>, problems: Vec<Problem>) -> String {
    let mut course =
        JobCourse { nodes: (1..).map(name).zip(nodes).collect(), ..JobCourse::default() };
    problems.into_iter().for_each(|it| course.add(it));
    (course.suspects, course.shared) = suspects::rank(&course);
    course.verdict()
}

#[test]
fn only_what_happened_during_the_run_counts() {
    let well = || node(0..300, 0..0);
    let outside = vec![node(0..300, 0..100), node(0..300, 201..300), well()];
    let earlier = problem(3, "health", "infiniband-link", [10, 90]);
    assert_eq!(verdict(outside, vec![earlier]), "no node stands out");
    assert_eq!(
        verdict(vec![well(), node(0..300, 120..150)], Vec::new()),
        "n2 most likely slowed it: it throttled for about 30m of the 1h 40m that it was seen, at up to 70 °C"
    );
}

#[test]
fn the_weightiest_sign_of_slowness_wins() {
    let (link, clock) = (
        problem(2, "health", "infiniband-link", [90, 150]),
        problem(1, "health", "clock", [0, 300]),
    );
    let nodes = |throttled| vec![node(0..300, throttled), node(0..300, 0..0)];
    assert_eq!(verdict(nodes(0..0), vec![clock]), "no node stands out");
    assert!(verdict(nodes(120..121), vec![link.clone()]).starts_with("n2 most likely"));
    assert!(verdict(nodes(120..180), vec![link]).starts_with("n1 most likely"));
}

#[test]
fn what_all_nodes_share_singles_out_none() {
    let nodes = |longest| vec![node(0..300, 100..130), node(0..300, 100..longest)];
    assert_eq!(verdict(nodes(133), Vec::new()), "no one node stands out: each throttled");
    assert!(verdict(nodes(190), Vec::new()).starts_with("n2 most likely"));
}

#[test]
fn a_node_that_was_not_seen_is_never_called_well() {
    assert!(verdict(vec![node(0..99, 0..0)], Vec::new()).starts_with("unknown"));
    for gap in [node(0..99, 0..0), node(190..300, 0..0)] {
        assert!(verdict(vec![node(0..300, 0..0), gap], Vec::new()).ends_with("but not all was"));
    }
}

#[test]
fn equals_are_named_together_and_an_unseen_node_clears_nobody() {
    let (slow, well, unseen) = (|| node(0..300, 100..150), node(0..300, 0..0), node(0..9, 0..0));
    let tie = verdict(vec![slow(), slow(), well], Vec::new());
    assert_eq!(tie, "no one node stands out: each of n[1-2] throttled");
    let all_seen = verdict(vec![slow(), slow(), unseen], Vec::new());
    assert_eq!(all_seen, "no one node stands out: each that was seen throttled");
}

#[test]
fn a_change_counts_only_if_it_likely_fell_in_the_run() {
    let saw = |from, to| node(0..300, 0..0).likely_saw(at(from), at(to));
    assert_eq!(
        [saw(150, 150), saw(90, 130), saw(0, 5_000), saw(10, 10)],
        [true, true, false, false]
    );
    let later = Problem { after: Some(at(0)), ..problem(1, "drift", "cpu/governor", [900, 999]) };
    assert_eq!(verdict(vec![node(0..300, 0..0)], vec![later]), "no node stands out");
}

#[test]
fn one_missed_poll_is_no_sign() {
    let missing = |missed: std::ops::Range<i64>| {
        let sample =
            |it| Sample { time: at(it), reached: !missed.contains(&it), ..Sample::default() };
        let mut node = NodeCourse { spans: vec![at(100)..=at(200)], ..NodeCourse::default() };
        node.take(&Vec::from_iter((0..300).map(|it| (sample(it), SignedDuration::from_mins(1)))));
        (node.outage, node.lost)
    };
    assert_eq!(missing(150..151), (None, None));
    assert_eq!(missing(150..160), (Some(at(150)), None));
    assert_eq!(missing(150..300), (None, Some(at(150))));
}

#[test]
fn throttling_that_would_not_show_is_unknown() {
    let of = |reports_throttling| NodeCourse { reports_throttling, ..node(0..300, 0..0) };
    assert_eq!([Some(true), Some(false)].map(|it| of(it).throttled_seconds()), [Some(0.0), None]);
}

#[test]
fn ids_are_read_as_people_paste_them() {
    for (typed, id) in [(" 7.batch", "7"), ("7_3.0", "7_3"), ("7_[1-9%2]", "7"), ("7+1", "7+1")] {
        assert_eq!(&*job_id(typed).unwrap(), id);
    }
    assert!(["", "-1", "7,8", "7;ls"].iter().all(|it| job_id(it).is_err()));
}
