//! A judgement's many inferences as one evidence file, from which `kilter infer` gets the same answers.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::parse;
use crate::mln::{self, Evidence, Predicate, Program};
use crate::model::rules::{GroundAtom, Inference};
use crate::model::text::inert;
use crate::model::{Diagnostic, Text, TextFile};

/// Atoms that belong to no case are listed as false, unless there are more than this.
const MOST_IDLE: usize = 5_000_000;

pub struct ExportedEvidence {
    /// The atoms, one a line.
    pub atoms: String,
    /// What `kilter infer` needs besides the two files.
    pub options: Vec<String>,
    /// Each atom that the judgement asked about, as `kilter infer` spells it.
    pub answers: Vec<(String, f64)>,
}

/// One inference, as far as the model declares it.
struct ExportedCase<'p> {
    stated: IndexSet<(GroundAtom, bool)>,
    answers: Vec<(GroundAtom, f64)>,
    /// The constants of each type.
    domains: FxHashMap<&'p str, IndexSet<Text>>,
}

impl<'p> ExportedCase<'p> {
    fn new(
        program: &'p Program,
        stated: IndexSet<(GroundAtom, bool)>,
        answers: Vec<(GroundAtom, f64)>,
    ) -> Self {
        let mut domains = FxHashMap::<_, IndexSet<_>>::default();
        for (claim, _) in &stated {
            for (kind, constant) in typed(program, claim) {
                domains.entry(kind).or_default().insert(constant.clone());
            }
        }
        Self { stated, answers, domains }
    }

    fn of(program: &'p Program, inference: &Inference, given: &BTreeSet<String>) -> Self {
        let premises = &inference.premises;
        let stated = premises.atoms().iter().filter_map(|atom| {
            let predicate = premises.word(atom.predicate).clone();
            let arguments = atom.arguments.iter().map(|&at| premises.word(at).clone()).collect();
            let counts = atom.is_supposed || given.contains(&*predicate);
            counts.then_some((GroundAtom { predicate, arguments }, atom.holds))
        });
        let answers = inference.answers.iter().map(|it| (it.claim.clone(), it.probability));
        Self::new(program, stated.collect(), answers.collect())
    }

    fn knows(&self, program: &Program, claim: &GroundAtom) -> bool {
        typed(program, claim)
            .all(|(kind, it)| self.domains.get(kind).is_some_and(|all| all.contains(it)))
    }

    /// Whether it takes for false an atom that another states.
    fn denies(&self, program: &Program, (claim, holds): &(GroundAtom, bool)) -> bool {
        *holds && self.knows(program, claim) && !self.stated.contains(&(claim.clone(), true))
    }

    /// Every atom of a predicate over its constants.
    fn atoms(&self, program: &Program, predicate: Predicate) -> Vec<GroundAtom> {
        let mut tuples = vec![Vec::new()];
        for kind in program.types(predicate) {
            let longer = tuples.iter().flat_map(|start| {
                let constants = self.domains.get(kind).into_iter().flatten();
                constants.map(move |it| [&start[..], std::slice::from_ref(it)].concat())
            });
            tuples = longer.collect();
        }
        let predicate = Text::from(program.name(predicate));
        tuples
            .into_iter()
            .map(|arguments| GroundAtom { predicate: predicate.clone(), arguments })
            .collect()
    }

    fn renamed(self, program: &'p Program, words: &FxHashSet<Text>, number: usize) -> Self {
        let rename = |mut claim: GroundAtom| {
            for word in claim.arguments.iter_mut().filter(|word| words.contains(*word)) {
                *word = format!("{word} #{number}").into();
            }
            claim
        };
        let stated = self.stated.into_iter().map(|(claim, holds)| (rename(claim), holds));
        let answers = self.answers.into_iter().map(|(claim, chance)| (rename(claim), chance));
        Self::new(program, stated.collect(), answers.collect())
    }
}

pub(super) fn typed<'p, 'c>(
    program: &'p Program,
    claim: &'c GroundAtom,
) -> impl Iterator<Item = (&'p str, &'c Text)> {
    let types = program.find(&claim.predicate).into_iter().flat_map(|it| program.types(it));
    types.zip(&claim.arguments)
}

/// The cases so far, which do not bear on each other.
#[derive(Default)]
struct ExportedCases<'p> {
    sheets: Vec<ExportedCase<'p>>,
    /// The sheets that name each constant.
    naming: FxHashMap<Text, Vec<usize>>,
    /// What is stated, by its least common constant at the time.
    stated: FxHashMap<Text, FxHashSet<(GroundAtom, bool)>>,
    /// The unknown atoms that belong to some case.
    unknown: FxHashSet<GroundAtom>,
}

impl<'p> ExportedCases<'p> {
    fn rarest<'c>(&self, claim: &'c GroundAtom) -> Option<&'c Text> {
        claim.arguments.iter().min_by_key(|it| self.naming.get(*it).map_or(0, Vec::len))
    }

    /// A constant of which a new case says something else than an earlier one is numbered there,
    /// as in `cn07 #12`.
    fn add(&mut self, program: &'p Program, mut sheet: ExportedCase<'p>, inferred: &[Predicate]) {
        let unknown = |sheet: &ExportedCase| -> Vec<_> {
            inferred.iter().flat_map(|&predicate| sheet.atoms(program, predicate)).collect()
        };
        let shared = unknown(&sheet).into_iter().filter(|claim| self.unknown.contains(claim));
        let new = sheet.stated.iter().filter(|atom| {
            let others = self.rarest(&atom.0).and_then(|it| self.naming.get(it));
            others.into_iter().flatten().any(|&at| self.sheets[at].denies(program, atom))
        });
        let old = sheet.domains.values().flatten().filter_map(|it| self.stated.get(it)).flatten();
        let denied = new.chain(old.filter(|atom| sheet.denies(program, atom)));
        let clashes = shared.chain(denied.map(|atom| atom.0.clone()));
        // A constant that the rules name would lose its rules.
        let named = Evidence::new(program);
        let clashes =
            clashes.filter_map(|it| it.arguments.into_iter().find(|it| named.known(it).is_none()));
        let clashes: FxHashSet<_> = clashes.collect();
        if !clashes.is_empty() {
            sheet = sheet.renamed(program, &clashes, self.sheets.len() + 1);
        }

        self.unknown.extend(unknown(&sheet));
        for constant in sheet.domains.values().flatten() {
            self.naming.entry(constant.clone()).or_default().push(self.sheets.len());
        }
        for atom in &sheet.stated {
            let Some(rarest) = self.rarest(&atom.0) else { continue };
            self.stated.entry(rarest.clone()).or_default().insert(atom.clone());
        }
        self.sheets.push(sheet);
    }
}

/// An atom as a `.db` file has it.
pub fn spell(claim: &GroundAtom) -> String {
    let arguments: Vec<_> = claim.arguments.iter().map(|it| mln::spell(&inert(it))).collect();
    format!("{}({})", claim.predicate, arguments.join(", "))
}

/// `given` are the predicates that Kilter states to the model.
pub fn export(
    model: &TextFile,
    given: &BTreeSet<String>,
    inferences: &[&Inference],
) -> Result<ExportedEvidence, Diagnostic> {
    let program = parse(model)?;
    let mut sheets: Vec<_> =
        inferences.iter().map(|it| ExportedCase::of(&program, it, given)).collect();
    sheets.sort_by_cached_key(|it| {
        it.answers.first().map(|it| Vec::from_iter(it.0.arguments.iter().rev().cloned()))
    });

    let inferred = program.predicates().filter(|&it| !given.contains(program.name(it)));
    let inferred: Vec<_> = inferred.collect();
    let plain: Vec<_> = inferred.iter().copied().filter(|&it| !program.has_blocks(it)).collect();
    let mut merged = ExportedCases::default();
    sheets.into_iter().for_each(|sheet| merged.add(&program, sheet, &plain));

    let answers = merged.sheets.iter().flat_map(|sheet| sheet.answers.iter().cloned());
    let stated = merged.sheets.iter().flat_map(|sheet| sheet.stated.iter().cloned());
    let all = ExportedCase::new(&program, stated.collect(), answers.collect());
    let is_asked =
        |it: &Predicate| all.answers.iter().any(|answer| *answer.0.predicate == *program.name(*it));
    let (asked, open): (Vec<_>, Vec<_>) =
        inferred.iter().copied().partition(|it| all.answers.is_empty() || is_asked(it));

    let line =
        |claim: &GroundAtom, holds| format!("{}{}\n", if holds { "" } else { "!" }, spell(claim));
    let mut atoms: String = all.stated.iter().map(|(claim, holds)| line(claim, *holds)).collect();
    merged.unknown.extend(all.answers.iter().map(|it| it.0.clone()));
    let size = |it: Predicate| -> usize {
        program.types(it).map(|kind| all.domains.get(kind).map_or(0, IndexSet::len)).product()
    };
    let idle = asked.iter().filter(|&it| plain.contains(it) && size(*it) <= MOST_IDLE);
    let idle = idle.flat_map(|&predicate| all.atoms(&program, predicate));
    let idle: String =
        idle.filter(|it| !merged.unknown.contains(it)).map(|it| line(&it, false)).collect();
    if !idle.is_empty() {
        atoms += &format!("\n// No case is about these.\n{idle}");
    }

    let mut options = Vec::new();
    for (option, predicates) in [("-q", asked), ("--open", open)] {
        let names: Vec<_> = predicates.into_iter().map(|it| program.name(it)).collect();
        options
            .extend([option.to_owned(), names.join(",")].into_iter().filter(|_| !names.is_empty()));
    }
    options.push("--vacant-blocks".to_owned());

    let mut evidence = Evidence::new(&program);
    let unstated = all.answers.iter().filter(|it| {
        [true, false].iter().all(|&holds| !all.stated.contains(&(it.0.clone(), holds)))
    });
    let answers = unstated.filter_map(|(claim, probability)| {
        let constants: Vec<_> =
            claim.arguments.iter().map(|it| evidence.constant(&inert(it))).collect();
        Some((evidence.spell(program.find(&claim.predicate)?, &constants), *probability))
    });
    Ok(ExportedEvidence { atoms, options, answers: answers.collect() })
}
