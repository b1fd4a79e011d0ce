//! Reading a workflow: Kilter's own form in TOML or JSON, WfFormat, DOT, or Snakemake's jobs.

mod dot;
mod dot_syntax;
mod native;
mod snakemake;
mod wfformat;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::workflow::{Distribution, Machine, Task, Workflow};
use crate::model::diagnostic::did_you_mean;
use crate::model::{Diagnostic, TextFile};
pub use snakemake::SnakemakeCall;

const TASK_LIMIT: usize = 100_000;
const EDGE_LIMIT: usize = 2_000_000;
/// With these, no sum or quotient of a file's numbers overflows.
const LARGEST: f64 = 1e18;
const SMALLEST: f64 = 1e-9;
/// The seconds that a task is taken to need where its file does not say.
const UNKNOWN_WORK: f64 = 60.0;

/// Machines for a preview of a file that names none.
fn stand_ins() -> Vec<Machine> {
    (1..=4).map(|number| Machine { name: format!("m{number}"), ..Machine::default() }).collect()
}

pub fn read(file: &TextFile) -> Result<Workflow, Diagnostic> {
    #[derive(Deserialize)]
    struct Head {
        version: Option<u64>,
        workflow: Option<IgnoredAny>,
    }
    let source = Source(file);
    let mut workflow = if dot::is_dot(file) {
        dot::read(source)?
    } else {
        let head: Head = source.parse()?;
        file.check_version(head.version)?;
        match head.workflow {
            Some(_) if file.is_json() => wfformat::read(source)?,
            _ => native::read(source)?,
        }
    };
    if workflow.name.is_empty() {
        let stem = std::path::Path::new(&file.path).file_stem();
        workflow.name = stem.unwrap_or_default().to_string_lossy().into_owned();
    }
    source.check(&workflow)?;
    Ok(workflow)
}

#[derive(Clone, Copy)]
struct Source<'a>(&'a TextFile);

/// Tasks by name.
struct Names<'a>(Source<'a>, FxHashMap<&'a str, usize>);

impl Names<'_> {
    fn find(&self, name: &str, wanted_by: &str) -> Result<usize, Diagnostic> {
        self.1.get(name).copied().ok_or_else(|| {
            let hint = did_you_mean(name, self.1.keys().copied());
            let message = format!("unknown task `{name}`, on an edge with `{wanted_by}`");
            self.0.error(name, &message, &hint.unwrap_or("no task has this name".to_owned()))
        })
    }
}

impl<'a> Source<'a> {
    fn parse<T: serde::de::DeserializeOwned>(self) -> Result<T, Diagnostic> {
        self.0.toml_or_json()
    }

    /// Points at the first mention of a name.
    fn error(self, name: &str, message: &str, hint: &str) -> Diagnostic {
        let text = &self.0.text;
        let quoted =
            ['"', '\''].iter().find_map(|quote| text.find(&format!("{quote}{name}{quote}")));
        let start = quoted.map(|at| at + 1).or_else(|| text.find(name));
        self.0.error(start.map_or(0..0, |at| at..at + name.len()), message, hint)
    }

    fn names(self, names: impl IntoIterator<Item = &'a str>) -> Result<Names<'a>, Diagnostic> {
        let mut places = FxHashMap::default();
        for (at, name) in names.into_iter().enumerate() {
            if places.insert(name, at).is_some() {
                return Err(self.error(
                    name,
                    &format!("two tasks are named `{name}`"),
                    "rename one",
                ));
            }
        }
        Ok(Names(self, places))
    }

    fn within(
        self,
        owner: &str,
        what: &str,
        value: f64,
        [low, high]: [f64; 2],
    ) -> Result<(), Diagnostic> {
        if (low..=high).contains(&value) {
            return Ok(());
        }
        let fault = if value < 0.0 { "negative" } else { "out of range" };
        let message = format!("the {what} of `{owner}` is {fault}: {value:?}");
        Err(self.error(owner, &message, &format!("give a number from {low:?} to {high:?}")))
    }

    fn check(self, workflow: &Workflow) -> Result<(), Diagnostic> {
        let Workflow { tasks, edges, machines, network, .. } = workflow;
        if tasks.is_empty() {
            return Err(self.error(
                "tasks",
                "the workflow has no tasks",
                "add [[tasks]], each with a name and its work",
            ));
        }
        if tasks.len() > TASK_LIMIT || edges.len() > EDGE_LIMIT {
            let message = format!("the limit is {TASK_LIMIT} tasks and {EDGE_LIMIT} edges");
            return Err(self.error("tasks", &message, "split the workflow"));
        }
        let (amount, rate) = ([0.0, LARGEST], [SMALLEST, LARGEST]);
        self.within("bandwidth", "value", network.bandwidth, rate)?;
        self.within("uplink_bandwidth", "value", network.uplink_bandwidth, rate)?;
        self.within("link_failure_rate", "value", network.failure_rate, amount)?;
        let mut seen = FxHashSet::default();
        for machine in machines {
            let name = &machine.name;
            if name.is_empty() || !seen.insert(name) {
                return Err(self.error(
                    name,
                    &format!("each machine needs a name of its own, and `{name}` is not"),
                    "",
                ));
            }
            self.within(name, "speed", machine.speed, rate)?;
            self.within(name, "failure_rate", machine.failure_rate, amount)?;
            self.within(name, "security", machine.security, amount)?;
            self.within(name, "price", machine.price, amount)?;
            self.within(name, "free_at", machine.free_at, amount)?;
        }
        tasks.iter().try_for_each(|task| self.check_task(task, machines.len()))?;
        for edge in edges.iter().filter(|edge| !(0.0..=LARGEST).contains(&edge.data)) {
            let what = format!("data from `{}` to the input", tasks[edge.from].name);
            self.within(&tasks[edge.to].name, &what, edge.data, amount)?;
        }
        self.check_cycles(workflow)
    }

    fn check_task(self, task: &Task, machines: usize) -> Result<(), Diagnostic> {
        let Task { name, demands, .. } = task;
        if name.trim().is_empty() {
            return Err(self.error(name, "a task has an empty name", ""));
        }
        if let Some(times) =
            task.times.as_ref().filter(|times| times.len() != machines || machines == 0)
        {
            let message = format!("`{name}` has {} times for {machines} machines", times.len());
            return Err(self.error(
                name,
                &message,
                "give one for each of the file's machines, or give `work`",
            ));
        }
        let all = |what, values: &[f64], high| {
            values.iter().try_for_each(|&value| self.within(name, what, value, [0.0, high]))
        };
        all("time", &[task.work], LARGEST)?;
        all("time", task.times.as_deref().unwrap_or_default(), LARGEST)?;
        all("not_before", &[task.not_before], LARGEST)?;
        all("deadline", demands.deadline.as_slice(), LARGEST)?;
        all("security", demands.security.as_slice(), LARGEST)?;
        all("priority", &[demands.priority], LARGEST)?;
        all("reliability", demands.reliability.as_slice(), 1.0)?;
        all("accuracy", demands.accuracy.as_slice(), 1.0)?;
        for version in &task.versions {
            all("accuracy", &[version.accuracy], 1.0)?;
            all("scale", &[version.scale], 1e6)?;
        }
        match task.distribution {
            // Wider, and times would be negative: always, or too often to cut off unnoticed.
            Some(Distribution::Normal { cv } | Distribution::Uniform { cv }) => {
                all("cv", &[cv], 0.5)
            }
            Some(Distribution::Lognormal { cv } | Distribution::Gamma { cv }) => {
                all("cv", &[cv], 10.0)
            }
            Some(Distribution::Exponential {}) | None => Ok(()),
        }
    }

    fn check_cycles(self, workflow: &Workflow) -> Result<(), Diagnostic> {
        let ends = workflow.edges.iter().map(|edge| (edge.from as u32, edge.to as u32));
        let graph = DiGraph::<(), ()>::from_edges(ends);
        let mut knots = kosaraju_scc(&graph).into_iter();
        let Some(mut knot) = knots.find(|it| it.len() > 1 || graph.contains_edge(it[0], it[0]))
        else {
            return Ok(());
        };
        knot.sort();
        // Every member has a successor inside, so a walk must meet itself.
        let (mut walk, mut next) = (indexmap::IndexSet::new(), knot[0]);
        while walk.insert(next) {
            next = graph.neighbors(next).find(|it| knot.binary_search(it).is_ok()).unwrap_or(next);
        }
        let cycle = walk.iter().skip_while(|&&node| node != next).chain([&next]);
        let mut names: Vec<_> = cycle.map(|node| &*workflow.tasks[node.index()].name).collect();
        if names.len() > 12 {
            names.splice(10..names.len() - 1, ["..."]);
        }
        let message = format!("the tasks wait for each other in a cycle: {}", names.join(" -> "));
        Err(self.error(names[0], &message, "remove one of these edges"))
    }
}
