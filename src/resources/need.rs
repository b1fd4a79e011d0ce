//! A hard requirement on a node's labels, facts or metrics.

use std::fmt;
use std::str::FromStr;

use crate::model::Node;
use crate::model::fleet::Metrics;
use crate::slurm::state::label_has;

/// The longer spellings come first.
const TESTS: [&str; 6] = [">=", "<=", "!=", "=", ">", "<"];

/// A key, a comparison and a value, as in `hw/gpus>=4`.
#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    pub key: String,
    test: &'static str,
    value: String,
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
            (Some(text), _) => self.accepts(text.trim()),
            (None, Some(number)) => self.accepts(&number.to_string()),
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

    fn accepts(&self, found: &str) -> bool {
        let order = || {
            let number = found.split_whitespace().next()?.parse::<f64>().ok()?;
            number.partial_cmp(&self.value.parse().ok()?)
        };
        match self.test {
            "=" => label_has(&self.key, found, &self.value),
            "!=" => !label_has(&self.key, found, &self.value),
            ">=" => order().is_some_and(|order| order.is_ge()),
            "<=" => order().is_some_and(|order| order.is_le()),
            ">" => order().is_some_and(|order| order.is_gt()),
            _ => order().is_some_and(|order| order.is_lt()),
        }
    }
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

    proptest::proptest! {
        #[test]
        fn what_is_read_is_written_back(text in "[a=<>! 1é]{0,8}") {
            if let Ok(need) = text.parse::<Need>() {
                proptest::prop_assert!(need.to_string().starts_with(&need.key));
            }
        }
    }
}
