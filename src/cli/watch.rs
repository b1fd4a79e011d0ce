//! `kilter watch`.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::{Context, Status, output};
use crate::watch::json::ProblemJson;
use crate::watch::{Watcher, describe};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep looking with nobody there, and tell of each problem
    #[command(after_help = "Example:\n  kilter watch -i hosts.toml")]
    Watch,
}

#[derive(Serialize)]
struct EventJson<'a> {
    event: &'a str,
    problem: ProblemJson<'a>,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let global = cx.global.clone();
        let watcher = Watcher::start(cx.cluster_or_slurms()?, Arc::new(move || global.resolve()))?;
        let (watch, mut terminations) = (&watcher.watch, signal(SignalKind::terminate())?);
        let known = watch.cluster().open_problems()?.into_iter();
        let mut told: BTreeMap<_, _> = known.map(|it| (it.id, it.revision)).collect();
        let tell = async {
            let mut problems = watch.problems();
            while problems.changed().await.is_ok() {
                for problem in problems.borrow().iter() {
                    let event = match told.insert(problem.id.clone(), problem.revision) {
                        None if problem.is_open() => "opened",
                        Some(last) if last < problem.revision && problem.is_open() => "changed",
                        Some(last) if last < problem.revision => "cleared",
                        _ => continue,
                    };
                    let (now, nodes) = (watch.cluster().now(), describe::nodes(problem));
                    match cx.global.json {
                        true => output::json(&EventJson {
                            event,
                            problem: ProblemJson::of(problem, now),
                        })?,
                        false => {
                            output::print(format!("{event} {nodes}: {}", problem.symptom.summary))?
                        }
                    }
                }
            }
            anyhow::Ok(())
        };
        tokio::select! {
            _ = tokio::spawn(watch.clone().run()) => {}
            told = tell => told?,
            _ = terminations.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        Ok(Status::Well)
    }
}
