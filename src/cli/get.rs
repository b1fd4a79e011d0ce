//! `kilter get`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use clap_complete::Shell;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{Context, Status, output};
use crate::model::text::inert;
use crate::model::{NodeName, Text, nodeset};
use crate::ops::file_diff;
use crate::ops::get::{self, FoldedKey, KeyValue};

/// A longer value pushes its own nodes along, and no others.
const VALUE_WIDTH: usize = 40;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show who has which value of a setting, version or reading
    #[command(after_help = "Examples:
  kilter get kernel/release firmware/bios -w 'cn[001-200]'
  kilter get 'package/slurm*' 'fs/*/used' --demo")]
    Get {
        /// A key; * stands for any text
        #[arg(value_name = "KEY", required_unless_present = "keys")]
        patterns: Vec<String>,
        /// List the keys known so far that begin so, and contact no node
        #[arg(long)]
        keys: bool,
    },
}

#[derive(Default, Serialize)]
struct Document<'a> {
    values: Vec<ValueJson<'a>>,
    unread: Vec<UnreadJson<'a>>,
    unreachable: Vec<UnreachableJson<'a>>,
}

#[derive(Serialize)]
struct ValueJson<'a> {
    key: &'a str,
    value: Option<Scalar<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<&'a str>,
    nodes: &'a [NodeName],
}

#[derive(Serialize)]
#[serde(untagged)]
enum Scalar<'a> {
    Text(&'a str),
    Number(f64),
}

#[derive(Serialize)]
struct UnreadJson<'a> {
    key: &'a str,
    reason: &'a str,
    nodes: &'a [NodeName],
}

#[derive(Serialize)]
struct UnreachableJson<'a> {
    reason: &'a str,
    nodes: BTreeSet<&'a NodeName>,
}

#[derive(Serialize)]
struct KeysJson {
    keys: Vec<Text>,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Get { patterns, keys } = self;
        if keys {
            return list_keys(cx, &patterns).map(|()| Status::Well);
        }
        let cluster = cx.cluster_or_slurms()?;
        let finding =
            cx.waiting("Reading", async |control| get::find(&cluster, patterns, control).await);
        let answers = finding.await?;
        let document = document(&answers.keys);
        if cx.global.json {
            output::json(&document)?;
        } else {
            answers.keys.iter().filter_map(text).try_for_each(output::print)?;
            for UnreachableJson { reason, nodes } in &document.unreachable {
                let set = nodeset::fold(nodes.iter().copied());
                output::print(format!("unreachable: {set}: {}", inert(reason)))?;
            }
            let files = answers.keys.iter();
            let files =
                files.flat_map(|key| (0..key.values.len()).filter_map(|at| key.versions(at)));
            let diffs = file_diff::section(&cluster, files.collect(), false).await;
            output::print_any(&diffs)?;
        }
        answers.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
        let is_whole = document.unread.is_empty() && document.unreachable.is_empty();
        Ok(Status::look_if(!is_whole || !answers.warnings.is_empty()))
    }
}

fn list_keys(cx: &Context, beginnings: &[String]) -> Result<()> {
    let is_wanted =
        |key: &Text| beginnings.is_empty() || beginnings.iter().any(|it| key.starts_with(&**it));
    let keys = get::remembered_keys(&cx.global.resolve()?)?.into_iter().filter(is_wanted);
    match cx.global.json {
        true => output::json(&KeysJson { keys: keys.collect() }),
        false => output::raw(|out| { keys }.try_for_each(|key| writeln!(out, "{}", inert(&key)))),
    }
}

fn document(keys: &[FoldedKey]) -> Document<'_> {
    let (mut document, mut unreachable) = (Document::default(), BTreeMap::<_, BTreeSet<_>>::new());
    for FoldedKey { key, values } in keys {
        for (value, nodes) in values {
            let mut add = |value, unit| document.values.push(ValueJson { key, value, unit, nodes });
            match value {
                KeyValue::Text(text) => add(Some(Scalar::Text(text)), None),
                KeyValue::Number(_, unit) => add(value.number().map(Scalar::Number), Some(&**unit)),
                KeyValue::Absent => add(None, None),
                KeyValue::Unread(reason) => document.unread.push(UnreadJson { key, reason, nodes }),
                KeyValue::Unreachable(why) => unreachable.entry(&**why).or_default().extend(nodes),
            }
        }
    }
    let unreachable = unreachable.into_iter();
    document.unreachable =
        unreachable.map(|(reason, nodes)| UnreachableJson { reason, nodes }).collect();
    document
}

/// Without the unreachable nodes, which are named once for all keys.
fn text(folded @ FoldedKey { key, values }: &FoldedKey) -> Option<String> {
    let shown = values.iter().zip(folded.shown(usize::MAX));
    let reached = shown.filter(|((value, _), _)| !matches!(value, KeyValue::Unreachable(_)));
    let rows = Vec::from_iter(reached.map(|((_, nodes), it)| (inert(&it).into_owned(), nodes)));
    let widths = rows.iter().map(|(value, _)| value.width());
    let widest = widths.map(|width| if width > VALUE_WIDTH { 0 } else { width }).max()?;
    let lines = rows.iter().map(|(value, nodes)| {
        let gap = " ".repeat(widest.saturating_sub(value.width()) + 2);
        format!("  {value}{gap}{} ({})\n", nodeset::fold(*nodes), nodes.len())
    });
    Some(format!("{}\n{}", inert(key), lines.collect::<String>()))
}

/// What to add to a shell's completions, so that it asks `get --keys` for the words after `get`.
pub fn complete_keys(shell: Shell, script: String) -> String {
    match shell {
        Shell::Bash => {
            script.replace("complete -F _kilter ", "complete -F _kilter_keys ")
                + include_str!("keys.bash")
        }
        Shell::Zsh => script.replace(
            "* stands for any text:_default",
            "* stands for any text:{compadd -- ${(f)\"$(kilter get --keys 2>/dev/null)\"}}",
        ),
        Shell::Fish => {
            script
                + "complete -c kilter -n '__fish_seen_subcommand_from get' -f \
                   -a '(kilter get --keys 2>/dev/null)'\n"
        }
        _ => script,
    }
}
