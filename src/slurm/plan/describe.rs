//! Steps for Slurm as a preview tells them.

use std::collections::BTreeSet;

use super::{Awaited, SlurmAction, whole_reason};
use crate::model::NodeName;
use crate::model::nodeset::{fold, fold_last_axis};
use crate::model::text::count;
use crate::plan::changes::{Direction, quoted, signed};
use crate::slurm::state::{
    Association, Dependency, Holder, Job, Order, Reservation, Start, Submission,
};

/// Of a script, for each of its tasks; the plan's file has the rest.
const LINES_SHOWN: usize = 12;

/// Slurm has no way to set these back.
const UNSAID: &str = "; the reason's author and time, and any ResumeAfter, are not restored";

/// A step's diff, with the Slurm commands that do and undo it.
pub struct Description {
    /// Each line begins with `-`, `+` or a space.
    pub diff: Vec<String>,
    pub command: String,
    pub undo: Option<String>,
}

/// Who is affected by a drain.
pub(super) fn spared(running: Vec<&Job>) -> Option<String> {
    let ids: BTreeSet<_> = running.iter().map(|job| &job.id).collect();
    let users: BTreeSet<_> = running.iter().map(|job| &*job.user).collect();
    let users = crate::model::text::some_of(users, 5);
    (!ids.is_empty()).then(|| format!("{} of {users} will run on.", count(ids.len(), "job")))
}

fn typed(order: &Order) -> String {
    let word = |word: &String| match word.split_once('=') {
        Some(("Cluster" | "--comment", _)) => None,
        Some((name, value))
            if value.contains(|c: char| !c.is_alphanumeric() && !",.:/=@_-".contains(c)) =>
        {
            Some(format!("{name}={}", quoted(value)))
        }
        _ => Some(word.clone()),
    };
    let line = |words: &Vec<String>| words.iter().filter_map(word).collect::<Vec<_>>().join(" ");
    order.commands("").iter().map(line).collect::<Vec<_>>().join("; ")
}

impl SlurmAction {
    /// What steps on different nodes must share to read as one change.
    pub fn likeness(&self) -> Option<String> {
        match self {
            Self::Drain { reason, kept, .. } => Some(format!("{reason:?} {kept:?}")),
            Self::Undrain { reason, failing, .. } => Some(format!("{reason:?} {failing}")),
            Self::SetWeight { from, to, .. } => Some(format!("{from} {to}")),
            _ => None,
        }
    }

    /// `nodes` are those of all the like steps, and `after` counts the steps that this one follows.
    pub fn describe(&self, nodes: &[NodeName], after: usize, direction: Direction) -> Description {
        let set = fold_last_axis(nodes);
        let update = |what: &str| format!("scontrol update NodeName={} {what}", quoted(&set));
        let set_to =
            |state: &str, reason: &str| update(&format!("State={state} Reason={}", quoted(reason)));
        let drained = |reason: &str| (Some(format!("drained: {reason}")), set_to("DRAIN", reason));
        let (lifted, in_service) = (update("State=UNDRAIN"), Some("takes jobs".to_owned()));
        // Each end of the step: how it reads, and the command that reaches it.
        let (old, new) = match self {
            Self::Drain { reason, kept: None, .. } => ((in_service, lifted), drained(reason)),
            Self::Drain { reason, kept: Some(kept), .. } if super::Draft::is_watchers(kept) => {
                (drained(kept), drained(&whole_reason(reason, Some(kept))))
            }
            Self::Drain { reason, kept: Some(kept), .. } => (
                (
                    Some(format!("not drained: {kept}")),
                    set_to("UNDRAIN", kept)
                        + "; Slurm keeps the reason only if the node is down"
                        + UNSAID,
                ),
                drained(&whole_reason(reason, Some(kept))),
            ),
            Self::Undrain { reason, failing: false, .. } => {
                let (shown, command) = drained(reason);
                ((shown, command + UNSAID), (in_service, lifted))
            }
            Self::Undrain { reason, failing: true, .. } => (
                (Some(format!("failing: {reason}")), set_to("FAIL", reason) + UNSAID),
                (in_service, format!("{}; {lifted}", set_to("DRAIN", reason))),
            ),
            Self::SetWeight { from, to, .. } => {
                let weight = |it| (Some(format!("weight {it}")), update(&format!("Weight={it}")));
                (weight(from), weight(to))
            }
            Self::Pin { job, from, to } => {
                let pinned = |nodes: &Vec<NodeName>| {
                    let place = if nodes.is_empty() { "any node".to_owned() } else { fold(nodes) };
                    let order =
                        Order::Pin { job: job.id.clone(), nodes: nodes.clone(), at_once: false };
                    (Some(format!("{} may run on {place}", job.name)), typed(&order))
                };
                (pinned(from), pinned(to))
            }
            Self::Submit { job, waits } => return submission(job, waits, direction),
            Self::Release {} => (
                (None, "nothing more: undoing each submission cancels its job".to_owned()),
                (
                    None,
                    format!(
                        "scontrol release {}, or if one is refused scancel all",
                        count(after, "held job")
                    ),
                ),
            ),
            Self::Cancel { job, .. } => {
                let diff = signed(Some(&job.name), None);
                return Description { diff, command: format!("scancel {}", job.id), undo: None };
            }
            Self::SetAssociation { holder, from, to } => {
                let reach = |from: Option<&Association>, to: Option<&Association>| {
                    let holder = holder.clone();
                    let order = match (from.cloned(), to.cloned()) {
                        (Some(from), Some(to)) => Order::Modify { holder, from, to },
                        (None, Some(association)) => Order::Add { holder, association },
                        (_, None) => Order::Delete { holder, new_default: None },
                    };
                    let besides = match (&order, from) {
                        (Order::Delete { holder: Holder { user: None, .. }, .. }, _) => {
                            "; then the account itself, if no other cluster has it"
                        }
                        (Order::Delete { .. }, Some(it))
                            if it.others.contains_key("DefaultAccount") =>
                        {
                            "; any other account of the user's first becomes the default"
                        }
                        _ => "",
                    };
                    (to.map(ToString::to_string), format!("{}{besides}", typed(&order)))
                };
                (reach(to.as_deref(), from.as_deref()), reach(from.as_deref(), to.as_deref()))
            }
            Self::SetReservation { from, to, .. } => {
                let reach = |from: Option<&Reservation>, to: Option<&Reservation>| {
                    let name = from.map(|it| it.name.clone()).unwrap_or_default();
                    let order = to.cloned().map_or(Order::Unreserve { name }, |reservation| {
                        let start = if from.is_some() { Start::Unchanged } else { Start::AsStated };
                        Order::Reserve { reservation, exists: from.is_some(), start }
                    });
                    let is_remade =
                        from.is_none() && matches!(self, Self::SetReservation { to: None, .. });
                    let lost =
                        "; flags and other settings that it was given by hand are not restored";
                    (to.map(ToString::to_string), typed(&order) + if is_remade { lost } else { "" })
                };
                (reach(to.as_deref(), from.as_deref()), reach(from.as_deref(), to.as_deref()))
            }
        };
        let (left, reached) = direction.order(old, new);
        Description { diff: signed(left.0, reached.0), command: reached.1, undo: Some(left.1) }
    }
}

fn submission(job: &Submission, waits: &Dependency<Awaited>, direction: Direction) -> Description {
    let cancel = "scancel its job, if it has not ended".to_owned();
    if direction == Direction::Undo {
        return Description { diff: Vec::new(), command: cancel, undo: None };
    }
    let names = |jobs: &[Awaited], between: &str| {
        let names = jobs.iter().map(|awaited| match awaited {
            Awaited::Step(id) => id.clone(),
            Awaited::Job(id) => format!("job {id}"),
        });
        names.collect::<Vec<_>>().join(between)
    };
    let conditions = match waits {
        Dependency::All { succeeded, ended } => {
            vec![("needs", names(succeeded, " and ")), ("follows", names(ended, " and "))]
        }
        Dependency::Any(jobs) => vec![("needs", names(jobs, " or "))],
    };
    let conditions = conditions.into_iter().filter(|(_, names)| !names.is_empty());
    let mut diff: Vec<_> = conditions.map(|(verb, names)| format!("  {verb} {names}")).collect();
    let tasks = job.array.iter().map(|task| &task.name);
    diff.extend(
        (tasks.len() > 0)
            .then(|| format!("  an array of {}", crate::model::text::some_of(tasks, 8))),
    );
    let among = (!job.among.is_empty()).then(|| fold(&job.among));
    diff.extend(among.map(|nodes| format!("  on any of {nodes}, by excluding all other nodes")));
    let (script, shown) = (job.bound_script(), LINES_SHOWN * job.array.len().max(1));
    diff.extend(script.lines().take(shown).map(|line| format!("+ {line}")));
    let hidden = script.lines().skip(shown).count();
    diff.extend((hidden > 0).then(|| format!("  and {}", count(hidden, "more line"))));
    let dependency = Dependency::Any(Vec::new());
    let order = Order::Submit {
        job: Box::new(job.clone()),
        dependency,
        comment: String::new(),
        excluded: Vec::new(),
    };
    Description { diff, command: format!("as {}: {}", job.user, typed(&order)), undo: Some(cancel) }
}
