//! `kilter doctor`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::{Context, Status, output};
use crate::model::{NodeName, nodeset};
use crate::ops;
use crate::ops::doctor::{Abilities, AlikeNodes, Root, SlurmPresence};
use crate::transport::Route;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say how each node is reached, what failed, and whether it has sudo, sensors and Slurm
    #[command(after_help = "Examples:\n  kilter doctor -w 'cn[001-200]'\n  kilter doctor --local")]
    Doctor,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let cluster = cx.cluster()?;
        let checkup = cx
            .waiting("Reaching nodes", async |control| {
                ops::doctor::checkup(&cluster, control).await
            })
            .await?;
        match cx.global.json {
            true => output::json(&Document { groups: checkup.groups.iter().map(group).collect() })?,
            false => output::print(&checkup)?,
        }
        Ok(Status::look_if(checkup.unreachable() > 0))
    }
}

#[derive(Serialize)]
struct Document<'a> {
    groups: Vec<GroupJson<'a>>,
}

#[derive(Serialize)]
struct GroupJson<'a> {
    nodeset: String,
    nodes: &'a [NodeName],
    path: &'static str,
    why: Option<&'a str>,
    error: Option<&'a str>,
    advice: Option<&'a str>,
    #[serde(flatten)]
    found: Option<AbilitiesJson<'a>>,
}

#[derive(Serialize)]
struct AbilitiesJson<'a> {
    root: &'static str,
    sensors: BTreeMap<&'static str, usize>,
    failed_sensors: &'a BTreeMap<String, usize>,
    sensor_advice: Option<&'static str>,
    nvidia: bool,
    power: &'a [&'static str],
    /// The advice, by reading.
    missing_power: BTreeMap<&'static str, String>,
    slurm: &'static str,
    slurm_version: Option<&'a str>,
}

fn group(group: &AlikeNodes) -> GroupJson<'_> {
    let (path, why) = match &group.route {
        Route::BuiltIn => ("built-in", None),
        Route::SystemSsh(why) => ("system-ssh", Some(&**why)),
        Route::Local => ("local", None),
        Route::Simulated => ("simulated", None),
    };
    let failure = group.found.as_ref().err();
    GroupJson {
        nodeset: nodeset::fold(&group.nodes),
        nodes: &group.nodes,
        path,
        why,
        error: failure.map(|failure| &*failure.reason),
        advice: failure.map(|failure| &*failure.advice),
        found: group.found.as_ref().ok().map(abilities),
    }
}

fn abilities(found: &Abilities) -> AbilitiesJson<'_> {
    let (slurm, slurm_version) = match &found.slurm {
        SlurmPresence::Daemon(version) => ("slurmd", Some(&**version)),
        SlurmPresence::CommandsOnly => ("commands", None),
        SlurmPresence::Absent => ("absent", None),
        SlurmPresence::Unknown => ("unknown", None),
    };
    let root = match found.root {
        Root::Login => "login",
        Root::Sudo => "sudo",
        Root::SudoTurnedOff => "sudo-off",
        Root::NoSudo => "sudo-absent",
        Root::SudoWantsPassword => "sudo-wants-password",
        Root::SudoWantsTerminal => "sudo-wants-terminal",
        Root::SudoRefuses => "sudo-refuses",
        Root::Unknown => "unknown",
    };
    AbilitiesJson {
        root,
        sensors: found.sensors.iter().map(|(kind, &number)| (kind.word(), number)).collect(),
        failed_sensors: &found.failed_sensors,
        sensor_advice: found.sensor_advice,
        nvidia: found.nvidia,
        power: &found.power,
        missing_power: found.unmetered.iter().map(|why| (why.reading(), why.advice())).collect(),
        slurm,
        slurm_version,
    }
}
