//! Requests within their organization's limits and their approval's. A reserved node is charged whole, used or not.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::ops::allow::Approval;
use crate::org::{JobTotals, Ledger};
use crate::resources::discover::{Broker, ReservationOwner};
use crate::slurm::plan::{RESERVATION_PREFIX, reservation_name};
use crate::slurm::state::Queue;

/// The nodes that Slurm keeps for a request.
pub fn reserved<'a>(queue: &'a Queue, request: &str) -> Option<&'a BTreeSet<NodeName>> {
    queue.reservation(&reservation_name(request)).map(|it| &it.nodes)
}

/// How many nodes Kilter's reservations hold, which is what an approval caps.
pub fn reserved_in_all(queue: &Queue) -> usize {
    let ours = queue.reservations.iter().filter(|it| it.name.starts_with(RESERVATION_PREFIX));
    BTreeSet::from_iter(ours.filter(|it| it.end > queue.time).flat_map(|it| &it.nodes)).len()
}

fn is_named(owner: &ReservationOwner) -> bool {
    owner.user.is_some() || owner.account.is_some()
}

fn totals<'a, 'n>(
    owner: &'a ReservationOwner,
    nodes: impl IntoIterator<Item = &'n NodeName>,
    queue: &'a Queue,
) -> JobTotals<'a> {
    let nodes = Vec::from_iter(nodes.into_iter().filter_map(|name| queue.node(name)));
    let job = owner.job.as_ref().and_then(|id| queue.jobs.iter().find(|job| job.id == *id));
    let partition = job.and_then(|job| job.partitions.first()).map(String::as_str);
    let usual = JobTotals::of_whole_nodes(&nodes, queue);
    JobTotals {
        account: owner.account.as_deref(),
        user: owner.user.as_deref(),
        partition: partition.or(usual.partition),
        ..usual
    }
}

/// The served requests whose nodes would take their unit over a limit, each with the reason. What
/// is reserved already counts first, and is never taken away.
pub fn exceeded(
    broker: &Broker,
    queue: &Queue,
    ledger: &Result<Ledger, String>,
    approval: Option<&Approval>,
) -> Vec<(String, String)> {
    let owned = || broker.requests().iter().filter(|(_, it)| is_named(&it.owner));
    let growing = owned().filter(|(name, request)| {
        let had = reserved(queue, name);
        broker.serving(request).any(|it| had.is_none_or(|had| !had.contains(&it.node.name)))
    });
    let growing = Vec::from_iter(growing);
    let mut ledger = match ledger {
        _ if growing.is_empty() => return Vec::new(),
        Ok(ledger) => ledger.clone(),
        Err(why) => {
            let why = format!("its limits are unknown: {}", why.lines().next().unwrap_or_default());
            return growing.into_iter().map(|(name, _)| (name.clone(), why.clone())).collect();
        }
    };
    let mut charged = BTreeSet::new();
    for (name, owner) in owned().map(|(name, it)| (name, &it.owner)).chain(broker.released()) {
        if let Some(nodes) = reserved(queue, name).filter(|_| is_named(owner)) {
            ledger.charge(&totals(owner, nodes, queue));
            charged.extend(nodes);
        }
    }
    let outside = queue.running().filter(|job| !job.nodes.iter().all(|it| charged.contains(it)));
    outside.for_each(|job| ledger.charge(&job.into()));

    let (mut in_all, mut refused) = (reserved_in_all(queue), Vec::new());
    for (name, request) in growing {
        let wanted = Vec::from_iter(broker.serving(request).map(|it| &it.node.name));
        let had = totals(&request.owner, reserved(queue, name).into_iter().flatten(), queue);
        let more = totals(&request.owner, wanted.iter().copied(), queue).beyond(&had);
        let after = in_all + more.nodes as usize;
        let uncovered = match approval {
            Some(approval) => uncovered(approval, &wanted, in_all..after),
            None => Some("no approval lets a watcher reserve; see kilter allow".to_owned()),
        };
        // An admin can plan a reservation that the approval does not cover. A job cannot.
        let binding = uncovered.clone().filter(|_| request.owner.job.is_some());
        match ledger.admits(&more).err().map(|held| held.to_string()).or(binding) {
            Some(why) => refused.push((name.clone(), why)),
            None => {
                ledger.charge(&more);
                in_all = if uncovered.is_none() { after } else { in_all };
            }
        }
    }
    refused
}

/// `reserved` goes from how many nodes are reserved now to how many would be.
fn uncovered(approval: &Approval, nodes: &[&NodeName], reserved: Range<usize>) -> Option<String> {
    let Approval { id, cap, .. } = approval;
    let others = fold(nodes.iter().copied().filter(|&node| !approval.nodes.contains(node)));
    match () {
        _ if !others.is_empty() => Some(format!("approval {id} is not for {others}")),
        _ if reserved.end > *cap => Some(format!(
            "approval {id} has a cap of {}; {} reserved, and it needs {} more",
            count(*cap, "node"),
            reserved.start,
            reserved.len()
        )),
        _ => None,
    }
}
