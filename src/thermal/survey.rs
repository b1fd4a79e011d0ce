//! The fleet's heat at one moment: profiles, incidents and fitness.

use std::collections::{BTreeMap, BTreeSet};

use super::incident::{Cause, Incident};
use super::profile::{self, Profile};
use super::rules::{Fitness, Rules, Verdict};
use super::signs::{self, Sign, Signs};
use super::trace::Trace;
use crate::model::queue::Queue;
use crate::model::text::count;
use crate::model::{Control, Fleet, Node, NodeName, nodeset};
use crate::probe::logic::LogicError;

/// Each list but `incidents` has an entry for each node of `fleet`.
#[derive(Debug, Default)]
pub struct Survey {
    pub fleet: Fleet,
    pub profiles: Vec<Option<Profile>>,
    /// Nearest its limit first.
    pub incidents: Vec<Incident>,
    /// Why a node's temperature is unknown.
    pub unknown: Vec<Option<&'static str>>,
    pub warnings: Vec<String>,
    pub(super) fitness: Vec<Option<Fitness>>,
    pub(super) below: Vec<Option<usize>>,
}

/// A node of an incident.
struct Suspect<'a> {
    at: usize,
    celsius: f64,
    signs: &'a Signs,
    verdict: Verdict,
}

impl Survey {
    /// `traces` holds each node's past, to which its present is added here.
    pub fn take(
        fleet: Fleet,
        mut traces: Vec<Trace>,
        is_stale: impl Fn(&Node) -> bool,
        queue: Option<&Queue>,
        (rules, seed): (&Rules, u64),
        control: &Control,
    ) -> Result<Self, LogicError> {
        let why_unknown = |node: &Node| match node.celsius() {
            _ if node.error.is_some() => Some("unreachable"),
            _ if !node.is_up() => Some("no answer yet"),
            None => Some("no CPU sensor"),
            Some(_) => is_stale(node).then_some("stale"),
        };
        let unknown: Vec<_> = fleet.nodes.iter().map(|node| why_unknown(node)).collect();
        let mut celsius = Vec::new();
        for ((node, trace), unknown) in fleet.nodes.iter().zip(&mut traces).zip(&unknown) {
            let now = node.celsius().filter(|_| unknown.is_none()).map(|celsius| celsius.0);
            celsius.push(now);
            if let Some(time) = node.heat_time().filter(|_| node.is_up() && !is_stale(node)) {
                trace.push(time, (node.busy, node.cpus), now, sockets(node));
            }
        }
        let (groups, below) = (profile::peer_groups(&fleet), profile::nodes_below(&fleet));
        let profiles = profile::learn(&traces, &celsius, (&groups, &below), control)?;

        let own = |at: usize| {
            Some(signs::own(&fleet.nodes[at], celsius[at]?, &traces[at], profiles[at].as_ref()))
        };
        let mut signs: Vec<_> = (0..fleet.nodes.len()).map(own).collect();
        groups.iter().for_each(|group| signs::among_peers(&fleet, group, &mut signs));
        signs::among_neighbours(&fleet, (&profiles, &below), &mut signs);

        let measured =
            || (0..signs.len()).filter_map(|at| Some((at, celsius[at]?, signs[at].as_ref()?)));
        let suspected = || measured().filter(|(.., signs)| signs.is_suspect());
        let cases: Vec<_> = suspected().map(|(at, _, signs)| (&*fleet.nodes[at], signs)).collect();
        let suspects = suspected().zip(rules.causes(&cases, seed, control)?);
        let suspects =
            suspects.map(|((at, celsius, signs), verdict)| Suspect { at, celsius, signs, verdict });
        let suspects: Vec<_> =
            suspects.filter(|it| it.signs.is_hot() || it.verdict.cause != Cause::Busy).collect();

        let blamed: BTreeMap<_, _> = suspects.iter().map(|it| (it.at, it.verdict.cause)).collect();
        let cases =
            measured().map(|(at, _, signs)| ((&*fleet.nodes[at], signs), blamed.get(&at).copied()));
        let mut fitness = vec![None; fleet.nodes.len()];
        for ((at, ..), own) in
            measured().zip(rules.fitness(&cases.collect::<Vec<_>>(), seed, control)?)
        {
            fitness[at] = Some(own);
        }
        let mut survey = Self { fleet, profiles, unknown, fitness, below, ..Self::default() };
        survey.incidents = survey.gather(&suspects, &traces, queue);
        Ok(survey)
    }

    /// A fan or a sensor is one node's trouble. The other causes make one incident in each rack.
    fn gather(
        &self,
        suspects: &[Suspect],
        traces: &[Trace],
        queue: Option<&Queue>,
    ) -> Vec<Incident> {
        let node = |suspect: &Suspect| &*self.fleet.nodes[suspect.at];
        let mut groups: BTreeMap<_, Vec<&Suspect>> = BTreeMap::new();
        for suspect in suspects {
            let cause = suspect.verdict.cause;
            let alone = matches!(cause, Cause::Fan | Cause::Sensor).then_some(suspect.at);
            groups.entry((cause, node(suspect).label("rack"), alone)).or_default().push(suspect);
        }
        let jobs = queue.map(Queue::jobs_by_node);
        let incidents = groups.into_iter().filter_map(|((cause, rack, _), members)| {
            let reading = |it: &Suspect| {
                signs::nearest_limit(node(it)).unwrap_or((it.celsius, super::USUAL_LIMIT))
            };
            let margin = |it: &Suspect| reading(it).1 - reading(it).0;
            let worst = *members.iter().min_by(|a, b| margin(a).total_cmp(&margin(b)))?;
            let names = |wanted: &dyn Fn(&Suspect) -> bool| -> Vec<NodeName> {
                members.iter().filter(|it| wanted(it)).map(|it| node(it).name.clone()).collect()
            };
            let (nodes, profile) = (names(&|_| true), self.profiles[worst.at].as_ref());
            let jobs = jobs.as_ref().map(|jobs| {
                let mut seen = BTreeSet::new();
                let running = nodes.iter().filter_map(|name| jobs.get(name)).flatten();
                running.filter(|job| seen.insert(&job.id)).map(|&job| job.clone()).collect()
            });
            let chances = members.iter().map(|it| it.verdict.probability);
            Some(Incident {
                cause,
                probability: chances.sum::<f64>() / members.len() as f64,
                rack: rack.map(str::to_owned),
                worst: node(worst).name.clone(),
                celsius: reading(worst).0,
                limit: reading(worst).1,
                load_known: super::trace::share(node(worst).busy, node(worst).cpus).is_some(),
                above_peers: profile.and_then(|it| Some(it.above_peers?.degrees)),
                above_past: profile.and_then(|it| Some(it.above_past?.degrees)),
                trend: super::median(members.iter().filter_map(|it| traces[it.at].trend())),
                details: worst.signs.details.clone(),
                because: worst.verdict.because.clone(),
                throttling: names(&|it| it.signs.has(Sign::Throttling)),
                drained: names(&|it| {
                    queue.and_then(|queue| queue.node(&node(it).name)).is_some_and(|it| it.drained)
                }),
                jobs,
                nodes,
            })
        });
        let mut incidents: Vec<_> = incidents.collect();
        incidents.sort_by(|a, b| a.margin().total_cmp(&b.margin()));
        incidents
    }

    pub fn incident_of(&self, node: &NodeName) -> Option<&Incident> {
        self.incidents.iter().find(|incident| incident.nodes.binary_search(node).is_ok())
    }

    /// The probability that a node is fit for new jobs.
    pub fn fitness(&self, at: usize) -> Option<f64> {
        Some(self.fitness[at].as_ref()?.probability)
    }

    /// The nodes whose temperature is unknown, by the reason.
    pub fn unknown_nodes(&self) -> BTreeMap<&'static str, Vec<&NodeName>> {
        let mut nodes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (node, why) in self.fleet.nodes.iter().zip(&self.unknown) {
            why.iter().for_each(|&why| nodes.entry(why).or_default().push(&node.name));
        }
        nodes
    }

    /// Says so if profiles are borrowed, with any warnings.
    pub fn notes(&self) -> Vec<String> {
        let all = self.profiles.iter().flatten();
        let borrowed = all.clone().filter(|profile| !profile.learned).count();
        let note = (borrowed > 0).then(|| {
            let all = count(all.count(), "profile");
            format!("{borrowed} of {all} lean on like nodes, for want of history at varied load.")
        });
        note.into_iter().chain(self.warnings.iter().cloned()).collect()
    }

    /// Every incident in full, and what could not be judged.
    pub fn report(&self, width: usize) -> String {
        let mut text: String = self.incidents.iter().map(|it| format!("{it:width$}\n")).collect();
        let judged = count(self.unknown.iter().filter(|why| why.is_none()).count(), "node");
        let unknown = self.unknown_nodes().into_iter();
        let unknown =
            unknown.map(|(why, nodes)| format!("Not judged, {why}: {}", nodeset::fold(nodes)));
        let total = format!("{} among {judged}.", count(self.incidents.len(), "incident"));
        for line in [total].into_iter().chain(unknown).chain(self.notes()) {
            text += &(textwrap::fill(&line, width) + "\n");
        }
        text
    }
}

/// The hottest CPU sensor of each socket.
fn sockets(node: &Node) -> Vec<Option<f64>> {
    let mut sockets = Vec::new();
    for sensor in node.current_sensors().iter().filter(|sensor| sensor.kind.is_cpu()) {
        let Some((socket @ ..64, celsius)) = sensor.socket.zip(sensor.celsius) else { continue };
        sockets.resize(sockets.len().max(socket as usize + 1), None);
        let hottest: &mut Option<f64> = &mut sockets[socket as usize];
        *hottest = Some(hottest.map_or(celsius.0, |it| it.max(celsius.0)));
    }
    sockets
}
