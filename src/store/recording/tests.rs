use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::model::{Celsius, Fact, Observation, Power, Watts};

const FIXTURE: &str = include_str!("../../../tests/fixtures/recording-v1.jsonl");

#[derive(Debug)]
pub struct Parsed {
    pub lines: Vec<Observation>,
    warning: Option<String>,
}

/// As if from a file named `r`.
pub fn parse(bytes: impl AsRef<[u8]>) -> Result<Parsed, String> {
    let (file, mut lines) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    std::fs::write(&file, bytes).unwrap();
    let renamed = |said: String| said.replace(file.path().to_str().unwrap(), "r");
    let read = read::RecordingReader::open(file.path()).unwrap().each_line(|_, line| {
        lines.push(line);
        Ok(())
    });
    let warning = read.map_err(|error| renamed(error.to_string()))?.map(renamed);
    Ok(Parsed { lines, warning })
}

fn line(fields: &str) -> String {
    format!("{{\"node\":\"n1\",\"time\":\"2026-01-05T03:00:00Z\",{fields}}}\n")
}

#[test]
fn version_1_is_read_and_written_back_whole() {
    let lines = parse(FIXTURE).unwrap().lines;
    let facts = lines[0].facts.as_ref().unwrap();
    assert_eq!(facts.get("gpu/0/name"), Fact::Unread("timed out"));
    assert_eq!((facts.get("hw/gpus"), facts.get("cpu/smt")), (Fact::Absent, Fact::Unknown));
    let sensors = lines[0].sensors.as_ref().unwrap();
    assert_eq!((sensors[0].celsius, sensors[0].time), (Some(Celsius(61.0)), lines[0].time));
    let mut written = Vec::new();
    write_header(&mut written).unwrap();
    lines.iter().for_each(|line| write_line(&mut written, line).unwrap());
    assert_eq!(String::from_utf8(written).unwrap(), FIXTURE);
}

#[test]
fn a_cut_anywhere_loses_only_the_last_line() {
    let last = FIXTURE.lines().nth(1).unwrap().replace("R650", "é\\u00e9\\n");
    for cut in 1..last.len() {
        let recording = parse([FIXTURE.as_bytes(), &last.as_bytes()[..cut]].concat()).unwrap();
        assert_eq!(recording.lines.len(), 2);
        assert!(recording.warning.unwrap().starts_with("r:4: the last line is cut short"));
    }
    assert_eq!(parse(FIXTURE.trim_end()).unwrap().warning, None);
}

#[test]
fn what_scripts_write_is_accepted() {
    let fields =
        r#""version":"x","labels":{"slot":4},"error":null,"cooling":{},"metrics":{"a":null}"#;
    let text = format!("\n{}{FIXTURE}{FIXTURE}", line(fields)).replace('\n', "\r\n");
    let lines = parse(text).unwrap().lines;
    assert_eq!((lines.len(), &*lines[0].labels.as_ref().unwrap()["slot"]), (5, "4"));
}

#[test]
fn bad_input_is_refused_with_its_line() {
    let good = line(r#""cpus":1"#);
    for (bad, words) in [
        (line(r#""cpus":"many""#), "r:2:56: invalid type"),
        (line(r#""facts":{"a":1.0}"#), "expected text in quotes"),
        ("{\"node\":\"n1\"}\n".to_owned(), "r:2:13: missing field `time`"),
        ("{\"node\":\"n1\",\n".to_owned(), "r:2:13: EOF"),
        (good.replace("n1", "n1;id"), "not a node name"),
        (good.replace("00Z", "00"), "offset"),
        (r#"{"kilter":"recording","version":2}"#.to_owned(), "version 2"),
        (" ".repeat(17 << 20), "r:2: the line is longer"),
    ] {
        let error = parse(good.clone() + bad.as_str()).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
    assert!(parse("").unwrap_err().contains("records no node"));
}

#[test]
fn power_is_written_back_and_a_dead_meter_is_unknown() {
    let fields = r#""watts":410.0,"package_watts":[150.5,null],"gpu_watts":[300.0],"inlet":21.0"#;
    let mut written = Vec::new();
    write_line(&mut written, &parse(line(fields)).unwrap().lines[0]).unwrap();
    assert_eq!(String::from_utf8(written).unwrap(), line(fields));
    let dead = parse(line(r#""watts":0,"package_watts":[-1,90],"inlet":-128"#)).unwrap();
    let package_watts = [None, Some(Watts(90.0))].into();
    assert_eq!(dead.lines[0].power, Power { package_watts, ..Power::default() });
}

#[test]
fn power_stands_for_two_minutes_and_ends_with_an_outage() {
    let lines = [
        ("00:00", r#""inlet":21"#, None),
        ("00:05", r#""busy":1,"watts":400"#, Some((Some(400.0), Some(21.0)))),
        ("02:01", r#""busy":1"#, Some((Some(400.0), None))),
        ("02:10", r#""busy":1,"inlet":22"#, Some((None, Some(22.0)))),
        ("02:20", r#""error":"refused""#, Some((None, None))),
        ("02:30", r#""busy":1"#, Some((None, None))),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = lines.map(|(time, fields, _)| line(fields).replace("00:00Z", &format!("{time}Z")));
    std::fs::write(&file, text.concat()).unwrap();
    let mut recording = Recording::read(file.path(), Default::default()).unwrap();
    let name = "n1".parse().unwrap();
    let samples = recording.samples(&name, jiff::Timestamp::MIN..=recording.end).unwrap();
    let brief = |it: &Power| (it.watts.map(|it| it.0), it.inlet.map(|it| it.0));
    let expected: Vec<_> = lines.iter().filter_map(|line| line.2).collect();
    assert_eq!(Vec::from_iter(samples.iter().map(|it| brief(&it.power))), expected);
    for sample in samples {
        assert_eq!(*recording.node_at(&name, sample.time).unwrap().unwrap().power(), sample.power);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn facts_in_any_order_are_read_and_shared(all in vec(vec(("[a-e]", "[a-c\"]?"), 0..8), 1..8)) {
        let text = all.iter().map(|pairs| {
            let pairs: Vec<_> = pairs.iter().map(|(key, value)| format!("{key:?}:{value:?}")).collect();
            line(&format!("\"facts\":{{{}}}", pairs.join(",")))
        });
        let mut first = BTreeMap::new();
        for (seen, pairs) in parse(text.collect::<String>()).unwrap().lines.iter().zip(&all) {
            let expected: BTreeMap<_, _> = pairs.iter().map(|(k, v)| ((**k).into(), (**v).into())).collect();
            let values = seen.facts.as_ref().unwrap().values();
            prop_assert_eq!(values, Vec::from_iter(expected));
            for text in values.iter().flat_map(|(key, value)| [key, value]) {
                prop_assert!(Arc::ptr_eq(text, first.entry(text.clone()).or_insert(text.clone())));
            }
        }
    }

    #[test]
    fn damage_gives_lines_or_a_message(at in 0..FIXTURE.len(), noise in vec(any::<u8>(), 0..20)) {
        let mut bytes = FIXTURE.as_bytes().to_vec();
        bytes.splice(at..=at, noise);
        match parse(bytes) {
            Ok(recording) => prop_assert!(recording.lines.len() <= 2),
            Err(error) => prop_assert!(error.starts_with('r'), "{error}"),
        }
    }
}
