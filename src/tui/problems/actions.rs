//! What can be done about a problem.

use anyhow::{Context, Result, bail, ensure};

use super::current;
use crate::drift::intent::{expiry, past};
use crate::model::problem::{MarkKind, Problem, Remedy, Symptom};
use crate::tui::app::App;
use crate::tui::keys::{Action, action};
use crate::tui::paint::fit;
use crate::tui::{dialog, drift, files, fleet, global};
use crate::watch::describe;

pub const ACTIONS: &[Action] = &[
    action("open", "enter", "evidence", "read all of the evidence", evidence),
    action(
        "plan-fix",
        "p",
        "plan",
        "plan the drain or the fix that it calls for; runs nothing",
        plan,
    ),
    action("acknowledge", "a", "ack", "tell the team that you are on it", |app| {
        mark(app, MarkKind::Acknowledged)
    }),
    action("silence", "s", "silence", "page nobody for it, for a time", |app| {
        mark(app, MarkKind::Silenced)
    }),
    action("nodes", "n", "nodes", "go to its node, or mark its nodes on the map", nodes),
    action("cleared", "c", "cleared", "show or hide those that cleared within a day", |app| {
        app.problems.with_cleared = !app.problems.with_cleared;
        Ok(())
    }),
    fleet::check::CHECK,
    action("vendor-report", "W", "", "write a report for the vendor, with serial numbers", |app| {
        let Problem { since, symptom, .. } = problem(app)?;
        fleet::check::report(app, vec![Symptom { since: Some(since), ..symptom }]);
        Ok(())
    }),
    action("handover", "w", "handover", "write a handover in Markdown", handover),
    action("filter", "/", "", "filter by node set, label, condition or kind", global::ask_filter),
    action("close", "", "", "end a problem that Kilter cannot see end", |app| {
        mark(app, MarkKind::Closed)
    }),
    action("refresh", "r", "", "read every node now, and judge again", |app| {
        fleet::poll(app)?;
        drift::infer(app)
    }),
];

fn problem(app: &App) -> Result<Problem> {
    current(app).cloned().context("there is no problem here")
}

fn evidence(app: &mut App) -> Result<()> {
    let problem = problem(app)?;
    let clues = describe::clues(&problem, app.situation.fleet.now).into_iter();
    let text = clues
        .map(|it| format!("{}  {}\n", fit(&it.label, 9), it.text.replace('\n', "\n           ")));
    dialog::read(app, &format!("Problem {}", problem.id), text.collect());
    Ok(())
}

fn plan(app: &mut App) -> Result<()> {
    let problem = problem(app)?;
    ensure!(problem.is_open(), "it has cleared, so there is nothing to plan");
    match &problem.symptom.remedy {
        Some(Remedy::Drain { reason }) => {
            let nodes = app.chosen()?;
            fleet::incidents::ask_drain(app, nodes, reason, None);
            Ok(())
        }
        Some(Remedy::Fix) => drift::plan_for(app, &problem.symptom),
        None => bail!("no plan can mend this: {}", problem.symptom.next),
    }
}

fn nodes(app: &mut App) -> Result<()> {
    let nodes = app.chosen()?;
    fleet::show_nodes(app, &nodes)
}

fn mark(app: &mut App, kind: MarkKind) -> Result<()> {
    let problem = problem(app)?;
    ensure!(problem.is_open(), "it has cleared");
    let (title, typed) = match kind {
        MarkKind::Acknowledged => ("Acknowledge", ""),
        MarkKind::Silenced => ("Silence", "8h"),
        MarkKind::Closed => ("Close", ""),
    };
    let about = format!("{}: {}", describe::nodes(&problem), problem.symptom.summary);
    let question = format!("{}\nWhat should the team know?", fit(&about, 200).trim_end());
    dialog::ask(app, title, question, "", move |app, note| {
        ensure!(!note.is_empty(), "give a note: the next admin will want it");
        let (id, note) = (problem.id.clone(), note.to_owned());
        let save = move |app: &mut App, until: &str| {
            let until =
                (!until.is_empty()).then(|| expiry(until, app.cluster.now())).transpose()?;
            let (watch, id, note) = (app.watch.clone(), id.clone(), note.clone());
            app.start_blocking(
                "saving",
                move |_, _| watch.mark(&id, kind, &note, until),
                move |app, problem| {
                    app.say(format!("problem {} is {}", problem.id, kind.name()));
                    Ok(())
                },
            );
            Ok(())
        };
        if kind == MarkKind::Closed {
            return save(app, "");
        }
        let question =
            "Until when? Write 4h or 2027-03-01. It also ends if the problem gets worse.";
        dialog::ask(app, title, question, typed, save);
        Ok(())
    });
    Ok(())
}

fn handover(app: &mut App) -> Result<()> {
    dialog::ask(app, "Handover", "Since when? Write 8h or 2027-03-01.", "8h", |app, typed| {
        let (watch, since) = (app.watch.clone(), past(typed, app.cluster.now())?);
        app.start_blocking(
            "writing the handover",
            move |_, _| watch.handover(since),
            |app, text| {
                files::write_file(app, "handover.md", text);
                Ok(())
            },
        );
        Ok(())
    });
    Ok(())
}
