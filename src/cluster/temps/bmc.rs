//! Asking a node's BMC. Its list of sensors is kept in the state folder, for the next command too.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::slow::{LONGEST_WAIT, SlowNews, SlowSource};
use crate::model::Observation;
use crate::model::file::{private_folder, replace_input};
use crate::probe::sensors::bmc::{Bmc, BmcFailure, BmcReadings, SensorList};
use crate::transport::Link;

/// Holds the latest readings, which every round repeats until the next ones come or are overdue.
pub struct BmcPoller {
    may_sudo: bool,
    period: Duration,
    cache: PathBuf,
    /// As the cache has it; `None` until that has been looked at.
    saved: Option<Option<SensorList>>,
    bmc: Bmc,
    slow: SlowSource,
    /// What stands, or why nothing does. `None` before the first answer.
    pub latest: Option<Result<BmcReadings, BmcFailure>>,
}

impl BmcPoller {
    pub fn new(may_sudo: bool, period: Duration, cache: PathBuf) -> Self {
        let (bmc, slow) = Default::default();
        Self { may_sudo, period, cache, saved: None, bmc, slow, latest: None }
    }

    pub async fn poll(&mut self, link: &Arc<dyn Link>, patience: Duration) {
        if self.saved.is_none() {
            self.bmc.list = self.load().await;
            self.saved = Some(self.bmc.list.clone());
        }
        let started = Instant::now();
        loop {
            let request = || self.bmc.request(self.may_sudo);
            // Only a BMC that has just answered gets the time that its list takes.
            let most = if self.bmc.is_fetching() { Duration::MAX } else { LONGEST_WAIT };
            let left = patience.saturating_sub(started.elapsed()).min(most);
            let read = match self.slow.poll(link, request, self.period, left).await {
                None => return,
                Some(SlowNews::Answered(answers, time)) => self.bmc.read(&answers, time),
                Some(SlowNews::Failed(why)) => Err(BmcFailure::Other(why)),
                Some(SlowNews::Overdue) => Err(BmcFailure::Other("it has not answered".to_owned())),
            };
            match &read {
                Ok(None) => self.slow.hurry(),
                Ok(Some(_)) | Err(BmcFailure::Other(_)) => {}
                Err(_) => self.slow.rest(),
            }
            self.save().await;
            if let Some(read) = read.transpose() {
                self.latest = Some(read);
                return;
            }
        }
    }

    /// Fills in what hwmon has not. Fans go with the rest of the cooling, if the round read that.
    pub fn show(&self, seen: &mut Observation, with_cooling: bool) {
        let readings = self.latest.as_ref().and_then(|latest| latest.as_ref().ok());
        if with_cooling {
            let fans = &mut seen.cooling.get_or_insert_default().fans;
            let own = readings.iter().flat_map(|it| &it.fans);
            let new = Vec::from_iter(own.filter(|it| fans.iter().all(|fan| fan.name != it.name)));
            fans.extend(new.into_iter().cloned());
        }
        seen.power.watts = seen.power.watts.or(readings.and_then(|it| it.watts));
        seen.power.inlet = seen.power.inlet.or(readings.and_then(|it| it.inlet));
    }

    /// A cache that cannot be read or written only costs fetching the list again.
    async fn load(&self) -> Option<SensorList> {
        let path = self.cache.clone();
        serde_json::from_slice(&spawn_blocking(|| std::fs::read(path)).await.ok()?.ok()?).ok()
    }

    async fn save(&mut self) {
        if self.saved.as_ref() != Some(&self.bmc.list) {
            self.saved = Some(self.bmc.list.clone());
            let (path, list) = (self.cache.clone(), self.bmc.list.clone());
            let write = move || {
                path.parent().map(private_folder).transpose()?;
                replace_input(&path, 0o600, &serde_json::to_vec(&list)?)
            };
            _ = spawn_blocking(write).await;
        }
    }

    pub fn hurry(&mut self) {
        self.bmc.is_retrying = true;
        self.slow.hurry();
    }

    /// Makes a reading due, unless the BMC has failed.
    pub fn refresh(&mut self) {
        if matches!(self.latest, Some(Ok(_))) {
            self.slow.hurry();
        }
    }

    pub fn interrupt(&mut self) {
        self.slow.interrupt();
        self.bmc.doubt();
        self.latest.take_if(|latest| latest.is_ok());
    }
}
