//! The Requests screen: standing requests for nodes, kept served as they and the fleet change.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::app::App;
use super::keys::action;
use super::paint::{Page, Table, styled};
use super::view::{Age, Cursor, View};
use super::{dialog, plan};
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::ops::discover::{HOURS, ReservationTerms};
use crate::resources::discover::{
    BookedRequest, RequestBook, RequestDemand, ReservationOwner, StreamEvent,
};
use crate::slurm::plan::reservation_name;
use crate::slurm::state::Word;
use crate::watch::Duty;

const CHANGING: &str = "changing a request";
const DEMANDS: &str = "With commas between: a number of nodes, needs such as feature=a100 or \
                       hw/gpus=4, and same:LABEL for nodes that must share a switch or a rack.";

pub static VIEW: View = View {
    name: "Requests",
    actions: &[&[
        action("new-request", "n", "new", "open a request for nodes", open),
        action("add-to-request", "a", "add", "add nodes, needs or a shared label to it", grow),
        action("release", "d", "release", "end the request, and free its nodes", |app| {
            let name = current(app)?.name.clone();
            tell(app, StreamEvent::Release(name))
        }),
        action("reserve", "p", "plan", "plan Slurm reservations for the answers", reserve),
    ]],
    draw,
    steer: |app, step| app.discover.cursor.steer(step, app.discover.book.requests.len()),
    nodes: |app| current(app).map(|request| request.nodes.clone()).unwrap_or_default(),
    list: |app| Some(app.discover.cursor),
    age: |app| Age::Of("served", app.situation.done(crate::watch::Duty::Requests)),
    ..View::BLANK
};

/// The standing requests, as the watch last had them.
#[derive(Default)]
pub struct State {
    book: Arc<RequestBook>,
    cursor: Cursor,
}

/// The watch serves the requests whatever screen is in front, and while the display is frozen.
pub fn refresh(app: &mut App) {
    let book = app.watch.requests().book();
    let before = std::mem::replace(&mut app.discover.book, book.clone());
    let has_moved = !Arc::ptr_eq(&book, &before) && book.has_moved_since(&before);
    if has_moved && !app.is_showing(&VIEW) && app.notice.is_none() {
        app.say("The answer to a standing request has changed; see Requests.");
    }
    // The cursor stays on its request, since jobs open and release theirs at any time.
    let name = before.requests.get(app.discover.cursor.at).map(|it| &it.name);
    if let Some(at) = book.requests.iter().position(|it| Some(&it.name) == name) {
        app.discover.cursor.at = at;
    }
}

fn current(app: &App) -> Result<&BookedRequest> {
    app.discover.book.requests.get(app.discover.cursor.at).context("no request is open")
}

fn tell(app: &mut App, event: StreamEvent) -> Result<()> {
    ensure!(!app.is(CHANGING), "the last change is still being made; try again");
    let (watch, opens) = (app.watch.clone(), matches!(event, StreamEvent::Open(..)));
    let work = |_, control| async move { watch.change_request(event, &control).await };
    app.start(CHANGING, work, move |app, book| {
        if opens {
            app.discover.cursor.at = book.requests.len().saturating_sub(1);
        }
        app.discover.book = book;
        Ok(())
    });
    Ok(())
}

/// A demand, and whose it is if `user:NAME` or `account:NAME` is among its parts.
fn demand(typed: &str) -> Result<(RequestDemand, ReservationOwner)> {
    let (mut words, mut owner) = (Vec::new(), ReservationOwner::default());
    for part in typed.split(',').map(str::trim) {
        match part.split_once(':') {
            Some(("user", name)) => owner.user = Some(name.trim().parse::<Word>()?.to_string()),
            Some(("account", name)) => {
                owner.account = Some(name.trim().parse::<Word>()?.to_string())
            }
            _ => words.push(part),
        }
    }
    Ok((RequestDemand::from_words(words)?, owner))
}

fn open(app: &mut App) -> Result<()> {
    let help = "What is it called? Its reservation will be kilter-NAME.";
    dialog::ask(app, "New request", help, "", |app, name| {
        let name = name.parse::<Word>()?.to_string();
        let help = format!("{DEMANDS} With user:NAME or account:NAME, a watcher can reserve them.");
        dialog::ask(app, "New request", help, "", move |app, typed| {
            let (demand, owner) = demand(typed)?;
            ensure!(demand.nodes > 0, "say how many nodes");
            tell(app, StreamEvent::Open(name.clone(), demand, owner))
        });
        Ok(())
    });
    Ok(())
}

fn grow(app: &mut App) -> Result<()> {
    let name = current(app)?.name.clone();
    dialog::ask(app, &format!("Add to {name}"), DEMANDS, "", move |app, typed| {
        tell(app, StreamEvent::Grow(name.clone(), RequestDemand::from_words(typed.split(','))?))
    });
    Ok(())
}

fn reserve(app: &mut App) -> Result<()> {
    let propose = |app: &mut App, user: Option<String>| {
        let usual = ReservationOwner { user, ..Default::default() };
        let (desk, terms) =
            (app.watch.requests(), ReservationTerms { usual, ..ReservationTerms::renewing(HOURS) });
        let work = |_, _| async move { desk.node_pools.plan(&desk.book(), &terms, true).await };
        app.start("planning", work, plan::propose);
        Ok(())
    };
    if app.discover.book.requests.iter().all(|it| it.owner != ReservationOwner::default()) {
        return propose(app, None);
    }
    let help = format!("Which user may run jobs in the reservations? New ones last {HOURS} hours.");
    dialog::ask(app, "Reserve", help, "", move |app, user| {
        propose(app, Some(user.parse::<Word>()?.to_string()))
    });
    Ok(())
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (mut cursor, requests) = (app.discover.cursor, &app.discover.book.requests);
    let (mut page, theme) = (Page::new(area, buffer, &app.theme), &app.theme);
    page.rule(&format!("{}, served in order of arrival", count(requests.len(), "request")));
    if let Some(why) = app.situation.failure(Duty::Requests) {
        page.row(styled(format!(" not being served: {why}"), theme.warning));
    }
    if requests.is_empty() {
        return page.text(&format!(
            "Press {} to open a request. It is kept served as it grows, and as nodes are lost, \
             overheat, drift or are taken. Nothing is reserved without a confirmed plan or a \
             standing approval. A job opens its own with kilter request open.",
            app.keymap.press("new-request")
        ));
    }
    let status = |request: &BookedRequest| match request.reason {
        Some(_) => ("waiting", theme.warning),
        None if request.outside.is_empty() => ("served", Default::default()),
        None => ("outside", theme.title),
    };
    let rows = requests.iter().map(|it| {
        let answer = it.reason.clone().unwrap_or_else(|| fold(&it.nodes));
        [it.name.clone(), it.demand.to_string(), status(it).0.into(), it.swaps.to_string(), answer]
    });
    let rows: Vec<_> = rows.collect();
    let header = ["REQUEST", "ASKS FOR", "STATUS", "SWAPS", "NODES"];
    let table = Table::new(header, &rows, page.width().saturating_sub(1));
    page.row(table.header(theme));
    let height = rows.len().min(page.rows_left() * 2 / 3);
    page.list(&mut cursor, rows.len(), height, |at| {
        styled(table.line(&rows[at]), status(&requests[at]).1).into()
    });
    cursor.at = cursor.at.min(rows.len() - 1);
    let (request, [.., answer]) = (&requests[cursor.at], &rows[cursor.at]);
    page.rule(&request.name);
    let label = if request.reason.is_some() { "waits" } else { "nodes" };
    page.text(&format!("asks for  {}\n{label}     {answer}", request.demand));
    if !request.outside.is_empty() {
        let outside = fold(request.outside.keys());
        page.text(&format!("outside   {outside}, since the home nodes cannot serve it"));
    }
    if request.owner != ReservationOwner::default() {
        let job = request.owner.job.as_ref().map(|job| format!(", until job {job} ends"));
        page.text(&format!("for       {}{}", request.owner, job.unwrap_or_default()));
    }
    let name = reservation_name(&request.name);
    if let Some(queue) = app.situation.queue.as_ref().filter(|it| !it.nodes.is_empty()) {
        let reserved = queue.reservation(&name).map_or("nothing yet".into(), ToString::to_string);
        page.text(&format!("reserved  {reserved}"));
    }
    app.discover.cursor = cursor;
}
