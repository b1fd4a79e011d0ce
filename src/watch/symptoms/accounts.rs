//! Accounts that differ from the organization file, as symptoms.

use jiff::Timestamp;

use crate::model::problem::{Clue, Symptom};
use crate::model::text::some_of;
use crate::ops::org::AccountDrift;
use crate::watch::book::{Judgement, Patience};

/// Accounts are exact and are read minutes apart, so one reading is enough either way.
const PATIENCE: Patience = Patience { opening: 0, opening_if_critical: 0, settling: 0 };
/// Of the units in a problem's evidence.
const SHOWN: usize = 50;

/// All the differences are one problem, since one plan mends them.
fn symptom(drift: &AccountDrift) -> Symptom {
    let AccountDrift { file, units } = drift;
    let clue = |(unit, how): (&String, &Vec<String>)| {
        Clue::new("Slurm", format!("for {unit}, {}", how.join("; ")))
    };
    Symptom {
        kind: "accounts".into(),
        cause: "differ from the organization file".to_owned(),
        subjects: units.keys().take(SHOWN).map(|unit| unit.as_str().into()).collect(),
        summary: format!(
            "Slurm's accounts differ from the organization file for {}",
            some_of(units.keys(), 3)
        ),
        evidence: [Clue::new("file", file)]
            .into_iter()
            .chain(units.iter().take(SHOWN).map(clue))
            .collect(),
        next: "kilter org plan shows what would bring Slurm back; or change the file".to_owned(),
        ..Symptom::default()
    }
}

pub fn judge(drift: Option<&AccountDrift>, time: Timestamp) -> Judgement {
    let symptoms = drift.filter(|it| !it.units.is_empty()).map(symptom).into_iter().collect();
    Judgement { symptoms, ..Judgement::new("accounts", time, PATIENCE, Box::new(|_, _| true)) }
}
