//! `kilter log`.

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::value::{RawValue, to_raw_value};

use super::json::run_json;
use super::{Context, Status, cluster_for, output};
use crate::apply::index::ListedJournal;
use crate::apply::{Run, journal};
use crate::cluster::Nodes;
use crate::model::text::sha256;
use crate::model::{NodeName, nodeset};
use crate::ops::allow::approval_of;
use crate::ops::runs::{Unattended, find_journal, journals};

#[derive(clap::Args)]
pub struct Arguments {
    /// One run, with its diffs: its name or the beginning, or `last`
    run: Option<String>,
    /// How many runs to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// The runs under this standing approval. Without it, only the latest of each kind is shown
    #[arg(long, value_name = "ID", conflicts_with = "run")]
    approval: Option<String>,
}

#[derive(serde::Serialize)]
struct LogJson {
    runs: Vec<Box<RawValue>>,
}

impl Arguments {
    pub fn run(self, cx: &Context) -> Result<Status> {
        let options = cx.global.resolve()?;
        let mut journals = match &self.run {
            Some(name) => vec![find_journal(&options, name)?],
            None => journals(&options)?,
        };
        if let Some(id) = &self.approval {
            journals
                .retain(|it| approval_of(&it.path).is_some_and(|own| own.starts_with(id.trim())));
        }
        // Where nothing names the nodes, -x leaves out some of those that the runs were on.
        let mut named = BTreeSet::new();
        if options.is_narrowed() && options.take.is_empty() && matches!(options.nodes, Nodes::Ssh) {
            let sets: BTreeSet<_> =
                journals.iter().filter_map(|it| Some(it.summary().ok()?.nodes)).collect();
            named.extend(sets.iter().flat_map(|set| nodeset::expand(set)).flatten());
        }
        let cluster = options.is_narrowed().then(|| cluster_for(cx, &Vec::from_iter(named)));
        let cluster = cluster.transpose()?;
        let chosen =
            |node: &NodeName| cluster.as_ref().is_none_or(|cluster| cluster.is_chosen(node));
        let mut concerned = FxHashMap::default();
        let mut read = |journal: &ListedJournal| {
            if cluster.is_some() {
                let summary = journal.summary()?;
                let on_chosen =
                    *concerned.entry(sha256(summary.nodes.as_bytes())).or_insert_with(|| {
                        nodeset::expand(&summary.nodes).map_or(true, |all| all.iter().any(chosen))
                    });
                if !on_chosen && !summary.has_general_steps {
                    return Ok(None);
                }
            }
            let shows = |run: &Run| {
                (0..run.passes.len()).any(|at| run.results(at, &chosen).next().is_some())
            };
            journal::read(&journal.path).map(|run| Some(run).filter(shows))
        };

        // Only one run is in memory at a time.
        let (mut runs, mut stories, mut damaged) = (Vec::new(), Vec::new(), false);
        let mut unattended = Unattended::default();
        for journal in &journals {
            if runs.len() + stories.len() == self.limit {
                break;
            }
            if unattended.hides(journal) {
                continue;
            }
            let read = read(journal);
            if self.approval.is_none() && matches!(read, Ok(Some(_))) {
                unattended.show(journal);
            }
            match read {
                Ok(None) => {}
                Ok(Some(run)) if cx.global.json => {
                    runs.push(to_raw_value(&run_json(&journal.path, &run, &chosen))?);
                }
                Ok(Some(run)) => {
                    let lines = run.story(&chosen, self.run.is_some()).into_iter();
                    let mut story: String = lines.map(|(_, line)| line + "\n").collect();
                    if self.run.is_some() {
                        story += &format!("journal {}", journal.path.display());
                    }
                    stories.push(story);
                }
                Err(error) if self.run.is_some() => return Err(error.into()),
                Err(error) => {
                    output::note(format!("warning: {error}"));
                    damaged = true;
                }
            }
        }
        match (cx.global.json, stories.is_empty()) {
            (true, _) => output::json(&LogJson { runs })?,
            (_, true) => output::print("No run is on record.")?,
            _ => output::print(stories.join("\n"))?,
        }
        Ok(Status::look_if(damaged))
    }
}
