//! Nodes that have less hardware than they once had. That takes no peers to tell, and lasts until
//! the part is back or the loss is accepted.

use std::collections::{BTreeMap, BTreeSet};

use super::Domain;
use super::cases::{ValueGroup, by_value};
use super::intent::Intent;
use super::past::Moves;
use super::table::{Ballot, Voter};
use super::values::{Tolerance, alike, amount};
use crate::model::Text;
use crate::model::change::Written;
use crate::model::facts::FactChange;
use crate::model::finding::{Finding, Side};

/// Turning SMT off halves the CPUs, which is no loss where one of Kilter's runs did it.
const SMT: [&str; 2] = ["cpu/smt", "hw/cpus"];
const OWN_PAST: &str = "each node's own past";

/// By key and node, the step by which the node left the most that it ever had.
pub struct Falls<'a>(BTreeMap<&'a str, BTreeMap<usize, &'a FactChange>>);

impl<'a> Falls<'a> {
    /// The keys that can fall: the amounts, and those among `held` that `keys.toml` lists.
    pub fn keys(domain: &'a Domain, held: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let mut keys = domain.keys.amounts();
        keys.extend(held.filter(|key| domain.keys.falls.cover(key)));
        keys.into_iter().filter(|key| !domain.keys.never_flag.cover(key)).collect()
    }

    pub fn find(
        domain: &Domain,
        keys: &[&'a str],
        voters: &[Voter],
        moves: &Moves<'a>,
        writes: &[Written],
        intent: &Intent,
    ) -> Self {
        let mut falls = BTreeMap::new();
        for &key in keys {
            // A link's keys also go when it is renamed, and the modules' when EDAC is not loaded.
            let is_amount = domain.keys.amounts().contains(key);
            let level = |value: Option<&Text>| {
                if is_amount { amount(value) } else { value.map(|it| rating(it)) }
            };
            let (tolerance, intentions) = (domain.keys.tolerance(key), intent.intended_for(key));
            let own = writes.iter().filter(|write| [&*write.subject, key] == SMT);
            let own: BTreeMap<_, _> = own.map(|write| (&write.node, write.time)).collect();
            // Slow decay is a fall too, so no step is dropped as jitter.
            let steps = moves.of(key, Tolerance::Exact);
            let fall = |voter: &Voter| {
                let (name, now) = (&voter.node.name, voter.facts.get(key).known()?);
                let steps = steps.get(name)?.iter().copied();
                let steps =
                    steps.filter(|it| own.get(name).is_none_or(|&time| it.after > Some(time)));
                let most = steps.clone().map(|it| it.from.as_ref()).max_by_key(|&it| level(it))?;
                let fell = level(now)? < level(most)? && !alike(now, most, tolerance);
                let step = steps.rev().find(|it| alike(it.from.as_ref(), most, tolerance));
                step.filter(|_| fell && !intentions.iter().any(|entry| entry.covers(voter)))
            };
            let fallen = voters.iter().enumerate().filter_map(|(at, it)| Some((at, fall(it)?)));
            falls.insert(key, fallen.collect());
        }
        Self(falls)
    }

    pub fn of(&self, key: &str) -> Option<&BTreeMap<usize, &'a FactChange>> {
        self.0.get(key)
    }

    /// One for each key, former amount and present one. `family` numbers the like nodes.
    pub fn findings(&self, domain: &Domain, voters: &[Voter], family: &[usize]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (&key, steps) in &self.0 {
            let tolerance = domain.keys.tolerance(key);
            let now = |node: usize| voters[node].facts.value(key);
            let names =
                |nodes: &[usize]| nodes.iter().map(|&it| voters[it].node.name.clone()).collect();
            let fallen: Vec<_> = steps.keys().copied().collect();
            for was in grouped(&fallen, |node| steps[&node].from.as_ref(), tolerance) {
                for is in grouped(&was.nodes, now, tolerance) {
                    let families: BTreeSet<_> = is.nodes.iter().map(|&it| family[it]).collect();
                    let whole = (0..voters.len()).filter(|&node| {
                        families.contains(&family[node])
                            && alike(now(node), was.value.as_ref(), tolerance)
                    });
                    let mut sides = vec![
                        Side {
                            value: was.value.clone(),
                            nodes: names(&Vec::from_iter(whole)),
                            changed_last: false,
                        },
                        Side {
                            value: is.value.clone(),
                            nodes: names(&is.nodes),
                            changed_last: true,
                        },
                    ];
                    sides.sort_by_key(|side| std::cmp::Reverse(side.nodes.len()));
                    let first = is.nodes.iter().map(|node| steps[node]).min_by_key(|it| it.time);
                    findings.push(Finding {
                        domain: domain.name.clone(),
                        key: key.into(),
                        nodes: names(&is.nodes),
                        found: is.value,
                        expected: was.value.clone(),
                        probability: 1.0,
                        harm: domain.keys.harm(key),
                        peers: OWN_PAST.to_owned(),
                        family: OWN_PAST.to_owned(),
                        sides,
                        since: first.map(|step| step.time),
                        after: first.and_then(|step| step.after),
                        fell: true,
                        ..Finding::default()
                    });
                }
            }
        }
        findings
    }
}

/// A count or a rate by its first number. A port that is not active ranks with nothing.
fn rating(value: &str) -> u64 {
    let digits = value.trim().split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    digits.parse().unwrap_or(u64::from(value.trim() == "ACTIVE"))
}

fn grouped<'a>(
    nodes: &[usize],
    value: impl Fn(usize) -> Option<&'a Text>,
    tolerance: Tolerance,
) -> Vec<ValueGroup> {
    let ballots = nodes.iter().map(|&node| Ballot { node, value: value(node) });
    by_value(&Vec::from_iter(ballots), tolerance)
}
