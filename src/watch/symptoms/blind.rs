//! The watch's own failures as symptoms, since its silence must mean that it looked.

use super::UNJUDGED;
use crate::model::problem::{Clue, Symptom};
use crate::watch::book::{Judgement, Patience};
use crate::watch::{Duty, Situation};

/// Longer than Slurm's period, so that one missed answer is no problem.
const PATIENCE: Patience = Patience { opening: 45, opening_if_critical: 45, settling: 10 };

fn symptom(part: &str, loss: &str, why: &str) -> Symptom {
    let first_line = why.lines().next().unwrap_or_default();
    Symptom {
        kind: UNJUDGED.into(),
        cause: part.to_owned(),
        subjects: vec![part.into()],
        summary: format!("{loss}: {first_line}"),
        evidence: why.lines().map(|line| Clue::new("error", line)).collect(),
        next: "mend what the error names; Kilter keeps trying".to_owned(),
        ..Symptom::default()
    }
}

pub fn judge(situation: &Situation, unsaved: Option<String>) -> Judgement {
    let failed = Duty::ALL.into_iter().filter_map(|duty| {
        let loss = match duty {
            Duty::Slurm => "jobs and drains are unknown".to_owned(),
            Duty::Facts => "configuration is not being read".to_owned(),
            Duty::Inputs => "a changed file was not taken up".to_owned(),
            Duty::Approvals => "standing approvals are not being acted on".to_owned(),
            Duty::Requests => "requests for nodes are not being served".to_owned(),
            Duty::Accounts => "Slurm's accounts are not being compared".to_owned(),
            Duty::Proposals => "proposed plans are not being listed".to_owned(),
            _ => format!("{} is not being judged", duty.name()),
        };
        Some(symptom(duty.name(), &loss, situation.failure(duty)?))
    });
    let unsaved = unsaved.map(|why| symptom("history", "history is not being saved", &why));
    // After a restart, a duty that has yet to end its first attempt is not known to work.
    let is_untried = |duty| situation.done(duty).is_none() && situation.failure(duty).is_none();
    let is_starting =
        [Duty::Slurm, Duty::Heat, Duty::Drift, Duty::Health].into_iter().any(is_untried);
    let patience = if is_starting { Patience { settling: 3_600, ..PATIENCE } } else { PATIENCE };
    let judgement = Judgement::new("watch", situation.fleet.now, patience, Box::new(|_, _| true));
    Judgement { symptoms: failed.chain(unsaved).collect(), ..judgement }
}
