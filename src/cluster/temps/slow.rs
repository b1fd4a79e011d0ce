//! A source that can take seconds or hang, such as nvidia-smi or ipmitool. It runs beside the rounds:
//! on the slow lane, one request at a time. Its answer joins the first round that ends after it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::model::request::{Answer, Source};
use crate::transport::{Lane, Link};

/// How much longer than its period an answer may stand while the next is awaited.
const GRACE: Duration = Duration::from_secs(10);
/// For sudo or a BMC. Some BMC of a large cluster is always hung, and must not hold up each command.
pub const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// After a refusal that only an admin can lift. sudo logs each one, and may mail it to root.
const REST: Duration = Duration::from_secs(3600);

/// What has become of a request since the last round.
pub enum SlowNews {
    Answered(Vec<Answer>, Timestamp),
    /// Why the node gave no answer.
    Failed(String),
    /// The last answer no longer stands, and the next has not come.
    Overdue,
}

/// When one source of one node was last asked, and the request that is on its way.
#[derive(Default)]
pub struct SlowSource {
    /// At most one.
    in_flight: JoinSet<SlowNews>,
    asked: Option<Instant>,
    /// When the answer that stands came in, if one does.
    answered: Option<Instant>,
    is_resting: bool,
}

impl SlowSource {
    /// Asks again if `period` has passed, and waits up to `patience` for the answer.
    pub async fn poll(
        &mut self,
        link: &Arc<dyn Link>,
        request: impl FnOnce() -> Vec<Source>,
        period: Duration,
        patience: Duration,
    ) -> Option<SlowNews> {
        let wait = if self.is_resting { REST } else { period };
        if self.in_flight.is_empty() && self.asked.is_none_or(|at| at.elapsed() >= wait) {
            let (link, request) = (link.clone(), request());
            self.in_flight.spawn(async move {
                match link.read(Lane::Slow, &request).await {
                    Ok(answers) => SlowNews::Answered(answers, Timestamp::now()),
                    Err(why) => SlowNews::Failed(why.reason),
                }
            });
            (self.asked, self.is_resting) = (Some(Instant::now()), false);
        }
        if self.in_flight.is_empty() {
            return None;
        }
        let news = match patience.is_zero() {
            true => self.in_flight.try_join_next(),
            false => timeout(patience, self.in_flight.join_next()).await.ok().flatten(),
        };
        if let Some(Ok(news)) = news {
            self.answered = Some(Instant::now());
            return Some(news);
        }
        self.answered.take_if(|at| at.elapsed() > period + GRACE).map(|_| SlowNews::Overdue)
    }

    /// Makes the next request due at once.
    pub fn hurry(&mut self) {
        self.asked = None;
    }

    /// Puts the next request off for an hour.
    pub fn rest(&mut self) {
        (self.is_resting, self.answered) = (true, None);
    }

    /// The node was lost. An answer from before that is of no use after it.
    pub fn interrupt(&mut self) {
        self.in_flight = JoinSet::new();
        self.asked.take_if(|_| !self.is_resting);
    }
}
