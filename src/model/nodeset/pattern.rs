//! One word of a node set, such as `r[1-2]n[01-40/2]`. Its size is known before it is expanded.

use std::fmt::Write;
use std::ops::Range;

use super::SyntaxFault;

/// A fault, and the bytes of the word that it is about.
pub type Flaw = (Range<usize>, SyntaxFault);

/// Longer runs of digits do not fit a `u64`, and are plain text.
pub const DIGIT_LIMIT: usize = 18;

const RANGE_HINT: &str = "write numbers and ranges, as in [1,3,08-12] or [0-8/2]";

/// Literal text and brackets, which stand for the product of the brackets' numbers.
pub struct NodePattern<'a> {
    /// Each bracket, with the text before it.
    axes: Vec<(&'a str, Vec<Run>)>,
    tail: &'a str,
}

#[derive(Clone, Copy)]
struct Run {
    first: u64,
    last: u64,
    step: u64,
    width: usize,
}

fn flaw<T>(span: Range<usize>, message: &str, hint: &str) -> Result<T, Flaw> {
    Err((span, SyntaxFault::new(message, hint)))
}

impl<'a> NodePattern<'a> {
    pub fn parse(word: &'a str) -> Result<Self, Flaw> {
        let (mut axes, mut at) = (Vec::new(), 0);
        loop {
            let open = word[at..].find('[').map_or(word.len(), |offset| at + offset);
            let text = literal(word, at..open)?;
            if open == word.len() {
                return Ok(Self { axes, tail: text });
            }
            if text.is_empty() && at > 0 {
                return flaw(
                    at - 1..at + 1,
                    "two brackets touch",
                    "join them, or put a letter between",
                );
            }
            let Some(close) = word[open..].find(']').map(|offset| open + offset) else {
                return flaw(open..open + 1, "this bracket is never closed", "add ]");
            };
            let (mut runs, mut start) = (Vec::new(), open + 1);
            for item in word[open + 1..close].split(',') {
                runs.push(Run::parse(item.trim()).map_err(|it| (start..start + item.len(), it))?);
                start += item.len() + 1;
            }
            axes.push((text, runs));
            at = close + 1;
        }
    }

    pub fn size(&self) -> u64 {
        let length = |runs: &[Run]| {
            runs.iter()
                .map(|run| (run.last - run.first) / run.step + 1)
                .fold(0, u64::saturating_add)
        };
        self.axes.iter().map(|(_, runs)| length(runs)).fold(1, u64::saturating_mul)
    }

    /// Check `size` first.
    pub fn words(&self) -> impl Iterator<Item = String> {
        let numbers = |run: &Run| {
            let width = run.width;
            (run.first..=run.last).step_by(run.step as usize).map(move |number| (number, width))
        };
        let axes: Vec<Vec<_>> =
            self.axes.iter().map(|(_, runs)| runs.iter().flat_map(numbers).collect()).collect();
        (0..self.size() as usize).map(move |mut index| {
            let mut word = String::new();
            for ((text, _), axis) in self.axes.iter().zip(&axes) {
                let (number, width) = axis[index % axis.len()];
                index /= axis.len();
                // Writing to a string cannot fail.
                let _ = write!(word, "{text}{number:0width$}");
            }
            word + self.tail
        })
    }
}

fn literal(word: &str, span: Range<usize>) -> Result<&str, Flaw> {
    let text = &word[span.clone()];
    let fits = |c: char| c.is_ascii_alphanumeric() || "._-:@+*?".contains(c);
    let Some((at, c)) = text.char_indices().find(|&(_, c)| !fits(c)) else { return Ok(text) };
    let span = span.start + at..span.start + at + c.len_utf8();
    match c {
        ']' => flaw(span, "this bracket was never opened", "add [ before the numbers"),
        '{' => flaw(span, "node sets have no braces", "write n[1-3] for n{1..3}"),
        _ => flaw(
            span,
            &format!("{c:?} cannot be part of a name"),
            "names hold letters, digits and . _ - : @; commas separate them",
        ),
    }
}

impl Run {
    fn parse(item: &str) -> Result<Self, SyntaxFault> {
        if item.contains(':') {
            return Err(SyntaxFault::new(
                "a colon in brackets",
                "write a range as [01-03], and an IPv6 address without brackets",
            ));
        }
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (from, to) = range.split_once('-').unwrap_or((range, range));
        let (from, to) = (from.trim(), to.trim());
        let (first, last, step) = (number(from)?, number(to)?, number(step.trim())?);
        let padded = |digits: &str| digits.len() > 1 && digits.starts_with('0');
        // As in Slurm, the first number sets the least width: 01-120 ends 99, 100.
        if padded(from) && to.len() < from.len() || padded(to) && to.len() != from.len() {
            let width = from.len().max(to.len());
            let hint = format!("write {first:0width$}-{last:0width$} or {first}-{last}");
            return Err(SyntaxFault::new("the ends of this range are padded differently", hint));
        }
        if first > last {
            return Err(SyntaxFault::new(
                "this range runs backwards",
                format!("write {to}-{from}"),
            ));
        }
        if step == 0 {
            return Err(SyntaxFault::new("a step of 0", "write a step of 1 or more"));
        }
        Ok(Self { first, last, step, width: from.len() })
    }
}

fn number(digits: &str) -> Result<u64, SyntaxFault> {
    if digits.is_empty() {
        return Err(SyntaxFault::new("a number is missing", RANGE_HINT));
    }
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(SyntaxFault::new("only numbers can stand in brackets", RANGE_HINT));
    }
    let number = digits.parse().ok().filter(|_| digits.len() <= DIGIT_LIMIT);
    number
        .ok_or_else(|| SyntaxFault::new(format!("a number has more than {DIGIT_LIMIT} digits"), ""))
}
