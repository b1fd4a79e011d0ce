//! `kilter schedule`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};

use super::runs::preview_json;
use super::{Context, Status, output, slurm};
use crate::engine::Nodes;
use crate::engine::schedule::{self, USUAL_MACHINES};
use crate::resources::Preference;
use crate::schedule::chart::Chart;
use crate::schedule::follow::Following;
use crate::schedule::{
    Algorithm, Outcome, RELIABILITY_MODEL, Request, Solution, Workflow, duration,
};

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
    /// The workflow: Kilter's TOML or JSON, or WfFormat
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
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| number(text, 1e6))]
    time_limit: Option<f64>,
    /// For heft, dls, ldbs and rdls: the makespans that a failure costs [default: 0; rdls: 10]
    #[arg(long, value_name = "K", value_parser = |text: &str| number(text, 1e12))]
    caution: Option<f64>,
    /// For stochastic: minimise this quantile of the makespan, such as 0.95, not its mean
    #[arg(long, value_name = "Q", value_parser = |text: &str| number(text, 1.0))]
    quantile: Option<f64>,
    /// For bdls and bga: take this point of the front, where 1 is the fastest
    #[arg(long, value_name = "N")]
    pick: Option<usize>,
    /// Offer it the best N of the fleet's nodes [default: 32, or all those of -w]
    #[arg(long, value_name = "N")]
    machines: Option<std::num::NonZeroUsize>,
    /// Judge the best nodes by this, as `kilter select` does: flops=0.7,io=0.3
    #[arg(long, value_name = "PREFERENCE")]
    prefer: Option<Preference>,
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

fn number(text: &str, most: f64) -> Result<f64, String> {
    let sound = text.parse().ok().filter(|number| (0.0..=most).contains(number));
    sound.ok_or_else(|| format!("give a number from 0 to {most}"))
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
        let mut workflow = schedule::read(&self.file)?;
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
        let mut document = outcome_json(&outcome);
        let mut preview = None;
        if let Some(path) = &self.output {
            let engine = slurm::engine(cx)?;
            let shown = preview
                .insert(engine.preview(engine.workflow_plan(&outcome, rest.as_ref()).await?)?);
            shown.plan().save(path)?;
            document["plan"] = serde_json::to_value(preview_json(shown))?;
        }
        match preview {
            _ if cx.global.json => output::json(&document)?,
            Some(preview) => output::print(format!("{summary}\n\n{preview}"))?,
            None => {
                print_placements(&outcome)?;
                output::print(format!("\n{summary}"))?;
            }
        }
        let refuses = outcome.service.as_ref().is_some_and(|service| !service.refused.is_empty());
        Ok(Status::look_if(refuses || !outcome.unmet().is_empty()))
    }

    fn request(&self, cx: &Context) -> Result<Request> {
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
        Ok(Request { algorithm, seed: cx.global.seed, iterations, caution, quantile })
    }

    async fn find_run(&self, cx: &Context, workflow: &Workflow) -> Result<Following> {
        let found = slurm::engine(cx)?.follow(workflow, self.run.as_deref()).await?;
        found.with_context(|| {
            format!(
                "this cluster has no such run of workflow {}; `kilter log` lists its runs",
                workflow.name
            )
        })
    }

    /// Takes the fleet's machines if the file has none of its own, and then says so.
    async fn find_machines(&self, cx: &Context, workflow: &mut Workflow) -> Result<Option<String>> {
        let options = cx.global.resolve()?;
        let has_fleet = !options.take.is_empty()
            || options.settings.inventory.is_some()
            || !matches!(options.nodes, Nodes::Ssh)
            || options.settings.slurm.is_local();
        if workflow.machines.is_empty() || (workflow.machines_are_past && has_fleet) {
            ensure!(
                has_fleet,
                "{} has no machines; add [[machines]], or name nodes with -w, -i or --demo",
                self.file.display()
            );
            let engine = slurm::engine(cx)?;
            let prefer = self.prefer.as_ref();
            let usual = if options.take.is_empty() || prefer.is_some() {
                USUAL_MACHINES
            } else {
                usize::MAX
            };
            let most = self.machines.map_or(usual, Into::into);
            let lend =
                async |control: &_| engine.lend_machines(workflow, most, prefer, control).await;
            return cx.waiting("reading the fleet", lend).await.map(Some);
        }
        ensure!(
            self.machines.is_none() && self.prefer.is_none(),
            "--machines and --prefer choose among the fleet's nodes, and this workflow has its own"
        );
        if !(options.take.is_empty() && options.leave.is_empty()) {
            let engine = slurm::engine(cx)?;
            workflow.keep_machines(|machine| {
                machine.name.parse().is_ok_and(|node| engine.is_chosen(&node))
            });
            ensure!(
                !workflow.machines.is_empty(),
                "none of the workflow's machines is among the chosen nodes; check -w and -x"
            );
        }
        let past = "machines  those it once ran on, at speed 1; name others with -w, -i or --demo";
        Ok(workflow.machines_are_past.then(|| past.to_owned()))
    }

    fn draw(&self, chart: impl FnOnce() -> Chart) -> Result<()> {
        let Some(path) = &self.svg else { return Ok(()) };
        std::fs::write(path, chart().svg())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

fn print_placements(outcome: &Outcome) -> Result<()> {
    let chart = outcome.chart();
    let rows = chart.lanes.iter().flat_map(|(machine, bars)| {
        bars.iter().map(|bar| {
            [
                machine.clone(),
                duration(bar.start),
                duration(bar.finish),
                bar.label.clone(),
                bar.detail.clone(),
            ]
        })
    });
    output::table(["MACHINE", "START", "FINISH", "TASK", ""], rows)?;
    if outcome.front.len() > 1 {
        let label =
            |at: usize| format!("{}{}", at + 1, if at == outcome.chosen { " (shown)" } else { "" });
        let mut header = Outcome::COLUMNS;
        header[0] = "PICK";
        output::print("")?;
        output::table(
            header,
            outcome.front.iter().enumerate().map(|(at, it)| outcome.cells(label(at), it)),
        )?;
    }
    Ok(())
}

fn show_comparison(cx: &Context, outcomes: &[Outcome]) -> Result<Status> {
    match cx.global.json {
        true => output::json(
            &json!({ "algorithms": Value::from_iter(outcomes.iter().map(outcome_json)) }),
        )?,
        false => output::table(
            Outcome::COLUMNS,
            outcomes.iter().map(|it| it.cells(it.request.algorithm, it.solution())),
        )?,
    }
    Ok(Status::Well)
}

fn show_run(cx: &Context, following: &Following) -> Result<Status> {
    if cx.global.json {
        let jobs = following.jobs.iter().map(|job| {
            json!({
                "task": job.task, "machine": job.node, "job": job.job, "state": following.standing(job).word(),
                "planned_start": job.planned.start, "planned_finish": job.planned.end,
                "start": job.start, "finish": job.end,
            })
        });
        let (jobs, lost) = (Value::from_iter(jobs), following.stranded_on());
        output::json(
            &json!({ "run": following.run, "late": following.lateness(), "lost": lost, "jobs": jobs }),
        )?;
    } else {
        let time = |seconds: Option<f64>| seconds.map(duration).unwrap_or_default();
        let rows = following.jobs.iter().map(|job| {
            let (state, planned) =
                (following.standing(job).word().to_owned(), duration(job.planned.start));
            [
                job.job.to_string(),
                job.node.to_string(),
                state,
                planned,
                time(job.start),
                time(job.end),
                job.task.clone(),
            ]
        });
        output::table(["JOB", "NODE", "STATE", "PLANNED", "STARTED", "ENDED", "TASK"], rows)?;
        output::print(format!("\n{}", following.summary().join("\n")))?;
        if following.needs_a_look() {
            output::print("next      --replan -o PLAN makes a plan for the rest")?;
        }
    }
    Ok(Status::look_if(following.needs_a_look()))
}

fn outcome_json(outcome: &Outcome) -> Value {
    let (Outcome { workflow, request, service, .. }, solution) = (outcome, outcome.solution());
    let placements = solution.schedule.placements.iter().enumerate().map(|(at, placed)| {
        let task = &workflow.tasks[placed.task];
        let mut placement = json!({
            "task": task.name, "machine": workflow.machines[placed.machine].name,
            "start": placed.start, "finish": placed.finish,
            "critical": solution.critical[at], "duplicate": solution.duplicate[at],
        });
        if let Some(service) = service {
            placement["accuracy"] =
                service.versions[placed.task].map_or(1.0, |at| task.versions[at].accuracy).into();
        }
        placement
    });
    let machines = workflow.machines.iter().map(|it| json!({ "name": it.name, "speed": it.speed, "switch": it.switch, "failure_rate": it.failure_rate }));
    let point = |it: &Solution| json!({ "makespan": it.schedule.makespan, "failure_probability": it.failure });
    let mut document = json!({
        "workflow": workflow.name, "algorithm": request.algorithm.to_string(), "seed": request.seed,
        "makespan": solution.schedule.makespan, "lower_bound": outcome.lower_bound, "gap": outcome.gap(solution),
        "failure_probability": solution.failure, "reliability_model": RELIABILITY_MODEL,
        "front": Value::from_iter(outcome.front.iter().map(point)), "pick": outcome.chosen + 1,
    });
    document["unmet"] = outcome
        .unmet()
        .iter()
        .map(|(task, demand)| json!({ "task": task, "demand": demand }))
        .collect();
    document["machines"] = machines.collect();
    document["placements"] = placements.collect();
    if let Some(service) = service {
        let scores = service.scores.iter().map(|it| json!({ "method": it.method, "success_ratio": it.success_ratio, "net_utility": it.net_utility }));
        let refused = service.refused.iter().map(|it| json!({ "task": workflow.tasks[it.task].name, "demand": it.demand, "why": it.why }));
        document["service"] = scores.collect();
        document["refused"] = refused.collect();
    }
    if let Some(forecast) = outcome.forecast {
        let (ours, on_means) = (forecast.ours, forecast.on_means);
        document["forecast"] = json!({
            "mean": ours.mean, "p95": ours.p95, "quantile": request.quantile, "gain": forecast.gain(),
            "on_means": { "mean": on_means.mean, "p95": on_means.p95 },
        });
    }
    document
}
