//! Drafting, confirming and revoking an approval, and the words for it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};

use super::store::{
    self, Approval, ApprovalKind, ApprovalSignature, ApprovalState, ChangedWeights,
};
use crate::apply::{index, new_id};
use crate::cluster::Cluster;
use crate::model::text::{clock, count, some_of};
use crate::model::{NodeName, nodeset};
use crate::ops::balance::other_weights;
use crate::ops::runs::{login, who};
use crate::thermal::place::{self, BANDS, TURN_SECONDS};

const LONGEST_DAYS: i64 = 90;
const LONGEST_REASON: usize = 500;
const USUAL_DRAINS: usize = 2;
const MOST_DRAINS: usize = 10;
/// Of each kind. Older ones are deleted, with their journals.
const APPROVALS_KEPT: usize = 10;

/// What an admin asks to allow.
#[derive(Clone)]
pub struct AskedApproval {
    pub kind: ApprovalKind,
    pub nodes: Vec<NodeName>,
    pub cap: Option<usize>,
    pub until: Timestamp,
    pub reason: String,
}

/// An approval that is yet to be confirmed, with what the admin should know first.
#[derive(Clone)]
pub struct DraftApproval {
    pub approval: Approval,
    pub warnings: Vec<String>,
}

/// An approval, with what has been done under it.
#[derive(Clone)]
pub struct ListedApproval {
    pub approval: Approval,
    /// Its cluster's state folder.
    pub state: PathBuf,
    /// The latest first.
    pub runs: Vec<index::ListedJournal>,
    /// The nodes that still have a weight that it gave, and those whose weight an admin has changed.
    pub changed: Vec<NodeName>,
    pub left_alone: Vec<NodeName>,
}

impl ApprovalKind {
    pub fn usual_cap(self, nodes: usize) -> usize {
        match self {
            Self::Weights => place::usual_cap(nodes),
            Self::Reservations => nodes.div_ceil(2),
            Self::Drains => USUAL_DRAINS,
        }
    }

    pub fn purpose(self) -> &'static str {
        match self {
            Self::Weights => "keep Slurm's node weights following the heat",
            Self::Reservations => "reserve nodes that admins or any user's job ask for",
            Self::Drains => "drain nodes that have a critical problem",
        }
    }
}

fn signature() -> ApprovalSignature {
    ApprovalSignature { by: who(), time: Timestamp::now() }
}

impl Approval {
    /// What is confirmed, as labelled lines.
    pub fn terms(&self) -> Vec<(&'static str, String)> {
        let cap = count(self.cap, "node");
        let (cap, afterwards) = match self.kind {
            ApprovalKind::Weights => {
                (format!("{cap} changed every {TURN_SECONDS} s"), "the old weights are put back")
            }
            ApprovalKind::Reservations => {
                (format!("{cap} reserved at one time"), "reservations stay until their own end")
            }
            ApprovalKind::Drains => (
                format!("{cap} drained at one time; with more failing, a person is told"),
                "drains stay. One for a fault that shows only under load is always yours to lift",
            ),
        };
        let mut lines = vec![
            ("allows", format!("the watcher to {}", self.kind.purpose())),
            ("nodes", nodeset::fold(&self.nodes)),
            ("slurm", self.controller.clone()),
            ("cap", cap),
            ("until", format!("{}; then {afterwards}", clock(self.until))),
            ("reason", self.reason.clone()),
        ];
        let signed = [
            ("by", Some(&self.confirmed)),
            ("seconded", self.seconded.as_ref()),
            ("revoked", self.revoked.as_ref()),
        ];
        for (label, it) in signed {
            lines.extend(it.map(|it| (label, format!("{} at {}", it.by, clock(it.time)))));
        }
        lines.extend(self.replaced_by.iter().map(|id| ("replaced", format!("by approval {id}"))));
        if self.state(Timestamp::now()) == ApprovalState::Waiting {
            lines.push(("waits", format!("for a second login: kilter allow approve {}", self.id)));
        }
        lines
    }
}

impl ListedApproval {
    /// It has ended, and Slurm may still have weights that it gave.
    pub fn is_unfinished(&self) -> bool {
        self.approval.state(Timestamp::now()).has_ended() && !self.changed.is_empty()
    }

    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let (mut lines, id) = (self.approval.terms(), &self.approval.id);
        let [changed, left_alone] = [&self.changed, &self.left_alone].map(nodeset::fold);
        if self.is_unfinished() {
            let next = format!("a watcher puts them back, and so does kilter allow revoke {id}");
            lines.push(("not back", format!("the weights of {changed}; {next}")));
        }
        if !left_alone.is_empty() {
            lines.push(("leaves", format!("{left_alone}, whose weight someone else has changed")));
        }
        lines
    }
}

/// One run under an approval, on a line. Blocks on the disk.
pub fn run_line(journal: &index::ListedJournal) -> String {
    let time = journal.order.strftime("%m-%d %R UTC");
    let what = journal.summary().map_or_else(
        |error| error.to_string(),
        |run| {
            let title = run.title.rsplit_once(super::gate::UNDER).map_or(&*run.title, |it| it.0);
            let ending = match (&*run.state, run.is_complete) {
                ("apply finished", true) => String::new(),
                ("apply finished", false) => " (not all done)".to_owned(),
                (state, _) => format!(" ({state})"),
            };
            format!("{title}{ending}: {}", crate::model::text::clipped(&run.nodes, 120))
        },
    );
    format!("{}  {time}  {what}", journal.run())
}

/// The approvals in these state folders: those that have not ended, and then the latest first.
/// Blocks on the disk.
pub fn list(states: &[PathBuf], require_approval: bool) -> Result<Vec<ListedApproval>> {
    let mut all = Vec::new();
    for state in states {
        let weights = ChangedWeights::read(state)?;
        for kind in ApprovalKind::ALL {
            for approval in store::of_kind(state, kind, require_approval)? {
                let own = weights.nodes.iter().filter(|_| weights.approval == approval.id);
                all.push(ListedApproval {
                    state: state.clone(),
                    runs: index::list([approval.folder(state)])?,
                    changed: own
                        .clone()
                        .filter(|it| it.1.is_changed())
                        .map(|it| it.0.clone())
                        .collect(),
                    left_alone: own
                        .filter(|it| it.1.is_left_alone())
                        .map(|it| it.0.clone())
                        .collect(),
                    approval,
                });
            }
        }
    }
    let now = Timestamp::now();
    all.sort_by_key(|ListedApproval { approval: it, .. }| {
        (it.state(now).has_ended(), std::cmp::Reverse(it.confirmed.time))
    });
    Ok(all)
}

/// One of the cluster's approvals for weights, by its whole id.
pub fn find(cluster: &Cluster, id: &str) -> Result<Approval> {
    let all =
        store::of_kind(&cluster.state, ApprovalKind::Weights, cluster.settings.require_approval)?;
    all.into_iter().find(|it| it.id == id).with_context(|| format!("approval {id} is gone"))
}

pub async fn draft(cluster: &Cluster, asked: AskedApproval) -> Result<DraftApproval> {
    let AskedApproval { kind, nodes, cap, until, reason } = asked;
    cluster.refuse_slip()?;
    let (reason, confirmed) = (reason.trim().to_owned(), signature());
    ensure!(!reason.is_empty(), "give a reason: the next admin will want it");
    ensure!(
        reason.chars().count() <= LONGEST_REASON,
        "a reason has at most {LONGEST_REASON} characters"
    );
    ensure!(
        until.duration_since(confirmed.time) <= SignedDuration::from_hours(24 * LONGEST_DAYS + 1),
        "an approval lasts at most {LONGEST_DAYS} days; give a new one before it ends"
    );
    ensure!(cap != Some(0), "a cap of 0 would allow nothing");
    ensure!(
        kind != ApprovalKind::Drains || cap <= Some(MOST_DRAINS),
        "the cap for drains is at most {MOST_DRAINS}: more failing nodes than that need a person"
    );
    let controller = cluster.slurm.driver.address().await.context("an approval needs Slurm")?;
    let queue = cluster.slurm.queue().await?;
    let (nodes, strangers): (BTreeSet<_>, BTreeSet<_>) =
        nodes.into_iter().partition(|it| queue.node(it).is_some());
    let strangers = nodeset::fold(&strangers);
    ensure!(!nodes.is_empty(), "Slurm has none of {strangers}; name its nodes with -w or -i");
    let mut warnings = Vec::from_iter(
        (!strangers.is_empty()).then(|| format!("{strangers} is left out: Slurm has no such node")),
    );
    let require_approval = cluster.settings.require_approval;
    for old in store::of_kind(&cluster.state, kind, require_approval)? {
        if !old.state(confirmed.time).has_ended() {
            warnings.push(format!(
                "it replaces approval {}, for {}",
                old.id,
                nodeset::fold(&old.nodes)
            ));
        }
    }
    if kind == ApprovalKind::Weights {
        let changed = ChangedWeights::read(&cluster.state)?;
        let others = other_weights(&queue, &changed, |it| nodes.contains(it));
        let own = nodes.iter().filter_map(|it| Some(changed.own(queue.node(it)?)));
        let tiers = place::tiers(own, &others);
        let narrow = Vec::from_iter(
            tiers.iter().filter(|(_, [first, last])| last - first < BANDS).map(|it| it.0),
        );
        if !narrow.is_empty() {
            let weights = some_of(narrow, 4);
            warnings.push(format!(
                "the site's order is kept, which leaves few bands or none to the nodes of weight {weights}"
            ));
        }
        let switches =
            BTreeSet::from_iter(nodes.iter().filter_map(|it| queue.node(it)?.switch.as_ref()));
        if switches.len() > 1 {
            warnings.push(
                "Slurm goes by weight before topology, so a job may be split across switches"
                    .to_owned(),
            );
        }
        if tiers.keys().any(|own| others.contains(own)) {
            warnings.push(
                "other nodes of their partitions keep their weight, so they count as coolest"
                    .to_owned(),
            );
        }
    }
    if kind == ApprovalKind::Reservations && cluster.settings.org.is_none() {
        warnings.push(
            "no organization file is set, so only the cap limits what one user's job gets"
                .to_owned(),
        );
    }
    if cluster.attachment.watcher().await.is_none() {
        warnings.push(
            "no watcher was found here, and nothing is done until kilter watch runs".to_owned(),
        );
    }
    let approval = Approval {
        id: new_id(),
        kind,
        cap: cap.unwrap_or_else(|| kind.usual_cap(nodes.len())),
        nodes,
        reason,
        until,
        origin: cluster.origin.clone(),
        controller,
        confirmed,
        needs_second: require_approval,
        seconded: None,
        revoked: None,
        replaced_by: None,
    };
    Ok(DraftApproval { approval, warnings })
}

/// Stores an approval that the admin has confirmed.
pub fn confirm(cluster: &Cluster, approval: &Approval) -> Result<()> {
    cluster.permit()?;
    let (state, now) = (&cluster.state, Timestamp::now());
    let older = store::of_kind(state, approval.kind, cluster.settings.require_approval)?;
    // It is the latest even if another admin's clock is ahead.
    let after = older.first().map(|it| it.confirmed.time + SignedDuration::from_nanos(1));
    let confirmed = ApprovalSignature { time: after.map_or(now, |it| it.max(now)), ..signature() };
    Approval { confirmed, ..approval.clone() }.save(state)?;
    let needed = ChangedWeights::read(state)?.approval;
    for old in older
        .iter()
        .skip(APPROVALS_KEPT - 1)
        .filter(|it| it.state(now).has_ended() && it.id != needed)
    {
        // One that stays is tried again with the next approval.
        let _ = std::fs::remove_dir_all(old.folder(state));
    }
    Ok(())
}

/// Says why the caller cannot be the second login for an approval.
pub fn may_second(approval: &Approval) -> Result<()> {
    let (id, state) = (&approval.id, approval.state(Timestamp::now()));
    ensure!(!state.has_ended(), "approval {id} is {}; give a new one", state.name());
    ensure!(approval.seconded.is_none(), "approval {id} has two logins' word already");
    ensure!(
        login(&who()) != login(&approval.confirmed.by),
        "you gave approval {id} yourself, so another login must approve it"
    );
    Ok(())
}

/// Gives a second login's word, once that has been confirmed.
pub fn second(state: &Path, approval: &Approval) -> Result<()> {
    may_second(approval)?;
    approval.sign(state, store::SECONDED, &signature())
}

/// Ends an approval at once, without waiting for the watcher or for Slurm.
pub fn revoke(state: &Path, approval: &Approval) -> Result<()> {
    match approval.state(Timestamp::now()).has_ended() {
        true => Ok(()),
        false => approval.sign(state, store::REVOKED, &signature()),
    }
}
