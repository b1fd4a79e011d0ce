//! Asking nvidia-smi.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::slow::{SlowNews, SlowSource};
use crate::model::Sensor;
use crate::model::power::WattsByPart;
use crate::probe::sensors::nvidia::Gpus;
use crate::transport::Link;

/// Asks for one node's GPUs beside its rounds, since the driver can hang.
#[derive(Default)]
pub struct GpuPoller {
    gpus: Gpus,
    slow: SlowSource,
}

impl GpuPoller {
    /// The sensors of which there is news. The driver has `due` GPUs.
    pub async fn poll(
        &mut self,
        link: &Arc<dyn Link>,
        due: usize,
        period: Duration,
        patience: Duration,
    ) -> Vec<Sensor> {
        let Self { gpus, slow } = self;
        loop {
            let readings = match slow.poll(link, || vec![gpus.request()], period, patience).await {
                None => return Vec::new(),
                Some(SlowNews::Answered(answers, time)) => {
                    answers.first().map_or(Some(Vec::new()), |answer| gpus.read(answer, due, time))
                }
                Some(SlowNews::Failed(why)) => Some(gpus.failed(&why, Timestamp::now())),
                Some(SlowNews::Overdue) => {
                    Some(gpus.failed("nvidia-smi has not answered", Timestamp::now()))
                }
            };
            match readings {
                Some(readings) => return readings,
                None => slow.hurry(),
            }
        }
    }

    pub fn watts(&self) -> &WattsByPart {
        self.gpus.watts()
    }

    pub fn interrupt(&mut self) {
        self.slow.interrupt();
        self.gpus.forget_watts();
    }

    /// Word that the driver has been unloaded, and its sensors with it.
    pub fn withdraw(&mut self, time: Timestamp) -> Vec<Sensor> {
        if self.gpus.known().is_empty() {
            return Vec::new();
        }
        std::mem::take(self).gpus.known().iter().map(|gpu| gpu.gone(time)).collect()
    }
}
