//! One formula. From tightest to loosest: `!`, `^`, `v`, `=>`, `<=>`, then the quantifiers.

use std::ops::Range;

use super::lexer::{Token, TokenKind, is_variable};
use super::parser::Parser;
use super::{Atom, Formula, RuleVariable, Term};
use crate::mln::Mistake;

const DEEPEST: usize = 64;
const MOST_VARIABLES: usize = 64;

/// A formula, with what is needed to write it back with its `+` and `*` expanded.
pub struct ParsedFormula {
    pub formula: Formula,
    pub variables: Vec<RuleVariable>,
    pub text: String,
    pub mentions: Vec<(Range<usize>, usize)>,
    pub stars: usize,
}

struct Named<'a> {
    first: Token<'a>,
    of_type: Option<usize>,
    free: bool,
    each: bool,
    in_scope: bool,
}

/// Reads one formula by recursive descent, and numbers its variables.
pub struct FormulaParser<'p, 'a> {
    parser: &'p mut Parser<'a>,
    variables: Vec<Named<'a>>,
    /// Token numbers, with the variable that each names.
    mentions: Vec<(usize, usize)>,
    /// Token numbers, with whether each negates this time.
    stars: Vec<(usize, bool)>,
    signs: u64,
    compared: Vec<(usize, usize)>,
    depth: usize,
}

/// Whether a quantifier is universal.
pub fn quantifier(token: Token) -> Option<bool> {
    let is = |word: &str| token.text.eq_ignore_ascii_case(word);
    if is("forall") { Some(true) } else { (is("exist") || is("exists")).then_some(false) }
}

fn not(formula: Formula) -> Formula {
    match formula {
        Formula::Not(inner) => *inner,
        other => Formula::Not(Box::new(other)),
    }
}

impl<'p, 'a> FormulaParser<'p, 'a> {
    /// Bit n of `signs` negates the nth atom marked `*`.
    pub fn read(parser: &'p mut Parser<'a>, signs: u64) -> Result<ParsedFormula, Mistake> {
        let (variables, mentions, stars, compared) = Default::default();
        let mut this = Self { parser, variables, mentions, stars, signs, compared, depth: 0 };
        // A FORALL around everything says only what free variables say already.
        while this.at_quantifier() == Some(true) {
            this.quantified(true)?;
        }
        this.mentions.clear();
        let start = this.parser.at;
        let formula = this.equivalence()?;
        let (text, mentions) = this.text(start);
        Ok(ParsedFormula {
            formula,
            variables: this.typed()?,
            text,
            mentions,
            stars: this.stars.len(),
        })
    }

    fn text(&self, start: usize) -> (String, Vec<(Range<usize>, usize)>) {
        let (mut text, mut mentions) = (String::new(), Vec::new());
        let mut named = self.mentions.iter().peekable();
        let tokens = &self.parser.tokens;
        for at in start..self.parser.at {
            if at > start && tokens[at - 1].end() < tokens[at].start {
                text.push(' ');
            }
            let from = text.len() - usize::from(text.ends_with('+'));
            text += match self.stars.iter().find(|(star, _)| *star == at) {
                Some((_, true)) => "!",
                Some((_, false)) => "",
                None => tokens[at].text,
            };
            if let Some((_, variable)) = named.next_if(|(token, _)| *token == at) {
                mentions.push((from..text.len(), *variable));
            }
        }
        (text, mentions)
    }

    /// A variable that is only compared takes the type of the other side.
    fn typed(&mut self) -> Result<Vec<RuleVariable>, Mistake> {
        for _ in 0..self.variables.len() {
            for &(left, right) in &self.compared {
                let known = self.variables[left].of_type.or(self.variables[right].of_type);
                for side in [left, right] {
                    self.variables[side].of_type = self.variables[side].of_type.or(known);
                }
            }
        }
        let typed = self.variables.iter().map(|&Named { first, of_type, free, each, .. }| {
            let of_type = of_type.ok_or_else(|| {
                first.mistake(
                    format!("variable `{}` is in no atom, so it has no type", first.text),
                    "a constant starts with a capital or a digit, or is in quotes",
                )
            })?;
            Ok(RuleVariable { of_type, free, each, fixed: None })
        });
        typed.collect()
    }

    fn deeper(&mut self) -> Result<(), Mistake> {
        self.depth += 1;
        if self.depth <= DEEPEST {
            return Ok(());
        }
        let message = format!("a formula may nest {DEEPEST} deep");
        Err(self.parser.peek(0).mistake(message, "split it into several rules"))
    }

    /// Both arrows group from the left, as in Alchemy.
    fn arrows(
        &mut self,
        arrow: TokenKind,
        side: fn(&mut Self) -> Result<Formula, Mistake>,
        join: fn(Formula, Formula) -> Formula,
    ) -> Result<Formula, Mistake> {
        let depth = self.depth;
        let mut formula = side(self)?;
        while self.parser.eat(arrow) {
            self.deeper()?;
            formula = join(formula, side(self)?);
        }
        self.depth = depth;
        Ok(formula)
    }

    fn equivalence(&mut self) -> Result<Formula, Mistake> {
        self.arrows(TokenKind::Iff, Self::implication, |a, b| Formula::Iff(Box::new([a, b])))
    }

    fn implication(&mut self) -> Result<Formula, Mistake> {
        self.arrows(TokenKind::Implies, Self::disjunction, |a, b| Formula::Or(vec![not(a), b]))
    }

    fn disjunction(&mut self) -> Result<Formula, Mistake> {
        let mut parts = vec![self.conjunction()?];
        while self.parser.peek(0).text == "v" && !self.parser.peek(1).is(b'=') {
            self.parser.take();
            parts.push(self.conjunction()?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Formula::Or(parts) })
    }

    fn conjunction(&mut self) -> Result<Formula, Mistake> {
        let mut parts = vec![self.operand()?];
        while self.parser.eat(TokenKind::Mark(b'^')) {
            parts.push(self.operand()?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Formula::And(parts) })
    }

    fn operand(&mut self) -> Result<Formula, Mistake> {
        self.deeper()?;
        let (first, second) = (self.parser.peek(0), self.parser.peek(1));
        let formula = if self.parser.eat(TokenKind::Mark(b'!')) {
            not(self.operand()?)
        } else if self.parser.eat(TokenKind::Mark(b'*')) {
            let negated = self.signs >> self.stars.len().min(63) & 1 == 1;
            self.stars.push((self.parser.at - 1, negated));
            if negated { not(self.operand()?) } else { self.operand()? }
        } else if self.parser.eat(TokenKind::Mark(b'(')) {
            let inner = self.equivalence()?;
            self.parser.expect(b')', "`)`", "a parenthesis is still open")?;
            inner
        } else if let Some(universal) = self.at_quantifier() {
            let bound = self.quantified(false)?;
            let body = self.equivalence()?;
            bound.iter().for_each(|&variable| self.variables[variable].in_scope = false);
            match universal {
                true => not(Formula::Exists(bound, Box::new(not(body)))),
                false => Formula::Exists(bound, Box::new(body)),
            }
        } else if second.is(b'=') || second.kind == TokenKind::NotEqual {
            self.comparison()?
        } else if first.kind == TokenKind::Word && first.number().is_none() {
            self.atom()?
        } else if self.parser.at > 0
            && (first.starts_line || first.kind == TokenKind::End)
            && !first.is(b'#')
        {
            let last = self.parser.tokens[self.parser.at - 1];
            return Err(match last.is(b')') || last.is(b'.') || last.is(b'}') {
                true => first.unexpected("an atom", "a rule looks like `1.5 Hot(n) => Slow(n)`"),
                false => last.mistake("the formula stops short", "an atom must follow this"),
            });
        } else {
            return Err(first.unexpected("an atom", "a rule looks like `1.5 Hot(n) => Slow(n)`"));
        };
        self.depth -= 1;
        Ok(formula)
    }

    fn at_quantifier(&self) -> Option<bool> {
        quantifier(self.parser.peek(0)).filter(|_| self.parser.peek(1).kind == TokenKind::Word)
    }

    /// Reads a quantifier and brings its variables into scope.
    fn quantified(&mut self, free: bool) -> Result<Vec<usize>, Mistake> {
        self.parser.take();
        let mut bound = Vec::new();
        while bound.is_empty() || self.parser.eat(TokenKind::Mark(b',')) {
            let name = self.parser.take();
            if !is_variable(name.text) {
                return Err(name.unexpected("a variable", "write `EXIST a, b Peer(a, b)`"));
            }
            bound.push(self.introduce(name, free)?);
        }
        Ok(bound)
    }

    fn introduce(&mut self, first: Token<'a>, free: bool) -> Result<usize, Mistake> {
        if self.variables.len() == MOST_VARIABLES {
            let message = format!("a formula may have {MOST_VARIABLES} variables");
            return Err(first.mistake(message, "split it into several rules"));
        }
        self.variables.push(Named { first, of_type: None, free, each: false, in_scope: true });
        Ok(self.variables.len() - 1)
    }

    fn comparison(&mut self) -> Result<Formula, Mistake> {
        let left = self.term(None)?;
        let equal = self.parser.take().is(b'=');
        let right = self.term(None)?;
        self.compared.extend(left.variable().zip(right.variable()));
        Ok(if equal { Formula::Equal(left, right) } else { not(Formula::Equal(left, right)) })
    }

    fn atom(&mut self) -> Result<Formula, Mistake> {
        const HINT: &str = "an atom looks like `Reads(n, Mtu)`";
        let name = self.parser.take();
        let next = self.parser.peek(0);
        let Some(predicate) = self.parser.program.find(name.text) else {
            return Err(match next.kind {
                TokenKind::Mark(b'<' | b'>' | b'+' | b'-' | b':') => next.unexpected("`(`", HINT),
                _ => self.parser.program.unknown_predicate(name.text, name.span()),
            });
        };
        let types = self.parser.program.declaration(predicate).types.clone();
        let mut terms = Vec::new();
        if !next.starts_line && self.parser.eat(TokenKind::Mark(b'(')) {
            while !self.parser.eat(TokenKind::Mark(b')')) {
                if !terms.is_empty() {
                    let hint = match self.parser.peek(0).is(b'!') {
                        true => "`!` after an argument belongs in the predicate's one declaration",
                        false => HINT,
                    };
                    self.parser.expect(b',', "`,` or `)`", hint)?;
                }
                terms.push(self.term(types.get(terms.len()).copied())?);
            }
        }
        let span = name.start..self.parser.tokens[self.parser.at - 1].end();
        self.parser.program.check_arity(predicate, terms.len(), span)?;
        Ok(Formula::Atom(Atom { predicate, terms }))
    }

    fn term(&mut self, of_type: Option<usize>) -> Result<Term, Mistake> {
        let each = self.parser.eat(TokenKind::Mark(b'+'));
        let token = self.parser.take();
        if self.parser.peek(0).is(b'(') && !self.parser.peek(0).starts_line {
            return Err(token.function());
        }
        if !is_variable(token.text) {
            let constant = self.parser.constant(token)?;
            if each {
                return Err(token.mistake("`+` marks a variable, not a constant", "drop the `+`"));
            }
            if let Some(of_type) = of_type {
                self.parser.program.types[of_type].constants.push(constant);
            }
            return Ok(Term::Constant(constant));
        }
        let known = self.variables.iter().rposition(|v| v.in_scope && v.first.text == token.text);
        let variable = known.map_or_else(|| self.introduce(token, true), Ok)?;
        self.mentions.push((self.parser.at - 1, variable));
        let named = &mut self.variables[variable];
        if each && !named.free {
            return Err(token.mistake("a quantified variable cannot take `+`", "drop the `+`"));
        }
        named.each |= each;
        if let Some((was, is)) = named.of_type.zip(of_type).filter(|(was, is)| was != is) {
            let [was, is] = [was, is].map(|of_type| &self.parser.program.types[of_type].name);
            return Err(token.mistake(
                format!("`{}` is of type `{is}` here, but `{was}` earlier", token.text),
                "use another variable, or check the order of the arguments",
            ));
        }
        named.of_type = named.of_type.or(of_type);
        Ok(Term::Variable(variable))
    }
}
