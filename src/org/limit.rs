//! The properties that are limits in Slurm, and Slurm's names for things.

use std::collections::BTreeSet;

use super::{Value, ValueKind};
use crate::slurm::state::Word;

pub const FAIRSHARE_PARENT: &str = "fairshare_parent";
const RESOURCES: [(&str, &str); 4] =
    [("cpus", "cpu"), ("memory", "mem"), ("gpus", "gres/gpu"), ("nodes", "node")];

pub const LIMIT_NAMES: [&str; 8] =
    ["cpus", "memory", "gpus", "nodes", "max_jobs", "max_wall", "fairshare", "qos"];

/// What a property means to Slurm.
#[derive(Clone, Debug, PartialEq)]
pub enum Limit {
    /// One entry of GrpTRES.
    Resource(Word),
    MaxJobs,
    MaxWall,
    Fairshare,
    FairshareParent,
    Qos,
}

impl Limit {
    pub fn of(property: &str) -> Option<Self> {
        Some(match property {
            "max_jobs" => Self::MaxJobs,
            "max_wall" => Self::MaxWall,
            "fairshare" => Self::Fairshare,
            FAIRSHARE_PARENT => Self::FairshareParent,
            "qos" => Self::Qos,
            _ => {
                let named = RESOURCES.iter().find(|(name, _)| *name == property).map(|it| it.1);
                Self::Resource(named.or(property.strip_prefix("tres."))?.parse().ok()?)
            }
        })
    }

    /// The limit from which a name differs only in case and punctuation, as `MaxJobs` does.
    pub fn meant_by(name: &str) -> Option<&'static str> {
        let letters = |name: &str| name.replace(['_', '-', ' '], "").to_lowercase();
        LIMIT_NAMES.into_iter().find(|limit| *limit != name && letters(limit) == letters(name))
    }

    /// Whether no job at all can start without some of it.
    pub fn is_vital(&self) -> bool {
        match self {
            Self::Resource(name) => ["cpu", "mem", "node"].contains(&&**name),
            limit => *limit == Self::MaxJobs,
        }
    }

    pub fn kinds(&self) -> &'static [ValueKind] {
        match self {
            Self::Resource(name) if &**name == "mem" => &[ValueKind::Size, ValueKind::Number],
            Self::Resource(_) | Self::MaxJobs | Self::Fairshare => &[ValueKind::Number],
            Self::MaxWall => &[ValueKind::Duration, ValueKind::Number],
            Self::FairshareParent => &[ValueKind::Boolean],
            Self::Qos => &[ValueKind::List, ValueKind::Text],
        }
    }
}

pub fn property_of(resource: &str) -> String {
    let named = RESOURCES.iter().find(|(_, name)| *name == resource);
    named.map_or_else(|| format!("tres.{resource}"), |(property, _)| (*property).to_owned())
}

/// Slurm keeps names in lower case.
pub fn word(name: &str) -> Result<Word, String> {
    name.trim().to_lowercase().parse().map_err(|why| format!("{why}"))
}

pub fn qos_names(value: &Value) -> Result<BTreeSet<Word>, String> {
    ValueKind::List
        .read(value)
        .iter()
        .flat_map(Value::items)
        .map(|it| word(&it.to_string()))
        .collect()
}
