use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::model::NodeName;

fn names(list: &str) -> Vec<NodeName> {
    list.split_whitespace().map(|name| name.parse().unwrap()).collect()
}

#[test]
fn expands_as_clustershell_does() {
    for case in include_str!("../../../tests/cases/nodesets.tsv").lines().skip(1) {
        let (expression, expected) = case.split_once('\t').unwrap();
        let expected = (expected != "ERROR").then(|| names(expected));
        assert_eq!(expand(expression).ok(), expected, "{expression}");
    }
}

#[test]
fn the_first_number_of_a_range_sets_the_least_width() {
    assert_eq!(expand("cn[098-1001/451]").unwrap(), names("cn098 cn549 cn1000"));
    let all = expand("cn[01-120]").unwrap();
    assert_eq!([0, 98, 99, 119].map(|at| &*all[at]), ["cn01", "cn99", "cn100", "cn120"]);
    // ClusterShell refuses the short form, so Kilter does not write it.
    assert_eq!(fold(&all), "cn[01-99,100-120]");
}

#[test]
fn errors_name_their_column_and_cause() {
    for (expression, column, words) in [
        ("a,n[1,5-1]", 7, "write 1-5"),
        ("n[001-3]", 3, "write 001-003 or 1-3"),
        ("n[1-3", 2, "never closed"),
        ("n[1-3];true", 7, "';' cannot be part"),
        ("n1 $(reboot)", 4, "'$' cannot be part"),
        ("n1,,n2", 4, "nothing stands before"),
        ("n1!", 3, "nothing stands after"),
        ("n1,-oProxyCommand", 4, "do not begin with -"),
        ("[::1]", 2, "IPv6 address without brackets"),
        ("n[1-999999999999]", 1, "at most 200000"),
        ("a[1-9999]b[1-9999]c[1-9999]d[1-9999]e[1-9999]f[1-9999]", 1, "at most 200000"),
        ("n[1-99999999999999999999]", 3, "18 digits"),
    ] {
        let shown = expand(expression).unwrap_err().to_string();
        assert!(shown.contains(&format!(":1:{column}\n")) && shown.contains(words), "{shown}");
    }
}

#[test]
fn folds_short() {
    for (list, folded, for_slurm) in [
        ("", "", ""),
        ("n3 login n1 n2 login n1", "login,n[1-3]", "login,n[1-3]"),
        ("c9 c09 c10 c010 c99 c100", "c[9,09-10,99,010,100]", "c[9,09-10,99,010,100]"),
        ("n9 n10 n11", "n[9-11]", "n[9-11]"),
        ("r1n1 r1n2 r2n1 r2n2 r3n1", "r[1-2]n[1-2],r3n1", "r1n[1-2],r2n[1-2],r3n1"),
        ("n1-ib n2-ib", "n[1-2]-ib", "n1-ib,n2-ib"),
        ("root@fd00::1 root@fd00::2", "root@fd00::[1-2]", "root@fd00::[1-2]"),
    ] {
        assert_eq!(fold(&names(list)), folded);
        assert_eq!(fold_last_axis(&names(list)), for_slurm);
    }
}

#[test]
fn a_large_cluster_folds_to_its_shape() {
    let all = expand("r[001-100]c[1-4]n[01-25]").unwrap();
    assert_eq!((all.len(), &*fold(&all)), (10_000, "r[001-100]c[1-4]n[01-25]"));
}

fn in_order(list: &[String]) -> Vec<NodeName> {
    let set: BTreeSet<NodeName> = list.iter().map(|name| name.parse().unwrap()).collect();
    set.into_iter().collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::with_cases(128)
    })]

    #[test]
    fn expanding_undoes_folding(
        list in vec("(r[0-2]|u@)?n?[019]{1,3}(-ib[01]?|9{17})?|login", 0..80),
    ) {
        let set = in_order(&list);
        prop_assert_eq!(&expand(&fold(&set)).unwrap(), &set);
        prop_assert_eq!(&expand(&fold_last_axis(&set)).unwrap(), &set);
    }

    #[test]
    fn another_implementation_reads_our_folds(list in vec("r[1-3]n[01][0-9]", 1..60)) {
        let set = in_order(&list);
        let theirs: ::nodeset::NodeSet = fold(&set).parse().unwrap();
        prop_assert_eq!(in_order(&theirs.iter().collect::<Vec<_>>()), set);
    }

    #[test]
    fn any_text_gives_names_or_a_message(text in "(?s)[n01\\[\\],!&^/@* é-]{0,14}|.{0,20}") {
        match expand(&text) {
            Ok(set) => prop_assert_eq!(expand(&fold(&set)).unwrap(), set),
            Err(error) => prop_assert!(error.to_string().contains("node set:")),
        }
    }
}
