//! What there is to judge: one key among one group of peers that does not simply agree.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Domain;
use super::elsewhere::Elsewhere;
use super::intent::IntentEntry;
use super::table::Ballot;
use super::values::{Tolerance, alike, classify};
use crate::model::Text;

/// The nodes that hold one value, jitter aside.
pub struct ValueGroup {
    pub value: Option<Text>,
    pub nodes: Vec<usize>,
}

/// One key among one group of peers.
pub struct Case<'a> {
    pub key: &'a Text,
    pub domain: &'a Domain,
    /// What the peers have in common, or where their value is intended.
    pub about: String,
    /// Largest first. Of versions that are equally common, the newest.
    pub sides: Vec<ValueGroup>,
    pub tolerance: Tolerance,
    pub intended: Option<&'a IntentEntry>,
    /// The sides are the sizes of nodes that are alike in all else.
    pub of_sizes: bool,
    pub elsewhere: Elsewhere,
}

impl<'a> Case<'a> {
    pub fn new(
        key: &'a Text,
        domain: &'a Domain,
        about: String,
        mut sides: Vec<ValueGroup>,
        tolerance: Tolerance,
    ) -> Self {
        let tied = sides.iter().take_while(|it| it.nodes.len() == sides[0].nodes.len()).count();
        for at in 1..tied {
            let standing =
                domain.keys.standing(key, sides[at].value.as_ref(), sides[0].value.as_ref());
            if standing.is_some_and(|it| it.is_ahead()) {
                sides[..=at].rotate_right(1);
            }
        }
        let elsewhere = Elsewhere::default();
        Self { key, domain, about, sides, tolerance, intended: None, of_sizes: false, elsewhere }
    }

    pub fn size(&self) -> usize {
        self.sides.iter().map(|side| side.nodes.len()).sum()
    }

    /// The intended value, if that is what the side holds, however it spells it.
    pub fn intended_value(&self, side: &ValueGroup) -> Option<Option<&Text>> {
        let intended = self.intended?.value();
        alike(side.value.as_ref(), intended, self.tolerance).then_some(intended)
    }
}

/// The boot value's key for a running value's, and the other way round.
pub fn twin(key: &str) -> Option<String> {
    match key.split_once('/')? {
        ("sysctl", name) => Some(format!("sysctl-boot/{name}")),
        ("sysctl-boot", name) => Some(format!("sysctl/{name}")),
        _ => None,
    }
}

/// The holders of each value, the most first.
pub fn by_value(ballots: &[Ballot], tolerance: Tolerance) -> Vec<ValueGroup> {
    let (classes, _) = classify(ballots.iter().map(|ballot| ballot.value), tolerance);
    by_class(classes.into_iter().zip(ballots.iter().copied()))
}

/// Each class goes by the commonest spelling of its value.
pub fn by_class<'a>(ballots: impl Iterator<Item = (usize, Ballot<'a>)>) -> Vec<ValueGroup> {
    let mut classes = BTreeMap::<usize, Vec<_>>::new();
    ballots.for_each(|(class, ballot)| classes.entry(class).or_default().push(ballot));
    let holders = |members: Vec<Ballot>| {
        let mut spellings = BTreeMap::<_, usize>::new();
        for run in members.chunk_by(|a, b| a.value.map(Text::as_ptr) == b.value.map(Text::as_ptr)) {
            *spellings.entry(run[0].value).or_default() += run.len();
        }
        let value = spellings.into_iter().max_by_key(|(_, count)| *count).and_then(|most| most.0);
        ValueGroup { value: value.cloned(), nodes: members.iter().map(|it| it.node).collect() }
    };
    let mut all: Vec<_> = classes.into_values().map(holders).collect();
    all.sort_by_key(|side| (Reverse(side.nodes.len()), side.nodes[0]));
    all
}
