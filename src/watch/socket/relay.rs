//! The caller's side: a watch whose cluster has a watcher shows that one's problems, and keeps no book.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use jiff::SignedDuration;
use tokio::time::{sleep, timeout};

use crate::cluster::attach::wire::{self, Conclusions, Reread};
use crate::cluster::attach::{AttachState, WatcherLink};
use crate::cluster::facts::together;
use crate::model::Control;
use crate::watch::{Duty, Situation, Watch};

/// How long a command waits for a watcher that has just started to judge everything once.
const FIRST_JUDGEMENTS: Duration = Duration::from_secs(30);
/// A watcher that still polls but has not judged outages for so long is stuck, as on a hung disk.
const STUCK: SignedDuration = SignedDuration::from_secs(60);

impl Watch {
    /// The watcher's problems, or else those of one look.
    pub async fn ask_or_look(self: &Arc<Self>, control: &Control) -> Result<()> {
        let has_tried = |known: &Conclusions, duty: Duty| {
            let state = known.duties.iter().find(|it| it.name == duty.name());
            state.is_some_and(|it| it.done.is_some() || it.failure.is_some())
        };
        let has_judged = |known: &Option<Conclusions>| {
            let mut judgements = Duty::ALL.into_iter().filter(|duty| duty.judges());
            known.as_ref().is_some_and(|known| judgements.all(|duty| has_tried(known, duty)))
        };
        let ask = async {
            while let Some(watcher) = self.keeper().await {
                watcher.ask_for_problems(true);
                if watcher.conclusions().clone().wait_for(has_judged).await.is_ok() {
                    break;
                }
            }
            Ok(())
        };
        together(vec![timeout(FIRST_JUDGEMENTS, ask).map(|it| it.unwrap_or(Ok(())))], control)
            .await?;
        if self.show_watchers_problems() { Ok(()) } else { self.look(control).await }
    }

    /// Shows the problems of whatever watcher there is, until the future is dropped.
    pub(in crate::watch) async fn relay(&self) {
        let mut standings = self.cluster().attachment.standings().clone();
        loop {
            let standing = standings.borrow_and_update().clone();
            if let AttachState::Attached(watcher) = standing {
                watcher.ask_for_problems(false);
                let mut conclusions = watcher.conclusions().clone();
                let mut shown = None::<Conclusions>;
                while conclusions.changed().await.is_ok() {
                    let known = self.watchers_conclusions();
                    // Most beats bring nothing new, and must not undo a mark that was just made here.
                    let is_shown = known.as_ref().zip(shown.as_ref()).is_some_and(|(new, old)| {
                        Arc::ptr_eq(&new.problems, &old.problems)
                            && Arc::ptr_eq(&new.unconfirmed, &old.unconfirmed)
                    });
                    if !is_shown {
                        self.show_watchers_problems();
                    }
                    shown = known;
                }
            }
            if standings.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// The watcher that keeps the book for all of our nodes, if one does.
    pub(in crate::watch) async fn keeper(&self) -> Option<Arc<WatcherLink>> {
        self.cluster().attachment.watcher().await.filter(|watcher| self.keeps_book(watcher))
    }

    fn keeps_book(&self, watcher: &WatcherLink) -> bool {
        let (now, known) = (self.cluster().now(), watcher.conclusions().borrow());
        let mut duties = known.iter().flat_map(|known| &known.duties);
        let judged = duties.find(|it| it.name == Duty::Outages.name()).and_then(|it| it.done);
        watcher.has_our_nodes && judged.is_none_or(|judged| now.duration_since(judged) < STUCK)
    }

    fn watchers_conclusions(&self) -> Option<Conclusions> {
        let watcher = self.cluster().attachment.attached().filter(|it| self.keeps_book(it))?;
        watcher.conclusions().borrow().clone()
    }

    /// Says whether there are any to show.
    fn show_watchers_problems(&self) -> bool {
        let Some(known) = self.watchers_conclusions() else { return false };
        self.publish(Vec::clone(&known.problems), Vec::clone(&known.unconfirmed));
        true
    }

    /// The problems are as old as the watcher's judgements. Ours only serve the screens.
    pub(in crate::watch) fn with_watchers_duties(&self, mut situation: Situation) -> Situation {
        let Some(known) = self.watchers_conclusions() else { return situation };
        for duty in Duty::ALL {
            let theirs = known.duties.iter().find(|it| it.name == duty.name());
            let state = situation.duties.entry(duty).or_default();
            state.done = theirs.and_then(|it| it.done);
            state.failure = state.failure.take().or_else(|| theirs?.failure.clone());
        }
        situation
    }

    /// Waits for the facts that a watcher already has, which spares the nodes a reading.
    pub(in crate::watch) async fn take_watchers_facts(&self, control: &Control) -> Result<()> {
        let cluster = self.cluster();
        if cluster.attachment.watcher().await.is_some() {
            // The fleet is drawn first.
            sleep(2 * wire::BEAT).await;
            let mut known = Vec::new();
            for host in cluster.hosts.iter().chain(&cluster.peers) {
                known.push(cluster.reread_by_watcher(&host.name, Reread::KnownFacts).map(Ok));
            }
            together(known, control).await?;
        }
        Ok(())
    }
}
