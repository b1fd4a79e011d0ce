//! `kilter job` and `kilter notice`.

mod json;

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Context, Status, output};
use crate::cluster::Cluster;
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::model::text::some_of;
use crate::ops::job;
use crate::ops::job::notice::{self, Drains};
use crate::slurm::inquiry::JobRecord;
use crate::slurm::state::Queue;
use crate::watch::Watch;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say why a job waits, or which of its nodes most likely slowed it
    #[command(after_help = "Examples:\n  kilter job 4711\n  kilter job 4711_3 --json")]
    Job {
        /// A job, an array or its task, or a heterogeneous job or its part: 4711, 4711_3, 4711+1
        id: String,
    },
    /// Write a notice for the users whose jobs a drain touches; nothing is sent or changed
    #[command(after_help = "Examples:\n  kilter notice cn017 --reason 'fan 3'\n  \
        kilter notice @draining --user alice | mail -s 'Your jobs' alice")]
    Notice {
        /// The nodes: cn[001-200], @draining
        nodeset: String,
        /// Why they are drained [default: the reason in Slurm]
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Only this user's notice, without the line that names them
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Job { id } => explain(cx, &id).await,
            Self::Notice { nodeset, reason, user } => notify(cx, nodeset, reason, user).await,
        }
    }
}

async fn explain(cx: &Context, id: &str) -> Result<Status> {
    let (id, mut cluster) = (job::job_id(id)?, cx.slurm_cluster()?);
    let records = job::find(&cluster, &id).await?;
    if let Some(looked) = look_at_running(cx, &cluster, &records.parts).await? {
        cluster = looked;
    }
    let report = job::explain(&cluster, &id, records).await?;
    if cx.global.json {
        output::json(&json::JobReportJson::new(&report))?;
    } else {
        output::print(report.text(cluster.now()))?;
    }
    Ok(Status::look_if(report.needs_a_look()))
}

/// Without a watcher, history may have nothing of a job that is still running. So its nodes, and no
/// others but their peers, are looked at once.
async fn look_at_running(
    cx: &Context,
    cluster: &Cluster,
    parts: &[JobRecord],
) -> Result<Option<Arc<Cluster>>> {
    let running = parts.iter().filter(|it| it.state.holds_nodes()).flat_map(|it| &it.nodes);
    let running: Vec<_> = running.filter(|it| cluster.is_chosen(it)).collect();
    if running.is_empty() {
        return Ok(None);
    }
    let mut options = cx.global.resolve()?;
    if !options.names_nodes() {
        options.settings.inventory = Some("slurm".into());
    }
    options.take = vec![fold(running)];
    let watch = Watch::new(Cluster::open(&options)?);
    cx.waiting("looking", async |control| watch.ask_or_look(control).await).await?;
    if let Err(error) = watch.cluster().history.flush() {
        output::note(format!("warning: history was not saved: {error:#}"));
    }
    Ok(Some(watch.cluster()))
}

async fn notify(
    cx: &Context,
    nodeset: String,
    reason: Option<String>,
    user: Option<String>,
) -> Result<Status> {
    ensure!(reason.as_ref().is_none_or(|it| !it.trim().is_empty()), "the reason is empty");
    let cluster = cx.cluster_of_nodes(nodeset)?;
    let drains: Drains = cluster.hosts.iter().map(|it| (it.name.clone(), reason.clone())).collect();
    let mut notices = notice::notices(&cluster, &drains).await?;
    notices.retain(|it| user.as_ref().is_none_or(|user| it.user == *user));
    match &notices[..] {
        _ if cx.global.json => output::json(&json::NoticesJson::new(&notices))?,
        [] => {
            let whose = user.map(|user| format!(" of {user}")).unwrap_or_default();
            output::note(format!("no job{whose} runs on {}, or waits for it", fold(drains.keys())));
        }
        [only] if user.is_some() => output::print(only)?,
        all => output::print(notice::joined(all))?,
    }
    // A line that could not be read may be a job whose user should have been told.
    Ok(Status::look_if(!cluster.slurm.queue().await?.unread.is_empty()))
}

/// Says how to get the notice for a drain of these nodes, if it touches any job.
pub fn offer_notice(queue: &Queue, nodes: &[NodeName], reason: &str) {
    let notices = notice::notices_in(queue, &nodes.iter().map(|it| (it.clone(), None)).collect());
    let words = shlex::try_join([&*fold(nodes), "--reason", reason.trim()]);
    if let Some(words) = words.ok().filter(|_| !notices.is_empty()) {
        let users = some_of(notices.iter().map(|it| &it.user), 5);
        output::note(format!("For a notice to {users}: kilter notice {words}"));
    }
}
