//! The evidence that a judgement gives its model, in words that outlive the model.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::model::Text;

/// One ground atom, such as `Hot(cn07)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroundAtom {
    pub predicate: Text,
    pub arguments: Vec<Text>,
}

/// Many ground atoms. Those that are not listed are false.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "StoredPremises", try_from = "StoredPremises")]
pub struct Premises {
    /// Predicates and constants, each once.
    words: IndexSet<Text, FxBuildHasher>,
    atoms: Vec<Premise>,
}

/// An atom and its truth. The numbers are places among the words of its `Premises`.
#[derive(Clone, Debug)]
pub struct Premise {
    pub predicate: u32,
    pub arguments: SmallVec<[u32; 4]>,
    pub holds: bool,
    /// It comes from the admin, who may also settle what the model would infer.
    pub is_supposed: bool,
}

impl GroundAtom {
    pub fn new<'a>(predicate: &str, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            predicate: predicate.into(),
            arguments: arguments.into_iter().map(Text::from).collect(),
        }
    }

    pub fn words(&self) -> Vec<&str> {
        self.arguments.iter().map(|argument| &**argument).collect()
    }
}

impl Premises {
    pub fn state(&mut self, predicate: &str, arguments: &[&str]) {
        let atom = self.premise(predicate, arguments, true);
        self.atoms.push(atom);
    }

    /// Lists an atom as false, which makes its constants known to the model.
    pub fn deny(&mut self, predicate: &str, arguments: &[&str]) {
        let atom = self.premise(predicate, arguments, false);
        self.atoms.push(atom);
    }

    /// Takes the place of whatever was stated of the claim.
    pub fn suppose(&mut self, claim: &GroundAtom, holds: bool) {
        let atom = self.premise(&claim.predicate, &claim.words(), holds);
        self.atoms.retain(|it| (it.predicate, &it.arguments) != (atom.predicate, &atom.arguments));
        self.atoms.push(Premise { is_supposed: true, ..atom });
    }

    /// Leaves out every atom of a predicate.
    pub fn without(mut self, predicate: &str) -> Self {
        self.atoms.retain(|atom| *self.words[atom.predicate as usize] != *predicate);
        self
    }

    fn premise(&mut self, predicate: &str, arguments: &[&str], holds: bool) -> Premise {
        let predicate = self.intern(predicate);
        let arguments = arguments.iter().map(|argument| self.intern(argument)).collect();
        Premise { predicate, arguments, holds, is_supposed: false }
    }

    fn intern(&mut self, word: &str) -> u32 {
        let known = self.words.get_index_of(word);
        known.unwrap_or_else(|| self.words.insert_full(word.into()).0) as u32
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(|word| &**word)
    }

    pub fn word(&self, at: u32) -> &Text {
        &self.words[at as usize]
    }

    pub fn names(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    pub fn atoms(&self) -> &[Premise] {
        &self.atoms
    }

    /// The atoms that hold.
    pub fn claims(&self) -> impl Iterator<Item = GroundAtom> {
        self.atoms.iter().filter(|atom| atom.holds).map(|atom| GroundAtom {
            predicate: self.word(atom.predicate).clone(),
            arguments: atom.arguments.iter().map(|&at| self.word(at).clone()).collect(),
        })
    }
}

/// Each atom is its predicate and then its arguments, as places in `words`.
#[derive(Serialize, Deserialize)]
struct StoredPremises {
    words: Vec<Text>,
    stated: Vec<Vec<u32>>,
    denied: Vec<Vec<u32>>,
}

impl From<Premises> for StoredPremises {
    fn from(premises: Premises) -> Self {
        let [stated, denied] = [true, false].map(|holds| {
            let atoms = premises.atoms.iter().filter(|atom| atom.holds == holds);
            atoms.map(|atom| [&[atom.predicate], &atom.arguments[..]].concat()).collect()
        });
        Self { words: premises.words.into_iter().collect(), stated, denied }
    }
}

impl TryFrom<StoredPremises> for Premises {
    type Error = &'static str;

    fn try_from(stored: StoredPremises) -> Result<Self, Self::Error> {
        let mut premises = Self::default();
        for (atoms, holds) in [(&stored.stated, true), (&stored.denied, false)] {
            for atom in atoms {
                let words = atom.iter().map(|&at| stored.words.get(at as usize).map(|it| &**it));
                let words: Vec<_> = words.collect::<Option<_>>().ok_or("an atom lacks a word")?;
                let (predicate, arguments) = words.split_first().ok_or("an atom is empty")?;
                let atom = premises.premise(predicate, arguments, holds);
                premises.atoms.push(atom);
            }
        }
        Ok(premises)
    }
}
