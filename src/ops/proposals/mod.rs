//! Proposing a plan to a second admin, deciding on one, and holding a run to that decision.
//!
//! This guards against mistakes, not against root: whoever can write to the state folder or set
//! their own environment can get round it.

mod record;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::runs::{login, who};
use crate::apply::Preview;
use crate::cluster::Cluster;
use crate::cluster::settings::Settings;
use crate::ops;
use crate::plan::Step;
use crate::plan::changes::Direction;
use crate::slurm::plan::SlurmAction;
pub use record::{Proposal, ProposalEvent, ProposalState, Proposals};

const NOTE_LIMIT: usize = 1_000;

fn event(event: ProposalState, note: &str) -> Result<ProposalEvent> {
    ensure!(note.len() <= NOTE_LIMIT, "a note is at most {NOTE_LIMIT} bytes");
    let note = Vec::from_iter(note.split_whitespace()).join(" ");
    Ok(ProposalEvent { event, user: who(), time: Timestamp::now(), note, run: None })
}

impl Proposal {
    /// Whether the person at this console is the one to act: to decide on another's proposal, or
    /// to apply their own.
    pub fn waits_for_me(&self) -> bool {
        let is_mine = self.proposer() == login(&who());
        self.state() == if is_mine { ProposalState::Approved } else { ProposalState::Proposed }
    }
}

impl Proposals {
    /// The latest first, and then what is wrong with those that cannot be read. Blocks on the disk.
    pub fn list(&self, only_open: bool) -> Result<(Vec<Proposal>, Vec<anyhow::Error>)> {
        let (mut all, mut damaged) = (Vec::new(), Vec::new());
        for id in self.ids(only_open)? {
            match self.read(&id) {
                Ok(read) => all.extend(read.filter(|it| !only_open || it.state().is_open())),
                Err(error) => damaged.push(error),
            }
        }
        all.sort_by_key(|it| std::cmp::Reverse(it.events.last().map(|last| last.time)));
        Ok((all, damaged))
    }

    /// The proposal whose id begins with `name`, if there is one.
    pub fn find(&self, name: &str) -> Result<Option<Proposal>> {
        let (name, mut ids) = (name.trim().to_lowercase(), self.ids(false)?);
        ids.retain(|id| !name.is_empty() && id.starts_with(&name));
        ensure!(ids.len() < 2, "{} proposals begin with {name}; type more of the id", ids.len());
        ids.first().map_or(Ok(None), |id| self.read(id))
    }

    /// What the proposer was shown, with what has been said of it.
    pub fn preview(&self, proposal: &Proposal) -> Result<Preview> {
        let mut preview = Preview::apply(self.plan(proposal)?, &|_| true);
        preview.proposal = Some(proposal.story());
        Ok(preview)
    }

    /// Approves or rejects a proposal as it was `shown`. Its proposer can only reject it.
    pub fn decide(&self, shown: &Proposal, verdict: ProposalState, note: &str) -> Result<Proposal> {
        let (_turn, id) = (self.take_turn()?, &shown.id);
        let mut proposal = self.read(id)?.with_context(|| format!("proposal {id} is gone"))?;
        ensure!(
            proposal.round().first() == shown.round().first(),
            "proposal {id} has been made anew since it was shown; read it again"
        );
        require_open_to(&proposal, verdict)?;
        ensure!(
            verdict == ProposalState::Approved || !note.trim().is_empty(),
            "say in a note why it is rejected"
        );
        proposal.events.push(event(verdict, note)?);
        self.save(&proposal).map(|()| proposal)
    }
}

fn require_open_to(proposal: &Proposal, verdict: ProposalState) -> Result<()> {
    let (id, state) = (&proposal.id, proposal.state());
    ensure!(state.is_open(), "proposal {id} is {}, so there is nothing to decide", state.word());
    ensure!(
        verdict != ProposalState::Approved || login(&who()) != "root",
        "root could be anyone, even the proposer; approve under your own login or through sudo"
    );
    ensure!(
        verdict != ProposalState::Approved || proposal.proposer() != login(&who()),
        "you proposed {id} yourself, so another login has to approve it"
    );
    Ok(())
}

/// Says why this admin may not give this verdict, before they are asked for it.
pub fn admit_verdict(
    settings: &Settings,
    proposal: &Proposal,
    verdict: ProposalState,
) -> Result<()> {
    ensure!(!settings.read_only, "Kilter is read-only here, so it decides on no proposal");
    require_open_to(proposal, verdict)
}

/// Puts what is chosen of a plan before the team. No node is changed.
pub async fn propose(cluster: &Cluster, preview: &Preview, note: &str) -> Result<Proposal> {
    ensure!(preview.direction() == Direction::Apply, "an undo needs no approval; just run it");
    ensure!(!note.trim().is_empty(), "say in a note what it is for");
    ensure!(preview.steps().next().is_some(), "it changes nothing, so there is nothing to propose");
    ensure!(
        !preview.has_larger_waves(),
        "a proposal has waves of the usual size; leave out --wave"
    );
    ops::runs::vet(cluster, preview).await?;
    let (plan, store) = (preview.chosen_plan().context(BROKEN)?, Proposals::of(cluster));
    let summary = Preview::apply(plan.clone().into_owned(), &|_| true).summary();
    let (new, proposed) = (Proposal::of(&plan, summary), event(ProposalState::Proposed, note)?);
    let _turn = store.take_turn()?;
    let mut proposal = store.read(&new.id)?.unwrap_or(new);
    if proposal.state().is_open() && store.plan(&proposal).is_ok() {
        bail!("it is proposal {} already: {}", proposal.id, proposal.story());
    }
    proposal.events.push(proposed);
    store.save_plan(&plan)?;
    store.save(&proposal).map(|()| proposal)
}

const BROKEN: &str = "a change that others must follow was skipped";

/// The proposal of exactly the steps that are chosen.
pub(super) fn of_preview(cluster: &Cluster, preview: &Preview) -> Result<Option<Proposal>> {
    match preview.chosen_plan() {
        Ok(plan) if preview.direction() == Direction::Apply => {
            Proposals::of(cluster).read(&plan.digest())
        }
        _ => Ok(None),
    }
}

/// Taking back, taking a node out of service and measuring cannot wait for a second admin.
fn needs_approval(cluster: &Cluster, preview: &Preview) -> bool {
    let is_free = |step: &Step| {
        step.only_measures() || matches!(step.action.slurm(), Some(SlurmAction::Drain { .. }))
    };
    cluster.settings.require_approval
        && preview.direction() == Direction::Apply
        && !preview.steps().all(is_free)
}

/// With `require_approval`, refuses what no other login has approved in exactly this form.
/// A rejection holds without that setting too.
pub fn require_approval(cluster: &Cluster, preview: &Preview) -> Result<()> {
    // Where no approval is needed, a damaged proposal stops no run.
    let known = of_preview(cluster, preview).ok().flatten();
    let rejected = known.filter(|it| it.state() == ProposalState::Rejected);
    if let Some(it) = rejected.filter(|it| !it.covers(&preview.run().id)) {
        bail!("nothing was changed: the plan was {}. To try again, propose it again", it.story());
    }
    if !needs_approval(cluster, preview) {
        return Ok(());
    }
    let (is_resume, store) = (!preview.run().passes.is_empty(), Proposals::of(cluster));
    let again = "propose it with --propose NOTE, or in the console's Plan screen";
    let why = match of_preview(cluster, preview)? {
        _ if preview.has_larger_waves() => "larger waves were not approved".to_owned(),
        _ if is_resume && preview.skips_any() => {
            "a resume cannot skip what was approved".to_owned()
        }
        Some(it) if it.is_approved_for(&who()) || it.covers(&preview.run().id) => return Ok(()),
        Some(it) => match it.state() {
            ProposalState::Proposed => format!("proposal {} still waits for another login", it.id),
            ProposalState::Approved => {
                format!(
                    "only you have approved it, so {} or another admin applies it",
                    it.proposer()
                )
            }
            ProposalState::Lapsed => format!("proposal {} has lapsed; {again}", it.id),
            ProposalState::Rejected | ProposalState::Applied => {
                let last = it.events.last().map(ProposalEvent::text).unwrap_or_default();
                format!("it was {last}. To try again, {again}")
            }
        },
        None if store.read(&preview.plan().digest())?.is_some() => {
            format!("the whole plan was proposed, not this part of it; take it whole, or {again}")
        }
        None => format!("nobody has approved this plan in this form; {again}"),
    };
    bail!("nothing was changed: require_approval is set, and {why}")
}

/// Closes the proposal of a run that is about to begin, so that an approval serves one run.
pub(super) fn use_up(cluster: &Cluster, preview: &Preview) -> Result<()> {
    let (store, run) = (Proposals::of(cluster), &preview.run().id);
    let open = || {
        let proposal = of_preview(cluster, preview).ok().flatten();
        let is_unused = |it: &Proposal| it.state().is_open() || it.state() == ProposalState::Lapsed;
        proposal.filter(|it| is_unused(it) && !it.covers(run) && !preview.is_idle())
    };
    let _turn = open().map(|_| store.take_turn()).transpose()?;
    require_approval(cluster, preview)?;
    let Some(mut proposal) = open() else { return Ok(()) };
    let applied = event(ProposalState::Applied, "")?;
    proposal.events.push(ProposalEvent { run: Some(run.clone()), ..applied });
    store.save(&proposal)
}
