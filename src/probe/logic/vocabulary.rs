//! The predicates that a domain states and asks, and what becomes of any other.

use rustc_hash::FxHashMap;

use super::{LogicError, error};
use crate::mln::{Predicate, Program, Rule, Weight};
use crate::model::TextFile;

/// Each predicate with its number of arguments. A model may do without any but `answer`. A
/// predicate that is not named here is the model's own, and is inferred.
#[derive(Clone, Copy, Default)]
pub struct Vocabulary<'a> {
    /// What Kilter states.
    pub given: &'a [(&'a str, usize)],
    /// What it states too, but did not when sites first stored this model. Such a model may have a
    /// predicate of its own with one of these names, or a like one.
    pub added: &'a [(&'a str, usize)],
    /// As the model declares it: `Drifted(node, key)`.
    pub answer: &'a str,
    pub also_asked: &'a [(&'a str, usize)],
    /// The page that lists all these.
    pub manual: &'a str,
}

impl Vocabulary<'_> {
    fn asked(&self) -> (&str, usize) {
        let name = self.answer.split_once('(').map_or(self.answer, |(name, _)| name);
        (name, self.answer.split(',').count())
    }

    /// The stated predicates that `program` declares.
    pub(super) fn bind(
        &self,
        file: &TextFile,
        program: &Program,
    ) -> Result<FxHashMap<String, Predicate>, LogicError> {
        let find = |&(name, arity): &(&str, usize)| {
            program.predicate(name, arity).map_err(|mistake| error(file, mistake))
        };
        let knows_added = self.added.iter().any(|word| matches!(find(word), Ok(Some(_))));
        let stated = || self.given.iter().chain(self.added.iter().filter(|_| knows_added));
        let mut given = FxHashMap::default();
        for word in stated() {
            given.extend(find(word)?.map(|predicate| (word.0.to_owned(), predicate)));
        }

        // A misspelt predicate would pass for the model's own, and silently lose its evidence.
        let asked = self.asked();
        let known = || stated().chain(self.also_asked).map(|word| word.0).chain([asked.0]);
        for name in program.predicates().map(|predicate| program.name(predicate)) {
            let is_own = known().all(|known| known != name);
            let mut meant = stated().map(|word| word.0).filter(|it| is_own && is_slip(name, it));
            if let Some(meant) = meant.next() {
                let at = file.text.find(&format!("{name}(")).unwrap_or(0);
                let message = format!("Kilter states no evidence called `{name}`");
                let hint = format!("did you mean `{meant}`?");
                return Err(file.error(at..at + name.len(), &message, &hint).into());
            }
        }

        self.also_asked.iter().try_for_each(|word| find(word).map(drop))?;
        if find(&asked)?.is_none() {
            let message = format!("this model does not declare `{}`", asked.0);
            let hint = format!("declare `{}`; {} lists the predicates", self.answer, self.manual);
            return Err(file.error(0..0, &message, &hint).into());
        }
        Ok(given)
    }

    /// A warning for each predicate that is used like evidence, but that Kilter does not state and
    /// no rule defines. It would be inferred as half true of everything.
    pub(super) fn undefined(
        &self,
        file: &TextFile,
        program: &Program,
        given: &FxHashMap<String, Predicate>,
    ) -> Vec<String> {
        let asked = self.also_asked.iter().map(|word| word.0).chain([self.asked().0]);
        let asked: Vec<_> = asked.filter_map(|name| program.find(name)).collect();
        let defines =
            |rule: &Rule| rule.weight == Weight::Hard || !asked.iter().any(|&it| rule.mentions(it));
        let own = program
            .predicates()
            .filter(|it| !asked.contains(it) && !given.contains_key(program.name(*it)));
        let undefined = own.filter_map(|predicate| {
            let rules = || program.rules.iter().filter(|rule| rule.mentions(predicate));
            let first = rules().next().filter(|_| !rules().any(defines))?;
            Some(format!(
                "{}:{}: Kilter states no evidence called `{}`, and no rule defines it; {} lists what it states",
                file.path,
                first.line,
                program.name(predicate),
                self.manual
            ))
        });
        undefined.collect()
    }
}

/// Short names that differ in a letter are more often two words than a slip.
fn is_slip(name: &str, known: &str) -> bool {
    let slips = strsim::damerau_levenshtein(&name.to_lowercase(), &known.to_lowercase());
    slips <= usize::from(known.len() > 4)
}
