//! The Approvals screen: what the watcher may do unattended, and what it has done.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::app::App;
use super::dialog;
use super::keys::action;
use super::paint::{Page, Table, plain};
use super::view::{Cursor, View};
use crate::apply::index::ListedJournal;
use crate::apply::journal;
use crate::cluster::Cluster;
use crate::drift::intent::expiry;
use crate::model::nodeset;
use crate::model::text::{age, beside, count};
use crate::ops::allow::{
    self, Approval, ApprovalKind, AskedApproval, DraftApproval, ListedApproval,
};
use crate::ops::balance;
use crate::watch::Duty;

const RUNS_LISTED: usize = 50;
const READING: &str = "reading the approvals";

pub static VIEW: View = View {
    name: "Approvals",
    actions: &[&[
        action("allow", "n", "new", "give a standing approval", choose_kind),
        action("approve", "A", "approve", "be the second login for this approval", second),
        action("revoke", "R", "revoke", "end this approval, and put its weights back", revoke),
        action("open", "enter", "read run", "read one of its runs", read_run),
    ]],
    draw,
    steer: |app, step| app.allow.cursor.steer(step, app.allow.listed.len()),
    shown: load,
    refreshed: |app| {
        if app.allow.seen != app.situation.done(Duty::Approvals) && !app.is(READING) {
            app.attempt(load);
        }
    },
    nodes: |app| current(app).into_iter().flat_map(|it| it.approval.nodes).collect(),
    list: |app| Some(app.allow.cursor),
    hinted: |app, name| {
        let Some((listed, _)) = app.allow.listed.get(app.allow.cursor.at) else {
            return name == "allow";
        };
        match name {
            "approve" => {
                listed.approval.needs_second && allow::may_second(&listed.approval).is_ok()
            }
            "revoke" => may_revoke(listed),
            "open" => !listed.runs.is_empty(),
            _ => true,
        }
    },
    age: |app| app.age_of(READING, "read"),
};

/// The cluster's approvals, each with a line for its latest runs.
#[derive(Default)]
pub struct State {
    listed: Vec<(ListedApproval, Vec<String>)>,
    cursor: Cursor,
    /// The watcher's last turn when they were read.
    seen: Option<Timestamp>,
}

pub fn open(app: &mut App) -> Result<()> {
    app.show(&VIEW)
}

fn load(app: &mut App) -> Result<()> {
    app.allow.seen = app.situation.done(Duty::Approvals);
    let read = |cluster: &Cluster, _: &_| {
        let all =
            allow::list(std::slice::from_ref(&cluster.state), cluster.settings.require_approval)?;
        let lines = |it: &ListedApproval| {
            it.runs.iter().take(RUNS_LISTED).map(allow::run_line).collect::<Vec<_>>()
        };
        Ok(Vec::from_iter(
            all.into_iter().map(|it| (lines(&it), it)).map(|(lines, it)| (it, lines)),
        ))
    };
    app.start_blocking(READING, read, |app, listed| {
        let id = current(app).ok().map(|it| it.approval.id);
        app.allow.cursor.at =
            listed.iter().position(|it| Some(&it.0.approval.id) == id.as_ref()).unwrap_or(0);
        app.allow.listed = listed;
        Ok(())
    });
    Ok(())
}

fn current(app: &App) -> Result<ListedApproval> {
    Ok(app
        .allow
        .listed
        .get(app.allow.cursor.at)
        .context("there is no standing approval")?
        .0
        .clone())
}

fn may_revoke(listed: &ListedApproval) -> bool {
    !listed.approval.state(Timestamp::now()).has_ended() || listed.is_unfinished()
}

fn text(lines: Vec<(&str, String)>, width: usize) -> Vec<String> {
    lines.iter().flat_map(|(label, text)| beside(label, 10, text, width)).collect()
}

fn choose_kind(app: &mut App) -> Result<()> {
    app.cluster.permit()?;
    let choices =
        ApprovalKind::ALL.map(|it| [it.name().to_owned(), it.purpose().to_owned(), String::new()]);
    dialog::pick(app, "Allow the watcher to", choices.into(), |app, at| {
        ask_terms(app, ApprovalKind::ALL[at]);
        Ok(())
    });
    Ok(())
}

fn ask_terms(app: &mut App, kind: ApprovalKind) {
    const TITLE: &str = "Standing approval";
    let all = nodeset::fold(app.cluster.hosts.iter().map(|host| &host.name));
    dialog::ask(app, TITLE, "On which nodes?", &all, move |app, nodes| {
        let nodes = nodeset::expand(nodes)?;
        let strangers = nodeset::fold(nodes.iter().filter(|it| !app.cluster.is_chosen(it)));
        ensure!(strangers.is_empty(), "{strangers} is not among this console's nodes");
        let usual = kind.usual_cap(nodes.len()).to_string();
        let question = "What is the cap? It counts the nodes weighed in a turn, or reserved or drained at one time.";
        dialog::ask(app, TITLE, question, &usual, move |app, cap| {
            let (cap, nodes) =
                (Some(cap.parse().ok().context("give a whole number")?), nodes.clone());
            dialog::ask(
                app,
                TITLE,
                "Until when? Write 8h, 7d or 2027-03-01.",
                "1d",
                move |app, until| {
                    let (until, nodes) = (expiry(until, Timestamp::now())?, nodes.clone());
                    dialog::ask(
                        app,
                        TITLE,
                        "Why? The next admin will want to know.",
                        "",
                        move |app, reason| {
                            ensure!(!reason.is_empty(), "give a reason");
                            let asked = AskedApproval {
                                kind,
                                nodes: nodes.clone(),
                                cap,
                                until,
                                reason: reason.to_owned(),
                            };
                            let draft = |cluster: Arc<Cluster>, _| async move {
                                allow::draft(&cluster, asked).await
                            };
                            app.start("asking Slurm", draft, offer);
                            Ok(())
                        },
                    );
                    Ok(())
                },
            );
            Ok(())
        });
        Ok(())
    });
}

fn offer(app: &mut App, DraftApproval { approval, warnings }: DraftApproval) -> Result<()> {
    let mut lines = approval.terms();
    lines.extend(warnings.into_iter().map(|it| ("note", it)));
    confirm(app, approval, lines, allow::confirm);
    Ok(())
}

fn second(app: &mut App) -> Result<()> {
    app.cluster.permit()?;
    let approval = current(app)?.approval;
    allow::may_second(&approval)?;
    let lines = approval.terms();
    confirm(app, approval, lines, |cluster, approval| allow::second(&cluster.state, approval));
    Ok(())
}

fn confirm(
    app: &mut App,
    approval: Approval,
    lines: Vec<(&str, String)>,
    save: fn(&Cluster, &Approval) -> Result<()>,
) {
    let question = text(lines, 72).join("\n") + "\n\nType the number of nodes to go ahead:";
    let nodes = approval.nodes.len();
    let title = format!("Allow {} on {}", approval.kind.name(), count(nodes, "node"));
    dialog::confirm(app, &title, question, nodes.to_string(), move |app| {
        let approval = approval.clone();
        app.start_blocking(
            "saving the approval",
            move |cluster, _| save(cluster, &approval),
            |app, ()| {
                app.allow.listed.clear();
                load(app)
            },
        );
        Ok(())
    });
}

fn revoke(app: &mut App) -> Result<()> {
    app.cluster.permit()?;
    let listed = current(app)?;
    let Approval { id, kind, .. } = listed.approval.clone();
    ensure!(may_revoke(&listed), "approval {id} has ended already");
    let question = text(listed.lines(), 72).join("\n") + "\n\nType revoke to go ahead:";
    dialog::confirm(
        app,
        &format!("End approval {id}"),
        question,
        "revoke".to_owned(),
        move |app| {
            let approval = listed.approval.clone();
            let end = move |cluster: Arc<Cluster>, control| async move {
                allow::revoke(&cluster.state, &approval)?;
                Ok(match kind {
                    ApprovalKind::Weights => balance::put_back(&cluster, &control).await,
                    _ => Ok(Vec::new()),
                })
            };
            app.start("revoking", end, |app, back: Result<Vec<_>>| {
                load(app)?;
                match back.context("it has ended, but its weights are not back")?.len() {
                    0 => app.say("It has ended."),
                    nodes => app.say(format!(
                        "It has ended, and {} got the old weights back.",
                        count(nodes, "node")
                    )),
                }
                Ok(())
            });
            Ok(())
        },
    );
    Ok(())
}

fn pick_run(
    app: &mut App,
    title: &str,
    then: fn(&mut App, &ListedJournal) -> Result<()>,
) -> Result<()> {
    let runs = current(app)?.runs;
    ensure!(!runs.is_empty(), "nothing has run under this approval");
    let choices = app.allow.listed[app.allow.cursor.at].1.iter().map(|line| {
        let (run, rest) = line.split_once("  ").unwrap_or_default();
        [run.to_owned(), rest.to_owned(), String::new()]
    });
    let choices = choices.collect();
    dialog::pick(app, title, choices, move |app, at| then(app, &runs[at]));
    Ok(())
}

fn read_run(app: &mut App) -> Result<()> {
    pick_run(app, "Read a run", |app, run| {
        let path = run.path.clone();
        let read = move |_: &Cluster, _: &_| Ok(journal::read(&path)?.story(&|_| true, true));
        app.start_blocking("reading the journal", read, super::plan::show_story);
        Ok(())
    })
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (State { listed, cursor, .. }, mut page) =
        (&mut app.allow, Page::new(area, buffer, &app.theme));
    if listed.is_empty() {
        let (new, back) = (app.keymap.press("allow"), app.keymap.press("back"));
        return page.text(&format!(
            "There is no standing approval, so a watcher changes nothing. With one it can keep Slurm's \
             weights following the heat, keep reservations, or drain a few failing nodes.\n\n\
             {new} gives one, and {back} goes back."
        ));
    }
    let now = Timestamp::now();
    let rows = Vec::from_iter(listed.iter().map(|(ListedApproval { approval, runs, .. }, _)| {
        let state = approval.state(now);
        let left = if state.has_ended() {
            "-".to_owned()
        } else {
            age(approval.until.duration_since(now).as_secs())
        };
        let Approval { id, kind, nodes, reason, .. } = approval;
        [
            id.clone(),
            kind.name().into(),
            state.name().into(),
            left,
            nodes.len().to_string(),
            runs.len().to_string(),
            reason.clone(),
        ]
    }));
    let header = ["ID", "KIND", "STATE", "LEFT", "NODES", "RUNS", "REASON"];
    let table = Table::new(header, &rows, page.width().saturating_sub(1));
    page.row(table.header(&app.theme));
    page.list(cursor, rows.len(), rows.len().min(page.rows_left() / 4), |at| {
        plain(table.line(&rows[at])).into()
    });
    let Some((current, runs)) = listed.get(cursor.at) else { return };
    page.rule("");
    let lines = text(current.lines(), page.width().saturating_sub(2));
    page.rows(lines.into_iter().map(|line| plain(format!(" {line}")).into()));
    page.rule(if runs.is_empty() {
        "nothing has run under it"
    } else {
        "what ran under it, latest first"
    });
    page.rows(runs.iter().map(|line| plain(format!(" {line}")).into()));
}

#[cfg(test)]
mod tests {
    use crate::tui::tests::Console;

    use super::*;

    #[test]
    fn an_approval_is_given_shown_with_its_runs_and_revoked() {
        let mut console = Console::demo(16);
        console.keys("O").shows("no standing approval");
        console.keys("n enter enter enter enter even enter").shows("old weights are put back");
        console.keys("1 enter").shows("that is not 16").keys("6 enter").shows("in force");
        let (cluster, survey) =
            (console.app.cluster.clone(), console.app.situation.heat.clone().unwrap());
        let approval = allow::in_force(&cluster, ApprovalKind::Weights).unwrap().unwrap();
        let (runtime, control) = (tokio::runtime::Runtime::new().unwrap(), Default::default());
        runtime.block_on(balance::follow_heat(&cluster, &approval, &survey, &control)).unwrap();
        console.keys("esc O").shows("weigh nodes by heat");
        console.keys("enter enter").shows("under approval").keys("esc");
        console.keys("R revoke enter").shows("revoked").shows("put weights back");
    }
}
