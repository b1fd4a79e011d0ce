//! `kilter check`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::heat::WIDTH;
use super::{Context, Status, output};
use crate::cluster::Nodes;
use crate::model::file::replace;
use crate::model::problem::Clue;
use crate::watch::Watch;
use crate::watch::check::{CheckVerdict, NodeCheck};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether a node may go back into service, by its health, drift and heat
    #[command(after_help = "Examples:\n  kilter check cn029 --demo\n  \
        kilter check cn017 -i hosts.toml --report vendor.txt\n  kilter check --local --brief")]
    Check(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The node, or a few: cn017, 'cn[017-020]'. Its peers come from the inventory
    #[arg(value_name = "NODE")]
    nodeset: Option<String>,
    /// Write a report for the vendor here, with models and serial numbers
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print one line for each node: its name, fit, unfit or unknown, and the reason
    #[arg(long)]
    brief: bool,
}

#[derive(Serialize)]
struct CheckJson<'a> {
    time: Timestamp,
    verdict: &'static str,
    nodes: Vec<NodeJson<'a>>,
}

#[derive(Serialize)]
struct NodeJson<'a> {
    node: &'a str,
    verdict: &'static str,
    reason: Option<String>,
    faults: Vec<FaultJson<'a>>,
    unseen: Vec<LineJson<'a>>,
    basis: Vec<LineJson<'a>>,
    slurm: Option<&'a str>,
}

#[derive(Serialize)]
struct FaultJson<'a> {
    kind: &'a str,
    severity: &'static str,
    unfit: bool,
    summary: &'a str,
    evidence: Vec<LineJson<'a>>,
    next: &'a str,
    problem: Option<&'a str>,
}

#[derive(Serialize)]
struct LineJson<'a> {
    label: &'a str,
    text: &'a str,
}

fn lines(clues: &[Clue]) -> Vec<LineJson<'_>> {
    clues.iter().map(|it| LineJson { label: &it.label, text: &it.text }).collect()
}

fn node_json(check: &NodeCheck) -> NodeJson<'_> {
    let faults = check.faults.iter().map(|it| FaultJson {
        kind: &it.symptom.kind,
        severity: it.symptom.severity.name(),
        unfit: it.symptom.unfit,
        summary: &it.symptom.summary,
        evidence: lines(&it.symptom.evidence),
        next: &it.symptom.next,
        problem: it.problem.as_deref(),
    });
    NodeJson {
        node: &check.node,
        verdict: check.verdict().name(),
        reason: check.reason(),
        faults: faults.collect(),
        unseen: lines(&check.unseen),
        basis: lines(&check.basis),
        slurm: check.in_slurm.as_deref(),
    }
}

fn brief(check: &NodeCheck) -> String {
    let reason = check.reason().map(|reason| format!(" {reason}")).unwrap_or_default();
    format!("{} {}{reason}", check.node, check.verdict().name())
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Check(Arguments { nodeset, report, brief: is_brief }) = self;
        let mut options = cx.global.resolve()?;
        ensure!(
            nodeset.is_some() || !options.take.is_empty() || matches!(options.nodes, Nodes::Local),
            "name the node to check, as in `kilter check cn017`, or give --local"
        );
        let cluster = match &nodeset {
            // With -w too, those are the peers.
            Some(nodeset) if options.take.is_empty() => {
                if !options.names_nodes() && options.settings.slurm.is_local() {
                    options.settings.inventory = Some("slurm".into());
                }
                options.take.push(nodeset.clone());
                cx.cluster_with(&options)?
            }
            _ => cx.cluster_or_slurms()?,
        };
        let mut nodes = cluster.chosen();
        if let Some(nodeset) = nodeset.filter(|it| options.take != [it.clone()]) {
            nodes = crate::model::nodeset::expand(&nodeset)?;
            let stray = nodes.iter().find(|node| !cluster.is_chosen(node));
            stray.map_or(Ok(()), |node| {
                Err(anyhow::anyhow!("{node} is not among the nodes of -w; add it there"))
            })?;
        }
        let watch = Watch::new(cluster);
        let checks =
            cx.waiting("checking", async |control| watch.check(&nodes, control).await).await?;
        let verdict = checks.iter().map(NodeCheck::verdict).max().unwrap_or(CheckVerdict::Unknown);
        match is_brief {
            _ if cx.global.json => output::json(&CheckJson {
                time: watch.cluster().now(),
                verdict: verdict.name(),
                nodes: checks.iter().map(node_json).collect(),
            })?,
            true => output::print(Vec::from_iter(checks.iter().map(brief)).join("\n"))?,
            false => {
                output::print(Vec::from_iter(checks.iter().map(|it| it.text(WIDTH))).join("\n\n"))?
            }
        }
        if let Some(path) = report {
            let work = async |control: &_| watch.report_checks(&checks, control).await;
            let text = cx.waiting("reading serial numbers", work).await?;
            replace(&path, 0o666, text.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
            output::note(format!("Wrote {}.", path.display()));
        }
        Ok(Status::look_if(verdict != CheckVerdict::Fit))
    }
}
