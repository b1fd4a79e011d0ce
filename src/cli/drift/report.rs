//! `kilter drift`.

use anyhow::Result;
use jiff::Timestamp;

use super::json::Document;
use super::require_known;
use crate::cli::{Context, Status, output};
use crate::drift::{self, BRIEF, FindingRow, KeyChoice, Report};
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::model::text::inert;
use crate::ops;
use crate::ops::file_diff::{self, FileVersions};

const WIDTH: usize = 80;

/// A node set or a key is never broken, so that it can be copied.
fn wrapping() -> textwrap::Options<'static> {
    let whole = textwrap::WordSplitter::NoHyphenation;
    textwrap::Options::new(WIDTH).break_words(false).word_splitter(whole)
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Judge only this node, against a sample of its peers
    #[arg(long, value_name = "NAME")]
    node: Option<NodeName>,
    /// How many peers to ask about --node; more are asked while the verdict is unsure
    #[arg(long, value_name = "K", requires = "node", default_value_t = 8)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    peers: u32,
    /// Show only these keys; * stands for any text
    #[arg(long, value_name = "KEY")]
    key: Vec<String>,
    /// Show each finding's values, peers, age and the rules for and against, and every key not judged
    #[arg(long)]
    explain: bool,
    /// Also list the findings that are accepted
    #[arg(long)]
    accepted: bool,
    /// Also list the differences between families of nodes, which have no fix
    #[arg(long)]
    families: bool,
}

impl Arguments {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let cluster = cx.cluster()?;
        let judging = cx.waiting("Finding drift", async |control| match &self.node {
            Some(node) => ops::drift::find_on(&cluster, node, self.peers as usize, control).await,
            None => ops::drift::find(&cluster, control).await,
        });
        let mut report = judging.await?;
        let fleet = cluster.snapshot_with_peers();
        require_known(&fleet, &self.key, report.findings.iter().map(|it| &*it.key))?;
        report.keep_keys(&KeyChoice::new(&self.key), &fleet);
        if cx.global.json {
            output::json(&Document::of(&report))?;
        } else {
            self.print(&report)?;
            let files = report.findings.iter().filter_map(FileVersions::of_finding).collect();
            let whole = self.explain || !self.key.is_empty();
            output::print_any(&file_diff::section(&cluster, files, whole).await)?;
        }
        Ok(Status::look_if(report.needs_a_look()))
    }

    fn print(&self, report: &Report) -> Result<()> {
        output::print(report.headline())?;
        // A story stands for the rows that are about its nodes alone.
        let told = |row: &&FindingRow| {
            let tells = |node| report.stories.iter().any(|story| story.nodes.contains(node));
            !row.first().is_split() && row.first().nodes.iter().all(tells)
        };
        let folding = self.key.is_empty() && self.node.is_none() && !self.explain;
        let rows = report.rows();
        let (folded, rows): (Vec<_>, Vec<_>) = rows.iter().partition(|row| folding && told(row));
        self.list(&rows, report.time)?;
        for story in &report.stories {
            output::print(format!("\n{}", textwrap::fill(&story.text(), wrapping())))?;
            let own = folded.iter().filter(|row| row.first().nodes.contains(&story.nodes[0]));
            let own: Vec<_> = own.collect();
            for row in own.iter().take(5) {
                let options = wrapping().initial_indent("  ").subsequent_indent("    ");
                output::print(textwrap::fill(&row.summary(), options))?;
            }
            if own.len() > 5 {
                let (more, node) = (own.len() - 5, &story.nodes[0]);
                output::print(format!("  and {more} more: see `kilter drift --node {node}`"))?;
            }
        }
        if self.accepted && !report.accepted.is_empty() {
            output::print("\nAccepted:")?;
            self.list(&Vec::from_iter(&drift::rows(&report.accepted)), report.time)?;
        }
        if let Some(note) = report.family_note() {
            let lines = match self.families || !self.key.is_empty() {
                true => report.family_lines(),
                false => vec![format!("{note} (see --families)")],
            };
            let options = wrapping().subsequent_indent("    ");
            let lines: Vec<_> = lines.iter().map(|line| textwrap::fill(line, &options)).collect();
            output::print(format!("\n{}", lines.join("\n")))?;
        }
        let notes = report.notes(if self.explain { usize::MAX } else { BRIEF });
        if !notes.is_empty() {
            let options = wrapping().subsequent_indent("  ");
            let notes: Vec<_> = notes.iter().map(|note| textwrap::fill(note, &options)).collect();
            output::print(format!("\n{}", notes.join("\n")))?;
        }
        Ok(())
    }

    fn list(&self, rows: &[&FindingRow], now: Timestamp) -> Result<()> {
        match self.explain {
            true => rows.iter().try_for_each(|row| explained(row, now)),
            false if rows.is_empty() => Ok(()),
            false => table(rows),
        }
    }
}

fn explained(row: &FindingRow, now: Timestamp) -> Result<()> {
    let finding = row.first();
    let (kind, harm) = (finding.kind.name(), finding.harm.name());
    let verdict = match finding.has_probability() {
        true => format!("{kind} with probability {:.2}; {harm} harm", finding.probability),
        false => format!("{kind}, with {} in agreement; {harm} harm", finding.agreement()),
    };
    let nodes = (!finding.is_split()).then(|| ("nodes", fold(&finding.nodes)));
    output::print(format!("\n{}", row.summary()))?;
    for (label, text) in
        nodes.into_iter().chain([("verdict", verdict)]).chain(row.explain(Some(now)))
    {
        let (first, rest) = (format!("  {label:<9} "), " ".repeat(14));
        let options = wrapping().initial_indent(&first).subsequent_indent(&rest);
        output::print(textwrap::fill(&inert(&text), options))?;
    }
    Ok(())
}

fn table(findings: &[&FindingRow]) -> Result<()> {
    let header = ["P", "KEY", "FOUND", "EXPECTED", "AGREE", "NODES"];
    let row = |row: &&FindingRow| {
        let finding = row.first();
        [
            if finding.has_probability() { finding.strength() } else { "-".to_owned() },
            row.subject(),
            row.found_text(16),
            row.expected_text(if finding.standing.is_some() { 20 } else { 14 }),
            finding.agreement(),
            fold(&finding.nodes),
        ]
    };
    let mut rows: Vec<_> = findings.iter().map(row).collect();
    let width = |at: usize| {
        rows.iter().map(|row| row[at].chars().count()).fold(header[at].len(), usize::max)
    };
    let room = WIDTH.saturating_sub((0..5).map(|at| width(at) + 2).sum()).max(16);
    for (row, finding) in rows.iter_mut().zip(findings) {
        // A node set that is cut short would name other nodes.
        if let [first, others @ ..] = &finding.first().nodes[..]
            && row[5].len() > room
            && !others.is_empty()
        {
            row[5] = format!("{first} +{}", others.len());
        }
    }
    output::print("")?;
    output::table(header, rows)
}
