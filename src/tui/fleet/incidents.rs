//! Heat incidents and Slurm's jobs on the Fleet and Node screens, and draining.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use ratatui::text::Line;
use rustc_hash::FxHashMap;

use super::Band;
use crate::model::text::{count, some_of};
use crate::model::{Fleet, NodeName, nodeset};
use crate::ops;
use crate::slurm::state::{Job, Queue};
use crate::thermal::{Curve, Incident, Survey, describe_jobs, unknown};
use crate::tui::app::{App, renewed};
use crate::tui::keys::{Action, action};
use crate::tui::paint::{Page, Row, fit, plain, prose, rule, styled};
use crate::tui::queue::notice;
use crate::tui::{dialog, plan};
use crate::watch::Duty;

/// The window wraps the report to its own width.
const UNWRAPPED: usize = 60_000;

pub const ACTIONS: &[Action] = &[
    action("drain", "D", "drain", "plan to drain the chosen nodes; runs nothing", drain),
    action("undrain", "u", "undrain", "plan to return the chosen nodes to service", undrain),
    action("notice", "", "", notice::HELP, notice::for_chosen),
    action("incidents", "I", "evidence", "read every heat incident, with its evidence", report),
];

/// Heat incidents and jobs, arranged for drawing.
#[derive(Default)]
pub struct State {
    survey: Option<Arc<Survey>>,
    /// The nodes that were not judged in full, though the map shows a temperature for them.
    unseen: Option<String>,
    /// What `jobs` was made from.
    queue: Option<Arc<Queue>>,
    jobs: Option<Vec<Jobs>>,
    /// Nodes that had readings when the finished survey began.
    judged: usize,
    /// Nodes that have readings now.
    read: usize,
    /// Nodes of which nothing has been heard.
    awaited: usize,
}

/// For a node's row.
pub struct Jobs {
    /// Its state, if it takes no more.
    pub closed: Option<&'static str>,
    pub running: String,
    /// Of those jobs, in the queue.
    places: Vec<usize>,
}

impl State {
    /// Says so if incidents may be missing, or short of nodes.
    fn shortfall(&self, nodes: usize) -> Option<String> {
        let judged = self.judged;
        (self.read.saturating_sub(judged) + self.awaited > nodes / 100)
            .then(|| format!("only {judged} of {nodes} nodes have been judged so far"))
    }

    /// `None` without Slurm.
    pub fn jobs_on(&self, node: usize) -> Option<&Jobs> {
        self.jobs.as_ref()?.get(node)
    }

    /// Each with the time of Slurm's answer.
    pub fn running_on(&self, node: usize) -> impl Iterator<Item = (&Job, Timestamp)> {
        let own = self.queue.as_deref().zip(self.jobs_on(node)).into_iter();
        own.flat_map(|(queue, jobs)| jobs.places.iter().map(|&at| (&queue.jobs[at], queue.time)))
    }
}

/// Whether an action's hint suits the cursor's node: one that is drained is on its way back.
pub fn suits(app: &App, action: &str) -> bool {
    match action {
        "check" | "undrain" => is_drained(app),
        "drain" => !is_drained(app) || !app.fleet.marked.is_empty(),
        _ => true,
    }
}

pub fn is_drained(app: &App) -> bool {
    let name = &app.situation.fleet.nodes[app.fleet.cursor()].name;
    app.situation.queue.as_ref().and_then(|it| it.node(name)).is_some_and(|it| it.drained)
}

fn jobs_by_node(queue: &Queue, fleet: &Fleet) -> Vec<Jobs> {
    let mut running = FxHashMap::<_, Vec<_>>::default();
    for (at, job) in queue.jobs.iter().enumerate().filter(|(_, it)| it.state.holds_nodes()) {
        job.nodes.iter().for_each(|node| running.entry(node).or_default().push(at));
    }
    let jobs = fleet.nodes.iter().map(|node| {
        let places = running.remove(&node.name).unwrap_or_default();
        let own = places.iter().map(|&at| &queue.jobs[at]);
        Jobs {
            closed: queue.node(&node.name).filter(|it| !it.takes_jobs()).map(|it| it.status()),
            running: some_of(own.map(|job| format!("job {} {}", job.id, job.user)), 3),
            places,
        }
    });
    jobs.collect()
}

/// Takes in the situation's survey and queue, where they are new.
pub fn refresh(app: &mut App) {
    let (readings, state, situation) = (&app.fleet.readings, &mut app.fleet.heat, &app.situation);
    state.read = readings.iter().filter(|it| it.celsius.is_some()).count();
    state.awaited = readings.iter().filter(|it| it.band == Band::Waiting).count();
    if let Some(survey) = renewed(&mut state.survey, &situation.heat) {
        state.judged = survey.fleet.nodes.iter().filter(|it| it.celsius().is_some()).count();
        state.unseen = unseen(survey);
    }
    if let Some(queue) = renewed(&mut state.queue, &situation.queue) {
        state.jobs = (!queue.nodes.is_empty()).then(|| jobs_by_node(queue, &situation.fleet));
    }
    if situation.failure(Duty::Slurm).is_some() {
        (state.queue, state.jobs) = (None, None);
    }
}

fn unseen(survey: &Survey) -> Option<String> {
    let has_reading =
        |name: &&NodeName| survey.fleet.node(name).is_some_and(|it| it.celsius().is_some());
    let reasons = survey.unknown_nodes().into_iter().filter_map(|(why, mut nodes)| {
        nodes.retain(has_reading);
        (!nodes.is_empty() && why != unknown::STALE)
            .then(|| format!("{why}: {}", nodeset::fold(nodes)))
    });
    Some(Vec::from_iter(reasons).join("; ")).filter(|text| !text.is_empty())
}

/// Polls every node now, and asks Slurm afresh too.
pub fn renew(app: &mut App) {
    let watch = app.watch.clone();
    app.start(
        "asking Slurm",
        |_, _| async move {
            watch.poll_now().await;
            watch.hurry(Duty::Slurm);
            Ok(())
        },
        |_, ()| Ok(()),
    );
}

fn survey(app: &App) -> Result<&Survey> {
    if let Some(failure) = app.situation.failure(Duty::Heat) {
        bail!(failure.to_owned());
    }
    app.situation.heat.as_deref().context("no temperatures have been judged yet")
}

fn at_cursor(app: &App) -> Option<&Incident> {
    survey(app).ok()?.incident_of(&app.situation.fleet.nodes[app.fleet.cursor()].name)
}

/// The incident whose nodes are the marked ones, and its place among them all.
fn marked(app: &App) -> Option<(usize, &Incident)> {
    let ends = [app.fleet.marked.first()?, app.fleet.marked.last()?];
    let holds = |it: &Incident, &at: &usize| {
        it.nodes.binary_search(&app.situation.fleet.nodes[at].name).is_ok()
    };
    let mut incidents = survey(app).ok()?.incidents.iter().enumerate();
    incidents.find(|(_, it)| ends.iter().all(|end| holds(it, end)))
}

pub fn next(app: &mut App) -> Result<()> {
    let incidents = &survey(app)?.incidents;
    let shortfall = app.fleet.heat.shortfall(app.situation.fleet.nodes.len());
    if incidents.is_empty() {
        let unjudged = survey(app)?.unjudged().into_iter().map(|line| format!(". {line}"));
        bail!(
            shortfall
                .unwrap_or(format!("no heat incident was found{}", String::from_iter(unjudged)))
        );
    }
    let incident = &incidents[marked(app).map_or(0, |(at, _)| (at + 1) % incidents.len())];
    let position = |node| app.situation.fleet.position(node);
    let (cursor, nodes) =
        (position(&incident.worst), incident.nodes.iter().filter_map(position).collect());
    (app.fleet.cursor, app.fleet.marked) = (cursor, nodes);
    Ok(())
}

fn report(app: &mut App) -> Result<()> {
    let text = survey(app)?.report(UNWRAPPED);
    dialog::read(app, "Heat incidents", text);
    Ok(())
}

fn drain(app: &mut App) -> Result<()> {
    let nodes = app.chosen()?;
    let incident = survey(app).ok().and_then(|survey| survey.incident_of(&nodes[0]));
    let reason = incident.map(Incident::drain_reason).unwrap_or_default();
    let shortfall =
        app.fleet.heat.shortfall(app.situation.fleet.nodes.len()).filter(|_| marked(app).is_some());
    ask_drain(app, nodes, &reason, shortfall);
    Ok(())
}

/// Asks for a reason, with `reason` to begin with, and shows the plan.
pub fn ask_drain(app: &mut App, nodes: Vec<NodeName>, reason: &str, shortfall: Option<String>) {
    let text = format!(
        "{}\n{}Why? Running jobs carry on, and you will see the plan first.",
        fit(&nodeset::fold(&nodes), 200).trim_end(),
        shortfall.map(|text| format!("The incident may be larger: {text}.\n")).unwrap_or_default()
    );
    dialog::ask(
        app,
        &format!("Drain {}", count(nodes.len(), "node")),
        text,
        reason,
        move |app, reason| {
            ensure!(!reason.trim().is_empty(), "give a reason");
            let (nodes, reason) = (nodes.clone(), reason.to_owned());
            app.start(
                "planning",
                |cluster, _| async move { ops::slurm::plan_drain(&cluster, &nodes, &reason).await },
                plan::propose,
            );
            Ok(())
        },
    );
}

fn undrain(app: &mut App) -> Result<()> {
    let nodes = app.chosen()?;
    app.start(
        "planning",
        |cluster, _| async move { ops::slurm::plan_undrain(&cluster, &nodes).await },
        plan::propose,
    );
    Ok(())
}

/// A node's jobs, and whether it takes more; nothing without Slurm.
pub fn in_slurm(app: &App, node: &NodeName) -> Option<String> {
    let queue = app.cluster.slurm.known_queue()?.ok()?;
    let own = queue.node(node)?;
    let jobs = describe_jobs(queue.running().filter(|job| job.nodes.contains(node)), 6);
    Some(match (own.takes_jobs(), &own.reason) {
        (true, _) => jobs,
        (false, None) => format!("{}; {jobs}", own.status()),
        (false, Some(reason)) => format!("{} ({reason}); {jobs}", own.status()),
    })
}

fn headline(app: &App, label: &str, incident: &Incident) -> Row {
    let style = if incident.is_benign() { app.theme.faint } else { app.theme.danger };
    let users = incident.users().filter(|users| !users.is_empty());
    let users = users.map(|users| format!("  {}", Vec::from_iter(users).join(" ")));
    Line::from(vec![
        styled(format!(" {label:9}"), style),
        plain(incident.headline()),
        styled(users.unwrap_or_default(), app.theme.faint),
    ])
}

fn details(app: &App, incident: &Incident, width: usize) -> Vec<Row> {
    let line = |(label, text): (&str, String)| {
        Line::from(vec![
            styled(format!(" {label:9}"), app.theme.faint),
            plain(fit(&text, width.saturating_sub(10))),
        ])
    };
    let mut lines = incident.lines();
    // Where few lines fit, whom it affects matters most, and then why and what to do.
    lines.sort_by_key(|(label, _)| ["running", "seen", "next"].map(|first| *label != first));
    lines
        .into_iter()
        .map(|(label, text)| line((if label == "heat" { "worst" } else { label }, text)))
        .collect()
}

/// The marked incident in full, or else a line for each of the worst.
pub fn summary(app: &App, page: &mut Page) {
    if let Some(failure) = app.situation.failure(Duty::Heat) {
        let failure = failure.lines().next().unwrap_or_default();
        return page.row(styled(format!(" heat     not judged: {failure}"), app.theme.danger));
    }
    let incidents = survey(app).map_or(&[][..], |survey| &survey.incidents);
    let shortfall = app.fleet.heat.shortfall(app.situation.fleet.nodes.len());
    page.rows(shortfall.map(|text| styled(format!(" heat     {text}"), app.theme.warning).into()));
    page.rows(
        app.fleet
            .heat
            .unseen
            .iter()
            .map(|text| {
                styled(
                    format!(" heat     {}", fit(text, page.width().saturating_sub(10))),
                    app.theme.warning,
                )
                .into()
            })
            .collect::<Vec<Row>>(),
    );
    let label = |at: usize| match incidents.len() {
        all @ 2..10 => format!("heat {}/{all}", at + 1),
        all @ 10.. => format!("{}/{all}", at + 1),
        _ => "heat".to_owned(),
    };
    if let Some((at, incident)) = marked(app) {
        page.row(headline(app, &label(at), incident));
        return page.rows(details(app, incident, page.width()));
    }
    let room = (page.rows_left() / 2).clamp(2, 8);
    page.rows(
        incidents.iter().take(room).enumerate().map(|(at, it)| headline(app, &label(at), it)),
    );
}

/// For the Node screen: its incident and its jobs.
pub fn about_node(app: &App, width: usize) -> Vec<Row> {
    let mut rows = Vec::from_iter(at_cursor(app).map(|incident| headline(app, "heat", incident)));
    let jobs = in_slurm(app, &app.situation.fleet.nodes[app.fleet.cursor()].name);
    rows.extend(jobs.map(|jobs| {
        Line::from(vec![
            styled(" slurm    ", app.theme.faint),
            plain(fit(&jobs, width.saturating_sub(10))),
        ])
    }));
    rows
}

/// For the Node screen: how it warms.
pub fn profile(app: &App, width: usize) -> Vec<Row> {
    let Some(profile) = survey(app).ok().and_then(|it| it.profiles[app.fleet.cursor()].as_ref())
    else {
        return Vec::new();
    };
    let (Curve { idle, below, .. }, lag) = (profile.curve, profile.lag);
    let rise = profile.rise();
    let guess = if profile.learned { "" } else { "a guess: " };
    let text = format!(
        "{guess}idle {idle:.0}°C, {rise:+.0} at full load, {below:+.1} from the slot below, lag {lag:.0}s"
    );
    let title = rule(&format!("profile, {}", profile.basis()), width, &app.theme);
    [title].into_iter().chain(prose(&text, width, &app.theme)).collect()
}
