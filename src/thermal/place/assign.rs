//! Choosing sites: greedy placement, then simulated annealing.
//!
//! In order of importance, an assignment places the more urgent jobs, keeps each under one switch,
//! has no higher peak than coolest-first, and has the least variance.

use std::cmp::Reverse;

use rand::{RngExt, SeedableRng};

use super::room::{NodeDemand, Occupancy};
use crate::model::{Cancelled, Control};

/// The search takes at most this many steps, however many jobs there are.
const MOST_STEPS: usize = 1_500_000;
/// In squared degrees: at first the search often accepts a step that is this much worse.
const FIRST_HEAT: f64 = 15.0;
/// Rounding must not count as a higher peak.
const SLACK: f64 = 1e-6;

/// How a job's nodes are chosen. The two simple ones are baselines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlacementPolicy {
    /// Kilter's own.
    Even,
    CoolestFirst,
    FirstFit,
}

impl PlacementPolicy {
    pub const ALL: [Self; 3] = [Self::Even, Self::CoolestFirst, Self::FirstFit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Even => "kilter",
            Self::CoolestFirst => "coolest-first",
            Self::FirstFit => "first-fit",
        }
    }
}

/// Where each job goes, and the load on the room that results.
#[derive(Clone)]
pub struct Assignment<'a> {
    /// The sites of each job; none for one that is not placed.
    pub sites: Vec<Vec<usize>>,
    pub layout: Occupancy<'a>,
}

/// The jobs to place, and the room as they find it.
pub struct PlacementSearch<'a, 'd> {
    pub start: &'d Occupancy<'a>,
    /// Most urgent first.
    pub demands: &'d [NodeDemand],
    pub control: &'d Control,
}

/// The sites of least `price` that hold a job: under one switch if any has enough, else under as
/// few as can be.
fn choose(layout: &Occupancy, demand: &NodeDemand, price: impl Fn(usize) -> f64) -> Vec<usize> {
    let fitting = (0..layout.sites.len()).filter(|&site| layout.fits(demand, site));
    let priced = fitting.map(|site| (price(site), site));
    let cheaper = |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
    if demand.nodes == 1 {
        return priced.min_by(cheaper).map(|(_, site)| site).into_iter().collect();
    }
    let mut switches: Vec<Vec<(f64, usize)>> = Vec::new();
    for (price, site) in priced {
        let switch = layout.sites[site].switch;
        switches.resize(switches.len().max(switch + 1), Vec::new());
        switches[switch].push((price, site));
    }
    for sites in switches.iter_mut().filter(|sites| sites.len() > demand.nodes) {
        sites.select_nth_unstable_by(demand.nodes, cheaper);
        sites.truncate(demand.nodes);
    }
    let total = |sites: &[(f64, usize)]| sites.iter().map(|it| it.0).sum::<f64>();
    switches.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| total(a).total_cmp(&total(b))));
    let sorted = switches.into_iter().flat_map(|mut sites| {
        sites.sort_by(cheaper);
        sites
    });
    let sites: Vec<_> = sorted.take(demand.nodes).map(|(_, site)| site).collect();
    if sites.len() == demand.nodes { sites } else { Vec::new() }
}

impl Assignment<'_> {
    fn placed(&self) -> Vec<bool> {
        self.sites.iter().map(|sites| !sites.is_empty()).collect()
    }

    fn is_split(&self, sites: &[usize]) -> bool {
        let switch = |site: &usize| self.layout.sites[*site].switch;
        sites.iter().any(|site| switch(site) != switch(&sites[0]))
    }

    fn splits(&self) -> usize {
        self.sites.iter().filter(|sites| self.is_split(sites)).count()
    }

    fn put(&mut self, job: usize, demand: &NodeDemand, sites: Vec<usize>) {
        sites.iter().for_each(|&site| self.layout.add(demand, site));
        self.sites[job] = sites;
    }

    fn lift(&mut self, job: usize, demand: &NodeDemand) -> Vec<usize> {
        self.sites[job].iter().for_each(|&site| self.layout.remove(demand, site));
        std::mem::take(&mut self.sites[job])
    }
}

impl<'a> PlacementSearch<'a, '_> {
    fn greedy(
        &self,
        order: impl IntoIterator<Item = usize>,
        price: impl Fn(&Occupancy, &NodeDemand, usize) -> f64,
    ) -> Result<Assignment<'a>, Cancelled> {
        let mut all =
            Assignment { sites: vec![Vec::new(); self.demands.len()], layout: self.start.clone() };
        for job in order {
            self.control.check()?;
            let demand = &self.demands[job];
            let sites = choose(&all.layout, demand, |site| price(&all.layout, demand, site));
            all.put(job, demand, sites);
        }
        Ok(all)
    }

    pub fn first_fit(&self) -> Result<Assignment<'a>, Cancelled> {
        self.greedy(0..self.demands.len(), |_, _, site| site as f64)
    }

    pub fn coolest_first(&self) -> Result<Assignment<'a>, Cancelled> {
        self.greedy(0..self.demands.len(), |layout, _, site| layout.celsius[site])
    }

    /// Never worse than the two simple assignments, which it starts from. `effort` is the steps of
    /// search for each node of each job.
    pub fn even(
        &self,
        [coolest, first]: [&Assignment<'a>; 2],
        effort: usize,
        seed: u64,
    ) -> Result<Assignment<'a>, Cancelled> {
        let mut largest: Vec<_> = (0..self.demands.len()).collect();
        largest.sort_by_key(|&job| {
            let NodeDemand { nodes, amount, exclusive, .. } = self.demands[job];
            Reverse((nodes, exclusive, amount.gpus, amount.cpus))
        });
        let reference = coolest.layout.evenness();
        let evenly = |layout: &Occupancy, demand: &NodeDemand, site| {
            layout.price(demand, site, reference.mean)
        };
        let mut starts =
            vec![coolest.clone(), first.clone(), self.greedy(largest.clone(), evenly)?];
        if starts.iter().all(|start| start.placed().contains(&false) || start.splits() > 0) {
            // Room is short, so pack tightly, and leave the evening out to the search.
            let tightly =
                |layout: &Occupancy, _: &NodeDemand, site: usize| f64::from(layout.free[site].cpus);
            starts.extend([
                self.greedy(largest, tightly)?,
                self.greedy(0..self.demands.len(), tightly)?,
            ]);
        }
        let rank = |it: &Assignment| {
            (Reverse(it.placed()), it.splits(), it.layout.evenness().peak > reference.peak + SLACK)
        };
        let better = |a: &Assignment, b: &Assignment| {
            rank(a).cmp(&rank(b)).then(a.layout.cost().total_cmp(&b.layout.cost()))
        };
        let start = starts.into_iter().min_by(better).unwrap_or_else(|| coolest.clone());
        let ceiling = reference.peak.max(start.layout.evenness().peak) + SLACK;
        let searched = self.anneal(start.clone(), ceiling, effort, seed)?;
        let mut best = if better(&searched, &start).is_lt() { searched } else { start };
        self.change_switches(&mut best, ceiling)?;
        Ok(best)
    }

    /// Moves one node's part of a job, or swaps two parts.
    fn anneal(
        &self,
        mut all: Assignment<'a>,
        ceiling: f64,
        effort: usize,
        seed: u64,
    ) -> Result<Assignment<'a>, Cancelled> {
        let parts = all.sites.iter().enumerate();
        let parts: Vec<_> =
            parts.flat_map(|(job, it)| (0..it.len()).map(move |nth| (job, nth))).collect();
        let (size, steps) = (all.layout.sites.len(), (parts.len() * effort).min(MOST_STEPS));
        // With too few steps to try each move often, wandering would only lose the greedy start.
        let heat = FIRST_HEAT * (steps as f64 / (50 * parts.len() * size).max(1) as f64).min(1.0);
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let Assignment { sites, layout } = &mut all;
        for step in 0..steps {
            if step % 4_096 == 0 {
                self.control.check()?;
            }
            let one = parts[random.random_range(0..parts.len())];
            let other = (step % 2 == 1).then(|| parts[random.random_range(0..parts.len())]);
            let from = sites[one.0][one.1];
            let to = other.map_or_else(|| random.random_range(0..size), |it| sites[it.0][it.1]);
            let one_switch = layout.sites[from].switch == layout.sites[to].switch;
            let may_go =
                |job: usize, to| (one_switch || sites[job].len() == 1) && !sites[job].contains(&to);
            if !may_go(one.0, to) || other.is_some_and(|it| !may_go(it.0, from)) {
                continue;
            }
            let demands = (&self.demands[one.0], other.map(|it| &self.demands[it.0]));
            let tolerated =
                -(1.0 - random.random::<f64>()).ln() * heat * (1.0 - step as f64 / steps as f64);
            let bar = layout.cost() + tolerated;
            if !exchange(layout, demands, from, to) {
                continue;
            }
            if layout.cost() < bar
                && layout.hottest_near(from).max(layout.hottest_near(to)) <= ceiling
            {
                sites[one.0][one.1] = to;
                other.into_iter().for_each(|it| sites[it.0][it.1] = from);
            } else {
                exchange(layout, demands, to, from);
            }
        }
        Ok(all)
    }

    /// The search keeps a job of several nodes under its switch. This tries each under the others.
    fn change_switches(&self, all: &mut Assignment, ceiling: f64) -> Result<(), Cancelled> {
        let mean = all.layout.evenness().mean;
        for (job, demand) in self.demands.iter().enumerate() {
            if all.sites[job].len() < 2 {
                continue;
            }
            self.control.check()?;
            let score = |all: &Assignment| (all.is_split(&all.sites[job]), all.layout.cost());
            let (before, old) = (score(all), all.lift(job, demand));
            let new = choose(&all.layout, demand, |site| all.layout.price(demand, site, mean));
            all.put(job, demand, new);
            let too_hot =
                all.sites[job].iter().any(|&site| all.layout.hottest_near(site) > ceiling);
            if too_hot || score(all) >= before {
                all.lift(job, demand);
                all.put(job, demand, old);
            }
        }
        Ok(())
    }
}

/// Moves one part from a site to another and any other part the opposite way, if they fit.
fn exchange(
    layout: &mut Occupancy,
    (one, other): (&NodeDemand, Option<&NodeDemand>),
    from: usize,
    to: usize,
) -> bool {
    layout.remove(one, from);
    other.iter().for_each(|other| layout.remove(other, to));
    let fits = layout.fits(one, to) && other.is_none_or(|other| layout.fits(other, from));
    let (first, second) = if fits { (to, from) } else { (from, to) };
    layout.add(one, first);
    other.iter().for_each(|other| layout.add(other, second));
    fits
}
