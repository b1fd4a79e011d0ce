//! Assignments against brute force and against their constraints.

use proptest::prelude::*;
use rand::{RngExt, SeedableRng};

use super::room::{Amount, Site};
use super::*;
use crate::model::TextFile;
use crate::thermal::tests::Simulation;

/// Sites in one column, three to a switch, and jobs of up to `widest` nodes.
fn case(seed: u64, size: usize, jobs: usize, widest: usize) -> (Vec<Site>, Vec<NodeDemand>) {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
    let site = |node: usize| Site {
        node,
        cpus: 8,
        free: Amount { cpus: [8, 8, 6][node % 3], gpus: node as u32 % 3, memory_mb: 100 },
        celsius: random.random_range(30.0..45.0),
        warms: random.random_range(2.0..6.0),
        above: (node + 1 < size).then_some((node + 1, 0.5)),
        switch: node / 3,
        ..Site::default()
    };
    let sites = (0..size).map(site).collect();
    let demand = |_| NodeDemand {
        nodes: random.random_range(1..=widest),
        amount: Amount {
            cpus: random.random_range(1..=4),
            gpus: random.random_bool(0.2).into(),
            memory_mb: random.random_range(0..50),
        },
        exclusive: random.random_bool(0.1),
        allowed: (0..size).map(|_| random.random_bool(0.9)).collect(),
    };
    (sites, (0..jobs).map(demand).collect())
}

/// Kilter's assignment, and coolest-first's.
fn solve<'a>(sites: &'a [Site], demands: &[NodeDemand], effort: usize) -> [Assignment<'a>; 2] {
    let problem =
        PlacementSearch { start: &Occupancy::new(sites), demands, control: &Control::default() };
    let (coolest, first) = (problem.coolest_first().unwrap(), problem.first_fit().unwrap());
    [problem.even([&coolest, &first], effort, 0).unwrap(), coolest]
}

/// The variance and peak of an assignment, worked out afresh; none if it breaks a constraint.
fn judge(sites: &[Site], demands: &[NodeDemand], chosen: &[Vec<usize>]) -> Option<(f64, f64)> {
    let mut celsius: Vec<_> = sites.iter().map(|site| site.celsius).collect();
    for (at, site) in sites.iter().enumerate() {
        let here = || demands.iter().zip(chosen).filter(|it| it.1.contains(&at)).map(|it| it.0);
        let cpus: u32 = here().map(|it| it.amount.cpus).sum();
        let alone = here().count() == 1 && site.free.cpus == site.cpus;
        let fits = cpus <= site.free.cpus
            && here().map(|it| it.amount.gpus).sum::<u32>() <= site.free.gpus
            && here().map(|it| it.amount.memory_mb).sum::<u64>() <= site.free.memory_mb
            && here().all(|it| it.allowed[at] && (alone || !it.exclusive));
        fits.then_some(())?;
        for (warmed, each) in site.above.into_iter().chain([(at, site.warms)]) {
            celsius[warmed] += each * f64::from(cpus);
        }
    }
    let mean = celsius.iter().sum::<f64>() / sites.len() as f64;
    let variance = celsius.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / sites.len() as f64;
    Some((variance, celsius.into_iter().fold(0.0, f64::max)))
}

#[test]
fn small_rooms_come_out_as_brute_force_has_them() {
    let (mut optimal, mut cases) = (0, 0);
    for seed in 0..20 {
        let (sites, demands) = case(seed, 5, 4, 1);
        let [ours, coolest] = solve(&sites, &demands, EFFORT);
        if coolest.sites.iter().any(Vec::is_empty) {
            continue;
        }
        let every = (0..625).filter_map(|code| {
            judge(&sites, &demands, &[1, 5, 25, 125].map(|digit| vec![code / digit % 5]))
        });
        let cool = every.filter(|it| it.1 <= coolest.layout.evenness().peak + 1e-6);
        let best = cool.map(|it| it.0).fold(f64::MAX, f64::min);
        optimal += usize::from(judge(&sites, &demands, &ours.sites).unwrap().0 <= best + 1e-6);
        cases += 1;
    }
    assert!(cases >= 10 && optimal + 1 >= cases, "{optimal} of {cases}");
}

#[test]
fn a_wide_job_stays_under_one_switch_where_it_fits() {
    let (mut sites, _) = case(1, 9, 0, 1);
    (0..9).step_by(3).for_each(|at| sites[at].celsius = 10.0);
    let amount = Amount { cpus: 2, ..Amount::default() };
    for (nodes, switches) in [(3, 1), (5, 2)] {
        let demand = NodeDemand { nodes, amount, exclusive: false, allowed: [true; 9].into() };
        let [ours, _] = solve(&sites, &[demand], 500);
        let used: std::collections::BTreeSet<_> = ours.sites[0].iter().map(|at| at / 3).collect();
        assert_eq!(used.len(), switches);
    }
}

#[test]
fn no_job_goes_where_a_reservation_would_begin_before_it_ends() {
    let (survey, hour) = (Simulation::new(1, None).survey(60), jiff::SignedDuration::from_hours(1));
    let mut queue = Queue::default();
    let room = Room::of(&survey, &queue, |_| None);
    queue.reservations.push(crate::slurm::state::Reservation {
        name: "repairs".into(),
        nodes: [survey.fleet.nodes[room.sites[0].node].name.clone()].into(),
        users: Default::default(),
        accounts: Default::default(),
        start: queue.time + hour,
        end: queue.time + 9 * hour,
    });
    let job = |minutes| Wanted {
        minutes: std::num::NonZeroU32::new(minutes),
        ..Wanted::new("j".into(), 1, 1)
    };
    let demands = room.demands(&survey, &queue, &[30, 90, 0].map(job));
    let allowed: Vec<_> = demands.iter().map(|it| (it.allowed[0], it.allowed[1])).collect();
    assert_eq!(allowed, [(true, true), (false, true), (false, true)]);
}

#[test]
fn weights_make_a_simulated_day_more_even_than_slurm_alone() {
    let mut room = Room::of(&Simulation::new(1, None).survey(60), &Queue::default(), |_| None);
    room.sites.truncate(24);
    let day = Day::simulate(&room, 1, &Control::default()).unwrap();
    let [(_, ours), .., (_, first)] = day.figures[..] else { panic!("{day:?}") };
    assert!(ours.variance < 0.8 * first.variance && ours.free_nodes < first.free_nodes, "{day:?}");
    assert!(ours.writes > 0 && first.writes == 0, "{day:?}");
    assert!(day.figures.iter().all(|it| 10 * it.1.started >= 9 * day.jobs), "{day:?}");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn constraints_hold_and_the_figures_are_true(seed: u64, size in 0..10usize, jobs in 0..14usize) {
        let (sites, demands) = case(seed, size, jobs, 3);
        let [ours, coolest] = solve(&sites, &demands, 100);
        for (chosen, demand) in ours.sites.iter().zip(&demands) {
            let distinct: std::collections::BTreeSet<_> = chosen.iter().collect();
            prop_assert!(chosen.is_empty() || distinct.len() == demand.nodes);
        }
        let (variance, peak) = judge(&sites, &demands, &ours.sites).unwrap();
        prop_assert!(size == 0 || (variance.sqrt() - ours.layout.evenness().spread).abs() < 1e-3);
        let placed = |it: &Assignment| it.sites.iter().map(Vec::len).collect::<Vec<_>>();
        prop_assert!(placed(&ours) >= placed(&coolest));
        let comparable = placed(&ours) == placed(&coolest) && demands.iter().all(|it| it.nodes == 1);
        prop_assert!(!comparable || peak <= coolest.layout.evenness().peak + 1e-5);
    }

    #[test]
    fn any_text_is_read_or_refused(text in r#"(\{|\}|\[|\]|"|jobs|name|cpus|version|[=:,\n 0-2é-]){0,30}|\PC{0,40}"#) {
        let read = Wanted::read(&TextFile::new("jobs", text));
        prop_assert!(read.is_ok() || read.is_err_and(|error| error.to_string().contains("jobs")));
    }
}
