//! The watch: it looks when a look is due, and keeps the [`Situation`] that every front draws.
//!
//! A command is one pass of it, a console runs it for as long as it is open, and `kilter watch`
//! runs it with nobody there.

mod accounts;
mod book;
pub mod check;
pub mod describe;
mod due;
mod duties;
pub mod handover;
mod inputs;
pub mod json;
mod marks;
pub mod requests;
mod reread;
mod serve;
mod situation;
pub mod socket;
mod symptoms;
pub mod tell;
#[cfg(test)]
mod tests;
mod unattended;
mod watcher;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};

use crate::cluster::Cluster;
use crate::model::lock;
use crate::model::problem::{Problem, Symptom};
use book::{Book, Judgement};
pub use due::Duty;
pub use situation::Situation;
pub use watcher::Watcher;

/// One cluster under watch.
pub struct Watch {
    /// A watcher replaces it when its files change.
    cluster: Mutex<Arc<Cluster>>,
    started: Timestamp,
    replaced: Notify,
    situation: Mutex<Situation>,
    book: Mutex<Book>,
    problems: watch::Sender<Arc<Vec<Problem>>>,
    timetable: due::Timetable,
    rereads: Mutex<reread::Rereads>,
    unattended: unattended::UnattendedState,
    served: serve::ServedRequests,
    /// Only a watcher follows its files.
    inputs: Option<inputs::FollowedFiles>,
}

impl Watch {
    /// Contacts no node.
    pub fn new(cluster: Arc<Cluster>) -> Arc<Self> {
        Self::following(cluster, None)
    }

    fn following(cluster: Arc<Cluster>, inputs: Option<inputs::FollowedFiles>) -> Arc<Self> {
        Arc::new(Self {
            started: cluster.now(),
            cluster: cluster.into(),
            replaced: Notify::new(),
            situation: Mutex::default(),
            book: Mutex::default(),
            problems: watch::Sender::default(),
            timetable: Default::default(),
            rereads: Mutex::default(),
            unattended: Default::default(),
            served: Default::default(),
            inputs,
        })
    }

    /// Whether this is `kilter watch`, rather than a console or a command.
    fn is_watcher(&self) -> bool {
        self.inputs.is_some()
    }

    pub fn cluster(&self) -> Arc<Cluster> {
        lock(&self.cluster).clone()
    }

    /// All that is known now, without waiting for anything.
    pub fn situation(&self) -> Situation {
        let fleet = self.cluster().snapshot();
        let own = lock(&self.situation).clone();
        self.with_watchers_duties(Situation { fleet, ..own })
    }

    /// The open problems, worst first, and then those that cleared within a day.
    pub fn problems(&self) -> watch::Receiver<Arc<Vec<Problem>>> {
        self.problems.subscribe()
    }

    /// The open problems, and those that have cleared since then. Blocks on the disk.
    pub fn problems_since(&self, since: Timestamp) -> Result<Vec<Problem>> {
        let cluster = self.cluster();
        let mut all = Vec::clone(&self.problems.borrow());
        let mut older = cluster.history.problems(since)?;
        older
            .retain(|old| concerns(&cluster, &old.symptom) && all.iter().all(|it| it.id != old.id));
        all.append(&mut older);
        all.retain(|it| it.cleared.is_none_or(|cleared| cleared >= since));
        book::rank(&mut all);
        Ok(all)
    }

    /// Takes judgements into the book, unless a watcher keeps it.
    async fn enter(self: &Arc<Self>, judgements: Vec<Judgement>) -> Result<()> {
        if self.keeper().await.is_some() {
            return Ok(());
        }
        let watch = self.clone();
        let take = |book: &mut Book| judgements.into_iter().for_each(|it| book.take(it));
        Ok(tokio::task::spawn_blocking(move || drop(watch.revise(take))).await?)
    }

    /// Changes the book as history has it, so that several Kilters keep one list. Where history
    /// fails, the change holds in memory, and that failure is a problem too. Blocks on the disk.
    fn revise(&self, change: impl FnOnce(&mut Book)) -> Result<()> {
        let (cluster, mut book, mut change) = (self.cluster(), lock(&self.book), Some(change));
        let since = cluster.now().checked_sub(book::REMEMBERED).unwrap_or(Timestamp::MIN);
        // Without history, an onset is only as first seen.
        book.last_watched.get_or_insert_with(|| cluster.history.last_polled(self.started).ok()?);
        let saved = cluster.history.change_problems(since, |stored| {
            book.adopt(stored, since);
            change.take().into_iter().for_each(|change| change(&mut book));
            book.problems.clone()
        });
        change.into_iter().for_each(|change| change(&mut book));
        book.failure = saved.as_ref().err().map(|error| format!("{error:#}"));
        self.publish(book.problems.clone(), book.unconfirmed().cloned().collect());
        saved
    }

    fn publish(&self, mut problems: Vec<Problem>, mut unconfirmed: Vec<Symptom>) {
        let cluster = self.cluster();
        problems.retain(|it| concerns(&cluster, &it.symptom));
        unconfirmed.retain(|it| concerns(&cluster, it));
        book::rank(&mut problems);
        let problems = Arc::new(problems);
        cluster.know_problems(problems.clone());
        let mut situation = lock(&self.situation);
        situation.unconfirmed = Arc::new(unconfirmed);
        if situation.problems != problems {
            situation.problems = problems.clone();
            self.problems.send_replace(problems);
        }
    }
}

/// Under -w or -x, only the problems of the chosen nodes are shown.
fn concerns(cluster: &Cluster, symptom: &Symptom) -> bool {
    let nodes = &symptom.nodes;
    !cluster.is_narrowed || nodes.is_empty() || nodes.iter().any(|it| cluster.is_chosen(it))
}
