//! What one key does in other families. That is evidence for a finding's probability, and the lower
//! tier of a report: differences between families, which are more often meant than not.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cases::{Case, ValueGroup, by_value};
use super::families::Families;
use super::survey::{KeySurvey, Surveyed};
use super::table::{Ballot, Voter};
use super::values::{Tolerance, alike};
use super::verdicts::FEWEST_PEERS;
use crate::model::compared::pair;
use crate::model::finding::{Harm, VersionStanding};
use crate::model::nodeset::fold;
use crate::model::text::inert;
use crate::model::{NodeName, Text};

/// The commonest value of a key in one family.
pub struct Custom {
    pub family: usize,
    pub value: Option<Text>,
    pub agreeing: usize,
    pub voters: usize,
}

/// What other families say of a case.
#[derive(Clone, Default)]
pub struct Elsewhere {
    /// Nine in ten of them, large or small, have the value that most of these peers have.
    pub same: bool,
    /// Hardly any of them disagree among themselves on the key.
    pub steady: bool,
    /// Over a third of them do.
    pub varies: bool,
    /// They are split between the same two values.
    pub split: bool,
    /// For each side, whether its value is another family's custom.
    pub usual: Vec<bool>,
}

impl Elsewhere {
    pub fn of(case: &Case, found: &Surveyed, survey: &KeySurvey) -> Self {
        let ([first, second, ..], None) = (&case.sides[..], case.intended) else {
            return Self::default();
        };
        let own = survey.families.of[first.nodes[0]];
        let others =
            found.customs.iter().filter(|it| it.family != own && it.voters >= FEWEST_PEERS);
        let holding = others.clone().filter(|it| it.value.is_some() || it.agreeing < it.voters);
        let (all, disputed) =
            (holding.clone().count(), holding.filter(|it| it.agreeing < it.voters).count());
        let same = |value: &Option<Text>, side: &ValueGroup| {
            alike(value.as_ref(), side.value.as_ref(), case.tolerance)
        };

        let mut pooled = [0, 0];
        for other in
            found.cases.iter().filter(|it| !std::ptr::eq(*it, case) && it.intended.is_none())
        {
            let count =
                |side| other.sides.iter().find(|it| same(&it.value, side)).map(|it| it.nodes.len());
            if let (Some(a), Some(b)) = (count(first), count(second)) {
                pooled = [pooled[0] + a, pooled[1] + b];
            }
        }
        let minority = pooled[0].min(pooled[1]);
        let is_usual = |side: &ValueGroup| {
            side.value.is_some() && others.clone().any(|it| same(&it.value, side))
        };
        let known = found.customs.iter().filter(|it| it.family != own);
        let agreeing = known.clone().filter(|it| same(&it.value, first)).count();
        Self {
            same: agreeing > 0 && 10 * agreeing >= 9 * known.count(),
            steady: all > 0 && 10 * disputed <= all,
            varies: 3 * disputed > all,
            split: minority >= FEWEST_PEERS && 5 * minority > pooled[0] + pooled[1],
            usual: case.sides.iter().map(is_usual).collect(),
        }
    }
}

/// Nodes with their node set, which many differences share.
#[derive(Debug)]
pub struct FamilyNodes {
    pub nodes: Vec<NodeName>,
    pub set: String,
}

impl FamilyNodes {
    pub fn of(nodes: Vec<NodeName>) -> Arc<Self> {
        Arc::new(Self { set: fold(&nodes), nodes })
    }
}

/// Nodes that go another way than others, and were probably bought or set up so. It has no fix.
#[derive(Clone, Debug)]
pub struct FamilyDifference {
    pub key: Text,
    pub nodes: Arc<FamilyNodes>,
    pub found: Option<Text>,
    pub others: Arc<FamilyNodes>,
    /// The others' value.
    pub usual: Option<Text>,
    pub standing: Option<VersionStanding>,
    pub harm: Harm,
}

impl FamilyDifference {
    /// One line, without the nodes: "firmware/bios is 2.24.0, behind 2.25.0".
    pub fn summary(&self) -> String {
        let [usual, found] = pair([&self.usual, &self.found], usize::MAX);
        let relation = self.standing.map_or("not", VersionStanding::words);
        format!("{} is {found}, {relation} {usual}", inert(&self.key))
    }
}

/// Finds the differences between families, one key at a time.
pub struct Comparer<'a> {
    families: &'a Families,
    voters: &'a [Voter<'a>],
    /// By the numbers of their families.
    groups: BTreeMap<Vec<usize>, Arc<FamilyNodes>>,
}

impl<'a> Comparer<'a> {
    pub fn new(families: &'a Families, voters: &'a [Voter<'a>]) -> Self {
        Self { families, voters, groups: BTreeMap::new() }
    }

    /// Hardware is compared between families of one model, and a setting with most of the fleet.
    pub fn differences(&mut self, found: &Surveyed) -> Vec<FamilyDifference> {
        if found.customs.len() < 2 {
            return Vec::new();
        }
        let (key, keys, families) = (found.key, &found.domain.keys, &self.families.all);
        // What follows from a size, or comes with a part, is told by the size or the count.
        let follows = keys.source_of(key).is_some_and(|source| source != &**key);
        let is_of_a_part = keys.counted_by(key).is_some();
        let is_hardware = keys.hardware.cover(key);
        let mut scopes = BTreeMap::<Option<usize>, Vec<Ballot>>::new();
        for custom in found.customs.iter().filter(|it| !follows && 2 * it.agreeing > it.voters) {
            if custom.value.is_some() || !is_of_a_part {
                let scope = is_hardware.then_some(families[custom.family].model);
                let ballot = Ballot { node: custom.family, value: custom.value.as_ref() };
                scopes.entry(scope).or_default().push(ballot);
            }
        }

        let size = |side: &ValueGroup| {
            side.nodes.iter().map(|&it| families[it].nodes.len()).sum::<usize>()
        };
        let mut differences = Vec::new();
        for ballots in scopes.values() {
            let tolerance =
                if keys.exact.cover(key) { Tolerance::Exact } else { Tolerance::Jitter };
            let mut sides = by_value(ballots, tolerance);
            sides.sort_by_key(|side| std::cmp::Reverse(size(side)));
            let total: usize = sides.iter().map(size).sum();
            if !is_hardware && 2 * size(&sides[0]) < total {
                continue;
            }
            for side in &sides[1..] {
                differences.push(FamilyDifference {
                    key: key.clone(),
                    nodes: self.group(&side.nodes),
                    found: side.value.clone(),
                    others: self.group(&sides[0].nodes),
                    usual: sides[0].value.clone(),
                    standing: keys.standing(key, side.value.as_ref(), sides[0].value.as_ref()),
                    harm: keys.harm(key),
                });
            }
        }
        differences
    }

    fn group(&mut self, families: &[usize]) -> Arc<FamilyNodes> {
        let group = self.groups.entry(families.to_vec()).or_insert_with(|| {
            let nodes = families.iter().flat_map(|&family| &self.families.all[family].nodes);
            let mut nodes: Vec<_> = nodes.copied().collect();
            nodes.sort_unstable();
            FamilyNodes::of(nodes.iter().map(|&node| self.voters[node].node.name.clone()).collect())
        });
        group.clone()
    }
}
