//! A hard requirement on a node's labels, facts or metrics.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::Node;
use crate::model::fleet::Metrics;
use crate::slurm::state::{NodeState, Queue, label_has};

/// One of `TESTS`.
type Test = &'static str;
/// The longer spellings come first.
const TESTS: [Test; 6] = [">=", "<=", "!=", "=", ">", "<"];

/// A key, a comparison and a value, as in `hw/gpus>=4`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredNeed", into = "StoredNeed")]
pub struct Need {
    pub key: String,
    test: Test,
    value: String,
}

/// A key, and the comparison with its value.
#[derive(Serialize, Deserialize)]
struct StoredNeed(String, String);

impl From<Need> for StoredNeed {
    fn from(need: Need) -> Self {
        Self(need.key, format!("{}{}", need.test, need.value))
    }
}

impl TryFrom<StoredNeed> for Need {
    type Error = BadNeed;

    fn try_from(StoredNeed(key, wanted): StoredNeed) -> Result<Self, BadNeed> {
        Self::new(&key, &wanted)
    }
}

/// Why a requirement cannot be taken as written.
#[derive(Debug, thiserror::Error)]
pub enum BadNeed {
    #[error("`{0}` is no requirement; write it as in hw/gpus=4, rack!=r03 or 'flops>=900'")]
    Shape(String),
    #[error("`{0}` compares with what is not a number")]
    NotNumber(String),
    #[error("no node has `{0}`, so != would rule none out; check its spelling")]
    Moot(String),
    #[error("`{0}` would rule no node out; did you mean {1}?")]
    Respelt(String, String),
}

impl FromStr for Need {
    type Err = BadNeed;

    fn from_str(text: &str) -> Result<Self, BadNeed> {
        let at = text.find(['=', '<', '>', '!']).ok_or_else(|| BadNeed::Shape(text.into()))?;
        Self::new(&text[..at], &text[at..])
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.key, self.test, self.value)
    }
}

impl Need {
    /// `wanted` is a value, or a comparison such as `>=4`.
    pub fn new(key: &str, wanted: &str) -> Result<Self, BadNeed> {
        let wanted = if wanted.starts_with("==") { &wanted[1..] } else { wanted };
        let split = TESTS.into_iter().find_map(|test| Some((test, wanted.strip_prefix(test)?)));
        let (test, value) = split.unwrap_or(("=", wanted));
        let need = Self { key: key.trim().into(), test, value: value.trim().into() };
        if need.key.is_empty() {
            Err(BadNeed::Shape(need.to_string()))
        } else if test.contains(['<', '>']) && !need.value.parse().is_ok_and(f64::is_finite) {
            Err(BadNeed::NotNumber(need.to_string()))
        } else {
            Ok(need)
        }
    }

    /// Whether both can stand in one request, or the later takes the place of the earlier.
    pub fn replaces(&self, earlier: &Self) -> bool {
        self == earlier || self.key == earlier.key && self.test == earlier.test && self.test != "!="
    }

    /// What is not known meets no requirement, not even `!=`.
    pub fn holds(&self, node: &Node, metrics: &Metrics) -> bool {
        let fact = node.facts().and_then(|facts| facts.get(&self.key).known());
        match (node.label(&self.key).or(fact.flatten().map(|it| &**it)), metrics.get(&self.key)) {
            (Some(text), _) => self.accepts(node, text.trim()),
            (None, Some(number)) => self.accepts(node, &number.to_string()),
            (None, None) => self.test == "!=" && (fact.is_some() || !self.is_fact()),
        }
    }

    /// Refuses a `!=` that every node would meet for the sake of a misspelling.
    pub fn check<'a>(
        &self,
        nodes: impl Iterator<Item = (&'a Node, &'a Metrics)>,
    ) -> Result<(), BadNeed> {
        if self.test != "!=" {
            return Ok(());
        }
        let (mut is_known, mut respelt) = (false, None);
        for (node, metrics) in nodes {
            let text = node.label(&self.key).or_else(|| Some(node.facts()?.value(&self.key)?));
            if text == Some(&self.value) {
                return Ok(());
            }
            is_known |= text.is_some() || metrics.contains_key(&self.key);
            respelt = respelt.or(text.filter(|text| text.eq_ignore_ascii_case(&self.value)));
        }
        match respelt {
            Some(meant) => Err(BadNeed::Respelt(self.to_string(), meant.to_owned())),
            None if is_known => Ok(()),
            None => Err(BadNeed::Moot(self.key.clone())),
        }
    }

    /// The keys of facts are paths; those of labels and metrics are words.
    pub fn is_fact(&self) -> bool {
        self.key.contains('/')
    }

    fn accepts(&self, node: &Node, found: &str) -> bool {
        let order = || {
            let number = found.split_whitespace().next()?.parse::<f64>().ok()?;
            number.partial_cmp(&self.value.parse().ok()?)
        };
        match self.test {
            "=" => meets(node, &self.key, found, &self.value),
            "!=" => !meets(node, &self.key, found, &self.value),
            ">=" => order().is_some_and(|order| order.is_ge()),
            "<=" => order().is_some_and(|order| order.is_le()),
            ">" => order().is_some_and(|order| order.is_gt()),
            _ => order().is_some_and(|order| order.is_lt()),
        }
    }
}

/// Features and generic resources are asked for as sbatch takes them: `a100&ib`, `intel|amd`,
/// `gpu:a100:2`.
fn meets(node: &Node, key: &str, found: &str, wanted: &str) -> bool {
    let has = |item: &str| label_has(key, found, item.trim());
    let has_enough = |item: &str| {
        let (kind, least) = item.trim().rsplit_once(':')?;
        let count = node.label(&format!("gres:{kind}"))?.parse::<u64>().ok()?;
        Some(count >= least.parse().ok()?)
    };
    match key {
        _ if has(wanted) => true,
        "feature" => wanted.split('|').any(|all| all.split(['&', ',']).all(has)),
        "gres" => wanted.split(',').all(|item| has(item) || has_enough(item) == Some(true)),
        _ => false,
    }
}

/// The node with all that Slurm says of it, as needs see it. Its own labels come first.
pub fn as_slurm_has(node: &Arc<Node>, queue: &Queue) -> Arc<Node> {
    let mut node = queue.labelled(node);
    if let Some(known) = queue.node(&node.name).filter(|it| it.state != NodeState::Unknown) {
        let mut sizes = known.sizes();
        sizes.retain(|name, _| node.label(name).is_none());
        Arc::make_mut(&mut Arc::make_mut(&mut node).labels).append(&mut sizes);
    }
    node
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Facts, NodeName, Observation};

    #[test]
    fn labels_facts_and_metrics_are_compared_and_the_unread_meets_nothing() {
        let name: NodeName = "n1".parse().unwrap();
        let mut facts = Facts::new(vec![("ib/rate".into(), "200 Gb/sec".into())]);
        facts.unread.push(("gpu/".into(), "timed out".into()));
        let mut node = Node::new(&name.clone().into());
        node.observe(Observation {
            labels: Some([("rack".into(), "r1".into())].into()),
            facts: Some(facts.into()),
            ..Observation::new(name, Default::default())
        });
        let holds =
            |text: &str| text.parse::<Need>().unwrap().holds(&node, &[("io".into(), 5.0)].into());
        assert!(["rack = r1", "rack==r1", "ib/rate>=200", "io<6", "a/b!=1"].into_iter().all(holds));
        assert!(!["rack!=r1", "ib/rate>200", "net<6", "gpu/0!=x"].into_iter().any(holds));
        let is_sound = |text: &str| {
            text.parse::<Need>().unwrap().check([(&node, &Metrics::default())].into_iter()).is_ok()
        };
        assert_eq!(
            ["rack!=r1", "rack!=r2", "rack!=R1", "rak!=r1"].map(is_sound),
            [true, true, false, false]
        );
        assert!(["rack", "=1", "io>fast"].iter().all(|text| text.parse::<Need>().is_err()));
    }

    #[test]
    fn slurms_features_resources_and_sizes_are_asked_for_as_sbatch_takes_them() {
        let name: NodeName = "n1".parse().unwrap();
        let known = crate::slurm::state::QueueNode {
            state: NodeState::Idle,
            cpus: 64,
            gpus: 3,
            features: vec!["ib".into(), "amd".into()],
            gres: vec!["fpga".into(), "gpu:a100".into(), "gpu:t4".into()],
            gres_counts: [("fpga".into(), 2), ("gpu:a100".into(), 2), ("gpu:t4".into(), 1)].into(),
            partitions: vec!["main".into(), "long".into()],
            ..crate::slurm::state::QueueNode::unknown(name.clone())
        };
        let queue = Queue { nodes: vec![known], ..Queue::default() };
        let node = as_slurm_has(&Node::new(&name.into()).into(), &queue);
        let holds = |text: &str| text.parse::<Need>().unwrap().holds(&node, &Metrics::default());
        let met = "feature=ib&amd feature=intel|amd gres=gpu:3 gres=gpu:a100:2,fpga cpus>=64 partition=long";
        let unmet =
            "feature=ib&intel feature!=ib gres=gpu:4 gres=gpu:t4:2 gres=fpga:3 cpus>64 gpus=2";
        assert_eq!(
            (met.split(' ').find(|it| !holds(it)), unmet.split(' ').find(|it| holds(it))),
            (None, None)
        );
    }

    proptest::proptest! {
        #[test]
        fn what_is_read_is_written_back(text in "[a=<>! 1é]{0,8}") {
            if let Ok(need) = text.parse::<Need>() {
                proptest::prop_assert!(need.to_string().starts_with(&need.key));
            }
        }
    }
}
