//! The statements of a model: domains, declarations and rules.
//!
//! A line break ends a statement only where it could end, so a formula may be broken before or
//! after any operator.

use super::formula::FormulaParser;
use super::lexer::{Lexer, Token, TokenKind};
use super::{Const, Constants, Predicate, PredicateDeclaration, Program, Rule, Type, Weight};
use crate::mln::Mistake;
use crate::mln::room::{self, Growth};

const MOST_IN_RANGES: usize = 5_000_000;
const MOST_STARS: usize = 10;
const MOST_ARGUMENTS: usize = 32;
/// Sums of millions of such weights still leave room for the small ones beside them.
const LARGEST_WEIGHT: f64 = 1e9;

/// Builds a program from tokens, within a limit on its memory.
pub struct Parser<'a> {
    pub program: Program,
    source: &'a str,
    /// The last one is `End`.
    pub tokens: Vec<Token<'a>>,
    pub at: usize,
    /// An offset and its line, so that lines are counted once.
    counted: (usize, usize),
    /// Constants that ranges have named.
    in_ranges: usize,
    /// About the memory that the program holds.
    bytes: usize,
    growth: Growth,
}

pub fn parse(name: &str, source: &str) -> Result<Program, Mistake> {
    let mut lexer = Lexer::new(source);
    let (mut tokens, mut growth) = (vec![lexer.next()?], Growth::default());
    while tokens[tokens.len() - 1].kind != TokenKind::End {
        let token = lexer.next()?;
        if !growth.fits(size_of_val(&*tokens)) {
            return Err(room::lacking(token.span(), "read the model past here"));
        }
        tokens.push(token);
    }
    let program = Program {
        rules: Vec::new(),
        name: name.to_owned(),
        source: source.to_owned(),
        declarations: Vec::new(),
        by_name: Default::default(),
        types: Vec::new(),
        constants: Default::default(),
    };
    let (at, in_ranges, bytes, growth) = Default::default();
    let mut parser =
        Parser { program, source, tokens, at, counted: (0, 1), in_ranges, bytes, growth };
    while parser.peek(0).kind != TokenKind::End {
        parser.statement()?;
    }
    Ok(parser.program)
}

impl<'a> Parser<'a> {
    pub fn peek(&self, ahead: usize) -> Token<'a> {
        self.tokens[(self.at + ahead).min(self.tokens.len() - 1)]
    }

    pub fn take(&mut self) -> Token<'a> {
        let token = self.peek(0);
        self.at += usize::from(token.kind != TokenKind::End);
        token
    }

    pub fn eat(&mut self, kind: TokenKind) -> bool {
        let found = self.peek(0).kind == kind;
        self.at += usize::from(found);
        found
    }

    /// A missing mark belongs at the end of its own line, not at the start of the next.
    pub fn expect(&mut self, mark: u8, wanted: &str, hint: &str) -> Result<(), Mistake> {
        let found = self.peek(0);
        if self.eat(TokenKind::Mark(mark)) {
            Ok(())
        } else if found.starts_line || found.kind == TokenKind::End {
            Err(self.tokens[self.at - 1].mistake(format!("expected {wanted} after this"), hint))
        } else {
            Err(found.unexpected(wanted, hint))
        }
    }

    fn grow(&mut self, bytes: usize, at: Token) -> Result<(), Mistake> {
        self.bytes += bytes;
        let lacking = || room::lacking(at.span(), "read the model past here");
        self.growth.fits(self.bytes).then_some(()).ok_or_else(lacking)
    }

    fn ends_line(&self, ahead: usize) -> bool {
        self.peek(ahead).starts_line || self.peek(ahead).kind == TokenKind::End
    }

    fn statement(&mut self) -> Result<(), Mistake> {
        let (first, second) = (self.peek(0), self.peek(1));
        let is_name = |token: Token| token.kind == TokenKind::Word && token.number().is_none();
        if is_name(first) && second.is(b'=') && self.peek(2).is(b'{') {
            self.domain()?;
        } else if self.at_declaration() {
            self.declaration()?;
        } else if is_name(first)
            && is_name(second)
            && !second.starts_line
            && self.peek(2).is(b'(')
            && super::formula::quantifier(first).is_none()
            && self.program.find(first.text).is_none()
        {
            return Err(match self.program.find(second.text) {
                Some(_) => {
                    first.unexpected("a weight", "a hard rule has none, and ends in a period")
                }
                None => second.function(),
            });
        } else {
            self.rule()?;
        }
        match self.peek(0) {
            _ if self.ends_line(0) => Ok(()),
            comma if comma.is(b',') => {
                Err(comma
                    .mistake("Tuffy's comma between atoms is not supported", "write `^` for and"))
            }
            other => Err(other.unexpected(
                "an operator or the end of the line",
                "the operators are `!`, `^`, `v`, `=>` and `<=>`",
            )),
        }
    }

    fn type_named(&mut self, name: &str) -> usize {
        let types = &mut self.program.types;
        types.iter().position(|known| known.name == name).unwrap_or_else(|| {
            types.push(Type { name: name.to_owned(), constants: Vec::new() });
            types.len() - 1
        })
    }

    pub fn constant(&mut self, token: Token) -> Result<Const, Mistake> {
        self.grow(Constants::BYTES, token)?;
        let name = token.constant().ok_or_else(|| {
            token.unexpected("a constant", "constants look like `Node1`, `42` or `\"any text\"`")
        })?;
        Ok(self.program.constants.intern(&name, token.kind == TokenKind::Quoted))
    }

    fn domain(&mut self) -> Result<(), Mistake> {
        let of_type = self.type_named(self.peek(0).text);
        self.at += 3;
        while !self.eat(TokenKind::Mark(b'}')) {
            let token = self.take();
            let constants = match token.kind {
                TokenKind::Ellipsis => self.range(token)?,
                _ => vec![self.constant(token)?],
            };
            self.program.types[of_type].constants.extend(constants);
            if !self.peek(0).is(b'}') {
                self.expect(b',', "`,` or `}`", "a domain looks like `node = {N1, N2}`")?;
            }
        }
        Ok(())
    }

    /// The integers that an ellipsis stands for.
    fn range(&mut self, dots: Token) -> Result<Vec<Const>, Mistake> {
        let ends = [self.tokens[self.at - 3], self.peek(1)].map(|end| end.text.parse::<i64>());
        let (low, high) = match ends {
            [Ok(low), Ok(high)] if low <= high => (low, high),
            _ => {
                return Err(dots
                    .mistake("a range rises from one integer to another", "as in `{1, ..., 20}`"));
            }
        };
        let count = high.abs_diff(low).min(MOST_IN_RANGES as u64) as usize;
        self.in_ranges += count + 1;
        if self.in_ranges > MOST_IN_RANGES {
            return Err(dots.mistake(
                format!("ranges may hold {MOST_IN_RANGES} constants in all"),
                "narrow it, or let the evidence imply the domain",
            ));
        }
        // The evidence gets a copy of them.
        if !room::has(self.in_ranges * Constants::BYTES * 7 / 4) {
            return Err(room::lacking(dots.span(), "hold this range"));
        }
        Ok((low..high).map(|n| self.program.constants.intern(&n.to_string(), false)).collect())
    }

    /// An unknown name with its arguments, and no more of a formula after it.
    fn at_declaration(&self) -> bool {
        let star = usize::from(self.peek(0).is(b'*'));
        let name = self.peek(star);
        if name.kind != TokenKind::Word
            || name.number().is_some()
            || !self.peek(star + 1).is(b'(')
            || self.program.find(name.text).is_some()
        {
            return false;
        }
        let mut last = star + 2;
        while !self.peek(last).is(b')') && self.peek(last).kind != TokenKind::End {
            last += 1;
        }
        self.ends_line(last + 1)
    }

    fn declaration(&mut self) -> Result<(), Mistake> {
        const HINT: &str = "a declaration names types, as in `Reads(node, value!)`";
        let closed = self.eat(TokenKind::Mark(b'*'));
        let name = self.take();
        self.at += 1;
        let (mut types, mut exclusive) = (Vec::new(), Vec::new());
        while !self.eat(TokenKind::Mark(b')')) {
            if !types.is_empty() {
                self.expect(b',', "`,` or `)`", HINT)?;
            }
            let of_type = self.take();
            if of_type.kind != TokenKind::Word {
                return Err(of_type.unexpected("a type", HINT));
            }
            if types.len() == MOST_ARGUMENTS {
                let message = format!("a predicate may have {MOST_ARGUMENTS} arguments");
                return Err(of_type.mistake(message, "split it into several"));
            }
            types.push(self.type_named(of_type.text));
            exclusive.push(self.eat(TokenKind::Mark(b'!')));
        }
        let (span, name) = (name.start..self.tokens[self.at - 1].end(), name.text.to_owned());
        let predicate = Predicate(self.program.declarations.len() as u32);
        self.program.by_name.insert(name.clone(), predicate);
        self.program.declarations.push(PredicateDeclaration {
            name,
            types,
            exclusive,
            closed,
            span,
        });
        Ok(())
    }

    /// The end of a weight that is written as arithmetic, as pracmln allows: `log(0.2/0.8)` or `1/2`.
    fn computed_weight(&self) -> Option<Token<'a>> {
        let is_number = |ahead| self.peek(ahead).number().is_some();
        let is_sign = |ahead| b"+-*/".iter().any(|&sign| self.peek(ahead).is(sign));
        if is_number(0) {
            return (is_sign(1) && is_number(2)).then(|| self.peek(2));
        }
        let name = usize::from(self.peek(0).is(b'-'));
        let word = self.peek(name);
        let is_function = word.kind == TokenKind::Word && self.program.find(word.text).is_none();
        let open = name + usize::from(is_function);
        if !self.peek(open).is(b'(') || !is_number(open + 1) || !is_function && !is_sign(open + 2) {
            return None;
        }
        let mut depth = 0;
        let close = (open..).take_while(|&at| at == 0 || !self.ends_line(at)).find(|&at| {
            depth += i64::from(self.peek(at).is(b'(')) - i64::from(self.peek(at).is(b')'));
            depth == 0
        })?;
        // After an atom of a misspelt predicate comes an operator, not another operand.
        let next = self.peek(close + 1);
        let operand =
            next.kind == TokenKind::Word && next.text != "v" || next.is(b'!') || next.is(b'(');
        (operand || is_sign(close + 1)).then(|| self.peek(close))
    }

    fn weight(&mut self) -> Result<Option<f64>, Mistake> {
        if let Some(last) = self.computed_weight() {
            return Err(Mistake::new(
                self.peek(0).start..last.end(),
                "a weight that is computed, as in pracmln, is not supported",
                "write the number that it comes to, such as -1.386 for log(0.2/0.8)",
            ));
        }
        let token = self.peek(0);
        let compared = self.peek(1).is(b'=') || self.peek(1).kind == TokenKind::NotEqual;
        let Some(weight) = token.number().filter(|_| !compared) else { return Ok(None) };
        if weight.abs() > LARGEST_WEIGHT {
            return Err(token.mistake(
                format!("a weight may be at most {LARGEST_WEIGHT:e} either way"),
                "for a rule that always holds, drop the weight and end it with a period",
            ));
        }
        self.at += 1;
        if self.peek(0).is(b',') {
            return Err(self.peek(0).mistake("a weight has a decimal point", "write `1.5`"));
        }
        self.at += usize::from(self.peek(0).is(b'.') && self.peek(0).start == token.end());
        Ok(Some(weight))
    }

    fn rule(&mut self) -> Result<(), Mistake> {
        let first = self.peek(0);
        let before = self.at.checked_sub(1).map_or(0, |at| self.tokens[at].end());
        let comment = comment_above(&self.source[before..first.start], before == 0);
        let line = self.counted.1 + self.source[self.counted.0..first.start].matches('\n').count();
        self.counted = (first.start, line);
        let written = self.weight()?;
        let start = self.at;
        // Each `*` stands for both signs, so the formula is read once for each choice of them.
        for signs in 0.. {
            self.at = start;
            let read = FormulaParser::read(self, signs)?;
            if read.stars > MOST_STARS {
                let message = format!("a formula may have {MOST_STARS} `*` marks");
                return Err(first.mistake(message, "each one doubles it; write out those you need"));
            }
            let weight = match (written, self.eat(TokenKind::Mark(b'.'))) {
                (Some(_), true) => {
                    return Err(self.tokens[self.at - 1].mistake(
                        "a rule has a weight or a period, not both",
                        "drop the period for a soft rule, or the weight for a hard one",
                    ));
                }
                (Some(weight), false) => Weight::Soft(weight),
                (None, true) => Weight::Hard,
                (None, false) => Weight::Missing,
            };
            self.grow(size_of::<Rule>() + 40 * (self.at - start) + 2 * read.text.len(), first)?;
            self.program.rules.push(Rule {
                weight,
                line,
                text: read.text,
                comment: comment.clone(),
                span: first.start..self.tokens[self.at - 1].end(),
                formula: read.formula,
                variables: read.variables,
                mentions: read.mentions,
            });
            if signs + 1 == 1 << read.stars {
                break;
            }
        }
        Ok(())
    }
}

/// `gap` is all that lies between two statements. Its first line belongs to the earlier one.
fn comment_above(gap: &str, starts_file: bool) -> Option<String> {
    let lines: Vec<_> = gap.split('\n').skip(usize::from(!starts_file)).collect();
    let above = lines.iter().rev().skip(1).map_while(|line| line.trim().strip_prefix("//"));
    let mut words: Vec<_> = above.map(str::trim).collect();
    words.reverse();
    Some(words.join(" ").trim().to_owned()).filter(|comment| !comment.is_empty())
}
