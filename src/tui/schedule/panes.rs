//! What each pane of the Schedule screen says.

use jiff::Timestamp;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::digest::{FirstCells, NodeUse};
use crate::model::nodeset::fold;
use crate::model::text::{age, count};
use crate::ops::allow::{ApprovalKind, ListedApproval};
use crate::tui::app::App;
use crate::tui::paint::{Row, Table, fit, plain, prose, styled};
use crate::tui::queue::missing_jobs;
use crate::tui::theme::Theme;
use crate::watch::Duty;

/// Requests are listed up to this many, since their nodes are folded for each frame.
const MOST_REQUESTS: usize = 20;

/// What heads a pane.
pub enum PaneTitle {
    /// One of the ways in, by its place among them.
    Way(usize),
    Text(String),
}

/// A title, and as many rows as it would like to have.
pub struct SchedulePane {
    pub title: PaneTitle,
    pub rows: Vec<Row>,
    /// How many more there are than `rows`.
    pub unlisted: usize,
}

type Maker = fn(&App, usize) -> Option<SchedulePane>;

pub const LEFT: [Maker; 3] = [queue, place, workflow];
/// The last is only for a terminal with two columns.
pub const RIGHT: [Maker; 4] = [select, requests, approvals, running];

fn pane(title: PaneTitle, rows: Vec<Row>, unlisted: usize) -> Option<SchedulePane> {
    Some(SchedulePane { title, rows, unlisted })
}

fn labelled(label: &str, spans: impl IntoIterator<Item = Span<'static>>, theme: &Theme) -> Row {
    [styled(format!(" {label:9}"), theme.faint)].into_iter().chain(spans).collect()
}

fn remark(text: &str, theme: &Theme) -> Row {
    styled(format!(" {text}"), theme.faint).into()
}

fn gauge((used, all): (u64, u64), width: usize, theme: &Theme) -> [Span<'static>; 3] {
    let share = (used as f64 / all.max(1) as f64).min(1.0);
    let filled = (share * width as f64).round() as usize;
    [
        styled("█".repeat(filled), theme.good),
        styled("░".repeat(width - filled), theme.faint),
        plain(format!("{:4.0}%  ", 100.0 * share)),
    ]
}

fn table(cells: &[[String; 5]], width: usize) -> Vec<Row> {
    let table = Table::new([""; 5], cells, width.saturating_sub(1));
    cells.iter().map(|it| plain(format!(" {}", table.line(it))).into()).collect()
}

fn list(
    title: PaneTitle,
    mut rows: Vec<Row>,
    (cells, all): &FirstCells,
    width: usize,
) -> Option<SchedulePane> {
    rows.extend(table(cells, width));
    pane(title, rows, all - cells.len())
}

fn queue(app: &App, width: usize) -> Option<SchedulePane> {
    let (theme, failure) = (&app.theme, app.situation.failure(Duty::Slurm));
    let Some(digest) = &app.fleet.schedule.digest else {
        let why = app.cluster.slurm.known_queue().and_then(Result::err).map(|it| it.to_string());
        let why = why.as_deref().or(failure).unwrap_or("Slurm has not answered yet.");
        return pane(PaneTitle::Text("no queue".into()), prose(why, width, theme), 0);
    };
    let stale = failure.map(|why| styled(format!(" This is out of date: {why}"), theme.warning));
    let mut rows = Vec::from_iter(stale.map(Line::from));
    rows.extend(app.situation.queue.as_ref().and_then(|it| missing_jobs(it, theme)));
    for (name, (used, all)) in [("CPUs", digest.all.cpus), ("GPUs", digest.all.gpus)] {
        let spans = gauge((used, all), width * 2 / 5, theme).into_iter();
        let spans = spans.chain([plain(format!("{used} of {all} allocated"))]);
        rows.extend((all > 0).then(|| labelled(name, spans, theme)));
    }
    rows.insert(rows.len().min(1), labelled("nodes", [plain(&digest.states)], theme));
    let (running, pending) = (count(digest.running.1, "job"), digest.pending.1);
    let reasons = if pending > 0 { format!(" ({})", digest.reasons) } else { String::new() };
    pane(PaneTitle::Text(format!("queue: {running} running, {pending} pending{reasons}")), rows, 0)
}

fn unended(app: &App) -> impl Iterator<Item = &ListedApproval> {
    let all = app.fleet.schedule.approvals.iter().flatten().flatten();
    all.filter(|it| !it.approval.state(Timestamp::now()).has_ended())
}

fn place(app: &App, width: usize) -> Option<SchedulePane> {
    let (title, theme) = (PaneTitle::Way(0), &app.theme);
    let Some(digest) = &app.fleet.schedule.digest else {
        return pane(
            title,
            vec![remark("Without a queue, it places the jobs of a file.", theme)],
            0,
        );
    };
    let weigher = unended(app).find(|it| it.approval.kind == ApprovalKind::Weights);
    let changed = weigher.map(|it| it.changed.len()).filter(|nodes| *nodes > 0);
    let changed = changed.map(|it| styled(format!("{it} set by heat; "), theme.good));
    let weights = labelled("weights", changed.into_iter().chain([plain(&digest.weights)]), theme);
    list(title, vec![weights], &digest.pending, width)
}

fn workflow(app: &App, width: usize) -> Option<SchedulePane> {
    let note = match app.fleet.schedule.digest.as_ref().map(|it| &it.plans) {
        Some(plans) if plans.1 > 0 => return list(PaneTitle::Way(1), Vec::new(), plans, width),
        Some(_) => "No job that Kilter submitted is running or pending.",
        None => "Without a queue, a schedule can be made but not submitted.",
    };
    pane(PaneTitle::Way(1), vec![remark(note, &app.theme)], 0)
}

fn select(app: &App, width: usize) -> Option<SchedulePane> {
    let (title, theme) = (PaneTitle::Way(2), &app.theme);
    let Some(digest) = &app.fleet.schedule.digest else {
        return pane(title, vec![remark("Without a queue, it goes by the nodes alone.", theme)], 0);
    };
    let longest = digest.partitions.iter().map(|it| it.0.width()).max().unwrap_or(0);
    let row = |(name, own): &(String, NodeUse)| {
        let mut row = Line::from(plain(format!(" {} ", fit(name, longest.clamp(8, 16)))));
        row.extend(gauge(own.cpus, width / 4, theme));
        row.push_span(plain(format!("{} of {} idle", own.idle, count(own.nodes, "node"))));
        let (used, all) = own.gpus;
        let gpus = format!(", {used} of {all} GPUs allocated");
        row.extend((all > 0).then(|| styled(gpus, theme.faint)));
        row
    };
    pane(title, digest.partitions.iter().map(row).collect(), 0)
}

fn requests(app: &App, width: usize) -> Option<SchedulePane> {
    let (book, theme) = (app.watch.requests().book(), &app.theme);
    let cells = book.requests.iter().take(MOST_REQUESTS).map(|it| {
        let (state, answer) = match &it.reason {
            Some(why) => ("waiting", why.clone()),
            None => ("served", fold(&it.nodes)),
        };
        [it.name.clone(), state.to_owned(), it.demand.to_string(), answer, String::new()]
    });
    let first = match app.situation.failure(Duty::Requests) {
        Some(why) => Some(styled(format!(" not being served: {why}"), theme.warning).into()),
        None => book.requests.is_empty().then(|| remark("No request is open.", theme)),
    };
    list(PaneTitle::Way(3), Vec::from_iter(first), &(cells.collect(), book.requests.len()), width)
}

fn approvals(app: &App, width: usize) -> Option<SchedulePane> {
    let (theme, now) = (&app.theme, Timestamp::now());
    let cells = unended(app).map(|ListedApproval { approval: it, runs, .. }| {
        [
            it.kind.name().to_owned(),
            format!(
                "{}, {} left",
                it.state(now).name(),
                age(it.until.duration_since(now).as_secs())
            ),
            count(it.nodes.len(), "node"),
            count(runs.len(), "run"),
            it.reason.clone(),
        ]
    });
    let rows = match (&app.fleet.schedule.approvals, Vec::from_iter(cells)) {
        (None, _) => vec![Row::default()],
        (Some(Err(why)), _) => vec![styled(format!(" unknown: {why}"), theme.warning).into()],
        (_, cells) if cells.is_empty() => {
            vec![remark(
                "There is none, so nothing reaches Slurm until you confirm its plan.",
                theme,
            )]
        }
        (_, cells) => table(&cells, width),
    };
    pane(
        PaneTitle::Text(format!("standing approvals ({})", app.keymap.press("approvals"))),
        rows,
        0,
    )
}

fn running(app: &App, width: usize) -> Option<SchedulePane> {
    let running = &app.fleet.schedule.digest.as_ref().filter(|it| it.running.1 > 0)?.running;
    let title =
        format!("running jobs, the nearest to its limit first (key {})", app.keymap.press("jobs"));
    list(PaneTitle::Text(title), Vec::new(), running, width)
}
