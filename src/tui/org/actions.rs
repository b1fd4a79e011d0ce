//! Finding one's way about an organization, and taking it elsewhere.

use anyhow::{Context, Result, ensure};

use super::{Open, State, load};
use crate::ops;
use crate::ops::org::OrgFile;
use crate::ops::org::OrgPlan;
use crate::org::Pruning;
use crate::tui::app::App;
use crate::tui::keys::{Action, action};
use crate::tui::{dialog, files, plan};

pub const ACTIONS: &[Action] = &[
    action("open", "enter", "explain", "explain each of the unit's values", |app| {
        let (org, unit) = app.org.current()?;
        let text = app.org.open()?.in_full(unit);
        dialog::read(app, org.name(unit), text);
        Ok(())
    }),
    action("filter", "/", "search", "search for a unit or a user", search),
    action("plan-accounts", "p", "plan", "plan Slurm's accounts from this; runs nothing", |app| {
        plan_accounts(app, false)
    }),
    action(
        "plan-prune",
        "",
        "",
        "the same, deleting the users and limits that the file lacks",
        |app| plan_accounts(app, true),
    ),
    action("fold", "space", "", "fold or unfold the unit; left and right do too", |app| {
        app.org.open().map(|open| open.tree.toggle(&open.org))
    }),
    action("fold-all", "z", "", "unfold everything, or fold it", |app| {
        app.org.open().map(|open| open.tree.toggle_all(&open.org))
    }),
    action("next-parent", "]", "", "go to the unit under its next parent", |app| {
        other_parent(app, true)
    }),
    action("previous-parent", "[", "", "go to the unit under its previous parent", |app| {
        other_parent(app, false)
    }),
    action("next-problem", "n", "", "go to the next finding", |app| problem(app, true)),
    action("previous-problem", "N", "", "go to the previous finding", |app| problem(app, false)),
    action("metric", "m", "", "show the next property in the outline", |app| {
        let open = app.org.open()?;
        let next =
            (open.metric().context("there are no properties")? + 1) % open.org.properties.len();
        open.metric = Some(open.org.properties[next].name.clone());
        Ok(())
    }),
    action("edit-source", "e", "", "open the unit in $EDITOR", edit_source),
    action("refresh", "r", "", "read the file, and ask Slurm, again", |app| {
        let expire = |cluster: std::sync::Arc<crate::cluster::Cluster>, _| async move {
            cluster.slurm.expire().await;
            Ok(())
        };
        app.start(super::READING, expire, |app, ()| load(app));
        Ok(())
    }),
    action("open-file", "o", "open", "open another organization file", open_file),
    action("import", "", "", "write an organization file from Slurm's accounts", |app| {
        app.start(
            "importing",
            |cluster, _| async move { ops::org::import(&cluster).await },
            |app, imported| {
                files::write_file(app, "org.toml", imported.text);
                Ok(())
            },
        );
        Ok(())
    }),
    action("write", "w", "", "write the organization as a Graphviz graph", |app| {
        let org = app.org.open()?.org.clone();
        files::write_with(app, "org.dot", move |path| {
            Ok(std::fs::write(path, org.dot(&Vec::from_iter(0..org.properties.len())))?)
        });
        Ok(())
    }),
];

fn search(app: &mut App) -> Result<()> {
    let sought = app.org.open()?.tree.sought.clone();
    let question = "Part of the name of a unit or a user, or nothing to show all.";
    dialog::ask(app, "Search", question, &sought, |app, typed| {
        app.org.open().map(|open| open.tree.seek(&open.org, typed))
    });
    Ok(())
}

fn other_parent(app: &mut App, forwards: bool) -> Result<()> {
    let open = app.org.open()?;
    open.tree.other_parent(&open.org, forwards).context("this unit has no other parent")
}

fn problem(app: &mut App, forwards: bool) -> Result<()> {
    let Open { org, findings, tree, .. } = app.org.open()?;
    let (here, units) = (tree.unit().unwrap_or(0), || findings.keys().copied());
    let unit = match forwards {
        true => units().find(|&unit| unit > here).or(units().next()),
        false => units().rfind(|&unit| unit < here).or(units().next_back()),
    };
    tree.reveal(org, unit.context("there are no findings")?, None);
    Ok(())
}

fn plan_accounts(app: &mut App, unlisted: bool) -> Result<()> {
    let (org, file) = (app.org.open()?.org.clone(), app.org.file()?);
    app.start(
        "planning",
        |cluster, control| async move {
            // The file may have changed since the screen read it.
            let org = file.read(Some(org), &cluster.models(), &control).await?;
            ops::org::plan(
                &cluster,
                org.clone(),
                org.export,
                Pruning { unlisted, accounts: vec![] },
            )
            .await
        },
        |app, OrgPlan { plan, .. }| {
            if plan.steps.is_empty() && plan.advice.is_empty() {
                app.say("Slurm agrees; there is nothing to plan");
                return Ok(());
            }
            plan::propose(app, plan)
        },
    );
    Ok(())
}

/// Also a file that cannot be read, since that is how it is mended.
fn edit_source(app: &mut App) -> Result<()> {
    let file = app.org.file()?;
    let place = match app.org.current() {
        Ok((org, unit)) => {
            ensure!(
                file.is_saved(&org),
                "the demo's file is built in until an edit here saves a copy"
            );
            org.place_of(unit)
        }
        Err(_) => format!("{}:1", file.path.display()),
    };
    files::edit(app, &place)?;
    load(app)
}

fn open_file(app: &mut App) -> Result<()> {
    files::choose(app, ("Open", "Which organization file?"), None, |app, path| {
        let file = OrgFile::at(&path.context("give a file's name")?);
        app.org = State { file: Some(file), ..State::default() };
        load(app)
    });
    Ok(())
}
