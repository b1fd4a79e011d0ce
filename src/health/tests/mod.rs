//! Made-up nodes, read by the shipped probes and judged by the shipped rules.

mod faults;
mod language;
mod rounds;

use std::sync::{Arc, LazyLock};

use jiff::{SignedDuration, Timestamp};

use super::{HealthFault, HealthReport, HealthRules};
use crate::drift::intent::Intent;
use crate::model::readings::Readings;
use crate::model::request::{Answer, Output, Source};
use crate::model::sensor::Fan;
use crate::model::{Control, Fleet, Node, NodeName, Observation, RuleFiles, TextFile};
use crate::probe::facts::fake::FakeNode;
use crate::probe::facts::{Probes, ROUNDS, Shown, Texts};
use crate::probe::readings::{Exchange, Extent, HealthRound};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const CORRECTED: &str = "/sys/devices/system/edac/mc/mc0/ce_count";
const UNCORRECTABLE: &str = "/sys/devices/system/edac/mc/mc0/ue_count";
const MOUNTS: &str = "/proc/self/mountinfo";
const DISKS: &str =
    "1 0 8:1 / / rw - xfs /dev/sda1 rw\n2 1 8:2 / /scratch rw - ext4 /dev/sda2 rw\n";
/// How long the nodes have been up when they are first read.
const UPTIME: i64 = 500_000;

struct Rules(Probes, HealthRules);

static SHIPPED: LazyLock<Rules> = LazyLock::new(|| Rules::read(&RuleFiles::built_in()));

impl Rules {
    fn read(files: &RuleFiles) -> Self {
        Self(Probes::load(files).unwrap(), HealthRules::read(files).unwrap())
    }
}

fn port(counter: &str) -> String {
    format!("/sys/class/infiniband/mlx5_0/ports/1/counters/{counter}")
}

#[derive(Clone, Default)]
struct Machine {
    disk: FakeNode,
    /// The last whose words are in a command line answers it.
    programs: Vec<(&'static str, Answer)>,
    fans: Vec<u32>,
    readings: Option<Readings>,
    /// The commands of its last round.
    ran: Vec<String>,
}

impl Machine {
    fn put(&mut self, path: &str, text: impl ToString) -> &mut Self {
        self.disk.files.insert(path.to_owned(), Ok(text.to_string()));
        self
    }

    fn prints(&mut self, words: &'static str, stdout: &str) -> &mut Self {
        self.programs
            .push((words, Answer::Output(Output { stdout: stdout.into(), ..Output::default() })));
        self
    }

    fn fails(&mut self, words: &'static str, status: i32, stderr: &str) -> &mut Self {
        self.programs.push((
            words,
            Answer::Output(Output { status, stderr: stderr.into(), ..Output::default() }),
        ));
        self
    }

    /// Its log has these lines, from so many seconds before the first round.
    fn logs(&mut self, ago: i64, lines: &[&str]) -> &mut Self {
        let line = |(at, line)| format!("<4>[{:5}.{at:06}] {line}\n", UPTIME - ago);
        let lines: String = lines.iter().enumerate().map(line).collect();
        self.prints("dmesg", &format!("<5>[    0.000000] Linux version 6.1\n{lines}"))
    }

    fn answer(&mut self, source: &Source) -> Answer {
        let Source::Command(words) = source else {
            return Answer::Files(
                self.disk.ask(|_| vec![source.clone()]).entries(source).unwrap().to_vec(),
            );
        };
        let line = words.join(" ");
        let found = self.programs.iter().rfind(|it| line.contains(it.0)).map(|it| it.1.clone());
        self.ran.push(line);
        found.unwrap_or(Answer::Output(Output { status: 127, ..Output::default() }))
    }

    fn read(&mut self, probes: &Probes, extent: Extent, now: Timestamp) {
        let fan = |(at, &rpm): (usize, &u32)| Fan { name: format!("fan{}", at + 1).into(), rpm };
        let (fans, earlier) =
            (Vec::from_iter(self.fans.iter().enumerate().map(fan)), self.readings.take());
        let round =
            HealthRound { probes, extent, earlier: earlier.as_ref(), may_sudo: false, fans: &fans };
        let mut shown = Shown::default();
        self.ran.clear();
        for _ in 0..ROUNDS {
            let sources = shown.lacks(round.sources(&shown));
            let answers = sources.iter().map(|source| self.answer(source)).collect();
            shown.add(sources, answers);
        }
        let readings =
            round.readings(&shown, Exchange { asked: now, answered: now }, &Texts::default());
        // As history and recordings keep them.
        self.readings =
            Some(serde_json::from_str(&serde_json::to_string(&readings).unwrap()).unwrap());
    }

    fn total(&self, key: &str) -> f64 {
        self.readings.as_ref().unwrap().get(key).unwrap().total()
    }
}

/// Nodes n0 and on, which are healthy, and whose counters and fans all differ.
struct Room {
    nodes: Vec<Machine>,
    now: Timestamp,
    booted: Timestamp,
    intent: String,
}

impl Room {
    fn new(size: usize) -> Self {
        let healthy = |at: usize| {
            let mut node =
                Machine { fans: vec![8_700 + 53 * at as u32, 9_100, 0], ..Machine::default() };
            node.put(BOOT_ID, "first")
                .put(CORRECTED, at * 17 % 48)
                .put(UNCORRECTABLE, 0)
                .put(MOUNTS, DISKS);
            node.put(&port("symbol_error"), 0)
                .put(&port("link_downed"), at % 2)
                .put(&port("port_rcv_errors"), 14);
            node.prints(
                "%b %f",
                &format!("100 60 60 50 40 /\n100 {0} {0} 50 40 /scratch\n", 30 + at % 60),
            );
            node.logs(0, &[]);
            node
        };
        let now: Timestamp = "2027-01-05T03:00:00Z".parse().unwrap();
        let booted = now - SignedDuration::from_secs(UPTIME);
        Self { nodes: (0..size).map(healthy).collect(), now, booted, intent: String::new() }
    }

    fn later(&mut self, minutes: i64) -> &mut Self {
        self.now += SignedDuration::from_mins(minutes);
        self
    }

    /// All the nodes, a moment ago.
    fn reboot(&mut self) {
        self.booted = self.now - SignedDuration::from_secs(30);
        self.nodes.iter_mut().for_each(|node| _ = node.put(BOOT_ID, self.now));
    }

    fn look_with(&mut self, rules: &Rules, extent: Extent) -> HealthReport {
        let mut nodes = Vec::new();
        for (at, machine) in self.nodes.iter_mut().enumerate() {
            machine.put(
                "/proc/uptime",
                format!("{}.00 1.00", self.now.duration_since(self.booted).as_secs()),
            );
            machine.read(&rules.0, extent, self.now);
            let name: NodeName = format!("n{at}").parse().unwrap();
            let (mut node, mut seen) =
                (Node::new(&name.clone().into()), Observation::new(name, self.now));
            seen.readings = machine.readings.clone().map(Arc::new);
            node.observe(seen);
            nodes.push(Arc::new(node));
        }
        let intent = Intent::read(&TextFile::new("intent.toml", &self.intent), self.now).unwrap();
        rules
            .1
            .judge(&Fleet { now: self.now, nodes }, |_| true, &intent, 0, &Control::default())
            .unwrap()
    }

    fn look(&mut self) -> HealthReport {
        self.look_with(&SHIPPED, Extent::All)
    }

    /// A line for each fault: `n1 warning fan`.
    fn found(&mut self) -> Vec<String> {
        self.look().faults.iter().map(line).collect()
    }
}

fn line(fault: &HealthFault) -> String {
    format!("{} {} {}", fault.node, fault.severity.name(), fault.check)
}
