//! Approvals on disk. Each has a folder, with its terms, its signatures and the journals of its runs.
//!
//! The terms and each signature are written once, as a file of their own, so no admin's word can be
//! lost to another's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::file::{is_absent, store_whole};
use crate::model::{NodeName, TextFile, nodeset};
use crate::ops::runs::login;
use crate::plan::{Origin, check_version};
use crate::slurm::state::QueueNode;

const FOLDER: &str = "allowed";
const VERSION: u64 = 1;
const TERMS: &str = "approval";
pub(super) const SECONDED: &str = "seconded";
pub(super) const REVOKED: &str = "revoked";
const WEIGHTS: &str = "weights";
const DRAINS: &str = "drains";

/// The steps that an approval covers. None of them logs in to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalKind {
    Weights,
    Reservations,
    Drains,
}

impl ApprovalKind {
    pub const ALL: [Self; 3] = [Self::Weights, Self::Reservations, Self::Drains];

    pub fn name(self) -> &'static str {
        match self {
            Self::Weights => "weights",
            Self::Reservations => "reservations",
            Self::Drains => "drains",
        }
    }
}

/// Who, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApprovalSignature {
    pub by: String,
    pub time: Timestamp,
}

/// A policy that an admin has confirmed. Unknown fields are refused: one could be a safeguard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub id: String,
    pub kind: ApprovalKind,
    #[serde(with = "folded")]
    pub nodes: BTreeSet<NodeName>,
    /// The most nodes that are weighed in one run, or reserved or drained at one time.
    pub cap: usize,
    pub reason: String,
    pub until: Timestamp,
    pub origin: Origin,
    /// Which Slurm it is for.
    pub controller: String,
    pub confirmed: ApprovalSignature,
    /// Under `require_approval`, it is not in force until another login has confirmed it too.
    pub needs_second: bool,
    #[serde(skip)]
    pub seconded: Option<ApprovalSignature>,
    #[serde(skip)]
    pub revoked: Option<ApprovalSignature>,
    /// The later approval of its kind that took its place.
    #[serde(skip)]
    pub replaced_by: Option<String>,
}

/// Where an approval stands at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApprovalState {
    InForce,
    /// For a second login.
    Waiting,
    Expired,
    Revoked,
    Replaced,
}

impl ApprovalState {
    pub fn name(self) -> &'static str {
        match self {
            Self::InForce => "in force",
            Self::Waiting => "waiting",
            Self::Expired => "expired",
            Self::Revoked => "revoked",
            Self::Replaced => "replaced",
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::InForce | Self::Waiting)
    }
}

impl Approval {
    pub fn state(&self, now: Timestamp) -> ApprovalState {
        match self {
            Self { revoked: Some(_), .. } => ApprovalState::Revoked,
            Self { replaced_by: Some(_), .. } => ApprovalState::Replaced,
            _ if self.until <= now => ApprovalState::Expired,
            _ if self.is_signed() => ApprovalState::InForce,
            _ => ApprovalState::Waiting,
        }
    }

    fn is_signed(&self) -> bool {
        let is_other = |it: &ApprovalSignature| login(&it.by) != login(&self.confirmed.by);
        !self.needs_second || self.seconded.as_ref().is_some_and(is_other)
    }

    /// It stands in for the cluster's state folder in whatever reads journals.
    pub fn folder(&self, state: &Path) -> PathBuf {
        state.join(FOLDER).join(format!("{}-{}", self.kind.name(), self.id))
    }

    pub(super) fn save(&self, state: &Path) -> Result<()> {
        write(&self.folder(state), TERMS, self)
    }

    pub(super) fn sign(&self, state: &Path, what: &str, by: &ApprovalSignature) -> Result<()> {
        write(&self.folder(state), what, by)
    }

    fn read(folder: &Path) -> Result<Option<Self>> {
        let Some(terms) = read::<Self>(folder, TERMS)? else { return Ok(None) };
        Ok(Some(Self {
            seconded: read(folder, SECONDED)?,
            revoked: read(folder, REVOKED)?,
            ..terms
        }))
    }
}

/// The folders of a cluster's approvals.
pub fn folders(state: &Path) -> Result<Vec<PathBuf>> {
    let folder = state.join(FOLDER);
    let all: Vec<_> = match folder.read_dir() {
        Err(error) if is_absent(&error) => Vec::new(),
        all => (all.and_then(|all| all.map(|entry| Ok(entry?.path())).collect()))
            .with_context(|| format!("cannot read {}", folder.display()))?,
    };
    Ok(all.into_iter().filter(|path| name_of(path).is_some()).collect())
}

/// Whoever looks through every cluster's folder also comes by the files beside them.
fn name_of(folder: &Path) -> Option<(ApprovalKind, &str)> {
    let (kind, id) = folder.file_name()?.to_str()?.split_once('-')?;
    let kind = ApprovalKind::ALL.into_iter().find(|it| it.name() == kind)?;
    folder.parent()?.ends_with(FOLDER).then_some((kind, id))
}

/// The id of the approval that a journal's run was made under, if there is one.
pub fn approval_of(journal: &Path) -> Option<&str> {
    Some(name_of(journal.ancestors().nth(2)?)?.1)
}

pub fn kind_of(journal: &Path) -> Option<ApprovalKind> {
    Some(name_of(journal.ancestors().nth(2)?)?.0)
}

/// A cluster's approvals of one kind, the latest first. One that cannot be read is an error, since
/// it may have replaced the others. Blocks on the disk.
pub(super) fn of_kind(
    state: &Path,
    kind: ApprovalKind,
    require_approval: bool,
) -> Result<Vec<Approval>> {
    let mut all = Vec::new();
    for folder in folders(state)? {
        if name_of(&folder).is_some_and(|it| it.0 == kind) {
            all.extend(Approval::read(&folder)?.filter(|it| it.kind == kind));
        }
    }
    all.sort_by_key(|it| std::cmp::Reverse(it.confirmed.time));
    let mut latest = None;
    for approval in &mut all {
        approval.needs_second |= require_approval;
        approval.replaced_by = (latest.as_ref())
            .filter(|(_, time)| *time < approval.until)
            .map(|(id, _): &(String, _)| id.clone());
        if approval.is_signed() {
            latest = Some((approval.id.clone(), approval.confirmed.time));
        }
    }
    Ok(all)
}

/// The weights that the watcher has changed, kept until they have been put back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChangedWeights {
    /// The approval under which they were last changed.
    pub approval: String,
    pub nodes: BTreeMap<NodeName, ChangedWeight>,
}

/// One node's weight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChangedWeight {
    /// What the site gave it.
    pub own: u32,
    /// What Kilter gave it: two while a write is under way, since either may outlast a crash, and
    /// none once someone else has changed it.
    pub given: Vec<u32>,
}

impl ChangedWeight {
    pub fn is_changed(&self) -> bool {
        self.given.iter().any(|given| *given != self.own)
    }

    pub fn is_left_alone(&self) -> bool {
        self.given.is_empty()
    }
}

impl ChangedWeights {
    pub fn read(state: &Path) -> Result<Self> {
        Ok(read(&state.join(FOLDER), WEIGHTS)?.unwrap_or_default())
    }

    pub fn save(&self, state: &Path) -> Result<()> {
        write(&state.join(FOLDER), WEIGHTS, self)
    }

    /// The weight that the site gave a node.
    pub fn own(&self, node: &QueueNode) -> u32 {
        let known = self.nodes.get(&node.name).filter(|it| it.given.contains(&node.weight));
        known.map_or(node.weight, |it| it.own)
    }

    /// Held by whoever changes them.
    pub fn lock_path(state: &Path) -> PathBuf {
        state.join(FOLDER).join("weights.lock")
    }
}

/// A drain that the watcher made, kept for as long as it bears on what the watcher does next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MadeDrain {
    pub node: NodeName,
    pub problem: String,
    pub reason: String,
    pub time: Timestamp,
    /// The watcher had drained the node shortly before, so this one is for a person to lift.
    pub is_relapse: bool,
}

impl MadeDrain {
    /// The oldest first.
    pub fn read(state: &Path) -> Result<Vec<Self>> {
        Ok(read(&state.join(FOLDER), DRAINS)?.unwrap_or_default())
    }

    pub fn save(all: &[Self], state: &Path) -> Result<()> {
        write(&state.join(FOLDER), DRAINS, &all)
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    kilter: String,
    version: u64,
    body: T,
}

fn read<T: DeserializeOwned>(folder: &Path, what: &str) -> Result<Option<T>> {
    let path = folder.join(what).with_extension("json");
    let Some(file) = TextFile::stored(&path)? else { return Ok(None) };
    check_version(&file, what, VERSION)?;
    Ok(Some(file.json::<Versioned<T>>()?.body))
}

fn write(folder: &Path, what: &str, body: &impl Serialize) -> Result<()> {
    let path = folder.join(what).with_extension("json");
    let whole = Versioned { kilter: what.to_owned(), version: VERSION, body };
    let text = serde_json::to_string(&whole)?;
    store_whole(&path, |out| writeln!(out, "{text}"))
        .with_context(|| format!("cannot write {}", path.display()))
}

mod folded {
    use serde::de::Error;
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(nodes: &BTreeSet<NodeName>, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&nodeset::fold(nodes))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<BTreeSet<NodeName>, D::Error> {
        let nodes = nodeset::expand(&String::deserialize(from)?).map_err(D::Error::custom)?;
        Ok(nodes.into_iter().collect())
    }
}
