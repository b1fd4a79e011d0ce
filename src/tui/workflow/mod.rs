//! The Workflow screen: a schedule as a Gantt chart, its rivals, its trade-off, and its run.

mod actions;
mod draw;
mod gantt;
mod terms;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::app::{App, renewed};
use super::view::{Cursor, Move, View};
use crate::cluster::compute;
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::ops;
use crate::ops::schedule::{self};
use crate::ops::snakemake::Snakefile;
use crate::schedule::follow::{Rest, WorkflowProgress};
use crate::schedule::{Algorithm, ScheduleOutcome, Workflow};
use gantt::Gantt;
use terms::Terms;

const SCHEDULING: &str = "scheduling";
const FOLLOWING: &str = "following";

pub static VIEW: View = View {
    name: "Workflow",
    actions: &[actions::ACTIONS],
    draw: draw::draw,
    steer,
    shown: |app| {
        app.workflow.looked = None;
        keep_following(app);
        Ok(())
    },
    refreshed: keep_following,
    nodes: |app| app.workflow.gantt.node().into_iter().collect(),
    hinted: |app, name| app.workflow.outcome.is_some() || name == "open-file",
    age: |app| match app.workflow.pane {
        Pane::Run => app.age_of(FOLLOWING, "read"),
        _ => app.age_of(SCHEDULING, "scheduled"),
    },
    ..View::BLANK
};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Pane {
    #[default]
    Schedule,
    Algorithms,
    TradeOff,
    Run,
}

/// The open workflow, its schedules and its run.
#[derive(Default)]
pub struct State {
    /// Unset for the example.
    path: Option<PathBuf>,
    terms: Terms,
    /// All of it, with its machines.
    workflow: Option<Arc<Workflow>>,
    /// What the fleet's figures rest on.
    machines: Option<String>,
    outcome: Option<ScheduleOutcome>,
    /// Set while the outcome is for the rest of a run.
    rest: Option<Rest>,
    rivals: Vec<ScheduleOutcome>,
    rival: Cursor,
    pane: Pane,
    gantt: Gantt,
    /// A plan that was proposed from here, whose run is followed once it has one.
    proposed: Option<String>,
    following: Option<WorkflowProgress>,
    /// The queue against which the run was last followed.
    looked: Option<Arc<crate::slurm::state::Queue>>,
    /// The lost nodes for which the rest has been planned.
    answered: Vec<NodeName>,
}

impl State {
    fn workflow(&self) -> Result<Arc<Workflow>> {
        self.workflow.clone().context("no workflow is open")
    }

    fn outcome(&self) -> Result<&ScheduleOutcome> {
        self.outcome.as_ref().context("there is no schedule yet")
    }

    fn show(&mut self, outcome: ScheduleOutcome) {
        self.gantt = Gantt::new(outcome.chart());
        self.pane = if outcome.front.len() > 1 { Pane::TradeOff } else { Pane::Schedule };
        self.outcome = Some(outcome);
    }
}

fn steer(app: &mut App, step: Move) {
    let state = &mut app.workflow;
    match (state.pane, &mut state.outcome) {
        (Pane::Algorithms, _) => state.rival.steer(step, state.rivals.len()),
        (Pane::TradeOff, Some(outcome)) => {
            let last = outcome.front.len() - 1;
            outcome.chosen = match step {
                Move::Left | Move::Up => outcome.chosen.saturating_sub(1),
                Move::Right | Move::Down => last.min(outcome.chosen + 1),
                Move::First | Move::PageUp => 0,
                Move::Last | Move::PageDown => last,
            };
            state.gantt = Gantt::new(outcome.chart());
        }
        _ => state.gantt.steer(step),
    }
}

/// Reads a file, or the example, and schedules it on the nodes as they are now. With `changed`
/// terms it is the open workflow again, and of a run that is being followed only the rest counts.
fn open(app: &mut App, path: Option<PathBuf>, algorithm: Algorithm, changed: Option<Terms>) {
    let same_run = changed.is_some();
    let kept = Some(&app.workflow.terms).filter(|_| path == app.workflow.path).cloned();
    let terms = changed.or(kept).unwrap_or_default();
    let (source, asked) = (path.clone(), terms.clone());
    app.start(
        SCHEDULING,
        |cluster, control| async move {
            let named = source.clone();
            let snakefile = compute(move || named.as_deref().map_or(Ok(None), Snakefile::named_by));
            let read = move || source.as_deref().map_or_else(schedule::example, schedule::read);
            let mut workflow = match snakefile.await?? {
                Some(snakefile) => snakefile.read(&cluster, asked.user(), &control).await?,
                None => compute(read).await??,
            };
            asked.own(&mut workflow);
            let machines =
                ops::schedule::fit_machines(&cluster, &mut workflow, asked.fitting(), &control)
                    .await?;
            let request = asked.request(algorithm, cluster.seed);
            Ok((schedule::solve(Arc::new(workflow), request, None, &control).await?, machines))
        },
        move |app, (outcome, machines): (ScheduleOutcome, _)| {
            let workflow = Some(outcome.workflow.clone());
            let before = std::mem::replace(
                &mut app.workflow,
                State { path, terms, workflow, machines, ..State::default() },
            );
            app.workflow.show(outcome);
            if same_run {
                let State { following, proposed, answered, .. } = before;
                let state = &mut app.workflow;
                (state.following, state.proposed, state.answered) = (following, proposed, answered);
            }
            if app.workflow.following.is_none() {
                return Ok(());
            }
            // The whole schedule must not be there to submit, even if the rest cannot be made.
            app.workflow.pane = Pane::Run;
            replan(app)
        },
    );
}

/// Schedules the open workflow or, with `rest`, what is left of its run.
fn solve(app: &mut App, algorithm: Algorithm, rest: Option<Rest>) -> Result<()> {
    let whole = app.workflow.workflow()?;
    let workflow = rest.as_ref().map_or(whole, |rest| Arc::new(rest.workflow.clone()));
    let request = app.workflow.terms.request(algorithm, app.cluster.seed);
    app.start(
        SCHEDULING,
        |_, control| async move { schedule::solve(workflow, request, None, &control).await },
        |app, outcome| {
            app.workflow.rest = rest;
            app.workflow.show(outcome);
            Ok(())
        },
    );
    Ok(())
}

fn replan(app: &mut App) -> Result<()> {
    let state = &app.workflow;
    let following = state.following.as_ref().context("no run is being followed")?;
    let rest = following.rest(&*state.workflow()?)?;
    solve(app, state.outcome()?.request.algorithm, Some(rest))
}

fn keep_following(app: &mut App) {
    let is_free = !app.is(FOLLOWING) && !super::plan::is_running(app);
    if is_free && renewed(&mut app.workflow.looked, &app.situation.queue).is_some() {
        let state = &app.workflow;
        let ids =
            state.proposed.iter().cloned().chain(state.following.as_ref().map(|it| it.run.clone()));
        let ids: Vec<_> = ids.map(Some).collect();
        if !ids.is_empty() {
            let outcome = follow(app, ids);
            app.report(outcome);
        }
    }
}

/// Looks at the first of these plans or runs that has been applied. `None` is the latest.
fn follow(app: &mut App, ids: Vec<Option<String>>) -> Result<()> {
    let (workflow, on_request) = (app.workflow.workflow()?, ids == [None]);
    let shown = workflow.clone();
    app.start(
        FOLLOWING,
        |cluster, _| async move {
            if on_request {
                cluster.slurm.expire().await;
            }
            for id in ids {
                if let Some(found) =
                    ops::workflow::follow(&cluster, &workflow, id.as_deref()).await?
                {
                    return Ok(Some(found));
                }
            }
            Ok(None)
        },
        move |app, found| match found {
            _ if !Arc::ptr_eq(&shown, &app.workflow.workflow()?) => Ok(()),
            None if !on_request => Ok(()),
            found => take_run(app, found.context("this workflow has had no run here")?, on_request),
        },
    );
    Ok(())
}

fn take_run(app: &mut App, following: WorkflowProgress, on_request: bool) -> Result<()> {
    let state = &mut app.workflow;
    let chart = following.chart(&state.workflow()?.name);
    if on_request || state.following.as_ref().is_none_or(|known| known.run != following.run) {
        (state.pane, state.gantt, state.proposed) = (Pane::Run, Gantt::new(chart), None);
    } else if state.pane == Pane::Run {
        state.gantt.chart = chart;
    }
    let lost: Vec<_> = following.stranded_on().into_iter().cloned().collect();
    state.following = Some(following);
    if std::mem::replace(&mut state.answered, lost.clone()) == lost || lost.is_empty() {
        return Ok(());
    }
    let key = app.keymap.press("make-plan");
    app.say(format!("lost {}; {key} previews this new plan for the rest", fold(&lost)));
    replan(app)
}
