//! The Requests screen: standing requests for nodes, kept served as they and the fleet change.

#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::app::App;
use super::keys::action;
use super::paint::{Page, Table, styled};
use super::view::{Cursor, View};
use super::{dialog, plan};
use crate::cluster::compute;
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::ops::discover::{HOURS, NodePools};
use crate::resources::discover::{
    Broker, RequestDemand, ReservationOwner, StandingRequest, StreamEvent,
};
use crate::slurm::state::Word;
use crate::watch::{Duty, Situation};

const LOOKING: &str = "looking over the nodes";
const DEMANDS: &str = "With commas between: a number of nodes, needs such as hw/gpus=4, and \
                       same:LABEL for nodes that must share a switch or a rack.";

pub static VIEW: View = View {
    name: "Requests",
    actions: &[&[
        action("new-request", "n", "new", "open a request for nodes", open),
        action("add-to-request", "a", "add", "add nodes, needs or a shared label to it", grow),
        action("release", "d", "release", "end the request, and free its nodes", |app| {
            let name = current(app)?.0.clone();
            tell(app, StreamEvent::Release(name))
        }),
        action("reserve", "p", "plan", "plan Slurm reservations for the answers", reserve),
    ]],
    draw,
    steer: |app, step| {
        let length = app.discover.broker.as_ref().map_or(0, |broker| broker.requests().len());
        app.discover.cursor.steer(step, length);
    },
    shown: |app| {
        if app.discover.node_pools.is_none() {
            app.discover.node_pools =
                Some(NodePools::new(app.cluster.clone(), None, Vec::new())?.into());
        }
        look(app);
        Ok(())
    },
    nodes: |app| current(app).map(|(_, request)| serving(app, request, false)).unwrap_or_default(),
    list: |app| Some(app.discover.cursor),
    ..View::BLANK
};

/// The standing requests, and the nodes that could serve them.
#[derive(Default)]
pub struct State {
    node_pools: Option<Arc<NodePools>>,
    /// Once the nodes have been looked over.
    broker: Option<Broker>,
    /// When the nodes that it has were judged.
    looked: Option<Timestamp>,
    /// The answers are those of the latest versions.
    settled: bool,
    cursor: Cursor,
}

/// Open requests are kept served whatever screen is in front, and while the display is frozen.
pub fn refresh(app: &mut App) {
    let any_open = app.discover.broker.as_ref().is_some_and(|it| !it.requests().is_empty());
    if (any_open || app.is_showing(&VIEW))
        && judged(&app.watch.situation()) != app.discover.looked
        && !app.is(LOOKING)
    {
        look(app);
    }
}

fn judged(situation: &Situation) -> Option<Timestamp> {
    Duty::ALL.into_iter().filter(|it| it.judges()).filter_map(|it| situation.done(it)).max()
}

fn current(app: &App) -> Result<(&String, &StandingRequest)> {
    let broker = app.discover.broker.as_ref();
    broker
        .and_then(|it| it.requests().get_index(app.discover.cursor.at))
        .context("no request is open")
}

fn serving(app: &App, request: &StandingRequest, only_outside: bool) -> Vec<NodeName> {
    let offers = app.discover.broker.iter().flat_map(|broker| broker.serving(request));
    offers.filter(|it| !only_outside || it.pool.is_some()).map(|it| it.node.name.clone()).collect()
}

fn look(app: &mut App) {
    let Some(node_pools) = app.discover.node_pools.clone() else { return };
    app.discover.looked = judged(&app.watch.situation());
    let work = |_, _| async move { node_pools.offers().await };
    app.start(LOOKING, work, |app, offers| {
        let broker = app.discover.broker.get_or_insert_with(|| Broker::new(offers.clone()));
        if broker.observe(offers) || !app.discover.settled {
            search(app);
        }
        Ok(())
    });
}

/// On a copy, in the background. If anything changes meanwhile, the answer is refused.
fn search(app: &mut App) {
    let Some(broker) = app.discover.broker.clone() else { return };
    app.discover.settled = false;
    let work = |_, _| compute(move || broker.search());
    app.start("searching", work, |app, proposal| {
        let committed = app.discover.broker.as_mut().map(|broker| broker.commit(proposal));
        match committed {
            Some(Ok(moved)) => {
                app.discover.settled = true;
                if moved && !app.is_showing(&VIEW) && app.notice.is_none() {
                    app.say("The answer to a standing request has changed; see Requests.");
                }
            }
            _ => search(app),
        }
        Ok(())
    });
}

fn tell(app: &mut App, event: StreamEvent) -> Result<()> {
    app.discover
        .broker
        .as_mut()
        .context("the nodes have not been looked over yet")?
        .apply(event)?;
    search(app);
    Ok(())
}

fn demand(typed: &str) -> Result<RequestDemand> {
    let mut demand = RequestDemand::default();
    for part in typed.split(',').map(str::trim).filter(|part| !part.is_empty()) {
        match (part.parse::<NonZeroUsize>(), part.strip_prefix("same:")) {
            (Ok(nodes), _) => demand.nodes = nodes.get(),
            (_, Some(label)) => demand.same.push(label.trim().to_owned()),
            _ => demand.needs.push(part.parse()?),
        }
    }
    Ok(demand)
}

fn open(app: &mut App) -> Result<()> {
    let help = "What is it called? Its reservation will be kilter-NAME.";
    dialog::ask(app, "New request", help, "", |app, name| {
        let name = name.parse::<Word>()?.to_string();
        dialog::ask(app, "New request", DEMANDS, "", move |app, typed| {
            let demand = demand(typed)?;
            ensure!(demand.nodes > 0, "say how many nodes");
            tell(app, StreamEvent::Open(name.clone(), demand, ReservationOwner::default()))?;
            app.discover.cursor.at =
                app.discover.broker.as_ref().map_or(0, |it| it.requests().len() - 1);
            Ok(())
        });
        Ok(())
    });
    Ok(())
}

fn grow(app: &mut App) -> Result<()> {
    let name = current(app)?.0.clone();
    dialog::ask(app, &format!("Add to {name}"), DEMANDS, "", move |app, typed| {
        tell(app, StreamEvent::Grow(name.clone(), demand(typed)?))
    });
    Ok(())
}

fn reserve(app: &mut App) -> Result<()> {
    let help = format!("Which user may run jobs in the reservations? New ones last {HOURS} hours.");
    dialog::ask(app, "Reserve", help, "", |app, user| {
        let owner =
            ReservationOwner { user: Some(user.parse::<Word>()?.to_string()), account: None };
        let State { node_pools, broker, settled, .. } = &app.discover;
        let ready = node_pools.clone().zip(broker.clone()).filter(|_| *settled);
        let (node_pools, broker) = ready.context("a search is under way; try again")?;
        let work = |_, _| async move { node_pools.plan(&broker, &owner, HOURS).await };
        app.start("planning", work, plan::propose);
        Ok(())
    });
    Ok(())
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let mut cursor = app.discover.cursor;
    let (mut page, theme) = (Page::new(area, buffer, &app.theme), &app.theme);
    let requests: Vec<_> = app.discover.broker.iter().flat_map(Broker::requests).collect();
    page.rule(&format!("{}, served in order of arrival", count(requests.len(), "request")));
    if requests.is_empty() {
        return page.text(&format!(
            "Press {} to open a request. It is kept served as it grows, and as nodes are lost, \
             overheat, drift or are taken. Nothing is reserved until you confirm a plan.",
            app.keymap.press("new-request")
        ));
    }
    let status = |request: &StandingRequest| match request.reason() {
        Some(_) => ("waiting", theme.warning),
        None if serving(app, request, true).is_empty() => ("served", Default::default()),
        None => ("outside", theme.title),
    };
    let rows = requests.iter().map(|(name, it)| {
        let answer = it.reason().map_or_else(|| fold(&serving(app, it, false)), String::from);
        [name.to_string(), it.demand.to_string(), status(it).0.into(), it.swaps.to_string(), answer]
    });
    let rows: Vec<_> = rows.collect();
    let header = ["REQUEST", "ASKS FOR", "STATUS", "SWAPS", "NODES"];
    let table = Table::new(header, &rows, page.width().saturating_sub(1));
    page.row(table.header(theme));
    let height = rows.len().min(page.rows_left() * 2 / 3);
    page.list(&mut cursor, rows.len(), height, |at| {
        styled(table.line(&rows[at]), status(requests[at].1).1).into()
    });
    let ((name, request), [.., answer]) = (requests[cursor.at], &rows[cursor.at]);
    page.rule(name);
    let label = if request.reason().is_some() { "waits" } else { "nodes" };
    page.text(&format!("asks for  {}\n{label}     {answer}", request.demand));
    let outside = serving(app, request, true);
    if !outside.is_empty() {
        page.text(&format!("outside   {}, since the home nodes cannot serve it", fold(&outside)));
    }
    app.discover.cursor = cursor;
}
