//! A plan that waits to be confirmed.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{LOG, RUN, rollout, running, toned};
use crate::apply::Confirmation;
use crate::apply::Preview;
use crate::cluster::Cluster;
use crate::model::file;
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::ops;
use crate::ops::job::notice::drains_of;
use crate::plan::Plan;
use crate::plan::changes::{PlannedChange, Tone, TonedLine};
use crate::tui::app::App;
use crate::tui::keys::action;
use crate::tui::paint::{Page, plain, rule, styled};
use crate::tui::queue::notice;
use crate::tui::view::{Age, Cursor, Move, Scroll, View};
use crate::tui::{dialog, files, proposals};

const CHECKING: &str = "checking";

pub static VIEW: View = View {
    name: "Plan",
    actions: &[&[
        action("apply", "A", "apply", "apply the plan, after a confirmation", confirm),
        action("propose", "P", "propose", "put the plan before a second admin", propose),
        action("notice", "n", "notice", notice::HELP, |app| {
            let drains = drains_of(&waiting(app)?.preview);
            notice::show(app, drains)
        }),
        action("mark", "space", "include/skip", "include or skip this change", toggle),
        action("open", "enter", "read all", "read the whole preview", read),
        action("log", "L", "log", "list past runs, to undo or resume one", |app| app.show(&LOG)),
        action("write", "w", "write", "write the plan to a file, for kilter apply", write),
        action("leave-out", "x", "", "leave out the nodes that did not answer", leave_out),
        action("playbook", "W", "", "export the plan as an Ansible playbook", playbook),
        action("load-plan", "o", "open", "open a plan from a file", load),
        action(
            "rollout-sysctl",
            "s",
            "sysctl",
            "roll out a sysctl, now and for boot",
            rollout::sysctl,
        ),
        action("rollout-file", "F", "file", "roll out a file of yours", rollout::file),
        action("wave", "", "", "set how many nodes make a wave", wave),
    ]],
    draw,
    steer,
    shown: |app| {
        if app.plan.waiting.is_none() && app.plan.latest.is_some() {
            app.show(&RUN)
        } else {
            Ok(())
        }
    },
    nodes: |app| {
        app.plan.waiting.as_ref().map(|waiting| waiting.preview.nodes()).unwrap_or_default()
    },
    hinted: |app, name| match name {
        "log" | "load-plan" => true,
        "rollout-sysctl" | "rollout-file" => app.plan.waiting.is_none(),
        "notice" => app.plan.waiting.as_ref().is_some_and(|it| it.drains),
        "propose" => app.plan.waiting.is_some() && app.cluster.settings.require_approval,
        _ => app.plan.waiting.is_some(),
    },
    list: |app| Some(app.plan.waiting.as_ref()?.cursor),
    age: |app| Age::Of("planned", app.plan.waiting.as_ref().map(|it| it.preview.plan().created)),
    ..View::BLANK
};

/// A preview on the screen, with the cursor on one of its changes.
pub struct WaitingPlan {
    preview: Preview,
    /// These walk every step, which is too slow for each frame.
    summary: String,
    footer: Vec<TonedLine>,
    drains: bool,
    cursor: Cursor,
    scroll: Scroll,
}

impl WaitingPlan {
    pub fn new(preview: Preview) -> Self {
        let (summary, footer) = (preview.summary(), preview.footer());
        let drains = !drains_of(&preview).is_empty();
        Self {
            preview,
            summary,
            footer,
            drains,
            cursor: Cursor::default(),
            scroll: Scroll::default(),
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut Preview)) {
        change(&mut self.preview);
        (self.summary, self.footer) = (self.preview.summary(), self.preview.footer());
    }
}

fn waiting(app: &mut App) -> Result<&mut WaitingPlan> {
    app.plan.waiting.as_mut().context("no plan is waiting")
}

fn steer(app: &mut App, step: Move) {
    let Some(waiting) = &mut app.plan.waiting else { return };
    match (step, waiting.preview.changes().len()) {
        (Move::PageUp | Move::PageDown, _) | (_, ..2) => waiting.scroll.steer(step),
        (_, changes) => {
            waiting.cursor.steer(step, changes);
            waiting.scroll = Scroll::default();
        }
    }
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let mut page = Page::new(area, buffer, &app.theme);
    let Some(WaitingPlan { preview, summary, footer, cursor, scroll, .. }) = &mut app.plan.waiting
    else {
        let [drift, fix, sysctl, file, load, log] =
            ["drift", "plan-fix", "rollout-sysctl", "rollout-file", "load-plan", "log"]
                .map(|name| app.keymap.press(name));
        page.rule("no plan is waiting");
        return page.text(&format!(
            "On the Drift screen ({drift}), {fix} plans a fix and shows it here. Nothing runs until you confirm it.\n\n\
             To change nodes on purpose, {sysctl} rolls out a sysctl and {file} a file.\n\n\
             {load} opens a plan from a file, and {log} lists past runs, to undo or resume."
        ));
    };
    page.rule(&format!("{}: {}", preview.verb(), preview.plan().title));
    page.row(plain(format!(" {summary}; nothing has run")));
    preview.run().whose().iter().for_each(|whose| page.text(whose));
    let changes = preview.changes();
    page.list(cursor, changes.len(), changes.len().min(page.rows_left() / 3), |at| match &changes
        [at]
    {
        change if change.skipped => {
            styled(format!("[ ] {}", change.heading()), app.theme.faint).into()
        }
        change => plain(format!("[x] {}", change.heading())).into(),
    });
    let (width, theme) = (page.width(), &app.theme);
    let in_full = |(at, change): (usize, &PlannedChange)| {
        let title = format!("change {} of {}: {}", at + 1, changes.len(), change.subject);
        let is_cut = change.heading().len() + 5 > width;
        let nodes = is_cut.then(|| (Tone::Plain, format!("nodes   {}", fold(&change.nodes))));
        let lines = Vec::from_iter(nodes.into_iter().chain(change.lines(preview.direction())));
        [vec![rule(&title, width, theme)], toned(&lines, width, theme)].concat()
    };
    let end = [vec![rule("", width, theme)], toned(footer, width, theme)].concat();
    let room = page.rows_left().saturating_sub(end.len());
    // All of them where they fit, and otherwise the cursor's.
    let all = changes.iter().enumerate().filter(|(at, it)| !it.skipped || *at == cursor.at);
    let mut rows: Vec<_> = all.flat_map(in_full).take(room + 1).collect();
    if rows.len() > room {
        rows = changes.get(cursor.at).map(|it| in_full((cursor.at, it))).unwrap_or_default();
    }
    page.scrolled(scroll, &[rows, end].concat());
}

fn toggle(app: &mut App) -> Result<()> {
    let waiting = waiting(app)?;
    let at = waiting.cursor.at;
    let skipped = waiting.preview.changes().get(at).context("the plan changes nothing")?.skipped;
    waiting.change(|preview| preview.skip(at, !skipped));
    Ok(())
}

fn wave(app: &mut App) -> Result<()> {
    let size = waiting(app)?.preview.wave_size().to_string();
    dialog::ask(
        app,
        "Waves",
        "How many nodes at a time, after the canary?",
        &size,
        |app, typed| {
            let size = typed.parse().ok().context("write a number from 1 up")?;
            waiting(app)?.change(|preview| preview.set_wave_size(size));
            Ok(())
        },
    );
    Ok(())
}

fn read(app: &mut App) -> Result<()> {
    let text = waiting(app)?.preview.to_string();
    dialog::read(app, "Preview", text);
    Ok(())
}

/// The plan without the changes that were skipped.
fn as_chosen(preview: &Preview) -> Result<Plan> {
    ensure!(
        preview.run().passes.is_empty(),
        "this is part of a run; use kilter resume or kilter undo"
    );
    Ok(preview.chosen_plan().context("a change that others must follow was skipped")?.into_owned())
}

fn leave_out(app: &mut App) -> Result<()> {
    let waiting = waiting(app)?;
    ensure!(
        !waiting.preview.unreachable.is_empty(),
        "no node of the plan is known to be unreachable"
    );
    waiting.change(Preview::leave_out_unreachable);
    Ok(())
}

fn propose(app: &mut App) -> Result<()> {
    let preview = waiting(app)?.preview.clone();
    dialog::ask(
        app,
        "Propose",
        "What is it for? Another admin will read this.",
        "",
        move |app, note| {
            ensure!(!note.is_empty(), "give a note");
            let (preview, note) = (preview.clone(), note.to_owned());
            app.start(
            "proposing",
            |cluster, _| async move { ops::proposals::propose(&cluster, &preview, &note).await },
            |app, proposal| {
                app.say(format!("proposed as {:.8}; nothing was changed", proposal.id));
                proposals::open(app)
            },
        );
            Ok(())
        },
    );
    Ok(())
}

fn write(app: &mut App) -> Result<()> {
    let plan = as_chosen(&waiting(app)?.preview)?;
    files::write_with(app, &format!("plan-{}.json", plan.id), move |path| Ok(plan.save(path)?));
    Ok(())
}

fn playbook(app: &mut App) -> Result<()> {
    let preview = waiting(app)?.preview.clone();
    let name = format!("plan-{}.yml", as_chosen(&preview)?.id);
    ops::proposals::require_approval(&app.cluster, &preview)?;
    let yaml = ops::runs::playbook(&app.cluster, &preview)?;
    files::write_with(app, &name, move |path| Ok(file::replace(path, 0o600, yaml.as_bytes())?));
    Ok(())
}

fn load(app: &mut App) -> Result<()> {
    files::choose(app, ("Open a plan", "Which file?"), None, |app, path| {
        let path = path.context("give a file's name")?;
        app.start_blocking("reading", move |_, _| Ok(Plan::read(&path)?), super::propose);
        Ok(())
    });
    Ok(())
}

/// A window opens at once, so that an answer typed ahead is not taken for keys. It confirms
/// nothing, and hands what was typed to the question.
fn confirm(app: &mut App) -> Result<()> {
    app.cluster.permit()?;
    let mut preview = waiting(app)?.preview.clone();
    ensure!(!preview.is_idle(), "there is nothing to change");
    dialog::ask(app, CHECKING, "Checking the plan…", "", |_, _| bail!("wait for the question"));
    let check = |cluster: Arc<Cluster>, _| async move {
        let large_drains = match ops::runs::look_ahead(&cluster, &mut preview).await {
            Ok(()) => ops::slurm::large_drains(&cluster, &preview).await,
            Err(refusal) => Err(refusal),
        };
        Ok((preview, large_drains))
    };
    app.start(CHECKING, check, |app, (preview, large_drains)| {
        // It is gone if the user has closed it, or another plan has arrived.
        let Some(window) = app.dialog.take_if(|open| open.title == CHECKING) else { return Ok(()) };
        waiting(app)?.change(|shown| shown.unreachable.clone_from(&preview.unreachable));
        ask(app, preview, large_drains?);
        app.dialog.iter_mut().for_each(|question| question.take_over(&window));
        Ok(())
    });
    Ok(())
}

fn ask(app: &mut App, preview: Preview, large_drains: Vec<String>) {
    let nodes = preview.nodes();
    let loads = nodes
        .iter()
        .filter_map(|name| app.fleet.readings[app.situation.fleet.position(name)?].load);
    let busy = match loads.filter(|percent| *percent >= 10.0).count() {
        0 => String::new(),
        busy => format!(" Busy now: {}.", count(busy, "node")),
    };
    let title = format!("{} on {}?", preview.verb(), app.cluster.origin.cluster);
    let Confirmation { number, noun } = preview.confirmation();
    let silence = preview.silence().map_or_else(String::new, |silence| {
        let [back, leave] = ["back", "leave-out"].map(|name| app.keymap.press(name));
        format!("\nNo answer from {silence}. To leave them out, press {back} and then {leave}.")
    });
    let text =
        format!("{}.{busy}{silence}\nType the number of {noun}s to go ahead.", preview.summary());
    dialog::confirm(app, &title, text, number.to_string(), move |app| {
        let mut preview = preview.clone();
        if large_drains.is_empty() {
            return running::start(app, preview);
        }
        preview.confirm_large_drain();
        let text = format!("{}.\nType drain to go ahead.", large_drains.join(".\n"));
        dialog::confirm(app, "Drain that many?", text, "drain".to_owned(), move |app| {
            running::start(app, preview.clone())
        });
        Ok(())
    });
}
