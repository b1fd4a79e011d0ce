//! How each node is reached, what stands in the way, and what it offers. It only reads.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::cluster::Cluster;
use crate::cluster::facts::together;
use crate::cluster::temps::{Poller, Round};
use crate::model::request::{Answer, Output, Source, Unreachable};
use crate::model::text::{beside, count};
use crate::model::{Control, Host, NodeName, Observation, Sensor, SensorKind, nodeset};
use crate::probe::sensors::SensorLayout;
use crate::probe::sensors::advice::{self, Unmetered};
use crate::transport::{Lane, Link, Route};

/// Nodes with trouble come first. `Display` folds it to the given width, or to 80 columns.
#[derive(Clone, Debug)]
pub struct Checkup {
    pub groups: Vec<AlikeNodes>,
}

/// Nodes of which the same is true.
#[derive(Clone, Debug)]
pub struct AlikeNodes {
    pub nodes: Vec<NodeName>,
    pub route: Route,
    pub found: Result<Abilities, Unreachable>,
}

/// What Kilter can read and do on a node that answers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Abilities {
    pub root: Root,
    /// Sensors that gave a reading.
    pub sensors: BTreeMap<SensorKind, usize>,
    /// Those that did not, by reason.
    pub failed_sensors: BTreeMap<String, usize>,
    /// What to try, if it has no CPU sensor at all.
    pub sensor_advice: Option<&'static str>,
    pub nvidia: bool,
    /// The readings that explain heat, as recordings and JSON name them.
    pub power: Vec<&'static str>,
    pub unmetered: Vec<Unmetered>,
    pub slurm: SlurmPresence,
}

/// Whether fixes can be applied.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Root {
    Login,
    Sudo,
    SudoTurnedOff,
    NoSudo,
    SudoWantsPassword,
    SudoWantsTerminal,
    SudoRefuses,
    Unknown,
}

/// What a node has of Slurm.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SlurmPresence {
    /// With its version.
    Daemon(String),
    CommandsOnly,
    Absent,
    Unknown,
}

impl Root {
    fn of_sudo(output: Option<&Output>) -> Self {
        match output {
            None => Self::Unknown,
            Some(Output { status: 0, .. }) => Self::Sudo,
            Some(Output { status: 127, .. }) => Self::NoSudo,
            Some(output) if output.stderr.contains("must have a tty") => Self::SudoWantsTerminal,
            Some(output) if output.stderr.contains("is required") => Self::SudoWantsPassword,
            Some(_) => Self::SudoRefuses,
        }
    }

    fn text(&self) -> &'static str {
        match self {
            Self::Login => "the login is root",
            Self::Sudo => "through sudo",
            Self::SudoTurnedOff => "no: the inventory turns sudo off",
            Self::NoSudo => "no: sudo is not installed; to apply fixes, log in as root",
            Self::SudoWantsPassword => "no: sudo wants a password; fixes need a NOPASSWD rule",
            Self::SudoWantsTerminal => "no: sudo wants a terminal; fixes need Defaults !requiretty",
            Self::SudoRefuses => "no: sudo refuses this user; see sudoers on the node",
            Self::Unknown => "unknown: the check timed out",
        }
    }
}

impl Abilities {
    fn sensors_text(&self) -> String {
        let mut parts: Vec<_> =
            self.sensors.iter().map(|(kind, number)| format!("{number} {}", kind.word())).collect();
        parts.extend(self.nvidia.then(|| "NVIDIA driver".to_owned()));
        parts.extend(self.failed_sensors.iter().map(|(why, n)| format!("{n} failed ({why})")));
        parts.extend(self.sensor_advice.map(|advice| format!("none for the CPU: {advice}")));
        parts.join(", ")
    }
}

impl AlikeNodes {
    /// Labelled lines, for any layout.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let path = match &self.route {
            Route::BuiltIn => "built-in SSH client".to_owned(),
            Route::SystemSsh(why) => format!("the system's ssh, because {why}"),
            Route::Local => "this machine, without SSH".to_owned(),
            Route::Simulated => "simulated".to_owned(),
        };
        match &self.found {
            Err(why) => {
                let advice = why.advice.replace("NODE", self.nodes.first().map_or("NODE", |n| n));
                vec![("failed", why.reason.clone()), ("try", advice), ("path", path)]
            }
            Ok(found) => {
                let slurm = match &found.slurm {
                    SlurmPresence::Daemon(version) => format!("slurmd {version}"),
                    SlurmPresence::CommandsOnly => "its commands, but no slurmd".to_owned(),
                    SlurmPresence::Absent => "not installed".to_owned(),
                    SlurmPresence::Unknown => "unknown: the check timed out".to_owned(),
                };
                let (root, sensors) = (found.root.text().to_owned(), found.sensors_text());
                let mut lines = vec![("path", path), ("root", root), ("sensors", sensors)];
                let power = Vec::from_iter(found.power.iter().map(|it| in_words(it)));
                lines.extend((!power.is_empty()).then(|| ("power", power.join(", "))));
                lines.extend(found.unmetered.iter().map(|why| {
                    let (what, gain) = (in_words(why.reading()), why.gain());
                    ("missing", format!("{what}, to {gain}: {}", why.advice()))
                }));
                lines.push(("Slurm", slurm));
                lines
            }
        }
    }
}

impl Checkup {
    pub fn unreachable(&self) -> usize {
        self.groups.iter().filter(|group| group.found.is_err()).map(|group| group.nodes.len()).sum()
    }
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = f.width().unwrap_or(80);
        for group in &self.groups {
            writeln!(f, "{} ({})", nodeset::fold(&group.nodes), count(group.nodes.len(), "node"))?;
            for (label, text) in group.lines() {
                writeln!(f, "{}", beside(&format!("  {label}"), 11, &text, width).join("\n"))?;
            }
            writeln!(f)?;
        }
        let all: usize = self.groups.iter().map(|group| group.nodes.len()).sum();
        write!(f, "Reached {} of {}.", all - self.unreachable(), count(all, "node"))
    }
}

/// The interactive `ssh` to a node. A shell can change anything, so it takes a permit.
pub fn login_command(cluster: &Cluster, node: &NodeName) -> Result<std::process::Command> {
    let link = cluster.link(node)?;
    link.login(cluster.permit()?).with_context(|| match link.route() {
        Route::Local => format!("{node} is this machine; there is nowhere to log in"),
        _ => format!("{node} is simulated, so it has no shell"),
    })
}

pub async fn checkup(cluster: &Cluster, control: &Control) -> Result<Checkup> {
    ensure!(
        !cluster.links.is_empty(),
        "a recording has no nodes to ask; name live ones with -w or -i"
    );
    let visits = cluster.hosts.iter().zip(&cluster.links).map(async |(host, link)| {
        let found = examine(host, &**link, cluster.poller(host, link, 0)).await;
        Ok((host.name.clone(), link.route(), found))
    });
    let mut alike = BTreeMap::<_, Vec<NodeName>>::new();
    for (node, route, found) in together(visits.collect(), control).await? {
        alike.entry((route, found)).or_default().push(node);
    }
    let groups = alike.into_iter().map(|((route, found), mut nodes)| {
        nodes.sort();
        AlikeNodes { nodes, route, found }
    });
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by_key(|group| (group.found.is_ok(), group.nodes.first().cloned()));
    Ok(Checkup { groups })
}

fn command(words: &[&str]) -> Source {
    Source::Command(words.iter().map(|&word| word.into()).collect())
}

fn output(answers: &[Answer], at: usize) -> Option<&Output> {
    match answers.get(at) {
        Some(Answer::Output(output)) => Some(output),
        _ => None,
    }
}

async fn examine(
    host: &Host,
    link: &dyn Link,
    mut poller: Poller,
) -> Result<Abilities, Unreachable> {
    poller.hurry();
    let seen = poller.read(Round::Whole { patience: Duration::MAX }).await?;
    let (power, unmetered) = (metered(&seen), poller.unmetered(&seen));
    let nvidia = poller.layout().is_some_and(|layout| layout.nvidia_gpus().is_some());
    let is_whole = poller.layout().is_some_and(SensorLayout::is_whole);
    // A hung ipmitool would keep the lane from the questions below.
    drop(poller);
    let found = seen.sensors.unwrap_or_default();
    let mut sensor_advice = None;
    if is_whole && !found.iter().any(|sensor| sensor.kind.is_cpu()) {
        let answers = link.read(Lane::Slow, &[advice::request()]).await?;
        sensor_advice =
            Some(advice::for_processor(output(&answers, 0).map_or("", |it| &it.stdout)));
    }
    let (mut sensors, mut failed_sensors) = (BTreeMap::new(), BTreeMap::new());
    for Sensor { kind, fault, .. } in found {
        match fault {
            None => *sensors.entry(kind).or_default() += 1,
            Some(why) => *failed_sensors.entry(why.to_string()).or_default() += 1,
        }
    }

    let questions = [&["id", "-u"][..], &["slurmd", "-V"], &["sh", "-c", "command -v scontrol"]];
    let answers = link.read(Lane::Slow, &questions.map(command)).await?;
    let slurm = match (output(&answers, 1), output(&answers, 2)) {
        (Some(Output { status: 0, stdout, .. }), _) => {
            SlurmPresence::Daemon(stdout.split_whitespace().nth(1).unwrap_or_default().to_owned())
        }
        (Some(_), Some(Output { status: 0, .. })) => SlurmPresence::CommandsOnly,
        (Some(_), Some(_)) => SlurmPresence::Absent,
        _ => SlurmPresence::Unknown,
    };
    let root = match output(&answers, 0) {
        None => Root::Unknown,
        Some(id) if id.stdout.trim() == "0" => Root::Login,
        Some(_) if host.login.sudo == Some(false) => Root::SudoTurnedOff,
        Some(_) => {
            // Fixes run in a shell, so a rule that allows only some other program is of no use.
            let sudo = [command(&["sudo", "-n", "--", "sh", "-c", ":"])];
            Root::of_sudo(output(&link.read(Lane::Slow, &sudo).await?, 0))
        }
    };
    Ok(Abilities { root, sensors, failed_sensors, sensor_advice, nvidia, power, unmetered, slurm })
}

fn metered(Observation { power, cooling, .. }: &Observation) -> Vec<&'static str> {
    let readings = [
        ("package_watts", power.of_all_packages().is_some()),
        ("gpu_watts", power.of_all_gpus().is_some()),
        ("watts", power.watts.is_some()),
        ("inlet", power.inlet.is_some()),
        ("fans", cooling.as_ref().is_some_and(|it| !it.fans.is_empty())),
    ];
    readings.into_iter().filter_map(|(name, is_read)| is_read.then_some(name)).collect()
}

fn in_words(reading: &str) -> String {
    if reading == "watts" {
        "node watts".to_owned()
    } else {
        reading.replace('_', " ").replace("gpu", "GPU")
    }
}
