//! What every command that changes something does with its plan: preview, confirm, apply, report.

use super::json::{self, preview_json};
use crate::apply::Confirmation;
use crate::apply::StepStatus::Unknown;
use crate::apply::{Preview, RunProgress, journal};
use crate::cli::{Context, Status, output, proposals};
use crate::cluster::settings;
use crate::cluster::{Cluster, Nodes, Options};
use crate::model::diagnostic::did_you_mean;
use crate::model::nodeset;
use crate::model::text::count;
use crate::ops;
use crate::ops::runs::Attempt;
use crate::plan::changes::{Direction, labelled, quoted};
use crate::plan::{Plan, Step};
use anyhow::{Result, bail, ensure};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use tokio::sync::watch;

#[derive(clap::Args)]
pub struct WriteOrApply {
    /// Write the plan here and change nothing
    #[arg(short, long, value_name = "PLAN")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub how: How,
}

#[derive(clap::Args)]
pub struct How {
    /// Show the preview, and stop there
    #[arg(long)]
    pub dry_run: bool,
    /// Put it before a second admin with this note, and change nothing
    #[arg(long, value_name = "NOTE", conflicts_with = "dry_run")]
    propose: Option<String>,
    /// Confirm, a second time, draining more of a partition than the set share
    #[arg(long)]
    large_drain: bool,
    #[command(flatten)]
    choice: StepChoice,
}

#[derive(clap::Args)]
pub struct StepChoice {
    /// Leave out a change, by its number in the preview or by its key
    #[arg(long, value_name = "CHANGE", value_delimiter = ',')]
    skip: Vec<String>,
    /// Nodes in a wave [default: a tenth of them, from 4 to 64]
    #[arg(long, value_name = "N")]
    wave: Option<NonZeroUsize>,
}

impl StepChoice {
    pub fn narrow(&self, mut preview: Preview) -> Result<Preview> {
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

impl WriteOrApply {
    pub async fn run(&self, cx: &Context, cluster: &Cluster, plan: Plan) -> Result<Status> {
        let preview = ops::runs::preview(cluster, plan)?;
        let Some(file) = &self.output else {
            return carry_out(cx, cluster, preview, &self.how).await;
        };
        ensure!(self.how.propose.is_none(), "give either -o or --propose");
        preview.plan().save(file)?;
        show(cx, &preview).map(|()| Status::Well)
    }
}

pub fn show(cx: &Context, preview: &Preview) -> Result<()> {
    if cx.global.json { output::json(&preview_json(preview)) } else { output::print(preview) }
}

pub async fn carry_out(
    cx: &Context,
    cluster: &Cluster,
    preview: Preview,
    how: &How,
) -> Result<Status> {
    if let Some(note) = &how.propose {
        return proposals::propose(cx, cluster, &how.choice.narrow(preview)?, note).await;
    }
    let fresh = preview.run().passes.is_empty();
    let steps = &preview.plan().steps;
    let measures = !steps.is_empty() && steps.iter().all(Step::only_measures);
    if !how.dry_run {
        if fresh && !measures {
            Attempt::on(cluster).note();
        }
        cluster.permit()?;
    }
    let mut preview = how.choice.narrow(preview)?;
    let admitted = ops::runs::look_ahead(cluster, &mut preview).await;
    if how.dry_run {
        show(cx, &preview)?;
        return admitted.map(|()| Status::Well);
    }
    admitted?;
    ensure!(
        !preview.misses_all(),
        "the plan is for {}, of which none was chosen; check -w, -x and -i",
        nodeset::fold(preview.left_out())
    );
    // Whoever is asked must see the preview, wherever standard output goes.
    output::note(&preview);
    if !preview.unreachable.is_empty() && preview.direction() == Direction::Apply {
        output::note(format!(
            "\nTo go without the nodes that do not answer, add{}",
            without_silent(&preview)
        ));
    }
    let idle = preview.is_idle();
    if !idle {
        let Confirmation { number, noun } = preview.confirmation();
        let large = ops::slurm::large_drains(cluster, &preview).await?.join(", and ");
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
            journal::path(preview.run().state(&cluster.state), &preview.run().id).display()
        ));
    }
    let progress = watch::Sender::new(RunProgress::default());
    let doing = "Ctrl-C stops after the current step";
    let result = cx.waiting(doing, async |control| {
        ops::runs::apply(cluster, &preview, control, &progress).await
    });
    let result = result.await.map_err(|error| match &*progress.borrow().run {
        "" => error,
        run => error.context(format!("run {run} was cut short, so resume or undo it")),
    })?;
    match cx.global.json {
        true => output::json(&json::result(&result, &preview, fresh && idle))?,
        false if idle && result.is_well() => {}
        false => output::print(report(cx, &preview, &result)?)?,
    }
    Ok(Status::look_if(!result.is_well()))
}

fn report(cx: &Context, preview: &Preview, result: &RunProgress) -> Result<String> {
    let RunProgress { run, stopped, .. } = result;
    let undo = preview.direction() == Direction::Undo;
    let ending = stopped.as_ref().map_or("finished".to_owned(), |why| format!("stopped {why}"));
    let what = if undo { "The undo of run" } else { "Run" };
    let tally = if result.targets.is_empty() { "nothing to change".into() } else { result.tally() };
    let mut text = format!("{what} {run} {ending}: {tally}\n");
    for ((status, detail), nodes) in result.folded() {
        let who =
            if nodes.is_empty() { "Slurm's controller".to_owned() } else { nodeset::fold(nodes) };
        text += &format!("{:10}{who}\n", status.word());
        if !detail.is_empty() {
            text.extend(labelled("", 10, detail).map(|line| line + "\n"));
        }
    }
    for warning in result.lock_warning().iter() {
        text.extend(labelled("locked", 10, warning).map(|line| line + "\n"));
    }
    let options = same_cluster(&cx.global.resolve()?);
    if result.can_go_on() {
        text += &format!(
            "\nTo try the rest again (-x leaves a node out):\n  kilter resume {run}{options}"
        );
        if !undo && !preview.unreachable.is_empty() {
            text += &without_silent(preview);
        }
    }
    if !undo && result.targets.iter().any(|it| !it.changed.is_empty() || it.status == Unknown) {
        text += &format!("\nTo take it back:\n  kilter undo {run}{options}");
    }
    Ok(text)
}

/// The option that leaves out the nodes that did not answer.
fn without_silent(preview: &Preview) -> String {
    format!(" -x {}", quoted(&nodeset::fold(preview.unreachable.keys())))
}

/// The options that lead a later command to this cluster and its journals.
pub fn same_cluster(options: &Options) -> String {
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
