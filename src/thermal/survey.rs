//! The fleet's heat at one moment: profiles, incidents and fitness.

use std::collections::{BTreeMap, BTreeSet};

use super::incident::{Cause, Doubt, Incident};
use super::profile::{self, Profile};
use super::rules::{Fitness, Rules, Verdict};
use super::signs::{self, Sign, Signs};
use super::trace::{Trace, share};
use super::unknown;
use crate::model::text::count;
use crate::model::{Control, Fleet, Node, NodeName, nodeset};
use crate::probe::logic::LogicError;
use crate::slurm::state::Queue;

/// Of the chosen nodes. Each list but `incidents` has an entry for each node of `fleet`.
#[derive(Debug, Default)]
pub struct Survey {
    pub fleet: Fleet,
    pub profiles: Vec<Option<Profile>>,
    /// Nearest its limit first.
    pub incidents: Vec<Incident>,
    /// Why the temperature of a node, or of one of its sockets, is unknown.
    pub unknown: Vec<Option<&'static str>>,
    pub warnings: Vec<String>,
    pub(super) fitness: Vec<Option<Fitness>>,
    pub(super) below: Vec<Option<usize>>,
    /// The load of the node in the slot below, which need not be a chosen one.
    pub(super) load_below: Vec<f64>,
}

/// A node of an incident.
struct Suspect<'a> {
    at: usize,
    celsius: f64,
    signs: &'a Signs,
    verdict: Verdict,
}

impl Survey {
    /// `traces` holds each node's past, to which its present is added here. The nodes that are not
    /// chosen serve only for comparison.
    pub fn take(
        fleet: Fleet,
        mut traces: Vec<Trace>,
        (is_chosen, is_stale): (impl Fn(&Node) -> bool, impl Fn(&Node) -> bool),
        queue: Option<&Queue>,
        (rules, seed): (&Rules, u64),
        control: &Control,
    ) -> Result<Self, LogicError> {
        let mut celsius = Vec::new();
        for (node, trace) in fleet.nodes.iter().zip(&mut traces) {
            let now = node.celsius().filter(|_| !is_stale(node)).map(|celsius| celsius.0);
            celsius.push(now);
            if let Some(time) = node.heat_time().filter(|_| node.is_up() && !is_stale(node)) {
                trace.push(time, (node.busy, node.cpus), now, sockets(node));
            }
        }
        let (groups, below) = (profile::peer_groups(&fleet), profile::nodes_below(&fleet));
        let margins: Vec<_> = fleet.nodes.iter().map(|node| signs::margin(node)).collect();
        let profiles = profile::learn(&traces, (&celsius, &margins), (&groups, &below), control)?;

        let own = |at: usize| {
            Some(signs::own(&fleet.nodes[at], celsius[at]?, &traces[at], profiles[at].as_ref()))
        };
        let mut signs: Vec<_> = (0..fleet.nodes.len()).map(own).collect();
        groups.iter().for_each(|group| signs::among_peers(&fleet, group, &mut signs));
        signs::among_neighbours(&fleet, (&profiles, &below), &mut signs);
        signs::across_room(&fleet, &mut signs);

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
        let unknown = fleet.nodes.iter().map(|it| unknown::of_cpus(it, is_stale(it))).collect();
        let load = |at: usize| share(fleet.nodes[at].current_busy(), fleet.nodes[at].cpus);
        let load_below = below.iter().map(|at| at.and_then(load).unwrap_or(0.0)).collect();
        let chosen: Vec<_> = fleet.nodes.iter().map(|node| is_chosen(node)).collect();
        let mut survey =
            Self { fleet, profiles, unknown, fitness, below, load_below, ..Self::default() };
        survey.incidents = survey.gather(&suspects, &chosen, &traces, queue);
        survey.narrow(&chosen);
        Ok(survey)
    }

    /// Forgets the nodes that were not chosen.
    fn narrow(&mut self, chosen: &[bool]) {
        fn keep<T>(list: &mut Vec<T>, chosen: &[bool]) {
            let mut chosen = chosen.iter();
            list.retain(|_| chosen.next() == Some(&true));
        }
        let kept: Vec<_> = (0..chosen.len()).filter(|&at| chosen[at]).collect();
        self.below.iter_mut().for_each(|at| *at = at.and_then(|at| kept.binary_search(&at).ok()));
        keep(&mut self.fleet.nodes, chosen);
        keep(&mut self.profiles, chosen);
        keep(&mut self.unknown, chosen);
        keep(&mut self.fitness, chosen);
        keep(&mut self.below, chosen);
        keep(&mut self.load_below, chosen);
    }

    /// What keeps a node from being compared with like nodes at equal load.
    fn doubt(&self, at: usize) -> Option<Doubt> {
        let node = &self.fleet.nodes[at];
        match (
            share(node.busy, node.cpus),
            self.profiles[at].as_ref().and_then(|it| it.above_peers),
        ) {
            (None, _) => Some(Doubt::Load),
            (_, None) => Some(Doubt::Peers),
            _ => self.profiles[at].as_ref()?.is_in_hot_camp.then_some(Doubt::Camps),
        }
    }

    /// The doubt that leaves a node unjudged: it is warm, in no incident, and has no past to go by.
    fn open_doubt(&self, at: usize) -> Option<Doubt> {
        let (node, doubt) = (&self.fleet.nodes[at], self.doubt(at)?);
        let is_warm = doubt == Doubt::Camps || signs::margin(node)? <= signs::WARM_MARGIN;
        let has_past = self.profiles[at].as_ref().is_some_and(|it| it.above_past.is_some());
        let is_open = self.unknown[at].is_none() && is_warm && !has_past;
        (is_open && self.incident_of(&node.name).is_none()).then_some(doubt)
    }

    /// A fan or a sensor is one node's trouble, and the room is one incident. The other causes make
    /// one in each rack.
    fn gather(
        &self,
        suspects: &[Suspect],
        chosen: &[bool],
        traces: &[Trace],
        queue: Option<&Queue>,
    ) -> Vec<Incident> {
        let node = |suspect: &Suspect| &*self.fleet.nodes[suspect.at];
        let mut groups: BTreeMap<_, Vec<&Suspect>> = BTreeMap::new();
        for suspect in suspects {
            let cause = suspect.verdict.cause;
            let alone = matches!(cause, Cause::Fan | Cause::Sensor).then_some(suspect.at);
            let rack = node(suspect).label("rack").filter(|_| cause != Cause::Room);
            groups.entry((cause, rack, alone)).or_default().push(suspect);
        }
        let jobs = queue.map(Queue::jobs_by_node);
        let incidents = groups.into_iter().filter_map(|((cause, rack, _), all)| {
            let (members, peers): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| chosen[it.at]);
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
            let shared = (!peers.is_empty()).then(|| {
                let names = nodeset::fold(peers.iter().map(|it| &node(it).name));
                format!("also on {}, not chosen: {names}", count(peers.len(), "peer"))
            });
            let doubts = members.iter().filter_map(|it| self.doubt(it.at));
            let chances = members.iter().map(|it| it.verdict.probability);
            Some(Incident {
                cause,
                probability: chances.sum::<f64>() / members.len() as f64,
                rack: rack.map(str::to_owned),
                doubt: doubts.min().filter(|_| cause == Cause::Busy),
                worst: node(worst).name.clone(),
                celsius: reading(worst).0,
                limit: reading(worst).1,
                load_known: self.doubt(worst.at) != Some(Doubt::Load),
                above_peers: profile.and_then(|it| Some(it.above_peers?.degrees)),
                above_past: profile.and_then(|it| Some(it.above_past?.degrees)),
                trend: super::median(members.iter().filter_map(|it| traces[it.at].trend())),
                details: worst.signs.details.iter().cloned().chain(shared).collect(),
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

    /// The nodes that were not judged, or not in full, by the reason.
    pub fn unknown_nodes(&self) -> BTreeMap<&'static str, Vec<&NodeName>> {
        let mut nodes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (at, node) in self.fleet.nodes.iter().enumerate() {
            let why = self.unknown[at].or_else(|| self.open_doubt(at).map(Doubt::name));
            for why in why.into_iter().chain(unknown::of_gpus(node)) {
                nodes.entry(why).or_default().push(&node.name);
            }
        }
        nodes
    }

    /// Says so if profiles are borrowed, nodes had nothing to be compared with or sensors failed,
    /// with any warnings.
    pub fn notes(&self) -> Vec<String> {
        let all = self.profiles.iter().flatten();
        let borrowed = all.clone().filter(|profile| !profile.learned).count();
        let note = (borrowed > 0).then(|| {
            let all = count(all.count(), "profile");
            format!("{borrowed} of {all} lean on like nodes, for want of history at varied load.")
        });
        let mut doubted: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let is_judged = |&at: &usize| self.unknown[at].is_none() && self.open_doubt(at).is_none();
        for at in (0..self.unknown.len()).filter(is_judged) {
            let name = &self.fleet.nodes[at].name;
            self.doubt(at).into_iter().for_each(|it| doubted.entry(it).or_default().push(name));
        }
        let doubted = doubted.into_iter().map(|(doubt, nodes)| {
            format!("Not compared with like nodes, {}: {}", doubt.name(), nodeset::fold(nodes))
        });
        let failures = unknown::failures(self.fleet.nodes.iter().map(|node| &**node));
        note.into_iter()
            .chain(doubted)
            .chain(failures)
            .chain(self.warnings.iter().cloned())
            .collect()
    }

    /// A line for each reason why nodes were not judged.
    pub fn unjudged(&self) -> Vec<String> {
        let unknown = self.unknown_nodes().into_iter();
        unknown.map(|(why, nodes)| format!("Not judged, {why}: {}", nodeset::fold(nodes))).collect()
    }

    /// Every incident in full, and what could not be judged.
    pub fn report(&self, width: usize) -> String {
        let mut text: String = self.incidents.iter().map(|it| format!("{it:width$}\n")).collect();
        let judged = count(self.unknown.iter().filter(|why| why.is_none()).count(), "node");
        let total = format!("{} among {judged}.", count(self.incidents.len(), "incident"));
        for line in [total].into_iter().chain(self.unjudged()).chain(self.notes()) {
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
