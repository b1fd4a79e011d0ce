//! Asking Slurm no more often than it can bear.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::state::{Accounts, FinishedFilter, FinishedJob, Queue};
use super::{Absent, Slurm, SlurmClient, SlurmError, SlurmReply, SlurmSettings};
use crate::model::{Host, lock};
use crate::transport::Connector;

/// The controller serves everyone, so it is asked no more often than this unless the admin asks.
const FRESH: Duration = Duration::from_secs(30);

const NOT_HERE: &str = "no Slurm is configured on this machine; name the host that has its \
                        commands with `slurm = \"HOST\"` in the inventory, or with -i slurm:HOST";
const NOT_RECORDED: &str = "a recording has no Slurm";

type Answer<T> = Result<Arc<T>, SlurmError>;

/// The latest answer to one question, be it a failure.
struct Cached<T> {
    latest: Mutex<Option<(Option<Instant>, Answer<T>)>>,
    asking: tokio::sync::Mutex<()>,
}

impl<T> Cached<T> {
    fn new() -> Self {
        Self { latest: Mutex::new(None), asking: Default::default() }
    }

    /// Whoever comes while it is being asked for shares the answer.
    async fn get(&self, ask: SlurmReply<'_, T>) -> Answer<T> {
        let _turn = self.asking.lock().await;
        if let Some((Some(asked), answer)) = &*lock(&self.latest)
            && asked.elapsed() < FRESH
        {
            return answer.clone();
        }
        let answer = ask.await.map(Arc::new);
        *lock(&self.latest) = Some((Some(Instant::now()), answer.clone()));
        answer
    }

    async fn expire(&self) {
        let _turn = self.asking.lock().await;
        lock(&self.latest).iter_mut().for_each(|(asked, _)| *asked = None);
    }
}

/// A cluster's Slurm, with its latest answers.
pub struct Controller {
    pub driver: Box<dyn Slurm>,
    queue: Cached<Queue>,
    accounts: Cached<Accounts>,
    /// The inventory is Slurm's own list of nodes.
    pub is_inventory: bool,
}

impl Controller {
    pub fn new(slurm: impl Slurm + 'static) -> Self {
        Self {
            driver: Box::new(slurm),
            queue: Cached::new(),
            accounts: Cached::new(),
            is_inventory: false,
        }
    }

    pub fn recorded() -> Self {
        Self::new(Absent(NOT_RECORDED))
    }

    /// On the host that the inventory names, or else on this machine if it has a Slurm.
    pub fn live(host: Option<&Host>, connector: &Connector, settings: &SlurmSettings) -> Self {
        match host {
            Some(host) => Self::new(SlurmClient::new(connector.ssh(host), &host.name, settings)),
            None if settings.is_local() => {
                Self::new(SlurmClient::new(connector.local(), "this machine", settings))
            }
            None => Self::new(Absent(NOT_HERE)),
        }
    }

    /// Slurm's nodes, jobs and reservations, at most 30 s old. `Missing` is no fault.
    pub async fn queue(&self) -> Result<Arc<Queue>, SlurmError> {
        self.queue.get(self.driver.queue()).await
    }

    /// The latest answer to `queue`, however old, without waiting.
    pub fn known_queue(&self) -> Option<Result<Arc<Queue>, SlurmError>> {
        lock(&self.queue.latest).as_ref().map(|(_, answer)| answer.clone())
    }

    /// What could not be read of Slurm's latest answers.
    pub fn warning(&self) -> Option<String> {
        self.driver.warning()
    }

    /// Slurm's accounts and users, at most 30 s old.
    pub async fn accounts(&self) -> Result<Arc<Accounts>, SlurmError> {
        self.accounts.get(self.driver.accounts()).await
    }

    pub async fn finished_jobs(
        &self,
        which: &FinishedFilter,
    ) -> Result<Vec<FinishedJob>, SlurmError> {
        self.driver.finished(which).await
    }

    /// Has the next question put to Slurm afresh: on the admin's request, and after a change.
    pub async fn expire(&self) {
        self.queue.expire().await;
        self.accounts.expire().await;
    }
}
