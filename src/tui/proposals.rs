//! The Proposals screen: plans that wait for a second admin, each with its preview.

use anyhow::{Context, Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::app::App;
use super::keys::action;
use super::paint::{Page, fit, plain, styled};
use super::view::{Age, Cursor, Move, Scroll, View};
use super::{dialog, plan};
use crate::apply::{Confirmation, Preview};
use crate::cluster::Cluster;
use crate::model::text::count;
use crate::ops;
use crate::ops::proposals::{Proposal, ProposalState, Proposals};
use crate::plan::changes::{Tone, TonedLine};

const READING: &str = "reading proposals";
const LATEST: usize = 100;

pub static VIEW: View = View {
    name: "Proposals",
    actions: &[&[
        action("approve", "a", "approve", "approve the proposal, after a confirmation", approve),
        action("reject", "r", "reject", "reject the proposal, or withdraw your own", reject),
        action("apply", "A", "apply", "take its plan to the Plan screen, to apply it", apply),
        action("open", "enter", "read all", "read the whole preview", read),
    ]],
    draw,
    steer,
    shown: load,
    refreshed: |app| {
        if app.proposals.open != *app.situation.proposals {
            app.proposals.open = app.situation.proposals.to_vec();
            app.attempt(load);
        }
    },
    nodes: |app| shown(app).map(|(_, preview)| preview.nodes()).unwrap_or_default(),
    list: |app| Some(app.proposals.cursor),
    hinted: |app, name| {
        current(app).is_ok_and(|proposal| match name {
            "approve" => proposal.state() == ProposalState::Proposed && proposal.waits_for_me(),
            "reject" | "apply" => proposal.state().is_open(),
            _ => true,
        })
    },
    age: |app| match current(app).ok().and_then(|it| it.round().first()) {
        Some(proposed) => Age::Of("proposed", Some(proposed.time)),
        None => app.age_of(READING, "read"),
    },
};

/// The proposals for this cluster, and the preview of the one at the cursor.
#[derive(Default)]
pub struct State {
    all: Vec<Proposal>,
    /// As the situation last had them.
    open: Vec<Proposal>,
    cursor: Cursor,
    scroll: Scroll,
    /// Once it has been read.
    preview: Option<(Preview, Vec<TonedLine>)>,
}

pub fn open(app: &mut App) -> Result<()> {
    app.proposals = State { open: app.situation.proposals.to_vec(), ..State::default() };
    app.show(&VIEW)
}

/// For every screen's header: that some wait for this admin, and the key that leads to them.
pub fn badge(app: &App) -> Option<Span<'static>> {
    let waiting = app.situation.proposals.iter().filter(|it| it.waits_for_me()).count();
    let text = || format!(" {}: {} ", app.keymap.press("proposals"), count(waiting, "proposal"));
    (waiting > 0).then(|| styled(text(), app.theme.key))
}

fn load(app: &mut App) -> Result<()> {
    let read = |cluster: &Cluster, _: &_| {
        let (mut all, damaged) = Proposals::of(cluster).list(false)?;
        all.retain(|it| it.origin == cluster.origin);
        all.sort_by_key(|it| (!it.waits_for_me(), !it.state().is_open()));
        all.truncate(LATEST);
        Ok((all, damaged))
    };
    app.start_blocking(READING, read, |app, (all, damaged): (Vec<Proposal>, Vec<_>)| {
        // One that arrives must not slip under the cursor of someone who is about to approve.
        let id = current(app).ok().map(|it| it.id.clone());
        app.proposals.cursor.at =
            all.iter().position(|it| Some(&it.id) == id.as_ref()).unwrap_or(0);
        app.proposals.all = all;
        preview(app);
        damaged.into_iter().next().map_or(Ok(()), Err)
    });
    Ok(())
}

fn preview(app: &mut App) {
    app.proposals.preview = None;
    let Ok(proposal) = current(app).cloned() else { return };
    let read = move |cluster: &Cluster, _: &_| {
        let mut preview = Proposals::of(cluster).preview(&proposal)?;
        // Here what was said comes first.
        preview.proposal = None;
        let said = proposal.round().iter().map(|event| (Tone::Plain, event.text()));
        // The screen has a margin of its own, and with both the lines would not fit.
        let mut lines = preview.lines();
        let body = lines.len() - preview.footer().len();
        for (_, text) in lines[..body].iter_mut().filter(|(_, text)| text.starts_with("  ")) {
            text.drain(..2);
        }
        let lines = said.chain([(Tone::Plain, String::new())]).chain(lines).collect();
        Ok((preview, lines))
    };
    app.start_blocking("reading the plan", read, |app, preview| {
        app.proposals.preview = Some(preview);
        Ok(())
    });
}

fn current(app: &App) -> Result<&Proposal> {
    let why =
        if app.is(READING) { "the proposals are being read" } else { "no plan has been proposed" };
    app.proposals.all.get(app.proposals.cursor.at).context(why)
}

fn shown(app: &App) -> Result<(&Proposal, &Preview)> {
    let proposal = current(app)?;
    let (preview, _) = app.proposals.preview.as_ref().context("its plan has not been read")?;
    Ok((proposal, preview))
}

fn steer(app: &mut App, step: Move) {
    let State { all, cursor, scroll, .. } = &mut app.proposals;
    if matches!(step, Move::PageUp | Move::PageDown) || all.len() < 2 {
        return scroll.steer(step);
    }
    cursor.steer(step, all.len());
    *scroll = Scroll::default();
    preview(app);
}

fn read(app: &mut App) -> Result<()> {
    let (proposal, preview) = shown(app)?;
    let text = format!("{}\n\n{preview}", proposal.story());
    dialog::read(app, "Proposal", text);
    Ok(())
}

fn decide(app: &mut App, proposal: Proposal, verdict: ProposalState, note: String) {
    let write =
        move |cluster: &Cluster, _: &_| Proposals::of(cluster).decide(&proposal, verdict, &note);
    app.start_blocking("deciding", write, move |app, decided: Proposal| {
        app.say(format!("proposal {:.8} is {}", decided.id, verdict.word()));
        load(app)
    });
}

fn approve(app: &mut App) -> Result<()> {
    let (proposal, preview) = shown(app)?;
    ops::proposals::admit_verdict(&app.cluster.settings, proposal, ProposalState::Approved)?;
    let (proposal, Confirmation { number, noun }) = (proposal.clone(), preview.confirmation());
    let title = format!("Approve {:.8}, from {}?", proposal.id, proposal.proposer());
    let text = format!(
        "{}: {}. Any admin but you can then apply it, once.\nType the number of {noun}s to approve.",
        proposal.title,
        preview.summary()
    );
    dialog::confirm(app, &title, text, number.to_string(), move |app| {
        decide(app, proposal.clone(), ProposalState::Approved, String::new());
        Ok(())
    });
    Ok(())
}

fn reject(app: &mut App) -> Result<()> {
    let proposal = current(app)?.clone();
    ops::proposals::admit_verdict(&app.cluster.settings, &proposal, ProposalState::Rejected)?;
    let title = format!("Reject {:.8}?", proposal.id);
    dialog::ask(app, &title, "Why?", "", move |app, note| {
        ensure!(!note.is_empty(), "give a reason");
        decide(app, proposal.clone(), ProposalState::Rejected, note.to_owned());
        Ok(())
    });
    Ok(())
}

fn apply(app: &mut App) -> Result<()> {
    let (proposal, shown) = shown(app)?;
    let mut preview = ops::runs::preview(&app.cluster, shown.plan().clone())?;
    preview.proposal = Some(proposal.story());
    plan::offer(app, preview)
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let is_reading = app.is(READING);
    let (State { all, cursor, scroll, preview, .. }, theme) = (&mut app.proposals, &app.theme);
    let mut page = Page::new(area, buffer, theme);
    page.rule("plans proposed for this cluster");
    if all.is_empty() && !is_reading {
        let [plan, propose] = ["plan", "propose"].map(|name| app.keymap.press(name));
        return page.text(&format!(
            "None. On the Plan screen ({plan}), {propose} puts a plan before the other admins of this \
             state folder. Their approval guards against mistakes, not against root."
        ));
    }
    page.list(cursor, all.len(), all.len().min(page.rows_left() / 4), |at| {
        let (it, state) = (&all[at], all[at].state());
        let row =
            format!("{:.8}  {:9} {} {}", it.id, state.word(), fit(it.proposer(), 10), it.title);
        if state.is_open() { plain(row).into() } else { styled(row, theme.faint).into() }
    });
    page.rule("");
    if let Some((_, lines)) = preview {
        page.scrolled(scroll, &plan::toned(lines, page.width(), theme));
    }
}
