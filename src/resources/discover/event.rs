//! A line of the discovery stream.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::NodeName;
use crate::model::diagnostic::did_you_mean;
use crate::model::nodeset::NODE_LIMIT;
use crate::model::rules::Words;
use crate::resources::Need;
use crate::slurm::state::JobId;

const NAME_LIMIT: usize = 200;
/// Of needs, and of labels to share, in one request.
const DEMAND_LIMIT: usize = 64;

/// What an event can say against a node.
pub(super) const HINDRANCES: [&str; 4] = ["lost", "hot", "drifted", "taken"];

/// Each event, with the fields that it must have and then those that it may.
const SHAPES: [(&str, &[&str], &[&str]); 10] = [
    ("open", &["request", "nodes"], &["needs", "same", "user", "account"]),
    ("spawn", &["request", "nodes"], &[]),
    ("communicate", &["request", "same"], &[]),
    ("interact", &["request", "needs"], &[]),
    ("release", &["request"], &[]),
    ("lost", &["node"], &[]),
    ("hot", &["node"], &[]),
    ("drifted", &["node"], &[]),
    ("taken", &["node"], &[]),
    ("back", &["node"], &[]),
];

/// A line that is no event. It is answered with this, and the stream goes on.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadEvent(pub(super) String);

/// What a request asks for, or what an event adds to that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RequestDemand {
    pub nodes: usize,
    pub needs: Vec<Need>,
    /// Labels of which all its nodes must have one value.
    pub same: Vec<String>,
}

/// Who may use a request's reservation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReservationOwner {
    pub user: Option<String>,
    pub account: Option<String>,
    /// The job that asked, with which the request ends.
    pub job: Option<JobId>,
}

impl std::fmt::Display for ReservationOwner {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let names = Vec::from_iter(self.user.iter().chain(&self.account).map(String::as_str));
        f.write_str(&if names.is_empty() { "-".to_owned() } else { names.join("/") })
    }
}

/// A change to a request or to the fleet, as an application reports it.
#[derive(Clone, Debug, PartialEq)]
pub enum StreamEvent {
    Open(String, RequestDemand, ReservationOwner),
    /// The application spawned, began to communicate, or needs something more.
    Grow(String, RequestDemand),
    Release(String),
    /// A node cannot serve, and in a word why.
    Out(NodeName, &'static str),
    Back(NodeName),
}

#[derive(Deserialize)]
struct Line {
    #[serde(default)]
    request: String,
    node: Option<NodeName>,
    nodes: Option<usize>,
    #[serde(default)]
    needs: IndexMap<String, Value>,
    #[serde(default)]
    same: Words,
    user: Option<String>,
    account: Option<String>,
}

fn bad(error: impl ToString) -> BadEvent {
    BadEvent(error.to_string())
}

impl RequestDemand {
    /// Each word is a number of nodes, a need, or `same:LABEL`.
    pub fn from_words<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<Self, BadEvent> {
        let mut demand = Self::default();
        for word in words.into_iter().map(str::trim).filter(|word| !word.is_empty()) {
            match (word.parse::<std::num::NonZeroUsize>(), word.strip_prefix("same:")) {
                (Ok(_), _) if demand.nodes > 0 => return Err(bad("give one number of nodes")),
                (Ok(nodes), _) => demand.nodes = nodes.get(),
                (_, Some(label)) => demand.same.push(label.trim().to_owned()),
                _ if word.parse::<f64>().is_ok() => {
                    return Err(bad("a number of nodes is a whole number from 1 up"));
                }
                _ => demand.needs.push(word.parse().map_err(bad)?),
            }
        }
        Self::default().with(demand)
    }

    pub fn with(&self, more: Self) -> Result<Self, BadEvent> {
        let mut sum = Self { nodes: self.nodes.saturating_add(more.nodes), ..self.clone() };
        let longest = (self.needs.len() + more.needs.len()).max(self.same.len() + more.same.len());
        if sum.nodes > NODE_LIMIT || longest > DEMAND_LIMIT {
            return Err(bad(format!(
                "a request has at most {NODE_LIMIT} nodes, {DEMAND_LIMIT} needs and as many labels"
            )));
        }
        // Needs that are given together all hold, as two of Slurm's features may.
        sum.needs.retain(|earlier| !more.needs.iter().any(|need| need.replaces(earlier)));
        for need in more.needs {
            if !sum.needs.contains(&need) {
                sum.needs.push(need);
            }
        }
        sum.same.extend(more.same.into_iter().filter(|label| !self.same.contains(label)));
        Ok(sum)
    }
}

impl std::fmt::Display for RequestDemand {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.nodes)?;
        self.needs.iter().try_for_each(|need| write!(f, " {need}"))?;
        self.same.iter().try_for_each(|label| write!(f, " same:{label}"))
    }
}

impl StreamEvent {
    /// A field that means nothing is refused: passed over, a misspelt need would go unmet.
    pub fn parse(line: &[u8]) -> Result<Self, BadEvent> {
        let mut fields: serde_json::Map<String, Value> = serde_json::from_slice(line)
            .map_err(|error| bad(format!("this is not a JSON object: {error}")))?;
        fields.retain(|_, value| !value.is_null());
        let word = fields.remove("event").map_or("open".into(), |word| {
            word.as_str().map_or_else(|| word.to_string(), str::to_lowercase)
        });
        let words = SHAPES.map(|shape| shape.0);
        let (word, required, optional) =
            SHAPES.into_iter().find(|shape| shape.0 == word).ok_or_else(|| {
                let hint =
                    did_you_mean(&word, words).unwrap_or(format!("use {}", words.join(", ")));
                bad(format!("there is no event `{word}`; {hint}"))
            })?;
        let known = [required, optional].concat();
        if let Some(stray) = fields.keys().find(|field| !known.contains(&field.as_str())) {
            return Err(bad(format!("`{word}` takes {}, and no `{stray}`", known.join(", "))));
        }
        if let Some(missing) = required.iter().find(|&&field| !fields.contains_key(field)) {
            return Err(bad(format!("`{word}` needs the field `{missing}`")));
        }
        if fields.get("nodes").is_some_and(|nodes| nodes.as_u64().is_none_or(|nodes| nodes == 0)) {
            return Err(bad("`nodes` is a whole number from 1 up"));
        }
        let line: Line = serde_json::from_value(fields.into()).map_err(bad)?;
        if let Some(node) = line.node {
            return Ok(if word == "back" { Self::Back(node) } else { Self::Out(node, word) });
        }
        if !(1..=NAME_LIMIT).contains(&line.request.len()) {
            return Err(bad(format!("a request's name has from 1 to {NAME_LIMIT} bytes")));
        }
        let needs = line.needs.iter().map(|(key, value)| match value {
            Value::String(text) => Need::new(key, text).map_err(bad),
            Value::Number(_) | Value::Bool(_) => Need::new(key, &value.to_string()).map_err(bad),
            _ => Err(bad(format!("the need `{key}` must be text or a number"))),
        });
        let needs = needs.collect::<Result<_, _>>()?;
        let demand = RequestDemand { nodes: line.nodes.unwrap_or(0), needs, same: line.same.0 };
        Ok(match word {
            "open" => Self::Open(
                line.request,
                demand,
                ReservationOwner { user: line.user, account: line.account, job: None },
            ),
            "release" => Self::Release(line.request),
            _ => Self::Grow(line.request, demand),
        })
    }
}
