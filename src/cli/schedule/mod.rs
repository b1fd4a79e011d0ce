//! `kilter schedule`.

mod json;
mod show;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::runs::preview_json;
use super::{Context, Status, output};
use crate::cluster::Cluster;
use crate::model::text::number_up_to;
use crate::ops;
use crate::ops::schedule::{self, Fitting};
use crate::ops::snakemake::Snakefile;
use crate::resources::Preference;
use crate::schedule::chart::Chart;
use crate::schedule::follow::WorkflowProgress;
use crate::schedule::{Algorithm, SolveRequest, Workflow};
use json::ScheduleJson;
use show::{print_placements, show_comparison, show_run};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Plan a workflow across unlike machines, hand it to Slurm, and follow it
    #[command(
        after_help = "Examples:\n  kilter schedule hosts/workflow.toml --demo --svg gantt.svg\n  \
        kilter schedule flow.toml --algorithm bga --pick 2\n  \
        kilter schedule flow.toml -w 'cn[001-016]' -o plan.json && kilter apply plan.json\n  \
        kilter schedule flow.toml --follow\n  kilter schedule flow.toml --replan -o rest.json"
    )]
    Schedule(Box<Arguments>),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The workflow: Kilter's TOML or JSON, a Snakefile, WfFormat or DOT
    file: PathBuf,
    /// How to schedule
    #[arg(long, value_name = "NAME", default_value = "search", ignore_case = true, value_parser = algorithms())]
    algorithm: Algorithm,
    /// Run every algorithm that suits the workflow, and show them side by side
    #[arg(long, conflicts_with_all = ["algorithm", "pick", "svg", "output"])]
    compare: bool,
    /// Candidates that a search may try [default: about a CPU-second's worth]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32))]
    iterations: Option<u32>,
    /// End a search after this long; its answer then depends on this machine's speed
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| number_up_to(text, 1e6))]
    time_limit: Option<f64>,
    /// For heft, dls, ldbs and rdls: the makespans that a failure costs [default: 0; rdls: 10]
    #[arg(long, value_name = "K", value_parser = |text: &str| number_up_to(text, schedule::MOST_CAUTION))]
    caution: Option<f64>,
    /// For stochastic: minimise this quantile of the makespan, such as 0.95, not its mean
    #[arg(long, value_name = "Q", value_parser = |text: &str| number_up_to(text, 1.0))]
    quantile: Option<f64>,
    /// For bdls and bga: take this point of the front, where 1 is the fastest
    #[arg(long, value_name = "N")]
    pick: Option<usize>,
    /// Offer it the best N of the fleet's nodes [default: 32; with -w and no --prefer, all]
    #[arg(long, value_name = "N")]
    machines: Option<std::num::NonZeroUsize>,
    /// Judge the best nodes by this, as `kilter select` does: flops=0.7,io=0.3
    #[arg(long, value_name = "PREFERENCE")]
    prefer: Option<Preference>,
    /// Take tasks' times from the file, not from earlier runs
    #[arg(long)]
    no_learn: bool,
    /// Write the Gantt chart here
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Write the plan that submits it to Slurm; nothing runs until `kilter apply`
    #[arg(short, long, value_name = "PLAN")]
    output: Option<PathBuf>,
    /// Whose jobs they are, in place of the workflow's own `user`
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The account that is charged, in place of the workflow's own
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Show how its run stands against the plan
    #[arg(long, group = "running", conflicts_with_all = ["algorithm", "compare", "output"])]
    follow: bool,
    /// Schedule what its run has neither finished nor started
    #[arg(long, group = "running")]
    replan: bool,
    /// The run to follow or replan [default: the workflow's latest]
    #[arg(long, value_name = "RUN", requires = "running")]
    run: Option<String>,
}

fn algorithms() -> impl TypedValueParser<Value = Algorithm> {
    let names = Algorithm::ALL.map(|(_, name, help)| PossibleValue::new(name).help(help));
    PossibleValuesParser::new(names).map(|typed| {
        let named = Algorithm::ALL.into_iter().find(|it| it.1.eq_ignore_ascii_case(&typed));
        named.map(|it| it.0).unwrap_or_default()
    })
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Schedule(arguments) = self;
        arguments.run(cx).await
    }
}

impl Arguments {
    async fn run(&self, cx: &Context) -> Result<Status> {
        let request = self.request(cx)?;
        let mut workflow = match Snakefile::named_by(&self.file)? {
            None => schedule::read(&self.file)?,
            Some(snakefile) if self.follow => snakefile.without_tasks(),
            Some(snakefile) => {
                let (cluster, user) = (cx.cluster_or_slurms()?, self.user.as_deref());
                let read = async |control: &_| snakefile.read(&cluster, user, control).await;
                cx.waiting("asking Snakemake", read).await?
            }
        };
        workflow.owner.user = self.user.clone().or(workflow.owner.user);
        workflow.owner.account = self.account.clone().or(workflow.owner.account);
        let following = match self.follow || self.replan {
            true => Some(self.find_run(cx, &workflow).await?),
            false => None,
        };
        if let Some(following) = following.as_ref().filter(|_| self.follow) {
            self.draw(|| following.chart(&workflow.name))?;
            return show_run(cx, following);
        }
        let machines = self.find_machines(cx, &mut workflow).await?;
        let rest = following.map(|following| following.rest(&workflow)).transpose()?;
        let workflow = Arc::new(rest.as_ref().map_or(workflow, |rest| rest.workflow.clone()));
        let limit = self.time_limit.map(Duration::from_secs_f64);
        if self.compare {
            let compare =
                async |control: &_| schedule::compare(workflow, request, limit, control).await;
            return show_comparison(cx, &cx.waiting("comparing", compare).await?);
        }

        let solve = async |control: &_| schedule::solve(workflow, request, limit, control).await;
        let mut outcome = cx.waiting("scheduling", solve).await?;
        if let Some(pick) = self.pick {
            let points = outcome.front.len();
            ensure!((1..=points).contains(&pick), "--pick is from 1 to {points} for this front");
            outcome.chosen = pick - 1;
        }
        self.draw(|| outcome.chart())?;
        let summary = [outcome.summary(), Vec::from_iter(machines)].concat().join("\n");

        let mut preview = None;
        if let Some(path) = &self.output {
            let cluster = cx.slurm_cluster()?;
            let shown = preview.insert(ops::runs::preview(
                &cluster,
                ops::workflow::plan(&cluster, &outcome, rest.as_ref()).await?,
            )?);
            shown.plan().save(path)?;
        }
        match &preview {
            _ if cx.global.json => {
                output::json(&ScheduleJson::new(&outcome, preview.as_ref().map(preview_json)))?
            }
            Some(preview) => output::print(format!("{summary}\n\n{preview}"))?,
            None => {
                print_placements(&outcome)?;
                output::print(format!("\n{summary}"))?;
            }
        }
        let refuses = outcome.service.as_ref().is_some_and(|service| !service.refused.is_empty());
        Ok(Status::look_if(refuses || !outcome.unmet().is_empty()))
    }

    fn request(&self, cx: &Context) -> Result<SolveRequest> {
        let Self { algorithm, caution, quantile, compare, .. } = *self;
        ensure!(
            compare || caution.is_none() || algorithm.takes_caution(),
            "--caution is for heft, dls, ldbs and rdls; choose one with --algorithm"
        );
        ensure!(
            compare || quantile.is_none() || algorithm == Algorithm::Stochastic,
            "--quantile needs --algorithm stochastic"
        );
        let iterations = self.iterations.map(|iterations| iterations as usize);
        Ok(SolveRequest { algorithm, seed: cx.global.seed(), iterations, caution, quantile })
    }

    async fn find_run(&self, cx: &Context, workflow: &Workflow) -> Result<WorkflowProgress> {
        let found =
            ops::workflow::follow(&*cx.slurm_cluster()?, workflow, self.run.as_deref()).await?;
        found.with_context(|| {
            format!(
                "this cluster has no such run of workflow {}; `kilter log` lists its runs",
                workflow.name
            )
        })
    }

    /// Takes the fleet's machines if the file has none of its own, and then says so.
    async fn find_machines(&self, cx: &Context, workflow: &mut Workflow) -> Result<Option<String>> {
        let mut options = cx.global.resolve()?;
        let (most, prefer) = (self.machines.map(usize::from), self.prefer.as_ref());
        let has_fleet = options.names_nodes() || options.settings.slurm.is_local();
        if !has_fleet {
            ensure!(
                !workflow.machines.is_empty(),
                "{} has no machines; add [[machines]], or name nodes with -w, -i or --demo",
                self.file.display()
            );
            schedule::refuse_choice(most, prefer)?;
            if options.is_narrowed() {
                options.take = workflow.machines.iter().map(|it| it.name.clone()).collect();
                schedule::keep_chosen_machines(&*Cluster::open(&options)?, workflow)?;
            }
            let past =
                "machines  those it once ran on, at speed 1; name others with -w, -i or --demo";
            return Ok(workflow.machines_are_past.then(|| past.to_owned()));
        }
        let takes_all = workflow.needs_machines() && !options.take.is_empty() && prefer.is_none();
        let cluster = match cx.slurm_cluster() {
            Err(error) if !workflow.needs_machines() && !options.is_narrowed() => {
                return schedule::refuse_choice(most, prefer)
                    .map(|()| Some(schedule::unasked(&error)));
            }
            cluster => cluster?,
        };
        let most = most.or(takes_all.then_some(usize::MAX));
        let fitting = Fitting { most, prefer, learns: !self.no_learn };
        let fit = async |control: &_| {
            ops::schedule::fit_machines(&cluster, workflow, fitting, control).await
        };
        cx.waiting("reading the fleet", fit).await
    }

    fn draw(&self, chart: impl FnOnce() -> Chart) -> Result<()> {
        let Some(path) = &self.svg else { return Ok(()) };
        crate::model::file::replace(path, 0o666, chart().svg().as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
