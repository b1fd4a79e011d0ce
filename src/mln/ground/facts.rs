//! The evidence as relations that can be looked up and joined.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use crate::mln::language::{PredicateDeclaration, Truth};
use crate::mln::tuples::{Groups, Tuples, product};
use crate::mln::{Const, Error, Evidence, Predicate};

/// One predicate's listed atoms, with indexes that are built as joins ask for them.
pub struct Relation {
    pub rows: Tuples,
    pub truths: Vec<Truth>,
    /// The truth of every atom that is not among the rows.
    pub otherwise: Truth,
    /// Whether some atom is unknown.
    pub uncertain: bool,
    /// The hard rule that leaves only the rows possible.
    pub narrowed_by: Option<usize>,
    /// The blocks whose true atom is known.
    settled: Tuples,
    indexes: Mutex<FxHashMap<Vec<usize>, Arc<Index>>>,
}

/// The rows that may be true, by their values in some columns.
pub struct Index {
    keys: Tuples,
    rows: Groups,
    pub longest: usize,
}

impl Index {
    #[inline]
    pub fn matches(&self, key: &[Const]) -> &[u32] {
        self.keys.find(key).map_or(&[], |key| self.rows.of(key))
    }
}

impl Relation {
    pub fn index(&self, columns: Vec<usize>) -> Arc<Index> {
        let mut indexes = self.indexes.lock().unwrap_or_else(PoisonError::into_inner);
        indexes.entry(columns).or_insert_with_key(|columns| Arc::new(self.build(columns))).clone()
    }

    fn build(&self, columns: &[usize]) -> Index {
        let possible = (0..self.rows.len()).filter(|&row| self.truths[row] != Truth::False);
        let (mut keys, mut key) = (Tuples::new(columns.len(), 0), Vec::new());
        let keyed = possible.clone().map(|row| {
            key.clear();
            key.extend(columns.iter().map(|&column| self.rows.row(row)[column]));
            keys.insert(&key).0 as u32
        });
        let keyed: Vec<_> = keyed.collect();
        let rows = Groups::new(keys.len(), keyed.iter().copied().zip(possible.map(|r| r as u32)));
        let longest = (0..rows.len()).map(|key| rows.of(key).len()).max().unwrap_or(0);
        Index { keys, rows, longest }
    }

    /// Makes every atom false that is neither listed nor `possible`.
    pub fn narrow(&mut self, possible: &Tuples, rule: usize) {
        for row in 0..possible.len() {
            if self.rows.insert(possible.row(row)).1 {
                self.truths.push(Truth::Unknown);
            }
        }
        (self.otherwise, self.narrowed_by) = (Truth::False, Some(rule));
        self.indexes = Mutex::default();
    }
}

/// What the evidence says of a predicate's atoms.
#[derive(Clone, Copy, PartialEq)]
pub enum World {
    /// Those that it does not list are false.
    Closed,
    /// Those that it does not list are unknown.
    Open,
    /// All are unknown, listed or not. Learning hides the predicates that it predicts.
    Hidden,
}

/// A relation for each predicate, and the constants of each type.
pub struct Relations<'e> {
    pub evidence: &'e Evidence<'e>,
    pub relations: Vec<Relation>,
    domains: Vec<OnceLock<Vec<Const>>>,
}

impl<'e> Relations<'e> {
    pub fn new(evidence: &'e Evidence, world: impl Fn(Predicate) -> World) -> Result<Self, Error> {
        let relations = evidence.program.predicates().map(|p| relation(evidence, p, world(p)));
        let domains = vec![OnceLock::new(); evidence.program.types.len()];
        Ok(Self { evidence, relations: relations.collect::<Result<_, _>>()?, domains })
    }

    #[inline]
    pub fn relation(&self, predicate: Predicate) -> &Relation {
        &self.relations[predicate.index()]
    }

    pub fn declaration(&self, predicate: Predicate) -> &'e PredicateDeclaration {
        self.evidence.program.declaration(predicate)
    }

    pub fn domain(&self, of_type: usize) -> &[Const] {
        self.domains[of_type].get_or_init(|| self.evidence.domain(of_type))
    }

    /// The domain of each argument.
    pub fn columns(&self, predicate: Predicate) -> Vec<&[Const]> {
        self.declaration(predicate).types.iter().map(|&of_type| self.domain(of_type)).collect()
    }

    #[inline]
    pub fn truth(&self, predicate: Predicate, arguments: &[Const]) -> Truth {
        let relation = self.relation(predicate);
        match relation.rows.find(arguments).map_or(relation.otherwise, |row| relation.truths[row]) {
            Truth::Unknown if relation.settled.len() > 0 => {
                let block = self.declaration(predicate).block_of(arguments);
                relation.settled.find(&block).map_or(Truth::Unknown, |_| Truth::False)
            }
            truth => truth,
        }
    }

    /// The atoms that may be true in the same block as this one.
    pub fn rivals(&self, predicate: Predicate, arguments: &[Const]) -> Vec<Vec<Const>> {
        let (declared, relation) = (self.declaration(predicate), self.relation(predicate));
        let mut rivals: Vec<_> = if relation.otherwise == Truth::False {
            let positions: Vec<_> = (0..arguments.len()).collect();
            let index = relation.index(declared.block_of(&positions).to_vec());
            let rows = index.matches(&declared.block_of(arguments)).iter();
            rows.map(|&row| relation.rows.row(row as usize).to_vec()).collect()
        } else {
            let columns = (0..arguments.len()).map(|at| match declared.exclusive[at] {
                true => self.domain(declared.types[at]),
                false => &arguments[at..=at],
            });
            product(columns.collect()).collect()
        };
        rivals.retain(|rival| self.truth(predicate, rival) != Truth::False);
        rivals
    }

    /// `Norm(G1,_)`.
    pub fn spell_block(&self, predicate: Predicate, arguments: &[Const]) -> String {
        let declared = self.declaration(predicate);
        let shown = arguments.iter().zip(&declared.exclusive).map(|(&constant, &exclusive)| {
            if exclusive { "_".to_owned() } else { self.evidence.constants.spell(constant) }
        });
        format!("{}({})", declared.name, shown.collect::<Vec<_>>().join(","))
    }

    /// Some block of which no atom can be true.
    pub fn vacant_block(&self, predicate: Predicate) -> Option<Vec<Const>> {
        let (declared, relation) = (self.declaration(predicate), self.relation(predicate));
        let mut columns = self.columns(predicate);
        let no_values = columns.iter().any(|column| column.is_empty());
        if relation.otherwise == Truth::Unknown && !no_values {
            let denied =
                (0..relation.rows.len()).filter(|&row| relation.truths[row] == Truth::False);
            let mut seen = Tuples::new(declared.block_of(&declared.types).len(), 0);
            return denied
                .map(|row| relation.rows.row(row))
                .find(|row| {
                    seen.insert(&declared.block_of(row)).1 && self.rivals(predicate, row).is_empty()
                })
                .map(<[Const]>::to_vec);
        }
        // Each block that is passed over has a row of its own, so this ends as soon as the rows do.
        for (column, _) in columns.iter_mut().zip(&declared.exclusive).filter(|(_, is)| **is) {
            *column = &[Const(0)];
        }
        product(columns).find(|block| self.rivals(predicate, block).is_empty())
    }
}

/// Each atom that the evidence lists, once, with its truth.
fn listed_once(evidence: &Evidence, predicate: Predicate) -> Result<(Tuples, Vec<Truth>), Error> {
    let arity = evidence.program.declaration(predicate).types.len();
    let listed = &evidence.listed[predicate.index()];
    let given = &listed.truths;
    if let Some(rows) = Tuples::if_distinct(arity, &listed.arguments, evidence.constants.len()) {
        return Ok((rows, given.clone()));
    }
    let (mut rows, mut truths) = (Tuples::new(arity, given.len()), Vec::new());
    for (at, &truth) in given.iter().enumerate() {
        let arguments = &listed.arguments[at * arity..][..arity];
        match rows.insert(arguments) {
            (_, true) => truths.push(truth),
            (row, _) if truths[row] == Truth::Unknown => truths[row] = truth,
            (row, _) if truths[row] == truth || truth == Truth::Unknown => {}
            _ => {
                let atom = evidence.spell(predicate, arguments);
                let message = format!("the evidence has both {atom} and !{atom}; remove one");
                return Err(Error::Evidence { message, atoms: [format!("!{atom}"), atom] });
            }
        }
    }
    Ok((rows, truths))
}

fn relation(evidence: &Evidence, predicate: Predicate, world: World) -> Result<Relation, Error> {
    let declared = evidence.program.declaration(predicate);
    let (rows, truths) = match world {
        World::Hidden => (Tuples::new(declared.types.len(), 0), Vec::new()),
        _ => listed_once(evidence, predicate)?,
    };
    let mut settled = Tuples::new(declared.block_of(&declared.types).len(), 0);
    if declared.has_blocks() {
        let held: Vec<_> = (0..rows.len()).filter(|&row| truths[row] == Truth::True).collect();
        for &row in &held {
            if let (earlier, false) = settled.insert(&declared.block_of(rows.row(row))) {
                let [a, b] = [held[earlier], row].map(|r| evidence.spell(predicate, rows.row(r)));
                let message = format!(
                    "the evidence has both {a} and {b}, but the `!` in the declaration of `{}` \
                     allows only one",
                    declared.name
                );
                return Err(Error::Evidence { message, atoms: [a, b] });
            }
        }
    }
    Ok(Relation {
        otherwise: if world == World::Closed { Truth::False } else { Truth::Unknown },
        uncertain: world != World::Closed || truths.contains(&Truth::Unknown),
        narrowed_by: None,
        indexes: Mutex::default(),
        rows,
        truths,
        settled,
    })
}
