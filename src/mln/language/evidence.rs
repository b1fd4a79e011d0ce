//! What is known: ground atoms, added in memory or read from a .db file.

use super::lexer::{Lexer, Token, TokenKind};
use super::{Const, Constants, Predicate, Program};
use crate::mln::Mistake;
use crate::mln::room::{self, Growth};

const HINT: &str = "a line holds one atom, as in `Reads(N1, \"any text\")` or `!Hot(N1)`";

/// What the evidence says of an atom. `?` in a file makes it unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truth {
    False,
    True,
    Unknown,
}

/// The atoms of one predicate as they were given, repeats and all.
#[derive(Clone, Debug, Default)]
pub struct ListedAtoms {
    pub arguments: Vec<Const>,
    pub truths: Vec<Truth>,
}

/// Ground atoms for one program, whose predicates and types they must fit.
#[derive(Clone, Debug)]
pub struct Evidence<'p> {
    pub(in crate::mln) program: &'p Program,
    pub(in crate::mln) constants: Constants,
    pub(in crate::mln) listed: Vec<ListedAtoms>,
    /// What `listed` holds.
    bytes: usize,
}

impl<'p> Evidence<'p> {
    pub fn new(program: &'p Program) -> Self {
        let listed = vec![ListedAtoms::default(); program.declarations.len()];
        Self { program, constants: program.constants.clone(), listed, bytes: 0 }
    }

    pub fn constant(&mut self, name: &str) -> Const {
        self.constants.intern(name, false)
    }

    /// A constant that the model or the evidence has named.
    pub fn known(&self, name: &str) -> Option<Const> {
        self.constants.find(name)
    }

    /// There must be as many `arguments` as the predicate was looked up with.
    pub fn add(&mut self, predicate: Predicate, arguments: &[Const], truth: bool) {
        self.list(predicate, arguments, if truth { Truth::True } else { Truth::False });
    }

    fn list(&mut self, predicate: Predicate, arguments: &[Const], truth: Truth) {
        debug_assert_eq!(arguments.len(), self.program.declaration(predicate).types.len());
        let listed = &mut self.listed[predicate.index()];
        listed.arguments.extend_from_slice(arguments);
        listed.truths.push(truth);
        self.bytes += size_of_val(arguments) + 1;
    }

    /// About the memory that its atoms take once they can be looked up.
    pub(in crate::mln) fn bytes(&self) -> usize {
        self.bytes + 8 * self.listed.iter().map(|listed| listed.truths.len()).sum::<usize>()
    }

    pub fn mentions(&self, predicate: Predicate) -> bool {
        !self.listed[predicate.index()].truths.is_empty()
    }

    /// The atoms that are listed as true or false: each predicate, its arguments, and its truth.
    pub fn settled(&self) -> impl Iterator<Item = (&str, Vec<&str>, bool)> {
        self.program.declarations.iter().zip(&self.listed).flat_map(move |(declared, listed)| {
            let rows = listed.truths.iter().enumerate().filter(|(_, it)| **it != Truth::Unknown);
            rows.map(move |(row, truth)| {
                let arity = declared.types.len();
                let arguments = listed.arguments[row * arity..][..arity].iter();
                let arguments = arguments.map(|&it| self.constants.name(it)).collect();
                (&*declared.name, arguments, *truth == Truth::True)
            })
        })
    }

    /// `Name(A,B)`.
    pub fn spell(&self, predicate: Predicate, arguments: &[Const]) -> String {
        let arguments: Vec<_> = arguments.iter().map(|&c| self.constants.spell(c)).collect();
        format!("{}({})", self.program.name(predicate), arguments.join(","))
    }

    /// Adds a .db file. One database often serves several models, so atoms of undeclared predicates
    /// are passed over; the first of each such predicate is returned.
    pub fn read(&mut self, text: &str) -> Result<Vec<Mistake>, Mistake> {
        let mut lexer = Lexer::new(text);
        let mut token = lexer.next()?;
        let mut undeclared = indexmap::IndexMap::new();
        let (mut arguments, mut last) = (Vec::new(), ("", None));
        let (mut words, mut above) = (Vec::new(), Vec::new());
        let (mut growth, known) = (Growth::default(), self.constants.len());
        while token.kind != TokenKind::End {
            if !growth.fits(self.bytes + Constants::BYTES * (self.constants.len() - known)) {
                return Err(room::lacking(token.span(), "read the evidence past here"));
            }
            let truth = match token.kind {
                TokenKind::Mark(b'!') => Truth::False,
                TokenKind::Mark(b'?') => Truth::Unknown,
                _ => Truth::True,
            };
            let name = if truth == Truth::True { token } else { lexer.next()? };
            if name.text != last.0 || name.kind != TokenKind::Word {
                check_name(name)?;
                last = (name.text, self.program.find(name.text));
            }
            arguments.clear();
            token = if lexer.plain_arguments(&mut words) {
                // A column often repeats the line above, which spares looking its constant up.
                above.resize(words.len(), ("", Const::default()));
                for (&word, above) in words.iter().zip(&mut above) {
                    if !word.bytes().eq(above.0.bytes()) {
                        *above = (word, self.constants.intern(word, false));
                    }
                    arguments.push(above.1);
                }
                let next = lexer.next()?;
                if next.starts_line { next } else { end_of_line(&mut lexer, name, next)? }
            } else {
                read_arguments(&mut lexer, name, |argument, quoted| {
                    arguments.push(self.constants.intern(argument, quoted));
                })?
            };
            match last.1 {
                Some(predicate) => {
                    self.program.check_arity(predicate, arguments.len(), name.span())?;
                    self.list(predicate, &arguments, truth);
                }
                None if arguments.is_empty() => return Err(name.unexpected("an atom", HINT)),
                None => drop(undeclared.entry(name.text).or_insert(name.span())),
            }
        }
        Ok(undeclared
            .into_iter()
            .map(|(name, at)| self.program.unknown_predicate(name, at))
            .collect())
    }

    /// Reads one ground atom whose constants are all known.
    pub fn atom(&self, text: &str) -> Result<(Predicate, Vec<Const>), Mistake> {
        let mut lexer = Lexer::new(text);
        let name = lexer.next()?;
        check_name(name)?;
        let unknown = || self.program.unknown_predicate(name.text, name.span());
        let predicate = self.program.find(name.text).ok_or_else(unknown)?;
        let mut arguments = Vec::new();
        let after = read_arguments(&mut lexer, name, |argument, _| {
            arguments.push(self.constants.find(argument).ok_or_else(|| argument.to_owned()));
        })?;
        if after.kind != TokenKind::End {
            return Err(after.unexpected("one atom", HINT));
        }
        self.program.check_arity(predicate, arguments.len(), name.span())?;
        let types = &self.program.declaration(predicate).types;
        let stranger = |name: String, of_type: usize| {
            let of_type = &self.program.types[of_type].name;
            let hint = "name a constant from the model or the evidence";
            Mistake::new(0..text.len(), format!("`{name}` is not a known `{of_type}`"), hint)
        };
        let checked = arguments.into_iter().zip(types).map(|(argument, &of_type)| match argument {
            Ok(constant) if self.domain(of_type).contains(&constant) => Ok(constant),
            Ok(constant) => Err(stranger(self.constants.spell(constant), of_type)),
            Err(name) => Err(stranger(name, of_type)),
        });
        Ok((predicate, checked.collect::<Result<_, _>>()?))
    }

    /// The constants of a type: the model's, then those that the evidence implies.
    pub(in crate::mln) fn domain(&self, of_type: usize) -> Vec<Const> {
        let mut seen = vec![false; self.constants.len()];
        let mut domain = Vec::new();
        let mut note = |constant: &Const| {
            if !std::mem::replace(&mut seen[constant.0 as usize], true) {
                domain.push(*constant);
            }
        };
        self.program.types[of_type].constants.iter().for_each(&mut note);
        for (declared, listed) in self.program.declarations.iter().zip(&self.listed) {
            for column in (0..declared.types.len()).filter(|&at| declared.types[at] == of_type) {
                listed
                    .arguments
                    .iter()
                    .skip(column)
                    .step_by(declared.types.len())
                    .for_each(&mut note);
            }
        }
        domain
    }
}

fn check_name(name: Token) -> Result<(), Mistake> {
    if name.number().is_some() {
        let hint = "give the atom a weighted rule of its own in the model";
        Err(name.mistake("evidence with a probability is not supported", hint))
    } else if name.kind != TokenKind::Word {
        Err(name.unexpected("an atom", HINT))
    } else {
        Ok(())
    }
}

/// Reads the rest of an atom, and returns the token after it.
#[inline]
fn read_arguments<'a>(
    lexer: &mut Lexer<'a>,
    name: Token<'a>,
    mut argument: impl FnMut(&str, bool),
) -> Result<Token<'a>, Mistake> {
    let mut token = lexer.next()?;
    if token.is(b'(') {
        token = lexer.next()?;
        while !token.is(b')') {
            let constant = token.constant().ok_or_else(|| token.unexpected("a constant", HINT))?;
            argument(&constant, token.kind == TokenKind::Quoted);
            let after = lexer.next()?;
            token = match after.kind {
                TokenKind::Mark(b',') => lexer.next()?,
                TokenKind::Mark(b')') => after,
                TokenKind::Mark(b'(') => return Err(token.function()),
                _ if after.starts_line || after.kind == TokenKind::End => {
                    return Err(token.mistake("expected `)` after this", HINT));
                }
                _ => {
                    let hint = "put a constant with spaces or signs in double quotes";
                    return Err(
                        after.mistake(format!("expected `,` or `)`, found `{}`", after.text), hint)
                    );
                }
            };
        }
        token = lexer.next()?;
    }
    end_of_line(lexer, name, token)
}

/// The first token of the next line, given the one after an atom.
fn end_of_line<'a>(
    lexer: &mut Lexer<'a>,
    name: Token<'a>,
    mut token: Token<'a>,
) -> Result<Token<'a>, Mistake> {
    if token.is(b'.') {
        token = lexer.next()?;
    }
    match token.kind {
        _ if token.starts_line => Ok(token),
        TokenKind::End => Ok(token),
        TokenKind::Mark(b'=') if lexer.next()?.is(b'{') => {
            Err(name.mistake("a domain belongs in the model", "move this line to the .mln file"))
        }
        TokenKind::Mark(b'=') => Err(name.function()),
        _ => Err(token.unexpected("the end of the line", HINT)),
    }
}
