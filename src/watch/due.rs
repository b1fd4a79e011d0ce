//! The one table of what is due when. Each node's sensors are polled beside it, at their own pace.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustc_hash::FxHasher;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};

use super::Watch;
use crate::cluster::Cluster;
use crate::model::{Control, Node, lock};
use crate::thermal;

/// How often the table is consulted.
const TICK: Duration = Duration::from_millis(500);

/// Something that the watch does again and again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    /// Rereads the configuration of the nodes whose turn has come.
    Facts,
    Slurm,
    Heat,
    Drift,
    /// Judges the readings, which each node gives in its own turn.
    Health,
    /// Judges which nodes are down, and whether the watch itself can see.
    Outages,
    /// Takes up changed settings, inventory, rules and intent.
    Inputs,
    /// Does what the standing approvals cover. Only a watcher does.
    Approvals,
    /// Keeps the stored requests for nodes served.
    Requests,
    /// Compares Slurm's accounts with the organization file.
    Accounts,
    /// Lists the plans that wait for a second admin.
    Proposals,
}

/// How long after its last start a duty is due.
pub(super) struct Cadence {
    pub period: Duration,
    /// The same, once what it judges has changed.
    pub on_news: Duration,
}

impl Duty {
    pub const ALL: [Self; 11] = [
        Self::Facts,
        Self::Slurm,
        Self::Heat,
        Self::Drift,
        Self::Health,
        Self::Outages,
        Self::Inputs,
        Self::Approvals,
        Self::Requests,
        Self::Accounts,
        Self::Proposals,
    ];

    /// Judging takes longer in a larger fleet, which is therefore judged less often.
    pub(super) fn cadence(self, cluster: &Cluster) -> Cadence {
        let nodes = cluster.hosts.len() as u64;
        let round = cluster.settings.polling.readings().as_secs();
        let (period, on_news) = match self {
            // Each node has its turn in `reread`, and the controller answers from memory for 30 s.
            Self::Facts | Self::Slurm => (1, 1),
            Self::Heat => (15.max(nodes / 30), 1.max(nodes / 1_000)),
            Self::Drift => (60.max(nodes / 10), 2.max(nodes / 100)),
            Self::Health => (round.clamp(1, 15).max(nodes / 200), 2.max(nodes / 500)),
            Self::Outages => (5, 1),
            Self::Inputs => (2, 2),
            Self::Requests => (2, 1),
            Self::Approvals | Self::Proposals => (5, 5),
            Self::Accounts => (300, 35),
        };
        Cadence { period: Duration::from_secs(period), on_news: Duration::from_secs(on_news) }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Facts => "facts",
            Self::Slurm => "slurm",
            Self::Heat => "heat",
            Self::Drift => "drift",
            Self::Health => "health",
            Self::Outages => "outages",
            Self::Inputs => "inputs",
            Self::Approvals => "approvals",
            Self::Requests => "requests",
            Self::Accounts => "accounts",
            Self::Proposals => "proposals",
        }
    }

    /// Whether it finds problems.
    pub fn judges(self) -> bool {
        matches!(self, Self::Heat | Self::Drift | Self::Health | Self::Outages)
    }
}

/// A row for each duty.
#[derive(Default)]
pub(super) struct Timetable([DutyRow; Duty::ALL.len()]);

/// One duty's turn, and when it was last taken.
#[derive(Default)]
pub(super) struct DutyRow {
    /// Held while the duty is being done.
    pub turn: tokio::sync::Mutex<()>,
    /// When it last began, and the news as it then stood.
    pub begun: Mutex<Option<(Instant, u64)>>,
}

impl Timetable {
    pub fn row(&self, duty: Duty) -> &DutyRow {
        &self.0[duty as usize]
    }
}

impl Watch {
    /// Polls and judges until the future is dropped.
    pub async fn run(self: Arc<Self>) {
        loop {
            let cluster = self.cluster();
            tokio::select! {
                () = cluster.clone().watch_temps() => {}
                () = cluster.clone().watch_readings() => {}
                () = cluster.watch_peers() => {}
                () = self.keep_time() => {}
                () = self.relay() => {}
                () = self.replaced.notified() => {}
            }
        }
    }

    /// No duty waits for another.
    async fn keep_time(self: &Arc<Self>) {
        let (mut ticks, mut doing) = (tokio::time::interval(TICK), JoinSet::new());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            while doing.try_join_next().is_some() {}
            for duty in self.due() {
                let watch = self.clone();
                // A failure is in the situation.
                doing.spawn(async move { drop(watch.perform(duty, &Control::default()).await) });
            }
        }
    }

    /// What should begin now.
    pub fn due(&self) -> Vec<Duty> {
        let cluster = self.cluster();
        let is_due = |&duty: &Duty| {
            let (row, cadence) = (self.timetable.row(duty), duty.cadence(&cluster));
            let is_ready = match duty {
                Duty::Drift => lock(&self.rereads).has_swept(),
                Duty::Health => cluster.has_most_readings(),
                Duty::Inputs | Duty::Approvals => self.is_watcher(),
                _ => true,
            };
            let begun = *lock(&row.begun);
            is_ready
                && row.turn.try_lock().is_ok()
                && begun.is_none_or(|(begun, then)| match begun.elapsed() {
                    // A recording stands still until it is stepped.
                    _ if cluster.is_recorded() => self.news(duty) != then,
                    waited if waited >= cadence.period => true,
                    waited => waited >= cadence.on_news && self.news(duty) != then,
                })
        };
        Duty::ALL.into_iter().filter(is_due).collect()
    }

    /// Whether a duty began too long ago. One that hangs never fails.
    pub(super) fn is_hung(&self, duty: Duty) -> bool {
        let limit = Duration::from_secs(600 + self.cluster().hosts.len() as u64 / 2);
        lock(&self.timetable.row(duty).begun).is_some_and(|(begun, _)| begun.elapsed() > limit)
    }

    /// Makes a duty due now.
    pub fn hurry(&self, duty: Duty) {
        lock(&self.timetable.row(duty).begun).take();
    }

    /// A number that changes when a duty should not wait out its period.
    pub(super) fn news(&self, duty: Duty) -> u64 {
        let (cluster, mut news) = (self.cluster(), FxHasher::default());
        let mut count = |holds: &[fn(&Node) -> bool]| {
            let nodes = cluster.snapshot().nodes;
            holds
                .iter()
                .for_each(|it| nodes.iter().filter(|node| it(node)).count().hash(&mut news));
        };
        match duty {
            Duty::Heat => {
                count(&[
                    |node| node.celsius().is_some(),
                    thermal::is_near_limit,
                    |node| node.current_cooling().is_some_and(|it| it.throttling),
                ]);
                (cluster.peers_heard(), lock(&self.rereads).has_swept()).hash(&mut news);
            }
            Duty::Drift => lock(&self.rereads).news.hash(&mut news),
            Duty::Health => count(&[|node| node.readings().is_some()]),
            Duty::Outages => count(&[|node| node.error.is_some()]),
            Duty::Requests => Arc::as_ptr(&self.problems.borrow()).hash(&mut news),
            // One missed answer is tried again before it is a problem, and a mended drift soon clears.
            Duty::Accounts => {
                let (now, situation) = (cluster.now(), lock(&self.situation));
                let is_open = situation.open_problems().any(|it| it.source == duty.name());
                (is_open || situation.failure(duty).is_some()).then_some(now).hash(&mut news);
            }
            Duty::Facts | Duty::Slurm | Duty::Inputs | Duty::Approvals | Duty::Proposals => {}
        }
        news.finish()
    }
}
