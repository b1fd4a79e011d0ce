//! Which conclusions come and go between two judgements.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::Conclusion;
use crate::model::NodeName;

/// What a change of the model does to a conclusion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Comes,
    Goes,
    Stays,
}

/// A conclusion, on those of its nodes that share one fate.
#[derive(Clone, Debug)]
pub struct FatedConclusion {
    pub fate: Fate,
    /// As it was, if it goes.
    pub conclusion: Conclusion,
    /// Its probability before, if it stays.
    pub was: Option<f64>,
}

fn by_node(conclusions: &[Conclusion]) -> FxHashMap<(&str, &NodeName), f64> {
    let each = conclusions
        .iter()
        .flat_map(|it| it.nodes.iter().map(move |node| ((&*it.identity, node), it.probability)));
    each.collect()
}

/// Those that come are first, then those that go.
pub fn compare(before: &[Conclusion], after: &[Conclusion]) -> Vec<FatedConclusion> {
    let (was, is) = (by_node(before), by_node(after));
    let mut outcomes = IndexMap::new();
    for (conclusions, other, alone) in [(after, &was, Fate::Comes), (before, &is, Fate::Goes)] {
        for (at, conclusion) in conclusions.iter().enumerate() {
            for node in &conclusion.nodes {
                let was = other.get(&(&*conclusion.identity, node)).copied();
                if was.is_some() && alone == Fate::Goes {
                    continue;
                }
                let fate = if was.is_some() { Fate::Stays } else { alone };
                let outcome = outcomes.entry((fate as u8, at)).or_insert_with(|| FatedConclusion {
                    fate,
                    conclusion: Conclusion { nodes: Vec::new(), ..conclusion.clone() },
                    was,
                });
                outcome.conclusion.nodes.push(node.clone());
            }
        }
    }
    let mut outcomes: Vec<_> = outcomes.into_values().collect();
    outcomes.sort_by_key(|it| it.fate);
    outcomes
}

/// "2 come, 1 goes, 9 stay".
pub fn tally(outcomes: &[FatedConclusion]) -> String {
    let words = [
        (Fate::Comes, "comes", "come"),
        (Fate::Goes, "goes", "go"),
        (Fate::Stays, "stays", "stay"),
    ];
    let parts = words.map(|(fate, one, many)| {
        let number = outcomes.iter().filter(|it| it.fate == fate).count();
        format!("{number} {}", if number == 1 { one } else { many })
    });
    parts.join(", ")
}
