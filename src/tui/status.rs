//! The second line of every screen: where you are, the open problems, and the age of what is shown.

use ratatui::text::{Line, Span};

use super::app::App;
use super::paint::{Row, fit, plain, styled};
use super::view::Age;
use crate::model::text::{age, clock_with_seconds};

/// A poll that is younger than this is called live, so that a steady screen sends nothing.
const LIVE_SECONDS: i64 = 10;
/// Anything else that is older than this is drawn as a warning.
const OLD_SECONDS: i64 = 600;

/// Short of room, the place is cut, and then all goes but the problems and the age.
pub fn line(app: &App, width: usize) -> Row {
    let fleet = &app.situation.fleet;
    let up = fleet.nodes.iter().filter(|node| node.is_up()).count();
    let (problems, style) = super::problems::badge(app);
    let mut right = [
        super::proposals::badge(app).unwrap_or_default(),
        styled(format!(" {problems} "), style),
        plain(format!(" {up}/{} up ", fleet.nodes.len())),
        plain(" "),
        when(app),
        plain(if app.cluster.attachment.attached().is_some() { ", attached" } else { "" }),
        plain(" "),
    ];
    let length = |spans: &[Span]| spans.iter().map(Span::width).sum::<usize>();
    let least = length(&place(app, usize::MAX)).min(width / 4);
    for spared in [5, 2, 0] {
        if least + length(&right) > width {
            right[spared] = Span::default();
        }
    }
    let room = width.saturating_sub(length(&right));
    let mut spans = place(app, room);
    spans.push(plain(" ".repeat(room.saturating_sub(length(&spans)))));
    spans.extend(right);
    Line::from(spans)
}

/// The breadcrumb gives way to the filter, which must not hide nodes unseen.
fn place(app: &App, mut room: usize) -> Vec<Span<'static>> {
    let filter = if app.filter.is_empty() { String::new() } else { format!("  /{}", app.filter) };
    let (mut crumbs, filter) =
        (plain(format!(" {}", app.breadcrumb())), styled(filter, app.theme.key));
    if crumbs.width() + filter.width() > room {
        crumbs = plain(format!(" {}", app.view().name.to_lowercase()));
    }
    let sweep = app.situation.sweep.iter().map(|control| ("inferring", control));
    let work = sweep.chain(app.jobs.iter().map(|job| (job.doing, &job.control)));
    let work = work.map(|(doing, control)| match control.progress() {
        (_, 0) => format!("  {doing}…"),
        (done, total) => format!("  {doing} {}%", (100 * done / total).min(100)),
    });
    let spans = [crumbs, filter].into_iter().chain(work.map(|it| styled(it, app.theme.faint)));
    let cut = |span: Span<'static>| {
        let width = span.width().min(room);
        room -= width;
        styled(fit(&span.content, width), span.style)
    };
    spans.map(cut).collect()
}

fn when(app: &App) -> Span<'static> {
    let fleet = &app.situation.fleet;
    if app.cluster.is_recorded() {
        return plain(clock_with_seconds(fleet.now));
    }
    let since = |time: jiff::Timestamp| app.cluster.now().as_second() - time.as_second();
    let (text, is_old) = match (app.view().age)(app) {
        Age::Polled(time) => match time.map(since) {
            None => ("no answer yet".to_owned(), false),
            Some(seconds) if app.frozen => (format!("{} ago", age(seconds)), true),
            Some(..LIVE_SECONDS) => ("live".to_owned(), false),
            Some(seconds) => (format!("polled {} ago", age(seconds)), true),
        },
        Age::Live => ("live".to_owned(), false),
        Age::Of(verb, time) => match time.map(since) {
            None => (format!("not {verb} yet"), false),
            Some(..60) => (format!("{verb} <1m ago"), false),
            Some(60..120) => (format!("{verb} 1m ago"), false),
            Some(seconds) => (format!("{verb} {} ago", age(seconds)), seconds >= OLD_SECONDS),
        },
    };
    match app.frozen {
        true => styled(format!("FROZEN {text}"), app.theme.warning),
        false if is_old => styled(text, app.theme.warning),
        false => plain(text),
    }
}
