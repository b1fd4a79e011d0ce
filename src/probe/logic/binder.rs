//! Joins any domain's evidence to its model: premises go in, and beliefs come out.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::vocabulary::Vocabulary;
use super::{LogicError, Premises, error, parse};
use crate::mln::{self, Const, Evidence, Marginals, Predicate, Program, Query};
use crate::model::finding::Reason;
use crate::model::{Control, RuleFiles, TextFile};

/// A `.mln` file of `rules/`, checked against what Kilter states and asks.
pub struct Model {
    file: TextFile,
    program: Program,
    /// The predicates that Kilter states and the model declares. It infers all the others.
    given: FxHashMap<String, Predicate>,
}

/// What a model makes of some premises.
pub struct Beliefs<'a> {
    program: &'a Program,
    evidence: &'a Evidence<'a>,
    marginals: Marginals<'a>,
}

/// A judgement counts its own progress, in cases or nodes.
struct Quiet<'a>(&'a Control);

impl mln::Progress for Quiet<'_> {
    fn begin(&self, _: usize) {}

    fn advance(&self, _: usize) {}

    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl Model {
    /// Reads `rules/DOMAIN/NAME`, and finds whatever is wrong with it.
    pub fn read(
        rules: &RuleFiles,
        domain: &str,
        name: &str,
        vocabulary: &Vocabulary,
    ) -> Result<Self, LogicError> {
        let empty = || TextFile::new(format!("rules/{domain}/{name}"), "");
        let file = rules.get(domain, name).cloned().unwrap_or_else(empty);
        let program = parse(&file)?;
        let given = vocabulary.bind(&file, &program)?;
        Ok(Self { file, program, given })
    }

    pub fn path(&self) -> &str {
        &self.file.path
    }

    pub fn declares(&self, predicate: &str) -> bool {
        self.program.find(predicate).is_some()
    }

    /// The constants that its rules name in quotes.
    pub fn quoted(&self) -> impl Iterator<Item = &str> {
        self.program.rules.iter().flat_map(|rule| rule.text.split('"').skip(1).step_by(2))
    }

    /// Whether a fact is supposed of this node, so that no other can stand in for it.
    pub fn singles_out(&self, _node: &str) -> bool {
        false
    }

    /// Returns what `ask` makes of the model's beliefs.
    pub fn infer<T>(
        &self,
        premises: &Premises,
        seed: u64,
        control: &Control,
        ask: impl FnOnce(&Beliefs) -> T,
    ) -> Result<T, LogicError> {
        let evidence = self.evidence(premises);
        let is_given = |predicate: &Predicate| self.given.values().any(|it| it == predicate);
        let predicates = self.program.predicates().filter(|it| !is_given(it)).collect();
        let query = Query { predicates, seed, vacant_blocks: true, ..Query::default() };
        let marginals = mln::marginals(&evidence, &query, &Quiet(control))
            .map_err(|failure| error(&self.file, failure))?;
        Ok(ask(&Beliefs { program: &self.program, evidence: &evidence, marginals }))
    }

    fn evidence(&self, premises: &Premises) -> Evidence<'_> {
        let mut evidence = Evidence::new(&self.program);
        let meanings = premises.words().map(|it| (self.given.get(it), evidence.constant(it)));
        let meanings: Vec<_> = meanings.collect();
        for atom in premises.atoms() {
            let Some(&predicate) = meanings[atom.predicate as usize].0 else { continue };
            let arguments: SmallVec<[Const; 4]> =
                atom.arguments.iter().map(|&word| meanings[word as usize].1).collect();
            if arguments.len() == self.program.types(predicate).count() {
                evidence.add(predicate, &arguments, atom.holds);
            }
        }
        evidence
    }
}

impl Beliefs<'_> {
    fn atom(&self, predicate: &str, arguments: &[&str]) -> Option<(Predicate, Vec<Const>)> {
        let predicate = self.program.predicate(predicate, arguments.len()).ok()??;
        let constants = arguments.iter().map(|argument| self.evidence.known(argument));
        Some((predicate, constants.collect::<Option<_>>()?))
    }

    /// Zero if the model lacks the predicate or one of the constants.
    pub fn probability(&self, predicate: &str, arguments: &[&str]) -> f64 {
        let atom = self.atom(predicate, arguments);
        atom.map_or(0.0, |(predicate, constants)| self.marginals.probability(predicate, &constants))
    }

    /// Each rule's share, in the words of the comment above it, the largest first. This costs
    /// about two inferences.
    pub fn reasons(&self, predicate: &str, arguments: &[&str]) -> Vec<Reason> {
        self.reasons_among(|_| true, predicate, arguments)
    }

    /// Leaves out the rules on `prior`, which holds of every subject and so explains none.
    pub fn reasons_without(&self, prior: &str, predicate: &str, arguments: &[&str]) -> Vec<Reason> {
        let prior = self.program.find(prior);
        self.reasons_among(|rule| prior.is_none_or(|it| !rule.mentions(it)), predicate, arguments)
    }

    fn reasons_among(
        &self,
        is_wanted: impl Fn(&mln::Rule) -> bool,
        predicate: &str,
        arguments: &[&str],
    ) -> Vec<Reason> {
        let Some((predicate, constants)) = self.atom(predicate, arguments) else { return vec![] };
        let shares = self.marginals.explain(predicate, &constants).shares;
        let reasons = shares.iter().filter_map(|share| {
            let rule = Some(&self.program.rules[share.rule]).filter(|rule| is_wanted(rule))?;
            let text = rule.comment.as_ref().unwrap_or(&rule.text).clone();
            Some(Reason { source: self.program.place(share.rule), weight: share.log_odds, text })
        });
        reasons.collect()
    }
}
