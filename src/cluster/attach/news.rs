//! Keeping a caller's nodes equal to the watcher's by sending what has changed.
//!
//! Nothing is queued for a caller. One that is slow is told the latest state when it can take it.

use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::wire::{NodeParts, WatcherLine};
use crate::model::{Facts, Node, NodeName, Observation, Sensor, SensorKind, Text};
use crate::store::recording::{self, Interner};

/// A node's facts, as they differ from those sent last: most often its neighbour's.
#[derive(Serialize, Deserialize)]
pub struct FactsNews {
    node: NodeName,
    time: Timestamp,
    /// In key order. `None` takes a key out.
    values: Vec<(Text, Option<Text>)>,
    unread: Vec<(Text, Text)>,
    scope: Renewed<Option<Vec<Text>>>,
    origins: Renewed<Vec<(Text, Text)>>,
}

#[derive(Serialize, Deserialize)]
enum Renewed<T> {
    Same,
    Now(T),
}

impl<T: Clone + PartialEq> Renewed<T> {
    fn of(now: &T, before: &T) -> Self {
        if now == before { Self::Same } else { Self::Now(now.clone()) }
    }

    fn or(self, before: &T) -> T {
        match self {
            Self::Same => before.clone(),
            Self::Now(now) => now,
        }
    }
}

impl FactsNews {
    fn new(node: &NodeName, time: Timestamp, now: &Facts, before: &Facts) -> Self {
        // Texts are shared between nodes, so their addresses mostly settle it.
        let same = |a: &Text, b: &Text| Arc::ptr_eq(a, b) || a == b;
        let (mut values, mut old) = (Vec::new(), before.values().iter().peekable());
        for (key, value) in now.values() {
            while let Some((lost, _)) = old.next_if(|it| !same(&it.0, key) && it.0 < *key) {
                values.push((lost.clone(), None));
            }
            if !old.next_if(|it| same(&it.0, key)).is_some_and(|it| same(&it.1, value)) {
                values.push((key.clone(), Some(value.clone())));
            }
        }
        values.extend(old.map(|(lost, _)| (lost.clone(), None)));
        Self {
            node: node.clone(),
            time,
            values,
            unread: now.unread.clone(),
            scope: Renewed::of(&now.scope, &before.scope),
            origins: Renewed::of(&now.origins, &before.origins),
        }
    }

    /// `latest` are the facts that came last, and become these.
    pub(super) fn into_observation(
        self,
        latest: &mut Arc<Facts>,
        texts: &mut Interner,
    ) -> Observation {
        let (mut values, mut old) = (Vec::with_capacity(latest.values().len()), latest.values());
        for (key, value) in self.values {
            let (kept, rest) = old.split_at(old.partition_point(|it| it.0 < key));
            values.extend_from_slice(kept);
            old = &rest[usize::from(rest.first().is_some_and(|it| it.0 == key))..];
            values.extend(value.map(|value| (texts.text(&key), texts.text(&value))));
        }
        values.extend_from_slice(old);
        let mut facts = Facts::new(values);
        facts.unread = self.unread;
        (facts.scope, facts.origins) =
            (self.scope.or(&latest.scope), self.origins.or(&latest.origins));
        *latest = Arc::new(facts);
        Observation { facts: Some(latest.clone()), ..Observation::new(self.node, self.time) }
    }
}

/// What one caller has been told.
#[derive(Default)]
pub struct Told {
    /// By the watcher's number for each.
    nodes: Vec<ToldOfNode>,
    latest_facts: Arc<Facts>,
}

#[derive(Clone, Default)]
struct ToldOfNode {
    /// The node as it was, and how many of its sensors the caller has.
    heat: Option<(Arc<Node>, usize)>,
    facts_time: Option<Timestamp>,
    readings_time: Option<Timestamp>,
}

impl Told {
    fn of(&mut self, number: usize) -> &mut ToldOfNode {
        self.nodes.resize(self.nodes.len().max(number + 1), ToldOfNode::default());
        &mut self.nodes[number]
    }

    /// Only enough to draw the node in the fleet, unless it has been told of: that is a tenth of the whole.
    pub fn introduce(
        &mut self,
        number: usize,
        node: &Arc<Node>,
        frame: &mut Vec<u8>,
    ) -> io::Result<()> {
        if self.of(number).heat.is_some() {
            return Ok(());
        }
        let sensors = node.sensors();
        let ahead = sensors.iter().take_while(|it| it.kind != SensorKind::Core).count();
        let speaks = sensors[..ahead].iter().any(|it| it.kind.is_cpu() && it.celsius.is_some());
        self.tell_heat(number, node, if speaks { ahead } else { sensors.len() }, frame)?;
        tell_error(node, frame)
    }

    /// Adds to `frame` what the caller does not know yet.
    pub fn update(
        &mut self,
        number: usize,
        node: &Arc<Node>,
        parts: NodeParts,
        frame: &mut Vec<u8>,
    ) -> io::Result<()> {
        let (before, sensors) = (frame.len(), node.sensors().len());
        if let (true, Some(facts), Some(time)) = (parts.probed, node.facts(), node.facts_time)
            && self.of(number).facts_time.replace(time) != Some(time)
        {
            let news = FactsNews::new(&node.name, time, facts, &self.latest_facts);
            WatcherLine::Facts(news).write(frame)?;
            self.latest_facts = facts.clone();
        }
        if let (true, Some(readings), Some(time)) =
            (parts.probed && node.is_up(), node.last_readings(), node.answered)
            && self.of(number).readings_time.replace(readings.time) != Some(readings.time)
        {
            let seen = Observation::new(node.name.clone(), time);
            recording::write_line(
                frame,
                &Observation { readings: Some(readings.clone()), ..seen },
            )?;
        }
        let is_told = |(then, told): &(_, usize)| Arc::ptr_eq(then, node) && *told == sensors;
        let has_news = frame.len() > before || !self.of(number).heat.as_ref().is_some_and(is_told);
        if parts.sensors && has_news {
            self.tell_heat(number, node, sensors, frame)?;
            tell_error(node, frame)?;
        }
        Ok(())
    }

    fn tell_heat(
        &mut self,
        number: usize,
        node: &Arc<Node>,
        sensors: usize,
        frame: &mut Vec<u8>,
    ) -> io::Result<()> {
        let then = self.of(number).heat.replace((node.clone(), sensors));
        let Some(time) = node.answered else { return Ok(()) };
        let known = then.as_ref().map_or(&[][..], |(then, told)| &then.sensors()[..*told]);
        let then = then.as_ref().map(|(then, _)| then);
        let cooling = node.cooling.as_ref();
        let cooling = cooling.filter(|_| then.is_none_or(|then| then.cooling != node.cooling));
        let has_metrics =
            then.map_or(!node.metrics.is_empty(), |then| then.metrics != node.metrics);
        let seen = Observation {
            node: node.name.clone(),
            time,
            error: None,
            // The caller's inventory gives its own.
            labels: None,
            facts: None,
            readings: None,
            cpus: node.cpus,
            busy: node.busy,
            metrics: has_metrics.then(|| node.metrics.clone()),
            sensors: Some(newer(&node.sensors()[..sensors], known, time)),
            cooling: cooling.cloned(),
            power: node.power().clone(),
        };
        recording::write_line(frame, &seen)
    }
}

fn tell_error(node: &Node, frame: &mut Vec<u8>) -> io::Result<()> {
    let seen = || Observation::new(node.name.clone(), Timestamp::now());
    let failure = node.error.clone().map(|why| Observation { error: Some(why), ..seen() });
    failure.map_or(Ok(()), |failure| recording::write_line(frame, &failure))
}

/// The readings that turn `known` into `now`, in the same order.
fn newer(now: &[Sensor], known: &[Sensor], time: Timestamp) -> Vec<Sensor> {
    let alike = now.iter().zip(known).take_while(|(now, known)| now.is(known)).count();
    let gone = known[alike..].iter().map(|sensor| sensor.gone(time));
    let read = now.iter().zip(&known[..alike]).filter(|(now, known)| now.time != known.time);
    gone.chain(read.map(|(now, _)| now).chain(&now[alike..]).cloned()).collect()
}
