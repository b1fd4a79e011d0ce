//! `kilter hot`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::{Context, Status, output};
use crate::cluster::Cluster;
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::ops;
use crate::ops::sample::PeerSample;
use crate::thermal::{Curve, Incident, Survey};

pub const WIDTH: usize = 80;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List hot spots, worst first, with their causes and the jobs that they affect
    #[command(after_help = "Examples:\n  kilter hot --demo\n  kilter hot --profiles -w @rack:r03")]
    Hot {
        /// Show each node's thermal profile instead
        #[arg(long)]
        profiles: bool,
        /// Judge only this node, against a sample of its peers
        #[arg(long, value_name = "NODE")]
        node: Option<NodeName>,
        /// How many peers to ask about --node; more are asked while the verdict is unsure
        #[arg(long, value_name = "K", requires = "node", default_value_t = 8)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        peers: u32,
    },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Hot { profiles, node, peers } = self;
        let Some(node) = node else {
            let (cluster, survey) = survey(cx).await?;
            return hot(cx, &cluster, &survey, profiles, None);
        };
        let cluster = cx.cluster()?;
        let mut sample = PeerSample::of(&cluster, &node, peers as usize)?;
        let survey = cx.waiting("surveying", async |control| sample.heat(control).await).await?;
        hot(cx, &cluster, &survey, profiles, Some(sample.peers().collect()))
    }
}

pub async fn survey(cx: &Context) -> Result<(Arc<Cluster>, Arc<Survey>)> {
    let cluster = cx.cluster()?;
    let survey =
        cx.waiting("surveying", async |control| ops::heat::find(&cluster, control).await).await?;
    Ok((cluster, survey))
}

/// `peers` are those of a sample.
fn hot(
    cx: &Context,
    cluster: &Cluster,
    survey: &Survey,
    profiles: bool,
    peers: Option<Vec<&NodeName>>,
) -> Result<Status> {
    let unknown = survey.unknown_nodes();
    let status = Status::look_if(!unknown.is_empty() || !profiles && survey.faults().count() > 0);
    match (profiles, cx.global.json) {
        (true, true) => {
            let nodes = 0..survey.fleet.nodes.len();
            let profiles = nodes.filter_map(|at| ProfileJson::of(cluster, survey, at)).collect();
            output::json(&ProfilesJson { profiles, unknown })?;
        }
        (true, false) => print_profiles(survey)?,
        (false, true) => output::json(&HotJson {
            time: survey.fleet.now,
            incidents: survey.incidents.iter().map(IncidentJson::of).collect(),
            unknown,
            notes: survey.notes(),
            peers,
        })?,
        (false, false) => {
            let asked =
                peers.filter(|it| !it.is_empty()).map(|it| format!("Peers asked: {}", fold(it)));
            output::print(survey.report(WIDTH) + asked.unwrap_or_default().as_str())?;
        }
    }
    Ok(status)
}

type NodesByReason<'a> = BTreeMap<&'static str, Vec<&'a NodeName>>;

#[derive(Serialize)]
struct HotJson<'a> {
    time: Timestamp,
    incidents: Vec<IncidentJson<'a>>,
    unknown: NodesByReason<'a>,
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peers: Option<Vec<&'a NodeName>>,
}

#[derive(Serialize)]
struct IncidentJson<'a> {
    cause: &'static str,
    probability: f64,
    rack: Option<&'a str>,
    nodes: &'a [NodeName],
    worst: &'a NodeName,
    celsius: f64,
    limit: f64,
    margin: f64,
    load_known: bool,
    basis: Option<&'static str>,
    watts: Option<f64>,
    inlet: Option<f64>,
    last_shown: Option<Timestamp>,
    doubt: Option<&'static str>,
    above_peers: Option<f64>,
    above_past: Option<f64>,
    celsius_per_minute: Option<f64>,
    throttling: &'a [NodeName],
    drained: &'a [NodeName],
    jobs: Option<Vec<JobJson>>,
    users: Option<BTreeSet<&'a str>>,
    details: &'a [String],
    because: Vec<ReasonJson<'a>>,
}

#[derive(Serialize)]
struct JobJson {
    job: String,
    name: String,
    user: String,
}

#[derive(Serialize)]
struct ReasonJson<'a> {
    source: &'a str,
    weight: f64,
    text: &'a str,
}

impl<'a> IncidentJson<'a> {
    fn of(it: &'a Incident) -> Self {
        let jobs = it.jobs.as_ref().map(|jobs| {
            Vec::from_iter(jobs.iter().map(|job| JobJson {
                job: job.id.to_string(),
                name: job.name.to_string(),
                user: job.user.to_string(),
            }))
        });
        let because = it.because.iter();
        let because =
            because.map(|it| ReasonJson { source: &it.source, weight: it.weight, text: &it.text });
        Self {
            cause: it.cause.name(),
            probability: it.probability,
            rack: it.rack.as_deref(),
            nodes: &it.nodes,
            worst: &it.worst,
            celsius: it.celsius,
            limit: it.limit,
            margin: it.margin(),
            load_known: it.load_known,
            basis: it.basis.map(|basis| basis.name()),
            watts: it.watts,
            inlet: it.inlet,
            last_shown: it.last_shown,
            doubt: it.doubt.map(|doubt| doubt.name()),
            above_peers: it.above_peers,
            above_past: it.above_past,
            celsius_per_minute: it.trend,
            throttling: &it.throttling,
            drained: &it.drained,
            jobs,
            users: it.users(),
            details: &it.details,
            because: because.collect(),
        }
    }
}

#[derive(Serialize)]
struct ProfilesJson<'a> {
    profiles: Vec<ProfileJson<'a>>,
    unknown: NodesByReason<'a>,
}

#[derive(Serialize)]
struct ProfileJson<'a> {
    node: &'a NodeName,
    basis: &'static str,
    idle: f64,
    rise: f64,
    below: f64,
    lag_seconds: f64,
    most_load: f64,
    threads_per_core: f64,
    learned: bool,
    samples: usize,
    peers: usize,
    fitness: Option<f64>,
    suspect: bool,
    signs: Vec<&'static str>,
    sockets: Vec<SocketJson>,
    cores: Vec<CoreJson>,
}

#[derive(Serialize)]
struct SocketJson {
    socket: u32,
    idle: f64,
    rise: f64,
    celsius_per_watt: Option<f64>,
}

#[derive(Serialize)]
struct CoreJson {
    socket: u32,
    index: u32,
    idle: f64,
    rise: f64,
}

impl<'a> ProfileJson<'a> {
    fn of(cluster: &Cluster, survey: &'a Survey, at: usize) -> Option<Self> {
        let (node, profile) = (&survey.fleet.nodes[at], survey.profiles[at].as_ref()?);
        let (Curve { idle, below, .. }, signs) = (profile.curve, survey.signs[at].as_ref());
        let sockets = profile.sockets.iter().map(|it| SocketJson {
            socket: it.socket,
            idle: it.curve.idle,
            rise: it.curve.rise,
            celsius_per_watt: it.celsius_per_watt,
        });
        let cores = ops::heat::core_curves(cluster, node, profile).into_iter().map(|it| CoreJson {
            socket: it.socket,
            index: it.index,
            idle: it.curve.idle,
            rise: it.curve.rise,
        });
        Some(Self {
            node: &node.name,
            basis: profile.goes_by.name(),
            idle,
            rise: profile.rise(),
            below,
            lag_seconds: profile.lag,
            most_load: profile.most_load,
            threads_per_core: profile.threads_per_core,
            learned: profile.learned,
            samples: profile.samples,
            peers: profile.peers,
            fitness: survey.fitness(at),
            suspect: signs.is_some_and(|it| it.is_suspect()),
            signs: signs.into_iter().flat_map(|it| it.names()).collect(),
            sockets: sockets.collect(),
            cores: cores.collect(),
        })
    }
}

fn print_profiles(survey: &Survey) -> Result<()> {
    let rows = survey.fleet.nodes.iter().enumerate().map(|(at, node)| {
        let profile = survey.profiles[at].as_ref();
        let figures = profile.map(|it| [it.curve.idle, it.rise(), it.curve.below]);
        let [idle, rise, below] =
            [0, 1, 2].map(|term| figures.map_or("?".to_owned(), |it| format!("{:.1}", it[term])));
        let lag = profile.map_or("?".to_owned(), |it| format!("{:.0}s", it.lag));
        let fit = survey.fitness(at).map_or("?".to_owned(), |fit| format!("{fit:.2}"));
        let basis = profile
            .map_or(survey.unknown[at].unwrap_or("load unknown").to_owned(), |it| it.basis());
        [node.name.to_string(), idle, rise, below, lag, fit, basis]
    });
    output::table(["NODE", "IDLE", "RISE", "BELOW", "LAG", "FIT", "BASIS"], rows)?;
    survey.unjudged().into_iter().for_each(output::note);
    Ok(())
}
