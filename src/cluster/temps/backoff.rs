//! When to try an unreachable node again.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;
use tokio::time::Instant;

use crate::model::Text;
use crate::model::request::Unreachable;

const FIRST_WAIT: Duration = Duration::from_secs(1);

/// Waits longer after each failure, so that dead nodes cost little.
pub struct Backoff {
    failures: u32,
    /// The latest failure, and when to try again: never, if only the user can mend it.
    waiting: Option<(Text, Option<Instant>)>,
    /// A rack that failed as one must not come knocking as one.
    jitter: Pcg32,
}

impl Backoff {
    pub fn new(seed: u64) -> Self {
        Self { failures: 0, waiting: None, jitter: Pcg32::seed_from_u64(seed) }
    }

    pub fn failed(&mut self, why: &Unreachable, longest: Duration, now: Instant) {
        let wait = (FIRST_WAIT * (1 << self.failures.min(20))).min(longest);
        let until = now + wait.mul_f64(self.jitter.random_range(0.5..=1.0));
        self.failures = self.failures.saturating_add(1);
        self.waiting = Some((why.reason.as_str().into(), (!why.needs_user).then_some(until)));
    }

    pub fn reset(&mut self) {
        (self.failures, self.waiting) = (0, None);
    }

    /// Why the node is to be left alone for now, if it is.
    pub fn holds(&self, now: Instant) -> Option<&Text> {
        let (why, until) = self.waiting.as_ref()?;
        until.is_none_or(|until| now < until).then_some(why)
    }
}
