//! `kilter org edit`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::cli::{Context, Status, output};
use crate::cluster::compute;
use crate::org::{Edit, Export, OrgChange, assignment};

#[derive(clap::Args)]
pub struct EditArgs {
    /// The unit to change; without one, --policy and --export change the file's own
    unit: Option<String>,
    /// The organization file [default: `org` in the settings]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The unit is new
    #[arg(long)]
    add: bool,
    /// State a value, which descendants inherit
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// State a value that is not passed on
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set_local: Vec<(String, String)>,
    /// Take away a value, so that the unit inherits it
    #[arg(long, value_name = "NAME")]
    unset: Vec<String>,
    /// Choose a policy; NAME= takes it away
    #[arg(long, value_name = "NAME=POLICY", value_parser = assignment)]
    policy: Vec<(String, String)>,
    /// All its parents, in order; '' for none
    #[arg(long, value_name = "A,B")]
    parents: Option<String>,
    /// All its users; '' for none
    #[arg(long, value_name = "A,B")]
    users: Option<String>,
    /// How a unit with several parents goes into Slurm: hoist or split
    #[arg(long, value_name = "HOW")]
    export: Option<Export>,
    /// Show the preview, and stop there
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct EditJson<'a> {
    saved: bool,
    changes: Vec<ChangeJson<'a>>,
    new_findings: &'a [String],
    ended_findings: &'a [String],
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    unit: &'a str,
    property: &'a str,
    from: Option<&'a str>,
    to: Option<&'a str>,
}

impl EditArgs {
    fn list(&self) -> Vec<Edit> {
        let state =
            |local| move |(property, value)| Edit::State { property, value, local: Some(local) };
        let policy = |(property, name): (String, String)| Edit::Policy {
            property,
            policy: Some(name).filter(|name| !name.is_empty()),
        };
        let mut edits = Vec::from_iter(self.add.then_some(Edit::Add));
        edits.extend(self.parents.as_deref().map(Edit::parents));
        edits.extend(self.users.as_deref().map(Edit::users));
        edits.extend(self.unset.iter().cloned().map(|property| Edit::Unset { property }));
        edits.extend(self.set.iter().cloned().map(state(false)));
        edits.extend(self.set_local.iter().cloned().map(state(true)));
        edits.extend(self.policy.iter().cloned().map(policy));
        edits.extend(self.export.map(Edit::Export));
        edits
    }

    pub async fn run(self, cx: &Context) -> Result<Status> {
        let (edits, options) = (self.list(), cx.global.resolve()?);
        ensure!(
            !edits.is_empty(),
            "say what to change, as with --set cpus=400; --help lists the ways"
        );
        let ((file, org), rules) = (super::open(cx, self.file.as_deref()).await?, options.rules()?);
        let change = cx.waiting("Resolving", async |control| {
            let (unit, control) = (self.unit.clone(), control.clone());
            Ok(compute(move || OrgChange::new(org, unit.as_deref(), &edits, &rules, &control))
                .await??)
        });
        let change = change.await?;
        let saves = !self.dry_run && !change.is_empty();
        match cx.global.json {
            true if saves => output::note(&change),
            true => {}
            false => output::print(&change)?,
        }
        if saves {
            cx.confirm("\nSave this? Type yes to go ahead:", "yes").await?;
            file.save(&change, &options.settings)?;
            output::note("Saved. Slurm is unchanged; `kilter org plan` compares it with the file.");
        }
        if cx.global.json {
            let changes = change.effects.iter().map(|it| ChangeJson {
                unit: &it.unit,
                property: &it.property,
                from: it.from.as_deref(),
                to: it.to.as_deref(),
            });
            output::json(&EditJson {
                saved: saves,
                changes: changes.collect(),
                new_findings: &change.new_findings,
                ended_findings: &change.ended_findings,
            })?;
        }
        Ok(Status::look_if(!change.new_findings.is_empty()))
    }
}
