//! `kilter place`.

use super::runs::WriteOrApply;
use super::{Context, Status, output};
use crate::model::NodeName;
use crate::model::text::count;
use crate::ops;
use crate::ops::place::read_jobs;
use crate::resources::Preference;
use crate::thermal::place::{Day, Placed, Placement, RoomOutlook, Unplaced};
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

use super::heat::{WIDTH, survey};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Choose nodes for jobs so that heat is even; changes nothing unless asked to
    #[command(after_help = "Examples:\n  kilter place --demo\n  kilter place --pin\n  \
        kilter place jobs.toml --submit -o plan.json\n  kilter place --weights")]
    Place(PlaceArgs),
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("change").args(["pin", "submit", "weights"])))]
#[command(mut_arg("output", |output| output.requires("change")))]
pub struct PlaceArgs {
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
    /// Show what `allow weights` would gain on these nodes, over a simulated day
    #[arg(long, conflicts_with = "change")]
    simulate_day: bool,
    /// The organization whose limits hold [default: `org` in config.toml]
    #[arg(long, value_name = "FILE")]
    org: Option<PathBuf>,
    /// Lean towards nodes that score well on this, as for `kilter select`
    #[arg(long, value_name = "PREFERENCE", conflicts_with_all = ["weights", "simulate_day"])]
    prefer: Option<Preference>,
    #[command(flatten)]
    then: WriteOrApply,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Place(place) = self;
        place.run(cx).await
    }
}

impl PlaceArgs {
    async fn run(self, cx: &Context) -> Result<Status> {
        let jobs = self.jobs.as_deref().map(read_jobs).transpose()?;
        let (cluster, survey) = survey(cx).await?;
        let is_sound =
            survey.unknown.iter().all(Option::is_none) && survey.room_warning().is_none();
        let judged =
            |status| if status == Status::Well { Status::look_if(!is_sound) } else { status };
        if self.simulate_day || self.weights || self.pin || self.submit {
            survey.unjudged().into_iter().for_each(output::note);
            survey.room_warning().into_iter().for_each(|it| output::note(format!("warning: {it}")));
        }
        if self.simulate_day {
            let day = cx
                .waiting("simulating", async |control| {
                    ops::place::simulate_day(&cluster, survey, control).await
                })
                .await?;
            return print_day(cx, &day).map(|()| judged(Status::Well));
        }
        if self.weights {
            survey.notes().into_iter().for_each(output::note);
            let plan = ops::place::plan_weights(&cluster, &survey).await?;
            return self.then.run(cx, &cluster, plan).await.map(judged);
        }
        let proposal = cx
            .waiting("placing", async |control| {
                ops::place::propose(
                    &cluster,
                    survey,
                    jobs,
                    self.org.as_deref(),
                    self.prefer.as_ref(),
                    control,
                )
                .await
            })
            .await?;
        let placement = &proposal.placement;
        ops::place::weights_warning(&cluster)
            .await
            .into_iter()
            .for_each(|it| output::note(format!("warning: {it}")));
        let status = Status::look_if(!placement.unplaced.is_empty() || !is_sound);
        if !(self.pin || self.submit) || placement.placed.is_empty() {
            return print_placement(cx, placement).map(|()| status);
        }
        for Unplaced { job, why } in &placement.unplaced {
            output::note(format!("warning: job {} is not placed: {why}", job.title()));
        }
        let plan = ops::place::plan(&cluster, &proposal).await?;
        let applied = self.then.run(cx, &cluster, plan).await?;
        Ok(if applied == Status::Well { status } else { applied })
    }
}

#[derive(Serialize)]
struct PlacementJson<'a> {
    placements: Vec<PlacedJson<'a>>,
    unplaced: Vec<&'a str>,
    reasons: BTreeMap<&'a str, &'a str>,
    predicted: BTreeMap<&'static str, OutlookJson>,
    left_out: &'a BTreeMap<String, Vec<NodeName>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct PlacedJson<'a> {
    job: &'a str,
    user: Option<&'a str>,
    nodes: &'a [NodeName],
    celsius: f64,
    seats: Vec<SeatJson<'a>>,
}

#[derive(Serialize)]
struct SeatJson<'a> {
    node: &'a str,
    sockets: &'a [u32],
    cpus: &'a [u32],
}

#[derive(Serialize)]
struct OutlookJson {
    spread: f64,
    peak: f64,
    mean: f64,
    placed: usize,
}

fn print_placement(cx: &Context, placement: &Placement) -> Result<()> {
    let Placement { placed, unplaced, outlooks, left_out, notes } = placement;
    if cx.global.json {
        let placements = placed.iter().map(|Placed { job, nodes, seats, celsius }| {
            let seats = nodes.iter().zip(seats).map(|(node, it)| SeatJson {
                node,
                sockets: &it.sockets,
                cpus: &it.cpus,
            });
            PlacedJson {
                job: &job.name,
                user: job.user.as_deref(),
                nodes,
                celsius: *celsius,
                seats: seats.collect(),
            }
        });
        let predicted =
            outlooks.iter().map(|&RoomOutlook { name, evenness: ref it, placed, .. }| {
                (name, OutlookJson { spread: it.spread, peak: it.peak, mean: it.mean, placed })
            });
        return output::json(&PlacementJson {
            placements: placements.collect(),
            unplaced: unplaced.iter().map(|it| &*it.job.name).collect(),
            reasons: unplaced.iter().map(|it| (&*it.job.name, &*it.why)).collect(),
            predicted: predicted.collect(),
            left_out,
            notes,
        });
    }
    if !placed.is_empty() {
        output::table(Placed::HEADER, placed.iter().map(Placed::cells))?;
        output::print("")?;
        output::table(RoomOutlook::HEADER, outlooks.iter().map(RoomOutlook::cells))?;
        output::print("")?;
    }
    let total = format!(
        "{} placed, {} not. Nothing was changed.",
        count(placed.len(), "job"),
        unplaced.len()
    );
    let unplaced =
        unplaced.iter().map(|Unplaced { job, why }| format!("Not placed {}: {why}", job.title()));
    let mut lines = unplaced.chain(placement.remarks()).chain([total]);
    lines.try_for_each(|line| {
        output::print(textwrap::fill(&line, textwrap::Options::new(WIDTH).subsequent_indent("  ")))
    })
}

#[derive(Serialize)]
struct DayJson {
    simulated: bool,
    nodes: usize,
    jobs: usize,
    policies: BTreeMap<&'static str, PolicyJson>,
}

#[derive(Serialize)]
struct PolicyJson {
    variance: f64,
    mean_peak: f64,
    peak: f64,
    mean_wait_minutes: f64,
    started: usize,
    free_nodes: f64,
    writes: usize,
}

fn print_day(cx: &Context, Day { nodes, jobs, figures }: &Day) -> Result<()> {
    if cx.global.json {
        let policies = figures.iter().map(|(policy, it)| {
            let figures = PolicyJson {
                variance: it.variance,
                mean_peak: it.mean_peak,
                peak: it.peak,
                mean_wait_minutes: it.mean_wait_minutes,
                started: it.started,
                free_nodes: it.free_nodes,
                writes: it.writes,
            };
            (policy.name(), figures)
        });
        return output::json(&DayJson {
            simulated: true,
            nodes: *nodes,
            jobs: *jobs,
            policies: policies.collect(),
        });
    }
    output::print(format!(
        "A simulated day: {} arrive at a model of {}.\n\n",
        count(*jobs, "job"),
        count(*nodes, "node")
    ))?;
    let rows = figures.iter().map(|(policy, it)| {
        let figures = [it.variance, it.mean_peak, it.peak, it.mean_wait_minutes, it.free_nodes];
        let [variance, mean_peak, peak, wait, free] = figures.map(|figure| format!("{figure:.1}"));
        [policy.name().to_owned(), variance, mean_peak, peak, wait, free]
    });
    output::table(
        ["POLICY", "VARIANCE °C²", "MEAN PEAK °C", "PEAK °C", "WAIT MIN", "FREE NODES"],
        rows,
    )
}
