//! What can be done on every screen.

use anyhow::{Result, bail, ensure};

use super::app::{App, Effect};
use super::filter::{self, Filter};
use super::keys::{self, Action, action};
use super::paint::fit;
use super::view::Move;
use super::{TABS, VIEWS, dialog, fleet, node, org, plan};
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::ops;

pub const MOVES: [(&str, Move); 6] = [
    ("up", Move::Up),
    ("down", Move::Down),
    ("page-up", Move::PageUp),
    ("page-down", Move::PageDown),
    ("first", Move::First),
    ("last", Move::Last),
];

pub const ACTIONS: &[Action] = &[
    action("fleet", "1", "", "go to the Fleet screen", |app| app.show(TABS[0])),
    action("drift", "2", "", "go to the Drift screen", |app| app.show(TABS[1])),
    action("plan", "3", "", "go to the Plan screen", |app| app.show(TABS[2])),
    action("org", "4", "", "go to the Org screen", |app| app.show(TABS[3])),
    action("schedule", "5", "", "go to the Schedule screen", |app| app.show(TABS[4])),
    action("problems", "6", "", "go to the Problems screen", |app| app.show(TABS[5])),
    action("jobs", "7", "", "go to the Jobs screen", |app| app.show(TABS[6])),
    action("inference", "M", "", "try other rules or supposed facts on the models", |app| {
        app.show(&super::inference::VIEW)
    }),
    action(
        "approvals",
        "O",
        "",
        "list the standing approvals, and what ran under them",
        super::allow::open,
    ),
    action("values", "B", "", "browse the keys, and see who has which value", super::values::open),
    action("exec", "E", "", "run one command on the chosen nodes", super::exec::open),
    action("changes", "T", "", "list what has changed in the fleet", super::changes::open),
    action(
        "proposals",
        "Y",
        "",
        "list the plans that wait for a second admin",
        super::proposals::open,
    ),
    action("next-screen", "tab", "", "go to the next screen", |app| {
        app.show(TABS[(app.tab + 1) % TABS.len()])
    }),
    action("up", "up k", "", "move up", |app| steer(app, Move::Up)),
    action("down", "down j", "", "move down", |app| steer(app, Move::Down)),
    action("left", "left h", "", "move left", |app| steer(app, Move::Left)),
    action("right", "right l", "", "move right", |app| steer(app, Move::Right)),
    action("page-up", "pgup", "", "move a page up", |app| steer(app, Move::PageUp)),
    action("page-down", "pgdn", "", "move a page down", |app| steer(app, Move::PageDown)),
    action("first", "g home", "", "move to the start", |app| steer(app, Move::First)),
    action("last", "G end", "", "move to the end", |app| steer(app, Move::Last)),
    action("back", "esc", "", "go back, or clear the filter and then the marks", back),
    action("freeze", "f", "", "freeze the display; polling goes on", freeze),
    action("copy", "y", "", "copy the chosen nodes as a node set", copy),
    action("ssh", "!", "", "log in to the chosen node, and come back", ssh),
    action("doctor", "", "", "say how each node is reached, and what fails", doctor),
    action(
        "run",
        "",
        "",
        "run a command on files: infer, learn, gather, rules check",
        super::command::ask,
    ),
    action("earlier", ",", "", "replay: step back in time", |app| {
        step(app, |at, _| at.saturating_sub(1))
    }),
    action("later", ".", "", "replay: step on in time", |app| step(app, |at, _| at + 1)),
    action("much-earlier", "<", "", "replay: back by a tenth", |app| {
        step(app, |at, all| at.saturating_sub(all.div_ceil(10)))
    }),
    action("much-later", ">", "", "replay: on by a tenth", |app| {
        step(app, |at, all| at + all.div_ceil(10))
    }),
    action("stop", "X", "", "cancel work; an apply stops after its current step", stop),
    action("mouse", "", "", "turn the mouse on or off", mouse),
    action("repaint", "ctrl-l", "", "draw the screen again", |app| emit(app, Effect::Repaint)),
    action("suspend", "ctrl-z", "", "suspend to the shell", suspend),
    action("commands", ":", "command", "find and run any action", palette),
    action("help", "?", "help", "list this screen's keys", help),
    action("quit", "q ctrl-c", "quit", "leave the console", quit),
];

fn emit(app: &mut App, effect: Effect) -> Result<()> {
    app.effects.push(effect);
    Ok(())
}

fn steer(app: &mut App, step: Move) -> Result<()> {
    (app.view().steer)(app, step);
    Ok(())
}

fn back(app: &mut App) -> Result<()> {
    if app.back()? || org::end_search(app) {
        return Ok(());
    }
    if app.filter.is_empty() {
        app.fleet.marked.clear();
    }
    set_filter(app, "")
}

pub fn ask_filter(app: &mut App) -> Result<()> {
    let typed = app.filter.to_string();
    dialog::ask(app, "Filter", filter::HELP, &typed, set_filter);
    Ok(())
}

pub fn set_filter(app: &mut App, typed: &str) -> Result<()> {
    app.filter = Filter::parse(typed, &app.cluster)?;
    app.filter.follow(&app.situation.queue);
    fleet::refresh(app);
    super::drift::refilter(app);
    super::queue::refilter(app);
    Ok(())
}

fn freeze(app: &mut App) -> Result<()> {
    app.frozen = !app.frozen;
    app.refresh();
    Ok(())
}

fn copy(app: &mut App) -> Result<()> {
    let nodes = app.chosen()?;
    let folded = fold(&nodes);
    let has_more =
        app.is_showing(&fleet::VIEW) && app.fleet.marked.is_empty() && !app.filter.is_empty();
    let more = has_more.then(|| format!("; {} marks all that match", app.keymap.press("mark-all")));
    app.say(format!("copied {}: {folded}{}", count(nodes.len(), "node"), more.unwrap_or_default()));
    emit(app, Effect::Copy(folded))
}

fn ssh(app: &mut App) -> Result<()> {
    let [node] = &app.chosen()?[..] else { bail!("several nodes are chosen; ssh needs one") };
    let command = ops::doctor::login_command(&app.cluster, node)?;
    emit(app, Effect::Shell(command))
}

fn doctor(app: &mut App) -> Result<()> {
    app.start(
        "examining",
        |cluster, control| async move {
            Ok(ops::doctor::checkup(&cluster, &control).await?.to_string())
        },
        |app, text| {
            dialog::read(app, "Doctor", text);
            Ok(())
        },
    );
    Ok(())
}

fn step(app: &mut App, to: fn(usize, usize) -> usize) -> Result<()> {
    ensure!(app.cluster.is_recorded(), "time can be stepped in a replay only: kilter --from FILE");
    let times = app.cluster.history.replay_times();
    let at = times.partition_point(|time| *time < app.cluster.now());
    app.watch.seek(times.get(to(at, times.len())).copied());
    app.frozen = false;
    app.refresh();
    super::drift::infer(app)?;
    (app.view().shown)(app)
}

fn stop(app: &mut App) -> Result<()> {
    ensure!(!app.jobs.is_empty(), "nothing is running");
    app.jobs.iter().for_each(|job| job.control.cancel());
    app.say("stopping");
    Ok(())
}

fn mouse(app: &mut App) -> Result<()> {
    app.mouse = !app.mouse;
    app.say(if app.mouse { "the mouse is on" } else { "the mouse is off" });
    emit(app, Effect::Mouse(app.mouse))
}

fn suspend(app: &mut App) -> Result<()> {
    ensure!(
        !plan::is_running(app),
        "a plan is being applied, and suspending would stall it halfway"
    );
    ensure!(!super::exec::is_running(app), "a command is running; wait for it, or stop it first");
    emit(app, Effect::Suspend)
}

fn keys_of(app: &App, action: &Action) -> String {
    app.keymap.keys(action).collect::<Vec<_>>().join(" ")
}

/// Another screen's action is not run unseen: choosing it leads there.
fn palette(app: &mut App) -> Result<()> {
    let mut actions: Vec<_> = keys::actions(app.view()).map(|action| (None, action)).collect();
    let deeper = [&node::VIEW, &plan::RUN, &org::PREVIEW].map(|view| view.name);
    for &view in VIEWS.iter().filter(|view| !deeper.contains(&view.name)) {
        for action in view.actions.iter().copied().flatten() {
            if actions.iter().all(|(_, known)| known.name != action.name) {
                actions.push((Some(view), action));
            }
        }
    }
    let choices = actions.iter().map(|(elsewhere, action)| {
        let about = elsewhere
            .map_or(action.help.to_owned(), |it| format!("on {}: {}", it.name, action.help));
        [action.name.to_owned(), about, keys_of(app, action)]
    });
    let choices = choices.collect();
    dialog::pick(app, "Command", choices, move |app, at| match actions[at] {
        (None, action) => app.act(action),
        (Some(view), action) => {
            app.say(format!("press {} to {}", app.keymap.press(action.name), action.help));
            app.show(view)
        }
    });
    Ok(())
}

fn help(app: &mut App) -> Result<()> {
    let line = |action: &Action| {
        let keys = Some(keys_of(app, action)).filter(|keys| !keys.is_empty());
        format!("  {}  {}\n", fit(&keys.unwrap_or(format!(":{}", action.name)), 14), action.help)
    };
    let own: String = app.view().actions.iter().copied().flatten().map(line).collect();
    let text = format!(
        "{}\n{own}\nEverywhere\n{}",
        app.view().name,
        ACTIONS.iter().map(line).collect::<String>()
    );
    dialog::read(app, "Keys", text);
    Ok(())
}

fn quit(app: &mut App) -> Result<()> {
    let what = if plan::is_running(app) {
        "A plan is being applied. Quitting stops it after the current step, and it can be resumed later."
    } else if super::exec::is_running(app) {
        "A command is running. Quitting ends it on the nodes."
    } else {
        return emit(app, Effect::Quit);
    };
    let text = format!("{what}\nType yes to quit.");
    dialog::confirm(app, "Quit?", text, "yes".to_owned(), |app| emit(app, Effect::Quit));
    Ok(())
}
