//! Recording what admins make of findings. A failure to record never stops the work at hand.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::{Report, intent_file, report_with};
use crate::apply::RunProgress;
use crate::cluster::history::HistorySource;
use crate::cluster::{Cluster, compute};
use crate::drift::habits::{AdminVerdict, Grounds, Hearing, VerdictKind};
use crate::model::finding::Finding;
use crate::model::rules::Inquiry;
use crate::model::{Control, NodeName, RuleFiles};
use crate::plan::Plan;
use crate::plan::changes::Direction;
use crate::store::history::{History, HistoryError, VERDICTS_KEPT};

/// A recording has no history, so its verdicts are those of the intent file alone.
fn in_history<T: Default>(
    cluster: &Cluster,
    work: impl FnOnce(&History) -> Result<T, HistoryError>,
) -> Result<T> {
    match &cluster.history {
        HistorySource::Disk(recorder, _) => Ok(recorder.keep(work)?),
        _ => Ok(T::default()),
    }
}

fn excuse(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!("a verdict was not recorded: {error:#}");
    }
}

/// Judges again, this time keeping the evidence for the verdicts that `choose` takes from the report.
async fn with_grounds(
    cluster: &Arc<Cluster>,
    rules: &RuleFiles,
    choose: impl FnOnce(&Report) -> Result<Vec<AdminVerdict>>,
    control: &Control,
) -> Result<Vec<(AdminVerdict, Option<Grounds>)>> {
    let inquiry = Arc::new(Inquiry::default());
    let rules = Arc::new(rules.clone().with_inquiry(inquiry.clone()));
    let report = report_with(cluster, rules, cluster.snapshot_with_peers(), control).await?;
    let verdicts = choose(&report)?;
    compute(move || {
        let transcript = inquiry.take_transcript();
        let cases = Hearing::all(&transcript);
        let grounds: Vec<_> = verdicts.iter().map(|verdict| verdict.grounds(&cases)).collect();
        verdicts.into_iter().zip(grounds).collect()
    })
    .await
}

async fn record(
    cluster: &Arc<Cluster>,
    mut verdicts: Vec<AdminVerdict>,
    control: &Control,
) -> Result<()> {
    if verdicts.is_empty() || cluster.is_recorded() {
        return Ok(());
    }
    let shared = cluster.clone();
    let known = compute(move || in_history(&shared, History::verdicts)).await??;
    verdicts.retain(|verdict| verdict.is_news(known.iter().map(|it| &it.verdict)));
    if verdicts.is_empty() {
        return Ok(());
    }
    let (shared, rules) = (cluster.clone(), cluster.models());
    let verdicts = with_grounds(cluster, &rules, |_| Ok(verdicts), control).await?;
    compute(move || in_history(&shared, |history| history.add_verdicts(&verdicts))).await?
}

fn declared(cluster: &Cluster, report: &Report) -> Result<Vec<AdminVerdict>> {
    if report.accepted.is_empty() && !report.findings.iter().any(|finding| finding.asked) {
        return Ok(Vec::new());
    }
    let intent = intent_file(cluster)?.read(cluster.now())?;
    let mut verdicts = AdminVerdict::declared(report, &intent, &cluster.snapshot_with_peers());
    // More would push each other out of history, and be recorded anew at each judgement.
    verdicts.truncate(VERDICTS_KEPT as usize / 2);
    Ok(verdicts)
}

/// Accepts and intentions are recorded by the first judgement that meets them, so an entry that was
/// typed into the file counts like one from a command.
pub(super) async fn note_declared(cluster: &Arc<Cluster>, report: &Report, control: &Control) {
    excuse(async { record(cluster, declared(cluster, report)?, control).await }.await);
}

/// Keeps the evidence now, since a plan may be applied by a process that has none.
pub async fn note_planned(
    cluster: &Arc<Cluster>,
    findings: &[Finding],
    plan: &Plan,
    control: &Control,
) {
    let has_step = |finding: &&Finding| plan.steps.iter().any(|step| *step.subject == *finding.key);
    let planned = findings.iter().filter(has_step);
    let planned =
        planned.map(|finding| AdminVerdict::on(finding, VerdictKind::Planned, cluster.now()));
    excuse(record(cluster, planned.collect(), control).await);
}

/// Blocks on the disk.
pub fn note_run(cluster: &Cluster, direction: Direction, progress: &RunProgress) {
    let mut written = BTreeMap::<&str, Vec<NodeName>>::new();
    for target in &progress.targets {
        let Some(node) = target.target.node() else { continue };
        target.changed.iter().for_each(|key| written.entry(key).or_default().push(node.clone()));
    }
    if written.is_empty() {
        return;
    }
    let is_undo = direction == Direction::Undo;
    let follow = |verdict: &mut AdminVerdict| {
        let Some(nodes) = written.get_mut(&*verdict.key) else { return false };
        let is_own = |node: &mut NodeName| match verdict.ruling {
            _ if is_undo => verdict.fixed.contains(node),
            VerdictKind::Planned | VerdictKind::Fixed | VerdictKind::Undone => verdict.is_on(node),
            _ => false,
        };
        let own: Vec<_> = nodes.extract_if(.., is_own).collect();
        verdict.follow(&own, is_undo, cluster.now());
        !own.is_empty()
    };
    excuse(in_history(cluster, |history| history.revise_verdicts(follow)));
}

/// The latest word on each finding, oldest first. An accept that has expired or was deleted while
/// the difference lasts is no longer the admin's word. The `unlearned` rules still find what a
/// habit has come to hide.
pub async fn standing(
    cluster: &Arc<Cluster>,
    unlearned: &RuleFiles,
    control: &Control,
) -> Result<Vec<(AdminVerdict, Grounds)>> {
    let fresh =
        with_grounds(cluster, unlearned, |report| declared(cluster, report), control).await?;
    let (cluster, judge) = (cluster.clone(), super::judge(cluster)?);
    compute(move || {
        let mut all = in_history(&cluster, |history| {
            history.add_verdicts(&fresh)?;
            let ruled = history
                .verdicts()?
                .into_iter()
                .filter(|it| it.verdict.ruling != VerdictKind::Planned);
            ruled.map(|it| Ok((it.verdict, history.grounds(it.id)?))).collect::<Result<Vec<_>, _>>()
        })?;
        if cluster.is_recorded() {
            all = fresh;
        }
        let fleet = cluster.snapshot_with_peers();
        let is_withdrawn =
            |AdminVerdict { key, found, nodes, ruling, is_split, .. }: &AdminVerdict| {
                let holds = |name: &&NodeName| {
                    let facts = fleet.node(name).and_then(|node| node.facts());
                    facts.is_some_and(|facts| *is_split || facts.value(key) == found.as_ref())
                };
                let mut holders = nodes.iter().filter(holds).peekable();
                *ruling == VerdictKind::Accepted
                    && holders.peek().is_some()
                    && !holders.any(|node| judge.accepts(key, found.as_ref(), node, &fleet))
            };
        let mut standing = Vec::new();
        while let Some((verdict, grounds)) = all.pop() {
            all.retain(|(earlier, _)| !earlier.is_like(&verdict));
            standing.extend(grounds.filter(|_| !is_withdrawn(&verdict)).map(|it| (verdict, it)));
        }
        standing.reverse();
        Ok(standing)
    })
    .await?
}
