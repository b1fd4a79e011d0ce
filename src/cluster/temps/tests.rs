//! Polling against scripted nodes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::SignedDuration;
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout};

use super::backoff::Backoff;
use super::pace::Period;
use super::poller::{Poller, Round};
use super::{Gather, Pace};
use crate::cluster::settings::Settings;
use crate::cluster::{Cluster, Nodes, Options, lock};
use crate::model::request::{Answer, Output, Source, Unreachable, Unread};
use crate::model::{Celsius, Control, Host, Node, NodeName};
use crate::probe::sensors::fake::Tree;
use crate::transport::{Invocation, Lane, Link, Permit, WriteError};

const PACKAGE: &str = "/sys/class/hwmon/hwmon0/temp1_input";
const CORE: &str = "/sys/class/hwmon/hwmon0/temp2_input";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

#[derive(Default)]
struct Script {
    tree: Tree,
    down: Option<Unreachable>,
    frozen: bool,
    panics: bool,
    /// What nvidia-smi prints; without it, it hangs.
    gpus: Option<&'static str>,
    /// What sudo prints of the energy counters; without it, it refuses.
    counts: Option<String>,
    sudos: usize,
    reads: usize,
    surveys: usize,
    gpu_reads: usize,
}

struct Scripted(Mutex<Script>);

impl Scripted {
    fn new() -> Arc<Self> {
        let mut tree = Tree::default();
        tree.chip(0, "coretemp", &[("Package id 0", 50), ("Core 0", 49)]);
        tree.chip(1, "nvme", &[("Composite", 30)]);
        tree.set(BOOT_ID, "first");
        Arc::new(Self(Mutex::new(Script { tree, ..Script::default() })))
    }

    fn script(&self) -> std::sync::MutexGuard<'_, Script> {
        lock(&self.0)
    }

    /// `None` never answers.
    fn answer(&self, lane: Lane, sources: &[Source]) -> Option<Result<Vec<Answer>, Unreachable>> {
        let mut script = self.script();
        script.reads += 1;
        assert!(!script.panics, "a bug");
        script.surveys += usize::from(matches!(sources[0], Source::Paths(_)));
        match (&sources[0], script.down.clone()) {
            _ if script.frozen => None,
            (_, Some(why)) => Some(Err(why)),
            (Source::Command(words), _) if &*words[0] == "sh" => {
                script.sudos += 1;
                let stdout = script.counts.clone().unwrap_or_default();
                Some(Ok(vec![Answer::Output(Output { stdout, ..Output::default() })]))
            }
            (Source::Command(_), _) => {
                assert_eq!(lane, Lane::Slow);
                script.gpu_reads += 1;
                let stdout = format!("index, name, temperature.gpu\n{}", script.gpus?);
                Some(Ok(vec![Answer::Output(Output { stdout, ..Output::default() })]))
            }
            _ => Some(Ok(script.tree.answers(sources))),
        }
    }
}

impl Link for Scripted {
    fn address(&self) -> BoxFuture<'_, Result<String, Unreachable>> {
        unreachable!("polling needs no address")
    }

    fn read<'a>(
        &'a self,
        lane: Lane,
        sources: &'a [Source],
    ) -> BoxFuture<'a, Result<Vec<Answer>, Unreachable>> {
        match self.answer(lane, sources) {
            Some(answers) => Box::pin(std::future::ready(answers)),
            None => Box::pin(std::future::pending()),
        }
    }

    fn run(&self, _: Permit, _: Invocation) -> BoxFuture<'_, Result<Output, WriteError>> {
        unreachable!("polling writes nothing")
    }
}

fn failure(needs_user: bool) -> Unreachable {
    Unreachable { reason: "refused".into(), advice: String::new(), needs_user }
}

/// One node, polled by hand.
struct Polled {
    link: Arc<Scripted>,
    poller: Poller,
    node: Node,
}

impl Polled {
    fn new() -> Self {
        let (link, name): (_, NodeName) = (Scripted::new(), "n1".parse().unwrap());
        let hour = Period(Duration::from_secs(3600));
        let pace =
            Pace { cores: hour, others: hour, energy: Period(Duration::ZERO), ..Pace::default() };
        let mut host = Host::from(name);
        host.login.sudo = Some(true);
        let poller = Poller::new(&host, link.clone(), pace, "/nowhere".as_ref(), 0);
        Self { link, poller, node: Node::new(&host) }
    }

    /// How many sensors the round brought.
    async fn round(&mut self, round: Round) -> usize {
        let seen = self.poller.round(round).await;
        let count = seen.sensors.as_ref().map_or(0, Vec::len);
        self.node.observe(seen);
        count
    }

    async fn paced(&mut self) -> usize {
        self.round(Round::Paced { focused: false }).await
    }

    fn set(&self, path: &str, text: impl ToString) {
        self.link.script().tree.set(path, text);
    }
}

#[tokio::test]
async fn cores_are_left_alone_unless_opened_hot_or_outdated() {
    let mut n = Polled::new();
    assert_eq!([n.paced().await, n.paced().await], [3, 1]);
    assert_eq!(n.round(Round::Paced { focused: true }).await, 2);
    n.set(PACKAGE, 90_000);
    assert_eq!([n.paced().await, n.paced().await, n.paced().await], [1, 2, 2]);
    n.set(PACKAGE, 50_000);
    assert_eq!([n.paced().await, n.paced().await], [2, 1]);
    // The cores' old readings must not keep a node that has cooled looking warm.
    n.set(PACKAGE, 35_000);
    n.set(CORE, 34_000);
    assert_eq!([n.paced().await, n.paced().await, n.paced().await], [1, 2, 1]);
    assert_eq!(n.node.celsius(), Some(Celsius(35.0)));
    assert_eq!(n.link.script().surveys, 1);
    assert_eq!(n.link.script().gpu_reads, 0);
}

#[tokio::test]
async fn a_failed_sensor_loses_its_value_and_a_vanished_one_its_place() {
    let mut n = Polled::new();
    n.paced().await;
    n.link.script().tree.0.insert(PACKAGE.into(), Err(Unread::TimedOut));
    n.paced().await;
    assert_eq!(n.node.celsius(), Some(Celsius(49.0)));
    n.link.script().tree.0.retain(|path, _| !path.contains("hwmon0"));
    n.paced().await;
    assert_eq!((n.node.is_up(), n.node.celsius(), n.node.sensors().len()), (true, None, 1));
    n.link.script().tree.chip(5, "k10temp", &[("Tctl", 61)]);
    n.poller.hurry();
    n.paced().await;
    assert_eq!(n.node.celsius(), Some(Celsius(61.0)), "a driver loaded later is found");
}

#[tokio::test]
async fn after_a_reboot_no_file_is_taken_for_the_sensor_that_it_was() {
    let mut n = Polled::new();
    n.paced().await;
    let mut tree = Tree::default();
    tree.chip(0, "mlx5", &[("asic", 99)]);
    tree.chip(1, "coretemp", &[("Package id 0", 40)]);
    tree.set(BOOT_ID, "second");
    n.link.script().tree = tree;
    assert!(!n.poller.has_restarted);
    n.paced().await;
    assert!(n.poller.has_restarted);
    assert_eq!((n.node.celsius(), n.node.sensors().len()), (Some(Celsius(40.0)), 2));
}

#[tokio::test]
async fn after_an_outage_everything_is_read_but_nothing_surveyed() {
    let mut n = Polled::new();
    n.paced().await;
    n.link.script().down = Some(failure(false));
    n.paced().await;
    assert_eq!((n.node.error.as_deref(), n.node.celsius()), (Some("refused"), None));
    n.link.script().down = None;
    assert_eq!(n.paced().await, 3);
    assert_eq!(n.link.script().surveys, 1);
}

#[tokio::test]
async fn a_hanging_nvidia_smi_is_asked_once_and_delays_no_round() {
    let mut n = Polled::new();
    n.set("/proc/driver/nvidia/version", "580");
    n.link.script().gpus = Some("0, H200, 70");
    n.round(Round::Whole { patience: Duration::MAX }).await;
    assert_eq!(n.node.hottest_gpu().unwrap().celsius, Some(Celsius(70.0)));
    assert_eq!(n.node.celsius(), Some(Celsius(50.0)));
    n.link.script().gpus = None;
    for _ in 0..5 {
        assert!(n.round(Round::Whole { patience: Duration::from_millis(1) }).await >= 3);
    }
    assert_eq!(n.link.script().gpu_reads, 2);
}

#[tokio::test]
async fn a_round_of_minutes_has_the_slow_readings_of_its_own_moment() {
    let mut n = Polled::new();
    let round = Period(Duration::from_secs(300));
    let pace = Pace { round, gpu: Period(Duration::ZERO), ..Pace::default() };
    let host = Host::from(n.node.name.clone());
    n.poller = Poller::new(&host, n.link.clone(), pace, "/nowhere".as_ref(), 0);
    n.set("/proc/driver/nvidia/version", "580");
    for (printed, celsius) in [("0, H200, 35", 35.0), ("0, H200, 70", 70.0)] {
        n.link.script().gpus = Some(printed);
        n.paced().await;
        assert_eq!(n.node.hottest_gpu().unwrap().celsius, Some(Celsius(celsius)));
    }
}

#[tokio::test]
async fn a_peer_whose_gpus_are_not_asked_has_no_watts_to_compare() {
    let mut n = Polled::new();
    let meter = "name=power_meter;power1_average=900000000";
    n.link.script().tree.folder("/sys/class/hwmon/hwmon2/device", meter);
    n.set("/proc/driver/nvidia/version", "580");
    n.round(Round::Peer { patience: Duration::ZERO }).await;
    assert_eq!((n.node.celsius(), n.node.power().watts), (Some(Celsius(50.0)), None));
}

#[tokio::test]
async fn watts_through_sudo_are_withheld_over_a_jump_or_an_outage_and_a_refusal_is_not_repeated() {
    const ZONE: &str = "/sys/class/powercap/intel-rapl:0";
    let mut n = Polled::new();
    n.set(&format!("{ZONE}/name"), "package-0");
    n.link.script().tree.0.insert(format!("{ZONE}/energy_uj"), Err(Unread::Denied));
    let at = async |n: &mut Polled, seconds: u64| {
        let counts = format!("/proc/uptime:{seconds}.00 1\n{ZONE}/energy_uj:{seconds}00000000\n");
        n.link.script().counts = Some(counts).filter(|_| seconds > 0);
        n.round(Round::Whole { patience: Duration::from_millis(900) }).await;
        n.node.power().of_socket(0).map(|watts| watts.0)
    };
    assert_eq!([at(&mut n, 10).await, at(&mut n, 40).await], [None, Some(100.0)]);
    n.set(PACKAGE, 75_000);
    assert_eq!([at(&mut n, 70).await, at(&mut n, 80).await], [None, Some(100.0)]);
    n.link.script().down = Some(failure(false));
    assert_eq!(at(&mut n, 90).await, None);
    n.link.script().down = None;
    assert_eq!([at(&mut n, 100).await, at(&mut n, 110).await], [None, Some(100.0)]);
    n.link.script().sudos = 0;
    assert_eq!([at(&mut n, 0).await, at(&mut n, 130).await], [None, None]);
    assert_eq!(n.link.script().sudos, 1);
    n.poller.hurry();
    assert_eq!([at(&mut n, 140).await, at(&mut n, 150).await], [None, Some(100.0)]);
}

#[tokio::test]
async fn the_nodes_watts_are_read_again_once_its_load_has_jumped() {
    const METER: &str = "/sys/class/hwmon/hwmon2/device";
    let mut n = Polled::new();
    n.link.script().tree.folder(METER, "name=power_meter;power1_average=120000000");
    n.paced().await;
    n.set(&format!("{METER}/power1_average"), 480_000_000);
    for (package, watts) in [(53_000, 120.0), (72_000, 480.0)] {
        n.set(PACKAGE, package);
        n.paced().await;
        n.paced().await;
        assert_eq!(n.node.power().watts.map(|it| it.0), Some(watts));
    }
}

#[test]
fn backoff_doubles_to_its_limit_and_differs_between_nodes() {
    let now = Instant::now();
    let waits = |seed| {
        let mut backoff = Backoff::new(seed);
        let wait = |_| {
            backoff.failed(&failure(false), Duration::from_secs(8), now);
            (0..).find(|&tenths| backoff.holds(now + Duration::from_millis(100 * tenths)).is_none())
        };
        (0..70).map(wait).map(Option::unwrap).collect::<Vec<u64>>()
    };
    for (wait, most) in waits(1).into_iter().zip([10, 20, 40].into_iter().chain([80; 67])) {
        assert!((most / 2..=most).contains(&wait), "{wait} of {most}");
    }
    assert_ne!(waits(1), waits(2));
    let mut refused = Backoff::new(0);
    refused.failed(&failure(true), Duration::from_secs(8), now);
    assert!(refused.holds(now + Duration::from_secs(1_000_000)).is_some());
}

/// Three nodes, whose links are replaced before any is used.
fn three_nodes() -> (Arc<Cluster>, [Arc<Scripted>; 3], TempDir) {
    let folder = TempDir::new().unwrap();
    let quick = Period(Duration::from_millis(10));
    let polling = Pace { round: quick, retry: quick, ..Pace::default() };
    let options = Options {
        nodes: Nodes::Demo(3),
        take: Vec::new(),
        leave: Vec::new(),
        settings: Settings { polling, ..Settings::default() },
        state: folder.path().into(),
        seed: None,
    };
    let mut cluster = Arc::into_inner(Cluster::open(&options).unwrap()).unwrap();
    let links = [(); 3].map(|()| Scripted::new());
    cluster.links = links.iter().map(|link| link.clone() as _).collect();
    (Arc::new(cluster), links, folder)
}

async fn until(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(Duration::from_secs(60), wait).await.unwrap();
}

#[tokio::test]
async fn nodes_recover_by_themselves_but_a_refused_login_waits_for_the_user() {
    let (cluster, [frozen, refused, flaky], _folder) = three_nodes();
    frozen.script().frozen = true;
    refused.script().down = Some(failure(true));
    flaky.script().down = Some(failure(false));
    tokio::spawn(cluster.clone().watch_temps());
    until(|| flaky.script().reads > 3).await;
    (refused.script().down, flaky.script().down) = (None, None);
    until(|| flaky.script().reads > 10 && cluster.snapshot().nodes[2].is_up()).await;
    assert_eq!(refused.script().reads, 1);
    cluster.poll_now();
    until(|| cluster.snapshot().nodes[1].is_up()).await;
    let fleet = cluster.snapshot();
    let read = fleet.nodes[1].heat_time().unwrap();
    assert!(!cluster.is_stale(&fleet.nodes[1], read + SignedDuration::from_secs(1)));
    assert!(cluster.is_stale(&fleet.nodes[1], read + SignedDuration::from_secs(60)));
}

#[tokio::test]
async fn a_node_whose_polling_panics_goes_stale_alone_and_comes_back() {
    let (cluster, [buggy, ..], _folder) = three_nodes();
    tokio::spawn(cluster.clone().watch_temps());
    let read = |at: usize| cluster.snapshot().nodes[at].heat_time();
    until(|| read(0).is_some()).await;
    buggy.script().panics = true;
    let (last, reads) = (read(0), buggy.script().reads);
    until(|| buggy.script().reads > reads + 2 && read(1) > last).await;
    assert_eq!(read(0), last);
    let later = last.unwrap() + SignedDuration::from_secs(4);
    assert!(cluster.is_stale(&cluster.snapshot().nodes[0], later));
    buggy.script().panics = false;
    until(|| read(0) > last).await;
}

#[tokio::test]
async fn a_recording_grows_while_one_node_hangs_and_another_is_down() {
    let (cluster, [frozen, down, _], folder) = three_nodes();
    frozen.script().frozen = true;
    down.script().down = Some(failure(true));
    let (path, control) = (folder.path().join("out.jsonl"), Control::default());
    let what = Gather { temps: true, facts: false, rounds: 20, interval: Duration::ZERO };
    let watch = async {
        until(|| std::fs::read_to_string(&path).is_ok_and(|text| text.lines().count() == 22)).await;
        control.cancel();
    };
    let gathered = tokio::join!(cluster.gather(what, &path, &control), watch).0.unwrap();
    assert_eq!((gathered.lines, gathered.unreachable["refused"].len()), (21, 1));
    assert_eq!(down.script().reads, 1);
}

#[tokio::test]
async fn a_file_outlives_a_gather_that_had_nothing_to_write() {
    let (cluster, links, folder) = three_nodes();
    links.iter().for_each(|link| link.script().frozen = true);
    let (path, control) = (folder.path().join("out.jsonl"), Control::default());
    std::fs::write(&path, "yesterday").unwrap();
    let what = Gather { temps: true, facts: false, rounds: 1, interval: Duration::ZERO };
    let interrupt = async {
        until(|| links[2].script().reads > 0).await;
        control.cancel();
    };
    assert_eq!(tokio::join!(cluster.gather(what, &path, &control), interrupt).0.unwrap().lines, 0);
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "yesterday");
}
