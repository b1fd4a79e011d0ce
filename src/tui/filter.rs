//! The `/` filter: `r17n[01-40] role=gpu temp>80 !down`.

mod slurm;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::app::renewed;
use super::fleet::NodeFigures;
use crate::cluster::Cluster;
use crate::model::{Fleet, Node, NodeName};
use crate::ops::get::{KeyTest, NumberSign, SIGNS};
use crate::slurm::SlurmError;
use crate::slurm::state::{Job, Queue};
use slurm::SlurmTest;

pub const HELP: &str = "A node or a job must match every word; ! before a word turns it round.
  cn[001-040]  @gpu          a node set or a group
  rack=r03  role=gpu         a label
  temp>80  load<50  drift>0  °C, percent of CPUs, findings
  kernel/release=5.14*       any key; also > and <
  down  throttling           a state
  draining  idle  pending    a state in Slurm, of a node or a job
  user=alice  job=123        jobs and their nodes; account=, partition=
  r03  swap                  a label's value; part of a name or setting";

#[derive(Debug)]
enum Test {
    Among(HashSet<NodeName>),
    Label(String, String),
    Compare(fn(&NodeFigures) -> Option<f64>, NumberSign, f64),
    State(fn(&Node) -> bool),
    Word(String),
    Key(KeyTest),
    /// With the nodes of which it holds, once Slurm has answered.
    Slurm(SlurmTest, Option<HashSet<NodeName>>),
}

/// What was typed after `/`, parsed into tests on a node.
#[derive(Debug, Default)]
pub struct Filter {
    typed: String,
    /// Each with the answer that it wants.
    tests: Vec<(Test, bool)>,
    /// The answer of Slurm's that the tests have taken in.
    queue: Option<Arc<Queue>>,
}

impl Filter {
    pub fn parse(typed: &str, cluster: &Cluster) -> Result<Self> {
        let tests = typed.split_whitespace().map(|word| match word.strip_prefix('!') {
            Some(word) => Ok((test(word, cluster)?, false)),
            None => Ok((test(word, cluster)?, true)),
        });
        Ok(Self { typed: typed.to_owned(), tests: tests.collect::<Result<_>>()?, queue: None })
    }

    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    /// Takes in Slurm's latest answer, if it is new.
    pub fn follow(&mut self, queue: &Option<Arc<Queue>>) {
        let Some(queue) = renewed(&mut self.queue, queue) else { return };
        for (test, _) in &mut self.tests {
            if let Test::Slurm(test, nodes) = test {
                *nodes = Some(test.nodes(queue));
            }
        }
    }

    /// `about` is other text in which a plain word may be found.
    pub fn admits(&self, node: &Node, reading: &NodeFigures, about: &str) -> bool {
        self.tests.iter().all(|(test, wanted)| test.holds(node, reading, about) == Some(*wanted))
    }

    /// The places of the jobs that match. A word about nodes holds of a job that has such a node.
    pub fn jobs(&self, queue: &Queue, fleet: &Fleet, readings: &[NodeFigures]) -> Vec<usize> {
        let mut places = Vec::from_iter(0..queue.jobs.len());
        for (test, wanted) in &self.tests {
            let nodes = match test {
                Test::Slurm(test, _) => test.own_nodes(queue),
                Test::Among(names) => names.clone(),
                _ => (fleet.nodes.iter().zip(readings))
                    .filter(|(node, reading)| test.holds(node, reading, "") == Some(true))
                    .map(|(node, _)| node.name.clone())
                    .collect(),
            };
            let holds = |job: &Job| match test {
                _ if job.nodes.iter().chain(&job.pins).any(|it| nodes.contains(it)) => true,
                Test::Slurm(test, _) => test.holds_of(job),
                Test::Word(word) => {
                    let reason = job.reason.as_deref().unwrap_or_default();
                    let texts = [&*job.id, &job.name, &job.user, &job.account, reason];
                    texts.iter().any(|text| text.to_lowercase().contains(word))
                }
                _ => false,
            };
            // Ruling a job out takes knowing all its nodes.
            if !wanted && matches!(test, Test::Compare(..) | Test::Key(_)) {
                let known = fleet.nodes.iter().zip(readings);
                let known = known.filter(|(node, reading)| test.holds(node, reading, "").is_some());
                let known: HashSet<_> = known.map(|(node, _)| &node.name).collect();
                places.retain(|&at| queue.jobs[at].nodes.iter().all(|it| known.contains(it)));
            }
            places.retain(|&at| holds(&queue.jobs[at]) == *wanted);
        }
        places
    }
}

impl Test {
    /// What is unknown matches neither way.
    fn holds(&self, node: &Node, reading: &NodeFigures, about: &str) -> Option<bool> {
        Some(match self {
            Self::Among(names) => names.contains(&node.name),
            Self::Slurm(_, names) => names.as_ref()?.contains(&node.name),
            Self::Label(name, value) => {
                node.label(name).is_some_and(|has| has.eq_ignore_ascii_case(value))
            }
            Self::Compare(measure, compare, limit) => compare(&measure(reading)?, limit),
            Self::Key(test) => test.holds(node)?,
            Self::State(is) => is(node),
            Self::Word(word) => {
                [&*node.name, about].iter().any(|text| text.to_lowercase().contains(word))
                    || node.labels.values().any(|value| value.eq_ignore_ascii_case(word))
            }
        })
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.typed)
    }
}

/// A label of the site's own comes first, and `down` is Kilter's own finding.
fn slurm_test(word: &str, cluster: &Cluster) -> Result<Option<SlurmTest>> {
    let is_own = cluster.hosts.iter().any(|host| match word.split_once('=') {
        Some((name, _)) => host.labels.contains_key(name),
        None => host.labels.values().any(|value| value.eq_ignore_ascii_case(word)),
    });
    if is_own || word.eq_ignore_ascii_case("down") {
        return Ok(None);
    }
    match (SlurmTest::parse(word)?, cluster.slurm.known_queue()) {
        (Some(_), Some(Err(SlurmError::Missing(why)))) => {
            ensure!(!word.contains('='), "`{word}` needs Slurm, and {why}");
            Ok(None)
        }
        (test, _) => Ok(test),
    }
}

fn test(word: &str, cluster: &Cluster) -> Result<Test> {
    // A site's own label may have a slash in its name.
    let is_label =
        |(name, _)| cluster.hosts.iter().any(|host| host.labels.contains_key::<str>(name));
    if !word.split_once('=').is_some_and(is_label)
        && let Some(test) = KeyTest::parse(word, cluster)
    {
        return Ok(Test::Key(test?));
    }
    if let Some(((name, limit), compare)) =
        SIGNS.iter().find_map(|(sign, is)| Some((word.split_once(sign)?, *is)))
    {
        let measure: fn(&NodeFigures) -> Option<f64> = match &*name.to_lowercase() {
            "temp" => |reading| reading.celsius,
            "load" => |reading| reading.load,
            "drift" => |reading| reading.findings.map(|count| count as f64),
            _ => bail!("`{name}` cannot be compared; use temp, load, drift or a key"),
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
    if let Some(test) = slurm_test(word, cluster)? {
        return Ok(Test::Slurm(test, None));
    }
    if let Some((name, value)) = word.split_once('=') {
        if matches!(name, "feature" | "gres")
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
