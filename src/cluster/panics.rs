//! A panic is a bug in one feature. Caught here, it becomes that feature's error.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;

/// The work was cut short by a bug.
#[derive(Debug, thiserror::Error)]
#[error("a bug in Kilter cut this short: {0}")]
pub struct Panicked(String);

impl From<Box<dyn Any + Send>> for Panicked {
    fn from(payload: Box<dyn Any + Send>) -> Self {
        let fixed = payload.downcast_ref::<&str>().map(ToString::to_string);
        Self(fixed.or_else(|| payload.downcast_ref().cloned()).unwrap_or_default())
    }
}

/// What the work shares with others must be whole between its statements, as what our locks hold is.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panicked> {
    Ok(catch_unwind(AssertUnwindSafe(work))?)
}

pub async fn catch_async<T>(work: impl Future<Output = T>) -> Result<T, Panicked> {
    Ok(AssertUnwindSafe(work).catch_unwind().await?)
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use crate::cluster::compute;

    #[tokio::test]
    async fn a_solver_that_panics_fails_alone() {
        let solver =
            || (0..4).into_par_iter().for_each(|part| assert!(part != 2, "part {part} broke"));
        let error = compute(solver).await.unwrap_err();
        assert_eq!(error.to_string(), "a bug in Kilter cut this short: part 2 broke");
        assert_eq!(compute(|| 7).await.unwrap(), 7);
    }
}
