use jiff::SignedDuration;
use proptest::prelude::*;

use super::event::Happening::{self, Changed, Cleared, Opened};
use super::ledger::ToldLedger;
use super::*;
use crate::model::problem::{Mark, MarkKind, Problem};
use crate::store::history::Heard;
use crate::watch::book::Book;

fn at(second: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second)
}

/// Of a receiver that has been known since second 10.
fn ledger(pages: bool) -> ToldLedger {
    ToldLedger::new(pages, Heard::since(at(10)))
}

fn problem(severity: Severity) -> Problem {
    let symptom = Symptom { severity, ..Symptom::default() };
    Problem { id: "a".to_owned(), symptom, revision: 1, ..Problem::default() }
}

fn cleared(problem: &Problem, second: i64) -> Problem {
    Problem { cleared: Some(at(second)), revision: problem.revision + 1, ..problem.clone() }
}

fn tell(ledger: &mut ToldLedger, problems: &[&Problem], second: i64) -> Option<Happening> {
    ledger.update(&Vec::from_iter(problems.iter().copied().cloned()), at(second));
    ledger.forget_ended();
    let (happening, problem) = ledger.owed(at(second)).next().map(|(a, b)| (a, b.clone()))?;
    ledger.note_told(&problem, at(second));
    Some(happening)
}

#[test]
fn a_note_pages_nobody_until_it_is_worse() {
    let (mut pager, mut note) = (ledger(true), problem(Severity::Note));
    assert_eq!(tell(&mut ledger(false), &[&note], 20), Some(Opened));
    assert_eq!(tell(&mut pager, &[&note], 20), None);
    assert_eq!(tell(&mut ledger(true), &[&cleared(&note, 30)], 30), None);
    (note.symptom.severity, note.revision) = (Severity::Critical, 2);
    assert_eq!(tell(&mut pager, &[&note], 21), Some(Opened));
    (note.symptom.severity, note.revision) = (Severity::Note, 3);
    assert_eq!(tell(&mut pager, &[&note], 22), Some(Changed));
    assert_eq!(tell(&mut pager, &[&cleared(&note, 23)], 23), Some(Cleared));
}

#[test]
fn a_silence_holds_back_a_page_until_it_ends_but_never_the_end_of_what_was_paged() {
    let (mut early, mut late, mut hot) = (ledger(true), ledger(true), problem(Severity::Warning));
    assert_eq!(tell(&mut early, &[&hot], 11), Some(Opened));
    let (by, note) = Default::default();
    hot.marks.push(Mark { kind: MarkKind::Silenced, by, time: at(12), note, until: Some(at(50)) });
    assert_eq!(tell(&mut late, &[&hot], 49), None);
    assert_eq!(tell(&mut late, &[&hot], 50), Some(Opened));
    assert_eq!(tell(&mut early, &[&cleared(&hot, 20)], 20), Some(Cleared));
    assert_eq!(tell(&mut ledger(true), &[&cleared(&hot, 20)], 60), None);
}

#[test]
fn what_came_and_went_unheard_is_told_as_over_however_late() {
    let (mut pager, over) = (ledger(true), cleared(&problem(Severity::Critical), 20));
    pager.update(&[over], at(20));
    assert_eq!(tell(&mut pager, &[], 900_000), Some(Cleared));
    assert_eq!((tell(&mut pager, &[], 900_001), pager.problems().count()), (None, 0));
    assert_eq!(tell(&mut ledger(true), &[&cleared(&problem(Severity::Critical), 9)], 20), None);
}

#[test]
fn a_receiver_that_keeps_failing_is_a_problem_until_it_is_back() {
    let (receiver, failure) = ("webhook pager".to_owned(), Some("it answered 500".to_owned()));
    let (failing, mut book) =
        ([Deliveries { receiver, failure, ..Deliveries::default() }], Book::default());
    (0..60).step_by(5).for_each(|second| book.take(judge(&failing, at(second))));
    assert_eq!(book.problems, []);
    book.take(judge(&failing, at(60)));
    let said = "webhook pager is not being told of problems: it answered 500";
    assert!(book.problems[0].needs_a_look() && book.problems[0].symptom.summary == said);
    (65..=95).step_by(5).for_each(|second| book.take(judge(&[], at(second))));
    assert_eq!(book.problems[0].cleared, Some(at(95)));
}

#[test]
fn a_nodes_text_stays_text() {
    let mut event = ProblemEvent::trial("c".to_owned(), at(0));
    event.problem.symptom.summary = "<!channel>\n\x1b[2J\0".to_owned();
    assert_eq!(event.text(), r"c: opened test0 warning test kilter: ‹!channel>\n\u{1b}[2J\u{0}");
}

proptest! {
    #[test]
    fn however_a_receiver_fails_it_hears_of_an_opening_at_most_once_and_of_the_end_last(
        answers in prop::collection::vec((any::<bool>(), any::<bool>()), 0..12),
    ) {
        let (mut pager, mut hot, mut heard) = (ledger(true), problem(Severity::Warning), Vec::new());
        for &(worsens, answers) in &answers {
            hot.revision += u32::from(worsens);
            pager.update(std::slice::from_ref(&hot), at(20));
            heard.extend(answers.then(|| tell(&mut pager, &[&hot], 20)).flatten());
        }
        heard.extend((0..3).filter_map(|_| tell(&mut pager, &[&cleared(&hot, 30)], 30)));
        prop_assert_eq!(heard.pop(), Some(Cleared));
        prop_assert_eq!(heard.first(), answers.iter().any(|it| it.1).then_some(&Opened));
        prop_assert!(heard.iter().skip(1).all(|&it| it == Changed));
        prop_assert!(heard.len() <= hot.revision as usize);
    }
}
