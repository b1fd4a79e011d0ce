//! Refusing work for which there is no memory, as under `ulimit -v`.
//!
//! An allocation that fails ends the process. So each large step first asks the allocator for about
//! what it will need, and hands that back untouched.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Error, Mistake};

/// Less is taken for granted, so that small models never ask.
const TRIFLE: usize = 16 << 20;

pub fn has(bytes: usize) -> bool {
    bytes < TRIFLE || std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok()
}

/// `task` completes "there is not enough memory to".
pub fn need(bytes: usize, task: &'static str) -> Result<(), Error> {
    if has(bytes) { Ok(()) } else { Err(Error::Memory(task)) }
}

pub fn lacking(span: Range<usize>, task: &str) -> Mistake {
    let hint = "make the model or its evidence smaller, or raise the limit (ulimit -v)";
    Mistake::new(span, format!("there is not enough memory to {task}"), hint)
}

/// Watches something that grows.
#[derive(Default)]
pub struct Growth {
    allowed: usize,
}

impl Growth {
    /// Whether it may grow on, now that it holds `bytes`.
    #[inline]
    pub fn fits(&mut self, bytes: usize) -> bool {
        if bytes <= self.allowed {
            return true;
        }
        // Before the next look it may grow by a quarter, and move to twice that room.
        self.allowed = bytes + bytes / 4;
        has(2 * self.allowed)
    }
}

/// Leave for a step that other threads may be taking too.
pub struct Turn {
    _alone: Option<MutexGuard<'static, ()>>,
}

/// If there is not room for such a step on every thread, they go one at a time. The step must not
/// use rayon, which might start another on the thread that holds the turn.
pub fn turn(bytes: usize) -> Option<Turn> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    if bytes < TRIFLE || has(bytes.saturating_mul(rayon::current_num_threads())) {
        return Some(Turn { _alone: None });
    }
    let alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    has(bytes).then_some(Turn { _alone: Some(alone) })
}
