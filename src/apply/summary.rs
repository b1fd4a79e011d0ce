//! A run in brief: what the index keeps of it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Run;
use super::index::Holding;
use crate::model::nodeset;
use crate::plan::changes::Direction;
use crate::plan::{Intention, Step, StepAction};
use crate::slurm::plan::SlurmAction;

/// Enough to list and find a run without reading its journal, which may take megabytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSummary {
    pub title: String,
    /// The name of the workflow that it submits.
    pub workflow: Option<String>,
    /// Who carried out each apply, resume and undo.
    pub users: Vec<WorkedOn>,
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

/// One user's work on a run, placed among all runs by the order of its last entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkedOn {
    pub user: String,
    pub order: Timestamp,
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
    pub(super) fn summary(&self) -> RunSummary {
        let state = self
            .passes
            .len()
            .checked_sub(1)
            .map(|last| format!("{} {}", self.verb(last), self.passes[last].ending()));
        let is_tidy = self.in_effect().next().is_none()
            && self.passes.iter().all(|it| it.closed && it.direction == Direction::Apply);
        RunSummary {
            title: self.plan.title.clone(),
            workflow: self.plan.workflow().map(|it| it.name.clone()),
            users: self
                .passes
                .iter()
                .map(|it| WorkedOn { user: it.user.clone(), order: it.order })
                .collect(),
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
            let wrote = self
                .passes
                .iter()
                .rfind(|pass| pass.direction == Direction::Apply && pass.results.contains_key(&at));
            let wrote = wrote.filter(|_| self.steps[at].standing.in_effect);
            if let Some((pass, (kind, value))) = wrote.zip(written(step)) {
                let key = (pass.order, pass.time, &step.subject, value);
                alike.entry(key).or_insert((kind, Vec::new())).1.extend(step.nodes());
            }
        }
        let writes = alike.into_iter().map(|((order, time, subject, value), (kind, mut nodes))| {
            nodes.sort();
            nodes.dedup();
            let (subject, nodes) = (subject.clone(), nodeset::fold(nodes));
            Writes { kind, subject, value, nodes, time, order }
        });
        let intended = self.plan.intentions().iter().filter_map(|it| self.intended(it));
        writes.chain(intended).collect()
    }

    /// An intention binds the nodes that were given its value and, while there are any, those
    /// that had it.
    fn intended(&self, intention: &Intention) -> Option<Writes> {
        let pass = self.passes.iter().rfind(|pass| pass.direction == Direction::Apply)?;
        let own = self.plan.steps.iter().zip(&self.steps).filter(|(step, state)| {
            let stands = state.standing.in_effect || state.standing.status.is_reached();
            intention.is_served_by(step) && stands && !state.withdrawn
        });
        let mut nodes = BTreeSet::from_iter(own.flat_map(|(step, _)| step.nodes()));
        nodes.first()?;
        nodes.extend(&intention.already);
        Some(Writes {
            kind: Holding::Intentions,
            subject: intention.key.clone(),
            value: Some(intention.value.clone()),
            nodes: nodeset::fold(nodes),
            time: pass.time,
            order: pass.order,
        })
    }
}
