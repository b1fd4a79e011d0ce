//! Changing the tree of accounts in an order that Slurm takes as it is meant.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Draft, DraftError, SlurmAction};
use crate::plan::changes::Direction;
use crate::slurm::state::{Accounts, Association, Holder, Order, Word};

impl Draft<'_> {
    /// Brings these accounts and users to the wanted state, where `None` is deleted, and leaves all
    /// others alone. Only a new association gets its wanted `others`. Without Slurm, pass the default.
    ///
    /// Returns each step's position in `steps`, for a caller that has a note for it.
    pub fn associate(
        &mut self,
        accounts: &Accounts,
        mut wanted: BTreeMap<Holder, Option<Association>>,
    ) -> Result<BTreeMap<Holder, usize>, DraftError> {
        wanted.retain(|holder, to| match (accounts.associations.get(holder), to) {
            (Some(from), Some(to)) => !from.matches(to),
            (from, to) => from.is_some() || to.is_some(),
        });
        let mut end = accounts.clone();
        end.associations
            .extend(wanted.iter().filter_map(|(it, to)| Some((it.clone(), to.clone()?))));

        // From the top down, so that a new parent is in its place before anything moves under it;
        // then deletions from the bottom up.
        let mut order: Vec<_> = wanted.into_iter().collect();
        order.sort_by_cached_key(|(holder, to)| {
            let depth = end.lineage(&holder.account).count() + usize::from(holder.user.is_some());
            if to.is_some() { Ok(depth) } else { Err(Reverse(depth)) }
        });

        let (mut now, mut positions) = (accounts.clone(), BTreeMap::<Holder, usize>::new());
        let mut emptied: BTreeMap<Word, Vec<String>> = BTreeMap::new();
        for (holder, to) in order {
            let from = now.associations.get(&holder).cloned();
            let to = to.map(|to| Association {
                others: from.as_ref().unwrap_or(&to).others.clone(),
                ..to
            });
            now.admits(&holder, to.as_ref())
                .map_err(|why| DraftError(format!("{holder}: {why}")))?;
            let above = |it: &Association| it.parent.clone().unwrap_or(holder.account.clone());
            let id = self.next_id();
            let after = match &to {
                None if holder.user.is_some() => Vec::new(),
                None => emptied.remove(&holder.account).unwrap_or_default(),
                Some(to) => {
                    let above = above(to);
                    let mut lineage = now.lineage(&above).map(|it| Holder::account(it.clone()));
                    let changed = lineage.find_map(|holder| positions.get(&holder));
                    changed.map(|&at| self.steps[at].id.clone()).into_iter().collect()
                }
            };
            from.iter().for_each(|from| emptied.entry(above(from)).or_default().push(id.clone()));
            now.set(holder.clone(), to.clone());
            let (at, note) = (self.steps.len(), beyond_undo(&now, &holder, from.as_ref()));
            positions.insert(holder.clone(), at);
            let (subject, from, to) = (holder.to_string(), from.map(Box::new), to.map(Box::new));
            self.push(id, subject, SlurmAction::SetAssociation { holder, from, to }, after)?;
            self.steps[at].note = note;
        }
        Ok(positions)
    }
}

/// What an undo could not put back, of an association that was `from` and is as in `accounts`.
fn beyond_undo(accounts: &Accounts, holder: &Holder, from: Option<&Association>) -> Option<String> {
    let from = &from?.limits;
    let Some(to) = accounts.associations.get(holder) else {
        let besides = accounts.privileges.get(holder).map(|it| format!(", nor {it}"));
        return Some(format!("Undo cannot restore its past usage{}.", besides.unwrap_or_default()));
    };
    let between = Association { limits: to.limits.on_the_way_to(from)?, ..to.clone() };
    accounts.admits(holder, Some(&between)).err().map(|_| {
        format!(
            "Undo cannot restore QOS={}: Slurm will not clear a list that a default QOS rests on.",
            from.qos_text()
        )
    })
}

/// The order that is still needed for a step going this way, or what stands in the way.
pub(super) fn order(
    accounts: &Accounts,
    holder: &Holder,
    ends: [Option<&Association>; 2],
    direction: Direction,
) -> Result<Option<Order>, String> {
    let (found, holder) = (accounts.associations.get(holder), holder.clone());
    let (mut from, mut to) = direction.order(ends[0].cloned(), ends[1].cloned());
    // A list of QOS that the step does not change stays as it is found.
    if let (Some(found), Some(from), Some(to)) = (found, &mut from, &mut to)
        && from.limits.qos_text() == to.limits.qos_text()
        && found.limits.has_relative_qos()
    {
        from.limits = from.limits.with_qos_of(&found.limits);
        to.limits = to.limits.with_qos_of(&found.limits);
    }
    let is = |state: &Option<Association>| match (found, state) {
        (Some(found), Some(state)) => found.matches(state),
        (found, state) => found.is_none() && state.is_none(),
    };
    if is(&to) {
        return Ok(None);
    }
    // A change may take several commands, and a crash may have come between them.
    let between = found.zip(from.as_ref()).zip(to.as_ref()).is_some_and(|((found, from), to)| {
        [(from, to), (to, from)].iter().any(|(it, other)| {
            it.limits == found.limits
                || it.limits.on_the_way_to(&other.limits).as_ref() == Some(&found.limits)
        }) && [from, to].iter().any(|it| it.parent == found.parent)
    });
    if !is(&from) && !between {
        return Err(found.map_or("it does not exist".into(), |found| format!("it has {found}")));
    }
    accounts.admits(&holder, to.as_ref())?;
    Ok(match (found.cloned(), to) {
        (None, Some(association)) => Some(Order::Add { holder, association }),
        (Some(from), Some(to)) => Some(Order::Modify { holder, from, to }),
        (Some(found), None) => {
            // The undo restores only what the plan holds.
            if direction == Direction::Apply && from.is_some_and(|it| it.caps() != found.caps()) {
                return Err("its other limits have changed since the plan was made".to_owned());
            }
            let mut others = accounts.associations.keys();
            let other = (found.others.contains_key("DefaultAccount"))
                .then(|| others.find(|other| other.user == holder.user && **other != holder));
            let new_default = other.flatten().map(|other| other.account.clone());
            Some(Order::Delete { holder, new_default })
        }
        (None, None) => None,
    })
}
