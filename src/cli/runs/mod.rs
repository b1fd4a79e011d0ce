//! `kilter apply`, `resume`, `undo`, `log` and `playbook`.

mod json;
mod log;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use tokio::sync::watch;

use super::{Context, Status, output};
use crate::apply::{self, Preview, Progress, journal};
use crate::engine::runs::find_journal;
use crate::engine::settings::{self, Settings};
use crate::engine::{Engine, Nodes, Options};
use crate::model::diagnostic::did_you_mean;
use crate::model::text::count;
use crate::model::{NodeName, nodeset};
use crate::plan::Plan;
use crate::plan::changes::{Direction, labelled};
pub use json::preview_json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Preview a plan, confirm, and carry it out: a canary first, then waves
    #[command(after_help = "Examples:\n  kilter apply plan.json\n  \
        kilter apply plan.json -x cn017 --skip 2 --dry-run")]
    Apply {
        /// A plan, as written by `kilter fix -o`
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
        choice: Choice,
    },
}

#[derive(clap::Args)]
pub struct OfRun {
    /// The run's name or its beginning, as `kilter log` shows it; or `last`
    run: String,
    #[command(flatten)]
    how: How,
}

#[derive(clap::Args)]
pub struct How {
    /// Show the preview, and stop there
    #[arg(long)]
    pub dry_run: bool,
    /// Confirm, a second time, draining more of a partition than the set share
    #[arg(long)]
    large_drain: bool,
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
pub struct Choice {
    /// Leave out a change, by its number in the preview or by its key
    #[arg(long, value_name = "CHANGE", value_delimiter = ',')]
    skip: Vec<String>,
    /// Nodes in a wave [default: a tenth of them, from 4 to 64]
    #[arg(long, value_name = "N")]
    wave: Option<NonZeroUsize>,
}

impl Choice {
    fn narrow(&self, mut preview: Preview) -> Result<Preview> {
        for name in &self.skip {
            let changes = preview.changes();
            let named = |&at: &usize| changes[at].subject == *name || name.parse() == Ok(at + 1);
            let named: Vec<_> = (0..changes.len()).filter(named).collect();
            if named.is_empty() {
                let hint = did_you_mean(name, changes.iter().map(|change| &*change.subject));
                let hint = hint.unwrap_or("--dry-run lists the changes".to_owned());
                bail!("there is no change {name:?} to skip; {hint}");
            }
            named.into_iter().for_each(|at| preview.skip(at, true));
        }
        if let Some(size) = self.wave {
            preview.set_wave_size(size);
        }
        Ok(preview)
    }
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Apply { plan, how } => {
                let plan = Plan::read(&plan)?;
                let engine = engine_for(cx, &plan.nodes())?;
                carry_out(cx, &engine, engine.preview(plan)?, &how).await
            }
            Self::Resume(of) => of.carry_out(cx, Engine::preview_resume).await,
            Self::Undo(of) => of.carry_out(cx, Engine::preview_undo).await,
            Self::Log(arguments) => arguments.run(cx),
            Self::Playbook { plan, output: file, choice } => {
                let plan = Plan::read(&plan)?;
                let engine = engine_for(cx, &plan.nodes())?;
                let preview = choice.narrow(engine.preview(plan)?)?;
                let yaml = engine.playbook(&preview)?;
                match file {
                    Some(file) => std::fs::write(&file, yaml)
                        .with_context(|| format!("cannot write {}", file.display()))?,
                    None if cx.global.json => {
                        output::json(&serde_json::json!({ "playbook": yaml }))?
                    }
                    None => output::raw(|out| out.write_all(yaml.as_bytes()))?,
                }
                Ok(Status::Well)
            }
        }
    }
}

impl OfRun {
    async fn carry_out(
        &self,
        cx: &Context,
        see: fn(&Engine, apply::Run) -> Preview,
    ) -> Result<Status> {
        let options = cx.global.resolve()?;
        let run = journal::read(&find_journal(&options.state, is_demo(&options), &self.run)?)?;
        ensure!(!run.running, journal::JournalError::Busy(run.id));
        let engine = engine_for(cx, &run.plan.nodes())?;
        carry_out(cx, &engine, see(&engine, run), &self.how).await
    }
}

fn is_demo(options: &Options) -> bool {
    matches!(options.nodes, Nodes::Demo(_))
}

/// The engine on the nodes that -w or -i choose, or else on these.
fn engine_for(cx: &Context, nodes: &[NodeName]) -> Result<Arc<Engine>> {
    let mut options = cx.global.resolve()?;
    let configured = Settings::read(&settings::config_folder()?)?.inventory;
    let unchosen = options.take.is_empty() && options.settings.inventory == configured;
    if unchosen && matches!(options.nodes, Nodes::Ssh) {
        // An engine needs a node even when there is nothing to do; it contacts none.
        options.take = vec![if nodes.is_empty() { "none".into() } else { nodeset::fold(nodes) }];
    }
    cx.engine_with(&options)
}

pub async fn carry_out(
    cx: &Context,
    engine: &Engine,
    preview: Preview,
    how: &How,
) -> Result<Status> {
    if !how.dry_run {
        engine.permit()?;
    }
    let mut preview = how.choice.narrow(preview)?;
    if how.dry_run {
        match cx.global.json {
            true => output::json(&preview_json(&preview))?,
            false => output::print(&preview)?,
        }
        return engine.admit(&preview).await.map(|()| Status::Well);
    }
    engine.admit(&preview).await?;
    let fresh = preview.run().sittings.is_empty();
    ensure!(
        !preview.misses_all(),
        "the plan is for {}, of which none was chosen; check -w, -x and -i",
        nodeset::fold(preview.left_out())
    );
    // Whoever is asked must see the preview, wherever standard output goes.
    output::note(&preview);
    let idle = preview.steps().next().is_none();
    if !idle {
        let (number, noun) = preview.confirmation();
        let large = engine.large_drains(&preview).await?.join(", and ");
        let question = format!(
            "\n{}, {} {}? Type the number of {noun}s to go ahead:",
            preview.verb(),
            if noun == "node" { "changing" } else { "making" },
            count(number, noun)
        );
        cx.confirm(&question, &number.to_string()).await?;
        if !large.is_empty() && !how.large_drain {
            ensure!(
                !cx.global.yes,
                "nothing was changed: {large}; add --large-drain if you mean it"
            );
            cx.confirm(&format!("{large}. Type drain to go ahead:"), "drain").await?;
        }
        if how.large_drain || !large.is_empty() {
            preview.confirm_large_drain();
        }
        output::note(format!(
            "\njournal   {}",
            journal::path(&engine.state, &preview.run().id).display()
        ));
    }
    let progress = watch::Sender::new(Progress::default());
    let doing = "Ctrl-C stops after the current step";
    let result =
        cx.waiting(doing, async |control| engine.apply(&preview, control, &progress).await);
    let result = result.await.map_err(|error| match &*progress.borrow().run {
        "" => error,
        run => error.context(format!("run {run} was cut short, so resume or undo it")),
    })?;
    let shown = match cx.global.json {
        true => output::json(&json::result(&result, fresh && idle)),
        false if idle && result.is_well() => Ok(()),
        false => output::print(report(cx, &preview, &result)?),
    };
    // A script that stops reading must still learn from the status that a step failed.
    match shown {
        Err(error) if !error.is::<output::ReaderLeft>() => Err(error),
        _ => Ok(Status::look_if(!result.is_well())),
    }
}

fn report(cx: &Context, preview: &Preview, result: &Progress) -> Result<String> {
    let Progress { run, stopped, .. } = result;
    let undo = preview.direction() == Direction::Undo;
    let ending = stopped.as_ref().map_or("finished".to_owned(), |why| format!("stopped {why}"));
    let what = if undo { "The undo of run" } else { "Run" };
    let mut text = format!("{what} {run} {ending}: {}\n", result.tally());
    for ((status, detail), nodes) in result.folded() {
        let who =
            if nodes.is_empty() { "Slurm's controller".to_owned() } else { nodeset::fold(nodes) };
        text += &format!("{:10}{who}\n", status.word());
        if !detail.is_empty() {
            text.extend(labelled("", 10, detail).map(|line| line + "\n"));
        }
    }
    let options = same_cluster(&cx.global.resolve()?);
    if !result.is_well() {
        text += &format!(
            "\nTo try the rest again (-x leaves a node out):\n  kilter resume {run}{options}"
        );
    }
    if !undo && preview.steps().any(|step| !step.only_measures()) {
        text += &format!("\nTo take it back:\n  kilter undo {run}{options}");
    }
    Ok(text)
}

/// The options that lead a later command to this cluster and its journals.
fn same_cluster(options: &Options) -> String {
    let mut words = match options.nodes {
        Nodes::Demo(size) => format!(" --demo={size}"),
        Nodes::Local => " --local".to_owned(),
        _ => String::new(),
    };
    let usual = settings::default_state_folder().is_ok_and(|usual| usual == options.state);
    let paths = [
        ("-i", options.settings.inventory.as_ref()),
        ("-F", options.settings.ssh_config.as_ref()),
        ("--rules", options.settings.rules.as_ref()),
        ("--state", Some(&options.state).filter(|_| !usual)),
    ];
    for (flag, path) in paths {
        if let Some(Ok(path)) = path.and_then(|path| path.to_str()).map(shlex::try_quote) {
            words += &format!(" {flag} {path}");
        }
    }
    words
}
