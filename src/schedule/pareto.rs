//! Makespan against failure probability: the schedules that no other beats at both.

use rand::prelude::*;
use rayon::prelude::*;

use super::board::Board;
use super::list;
use super::problem::{Schedule, TaskGraph};
use super::reliability::{Exposure, hazard};
use super::search::moves::Mover;
use super::search::{CHAINS, Effort};
use super::sequence::{TaskRun, runs};
use crate::model::{Cancelled, Control};

/// BDLS tries this many weights on haste, from none to all.
const WEIGHTS: usize = 11;
const POPULATION: usize = 24;
const ELITE: usize = 2;
/// The iterations that breeding and judging one chromosome is charged.
const BIRTH: usize = 8;
/// More points than this are no help in choosing.
const POINTS: usize = 24;

/// Makespan and hazard.
type Point = (f64, f64);

/// By rising makespan, and so by falling hazard.
#[derive(Default)]
struct Front(Vec<(Point, Schedule)>);

impl Front {
    fn offer(&mut self, point: Point, schedule: impl FnOnce() -> Schedule) {
        // Differences of rounding make no new point.
        let covers = |a: Point, b: Point| a.0 <= b.0 * (1.0 + 1e-9) && a.1 <= b.1 * (1.0 + 1e-9);
        if !self.0.iter().any(|(known, _)| covers(*known, point)) {
            self.0.retain(|(known, _)| !covers(point, *known));
            let at = self.0.partition_point(|(known, _)| known.0 < point.0);
            self.0.insert(at, (point, schedule()));
        }
    }

    /// Thinned where it is most crowded; the ends stay.
    fn of(problem: &TaskGraph, schedules: impl IntoIterator<Item = Schedule>) -> Vec<Schedule> {
        let mut front = Self::default();
        for schedule in schedules {
            front.offer((schedule.makespan, hazard(problem, &schedule)), || schedule);
        }
        while front.0.len() > POINTS {
            let gaps = front.0.windows(3).map(|near| {
                let (before, after) = (near[0].0, near[2].0);
                after.0 / before.0 + before.1 / after.1
            });
            front.0.remove(1 + list::least(gaps));
        }
        front.0.into_iter().map(|(_, schedule)| schedule).collect()
    }
}

pub fn bdls(problem: &TaskGraph, control: &Control) -> Result<Vec<Schedule>, Cancelled> {
    control.begin(WEIGHTS);
    let swept = (0..WEIGHTS).into_par_iter().map(|step| {
        list::bdls(problem, step as f64 / (WEIGHTS - 1) as f64, control)
            .inspect(|_| control.advance(1))
    });
    Ok(Front::of(problem, swept.collect::<Result<Vec<_>, _>>()?))
}

/// The biobjective genetic algorithm: an island for each weight, all seeded from BDLS and HEFT.
pub fn bga(problem: &TaskGraph, effort: Effort) -> Result<Vec<Schedule>, Cancelled> {
    let mut seeds = bdls(problem, effort.control)?;
    seeds.push(list::heft(problem, 0.0, effort.control)?);
    effort.control.begin(effort.iterations);
    let islands: Vec<_> =
        (0..CHAINS).into_par_iter().map(|island| evolve(problem, &seeds, island, effort)).collect();
    effort.control.check()?;
    let bred = islands.into_iter().flat_map(|front| front.0).map(|(_, schedule)| schedule);
    Ok(Front::of(problem, seeds.into_iter().chain(bred)))
}

fn evolve(problem: &TaskGraph, seeds: &[Schedule], island: usize, effort: Effort) -> Front {
    let haste = 0.02 + 0.96 * island as f64 / (CHAINS - 1) as f64;
    let (length, risk) = (seeds[0].makespan.max(1e-9), hazard(problem, &seeds[0]).max(1e-300));
    let (mut front, mut board) = (Front::default(), Board::new(problem));
    let mut judge = |genes: Vec<TaskRun>| {
        board.rewind(0);
        let (mut exposure, mut makespan) = (Exposure::new(problem), 0.0f64);
        for &TaskRun { task, machine } in &genes {
            let placed = board.appended(task, machine, board.ready(task, machine).time);
            exposure.add(&board, &placed);
            board.place(placed);
            makespan = makespan.max(placed.finish);
        }
        let hazard = exposure.hazard(problem);
        front.offer((makespan, hazard), || board.schedule());
        (haste * makespan / length + (1.0 - haste) * hazard / risk, genes)
    };
    let mut mover = Mover { problem, random: effort.generator(island) };
    let mut population: Vec<_> = seeds.iter().map(|seed| judge(runs(seed))).collect();
    let generations = effort.iterations / (CHAINS * POPULATION * BIRTH);
    for _ in (0..generations).take_while(|_| !effort.is_over()) {
        population.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut next: Vec<_> = population.iter().take(ELITE).cloned().collect();
        while next.len() < POPULATION {
            // They are in order, so the lower of two places wins the tournament.
            let mut draw = || mover.random.random_range(0..population.len());
            let (mother, father) = (draw().min(draw()), draw().min(draw()));
            next.push(judge(breed(&population[mother].1, &population[father].1, &mut mover)));
        }
        population = next;
        effort.control.advance(POPULATION * BIRTH);
    }
    front
}

/// Each step keeps parents before children.
fn breed(mother: &[TaskRun], father: &[TaskRun], mover: &mut Mover) -> Vec<TaskRun> {
    let (tasks, machines) = (mother.len(), mover.problem.machines);
    let [cut, matching, moved, shifted] = [(); 4].map(|()| mover.random.random_range(0..tasks));
    let (mut machine, mut taken) = (vec![0; tasks], vec![false; tasks]);
    father.iter().for_each(|run| machine[run.task] = run.machine);
    mother.iter().filter(|run| run.task < matching).for_each(|run| machine[run.task] = run.machine);
    mother[..cut].iter().for_each(|run| taken[run.task] = true);
    let order = mother[..cut].iter().chain(father.iter().filter(|run| !taken[run.task]));
    let mut child: Vec<_> =
        order.map(|run| TaskRun { machine: machine[run.task], ..*run }).collect();
    let (from, to) = (child[moved].machine, mover.random.random_range(0..machines));
    let problem = mover.problem;
    let send = |run: &mut TaskRun| {
        if problem.may_run(run.task, to) {
            run.machine = to;
        }
    };
    match mover.random.random_range(0..10) {
        // A machine is a risk until it is given up altogether.
        0 => child.iter_mut().filter(|run| run.machine == from).for_each(send),
        1..4 => mover.shift(&mut child, shifted),
        _ => send(&mut child[moved]),
    }
    child
}
