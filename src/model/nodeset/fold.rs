//! From names to a short expression for exactly those names.
//!
//! Names that differ only in their numbers are points of one grid. Each starts as a block of its
//! own, and blocks that agree on all axes but one are merged, so no name is ever invented.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::pattern::DIGIT_LIMIT;
use crate::model::NodeName;
use crate::model::name::natural_order;

/// Padding is part of a name: 9 and 09 are different numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Number {
    width: usize,
    value: u64,
}

/// The numbers along each axis, in order.
type Block = Vec<SmallVec<[Number; 1]>>;

/// A short expression for exactly these names.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a NodeName>) -> String {
    fold_axes(names, false)
}

/// As `fold`, with brackets only at the end of a name: the form that Slurm takes everywhere.
pub fn fold_last_axis<'a>(names: impl IntoIterator<Item = &'a NodeName>) -> String {
    fold_axes(names, true)
}

fn fold_axes<'a>(names: impl IntoIterator<Item = &'a NodeName>, last_only: bool) -> String {
    let mut grids = FxHashMap::<Vec<&str>, Vec<Block>>::default();
    for name in names {
        let (texts, point) = split(name, last_only);
        grids.entry(texts).or_default().push(point);
    }
    let mut words = Vec::new();
    for (texts, mut blocks) in grids {
        blocks.dedup_by(|a, _| a.is_empty());
        for axis in (0..texts.len() - 1).rev() {
            blocks = merge(blocks, axis);
        }
        words
            .extend(blocks.iter().map(|block| (write(&texts, block, 1), write(&texts, block, !0))));
    }
    words.sort_unstable_by(|a, b| natural_order(&a.0, &b.0));
    words.into_iter().map(|(_, word)| word).collect::<Vec<_>>().join(",")
}

/// The numbers of a name, and the texts around them, of which there is one more.
fn split(name: &str, last_only: bool) -> (Vec<&str>, Block) {
    let (mut texts, mut point) = (Vec::new(), Block::new());
    let (mut text_start, mut start) = (0, 0);
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let end = start + run.len();
        let folds = run.len() <= DIGIT_LIMIT && (!last_only || end == name.len());
        if let Some(value) = name[start..end].parse().ok().filter(|_| folds) {
            texts.push(&name[text_start..start]);
            point.push(smallvec![Number { width: run.len(), value }]);
            text_start = end;
        }
        start = end;
    }
    texts.push(&name[text_start..]);
    (texts, point)
}

fn merge(blocks: Vec<Block>, axis: usize) -> Vec<Block> {
    let mut merged = FxHashMap::<Block, Vec<Number>>::default();
    for mut block in blocks {
        let numbers = std::mem::take(&mut block[axis]);
        merged.entry(block).or_default().extend(numbers);
    }
    let join = |(mut block, mut numbers): (Block, Vec<Number>)| {
        numbers.sort_unstable();
        numbers.dedup();
        block[axis] = numbers.into();
        block
    };
    merged.into_iter().map(join).collect()
}

/// A block with up to `most` numbers of each axis: 1 gives its first name.
fn write(texts: &[&str], block: &Block, most: usize) -> String {
    let mut word = texts[0].to_owned();
    for (numbers, text) in block.iter().zip(&texts[1..]) {
        // Writing to a string cannot fail.
        let _ = write!(word, "{}{text}", Axis(&numbers[..numbers.len().min(most)]));
    }
    word
}

impl Number {
    fn is_padded(self) -> bool {
        self.width > self.value.checked_ilog10().unwrap_or(0) as usize + 1
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:01$}", self.value, self.width)
    }
}

struct Axis<'a>(&'a [Number]);

impl fmt::Display for Axis<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let [only] = self.0 {
            return only.fmt(f);
        }
        let (mut rest, mut separator) = (self.0, '[');
        while let [first, ..] = *rest {
            // A padded range keeps one width, and a plain one may grow: 09-10 and 99-100.
            let follows = |(next, value): &(&Number, u64)| {
                next.value == *value
                    && (next.width == first.width || !first.is_padded() && !next.is_padded())
            };
            let length = rest.iter().zip(first.value..).take_while(follows).count();
            write!(f, "{separator}{first}")?;
            if length > 1 {
                write!(f, "-{}", rest[length - 1])?;
            }
            (rest, separator) = (&rest[length..], ',');
        }
        f.write_char(']')
    }
}
