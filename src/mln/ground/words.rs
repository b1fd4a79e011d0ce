//! Ground rules and contradictions in words.

use indexmap::IndexSet;

use super::Ground;
use crate::mln::language::Truth;
use crate::mln::{Const, Error, Predicate};

/// The most ground rules that a contradiction lists.
const SHOWN: usize = 12;

impl Ground<'_> {
    pub fn spell_rule(&self, rule: usize, binding: &[Const]) -> String {
        let (rule, constants) = (&self.rules[rule], &self.facts.evidence.constants);
        rule.text_with(|at| {
            rule.variables[at].free.then(|| constants.spell_in_formula(binding[at]))
        })
    }

    pub fn cite(&self, rule: usize) -> String {
        let rule = &self.rules[rule];
        format!("{}: {}.", self.facts.evidence.program.place_of(rule), rule.text)
    }

    /// Names ground hard rules that cannot all hold, and the facts in them.
    pub fn clash(&self, headline: &str, groundings: &[(usize, Vec<Const>)]) -> Error {
        let (mut lines, mut known) = (vec![format!("{headline}:")], IndexSet::new());
        for (at, binding) in groundings.iter().take(SHOWN) {
            let rule = &self.rules[*at];
            let place = self.facts.evidence.program.place_of(rule);
            lines.push(format!("  {place}: {}.", self.spell_rule(*at, binding)));
            let mut atoms = rule.formula.atoms();
            atoms.retain(|atom| atom.variables().all(|variable| rule.variables[variable].free));
            known
                .extend(atoms.iter().filter_map(|a| self.fact(a.predicate, &a.arguments(binding))));
        }
        if groundings.len() > SHOWN {
            lines.push(format!("  and {} more", groundings.len() - SHOWN));
        }
        lines.extend((!known.is_empty()).then(|| "given:".to_owned()));
        lines.extend(known.iter().map(|fact| format!("  {fact}")));
        lines.push("Correct the evidence, or give one of these rules a weight.".to_owned());
        Error::Contradiction(lines.join("\n"))
    }

    /// What is known of an atom, and why if the evidence does not say so itself.
    fn fact(&self, predicate: Predicate, arguments: &[Const]) -> Option<String> {
        let (relation, declared) =
            (self.facts.relation(predicate), self.facts.declaration(predicate));
        let atom = self.facts.evidence.spell(predicate, arguments);
        let listed = relation.rows.find(arguments).map(|row| relation.truths[row]);
        Some(match (self.facts.truth(predicate, arguments), listed, relation.narrowed_by) {
            (Truth::Unknown, ..) if declared.has_blocks() => {
                format!("exactly one {} is true", self.facts.spell_block(predicate, arguments))
            }
            (Truth::Unknown, ..) => return None,
            (Truth::True, ..) => atom,
            (_, Some(Truth::False), _) => format!("!{atom}"),
            (_, None, Some(rule)) => format!("!{atom}, by {}", self.cite(rule)),
            (_, None, _) if relation.otherwise == Truth::False => {
                format!("!{atom}, as it is not listed and `{}` is not open", declared.name)
            }
            _ => format!(
                "!{atom}, as another {} is true",
                self.facts.spell_block(predicate, arguments)
            ),
        })
    }

    pub(super) fn vacancy(&self, predicate: Predicate, block: &[Const]) -> Error {
        let block = self.facts.spell_block(predicate, block);
        let cause = match self.facts.relation(predicate).narrowed_by {
            Some(rule) => format!(" and this rule leave none:\n  {}", self.cite(rule)),
            None => " leaves none.".to_owned(),
        };
        Error::Contradiction(format!(
            "exactly one {block} must be true, but the evidence{cause}\n\
             Give it a possible value, or allow blocks without one with --vacant-blocks."
        ))
    }
}
