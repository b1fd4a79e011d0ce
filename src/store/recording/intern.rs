//! One allocation for each distinct string of a recording.
//!
//! A line mostly repeats the keys of the line before, in the same order and with the same values.
//! So each key remembers its successor and its last value, and only a wrong guess costs a hash.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Facts, Text};

/// Enough for every kind of node in a cluster, and its usual faults.
const ORDERS_KEPT: usize = 256;

const FEW_TEXTS: usize = 50_000;

/// Shares the keys and values that every node repeats.
#[derive(Default)]
pub struct Interner {
    texts: HashSet<Text>,
    /// When the unused were last dropped.
    texts_in_use: usize,
    cpus: HashSet<Arc<[u32]>>,
    keys: Vec<Key>,
    key_ids: HashMap<Text, usize>,
    /// For the key ids of a line, the same ids in key order and without repeats.
    orders: FxHashMap<Vec<usize>, Vec<usize>>,
}

struct Key {
    name: Text,
    /// On the latest line that had this key.
    value: Text,
    next: usize,
}

impl Interner {
    pub fn text(&mut self, text: &str) -> Text {
        // A counter has a new value in every line, and those of past lines must not pile up.
        if self.texts.len() > 2 * self.texts_in_use.max(FEW_TEXTS) {
            self.texts.retain(|text| Arc::strong_count(text) > 1);
            self.texts_in_use = self.texts.len();
        }
        share(&mut self.texts, text)
    }

    pub fn cpus(&mut self, cpus: &[u32]) -> Arc<[u32]> {
        share(&mut self.cpus, cpus)
    }

    pub fn pairs(&mut self, pairs: &[(Cow<str>, Cow<str>)]) -> Vec<(Text, Text)> {
        pairs.iter().map(|(key, value)| (self.text(key), self.text(value))).collect()
    }

    pub fn facts(&mut self, pairs: &[(Cow<str>, Cow<str>)]) -> Facts {
        let mut ids: Vec<usize> = Vec::with_capacity(pairs.len());
        for (name, value) in pairs {
            let id = self.key_after(ids.last().copied(), name);
            if *self.keys[id].value != **value {
                self.keys[id].value = self.text(value);
            }
            ids.push(id);
        }
        if self.orders.len() >= ORDERS_KEPT {
            self.orders.clear();
        }
        let keys = &self.keys;
        let order = self.orders.entry(ids).or_insert_with_key(|ids| {
            let mut order = ids.clone();
            order.sort_by_key(|&id| &keys[id].name);
            order.dedup();
            order
        });
        Facts::new(
            order.iter().map(|&id| (keys[id].name.clone(), keys[id].value.clone())).collect(),
        )
    }

    fn key_after(&mut self, previous: Option<usize>, name: &str) -> usize {
        let guess = previous.map_or(0, |id| self.keys[id].next);
        if self.keys.get(guess).is_some_and(|key| *key.name == *name) {
            return guess;
        }
        let id = self.key_ids.get(name).copied().unwrap_or_else(|| {
            let name = self.text(name);
            self.key_ids.insert(name.clone(), self.keys.len());
            self.keys.push(Key { value: name.clone(), name, next: 0 });
            self.keys.len() - 1
        });
        if let Some(previous) = previous {
            self.keys[previous].next = id;
        }
        id
    }
}

fn share<T>(known: &mut HashSet<Arc<T>>, item: &T) -> Arc<T>
where
    T: ?Sized + Eq + std::hash::Hash,
    for<'a> Arc<T>: From<&'a T>,
{
    known.get(item).cloned().unwrap_or_else(|| {
        let shared = Arc::from(item);
        known.insert(shared.clone());
        shared
    })
}
