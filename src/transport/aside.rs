//! Jobs that hung or printed without end, and when each may be tried again.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::model::request::Unread;

const FIRST_WAIT: Duration = Duration::from_secs(30);
const HOUR: Duration = Duration::from_secs(3600);
/// A process that hangs in the kernel survives being killed, so a lane may give up only so many
/// shells in an hour.
const ABANDONED_LIMIT: usize = 48;

struct Offence {
    why: Unread,
    since: Instant,
    wait: Duration,
}

/// Jobs are known by their script.
#[derive(Default)]
pub struct Aside {
    offences: FxHashMap<Vec<u8>, Offence>,
    abandoned: VecDeque<Instant>,
}

impl Aside {
    pub fn is_empty(&self) -> bool {
        self.offences.is_empty()
    }

    /// Whether a job failed the last time that it ran.
    pub fn suspects(&self, script: impl FnOnce() -> Vec<u8>) -> bool {
        !self.offences.is_empty() && self.offences.contains_key(&script())
    }

    /// Why a job must not run yet.
    pub fn holds(&self, script: &[u8], now: Instant) -> Option<Unread> {
        if self.abandoned.len() == ABANDONED_LIMIT && now < self.abandoned[0] + HOUR {
            return Some(Unread::TimedOut);
        }
        let offence = self.offences.get(script)?;
        (now < offence.since + offence.wait).then(|| offence.why.clone())
    }

    pub fn set(&mut self, script: &[u8], why: Unread, now: Instant) {
        self.offences.retain(|_, offence| now < offence.since + offence.wait + HOUR);
        let wait = self.offences.get(script).map_or(FIRST_WAIT, |last| HOUR.min(last.wait * 4));
        self.offences.insert(script.to_vec(), Offence { why, since: now, wait });
    }

    pub fn acquit(&mut self, script: &[u8]) {
        if !self.offences.is_empty() {
            self.offences.remove(script);
        }
    }

    pub fn count_abandoned_shell(&mut self, now: Instant) {
        if self.abandoned.len() == ABANDONED_LIMIT {
            self.abandoned.pop_front();
        }
        self.abandoned.push_back(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_offence_waits_longer_up_to_an_hour() {
        let (mut aside, mut now) = (Aside::default(), Instant::now());
        for seconds in [30, 120, 480, 1920, 3600, 3600] {
            aside.set(b"job", Unread::TimedOut, now);
            now += Duration::from_secs(seconds);
            assert!(aside.holds(b"job", now - Duration::from_secs(1)).is_some());
            assert_eq!(aside.holds(b"job", now), None);
        }
    }

    #[test]
    fn too_many_abandoned_shells_rest_the_lane() {
        let (mut aside, now) = (Aside::default(), Instant::now());
        for _ in 0..ABANDONED_LIMIT {
            assert_eq!(aside.holds(b"job", now), None);
            aside.count_abandoned_shell(now);
        }
        assert_eq!(aside.holds(b"job", now), Some(Unread::TimedOut));
        assert_eq!(aside.holds(b"job", now + HOUR), None);
    }
}
