//! Progress and cancellation of long work, without clocks or runtimes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// The work was told to stop, and has no result.
#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

/// Shared by a piece of work and whoever waits for it.
#[derive(Clone, Debug, Default)]
pub struct Control(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    cancelled: AtomicBool,
    done: AtomicU64,
    total: AtomicU64,
}

impl Control {
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Relaxed)
    }

    pub fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }

    /// Starts a stage of `total` units.
    pub fn begin(&self, total: usize) {
        self.0.done.store(0, Relaxed);
        self.0.total.store(total as u64, Relaxed);
    }

    pub fn advance(&self, units: usize) {
        self.0.done.fetch_add(units as u64, Relaxed);
    }

    /// Units done, and units in all, of the current stage.
    pub fn progress(&self) -> (u64, u64) {
        (self.0.done.load(Relaxed), self.0.total.load(Relaxed))
    }
}
