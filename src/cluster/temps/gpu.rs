//! nvidia-smi can take seconds or hang, so it runs beside the rounds: on the slow lane, one at a
//! time. Its readings join the first round that ends after it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::model::Sensor;
use crate::model::request::{Answer, Unreachable};
use crate::probe::sensors::nvidia::Gpus;
use crate::transport::{Lane, Link};

#[derive(Default)]
pub struct GpuPoller {
    gpus: Gpus,
    /// At most one.
    in_flight: JoinSet<(Result<Vec<Answer>, Unreachable>, Timestamp)>,
    asked: Option<Instant>,
    /// When the readings that the node shows came in, if it shows any.
    shown: Option<Instant>,
}

/// How much longer than its period a reading may stand while the next is awaited.
const GRACE: Duration = Duration::from_secs(10);

impl GpuPoller {
    /// Asks again if `period` has passed, and waits up to `patience` for the answer. The driver
    /// has `due` GPUs.
    pub async fn poll(
        &mut self,
        link: &Arc<dyn Link>,
        due: usize,
        period: Duration,
        patience: Duration,
    ) -> Vec<Sensor> {
        loop {
            if self.in_flight.is_empty() && self.asked.is_none_or(|at| at.elapsed() >= period) {
                let (link, request) = (link.clone(), [self.gpus.request()]);
                let ask = async move { (link.read(Lane::Slow, &request).await, Timestamp::now()) };
                self.in_flight.spawn(ask);
                self.asked = Some(Instant::now());
            }
            let Ok(Some(Ok((answers, time)))) = timeout(patience, self.in_flight.join_next()).await
            else {
                return match self.shown.take_if(|at| at.elapsed() > period + GRACE) {
                    Some(_) => self.gpus.failed("nvidia-smi has not answered", Timestamp::now()),
                    None => Vec::new(),
                };
            };
            self.shown = Some(Instant::now());
            let readings = match answers {
                Ok(answers) => answers
                    .first()
                    .map_or(Some(Vec::new()), |answer| self.gpus.read(answer, due, time)),
                Err(why) => Some(self.gpus.failed(&why.reason, time)),
            };
            match readings {
                Some(readings) => return readings,
                None => self.asked = None,
            }
        }
    }

    /// The node was lost. An answer from before that is of no use after it.
    pub fn interrupt(&mut self) {
        (self.in_flight, self.asked) = (JoinSet::new(), None);
    }

    /// Word that the driver has been unloaded, and its sensors with it.
    pub fn withdraw(&mut self, time: Timestamp) -> Vec<Sensor> {
        if self.gpus.known().is_empty() {
            return Vec::new();
        }
        std::mem::take(self).gpus.known().iter().map(|gpu| gpu.gone(time)).collect()
    }
}
