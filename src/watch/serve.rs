//! Keeping requests for nodes served, and their reservations in step under a standing approval.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};

use super::Watch;
use crate::model::{Control, lock};
use crate::ops::discover::NodePools;
use crate::ops::requests::{RequestDesk, ReservationAttempts};
use crate::resources::discover::{JobRequest, RequestBook, StreamEvent};
use crate::slurm::plan::RESERVATION_PREFIX;
use crate::slurm::state::Queue;

/// The requests that a watch serves. Unless it is a watcher, it has none until it is asked.
#[derive(Default)]
pub struct ServedRequests {
    desk: Mutex<Option<Arc<RequestDesk>>>,
    attempts: tokio::sync::Mutex<ReservationAttempts>,
}

impl Watch {
    /// Has it serve these requests in place of the stored ones.
    pub(super) fn serve(&self, desk: Arc<RequestDesk>) {
        *lock(&self.served.desk) = Some(desk);
    }

    /// The requests that it serves from now on. A recording's are not stored.
    pub fn requests(&self) -> Arc<RequestDesk> {
        let (cluster, mut desk) = (self.cluster(), lock(&self.served.desk));
        desk.take_if(|it| !Arc::ptr_eq(it.node_pools.home(), &cluster));
        let is_stored = !cluster.is_recorded();
        desk.get_or_insert_with(|| RequestDesk::new(NodePools::of(cluster), is_stored)).clone()
    }

    /// Until then, a node that is only unread would pass for lost.
    fn knows_the_nodes(&self) -> bool {
        self.cluster().is_recorded() || lock(&self.rereads).has_swept()
    }

    /// Changes a request, and answers at once.
    pub async fn change_request(
        &self,
        event: StreamEvent,
        control: &Control,
    ) -> Result<Arc<RequestBook>> {
        let desk = self.requests();
        ensure!(
            !(desk.is_stored && self.cluster().settings.read_only),
            "Kilter is read-only here, and a stored request can lead to a reservation"
        );
        ensure!(self.knows_the_nodes(), "the nodes have not been looked over yet; try again");
        desk.look(control).await?;
        desk.serve(Some(event), self.keeper().await.is_none()).await
    }

    pub(super) async fn serve_requests(self: &Arc<Self>, control: &Control) -> Result<()> {
        if !self.is_watcher() && lock(&self.served.desk).is_none() {
            return Ok(());
        }
        let desk = self.requests();
        if desk.is_stored {
            desk.reread().await?;
            let book = desk.book();
            let has_work = |queue: Arc<Queue>| {
                let requests =
                    queue.reservations.iter().map(|it| it.name.strip_prefix(RESERVATION_PREFIX));
                requests.flatten().any(|name| book.released.contains_key(name))
                    || JobRequest::all(&queue).next().is_some()
            };
            let is_idle = book.requests.is_empty() && !self.queue().is_some_and(has_work);
            let is_anothers = !self.is_watcher()
                && (desk.unseen_nodes(&book).is_some() || self.keeper().await.is_some());
            if is_idle || is_anothers {
                return Ok(());
            }
        }
        if !self.knows_the_nodes() {
            return Ok(());
        }
        desk.look(control).await?;
        desk.serve(None, true).await?;
        match desk.approval().filter(|_| self.is_watcher()) {
            Some(approval) => {
                self.served.attempts.lock().await.follow(&desk, &approval, control).await
            }
            None => Ok(()),
        }
    }
}
