//! Tokens of models and evidence. Evidence runs to millions of lines, so nothing here allocates.

use std::borrow::Cow;
use std::ops::Range;

use crate::mln::Mistake;

/// The sorts of token that models and evidence share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A name or a number.
    Word,
    Quoted,
    Implies,
    Iff,
    NotEqual,
    Ellipsis,
    /// Any other single character.
    Mark(u8),
    End,
}

/// A slice of the source, with its offset for messages.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub start: usize,
    pub starts_line: bool,
}

impl<'a> Token<'a> {
    pub fn span(&self) -> Range<usize> {
        self.start..self.end()
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is(&self, mark: u8) -> bool {
        self.kind == TokenKind::Mark(mark)
    }

    pub fn number(&self) -> Option<f64> {
        let digits = self.text.trim_start_matches(['+', '-', '.']);
        digits.starts_with(|c: char| c.is_ascii_digit()).then(|| self.text.parse().ok())?
    }

    /// The constant that it names, if it can name one.
    #[inline]
    pub fn constant(&self) -> Option<Cow<'a, str>> {
        match self.kind {
            TokenKind::Word => Some(self.text.into()),
            TokenKind::Quoted => Some(unescape(&self.text[1..self.text.len() - 1])),
            _ => None,
        }
    }

    pub fn mistake(&self, message: impl Into<String>, hint: impl Into<String>) -> Mistake {
        Mistake::new(self.span(), message, hint)
    }

    /// Says what was wanted instead, or else which other dialect this comes from.
    pub fn unexpected(&self, wanted: &str, hint: &str) -> Mistake {
        let (what, hint) = match self.kind {
            TokenKind::End => {
                return self.mistake(format!("expected {wanted}, but the file ends"), hint);
            }
            TokenKind::Mark(b'#') => (
                "directives such as `#include`, and `#` comments, are",
                "put the whole model in one file; comments start with `//`",
            ),
            TokenKind::Mark(b'<' | b'>') => (
                "numeric comparisons are",
                "state the order as evidence, as in `Less(1, 2)`; the arrows are `=>` and `<=>`",
            ),
            TokenKind::Mark(b'+' | b'-' | b'/' | b'%') => {
                ("arithmetic and `->` are", "state results as evidence; implication is `=>`")
            }
            TokenKind::Mark(b'&' | b'|' | b'~') => {
                ("the operators `&`, `|` and `~` are", "write `^` for and, `v` for or, `!` for not")
            }
            TokenKind::Mark(b':') => {
                ("ProbLog, PSL and Datalog rules are", "write `1.5 Body(x) => Head(x)`")
            }
            TokenKind::Mark(b'[' | b'@' | b'$') => (
                "Tuffy's and pracmln's conditions and annotations are",
                "write conditions in the formula, as in `x != y ^ ...`",
            ),
            _ => {
                let found: String = self.text.chars().take(40).collect();
                return self.mistake(format!("expected {wanted}, found `{found}`"), hint);
            }
        };
        self.mistake(format!("{what} not supported"), hint)
    }

    pub fn function(&self) -> Mistake {
        self.mistake(
            "functions are not supported",
            "use a predicate whose last argument is the result, as in `MotherOf(person, person!)`",
        )
    }
}

fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let pieces: Vec<_> = text.split("\\\\").map(|piece| piece.replace("\\\"", "\"")).collect();
    pieces.join("\\").into()
}

pub fn is_variable(word: &str) -> bool {
    word.starts_with(|c: char| c.is_lowercase() || c == '_')
}

pub fn is_one_word(text: &str) -> bool {
    Lexer::new(text).next().is_ok_and(|token| token.kind == TokenKind::Word && token.text == text)
}

const IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 128 {
        table[byte] = (byte as u8).is_ascii_alphanumeric() || byte as u8 == b'_';
        byte += 1;
    }
    table
};

/// Hands out tokens, and skips space and comments.
#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    #[inline]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    fn character(&self, at: usize) -> char {
        self.text[at..].chars().next().unwrap_or('\0')
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Token<'a>, Mistake> {
        let mut starts_line = self.at == 0;
        loop {
            let start = self.at;
            let (kind, end) = match self.byte(start) {
                byte if IN_WORD[byte as usize] => (TokenKind::Word, self.word_end(start)),
                byte @ (b'(' | b')' | b',') => (TokenKind::Mark(byte), start + 1),
                byte @ (b' ' | b'\t' | b'\n' | b'\r') => {
                    starts_line |= byte == b'\n' || byte == b'\r';
                    self.at += 1;
                    continue;
                }
                _ => match self.rare()? {
                    (Some(kind), end) => (kind, end),
                    (None, end) => {
                        let skipped = &self.text[start..end];
                        starts_line |= skipped.starts_with('/') && skipped.contains('\n');
                        self.at = end;
                        continue;
                    }
                },
            };
            self.at = end;
            return Ok(Token { kind, text: &self.text[start..end], start, starts_line });
        }
    }

    /// Reads `(A, B)` in one go if it comes next and holds only simple words, as most evidence does.
    #[inline]
    pub fn plain_arguments(&mut self, words: &mut Vec<&'a str>) -> bool {
        let mut at = self.at;
        words.clear();
        while self.byte(at) == if words.is_empty() { b'(' } else { b',' } {
            let start = at + 1 + usize::from(self.byte(at + 1) == b' ');
            at = start;
            while IN_WORD[self.byte(at) as usize] {
                at += 1;
            }
            if at == start {
                break;
            }
            words.push(&self.text[start..at]);
            if self.byte(at) == b')' {
                self.at = at + 1;
                return true;
            }
        }
        false
    }

    #[inline]
    fn word_end(&self, mut at: usize) -> usize {
        loop {
            at += match self.byte(at) {
                byte if IN_WORD[byte as usize] => 1,
                b'\'' => 1,
                b'-' if IN_WORD[self.byte(at + 1) as usize] => 1,
                b'.' if self.byte(at + 1).is_ascii_digit() => 1,
                b'+' if self.in_exponent(at) => 1,
                128.. if self.character(at).is_alphanumeric() => self.character(at).len_utf8(),
                _ => return at,
            };
        }
    }

    fn in_exponent(&self, at: usize) -> bool {
        matches!(self.text.as_bytes()[..at], [.., b'0'..=b'9', b'e' | b'E'])
    }

    /// The kind and end of what comes next; no kind for a comment or a space.
    fn rare(&self) -> Result<(Option<TokenKind>, usize), Mistake> {
        let (start, rest) = (self.at, &self.text[self.at..]);
        let first = self.character(start);
        let (kind, length) = match rest.as_bytes() {
            [] => (Some(TokenKind::End), 0),
            [b'/', b'/', ..] => (None, rest.find(['\n', '\r']).unwrap_or(rest.len())),
            [b'/', b'*', ..] => match rest[2..].find("*/") {
                Some(length) => (None, length + 4),
                None => {
                    let span = start..start + 2;
                    return Err(Mistake::new(span, "this comment never ends", "end it with `*/`"));
                }
            },
            [b'\\', b'\r', b'\n', ..] => (None, 3),
            [b'\\', b'\n', ..] => (None, 2),
            [b'"', ..] => (Some(TokenKind::Quoted), self.quoted_end()? - start),
            [b'<', b'=', b'>', ..] => (Some(TokenKind::Iff), 3),
            [b'=', b'>', ..] => (Some(TokenKind::Implies), 2),
            [b'!', b'=', ..] => (Some(TokenKind::NotEqual), 2),
            [b'.', b'.', b'.', ..] => (Some(TokenKind::Ellipsis), 3),
            [b'+' | b'-' | b'.', b'0'..=b'9', ..] | [b'+' | b'-', b'.', b'0'..=b'9', ..] => {
                (Some(TokenKind::Word), self.word_end(start + 1) - start)
            }
            _ if first.is_whitespace() || first == '\u{feff}' => (None, first.len_utf8()),
            _ if first.is_alphanumeric() => (Some(TokenKind::Word), self.word_end(start) - start),
            [byte, ..] => (Some(TokenKind::Mark(*byte)), first.len_utf8()),
        };
        Ok((kind, start + length))
    }

    fn quoted_end(&self) -> Result<usize, Mistake> {
        let mut at = self.at + 1;
        loop {
            at += match self.text.as_bytes()[at..] {
                [b'"', ..] => return Ok(at + 1),
                [b'\\', b'"' | b'\\', ..] => 2,
                [] | [b'\n', ..] => {
                    let hint = "close it with `\"` on the same line";
                    return Err(Mistake::new(self.at..at, "this quoted constant never ends", hint));
                }
                _ => 1,
            };
        }
    }
}
