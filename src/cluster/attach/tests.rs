//! What a caller is told makes its nodes equal to the watcher's.

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use super::news::Told;
use super::wire::{NodeParts, WatcherLine};
use super::*;
use crate::cluster::settings::Settings;
use crate::cluster::{Nodes, Options};
use crate::model::{Celsius, Control, Facts, Host, Observation, Sensor, SensorKind};
use crate::store::recording::{Interner, read_line};

const ALL: NodeParts = NodeParts { sensors: true, probed: true };

#[derive(Default)]
struct Caller {
    told: Told,
    texts: Interner,
    latest_facts: Arc<Facts>,
}

impl Caller {
    /// The bytes that it took.
    fn hear(&mut self, number: usize, node: &Arc<Node>, mirror: &mut Node) -> usize {
        let mut frame = Vec::new();
        self.told.introduce(number, node, &mut frame).unwrap();
        self.told.update(number, node, ALL, &mut frame).unwrap();
        for line in frame.split_inclusive(|&byte| byte == b'\n') {
            mirror.observe(match line.strip_prefix(b"!").map(serde_json::from_slice) {
                Some(Ok(WatcherLine::Facts(news))) => {
                    news.into_observation(&mut self.latest_facts, &mut self.texts)
                }
                _ => read_line(line, &mut self.texts).unwrap(),
            });
        }
        frame.len()
    }
}

/// By every field, so that one which is added to `Node` and not sent fails here.
#[tokio::test(flavor = "multi_thread")]
async fn the_demos_nodes_arrive_whole_and_only_once() {
    let state = tempfile::tempdir().unwrap();
    let options = Options {
        nodes: Nodes::Demo(240),
        take: Vec::new(),
        leave: Vec::new(),
        settings: Settings::default(),
        state: state.path().to_owned(),
        seed: None,
    };
    let (cluster, control) = (Cluster::open(&options).unwrap(), Control::default());
    let names = cluster.chosen();
    cluster.read_facts(&names, &control).await.unwrap();
    cluster.read_readings(&names, crate::probe::readings::Extent::All, &control).await.unwrap();
    cluster.read_temps(&control).await;
    let mut caller = Caller::default();
    for (number, node) in cluster.snapshot().nodes.iter().enumerate() {
        let mut mirror = Node::new(&cluster.hosts[number]);
        caller.hear(number, node, &mut mirror);
        assert_eq!(format!("{mirror:?}"), format!("{node:?}"));
        assert_eq!(caller.hear(number, node, &mut mirror), 0);
    }
}

fn observation(node: &Node, second: i64, kind: u8, pairs: &[(u8, u8)]) -> Observation {
    let time = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second);
    let sensor = |&(name, value): &(u8, u8)| {
        let kind = if name < 2 { SensorKind::Package } else { SensorKind::Core };
        let sensor = Sensor::at(kind, &name.to_string());
        match value {
            0 => sensor.gone(time),
            _ => sensor.showing(Ok(Celsius(40.0 + f64::from(value))), time),
        }
    };
    let texts = pairs.iter().map(|(key, value)| (key.to_string().into(), value.to_string().into()));
    let mut seen = Observation::new(node.name.clone(), time);
    match kind {
        0 => seen.error = Some("down".into()),
        1 | 2 => {
            let mut facts = Facts::new(texts.clone().collect());
            facts.origins = texts.take(usize::from(kind) - 1).collect();
            seen.facts = Some(facts.into());
        }
        _ => seen.sensors = Some(pairs.iter().map(sensor).collect()),
    }
    seen
}

proptest! {
    #[test]
    fn a_caller_catches_up_however_much_it_missed(
        steps in prop::collection::vec(
            (0..2usize, 0..6u8, prop::collection::vec((0..6u8, 0..4u8), 0..6), any::<bool>()),
            1..24,
        ),
    ) {
        let new = |name: &str| Node::new(&Host::from(name.parse::<NodeName>().unwrap()));
        let (mut mirrors, mut caller) = (["a", "b"].map(new), Caller::default());
        let mut nodes = mirrors.clone().map(Arc::new);
        for (second, (number, kind, pairs, listens)) in (0..).zip(steps) {
            let (node, mirror) = (&mut nodes[number], &mut mirrors[number]);
            let seen = observation(node, second, kind, &pairs);
            Arc::make_mut(node).observe(seen);
            if listens {
                caller.hear(number, node, mirror);
                prop_assert_eq!((mirror.sensors(), mirror.facts()), (node.sensors(), node.facts()));
                prop_assert_eq!((&mirror.error, mirror.answered), (&node.error, node.answered));
            }
        }
    }
}
