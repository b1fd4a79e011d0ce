use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;
use crate::cluster::{Nodes, Options};
use crate::model::{Celsius, Node};

fn at(milliseconds: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_millis(milliseconds)
}

fn line(node: &str, milliseconds: i64, mut fields: Value) -> Value {
    (fields["node"], fields["time"]) = (json!(node), json!(at(milliseconds)));
    fields
}

fn package(socket: i64, celsius: i64) -> Value {
    json!({"sensors": [{"kind": "package", "socket": socket, "celsius": celsius}]})
}

fn replay(lines: impl IntoIterator<Item = Value>) -> Arc<Cluster> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r.jsonl");
    std::fs::write(&path, lines.into_iter().map(|it| format!("{it}\n")).collect::<String>())
        .unwrap();
    let options = Options {
        nodes: Nodes::Recorded(path),
        take: Vec::new(),
        leave: Vec::new(),
        settings: Default::default(),
        state: folder.path().join("state"),
        seed: None,
    };
    Cluster::open(&options).unwrap()
}

fn n1() -> NodeName {
    "n1".parse().unwrap()
}

#[test]
fn any_seek_equals_playing_from_the_start() {
    let fields = |second: i64| match second % 7 {
        3 => json!({"error": "down"}),
        5 => json!({"busy": second, "labels": {"rack": second}, "facts": {"a/b": second}}),
        _ => package(second % 3, 30 + second * 37 % 60),
    };
    let at_second = |second| line("n1", second * 1000, fields(second));
    // The file is out of time order.
    let cluster = replay((0..100).map(|n| n * 41 % 100).map(at_second));
    assert_eq!((cluster.now(), cluster.history.replay_times().len()), (at(99_000), 100));
    let in_order: String = (0..100).map(|second| format!("{}\n", at_second(second))).collect();
    let lines = crate::store::recording::parse(in_order).unwrap().lines;
    let shown = |node: &Node| {
        let sensors = BTreeMap::from_iter(node.sensors().iter().map(|it| (it.socket, it)));
        let Node { labels, error, answered, facts_time, busy, .. } = node;
        format!("{:?}", (labels, error, answered, facts_time, busy, node.facts(), sensors))
    };
    for second in [50, 31, 32, 33, -1, 64, 63, 0, 99] {
        cluster.seek(Some(at(second * 1000)));
        let mut expected = Node::new(&cluster.hosts[0]);
        expected.labels = Arc::new(lines[5].labels.clone().unwrap());
        lines[..(second + 1) as usize].iter().for_each(|line| expected.observe(line.clone()));
        let fleet = cluster.snapshot();
        assert_eq!(shown(&fleet.nodes[0]), shown(&expected));
        assert_eq!(fleet.now, at(second * 1000));
        assert_eq!(
            cluster.history.samples(&n1(), Timestamp::MIN).unwrap().len() as i64,
            second + 1
        );
    }
}

#[test]
fn a_round_is_one_step() {
    let times = [("n1", 0), ("n2", 30), ("n2", 80), ("n1", 90), ("n3", 5_000)];
    let cluster = replay(times.map(|(node, time)| line(node, time, json!({}))));
    assert_eq!(cluster.history.replay_times(), [at(30), at(90), at(5_000)]);
}

#[test]
fn samples_join_lines_of_one_time_and_carry_load_but_no_temperature() {
    let cluster = replay([
        line("n1", 0, json!({"cpus": 8, "metrics": {"flops": 2.5}})),
        line("n1", 10, package(1, 60)),
        line("n1", 10, json!({"busy": 4})),
        line("n1", 20, json!({"sensors": [{"kind": "core", "index": 3, "celsius": 50}]})),
        line("n1", 30, json!({"error": "down"})),
        line("n2", 30, json!({})),
    ]);
    let mut all = Vec::new();
    cluster.fleet_samples(at(0), &Control::default(), |_, it| all.push(it.to_vec())).unwrap();
    let [samples] = &all[..] else { panic!("{all:?}") };
    let seen: Vec<_> =
        samples.iter().map(|it| (it.celsius, it.busy, it.cpus, it.reached)).collect();
    let up = |celsius| (Some(Celsius(celsius)), Some(4.0), Some(8), true);
    assert_eq!(seen, [up(60.0), up(50.0), (None, None, None, false)]);
    assert_eq!(samples[0].sockets[..], [None, Some(Celsius(60.0))]);
    assert_eq!(cluster.history.core_samples(&n1(), at(0)).unwrap()[0].cores[0].index, 3);
    assert_eq!(cluster.history.metric_samples(&n1(), "flops", at(0)).unwrap(), [(at(0), 2.5)]);
}

#[test]
fn a_failed_read_is_no_change_and_hides_none() {
    let cluster = replay([
        line("n1", 0, json!({"facts": {"a/k": "1"}})),
        line("n1", 10, json!({"unread": {"a/": "denied"}})),
        line("n1", 20, json!({"facts": {"a/k": "2"}})),
        line("n1", 30, json!({"facts": {}, "scope": ["b/"]})),
        line("n1", 40, json!({"facts": {}})),
    ]);
    let changes = || -> Vec<_> {
        let all = cluster.history.fact_changes(&["a/k", "a/k"]).unwrap();
        all.into_iter().map(|change| (change.time, change.from, change.to)).collect()
    };
    let first = (at(20), Some("1".into()), Some("2".into()));
    assert_eq!(changes(), [first.clone(), (at(40), Some("2".into()), None)]);
    assert_eq!(
        &**cluster.history.facts_at(&n1(), at(25)).unwrap().unwrap().value("a/k").unwrap(),
        "2"
    );
    assert_eq!(cluster.history.facts_at(&n1(), at(-1)).unwrap(), None);
    cluster.seek(Some(at(39)));
    assert_eq!(changes(), [first]);
}

proptest::proptest! {
    #![proptest_config(proptest::prelude::ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..proptest::prelude::ProptestConfig::with_cases(40)
    })]

    /// Each of three keys is in turn a value (x, y), absent (-) or unread (?).
    #[test]
    fn a_replay_finds_the_changes_that_history_does(readings in proptest::collection::vec("[xy?-]{3}", 1..10)) {
        let lines = Vec::from_iter(readings.iter().zip(0..).map(|(reading, second)| {
            let with = |wanted: &str| {
                let pairs = "abc".chars().zip(reading.chars()).filter(|(_, c)| wanted.contains(*c));
                Value::from_iter(pairs.map(|(key, c)| (key.to_string(), c.to_string())))
            };
            line("n1", 1000 * second, json!({"facts": with("xy"), "unread": with("?")}))
        }));
        let folder = tempfile::tempdir().unwrap();
        let recorder = Recorder::new(Folder::at(folder.path().into()), Default::default());
        for line in &lines {
            recorder.note(&crate::store::recording::parse(line.to_string()).unwrap().lines[0]);
            recorder.flush().unwrap();
        }
        let cluster = replay(lines);
        for key in ["a", "b", "c"] {
            let kept = recorder.look_up(|it| it.fact_changes(&[key.into()])).unwrap();
            proptest::prop_assert_eq!(cluster.history.fact_changes(&[key]).unwrap(), kept);
        }
    }
}
