//! The evidence that a judgement gives its model, in words that outlive the model.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::model::Text;

/// Ground atoms, such as `Hot(cn07)`. Those that are not listed are false.
#[derive(Clone, Debug, Default)]
pub struct Premises {
    /// Predicates and constants, each once.
    words: IndexSet<Text, FxBuildHasher>,
    atoms: Vec<Premise>,
}

/// An atom and its truth. The numbers are places in `Premises::words`.
#[derive(Clone, Debug)]
pub struct Premise {
    pub predicate: u32,
    pub arguments: SmallVec<[u32; 4]>,
    pub holds: bool,
}

impl Premises {
    pub fn state(&mut self, predicate: &str, arguments: &[&str]) {
        self.list(predicate, arguments, true);
    }

    /// Lists an atom as false, which makes its constants known to the model.
    pub fn deny(&mut self, predicate: &str, arguments: &[&str]) {
        self.list(predicate, arguments, false);
    }

    fn list(&mut self, predicate: &str, arguments: &[&str], holds: bool) {
        let predicate = self.intern(predicate);
        let arguments = arguments.iter().map(|argument| self.intern(argument)).collect();
        self.atoms.push(Premise { predicate, arguments, holds });
    }

    fn intern(&mut self, word: &str) -> u32 {
        let known = self.words.get_index_of(word);
        known.unwrap_or_else(|| self.words.insert_full(word.into()).0) as u32
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(|word| &**word)
    }

    pub fn atoms(&self) -> &[Premise] {
        &self.atoms
    }
}
