//! `kilter diff --since`, for the whole fleet.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::require_known;
use crate::cli::{Context, Status, output};
use crate::drift::intent::past;
use crate::model::{NodeName, Text};
use crate::ops;
use crate::ops::changes::FleetChanges;

#[derive(Serialize)]
struct Document<'a> {
    since: Timestamp,
    changes: Vec<ChangeJson<'a>>,
    unchanged: &'a [NodeName],
    not_compared: Vec<GapJson<'a>>,
    unread: Vec<UnreadJson<'a>>,
    never_read: Vec<UnreadJson<'a>>,
    warnings: &'a [String],
    commands: Vec<&'a str>,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    key: &'a str,
    from: &'a Option<Text>,
    to: &'a Option<Text>,
    nodes: &'a [NodeName],
    after: Timestamp,
    seen: Timestamp,
    run: Option<&'a str>,
    action: Option<&'a str>,
    user: Option<&'a str>,
}

#[derive(Serialize)]
struct GapJson<'a> {
    reason: &'a str,
    nodes: &'a [NodeName],
}

#[derive(Serialize)]
struct UnreadJson<'a> {
    key: &'a str,
    nodes: &'a [NodeName],
}

fn document(all: &FleetChanges) -> Document<'_> {
    let changes = all.changes.iter().map(|change| ChangeJson {
        key: &change.key,
        from: &change.from,
        to: &change.to,
        nodes: &change.nodes,
        after: change.between.0,
        seen: change.between.1,
        run: change.by.as_ref().map(|by| &*by.run),
        action: change.by.as_ref().map(|by| by.action),
        user: change.by.as_ref().map(|by| &*by.user),
    });
    let gaps = all.not_compared.iter().map(|(reason, nodes)| GapJson { reason, nodes });
    Document {
        since: all.since,
        changes: changes.collect(),
        unchanged: &all.unchanged,
        not_compared: gaps.collect(),
        unread: all.unread.iter().map(|(key, nodes)| UnreadJson { key, nodes }).collect(),
        never_read: all.never_read.iter().map(|(key, nodes)| UnreadJson { key, nodes }).collect(),
        warnings: &all.warnings,
        commands: all.commands.iter().map(|it| &*it.begun.id).collect(),
    }
}

pub async fn run(cx: &Context, since: &str, keys: &[String]) -> Result<Status> {
    let cluster = cx.cluster_or_slurms()?;
    let since = past(since, cluster.now())?;
    let finding = cx.waiting("Comparing", async |control| {
        ops::changes::find(&cluster, since, keys.to_vec(), control).await
    });
    let all = finding.await?;
    let found = all.changes.iter().map(|it| &it.key).chain(all.unread.keys());
    require_known(&cluster.snapshot(), keys, found.map(|key| &**key))?;
    if cx.global.json {
        all.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
        output::json(&document(&all))?;
    } else {
        output::print(if keys.is_empty() { format!("{all}") } else { format!("{all:#}") })?;
        let files = all.changes.iter().filter_map(|it| it.versions()).collect();
        output::print_any(&ops::file_diff::section(&cluster, files, !keys.is_empty()).await)?;
    }
    Ok(Status::look_if(!all.is_quiet()))
}
