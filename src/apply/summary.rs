//! A run in brief: what the index keeps of it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Run;
use super::index::Holding;
use crate::model::nodeset;
use crate::plan::changes::Direction;
use crate::plan::{Step, StepAction};
use crate::slurm::plan::SlurmAction;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub title: String,
    /// Who worked on it, and the order of the last entry of each apply, resume and undo.
    pub users: Vec<(String, Timestamp)>,
    /// The last of those, as in "undo finished". One that is still running reads "interrupted".
    pub state: String,
    /// It only measured, and left nothing behind.
    pub is_harmless: bool,
    /// Every step that was confirmed is as planned.
    pub is_complete: bool,
    /// The nodes of its plan, folded.
    pub nodes: String,
    /// Some step is about no node.
    pub has_general_steps: bool,
}

/// One value, on all the nodes that one apply or resume gave it to.
#[derive(Serialize, Deserialize)]
pub(super) struct Writes {
    pub kind: Holding,
    pub subject: String,
    pub value: Option<String>,
    pub nodes: String,
    pub time: Timestamp,
    pub order: Timestamp,
}

fn written(step: &Step) -> Option<(Holding, Option<String>)> {
    Some(match &step.action {
        StepAction::SetValue(set) => (Holding::Settings, Some(set.to.clone())),
        StepAction::EditLine(edit) => (Holding::Settings, Some(edit.to.clone())),
        StepAction::ReplaceFile(_) => (Holding::Settings, None),
        StepAction::Slurm(SlurmAction::SetWeight { to, .. }) => {
            (Holding::Weights, Some(to.to_string()))
        }
        _ => return None,
    })
}

impl Run {
    pub(super) fn summary(&self) -> Summary {
        let state = self
            .sittings
            .len()
            .checked_sub(1)
            .map(|last| format!("{} {}", self.verb(last), self.sittings[last].ending()));
        let is_tidy = self.in_effect().next().is_none()
            && self.sittings.iter().all(|it| it.closed && it.direction == Direction::Apply);
        Summary {
            title: self.plan.title.clone(),
            users: self.sittings.iter().map(|it| (it.user.clone(), it.order)).collect(),
            state: state.unwrap_or("never started".to_owned()),
            is_harmless: is_tidy && self.plan.steps.iter().all(Step::only_measures),
            is_complete: self
                .steps
                .iter()
                .all(|it| !it.included || it.standing.status.is_reached()),
            nodes: nodeset::fold(&self.plan.nodes()),
            has_general_steps: self.plan.steps.iter().any(|step| step.nodes().next().is_none()),
        }
    }

    pub(super) fn writes(&self) -> Vec<Writes> {
        let mut alike: BTreeMap<_, (_, Vec<_>)> = BTreeMap::new();
        for (at, step) in self.plan.steps.iter().enumerate() {
            let wrote = self.sittings.iter().rfind(|sitting| {
                sitting.direction == Direction::Apply && sitting.results.contains_key(&at)
            });
            let wrote = wrote.filter(|_| self.steps[at].standing.in_effect);
            if let Some((sitting, (kind, value))) = wrote.zip(written(step)) {
                let key = (sitting.order, sitting.time, &step.subject, value);
                alike.entry(key).or_insert((kind, Vec::new())).1.extend(step.nodes());
            }
        }
        let writes = alike.into_iter().map(|((order, time, subject, value), (kind, mut nodes))| {
            nodes.sort();
            nodes.dedup();
            let (subject, nodes) = (subject.clone(), nodeset::fold(nodes));
            Writes { kind, subject, value, nodes, time, order }
        });
        writes.collect()
    }
}
