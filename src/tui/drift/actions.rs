//! What can be done about findings.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::planning::{choice, plan_chosen, plan_shown};
use super::{Entry, VIEW, admitted, draw, infer, judge, refilter};
use crate::cluster::Cluster;
use crate::drift::intent::{self, Declaration};
use crate::model::NodeName;
use crate::model::finding::Finding;
use crate::model::nodeset::fold;
use crate::model::problem::{Clue, Symptom};
use crate::ops;
use crate::ops::file_diff::{FileVersions, of_comparison};
use crate::tui::app::App;
use crate::tui::keys::{Action, action};
use crate::tui::paint::fit;
use crate::tui::{dialog, files, fleet, global};

pub const ACTIONS: &[Action] = &[
    action(
        "plan-fix",
        "p",
        "plan",
        "plan this finding or the marked ones, or choose a side; runs nothing",
        plan_chosen,
    ),
    action(
        "plan-all",
        "P",
        "all",
        "plan a fix of every plain fault shown; runs nothing",
        plan_shown,
    ),
    action("accept", "i", "accept", "accept the finding, with a reason and an expiry", accept),
    action("intend", "I", "intend", "declare which value is intended", intend),
    action(
        "filter",
        "/",
        "filter",
        "filter by node set, label, condition or setting",
        global::ask_filter,
    ),
    action(
        "write",
        "w",
        "save",
        "write the findings shown to a file, as for a vendor",
        write_shown,
    ),
    action("refresh", "r", "infer", "read the nodes again and run the inference", infer),
    action("mark", "space", "mark", "mark or unmark the finding", mark),
    action("open", "enter", "evidence", "read all of the evidence", evidence),
    action("diff", "d", "diff", "compare the node, or the file, with an agreeing peer's", diff),
    action("notes", "n", "", "list every node and key that was not judged", notes),
    action("families", "F", "", "list the differences between families of nodes", families),
    action("unfold", "u", "", "show a device's keys as one row, or each as its own", |app| {
        app.drift.unfolded = !app.drift.unfolded;
        refilter(app);
        Ok(())
    }),
    action("accept-few", "", "", "accept that some nodes have too few peers", accept_few_peers),
    action("edit-rule", "e", "", "open the rule that weighs most in $EDITOR", edit_rule),
    action("accepted", "a", "", "show or hide accepted findings", |app| {
        app.drift.with_accepted = !app.drift.with_accepted;
        refilter(app);
        Ok(())
    }),
];

/// On a node's own screen.
pub const NODE_ACTIONS: &[Action] = &[
    action(
        "plan-fix",
        "p",
        "plan fix",
        "plan a fix of this node's findings; runs nothing",
        |app| {
            show_node(app)?;
            plan_shown(app)
        },
    ),
    action(
        "write",
        "w",
        "save",
        "write this node's findings to a file, as for its vendor",
        |app| {
            show_node(app)?;
            write_shown(app)
        },
    ),
];

/// Wherever nodes are chosen.
pub const COMPARE: &[Action] = &[action(
    "diff",
    "d",
    "",
    "compare two marked nodes, or a node with another or with its past",
    compare,
)];

/// Goes to the Drift screen, filtered to the chosen node.
pub fn show_node(app: &mut App) -> Result<()> {
    let nodes = fold(&app.chosen()?);
    global::set_filter(app, &nodes)?;
    app.show(&VIEW)
}

fn mark(app: &mut App) -> Result<()> {
    let state = &mut app.drift;
    let at = *state.shown.get(state.cursor.at).context("there is no finding here")?;
    if !state.marked.remove(&at) {
        state.marked.insert(at);
    }
    Ok(())
}

/// A finding as far as the filter shows it, so that nothing is done to nodes out of sight.
pub(super) fn narrowed(app: &App, entry: &Entry) -> Finding {
    Finding { nodes: admitted(app, &entry.finding).cloned().collect(), ..entry.finding.clone() }
}

/// Likewise, with the keys that its row folds. They are all about the same nodes.
pub(super) fn all_narrowed(app: &App, entry: &Entry) -> Vec<Finding> {
    let first = narrowed(app, entry);
    let folded = entry.folded.iter().map(|it| Finding { nodes: first.nodes.clone(), ..it.clone() });
    std::iter::once(first.clone()).chain(folded).collect()
}

pub(super) fn shown(app: &App) -> Result<Vec<&Entry>> {
    ensure!(!app.drift.shown.is_empty(), "there is no finding here");
    Ok(app.drift.shown.iter().map(|&at| &app.drift.rows[at]).collect())
}

fn accept(app: &mut App) -> Result<()> {
    let entry = app.drift.current()?;
    let findings = all_narrowed(app, entry);
    // A split is accepted on all its sides, whatever the filter shows.
    let nodes = fold(&Declaration::accepting(&findings[0], "", None).nodes);
    let what = format!("{} on {nodes} is accepted as it is.", entry.cells[1]);
    declare(app, "Accept", what, move |cluster, reason, until| {
        findings
            .iter()
            .try_fold(String::new(), |_, it| ops::drift::accept(cluster, it, reason, until))
    });
    Ok(())
}

fn accept_few_peers(app: &mut App) -> Result<()> {
    let nodes = app.drift.report.as_ref().map(|it| it.few_peers.clone()).unwrap_or_default();
    ensure!(!nodes.is_empty(), "every node has enough peers");
    let what = format!("{} will be judged without peers of their own.", fold(&nodes));
    declare(app, "Accept", what, move |cluster, reason, until| {
        ops::drift::accept_few_peers(cluster, &nodes, reason, until)
    });
    Ok(())
}

fn notes(app: &mut App) -> Result<()> {
    let report = app.drift.report.as_ref().context("no inference has finished")?;
    let stories = report.stories.iter().map(|story| story.text());
    let notes: Vec<_> = stories.chain(report.notes(usize::MAX)).collect();
    ensure!(!notes.is_empty(), "every node and key was judged");
    dialog::read(app, "Notes", notes.join("\n"));
    Ok(())
}

fn families(app: &mut App) -> Result<()> {
    let lines = app.drift.report.as_ref().context("no inference has finished")?.family_lines();
    ensure!(!lines.is_empty(), "the families of nodes differ in nothing that they share");
    dialog::read(app, "Between families", lines.join("\n"));
    Ok(())
}

fn intend(app: &mut App) -> Result<()> {
    let unfold = app.keymap.press("unfold");
    ensure!(
        app.drift.current()?.folded.is_empty(),
        "this row has several keys; {unfold} shows each"
    );
    let finding = app.drift.current()?.finding.clone();
    let choices: Vec<_> = finding.sides.iter().map(|side| choice(&finding, side)).collect();
    dialog::pick(
        app,
        &format!("Which {} is intended?", finding.key),
        choices.clone(),
        move |app, at| {
            let is_sysctl = finding.key.starts_with("sysctl") && finding.sides[at].value.is_some();
            let (value, when) =
                (&choices[at][0], if is_sysctl { ", now and at boot," } else { "" });
            let what = format!("{} should be {value}{when} on {}.", finding.key, finding.peers);
            declare(app, "Intend", what, move |cluster, reason, until| {
                ops::drift::intend(
                    cluster,
                    &finding,
                    finding.sides[at].value.as_ref(),
                    reason,
                    until,
                )
            });
            Ok(())
        },
    );
    Ok(())
}

/// Asks for a reason and an expiry, saves the declaration, and judges again.
fn declare(
    app: &mut App,
    title: &'static str,
    what: String,
    save: impl Fn(&Cluster, &str, Option<jiff::Timestamp>) -> Result<String> + Clone + Send + 'static,
) {
    dialog::ask(app, title, format!("{what}\nWhy?"), "", move |app, reason| {
        ensure!(!reason.is_empty(), "give a reason: the next admin will want it");
        let (reason, save) = (reason.to_owned(), save.clone());
        let question = "Until when? Write 30d or 2027-03-01, or nothing for ever.";
        dialog::ask(app, title, question, "", move |app, until| {
            let until = (!until.is_empty())
                .then(|| intent::expiry(until, app.situation.fleet.now))
                .transpose()?;
            let (reason, save) = (reason.clone(), save.clone());
            app.start_blocking(
                "saving",
                move |cluster, _| save(cluster, &reason, until),
                |app, place| {
                    app.say(format!("written to {place}"));
                    judge(app);
                    Ok(())
                },
            );
            Ok(())
        });
        Ok(())
    });
}

fn evidence(app: &mut App) -> Result<()> {
    let entry = app.drift.current()?;
    let parts = draw::parts(entry, app.situation.fleet.now).into_iter().map(|(label, text)| {
        format!("  {}{}\n", fit(&label, 10), text.replace('\n', "\n            "))
    });
    let mut text = format!("{}\n{}", entry.row().summary(), parts.collect::<String>());
    let file = FileVersions::of_finding(&entry.finding);
    text.extend(file.map(|it| format!("\n{}", app.file_diff.text(&it))));
    dialog::read(app, "Evidence", text);
    Ok(())
}

fn write_shown(app: &mut App) -> Result<()> {
    let mut symptoms = Vec::new();
    for entry in shown(app)? {
        let parts = draw::parts(entry, app.situation.fleet.now).into_iter();
        symptoms.push(Symptom {
            nodes: narrowed(app, entry).nodes,
            summary: entry.row().summary(),
            evidence: parts.map(|(label, text)| Clue { label, text }).collect(),
            ..Symptom::default()
        });
    }
    fleet::check::report(app, symptoms);
    Ok(())
}

fn edit_rule(app: &mut App) -> Result<()> {
    let reasons = &app.drift.current()?.finding.because;
    let weightiest = reasons.iter().max_by(|a, b| a.weight.abs().total_cmp(&b.weight.abs()));
    let place = weightiest.context("no rule bears on this finding")?.source.clone();
    let is_own = app
        .cluster
        .settings
        .rules
        .as_ref()
        .is_some_and(|folder| Path::new(&place).starts_with(folder));
    ensure!(is_own, "{place} is built in; `kilter init` writes a copy of the rules to edit");
    app.say(format!("{} takes up changed rules", app.keymap.press("refresh")));
    files::edit(app, &place)
}

fn diff(app: &mut App) -> Result<()> {
    let finding = narrowed(app, app.drift.current()?);
    if ops::fix::is_watched(&app.cluster, &finding.key) {
        app.start(
            "comparing",
            |cluster, _| async move { ops::fix::diff_finding(&cluster, &finding).await },
            show_diff,
        );
        return Ok(());
    }
    let node = finding.nodes.first().context("the finding has no node")?;
    let other_side = finding.sides.iter().find(|side| !side.nodes.contains(node));
    let peer =
        other_side.and_then(|side| side.nodes.first()).context("no peer has another value")?;
    diff_nodes(app, node.clone(), peer.clone());
    Ok(())
}

fn compare(app: &mut App) -> Result<()> {
    match &app.chosen()?[..] {
        [a, b] => diff_nodes(app, a.clone(), b.clone()),
        [node] => {
            let (node, question) =
                (node.clone(), "With which node? Or with its own past: 2d, 2026-03-01.");
            dialog::ask(app, &format!("Compare {node}"), question, "", move |app, typed| {
                ensure!(!typed.is_empty(), "give a node or a time");
                let node = node.clone();
                match typed.parse().ok().filter(|other| app.situation.fleet.node(other).is_some()) {
                    Some(other) => diff_nodes(app, node, other),
                    None => {
                        let time = intent::past(typed, app.situation.fleet.now)
                            .context("that is no node here")?;
                        let work = move |cluster: std::sync::Arc<Cluster>, control| async move {
                            let found =
                                ops::drift::diff_past(&cluster, &node, time, &control).await?;
                            Ok(format!(
                                "{found}\n{}",
                                of_comparison(&cluster, &found, &[node], false).await
                            ))
                        };
                        app.start("comparing", work, show_diff);
                    }
                }
                Ok(())
            });
        }
        _ => bail!("mark two nodes to compare, or none"),
    }
    Ok(())
}

fn diff_nodes(app: &mut App, a: NodeName, b: NodeName) {
    app.start(
        "comparing",
        |cluster, control| async move {
            let found = ops::drift::diff_nodes(&cluster, &a, &b, &control).await?;
            Ok(format!("{found}\n{}", of_comparison(&cluster, &found, &[a, b], false).await))
        },
        show_diff,
    );
}

fn show_diff(app: &mut App, text: String) -> Result<()> {
    dialog::read(app, "Differences", text);
    Ok(())
}
