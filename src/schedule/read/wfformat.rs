//! WfCommons' WfFormat, 1.0 to 1.5. An edge carries the files that one end writes and the other reads.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::{Source, stand_ins};
use crate::model::Diagnostic;
use crate::schedule::workflow::{Edge, Machine, Task, Workflow};

const VERSIONS: [&str; 6] = ["1.0", "1.1", "1.2", "1.3", "1.4", "1.5"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    #[serde(default)]
    name: String,
    schema_version: Option<String>,
    workflow: Part,
}

/// Until 1.4 a workflow is one part; in 1.5 it holds two.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    #[serde(alias = "jobs")]
    tasks: Vec<Entry>,
    files: Vec<File>,
    machines: Vec<Host>,
    specification: Option<Box<Part>>,
    execution: Option<Box<Part>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: String,
    id: String,
    #[serde(alias = "runtime")]
    runtime_in_seconds: Option<f64>,
    parents: Vec<String>,
    children: Vec<String>,
    files: Vec<File>,
    input_files: Vec<String>,
    output_files: Vec<String>,
    command: Option<Command>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    id: String,
    name: String,
    /// The early schemas say kilobytes, but the published files hold bytes.
    #[serde(alias = "size")]
    size_in_bytes: f64,
    link: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Command {
    program: String,
    arguments: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Host {
    node_name: String,
}

pub(super) fn read(source: Source) -> Result<Workflow, Diagnostic> {
    let Document { name, schema_version, workflow } = source.parse()?;
    if let Some(version) = schema_version.filter(|it| !VERSIONS.contains(&it.as_str())) {
        let message = format!("WfFormat {version} is not known");
        return Err(source.error("schemaVersion", &message, "Kilter reads 1.0 to 1.5"));
    }
    let plan = workflow.specification.as_deref().unwrap_or(&workflow);
    let record = workflow.execution.as_deref().unwrap_or(&workflow);
    // Names may repeat in 1.5, where parents are given by id.
    let by_id = workflow.specification.is_some();
    let key = |entry: &'_ Entry| if by_id { entry.id.clone() } else { entry.name.clone() };
    let keys: Vec<_> = plan.tasks.iter().map(key).collect();
    let names = source.names(keys.iter().map(String::as_str))?;
    let recorded: FxHashMap<_, _> = record.tasks.iter().map(|entry| (key(entry), entry)).collect();

    let mut tasks = Vec::new();
    let mut pairs = BTreeSet::new();
    for (at, (entry, name)) in plan.tasks.iter().zip(&keys).enumerate() {
        let ran = recorded.get(name);
        let Some(work) = ran.and_then(|ran| ran.runtime_in_seconds) else {
            let message = format!("task `{name}` has no run time");
            return Err(source.error(
                name,
                &message,
                "a schedule needs each task's runtimeInSeconds",
            ));
        };
        let command = ran.and_then(|ran| ran.command.as_ref()).and_then(Command::line);
        tasks.push(Task { name: name.clone(), work, command, ..Task::default() });
        for parent in &entry.parents {
            pairs.insert((names.find(parent, name)?, at));
        }
        for child in &entry.children {
            pairs.insert((at, names.find(child, name)?));
        }
    }

    let own_files =
        plan.tasks.iter().flat_map(|entry| &entry.files).map(|file| (&*file.name, file));
    let files = plan.files.iter().map(|file| (&*file.id, file)).chain(own_files);
    let sizes: FxHashMap<_, _> = files.map(|(name, file)| (name, file.size_in_bytes)).collect();
    let inputs: Vec<_> = plan.tasks.iter().map(|it| it.linked("input", &it.input_files)).collect();
    let outputs: Vec<_> =
        plan.tasks.iter().map(|it| it.linked("output", &it.output_files)).collect();
    let edges = pairs.into_iter().map(|(from, to)| {
        let shared = outputs[from].intersection(&inputs[to]);
        Edge { from, to, data: shared.filter_map(|file| sizes.get(file)).sum() }
    });

    let hosts: BTreeSet<_> = record.machines.iter().map(|host| host.node_name.clone()).collect();
    let machines = match hosts.is_empty() {
        true => stand_ins(),
        false => hosts.into_iter().map(|name| Machine { name, ..Machine::default() }).collect(),
    };
    Ok(Workflow {
        name,
        tasks,
        edges: edges.collect(),
        machines,
        machines_are_past: true,
        is_record: true,
        ..Workflow::default()
    })
}

impl Entry {
    fn linked<'a>(&'a self, link: &str, listed: &'a [String]) -> FxHashSet<&'a str> {
        let own = self.files.iter().filter(|file| file.link == link).map(|file| &*file.name);
        own.chain(listed.iter().map(String::as_str)).collect()
    }
}

impl Command {
    /// Some systems record a whole script as the program, so only the arguments are quoted.
    fn line(&self) -> Option<String> {
        let quoter = shlex::Quoter::new().allow_nul(true);
        let mut line = self.program.clone();
        for argument in &self.arguments {
            let word = argument.as_str().map_or_else(|| argument.to_string(), str::to_owned);
            line = format!("{line} {}", quoter.quote(&word).ok()?);
        }
        (!self.program.is_empty()).then_some(line)
    }
}
