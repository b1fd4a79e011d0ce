//! Two compact containers that hold millions of rows without an allocation for each.

use std::sync::OnceLock;

use super::Const;

const EMPTY: u32 = u32::MAX;

/// A set of tuples of one length, numbered in order of arrival.
#[derive(Clone, Debug)]
pub struct Tuples {
    arity: usize,
    len: usize,
    rows: Vec<Const>,
    /// Open addressing over row numbers: a power of two, at most half full. The bits that a row
    /// number does not need hold a tag from its hash, which saves reading other rows.
    /// It is built when first needed, since most evidence is only ever scanned.
    slots: OnceLock<Vec<u32>>,
}

impl Tuples {
    pub fn new(arity: usize, capacity: usize) -> Self {
        let slots = empty_slots(capacity).into();
        Self { arity, len: 0, rows: Vec::with_capacity(arity * capacity), slots }
    }

    /// These rows, if a bit for each combination of their columns' constants shows that none
    /// repeats. `None` also where that would take more memory than the hash table that it spares.
    pub fn if_distinct(arity: usize, rows: &[Const], constants: usize) -> Option<Self> {
        let len = rows.len().checked_div(arity).filter(|&len| len >= constants)?;
        let mut columns = vec![(vec![EMPTY; constants], 0); arity];
        for row in rows.chunks_exact(arity) {
            for ((ranks, count), constant) in columns.iter_mut().zip(row) {
                if ranks[constant.0 as usize] == EMPTY {
                    ranks[constant.0 as usize] = *count;
                    *count += 1;
                }
            }
        }
        let bits =
            columns.iter().try_fold(1usize, |bits, column| bits.checked_mul(column.1 as usize));
        let mut seen = vec![0u64; bits.filter(|bits| bits / 64 <= len)?.div_ceil(64)];
        let distinct = rows.chunks_exact(arity).all(|row| {
            let bit = columns.iter().zip(row).rev().fold(0, |bit, ((ranks, count), constant)| {
                bit * *count as usize + ranks[constant.0 as usize] as usize
            });
            let before = seen[bit / 64];
            seen[bit / 64] |= 1 << (bit % 64);
            seen[bit / 64] != before
        });
        distinct.then(|| Self { arity, len, rows: rows.to_vec(), slots: OnceLock::new() })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// About the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.len * (4 * self.arity + 16)
    }

    pub fn row(&self, row: usize) -> &[Const] {
        &self.rows[row * self.arity..][..self.arity]
    }

    /// The slot that holds the tuple, or would, with the tuple's tag and its number if it has one.
    #[inline]
    fn slot(&self, slots: &[u32], tuple: &[Const]) -> (usize, u32, Option<usize>) {
        // Evidence often runs through its first argument, so eight in a row share a cache line.
        let first = tuple.first().map_or(0, |constant| constant.0);
        let words = tuple.iter().skip(1).map(|constant| constant.0).chain([first / 8]);
        let hash = words.fold(0u64, |hash, word| {
            (hash.rotate_left(29) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
        let mask = slots.len() - 1;
        let tag = (hash >> 8) as u32 & !(mask as u32);
        let mut at = (hash >> (64 - slots.len().trailing_zeros())) as usize + first as usize % 8;
        loop {
            at &= mask;
            let (slot, row) = (slots[at], slots[at] as usize & mask);
            if slot == EMPTY {
                return (at, tag, None);
            } else if slot & !(mask as u32) == tag && self.row(row).iter().eq(tuple) {
                return (at, tag, Some(row));
            }
            // Odd, to reach every slot, and past a run of eight.
            at += 9;
        }
    }

    #[inline]
    fn slots(&self) -> &[u32] {
        self.slots.get_or_init(|| self.hashed(self.len))
    }

    fn hashed(&self, capacity: usize) -> Vec<u32> {
        let mut slots = empty_slots(capacity);
        for row in 0..self.len {
            let (at, tag, _) = self.slot(&slots, self.row(row));
            slots[at] = tag | row as u32;
        }
        slots
    }

    #[inline]
    pub fn find(&self, tuple: &[Const]) -> Option<usize> {
        if self.len == 0 { None } else { self.slot(self.slots(), tuple).2 }
    }

    /// The tuple's number, and whether it is new.
    #[inline]
    pub fn insert(&mut self, tuple: &[Const]) -> (usize, bool) {
        let (at, tag, known) = self.slot(self.slots(), tuple);
        if let Some(row) = known {
            return (row, false);
        }
        let row = self.len;
        self.rows.extend(tuple.iter().copied());
        self.len += 1;
        match self.slots.get_mut().filter(|slots| 2 * self.len <= slots.len()) {
            Some(slots) => slots[at] = tag | row as u32,
            None => self.slots = self.hashed(2 * self.len).into(),
        }
        (row, true)
    }
}

fn empty_slots(capacity: usize) -> Vec<u32> {
    vec![EMPTY; (2 * capacity).next_power_of_two().max(4)]
}

/// Numbers sorted into numbered groups, each in order of arrival.
#[derive(Clone, Debug)]
pub struct Groups {
    starts: Vec<u32>,
    members: Vec<u32>,
}

impl Groups {
    /// From pairs of group and member.
    pub fn new(groups: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut starts = vec![0u32; groups + 2];
        pairs.clone().for_each(|(group, _)| starts[group as usize + 2] += 1);
        for at in 1..starts.len() {
            starts[at] += starts[at - 1];
        }
        let mut members = vec![0; starts[groups + 1] as usize];
        pairs.for_each(|(group, member)| {
            let next = &mut starts[group as usize + 1];
            members[*next as usize] = member;
            *next += 1;
        });
        starts.pop();
        Self { starts, members }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn of(&self, group: usize) -> &[u32] {
        &self.members[self.starts[group] as usize..self.starts[group + 1] as usize]
    }
}

/// Steps `digits` to the next combination, the last fastest. False once all have been seen.
pub fn next_combination(digits: &mut [usize], size: impl Fn(usize) -> usize) -> bool {
    for at in (0..digits.len()).rev() {
        digits[at] += 1;
        if digits[at] < size(at) {
            return true;
        }
        digits[at] = 0;
    }
    false
}

/// Every tuple with one member from each of `columns`.
pub fn product<'a, T: Copy>(columns: Vec<&'a [T]>) -> impl Iterator<Item = Vec<T>> + 'a {
    let mut digits = vec![0; columns.len()];
    let mut more = columns.iter().all(|column| !column.is_empty());
    std::iter::from_fn(move || {
        let tuple = more.then(|| columns.iter().zip(&digits).map(|(c, &at)| c[at]).collect())?;
        more = next_combination(&mut digits, |at| columns[at].len());
        Some(tuple)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    proptest::proptest! {
        #[test]
        fn rows_taken_as_distinct_are_so_and_can_be_found(
            rows in proptest::collection::vec([0..4u32, 0..4, 0..4], 4..12),
        ) {
            let rows: Vec<_> = rows.iter().map(|row| row.map(Const)).collect();
            let tuples = Tuples::if_distinct(3, &rows.concat(), 4);
            assert_eq!(tuples.is_some(), BTreeSet::from_iter(&rows).len() == rows.len());
            if let Some(mut tuples) = tuples {
                assert_eq!(tuples.insert(&[Const(9); 3]), (rows.len(), true));
                assert!(rows.iter().enumerate().all(|(at, row)| tuples.find(row) == Some(at)));
            }
        }
    }
}
