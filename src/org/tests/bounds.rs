//! An account is never wider than its parents allow, nor starved, unless the file says so.

use std::collections::BTreeSet;

use rand_pcg::Pcg32;
use regex::{Captures, Regex};

use super::slurm::{carry_out, compare};
use super::*;
use crate::slurm::state::{Accounts, Association, AssociationLimits, Fairshare, Holder, Word};

const POOLS: [(&str, &str); 3] = [("GrpTRES", "cpu"), ("GrpTRES", "node"), ("GrpTRESMins", "cpu")];
const CEILINGS: [(&str, &str); 3] = [("MaxJobs", ""), ("MaxWall", ""), ("MaxTRES", "cpu")];
/// More than all the caps together.
const PLENTY: u64 = 500;

fn word(name: &str) -> Word {
    name.parse().unwrap()
}

fn random_accounts(random: &mut Pcg32) -> Accounts {
    let mut slurm = Accounts::default();
    let name = |n: usize| if n == 0 { word("root") } else { word(&format!("a{n}")) };
    for n in 0..9 {
        let parent = (n > 0).then(|| name(random.random_range(0..n)));
        let mut account = Association { parent, ..Association::default() };
        for key in POOLS.into_iter().chain(CEILINGS) {
            if n > 0 && random.random_bool(0.5) {
                account.set_cap(key, random.random_range(0..20));
            }
        }
        let mut some =
            || BTreeSet::from([0, 1].map(|_| word(&format!("q{}", random.random_range(0..4)))));
        let (list, limits) = (some(), &mut account.limits);
        match if n == 0 { 0 } else { random.random_range(0..5) } {
            0 => limits.qos = list,
            1 => limits.qos_added = list,
            2 => limits.qos_removed = list,
            _ => {}
        }
        limits.fairshare = Fairshare::Shares(random.random_range(1..5) * 1000);
        slurm.set(Holder::account(name(n)), Some(account));
    }
    slurm
}

/// An account's own cap and those above it, nearest first.
fn caps<'a>(
    slurm: &'a Accounts,
    account: &'a Word,
    key: (&'a str, &'a str),
) -> impl Iterator<Item = (&'a Word, u64)> {
    slurm.lineage(account).filter_map(move |it| Some((it, *slurm.account(it)?.caps().get(&key)?)))
}

/// How many jobs of size 1 start in these accounts, if each is tried until Slurm would hold one.
fn started(slurm: &Accounts, accounts: &[Word], key: (&str, &str)) -> u64 {
    let (mut used, mut jobs) = (BTreeMap::<Word, u64>::new(), 0);
    for account in accounts {
        let caps: Vec<_> = caps(slurm, account, key).collect();
        while jobs < PLENTY && caps.iter().all(|(it, cap)| used.get(*it).unwrap_or(&0) < cap) {
            caps.iter().for_each(|(it, _)| *used.entry((*it).clone()).or_default() += 1);
            jobs += 1;
        }
    }
    jobs
}

fn longest(slurm: &Accounts, accounts: &[Word], key: (&str, &str)) -> u64 {
    accounts.iter().map(|it| caps(slurm, it, key).next().map_or(PLENTY, |it| it.1)).max().unwrap()
}

fn qos(slurm: &Accounts, accounts: &[Word]) -> BTreeSet<Word> {
    accounts.iter().flat_map(|it| slurm.in_force(it).qos).collect()
}

#[test]
fn units_added_to_any_accounts_get_no_more_than_their_parents_and_not_nothing() {
    let passed = Regex::new(r"local = \{ (cpus = \d+), (.*)\}").unwrap();
    let set = Regex::new(r"(?m)^set = \{ (.*) \}$").unwrap();
    for seed in 0..300 {
        let mut random = Pcg32::seed_from_u64(seed);
        let mut slurm = random_accounts(&mut random);
        let mut text = from_slurm(&slurm).text;
        if seed % 3 == 0 {
            // CPUs are passed on and summed, which may come to more than is there.
            let dotted = |found: &Captures| {
                format!(
                    "set.{}",
                    found[1].replace(", max", "\nset.max").replace(", qos", "\nset.qos")
                )
            };
            text = set.replace_all(&text, dotted).replace("version = 1", "policy.cpus = 'sum'");
            text = passed.replace_all(&text, "set.$1\nlocal = { $2}").into_owned();
        }
        for n in 9..13 {
            let parents =
                BTreeSet::from([0, 1, 2].map(|_| format!("a{}", random.random_range(1..n))));
            let export = if random.random_bool(0.25) { "split" } else { "hoist" };
            writeln!(
                text,
                "[unit.a{n}]\nexport = '{export}'\nparents = {:?}",
                Vec::from_iter(parents)
            )
            .unwrap();
        }
        let layout = AccountTree::new(read(&text), Export::Hoist).unwrap();
        let plan = |slurm: &mut Accounts, unlisted| {
            carry_out(
                layout.compare(slurm, &Pruning { unlisted, accounts: vec![] }).unwrap(),
                slurm,
            )
        };
        plan(&mut slurm, false);
        let org = &layout.org;
        for unit in (9..13).map(|n| org.unit(&format!("a{n}")).unwrap()) {
            let name = |at: usize| layout.accounts[at].name.clone();
            let own = Vec::from_iter(layout.of_unit[unit].clone().map(name));
            let parents = Vec::from_iter(layout.of_parents(unit).map(name));
            let context = format!("seed {seed}, {own:?}\n{text}\n{slurm:#?}");
            // What the file's own rules give the unit is as the file says.
            let is_said = |name: &str| {
                org.find_property(name).is_some_and(|it| org.value(unit, it).is_some())
            };
            for (key, name) in POOLS.into_iter().zip(["cpus", "nodes", ""]) {
                let [has, allowed] = [&own, &parents].map(|it| started(&slurm, it, key));
                assert!(
                    has == allowed || has < allowed && is_said(name),
                    "{key:?}: {has} of {allowed}, {context}"
                );
            }
            for (key, name) in CEILINGS.into_iter().zip(["max_jobs", "max_wall", ""]) {
                let [has, allowed] = [&own, &parents].map(|it| longest(&slurm, it, key));
                assert!(
                    is_said(name) || has <= allowed && (has > 0) == (allowed > 0),
                    "{key:?}: {has} of {allowed}, {context}"
                );
            }
            let [has, allowed] = [&own, &parents].map(|it| qos(&slurm, it));
            assert!(
                is_said("qos") || has.is_subset(&allowed) && has.is_empty() == allowed.is_empty(),
                "{has:?}, {context}"
            );
            for account in own.iter().map(|it| slurm.account(it).unwrap()) {
                let share = |it: &Association| {
                    if let Fairshare::Shares(n) = it.limits.fairshare { n } else { 0 }
                };
                let family = slurm.associations.values().filter(|it| it.parent == account.parent);
                let most = family.map(share).max().unwrap();
                assert!(share(account) > 1 || most == 1, "fairshare 1 beside {most}, {context}");
            }
        }
        assert_eq!(plan(&mut slurm, false), [""; 0], "seed {seed}\n{text}");
        plan(&mut slurm, true);
        assert_eq!(plan(&mut slurm, true), [""; 0], "seed {seed}\n{text}");
    }
}

/// What changes in Slurm that has `before` when it is given `after`.
fn changes(before: &str, after: &str) -> Vec<String> {
    let (mut slurm, keep) = (Accounts::default(), Pruning::default());
    carry_out(compare(before, Export::Hoist, &slurm, &keep), &mut slurm);
    carry_out(compare(after, Export::Hoist, &slurm, &keep), &mut slurm)
}

const CAPPED: &str =
    "[unit]\nbio.local = { cpus = 4, fairshare = 20 }\nphys.local = { cpus = 8, fairshare = 40 }\n";

#[test]
fn a_child_of_two_capped_units_has_their_sum_unless_it_states_more() {
    let with = |more: &str| format!("{CAPPED}both = {{ parents = ['bio', 'phys']{more} }}");
    assert_eq!(
        changes(CAPPED, &with("")),
        ["account both: Parent=root Fairshare=20 GrpTRES=cpu=12"]
    );
    assert_eq!(
        changes(CAPPED, &with(", set = { cpus = 'unlimited', fairshare = 1 }")),
        ["account both: Parent=root"]
    );
    assert_eq!(
        changes(&with(""), &with("").replace("cpus = 8", "cpus = 5"))[0],
        "account both: Parent=root Fairshare=20 GrpTRES=cpu=9"
    );
    let ledger = Ledger::new(
        AccountTree::new(read(&with("")), Export::Hoist).unwrap().into(),
        Default::default(),
        [],
    );
    let admits = |cpus| {
        ledger.admits(&JobTotals { account: Some("both"), cpus, ..JobTotals::default() }).is_ok()
    };
    assert_eq!([12, 13].map(admits), [true, false]);
}

#[test]
fn an_account_is_not_moved_out_from_under_a_limit_that_it_cannot_be_given() {
    let (mut slurm, keep) = (Accounts::default(), Pruning::default());
    let text = format!("{CAPPED}lab.parents = ['bio']");
    carry_out(compare(&text, Export::Hoist, &slurm, &keep), &mut slurm);
    for name in ["bio", "phys"] {
        slurm
            .associations
            .get_mut(&Holder::account(word(name)))
            .unwrap()
            .set_cap(("GrpJobs", ""), 3);
    }
    let layout = AccountTree::new(read(&text.replace("['bio']", "['bio', 'phys']")), Export::Hoist);
    let refusal = layout.unwrap().compare(&slurm, &keep).err().unwrap().to_string();
    assert!(refusal.contains("not held to its parents' GrpJobs"), "{refusal}");
}

#[test]
fn a_fraction_does_not_become_nothing() {
    assert_eq!(
        changes(
            "",
            "[unit]\na.local = { fairshare = 0.25, cpus = 0.5 }\nb.local.fairshare = 0.75\nc.local.fairshare = 0"
        ),
        [
            "account a: Parent=root Fairshare=25 GrpTRES=cpu=1",
            "account b: Parent=root Fairshare=75",
            "account c: Parent=root Fairshare=0"
        ]
    );
}

#[test]
fn a_split_keeps_what_a_job_needs_in_one_account() {
    let text = "[unit]\na.local.cpus = 0\nb.local.cpus = 8\n\
                c = { parents = ['a', 'b'], export = 'split', set = { cpus = 8, max_jobs = 1, gpus = 1 } }";
    assert_eq!(changes("", text)[3], "account c-b: Parent=b GrpTRES=cpu=8,gres/gpu=1 MaxJobs=1");
}

#[test]
fn a_new_account_may_use_its_default_qos() {
    let mut slurm = Accounts::default();
    let limits = AssociationLimits { qos: [word("normal")].into(), ..AssociationLimits::default() };
    let others = [("DefaultQOS".to_owned(), "normal".to_owned())].into();
    slurm.set(Holder::account(word("root")), Some(Association { parent: None, limits, others }));
    carry_out(
        compare("unit.a.set.qos = ['gpu']", Export::Hoist, &slurm, &Pruning::default()),
        &mut slurm,
    );
    assert_eq!(slurm.default_qos(&word("a")).unwrap(), "gpu");
}
