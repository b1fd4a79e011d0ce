//! `kilter log`.

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::value::{RawValue, to_raw_value};

use super::json::run_json;
use super::{Context, Status, cluster_for, output};
use crate::apply::index::ListedJournal;
use crate::apply::{Run, journal};
use crate::cli::exec::{RecordJson, record_json};
use crate::cluster::Nodes;
use crate::model::text::sha256;
use crate::model::{NodeName, nodeset};
use crate::ops::allow::approval_of;
use crate::ops::runs::{Unattended, commands, find_journal, journals};

/// Among the other runs, an unattended one of more lines is shown without its steps.
const SHORT_STORY: usize = 8;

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
struct LogJson<'a> {
    runs: Vec<Box<RawValue>>,
    commands: Vec<RecordJson<'a>>,
}

impl Arguments {
    pub fn run(self, cx: &Context) -> Result<Status> {
        let options = cx.global.resolve()?;
        let (mut commands, mut unreadable) = commands(&options)?;
        if self.run.is_some() || self.approval.is_some() {
            let name =
                self.run.as_ref().map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty());
            commands.retain(|it| name.as_ref().is_some_and(|name| it.begun.id.starts_with(name)));
            unreadable.clear();
        }
        let mut journals = match &self.run {
            Some(name) => match find_journal(&options, name) {
                Err(_) if !commands.is_empty() => Vec::new(),
                found => vec![found?],
            },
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
            named.extend(commands.iter().flat_map(|it| it.nodes()));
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
                    let mut lines = Vec::from_iter(lines.map(|(_, line)| line + "\n"));
                    let is_listing = self.run.is_none() && self.approval.is_none();
                    if let Some(id) = approval_of(&journal.path).filter(|_| is_listing) {
                        let is_short = lines.len() <= SHORT_STORY;
                        lines.retain(|line| is_short || !line.starts_with("    "));
                        lines
                            .push(format!("  all that ran under it: kilter log --approval {id}\n"));
                    }
                    let mut story = lines.concat();
                    if self.run.is_some() {
                        story += &format!("journal {}", journal.path.display());
                    }
                    stories.push((journal.order, story));
                }
                Err(error) if self.run.is_some() => return Err(error.into()),
                Err(error) => {
                    output::note(format!("warning: {error}"));
                    damaged = true;
                }
            }
        }
        unreadable.iter().for_each(|error| output::note(format!("warning: {error:#}")));
        let commands = commands.iter().filter(|it| it.nodes().iter().any(chosen)).take(self.limit);
        if cx.global.json {
            let commands = commands.map(|it| record_json(it, &chosen)).collect();
            output::json(&LogJson { runs, commands })?;
        } else {
            stories.extend(commands.map(|it| {
                (
                    it.begun.time,
                    it.story(&chosen).into_iter().map(|(_, line)| line + "\n").collect(),
                )
            }));
            stories.sort_by_key(|(order, _)| std::cmp::Reverse(*order));
            let stories = Vec::from_iter(stories.into_iter().take(self.limit).map(|it| it.1));
            output::print(if stories.is_empty() {
                "No run is on record.".into()
            } else {
                stories.join("\n")
            })?;
        }
        Ok(Status::look_if(damaged || !unreadable.is_empty()))
    }
}
