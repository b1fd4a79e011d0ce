//! A proposal as the state folder keeps it: `DIGEST.json` with all that was said of it, and its
//! plan beside that as `DIGEST.plan`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::cluster::Cluster;
use crate::model::TextFile;
use crate::model::file::{private_folder, store_whole};
use crate::model::text::clock;
use crate::ops::runs::login;
use crate::plan::{Origin, Plan, check_version};

const FORMAT: &str = "proposal";
const VERSION: u64 = 1;
/// After this long without a word, nobody remembers what was agreed.
const LIFE: SignedDuration = SignedDuration::from_hours(14 * 24);

/// A plan that was put before the team, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    kilter: String,
    version: u64,
    /// Its plan's digest.
    pub id: String,
    pub title: String,
    pub origin: Origin,
    /// As in its preview.
    pub summary: String,
    /// Oldest first. A plan that is proposed again begins anew.
    pub events: Vec<ProposalEvent>,
}

/// What one admin did about a proposal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProposalEvent {
    pub event: ProposalState,
    /// As a journal names them.
    pub user: String,
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// The run that applied it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
}

/// Where a proposal stands, which is as its last event left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProposalState {
    Proposed,
    Approved,
    Rejected,
    Applied,
    #[serde(skip)]
    Lapsed,
}

impl ProposalState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Proposed => "proposed",
            Self::Approved => "approved",
            Self::Rejected => "rejected",
            Self::Applied => "applied",
            Self::Lapsed => "lapsed",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Proposed | Self::Approved)
    }
}

impl ProposalEvent {
    /// "approved by bob@login1 at 2027-03-01 08:00 UTC: fine".
    pub fn text(&self) -> String {
        let time = clock(self.time);
        let run = self.run.as_ref().map(|run| format!(", as run {run}")).unwrap_or_default();
        let note = if self.note.is_empty() { String::new() } else { format!(": {}", self.note) };
        format!("{} by {} at {time}{run}{note}", self.event.word(), self.user)
    }
}

/// The events since the latest proposal among these.
fn latest_round(events: &[ProposalEvent]) -> &[ProposalEvent] {
    &events[events.iter().rposition(|it| it.event == ProposalState::Proposed).unwrap_or(0)..]
}

fn has_approval(round: &[ProposalEvent], applier: &str) -> bool {
    round.iter().any(|it| it.event == ProposalState::Approved && login(&it.user) != login(applier))
}

impl Proposal {
    pub(super) fn of(plan: &Plan, summary: String) -> Self {
        Self {
            kilter: FORMAT.to_owned(),
            version: VERSION,
            id: plan.digest(),
            title: plan.title.clone(),
            origin: plan.origin.clone(),
            summary,
            events: Vec::new(),
        }
    }

    pub fn state(&self) -> ProposalState {
        let last = self.events.last();
        let stands = |it: &&ProposalEvent| {
            !it.event.is_open() || Timestamp::now().duration_since(it.time) < LIFE
        };
        last.filter(stands).map_or(ProposalState::Lapsed, |it| it.event)
    }

    /// Its latest proposal, and all that followed.
    pub fn round(&self) -> &[ProposalEvent] {
        latest_round(&self.events)
    }

    pub fn proposer(&self) -> &str {
        self.round().first().map_or("", |it| login(&it.user))
    }

    pub fn note(&self) -> &str {
        self.round().first().map_or("", |it| &it.note)
    }

    pub fn story(&self) -> String {
        Vec::from_iter(self.round().iter().map(ProposalEvent::text)).join("; ")
    }

    /// Whether another login than this user's has approved it, and no run has used that.
    pub fn is_approved_for(&self, user: &str) -> bool {
        self.state() == ProposalState::Approved && has_approval(self.round(), user)
    }

    /// Whether this run began, or went on, with an approval.
    pub(super) fn covers(&self, run: &str) -> bool {
        self.events.iter().enumerate().any(|(at, it)| {
            it.run.as_deref() == Some(run)
                && has_approval(latest_round(&self.events[..at]), &it.user)
        })
    }
}

/// The proposals for all the clusters of a state folder.
#[derive(Clone, Debug)]
pub struct Proposals(PathBuf);

impl Proposals {
    pub fn in_state(state: &Path) -> Self {
        Self(state.join("proposals"))
    }

    pub fn of(cluster: &Cluster) -> Self {
        let depth = if cluster.is_recorded() { 1 } else { 2 };
        Self::in_state(cluster.state.ancestors().nth(depth).unwrap_or(&cluster.state))
    }

    fn path(&self, id: &str, extension: &str) -> PathBuf {
        self.0.join(format!("{id}.{extension}"))
    }

    /// Of each proposal, or of those that are young enough to be open.
    pub(super) fn ids(&self, only_recent: bool) -> Result<Vec<String>> {
        let files = match self.0.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files.with_context(|| format!("cannot read {}", self.0.display()))?,
        };
        let is_old = |file: &fs::DirEntry| {
            let age = file.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            age.is_some_and(|age| age > LIFE.unsigned_abs())
        };
        let ids = files.flatten().filter_map(|file| {
            let id = file.file_name().to_str()?.strip_suffix(".json")?.to_owned();
            (!(only_recent && is_old(&file))).then_some(id)
        });
        Ok(ids.collect())
    }

    pub(super) fn read(&self, id: &str) -> Result<Option<Proposal>> {
        let Some(file) = TextFile::stored(&self.path(id, "json"))? else { return Ok(None) };
        check_version(&file, FORMAT, VERSION)?;
        let proposal: Proposal = file.json()?;
        ensure!(proposal.id == id, "{} is the proposal of another plan; remove it", file.path);
        Ok(Some(proposal))
    }

    /// The plan as it was proposed.
    pub fn plan(&self, proposal: &Proposal) -> Result<Plan> {
        let path = self.path(&proposal.id, "plan");
        let plan = Plan::read(&path)?;
        ensure!(
            plan.digest() == proposal.id,
            "{} has been edited since it was proposed; propose it again",
            path.display()
        );
        Ok(plan)
    }

    /// Keeps two admins from deciding, or using one approval, at once. Some network file systems
    /// cannot lock.
    pub(super) fn take_turn(&self) -> Result<File> {
        let folder = private_folder(&self.0).and_then(|()| File::open(&self.0));
        let folder = folder.with_context(|| format!("cannot write in {}", self.0.display()))?;
        let _ = folder.lock();
        Ok(folder)
    }

    fn keep(
        &self,
        path: PathBuf,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        store_whole(&path, write).with_context(|| format!("cannot write {}", path.display()))
    }

    pub(super) fn save(&self, proposal: &Proposal) -> Result<()> {
        self.keep(self.path(&proposal.id, "json"), |out| {
            serde_json::to_writer_pretty(&mut *out, proposal)?;
            writeln!(out)
        })
    }

    pub(super) fn save_plan(&self, plan: &Plan) -> Result<()> {
        self.keep(self.path(&plan.digest(), "plan"), |out| plan.write(out))
    }
}
