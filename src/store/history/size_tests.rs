//! The size of a day's history. `KILTER_DAY_NODES` sets how many nodes are simulated.

use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;

use super::Recorder;
use crate::model::sensor::{Cooling, Fan};
use crate::model::{
    Celsius, Facts, NodeName, Observation, Power, Sensor, SensorKind, Watts, nodeset,
};
use crate::store::cluster::Folder;

/// Two sockets of 64 cores, with watts and an inlet. Cores are read every 15 minutes, and 1,500 facts every hour, of which
/// ten have changed.
fn observation(node: &NodeName, second: u32, noise: u32) -> Observation {
    let time = Timestamp::from_second(1_767_571_200 + i64::from(second)).unwrap();
    let sensor = |kind, index| Sensor {
        kind,
        socket: Some(index % 2),
        index: Some(index / 2),
        celsius: Some(Celsius(f64::from(40 + (noise + index) % 50))),
        fault: None,
        crit: None,
        source: None,
        label: None,
        cpus: None,
        time,
    };
    let cores = if second.is_multiple_of(900) { 128 } else { 0 };
    let packages = (0..2).map(|index| sensor(SensorKind::Package, index));
    let fact = |key: u32| {
        let value = if key < 10 { noise } else { key * key };
        (format!("sysctl/net.ipv4.setting_{key:04}").into(), value.to_string().into())
    };
    let fans = vec![Fan { name: "fan1".into(), rpm: 4_000 + noise % 4_000 }];
    Observation {
        sensors: Some(packages.chain((0..cores).map(|it| sensor(SensorKind::Core, it))).collect()),
        cpus: Some(256),
        power: Power {
            watts: Some(Watts(f64::from(300 + noise % 500))),
            package_watts: [noise % 300, noise % 301].map(|it| Some(Watts(f64::from(it)))).into(),
            inlet: Some(Celsius(f64::from(18 + noise % 9))),
            ..Power::default()
        },
        busy: Some(f64::from(noise % 25_600) / 100.0),
        cooling: Some(Cooling { fans, ..Cooling::default() }),
        facts: second
            .is_multiple_of(3_600)
            .then(|| Arc::new(Facts::new((0..1_500).map(fact).collect()))),
        ..Observation::new(node.clone(), time)
    }
}

#[test]
fn a_day_takes_under_240_kb_a_node() {
    let count: u64 = std::env::var("KILTER_DAY_NODES").map_or(3, |count| count.parse().unwrap());
    let nodes = nodeset::expand(&format!("cn[1-{count}]")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let recorder = Recorder::new(Folder::at(folder.path().into()), Default::default());
    for second in (0..86_400).step_by(10) {
        for (node, id) in nodes.iter().zip(0..) {
            recorder.note(&observation(node, second, second * 7_919 + id * 31));
        }
        if second % 600 == 590 {
            recorder.flush().unwrap();
        }
    }
    let mut samples = 0;
    let tally = |_: &NodeName, own: &[_]| {
        samples += own.len() as u64;
        ControlFlow::Continue(())
    };
    recorder
        .look_up(|history| history.samples(&nodes, (Timestamp::MIN, usize::MAX), tally))
        .unwrap();
    assert_eq!(samples, count * (1_081 + 1_260), "3 hours at 10 s, and 21 at a minute");
    let file = folder.path().join("history.sqlite").metadata().unwrap().len();
    println!("{count} nodes: {} kB", file / 1_000);
    // The schema and the names of the keys are there once.
    assert!(file < 240_000 * count + 250_000);
}
