//! The book's promises on made-up judgements, and the timetable on paused time.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::SignedDuration;
use proptest::prelude::*;

use super::book::Patience;
use super::*;
use crate::cluster::{Nodes, Options};
use crate::model::problem::{Mark, MarkKind, Severity, Symptom};
use crate::model::{Control, Fleet, Host, Node, NodeName, Observation, nodeset};

const PATIENCE: Patience = Patience { opening: 60, opening_if_critical: 0, settling: 45 };

fn at(second: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second)
}

fn symptom(cause: &str, nodes: &str) -> Symptom {
    let nodes = nodeset::expand(nodes).unwrap();
    Symptom { kind: "heat".into(), cause: cause.into(), nodes, ..Symptom::default() }
}

/// Judges every 15 s of these seconds. The nodes without a symptom are well, or else unseen.
fn judge(book: &mut Book, seconds: std::ops::Range<i64>, symptoms: &[Symptom], is_well: bool) {
    for second in seconds.step_by(15) {
        let judgement = Judgement::new("heat", at(second), PATIENCE, Box::new(move |_, _| is_well));
        book.take(Judgement { symptoms: symptoms.to_vec(), ..judgement });
    }
}

fn open(book: &Book) -> Vec<String> {
    book.problems.iter().filter(|it| it.is_open()).map(describe::nodes).collect()
}

#[test]
fn a_problem_opens_when_it_has_lasted_and_a_critical_one_at_once() {
    let (mut book, fan) = (Book::default(), symptom("fan", "n1"));
    let limit = Symptom { severity: Severity::Critical, ..symptom("limit", "n2") };
    judge(&mut book, 0..60, &[fan.clone(), limit.clone()], true);
    assert_eq!((open(&book), book.unconfirmed().count()), (vec!["n2".to_owned()], 1));
    judge(&mut book, 60..61, &[fan, limit], true);
    assert_eq!((open(&book).len(), book.problems[1].since), (2, at(0)));
}

#[test]
fn a_problem_clears_only_when_its_node_is_seen_well() {
    let mut book = Book::default();
    judge(&mut book, 0..90, &[symptom("fan", "n1")], true);
    judge(&mut book, 90..9_000, &[], false);
    judge(&mut book, 9_000..9_045, &[], true);
    assert_eq!(open(&book), ["n1"]);
    judge(&mut book, 9_045..9_046, &[], true);
    assert_eq!((book.problems[0].cleared, book.problems[0].revision), (Some(at(9_045)), 2));
}

#[test]
fn an_onset_that_nobody_saw_is_a_span() {
    let mut book = Book::default();
    book.last_watched = Some(Some(at(0)));
    let hot = |node| Symptom { severity: Severity::Critical, ..symptom(node, node) };
    judge(&mut book, 9_000..9_001, &[hot("n1")], true);
    judge(&mut book, 9_015..9_016, &[hot("n1"), hot("n2")], true);
    assert_eq!(Vec::from_iter(book.problems.iter().map(|it| it.after)), [Some(at(0)), None]);
}

#[test]
fn a_fault_does_not_fade_into_a_note_when_the_load_drops() {
    let (mut book, fan) = (Book::default(), symptom("fan", "n1"));
    judge(&mut book, 0..90, &[Symptom { load: Some(1.0), unfit: true, ..fan.clone() }], false);
    judge(&mut book, 90..900, &[Symptom { severity: Severity::Note, ..fan }], false);
    assert!(book.problems[0].needs_a_look() && book.problems[0].symptom.unfit);
}

#[test]
fn a_severity_that_swings_for_an_hour_is_told_a_few_times() {
    let (mut book, mild) = (Book::default(), [symptom("fan", "n1")]);
    let severe = [Symptom { severity: Severity::Critical, ..mild[0].clone() }];
    for second in (0..3_600).step_by(300) {
        judge(&mut book, second..second + 60, &severe, true);
        judge(&mut book, second + 60..second + 300, &mild, true);
    }
    assert_eq!((book.problems.len(), book.problems[0].revision), (1, 3));
}

#[test]
fn a_look_at_one_node_does_not_make_a_wide_problem_milder() {
    let mut book = Book::default();
    let wide = Symptom { severity: Severity::Critical, ..symptom("rack", "n[1-9]") };
    judge(&mut book, 0..1, &[wide], false);
    judge(&mut book, 15..300, &[symptom("rack", "n1")], false);
    assert_eq!(
        (book.problems[0].symptom.severity, book.problems[0].revision),
        (Severity::Critical, 1)
    );
}

#[test]
fn a_problem_that_spreads_keeps_its_id_and_ends_a_silence() {
    let mut book = Book::default();
    judge(&mut book, 0..90, &[symptom("fan n1", "n1"), symptom("fan n2", "n2")], true);
    let (id, kind) = (book.problems[0].id.clone(), MarkKind::Silenced);
    let mark = Mark { kind, by: "a".into(), time: at(90), note: "b".into(), until: None };
    book.problems[0].marks.push(mark);
    assert!(book.problems[0].is_silenced(at(91)));
    judge(&mut book, 90..180, &[symptom("rack", "n[1-9]")], true);
    assert_eq!((open(&book), &book.problems[0].id), (vec!["n[1-9]".to_owned()], &id));
    assert_eq!(book.problems[1].part_of, Some(id));
    assert!(!book.problems[0].is_silenced(at(180)));
}

#[test]
fn an_old_fault_of_one_node_does_not_hide_a_new_one_of_its_rack() {
    let mut book = Book::default();
    judge(&mut book, 0..7_200, &[symptom("fan", "n1")], false);
    judge(&mut book, 7_200..7_300, &[symptom("rack", "n[1-9]")], false);
    assert_eq!(open(&book), ["n1", "n[1-9]"]);
    assert_eq!(book.problems[1].since, at(7_200));
}

#[test]
fn a_book_that_history_did_not_take_keeps_its_changes_and_the_others_marks() {
    let mut book = Book::default();
    judge(&mut book, 0..90, &[symptom("rack", "n1")], true);
    let mut stored = book.problems.clone();
    let kind = MarkKind::Acknowledged;
    stored[0].marks.push(Mark { kind, by: "a".into(), time: at(0), note: "b".into(), until: None });
    judge(&mut book, 90..180, &[symptom("rack", "n[1-2]")], true);
    book.failure = Some("disk full".into());
    book.adopt(stored, at(0));
    assert_eq!((open(&book), book.problems[0].marks.len()), (vec!["n[1-2]".to_owned()], 1));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: prop::test_runner::RngSeed::Fixed(17), ..Default::default() })]

    #[test]
    fn a_fault_that_comes_and_goes_for_six_hours_pages_a_few_times(on in 1..40i64, off in 1..40i64) {
        let (mut book, mut second) = (Book::default(), 0);
        while second < 6 * 3_600 {
            judge(&mut book, second..second + 15 * on, &[symptom("fan", "n1")], true);
            judge(&mut book, second + 15 * on..second + 15 * (on + off), &[], true);
            second += 15 * (on + off);
        }
        prop_assert!(book.problems.len() <= 3, "{} problems", book.problems.len());
        prop_assert!(book.problems.iter().all(|it| it.revision <= 2));
    }

    #[test]
    fn no_node_that_shows_a_critical_symptom_is_ever_without_a_problem(
        rounds in prop::collection::vec(prop::collection::vec((0..3u8, 1..6u8, 0..3u8), 0..4), 1..30)
    ) {
        let (mut book, mut ill) = (Book::default(), BTreeSet::new());
        for (round, second) in rounds.iter().zip((0..).step_by(600)) {
            let one = |&(cause, first, more): &(u8, u8, u8)| Symptom {
                severity: Severity::Critical,
                ..symptom(&cause.to_string(), &format!("n[{first}-{}]", first + more))
            };
            let symptoms: Vec<_> = round.iter().map(one).collect();
            ill.extend(symptoms.iter().flat_map(|it| it.nodes.clone()));
            // No node is ever seen well, so none may be forgotten.
            judge(&mut book, second..second + 1, &symptoms, false);
            let open = book.problems.iter().filter(|it| it.is_open());
            prop_assert_eq!(&BTreeSet::from_iter(open.flat_map(|it| it.symptom.nodes.clone())), &ill);
        }
    }
}

/// Twelve nodes in racks of four. `silent` last answered at those seconds.
fn fleet(now: i64, silent: &[(usize, i64)]) -> Fleet {
    let node = |number: usize| {
        let name: NodeName = format!("n{number:02}").parse().unwrap();
        let mut host = Host::from(name.clone());
        host.labels.insert("rack".into(), format!("r{}", number / 4));
        let (mut node, last) = (Node::new(&host), silent.iter().find(|it| it.0 == number));
        node.observe(Observation::new(name.clone(), at(last.map_or(now, |it| it.1))));
        let error = last.map(|_| "timed out".into());
        node.observe(Observation { error, ..Observation::new(name, at(now)) });
        Arc::new(node)
    };
    Fleet { now: at(now), nodes: (0..12).map(node).collect() }
}

#[test]
fn a_dead_rack_is_one_outage_and_an_older_one_stays_apart() {
    let mut book = Book::default();
    let mut look = |now: i64, silent: &[(usize, i64)]| {
        for second in [now, now + 10, now + 20] {
            let problems = Arc::new(book.problems.clone());
            let situation =
                Situation { fleet: fleet(second, silent), problems, ..Default::default() };
            book.take(symptoms::down::judge(&situation, None));
        }
        open(&book)
    };
    assert_eq!(look(10, &[(0, 0), (8, 0)]), ["n00", "n08"]);
    let rack = [(0, 0), (8, 0), (4, 900), (5, 901), (6, 901), (7, 930)];
    assert_eq!(look(910, &rack[..5]), ["n00", "n08", "n[04-06]"]);
    assert_eq!(look(940, &rack), ["n00", "n08", "n[04-07]"]);
    let outage = &book.problems[2].symptom;
    assert_eq!(outage.summary, "4 nodes of rack r1 do not answer: timed out");
    assert_eq!(outage.severity, Severity::Critical);
}

fn demo(state: &std::path::Path) -> Arc<Watch> {
    let (take, leave, settings) = Default::default();
    let (nodes, state) = (Nodes::Demo(12), state.to_owned());
    Watch::new(Cluster::open(&Options { nodes, take, leave, settings, state, seed: None }).unwrap())
}

#[tokio::test]
async fn duties_come_due_by_the_table_and_rereading_is_spread_over_its_period() {
    let (state, control) = (tempfile::tempdir().unwrap(), Control::default());
    let watch = demo(state.path());
    let first = [
        Duty::Facts,
        Duty::Slurm,
        Duty::Heat,
        Duty::Outages,
        Duty::Requests,
        Duty::Accounts,
        Duty::Proposals,
    ];
    assert_eq!(watch.due(), first);
    watch.look(&control).await.unwrap();
    assert!(watch.situation().awaited().is_empty());

    let read = || Vec::from_iter(watch.situation().fleet.nodes.iter().map(|it| it.facts_time));
    let (first, up) = (read(), read().iter().flatten().count());
    let renewed = || read().iter().zip(&first).filter(|(now, then)| now != then).count();
    let pass = async |seconds| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(seconds)).await;
        tokio::time::resume();
    };
    pass(16).await;
    assert!(watch.due().contains(&Duty::Heat));
    pass(440).await;
    assert!(watch.due().contains(&Duty::Drift));
    watch.perform(Duty::Facts, &control).await.unwrap();
    let due = first[..6].iter().flatten().count();
    while renewed() < due {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(due < up && read()[7..] == first[7..]);
}

#[tokio::test]
async fn nodes_that_all_stop_being_read_are_all_unjudged() {
    let state = tempfile::tempdir().unwrap();
    let watch = demo(state.path());
    watch.look(&Control::default()).await.unwrap();
    let (Situation { fleet, drift, health, .. }, cluster) = (watch.situation(), watch.cluster());
    let up = fleet.nodes.iter().filter(|it| it.is_up()).count();
    for (minutes, stale) in [(1, [0, 0]), (10, [0, up]), (60, [up, up])] {
        let later = Fleet { now: fleet.now + SignedDuration::from_mins(minutes), ..fleet.clone() };
        let judgements = [
            symptoms::drift::judge(drift.as_ref().unwrap(), later.clone(), &cluster),
            symptoms::health::judge(health.as_ref().unwrap(), later, &cluster),
        ];
        let unread = judgements.map(|it| {
            let is_stale = |it: &&Symptom| it.cause.ends_with(" read");
            it.symptoms.iter().find(is_stale).map_or(0, |it| it.nodes.len())
        });
        assert_eq!(unread, stale, "after {minutes} minutes");
    }
}

#[tokio::test]
async fn two_kilters_on_one_folder_keep_one_list() {
    let (state, control) = (tempfile::tempdir().unwrap(), Control::default());
    let (first, second) = (demo(state.path()), demo(state.path()));
    first.look(&control).await.unwrap();
    let drift = |watch: &Watch| {
        watch.situation().open_problems().find(|it| &*it.symptom.kind == "drift").cloned().unwrap()
    };
    let id = drift(&first).id;
    first.mark(&id[..6], MarkKind::Acknowledged, "mine", None).unwrap();
    second.look(&control).await.unwrap();
    let seen = drift(&second);
    assert_eq!((seen.id, seen.revision, &*seen.marks[0].note), (id, 1, "mine"));
}
