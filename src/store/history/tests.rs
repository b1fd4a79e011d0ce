use std::ops::ControlFlow;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use jiff::SignedDuration;
use proptest::collection::vec;
use proptest::prelude::*;
use tempfile::TempDir;

use super::*;
use crate::model::{Celsius, Fact, Facts, NodeName, Observation, Power, Sensor, SensorKind, Watts};
use crate::store::cluster::Folder;
use crate::store::recording::parse;

const SWAPPINESS: &str = "sysctl/vm.swappiness";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Carries every field.
fn full() -> Observation {
    parse(std::fs::read(fixture("recording-v1.jsonl")).unwrap()).unwrap().lines.remove(0)
}

fn node() -> NodeName {
    "cn001".parse().unwrap()
}

/// From the time of `full`.
fn at(seconds: i64) -> Timestamp {
    "2026-01-05T03:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}

fn busy(seconds: i64) -> Observation {
    Observation { busy: Some(seconds as f64), ..Observation::new(node(), at(seconds)) }
}

fn down(seconds: i64) -> Observation {
    Observation { error: Some("refused".into()), ..Observation::new(node(), at(seconds)) }
}

fn recorder() -> (TempDir, Recorder) {
    let folder = TempDir::new().unwrap();
    let recorder = Recorder::new(Folder::at(folder.path().into()), Default::default());
    (folder, recorder)
}

fn in_memory() -> History {
    let db = Connection::open_in_memory().unwrap();
    db.execute_batch(&file::VERSIONS.concat()).unwrap();
    History {
        path: PathBuf::new(),
        db,
        masker: Masker::default(),
        ids: RefCell::default(),
        names: RefCell::default(),
    }
}

fn fleet(history: &History, nodes: &[NodeName], since: Timestamp) -> Vec<(NodeName, Vec<Sample>)> {
    let mut found = Vec::new();
    let keep = |node: &NodeName, samples: &[Sample]| {
        found.push((node.clone(), samples.to_vec()));
        ControlFlow::Continue(())
    };
    history.samples(nodes, (since, usize::MAX), keep).unwrap();
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found
}

fn samples(recorder: &Recorder) -> Vec<Sample> {
    let found = recorder.look_up(|it| Ok(fleet(it, &[node()], Timestamp::MIN))).unwrap();
    found.into_iter().flat_map(|(_, samples)| samples).collect()
}

fn facts(pairs: &[(&str, &str)]) -> Facts {
    Facts::new(pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect())
}

/// `full`, and a minute later an outage and then a changed key.
#[track_caller]
fn assert_holds_the_fixture(recorder: &Recorder, after: Option<Timestamp>) {
    let first = Sample {
        time: at(0),
        celsius: Some(Celsius(61.0)),
        sockets: [Some(Celsius(61.0))].into_iter().collect(),
        busy: Some(12.0),
        cpus: Some(32),
        fan_rpm: Some(5200),
        throttling: true,
        reached: true,
        ..Sample::default()
    };
    assert_eq!(samples(recorder), [first, Sample { time: at(60), ..Sample::default() }]);
    let check = |history: &History| {
        let cores = history.core_samples(&node(), at(0))?;
        assert_eq!(cores, [CoreSample::of(&full()).unwrap()]);
        assert_eq!(cores[0].cores[0].celsius, Celsius(58.5));
        assert_eq!(history.metric(&node(), "flops", at(0))?, [(at(0), 912.5)]);
        let (from, to) = (Some("10".into()), Some("60".into()));
        let change =
            FactChange { node: node(), key: SWAPPINESS.into(), time: at(70), after, from, to };
        assert_eq!(history.fact_changes(&[SWAPPINESS.into()])?, [change]);
        let then = history.facts_at(&node(), at(69))?.unwrap();
        assert_eq!(then.values(), full().facts.unwrap().values());
        assert_eq!(history.facts_at(&node(), at(-1))?, None);
        Ok(())
    };
    recorder.look_up(check).unwrap();
}

#[test]
fn what_is_noted_is_read_back() {
    let (folder, recorder) = recorder();
    assert_eq!((samples(&recorder), folder.path().read_dir().unwrap().count()), (vec![], 0));
    recorder.note(&full());
    recorder.note(&down(60));
    recorder.flush().unwrap();
    let changed = Some(Arc::new(facts(&[(SWAPPINESS, "60")])));
    recorder.note(&Observation { facts: changed, ..Observation::new(node(), at(70)) });
    assert_holds_the_fixture(&recorder, Some(at(0)));
}

#[test]
fn every_version_opens_and_is_left_private_and_without_a_write_ahead_log() {
    for (version, after) in [(1, None), (2, Some(at(0))), (3, Some(at(0)))] {
        let (folder, recorder) = recorder();
        let path = folder.path().join("history.sqlite");
        std::fs::copy(fixture(&format!("history-v{version}.sqlite")), &path).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
        assert_holds_the_fixture(&recorder, after);
        let problems = recorder.look_up(|it| it.problems(Timestamp::MIN)).unwrap();
        let notes = Vec::from_iter(problems.iter().flat_map(|it| &it.marks).map(|it| &*it.note));
        let verdicts = recorder.look_up(|it| it.verdicts()).unwrap();
        assert_eq!(
            (notes == ["parts ordered"], !verdicts.is_empty()),
            (version >= 3, version >= 3)
        );
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let db = Connection::open(path).unwrap();
        let journal: String =
            db.pragma_query_value(None, "journal_mode", |row| row.get(0)).unwrap();
        assert_eq!(journal, "delete");
    }
}

#[test]
fn an_older_file_gains_power_and_a_gpu_that_answered_between_two_samples() {
    let power = Power {
        watts: Some(Watts(2_410.0)),
        package_watts: [Some(Watts(151.5)), None].into(),
        gpu_watts: [Some(Watts(90.0)), Some(Watts(698.2))].into(),
        inlet: Some(Celsius(21.5)),
    };
    let gpu = |index, degrees| {
        let sensor = Sensor { index: Some(index), ..Sensor::at(SensorKind::Gpu, "nvidia-smi") };
        sensor.showing(Ok(Celsius(degrees)), at(102))
    };
    for name in ["history-v1.sqlite", "history-v2.sqlite"] {
        let (folder, recorder) = recorder();
        std::fs::copy(fixture(name), folder.path().join("history.sqlite")).unwrap();
        recorder.note(&busy(100));
        recorder
            .note(&Observation { sensors: Some(vec![gpu(0, 40.0), gpu(1, 77.0)]), ..busy(102) });
        recorder.note(&Observation { power: power.clone(), ..busy(110) });
        recorder.note(&busy(140));
        let [old, _, _, new, later] = &*samples(&recorder) else { panic!("{name}") };
        assert!(old.celsius.is_some() && old.power.is_empty());
        assert_eq!(new.power, power);
        assert_eq!((new.hottest_gpu, new.gpu_celsius), (Some(1), Some(Celsius(77.0))));
        assert_eq!((later.power.is_empty(), later.gpu_celsius), (true, None));
    }
}

#[test]
fn rounds_are_thinned_and_outages_kept() {
    let (_folder, recorder) = recorder();
    for second in 0..30 {
        recorder.note(&if second == 14 { down(second) } else { busy(second) });
    }
    let kept: Vec<_> = samples(&recorder).iter().map(|it| (it.time, it.reached)).collect();
    assert_eq!(kept, [(at(0), true), (at(14), false), (at(20), true)]);
}

#[test]
fn older_samples_grow_coarser_keep_their_worst_and_expire() {
    let history = in_memory();
    let add = |seconds: std::ops::Range<i64>| {
        let sample = |second| {
            let celsius = Some(Celsius(if second == 130 { 95.0 } else { 50.0 }));
            (node(), Sample { time: at(second), celsius, reached: true, ..Sample::default() })
        };
        history.add_samples(&seconds.step_by(10).map(sample).collect::<Vec<_>>()).unwrap();
        let all = fleet(&history, &[node()], Timestamp::MIN).remove(0).1;
        all.iter().map(|it| it.time.duration_since(at(0)).as_secs()).collect::<Vec<_>>()
    };
    let (hours, day) = (3 * 3_600, 86_400);
    assert_eq!(add(0..240).len(), 24);
    assert_eq!(add(240..hours + 211)[..7], [0, 60, 130, 180, 210, 220, 230]);
    assert_eq!(add(hours + 220..2 * day + 900)[..3], [130, 840, 900]);
}

#[test]
fn a_clock_that_leaps_costs_no_samples_and_the_future_is_not_shown() {
    let year = 365 * 86_400;
    for wrong in [-year, 1_000 * year] {
        let (_folder, recorder) = recorder();
        for second in [0, 10, wrong, 20] {
            recorder.note(&Observation { time: at(second), ..full() });
            recorder.flush().unwrap();
        }
        let check = |history: &History| {
            let kept = fleet(history, &[node()], at(-10)).remove(0).1;
            assert_eq!(Vec::from_iter(kept.iter().map(|it| it.time)), [at(0), at(10), at(20)]);
            assert_eq!(history.core_samples(&node(), at(-10))?.len(), 1);
            assert_eq!(history.metric(&node(), "flops", at(-10))?.len(), 3);
            Ok(())
        };
        recorder.look_up(check).unwrap();
    }
}

#[test]
fn changes_are_kept_and_dated_through_a_wrong_clock() {
    let (day, year) = (86_400, 365 * 86_400);
    let ahead = vec![(0, "a"), (10, "b"), (year, "c"), (30, "c"), (40, "d")];
    let daily = (1..400).map(|days| (days * day, "d"));
    for (readings, wanted) in [
        (ahead.clone(), vec![10, 30, 40]),
        (ahead.into_iter().chain(daily).collect(), vec![10, 30, 40]),
        (vec![(0, "a"), (10, "b"), (-year, "c"), (30, "c"), (40, "d")], vec![10, 30, 40]),
        (vec![(year, "a"), (10, "a"), (20, "d")], vec![20]),
    ] {
        let history = in_memory();
        for (second, value) in readings {
            history.add_facts(&node(), (at(second), at(second)), &facts(&[("k", value)])).unwrap();
        }
        let changes = history.fact_changes(&["k".into()]).unwrap();
        let times = changes.iter().map(|it| it.time.duration_since(at(0)).as_secs());
        assert_eq!(Vec::from_iter(times), wanted);
        let then = |second| history.facts_at(&node(), at(second)).unwrap();
        assert_eq!((then(-1), then(41)), (None, Some(facts(&[("k", "d")]))));
    }
}

#[test]
fn a_new_key_for_masks_is_no_change() {
    let history = in_memory();
    let masked =
        |masker: &Masker, secret| masker.facts(&facts(&[("cmdline/rootpw", secret)])).unwrap();
    let readings = [
        masked(&Masker::new(|| [7; 32]), "one"),
        masked(&history.masker, "one"),
        masked(&history.masker, "two"),
    ];
    for (reading, second) in readings.iter().zip(0..) {
        history.add_facts(&node(), (at(second), at(second)), reading).unwrap();
    }
    let changes = history.fact_changes(&["cmdline/rootpw".into()]).unwrap();
    assert_eq!(Vec::from_iter(changes.iter().map(|it| it.time)), [at(2)]);
}

#[test]
fn a_fleet_read_gives_each_chosen_node_its_own_samples() {
    let history = in_memory();
    let nodes = crate::model::nodeset::expand("n[1-200]").unwrap();
    let sample = |id, second| Sample { time: at(second), cpus: Some(id), ..Sample::default() };
    for second in [0, 10, 20] {
        let round = nodes.iter().zip(0..).map(|(node, id)| (node.clone(), sample(id, second)));
        history.add_samples(&round.collect::<Vec<_>>()).unwrap();
    }
    let own = |(node, id): (&NodeName, u32)| (node.clone(), vec![sample(id, 10), sample(id, 20)]);
    let expected: Vec<_> = nodes.iter().zip(0..).step_by(3).map(own).collect();
    let chosen: Vec<_> = nodes.iter().step_by(3).cloned().chain([node()]).collect();
    assert_eq!(fleet(&history, &chosen, at(5)), expected);
}

#[test]
fn restless_keys_and_metrics_are_bounded() {
    let history = in_memory();
    for second in 0..40 {
        let (counter, steady) = (second.to_string(), if second < 2 { "old" } else { "new" });
        history
            .add_facts(&node(), (at(second), at(second)), &facts(&[("c", &counter), ("s", steady)]))
            .unwrap();
    }
    let changes = |key: &str| history.fact_changes(&[key.into()]).unwrap().len() as i64;
    assert_eq!((changes("c"), changes("s")), (facts::CHANGES_OF_A_KEY, 1));
    let early = history.facts_at(&node(), at(1)).unwrap().unwrap();
    assert_eq!(
        (early.get("c"), &**early.value("s").unwrap()),
        (Fact::Unread("not in history"), "old")
    );

    let flood = (0..facts::CHANGES_OF_A_NODE).map(|key| (key.to_string().into(), "1".into()));
    history.add_facts(&node(), (at(50), at(50)), &Facts::new(flood.collect())).unwrap();
    assert_eq!(history.facts_at(&node(), at(49)).unwrap(), None);

    let values = (0..510).map(|second| (node(), at(second), [("m".to_owned(), 1.0)].into()));
    history.add_metrics(&values.collect::<Vec<_>>()).unwrap();
    let kept = history.metric(&node(), "m", Timestamp::MIN).unwrap();
    assert_eq!((kept.len() as i64, kept[0].0), (metrics::VALUES_KEPT, at(10)));
}

#[test]
fn several_writers_share_one_new_file() {
    let (folder, reader) = recorder();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let recorder = Recorder::new(Folder::at(folder.path().into()), Default::default());
            scope.spawn(move || {
                for round in 0..10 {
                    recorder.note(&busy(40 * round + 10 * writer));
                    recorder.flush().unwrap();
                }
            });
        }
    });
    assert_eq!(samples(&reader).len(), 40);
}

#[test]
fn a_locked_file_never_holds_up_noting() {
    let (folder, recorder) = recorder();
    let other = History::open(&folder.path().join("history.sqlite"), &Masker::default()).unwrap();
    other.db.execute_batch("BEGIN IMMEDIATE").unwrap();
    std::thread::scope(|scope| {
        recorder.note(&busy(0));
        let flushing = scope.spawn(|| recorder.flush());
        (1..100).for_each(|round| recorder.note(&busy(10 * round)));
        assert!(!flushing.is_finished());
        other.db.execute_batch("COMMIT").unwrap();
    });
    assert_eq!(samples(&recorder).len(), 100);
}

#[test]
fn a_folder_that_cannot_be_made_leaves_history_empty() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let recorder = Recorder::new(Folder::at(file.path().join("cluster")), Default::default());
    recorder.note(&busy(0));
    assert_eq!(samples(&recorder), []);
    assert!(recorder.flush().unwrap_err().to_string().contains("--state"));
}

#[test]
fn a_damaged_or_newer_file_is_named_and_left_alone() {
    let (folder, recorder) = recorder();
    let path = folder.path().join("history.sqlite");
    let fails = |second, words: &str| {
        let before = std::fs::read(&path).unwrap();
        recorder.note(&busy(second));
        let error = recorder.flush().unwrap_err().to_string();
        assert!(error.contains(words) && recorder.trouble().is_some(), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), before);
        std::fs::remove_file(&path).unwrap();
    };
    std::fs::write(&path, [7; 5000]).unwrap();
    fails(0, "is damaged");
    Connection::open(&path).unwrap().pragma_update(None, "user_version", VERSION + 1).unwrap();
    fails(10, "upgrade Kilter");
    recorder.note(&busy(20));
    assert_eq!((samples(&recorder).len(), recorder.trouble().is_none()), (1, true));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::with_cases(100)
    })]

    /// Each of three keys is in turn a value (x, y), absent (-) or unread (?).
    #[test]
    fn changes_and_the_past_agree_with_every_reading(readings in vec("[xy?-]{3}", 1..10)) {
        let (history, keys) = (in_memory(), ["a", "b", "c"]);
        for (reading, second) in readings.iter().zip(0..) {
            let with = |wanted: &str| {
                let pairs = keys.iter().zip(reading.chars()).filter(|(_, c)| wanted.contains(*c));
                pairs.map(|(&key, c)| (key.into(), c.to_string().into())).collect()
            };
            let mut seen = Facts::new(with("xy"));
            seen.unread = with("?");
            history.add_facts(&node(), (at(second), at(second)), &seen).unwrap();
        }
        for (index, key) in keys.into_iter().enumerate() {
            let (mut known, mut expected) = (None, Vec::new());
            for (reading, second) in readings.iter().zip(0..) {
                let state = &reading[index..=index];
                let to: Option<Text> = (state != "-").then(|| state.into());
                if state != "?" && let Some((after, from)) = known.replace((at(second), to.clone())) && from != to {
                    expected.push(FactChange { node: node(), key: key.into(), time: at(second), after: Some(after), from, to });
                }
                let then = history.facts_at(&node(), at(second)).unwrap().unwrap();
                prop_assert_eq!(then.get(key).known(), known.as_ref().map(|it| it.1.as_ref()));
            }
            prop_assert_eq!(history.fact_changes(&[key.into()]).unwrap(), expected);
        }
    }
}

#[test]
fn thinning_keeps_the_end_whole_and_the_start_in_view() {
    assert_eq!(thin((0..20).collect(), 8), [0, 4, 8, 12, 16, 17, 18, 19]);
    assert_eq!(thin(vec![1, 2], 8), [1, 2]);
}

#[test]
fn weeks_are_read_at_one_pace_through_every_tier() {
    let history = in_memory();
    let seconds = (0..4 * 86_400).step_by(900).chain((4 * 86_400..4 * 86_400 + 7_200).step_by(30));
    for second in seconds {
        history.add_samples(&[(node(), Sample::of(&busy(second)))]).unwrap();
    }
    let mut times = Vec::new();
    let keep = |_: &NodeName, samples: &[Sample]| {
        times.extend(samples.iter().map(|sample| sample.time));
        ControlFlow::Continue(())
    };
    history.samples_every([&node()], (at(0), SignedDuration::from_hours(1)), keep).unwrap();
    assert_eq!(times, Vec::from_iter((0..98).map(|hour| at(3_600 * hour))));
}
