//! Interned constants. One namespace serves all types, and `"Abc"` is `Abc`.

use std::sync::Arc;

use rustc_hash::FxHashMap;

/// A constant, by its place in [`Constants`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Const(pub(in crate::mln) u32);

/// Every constant's name, stored once.
#[derive(Clone, Debug, Default)]
pub struct Constants {
    by_name: FxHashMap<Arc<str>, Const>,
    /// Each name, and whether it was first written in quotes.
    names: Vec<(Arc<str>, bool)>,
}

impl Constants {
    /// About the memory that one takes.
    pub const BYTES: usize = 100;

    #[inline]
    pub fn intern(&mut self, name: &str, quoted: bool) -> Const {
        self.find(name).unwrap_or_else(|| {
            let (constant, name) = (Const(self.names.len() as u32), Arc::<str>::from(name));
            self.names.push((name.clone(), quoted));
            self.by_name.insert(name, constant);
            constant
        })
    }

    #[inline]
    pub fn find(&self, name: &str) -> Option<Const> {
        self.by_name.get(name).copied()
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, constant: Const) -> &str {
        &self.names[constant.0 as usize].0
    }

    /// As it was written.
    pub fn spell(&self, constant: Const) -> String {
        let (name, quoted) = &self.names[constant.0 as usize];
        if *quoted { quote(name) } else { spell(name) }
    }

    /// As a formula must write it, where a bare lower-case word would be a variable.
    pub fn spell_in_formula(&self, constant: Const) -> String {
        let spelled = self.spell(constant);
        if super::lexer::is_variable(&spelled) { quote(&spelled) } else { spelled }
    }
}

/// A constant as evidence writes it.
pub fn spell(name: &str) -> String {
    if super::lexer::is_one_word(name) { name.to_owned() } else { quote(name) }
}

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
}
