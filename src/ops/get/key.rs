//! One key on one node, whether it is a fact, a reading, a sensor's figure or a label.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use wildmatch::WildMatch;

use crate::cluster::Cluster;
use crate::model::finding::shown;
use crate::model::readings::Reading;
use crate::model::{Fact, Node, Text};
use crate::probe::facts::{Pattern, Probe, Probes, Record};
use crate::probe::readings::source_name;

pub(super) const LABELS: &str = "label/";

/// A figure of the sensors' round: its key, its unit, and where a node has it.
pub(super) type SensorKey = (&'static str, &'static str, fn(&Node) -> Option<f64>);

pub(super) const FIGURES: [SensorKey; 5] = [
    ("sensor/cpu", "°C", |node| Some(node.celsius()?.0)),
    ("sensor/gpu", "°C", |node| Some(node.hottest_gpu()?.celsius?.0)),
    ("sensor/inlet", "°C", |node| Some(node.power().inlet?.0)),
    ("sensor/load", "%", |node| {
        Some(100.0 * node.current_busy()? / f64::from(node.cpus.filter(|cpus| *cpus > 0)?))
    }),
    ("sensor/watts", "W", |node| Some(node.power().watts?.0)),
];

/// What a node says of a key. An empty value is `Text`, and is none of the last three.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum KeyValue {
    Text(Text),
    /// The bits of a number, so that equal ones fold; and its unit.
    Number(u64, Text),
    /// Looked for, and not there.
    Absent,
    Unread(Text),
    Unreachable(Text),
}

impl KeyValue {
    fn of_number(number: f64, unit: Text) -> Self {
        // Adding 0 makes -0 the same as 0.
        Self::Number((number + 0.0).to_bits(), unit)
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(bits, _) => Some(f64::from_bits(*bits)),
            Self::Text(text) => text.trim().parse().ok().filter(|it: &f64| it.is_finite()),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&Text> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Whether the node gave a definite answer.
    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Unread(_) | Self::Unreachable(_))
    }

    /// For people.
    pub fn shown(&self) -> String {
        match self {
            Self::Text(text) => shown(Some(text)),
            Self::Number(bits, unit) => {
                Reading { unit: unit.clone(), ..Reading::default() }.in_unit(f64::from_bits(*bits))
            }
            Self::Absent => shown(None),
            Self::Unread(why) => format!("(unread: {why})"),
            Self::Unreachable(why) => format!("(unreachable: {why})"),
        }
    }
}

#[derive(Clone, Debug)]
enum Kind {
    /// Where probes pass over a key, as they do most modules, it is not known to be absent.
    Fact {
        is_passed_over: bool,
    },
    /// The names under which its probes say that they could not be read.
    Reading(Vec<String>),
    SensorKey(SensorKey),
    Label,
}

/// A key, with where to look for it.
#[derive(Clone, Debug)]
pub struct KeyReader {
    pub key: Text,
    kind: Kind,
}

fn is_named_by(probe: &Probe, key: &str) -> bool {
    probe.keys.iter().any(|pattern| pattern.matches(key))
}

/// Whether the probe's `only` and `skip` leave the key out, as far as its own parts tell.
fn is_filtered_by(probe: &Probe, key: &str) -> bool {
    probe.facts.iter().any(|(template, _)| {
        let holes = Vec::from_iter(template.names().map(|name| (name, format!("{{{name}}}"))));
        let hole = |name: &str| holes.iter().find(|it| it.0 == name).map(|it| &*it.1);
        let pattern = Pattern::new(&template.fill(hole));
        pattern.capture(key).is_some_and(|fields| {
            let fields = fields.into_iter().map(|(name, text)| (name, text.into())).collect();
            !probe.admits(&Record { fields, ..Record::default() })
        })
    })
}

impl KeyReader {
    pub fn new(probes: &Probes, key: Text) -> Self {
        let measuring = probes.measuring().filter(|(probe, _)| is_named_by(probe, &key));
        let names = Vec::from_iter(measuring.map(|(probe, _)| source_name(probe)));
        let kind = match FIGURES.into_iter().find(|figure| *figure.0 == *key) {
            Some(figure) => Kind::SensorKey(figure),
            None if key.starts_with(LABELS) => Kind::Label,
            None if !names.is_empty() => Kind::Reading(names),
            None => {
                let takes = |it: &Probe| is_named_by(it, &key) && !is_filtered_by(it, &key);
                Kind::Fact { is_passed_over: !probes.iter().any(takes) }
            }
        };
        Self { key, kind }
    }

    /// Whether Kilter knows to look for it.
    pub(super) fn is_sought(&self) -> bool {
        !matches!(self.kind, Kind::Fact { is_passed_over: true })
    }

    /// When a node gave what [`Self::on`] says, unless that is polled or a label.
    pub fn read_at(&self, node: &Node) -> Option<jiff::Timestamp> {
        match self.kind {
            Kind::Fact { .. } => node.facts_time,
            Kind::Reading(_) => node.readings().map(|it| it.time),
            Kind::SensorKey(_) | Kind::Label => None,
        }
    }

    pub fn on(&self, node: &Node) -> KeyValue {
        let unread = |why: &str| KeyValue::Unread(why.into());
        let key = &*self.key;
        // A recording may hold keys that today's probes would not name, so both places are tried.
        let fact = node.facts().and_then(|facts| facts.value(key));
        let reading = || node.readings()?.get(key).filter(|it| !it.is_stale);
        match (&self.kind, &node.error) {
            (Kind::Label, _) => node
                .label(&key[LABELS.len()..])
                .map_or(KeyValue::Absent, |it| KeyValue::Text(it.into())),
            (_, Some(why)) => KeyValue::Unreachable(why.clone()),
            _ if let Some(text) = fact => KeyValue::Text(text.clone()),
            _ if let Some(it) = reading() => KeyValue::of_number(it.value, it.unit.clone()),
            (Kind::SensorKey((_, unit, of)), _) => match of(node) {
                Some(number) => KeyValue::of_number(number.round(), (*unit).into()),
                None => unread("no sensor gave it"),
            },
            (Kind::Reading(names), _) => {
                let Some(readings) = node.readings() else { return unread("no readings yet") };
                let is_own = |name: &str| name == key || names.iter().any(|own| own == name);
                match readings.unread.iter().find(|it| is_own(&it.name)) {
                    Some(it) => KeyValue::Unread(it.why.clone()),
                    None if readings.get(key).is_some() => unread("not read in the latest round"),
                    None => KeyValue::Absent,
                }
            }
            (Kind::Fact { is_passed_over }, _) => {
                match node.facts().map(|it| (it, it.missing(key))) {
                    None => unread("no configuration yet"),
                    Some((_, Fact::Unread(why))) => unread(why),
                    Some((facts, Fact::Absent)) if !is_passed_over || facts.scope.is_none() => {
                        KeyValue::Absent
                    }
                    Some(_) => unread("no probe looks for it"),
                }
            }
        }
    }
}

/// A word of the console's filter: `kernel/release=5.14*`, or `fs/(root)/used>90`.
#[derive(Clone, Debug)]
pub struct KeyTest {
    reader: KeyReader,
    wanted: Wanted,
}

pub type NumberSign = fn(&f64, &f64) -> bool;

/// The longer signs come first, since the shorter begin them.
pub const SIGNS: [(&str, NumberSign); 4] =
    [(">=", f64::ge), ("<=", f64::le), (">", f64::gt), ("<", f64::lt)];

#[derive(Clone, Debug)]
enum Wanted {
    Like(WildMatch),
    Compared(NumberSign, f64),
}

impl KeyTest {
    /// None for a word that is not about a key.
    pub fn parse(word: &str, cluster: &Cluster) -> Option<Result<Self>> {
        let at = word.find(['=', '<', '>']).filter(|&at| word[..at].contains('/'))?;
        Some(Self::new(word.split_at(at), cluster))
    }

    fn new((key, rest): (&str, &str), cluster: &Cluster) -> Result<Self> {
        let (probes, fleet) = (cluster.probes()?, cluster.snapshot());
        let reader = KeyReader::new(&probes, key.into());
        let has_it =
            |node: &Arc<Node>| matches!(reader.on(node), KeyValue::Text(_) | KeyValue::Number(..));
        if !fleet.nodes.iter().any(has_it) {
            bail!("no node has shown {key}; {}", super::hint(key, &super::keys(&fleet)));
        }
        let compared =
            SIGNS.into_iter().find_map(|(sign, is)| Some((rest.strip_prefix(sign)?, is)));
        let wanted = match compared {
            Some((limit, is)) => {
                let failure = || format!("`{key}{rest}` needs a number, as in {key}>90");
                Wanted::Compared(is, limit.parse().ok().with_context(failure)?)
            }
            None => Wanted::Like(WildMatch::new(&rest[1..].replace("%20", " "))),
        };
        Ok(Self { reader, wanted })
    }

    /// The word that admits the nodes with this value.
    pub fn word(key: &str, value: &KeyValue) -> Option<String> {
        Some(format!("{key}={}", Self::text(value)?.replace(' ', "%20")))
    }

    fn text(value: &KeyValue) -> Option<String> {
        match value {
            KeyValue::Number(bits, _) => Some(f64::from_bits(*bits).to_string()),
            known => known.is_known().then(|| known.shown()),
        }
    }

    /// None where the node did not say.
    pub fn holds(&self, node: &Node) -> Option<bool> {
        let value = self.reader.on(node);
        match &self.wanted {
            Wanted::Like(pattern) => Some(pattern.matches(&Self::text(&value)?)),
            Wanted::Compared(is, limit) => Some(is(&value.number()?, limit)),
        }
    }
}
