//! Independent tasks, each with its own demands, after Dogan and Ozguner's QSMTS_IP.
//!
//! A deadline is met or not, so a task's utility does not depend on the others, and a machine
//! that runs one task at a time, by deadline, meets them all if any order does. A machine must
//! survive until the task ends, so on each machine a demand for reliability is a deadline too.

use super::list::least;
use super::problem::{Schedule, TaskGraph, TaskPlacement};
use super::room::MachineLane;
use super::workflow::Workflow;
use crate::model::{Cancelled, Control};

/// What served tasks are worth, and why the others were refused.
#[derive(Clone, Debug, Default)]
pub struct Service {
    /// Of each task: the one of its `versions` that runs, unless it runs in full.
    pub versions: Vec<Option<usize>>,
    pub refused: Vec<RefusedTask>,
    /// Ours, then the baselines'.
    pub scores: Vec<ServiceScore>,
}

/// A task that is left out, with the demand that could not be met.
#[derive(Clone, Debug)]
pub struct RefusedTask {
    pub task: usize,
    pub demand: &'static str,
    pub why: String,
}

/// How well one method served the tasks, for comparing methods.
#[derive(Clone, Copy, Debug)]
pub struct ServiceScore {
    pub method: &'static str,
    pub success_ratio: f64,
    pub net_utility: f64,
}

/// One way to run a task that meets its demands on an idle machine.
#[derive(Clone, Copy)]
struct Offer {
    task: usize,
    version: Option<usize>,
    machine: usize,
    time: f64,
    deadline: f64,
    release: f64,
    net: f64,
}

impl Offer {
    fn finish(&self, problem: &TaskGraph, lane: &MachineLane) -> f64 {
        lane.start(&problem.asks[self.task], self.release, self.time) + self.time
    }

    fn run(&self, problem: &TaskGraph, lane: &mut MachineLane) -> TaskPlacement {
        let start = lane.run(&problem.asks[self.task], self.release, self.time);
        TaskPlacement { task: self.task, machine: self.machine, start, finish: start + self.time }
    }
}

/// Best first. Or, if there is none, the demand that the nearest miss failed.
fn offers(
    workflow: &Workflow,
    problem: &TaskGraph,
    idle: &[MachineLane],
    task: usize,
) -> Result<Vec<Offer>, RefusedTask> {
    let (own, demands) = (&workflow.tasks[task], workflow.tasks[task].demands);
    let rough = own.versions.iter().enumerate().map(|(at, it)| (Some(at), it.accuracy, it.scale));
    let safest = workflow.machines.iter().map(|machine| machine.security).fold(1e-9, f64::max);
    let deadline = demands.deadline.unwrap_or(f64::INFINITY);
    let (mut found, mut furthest) = (Vec::new(), 0);
    for (version, accuracy, scale) in [(None, 1.0, 1.0)].into_iter().chain(rough) {
        let hosts = workflow.machines.iter().enumerate();
        for (machine, host) in hosts.filter(|it| problem.may_run(task, it.0)) {
            let time = workflow.time(task, machine) * scale;
            let rate = problem.rates[machine];
            let lasts = demands.reliability.filter(|_| rate > 0.0);
            let lasts = lasts.map_or(f64::INFINITY, |it| -it.ln() / rate);
            let latest = deadline.min(lasts);
            // The least that it can be, wherever in its lane the task ends up.
            let reliability = if rate > 0.0 { (-rate * latest).exp() } else { 1.0 };
            let qualities = [
                demands.deadline.map(|_| 1.0),
                demands.reliability.map(|_| reliability),
                demands.security.map(|_| host.security / safest),
                Some(accuracy),
            ];
            let utility =
                qualities.iter().flatten().sum::<f64>() / qualities.iter().flatten().count() as f64;
            let net = demands.priority * utility - host.price * time / 3600.0;
            let release = own.not_before;
            let offer = Offer { task, version, machine, time, deadline: latest, release, net };
            let finish = offer.finish(problem, &idle[machine]);
            let met = [
                accuracy >= demands.accuracy.unwrap_or(0.0),
                host.security >= demands.security.unwrap_or(0.0),
                finish <= lasts,
                finish <= deadline,
                net >= 0.0,
            ];
            match met.iter().position(|met| !met) {
                Some(failed) => furthest = furthest.max(failed),
                None => found.push((finish, offer)),
            }
        }
    }
    found.sort_by(|a, b| b.1.net.total_cmp(&a.1.net).then(f64::total_cmp(&a.0, &b.0)));
    let (demand, why) = match furthest {
        _ if !found.is_empty() => return Ok(found.into_iter().map(|it| it.1).collect()),
        0 | 1 => ("security", format!("no machine has level {}", demands.security.unwrap_or(0.0))),
        2 => (
            "reliability",
            format!("no machine that it may use gives {}", demands.reliability.unwrap_or(0.0)),
        ),
        3 => ("timeliness", format!("no machine that it may use finishes it in {deadline} s")),
        _ => ("priority", "it would cost more than it is worth".to_owned()),
    };
    Err(RefusedTask { task, demand, why })
}

#[derive(Clone)]
struct Queues<'a> {
    problem: &'a TaskGraph,
    /// Each machine's tasks, by deadline.
    lanes: Vec<Vec<Offer>>,
    chosen: Vec<Option<Offer>>,
}

impl Queues<'_> {
    fn slot(&self, offer: &Offer) -> usize {
        self.lanes[offer.machine].partition_point(|other| other.deadline <= offer.deadline)
    }

    fn fits(&self, offer: &Offer) -> bool {
        let (before, after) = self.lanes[offer.machine].split_at(self.slot(offer));
        let mut lane = self.problem.lane(offer.machine);
        let mut all = before.iter().chain([offer]).chain(after);
        offer.deadline.is_infinite()
            || all.all(|next| next.run(self.problem, &mut lane).finish <= next.deadline)
    }

    fn take(&mut self, offer: Offer) {
        let at = self.slot(&offer);
        self.lanes[offer.machine].insert(at, offer);
        self.chosen[offer.task] = Some(offer);
    }

    fn score(&self, method: &'static str) -> ServiceScore {
        let served = self.chosen.iter().flatten();
        ServiceScore {
            method,
            success_ratio: served.clone().count() as f64 / self.chosen.len() as f64,
            net_utility: served.fold(0.0, |sum, offer| sum + offer.net),
        }
    }

    /// First the task that loses most if its best offer goes.
    fn by_regret(mut self, offers: &[Vec<Offer>], control: &Control) -> Result<Self, Cancelled> {
        // An offer that has ceased to fit never fits again, so each task's two best only move on.
        let mut open: Vec<_> = offers.iter().map(|own| (own.iter(), Vec::<Offer>::new())).collect();
        let mut changed = None;
        loop {
            control.check()?;
            for (rest, best) in &mut open {
                best.retain(|offer| Some(offer.machine) != changed || self.fits(offer));
                let wanted = 2 - best.len();
                best.extend(rest.filter(|offer| self.fits(offer)).take(wanted));
            }
            open.retain(|(_, best)| !best.is_empty());
            if open.is_empty() {
                return Ok(self);
            }
            let regret =
                |best: &[Offer]| best[0].net - best.get(1).map_or(0.0, |second| second.net);
            let offer = open.remove(least(open.iter().map(|(_, best)| -regret(best)))).1[0];
            changed = Some(offer.machine);
            self.take(offer);
        }
    }

    /// First what earns most for its time, which suits machines that are far too few.
    fn by_yield(mut self, offers: &[Vec<Offer>]) -> Self {
        let mut all = offers.concat();
        all.sort_by(|a, b| (b.net / b.time.max(1e-9)).total_cmp(&(a.net / a.time.max(1e-9))));
        for offer in all {
            if self.chosen[offer.task].is_none() && self.fits(&offer) {
                self.take(offer);
            }
        }
        self
    }

    /// The baselines append: each time the offer that finishes first, among all tasks for min-min,
    /// and of the most urgent for earliest-deadline-first.
    fn appending(
        mut self,
        offers: &[Vec<Offer>],
        by_deadline: bool,
        control: &Control,
    ) -> Result<Self, Cancelled> {
        let (problem, mut free) = (self.problem, self.problem.lanes());
        let soonest = |task: usize, free: &[MachineLane]| {
            let timed = offers[task].iter().map(|it| (it.finish(problem, &free[it.machine]), *it));
            timed
                .filter(|(finish, offer)| *finish <= offer.deadline)
                .min_by(|a, b| a.0.total_cmp(&b.0))
        };
        let mut open: Vec<_> = (0..offers.len()).filter_map(|task| soonest(task, &free)).collect();
        while !open.is_empty() {
            control.check()?;
            let urgency = open
                .iter()
                .map(|(finish, offer)| if by_deadline { offer.deadline } else { *finish });
            let (_, taken) = open.remove(least(urgency));
            taken.run(problem, &mut free[taken.machine]);
            self.take(taken);
            open.retain_mut(|best| {
                best.1.machine != taken.machine
                    || soonest(best.1.task, &free).map(|next| *best = next).is_some()
            });
        }
        Ok(self)
    }

    /// Gives each task in turn the best offer that still fits.
    fn upgraded(mut self, offers: &[Vec<Offer>]) -> Self {
        for (task, own) in offers.iter().enumerate() {
            let held = self.chosen[task].and_then(|held| {
                let at = self.lanes[held.machine].iter().position(|it| it.task == task)?;
                Some((at, self.lanes[held.machine].remove(at)))
            });
            match (own.iter().find(|offer| self.fits(offer)), held) {
                (Some(&offer), _) => self.take(offer),
                (None, Some((at, held))) => self.lanes[held.machine].insert(at, held),
                (None, None) => {}
            }
        }
        self
    }

    fn placements(&self) -> Vec<TaskPlacement> {
        let lanes = self.lanes.iter().zip(self.problem.lanes());
        let timed = lanes.flat_map(|(offers, mut lane)| {
            offers.iter().map(move |offer| offer.run(self.problem, &mut lane))
        });
        timed.collect()
    }
}

pub fn serve(
    workflow: &Workflow,
    problem: &TaskGraph,
    control: &Control,
) -> Result<(Schedule, Service), Cancelled> {
    let mut refused = Vec::new();
    let idle = problem.lanes();
    let own = |task| {
        offers(workflow, problem, &idle, task)
            .map_err(|refusal| refused.push(refusal))
            .unwrap_or_default()
    };
    let offers: Vec<_> = (0..problem.tasks).map(own).collect();
    let empty = Queues {
        problem,
        lanes: vec![Vec::new(); problem.machines],
        chosen: vec![None; problem.tasks],
    };
    let min_min = empty.clone().appending(&offers, false, control)?;
    let earliest = empty.clone().appending(&offers, true, control)?;
    let baselines = [min_min.score("min-min"), earliest.score("earliest-deadline-first")];
    let starts =
        [empty.clone().by_regret(&offers, control)?, empty.by_yield(&offers), min_min, earliest];
    let tried = starts.map(|queues| queues.upgraded(&offers));
    // Lanes by deadline may be worse than a baseline's own order once tasks have release times.
    let worth = |queues: &Queues| {
        let late = |it: &TaskPlacement| {
            queues.chosen[it.task].is_some_and(|offer| it.finish > offer.deadline * (1.0 + 1e-12))
        };
        if queues.placements().iter().any(late) {
            f64::INFINITY
        } else {
            -queues.score("qos").net_utility
        }
    };
    let best = &tried[least(tried.iter().map(worth))];

    let crowded =
        (0..problem.tasks).filter(|&task| best.chosen[task].is_none() && !offers[task].is_empty());
    refused.extend(crowded.map(|task| {
        let (demand, why) = match workflow.tasks[task].demands.deadline {
            Some(deadline) if offers[task].iter().all(|it| it.deadline == deadline) => (
                "timeliness",
                "until its deadline the machines are taken by work that is worth more",
            ),
            _ => (
                "reliability",
                "after work that is worth more, its machine is too likely to have failed",
            ),
        };
        RefusedTask { task, demand, why: why.to_owned() }
    }));
    refused.sort_by_key(|refusal| refusal.task);
    let versions = best.chosen.iter().map(|offer| offer.and_then(|offer| offer.version)).collect();
    let scores = [best.score("qos")].into_iter().chain(baselines).collect();
    Ok((problem.schedule(best.placements()), Service { versions, refused, scores }))
}
