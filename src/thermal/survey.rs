//! The fleet's heat at one moment: profiles, incidents and fitness.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rayon::prelude::*;

use super::compare::{self, Comparison, Comparisons};
use super::incident::{Cause, Doubt, Incident};
use super::peers::{self, Group};
use super::profile::{self, Past, Profile};
use super::rules::{HeatFitness, Rules, Verdict};
use super::signs::{self, Headroom, NEAR_MARGIN, Sign, Signs, Subject, Surroundings};
use super::standing::LIKE_DRIVE;
use super::trace::Trace;
use super::{median, unknown};
use crate::model::text::count;
use crate::model::{Control, Fleet, Node, NodeName, nodeset};
use crate::probe::logic::LogicError;
use crate::slurm::state::{Job, Queue};

/// An idle GPU is further than this from its limit.
const WORKING_GPU: f64 = 45.0;

/// Of the chosen nodes. Each list but `incidents` and `warnings` has an entry for each node of `fleet`.
#[derive(Debug, Default)]
pub struct Survey {
    pub fleet: Fleet,
    pub profiles: Vec<Option<Profile>>,
    /// Nearest its limit first, and nodes that are merely busy last.
    pub incidents: Vec<Incident>,
    /// Why the temperature of a node, or of one of its sockets, is unknown.
    pub unknown: Vec<Option<&'static str>>,
    pub warnings: Vec<String>,
    /// What the rules were told of each node with a present reading.
    pub signs: Vec<Option<Signs>>,
    /// What keeps a node from being compared with like nodes at equal load.
    pub(super) doubts: Vec<Option<Doubt>>,
    /// Its present watts or load, as a share of full.
    drives: Vec<Option<f64>>,
    pub(super) fitness: Vec<Option<HeatFitness>>,
    pub(super) below: Vec<Option<usize>>,
    /// The load of the node in the slot below, which need not be a chosen one.
    pub(super) load_below: Vec<f64>,
}

/// All that a survey needs beside the nodes and their past.
pub struct SurveyTerms<'a> {
    /// The other nodes serve only for comparison.
    pub is_chosen: &'a dyn Fn(&Node) -> bool,
    pub is_stale: &'a dyn Fn(&Node) -> bool,
    pub queue: Option<&'a Queue>,
    pub rules: &'a Rules,
    pub seed: u64,
    pub control: &'a Control,
}

/// A node of an incident.
struct Suspect<'a> {
    node: &'a Node,
    is_chosen: bool,
    signs: &'a Signs,
    trace: &'a Trace,
    verdict: Verdict,
    doubt: Option<Doubt>,
    /// These two are of its processors or, if they are blamed, its GPUs.
    headroom: Headroom,
    comparison: Option<&'a Comparison>,
}

fn doubt(comparison: Option<&Comparison>) -> Option<Doubt> {
    match comparison {
        None => Some(Doubt::Load),
        Some(it) if it.now.above_peers.is_none() => Some(Doubt::Peers),
        Some(it) => it.has_far_cooler_peers.then_some(Doubt::CoolerPeers),
    }
}

impl Survey {
    /// `traces` holds each node's past, to which its present is added here.
    pub fn take(
        fleet: Fleet,
        mut traces: Vec<Trace>,
        terms: &SurveyTerms,
    ) -> Result<Self, LogicError> {
        let SurveyTerms { is_chosen, is_stale, queue, rules, seed, control } = *terms;
        let mut is_present = Vec::new();
        for (node, trace) in fleet.nodes.iter().zip(&mut traces) {
            let time = node.heat_time().filter(|_| node.is_up() && !is_stale(node));
            time.into_iter().for_each(|time| trace.push_present(node, time));
            is_present.push(time.and(node.celsius()).is_some());
        }
        let (groups, below) = (Group::all(&fleet, &traces), peers::nodes_below(&fleet));
        let past =
            Past { traces: &traces, is_present: &is_present, groups: &groups, below: &below };
        let mut profiles = profile::learn(&past, control)?;
        let compared = compare::all(&fleet, &past, &mut profiles, control)?;
        let signs = signs_of(&fleet, &past, &profiles, &compared);
        let mut doubts: Vec<_> = compared.cpus.iter().map(|it| doubt(it.as_ref())).collect();

        let measured = || {
            (0..signs.len()).filter_map(|at| Some((at, (&*fleet.nodes[at], signs[at].as_ref()?))))
        };
        let (places, cases): (Vec<_>, Vec<_>) =
            measured().filter(|(_, case)| case.1.is_suspect()).unzip();
        let (mut suspects, mut blamed) = (Vec::new(), vec![None; signs.len()]);
        let verdicts = rules.causes(&cases, seed, control)?;
        for ((at, (node, signs)), verdict) in places.into_iter().zip(cases).zip(verdicts) {
            let (headroom, comparison) = match Headroom::of_gpus(node) {
                Some(gpus) if verdict.cause == Cause::Gpu => (Some(gpus), &compared.gpus[at]),
                _ => (Headroom::of_cpus(node), &compared.cpus[at]),
            };
            let is_unexplained = [Sign::Unmetered, Sign::FarAbovePeers, Sign::Warm];
            if verdict.cause == Cause::Busy && is_unexplained.iter().all(|&it| signs.has(it)) {
                doubts[at].get_or_insert(Doubt::Watts);
            }
            let is_reported = signs.is_hot() || verdict.cause != Cause::Busy;
            let Some(headroom) = headroom.filter(|_| is_reported) else { continue };
            blamed[at] = Some(verdict.cause);
            suspects.push(Suspect {
                node,
                is_chosen: is_chosen(node),
                signs,
                trace: &traces[at],
                doubt: doubts[at].filter(|_| verdict.cause == Cause::Busy),
                verdict,
                headroom,
                comparison: comparison.as_ref(),
            });
        }
        let incidents = gather(&suspects, queue);

        let cases: Vec<_> = measured().map(|(at, case)| (case, blamed[at])).collect();
        let mut fitness = vec![None; signs.len()];
        for ((at, _), own) in measured().zip(rules.fitness(&cases, seed, control)?) {
            fitness[at] = Some(own);
        }
        let unknown = fleet.nodes.iter().map(|it| unknown::of_cpus(it, is_stale(it))).collect();
        let load = |at: usize| profiles[at].as_ref()?.load(&fleet.nodes[at]);
        let load_below = below.iter().map(|at| at.and_then(load).unwrap_or(0.0)).collect();
        let chosen: Vec<_> = fleet.nodes.iter().map(|node| is_chosen(node)).collect();
        let warnings = Vec::new();
        let mut survey = Self {
            fleet,
            profiles,
            incidents,
            unknown,
            warnings,
            signs,
            doubts,
            drives: compared.cpus.iter().map(|it| Some(it.as_ref()?.now.drive)).collect(),
            fitness,
            below,
            load_below,
        };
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
        keep(&mut self.signs, chosen);
        keep(&mut self.doubts, chosen);
        keep(&mut self.drives, chosen);
        keep(&mut self.fitness, chosen);
        keep(&mut self.below, chosen);
        keep(&mut self.load_below, chosen);
    }

    pub fn incident_of(&self, node: &NodeName) -> Option<&Incident> {
        self.incidents.iter().find(|incident| incident.nodes.binary_search(node).is_ok())
    }

    /// Whether a node is now seen to be rid of a fault that showed at `drive`. It takes more than
    /// to be out of an incident, so that a node on the edge does not come and go.
    pub fn is_well(&self, at: usize, cause: Cause, drive: Option<f64>) -> bool {
        let (node, Some(signs)) = (&self.fleet.nodes[at], &self.signs[at]) else { return false };
        let is_tried = drive.is_none_or(|then| self.drives[at] >= Some(then - LIKE_DRIVE));
        let is_over = match cause {
            Cause::Fan => {
                let stands_out = signs.has(Sign::AbovePeers) && signs.has(Sign::Warm);
                is_tried && !stands_out && !signs.has_any(&[Sign::AbovePast, Sign::SocketRose])
            }
            Cause::Cooling => is_tried && signs::margin(node) > Some(NEAR_MARGIN + 2.0),
            Cause::Rack | Cause::Room => is_tried && !signs.has(Sign::RackWarm),
            Cause::Setting => is_tried || !signs.has(Sign::SettingDiffers),
            // A GPU's load may be unknown, but only one that is at work gets this warm.
            Cause::Gpu => Headroom::of_gpus(node).is_some_and(|it| it.margin() <= WORKING_GPU),
            Cause::Sensor | Cause::Busy => true,
        };
        let is_blamed = self.incident_of(&node.name).is_some_and(|it| !it.is_benign());
        is_over && !is_blamed && self.unknown[at].is_none()
    }

    /// The probability that a node is fit for new jobs.
    pub fn fitness(&self, at: usize) -> Option<f64> {
        Some(self.fitness[at].as_ref()?.probability)
    }
}

fn signs_of(
    fleet: &Fleet,
    past: &Past,
    profiles: &[Option<Profile>],
    compared: &Comparisons,
) -> Vec<Option<Signs>> {
    let own = (0..profiles.len()).into_par_iter().map(|at| {
        let subject = Subject {
            node: &fleet.nodes[at],
            trace: &past.traces[at],
            profile: profiles[at].as_ref(),
            cpus: compared.cpus[at].as_ref(),
            gpus: compared.gpus[at].as_ref(),
        };
        past.is_present[at].then(|| (subject.signs(fleet.now), subject.trace.inlet())).unzip()
    });
    let (mut signs, inlets): (Vec<_>, Vec<_>) =
        own.map(|(signs, inlet)| (signs, inlet.flatten())).unzip();
    past.groups
        .iter()
        .for_each(|group| signs::among_peers(fleet, past.traces, &group.members, &mut signs));
    let around =
        Surroundings { fleet, comparisons: &compared.cpus, inlets: &inlets, below: past.below };
    signs::among_neighbours(&around, &mut signs);
    signs
}

/// A fan, a sensor or a GPU is one node's trouble. The room is one incident, and so are all the nodes
/// that are merely busy. The other causes make one in each rack.
fn gather(suspects: &[Suspect], queue: Option<&Queue>) -> Vec<Incident> {
    let mut groups: BTreeMap<_, Vec<&Suspect>> = BTreeMap::new();
    for suspect in suspects {
        let (cause, node) = (suspect.verdict.cause, suspect.node);
        let place = match cause {
            Cause::Fan | Cause::Sensor | Cause::Gpu => Some(&*node.name),
            Cause::Rack | Cause::Setting | Cause::Cooling => node.label("rack"),
            Cause::Room | Cause::Busy => None,
        };
        groups.entry((cause, place, suspect.doubt)).or_default().push(suspect);
    }
    let jobs = queue.map(Queue::jobs_by_node);
    let incidents = groups.into_values().filter_map(|all| {
        let mut incident = incident(all, queue)?;
        incident.jobs = jobs.as_ref().map(|jobs| {
            let mut seen = BTreeSet::new();
            let running = incident.nodes.iter().filter_map(|name| jobs.get(name)).flatten();
            running.filter(|job| seen.insert(&job.id)).map(|&job| Job::clone(job)).collect()
        });
        Some(incident)
    });
    let mut incidents: Vec<_> = incidents.collect();
    incidents
        .sort_by(|a, b| a.is_benign().cmp(&b.is_benign()).then(a.margin().total_cmp(&b.margin())));
    incidents
}

/// None if no node of it was chosen.
fn incident(all: Vec<&Suspect>, queue: Option<&Queue>) -> Option<Incident> {
    let (members, peers): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.is_chosen);
    let worst =
        *members.iter().min_by(|a, b| a.headroom.margin().total_cmp(&b.headroom.margin()))?;
    let (cause, standing) = (worst.verdict.cause, worst.comparison.map(Comparison::worst));
    let names = |wanted: &dyn Fn(&Suspect) -> bool| -> Vec<NodeName> {
        members.iter().filter(|it| wanted(it)).map(|it| it.node.name.clone()).collect()
    };
    let shared = (!peers.is_empty() && cause != Cause::Busy).then(|| {
        let names = nodeset::fold(peers.iter().map(|it| &it.node.name));
        format!("also on {}, not chosen: {names}", count(peers.len(), "peer"))
    });
    let is_in = |rack: &&str| members.iter().all(|it| it.node.label("rack") == Some(rack));
    let trends = members.iter().filter_map(|it| {
        it.trace.trend(|point| if cause == Cause::Gpu { point.gpu.celsius } else { point.celsius })
    });
    let earlier = worst.comparison.and_then(|it| it.earlier).filter(|_| {
        let is_own = matches!(cause, Cause::Fan | Cause::Gpu | Cause::Sensor | Cause::Setting);
        is_own && worst.signs.has(Sign::Untested) && !worst.signs.is_strained()
    });
    // A warm inlet is left out of a node's own excess, but it is the whole of its rack's.
    let [above_peers, above_past] = standing.map_or([None; 2], |it| match cause {
        Cause::Rack | Cause::Room => [it.whole_above_peers, it.whole_above_past],
        _ => [it.above_peers, it.above_past],
    });
    let shows_at_rest = matches!(cause, Cause::Rack | Cause::Room)
        && (worst.signs.has(Sign::RackRose) || worst.node.power().inlet.is_some());
    Some(Incident {
        cause,
        probability: members.iter().map(|it| it.verdict.probability).sum::<f64>()
            / members.len() as f64,
        rack: worst
            .node
            .label("rack")
            .filter(is_in)
            .filter(|_| cause != Cause::Room)
            .map(str::to_owned),
        nodes: names(&|_| true),
        doubt: worst.doubt,
        worst: worst.node.name.clone(),
        celsius: worst.headroom.celsius,
        limit: worst.headroom.limit,
        load_known: worst.node.busy.and(worst.node.cpus).is_some(),
        basis: worst.comparison.map(|it| it.basis),
        watts: worst.node.power().watts.map(|it| it.0),
        inlet: worst.node.power().inlet.map(|it| it.0),
        last_shown: earlier.and_then(|it| Timestamp::from_second(it.second).ok()),
        drive: standing.map(|it| it.drive).filter(|_| !shows_at_rest),
        above_peers: above_peers.map(|it| it.degrees),
        above_past: above_past.map(|it| it.degrees),
        trend: median(trends),
        details: worst.signs.details.iter().map(ToString::to_string).chain(shared).collect(),
        because: worst.verdict.because.clone(),
        throttling: names(&|it| it.signs.has(Sign::Throttling)),
        drained: names(&|it| {
            queue.and_then(|queue| queue.node(&it.node.name)).is_some_and(|it| it.drained)
        }),
        jobs: None,
    })
}
