//! The steps that put one node right, from what it shows now.

use super::allowlist::{Allowed, Method, Risk};
use super::lines::Editor;
use super::storage::Storage;
use super::watched::NEW_MODE;
use super::{Fix, never};
use crate::drift::values::{Tolerance, alike};
use crate::model::Node;
use crate::model::request::Source;
use crate::plan::{Action, ReplaceFile, SetValue, Step, Target};
use crate::probe::facts::{Place, Shown, sysctl};

/// The steps for one finding on one node, or the advice that takes their place.
pub type Planned = Result<Vec<Step>, String>;

const MOVED: &str = "It has changed since the drift was found. Look for drift again.";
const DISKLESS: &str = "The file is in memory, so change the node's image too.";

/// Actions, and what the preview should say of them.
type Actions = Result<(Vec<Action>, Option<String>), String>;

/// What becomes of each fix, in order.
pub fn plan_node(fixes: &[&Fix], node: &Node, shown: &Shown) -> Vec<Planned> {
    let mut planned: Vec<Planned> = fixes.iter().map(|fix| fix.steps(node, shown)).collect();
    // A restored file brings all its lines with it, so it outranks edits of them.
    let mut order: Vec<_> = (0..fixes.len()).collect();
    order.sort_by_key(|&at| fixes[at].allowed.method != Method::Restore);
    let mut kept: Vec<(String, Step)> = Vec::new();
    for at in order {
        let storage = Storage::new(fixes[at].allowed.probe, shown);
        let file = |path: &str| storage.target(path).unwrap_or_else(|_| path.to_owned());
        let steps = planned[at].iter().flatten();
        let own: Vec<_> =
            steps.filter_map(|step| Some((file(step.action.path()?), step.clone()))).collect();
        let clashes = |(file, earlier): &&(String, Step)| {
            own.iter().any(|(own, step)| own == file && !composes(&earlier.action, &step.action))
        };
        match kept.iter().find(clashes) {
            Some((file, earlier)) => {
                let other = &earlier.subject;
                planned[at] = Err(format!(
                    "The fix of {other} also writes {file}. Apply it, and look again."
                ));
            }
            None => kept.extend(own),
        }
    }
    planned
}

fn composes(earlier: &Action, later: &Action) -> bool {
    matches!((earlier, later), (Action::EditLine(a), Action::EditLine(b))
        if a.path == b.path && (a.line != b.line || a.line.is_none() && a.to != b.to))
}

impl Fix<'_> {
    /// What a node must show before its steps can be planned, given its answers so far.
    pub fn sources(&self, shown: &Shown) -> Vec<Source> {
        let probe = self.allowed.probe;
        match self.allowed.method {
            // The finding says all: the value is checked again just before it is written.
            Method::Sysctl => Vec::new(),
            Method::KernelFiles => probe.input.sources(shown),
            Method::Line => {
                [probe.input.sources(shown), Storage::new(probe, shown).sources().into()].concat()
            }
            Method::Restore => self.watched().map(|file| file.sources(shown)).unwrap_or_default(),
        }
    }

    fn steps(&self, node: &Node, shown: &Shown) -> Planned {
        let Allowed { probe, method, remedy, key, .. } = self.allowed;
        let storage = Storage::new(probe, shown);
        let (actions, remark) = match method {
            Method::Sysctl => self.set_sysctl(node),
            Method::KernelFiles | Method::Line => self.set_where_read(node, shown, &storage),
            Method::Restore => self.restore(shown),
        }?;
        let step = |action: Action| {
            let (path, running) =
                (action.path().unwrap_or_default(), matches!(action, Action::SetValue(_)));
            let survives_reboot = !running && storage.lasts(path)?;
            let tuned = node.facts().and_then(|facts| facts.value("kernel/tuned_profile"));
            let tuned = tuned.filter(|profile| running && !profile.is_empty());
            let notes = [
                (remedy.risk != Risk::Low).then(|| format!("Risk: {}.", remedy.risk)),
                remedy.note.clone(),
                remark.clone(),
                tuned.map(|profile| format!("tuned (profile {profile}) may set it again.")),
                (!running && !survives_reboot).then(|| DISKLESS.to_owned()),
            ];
            let step = Step {
                id: String::new(),
                target: Target::Node(node.name.clone()),
                subject: key.to_owned(),
                action,
                after: Vec::new(),
                needs_idle: remedy.risk == Risk::High,
                survives_reboot,
                note: notes.into_iter().flatten().reduce(|all, next| format!("{all} {next}")),
            };
            step.check().map(|()| step).map_err(|why| format!("Not planned: {why}."))
        };
        actions.into_iter().map(step).collect()
    }

    fn set_value(&self, path: &str, from: &str) -> Result<Action, String> {
        if let Some(why) = never::path(path) {
            return Err(format!("Kilter never writes {path}: {why}."));
        }
        let to = self.finding.expected.as_deref().unwrap_or_default().to_owned();
        Ok(Action::SetValue(SetValue { path: path.to_owned(), from: from.to_owned(), to }))
    }

    /// One finding takes in numbers that are all but equal, and a step needs the node's own.
    fn found_on<'a>(&'a self, node: &'a Node) -> Option<&'a str> {
        let (own, found) =
            (node.facts().and_then(|it| it.value(self.allowed.key)), self.finding.found.as_ref());
        own.filter(|_| alike(own, found, Tolerance::Jitter)).or(found).map(|value| &**value)
    }

    fn set_sysctl(&self, node: &Node) -> Actions {
        let name = self.allowed.sysctl().unwrap_or_default();
        let path = sysctl::path(name);
        let at_boot = node.facts().and_then(|facts| facts.value(&format!("sysctl-boot/{name}")));
        let remark = at_boot.map(|value| format!("Before this plan, the boot files set {value}."));
        Ok((vec![self.set_value(&path, self.found_on(node).unwrap_or_default())?], remark))
    }

    fn set_where_read(&self, node: &Node, shown: &Shown, storage: &Storage) -> Actions {
        let readings = self.allowed.probe.read(shown).unwrap_or_default();
        let reading =
            readings.get(self.allowed.key).map_err(|why| format!("Cannot read it now: {why}."))?;
        if reading.map(|reading| &*reading.value) != self.found_on(node) {
            return Err(MOVED.to_owned());
        }
        let places: &[(Place, String)] = reading.map_or(&[], |reading| &reading.places);
        let expected = self.finding.expected.as_deref();
        if self.allowed.method == Method::KernelFiles {
            let wrong = places.iter().filter(|(_, value)| Some(&**value) != expected);
            let actions = wrong.map(|(place, from)| self.set_value(place.path, from));
            return Ok((actions.collect::<Result<_, _>>()?, None));
        }
        let editor = Editor { allowed: self.allowed, shown, storage };
        let (edits, remark) =
            expected.map_or_else(|| editor.unset(), |value| editor.set(places, value))?;
        Ok((edits.into_iter().map(Action::EditLine).collect(), remark))
    }

    fn restore(&self, shown: &Shown) -> Actions {
        let (file, model) =
            self.watched().zip(self.model.as_ref()).ok_or("No peer has the file.")?;
        let (own, peer) = (file.version(shown)?, &model.peer);
        if own.as_ref().map(|own| &*own.hash) != self.finding.found.as_deref() {
            return Err(MOVED.to_owned());
        }
        if own.is_none() && model.version.mode != NEW_MODE {
            return Err(format!(
                "On {peer} its mode is {:o}, which a new file may lack. Copy it by hand.",
                model.version.mode
            ));
        }
        let path = own.as_ref().unwrap_or(&model.version).path.clone();
        let from = own.map(|own| own.to_quote()).transpose()?;
        let replace = ReplaceFile { path, from, to: model.version.to_quote()? };
        Ok((vec![Action::ReplaceFile(replace)], Some(format!("The text is {peer}'s."))))
    }
}
