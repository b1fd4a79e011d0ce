//! Kilter's own form. Unknown fields are refused: a misspelt one would silently change the plan.

use serde::Deserialize;

use super::Source;
use crate::model::Diagnostic;
use crate::schedule::workflow::{
    Demands, Distribution, Edge, Interconnect, JobOwner, Machine, Task, TaskVersion, Workflow,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: u64,
    name: String,
    user: Option<String>,
    account: Option<String>,
    partition: Option<String>,
    directory: Option<String>,
    bandwidth: Option<f64>,
    uplink_bandwidth: Option<f64>,
    link_failure_rate: Option<f64>,
    #[serde(alias = "machine")]
    machines: Vec<Machine>,
    #[serde(alias = "task")]
    tasks: Vec<WrittenTask>,
    #[serde(alias = "edge")]
    edges: Vec<Link>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenTask {
    name: String,
    work: Option<f64>,
    times: Option<Vec<f64>>,
    command: Option<String>,
    safe_twice: bool,
    after: Vec<String>,
    /// What it sends each task that names it in `after`.
    output: f64,
    not_before: f64,
    cpus: Option<u32>,
    memory_mb: Option<u64>,
    gpus: Option<u32>,
    limit_minutes: Option<u32>,
    partition: Option<String>,
    features: Vec<String>,
    distribution: Option<Distribution>,
    demands: Demands,
    versions: Vec<TaskVersion>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Link {
    from: String,
    to: String,
    #[serde(default)]
    data: f64,
}

pub(super) fn read(source: Source) -> Result<Workflow, Diagnostic> {
    let file: File = source.parse()?;
    let names = source.names(file.tasks.iter().map(|task| &*task.name))?;
    let mut edges = Vec::new();
    for Link { from, to, data } in &file.edges {
        edges.push(Edge { from: names.find(from, to)?, to: names.find(to, from)?, data: *data });
    }
    for (to, WrittenTask { name, after, work, times, .. }) in file.tasks.iter().enumerate() {
        if work.is_some() == times.is_some() {
            let message = format!("task `{name}` needs either `work` or `times`");
            return Err(source.error(
                name,
                &message,
                "work is its seconds on a machine of speed 1",
            ));
        }
        for parent in after {
            let from = names.find(parent, name)?;
            edges.push(Edge { from, to, data: file.tasks[from].output });
        }
    }
    let usual = file.bandwidth.map_or_else(Interconnect::default, Interconnect::of);
    let File { name, user, account, partition, directory, machines, .. } = file;
    Ok(Workflow {
        name,
        tasks: file.tasks.into_iter().map(task).collect(),
        edges,
        machines,
        spares: Vec::new(),
        machines_are_past: false,
        is_record: false,
        network: Interconnect {
            uplink_bandwidth: file.uplink_bandwidth.unwrap_or(usual.uplink_bandwidth),
            failure_rate: file.link_failure_rate.unwrap_or(usual.failure_rate),
            ..usual
        },
        owner: JobOwner { user, account, partition, directory },
    })
}

fn task(entry: WrittenTask) -> Task {
    Task {
        name: entry.name,
        work: entry.work.unwrap_or(0.0),
        times: entry.times,
        command: entry.command,
        safe_twice: entry.safe_twice,
        not_before: entry.not_before,
        cpus: entry.cpus,
        memory_mb: entry.memory_mb,
        gpus: entry.gpus,
        limit_minutes: entry.limit_minutes,
        partition: entry.partition,
        features: entry.features,
        distribution: entry.distribution,
        demands: entry.demands,
        versions: entry.versions,
    }
}
