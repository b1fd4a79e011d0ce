//! `kilter log`.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Context, Status, engine_for, is_demo, output};
use crate::apply::{Run, journal};
use crate::engine::runs::{find_journal, journals};
use crate::model::NodeName;
use crate::plan::nodes_of;

#[derive(clap::Args)]
pub struct Arguments {
    /// One run, with its diffs: its name or the beginning, or `last`
    run: Option<String>,
    /// How many runs to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    limit: usize,
}

impl Arguments {
    pub fn run(self, cx: &Context) -> Result<Status> {
        let options = cx.global.resolve()?;
        let paths = match &self.run {
            Some(name) => vec![find_journal(&options.state, is_demo(&options), name)?],
            None => journals(&options.state, is_demo(&options))?,
        };
        let narrowed = options.is_narrowed();
        let (mut runs, mut damaged) = (Vec::new(), false);
        for path in paths.into_iter().take(if narrowed { usize::MAX } else { self.limit }) {
            match journal::read(&path) {
                Ok(run) => runs.push((path, run)),
                Err(error) if self.run.is_some() => return Err(error.into()),
                Err(error) => {
                    output::note(format!("warning: {error}"));
                    damaged = true;
                }
            }
        }
        let nodes = nodes_of(runs.iter().flat_map(|(_, run)| &run.plan.steps));
        let engine = narrowed.then(|| engine_for(cx, &nodes)).transpose()?;
        let chosen = |node: &NodeName| engine.as_ref().is_none_or(|engine| engine.is_chosen(node));
        runs.retain(|(_, run)| {
            (0..run.sittings.len()).any(|at| run.results(at, &chosen).next().is_some())
        });
        runs.truncate(self.limit);

        if cx.global.json {
            let runs = runs.iter().map(|(path, run)| run_json(path, run, &chosen));
            output::json(&json!({ "runs": Value::from_iter(runs) }))?;
        } else if runs.is_empty() {
            output::print("No run is on record.")?;
        } else {
            let stories = runs.iter().map(|(path, run)| {
                let lines = run.story(&chosen, self.run.is_some()).into_iter();
                let story: String = lines.map(|(_, line)| line + "\n").collect();
                if self.run.is_some() {
                    format!("{story}journal {}", path.display())
                } else {
                    story
                }
            });
            output::print(stories.collect::<Vec<_>>().join("\n"))?;
        }
        Ok(Status::look_if(damaged))
    }
}

fn run_json(path: &Path, run: &Run, chosen: &dyn Fn(&NodeName) -> bool) -> Value {
    let sittings = run.sittings.iter().enumerate().map(|(at, sitting)| {
        let steps = run.results(at, chosen).map(|(position, time, standing)| {
            let step = &run.plan.steps[position];
            json!({
                "node": step.target.to_string(),
                "key": step.subject,
                "path": step.action.path(),
                "status": standing.status.word(),
                "detail": Some(&standing.detail).filter(|detail| !detail.is_empty()),
                "outputs": standing.outputs,
                "time": time,
            })
        });
        json!({
            "action": run.verb(at),
            "user": sitting.user,
            "time": sitting.time,
            "ending": run.ending(at),
            "steps": Value::from_iter(steps),
        })
    });
    json!({
        "run": run.id,
        "plan": run.plan.id,
        "title": run.plan.title,
        "cluster": run.plan.origin.cluster,
        "journal": path.to_string_lossy(),
        "actions": Value::from_iter(sittings),
    })
}
