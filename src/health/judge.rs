//! From readings to faults: gather each key's peers, find the signs, and ask the models.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use rustc_hash::FxHashMap;

use super::HealthRules;
use super::checks::Check;
use super::peers::PeerValues;
use super::report::{HealthFault, HealthGap, HealthReport, Wording};
use super::signs::Setting;
use crate::drift::intent::Intent;
use crate::model::problem::Severity;
use crate::model::readings::{Reading, Readings};
use crate::model::{Control, Fleet, Node, NodeName};
use crate::probe::logic::{Beliefs, LogicError, Premises};

/// A bound that was passed this long ago is no passing state.
const LASTING: SignedDuration = SignedDuration::from_secs(90);
/// A count is steady once it has been watched for the first of these, and has not risen in the second.
const STEADY: (SignedDuration, SignedDuration) =
    (SignedDuration::from_hours(1), SignedDuration::from_hours(24));
/// A sign is common where it is on half the like nodes, and on this many.
const FEWEST_IN_COMMON: usize = 3;

/// One key among the nodes of one model.
struct Series<'a> {
    /// With the place of the pattern that names the key.
    check: Option<(&'a Check, usize)>,
    peers: PeerValues,
    /// Like nodes, with or without this key.
    model: usize,
    /// How many of them show a sign for it.
    suspects: usize,
}

/// A reading that shows a sign.
pub(super) struct Suspect<'a> {
    pub node: &'a Node,
    pub readings: &'a Readings,
    pub reading: Reading,
    pub check: &'a Check,
    /// The place of the pattern that names it.
    pub rank: usize,
    series: Option<usize>,
    pub signs: Vec<&'a str>,
    /// The intention that it misses.
    pub intended: Option<String>,
}

/// All the nodes' readings, sorted into series.
#[derive(Default)]
struct Table<'a> {
    series: Vec<Series<'a>>,
    /// How many nodes each model has.
    models: Vec<usize>,
    /// Each node with the series of each of its readings.
    nodes: Vec<(&'a Node, &'a Readings, Vec<u32>)>,
}

impl<'a> Table<'a> {
    fn new(rules: &'a HealthRules, fleet: &'a Fleet) -> Self {
        let (mut table, mut models, mut places) =
            (Self::default(), FxHashMap::default(), FxHashMap::default());
        for node in &fleet.nodes {
            let Some(readings) = node.readings() else { continue };
            let next = models.len();
            let model =
                *models.entry((readings.model.as_deref(), node.label("role"))).or_insert(next);
            table.models.resize(models.len(), 0);
            table.models[model] += 1;
            let place = |reading: &'a Reading| {
                let place = *places.entry((model, &*reading.key)).or_insert_with(|| {
                    let check = rules.check_of(&reading.key);
                    table.series.push(Series {
                        check,
                        peers: PeerValues::default(),
                        model,
                        suspects: 0,
                    });
                    table.series.len() as u32 - 1
                });
                table.series[place as usize].peers.add(reading.value);
                place
            };
            let places = readings.values.iter().map(place).collect();
            table.nodes.push((node, readings, places));
        }
        table.series.iter_mut().for_each(|series| series.peers.sort());
        table
    }

    /// Those of one node's readings that show a sign.
    fn suspects_of(&self, at: usize, rules: &'a HealthRules, intent: &Intent) -> Vec<Suspect<'a>> {
        let (node, readings, ref places) = self.nodes[at];
        let all = || readings.values.iter().zip(places).map(|(it, &place)| (it, place as usize));
        let (ranges, mut suspects) = (intent.ranges_of(node), Vec::new());
        for (reading, place) in all() {
            let Series { check, peers, model, .. } = &self.series[place];
            let has_like_nodes = self.models[*model] > 2;
            let suspect = |(check, rank), signs, intended| Suspect {
                node,
                readings,
                reading: reading.clone(),
                check,
                rank,
                series: Some(place),
                signs,
                intended,
            };
            // An intended range takes the place of the rules.
            if let Some(range) = ranges.iter().find(|it| it.names(&reading.key)) {
                let outside =
                    || suspect((&rules.range, 0), ["Outside"][..].into(), Some(range.text()));
                suspects.extend((!range.contains(reading.value)).then(outside));
                continue;
            }
            let Some((check, rank)) = *check else { continue };
            let is_sibling =
                |place: usize| self.series[place].check.is_some_and(|it| std::ptr::eq(it.0, check));
            let siblings = || {
                all().filter(|it| is_sibling(it.1)).map(|it| it.0.value).fold(f64::MIN, f64::max)
            };
            let signs = signs_of(
                check,
                readings,
                &Setting {
                    reading,
                    now: readings.time,
                    peers,
                    has_like_nodes,
                    siblings: &siblings,
                },
            );
            suspects.extend((!signs.is_empty()).then(|| suspect((check, rank), signs, None)));
        }
        // A setting that is a number may have a range too.
        for range in &ranges {
            let stands = ranges
                .iter()
                .find(|it| it.names(range.key))
                .is_some_and(|it| std::ptr::eq(it, range));
            let value = node.facts().and_then(|facts| facts.value(range.key)?.parse().ok());
            if let Some(value) = value.filter(|value| stands && !range.contains(*value)) {
                let reading = Reading { key: range.key.into(), value, ..Reading::default() };
                let (signs, intended) = (["Outside"][..].into(), Some(range.text()));
                suspects.push(Suspect {
                    node,
                    readings,
                    reading,
                    check: &rules.range,
                    rank: 0,
                    series: None,
                    signs,
                    intended,
                });
            }
        }
        suspects
    }

    fn is_common(&self, suspect: &Suspect) -> bool {
        let Some(series) = suspect.series.map(|at| &self.series[at]) else { return false };
        series.suspects >= FEWEST_IN_COMMON && 2 * series.suspects >= self.models[series.model]
    }

    fn wording(&'a self, suspect: &'a Suspect<'a>) -> Wording<'a> {
        let series = suspect.series.map(|at| &self.series[at]);
        Wording {
            suspect,
            peers: series.map(|it| &it.peers),
            like_nodes: series.map_or(0, |it| self.models[it.model] - 1),
            others_with_signs: series.map_or(0, |it| it.suspects.saturating_sub(1)),
        }
    }
}

/// The signs that the check names, and if there are any, what Kilter states beside them.
fn signs_of<'a>(check: &'a Check, readings: &Readings, setting: &Setting) -> Vec<&'a str> {
    let (reading, now) = (setting.reading, setting.now);
    let shown = || check.signs.iter().filter(|(_, condition)| condition.holds(setting));
    let is_saturated = check.stops_at == Some(reading.value);
    let mut signs: Vec<_> = shown().map(|(name, _)| &**name).collect();
    if signs.is_empty() && !is_saturated {
        return signs;
    }
    let watched = reading.since.map_or(SignedDuration::ZERO, |since| now.duration_since(since));
    let last = reading.shifts().last().map(|shift| shift.to);
    let recent = reading.shifts().iter().filter(|shift| now.duration_since(shift.to) < LASTING);
    let before = reading.value - recent.map(|shift| shift.by).sum::<f64>();
    let has_rested =
        watched >= STEADY.0 && last.is_none_or(|last| now.duration_since(last) >= STEADY.1);
    let has_rebooted = reading.value == 0.0
        && last.zip(readings.booted).is_some_and(|(last, booted)| last <= booted);
    let stated = [
        ("Saturated", is_saturated),
        ("Lasted", watched >= LASTING && shown().all(|(_, condition)| condition.bounds(before))),
        ("Steady", reading.is_counter && has_rested && !is_saturated),
        ("Rebooted", reading.is_counter && has_rebooted),
    ];
    signs.extend(stated.into_iter().filter(|it| it.1).map(|it| it.0));
    signs
}

/// What a model made of one suspect.
struct Weighed<'a> {
    suspect: &'a Suspect<'a>,
    severity: Severity,
    probability: f64,
    drain: bool,
}

fn weigh<'a>(suspect: &'a Suspect<'a>, beliefs: &Beliefs) -> Option<Weighed<'a>> {
    let chance =
        |predicate| beliefs.probability(predicate, &[&suspect.node.name, &suspect.reading.key]);
    let probability = chance("Sick");
    let severity = match (probability > 0.5, chance("Critical") > 0.5) {
        (false, _) => Severity::Note,
        (true, false) => Severity::Warning,
        (true, true) => Severity::Critical,
    };
    let drain = severity > Severity::Note && chance("Drain") > 0.5;
    (chance("Ignored") <= 0.5).then_some(Weighed { suspect, severity, probability, drain })
}

impl HealthRules {
    /// Judges the nodes that are chosen, by all of the fleet.
    pub fn judge(
        &self,
        fleet: &Fleet,
        is_chosen: impl Fn(&NodeName) -> bool,
        intent: &Intent,
        seed: u64,
        control: &Control,
    ) -> Result<HealthReport, LogicError> {
        let mut table = Table::new(self, fleet);
        control.check()?;
        let mut suspects: Vec<_> =
            (0..table.nodes.len()).flat_map(|at| table.suspects_of(at, self, intent)).collect();
        suspects.iter().filter_map(|it| it.series).for_each(|at| table.series[at].suspects += 1);
        suspects.retain(|it| {
            is_chosen(&it.node.name)
                && !intent.accepts_number(it.node, &it.reading.key, it.reading.value)
        });
        for suspect in &mut suspects {
            if table.is_common(suspect) {
                suspect.signs.push("Common");
            }
        }

        let mut report = HealthReport { time: fleet.now, ..HealthReport::default() };
        for (domain, model) in self.models() {
            let own: Vec<_> =
                suspects.iter().filter(|it| self.judge_of(it.check) == domain).collect();
            let mut premises = Premises::default();
            for Suspect { node, reading, check, signs, .. } in &own {
                premises.state("Check", &[&node.name, &reading.key, &check.name]);
                signs
                    .iter()
                    .chain(&["Suspect"])
                    .for_each(|it| premises.state(it, &[&node.name, &reading.key]));
            }
            if !own.is_empty() {
                report
                    .faults
                    .extend(model.infer(&premises, seed, control, |beliefs| {
                        faults(&own, &table, beliefs)
                    })?);
            }
        }
        report
            .faults
            .sort_by(|a, b| (b.severity, &a.check, &a.node).cmp(&(a.severity, &b.check, &b.node)));
        for node in fleet.nodes.iter().filter(|node| is_chosen(&node.name)) {
            let Some(readings) = node.readings() else {
                report.unjudged.push(node.name.clone());
                continue;
            };
            report.judged.push(node.name.clone());
            report.first_look.extend((!readings.has_past).then(|| node.name.clone()));
            report.unread.extend(readings.unread.iter().map(|it| HealthGap {
                node: node.name.clone(),
                name: it.name.clone(),
                why: it.why.clone(),
            }));
        }
        Ok(report)
    }
}

/// One fault for each node and check: that of its worst reading.
fn faults<'a>(
    suspects: &[&'a Suspect<'a>],
    table: &'a Table<'a>,
    beliefs: &Beliefs,
) -> Vec<HealthFault> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for weighed in suspects.iter().filter_map(|suspect| weigh(suspect, beliefs)) {
        let Suspect { node, check, .. } = weighed.suspect;
        alike.entry((&node.name, &check.domain, &check.name)).or_default().push(weighed);
    }
    // Explaining costs an inference, and equal signs have one explanation.
    let mut reasons = FxHashMap::default();
    let fault = |mut all: Vec<Weighed<'a>>| {
        all.sort_by(|a, b| {
            let coarse = (b.severity, a.suspect.rank).cmp(&(a.severity, b.suspect.rank));
            let values = b.suspect.reading.value.total_cmp(&a.suspect.reading.value);
            coarse.then(b.probability.total_cmp(&a.probability)).then(values)
        });
        let Weighed { suspect, severity, probability, .. } = all[0];
        let explain = || {
            beliefs.reasons_without("Suspect", "Sick", &[&suspect.node.name, &suspect.reading.key])
        };
        let because =
            reasons.entry((&suspect.check.name, &suspect.signs)).or_insert_with(explain).clone();
        let as_bad =
            all.iter().filter(|it| (it.severity > Severity::Note) == (severity > Severity::Note));
        let keys = as_bad.clone().map(|it| it.suspect.reading.key.clone()).collect();
        let drain = as_bad.clone().any(|it| it.drain);
        HealthFault {
            keys,
            severity,
            probability,
            drain,
            because,
            ..table.wording(suspect).fault()
        }
    };
    alike.into_values().map(fault).collect()
}
