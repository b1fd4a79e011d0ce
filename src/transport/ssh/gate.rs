//! Bounding logins in progress, without letting dead nodes hold up the queue.

use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::faults;
use crate::model::lock;
use crate::model::request::Unreachable;

/// How long a turn lasts while a node does not accept the connection.
pub const TCP: Duration = Duration::from_millis(100);
/// How long it lasts while a node does not finish the login.
pub const LOGIN: Duration = Duration::from_secs(3);
/// By default sshd starts to drop connections once ten have not yet logged in.
const JUMP_WIDTH: usize = 8;

pub struct Gate(Semaphore);

pub struct Turn<'a>(Option<SemaphorePermit<'a>>);

impl Gate {
    pub fn new(width: usize) -> Self {
        Self(Semaphore::new(width))
    }

    pub async fn enter(&self) -> Turn<'_> {
        Turn(self.0.acquire().await.ok())
    }
}

impl Turn<'_> {
    /// Does the work, but lets the next in line go ahead if it takes longer than `time`.
    pub async fn keep_for<T>(&mut self, time: Duration, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Ok(done) = tokio::time::timeout(time, &mut work).await {
            return done;
        }
        self.0 = None;
        work.await
    }
}

/// The first login through a jump host goes alone. If the jump host refuses it, the other nodes
/// behind it do not try: a few refusals lock an address out.
pub struct JumpHost {
    gate: Gate,
    widened: AtomicBool,
    refusal: Mutex<Option<Unreachable>>,
}

impl Default for JumpHost {
    fn default() -> Self {
        Self { gate: Gate::new(1), widened: false.into(), refusal: Mutex::default() }
    }
}

impl JumpHost {
    pub async fn pass<T>(
        &self,
        login: impl Future<Output = Result<T, Unreachable>>,
    ) -> Result<T, Unreachable> {
        let mut turn = self.gate.enter().await;
        if let Some(refusal) = lock(&self.refusal).clone() {
            return Err(refusal);
        }
        let result = turn.keep_for(LOGIN, login).await;
        match &result {
            Err(why) if why.needs_user && why.reason.starts_with(faults::AT_JUMP_HOST) => {
                *lock(&self.refusal) = Some(why.clone());
            }
            _ if self.widened.swap(true, Ordering::Relaxed) => {}
            _ => self.gate.0.add_permits(JUMP_WIDTH - 1),
        }
        result
    }

    pub fn retry(&self) {
        *lock(&self.refusal) = None;
    }
}
