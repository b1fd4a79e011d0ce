//! A preview as an admin reads it.

use std::collections::BTreeMap;
use std::fmt;

use super::{Preview, WaveOrder};
use crate::apply::recheck::Rechecked;
use crate::model::nodeset;
use crate::model::text::{count, inert};
use crate::plan::changes::{self, Direction, PlannedChange, Tone, TonedLine};
use crate::plan::{Target, nodes_of};

impl Preview {
    /// "Apply plan 7f3a90c2", "Resume run 1b2c3d4e" or "Undo run 1b2c3d4e".
    pub fn verb(&self) -> String {
        match self.direction {
            Direction::Undo => format!("Undo run {}", self.run.id),
            Direction::Apply if self.run.entries > 0 => format!("Resume run {}", self.run.id),
            Direction::Apply => format!("Apply plan {}", inert(&self.plan().id)),
        }
    }

    /// "2 changes on 13 nodes, 1 lost at a reboot".
    pub fn summary(&self) -> String {
        let taken = || self.changes.iter().filter(|change| !change.skipped);
        if taken().next().is_none() {
            return match self.locked.len() {
                0 => "nothing to change".to_owned(),
                locks => format!("{} to give back", count(locks, "lock")),
            };
        }
        let changes = count(taken().count(), "change");
        let mut parts = vec![match self.nodes().len() {
            0 => format!("{changes} in Slurm"),
            nodes => format!("{changes} on {}", count(nodes, "node")),
        }];
        let mut tally = |number: usize, what: &str| {
            parts.extend((number > 0).then(|| format!("{number} {what}")));
        };
        tally(self.changes.len() - taken().count(), "skipped");
        tally(taken().filter(|change| change.needs_idle).count(), "high-risk");
        if self.direction == Direction::Apply {
            let is_lost = |it: &&PlannedChange| !it.survives_reboot && !it.is_set_at_boot;
            tally(taken().filter(is_lost).count(), "lost at a reboot");
            tally(taken().filter(|change| change.undo.is_none()).count(), "with no undo");
        }
        parts.join(", ")
    }

    /// Which nodes did not answer, and what that means for the run.
    pub fn silence(&self) -> Option<String> {
        let (first, why) = self.unreachable.first_key_value()?;
        let which = if self.unreachable.len() > 1 { format!("{first}: ") } else { String::new() };
        let (fate, _) = self.direction.order("the run would stop there", "the undo goes on");
        Some(format!("{} ({which}{why}); {fate}", nodeset::fold(self.unreachable.keys())))
    }

    /// What goes under the changes: the order of work, and what is left to a person.
    pub fn footer(&self) -> Vec<TonedLine> {
        let mut lines = Vec::new();
        let mut field = |tone, name: &str, text: &str| {
            lines.extend(changes::labelled(name, 10, text).map(|line| (tone, line)));
        };
        self.silence().iter().for_each(|text| field(Tone::Warning, "no answer", text));
        self.proposal.iter().for_each(|text| field(Tone::Plain, "proposal", text));
        if self.plan().controller.is_none() && self.changes.iter().any(|it| it.on_controller) {
            field(
                Tone::Warning,
                "no Slurm",
                "none was found, so this plan can be read but not applied",
            );
        }
        match (&self.plan().edited_from, self.run.passes.is_empty()) {
            (Some(id), true) => {
                field(Tone::Warning, "edited", &format!("since it was made as plan {id}"));
            }
            (None, true) if !self.plan().has_digest_for_id() => {
                let digest = self.plan().digest();
                field(Tone::Plain, "digest", &format!("{digest}; its id would not show an edit"));
            }
            _ => {}
        }
        let Rechecked { lost, left_alone, found, unread } = &self.run.rechecked;
        let on = |steps: &mut dyn Iterator<Item = &usize>| {
            nodeset::fold(&nodes_of(steps.map(|&at| &self.plan().steps[at])))
        };
        if !lost.is_empty() {
            let nodes = on(&mut lost.iter());
            field(Tone::Warning, "lost", &format!("on {nodes}, what was done is no longer there"));
        }
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (at, value) in found {
            alike.entry((&self.plan().steps[*at].subject, value)).or_default().push(at);
        }
        for ((subject, value), steps) in alike {
            let nodes = on(&mut steps.into_iter());
            let text =
                format!("{subject} is now {value} on {nodes}; written over after a reboot only");
            field(Tone::Warning, "found", &text);
        }
        if !left_alone.is_empty() {
            let nodes = on(&mut left_alone.iter());
            field(Tone::Warning, "changed", &format!("since on {nodes}, and left alone"));
        }
        if !unread.is_empty() {
            let slurm = unread.contains_key(&Target::Controller).then(|| "Slurm".to_owned());
            let nodes = nodeset::fold(unread.keys().filter_map(Target::node));
            let who = Vec::from_iter(slurm.into_iter().chain([nodes]).filter(|it| !it.is_empty()));
            let text = format!("{}: what was done may no longer be there", who.join(", "));
            field(Tone::Warning, "unread", &text);
        }
        if !self.locked.is_empty() {
            let nodes = nodeset::fold(&self.locked);
            field(Tone::Plain, "locks", &format!("give back any that the run left on {nodes}"));
        }
        let WaveOrder { canaries, waves } = self.waves();
        if !canaries.is_empty() {
            let each = if canaries.len() > 1 { "each " } else { "" };
            let canaries = nodeset::fold(canaries.iter().filter_map(Target::node));
            field(Tone::Plain, "canary", &format!("{canaries}, {each}alone and first"));
        }
        if let Some(size) = waves.iter().map(Vec::len).max() {
            let waves = match waves.len() {
                1 => format!("one, of {}", count(size, "node")),
                waves => format!("{waves} of up to {}", count(size, "node")),
            };
            field(Tone::Plain, "waves", &format!("{waves}; stop at the first failure"));
        }
        if self.direction == Direction::Apply && self.plan().is_all_or_none() {
            let text = "all nodes or none, busy or not: a failure puts back what was written";
            field(Tone::Plain, "reaches", text);
        }
        if self.changes.iter().any(|change| !change.only_measures) {
            field(Tone::Plain, "checks", "reread just before each write, and read back after it");
        }
        let skipped = self.positions(true);
        let is_skipped = |id: &String| {
            self.run.position(id).is_some_and(|at| skipped.binary_search(&at).is_ok())
        };
        let held = self.steps().filter(|step| step.after.iter().any(is_skipped)).count();
        if held > 0 && self.direction == Direction::Apply {
            let text =
                format!("{} must follow a skipped one, and will not be done", count(held, "step"));
            field(Tone::Warning, "held", &text);
        }
        if !self.left_out.is_empty() {
            field(
                Tone::Warning,
                "left out",
                &format!("{}, not among the chosen nodes", nodeset::fold(&self.left_out)),
            );
        }
        for advice in self.plan().advice.iter().filter(|_| self.run.entries == 0) {
            let heading = match advice.nodes.is_empty() {
                true => advice.subject.clone(),
                false => format!("{}  on {}", advice.subject, nodeset::fold(&advice.nodes)),
            };
            field(Tone::Warning, "by hand", &heading);
            field(Tone::Plain, "", &advice.text);
        }
        lines
    }

    /// The whole preview.
    pub fn lines(&self) -> Vec<TonedLine> {
        let title = format!("{}: {}", self.verb(), inert(&self.plan().title));
        let summary = format!("{}; for {}", self.summary(), self.plan().origin);
        let mut lines = vec![(Tone::Heading, title), (Tone::Plain, inert(&summary).into_owned())];
        lines.extend(self.run.whose().map(|whose| (Tone::Plain, whose)));
        for (change, number) in self.changes.iter().zip(1..) {
            lines.push((Tone::Plain, String::new()));
            lines.push((Tone::Heading, format!("{number}. {}", change.heading())));
            let body = change.lines(self.direction).into_iter().filter(|_| !change.skipped);
            lines.extend(body.map(|(tone, text)| (tone, format!("  {text}"))));
        }
        let footer = self.footer();
        lines.extend((!footer.is_empty()).then(|| (Tone::Plain, String::new())));
        lines.extend(footer);
        lines
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.lines().iter().try_for_each(|(_, line)| writeln!(f, "{line}"))
    }
}
