//! `kilter request`: the stored requests for nodes.

mod job;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{Context, Status, output};
use crate::cluster::Cluster;
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::ops::requests::store;
use crate::resources::discover::{BookedRequest, RequestDemand, ReservationOwner, StreamEvent};
use crate::slurm::plan::reservation_name;
use crate::slurm::state::{Queue, Word};
use crate::watch::Watch;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Ask for nodes, from a job script or as an admin; a watcher keeps the request served
    #[command(after_help = "Examples, in a job script:
  reservation=$(kilter request open 2 feature=a100)
  kilter request grow 1
  kilter request release

As an admin:
  kilter request open 4 'cpus>=64' same:switch --name mpi --user alice
  kilter request list")]
    Request {
        #[command(subcommand)]
        verb: RequestVerb,
    },
}

#[derive(clap::Subcommand)]
pub enum RequestVerb {
    /// Open a request. In a job, wait for its reservation and print that one's name
    #[command(after_help = "Example:\n  kilter request open 2 feature=a100")]
    Open {
        #[command(flatten)]
        asked: AskedNodes,
        /// Who may use its reservation
        #[arg(long, value_name = "NAME", requires = "name")]
        user: Option<Word>,
        /// As --user, for an account
        #[arg(long, value_name = "NAME", requires = "name")]
        account: Option<Word>,
    },
    /// Add nodes to a request or, with --name, needs too
    #[command(after_help = "Example:\n  kilter request grow 1 --name mpi")]
    Grow(AskedNodes),
    /// In a job, wait again for the nodes that it has asked for
    #[command(after_help = "Example:\n  kilter request wait --wait 600")]
    Wait {
        /// How long to wait
        #[arg(long, value_name = "SECONDS", default_value_t = job::PATIENCE)]
        wait: u32,
    },
    /// End a request
    #[command(after_help = "Example:\n  kilter request release --name mpi")]
    Release {
        /// The stored request [default: this job's]
        #[arg(long)]
        name: Option<String>,
    },
    /// Show the stored requests, with their nodes or why they wait
    #[command(after_help = "Example:\n  kilter request list")]
    List,
}

#[derive(clap::Args)]
pub struct AskedNodes {
    /// A number of nodes, needs such as feature=a100 or gres=gpu:2, and same:LABEL
    #[arg(required = true, value_name = "WHAT")]
    words: Vec<String>,
    /// The stored request [default: this job's]
    #[arg(long)]
    name: Option<String>,
    /// In a job, how long to wait for the nodes
    #[arg(long, value_name = "SECONDS", default_value_t = job::PATIENCE, conflicts_with = "name")]
    wait: u32,
}

impl AskedNodes {
    fn demand(&self) -> Result<RequestDemand> {
        Ok(RequestDemand::from_words(self.words.iter().map(String::as_str))?)
    }
}

#[derive(Serialize)]
struct RequestsJson<'a> {
    requests: Vec<RequestJson<'a>>,
}

#[derive(Serialize)]
struct RequestJson<'a> {
    name: &'a str,
    user: Option<&'a str>,
    account: Option<&'a str>,
    job: Option<&'a str>,
    wanted: usize,
    needs: Vec<String>,
    same: &'a [String],
    status: &'static str,
    nodes: &'a [NodeName],
    outside: Vec<&'a NodeName>,
    /// Unknown while Slurm does not answer.
    reserved: Option<Vec<&'a NodeName>>,
    swaps: usize,
    reason: Option<&'a str>,
}

impl<'a> RequestJson<'a> {
    fn new(it: &'a BookedRequest, queue: Option<&'a Queue>) -> Self {
        let name = reservation_name(&it.name);
        let reserved = |queue: &'a Queue| {
            queue.reservation(&name).into_iter().flat_map(|it| &it.nodes).collect()
        };
        Self {
            reserved: queue.map(reserved),
            name: &it.name,
            user: it.owner.user.as_deref(),
            account: it.owner.account.as_deref(),
            job: it.owner.job.as_deref(),
            wanted: it.demand.nodes,
            needs: it.demand.needs.iter().map(ToString::to_string).collect(),
            same: &it.demand.same,
            status: if it.reason.is_some() { "waiting" } else { "served" },
            nodes: &it.nodes,
            outside: it.outside.keys().collect(),
            swaps: it.swaps,
            reason: it.reason.as_deref(),
        }
    }
}

async fn show(cx: &Context, cluster: &Cluster, requests: &[&BookedRequest]) -> Result<Status> {
    let queue = if requests.is_empty() { None } else { cluster.queue_or_empty().await.ok() };
    let shown = Vec::from_iter(requests.iter().map(|it| RequestJson::new(it, queue.as_deref())));
    if cx.global.json {
        output::json(&RequestsJson { requests: shown })?;
    } else if requests.is_empty() {
        output::print("No request is open.")?;
    } else {
        let row = |(it, shown): (&&BookedRequest, RequestJson)| {
            let answer = it.reason.as_ref().map_or(fold(&it.nodes), |why| format!("waits: {why}"));
            let reserved = match shown.reserved {
                Some(nodes) if nodes.is_empty() => "none".to_owned(),
                nodes => nodes.map_or("unknown".to_owned(), fold),
            };
            [it.name.clone(), it.owner.to_string(), it.demand.to_string(), reserved, answer]
        };
        let header = ["REQUEST", "FOR", "ASKS FOR", "RESERVED", "NODES"];
        output::table(header, requests.iter().zip(shown).map(row))?;
    }
    Ok(Status::look_if(requests.iter().any(|it| it.reason.is_some())))
}

async fn change(cx: &Context, name: &str, event: StreamEvent) -> Result<Status> {
    let watch = Watch::new(cx.cluster_or_slurms()?);
    ensure!(!watch.cluster().is_recorded(), "a recording stores no requests; use kilter discover");
    let change = async |control: &_| {
        watch.look(control).await?;
        watch.change_request(event, control).await
    };
    let book = cx.waiting("Reading the nodes", change).await?;
    match book.request(name) {
        None if !cx.global.json => {
            output::print(format!("Released {name}.")).map(|()| Status::Well)
        }
        request => show(cx, &watch.cluster(), request.as_slice()).await,
    }
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Request { verb } = self;
        match verb {
            RequestVerb::Open { asked, user, account } => {
                let demand = asked.demand()?;
                ensure!(demand.nodes > 0, "say how many nodes, as in: kilter request open 2");
                let Some(name) = asked.name else { return job::open(cx, demand, asked.wait).await };
                reservation_name(&name).parse::<Word>()?;
                let [user, account] = [user, account].map(|it| it.as_ref().map(Word::to_string));
                let owner = ReservationOwner { user, account, job: None };
                change(cx, &name, StreamEvent::Open(name.clone(), demand, owner)).await
            }
            RequestVerb::Grow(asked) => match &asked.name {
                Some(name) => {
                    change(cx, name, StreamEvent::Grow(name.clone(), asked.demand()?)).await
                }
                None => job::grow(cx, asked.demand()?, asked.wait).await,
            },
            RequestVerb::Wait { wait } => job::wait_again(cx, wait).await,
            RequestVerb::Release { name: Some(name) } => {
                change(cx, &name, StreamEvent::Release(name.clone())).await
            }
            RequestVerb::Release { name: None } => job::release(cx),
            RequestVerb::List => {
                let cluster = cx.cluster_or_slurms()?;
                let book = store::read(&cluster.state)?;
                if !book.requests.is_empty() && cluster.attachment.watcher().await.is_none() {
                    output::note("No watcher keeps these served, so the answers may be old.");
                }
                show(cx, &cluster, &Vec::from_iter(&book.requests)).await
            }
        }
    }
}
