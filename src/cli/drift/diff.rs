//! `kilter diff`.

use anyhow::Result;
use serde::Serialize;

use super::require_known;
use crate::cli::{Context, Status, output};
use crate::cluster::Nodes;
use crate::drift::intent::past;
use crate::drift::{FactsDiff, KeyChoice};
use crate::model::{NodeName, Text};
use crate::ops;

#[derive(clap::Args)]
pub struct Arguments {
    /// A node. Without one, --since compares every chosen node with its past
    #[arg(required_unless_present = "since")]
    a: Option<NodeName>,
    /// Another node
    #[arg(required_unless_present = "since", conflicts_with = "since")]
    b: Option<NodeName>,
    /// Compare with the node as it was then: 3d, 2027-03-01, 2027-03-01T08:00 (UTC)
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Show only these keys, in full; * stands for any text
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
        let since = self.since.as_deref().unwrap_or_default();
        let Some(node) = &self.a else { return super::changes::run(cx, since, &self.key).await };
        let mut options = cx.global.resolve()?;
        if options.take.is_empty() && matches!(options.nodes, Nodes::Ssh) {
            options.take = [node].into_iter().chain(&self.b).map(|n| n.to_string()).collect();
        }
        let cluster = cx.cluster_with(&options)?;
        let comparing = cx.waiting("Comparing", async |control| match &self.b {
            Some(b) => ops::drift::diff_nodes(&cluster, node, b, control).await,
            None => {
                ops::drift::diff_past(&cluster, node, past(since, cluster.now())?, control).await
            }
        });
        let mut comparison = comparing.await?;
        let found = comparison.differences.iter().map(|it| &it.key).chain(&comparison.unknown);
        // Two nodes that both lack a key do agree, so here this is no error.
        if let Err(doubt) =
            require_known(&cluster.snapshot_with_peers(), &self.key, found.map(|key| &**key))
        {
            output::note(format!("warning: {doubt}"));
        }
        let choice = KeyChoice::new(&self.key);
        comparison.differences.retain(|difference| choice.covers(&difference.key));
        comparison.unknown.retain(|key| choice.reaches(key));

        let mut differences = Vec::new();
        for difference in &comparison.differences {
            let (key, [a, b]) = (&*difference.key, &difference.values);
            let mut diff = None;
            if let Some(other) = self.b.as_ref().filter(|_| {
                cx.global.json && !self.key.is_empty() && ops::fix::is_watched(&cluster, key)
            }) {
                match ops::fix::diff_file(&cluster, key, node, other).await {
                    Ok(text) => diff = Some(text),
                    Err(error) => output::note(format!("no diff of {key}: {error:#}")),
                }
            }
            differences.push(Difference { key, a, b, diff });
        }
        // What was asked for and not read is not known to be the same.
        let unsure = !comparison.unknown.is_empty() && (!choice.is_all() || comparison.same == 0);
        let status = Status::look_if(!differences.is_empty() || unsure);
        if cx.global.json {
            let FactsDiff { names: [a, b], same, unknown, .. } = &comparison;
            output::json(&Document { a, b, differences, same: *same, unknown })?;
        } else {
            match self.key.is_empty() {
                true => output::print(&comparison)?,
                false => output::print(format!("{comparison:#}"))?,
            }
            let (nodes, whole) =
                (Vec::from_iter(self.a.iter().chain(&self.b).cloned()), !self.key.is_empty());
            output::print_any(
                &ops::file_diff::of_comparison(&cluster, &comparison, &nodes, whole).await,
            )?;
        }
        Ok(status)
    }
}
