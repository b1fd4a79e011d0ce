//! What has changed in the fleet since a time, folded, and which of it Kilter's own runs did.

mod credit;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use jiff::Timestamp;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::cluster::history::FactChange;
use crate::cluster::{Cluster, compute};
use crate::drift::{Difference, FactsDiff, Judge, KeyChoice};
use crate::model::{Control, Facts, Fleet, Node, NodeName, Text};
use crate::ops;
use crate::ops::exec::CommandRecord;
pub use credit::RunCredit;
use credit::{Arrived, Journalled, READING};

/// Nodes whose past is looked up over one connection to history.
const BATCH: usize = 128;

/// Drift never flags these, since each node has its own. On one node, a new one is news.
static IDENTITY: LazyLock<KeyChoice> = LazyLock::new(|| {
    let keys = "sysctl*/kernel.hostname sysctl/kernel.domainname hw/vendor */hostname */machine?id \
        */address */addresses *guid *serial *uuid cmdline/root cmdline/ip cmdline/resume*";
    KeyChoice::new(&Vec::from_iter(keys.split_whitespace().map(str::to_owned)))
});

/// One key's move from one value to another, on all the nodes where one cause made it.
#[derive(Clone, Debug)]
pub struct FleetChange {
    pub key: Text,
    /// `None` is absent.
    pub from: Option<Text>,
    pub to: Option<Text>,
    pub by: Option<RunCredit>,
    pub nodes: Vec<NodeName>,
    /// It happened after the first time, and had been seen on all its nodes by the second.
    pub between: (Timestamp, Timestamp),
}

/// Each chosen node is in `unchanged`, or in one or more of the other lists.
#[derive(Clone, Debug, Default)]
pub struct FleetChanges {
    pub since: Timestamp,
    /// Those that no run made come first.
    pub changes: Vec<FleetChange>,
    pub unchanged: Vec<NodeName>,
    /// By reason. A node whose history begins later is here, and its changes since then are listed.
    pub not_compared: BTreeMap<String, Vec<NodeName>>,
    /// Keys that were read on one side only, or that were asked for and not read.
    pub unread: BTreeMap<Text, Vec<NodeName>>,
    /// Keys and prefixes that neither side could read.
    pub never_read: BTreeMap<Text, Vec<NodeName>>,
    /// From when on every node that has a history can be compared, if that is later than `since`.
    pub whole_from: Option<Timestamp>,
    /// What `exec` ran on these nodes in the time, oldest first.
    pub commands: Vec<CommandRecord>,
    pub warnings: Vec<String>,
}

impl FleetChanges {
    /// Whether every node is known to be as it was.
    pub fn is_quiet(&self) -> bool {
        self.changes.is_empty() && self.not_compared.is_empty() && self.unread.is_empty()
    }
}

/// A node beside its past.
struct Compared {
    /// When its history begins, if that is later than was asked for.
    late: Option<Timestamp>,
    diff: FactsDiff,
    /// Those of the unknown keys that one side has a value for.
    half_read: Vec<Text>,
}

/// Reads the chosen nodes, and compares each with what it showed at `since`.
pub async fn find(
    cluster: &Arc<Cluster>,
    since: Timestamp,
    keys: Vec<String>,
    control: &Control,
) -> Result<FleetChanges> {
    let judge = ops::drift::judge(cluster)?;
    let nodes = cluster.chosen();
    let seen = cluster.read_facts(&nodes, control).await?;
    // Polling may since have reached a node that this reading missed, and its facts are old.
    let mut fleet = cluster.snapshot();
    for missed in seen.into_iter().filter(|it| it.error.is_some()) {
        if let Some(at) = fleet.position(&missed.node) {
            Arc::make_mut(&mut fleet.nodes[at]).error = missed.error;
        }
    }
    let (cluster, control) = (cluster.clone(), control.clone());
    compute(move || gather(&cluster, &fleet, &judge, since, &KeyChoice::new(&keys), &control))
        .await?
}

/// The judge tries a hundred patterns on each key, so it gets only those that differ at all.
fn compare(
    judge: &Judge,
    (time, then): (Timestamp, &Facts),
    since: Timestamp,
    now: &Facts,
) -> Compared {
    let differing = Vec::from_iter(then.beside(now).filter(|(_, a, b)| a != b).map(|it| it.0));
    let [old, new] = [then, now].map(|whole| {
        let values =
            differing.iter().filter_map(|&key| Some((key.clone(), whole.value(key)?.clone())));
        let mut part = Facts::new(values.collect());
        (part.unread, part.scope) = (whole.unread.clone(), whole.scope.clone());
        part
    });
    let mut diff = judge.compare(Default::default(), [&old, &new]);
    for (key, a, b) in old.beside(&new).filter(|it| IDENTITY.covers(it.0)) {
        let is_listed = diff.differences.iter().any(|it| it.key == *key);
        if let Some((a, b)) = a.known().zip(b.known()).filter(|_| !is_listed) {
            diff.differences
                .push(Difference { key: key.clone(), values: [a.cloned(), b.cloned()] });
        }
    }
    let half_read = diff.unknown.iter().filter(|key| differing.binary_search(key).is_ok());
    Compared { late: (time > since).then_some(time), half_read: half_read.cloned().collect(), diff }
}

fn gather(
    cluster: &Cluster,
    fleet: &Fleet,
    judge: &Judge,
    since: Timestamp,
    choice: &KeyChoice,
    control: &Control,
) -> Result<FleetChanges> {
    control.begin(fleet.nodes.len());
    let batch = |nodes: &[Arc<Node>]| {
        control.check()?;
        let mut compared = FxHashMap::default();
        let names = nodes.iter().filter(|node| node.facts().is_some()).map(|node| &node.name);
        cluster.history.facts_from(names, since, |name, time, then| {
            if let Some(now) = fleet.node(name).and_then(|node| node.facts()) {
                compared.insert(name.clone(), compare(judge, (time, &then), since, now));
            }
        })?;
        control.advance(nodes.len());
        anyhow::Ok(compared)
    };
    let batches = fleet.nodes.par_chunks(BATCH).map(batch).collect::<Result<Vec<_>>>()?;
    let mut compared = FxHashMap::from_iter(batches.into_iter().flatten());

    let (mut all, mut moves) = (FleetChanges { since, ..FleetChanges::default() }, Vec::new());
    for node in &fleet.nodes {
        let own = compared.remove(&node.name);
        let gap = match (&node.error, &own) {
            (Some(why), _) => Some(format!("unreachable: {why}")),
            _ if node.facts().is_none() => Some("no configuration is known".to_owned()),
            _ if node.facts_time <= Some(since) => Some("not read since then".to_owned()),
            (_, Some(Compared { late: None, .. })) => None,
            _ => Some("no history that far back".to_owned()),
        };
        let mut is_same = gap.is_none();
        gap.into_iter()
            .for_each(|why| all.not_compared.entry(why).or_default().push(node.name.clone()));
        let Some(Compared { late, diff, half_read }) = own else { continue };
        all.whole_from = all.whole_from.max(late);
        for key in diff.unknown.into_iter().filter(|key| choice.reaches(key)) {
            let shows_nothing = || node.facts().is_some_and(|facts| facts.values().is_empty());
            if half_read.contains(&key) || !choice.is_all() || shows_nothing() {
                all.unread.entry(key).or_default().push(node.name.clone());
                is_same = false;
            } else {
                all.never_read.entry(key).or_default().push(node.name.clone());
            }
        }
        for difference in diff.differences.into_iter().filter(|it| choice.covers(&it.key)) {
            moves.push((&**node, difference.key, difference.values));
            is_same = false;
        }
        all.unchanged.extend(is_same.then(|| node.name.clone()));
    }
    all.changes = fold(cluster, since, moves, &mut all.warnings)?;
    for record in ops::exec::records(&cluster.state) {
        match record {
            Ok(it) if it.begun.time < since => {}
            Ok(it) if !it.nodes().iter().any(|node| cluster.is_chosen(node)) => {}
            Ok(it) => all.commands.push(it),
            Err(error) => all.warnings.push(format!("{error:#}")),
        }
    }
    all.commands.sort_by_key(|it| it.begun.time);
    Ok(all)
}

/// Gives each node's change its time and its run, and folds those that are alike.
fn fold(
    cluster: &Cluster,
    since: Timestamp,
    moves: Vec<(&Node, Text, [Option<Text>; 2])>,
    warnings: &mut Vec<String>,
) -> Result<Vec<FleetChange>> {
    let keys = Vec::from_iter(BTreeSet::from_iter(moves.iter().map(|it| &*it.1)));
    let (history, now) = (cluster.history.fact_changes(&keys)?, cluster.now());
    let mut latest = FxHashMap::<_, (Option<Timestamp>, &FactChange)>::default();
    for change in &history {
        let place = (&change.node, &*change.key);
        latest.insert(place, (latest.get(&place).map(|it| it.1.time), change));
    }
    let windows = moves.iter().map(|(node, key, [_, to])| {
        let Some((before, last)) = latest.get(&(&node.name, &**key)).filter(|it| it.1.to == *to)
        else {
            return (since, (since, now));
        };
        let after = last.after.unwrap_or(since.min(last.time));
        let earliest = after.checked_sub(READING).unwrap_or(after);
        (earliest.max(before.unwrap_or(earliest)), (after, last.time))
    });
    let windows = Vec::from_iter(windows);
    let Some(first) = windows.iter().map(|it| it.0).min() else { return Ok(Vec::new()) };
    let journalled = Journalled::read(&cluster.state, first, cluster.masker(), warnings)?;

    let mut folded = BTreeMap::<_, (Vec<_>, (Timestamp, Timestamp))>::new();
    for ((node, key, [from, to]), (earliest, (after, seen))) in moves.into_iter().zip(windows) {
        let by = node.facts().and_then(|facts| {
            let between = (earliest, seen);
            journalled.credit(&Arrived {
                node: &node.name,
                key: &key,
                value: to.as_ref(),
                between,
                facts,
            })
        });
        let (nodes, between) =
            folded.entry((by, key, from, to)).or_insert((Vec::new(), (after, seen)));
        nodes.push(node.name.clone());
        *between = (between.0.min(after), between.1.max(seen));
    }
    let changes = folded.into_iter().map(|((by, key, from, to), (nodes, between))| FleetChange {
        key,
        from,
        to,
        by,
        nodes,
        between,
    });
    Ok(changes.collect())
}
