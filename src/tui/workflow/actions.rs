//! What can be done on the Workflow screen.

use anyhow::{Context, Result, ensure};

use super::terms;
use super::{Gantt, Pane, SCHEDULING, follow, open, replan, solve};
use crate::ops;
use crate::ops::schedule;
use crate::schedule::Algorithm;
use crate::tui::app::App;
use crate::tui::keys::{Action, action};
use crate::tui::{dialog, files, plan};

pub const ACTIONS: &[Action] = &[
    action("open-file", "o", "open", "open a workflow's file", ask_file),
    action("algorithm", "m", "algorithm", "choose the algorithm", choose_algorithm),
    action("compare-algorithms", "c", "compare", "run the algorithms side by side", compare),
    action("zoom", "z +", "zoom", "zoom in on the chosen task", |app| zoom(app, 1)),
    action(
        "make-plan",
        "p",
        "plan",
        "make the plan that submits it to Slurm; nothing runs yet",
        make_plan,
    ),
    action(
        "terms",
        "s",
        "set",
        "set the machines, caution, quantile, user or account",
        terms::choose,
    ),
    action("zoom-out", "Z -", "", "zoom out", |app| zoom(app, -1)),
    action("open", "enter", "", "take the chosen schedule, or show all about this one", enter),
    action("trade-off", "t", "", "plot length against risk, and pick a point", trade_off),
    action(
        "next-critical",
        "n",
        "",
        "go to the next task on the critical path, or that failed",
        |app| {
            app.workflow.gantt.next_notable();
            Ok(())
        },
    ),
    action(
        "refresh",
        "r",
        "",
        "read the file and the fleet again, or look at the run again",
        refresh,
    ),
    action("follow", "F", "", "follow the workflow's latest run", |app| follow(app, vec![None])),
    action("replan", "R", "", "schedule what the run has neither finished nor started", replan),
    action("write", "w", "", "write the chart as SVG", |app| {
        app.workflow.outcome()?;
        let svg = app.workflow.gantt.chart.svg();
        files::write_file(app, "schedule.svg", svg);
        Ok(())
    }),
    action("edit", "e", "", "open the workflow in $EDITOR", |app| {
        let path = app.workflow.path.as_ref().context("no file is open")?;
        files::edit(app, &format!("{}:1", path.display()))
    }),
];

fn ask_file(app: &mut App) -> Result<()> {
    let asked = ("Workflow", "Which file? Kilter's TOML or JSON, a Snakefile, WfFormat or DOT.");
    files::choose(app, asked, app.workflow.path.clone(), |app, path| {
        open(app, Some(path.context("give a file's name")?), Algorithm::default(), None);
        Ok(())
    });
    Ok(())
}

fn zoom(app: &mut App, by: i32) -> Result<()> {
    app.workflow.outcome()?;
    app.workflow.gantt.zoom(by);
    Ok(())
}

fn choose_algorithm(app: &mut App) -> Result<()> {
    app.workflow.outcome()?;
    let choices =
        Algorithm::ALL.map(|(_, name, help)| [name.to_owned(), help.to_owned(), String::new()]);
    dialog::pick(app, "Algorithm", choices.into(), |app, at| {
        solve(app, Algorithm::ALL[at].0, app.workflow.rest.clone())
    });
    Ok(())
}

fn compare(app: &mut App) -> Result<()> {
    let workflow = app.workflow.outcome()?.workflow.clone();
    let request = app.workflow.terms.request(Algorithm::default(), app.cluster.seed);
    app.start(
        SCHEDULING,
        |_, control| async move { schedule::compare(workflow, request, None, &control).await },
        |app, rivals| {
            (app.workflow.rivals, app.workflow.pane) = (rivals, Pane::Algorithms);
            Ok(())
        },
    );
    Ok(())
}

fn trade_off(app: &mut App) -> Result<()> {
    let outcome = app.workflow.outcome()?;
    if outcome.front.len() == 1 {
        return solve(app, Algorithm::Bga, app.workflow.rest.clone());
    }
    let outcome = outcome.clone();
    app.workflow.show(outcome);
    Ok(())
}

fn enter(app: &mut App) -> Result<()> {
    let state = &mut app.workflow;
    match state.pane {
        _ if state.outcome.is_none() && app.cluster.demo.is_some() => {
            open(app, None, Algorithm::default(), None)
        }
        _ if state.outcome.is_none() => return ask_file(app),
        Pane::Algorithms => {
            let rival =
                state.rivals.get(state.rival.at).context("there is no schedule here")?.clone();
            state.show(rival);
        }
        Pane::TradeOff => {
            (state.gantt, state.pane) = (Gantt::new(state.outcome()?.chart()), Pane::Schedule)
        }
        Pane::Schedule | Pane::Run => {
            let text = super::draw::summary(state).join("\n");
            dialog::read(app, "Workflow", text);
        }
    }
    Ok(())
}

fn refresh(app: &mut App) -> Result<()> {
    let state = &app.workflow;
    match state.pane {
        Pane::Run => return follow(app, vec![None]),
        _ if state.rest.is_some() => return replan(app),
        _ => open(app, state.path.clone(), state.outcome()?.request.algorithm, None),
    }
    Ok(())
}

fn make_plan(app: &mut App) -> Result<()> {
    let state = &app.workflow;
    let (outcome, rest) = (state.outcome()?.clone(), state.rest.clone());
    ensure!(
        state.pane != Pane::Run,
        "this has been submitted; {} plans the rest anew",
        app.keymap.press("replan")
    );
    ensure!(
        state.pane != Pane::Algorithms,
        "take one of these first, with {}",
        app.keymap.press("open")
    );
    let is_current = |run: &str| state.following.as_ref().is_none_or(|it| it.run == run);
    ensure!(
        rest.as_ref().is_none_or(|it| is_current(&it.run)),
        "the run has moved on; {} plans the rest anew",
        app.keymap.press("replan")
    );
    app.start(
        "planning",
        |cluster, _| async move { ops::workflow::plan(&cluster, &outcome, rest.as_ref()).await },
        |app, made| {
            app.workflow.proposed = Some(made.id.clone());
            plan::propose(app, made)
        },
    );
    Ok(())
}
