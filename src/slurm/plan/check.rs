//! What makes a step for Slurm sound, whoever wrote it.

use super::{Awaited, RESERVATION_PREFIX, SlurmAction};
use crate::plan::Step;
use crate::slurm::state::{
    ARRAY_LIMIT, Association, Dependency, Holder, OTHER_SETTINGS, Reservation, Submission, Word,
};

/// Slurm's own defaults: max_script_size, and the longest name or comment.
const SCRIPT_LIMIT: usize = 4 << 20;
const TEXT_LIMIT: usize = 1_024;
/// Slurm reads the seconds after `now+` into an int.
const BEGIN_LIMIT: u32 = 10 * 365 * 86_400;
const CPU_LIMIT: u32 = 65_536;
/// Slurm gives the numbers at the top of a `u32` meanings of their own.
const WEIGHT_LIMIT: u32 = u32::MAX - 2;
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ksh", "zsh", "ash"];

fn require(holds: bool, otherwise: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn text(what: &str, text: &str) -> Result<(), String> {
    let sound = !text.trim().is_empty() && text.len() <= TEXT_LIMIT && !text.contains('\0');
    require(sound, format!("{what} must be from 1 to {TEXT_LIMIT} bytes of text"))
}

impl SlurmAction {
    pub fn check(&self, step: &Step) -> Result<(), String> {
        require(step.target.node().is_none(), "this kind of step is for the controller")?;
        let differs = |differs| require(differs, "it would change nothing");
        match self {
            Self::Drain { reason, kept, .. } => {
                text("the reason", reason)?;
                kept.iter().try_for_each(|kept| text("the reason", kept))?;
                require(!reason.contains(char::is_control), "the reason must be one plain line")?;
                require(reason != "none", "Slurm shows `none` for no reason; give another")
            }
            Self::Undrain { reason, .. } => text("the reason", reason),
            Self::SetWeight { from, to, .. } => {
                require(*to <= WEIGHT_LIMIT, format!("a weight is at most {WEIGHT_LIMIT}"))?;
                differs(from != to)
            }
            Self::Pin { from, to, .. } => {
                require(to.is_sorted_by(|a, b| a < b), "its nodes must be in order, each once")?;
                differs(from != to)
            }
            Self::Submit { job, waits } => {
                require(
                    step.id.len() <= 200,
                    "the id of a step that submits is at most 200 bytes",
                )?;
                text("the id", &step.id)?;
                require(*waits != Dependency::Any(Vec::new()), "it waits for one of no jobs")?;
                let follows = |awaited: &Awaited| match awaited {
                    Awaited::Step(id) => step.after.contains(id),
                    Awaited::Job(_) => true,
                };
                require(
                    waits.jobs().all(follows),
                    "it must come after the steps that it waits for",
                )?;
                submission(job)
            }
            Self::Release {} | Self::Cancel { .. } => Ok(()),
            Self::SetAssociation { holder, from, to } => {
                from.iter().chain(to).try_for_each(|it| association(holder, it))?;
                let is_root = &*holder.account == "root"
                    && holder.user.as_ref().is_none_or(|user| &**user == "root");
                require(!is_root || from.is_some() == to.is_some(), "root always stays")?;
                differs(
                    from != to
                        && !from.as_ref().zip(to.as_ref()).is_some_and(|(a, b)| a.matches(b)),
                )
            }
            Self::SetReservation { from, to, .. } => {
                from.iter().chain(to).try_for_each(|it| reservation(it))?;
                let renamed = from.as_ref().zip(to.as_ref()).is_some_and(|(a, b)| a.name != b.name);
                require(!renamed, "a reservation keeps its name")?;
                differs(from != to)
            }
        }
    }
}

fn submission(job: &Submission) -> Result<(), String> {
    text("a job's name", &job.name)?;
    let script = &job.script;
    require(script.starts_with("#!"), "the script must begin with #!, as in #!/bin/sh")?;
    require(script.len() <= SCRIPT_LIMIT, "the script is over Slurm's limit of 4 MB")?;
    require(!script.contains('\0'), "the script is not text")?;
    require(!script.contains("\r\n"), "the script has DOS line ends, which sbatch refuses")?;
    require(job.nodes.is_empty() || job.among.is_empty(), "a pinned job has no choice of nodes")?;
    require(job.array.len() <= ARRAY_LIMIT, format!("an array has at most {ARRAY_LIMIT} tasks"))?;
    let begins = job.begin_seconds.is_none_or(|it| it <= BEGIN_LIMIT);
    require(begins, "a job must begin within ten years")?;
    require(job.cpus != Some(0), "a job needs at least one CPU")?;
    require(job.limit_minutes != Some(0), "to Slurm a limit of 0 minutes is no limit")?;
    if let Some(directory) = &job.directory {
        text("its directory", directory)?;
        require(directory.starts_with('/'), "its directory must be an absolute path")?;
    }
    if !job.bind.is_empty() {
        require(job.exclusive, "only a job that has its nodes whole can be bound to cores")?;
        require(job.bind.iter().all(|&cpu| cpu < CPU_LIMIT), "no node has such a CPU")?;
        let mut first_line = script.lines().next().unwrap_or_default().split(['/', ' ', '\t']);
        let is_shell = first_line.any(|word| SHELLS.contains(&word));
        require(is_shell, "only a script for sh, bash, ksh or zsh can be bound to cores")?;
    }
    Ok(())
}

fn association(holder: &Holder, association: &Association) -> Result<(), String> {
    let Association { parent, limits, others } = association;
    let names = parent.iter().chain([&holder.account]).chain(&limits.qos);
    if let Some(name) = names.into_iter().find(|name| name.contains(char::is_uppercase)) {
        return Err(format!("Slurm keeps names in lower case, and {name} is not"));
    }
    let has_parent = holder.user.is_none() && &*holder.account != "root";
    require(
        parent.is_some() == has_parent,
        "every account but root has a parent, and no user has",
    )?;
    require(parent.as_ref() != Some(&holder.account), "an account cannot be its own parent")?;
    match others.keys().find(|name| !OTHER_SETTINGS.contains(&name.as_str())) {
        Some(name) => Err(format!("{name:?} is not a setting of an association")),
        None => {
            require(others.values().all(|value| !value.contains('\0')), "a setting is not text")
        }
    }
}

fn reservation(reservation: &Reservation) -> Result<(), String> {
    let Reservation { name, nodes, users, accounts, start, end } = reservation;
    for word in [name].into_iter().chain(users).chain(accounts) {
        word.parse::<Word>().map_err(|error| error.to_string())?;
    }
    let ours = name.starts_with(RESERVATION_PREFIX);
    require(ours, format!("Kilter changes only reservations named {RESERVATION_PREFIX}..."))?;
    require(!nodes.is_empty(), "a reservation needs nodes")?;
    require(users.len() + accounts.len() > 0, "a reservation needs a user or an account")?;
    require(start < end, "a reservation must end after it starts")
}
