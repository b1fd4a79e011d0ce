use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::plan::Step;
use crate::slurm::state::{Accounts, Order, Queue, Word};

fn word(text: &str) -> Word {
    text.parse().unwrap()
}

fn task(id: &str, needs: &[&[&str]]) -> JobToSubmit {
    let job = Submission::new(id.into(), word("ann"), word("bio"), "#!/bin/sh".into());
    let step = |id: &&str| Awaited::Step((*id).into());
    let needs = needs.iter().map(|copies| copies.iter().map(step).collect()).collect();
    JobToSubmit { needs, ..JobToSubmit::new(id.into(), job) }
}

#[test]
fn either_and_both_are_never_mixed_in_one_job() {
    let queue = Queue::default();
    let mut draft = Draft::new(&queue);
    let tasks = ["a", "b", "c"].map(|id| task(id, &[])).into_iter();
    let waiters = [task("or", &[&["a", "b"]]), task("mixed", &[&["a", "b"], &["c"]])];
    draft.submit(tasks.chain(waiters).collect()).unwrap();
    let mut seen = Seen::new("p", &queue, Accounts::default());
    let mut dependencies = Vec::new();
    let (release, submissions) = draft.steps.split_last().unwrap();
    for (step, id) in submissions.iter().zip(1..) {
        let SlurmState::Ready(order) =
            seen.judge(step, step.action.slurm().unwrap(), Direction::Apply)
        else {
            panic!("{step:?}")
        };
        let words = order.commands("c").concat();
        dependencies.extend(words.into_iter().filter(|word| word.starts_with("--dependency")));
        seen.expect(step, order, Some(id.into()));
    }
    let (either, both) = ("--dependency=afterok:1?afterok:2", "--dependency=afterok:5:3");
    assert_eq!(dependencies, [either, either, both]);
    assert_eq!(release.after.len(), 6);
}

#[test]
fn a_job_that_slurm_has_forgotten_is_not_waited_for() {
    let queue = Queue::default();
    let mut draft = Draft::new(&queue);
    draft
        .submit(vec![JobToSubmit { needs: vec![vec![Awaited::Job(9.into())]], ..task("a", &[]) }])
        .unwrap();
    let (seen, step) = (Seen::new("p", &queue, Accounts::default()), &draft.steps[0]);
    let verdict = seen.judge(step, step.action.slurm().unwrap(), Direction::Apply);
    assert!(matches!(verdict, SlurmState::Elsewhere(why) if why.contains("job 9")));
}

/// A tree over some of eight accounts, each under root or one that comes earlier in a shuffle.
fn tree() -> impl Strategy<Value = Accounts> {
    let names = Just((0..8).map(|n| word(&format!("a{n}"))).collect::<Vec<_>>()).prop_shuffle();
    (names, prop::collection::vec((any::<prop::sample::Index>(), any::<bool>()), 0..8)).prop_map(
        |(names, choices)| {
            let (mut accounts, mut placed) = (Accounts::default(), vec![word("root")]);
            for (account, (parent, has_user)) in names.into_iter().zip(choices) {
                let parent = Some(parent.get(&placed).clone());
                let user = Holder { account: account.clone(), user: Some(word("ann")) };
                accounts.set(user, has_user.then(Association::default));
                let association = Association { parent, ..Association::default() };
                accounts.set(Holder::account(account.clone()), Some(association));
                placed.push(account);
            }
            accounts
        },
    )
}

/// Carries steps out as Slurm would, failing at any that it would get wrong.
fn walk<'a>(accounts: &mut Accounts, steps: impl Iterator<Item = &'a Step>, direction: Direction) {
    let queue = Queue::default();
    for step in steps {
        let seen = Seen::new("p", &queue, accounts.clone());
        match seen.judge(step, step.action.slurm().unwrap(), direction) {
            SlurmState::Ready(
                Order::Add { holder, association: to } | Order::Modify { holder, to, .. },
            ) => {
                accounts.set(holder, Some(to));
            }
            SlurmState::Ready(Order::Delete { holder, .. }) => accounts.set(holder, None),
            other => panic!("{other:?} for {step:?}"),
        }
        let rooted =
            |holder: &Holder| accounts.lineage(&holder.account).last() == Some(&word("root"));
        assert!(accounts.associations.keys().all(rooted), "{accounts:?}");
    }
}

proptest! {
    #[test]
    fn any_tree_becomes_any_other_and_back_without_a_cycle_or_an_orphan(from in tree(), to in tree()) {
        let holders = from.associations.keys().chain(to.associations.keys());
        let wanted = holders.map(|holder| (holder.clone(), to.associations.get(holder).cloned()));
        let queue = Queue::default();
        let mut draft = Draft::new(&queue);
        draft.associate(&from, wanted.collect()).unwrap();
        let mut accounts = from.clone();
        walk(&mut accounts, draft.steps.iter(), Direction::Apply);
        prop_assert_eq!(&accounts, &to);
        walk(&mut accounts, draft.steps.iter().rev(), Direction::Undo);
        prop_assert_eq!(accounts, from);
    }
}

#[test]
fn a_wanted_cycle_is_refused() {
    let under = |parent| Some(Association { parent: Some(word(parent)), ..Association::default() });
    let mut accounts = Accounts::default();
    accounts.set(Holder::account(word("a")), under("root"));
    accounts.set(Holder::account(word("b")), under("a"));
    let wanted = BTreeMap::from([(Holder::account(word("a")), under("b"))]);
    let error = Draft::new(&Queue::default()).associate(&accounts, wanted).unwrap_err();
    assert_eq!(error.to_string(), "account a: it cannot go under b, which is below it");
}

#[test]
fn a_stored_deletion_is_stale_only_if_a_limit_means_something_else() {
    let with = |wall: &str, tres: &str| Association {
        others: [("GrpWall", wall), ("MaxTRES", tres)].map(|(k, v)| (k.into(), v.into())).into(),
        ..Association::default()
    };
    let (holder, stored) = (Holder::account(word("old")), with("10:00:00", "cpu=2,mem=4G"));
    let applies = |found| {
        let mut slurm = Accounts::default();
        slurm.set(holder.clone(), Some(found));
        super::accounts::order(&slurm, &holder, [Some(&stored), None], Direction::Apply).is_ok()
    };
    assert!(applies(with("600", "mem=4096,cpu=2")));
    assert!(!applies(with("601", "cpu=2,mem=4096")) && !applies(with("600", "cpu=2,mem=2048")));
}
