//! `kilter hot` and `kilter place`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::runs::How;
use super::{Context, Status, output, slurm};
use crate::engine::Engine;
use crate::engine::heat::read_jobs;
use crate::model::text::count;
use crate::resources::Preference;
use crate::thermal::place::{Day, Outlook, Placed, Placement};
use crate::thermal::{Curve, Incident, Survey};

const WIDTH: usize = 80;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List hot spots, worst first, with their causes and the jobs that they affect
    #[command(after_help = "Examples:\n  kilter hot --demo\n  kilter hot --profiles -w @rack:r03")]
    Hot {
        /// Show each node's thermal profile instead
        #[arg(long)]
        profiles: bool,
    },
    /// Choose nodes for jobs so that heat is even; changes nothing unless asked to
    #[command(after_help = "Examples:\n  kilter place --demo\n  kilter place --pin\n  \
        kilter place jobs.toml --submit -o plan.json\n  kilter place --weights")]
    Place(Place),
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("change").args(["pin", "submit", "weights"])))]
pub struct Place {
    /// A job file, TOML or JSON [default: Slurm's pending jobs]
    #[arg(conflicts_with_all = ["pin", "weights", "simulate_day"])]
    jobs: Option<PathBuf>,
    /// Pin the pending jobs to their nodes
    #[arg(long)]
    pin: bool,
    /// Submit the file's jobs to their nodes
    #[arg(long, requires = "jobs")]
    submit: bool,
    /// Set Slurm's node weights, so that it fills the coolest nodes first
    #[arg(long)]
    weights: bool,
    /// Compare with first-fit and coolest-first over a simulated day
    #[arg(long, conflicts_with = "change")]
    simulate_day: bool,
    /// The organization whose limits hold [default: `org` in config.toml]
    #[arg(long, value_name = "FILE")]
    org: Option<PathBuf>,
    /// Lean towards nodes that score well on this, as for `kilter select`
    #[arg(long, value_name = "PREFERENCE", conflicts_with_all = ["weights", "simulate_day"])]
    prefer: Option<Preference>,
    /// Write the plan here and change nothing
    #[arg(short, long, value_name = "PLAN", requires = "change")]
    output: Option<PathBuf>,
    #[command(flatten)]
    how: How,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Hot { profiles } => hot(cx, profiles).await,
            Self::Place(place) => place.run(cx).await,
        }
    }
}

async fn survey(cx: &Context) -> Result<(Arc<Engine>, Arc<Survey>)> {
    let engine = cx.engine()?;
    let survey = cx.waiting("surveying", async |control| engine.find_heat(control).await).await?;
    Ok((engine, survey))
}

async fn hot(cx: &Context, profiles: bool) -> Result<Status> {
    let (engine, survey) = survey(cx).await?;
    let unknown = survey.unknown_nodes();
    match (profiles, cx.global.json) {
        (true, true) => output::json(&profiles_json(&engine, &survey))?,
        (true, false) => print_profiles(&survey)?,
        (false, true) => output::json(&json!({
            "time": survey.fleet.now,
            "incidents": Value::from_iter(survey.incidents.iter().map(incident_json)),
            "unknown": unknown,
            "notes": survey.notes(),
        }))?,
        (false, false) => output::print(survey.report(WIDTH))?,
    }
    Ok(Status::look_if(!unknown.is_empty() || !profiles && !survey.incidents.is_empty()))
}

fn incident_json(it: &Incident) -> Value {
    let jobs = it.jobs.as_ref().map(|jobs| {
        Value::from_iter(
            jobs.iter().map(|job| json!({ "job": job.id, "name": job.name, "user": job.user })),
        )
    });
    let because = it
        .because
        .iter()
        .map(|it| json!({ "source": it.source, "weight": it.weight, "text": it.text }));
    json!({
        "cause": it.cause.name(), "probability": it.probability, "rack": it.rack, "nodes": it.nodes,
        "worst": it.worst, "celsius": it.celsius, "limit": it.limit, "margin": it.margin(),
        "load_known": it.load_known,
        "above_peers": it.above_peers, "above_past": it.above_past, "celsius_per_minute": it.trend,
        "throttling": it.throttling, "drained": it.drained, "jobs": jobs, "users": it.users(),
        "details": it.details, "because": Value::from_iter(because),
    })
}

fn profiles_json(engine: &Engine, survey: &Survey) -> Value {
    let profiles = survey.fleet.nodes.iter().enumerate().filter_map(|(at, node)| {
        let profile = survey.profiles[at].as_ref()?;
        let Curve { idle, rise, below } = profile.curve;
        let sockets = profile.sockets.iter().map(|(socket, it)| json!({ "socket": socket, "idle": it.idle, "rise": it.rise }));
        let cores = engine.core_curves(node, profile).into_iter().map(|it| {
            json!({ "socket": it.socket, "index": it.index, "idle": it.curve.idle, "rise": it.curve.rise })
        });
        Some(json!({
            "node": node.name, "idle": idle, "rise": rise, "below": below, "lag_seconds": profile.lag,
            "learned": profile.learned, "samples": profile.samples, "peers": profile.peers,
            "fitness": survey.fitness(at),
            "sockets": Value::from_iter(sockets), "cores": Value::from_iter(cores),
        }))
    });
    json!({ "profiles": Value::from_iter(profiles), "unknown": survey.unknown_nodes() })
}

fn print_profiles(survey: &Survey) -> Result<()> {
    let rows = survey.fleet.nodes.iter().enumerate().map(|(at, node)| {
        let profile = survey.profiles[at].as_ref();
        let figures = profile.map(|it| [it.curve.idle, it.curve.rise, it.curve.below]);
        let [idle, rise, below] =
            [0, 1, 2].map(|term| figures.map_or("?".to_owned(), |it| format!("{:.1}", it[term])));
        let lag = profile.map_or("?".to_owned(), |it| format!("{:.0}s", it.lag));
        let fit = survey.fitness(at).map_or("?".to_owned(), |fit| format!("{fit:.2}"));
        let basis = profile
            .map_or(survey.unknown[at].unwrap_or("load unknown").to_owned(), |it| it.basis());
        [node.name.to_string(), idle, rise, below, lag, fit, basis]
    });
    output::table(["NODE", "IDLE", "RISE", "BELOW", "LAG", "FIT", "BASIS"], rows)
}

impl Place {
    async fn run(self, cx: &Context) -> Result<Status> {
        let jobs = self.jobs.as_deref().map(read_jobs).transpose()?;
        let (engine, survey) = survey(cx).await?;
        if self.simulate_day {
            let day = cx
                .waiting("simulating", async |control| engine.simulate_day(survey, control).await)
                .await?;
            return print_day(cx, &day).map(|()| Status::Well);
        }
        if self.weights {
            survey.notes().into_iter().for_each(output::note);
            let plan = engine.plan_weights(&survey).await?;
            return slurm::write_or_apply(cx, &engine, plan, self.output.as_deref(), &self.how)
                .await;
        }
        let proposal = cx
            .waiting("placing", async |control| {
                engine.place(survey, jobs, self.org.as_deref(), self.prefer.as_ref(), control).await
            })
            .await?;
        let placement = &proposal.placement;
        engine
            .weights_warning()
            .await
            .into_iter()
            .for_each(|it| output::note(format!("warning: {it}")));
        let status = Status::look_if(!placement.unplaced.is_empty());
        if !(self.pin || self.submit) || placement.placed.is_empty() {
            return print_placement(cx, placement).map(|()| status);
        }
        for (job, why) in &placement.unplaced {
            output::note(format!("warning: job {} is not placed: {why}", job.title()));
        }
        let plan = engine.plan_placement(&proposal).await?;
        let applied =
            slurm::write_or_apply(cx, &engine, plan, self.output.as_deref(), &self.how).await?;
        Ok(if applied == Status::Well { status } else { applied })
    }
}

fn print_placement(cx: &Context, placement: &Placement) -> Result<()> {
    let Placement { placed, unplaced, outlooks, left_out, notes } = placement;
    if cx.global.json {
        let placed = placed.iter().map(|Placed { job, nodes, seats, celsius }| {
            let seats = nodes.iter().zip(seats).map(|(node, it)| json!({ "node": node, "sockets": it.sockets, "cpus": it.cpus }));
            json!({ "job": job.name, "user": job.user, "nodes": nodes, "celsius": celsius, "seats": Value::from_iter(seats) })
        });
        let outlooks = outlooks.iter().map(|Outlook { name, evenness: it, placed, .. }| {
            (
                *name,
                json!({ "spread": it.spread, "peak": it.peak, "mean": it.mean, "placed": placed }),
            )
        });
        return output::json(&json!({
            "placements": Value::from_iter(placed),
            "unplaced": Value::from_iter(unplaced.iter().map(|(job, _)| &*job.name)),
            "reasons": Value::from_iter(unplaced.iter().map(|(job, why)| (&*job.name, &**why))),
            "predicted": Value::from_iter(outlooks),
            "left_out": left_out,
            "notes": notes,
        }));
    }
    if !placed.is_empty() {
        output::table(Placed::HEADER, placed.iter().map(Placed::cells))?;
        output::print("")?;
        output::table(Outlook::HEADER, outlooks.iter().map(Outlook::cells))?;
        output::print("")?;
    }
    let total = format!(
        "{} placed, {} not. Nothing was changed.",
        count(placed.len(), "job"),
        unplaced.len()
    );
    let unplaced = unplaced.iter().map(|(job, why)| format!("Not placed {}: {why}", job.title()));
    let mut lines = unplaced.chain(placement.remarks()).chain([total]);
    lines.try_for_each(|line| {
        output::print(textwrap::fill(&line, textwrap::Options::new(WIDTH).subsequent_indent("  ")))
    })
}

fn print_day(cx: &Context, Day { nodes, jobs, figures }: &Day) -> Result<()> {
    if cx.global.json {
        let policies = figures.iter().map(|it| {
            (
                it.policy.name(),
                json!({
                    "variance": it.variance, "mean_peak": it.mean_peak, "peak": it.peak,
                    "mean_wait_minutes": it.mean_wait_minutes, "started": it.started,
                }),
            )
        });
        let policies = Value::from_iter(policies);
        return output::json(
            &json!({ "simulated": true, "nodes": nodes, "jobs": jobs, "policies": policies }),
        );
    }
    output::print(format!(
        "A simulated day: {} arrive at the profiles of {}.\n\n",
        count(*jobs, "job"),
        count(*nodes, "node")
    ))?;
    let rows = figures.iter().map(|it| {
        let figures = [it.variance, it.mean_peak, it.peak, it.mean_wait_minutes];
        let [variance, mean_peak, peak, wait] = figures.map(|figure| format!("{figure:.1}"));
        [it.policy.name().to_owned(), variance, mean_peak, peak, wait, it.started.to_string()]
    });
    output::table(
        ["POLICY", "VARIANCE °C²", "MEAN PEAK °C", "PEAK °C", "WAIT MIN", "STARTED"],
        rows,
    )
}
