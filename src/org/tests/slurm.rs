//! Accounts: exporting, importing, and counting jobs against them.

use super::*;
use crate::org::export::AccountChanges;
use crate::slurm::state::{Accounts, Association, AssociationLimits, Fairshare, Holder};

pub fn compare(text: &str, export: Export, slurm: &Accounts, pruning: &Pruning) -> AccountChanges {
    AccountTree::new(read(text), export).unwrap().compare(slurm, pruning).unwrap()
}

/// Brings `slurm` to what is wanted, and says what changed.
pub fn carry_out(comparison: AccountChanges, slurm: &mut Accounts) -> Vec<String> {
    let mut changes = Vec::new();
    for (holder, to) in comparison.wanted {
        if slurm.associations.get(&holder) != to.as_ref() {
            changes.push(format!(
                "{holder}: {}",
                to.as_ref().map_or("deleted".into(), Association::to_string)
            ));
            slurm.set(holder, to);
        }
    }
    changes
}

#[test]
fn each_export_gives_the_resolved_limit_and_deletes_only_when_asked() {
    let (mut slurm, keep) = (Accounts::default(), Pruning::default());
    let hoisted = carry_out(compare(TWO_PARENTS, Export::Hoist, &slurm, &keep), &mut slurm);
    assert!(
        hoisted.contains(&"account biophysics: Parent=college GrpTRES=cpu=12 MaxJobs=5".into()),
        "{hoisted:?}"
    );
    slurm.set(Holder::account("guests".parse().unwrap()), Some(Association::default()));
    assert_eq!(
        carry_out(compare(TWO_PARENTS, Export::Split, &slurm, &keep), &mut slurm),
        [
            "account biophysics-biology: Parent=biology GrpTRES=cpu=4 MaxJobs=3",
            "user alice in biophysics-biology: no limits of its own",
            "account biophysics-physics: Parent=physics GrpTRES=cpu=8 MaxJobs=2",
            "user alice in biophysics-physics: no limits of its own",
        ]
    );
    let prune = Pruning { unlisted: true, accounts: vec![] };
    assert_eq!(
        carry_out(compare(TWO_PARENTS, Export::Split, &slurm, &prune), &mut slurm),
        ["account biophysics: deleted", "user alice in biophysics: deleted"]
    );
    let unsettled = TWO_PARENTS.replace("cpus = \"sum\"", "");
    let comparison = compare(&unsettled, Export::Split, &slurm, &keep);
    assert!(comparison.is_incomplete);
    assert_eq!(carry_out(comparison, &mut slurm), [""; 0]);
}

#[test]
fn a_login_with_capitals_is_the_user_that_the_file_lists() {
    let (mut slurm, account) = (Accounts::default(), Holder::account("lab".parse().unwrap()));
    let file = "unit.lab.users = ['Alice']";
    let prune = Pruning { unlisted: true, accounts: vec![] };
    carry_out(compare("[unit.lab]", Export::Hoist, &slurm, &prune), &mut slurm);
    slurm.set(Holder { user: "Alice".parse().ok(), ..account }, Some(Association::default()));
    assert_eq!(carry_out(compare(file, Export::Hoist, &slurm, &prune), &mut slurm), [""; 0]);
}

#[test]
fn a_user_that_slurm_cannot_take_is_refused_at_its_unit() {
    let layout =
        AccountTree::new(read("[unit.a]\n[unit.b]\nusers = 'u1, u2'"), Export::Hoist).unwrap();
    let refusal =
        layout.compare(&Accounts::default(), &Pruning::default()).err().unwrap().to_string();
    assert!(refusal.contains(":2): \"u1, u2\" is not a name"), "{refusal}");
}

#[test]
fn importing_any_accounts_and_planning_changes_nothing() {
    for seed in 0..50 {
        let (mut random, mut slurm) = (rand_pcg::Pcg32::seed_from_u64(seed), Accounts::default());
        let name =
            |n: usize| if n == 0 { "root".to_owned() } else { format!("a.{n}") }.parse().unwrap();
        for n in 0..10 {
            let parent = (n > 0).then(|| name(random.random_range(0..n)));
            let mut some =
                |most: u32| random.random_bool(0.4).then(|| random.random_range(0..most));
            let resources = ["cpu", "mem", "gres/gpu:a100"].into_iter();
            let resources =
                resources.filter_map(|it| Some((it.parse().ok()?, some(9_000_000)?.into())));
            let limits = AssociationLimits {
                grp_tres: BTreeMap::from_iter(resources),
                fairshare: some(3).map_or(Fairshare::Parent, Fairshare::Shares),
                max_jobs: some(3),
                max_wall_minutes: some(20_000),
                qos: some(2).iter().map(|n| format!("q{n}").parse().unwrap()).collect(),
                ..AssociationLimits::default()
            };
            let limits = match some(2).map(|n| format!("q{n}").parse().unwrap()) {
                _ if n == 0 => AssociationLimits { qos: ["q0".parse().unwrap()].into(), ..limits },
                Some(qos) if limits.qos.is_empty() => {
                    AssociationLimits { qos_removed: [qos].into(), ..limits }
                }
                _ => limits,
            };
            let user = Holder { account: name(n), user: "alice".parse().ok() };
            slurm.set(user, Some(Association { limits: limits.clone(), ..Association::default() }));
            slurm.set(
                Holder::account(name(n)),
                Some(Association { parent, limits, ..Association::default() }),
            );
        }
        let text = from_slurm(&slurm).text;
        let comparison =
            compare(&text, Export::Hoist, &slurm, &Pruning { unlisted: true, accounts: vec![] });
        assert!(comparison.advice.is_empty());
        assert_eq!(carry_out(comparison, &mut slurm), [""; 0], "{text}");
    }
}

#[test]
fn the_ledger_admits_jobs_up_to_the_limit_and_names_it() {
    let text = TWO_PARENTS.replace("max_jobs = 5", "max_jobs = 50, max_wall = '1h'");
    let job = JobTotals { user: Some("alice"), cpus: 2, nodes: 1, ..JobTotals::default() };
    for (export, parent_is_free) in [(Export::Hoist, true), (Export::Split, false)] {
        let mut ledger = Ledger::new(
            AccountTree::new(read(&text), export).unwrap().into(),
            Default::default(),
            [],
        );
        let long = ledger.admits(&JobTotals { minutes: Some(61), ..job }).unwrap_err();
        assert!(long.to_string().ends_with("it asks for 1h1m"), "{long}");
        for _ in 0..6 {
            assert_eq!(ledger.admits(&job), Ok(()));
            ledger.charge(&job);
        }
        let held = ledger.admits(&job).unwrap_err();
        assert_eq!((&*held.unit, &*held.property), ("biophysics", "cpus"));
        assert_eq!(ledger.in_use(3, 0), Some(Value::number(12.0)));
        assert_eq!(
            ledger.admits(&JobTotals { account: Some("biology"), ..job }).is_ok(),
            parent_is_free
        );
        assert_eq!(ledger.admits(&JobTotals { account: Some("guests"), ..job }), Ok(()));
    }
}

#[test]
fn a_limit_that_the_file_lacks_stays_until_it_is_pruned() {
    let (mut slurm, keep) = (Accounts::default(), Pruning::default());
    let other = "[unit.a]\nlocal.fairshare = 5\n[unit.b]\n";
    carry_out(
        compare(&format!("{other}local.fairshare = 40"), Export::Hoist, &slurm, &keep),
        &mut slurm,
    );
    let comparison = compare(other, Export::Hoist, &slurm, &keep);
    assert!(comparison.advice[0].1.contains("gives it no fairshare"));
    assert_eq!(carry_out(comparison, &mut slurm), [""; 0]);
    let pruned = compare(other, Export::Hoist, &slurm, &Pruning { unlisted: true, ..keep });
    assert_eq!(carry_out(pruned, &mut slurm), ["account b: Parent=root Fairshare=5"]);
}

#[test]
fn a_split_that_leaves_an_account_nothing_says_so() {
    let text = format!("{TWO_PARENTS}set.max_jobs = 1");
    let advice = compare(&text, Export::Split, &Accounts::default(), &Pruning::default()).advice;
    assert!(
        advice[0].0.ends_with("-physics") && advice[0].1.contains("max_jobs = 1 is 0"),
        "{advice:?}"
    );
}

#[test]
fn what_slurm_lacks_is_said_and_left_out() {
    let qos = ["normal".parse().unwrap()].into();
    let mut slurm = Accounts { qos, resources: ["cpu".to_owned()].into(), ..Accounts::default() };
    let text = "unit.a.set = { cpus = 2, gpus = 2, qos = ['normal', 'long'] }";
    let comparison = compare(text, Export::Hoist, &slurm, &Pruning::default());
    let [(_, gpus), (_, qos)] = &comparison.advice[..] else { panic!() };
    assert!(gpus.contains("Add gres/gpu to AccountingStorageTRES") && qos.contains("add qos long"));
    assert!(comparison.is_incomplete);
    assert_eq!(
        carry_out(comparison, &mut slurm),
        ["account a: Parent=root GrpTRES=cpu=2 QOS=normal"]
    );
}

#[test]
fn an_account_that_was_not_read_whole_is_left_alone() {
    let (mut slurm, keep) = (Accounts::default(), Pruning::default());
    carry_out(compare("[unit.a]\n[unit.b]", Export::Hoist, &slurm, &keep), &mut slurm);
    slurm.unread.insert(Holder::account("a".parse().unwrap()));
    let comparison =
        compare("[unit]\na.set.cpus = 1\nb.set.cpus = 2", Export::Hoist, &slurm, &keep);
    assert!(comparison.is_incomplete);
    assert_eq!(carry_out(comparison, &mut slurm), ["account b: Parent=root GrpTRES=cpu=2"]);
}

#[test]
fn checking_finds_all_that_planning_refuses() {
    let split = "export = 'split'\n[unit]\na = {}\nb = {}\nc.parents = ['a', 'b']\nc-a = {}";
    for (text, expected) in [
        ("[unit.'Bio Lab']\n[unit.bio-lab]", "Bio Lab has the account bio-lab too"),
        (split, "c-a has the account c-a too"),
        ("[unit.'R?D']", "is not a name"),
        ("[unit.a]\n[unit.root]\nparents = 'a'", "can have no parent"),
        ("unit.a.set.cpus = -4", "cpus is negative"),
        ("unit.a.users = ['no such']", "is not a name"),
        ("unit.a.set.qos = ['long!']", "is not a name"),
        ("unit.a.set.max_jobs = 'lots'", "to be a number"),
    ] {
        let org = read(text);
        let plan = AccountTree::new(org.clone(), org.export)
            .and_then(|layout| layout.compare(&Accounts::default(), &Pruning::default()));
        let (refusal, found) = (plan.err().unwrap().to_string(), findings(text));
        assert!(refusal.contains(expected), "{refusal}");
        assert!(found.len() == 1 && found[0].contains(expected), "{found:?}");
    }
    assert_eq!(findings("[unit]\na.set.cpus = -1\nb.users = 'x y'\nc.parents = 'a'").len(), 2);
}
