//! `kilter status`, `ack`, `silence` and `close`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::Serialize;
use tokio::task::block_in_place;

use super::heat::WIDTH;
use super::{Context, Status, output};
use crate::drift::intent::{expiry, past};
use crate::model::NodeName;
use crate::model::file::replace;
use crate::model::problem::{MarkKind, Problem};
use crate::model::text::{beside, clipped};
use crate::watch::json::ProblemJson;
use crate::watch::{Situation, Watch, describe};

/// A longer node set is cut short in the list. The problem's own page has it whole.
const NODES_WIDTH: usize = 40;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the open problems, worst first: heat, health, drift and outages
    #[command(after_help = "Examples:\n  kilter status --demo\n  \
        kilter status --since 8h -o handover.md")]
    Status(Arguments),
    /// Tell the team that you are on a problem
    #[command(after_help = "Example:\n  kilter ack 3f2a91c0 --note 'fan ordered' --until 2d")]
    Ack(Marking),
    /// Page nobody for a problem, for 8 hours or until it gets worse
    #[command(after_help = "Example:\n  kilter silence 3f2a91c0 --note 'in repair' --until 3d")]
    Silence(Marking),
    /// End a problem that Kilter cannot see end, as on a retired node
    #[command(after_help = "Example:\n  kilter close 3f2a91c0 --note 'node retired'")]
    Close {
        /// The problem's id, or its beginning
        id: String,
        /// Why, for the team
        #[arg(long, value_name = "TEXT")]
        note: String,
    },
}

#[derive(clap::Args)]
pub struct Arguments {
    /// One problem with all its evidence: its id, or the beginning
    #[arg(conflicts_with = "since")]
    id: Option<String>,
    /// Write a handover in Markdown, with what has cleared since then: 8h, 2027-03-01
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Save the handover here
    #[arg(short, long, value_name = "FILE", requires = "since")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Marking {
    /// The problem's id, or its beginning
    id: String,
    /// What the team should know
    #[arg(long, value_name = "TEXT")]
    note: String,
    /// When it ends: 4h, 2027-03-01
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

#[derive(Serialize)]
struct StatusJson<'a> {
    time: Timestamp,
    problems: Vec<ProblemJson<'a>>,
    unconfirmed: Vec<UnconfirmedJson<'a>>,
    not_yet_judged: Vec<&'static str>,
}

#[derive(Serialize)]
struct UnconfirmedJson<'a> {
    kind: &'a str,
    nodes: &'a [NodeName],
    summary: &'a str,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let watch = Watch::new(cx.cluster_or_slurms()?);
        let (kind, Marking { id, note, until }) = match self {
            Self::Status(arguments) => return arguments.run(cx, &watch).await,
            Self::Ack(marking) => (MarkKind::Acknowledged, marking),
            Self::Silence(marking) => (MarkKind::Silenced, marking),
            Self::Close { id, note } => (MarkKind::Closed, Marking { id, note, until: None }),
        };
        let now = watch.cluster().now();
        let until = until.map(|text| expiry(&text, now)).transpose()?;
        print_one(cx, &block_in_place(|| watch.mark(&id, kind, &note, until))?, now)?;
        Ok(Status::Well)
    }
}

impl Arguments {
    async fn run(self, cx: &Context, watch: &Arc<Watch>) -> Result<Status> {
        let since = self.since.map(|text| past(&text, watch.cluster().now())).transpose()?;
        cx.waiting("looking", async |control| watch.ask_or_look(control).await).await?;
        let situation = watch.situation();
        let now = situation.fleet.now;
        if let Some(id) = &self.id {
            let problem = block_in_place(|| watch.problem(id))?;
            print_one(cx, &problem, now)?;
            return Ok(Status::look_if(problem.needs_a_look()));
        }
        let problems = match since {
            Some(since) => block_in_place(|| watch.problems_since(since))?,
            None => situation.open_problems().cloned().collect(),
        };
        let handover = since.map(|since| block_in_place(|| watch.handover(since))).transpose()?;
        if let Some((path, text)) = self.output.as_ref().zip(handover.as_ref()) {
            replace(path, 0o666, text.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        match handover {
            _ if cx.global.json => print_json(&situation, &problems)?,
            Some(text) if self.output.is_none() => output::print(text)?,
            _ => print_list(&situation, &problems)?,
        }
        let is_unsure = !situation.awaited().is_empty();
        Ok(Status::look_if(is_unsure || problems.iter().any(Problem::needs_a_look)))
    }
}

fn print_json(situation: &Situation, problems: &[Problem]) -> Result<()> {
    let time = situation.fleet.now;
    let unconfirmed = situation.unconfirmed.iter();
    output::json(&StatusJson {
        time,
        problems: problems.iter().map(|it| ProblemJson::of(it, time)).collect(),
        unconfirmed: unconfirmed
            .map(|it| UnconfirmedJson { kind: &it.kind, nodes: &it.nodes, summary: &it.summary })
            .collect(),
        not_yet_judged: situation.awaited(),
    })
}

fn title(problem: &Problem, now: Timestamp) -> String {
    let (id, state, kind) = (&problem.id, describe::state(problem), &problem.symptom.kind);
    let (length, nodes) = (describe::lasted(problem, now), describe::nodes(problem));
    format!("{id}  {state:8}  {kind:8} {length:>4}  {}", clipped(&nodes, NODES_WIDTH))
}

fn print_list(situation: &Situation, problems: &[Problem]) -> Result<()> {
    let (now, mut lines) = (situation.fleet.now, Vec::new());
    for problem in problems {
        lines.push(title(problem, now));
        let mark = problem.mark(now).map(describe::mark);
        let texts = [describe::headline(problem, now)].into_iter().chain(mark);
        lines.extend(texts.flat_map(|text| beside("", 10, &text, WIDTH)));
    }
    let hint = problems.first().map(|it| format!(" `kilter status {}` shows the evidence.", it.id));
    let total = format!("{}.{}", describe::tally(situation), hint.unwrap_or_default());
    let rest = describe::unconfirmed(situation).into_iter().chain([total]);
    lines.extend(rest.flat_map(|text| beside("", 0, &text, WIDTH)));
    output::print(lines.join("\n"))
}

fn print_one(cx: &Context, problem: &Problem, now: Timestamp) -> Result<()> {
    if cx.global.json {
        return output::json(&ProblemJson::of(problem, now));
    }
    let clues = describe::clues(problem, now).into_iter();
    let lines = clues.flat_map(|it| beside(&format!("  {} ", it.label), 12, &it.text, WIDTH));
    output::print(Vec::from_iter([title(problem, now)].into_iter().chain(lines)).join("\n"))
}
