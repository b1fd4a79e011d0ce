//! From what a look showed and the problems on record to one verdict, and its words.

use std::cmp::Reverse;

use crate::model::NodeName;
use crate::model::problem::{Clue, Problem, Severity, Symptom};
use crate::model::text::{beside, inert};
use crate::watch::book::Judgement;
use crate::watch::describe::clock;
use crate::watch::symptoms::UNJUDGED;

const LABEL: usize = 10;
const CLUES_SHOWN: usize = 12;

/// Whether a node may be given work, from best to worst. What was not seen is never fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckVerdict {
    Fit,
    Unknown,
    Unfit,
}

/// Something that shows on the node now, with the open problem that it belongs to, if there is one.
pub struct SeenFault {
    pub symptom: Symptom,
    pub problem: Option<String>,
}

/// All that one check found on one node. Each clue is labelled with what it is about.
pub struct NodeCheck {
    pub node: NodeName,
    /// Those that make it unfit come first.
    pub faults: Vec<SeenFault>,
    /// What could not be seen or settled. Any of it rules out `Fit`.
    pub unseen: Vec<Clue>,
    /// What the verdict rests on.
    pub basis: Vec<Clue>,
    /// Its state there, with the reason.
    pub in_slurm: Option<String>,
    /// Its open problems that did not show, which a vendor should hear of all the same.
    earlier: Vec<Symptom>,
}

impl CheckVerdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fit => "fit",
            Self::Unknown => "unknown",
            Self::Unfit => "unfit",
        }
    }
}

fn is_same(a: &Symptom, b: &Symptom) -> bool {
    let shares = || a.subjects.iter().any(|subject| b.subjects.contains(subject));
    a.kind == b.kind && (a.subjects == b.subjects || shares())
}

impl NodeCheck {
    pub(super) fn new(node: &NodeName, judgements: &[Judgement], problems: &[Problem]) -> Self {
        let (mut faults, mut unseen) = (Vec::new(), Vec::new());
        let is_own = |it: &&Problem| it.symptom.is_on(node) && &*it.symptom.kind != UNJUDGED;
        let problems: Vec<_> = problems.iter().filter(is_own).collect();
        for judgement in judgements {
            for symptom in judgement.symptoms.iter().filter(|it| it.is_on(node)) {
                if &*symptom.kind != UNJUDGED {
                    let problem = problems.iter().find(|it| is_same(&it.symptom, symptom));
                    let since = problem.map(|it| it.since).or(symptom.since);
                    let symptom = Symptom { since, ..symptom.clone() };
                    faults.push(SeenFault { symptom, problem: problem.map(|it| it.id.clone()) });
                // Keys and readings that went unread are weighed one by one, by the caller.
                } else if symptom.severity > Severity::Note || judgement.source == "heat" {
                    let why = symptom.subjects.join(", ");
                    unseen.push(Clue::new(judgement.source, format!("{why}; {}", symptom.next)));
                }
            }
        }
        faults.sort_by_key(|it| Reverse((it.symptom.unfit, it.symptom.severity)));
        let (basis, earlier) = (Vec::new(), Vec::new());
        let mut check = Self { node: node.clone(), faults, unseen, basis, in_slurm: None, earlier };
        for problem in problems {
            if check.faults.iter().all(|it| it.problem.as_ref() != Some(&problem.id)) {
                check.weigh_earlier(problem, judgements);
            }
        }
        check
    }

    pub(super) fn unanswered(node: &NodeName, why: &str, problems: &[Problem]) -> Self {
        let mut check = Self::new(node, &[], problems);
        check.unseen.insert(0, Clue::new("ssh", format!("it does not answer: {why}")));
        check
    }

    /// An open problem that does not show now counts until the node is seen well, as in the watch.
    fn weigh_earlier(&mut self, problem: &Problem, judgements: &[Judgement]) {
        let Problem { id, symptom, .. } = problem;
        let is_well = match judgements.iter().find(|it| it.source == problem.source) {
            Some(judgement) => (judgement.is_well)(symptom, &self.node),
            // An outage is over for a node that has answered.
            None => !judgements.is_empty(),
        };
        let doubt = match is_well {
            false if symptom.load.is_some() => Some("it has not been seen well under like load"),
            false => Some("it has not been seen well"),
            true if problem.relapses > 0 => Some("it does not show now, but has come back before"),
            true => None,
        };
        let said = format!("{id}, last seen {}: {}", clock(problem.seen), symptom.summary);
        match doubt.filter(|_| symptom.unfit) {
            Some(doubt) => {
                let text = format!("{said}; {doubt}. If it is mended, `kilter close {id}` says so");
                self.unseen.push(Clue::new("problem", text));
            }
            None => self.basis.push(Clue::new("problem", format!("{said}; it does not show now"))),
        }
        self.earlier.push(Symptom { since: Some(problem.since), ..symptom.clone() });
    }

    pub fn verdict(&self) -> CheckVerdict {
        match self.faults.iter().any(|it| it.symptom.unfit) {
            true => CheckVerdict::Unfit,
            false if self.unseen.is_empty() => CheckVerdict::Fit,
            false => CheckVerdict::Unknown,
        }
    }

    /// The chief cause of a verdict that is not `Fit`, on one line.
    pub fn reason(&self) -> Option<String> {
        let fault = self.faults.iter().map(|it| &it.symptom).find(|it| it.unfit);
        let fault = fault.map(|it| format!("{}: {}", it.kind, it.summary));
        let reason =
            fault.or_else(|| self.unseen.first().map(|it| format!("{}: {}", it.label, it.text)));
        reason.map(|text| inert(&text).replace('\n', " "))
    }

    /// For the vendor: what shows, what showed, and what could not be seen.
    pub(super) fn symptoms(&self) -> Vec<Symptom> {
        let unseen = (!self.unseen.is_empty()).then(|| Symptom {
            summary: "not all could be seen".to_owned(),
            evidence: self.unseen.iter().filter(|it| it.label != "problem").cloned().collect(),
            ..Symptom::default()
        });
        let shown = self.faults.iter().map(|it| &it.symptom).chain(&self.earlier).cloned();
        let all = shown.chain(unseen.filter(|it| !it.evidence.is_empty()));
        all.map(|it| Symptom { nodes: vec![self.node.clone()], ..it }).collect()
    }

    pub fn text(&self, width: usize) -> String {
        let node = &self.node;
        let mut lines = vec![match self.verdict() {
            CheckVerdict::Fit => format!("{node} is fit for service."),
            CheckVerdict::Unknown => {
                format!("{node} is not known to be fit: not all could be seen.")
            }
            CheckVerdict::Unfit => format!("{node} is unfit for service."),
        }];
        let mut add = |label: &str, text: &str| lines.extend(beside(label, LABEL, text, width));
        for SeenFault { symptom, problem } in &self.faults {
            let problem = problem.as_ref().map(|id| format!(" (problem {id})")).unwrap_or_default();
            let label = if symptom.unfit { "unfit" } else { symptom.severity.name() };
            add(label, &format!("{}: {}{problem}", symptom.kind, symptom.summary));
            if symptom.unfit {
                add("  next", &symptom.next);
                let clues = symptom.evidence.iter().take(CLUES_SHOWN);
                clues.for_each(|it| add(&format!("  {} ", it.label), &it.text));
            }
        }
        self.unseen.iter().for_each(|it| add("unseen", &format!("{}: {}", it.label, it.text)));
        self.basis.iter().for_each(|it| add(&it.label, &it.text));
        self.in_slurm.iter().for_each(|state| add("slurm", state));
        lines.join("\n")
    }
}
