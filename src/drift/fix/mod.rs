//! From findings to the steps of a plan. Only what an allowlist in `rules/` names is fixed.

mod allowlist;
pub mod audit;
mod language;
mod lines;
mod never;
mod node;
mod order;
mod permit;
mod storage;
#[cfg(test)]
mod tests;
mod tuned;
pub mod watched;

use std::collections::BTreeSet;

use indexmap::IndexMap;

use crate::model::NodeName;
use crate::plan::{Advice, Step};
pub use allowlist::{Allowlist, Fix};
pub use node::{Planned, plan_node};

/// The steps and advice of a plan in the making.
#[derive(Debug, Default)]
pub struct FixDraft {
    steps: Vec<Step>,
    /// By subject and text, so that nodes with one obstacle share a line.
    advice: IndexMap<(String, String), BTreeSet<NodeName>>,
}

impl FixDraft {
    pub fn advise(&mut self, key: &str, nodes: &[NodeName], text: String) {
        self.advice.entry((key.to_owned(), text)).or_default().extend(nodes.iter().cloned());
    }

    pub fn add(&mut self, key: &str, node: &NodeName, planned: Planned) {
        match planned {
            Ok(steps) => self.steps.extend(steps),
            Err(why) => self.advise(key, std::slice::from_ref(node), why),
        }
    }

    pub fn finish(mut self) -> (Vec<Step>, Vec<Advice>) {
        order::arrange(&mut self.steps);
        let advice = self.advice.into_iter().map(|((subject, text), nodes)| Advice {
            subject,
            nodes: nodes.into_iter().collect(),
            text,
        });
        (self.steps, advice.collect())
    }
}
