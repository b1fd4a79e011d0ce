//! `kilter diff`.

use anyhow::Result;
use serde::Serialize;

use super::{require_known, wanted};
use crate::cli::{Context, Status, output};
use crate::drift::Comparison;
use crate::drift::intent::past;
use crate::engine::Nodes;
use crate::model::{NodeName, Text};

#[derive(clap::Args)]
pub struct Arguments {
    /// A node
    a: NodeName,
    /// Another node
    #[arg(required_unless_present = "since", conflicts_with = "since")]
    b: Option<NodeName>,
    /// Compare with the node as it was then: 3d, 2027-03-01, 2027-03-01T08:00 (UTC)
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Show only these keys, in full and with the diff of a watched file; * stands for any text
    #[arg(long, value_name = "KEY")]
    key: Vec<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    a: &'a str,
    b: &'a str,
    differences: Vec<Difference<'a>>,
    same: usize,
    unknown: &'a [Text],
}

#[derive(Serialize)]
struct Difference<'a> {
    key: &'a str,
    a: &'a Option<Text>,
    b: &'a Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

impl Arguments {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let mut options = cx.global.resolve()?;
        if options.take.is_empty() && matches!(options.nodes, Nodes::Ssh) {
            options.take = [&self.a].into_iter().chain(&self.b).map(|n| n.to_string()).collect();
        }
        let engine = cx.engine_with(&options)?;
        let comparing = cx.waiting("Comparing", async |control| match &self.b {
            Some(b) => engine.diff_nodes(&self.a, b, control).await,
            None => {
                let since = self.since.as_deref().unwrap_or_default();
                engine.diff_past(&self.a, past(since, engine.now())?, control).await
            }
        });
        let mut comparison = comparing.await?;
        let found = comparison.differences.iter().map(|it| &it.key).chain(&comparison.unknown);
        // Two nodes that both lack a key do agree, so here this is no error.
        if let Err(doubt) = require_known(&engine.snapshot(), &self.key, found.map(|key| &**key)) {
            output::note(format!("warning: {doubt}"));
        }
        comparison.differences.retain(|difference| wanted(&self.key, &difference.key));
        comparison.unknown.retain(|key| wanted(&self.key, key));

        let mut differences = Vec::new();
        for difference in &comparison.differences {
            let (key, [a, b]) = (&*difference.key, &difference.values);
            let mut diff = None;
            if let Some(other) =
                self.b.as_ref().filter(|_| !self.key.is_empty() && engine.is_watched(key))
            {
                match engine.diff_file(key, &self.a, other).await {
                    Ok(text) => diff = Some(text),
                    Err(error) => output::note(format!("no diff of {key}: {error:#}")),
                }
            }
            differences.push(Difference { key, a, b, diff });
        }
        let status = Status::look_if(!differences.is_empty());
        if cx.global.json {
            let Comparison { names: [a, b], same, unknown, .. } = &comparison;
            output::json(&Document { a, b, differences, same: *same, unknown })?;
        } else {
            match self.key.is_empty() {
                true => output::print(&comparison)?,
                false => output::print(format!("{comparison:#}"))?,
            }
            differences.iter().filter_map(|d| d.diff.as_ref()).try_for_each(output::print)?;
        }
        Ok(status)
    }
}
