//! The steps that put one node right, from what it shows now.

use super::allowlist::{Allowed, Method, Risk};
use super::lines::Editor;
use super::order::{MAX_KHZ, TURBO};
use super::storage::Storage;
use super::tuned::{self, Tuned};
use super::watched::NEW_MODE;
use super::{Fix, never};
use crate::drift::values::{Tolerance, alike};
use crate::model::request::Source;
use crate::model::{Facts, Node};
use crate::plan::{EditLine, ReplaceFile, SetValue, Step, StepAction, Target};
use crate::probe::facts::spelling::is_limit;
use crate::probe::facts::{Place, Shown, sysctl};

/// The steps for one finding on one node, or the advice that takes their place.
pub type Planned = Result<Vec<Step>, String>;

const MOVED: &str = "It has changed since the drift was found. Look for drift again.";
const DISKLESS: &str = "The file is in memory, so change the node's image too.";

/// Actions, and what the preview should say of them.
type Actions = Result<(Vec<StepAction>, Option<String>), String>;

/// A node, with all that is to be fixed on it.
struct Work<'a> {
    node: &'a Node,
    shown: &'a Shown,
    /// Each key, and the value that it is to have.
    wanted: Vec<(&'a str, &'a str)>,
    tuned: Option<Tuned<'a>>,
    /// The edits of limits files that are planned so far.
    limits: Vec<EditLine>,
}

/// What becomes of each fix, in order. One that another takes care of has no steps.
pub fn plan_node(fixes: &[&Fix], node: &Node, shown: &Shown) -> Vec<Planned> {
    let wanted =
        fixes.iter().filter_map(|it| Some((it.allowed.key, it.finding.expected.as_deref()?)));
    let tuned = node.facts().and_then(|facts| Tuned::of(facts, shown));
    let mut work = Work { node, shown, wanted: wanted.collect(), tuned, limits: Vec::new() };
    // In the order of the keys, a hard limit comes before the soft one, which it caps.
    let mut order: Vec<_> = (0..fixes.len()).collect();
    order.sort_by_key(|&at| fixes[at].allowed.key);
    let mut planned: Vec<Planned> = vec![Ok(Vec::new()); fixes.len()];
    for at in order {
        planned[at] = fixes[at].steps(&work);
        for step in planned[at].iter().flatten().filter(|_| is_limit(fixes[at].allowed.key)) {
            if let StepAction::EditLine(edit) = &step.action {
                work.limits.push(edit.clone());
            }
        }
    }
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

/// Where the kernel says how fast the CPUs may run without turbo.
fn ceilings() -> Source {
    let path = |name| format!("/sys/devices/system/cpu/cpufreq/policy0/{name}").into();
    Source::Files(["base_frequency", "cpuinfo_max_freq"].map(path).into())
}

fn composes(earlier: &StepAction, later: &StepAction) -> bool {
    matches!((earlier, later), (StepAction::EditLine(a), StepAction::EditLine(b))
        if a.path == b.path && (a.line != b.line || a.line.is_none() && a.to != b.to))
}

impl Fix<'_> {
    /// What a node must show before its steps can be planned, given its answers so far.
    pub fn sources(&self, shown: &Shown) -> Vec<Source> {
        let probe = self.allowed.probe;
        let mut sources = match self.allowed.method {
            // The finding gives the value, which is checked again just before it is written.
            Method::Sysctl => Vec::new(),
            Method::KernelFiles => {
                let ceilings = (self.allowed.key == MAX_KHZ).then(ceilings);
                probe.input.sources(shown).into_iter().chain(ceilings).collect()
            }
            Method::Line => {
                [probe.input.sources(shown), Storage::new(probe, shown).sources().into()].concat()
            }
            Method::Restore => self.watched().map(|file| file.sources(shown)).unwrap_or_default(),
        };
        sources.push(tuned::files());
        sources
    }

    fn steps(&self, work: &Work) -> Planned {
        let Work { node, shown, .. } = *work;
        let Allowed { probe, method, remedy, key, .. } = self.allowed;
        let storage = Storage::new(probe, shown);
        let (actions, remark) = match method {
            Method::Sysctl => self.set_sysctl(node),
            Method::KernelFiles | Method::Line => self.set_where_read(work, &storage),
            Method::Restore => self.restore(shown),
        }?;
        let step = |action: StepAction| {
            let (path, running) =
                (action.path().unwrap_or_default(), matches!(action, StepAction::SetValue(_)));
            let lasts = !running && storage.lasts(path)?;
            let (tuned, is_undone) = self.tuned_warning(work, path).unzip();
            let survives_reboot = lasts && is_undone != Some(true);
            let notes = [
                (remedy.risk != Risk::Low).then(|| format!("Risk: {}.", remedy.risk)),
                remedy.note.clone(),
                remark.clone(),
                tuned,
                (!running && !lasts).then(|| DISKLESS.to_owned()),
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

    fn tuned_warning(&self, work: &Work, path: &str) -> Option<(String, bool)> {
        let (tuned, value) = (work.tuned.as_ref()?, self.finding.expected.as_deref()?);
        let Some(name) = self.allowed.sysctl() else {
            let is_running = self.allowed.method == Method::KernelFiles;
            return tuned.warning(self.allowed.key, path, value).filter(|_| is_running);
        };
        // tuned loads the admin's sysctl files again, but not the vendor's.
        let boot = format!("sysctl-boot/{name}");
        let is_admins = |facts: &Facts| {
            let mut origins = facts.origins.iter().filter(|(key, _)| **key == boot);
            origins.any(|(_, place)| place.starts_with("/etc/") || place.starts_with("/run/"))
        };
        let is_in_a_file = work.wanted.iter().any(|(key, _)| *key == boot)
            || work.node.facts().is_some_and(|facts| is_admins(facts));
        let warning = tuned.warning(&format!("sysctl/{name}"), &sysctl::path(name), value);
        warning.filter(|_| !(is_in_a_file && tuned.yields_to_boot_files()))
    }

    /// Refuses a frequency that the kernel would cut down, since turbo is off and stays off.
    fn require_reachable(&self, work: &Work) -> Result<(), String> {
        let stays_off = TURBO.into_iter().find(|&(key, on)| {
            let own = work.node.facts().and_then(|facts| facts.value(key));
            own.is_some_and(|own| &**own != on) && !work.wanted.contains(&(key, on))
        });
        let khz = |text: Option<&str>| text?.trim().parse::<u64>().ok();
        let ceilings = work.shown.entries(&ceilings()).unwrap_or_default().iter();
        let ceiling = ceilings.filter_map(|file| khz(file.text.as_deref().ok())).min();
        match stays_off.zip(ceiling) {
            Some(((key, _), most)) if khz(self.finding.expected.as_deref()) > Some(most) => Err(
                format!("Turbo is off, so the kernel allows at most {most} kHz. Fix {key} too."),
            ),
            _ => Ok(()),
        }
    }

    fn set_value(&self, path: &str, from: &str) -> Result<StepAction, String> {
        if let Some(why) = never::path(path) {
            return Err(format!("Kilter never writes {path}: {why}."));
        }
        let to = self.finding.expected.as_deref().unwrap_or_default().to_owned();
        Ok(StepAction::SetValue(SetValue { path: path.to_owned(), from: from.to_owned(), to }))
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
        let remark = at_boot.map(|value| crate::plan::changes::boot_remark(value));
        Ok((vec![self.set_value(&path, self.found_on(node).unwrap_or_default())?], remark))
    }

    fn set_where_read(&self, work: &Work, storage: &Storage) -> Actions {
        let Work { node, shown, .. } = *work;
        let readings = self.allowed.probe.read(shown).unwrap_or_default();
        let reading =
            readings.get(self.allowed.key).map_err(|why| format!("Cannot read it now: {why}."))?;
        if reading.map(|reading| &*reading.value) != self.found_on(node) {
            return Err(MOVED.to_owned());
        }
        let places: &[(Place, String)] = reading.map_or(&[], |reading| &reading.places);
        let expected = self.finding.expected.as_deref();
        if self.allowed.method == Method::KernelFiles {
            if self.allowed.key == MAX_KHZ {
                self.require_reachable(work)?;
            }
            let wrong = places.iter().filter(|(_, value)| Some(&**value) != expected);
            let actions = wrong.map(|(place, from)| self.set_value(place.path, from));
            return Ok((actions.collect::<Result<_, _>>()?, None));
        }
        let editor = Editor { allowed: self.allowed, shown, storage, also: &[] };
        let (edits, remark) = match expected {
            Some(value) if is_limit(self.allowed.key) => {
                Editor { also: &work.wanted, ..editor }.set_after(&work.limits, value)
            }
            Some(value) => editor.set(places, value),
            None => editor.unset(),
        }?;
        Ok((edits.into_iter().map(StepAction::EditLine).collect(), remark))
    }

    fn restore(&self, shown: &Shown) -> Actions {
        let (file, model) =
            self.watched().zip(self.model.as_ref()).ok_or("No peer has the file.")?;
        let (own, peer) = (file.version(shown)?, &model.source);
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
        Ok((vec![StepAction::ReplaceFile(replace)], Some(format!("The text is {peer}'s."))))
    }
}
