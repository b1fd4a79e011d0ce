//! `kilter apply`, `resume`, `undo`, `log` and `playbook`.

mod carry_out;
mod json;
mod log;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};

use super::{Context, Status, output};
use crate::apply::journal;
use crate::cluster::settings::{self, Settings};
use crate::cluster::{Cluster, Nodes};
use crate::model::{NodeName, nodeset};
use crate::ops;
use crate::ops::proposals::Proposals;
use crate::ops::runs::{Attempt, find_journal, find_last, is_last};
use crate::plan::Plan;
use crate::plan::changes::Direction;
use carry_out::{How, carry_out};
pub use carry_out::{StepChoice, WriteOrApply, same_cluster, show};
pub use json::{PreviewJson, preview_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Preview a plan, confirm, and carry it out: a canary first, then waves
    #[command(after_help = "Examples:\n  kilter apply plan.json\n  \
        kilter apply plan.json -x cn017 --skip 2 --dry-run")]
    Apply {
        /// A plan, as written by `kilter fix -o`; or a proposal's id
        plan: PathBuf,
        #[command(flatten)]
        how: How,
    },
    /// Finish a run, or its undo, rereading each node before acting
    #[command(after_help = "Example:\n  kilter resume 1b2c3d4e -x cn017")]
    Resume(OfRun),
    /// Take back what a run wrote, unless it has been changed since
    #[command(after_help = "Examples:\n  kilter undo last\n  kilter undo 1b2c3d4e -w cn017")]
    Undo(OfRun),
    /// Show who changed what, and when
    #[command(after_help = "Examples:\n  kilter log\n  kilter log -w cn017\n  kilter log 1b2c3d4e")]
    Log(log::Arguments),
    /// Export a plan as an Ansible playbook
    #[command(after_help = "Example:\n  kilter playbook plan.json -o fix.yml")]
    Playbook {
        /// A plan, as written by `kilter fix -o`
        plan: PathBuf,
        /// Write it here, not to standard output
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        choice: StepChoice,
    },
}

#[derive(clap::Args)]
pub struct OfRun {
    /// The run's name or its beginning, as `kilter log` shows it; or `last`, your own latest
    run: String,
    #[command(flatten)]
    how: How,
}

/// Where the playbook was written, or else its text.
#[derive(serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum PlaybookJson<'a> {
    File(&'a str),
    Playbook(&'a str),
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Apply { plan, how } => {
                if !how.dry_run {
                    Attempt::anywhere(&cx.global.resolve()?).note();
                }
                let plan = file_or_proposal(cx, &plan)?;
                let cluster = cluster_of_plan(cx, &plan)?;
                carry_out(cx, &cluster, ops::runs::preview(&cluster, plan)?, &how).await
            }
            Self::Resume(of) => of.carry_out(cx, Direction::Apply).await,
            Self::Undo(of) => of.carry_out(cx, Direction::Undo).await,
            Self::Log(arguments) => arguments.run(cx),
            Self::Playbook { plan, output: file, choice } => {
                let plan = Plan::read(&plan)?;
                let cluster = cluster_of_plan(cx, &plan)?;
                let preview = choice.narrow(ops::runs::preview(&cluster, plan)?)?;
                ops::proposals::require_approval(&cluster, &preview)?;
                let yaml = ops::runs::playbook(&cluster, &preview)?;
                match file {
                    Some(file) => {
                        // Like its plan, it may quote whole files of the nodes.
                        crate::model::file::replace(&file, 0o600, yaml.as_bytes())
                            .with_context(|| format!("cannot write {}", file.display()))?;
                        if cx.global.json {
                            output::json(&PlaybookJson::File(&file.to_string_lossy()))?;
                        }
                    }
                    None if cx.global.json => output::json(&PlaybookJson::Playbook(&yaml))?,
                    None => output::raw(|out| out.write_all(yaml.as_bytes()))?,
                }
                Ok(Status::Well)
            }
        }
    }
}

impl OfRun {
    /// Resumes the run or, going the other way, undoes it.
    async fn carry_out(&self, cx: &Context, direction: Direction) -> Result<Status> {
        let options = cx.global.resolve()?;
        let (journal, doubt) = match is_last(&self.run) {
            true => find_last(&options, direction).map(|last| (last.journal, last.doubt))?,
            false => (find_journal(&options, &self.run)?, None),
        };
        let run = journal::reopen(&journal.path)?;
        if let Some(doubt) = doubt {
            let doubt = format!("your last run is {} ({}), but {doubt}", run.id, run.plan.title);
            ensure!(!cx.global.yes, "nothing was changed: {doubt}; name the run that you mean");
            output::note(format!("warning: {doubt}"));
        }
        let cluster = cluster_of_plan(cx, &run.plan)?;
        let preview = match direction {
            Direction::Apply => ops::runs::preview_resume(&cluster, run, &[]).await?,
            Direction::Undo => ops::runs::preview_undo(&cluster, run),
        };
        carry_out(cx, &cluster, preview, &self.how).await
    }
}

/// The commands that can change a node or Slurm. The others at most write a plan.
const CHANGING: [&str; 7] = ["rollout", "apply", "resume", "undo", "drain", "undrain", "place"];

/// A command with --yes has failed, and a script may go on to `undo last`. This goes by the bare
/// words, since the failure may be that they could not be parsed.
pub fn note_failure() {
    let words: Vec<_> = std::env::args_os().map(|it| it.to_string_lossy().into_owned()).collect();
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    let is_retry = (has("undo") || has("resume")) && words.iter().any(|word| is_last(word));
    let cli = <super::Cli as clap::CommandFactory>::command();
    // With no command among the words, it may have been mistyped.
    let command = words.iter().skip(1).find(|word| cli.find_subcommand(word).is_some());
    let changes = command.is_none_or(|name| CHANGING.contains(&name.as_str()));
    if !has("--yes") || has("--dry-run") || is_retry || !changes {
        return;
    }
    let is_place = |&(at, word): &(usize, &String)| {
        at == 0
            || words[at - 1] == "--state"
            || word.starts_with("--state")
            || word.starts_with("--demo")
    };
    let place = words.iter().enumerate().filter(is_place).map(|(_, word)| word);
    let cli = <super::Cli as clap::Parser>::try_parse_from(place);
    if let Some(options) = cli.ok().and_then(|cli| cli.options.resolve().ok()) {
        Attempt::anywhere(&options).note();
    }
}

fn file_or_proposal(cx: &Context, name: &Path) -> Result<Plan> {
    let store = Proposals::in_state(&cx.global.resolve()?.state);
    let id = name.to_str().filter(|_| !name.exists());
    match id.map(|id| store.find(id)).transpose()?.flatten() {
        Some(proposal) => store.plan(&proposal),
        None => Ok(Plan::read(name)?),
    }
}

/// The cluster of the nodes that -w or -i choose, or else of the plan's.
pub fn cluster_of_plan(cx: &Context, plan: &Plan) -> Result<Arc<Cluster>> {
    let mut options = cx.global.resolve()?;
    // A plan for all of Slurm's hosts has its controller, which an inventory may not list.
    if plan.is_all_or_none() && options.take.is_empty() && matches!(options.nodes, Nodes::Ssh) {
        options.take = vec![nodeset::fold(&plan.nodes_and_settled())];
        return cx.cluster_with(&options);
    }
    cluster_for(cx, &plan.nodes())
}

/// The cluster of the nodes that -w or -i choose, or else on these.
fn cluster_for(cx: &Context, nodes: &[NodeName]) -> Result<Arc<Cluster>> {
    let mut options = cx.global.resolve()?;
    let configured = Settings::read(&settings::config_folder()?)?.inventory;
    let unchosen = options.take.is_empty() && options.settings.inventory == configured;
    if unchosen && matches!(options.nodes, Nodes::Ssh) {
        // A cluster needs a node even when there is nothing to do; it contacts none.
        options.take = vec![if nodes.is_empty() { "none".into() } else { nodeset::fold(nodes) }];
    }
    cx.cluster_with(&options)
}
