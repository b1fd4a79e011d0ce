//! Two compact containers that hold millions of rows without an allocation for each.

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
    slots: Vec<u32>,
}

impl Tuples {
    pub fn new(arity: usize, capacity: usize) -> Self {
        let slots = vec![EMPTY; (2 * capacity).next_power_of_two().max(4)];
        Self { arity, len: 0, rows: Vec::with_capacity(arity * capacity), slots }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn row(&self, row: usize) -> &[Const] {
        &self.rows[row * self.arity..][..self.arity]
    }

    /// The slot that holds the tuple, or would, and the tuple's tag.
    #[inline]
    fn slot(&self, tuple: &[Const]) -> (usize, u32) {
        // Evidence often runs through its first argument, so eight in a row share a cache line.
        let first = tuple.first().map_or(0, |constant| constant.0);
        let words = tuple.iter().skip(1).map(|constant| constant.0).chain([first / 8]);
        let hash = words.fold(0u64, |hash, word| {
            (hash.rotate_left(29) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
        let mask = self.slots.len() - 1;
        let tag = (hash >> 8) as u32 & !(mask as u32);
        let mut at =
            (hash >> (64 - self.slots.len().trailing_zeros())) as usize + first as usize % 8;
        loop {
            at &= mask;
            let slot = self.slots[at];
            if slot == EMPTY
                || (slot & !(mask as u32) == tag && self.row(slot as usize & mask).iter().eq(tuple))
            {
                return (at, tag);
            }
            // Odd, to reach every slot, and past a run of eight.
            at += 9;
        }
    }

    #[inline]
    fn row_in(&self, at: usize) -> Option<usize> {
        (self.slots[at] != EMPTY).then(|| self.slots[at] as usize & (self.slots.len() - 1))
    }

    #[inline]
    pub fn find(&self, tuple: &[Const]) -> Option<usize> {
        if self.len == 0 { None } else { self.row_in(self.slot(tuple).0) }
    }

    /// The tuple's number, and whether it is new.
    #[inline]
    pub fn insert(&mut self, tuple: &[Const]) -> (usize, bool) {
        let (at, tag) = self.slot(tuple);
        if let Some(row) = self.row_in(at) {
            return (row, false);
        }
        self.slots[at] = tag | self.len as u32;
        self.rows.extend(tuple.iter().copied());
        self.len += 1;
        if 2 * self.len > self.slots.len() {
            self.grow();
        }
        (self.len - 1, true)
    }

    fn grow(&mut self) {
        self.slots = vec![EMPTY; 4 * self.slots.len()];
        for row in 0..self.len {
            let (at, tag) = self.slot(self.row(row));
            self.slots[at] = tag | row as u32;
        }
    }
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
