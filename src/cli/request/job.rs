//! A job's own request. It needs nothing but Slurm's commands: no settings, state folder or SSH.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;

use crate::cli::{Context, Status, output};
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::resources::discover::{COMMENT_LIMIT, JobRequest, RequestDemand};
use crate::slurm::OwnJob;
use crate::slurm::plan::reservation_name;

/// In seconds. A watcher reads the queue twice a minute.
pub const PATIENCE: u32 = 120;
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Serialize)]
struct AnswerJson<'a> {
    status: &'static str,
    reservation: &'a str,
    wanted: usize,
    nodes: &'a [NodeName],
}

/// This job, with its latest request.
fn find() -> Result<(OwnJob, JobRequest)> {
    let job = OwnJob::find()?.context("this is not a Slurm job; name the request with --name")?;
    let request = JobRequest::split(&job.comment).1.unwrap_or_default();
    Ok((job, request))
}

fn find_open() -> Result<(OwnJob, JobRequest)> {
    let (job, request) = find()?;
    ensure!(request.is_open(job.restarts), "this job has no request; use kilter request open");
    Ok((job, request))
}

fn send(cx: &Context, job: &OwnJob, request: &JobRequest) -> Result<()> {
    ensure!(
        !cx.global.resolve()?.settings.read_only,
        "Kilter is read-only here, so nothing was asked for"
    );
    let comment = request.comment(JobRequest::split(&job.comment).0)?;
    ensure!(
        comment.len() <= COMMENT_LIMIT,
        "the request and the job's comment have at most {COMMENT_LIMIT} bytes; name fewer needs"
    );
    Ok(job.set_comment(&comment)?)
}

pub async fn open(cx: &Context, demand: RequestDemand, seconds: u32) -> Result<Status> {
    let (job, last) = find()?;
    ensure!(!last.is_open(job.restarts), "this job has a request; grow it, or release it first");
    let request =
        JobRequest { number: last.number.wrapping_add(1), restarts: job.restarts, demand };
    send(cx, &job, &request)?;
    wait(cx, &job, &request, seconds).await
}

pub async fn grow(cx: &Context, more: RequestDemand, seconds: u32) -> Result<Status> {
    // From the reservation alone, the job could not tell when a new need has been met.
    ensure!(
        more.needs.is_empty() && more.same.is_empty(),
        "a job adds only nodes; for other needs, release the request and open another"
    );
    let (job, mut request) = find_open()?;
    request.demand = request.demand.with(more)?;
    send(cx, &job, &request)?;
    wait(cx, &job, &request, seconds).await
}

pub async fn wait_again(cx: &Context, seconds: u32) -> Result<Status> {
    let (job, request) = find_open()?;
    wait(cx, &job, &request, seconds).await
}

pub fn release(cx: &Context) -> Result<Status> {
    let (job, open) = find_open()?;
    let released = JobRequest { demand: RequestDemand::default(), ..open };
    send(cx, &job, &released)?;
    if cx.global.json {
        let reservation = &reservation_name(&released.name(&job.id));
        output::json(&AnswerJson { status: "released", reservation, wanted: 0, nodes: &[] })?;
    }
    Ok(Status::Well)
}

async fn wait(cx: &Context, job: &OwnJob, request: &JobRequest, seconds: u32) -> Result<Status> {
    let (name, wanted) = (request.name(&job.id), request.demand.nodes);
    let (reservation, begun) = (&reservation_name(&name), Instant::now());
    let nodes = loop {
        // A controller that is busy for a moment is no reason to give up.
        let nodes = OwnJob::reserved(reservation);
        let is_served = nodes.as_ref().is_ok_and(|it| it.len() >= wanted);
        if is_served || begun.elapsed().as_secs() >= seconds.into() {
            break nodes?;
        }
        tokio::time::sleep(PAUSE).await;
    };
    let is_waiting = nodes.len() < wanted;
    if cx.global.json {
        let status = if is_waiting { "waiting" } else { "served" };
        output::json(&AnswerJson { status, reservation, wanted, nodes: &nodes })?;
    } else {
        output::print(reservation)?;
        output::note(match is_waiting {
            false => format!("{} reserved: {}", count(wanted, "node"), fold(&nodes)),
            true => format!(
                "{name} has {} of {}, and stays open. The nodes may be taken or over your limits, \
                 or no watcher may reserve them; an admin's kilter request list says which.",
                nodes.len(),
                count(wanted, "node")
            ),
        });
    }
    Ok(Status::look_if(is_waiting))
}
