//! Before a resume: is what the run has done still there? A reboot takes away running values, and
//! on a node without a disk its files too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::index::{self, Holding};
use super::{Preview, Run, StepStatus};
use crate::model::change::{reads_as, setting};
use crate::model::request::{Answer, Source};
use crate::model::{NodeName, Text};
use crate::plan::changes::Direction;
use crate::plan::{Plan, StepAction, Target};
use crate::slurm::Slurm;
use crate::slurm::plan::{Seen, SlurmAction, SlurmState};
use crate::slurm::state::Accounts;
use crate::transport::{Lane, Link};

const AT_ONCE: usize = 256;

/// What a recheck found. Steps are by their position in the plan.
#[derive(Clone, Debug, Default)]
pub(super) struct Rechecked {
    /// Done, gone since, and to be done again.
    pub lost: Vec<usize>,
    /// Done, and since changed on purpose.
    pub left_alone: BTreeSet<usize>,
    /// Running values that are neither the plan's old one nor its new one. The preview shows
    /// them, and no other such value is written over.
    pub found: BTreeMap<usize, String>,
    /// Why targets could not be read.
    pub unread: BTreeMap<Target, String>,
}

/// The steps whose effect is not there, each with its file's text if there is one.
type Missing = Result<Vec<(usize, Option<String>)>, String>;

/// Jobs and reservations come to an end by themselves, and must not be made again.
fn should_last(action: &StepAction) -> bool {
    use SlurmAction::{Drain, SetWeight, Undrain};
    action.path().is_some()
        || matches!(action.slurm(), Some(Drain { .. } | Undrain { .. } | SetWeight { .. }))
}

fn is_there(action: &StepAction, text: &str) -> bool {
    match action {
        StepAction::SetValue(set) => reads_as(text, &set.to),
        StepAction::EditLine(edit) => text.lines().any(|line| line == edit.to),
        StepAction::ReplaceFile(file) => text == file.to,
        StepAction::Slurm(_) | StepAction::Sense(_) | StepAction::Reconfigure {} => true,
    }
}

async fn lost_on_node(plan: &Plan, steps: &[usize], link: &dyn Link) -> Missing {
    let action = |at: &usize| &plan.steps[*at].action;
    let paths: BTreeSet<_> = steps.iter().filter_map(|at| action(at).path()).collect();
    let sources = [Source::Contents(paths.into_iter().map(Text::from).collect())];
    let answers = link.read(Lane::Slow, &sources).await;
    let entries = match answers.map_err(|why| format!("unreachable: {why}"))?.pop() {
        Some(Answer::Files(entries)) => entries,
        Some(Answer::Unread(why)) => return Err(why.to_string()),
        _ => return Err("the node gave no answer".to_owned()),
    };
    let mut texts = BTreeMap::new();
    for entry in &entries {
        let text = entry.text.as_ref().map_err(|why| format!("{}: {why}", entry.path))?;
        texts.insert(Some(&*entry.path), text);
    }
    let missing = steps.iter().filter_map(|at| match texts.get(&action(at).path()) {
        Some(text) if is_there(action(at), text) => None,
        text => Some((*at, text.map(|text| text.to_string()))),
    });
    Ok(missing.collect())
}

async fn lost_in_slurm(plan: &Plan, steps: &[usize], slurm: &dyn Slurm) -> Missing {
    let queue = slurm.queue().await.map_err(|why| why.to_string())?;
    let seen = Seen::new(&plan.id, &queue, Accounts::default());
    let is_lost = |at: &usize| {
        let step = &plan.steps[*at];
        let verdict = step.action.slurm().map(|action| seen.judge(step, action, Direction::Apply));
        verdict != Some(SlurmState::Arrived)
    };
    Ok(steps.iter().copied().filter(is_lost).map(|at| (at, None)).collect())
}

/// A running value and its line in a boot file have keys that differ only before the slash.
fn setting_of(subject: &str) -> &str {
    subject.split_once('/').map_or(subject, |(_, name)| name)
}

/// The nodes and settings that later runs have written. `None` if that cannot be told.
fn superseded(run: &Run) -> Option<BTreeSet<(NodeName, String)>> {
    let (state, start) = (run.state.as_deref()?, run.passes.first()?.time);
    let own = run.in_effect().flat_map(|step| step.nodes().map(|node| (node, &step.subject)));
    let own: BTreeSet<_> = own.collect();
    let mut later = BTreeSet::new();
    for kind in [Holding::Settings, Holding::Weights] {
        for it in index::in_effect(state, kind, &[]).ok()? {
            // Where this run wrote too, the other is later whatever the clocks said.
            if it.run != run.id && (it.time > start || own.contains(&(&it.node, &it.subject))) {
                later.insert((it.node, setting_of(&it.subject).to_owned()));
            }
        }
    }
    Some(later)
}

/// The run of a resume, with the steps whose effect is gone to be done again. It only reads.
pub async fn recheck(
    preview: &Preview,
    links: &BTreeMap<NodeName, Arc<dyn Link>>,
    slurm: &dyn Slurm,
) -> Run {
    let (mut run, plan) = (preview.run().clone(), preview.plan());
    let mut done: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for at in preview.covered() {
        let (standing, action) = (&run.steps[at].standing, &plan.steps[at].action);
        let may_be_set = standing.in_effect && matches!(action, StepAction::SetValue(_));
        if standing.status.is_reached() && should_last(action) || may_be_set {
            done.entry(&plan.steps[at].target).or_default().push(at);
        }
    }
    let mut asked = Vec::new();
    for (target, steps) in done {
        asked.push(async move {
            let lost = match target {
                Target::Controller => lost_in_slurm(plan, &steps, slurm).await,
                Target::Node(name) => match links.get(name) {
                    Some(link) => lost_on_node(plan, &steps, &**link).await,
                    None => Err("it was not asked".to_owned()),
                },
            };
            (target.clone(), steps, lost)
        });
    }
    let answers: Vec<_> = stream::iter(asked).buffer_unordered(AT_ONCE).collect().await;
    let later = std::cell::LazyCell::new(|| superseded(preview.run()));
    for (target, steps, missing) in answers {
        let is_done = |at: usize| preview.run().steps[at].standing.status.is_reached();
        let missing = missing.unwrap_or_else(|why| {
            // What is not done is read again in its turn.
            run.rechecked.unread.extend(steps.into_iter().any(is_done).then_some((target, why)));
            Vec::new()
        });
        for (at, text) in missing {
            let step = &plan.steps[at];
            let is_later = |node: &NodeName| {
                let key = (node.clone(), setting_of(&step.subject).to_owned());
                later.as_ref().is_none_or(|later| later.contains(&key))
            };
            // Only a person drains or undrains a node; a reconfigure resets its weight.
            let is_by_hand =
                step.action.slurm().is_some_and(|it| !matches!(it, SlurmAction::SetWeight { .. }));
            if is_by_hand || step.nodes().any(is_later) {
                run.rechecked.left_alone.extend(is_done(at).then_some(at));
                continue;
            }
            if let (StepAction::SetValue(set), Some(text)) = (&step.action, text)
                && !reads_as(&text, &set.from)
            {
                run.rechecked.found.insert(at, setting(&text));
            }
            if is_done(at) {
                run.steps[at].standing.status = StepStatus::Untouched;
                run.rechecked.lost.push(at);
            }
        }
    }
    run
}
