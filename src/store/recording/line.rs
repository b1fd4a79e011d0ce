//! One line of a recording as it is parsed, borrowing its text.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use super::intern::Interner;
use crate::model::power::{MOST_PARTS, WattsByPart, plausible_inlet};
use crate::model::readings::Readings;
use crate::model::sensor::{Cooling, Fan};
use crate::model::{Celsius, NodeName, Observation, Power, Sensor, SensorKind, Watts};

/// What one node showed at one time. Any part may be missing.
#[derive(Deserialize)]
#[serde(expecting = "an object with `node` and `time`")]
pub struct RecordedLine<'a> {
    node: NodeName,
    time: Timestamp,
    #[serde(borrow)]
    error: Option<Word<'a>>,
    labels: Option<Pairs<'a>>,
    facts: Option<Pairs<'a>>,
    unread: Option<Pairs<'a>>,
    scope: Option<Vec<Word<'a>>>,
    origins: Option<Pairs<'a>>,
    readings: Option<Readings>,
    cpus: Option<u32>,
    busy: Option<f64>,
    metrics: Option<BTreeMap<String, Option<f64>>>,
    sensors: Option<Vec<Reading<'a>>>,
    cooling: Option<CoolingFields>,
    watts: Option<f64>,
    package_watts: Option<Vec<Option<f64>>>,
    gpu_watts: Option<Vec<Option<f64>>>,
    inlet: Option<f64>,
}

#[derive(Deserialize)]
#[serde(expecting = "a sensor: an object with `kind` and `celsius`")]
struct Reading<'a> {
    kind: SensorKind,
    socket: Option<u32>,
    index: Option<u32>,
    celsius: Option<Celsius>,
    #[serde(borrow)]
    fault: Option<Word<'a>>,
    crit: Option<Celsius>,
    source: Option<Word<'a>>,
    label: Option<Word<'a>>,
    cpus: Option<Vec<u32>>,
    time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct CoolingFields {
    fans: Vec<Fan>,
    mhz: Option<f64>,
    throttles: Option<u64>,
    throttling: bool,
}

impl RecordedLine<'_> {
    pub fn into_observation(self, shared: &mut Interner) -> Observation {
        let facts = (self.facts.is_some() || self.unread.is_some()).then(|| {
            let mut facts = shared.facts(&self.facts.unwrap_or_default().0);
            facts.unread = shared.pairs(&self.unread.unwrap_or_default().0);
            facts.origins = shared.pairs(&self.origins.unwrap_or_default().0);
            facts.scope = self.scope.map(|all| all.iter().map(|it| shared.text(&it.0)).collect());
            Arc::new(facts)
        });
        let owned = |(name, value): (Cow<str>, Cow<str>)| (name.into_owned(), value.into_owned());
        let measured = |(name, value): (String, Option<f64>)| Some((name, value?));
        Observation {
            error: self.error.map(|error| shared.text(&error.0)),
            labels: self.labels.map(|labels| labels.0.into_iter().map(owned).collect()),
            facts,
            readings: self.readings.map(|it| Arc::new(completed(it, self.time, shared))),
            cpus: self.cpus,
            busy: self.busy,
            metrics: self.metrics.map(|all| all.into_iter().filter_map(measured).collect()),
            sensors: (self.sensors)
                .map(|all| all.iter().map(|it| it.sensor(self.time, shared)).collect()),
            cooling: self.cooling.map(|CoolingFields { fans, mhz, throttles, throttling }| {
                Cooling { fans, mhz, throttles, throttling }
            }),
            power: Power {
                watts: self.watts.and_then(Watts::plausible),
                package_watts: by_part(self.package_watts),
                gpu_watts: by_part(self.gpu_watts),
                inlet: self.inlet.and_then(plausible_inlet),
            },
            ..Observation::new(self.node, self.time)
        }
    }
}

/// A script may leave out the time, and list its readings in any order.
fn completed(mut readings: Readings, line_time: Timestamp, shared: &mut Interner) -> Readings {
    if readings.time == Timestamp::default() {
        readings.time = line_time;
    }
    for reading in &mut readings.values {
        (reading.key, reading.unit) = (shared.text(&reading.key), shared.text(&reading.unit));
    }
    readings.sort();
    readings
}

fn by_part(watts: Option<Vec<Option<f64>>>) -> WattsByPart {
    watts.into_iter().flatten().take(MOST_PARTS).map(|it| Watts::plausible(it?)).collect()
}

impl Reading<'_> {
    fn sensor(&self, line_time: Timestamp, shared: &mut Interner) -> Sensor {
        let mut text = |word: &Option<Word>| word.as_ref().map(|word| shared.text(&word.0));
        // A script that records a failed read as 0 must not make the node look cool.
        let reading = text(&self.fault)
            .map(Err)
            .or(self.celsius.map(|celsius| crate::probe::sensors::plausible(celsius.0)));
        Sensor {
            kind: self.kind,
            socket: self.socket,
            index: self.index,
            celsius: reading.clone().and_then(Result::ok),
            fault: reading.and_then(Result::err),
            crit: self.crit,
            source: text(&self.source),
            label: text(&self.label),
            cpus: self.cpus.as_deref().map(|cpus| shared.cpus(cpus)),
            time: self.time.unwrap_or(line_time),
        }
    }
}

/// Text. A whole number stands for its digits, as scripts tend to write `"slot": 4`.
struct Word<'a>(Cow<'a, str>);

struct WordVisitor;

impl<'de> Visitor<'de> for WordVisitor {
    type Value = Word<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text in quotes")
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Word<'de>, E> {
        Ok(Word(text.into()))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Word<'de>, E> {
        Ok(Word(text.to_owned().into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Word<'de>, E> {
        Ok(Word(number.to_string().into()))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Word<'de>, E> {
        Ok(Word(number.to_string().into()))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Word<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WordVisitor)
    }
}

/// An object of text, in the file's order.
#[derive(Default)]
struct Pairs<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

struct PairsVisitor;

impl<'de> Visitor<'de> for PairsVisitor {
    type Value = Pairs<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of text values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pairs<'de>, A::Error> {
        let mut pairs = Vec::new();
        while let Some((Word(key), Word(value))) = map.next_entry()? {
            pairs.push((key, value));
        }
        Ok(Pairs(pairs))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Pairs<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PairsVisitor)
    }
}
