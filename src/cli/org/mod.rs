//! `kilter org`.

mod edit;
mod show;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::{Context, Status, output};
use crate::cluster::Nodes;
use crate::model::TextFile;
use crate::ops;
use crate::ops::org::{OrgFile, OrgPlan, import_file};
use crate::org::{self, Export, Organization, Pruning};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work with units that have several parents, and the limits that they inherit
    #[command(subcommand, after_help = "Example:\n  kilter org show --demo")]
    Org(Org),
}

#[derive(clap::Subcommand)]
pub enum Org {
    /// Show each unit's values, and where they come from
    #[command(after_help = "Examples:\n  kilter org show org.toml\n  \
        kilter org show --demo --unit biophysics")]
    Show {
        #[command(flatten)]
        file: Named,
        /// Only this unit; may be repeated
        #[arg(long = "unit", value_name = "UNIT")]
        units: Vec<String>,
        /// Only this property; may be repeated
        #[arg(long = "property", value_name = "NAME")]
        properties: Vec<String>,
    },
    /// Say why a unit has a value: its sources, their paths, the policy and the lines
    #[command(after_help = "Example:\n  kilter org explain biophysics cpus --demo")]
    Explain {
        unit: String,
        property: String,
        #[command(flatten)]
        file: Named,
    },
    /// Find mistakes, unsettled conflicts, and children promised more than their parent has
    #[command(after_help = "Example:\n  kilter org check org.toml")]
    Check(Named),
    /// Change a value, a policy or a parent, after a preview of every unit affected
    #[command(after_help = "Examples:\n  kilter org edit biology --set cpus=480 --dry-run\n  \
        kilter org edit biophysics --add --parents biology,physics --policy max_jobs=max\n  \
        kilter org edit --policy cpus=sum --file org.toml")]
    Edit(edit::EditArgs),
    /// Write an organization file from Slurm's accounts, a dump of them, or a spreadsheet
    #[command(after_help = "Examples:\n  kilter org import -o org.toml\n  \
        kilter org import units.csv -o org.toml")]
    Import {
        /// What `sacctmgr dump` wrote, or a CSV with the columns unit and parents and one for each
        /// property [default: Slurm]
        #[arg(value_name = "FILE")]
        from: Option<PathBuf>,
        /// A new file to write [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Plan the changes that give Slurm these accounts, users and limits; changes nothing
    #[command(after_help = "Examples:\n  kilter org plan org.toml -o plan.json\n  \
        kilter org plan org.toml --export split")]
    Plan {
        #[command(flatten)]
        file: Named,
        /// Where to write the plan, for `kilter apply`; a file that is there is replaced
        #[arg(short, long, value_name = "PLAN")]
        output: Option<PathBuf>,
        /// For units with several parents: hoist (one account above them) or split (one under
        /// each) [default: the file's]
        #[arg(long, value_name = "HOW")]
        export: Option<Export>,
        /// Also delete the users and limits that the file does not give its accounts, and the
        /// accounts of the other export
        #[arg(long)]
        prune: bool,
        /// Also delete this account, which is not in the file, and its users; may be repeated
        #[arg(long, value_name = "ACCOUNT")]
        delete: Vec<String>,
    },
    /// Print the organization as a Graphviz graph
    #[command(
        after_help = "Example:\n  kilter org dot org.toml --property cpus | dot -Tsvg >org.svg"
    )]
    Dot {
        #[command(flatten)]
        file: Named,
        /// Show only this property; may be repeated
        #[arg(long = "property", value_name = "NAME")]
        properties: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct Named {
    /// The organization file [default: `org` in the settings]
    #[arg(value_name = "FILE")]
    path: Option<PathBuf>,
}

#[derive(Serialize)]
struct DotJson {
    dot: String,
}

#[derive(Serialize)]
struct ImportJson {
    toml: String,
}

/// Needs no nodes, unless they are the demo's.
async fn open(cx: &Context, named: Option<&Path>) -> Result<(OrgFile, Arc<Organization>)> {
    let options = cx.global.resolve()?;
    let file = match options.nodes {
        Nodes::Demo(_) => ops::org::file(&*cx.cluster()?, named)?,
        _ => named.or(options.settings.org.as_deref()).map(OrgFile::at),
    };
    let file = file.context(
        "no organization file was named. Name one, or set `org` in config.toml; \
         `kilter org import` writes one from Slurm's accounts, and --demo has an example",
    )?;
    let rules = options.rules()?;
    let org =
        cx.waiting("Resolving", async |control| file.read(None, &rules, control).await).await?;
    Ok((file, org))
}

impl Named {
    async fn read(&self, cx: &Context) -> Result<Arc<Organization>> {
        Ok(open(cx, self.path.as_deref()).await?.1)
    }
}

/// The positions of these names, or with none, all.
fn chosen(
    names: &[String],
    all: usize,
    find: impl Fn(&str) -> Result<usize, org::OrgError>,
) -> Result<Vec<usize>> {
    Ok(match names {
        [] => (0..all).collect(),
        _ => names.iter().map(|name| find(name)).collect::<Result<_, _>>()?,
    })
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Org(command) = self;
        match command {
            Org::Show { file, units, properties } => {
                let org = file.read(cx).await?;
                let units = chosen(&units, org.units.len(), |name| org.unit(name))?;
                let shown = chosen(&properties, org.properties.len(), |name| org.property(name))?;
                show::values(cx, &org, &units, &shown)
            }
            Org::Explain { unit, property, file } => {
                let org = file.read(cx).await?;
                show::explanation(cx, &org.explain(org.unit(&unit)?, org.property(&property)?))
            }
            Org::Check(file) => show::findings(cx, &file.read(cx).await?),
            Org::Edit(edits) => edits.run(cx).await,
            Org::Import { from, output } => import(cx, from.as_deref(), output.as_deref()).await,
            Org::Plan { file, output, export, prune, delete } => {
                let pruning = Pruning { unlisted: prune, accounts: delete };
                plan(cx, file.read(cx).await?, export, pruning, output.as_deref()).await
            }
            Org::Dot { file, properties } => {
                let org = file.read(cx).await?;
                let shown = chosen(&properties, org.properties.len(), |name| org.property(name))?;
                match cx.global.json {
                    true => output::json(&DotJson { dot: org.dot(&shown) })?,
                    false => output::print(org.dot(&shown))?,
                }
                Ok(Status::Well)
            }
        }
    }
}

async fn import(cx: &Context, from: Option<&Path>, to: Option<&Path>) -> Result<Status> {
    let org::Imported { text, warnings } = match from {
        Some(path) => import_file(&TextFile::read(path)?, &cx.global.resolve()?.rules()?)?,
        None => ops::org::import(&*cx.slurm_cluster()?).await?,
    };
    warnings.into_iter().for_each(|warning| output::note(format!("warning: {warning}")));
    if let Some(path) = to {
        let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write a new file {}", path.display()))?;
        output::note(format!("Wrote {0}. Next: kilter org check {0}", path.display()));
    }
    match to {
        _ if cx.global.json => output::json(&ImportJson { toml: text })?,
        None => output::print(text)?,
        Some(_) => {}
    }
    Ok(Status::Well)
}

async fn plan(
    cx: &Context,
    org: Arc<Organization>,
    export: Option<Export>,
    pruning: Pruning,
    to: Option<&Path>,
) -> Result<Status> {
    let (cluster, export) = (cx.slurm_cluster()?, export.unwrap_or(org.export));
    let OrgPlan { plan, is_incomplete } =
        ops::org::plan(&cluster, org.clone(), export, pruning).await?;
    to.map(|path| plan.save(path)).transpose()?;
    let (is_empty, is_for_slurm) = (plan.steps.is_empty(), plan.controller.is_some());
    let (has_advice, preview) = (!plan.advice.is_empty(), ops::runs::preview(&cluster, plan)?);
    match is_empty && !has_advice && !cx.global.json {
        true => output::print("Slurm agrees. The plan is empty.")?,
        false => super::runs::show(cx, &preview)?,
    }
    if export != org.export {
        let name = export.name();
        output::note(format!(
            "warning: `place`, the console and later plans follow the file, which says {}; \
             `kilter org edit --export {name}` changes that",
            org.export.name()
        ));
    }
    match to {
        _ if is_empty => {}
        _ if !is_for_slurm => {
            output::note("warning: there is no Slurm here, so this is only a preview")
        }
        Some(path) => {
            output::note(format!("Nothing was changed. Next: kilter apply {}", path.display()))
        }
        None => output::note("Nothing was changed. -o PLAN writes this for `kilter apply`."),
    }
    Ok(Status::look_if(!is_empty || is_incomplete))
}
