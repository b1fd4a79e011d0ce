//! `kilter health`.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Context, Status, output};
use crate::health::{HealthFault, HealthReport};
use crate::model::problem::Severity;
use crate::model::readings::Reading;
use crate::model::{Fleet, NodeName};
use crate::ops;

const WIDTH: usize = 80;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find sick nodes by their readings: memory, links, GPUs, storage, fans and daemons
    #[command(
        after_help = "Examples:\n  kilter health --demo\n  kilter health -w cn017 --readings\n  \
        kilter health -o drain.json"
    )]
    Health {
        /// List every reading instead
        #[arg(long, conflicts_with = "output")]
        readings: bool,
        /// Write the drains that the rules propose as a plan
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Serialize)]
struct HealthJson<'a> {
    time: Timestamp,
    faults: Vec<FaultJson<'a>>,
    unread: Vec<UnreadJson<'a>>,
    unjudged: &'a [NodeName],
    first_look: &'a [NodeName],
}

#[derive(Serialize)]
struct FaultJson<'a> {
    node: &'a str,
    domain: &'a str,
    check: &'a str,
    key: &'a str,
    value: f64,
    unit: &'a str,
    detail: Option<&'a str>,
    severity: &'a str,
    probability: f64,
    drain: bool,
    summary: &'a str,
    peers: &'a str,
    trend: &'a str,
    next: &'a str,
    because: Vec<ReasonJson<'a>>,
}

#[derive(Serialize)]
struct ReasonJson<'a> {
    source: &'a str,
    weight: f64,
    text: &'a str,
}

#[derive(Serialize)]
struct UnreadJson<'a> {
    node: &'a str,
    name: &'a str,
    why: &'a str,
}

#[derive(Serialize)]
struct ReadingsJson<'a> {
    time: Timestamp,
    readings: Vec<ReadingJson<'a>>,
    unread: Vec<UnreadJson<'a>>,
    unjudged: &'a [NodeName],
}

#[derive(Serialize)]
struct ReadingJson<'a> {
    node: &'a str,
    key: &'a str,
    value: f64,
    unit: &'a str,
    total: Option<f64>,
    last_hour: Option<f64>,
    detail: Option<&'a str>,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Health { readings, output } = self;
        let cluster = cx.cluster()?;
        let report = cx
            .waiting("Reading", async |control| ops::health::find(&cluster, control).await)
            .await?;
        match (&output, readings, cx.global.json) {
            (Some(path), ..) if !report.faults.iter().any(|it| it.drain) => {
                if !cx.global.json {
                    output::print(report.text(WIDTH))?;
                }
                output::note(format!(
                    "No drain is proposed, so {} was not written.",
                    path.display()
                ));
            }
            (Some(path), ..) => {
                let plan = ops::health::plan_drains(&cluster, &report).await?;
                plan.save(path)?;
                super::runs::show(cx, &ops::runs::preview(&cluster, plan)?)?;
                let next = format!("Next, with the same nodes: kilter apply {}", path.display());
                output::note(format!("Nothing was changed. {next}"));
            }
            (None, true, _) => list(cx, &cluster.snapshot(), &report)?,
            (None, false, true) => output::json(&HealthJson {
                time: report.time,
                faults: report.faults.iter().map(fault_json).collect(),
                unread: unread_json(&report),
                unjudged: &report.unjudged,
                first_look: &report.first_look,
            })?,
            (None, false, false) => output::print(report.text(WIDTH))?,
        }
        let is_sick = !readings && report.faults.iter().any(|it| it.severity > Severity::Note);
        Ok(Status::look_if(is_sick || !report.unjudged.is_empty()))
    }
}

fn fault_json(it: &HealthFault) -> FaultJson<'_> {
    let because = it.because.iter().map(|it| ReasonJson {
        source: &it.source,
        weight: it.weight,
        text: &it.text,
    });
    FaultJson {
        node: &it.node,
        domain: &it.domain,
        check: &it.check,
        key: &it.key,
        value: it.value,
        unit: &it.unit,
        detail: it.device.as_deref(),
        severity: it.severity.name(),
        probability: it.probability,
        drain: it.drain,
        summary: &it.summary,
        peers: &it.peers,
        trend: &it.trend,
        next: &it.next,
        because: because.collect(),
    }
}

fn unread_json(report: &HealthReport) -> Vec<UnreadJson<'_>> {
    report
        .unread
        .iter()
        .map(|it| UnreadJson { node: &it.node, name: &it.name, why: &it.why })
        .collect()
}

fn list(cx: &Context, fleet: &Fleet, report: &HealthReport) -> Result<()> {
    let all = fleet.nodes.iter().filter_map(|node| Some((&node.name, node.readings()?)));
    let all = all.flat_map(|(node, all)| all.current().map(move |it| (node, it, all.time)));
    let rise = |it: &Reading, now| it.since.map(|_| it.rise(SignedDuration::from_hours(1), now));
    if cx.global.json {
        let readings = all.map(|(node, it, now)| ReadingJson {
            node,
            key: &it.key,
            value: it.value,
            unit: &it.unit,
            total: it.is_counter.then(|| it.total()),
            last_hour: rise(it, now),
            detail: it.detail.as_deref(),
        });
        let (unread, unjudged) = (unread_json(report), &*report.unjudged);
        return output::json(&ReadingsJson {
            time: report.time,
            readings: readings.collect(),
            unread,
            unjudged,
        });
    }
    let rows = all.map(|(node, it, now)| {
        let detail = it.detail.as_deref().unwrap_or_default().to_owned();
        [node.to_string(), it.key.to_string(), it.text(), it.last_hour(now), detail]
    });
    output::table(["NODE", "KEY", "VALUE", "LAST HOUR", "DETAIL"], rows)?;
    report.blind_spots(WIDTH).into_iter().for_each(output::note);
    Ok(())
}
