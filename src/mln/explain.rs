//! Why an atom is as likely as it is.
//!
//! The network is solved twice, with the atom true and with it false. A rule's share is its weight
//! times the change in the expected number of its groundings that hold. A log-partition function
//! is expected score plus entropy, so the shares add up to the log-odds but for the change in
//! entropy. For an atom whose neighbours are all known that change is zero, and the shares are the
//! familiar weights of its Markov blanket; unlike those, they stay finite across hard rules.

use super::infer::describe;
use super::language::Truth;
use super::network::{Factor, Literal, Network};
use super::solve::{self, Merged, NetworkSolution, SolveFailure, SolveGoal, Solver};
use super::{Const, Error, Marginals, Predicate, Progress};

/// Smaller shares are rounding.
const NEGLIGIBLE: f64 = 1e-9;

/// An atom's log-odds, divided among the rules that bear on it.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    pub probability: f64,
    /// Infinite if the evidence or hard rules settle the atom.
    pub log_odds: f64,
    /// The largest first.
    pub shares: Vec<Share>,
    /// The log-odds less the shares: how many more ways there are for it to be true than false.
    pub rest: f64,
    /// The hard rules that settle it, if any do.
    pub forced_by: Vec<usize>,
    /// The evidence states it, or leaves it no choice.
    pub given: bool,
}

/// One rule's part in an atom's log-odds.
#[derive(Clone, Debug)]
pub struct Share {
    pub rule: usize,
    /// Above zero it speaks for the atom.
    pub log_odds: f64,
    /// How many more of the rule's groundings are expected to hold if the atom is true.
    pub groundings: f64,
    factors: Vec<FactorShare>,
}

#[derive(Clone, Debug)]
struct FactorShare {
    factor: Factor,
    log_odds: f64,
    /// The groundings that it stands for.
    count: u64,
}

/// One ground rule, which may stand for others that the evidence makes just like it.
#[derive(Clone, Debug)]
pub struct GroundRule {
    pub text: String,
    pub count: u64,
    /// Of all `count` together.
    pub log_odds: f64,
}

/// For work that nobody waits on or cancels.
pub(super) struct Unwatched;

impl Progress for Unwatched {
    fn begin(&self, _: usize) {}
    fn advance(&self, _: usize) {}
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// The network with a literal made true or false.
fn supposing(network: &Network, literal: Literal, truth: bool) -> Network {
    let mut network = network.clone();
    let values = network.values(literal.variable);
    for (value, bias) in (0..).zip(&mut network.bias[values]) {
        if (value == literal.value) != truth {
            *bias = f64::NEG_INFINITY;
        }
    }
    network
}

impl Marginals<'_> {
    /// In the rare case that search fails on a wide network, there are no shares.
    pub fn explain(&self, predicate: Predicate, arguments: &[Const]) -> Explanation {
        let explained = self.explain_watched(predicate, arguments, &Unwatched);
        explained.unwrap_or_else(|_| self.unexplained(predicate, arguments))
    }

    fn unexplained(&self, predicate: Predicate, arguments: &[Const]) -> Explanation {
        let probability = self.probability(predicate, arguments);
        let log_odds = (probability / (1.0 - probability)).ln();
        let rest = if log_odds.is_finite() { log_odds } else { 0.0 };
        Explanation { probability, log_odds, rest, ..Explanation::default() }
    }

    pub fn explain_watched(
        &self,
        predicate: Predicate,
        arguments: &[Const],
        progress: &dyn Progress,
    ) -> Result<Explanation, Error> {
        let mut explanation = self.unexplained(predicate, arguments);
        let (facts, atoms) = (&self.ground.facts, &self.ground.atoms[predicate.index()]);
        if facts.truth(predicate, arguments) != Truth::Unknown {
            let relation = facts.relation(predicate);
            explanation
                .forced_by
                .extend(relation.narrowed_by.filter(|_| relation.rows.find(arguments).is_none()));
            explanation.given = explanation.forced_by.is_empty();
            return Ok(explanation);
        }
        let mut shares: Vec<_> = (0..self.ground.rules.len())
            .map(|rule| Share { rule, log_odds: 0.0, groundings: 0.0, factors: Vec::new() })
            .collect();
        if let Some(literal) = atoms.find(arguments) {
            self.weigh(literal, &mut explanation, &mut shares, progress)?;
        } else if !facts.declaration(predicate).has_blocks() {
            atoms.priors.iter().for_each(|&(rule, weight)| shares[rule].log_odds = weight);
            explanation.log_odds = atoms.prior();
        }
        shares.retain(|share| share.log_odds.abs() > NEGLIGIBLE);
        shares.sort_by(|a, b| b.log_odds.abs().total_cmp(&a.log_odds.abs()));
        for share in &mut shares {
            share.groundings = share.log_odds / self.ground.rules[share.rule].weight.value();
        }
        if explanation.log_odds.is_finite() {
            explanation.rest =
                explanation.log_odds - shares.iter().map(|s| s.log_odds).sum::<f64>();
        }
        Ok(Explanation { shares, ..explanation })
    }

    fn weigh(
        &self,
        literal: Literal,
        explanation: &mut Explanation,
        shares: &mut [Share],
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        let part = self.parts.part_of[literal.variable as usize] as usize;
        let position = self.parts.position[literal.variable as usize];
        let component = || self.ground.network.extract(&self.parts, part, &[]);
        let solver = Solver { task: SolveGoal::Expectations, query: &self.query, progress };
        let (mut network, variable) = match self.merged.get(&part) {
            Some(merged) => merged.single_out(position),
            None => Merged::new(&component()).single_out(position),
        };
        let mut literal = Literal { variable, ..literal };
        let solved = match [false, true]
            .map(|truth| solver.exactly(&supposing(&network, literal, truth)).transpose())
        {
            [Some(no), Some(yes)] => [no, yes],
            _ => {
                (network, literal.variable) = (component(), position);
                [false, true].map(|truth| solver.in_pieces(supposing(&network, literal, truth)))
            }
        };
        match solved {
            [Ok(no), Ok(yes)] => {
                if !no.doubt.approximate && !yes.doubt.approximate {
                    explanation.log_odds = yes.log_weight - no.log_weight;
                } else {
                    // Sampling cannot tell the very rare from the impossible.
                    explanation.log_odds = explanation.log_odds.clamp(-700.0, 700.0);
                }
                self.share_out(&network, &no, &yes, shares);
            }
            [Err(SolveFailure::Impossible), Ok(_)] | [Ok(_), Err(SolveFailure::Impossible)] => {
                let truth = solved[1].is_ok();
                let core = solve::core(&supposing(&network, literal, !truth)).unwrap_or_default();
                explanation.log_odds = if truth { f64::INFINITY } else { f64::NEG_INFINITY };
                explanation.forced_by = core.iter().map(|factor| factor.rule as usize).collect();
                if network.size(literal.variable) == 1 {
                    let predicate = network.variables[literal.variable as usize].predicate;
                    explanation.forced_by =
                        Vec::from_iter(self.ground.facts.relation(predicate).narrowed_by);
                }
                explanation.forced_by.sort_unstable();
                explanation.forced_by.dedup();
                explanation.given = explanation.forced_by.is_empty();
            }
            [Err(failure), _] | [_, Err(failure)] => {
                return Err(describe(&self.ground, &network, failure));
            }
        }
        Ok(())
    }

    fn share_out(
        &self,
        network: &Network,
        no: &NetworkSolution,
        yes: &NetworkSolution,
        shares: &mut [Share],
    ) {
        let copies = |variable: u32| network.variables[variable as usize].copies;
        for (at, factor) in network.factors.iter().enumerate().filter(|(_, f)| !f.is_hard()) {
            let copies =
                network.literals(factor).iter().map(|l| copies(l.variable)).max().unwrap_or(1);
            let log_odds = factor.weight * f64::from(copies) * (yes.truths[at] - no.truths[at]);
            let share = &mut shares[factor.rule as usize];
            share.log_odds += log_odds;
            if log_odds.abs() > NEGLIGIBLE {
                let count = u64::from(copies) * u64::from(factor.count);
                share.factors.push(FactorShare { factor: *factor, log_odds, count });
            }
        }
        for (at, variable) in (0..).zip(&network.variables) {
            for &(rule, weight) in &self.ground.atoms[variable.predicate.index()].priors {
                let place = network.place(at, 1);
                let change = yes.marginals[place] - no.marginals[place];
                shares[rule].log_odds += weight * f64::from(variable.copies) * change;
            }
        }
    }

    /// The ground rules with the largest parts of a share. A rule on one predicate alone has none.
    pub fn ground_rules(&self, share: &Share, most: usize) -> Vec<GroundRule> {
        let mut parts = share.factors.clone();
        parts.sort_by(|a, b| b.log_odds.abs().total_cmp(&a.log_odds.abs()));
        parts.truncate(most);
        let bindings =
            self.ground.bindings(&parts.iter().map(|part| part.factor).collect::<Vec<_>>());
        let spelled = bindings.iter().map(|(rule, binding)| self.ground.spell_rule(*rule, binding));
        spelled
            .zip(parts)
            .map(|(text, FactorShare { log_odds, count, .. })| GroundRule { text, count, log_odds })
            .collect()
    }
}
