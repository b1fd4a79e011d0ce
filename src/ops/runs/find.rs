//! Finding runs on record: a cluster's, one by its name, or the caller's last.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Attempt, login, who};
use crate::apply::WorkedOn;
use crate::apply::index::{self, ListedJournal};
use crate::cluster::clusters_folder;
use crate::cluster::inventory_host;
use crate::cluster::{Cluster, Nodes, Options};
use crate::ops::allow;
use crate::ops::exec::{self, CommandRecord};
use crate::plan::changes::Direction;

/// How many of the latest runs are searched for the caller's.
const SEARCHED: usize = 100;

/// The state folders under the folder of the real clusters, or of the simulated ones.
pub(super) fn clusters(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let all = folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    all.with_context(|| format!("cannot read {}", folder.display()))
}

pub(super) fn is_demo(options: &Options) -> bool {
    matches!(options.nodes, Nodes::Demo(_))
}

/// The state folders of the cluster that the options name or, if they name none, every real one's.
pub fn state_folders(options: &Options) -> Result<Vec<PathBuf>> {
    let every = || clusters(&clusters_folder(&options.state, false));
    let open = |take| Cluster::open(&Options { take, leave: Vec::new(), ..options.clone() });
    match (&options.nodes, &options.settings.inventory) {
        (Nodes::Ssh, None) if options.settings.ssh_config.is_some() => {
            // A cluster needs a node; it contacts none.
            let cluster = open(vec!["none".to_owned()])?;
            let is_own = |folder: &PathBuf| {
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                name.starts_with(&cluster.origin.cluster)
            };
            Ok(every()?.into_iter().filter(is_own).collect())
        }
        (Nodes::Ssh, None) | (Nodes::Recorded(_), _) => every(),
        (_, inventory) => match open(Vec::new()) {
            Ok(cluster) => Ok(vec![cluster.state.clone()]),
            // The log is wanted most when Slurm is down. It names the cluster of each run.
            Err(_) if inventory.as_deref().and_then(inventory_host).is_some() => every(),
            Err(error) => Err(error),
        },
    }
}

/// The journals of that cluster, the one last worked on first.
pub fn journals(options: &Options) -> Result<Vec<ListedJournal>> {
    journals_of(state_folders(options)?)
}

/// The commands that `exec` ran on that cluster, the latest first, and the journals that are damaged.
pub fn commands(options: &Options) -> Result<(Vec<CommandRecord>, Vec<anyhow::Error>)> {
    let (mut all, mut damaged) = (Vec::new(), Vec::new());
    // Finding which cluster is meant may take a call to Slurm.
    if !clusters(&clusters_folder(&options.state, is_demo(options)))?
        .iter()
        .any(|it| exec::has_records(it))
    {
        return Ok((all, damaged));
    }
    for record in state_folders(options)?.iter().flat_map(|state| exec::records(state)) {
        match record {
            Ok(record) => all.push(record),
            Err(error) => damaged.push(error),
        }
    }
    all.sort_by_key(|it| std::cmp::Reverse(it.begun.time));
    Ok((all, damaged))
}

/// The journals in these state folders, with those of their standing approvals.
pub fn journals_of(mut states: Vec<PathBuf>) -> Result<Vec<ListedJournal>> {
    for state in states.clone() {
        states.extend(allow::folders(&state)?);
    }
    Ok(index::list(states)?)
}

/// Lets through the latest unattended run of each kind, so that they do not bury the admins'.
#[derive(Default)]
pub struct Unattended(Vec<allow::ApprovalKind>);

impl Unattended {
    pub fn hides(&self, journal: &ListedJournal) -> bool {
        allow::kind_of(&journal.path).is_some_and(|kind| self.0.contains(&kind))
    }

    pub fn show(&mut self, journal: &ListedJournal) {
        self.0.extend(allow::kind_of(&journal.path));
    }
}

/// Only the runs that a person has worked on. The first pass under an approval is the watcher's.
fn attended(mut all: Vec<ListedJournal>) -> Vec<ListedJournal> {
    let mut left = SEARCHED;
    all.retain(|journal| {
        allow::kind_of(&journal.path).is_none() || {
            left = left.saturating_sub(1);
            left > 0 && journal.summary().is_ok_and(|run| run.users.len() > 1)
        }
    });
    all
}

pub fn is_last(name: &str) -> bool {
    name.trim().eq_ignore_ascii_case("last")
}

fn no_run(options: &Options, name: &str) -> String {
    format!("there is no run {name:?} in {}; `kilter log` lists them", options.state.display())
}

/// The journal of the run that `name` begins the name of. `last` is the latest of the admins'.
pub fn find_journal(options: &Options, name: &str) -> Result<ListedJournal> {
    if is_last(name) {
        let latest = attended(journals(options)?).into_iter().next();
        return latest.with_context(|| no_run(options, name));
    }
    let name = name.trim().to_lowercase();
    // Finding the run of another cluster lets the refusal say which it is.
    for demo in [is_demo(options), !is_demo(options)] {
        let mut found = journals_of(clusters(&clusters_folder(&options.state, demo))?)?;
        found.retain(|journal| !name.is_empty() && journal.run().starts_with(&name));
        if found.len() > 1 {
            let own = state_folders(options)?;
            let is_own = |it: &ListedJournal| own.iter().any(|folder| it.path.starts_with(folder));
            if found.iter().any(is_own) {
                found.retain(is_own);
            }
        }
        ensure!(found.len() < 2, "{} runs begin with {name}; type more of the name", found.len());
        if let Some(journal) = found.pop() {
            return Ok(journal);
        }
    }
    let is_command =
        !name.is_empty() && commands(options)?.0.iter().any(|it| it.begun.id.starts_with(&name));
    ensure!(!is_command, "{name} is a command that exec ran, which cannot be undone or resumed");
    bail!(no_run(options, &name))
}

/// The run that the caller last worked on.
pub struct Last {
    pub journal: ListedJournal,
    /// Why the caller may mean something else.
    pub doubt: Option<String>,
}

/// What `last` means to `resume` or, going the other way, to `undo`.
pub fn find_last(options: &Options, direction: Direction) -> Result<Last> {
    let every = clusters_folder(&options.state, is_demo(options));
    // With -F alone, -i may have been forgotten. Better to find that run and refuse it, than an older.
    let all = attended(match (&options.nodes, &options.settings.inventory) {
        (Nodes::Ssh, None) => journals_of(clusters(&every)?)?,
        _ => journals(options)?,
    });
    let (me, mut own, mut others) = (who(), None, Vec::new());
    let (mut doubt, mut measured) = (None, None);
    for journal in all.iter().take(SEARCHED) {
        if own.is_some_and(|(order, _)| order >= journal.order) {
            break;
        }
        let summary = journal.summary().context("cannot tell which run is `last`; name one")?;
        if summary.users.is_empty() {
            doubt = Some(format!("a later run, {}, was never started", journal.run()));
        }
        let counts = !summary.is_harmless || direction == Direction::Apply && !summary.is_complete;
        for WorkedOn { user, order } in summary.users {
            match (login(&user) == login(&me), counts) {
                (true, true) if own.is_none_or(|(best, _)| best < order) => {
                    own = Some((order, journal));
                }
                (true, false) => measured = measured.or(Some((order, journal))),
                (false, true) if !summary.is_harmless => others.push((order, user, journal.run())),
                _ => {}
            }
        }
    }
    let other = others.into_iter().max();
    let Some((order, journal)) = own.or(measured) else {
        let (_, user, run) = other.with_context(|| no_run(options, "last"))?;
        bail!(
            "`last` is your own last run, and none of the latest is {}'s; \
             if you mean {user}'s, name it: {run}",
            login(&me)
        );
    };
    if let Some((_, user, run)) = other.filter(|(later, ..)| *later > order) {
        doubt = Some(format!("{user} has worked on run {run} since"));
    }
    let state = journal.path.ancestors().nth(2).unwrap_or(&every);
    if [&every, state].into_iter().any(|folder| Attempt::in_folder(folder).is_noted()) {
        doubt = Some("your latest attempt at a change started no run".to_owned());
    }
    Ok(Last { journal: journal.clone(), doubt })
}
