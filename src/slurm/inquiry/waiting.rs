//! Why a job waits, in plain words. The reasons are those of Slurm 22.05 to 26.05.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::capped::CapKind;
use super::reasons::{LASTING, PASSING};
use super::{JobLimits, JobRecord, JobWait};
use crate::model::nodeset::fold;
use crate::model::text::{clock, count, length, some_of};
use crate::slurm::fields;
use crate::slurm::state::{Job, NodeState, Queue, QueueNode, Reservation};

/// Why a job waits.
#[derive(Debug, PartialEq)]
pub struct WaitReason {
    pub text: String,
    pub details: Vec<String>,
    /// It will not start until someone changes it, or the cluster.
    pub is_stuck: bool,
}

fn passing(text: impl Into<String>) -> WaitReason {
    WaitReason { text: text.into(), details: Vec::new(), is_stuck: false }
}

fn lasting(text: impl Into<String>) -> WaitReason {
    WaitReason { is_stuck: true, ..passing(text) }
}

/// A waiting job, with all that may hold it back.
pub struct WaitingJob<'a> {
    pub job: &'a JobRecord,
    pub wait: &'a JobWait,
    pub limits: &'a JobLimits,
    /// Empty if it could not be read.
    pub queue: &'a Queue,
}

impl WaitingJob<'_> {
    pub fn reason(&self) -> WaitReason {
        let (wait, partition) = (self.wait, self.job.partitions.join(" or "));
        let code = wait.reason.split(',').next().unwrap_or_default();
        let among =
            |all: &[(&str, &'static str)]| all.iter().find(|it| it.0 == code).map(|it| it.1);
        if let Some(reason) = among(&PASSING).map(passing).or(among(&LASTING).map(lasting)) {
            return reason;
        }
        let asks = |name: &str| wait.asked.get(name).copied().unwrap_or(0.0);
        match code {
            "Priority" => self.behind_others(&partition),
            "Resources" => WaitReason {
                details: self.room(),
                ..passing(format!("too little is free for it in partition {partition}"))
            },
            "Dependency" => passing(self.dependency()),
            "DependencyNeverSatisfied" => lasting(self.dependency()),
            "BeginTime" => passing(match wait.eligible.or(self.job.start) {
                Some(time) => format!("it may not begin before {}", clock(time)),
                None => "it may not begin yet".to_owned(),
            }),
            "JobArrayTaskLimit" => passing(match self.job.id.split_once('%') {
                Some((_, most)) => {
                    format!("its array may run only {} at once", most.trim_end_matches(']'))
                }
                None => "its array runs as many tasks at once as it may".to_owned(),
            }),
            "Reservation" => self.reservation(),
            "Licenses" => self.licences(),
            "ReqNodeNotAvail" | "NodeDown" | "Nodes required for job are DOWN" => {
                self.unavailable()
            }
            "PartitionDown" => lasting(format!("partition {partition} is down")),
            "PartitionInactive" => lasting(format!("partition {partition} is inactive")),
            "PartitionTimeLimit" => {
                let asked = self.job.limit_minutes.map(|it| length(i64::from(it) * 60));
                let asked = asked.unwrap_or("unlimited time".to_owned());
                self.against_partition(&format!("it asks for {asked}"), &["MaxTime"])
            }
            "PartitionNodeLimit" => {
                let asked = format!("it asks for {}", count(asks("node") as usize, "node"));
                let reason =
                    self.against_partition(&asked, &["MinNodes", "MaxNodes", "TotalNodes"]);
                WaitReason { details: self.out_of_service(self.candidates()), ..reason }
            }
            "PartitionConfig" => self.against_partition(
                &format!("it asks for {}", self.request()),
                &["TotalNodes", "TotalCPUs", "MaxCPUsPerNode"],
            ),
            "MaxMemPerLimit" => self.against_partition(
                &format!("it asks for {} MB of memory", asks("mem")),
                &["MaxMemPerNode", "MaxMemPerCPU"],
            ),
            "AccountNotAllowed" => self.against_partition(
                &format!("its account is {}", self.job.account),
                &["AllowAccounts", "DenyAccounts"],
            ),
            "QOSNotAllowed" => self.against_partition(
                &format!("its QOS is {}", wait.qos.as_deref().unwrap_or("unknown")),
                &["AllowQos", "DenyQos"],
            ),
            "BadConstraints" => {
                lasting(format!("no nodes of partition {partition} can give it {}", self.request()))
            }
            // As in "launch failed requeued held".
            _ if code.ends_with("held") || code.contains("held state") => {
                lasting("Slurm put it back in the queue, held; `scontrol release` lets it go")
            }
            _ => match CapKind::named(code) {
                Some(kind) => {
                    let (mut details, is_stuck) = kind.explain(self.limits, self.job, wait);
                    WaitReason { text: details.remove(0), details, is_stuck }
                }
                None => passing(format!("Slurm says {:?}", wait.reason)),
            },
        }
    }

    /// "8 CPUs, 800 MB and 2 GPUs on 2 nodes".
    pub fn request(&self) -> String {
        let of = |name: &str| self.wait.asked.get(name).map_or(0, |&it| it as usize);
        let mut text = format!("{}, {} MB", count(of("cpu"), "CPU"), of("mem"));
        if of("gres/gpu") > 0 {
            text += &format!(", {}", count(of("gres/gpu"), "GPU"));
        }
        text += &format!(" on {}", count(of("node").max(1), "node"));
        text.extend(self.wait.constraint.iter().map(|it| format!(" with {it}")));
        if !self.wait.pins.is_empty() {
            text += &format!(", including {}", fold(&self.wait.pins));
        }
        text
    }

    fn is_in_partition<T: AsRef<str>>(&self, partitions: &[T]) -> bool {
        partitions.iter().any(|it| self.job.partitions.iter().any(|own| own == it.as_ref()))
    }

    /// The nodes that it must have or, if those are not enough, all that it could be given.
    fn candidates(&self) -> impl Iterator<Item = &QueueNode> + Clone {
        let pins = &self.wait.pins;
        let is_pinned = pins.len() as f64 >= self.wait.asked.get("node").map_or(1.0, |it| *it);
        self.queue.nodes.iter().filter(move |node| match is_pinned {
            true => pins.contains(&node.name),
            false => self.is_in_partition(&node.partitions),
        })
    }

    fn out_of_service<'n>(&self, nodes: impl Iterator<Item = &'n QueueNode>) -> Vec<String> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for node in nodes.filter(|it| it.state != NodeState::Asleep || it.drained) {
            let Some(why) = node.hindrance() else { continue };
            alike.entry((why, node.reason.as_deref())).or_default().push(&node.name);
        }
        let line = |((why, reason), names): ((&str, Option<&str>), Vec<_>)| {
            let verb = if names.len() == 1 { "is" } else { "are" };
            let reason = reason.map(|it| format!(" ({it})")).unwrap_or_default();
            format!("{} {verb} {why}{reason}", fold(names))
        };
        alike.into_iter().map(line).collect()
    }

    fn room(&self) -> Vec<String> {
        let open = self.candidates().filter(|node| node.takes_jobs());
        let sum = |of: fn(&QueueNode) -> u32| open.clone().map(of).map(u64::from).sum::<u64>();
        let mut free = format!("{} of {} CPUs", sum(QueueNode::free_cpus), sum(|it| it.cpus));
        if self.wait.asked.contains_key("gres/gpu") {
            free += &format!(" and {} of {} GPUs", sum(QueueNode::free_gpus), sum(|it| it.gpus));
        }
        let idle = count(open.clone().filter(|node| !node.has_jobs()).count(), "idle node");
        let free = format!("where it could run, {free} are free, with {idle}");
        let free = self.candidates().next().map(|_| free);
        let out = self.out_of_service(self.candidates());
        free.into_iter().chain((!out.is_empty()).then(|| some_of(out, 4))).collect()
    }

    fn behind_others(&self, partition: &str) -> WaitReason {
        let whole = self.job.id.split(['_', '+']).next().unwrap_or_default();
        let is_own = |job: &Job| match self.job.id.contains('[') {
            true => *job.id.whole() == *whole,
            false => *job.id == *self.job.id,
        };
        // A job that is held, or waits for another, is in nobody's way.
        let competes = |job: &&Job| {
            let reason = job.reason.as_deref().unwrap_or("Priority");
            self.is_in_partition(&job.partitions)
                && ["Priority", "Resources", "Nodes required"]
                    .iter()
                    .any(|it| reason.starts_with(it))
        };
        let before = self.queue.pending().position(is_own).unwrap_or(0);
        let ahead: Vec<_> = self.queue.pending().take(before).filter(competes).collect();
        let text = match &ahead[..] {
            [] => format!("jobs of higher priority come first in partition {partition}"),
            [first, ..] => format!(
                "it is behind {} in partition {partition}; the first is job {} of {}",
                count(ahead.len(), "other job"),
                first.id,
                first.user
            ),
        };
        WaitReason { details: self.room(), ..passing(text) }
    }

    /// `afterok:7(unfulfilled),afterany:8_*(failed)`, or with `?` between them for any one.
    fn dependency(&self) -> String {
        let Some(all) = &self.wait.dependency else { return "it waits for another job".to_owned() };
        let part = |item: &str| {
            let (item, outcome) = item.split_once('(').unwrap_or((item, ""));
            let (kind, id) = item.split_once(':').unwrap_or((item, ""));
            let id = id.trim_end_matches("_*");
            let (id, event) = match kind {
                "singleton" => return "its user's earlier jobs of the same name to end".to_owned(),
                "after" => (id.split('+').next().unwrap_or(id), "start"),
                "afterok" => (id, "succeed"),
                "afternotok" => (id, "fail"),
                "aftercorr" => (id, "finish the matching task"),
                "afterburstbuffer" => (id, "end and have its files staged out"),
                _ => (id, "end"),
            };
            let other = self.queue.jobs.iter().find(|it| *it.id == *id || *it.id.whole() == *id);
            let state = other.map(|it| format!(" ({})", it.state)).unwrap_or_default();
            let never = if outcome.starts_with("failed") { ", which it never will" } else { "" };
            format!("job {id}{state} to {event}{never}")
        };
        let mut items = all.split([',', '?']);
        let mut parts: Vec<_> = items.by_ref().take(5).map(part).collect();
        parts.extend(
            Some(items.count()).filter(|&more| more > 0).map(|more| format!("{more} more")),
        );
        format!("it waits for {}", parts.join(if all.contains('?') { " or " } else { " and " }))
    }

    fn reservation(&self) -> WaitReason {
        let name = self.wait.reservation.as_deref().unwrap_or_default();
        passing(match self.queue.reservation(name) {
            Some(it) if it.start > self.queue.time => {
                format!("its reservation {name} begins at {}", clock(it.start))
            }
            Some(it) => format!(
                "its reservation {name} has no room for it, or ends too soon, at {}",
                clock(it.end)
            ),
            None => "its reservation is not available".to_owned(),
        })
    }

    fn licences(&self) -> WaitReason {
        let asked = self.wait.licences.as_deref().unwrap_or_default();
        let in_use = asked.split([',', '|', ';']).filter_map(|item| {
            let name = item.split([':', '*', '=']).next()?;
            let licence = self.limits.licences.get(name)?;
            Some(format!("{name} is at {} of {}", licence.get("Used")?, licence.get("Total")?))
        });
        let text = format!("too few of the licences that it asks for are free: {asked}");
        WaitReason { details: in_use.collect(), ..passing(text) }
    }

    fn unavailable(&self) -> WaitReason {
        let limit = SignedDuration::from_mins(self.job.limit_minutes.unwrap_or(525_600).into());
        let is_in_the_way = |it: &&Reservation| {
            self.wait.reservation.as_ref() != Some(&it.name)
                && self.candidates().any(|node| it.nodes.contains(&node.name))
        };
        let reserved = self.queue.reservations_within(limit).filter(is_in_the_way).map(|it| {
            let (from, to) = (clock(it.start), clock(it.end));
            format!(
                "it would run into reservation {}, on {} from {from} to {to}",
                it.name,
                fold(&it.nodes)
            )
        });
        let reserved: Vec<_> = reserved.take(4).collect();
        let out = self.out_of_service(self.candidates().filter(|it| !it.reserved || it.drained));
        let out = (!out.is_empty())
            .then(|| format!("it needs nodes that take no jobs: {}", some_of(out, 4)));
        let mut details: Vec<_> = match self.wait.reason.contains("maintenance") {
            true => reserved.into_iter().chain(out).collect(),
            false => out.into_iter().chain(reserved).collect(),
        };
        if details.is_empty() {
            let text = "the nodes that it needs are busy, out of service, or kept for other jobs";
            return WaitReason { details: self.room(), ..passing(text) };
        }
        let is_out = |node: &QueueNode| node.drained || node.state == NodeState::Down;
        let left = self.candidates().filter(|it| !is_out(it)).count() as f64;
        let is_short = left < self.wait.asked.get("node").map_or(1.0, |it| *it);
        let is_stuck = is_short && self.candidates().any(is_out)
            || self.wait.pins.iter().filter_map(|it| self.queue.node(it)).any(is_out);
        WaitReason { text: details.remove(0), details, is_stuck }
    }

    fn against_partition(&self, asked: &str, settings: &[&str]) -> WaitReason {
        let rules = self.job.partitions.iter().map(|name| {
            let set = settings.iter().filter_map(|setting| {
                let value = self.limits.partitions.get(name)?.get(*setting)?;
                let time = fields::minutes(value).map(|it| length(i64::from(it) * 60));
                let is_set = !matches!(&**value, "UNLIMITED" | "ALL" | "0");
                is_set.then(|| format!("{setting}={}", time.as_ref().unwrap_or(value)))
            });
            match &*Vec::from_iter(set).join(", ") {
                "" => format!("partition {name} does not allow that"),
                set => format!("partition {name} has {set}"),
            }
        });
        lasting(format!("{asked}, and {}", Vec::from_iter(rules).join("; ")))
    }
}
