//! `kilter exec`.

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::value_parser;
use jiff::Timestamp;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, interval_at};

use super::{Context, Status, output};
use crate::cluster::Cluster;
use crate::model::text::{clipped, count};
use crate::model::{Control, NodeName, nodeset};
use crate::ops::exec::{
    self, CommandRecord, ExecRequest, ExecResults, OutputGroup, ending_name, ending_reason,
};
use crate::transport::RemoteCommand;

/// While nodes are awaited, what has come is printed this often. Sooner would fold less.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run one command on the chosen nodes, and fold like outputs
    #[command(after_help = "It is confirmed and journalled, and cannot be undone.\n\nExamples:
  kilter exec 'uname -r' -w 'cn[001-200]'
  kilter exec --diff -w @gpu -- cat /etc/slurm/gres.conf")]
    Exec(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// For the login's shell, in quotes
    #[arg(required_unless_present = "words", conflicts_with = "words")]
    command: Option<String>,
    /// Or its words, which are joined by spaces as ssh joins them
    #[arg(last = true, value_name = "WORD")]
    words: Vec<String>,
    /// End it on each node after this long
    #[arg(long, value_name = "SECONDS", default_value_t = exec::USUAL_SECONDS)]
    #[arg(value_parser = value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// Keep this much of each node's output, and as much of its errors
    #[arg(long, value_name = "KB", default_value_t = exec::USUAL_KB as u64)]
    #[arg(value_parser = value_parser!(u64).range(1..=exec::MOST_KB as u64))]
    max_output: u64,
    /// Show how each group's output differs from the largest group's
    #[arg(long)]
    diff: bool,
    /// Run it as root, through sudo -n
    #[arg(long)]
    sudo: bool,
    /// Run it on so many nodes at a time [default: all]
    #[arg(long, value_name = "N")]
    fanout: Option<NonZeroUsize>,
    /// Under require_approval, run it on your own word; the log shows the reason
    #[arg(long, value_name = "REASON")]
    without_approval: Option<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    id: &'a str,
    results: Vec<GroupJson<'a>>,
}

#[derive(Serialize)]
struct GroupJson<'a> {
    nodes: Vec<&'a NodeName>,
    ending: &'static str,
    status: Option<i32>,
    reason: Option<&'a str>,
    stdout: Cow<'a, str>,
    stderr: &'a str,
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

/// One command of `kilter log`.
#[derive(Serialize)]
pub struct RecordJson<'a> {
    id: &'a str,
    command: &'a str,
    cluster: &'a str,
    journal: Cow<'a, str>,
    user: &'a str,
    time: Timestamp,
    state: &'static str,
    without_approval: Option<&'a str>,
    nodes: Vec<NodeName>,
    results: Vec<EndingJson<'a>>,
}

#[derive(Serialize)]
struct EndingJson<'a> {
    nodes: Vec<NodeName>,
    ending: &'a str,
    status: Option<i32>,
    reason: Option<&'a str>,
}

pub fn record_json<'a>(
    record: &'a CommandRecord,
    chosen: &dyn Fn(&NodeName) -> bool,
) -> RecordJson<'a> {
    let results = record.endings(chosen).into_iter().map(|(it, nodes)| EndingJson {
        nodes,
        ending: &it.ending,
        status: it.status,
        reason: it.reason.as_deref(),
    });
    let begun = &record.begun;
    RecordJson {
        id: &begun.id,
        command: &begun.command,
        cluster: &begun.origin.cluster,
        journal: record.path.to_string_lossy(),
        user: &begun.user,
        time: begun.time,
        state: record.state(),
        without_approval: begun.without_approval.as_deref(),
        nodes: record.nodes().into_iter().filter(chosen).collect(),
        results: results.collect(),
    }
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let (Self::Exec(arguments), cluster) = (self, cx.cluster()?);
        refuse_stray_choice(&cluster, &arguments.words)?;
        let nodes = cluster.chosen();
        let preview = exec::preview(&cluster, nodes, arguments.request()).await?;
        output::note(&preview);
        let number = preview.nodes.len();
        let question =
            format!("\nRun it on {}? Type the number of nodes to go ahead:", count(number, "node"));
        cx.confirm(&question, &number.to_string()).await?;
        output::note("");

        let (control, results) = (Control::default(), watch::Sender::new(ExecResults::default()));
        let (mut interrupts, mut terminations) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (mut ticks, mut told) = (interval_at(Instant::now() + PAUSE, PAUSE), Told::default());
        // On a task of its own, so that a reader who is slow to take our output delays no deadline.
        let mut running = tokio::spawn({
            let (control, results) = (control.clone(), results.clone());
            async move { exec::run(&cluster, &preview, &control, &results).await }
        });
        loop {
            tokio::select! {
                ended = &mut running => break ended??,
                _ = async { tokio::select! {
                    _ = interrupts.recv() => {},
                    _ = terminations.recv() => {},
                } } => {
                    output::note("stopping it on the nodes");
                    control.cancel();
                }
                _ = ticks.tick() => {
                    let is_streamed = !cx.global.json && !arguments.diff;
                    let (news, awaited) = told.news(&results.borrow(), is_streamed);
                    news.iter().try_for_each(output::print)?;
                    awaited.into_iter().for_each(output::note);
                }
            }
        }
        let results = results.borrow();
        match (cx.global.json, arguments.diff) {
            (true, with_diffs) => print_json(&results, with_diffs)?,
            (_, true) => print_diffs(&results)?,
            _ => told.news(&results, true).0.iter().try_for_each(output::print)?,
        }
        let groups = results.largest_first().into_iter();
        for group in groups.filter(|it| told.in_parts.contains(&it.nodes[0])) {
            output::note(format!("as {} in all: {}", group.nodes[0], group.heading()));
        }
        results.warning.iter().for_each(|warning| output::note(format!("warning: {warning}")));
        output::note(format!("\nexec {}: {}", results.id, results.tally()));
        Ok(Status::look_if(!results.is_well()))
    }
}

/// After `--`, a `-w` or `-x` that was meant for Kilter would go to every node with the command.
fn refuse_stray_choice(cluster: &Cluster, words: &[String]) -> Result<()> {
    for (at, word) in words.iter().enumerate() {
        let Some(rest) = word.strip_prefix("-w").or(word.strip_prefix("-x")) else { continue };
        let set = words.get(at + 1).filter(|_| rest.is_empty()).map_or(rest, String::as_str);
        ensure!(
            !cluster.expand(set).is_ok_and(|nodes| nodes.iter().any(|it| cluster.is_chosen(it))),
            "nothing was run: {} {set} stands after --, so it would be part of the command; \
             put it before --, or give the whole command in quotes",
            &word[..2]
        );
    }
    Ok(())
}

impl Arguments {
    fn request(&self) -> ExecRequest {
        let command = RemoteCommand {
            text: self.command.clone().unwrap_or_else(|| self.words.join(" ")),
            as_root: self.sudo,
            deadline: Duration::from_secs(self.timeout),
            most_bytes: (self.max_output as usize) << 10,
        };
        let fanout = self.fanout.map(NonZeroUsize::get);
        ExecRequest { command, fanout, without_approval: self.without_approval.clone() }
    }
}

/// What has been printed while the command runs.
#[derive(Default)]
struct Told {
    /// For each group, by its first node: how many of its nodes.
    nodes: rustc_hash::FxHashMap<NodeName, usize>,
    /// The first nodes of the groups that came in several parts.
    in_parts: rustc_hash::FxHashSet<NodeName>,
    awaited: usize,
}

impl Told {
    /// The groups or parts of groups that are new, and who is awaited if that has changed.
    fn news(&mut self, results: &ExecResults, with_groups: bool) -> (Vec<String>, Option<String>) {
        let mut news = Vec::new();
        for group in results.largest_first().into_iter().filter(|_| with_groups) {
            let (first, text) = (&group.nodes[0], group.text());
            let told = self.nodes.insert(first.clone(), group.nodes.len()).unwrap_or(0);
            let new = OutputGroup { nodes: &group.nodes[told..], ..group };
            self.in_parts.extend((told > 0 && !new.nodes.is_empty()).then(|| first.clone()));
            match told {
                _ if new.nodes.is_empty() => {}
                1.. if !text.is_empty() => news.push(block(&new, &format!("(as {first} above)"))),
                _ => news.push(block(&new, &text)),
            }
        }
        let has_changed =
            std::mem::replace(&mut self.awaited, results.awaited.len()) != results.awaited.len();
        let awaited = has_changed.then(|| {
            let set = clipped(&nodeset::fold(&results.awaited), 60);
            format!("waiting for {set} ({})", results.awaited.len())
        });
        (news, awaited)
    }
}

/// The text is indented, so that no node can print what passes for a heading.
fn block(group: &OutputGroup, text: &str) -> String {
    let lines: String = text.lines().flat_map(|line| ["  ", line, "\n"]).collect();
    format!("{}\n{lines}", group.heading())
}

fn print_diffs(results: &ExecResults) -> Result<()> {
    let groups = results.largest_first();
    groups.iter().try_for_each(|group| {
        let text = match group.diff(&groups[0]) {
            Some(diff) if diff.is_empty() => "(the lines of the first group)".to_owned(),
            diff => diff.unwrap_or_else(|| group.text()),
        };
        output::print(block(group, &text))
    })
}

fn print_json(results: &ExecResults, with_diffs: bool) -> Result<()> {
    let groups = results.largest_first();
    let all = groups.iter().map(|group| {
        let (outcome, mut nodes) = (group.outcome, Vec::from_iter(group.nodes));
        let (status, reason) = ending_reason(&outcome.ending);
        nodes.sort();
        GroupJson {
            nodes,
            ending: ending_name(&outcome.ending),
            status,
            reason,
            stdout: String::from_utf8_lossy(&outcome.stdout),
            stderr: &outcome.stderr,
            truncated: outcome.is_cut,
            diff: with_diffs.then(|| group.diff(&groups[0])).flatten(),
        }
    });
    output::json(&Document { id: &results.id, results: all.collect() })
}
