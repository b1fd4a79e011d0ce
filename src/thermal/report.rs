//! A survey in words, with all that it could not judge.

use std::collections::BTreeMap;

use super::incident::{Cause, Doubt, Incident};
use super::signs::Sign;
use super::{Survey, unknown};
use crate::model::text::count;
use crate::model::{NodeName, nodeset};

impl Survey {
    /// The incidents that need a look: all but that of nodes which are merely busy.
    pub fn faults(&self) -> impl Iterator<Item = &Incident> {
        self.incidents.iter().filter(|it| !it.is_benign())
    }

    /// The doubt that leaves a node unjudged: it is warm, in no incident, and has no past to go by.
    fn open_doubt(&self, at: usize) -> Option<Doubt> {
        let (doubt, signs) = (self.doubts[at]?, self.signs[at].as_ref()?);
        let is_warm = doubt == Doubt::CoolerPeers || signs.has(Sign::Warm);
        let has_past = signs.has_any(&[Sign::LikePast, Sign::AbovePast]) && doubt != Doubt::Watts;
        let is_open = self.unknown[at].is_none() && is_warm && !has_past;
        (is_open && self.incident_of(&self.fleet.nodes[at].name).is_none()).then_some(doubt)
    }

    /// The nodes that were not judged, or not in full, by the reason.
    pub fn unknown_nodes(&self) -> BTreeMap<&'static str, Vec<&NodeName>> {
        let mut nodes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (at, node) in self.fleet.nodes.iter().enumerate() {
            let why = self.unknown[at].or_else(|| self.open_doubt(at).map(Doubt::name));
            let is_blamed =
                || self.incident_of(&node.name).is_some_and(|it| it.cause == Cause::Gpu);
            let of_gpus =
                unknown::of_gpus(node).filter(|&it| it != unknown::GPU_AT_LIMIT || !is_blamed());
            for why in why.into_iter().chain(of_gpus) {
                nodes.entry(why).or_default().push(&node.name);
            }
        }
        nodes
    }

    /// For whoever is about to place work: moving it about a warm room does not help.
    pub fn room_warning(&self) -> Option<String> {
        let room = self.incidents.iter().find(|it| it.cause == Cause::Room)?;
        Some(format!(
            "The room is short of cooling ({}). No placement helps: hold new work.",
            count(room.nodes.len(), "node")
        ))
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
            self.doubts[at].into_iter().for_each(|it| doubted.entry(it).or_default().push(name));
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

    /// Every fault in full, a line for the busy nodes, and what could not be judged.
    pub fn report(&self, width: usize) -> String {
        let mut text: String = self.faults().map(|it| format!("{it:width$}\n")).collect();
        let judged = count(self.unknown.iter().filter(|why| why.is_none()).count(), "node");
        let total = format!("{} among {judged}.", count(self.faults().count(), "incident"));
        let busy = self.incidents.iter().filter(|it| it.is_benign()).map(Incident::aside);
        for line in [total].into_iter().chain(busy).chain(self.unjudged()).chain(self.notes()) {
            text += &(textwrap::fill(&line, width) + "\n");
        }
        text
    }
}
