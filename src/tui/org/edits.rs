//! Changing a unit: a question or two, a preview of all that follows, and then the file.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::org::{Edit, Export, OrgChange, Organization, PropertyId, UnitId, assignment, policies};
use crate::tui::app::App;
use crate::tui::dialog;
use crate::tui::keys::{Action, action};
use crate::tui::paint::{Page, Row, prose};
use crate::tui::view::{Scroll, View};

const RESOLVING: &str = "resolving";

pub const ACTIONS: &[Action] = &[
    action(
        "set-value",
        "s",
        "set",
        "change one of the unit's values, or give it another",
        set_value,
    ),
    action(
        "set-policy",
        "c",
        "policy",
        "choose how a property settles here, or everywhere",
        set_policy,
    ),
    action("set-parents", "P", "parents", "change the unit's parents", |app| {
        let (org, unit) = app.org.current()?;
        let parents: Vec<_> = org.units[unit].parents.iter().map(|&it| org.name(it)).collect();
        ask(app, "Its parents, in order, with commas between.", &parents.join(", "), |it| {
            Ok(Edit::parents(it))
        })
    }),
    action("set-users", "u", "", "change the unit's users", |app| {
        let (org, unit) = app.org.current()?;
        ask(app, "Its users.", &org.units[unit].users.join(", "), |typed| Ok(Edit::users(typed)))
    }),
    action(
        "set-export",
        "x",
        "",
        "choose how a unit with several parents goes into Slurm",
        |app| {
            let (org, unit) = app.org.current()?;
            let about = [
                "one account above its parents, who are not charged",
                "an account under each parent, who is charged",
            ];
            let choices = Export::ALL
                .iter()
                .zip(about)
                .map(|(it, about)| [it.name(), about, ""].map(String::from));
            dialog::pick(app, "Export", choices.collect(), move |app, at| {
                preview(app, Some(org.name(unit)), vec![Edit::Export(Export::ALL[at])])
            });
            Ok(())
        },
    ),
    action("add-unit", "a", "", "add a unit under this one", |app| {
        let open = app.org.open()?;
        let parents = Vec::from_iter(open.tree.unit().map(|unit| open.org.name(unit).to_owned()));
        dialog::ask(app, "Add a unit", "What is its name?", "", move |app, name| {
            preview(app, Some(name), vec![Edit::Add, Edit::Parents(parents.clone())])
        });
        Ok(())
    }),
];

pub static PREVIEW: View = View {
    name: "Preview",
    actions: &[&[action(
        "save",
        "enter",
        "save",
        "save the change to the file; Slurm is not touched",
        save,
    )]],
    draw,
    steer: |app, step| app.org.pending.iter_mut().for_each(|pending| pending.scroll.steer(step)),
    age: |app| app.age_of(RESOLVING, "resolved"),
    ..View::BLANK
};

/// An edit whose preview is open.
pub struct UnsavedEdit {
    change: Arc<OrgChange>,
    /// The unit that it adds.
    added: Option<String>,
    text: String,
    /// The text as last wrapped, with its width. It may have a line for each of 100,000 units.
    wrapped: (usize, Vec<Row>),
    scroll: Scroll,
}

/// Asks one question about the unit at the cursor, and previews the edit that the answer means.
fn ask(
    app: &mut App,
    question: &str,
    typed: &str,
    edit: impl Fn(&str) -> Result<Edit> + Send + 'static,
) -> Result<()> {
    let (org, unit) = app.org.current()?;
    let name = org.units[unit].name.clone();
    dialog::ask(app, org.name(unit), question, typed, move |app, typed| {
        preview(app, Some(&name), vec![edit(typed)?])
    });
    Ok(())
}

/// One for each property.
fn choices(
    org: &Organization,
    unit: UnitId,
    note: impl Fn(PropertyId) -> String,
) -> Vec<[String; 3]> {
    let choice = |id: PropertyId| {
        let value = org.resolved(unit, id).map(|it| it.text()).unwrap_or_default();
        [org.properties[id].name.to_string(), value, note(id)]
    };
    (0..org.properties.len()).map(choice).collect()
}

fn set_value(app: &mut App) -> Result<()> {
    let (org, unit) = app.org.current()?;
    let mut choices = choices(&org, unit, |id| org.provenance(unit, id));
    choices.push(["new", "another property", "passed on"].map(String::from));
    choices.push(["local", "any property", "not passed on"].map(String::from));
    dialog::pick(app, &format!("Set in {}", org.name(unit)), choices, move |app, at| {
        let Some(known) = org.properties.get(at) else {
            let local = Some(at > org.properties.len());
            return ask(app, "A name, = and a value, as in max_wall=2d.", "", move |typed| {
                let (property, value) = assignment(typed).map_err(anyhow::Error::msg)?;
                Ok(Edit::State { property, value, local })
            });
        };
        let (property, now) = (known.name.to_string(), org.resolved(unit, at).map(|it| it.text()));
        let now = now.map(|value| format!("It is {value}: {}.\n", org.provenance(unit, at)));
        let question =
            format!("{}Its new {property}, or nothing to inherit it.", now.unwrap_or_default());
        ask(app, &question, "", move |typed| {
            let (property, value) = (property.clone(), typed.to_owned());
            Ok(if value.is_empty() {
                Edit::Unset { property }
            } else {
                Edit::State { property, value, local: None }
            })
        })
    });
    Ok(())
}

fn set_policy(app: &mut App) -> Result<()> {
    let (org, unit) = app.org.current()?;
    ensure!(!org.properties.is_empty(), "there are no properties yet");
    let choices = choices(&org, unit, |id| org.properties[id].policy_at(unit).to_owned());
    dialog::pick(app, "The policy for which property?", choices, move |app, at| {
        let (property, rules) = (org.properties[at].name.to_string(), &app.cluster.models());
        let fitting = policies(rules, Some(org.properties[at].kind)).into_iter();
        let mut choices: Vec<_> =
            fitting.map(|(name, about)| [name, about, ""].map(String::from)).collect();
        let names: Vec<_> = choices.iter().map(|[name, ..]| name.clone()).collect();
        choices.push(["none", "take the policy away", ""].map(String::from));
        dialog::pick(app, &format!("How does {property} settle?"), choices, move |app, at| {
            let (edit, name) =
                (Edit::Policy { property, policy: names.get(at).cloned() }, org.name(unit));
            let scopes =
                [["here", name, ""], ["everywhere", "in each unit with no policy of its own", ""]];
            let scopes = scopes.map(|scope| scope.map(String::from)).into();
            dialog::pick(app, "Where?", scopes, move |app, at| {
                preview(app, (at == 0).then(|| org.name(unit)), vec![edit])
            });
            Ok(())
        });
        Ok(())
    });
    Ok(())
}

fn preview(app: &mut App, unit: Option<&str>, edits: Vec<Edit>) -> Result<()> {
    let (org, unit) = (app.org.open()?.org.clone(), unit.map(str::to_owned));
    app.start_blocking(
        RESOLVING,
        move |cluster, control| {
            let change = OrgChange::new(org, unit.as_deref(), &edits, &cluster.models(), control)?;
            ensure!(!change.is_empty(), "the file says that already");
            let text = change.to_string();
            Ok(UnsavedEdit {
                change: change.into(),
                added: unit.filter(|_| edits.iter().any(|it| matches!(it, Edit::Add))),
                text,
                wrapped: (0, vec![]),
                scroll: Scroll::default(),
            })
        },
        |app, pending| {
            // An enter that was meant for another screen must not save it.
            ensure!(
                app.is_showing(&super::VIEW),
                "the edit was dropped, since its screen was left"
            );
            app.org.pending = Some(pending);
            app.show(&PREVIEW)
        },
    );
    Ok(())
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let Some(UnsavedEdit { change, text, wrapped, scroll, .. }) = &mut app.org.pending else {
        return;
    };
    let mut page = Page::new(area, buffer, &app.theme);
    if wrapped.0 != page.width() {
        *wrapped = (page.width(), prose(text, page.width(), &app.theme));
    }
    page.rule(&format!(
        "{}   not saved   {} drops it",
        change.headline(),
        app.keymap.press("back")
    ));
    page.scrolled(scroll, &wrapped.1);
}

fn save(app: &mut App) -> Result<()> {
    ensure!(!app.is("saving units"), "it is being saved");
    let change = app.org.pending.as_ref().context("there is nothing to save")?.change.clone();
    let file = app.org.file()?;
    app.start_blocking(
        "saving units",
        move |cluster, _| file.save(&change, &cluster.settings).map(|()| file.path),
        |app, path| {
            app.org.added = app.org.pending.take().and_then(|it| it.added);
            let plan = app.keymap.press("plan-accounts");
            app.say(format!("saved; {plan} plans it for Slurm; it is in {}", path.display()));
            if app.is_showing(&PREVIEW) { app.back().map(drop) } else { super::load(app) }
        },
    );
    Ok(())
}
