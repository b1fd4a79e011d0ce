//! Two compact containers that hold millions of rows without an allocation for each.

use super::Const;

const EMPTY: u32 = u32::MAX;

/// A set of tuples of one length, numbered in order of arrival.
#[derive(Clone, Debug)]
pub struct Tuples {
    arity: usize,
    len: usize,
    rows: Vec<Const>,
    /// Open addressing over row numbers: a power of two, at most half full.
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

    /// The slot that holds the tuple, or would.
    #[inline]
    fn slot(&self, tuple: &[Const]) -> usize {
        let hash = tuple.iter().fold(0u64, |hash, constant| {
            (hash.rotate_left(29) ^ u64::from(constant.0)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
        let mut at = (hash >> (64 - self.slots.len().trailing_zeros())) as usize;
        while self.slots[at] != EMPTY && !self.row(self.slots[at] as usize).iter().eq(tuple) {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }

    #[inline]
    pub fn find(&self, tuple: &[Const]) -> Option<usize> {
        if self.len == 0 {
            return None;
        }
        let row = self.slots[self.slot(tuple)];
        (row != EMPTY).then_some(row as usize)
    }

    /// The tuple's number, and whether it is new.
    #[inline]
    pub fn insert(&mut self, tuple: &[Const]) -> (usize, bool) {
        let at = self.slot(tuple);
        if self.slots[at] != EMPTY {
            return (self.slots[at] as usize, false);
        }
        self.slots[at] = self.len as u32;
        self.rows.extend_from_slice(tuple);
        self.len += 1;
        if 2 * self.len > self.slots.len() {
            self.grow();
        }
        (self.len - 1, true)
    }

    fn grow(&mut self) {
        self.slots = vec![EMPTY; 4 * self.slots.len()];
        for row in 0..self.len {
            let at = self.slot(self.row(row));
            self.slots[at] = row as u32;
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
