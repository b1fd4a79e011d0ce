//! The `/` filter: `r17n[01-40] role=gpu temp>80 !down`.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};

use super::fleet::NodeFigures;
use crate::cluster::Cluster;
use crate::model::{Node, NodeName};

pub const HELP: &str = "A node must match every word; ! before a word turns it round.
  cn[001-040]  @gpu          a node set or a group
  rack=r03  role=gpu         a label
  temp>80  load<50  drift>0  °C, percent of CPUs, findings
  down  throttling           a state
  r03  swap                  a label's value; part of a name or setting";

#[derive(Debug)]
enum Test {
    Among(HashSet<NodeName>),
    Label(String, String),
    Compare(fn(&NodeFigures) -> Option<f64>, fn(&f64, &f64) -> bool, f64),
    State(fn(&Node) -> bool),
    Word(String),
}

/// What was typed after `/`, parsed into tests on a node.
#[derive(Debug, Default)]
pub struct Filter {
    typed: String,
    /// Each with the answer that it wants.
    tests: Vec<(Test, bool)>,
}

impl Filter {
    pub fn parse(typed: &str, cluster: &Cluster) -> Result<Self> {
        let tests = typed.split_whitespace().map(|word| match word.strip_prefix('!') {
            Some(word) => Ok((test(word, cluster)?, false)),
            None => Ok((test(word, cluster)?, true)),
        });
        Ok(Self { typed: typed.to_owned(), tests: tests.collect::<Result<_>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    /// `about` is other text in which a plain word may be found.
    pub fn admits(&self, node: &Node, reading: &NodeFigures, about: &str) -> bool {
        self.tests.iter().all(|(test, wanted)| {
            let holds = match test {
                Test::Among(names) => names.contains(&node.name),
                Test::Label(name, value) => {
                    node.label(name).is_some_and(|has| has.eq_ignore_ascii_case(value))
                }
                // What is unknown is neither above nor below.
                Test::Compare(measure, compare, limit) => match measure(reading) {
                    Some(value) => compare(&value, limit),
                    None => return false,
                },
                Test::State(is) => is(node),
                Test::Word(word) => {
                    [&*node.name, about].iter().any(|text| text.to_lowercase().contains(word))
                        || node.labels.values().any(|value| value.eq_ignore_ascii_case(word))
                }
            };
            holds == *wanted
        })
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.typed)
    }
}

fn test(word: &str, cluster: &Cluster) -> Result<Test> {
    type Comparison = fn(&f64, &f64) -> bool;
    let signs: [(&str, Comparison); 4] =
        [(">=", f64::ge), ("<=", f64::le), (">", f64::gt), ("<", f64::lt)];
    if let Some(((name, limit), compare)) =
        signs.iter().find_map(|(sign, is)| Some((word.split_once(sign)?, *is)))
    {
        let measure: fn(&NodeFigures) -> Option<f64> = match &*name.to_lowercase() {
            "temp" => |reading| reading.celsius,
            "load" => |reading| reading.load,
            "drift" => |reading| reading.findings.map(|count| count as f64),
            _ => bail!("`{name}` cannot be compared; use temp, load or drift"),
        };
        return Ok(Test::Compare(
            measure,
            compare,
            limit
                .parse()
                .ok()
                .with_context(|| format!("`{word}` needs a number, as in temp>80"))?,
        ));
    }
    if let Some((name, value)) = word.split_once('=') {
        if matches!(name, "state" | "feature" | "gres")
            && let Ok(nodes) = cluster.expand(&format!("@{name}:{value}"))
        {
            return Ok(Test::Among(nodes.into_iter().collect()));
        }
        ensure!(
            cluster.hosts.iter().any(|host| host.labels.contains_key(name)),
            "no node has a label `{name}`"
        );
        return Ok(Test::Label(name.to_owned(), value.to_owned()));
    }
    Ok(match &*word.to_lowercase() {
        "down" => Test::State(|node| node.error.is_some()),
        "up" => Test::State(Node::is_up),
        "throttling" => Test::State(super::fleet::is_throttling),
        _ if word.contains(['[', '@', ',']) => {
            Test::Among(cluster.expand(word)?.into_iter().collect())
        }
        word => Test::Word(word.to_owned()),
    })
}
