//! Changing the tree of accounts in an order that Slurm takes as it is meant.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Draft, DraftError, SlurmAction};
use crate::model::queue::{Accounts, Association, Holder, Word};

impl Draft<'_> {
    /// Brings these accounts and users to the wanted state, where `None` is deleted, and leaves all
    /// others alone. A wanted association's `others` are ignored. Without Slurm, pass the default.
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
            let others = from.iter().flat_map(|from| from.others.clone()).collect();
            let to = to.map(|to| Association { others, ..to });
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
            positions.insert(holder.clone(), self.steps.len());
            let (subject, from, to) = (holder.to_string(), from.map(Box::new), to.map(Box::new));
            self.push(id, subject, SlurmAction::SetAssociation { holder, from, to }, after)?;
        }
        Ok(positions)
    }
}
