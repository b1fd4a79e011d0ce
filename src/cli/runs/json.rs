//! Previews, results and the log, as scripts read them.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::apply::{Preview, Run, RunProgress, WaveOrder};
use crate::model::NodeName;
use crate::plan::Target;

/// What would be done. `run`, `user` and `time` are null until a run has begun.
#[derive(Serialize)]
pub struct PreviewJson<'a> {
    plan: &'a str,
    digest: String,
    run: Option<&'a str>,
    user: Option<&'a str>,
    time: Option<Timestamp>,
    title: &'a str,
    cluster: &'a str,
    nodes: Vec<NodeName>,
    left_out: &'a [NodeName],
    unreachable: Vec<&'a NodeName>,
    changes: Vec<ChangeJson<'a>>,
    canaries: Vec<String>,
    waves: Vec<Vec<String>>,
    advice: Vec<AdviceJson<'a>>,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    key: &'a str,
    nodes: &'a [NodeName],
    paths: &'a [String],
    diff: &'a [String],
    command: &'a str,
    undo: Option<&'a str>,
    notes: &'a [String],
    needs_idle: bool,
    survives_reboot: bool,
    skipped: bool,
}

#[derive(Serialize)]
struct AdviceJson<'a> {
    key: &'a str,
    nodes: &'a [NodeName],
    text: &'a str,
}

fn names(targets: &[Target]) -> Vec<String> {
    targets.iter().map(Target::to_string).collect()
}

pub fn preview_json(preview: &Preview) -> PreviewJson<'_> {
    let plan = preview.plan();
    let changes = preview.changes().iter().map(|change| ChangeJson {
        key: &change.subject,
        nodes: &change.nodes,
        paths: &change.paths,
        diff: &change.diff,
        command: &change.command,
        undo: change.undo.as_deref(),
        notes: &change.notes,
        needs_idle: change.needs_idle,
        survives_reboot: change.survives_reboot,
        skipped: change.skipped,
    });
    let advice = plan.advice.iter().map(|it| AdviceJson {
        key: &it.subject,
        nodes: &it.nodes,
        text: &it.text,
    });
    let started = preview.run().passes.first();
    let WaveOrder { canaries, waves } = preview.waves();
    PreviewJson {
        plan: &plan.id,
        digest: plan.digest(),
        run: started.map(|_| &*preview.run().id),
        user: started.map(|it| &*it.user),
        time: started.map(|it| it.time),
        title: &plan.title,
        cluster: &plan.origin.cluster,
        nodes: preview.nodes(),
        left_out: preview.left_out(),
        unreachable: preview.unreachable.keys().collect(),
        changes: changes.collect(),
        canaries: names(&canaries),
        waves: waves.iter().map(|wave| names(wave)).collect(),
        advice: advice.collect(),
    }
}

/// What an apply, a resume or an undo came to.
#[derive(Serialize)]
pub struct ResultJson<'a> {
    run: Option<&'a str>,
    stopped: Option<&'a str>,
    locked: &'a [NodeName],
    /// As it began.
    unreachable: Vec<&'a NodeName>,
    nodes: Vec<TargetJson<'a>>,
}

#[derive(Serialize)]
struct TargetJson<'a> {
    node: String,
    status: &'static str,
    detail: Option<&'a str>,
    changed: &'a [String],
    wave: Option<usize>,
}

/// A plan with nothing to do starts no run.
pub fn result<'a>(result: &'a RunProgress, preview: &'a Preview, no_run: bool) -> ResultJson<'a> {
    let nodes = result.targets.iter().map(|target| TargetJson {
        node: target.target.to_string(),
        status: target.status.word(),
        detail: Some(&*target.detail).filter(|detail| !detail.is_empty()),
        changed: &target.changed,
        wave: target.wave,
    });
    ResultJson {
        run: (!no_run).then_some(&*result.run),
        stopped: result.stopped.as_deref(),
        locked: &result.locked,
        unreachable: preview.unreachable.keys().collect(),
        nodes: nodes.collect(),
    }
}

/// One run of `kilter log`.
#[derive(Serialize)]
pub struct RunJson<'a> {
    run: &'a str,
    plan: &'a str,
    title: &'a str,
    cluster: &'a str,
    journal: String,
    /// The standing approval that it ran under.
    approval: Option<String>,
    actions: Vec<PassJson<'a>>,
}

#[derive(Serialize)]
struct PassJson<'a> {
    action: &'static str,
    user: &'a str,
    time: Timestamp,
    ending: &'static str,
    steps: Vec<StepJson<'a>>,
}

#[derive(Serialize)]
struct StepJson<'a> {
    node: String,
    key: &'a str,
    path: Option<&'a str>,
    status: &'static str,
    detail: Option<&'a str>,
    outputs: &'a BTreeMap<String, String>,
    time: Timestamp,
}

pub fn run_json<'a>(
    journal: &Path,
    run: &'a Run,
    chosen: &'a dyn Fn(&NodeName) -> bool,
) -> RunJson<'a> {
    let passes = run.passes.iter().enumerate().map(|(at, pass)| {
        let steps = run.results(at, chosen).map(|(position, result)| {
            let (step, standing) = (&run.plan.steps[position], &result.standing);
            StepJson {
                node: step.target.to_string(),
                key: &step.subject,
                path: step.action.path(),
                status: standing.status.word(),
                detail: Some(&*standing.detail).filter(|detail| !detail.is_empty()),
                outputs: &standing.outputs,
                time: result.time,
            }
        });
        PassJson {
            action: run.verb(at),
            user: &pass.user,
            time: pass.time,
            ending: run.ending(at),
            steps: steps.collect(),
        }
    });
    RunJson {
        run: &run.id,
        plan: &run.plan.id,
        title: &run.plan.title,
        cluster: &run.plan.origin.cluster,
        journal: journal.to_string_lossy().into_owned(),
        approval: crate::ops::allow::approval_of(journal).map(str::to_owned),
        actions: passes.collect(),
    }
}
