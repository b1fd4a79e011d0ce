use jiff::Timestamp;

use super::CheckVerdict::{self, Fit, Unfit, Unknown};
use super::NodeCheck;
use crate::model::NodeName;
use crate::model::problem::{Problem, Severity, Symptom};
use crate::watch::book::{Judgement, Patience};

fn node() -> NodeName {
    "n1".parse().unwrap()
}

fn symptom(kind: &str, severity: Severity, unfit: bool) -> Symptom {
    Symptom { kind: kind.into(), severity, unfit, nodes: vec![node()], ..Symptom::default() }
}

fn verdict(symptoms: Vec<Symptom>, is_well: bool, problems: &[Problem]) -> CheckVerdict {
    let patience = Patience { opening: 0, opening_if_critical: 0, settling: 0 };
    let heat = Judgement::new("heat", Timestamp::MIN, patience, Box::new(move |_, _| is_well));
    NodeCheck::new(&node(), &[Judgement { symptoms, ..heat }], problems).verdict()
}

#[test]
fn a_fault_outweighs_what_is_unseen_and_what_is_unseen_is_never_fit() {
    let fault = || symptom("heat", Severity::Warning, true);
    let unseen = || symptom("unjudged", Severity::Note, false);
    let elsewhere = Symptom { nodes: vec!["n2".parse().unwrap()], ..fault() };
    assert_eq!(verdict(vec![symptom("heat", Severity::Note, false), elsewhere], true, &[]), Fit);
    assert_eq!(verdict(vec![unseen()], true, &[]), Unknown);
    assert_eq!(verdict(vec![unseen(), fault()], true, &[]), Unfit);
    assert_eq!(NodeCheck::unanswered(&node(), "no route", &[]).verdict(), Unknown);
}

#[test]
fn an_open_problem_counts_until_the_node_is_seen_well() {
    let symptom = symptom("heat", Severity::Warning, true);
    let open = Problem { source: "heat".into(), symptom, ..Problem::default() };
    let flapping = Problem { relapses: 1, ..open.clone() };
    assert_eq!(verdict(vec![], false, std::slice::from_ref(&open)), Unknown);
    assert_eq!(verdict(vec![], true, &[open]), Fit);
    assert_eq!(verdict(vec![], true, &[flapping]), Unknown);
}
