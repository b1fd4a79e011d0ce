//! Before a resume: is what the run has done still there? A reboot takes away running values, and
//! on a node without a disk its files too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::{Preview, Run, Status};
use crate::model::change::reads_as;
use crate::model::queue::Accounts;
use crate::model::request::{Answer, Source};
use crate::model::{NodeName, Text};
use crate::plan::changes::Direction;
use crate::plan::slurm::{Seen, SlurmAction, Verdict};
use crate::plan::{Action, Plan, Target};
use crate::slurm::Slurm;
use crate::transport::{Lane, Link};

const AT_ONCE: usize = 256;

/// Jobs and reservations come to an end by themselves, and must not be made again.
fn should_last(action: &Action) -> bool {
    use SlurmAction::{Drain, SetWeight, Undrain};
    action.path().is_some()
        || matches!(action.slurm(), Some(Drain { .. } | Undrain { .. } | SetWeight { .. }))
}

fn is_there(action: &Action, text: &str) -> bool {
    match action {
        Action::SetValue(set) => reads_as(text, &set.to),
        Action::EditLine(edit) => text.lines().any(|line| line == edit.to),
        Action::ReplaceFile(file) => text == file.to,
        Action::Slurm(_) | Action::Sense(_) => true,
    }
}

async fn lost_on_node(plan: &Plan, steps: &[usize], link: &dyn Link) -> Result<Vec<usize>, String> {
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
    let is_lost =
        |at: &usize| texts.get(&action(at).path()).is_none_or(|text| !is_there(action(at), text));
    Ok(steps.iter().copied().filter(is_lost).collect())
}

async fn lost_in_slurm(
    plan: &Plan,
    steps: &[usize],
    slurm: &dyn Slurm,
) -> Result<Vec<usize>, String> {
    let queue = slurm.queue().await.map_err(|why| why.to_string())?;
    let seen = Seen::new(&plan.id, &queue, Accounts::default());
    let is_lost = |at: &usize| {
        let step = &plan.steps[*at];
        let verdict = step.action.slurm().map(|action| seen.judge(step, action, Direction::Apply));
        verdict != Some(Verdict::Arrived)
    };
    Ok(steps.iter().copied().filter(is_lost).collect())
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
        if run.steps[at].standing.status.is_reached() && should_last(&plan.steps[at].action) {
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
            (target.clone(), lost)
        });
    }
    let answers: Vec<_> = stream::iter(asked).buffer_unordered(AT_ONCE).collect().await;
    for (target, lost) in answers {
        match lost {
            Err(why) => drop(run.unread.insert(target, why)),
            Ok(lost) => {
                for &at in &lost {
                    run.steps[at].standing.status = Status::Untouched;
                }
                run.lost.extend(lost);
            }
        }
    }
    run
}
