//! Previews and results, as scripts read them.

use serde_json::{Value, json};

use crate::apply::{Preview, Progress};
use crate::plan::Target;

fn names(targets: &[Target]) -> Vec<String> {
    targets.iter().map(Target::to_string).collect()
}

pub fn preview_json(preview: &Preview) -> Value {
    let plan = preview.plan();
    let changes = preview.changes().iter().map(|change| {
        json!({
            "key": change.subject,
            "nodes": change.nodes,
            "paths": change.paths,
            "diff": change.diff,
            "command": change.command,
            "undo": change.undo,
            "notes": change.notes,
            "needs_idle": change.needs_idle,
            "survives_reboot": change.survives_reboot,
            "skipped": change.skipped,
        })
    });
    let advice = plan.advice.iter();
    let advice = advice.map(|a| json!({ "key": a.subject, "nodes": a.nodes, "text": a.text }));
    let started = preview.run().sittings.first();
    let (canaries, waves) = preview.waves();
    json!({
        "plan": plan.id,
        "digest": plan.digest(),
        "run": started.map(|_| &preview.run().id),
        "user": started.map(|it| &it.user),
        "time": started.map(|it| it.time),
        "title": plan.title,
        "cluster": plan.origin.cluster,
        "nodes": preview.nodes(),
        "left_out": preview.left_out(),
        "changes": Value::from_iter(changes),
        "canaries": names(&canaries),
        "waves": Value::from_iter(waves.iter().map(|wave| names(wave))),
        "advice": Value::from_iter(advice),
    })
}

/// A plan with nothing to do starts no run.
pub fn result(result: &Progress, no_run: bool) -> Value {
    let nodes = result.targets.iter().map(|target| {
        json!({
            "node": target.target.to_string(),
            "status": target.status.word(),
            "detail": Some(&target.detail).filter(|detail| !detail.is_empty()),
            "changed": target.changed,
            "wave": target.wave,
        })
    });
    json!({
        "run": (!no_run).then_some(&result.run),
        "stopped": result.stopped,
        "locked": result.locked,
        "nodes": Value::from_iter(nodes),
    })
}
