//! A closer look at a judgement: facts to suppose, and a record of all that its models are asked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use super::{GroundAtom, Premises};
use crate::model::finding::Reason;
use crate::model::lock;

/// Travels with the rules, so that any domain's judgement can be looked into unchanged.
#[derive(Debug, Default)]
pub struct Inquiry {
    pub supposed: Vec<Supposition>,
    transcript: Mutex<Transcript>,
}

/// An atom that the admin wants taken as true or false, to see what follows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Supposition {
    /// `DOMAIN/FILE`.
    pub model: String,
    pub claim: GroundAtom,
    pub holds: bool,
}

/// All that the models were asked in one judgement, and what they answered.
#[derive(Debug, Default)]
pub struct Transcript {
    /// For each model, the predicates that Kilter states to it.
    pub given: BTreeMap<String, BTreeSet<String>>,
    /// What is likely a mistake in a model.
    pub warnings: BTreeSet<String>,
    /// Those of one case are in the order in which they were made.
    pub inferences: Vec<Inference>,
    /// The suppositions that bore on some inference.
    pub applied: BTreeSet<Supposition>,
}

/// What a model was given once, and what it was asked.
#[derive(Debug)]
pub struct Inference {
    pub model: String,
    pub premises: Premises,
    pub answers: Vec<ModelReply>,
}

#[derive(Clone, Debug)]
pub struct ModelReply {
    pub claim: GroundAtom,
    pub probability: f64,
    /// Empty unless the judgement asked why.
    pub because: Vec<Reason>,
}

impl Inquiry {
    pub fn supposing(supposed: Vec<Supposition>) -> Self {
        Self { supposed, ..Self::default() }
    }

    pub fn note(&self, write: impl FnOnce(&mut Transcript)) {
        write(&mut lock(&self.transcript));
    }

    pub fn take_transcript(&self) -> Transcript {
        std::mem::take(&mut lock(&self.transcript))
    }
}
