//! Fitting weights to a training database, by maximising its pseudo-likelihood.

mod likelihood;

use super::ground::{Ground, GroundingPurpose, Relations, World};
use super::language::Truth;
use super::tuples::product;
use super::{Error, Evidence, Mistake, Progress, Query, Rule, Weight, room};
use likelihood::{Cases, UNKNOWN};

const MOST_FORMULAS: usize = 200_000;

/// A model with fitted weights, and how much data they rest on.
pub struct Learned {
    /// The soft formulas in file order, with `+` and `*` expanded.
    pub formulas: Vec<Fitted>,
    /// The model's text with those weights.
    pub model: String,
    pub converged: bool,
    /// Atoms and blocks whose value was predicted, and those left out for an unknown in or beside them.
    pub cases: usize,
    pub left_out: usize,
    /// The mean logarithm of a case's probability given all the others.
    pub log_likelihood: f64,
}

/// One soft formula, with the weight that learning gave it.
pub struct Fitted {
    pub text: String,
    pub line: usize,
    pub weight: f64,
    /// Whether it bears on any case. If not, it keeps the weight that it had.
    pub informed: bool,
}

/// Predicts the query's predicates from the rest. Atoms that are not listed are false. Each weight
/// has a Gaussian prior of standard deviation `spread` around the one written, or zero.
pub fn learn(
    evidence: &Evidence,
    query: &Query,
    spread: f64,
    progress: &dyn Progress,
) -> Result<Learned, Error> {
    room::need(2 * evidence.bytes(), "index the evidence")?;
    let training = Relations::new(evidence, |_| World::Closed)?;
    let rules = expand(&training)?;
    let ground = Ground::new(evidence, &rules, query, GroundingPurpose::Learning, progress)?;
    room::need(2 * ground.network.bytes(), "learn from the data")?;
    let cases = Cases::new(&ground, query, observed(&ground, &training)?, progress)?;
    let written =
        rules.iter().map(|rule| rule.weight.value()).map(|w| if w.is_finite() { w } else { 0.0 });
    let fit = cases.fit(&written.collect::<Vec<_>>(), spread, progress)?;
    let soft = rules.iter().enumerate().filter(|(_, rule)| rule.weight != Weight::Hard);
    let formulas: Vec<_> = soft
        .map(|(at, rule)| Fitted {
            text: rule.text_with(|v| {
                rule.variables[v].fixed.map(|c| evidence.constants.spell_in_formula(c))
            }),
            line: rule.line,
            // Adding zero turns a negative zero into a plain one.
            weight: (fit.weights[at] * 1e6).round() / 1e6 + 0.0,
            informed: fit.informed[at],
        })
        .collect();
    Ok(Learned {
        model: rewrite(evidence, &formulas, &rules),
        formulas,
        converged: fit.converged,
        cases: cases.used,
        left_out: cases.left_out,
        log_likelihood: fit.log_likelihood / cases.used as f64,
    })
}

/// A rule for each choice of constants for the `+` variables.
fn expand(facts: &Relations) -> Result<Vec<Rule>, Error> {
    let mut rules = Vec::new();
    for rule in &facts.evidence.program.rules {
        let marked = rule
            .free_variables()
            .filter(|&v| rule.variables[v].each && rule.weight != Weight::Hard);
        let marked: Vec<_> = marked.collect();
        let domains: Vec<_> =
            marked.iter().map(|&v| facts.domain(rule.variables[v].of_type)).collect();
        let count: f64 = domains.iter().map(|domain| domain.len() as f64).product();
        if rules.len() as f64 + count > MOST_FORMULAS as f64 {
            let message = format!(
                "`+` makes {count} formulas of this one; the limit is {MOST_FORMULAS} in all"
            );
            return Err(
                Mistake::new(rule.span.clone(), message, "mark fewer variables with `+`").into()
            );
        }
        if !room::has(count as usize * (400 + 40 * rule.text.len())) {
            return Err(room::lacking(rule.span.clone(), "expand this formula").into());
        }
        for constants in product(domains) {
            let mut rule = rule.clone();
            marked
                .iter()
                .zip(constants)
                .for_each(|(&v, constant)| rule.variables[v].fixed = Some(constant));
            rules.push(rule);
        }
    }
    Ok(rules)
}

/// Each variable's value in the training data.
fn observed(ground: &Ground, training: &Relations) -> Result<Vec<u32>, Error> {
    let mut state = vec![UNKNOWN; ground.network.variables.len()];
    for (predicate, atoms) in training.evidence.program.predicates().zip(&ground.atoms) {
        let has_blocks = training.declaration(predicate).has_blocks();
        for (row, literal) in atoms.literals.iter().enumerate() {
            match training.truth(predicate, atoms.tuples.row(row)) {
                Truth::True => state[literal.variable as usize] = literal.value,
                Truth::False if !has_blocks => state[literal.variable as usize] = 0,
                _ => {}
            }
        }
        let Some(rule) = ground.facts.relation(predicate).narrowed_by else { continue };
        let listed = training.relation(predicate);
        let mut held = (0..listed.rows.len())
            .filter(|&row| listed.truths[row] == Truth::True)
            .map(|row| listed.rows.row(row));
        if let Some(atom) = held.find(|atom| ground.facts.truth(predicate, atom) == Truth::False) {
            let (atom, rule) = (training.evidence.spell(predicate, atom), ground.cite(rule));
            return Err(Error::Contradiction(format!(
                "{atom} in the training data breaks a hard rule:\n  {rule}"
            )));
        }
    }
    Ok(state)
}

/// Replaces each soft formula where it stands, which keeps declarations, hard rules and comments.
fn rewrite(evidence: &Evidence, formulas: &[Fitted], rules: &[Rule]) -> String {
    let source = &evidence.program.source;
    let newline = if source.contains("\r\n") { "\r\n" } else { "\n" };
    let is_soft = |rule: &&Rule| rule.weight != Weight::Hard;
    let mut fitted = rules.iter().filter(is_soft).zip(formulas).peekable();
    let (mut model, mut copied) = (String::new(), 0);
    for span in evidence.program.rules.iter().filter(is_soft).map(|rule| &rule.span) {
        let Some(before) = source.get(copied..span.start) else { continue };
        let own = std::iter::from_fn(|| fitted.next_if(|(rule, _)| rule.span == *span));
        let lines: Vec<_> =
            own.map(|(_, formula)| format!("{} {}", formula.weight, formula.text)).collect();
        // A `+` over a type without constants gives no formula, and must not lose the one written.
        let written = source.get(span.clone()).filter(|_| lines.is_empty());
        model.extend([before, written.unwrap_or(&lines.join(newline))]);
        copied = span.end;
    }
    model + &source[copied..]
}
