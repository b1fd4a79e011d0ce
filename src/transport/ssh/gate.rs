//! Bounding logins in progress, without letting dead nodes hold up the queue.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::model::lock;
use crate::model::request::Unreachable;

/// How long a turn lasts while a node does not accept the connection.
pub const TCP: Duration = Duration::from_millis(100);
/// How long it lasts while a node does not finish the login.
pub const LOGIN: Duration = Duration::from_secs(3);
/// By default sshd starts to drop connections once ten have not yet logged in.
const JUMP_WIDTH: usize = 8;
/// A jump host that fails so many logins in a row, each by itself, is dead and not just busy.
const STRIKES: usize = 3;
/// How long a dead jump host is left alone.
const REST: Duration = Duration::from_secs(5);

/// Admits so many logins at a time.
pub struct Gate(Semaphore);

/// Leave to log in, which is given back when dropped.
#[derive(Default)]
pub struct LoginTurn<'a>(Vec<SemaphorePermit<'a>>);

impl Gate {
    pub fn new(width: usize) -> Self {
        Self(Semaphore::new(width))
    }

    pub async fn enter(&self) -> LoginTurn<'_> {
        LoginTurn(self.0.acquire().await.into_iter().collect())
    }
}

impl LoginTurn<'_> {
    /// Does the work, but lets the next in line go ahead if it takes longer than `time`.
    pub async fn keep_for<T>(&mut self, time: Duration, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Ok(done) = tokio::time::timeout(time, &mut work).await {
            return done;
        }
        self.0.clear();
        work.await
    }
}

/// Logins go through a jump host one at a time until it has let one pass. Once it refuses, the
/// nodes behind it do not try: a few refusals lock an address out.
pub struct JumpHost {
    gate: Gate,
    single_file: Gate,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    works: bool,
    strikes: usize,
    failure: Option<(Instant, Unreachable)>,
}

/// A login that failed, and the hop that is to blame if the node is not.
pub struct Failed {
    pub why: Unreachable,
    pub hop: Option<usize>,
}

impl Default for JumpHost {
    fn default() -> Self {
        Self { gate: Gate::new(JUMP_WIDTH), single_file: Gate::new(1), health: Mutex::default() }
    }
}

impl JumpHost {
    pub fn retry(&self) {
        let mut health = lock(&self.health);
        (health.strikes, health.failure) = (0, None);
    }

    fn failure(&self) -> Option<Unreachable> {
        let (when, why) = lock(&self.health).failure.clone()?;
        (why.needs_user || when.elapsed() < REST).then_some(why)
    }
}

impl Health {
    fn blame(&mut self, why: &Unreachable, went_alone: bool) {
        self.works = false;
        self.strikes += usize::from(went_alone);
        if why.needs_user || self.strikes >= STRIKES {
            self.failure = Some((Instant::now(), why.clone()));
        }
    }
}

/// Logs in through `hops`, the nearest first.
pub async fn through<T>(
    hops: &[Arc<JumpHost>],
    login: impl Future<Output = Result<T, Failed>>,
) -> Result<T, Unreachable> {
    let (mut turn, mut alone) = (LoginTurn::default(), vec![false; hops.len()]);
    // The farthest first, so that those who wait for it keep nobody from the nearer ones.
    for (hop, alone) in hops.iter().zip(&mut alone).rev() {
        turn.0.extend(hop.gate.enter().await.0);
        let single = hop.single_file.enter().await;
        *alone = !lock(&hop.health).works;
        turn.0.extend(single.0.into_iter().filter(|_| *alone));
    }
    if let Some(why) = hops.iter().find_map(|hop| hop.failure()) {
        return Err(why);
    }
    let result = turn.keep_for(LOGIN, login).await;
    for (at, hop) in hops.iter().enumerate() {
        let mut health = lock(&hop.health);
        match &result {
            Err(Failed { why, hop: Some(failed) }) if *failed == at => {
                health.blame(why, alone[at]);
                break;
            }
            _ => (health.works, health.strikes) = (true, 0),
        }
    }
    result.map_err(|failed| failed.why)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;

    use super::*;

    /// How many of 100 logins were tried, and how many got in, if those in `failing` fail so.
    async fn logins(failing: std::ops::Range<usize>, hop: Option<usize>) -> (usize, usize) {
        let (hops, tried) = ([Arc::default()], Cell::new(0));
        let login = async || {
            let number = tried.replace(tried.get() + 1);
            tokio::task::yield_now().await;
            let why = Unreachable::new("connection closed", "");
            if failing.contains(&number) { Err(Failed { why, hop }) } else { Ok(()) }
        };
        let results = join_all((0..100).map(|_| through(&hops, login()))).await;
        (tried.get(), results.iter().flatten().count())
    }

    #[tokio::test]
    async fn a_dead_jump_host_is_spared_but_a_busy_one_and_dead_nodes_stop_nobody() {
        assert_eq!(logins(0..100, Some(0)).await, (STRIKES, 0));
        assert_eq!(logins(20..24, Some(0)).await, (100, 96));
        assert_eq!(logins(0..60, None).await, (100, 40));
    }
}
