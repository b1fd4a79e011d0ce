//! What hard rules settle by themselves, and which of them clash.

use std::collections::VecDeque;

use super::eliminate::{Combine, EliminationPlan};
use crate::mln::network::{Factor, Network};
use crate::mln::tuples::next_combination;

/// A factor on several unsettled variables is passed over if they have more joint values.
const MOST_COMBINATIONS: f64 = 256.0;
/// Factors to visit while shrinking a contradiction. Past it the answer is right but not minimal.
const SHRINKING_BUDGET: usize = 5_000_000;

pub fn allowed(network: &Network, variable: u32) -> Vec<u32> {
    let values = (0..).zip(&network.bias[network.values(variable)]);
    values.filter(|(_, bias)| bias.is_finite()).map(|(value, _)| value).collect()
}

/// Rules out each value that some hard factor cannot hold with. False if a variable is left none.
pub fn propagate(network: &mut Network) -> bool {
    let mut waiting: VecDeque<_> =
        network.all_factors().filter(|&f| network.factor(f).is_hard()).collect();
    let touching = network.touching(waiting.iter().copied());
    let mut queued = vec![true; network.factors.len()];
    let mut domains: Vec<_> = network.all_variables().map(|v| allowed(network, v)).collect();
    let mut state = vec![0; network.variables.len()];
    if domains.iter().any(Vec::is_empty) {
        return false;
    }
    while let Some(factor) = waiting.pop_front() {
        queued[factor as usize] = false;
        let scope = network.scope(network.factor(factor));
        let sizes: Vec<_> =
            scope.iter().map(|&variable| domains[variable as usize].len()).collect();
        let combinations: f64 = sizes.iter().map(|&size| size as f64).product();
        if combinations > MOST_COMBINATIONS && sizes.iter().filter(|&&size| size > 1).count() > 1 {
            continue;
        }
        let mut supported: Vec<_> = sizes.iter().map(|&size| vec![false; size]).collect();
        let mut digits = vec![0; scope.len()];
        loop {
            for (&variable, &digit) in scope.iter().zip(&digits) {
                state[variable as usize] = domains[variable as usize][digit];
            }
            if network.holds(network.factor(factor), &state) {
                supported.iter_mut().zip(&digits).for_each(|(values, &digit)| values[digit] = true);
            }
            if !next_combination(&mut digits, |at| sizes[at]) {
                break;
            }
        }
        for (&variable, supported) in
            scope.iter().zip(supported).filter(|(_, s)| s.contains(&false))
        {
            if !supported.contains(&true) {
                return false;
            }
            for (&value, _) in
                domains[variable as usize].iter().zip(supported).filter(|(_, is)| !is)
            {
                let place = network.place(variable, value);
                network.bias[place] = f64::NEG_INFINITY;
            }
            domains[variable as usize] = allowed(network, variable);
            let affected = touching.of(variable as usize).iter();
            waiting
                .extend(affected.filter(|&&f| !std::mem::replace(&mut queued[f as usize], true)));
        }
    }
    true
}

/// Whether these hard factors can be shown to have no solution.
fn clash(network: &Network, factors: &[Factor]) -> bool {
    let mut variables: Vec<_> = factors.iter().flat_map(|factor| network.scope(factor)).collect();
    variables.sort_unstable();
    variables.dedup();
    let mut own = network.sibling();
    for &variable in &variables {
        own.copy_variable(network, variable);
    }
    for factor in factors {
        own.copy_factor(network, factor, |v| variables.partition_point(|&other| other < v) as u32);
    }
    if !propagate(&mut own) {
        return true;
    }
    let all = [own.all_variables(), own.all_factors()].map(Vec::from_iter);
    EliminationPlan::new(&own, &all[0], &all[1], 1e6 + 64.0 * variables.len() as f64).is_some_and(
        |plan| {
            let tables = plan.eliminate(
                &own,
                &own.bias,
                &mut vec![0; variables.len()],
                Combine::Max,
                || false,
            );
            tables.is_some_and(|tables| tables.log_weight == f64::NEG_INFINITY)
        },
    )
}

/// A few hard factors that cannot all hold, found by dropping ever smaller runs of the others.
/// None if no contradiction can be proved.
pub fn core(network: &Network) -> Option<Vec<Factor>> {
    let mut core: Vec<_> = network.factors.iter().copied().filter(Factor::is_hard).collect();
    if !clash(network, &core) {
        return None;
    }
    let (mut run, mut spent) = (core.len(), 0);
    while run > 1 {
        run = run.div_ceil(2);
        let mut at = 0;
        while at < core.len() && spent < SHRINKING_BUDGET {
            let rest = [&core[..at], &core[(at + run).min(core.len())..]].concat();
            spent += rest.len() + 1000;
            if clash(network, &rest) { core = rest } else { at += run }
        }
    }
    Some(core)
}
