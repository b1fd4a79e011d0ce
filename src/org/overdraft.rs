//! Whether claims that may each draw on several parents can all be met.
//!
//! This is a maximum flow, by shortest augmenting paths. Where a search finds no parent with
//! anything to spare, the claims that it met have no other parents, and together ask for too much.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::UnitId;

/// The most links from claims to parents that one search follows, which keeps the time linear.
const REACH: usize = 1_000;

/// What one unit is promised, and the parents that may supply it.
pub struct PromisedAmount<'a> {
    pub parents: &'a [UnitId],
    pub amount: f64,
}

/// Parents, and the claims that can draw on no others and exceed what these have to spare.
pub struct Overdraft {
    pub parents: Vec<UnitId>,
    pub claims: Vec<usize>,
}

/// The parents that a search has come to. Each but the first few has the place of the one that it
/// was reached from, and the claim that could move from there to it.
type Reached = IndexMap<UnitId, Option<(usize, usize)>, FxBuildHasher>;

struct Flow<'a> {
    claims: &'a [PromisedAmount<'a>],
    spare: Vec<f64>,
    /// For each parent, what each claim draws on it.
    drawn: FxHashMap<UnitId, IndexMap<usize, f64, FxBuildHasher>>,
    /// Parents that are known to be overdrawn. Saying so once is enough.
    closed: Vec<bool>,
}

/// `spare` is what each unit has to spare. An overdraft that involves a `closed` unit is left out.
pub fn overdrafts(claims: &[PromisedAmount], spare: Vec<f64>, closed: Vec<bool>) -> Vec<Overdraft> {
    // Nearly always each claim fits one of its parents, and then nothing needs to be remembered.
    let mut left = spare.clone();
    let mut fits = |claim: &PromisedAmount| {
        let roomy = claim.parents.iter().find(|&&parent| left[parent] >= claim.amount);
        roomy.map(|&parent| left[parent] -= claim.amount).is_some()
    };
    if claims.iter().all(&mut fits) {
        return Vec::new();
    }
    let mut flow = Flow { claims, spare, drawn: FxHashMap::default(), closed };
    (0..claims.len()).filter_map(|claim| flow.meet(claim)).collect()
}

impl Flow<'_> {
    fn meet(&mut self, claim: usize) -> Option<Overdraft> {
        let (mut wanted, mut reached) = (self.claims[claim].amount, Reached::default());
        let negligible = wanted * 1e-9;
        while wanted > negligible {
            reached.clear();
            reached.extend(self.claims[claim].parents.iter().map(|&parent| (parent, None)));
            match self.search(&mut reached) {
                Ok(end) => wanted -= self.shift(claim, wanted, &reached, end),
                Err(is_whole) => return self.close(claim, &reached, is_whole),
            }
        }
        None
    }

    /// The place in `reached` of the nearest parent with something to spare. If there is none,
    /// whether the search was made in full.
    fn search(&self, reached: &mut Reached) -> Result<usize, bool> {
        let has_spare = |parent: UnitId| !self.closed[parent] && self.spare[parent] > 0.0;
        if let Some(at) = reached.keys().position(|&parent| has_spare(parent)) {
            return Ok(at);
        }
        let (mut at, mut followed) = (0, 0);
        while let Some((&parent, _)) = reached.get_index(at) {
            let drawn = self.drawn.get(&parent).filter(|_| !self.closed[parent]);
            for &other in drawn.into_iter().flat_map(|drawn| drawn.keys()) {
                for &next in self.claims[other].parents {
                    reached.entry(next).or_insert(Some((at, other)));
                    followed += 1;
                    if has_spare(next) {
                        return Ok(reached.len() - 1);
                    } else if followed > REACH {
                        return Err(false);
                    }
                }
            }
            at += 1;
        }
        Err(true)
    }

    /// Moves as much as it can along the path that ends at `end`, and gives that to `claim`.
    fn shift(&mut self, claim: usize, wanted: f64, reached: &Reached, end: usize) -> f64 {
        let unit = |at: usize| reached.keys()[at];
        let path = || std::iter::successors(Some(end), |&at| Some(reached[at]?.0));
        let movable = path().filter_map(|at| reached[at]);
        let movable = movable.map(|(from, other)| self.drawn[&unit(from)][&other]);
        let amount = movable.fold(wanted.min(self.spare[unit(end)]), f64::min);
        self.spare[unit(end)] -= amount;
        for at in path() {
            let taker = reached[at].map_or(claim, |(_, other)| other);
            *self.drawn.entry(unit(at)).or_default().entry(taker).or_default() += amount;
            if let Some(drawn) = reached[at].and_then(|(from, _)| self.drawn.get_mut(&unit(from))) {
                drawn[&taker] -= amount;
                if drawn[&taker] <= 0.0 {
                    drawn.swap_remove(&taker);
                }
            }
        }
        amount
    }

    fn close(&mut self, claim: usize, reached: &Reached, is_whole: bool) -> Option<Overdraft> {
        let mut parents: Vec<_> = reached.keys().copied().collect();
        let is_news = is_whole && parents.iter().all(|&it| !self.closed[it]);
        parents.iter().for_each(|&parent| self.closed[parent] = true);
        is_news.then(|| {
            let drawing = parents.iter().filter_map(|parent| self.drawn.get(parent));
            let mut claims: Vec<_> =
                drawing.flat_map(|it| it.keys().copied()).chain([claim]).collect();
            claims.sort_unstable();
            claims.dedup();
            parents.sort_unstable();
            Overdraft { parents, claims }
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Hall's condition, tried on every set of parents.
    #[test]
    fn an_overdraft_is_found_exactly_when_some_set_of_parents_is_short() {
        let (mut random, mut short) = (rand_pcg::Pcg32::seed_from_u64(3), 0);
        let members = |set: usize| (0..6).filter(|it| set >> it & 1 == 1).collect::<Vec<_>>();
        for _ in 0..500 {
            let spare: Vec<_> = (0..6).map(|_| f64::from(random.random_range(0..9))).collect();
            let mut pair =
                || members(1 << random.random_range(0..6) | 1 << random.random_range(0..6));
            let sets: Vec<_> = (0..5).map(|_| pair()).collect();
            let amount =
                |parents| PromisedAmount { parents, amount: random.random_range(1..6).into() };
            let claims: Vec<_> = sets.iter().map(Vec::as_slice).map(amount).collect();
            let is_short = |parents: &[usize], among: &[usize]| {
                let among = among.iter().map(|&at| &claims[at]);
                let bound =
                    among.filter(|claim| claim.parents.iter().all(|it| parents.contains(it)));
                bound.map(|it| it.amount).sum::<f64>() > parents.iter().map(|&it| spare[it]).sum()
            };
            let found = overdrafts(&claims, spare.clone(), vec![false; 6]);
            assert_eq!(
                found.is_empty(),
                !(1..64).any(|set| is_short(&members(set), &[0, 1, 2, 3, 4]))
            );
            assert!(found.iter().all(|it| is_short(&it.parents, &it.claims)));
            short += usize::from(!found.is_empty());
        }
        assert!((100..400).contains(&short), "{short}");
    }
}
