//! Inference and learning on a user's own model and evidence files.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use crate::mln::{
    self, Evidence, Explanation, GroundRule, Learned, Marginals, Predicate, Program, Query, Weight,
};
use crate::model::diagnostic::did_you_mean;
use crate::model::text::{count, some_of};
use crate::model::{Control, TextFile};
use crate::probe::logic;

const EVIDENCE_LIMIT_MB: u64 = 2048;

/// Files and predicates, as the user named them.
pub struct InferenceFiles {
    pub model: PathBuf,
    pub evidence: Vec<PathBuf>,
    pub query: Vec<String>,
    pub open: Vec<String>,
    /// All but its predicates, which come from the names above.
    pub settings: Query,
    /// Told of what is likely a mistake, as soon as it is seen.
    pub warn: fn(String),
}

/// What the user wants inferred.
pub enum Goal {
    Marginals,
    MostProbable,
    /// Some atoms, with at most this many ground rules for each rule.
    Explain(Vec<String>, usize),
}

/// The atoms that were asked for, and how exact their probabilities are.
pub struct Inferred {
    pub exact: bool,
    pub error: f64,
    pub chains_disagree: bool,
    /// The query atoms that are not in the evidence and can be true, or those to explain.
    pub atoms: Vec<(String, f64)>,
    pub explained: Vec<Explained>,
}

/// An atom's explanation, with its rules in the model's own words.
pub struct Explained {
    pub atom: String,
    pub explanation: Explanation,
    /// One for each of its shares.
    pub shares: Vec<(Cited, Vec<GroundRule>)>,
    pub forced_by: Vec<Cited>,
}

/// A rule as its file has it, with its place.
pub struct Cited {
    /// `file:line`.
    pub source: String,
    pub formula: String,
    pub comment: Option<String>,
}

pub async fn infer(problem: InferenceFiles, goal: Goal, control: &Control) -> Result<Inferred> {
    let control = control.clone();
    crate::cluster::compute(move || problem.infer(&goal, &control)).await?
}

/// Writes the fitted model to `output`. `spread` is the standard deviation of each weight's prior.
pub async fn learn(
    problem: InferenceFiles,
    spread: f64,
    output: PathBuf,
    control: &Control,
) -> Result<Learned> {
    ensure!((1e-3..=1e6).contains(&spread), "--prior-stddev must be from 0.001 to 1000000");
    let target = output.canonicalize().ok();
    let is_target = |file: &PathBuf| target.is_some() && file.canonicalize().ok() == target;
    ensure!(
        !problem.evidence.iter().any(is_target),
        "{} is the training data; name another file with -o",
        output.display()
    );
    let control = control.clone();
    crate::cluster::compute(move || {
        let learned = problem.learn(spread, &control)?;
        crate::model::file::replace(&output, 0o666, learned.model.as_bytes())
            .with_context(|| format!("cannot write {}", output.display()))?;
        Ok(learned)
    })
    .await?
}

impl InferenceFiles {
    fn infer(&self, goal: &Goal, control: &Control) -> Result<Inferred> {
        let model = TextFile::read(&self.model)?;
        let program = logic::parse(&model)?;
        let query =
            Query { every_atom: !matches!(goal, Goal::Explain(..)), ..self.query(&program)? };
        let evidence = self.evidence(&program, &query, control)?;
        let mut unweighted =
            (0..program.rules.len()).filter(|&at| program.rules[at].weight == Weight::Missing);
        if let Some(first) = unweighted.next() {
            (self.warn)(format!(
                "{} with no weight or period ignored, first at {}; `kilter learn` fits weights",
                count(1 + unweighted.count(), "formula"),
                program.place(first)
            ));
        }
        for predicate in mln::derived(&program, &query) {
            if !matches!(goal, Goal::MostProbable) && !program.weighs(predicate) {
                (self.warn)(format!(
                    "no rule weighs against `{}`, so its atoms may be true without being implied; \
                     --map lists those that the hard rules imply",
                    program.name(predicate)
                ));
            }
        }
        let (asked, most) = match goal {
            Goal::Explain(atoms, most) => (&atoms[..], *most),
            _ => (&[][..], 0),
        };
        let asked = asked.iter().map(|text| {
            evidence
                .atom(text)
                .map_err(|mistake| logic::diagnostic(&TextFile::new("--explain", text), &mistake))
        });
        let asked = asked.collect::<Result<Vec<_>, _>>()?;
        let solve =
            if matches!(goal, Goal::MostProbable) { mln::most_probable } else { mln::marginals };
        let marginals =
            solve(&evidence, &query, control).map_err(|error| self.placed(&model, error))?;
        let Marginals { exact, error, chains_disagree, .. } = marginals;
        let mut answer =
            Inferred { exact, error, chains_disagree, atoms: Vec::new(), explained: Vec::new() };
        for &predicate in query.predicates.iter().filter(|_| query.every_atom) {
            let atoms = marginals
                .atoms(predicate)
                .filter(|(_, p)| matches!(goal, Goal::Marginals) || *p > 0.5);
            answer
                .atoms
                .extend(atoms.map(|(arguments, p)| (evidence.spell(predicate, arguments), p)));
        }
        for (predicate, arguments) in asked {
            let explanation = marginals.explain_watched(predicate, &arguments, control);
            let explanation = explanation.map_err(|error| logic::error(&model, error))?;
            let cite = |rule: usize| {
                let mln::Rule { text, comment, .. } = program.rules[rule].clone();
                Cited { source: program.place(rule), formula: text, comment }
            };
            let shares =
                explanation.shares.iter().map(|s| (cite(s.rule), marginals.ground_rules(s, most)));
            let atom = evidence.spell(predicate, &arguments);
            answer.atoms.push((atom.clone(), explanation.probability));
            answer.explained.push(Explained {
                atom,
                shares: shares.collect(),
                forced_by: explanation.forced_by.iter().map(|&rule| cite(rule)).collect(),
                explanation,
            });
        }
        if chains_disagree {
            (self.warn)(format!(
                "the chains disagree, so probabilities may be far off (standard error {error:.3}); try more --sweeps"
            ));
        }
        Ok(answer)
    }

    fn learn(&self, spread: f64, control: &Control) -> Result<Learned> {
        let model = TextFile::read(&self.model)?;
        let program = logic::parse(&model)?;
        let mut query = Query { vacant_blocks: true, ..self.query(&program)? };
        if query.predicates.is_empty() {
            query.predicates = program.predicates().collect();
        }
        let evidence = self.evidence(&program, &Query::default(), control)?;
        let learned = mln::learn(&evidence, &query, spread, control)
            .map_err(|error| self.placed(&model, error))?;
        let mut idle = learned.formulas.iter().filter(|formula| !formula.informed);
        if let Some(first) = idle.next() {
            let formulas = count(1 + idle.count(), "formula");
            (self.warn)(format!(
                "the data says nothing of {formulas}, first at {}:{}",
                model.path, first.line
            ));
        }
        if learned.left_out > 0 {
            let atoms = count(learned.left_out, "atom");
            (self.warn)(format!(
                "{atoms} left out: unknown, in a block with no true atom, or beside such a one"
            ));
        }
        if !learned.converged {
            (self.warn)("the weights did not converge; try a smaller --prior-stddev".to_owned());
        }
        Ok(learned)
    }

    /// Evidence keeps no places, as there may be millions of atoms, so its files are searched anew.
    fn placed(&self, model: &TextFile, error: mln::Error) -> anyhow::Error {
        let mln::Error::Evidence { message, atoms: [first, second] } = &error else {
            return logic::error(model, error).into();
        };
        let bare = |text: &str| text.replace([' ', '\t', '"'], "");
        let find = |atom: &str| {
            self.evidence.iter().find_map(|path| {
                let file = TextFile::read_up_to(path, EVIDENCE_LIMIT_MB).ok()?;
                let line = file.text.lines().find(|line| bare(line).starts_with(&bare(atom)))?;
                let start = line.as_ptr().addr() - file.text.as_ptr().addr();
                let span = start..start + line.len();
                Some((file, span))
            })
        };
        match (find(first), find(second)) {
            (Some((file, span)), Some((other, at))) => file
                .error(span, message, &format!("the other is at {}", other.place(at.start)))
                .into(),
            _ => error.into(),
        }
    }

    fn query(&self, program: &Program) -> Result<Query> {
        let find = |names: &[String]| -> Result<Vec<Predicate>> {
            let names = names.iter().flat_map(|names| names.split(',')).map(str::trim);
            let names: indexmap::IndexSet<_> = names.filter(|name| !name.is_empty()).collect();
            names
                .iter()
                .map(|name| program.find(name).ok_or_else(|| self.undeclared(program, name)))
                .collect()
        };
        let query = Query {
            predicates: find(&self.query)?,
            open: find(&self.open)?,
            ..self.settings.clone()
        };
        ensure!(self.query.is_empty() || !query.predicates.is_empty(), "-q names no predicate");
        Ok(query)
    }

    fn undeclared(&self, program: &Program, name: &str) -> anyhow::Error {
        let known: Vec<_> = program.predicates().map(|predicate| program.name(predicate)).collect();
        let hint = match did_you_mean(name, known.iter().copied()) {
            _ if name.contains('(') => "name predicates alone, as in -q Bad,Slow".to_owned(),
            Some(hint) => hint,
            None if known.is_empty() => "it declares none".to_owned(),
            None => format!("it declares {}", some_of(known, 20)),
        };
        anyhow!("{} has no predicate `{name}`; {hint}", self.model.display())
    }

    fn evidence<'p>(
        &self,
        program: &'p Program,
        query: &Query,
        control: &Control,
    ) -> Result<Evidence<'p>> {
        let mut evidence = Evidence::new(program);
        for path in &self.evidence {
            let file = TextFile::read_up_to(path, EVIDENCE_LIMIT_MB)?;
            control.check()?;
            let undeclared =
                evidence.read(&file.text).map_err(|mistake| logic::diagnostic(&file, &mistake))?;
            if let Some(first) = undeclared.first() {
                let names = some_of(undeclared.iter().map(|m| &file.text[m.span.clone()]), 5);
                let hint = logic::suggestion(&file, first)
                    .map_or_else(String::new, |hint| format!("; {hint}"));
                (self.warn)(format!(
                    "{}: ignored {} that the model does not declare ({names}){hint}",
                    file.place(first.span.start),
                    count(undeclared.len(), "predicate"),
                ));
            }
        }
        // A model with stars may be Tuffy's, in which every predicate without one is open.
        let has_stars = program.predicates().any(|predicate| program.is_declared_closed(predicate));
        for predicate in program.predicates() {
            let (name, closed) = (program.name(predicate), program.is_declared_closed(predicate));
            if query.is_open(predicate) && closed {
                (self.warn)(format!(
                    "`{name}` is declared closed with `*`, but is taken as open, as asked"
                ));
            } else if !query.is_open(predicate) && !closed && !evidence.mentions(predicate) {
                let hint = if query.predicates.is_empty() {
                    String::new()
                } else {
                    format!("; to infer it, add --open {name}")
                };
                (self.warn)(format!("`{name}` has no evidence, so it is false everywhere{hint}"));
            } else if !query.is_open(predicate)
                && !closed
                && has_stars
                && !query.predicates.is_empty()
            {
                (self.warn)(format!(
                    "`{name}` has no `*`, yet its unlisted atoms are false, where Tuffy would leave \
                     them unknown; add --open {name}, or declare it with `*`"
                ));
            }
        }
        Ok(evidence)
    }
}
