//! Joins any domain's evidence to its model: premises go in, and beliefs come out.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::vocabulary::Vocabulary;
use super::{LogicError, Premises, error, parse};
use crate::mln::{self, Const, Evidence, Marginals, Predicate, Program, Query, Weight};
use crate::model::finding::Reason;
use crate::model::rules::{GroundAtom, Inference, Inquiry, ModelReply, Supposition};
use crate::model::{Control, RuleFiles, TextFile};

const FAINTEST: f64 = 1e-3;

/// A `.mln` file of `rules/`, checked against what Kilter states and asks.
#[derive(Clone)]
pub struct Model {
    /// `DOMAIN/FILE`.
    name: String,
    file: TextFile,
    program: Program,
    /// The predicates that Kilter states and the model declares. It infers all the others.
    given: FxHashMap<String, Predicate>,
    inquiry: Option<Arc<Inquiry>>,
}

/// What a model makes of some premises.
pub struct Beliefs<'a> {
    program: &'a Program,
    evidence: &'a Evidence<'a>,
    marginals: Marginals<'a>,
    /// What has been asked, if there is an inquiry.
    replies: Option<RefCell<IndexMap<GroundAtom, ModelReply>>>,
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
        let (name, inquiry) = (format!("{domain}/{name}"), rules.inquiry.clone());
        if let Some(inquiry) = &inquiry {
            inquiry.note(|transcript| {
                transcript.given.insert(name.clone(), given.keys().cloned().collect());
                transcript.warnings.extend(vocabulary.undefined(&file, &program, &given));
            });
        }
        Ok(Self { name, file, program, given, inquiry })
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The model with some rules' weights moved by so much.
    pub(super) fn shifted(&self, shifts: impl Iterator<Item = (usize, f64)>) -> Self {
        let mut model = self.clone();
        for (rule, shift) in shifts {
            let weight = self.program.rules[rule].weight.value() + shift;
            // A rule that weighs nothing would have no share from which to tell its slope.
            let weight = if weight.abs() < FAINTEST { FAINTEST } else { weight };
            model.program.rules[rule].weight = Weight::Soft(weight);
        }
        model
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
    pub fn singles_out(&self, node: &str) -> bool {
        self.supposed().any(|it| it.claim.arguments.iter().any(|argument| **argument == *node))
    }

    fn supposed(&self) -> impl Iterator<Item = &Supposition> {
        self.inquiry.iter().flat_map(|it| &it.supposed).filter(|it| it.model == self.name)
    }

    /// Whether a claim is about these premises' nodes and keys. It may bring a new value, or one of
    /// the model's own constants.
    fn is_about(&self, claim: &GroundAtom, premises: &Premises) -> bool {
        let Some(predicate) = self.program.find(&claim.predicate) else { return false };
        let is_own = |word: &str| {
            Evidence::new(&self.program).known(word).is_some() && self.quoted().all(|it| it != word)
        };
        let mut arguments = self.program.types(predicate).zip(&claim.arguments);
        arguments.all(|(kind, word)| premises.names(word) || kind == "value" || is_own(word))
    }

    /// Returns what `ask` makes of the model's beliefs.
    pub fn infer<T>(
        &self,
        premises: &Premises,
        seed: u64,
        control: &Control,
        ask: impl FnOnce(&Beliefs) -> T,
    ) -> Result<T, LogicError> {
        let applied = self.supposed().filter(|it| self.is_about(&it.claim, premises));
        let (applied, mut premises) = (Vec::from_iter(applied), Cow::Borrowed(premises));
        applied.iter().for_each(|it| premises.to_mut().suppose(&it.claim, it.holds));
        let evidence = self.evidence(&premises);
        let is_given = |predicate: &Predicate| self.given.values().any(|it| it == predicate);
        let predicates = self.program.predicates().filter(|it| !is_given(it)).collect();
        let query = Query { predicates, seed, vacant_blocks: true, ..Query::default() };
        let marginals = mln::marginals(&evidence, &query, &Quiet(control))
            .map_err(|failure| error(&self.file, failure))?;
        let replies = self.inquiry.as_ref().map(|_| RefCell::default());
        let beliefs = Beliefs { program: &self.program, evidence: &evidence, marginals, replies };
        let result = ask(&beliefs);
        if let Some((inquiry, replies)) = self.inquiry.as_ref().zip(beliefs.replies) {
            let (model, premises) = (self.name.clone(), premises.into_owned());
            let answers = replies.into_inner().into_values().collect();
            inquiry.note(|transcript| {
                transcript.inferences.push(Inference { model, premises, answers });
                transcript.applied.extend(applied.into_iter().cloned());
            });
        }
        Ok(result)
    }

    fn evidence(&self, premises: &Premises) -> Evidence<'_> {
        let mut evidence = Evidence::new(&self.program);
        let meanings = premises.words().map(|it| (self.given.get(it), evidence.constant(it)));
        let meanings: Vec<_> = meanings.collect();
        for atom in premises.atoms() {
            let predicate = match atom.is_supposed {
                true => self.program.find(premises.word(atom.predicate)),
                false => meanings[atom.predicate as usize].0.copied(),
            };
            let Some(predicate) = predicate else { continue };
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
        let Some((found, constants)) = self.atom(predicate, arguments) else { return 0.0 };
        let probability = self.marginals.probability(found, &constants);
        if let Some(replies) = &self.replies {
            let claim = GroundAtom::new(predicate, arguments.iter().copied());
            let reply = ModelReply { claim: claim.clone(), probability, because: Vec::new() };
            replies.borrow_mut().entry(claim).or_insert(reply);
        }
        probability
    }

    /// For each rule that bears on a claim, how its log-odds change with the rule's weight.
    pub(super) fn slopes(&self, claim: &GroundAtom) -> Vec<(usize, f64)> {
        let atom = self.atom(&claim.predicate, &claim.words());
        let shares = atom.into_iter().flat_map(|it| self.marginals.explain(it.0, &it.1).shares);
        shares.map(|share| (share.rule, share.groundings)).collect()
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
        let Some((found, constants)) = self.atom(predicate, arguments) else { return vec![] };
        let shares = self.marginals.explain(found, &constants).shares;
        let reasons = |is_wanted: &dyn Fn(&mln::Rule) -> bool| {
            let reasons = shares.iter().filter_map(|share| {
                let rule = Some(&self.program.rules[share.rule]).filter(|rule| is_wanted(rule))?;
                let text = rule.comment.as_ref().unwrap_or(&rule.text).clone();
                Some(Reason {
                    source: self.program.place(share.rule),
                    weight: share.log_odds,
                    text,
                })
            });
            reasons.collect()
        };
        if let Some(replies) = &self.replies {
            let claim = GroundAtom::new(predicate, arguments.iter().copied());
            replies.borrow_mut().entry(claim).and_modify(|it| it.because = reasons(&|_| true));
        }
        reasons(&is_wanted)
    }
}
