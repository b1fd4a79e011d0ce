//! Profiles and triage, on a simulated room whose truth is known.

mod metered;

use std::sync::Arc;

use jiff::Timestamp;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use super::incident::Cause;
use super::*;
use crate::model::sensor::{Cooling, Fan};
use crate::model::{Celsius, Control, Facts, Fleet, Host, Node, NodeName, Observation};
use crate::model::{Power, RuleFiles, Sensor, SensorKind};

const SLOTS: usize = 12;
const NODES: usize = 4 * SLOTS;
const CPUS: u32 = 32;
const LAG: f64 = 65.0;
const BELOW: f64 = 4.0;

/// Each node has its own idle temperature and rise. Its second socket is 3 degrees cooler.
pub(super) struct Simulation {
    random: Pcg64Mcg,
    truth: Vec<(f64, f64)>,
    /// A cause, and the node that has it.
    fault: Option<(Cause, usize)>,
}

impl Simulation {
    pub fn new(seed: u64, cause: Option<Cause>) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut normal = || random.sample::<f64, _>(StandardNormal);
        // Heavy work by itself brings this room near its limit.
        let rise = if cause == Some(Cause::Busy) { 42.0 } else { 30.0 };
        let truth =
            (0..NODES).map(|_| (36.0 + 2.3 * normal(), rise * (0.1 * normal()).exp())).collect();
        let fault = cause.map(|cause| (cause, random.random_range(0..NODES)));
        Self { random, truth, fault }
    }

    /// Polls every 30 s. A fault of random size begins at a random time in the last third.
    pub fn survey(&mut self, steps: usize) -> Survey {
        let Self { random, truth, fault } = self;
        let (onset, size) =
            (steps - random.random_range(0..=steps / 3).max(10).min(steps), random.random::<f64>());
        let (shows_fans, sensor_fault) = (random.random_bool(0.5), random.random_range(0..3));
        let mut nodes: Vec<_> = (0..NODES).map(|at| Node::new(&host(at))).collect();
        let (mut traces, mut loads) = (vec![Trace::default(); NODES], vec![0.0; NODES]);
        let mut heat: Vec<Option<f64>> = vec![None; NODES];
        for (step, at) in (0..steps).flat_map(|step| (0..NODES).map(move |at| (step, at))) {
            let has = |cause| step >= onset && *fault == Some((cause, at));
            if step == 0 || random.random_bool(0.06) {
                loads[at] = *[0.0, 0.25, 0.5, 0.75, 1.0].choose(random).unwrap();
            }
            if has(Cause::Busy) || has(Cause::Fan) || has(Cause::Setting) {
                loads[at] = 1.0;
            }
            let (mut idle, mut rise) = truth[at];
            rise *= if has(Cause::Fan) || has(Cause::Setting) { 1.45 + 0.4 * size } else { 1.0 };
            if step >= onset
                && fault.is_some_and(|it| it.0 == Cause::Rack && it.1 / SLOTS == at / SLOTS)
            {
                idle += 10.0 + 10.0 * size;
            }
            let steady =
                idle + rise * loads[at] + if at % SLOTS > 0 { BELOW * loads[at - 1] } else { 0.0 };
            let real = heat[at].map_or(steady, |was| steady + (was - steady) * (-30.0 / LAG).exp());
            heat[at] = Some(real);
            let read = (real + 0.7 * random.sample::<f64, _>(StandardNormal)).round().min(99.0);
            let first = match sensor_fault {
                _ if !has(Cause::Sensor) => read,
                0 => (85.0 + 42.0 * size).round(),
                1 => read + 40.0 * ((steps - step) % 2) as f64,
                _ => read + 35.0 + 10.0 * size,
            };
            let time = Timestamp::from_second(30 * step as i64).unwrap();
            let sensor = |kind, socket: u32, index: u32, celsius| Sensor {
                socket: Some(socket),
                index: Some(index),
                crit: Some(Celsius(100.0)),
                ..Sensor::at(kind, &format!("{socket}/{index}")).showing(Ok(Celsius(celsius)), time)
            };
            let busy = Some(loads[at] * f64::from(CPUS));
            traces[at].push(unmetered(
                time,
                busy,
                &[first, read - 3.0].map(|it| Some(Celsius(it))),
            ));
            if step + 1 < steps {
                continue;
            }
            let rpm = if has(Cause::Fan) && size > 0.3 { 1_200 } else { 8_000 };
            let governor = if has(Cause::Setting) { "performance" } else { "schedutil" };
            let mut sensors = vec![
                sensor(SensorKind::Package, 0, 9, first),
                sensor(SensorKind::Package, 1, 9, read - 3.0),
            ];
            sensors.extend(
                (0..2)
                    .map(|core| sensor(SensorKind::Core, 0, core, read - 1.0))
                    .filter(|_| sensor_fault != 1),
            );
            nodes[at].observe(Observation {
                facts: Some(Arc::new(Facts::new(vec![("cpu/governor".into(), governor.into())]))),
                cpus: Some(CPUS),
                busy,
                sensors: Some(sensors),
                cooling: shows_fans.then(|| Cooling {
                    fans: vec![Fan { name: "fan1".into(), rpm }],
                    ..Cooling::default()
                }),
                ..Observation::new(host(at).name, time)
            });
        }
        let fleet = Fleet { nodes: nodes.into_iter().map(Arc::new).collect(), ..Fleet::default() };
        judge(fleet, traces)
    }
}

fn judge(fleet: Fleet, traces: Vec<Trace>) -> Survey {
    let terms = SurveyTerms {
        is_chosen: &|_| true,
        is_stale: &|_| false,
        queue: None,
        rules: &Rules::read(&RuleFiles::built_in()).unwrap(),
        seed: 0,
        control: &Control::default(),
    };
    Survey::take(fleet, traces, &terms).unwrap()
}

fn unmetered(time: Timestamp, busy: Option<f64>, sockets: &[Option<Celsius>]) -> HeatReading<'_> {
    static NONE: std::sync::LazyLock<Power> = std::sync::LazyLock::new(Power::default);
    let celsius = sockets.iter().flatten().map(|it| it.0).reduce(f64::max).map(Celsius);
    HeatReading { time, busy, cpus: Some(CPUS), celsius, sockets, gpu: None, power: &NONE }
}

fn host(at: usize) -> Host {
    let labels = [("rack", at / SLOTS), ("slot", at % SLOTS + 1), ("switch", at / SLOTS)];
    let labels = labels.map(|(name, value)| (name.to_owned(), value.to_string())).into();
    Host { labels, ..format!("n{at:02}").parse::<NodeName>().unwrap().into() }
}

#[test]
fn profiles_recover_the_true_model() {
    let mut room = Simulation::new(1, None);
    let survey = room.survey(240);
    for (at, (profile, &(idle, rise))) in survey.profiles.iter().zip(&room.truth).enumerate() {
        let Profile { curve, lag, sockets, learned, .. } = profile.as_ref().unwrap();
        assert!(*learned && *lag == LAG, "{profile:?}");
        assert!((curve.idle - idle).abs() < 1.0 && (curve.rise - rise).abs() < 1.5, "{curve:?}");
        assert!(at % SLOTS == 0 || (curve.below - BELOW).abs() < 1.0, "{curve:?}");
        assert!((sockets[0].curve.idle - sockets[1].curve.idle - 3.0).abs() < 0.1);
    }
    assert_eq!(survey.notes(), [""; 0]);
}

#[test]
fn with_one_reading_a_node_leans_on_its_peers_and_says_so() {
    let survey = Simulation::new(2, None).survey(1);
    for profile in survey.profiles.iter().flatten() {
        assert!((profile.curve.rise - 30.0).abs() < 8.0, "{profile:?}");
        assert_eq!(profile.basis(), "little history: leans on 47 like nodes");
    }
    assert!(survey.notes()[0].starts_with("48 of 48 profiles lean on like nodes"));
}

#[test]
fn a_cores_curve_follows_its_gap_to_the_socket() {
    let survey = Simulation::new(3, None).survey(60);
    let profile = survey.profiles[0].as_ref().unwrap();
    let (mut cores, core) =
        (Cores::new(profile), |index, celsius| CoreReading { socket: 1, index, celsius });
    for busy in (0..=32).map(f64::from) {
        cores.add(&survey.fleet.nodes[0], Some(busy), &[core(0, 60.0), core(4, 58.0 - busy / 8.0)]);
    }
    let (socket, core) = (profile.sockets[1].curve, cores.curves()[1].curve);
    assert!(
        (socket.idle - core.idle - 2.0).abs() < 0.3 && (socket.rise - core.rise - 4.0).abs() < 0.3
    );
}

/// The weights were not fitted to these rooms, which have neither watts nor inlets.
#[test]
fn most_simulated_incidents_get_their_cause_without_watts() {
    const EACH: u64 = 10;
    let (mut right, mut all, mut false_alarms, mut near_limit) = (0, 0, 0, 0);
    for cause in [Cause::Busy, Cause::Fan, Cause::Rack, Cause::Setting, Cause::Sensor] {
        let before = (right, all);
        for seed in 0..EACH {
            let mut room = Simulation::new(100 * cause as u64 + seed, Some(cause));
            let survey = room.survey(if seed % 4 == 0 { 12 } else { 90 });
            let at = room.fault.unwrap().1;
            let found = survey.incident_of(&host(at).name);
            // A busy node that stayed cool is no incident.
            all += usize::from(cause != Cause::Busy || found.is_some());
            // Work alone can bring a node near its limit, and it is then not called busy.
            let plain =
                |it: &Incident| if it.cause == Cause::Cooling { Cause::Busy } else { it.cause };
            right += usize::from(found.is_some_and(|it| plain(it) == cause));
            near_limit += survey.incidents.iter().filter(|it| it.cause == Cause::Cooling).count();
            let others = survey.incidents.iter().filter(|it| !it.nodes.contains(&host(at).name));
            false_alarms += others.filter(|it| plain(it) != Cause::Busy).count();
        }
        println!("{cause}: {} of {}", right - before.0, all - before.1);
    }
    println!("{right} of {all} right; {false_alarms} false alarms in {} rooms", 5 * EACH);
    println!("{near_limit} incidents are short of cooling");
    assert!(3 * right >= 2 * all && false_alarms <= 4);
}

#[test]
fn a_warm_rack_is_one_incident_and_a_healthy_room_has_none() {
    let survey = Simulation::new(5, Some(Cause::Rack)).survey(90);
    let found: Vec<_> = survey.incidents.iter().map(|it| (it.cause, it.nodes.len())).collect();
    assert_eq!(found, [(Cause::Rack, SLOTS)]);
    for seed in 0..5 {
        let survey = Simulation::new(seed, None).survey(90);
        assert!(survey.incidents.iter().all(|it| it.cause == Cause::Busy), "{}", survey.report(80));
    }
}

type Readings<'a> = &'a [(f64, f64)];

/// One rack after another, each node with one load and these sensors' readings and limits.
fn survey_of(nodes: &[(Option<f64>, Readings)], traces: Vec<Trace>) -> Survey {
    let time = Timestamp::from_second(86_400).unwrap();
    let nodes = nodes.iter().enumerate().map(|(at, &(busy, readings))| {
        let sensors = readings.iter().map(|&(celsius, crit)| Sensor {
            crit: Some(Celsius(crit)),
            ..Sensor::at(SensorKind::Package, &crit.to_string()).showing(Ok(Celsius(celsius)), time)
        });
        let (mut node, sensors) = (Node::new(&host(at)), Some(sensors.collect()));
        node.observe(Observation {
            cpus: Some(CPUS),
            busy,
            sensors,
            ..Observation::new(host(at).name, time)
        });
        Arc::new(node)
    });
    judge(Fleet { now: time, nodes: nodes.collect() }, traces)
}

#[test]
fn the_least_margin_counts_and_an_unknown_load_is_not_called_busy() {
    let survey = survey_of(&[(None, &[(70.0, 105.0), (60.0, 75.0)])], vec![Trace::default()]);
    assert_eq!(survey.incidents[0].margin(), 15.0);
    let report = survey.report(80);
    assert!(report.contains("load unknown") && !report.contains("busy"), "{report}");
}

/// A first look at fully loaded nodes.
fn first_look(degrees: &[f64]) -> Survey {
    let readings: Vec<_> = degrees.iter().map(|&celsius| [(celsius, 100.0)]).collect();
    let nodes: Vec<_> = readings.iter().map(|it| (Some(32.0), &it[..])).collect();
    survey_of(&nodes, vec![Trace::default(); degrees.len()])
}

#[test]
fn nothing_near_its_limit_is_busy_or_fit_and_a_room_is_one_incident() {
    for (size, cause) in [(1, Cause::Cooling), (SLOTS, Cause::Cooling), (NODES, Cause::Room)] {
        let survey = first_look(&vec![91.0; size]);
        let found: Vec<_> = survey.incidents.iter().map(|it| (it.cause, it.nodes.len())).collect();
        assert_eq!(found, [(cause, size)]);
        assert!((0..size).all(|at| survey.fitness(at) < Some(0.5)));
    }
}

#[test]
fn only_a_node_that_was_compared_is_told_that_no_fault_shows() {
    let (few, many) = (first_look(&[85.0; 4]).report(200), first_look(&[85.0; 5]).report(200));
    assert!(many.contains("Simply busy") && many.contains("no fault shows"), "{many}");
    assert!(!few.contains("busy") && !few.contains("no fault"), "{few}");
    assert!(few.contains("Not compared with like nodes, too few peers: n[00-03]"), "{few}");
}

/// Nodes turn hot one after another. They are within 25 °C of their limit, and
/// short of 10 °C, five cool ones must be left to tell by.
#[test]
fn more_hot_nodes_never_give_fewer_findings() {
    for seed in 0..12 {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let (size, hot) = (random.random_range(8..=NODES), [77.0, 85.0, 95.0][seed as usize % 3]);
        let mut degrees: Vec<_> = (0..size).map(|_| random.random_range(53.0..57.0)).collect();
        let mut order = Vec::from_iter(0..size);
        if seed % 2 == 0 {
            order.shuffle(&mut random);
        }
        order.truncate(if hot < 90.0 { size - 5 } else { size });
        for (nth, &at) in order.iter().enumerate() {
            degrees[at] = hot + random.random_range(-2.0..2.0);
            let survey = first_look(&degrees);
            let is_found = |at: &usize| {
                let name = host(*at).name;
                let incident = survey.incident_of(&name);
                incident.is_some_and(|it| it.cause != Cause::Busy || it.doubt.is_some())
                    || survey.unknown_nodes().values().any(|nodes| nodes.contains(&&name))
            };
            assert!(
                order[..=nth].iter().all(is_found),
                "seed {seed}, {nth}: {}",
                survey.report(80)
            );
        }
    }
}

#[test]
fn a_few_nodes_with_light_work_blame_nobody() {
    let with_five_cool = |celsius| first_look(&[&[54.0; 5][..], &[celsius; 35]].concat());
    let (mild, warm) = (with_five_cool(71.0), with_five_cool(79.0));
    assert!(mild.incidents.is_empty() && mild.unknown_nodes().is_empty(), "{}", mild.report(80));
    assert!(warm.incidents.is_empty(), "{}", warm.report(80));
    assert_eq!(warm.unjudged(), ["Not judged, some peers are far cooler: n[05-39]"]);
}

#[test]
fn a_warm_node_with_nothing_to_compare_it_with_is_not_judged() {
    assert_eq!(first_look(&[78.0, 45.0]).unjudged(), ["Not judged, too few peers: n00"]);
}

#[test]
fn a_first_load_among_peers_that_were_always_idle_is_no_fault() {
    let mut idle = Trace::default();
    for minute in 0..60 {
        let time = Timestamp::from_second(60 * minute).unwrap();
        idle.push(unmetered(time, Some(0.0), &[Some(Celsius(36.0))]));
    }
    let mut nodes = vec![(Some(0.0), &[(36.0, 100.0)][..]); NODES];
    nodes[..SLOTS].fill((Some(32.0), &[(83.0, 100.0)]));
    let survey = survey_of(&nodes, vec![idle; NODES]);
    assert_eq!(Vec::from_iter(survey.incidents.iter().map(|it| it.cause)), [Cause::Busy]);
}

#[test]
fn cores_contradict_only_the_package_reading_of_their_own_round() {
    let cause_if_it_was = |before: f64| {
        let (mut node, mut trace, at) =
            (Node::new(&host(0)), Trace::default(), |it| Timestamp::from_second(it).unwrap());
        trace.push(unmetered(at(90), Some(16.0), &[Some(Celsius(before))]));
        let sensor = |kind, name, celsius, second| Sensor {
            socket: Some(0),
            ..Sensor::at(kind, name).showing(Ok(Celsius(celsius)), at(second))
        };
        let mut sensors =
            Vec::from(["a", "b"].map(|name| sensor(SensorKind::Core, name, 50.0, 98)));
        sensors.push(sensor(SensorKind::Package, "package", 97.0, 100));
        let (cpus, busy, sensors) = (Some(CPUS), Some(16.0), Some(sensors));
        node.observe(Observation {
            cpus,
            busy,
            sensors,
            ..Observation::new(host(0).name, at(100))
        });
        judge(Fleet { now: at(100), nodes: vec![Arc::new(node)] }, vec![trace]).incidents[0].cause
    };
    assert_eq!([51.0, 97.0].map(cause_if_it_was), [Cause::Cooling, Cause::Sensor]);
}

#[test]
fn an_exclusive_job_without_cpus_warms_its_whole_node_unbound() {
    let (survey, queue) = (Simulation::new(1, None).survey(60), Default::default());
    let file = crate::model::TextFile::new("jobs", "jobs = [{ name = 'a', exclusive = true }]");
    let (room, jobs) =
        (place::Room::of(&survey, &queue, |_| None), place::Wanted::read(&file).unwrap());
    let found = place::Placement::find(
        (&survey, &queue, room),
        jobs,
        |_| Vec::new(),
        0,
        &Control::default(),
    );
    let job = &found.unwrap().placed[0];
    assert!(job.celsius > 55.0 && job.binding().is_empty() && job.job.cpus().is_none(), "{job:?}");
}
