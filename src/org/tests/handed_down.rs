//! What reaches an account from a grandparent, or from accounts that only Slurm has.

use super::slurm::{carry_out, compare};
use super::*;
use crate::slurm::state::{Accounts, Association, AssociationLimits, Holder};

/// Plans each file in turn, and gives the last one's changes. A second plan must find none.
fn changes(slurm: &mut Accounts, files: &[&str]) -> Vec<String> {
    let mut last = Vec::new();
    for text in files {
        let mut plan =
            || carry_out(compare(text, Export::Hoist, slurm, &Pruning::default()), slurm);
        last = plan();
        assert_eq!(plan(), [""; 0], "{text}");
    }
    last
}

fn planned(files: &[&str]) -> Vec<String> {
    changes(&mut Accounts::default(), files)
}

const FACULTIES: &str = "[unit]
life.local.fairshare = 40
matter.local.fairshare = 45
bio = { parents = 'life', local.fairshare = 60 }
med = { parents = 'life', local.fairshare = 40 }
phys = { parents = 'matter', local.fairshare = 55 }
";

#[test]
fn a_fraction_is_rounded_beside_shares_that_the_file_does_not_give() {
    for (text, parent) in [
        ("[unit]\nlife.local.fairshare = 40\ntiny.local.fairshare = 0.25", "root"),
        (
            "[unit]\nlife = {}\nbio.parents = 'life'\nmed.parents = 'life'\n\
             tiny = { parents = 'life', local.fairshare = 0.25 }",
            "life",
        ),
    ] {
        let mut slurm = Accounts::default();
        let changes = changes(&mut slurm, &[FACULTIES, text]);
        assert_eq!(changes, [format!("account tiny: Parent={parent}")]);
        let advice = compare(text, Export::Hoist, &slurm, &Pruning::default()).advice;
        assert!(advice.iter().any(|it| it.1.contains("0.25 is rounded to 1")), "{advice:?}");
    }
}

#[test]
fn a_parent_is_worth_its_part_of_the_accounts_above_it() {
    let text = "[unit]\nbio = {}\nphys = {}\nbp.parents = ['bio', 'phys']";
    assert_eq!(planned(&[FACULTIES, text]), ["account bp: Parent=root Fairshare=24"]);
}

const NARROWED: &str = "[unit]
top.set = { max_wall = '7d', max_jobs = 100, qos = ['normal', 'long'] }
a = { parents = 'top', local = { max_wall = '1h', max_jobs = 2, qos = ['normal'], fairshare = 0 } }
b = { parents = 'top', local = { max_wall = '2h', max_jobs = 3, qos = ['normal'], fairshare = 0 } }
c = { parents = 'top', local.fairshare = 50 }
";

#[test]
fn a_grandparents_value_does_not_pass_a_parents_narrower_one() {
    let added = |unit: &str| planned(&[NARROWED, &format!("{NARROWED}{unit}")]);
    for policy in ["", ", policy.max_jobs = 'max'"] {
        assert_eq!(
            added(&format!("x = {{ parents = ['a', 'b']{policy} }}")),
            ["account x: Parent=top Fairshare=0 MaxJobs=2 MaxWall=60 QOS=normal"]
        );
    }
    assert_eq!(added("x.parents = 'a'"), ["account x: Parent=a"]);
    assert_eq!(added("x = { parents = 'a', set.max_jobs = 9 }"), ["account x: Parent=a MaxJobs=9"]);
    assert_eq!(
        added("p.parents = 'a'\nq.parents = 'a'\nx.parents = ['p', 'q']")[2],
        "account x: Parent=a MaxJobs=2 MaxWall=60 QOS=normal"
    );
}

#[test]
fn a_handed_down_value_is_not_widened_and_a_picked_one_stays() {
    let text = "[unit]\ntop.set.max_jobs = 5\na = { parents = 'top', local.max_jobs = 8 }\n\
                b = { parents = 'top', local.max_jobs = 9 }\nx.parents = ['a', 'b']";
    assert_eq!(planned(&[text])[3], "account x: Parent=top");
    let text = "policy.max_jobs = 'sum'\n[unit]\na.set.max_jobs = 2\nb.set.max_jobs = 3\n\
                x.parents = ['a', 'b']";
    assert_eq!(planned(&[text])[2], "account x: Parent=root MaxJobs=5");
}

#[test]
fn a_moved_account_gets_those_of_its_qos_that_are_defined() {
    let qos = ["normal", "long"].map(|it| it.parse().unwrap()).into();
    let before = format!("{NARROWED}x.parents = 'a'");
    let after = format!("{NARROWED}x = {{ parents = 'c', set.qos = ['normal', 'gpu'] }}");
    assert_eq!(
        changes(&mut Accounts { qos, ..Accounts::default() }, &[&before, &after]),
        ["account x: Parent=c QOS=normal"]
    );
}

#[test]
fn a_relative_list_with_no_known_base_is_not_imported() {
    let mut slurm = Accounts::default();
    let limits = AssociationLimits {
        qos_added: ["high".parse().unwrap()].into(),
        ..AssociationLimits::default()
    };
    let chem = Association { limits, ..Association::default() };
    slurm.set(Holder::account("chem".parse().unwrap()), Some(chem));
    let crate::org::Imported { text, warnings } = from_slurm(&slurm);
    assert!(text.ends_with("[unit.chem]\n") && warnings[0].contains("QOS of chem"), "{text}");
}
