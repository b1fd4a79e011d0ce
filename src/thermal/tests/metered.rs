//! Nodes whose heat follows their watts: three racks, read each minute.

use super::*;
use crate::model::Watts;
use crate::thermal::series::Basis;

const RACKS: usize = 3;

/// What one node does, and suffers, in one minute.
#[derive(Clone, Copy)]
struct Minute {
    load: f64,
    /// Of each socket.
    watts: f64,
    /// Of the true ones, on the meter.
    metered: f64,
    inlet: f64,
    /// Times the usual degrees a watt.
    sinks: [f64; 2],
    /// Its watts, and times the usual degrees a watt.
    gpu: Option<(f64, f64)>,
}

impl Minute {
    fn work(&mut self, watts: f64) {
        (self.load, self.watts) = (1.0, watts);
    }

    fn rest(&mut self) {
        (self.load, self.watts) = (0.0, 30.0);
    }
}

/// Nodes rest a third of the time, and otherwise run jobs of 110 to 150 W a socket on every core.
/// They have two threads to a core, of which jobs use one. Socket 1 is 12 °C hotter at full power.
fn room(basis: Basis, minutes: usize, change: impl Fn(usize, usize, &mut Minute)) -> Survey {
    let mut random = Pcg64Mcg::seed_from_u64(7);
    let (mut nodes, mut traces, mut now) = (Vec::new(), Vec::new(), Timestamp::UNIX_EPOCH);
    for at in 0..RACKS * SLOTS {
        let (mut node, mut trace) = (Node::new(&host(at)), Trace::default());
        let quality = [0, 1].map(|_| random.random_range(0.95..1.05));
        for minute in 0..minutes {
            let mut it = Minute {
                load: 0.0,
                watts: 30.0,
                metered: 1.0,
                inlet: 20.0,
                sinks: [1.0; 2],
                gpu: None,
            };
            if (minute / 6 + at) % 3 > 0 {
                it.work(110.0 + 10.0 * ((minute / 6 + 2 * at) % 5) as f64);
            }
            change(minute, at, &mut it);
            now = Timestamp::from_second(60 * minute as i64).unwrap();
            let sockets = [0, 1].map(|n| {
                let per_watt = [0.26, 0.34][n] * quality[n] * it.sinks[n];
                Some(Celsius(
                    (it.inlet + per_watt * it.watts + random.random_range(-1.0..1.0)).round(),
                ))
            });
            let gpu = it.gpu.map(|(watts, sink)| Celsius(it.inlet + 0.1 * sink * watts));
            let watts = |watts: f64| Some(Watts(watts * it.metered));
            let power = match basis {
                Basis::Load => Power::default(),
                Basis::NodeWatts => {
                    Power { watts: watts(2.0 * it.watts + 80.0), ..Power::default() }
                }
                _ => Power {
                    package_watts: [watts(it.watts); 2].into(),
                    gpu_watts: it.gpu.map(|it| watts(it.0)).into_iter().collect(),
                    ..Power::default()
                },
            };
            let power =
                Power { inlet: (basis != Basis::Load).then_some(Celsius(it.inlet)), ..power };
            let busy = Some(it.load * f64::from(CPUS / 2));
            trace.push(HeatReading { gpu, power: &power, ..unmetered(now, busy, &sockets) });
            let packages = (0..).zip(sockets).map(|(socket, celsius)| Sensor {
                socket: Some(socket),
                ..Sensor::at(SensorKind::Package, &socket.to_string())
                    .showing(Ok(celsius.unwrap()), now)
            });
            let gpu = gpu.map(|celsius| Sensor {
                crit: Some(Celsius(90.0)),
                ..Sensor::at(SensorKind::Gpu, "gpu").showing(Ok(celsius), now)
            });
            node.observe(Observation {
                facts: Some(Arc::new(Facts::new(vec![("cpu/smt".into(), "on".into())]))),
                cpus: Some(CPUS),
                busy,
                sensors: Some(packages.chain(gpu).collect()),
                power,
                ..Observation::new(host(at).name, now)
            });
        }
        nodes.push(Arc::new(node));
        traces.push(trace);
    }
    judge(Fleet { now, nodes }, traces)
}

#[track_caller]
fn finds(survey: &Survey, wanted: &[(Cause, &str)]) {
    let found = survey.faults().map(|it| (it.cause, crate::model::nodeset::fold(&it.nodes)));
    let wanted = wanted.iter().map(|&(cause, nodes)| (cause, nodes.to_owned()));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(wanted), "{}", survey.report(80));
}

#[test]
fn a_hotter_job_is_no_fault_on_a_node_a_rack_or_the_room() {
    for basis in Basis::OF_CPUS {
        for nodes in [1, SLOTS, RACKS * SLOTS] {
            let survey = room(basis, 60, |minute, at, it| {
                if minute >= 50 && at < nodes {
                    it.work(165.0);
                }
            });
            finds(&survey, &[]);
        }
    }
}

#[test]
fn a_bad_heat_sink_is_found_on_the_cooler_socket_however_old() {
    for (basis, minutes, onset) in
        Basis::OF_CPUS.into_iter().flat_map(|it| [(it, 60, 45), (it, 60, 0), (it, 1, 0)])
    {
        let survey = room(basis, minutes, |minute, at, it| {
            if at == 5 && minute >= onset {
                it.work(140.0);
                it.sinks[0] = 1.7;
            }
        });
        finds(&survey, &[(Cause::Fan, "n05")]);
        assert!(survey.incidents[0].details[0].starts_with("socket 0"), "{}", survey.report(80));
        let mut incident = survey.incidents[0].clone();
        assert!(incident.lines().pop().unwrap().1.starts_with("drain it"));
        incident.drained = incident.nodes.clone();
        assert_eq!(incident.lines().pop().unwrap().1, "check its fans and heat sinks");
    }
}

#[test]
fn watts_that_are_read_late_blame_nobody() {
    let survey = room(Basis::NodeWatts, 60, |minute, at, it| match (at, minute) {
        (5, 59) => (it.load, it.watts, it.metered) = (1.0, 150.0, 0.37),
        (5, 40..) => it.rest(),
        _ => {}
    });
    finds(&survey, &[]);
}

#[test]
fn a_fault_stays_until_the_node_is_seen_well_under_like_load() {
    let until = |minutes| {
        room(Basis::PackageWatts, minutes, |minute, at, it| {
            match (at, minute) {
                (5, 40..50 | 75..) => it.work(140.0),
                (5, 50..65) => it.rest(),
                (5, 65..75) => (it.load, it.watts) = (0.2, 50.0),
                _ => {}
            }
            it.sinks[1] = if at == 5 && (40..55).contains(&minute) { 1.45 } else { 1.0 };
        })
    };
    for minutes in [50, 54, 64, 74, 76] {
        let survey = until(minutes);
        finds(&survey, &[(Cause::Fan, "n05")]);
        assert!(survey.fitness(5) < Some(0.5));
        assert_eq!(survey.incidents[0].last_shown.is_some(), minutes > 50);
    }
    let report = until(64).report(200);
    assert!(
        report.contains("not yet seen well") && report.contains("at 140 W, 14m ago"),
        "{report}"
    );
    let (drive, mended) = (until(50).incidents[0].drive, until(85));
    finds(&mended, &[]);
    assert!(drive.is_some() && mended.is_well(5, Cause::Fan, drive));
}

#[test]
fn a_node_that_was_short_of_cooling_is_not_well_under_a_lighter_job() {
    let at_watts = |watts| {
        room(Basis::PackageWatts, 40, |minute, at, it| {
            if at == 5 && minute >= 30 {
                it.work(watts);
            }
        })
    };
    let is_well = |watts| at_watts(watts).is_well(5, Cause::Cooling, Some(1.0));
    assert_eq!([90.0, 150.0, 205.0].map(is_well), [false, true, false]);
}

#[test]
fn the_room_is_one_incident_that_stays_while_nodes_shed_power() {
    // By the last of these, the failure fills most of the history.
    for minutes in [44, 60, 150] {
        let survey = room(Basis::NodeWatts, minutes, |minute, at, it| {
            it.inlet += if minute >= 40 { [6.0, 9.0, 14.0][at % 3] } else { 0.0 };
            it.watts = it.watts.min(if minute >= 48 { 60.0 } else { 150.0 });
        });
        finds(&survey, &[(Cause::Room, "n[00-35]")]);
        assert!(
            survey.incidents[0].details[0].contains("inlet is 29°C, up 9°C"),
            "{}",
            survey.report(80)
        );
        assert!(survey.room_warning().is_some());
    }
}

#[test]
fn one_rack_or_two_are_told_apart_with_and_without_an_inlet() {
    for basis in Basis::OF_CPUS {
        for (racks, wanted) in [(1, (Cause::Rack, "n[00-11]")), (2, (Cause::Room, "n[00-23]"))] {
            let survey = room(basis, 60, |minute, at, it| {
                it.inlet += if minute >= 50 && at < racks * SLOTS { 14.0 } else { 0.0 };
            });
            finds(&survey, &[wanted]);
        }
    }
}

#[test]
fn a_rack_that_has_recovered_leaves_no_fault_on_nodes_that_have_rested_since() {
    for basis in Basis::OF_CPUS {
        let survey = room(basis, 70, |minute, at, it| match (at, minute) {
            (..SLOTS, 45..55) => (it.inlet, it.load, it.watts) = (44.0, 1.0, 140.0),
            (..2, 55..) => it.rest(),
            _ => {}
        });
        finds(&survey, &[]);
    }
}

#[test]
fn an_inlet_that_swings_with_the_day_is_no_incident() {
    // A day is 48 readings here. The survey falls on the third day's peak.
    let survey = room(Basis::PackageWatts, 109, |minute, _, it| {
        it.inlet += 4.5 * (minute as f64 * std::f64::consts::TAU / 48.0).sin();
    });
    finds(&survey, &[]);
}

#[test]
fn a_badly_cooled_gpu_is_found_before_its_limit_and_after_its_job() {
    for minutes in [50, 60] {
        let survey = room(Basis::PackageWatts, minutes, |minute, at, it| {
            it.gpu = Some(match (at, minute) {
                (5, 40..50) => (350.0, 1.7),
                (5, 50..) => (50.0, 1.7),
                _ => (50.0 + 350.0 * it.load, 1.0),
            });
        });
        finds(&survey, &[(Cause::Gpu, "n05")]);
        assert_eq!(survey.incidents[0].limit, 90.0);
    }
}

#[test]
fn busy_nodes_are_one_line_and_no_fault() {
    let survey = room(Basis::PackageWatts, 30, |_, _, it| it.work(185.0));
    let [busy] = &survey.incidents[..] else { panic!("{}", survey.report(80)) };
    assert!(busy.is_benign() && busy.rack.is_none() && busy.nodes.len() > 2 * SLOTS);
    assert!(
        survey.report(80).starts_with("0 incidents among 36 nodes.\nSimply busy, no fault shows: ")
    );
}

#[test]
fn a_profile_goes_by_watts_and_cores_and_not_by_the_jobs_that_a_node_happened_to_run() {
    let survey = room(Basis::PackageWatts, 60, |_, at, it| {
        if at == 0 && it.load > 0.0 {
            it.work(80.0);
        }
    });
    for profile in survey.profiles.iter().flatten() {
        assert_eq!((profile.goes_by, profile.most_load), (Basis::PackageWatts, 1.0));
        let usual = 20.0 + 0.34 * 130.0;
        assert!((profile.at([1.0, 0.6]) - usual).abs() < 6.0, "{profile:?}");
    }
}

#[test]
fn a_curve_is_not_followed_past_the_loads_that_were_seen() {
    let survey = room(Basis::Load, 60, |_, _, it| it.load *= 0.3);
    let profile = survey.profiles[0].as_ref().unwrap();
    assert!(profile.curve.at([1.0, 0.0]) > 115.0 && profile.at([1.0, 0.0]) < 90.0, "{profile:?}");
    assert!(profile.basis().ends_with("up to 30% load") && !profile.has_seen(85.0));
}
