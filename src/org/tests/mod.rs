mod bounds;
mod edits;
mod handed_down;
mod slurm;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use proptest::prelude::*;
use rand::{RngExt, SeedableRng};

use super::*;

const TWO_PARENTS: &str = r#"[policy]
cpus = "sum"
[unit.college]
[unit.biology]
parents = ["college"]
set = { cpus = 4, max_jobs = 5 }
[unit.physics]
parents = ["college"]
set = { cpus = 8, max_jobs = 5 }
[unit.biophysics]
parents = ["biology", "physics"]
users = ["alice"]
"#;

fn read_with(text: &str, rules: &RuleFiles) -> Result<Arc<Organization>, OrgError> {
    Organization::read(&TextFile::new("org.toml", text), rules, &Control::default()).map(Arc::new)
}

#[track_caller]
fn read(text: &str) -> Arc<Organization> {
    read_with(text, &RuleFiles::built_in()).unwrap_or_else(|error| panic!("{error}"))
}

fn shown(org: &Organization, unit: &str, property: &str) -> String {
    let resolved = org.resolved(org.unit(unit).unwrap(), org.property(property).unwrap());
    resolved.map_or("none".to_owned(), |it| it.text())
}

fn findings(text: &str) -> Vec<String> {
    let org = read(text);
    org.findings().iter().map(|it| it.text(&org)).collect()
}

/// What a child of two parents with these values gets.
fn settled(policy: &str, a: &str, b: &str) -> String {
    let org = read(&format!(
        "policy.p = '{policy}'\n[unit]\na.set.p = {a}\nb = {{ set.p = {b}, priority = 2 }}\nc.parents = ['a', 'b']"
    ));
    shown(&org, "c", "p")
}

#[test]
fn each_policy_settles_its_kinds() {
    for (policy, a, b, expected) in [
        ("agree", "'90m'", "'1:30:00'", "1h30m"),
        ("agree", "['x', 'y']", "['y', 'x']", "[x, y]"),
        ("agree", "'long'", "'short'", "unsettled"),
        ("min", "'2-12'", "'3 days'", "2d12h"),
        ("min", "'unlimited'", "7", "7"),
        ("max", "'30:00'", "'120'", "2h"),
        ("max", "'1-02:03'", "12:00:00", "1d2h3m"),
        ("sum", "'512M'", "'1.5 GiB'", "2G"),
        ("sum", "'UNLIMITED'", "'1T'", "unlimited"),
        ("mean", "1", "2", "1.5"),
        ("first", "'x'", "'y'", "x"),
        ("priority", "'x'", "'y'", "y"),
        ("union", "['x', 1]", "['y', 'x']", "[x, 1, y]"),
        ("intersection", "['x', 'z']", "['y', 'x']", "[x]"),
        ("all", "true", "false", "false"),
        ("any", "true", "false", "true"),
    ] {
        assert_eq!(settled(policy, a, b), expected, "{policy} of {a} and {b}");
    }
}

#[test]
fn random_organizations_follow_the_definition() {
    const POLICIES: [&str; 4] = ["sum", "min", "first", "agree"];
    struct Made {
        parents: Vec<usize>,
        set: Option<i32>,
        local: Option<i32>,
        policy: Option<&'static str>,
    }
    // Every path is walked, and nothing is remembered.
    fn inherited(units: &[Made], unit: usize) -> Vec<usize> {
        let found = units[unit].parents.iter().flat_map(|&parent| {
            let above = inherited(units, parent);
            let Made { set, policy, .. } = units[parent];
            if set.is_some() || policy.is_some() && !above.is_empty() {
                vec![parent]
            } else {
                above
            }
        });
        indexmap::IndexSet::<_>::from_iter(found).into_iter().collect()
    }
    fn passed(units: &[Made], unit: usize, usual: &str) -> Option<i32> {
        units[unit].set.or_else(|| {
            let values = inherited(units, unit).into_iter().map(|it| passed(units, it, usual));
            let values: Vec<_> = values.collect::<Option<_>>()?;
            let first = *values.first()?;
            match units[unit].policy.unwrap_or(usual) {
                "sum" => Some(values.iter().sum()),
                "min" => values.into_iter().min(),
                "first" => Some(first),
                _ => values.iter().all(|&value| value == first).then_some(first),
            }
        })
    }
    for seed in 0..200 {
        let mut random = rand_pcg::Pcg32::seed_from_u64(seed);
        let (usual, mut units) = (POLICIES[seed as usize % 4], Vec::new());
        let mut text = format!("policy.p = '{usual}'\n");
        for unit in 0..12 {
            let made = Made {
                parents: (0..unit).rev().filter(|_| random.random_bool(0.3)).collect(),
                set: random.random_bool(0.3).then(|| random.random_range(1..4)),
                local: random.random_bool(0.1).then_some(50),
                policy: random.random_bool(0.2).then(|| POLICIES[random.random_range(0..4)]),
            };
            let parents: Vec<_> = made.parents.iter().map(usize::to_string).collect();
            writeln!(text, "[unit.{unit}]\nparents = {parents:?}").unwrap();
            text.extend(made.set.map(|value| format!("set.p = {value}\n")));
            text.extend(made.local.map(|value| format!("local.p = {value}\n")));
            text.extend(made.policy.map(|name| format!("policy.p = '{name}'\n")));
            units.push(made);
        }
        let org = read(&text);
        for (unit, made) in units.iter().enumerate() {
            let value = made.local.or(passed(&units, unit, usual));
            let states = made.local.or(made.set).is_some();
            let sources: Vec<_> =
                org.resolved(unit, 0).iter().flat_map(|it| it.sources()).collect();
            assert_eq!(
                sources,
                if states { vec![unit] } else { inherited(&units, unit) },
                "{unit}: {text}"
            );
            assert_eq!(
                org.value(unit, 0).and_then(Value::amount),
                value.map(f64::from),
                "{unit}: {text}"
            );
            let explained = org.explain(unit, 0).sources;
            assert!(
                explained
                    .iter()
                    .flat_map(|it| &it.paths)
                    .all(|path| path.last() == Some(&org.name(unit)))
            );
        }
    }
}

#[test]
fn a_deep_chain_of_diamonds_counts_its_root_once() {
    let mut text = "policy.cpus = 'sum'\n[unit]\nj0.set.cpus = 7\n".to_owned();
    for n in 1..=5000 {
        let above = n - 1;
        writeln!(
            text,
            "l{n}.parents = 'j{above}'\nr{n}.parents = 'j{above}'\nj{n}.parents = ['l{n}', 'r{n}']"
        )
        .unwrap();
    }
    let org = read(&text);
    let explanation = org.explain(org.unit("j5000").unwrap(), 0);
    assert_eq!(explanation.value, Some(&Value::number(7.0)));
    assert_eq!(
        (explanation.sources[0].path_count, explanation.sources[0].paths[0].len()),
        (u64::MAX, 10_001)
    );
    assert!(org.findings().is_empty());
    assert_eq!(AccountTree::new(org.clone(), Export::Hoist).unwrap().accounts.len(), 15_001);
    assert!(
        AccountTree::new(org, Export::Split)
            .err()
            .unwrap()
            .to_string()
            .contains("over 64 accounts")
    );
}

#[test]
fn mistakes_have_their_places() {
    for (text, expected) in [
        (
            "[unit.z]\nparents=['a']\n[unit.a]\nparents=['b']\n[unit.b]\nparents=['a']",
            &["a -> b -> a", "org.toml:4"][..],
        ),
        ("[unit.a]\nparents=['a']", &["a -> a"]),
        (
            "[unit.biology]\n[unit.b]\nparents=['biolgy']",
            &["org.toml:3:10", "did you mean `biology`"],
        ),
        ("[unit.a]\n[unit.a]", &["duplicate", "org.toml:2"]),
        ("[unit.a]\n[unit.b]\nparents=['a','a']", &["duplicate parent", "org.toml:3"]),
        ("[unit.a]\nset={'x.y'=1,x.y=2}", &["duplicate property"]),
        (
            "[unit.a]\nset.p=1\n[unit.b]\nset.p='2h'",
            &["a duration here, but a number at org.toml:2", "org.toml:4"],
        ),
        (
            "[unit.a]\nset.max_wall='1d'\n[unit.b]\nset.max_wall='2 dys'",
            &["mix of types", "org.toml:4"],
        ),
        ("policy.p='sum'\n[unit.a]\nset.p='x'", &["`sum` cannot settle", "org.toml:1"]),
        ("policy.p='unoin'", &["did you mean `union`"]),
        ("[unit.a]\nparent='b'", &["did you mean `parents`"]),
        ("[unit.a]\nset.p=nan", &["no usable number"]),
        ("version=2", &["newer Kilter"]),
    ] {
        let error = read_with(text, &RuleFiles::built_in()).err().expect(text).to_string();
        assert!(expected.iter().all(|words| error.contains(words)), "{error}");
    }
    let declared =
        read("type.room='text'\n[unit]\na.set.room='4G'\nb.set.room=12\nc.set.room='B1'");
    assert_eq!(shown(&declared, "b", "room"), "12");
}

#[test]
fn a_conflict_is_reported_once_and_spoils_nothing_else() {
    let text = TWO_PARENTS.replace("8, max_jobs = 5", "8, max_jobs = 9")
        + "[unit.lab]\nparents = ['biophysics']";
    let [finding] = &findings(&text)[..] else { panic!() };
    assert!(
        finding.contains("biology says 5 (org.toml:6) but physics says 9 (org.toml:9)"),
        "{finding}"
    );
    assert_eq!(
        [shown(&read(&text), "lab", "cpus"), shown(&read(&text), "lab", "max_jobs")],
        ["12", "unsettled"]
    );
}

#[test]
fn only_stated_values_are_promises() {
    assert_eq!(findings(TWO_PARENTS), [""; 0]);
    let with = |line: &str| findings(&format!("{TWO_PARENTS}{line}"));
    assert_eq!(with("set = { cpus = 12, max_jobs = 5, fairshare = 900 }"), [""; 0]);
    assert_eq!(
        with("set.cpus = 13"),
        ["biology, physics together have cpus = 12, but promised 13: biophysics 13"]
    );
    assert_eq!(
        with("set.max_jobs = 6"),
        ["physics has max_jobs = 5, but promised 6: biophysics 6"]
    );
    let overlapping = |last: u32| {
        let parents = "[unit]\na.local.cpus=4\nb.local.cpus=4\nc.local.cpus=4";
        let first = "x={parents=['a','b'],set.cpus=7}";
        findings(&format!("{parents}\n{first}\ny={{parents=['b','c'],set.cpus={last}}}"))
    };
    assert_eq!(overlapping(5), [""; 0]);
    assert_eq!(overlapping(6), ["a, b, c together have cpus = 12, but promised 13: x 7, y 6"]);
    let through = "[unit]\nu.local.disk='1T'\nm.parents='u'\na={parents='m',set.disk='600G'}\nb={parents='u',set.disk='0.5T'}";
    assert_eq!(findings(through), ["u has disk = 1T, but promised 1112G: a 600G, b 512G"]);
}

fn scripted(script: &str) -> String {
    let mut rules = RuleFiles::built_in();
    rules.insert("org/own.rhai", TextFile::new("own.rhai", script));
    let org = match read_with(&format!("{TWO_PARENTS}policy.cpus = 'own'"), &rules) {
        Ok(org) => org,
        Err(error) => return error.to_string(),
    };
    org.conflict(3, 0).unwrap_or_else(|| shown(&org, "biophysics", "cpus"))
}

#[test]
fn scripts_compute_and_can_do_nothing_else() {
    for (body, expected) in [
        ("sources[0].value * sources[1].stated.max_jobs + unit.name.len()", "30"),
        ("let n = 2.0; sources.map(|it| it.value / n).reduce(|sum, it| sum + it, 0.0)", "6"),
        ("let add = |a, b| a + b; add.curry(40).call(2)", "42"),
        ("let s = \"a-b\"; s.replace('-', \"..\"); s.replace(\"b\", \"cd\"); s.len()", "5"),
        ("let f = || 1; loop { f = f.curry(f, f) }", "over 256 MB"),
        ("let f = || 1; f.call(|| this.curry(this))", "own.rhai:1"),
        (
            "let s = \"\"; s.pad(999999, 'x'); let all = []; loop { let own = s + 1; all.push(|| own) }",
            "over 256 MB",
        ),
        ("let s = \"\"; s.pad(999999, 'x'); s.replace(\"x\", s); 1", "too large"),
        ("loop {}", "over 100000 operations"),
        ("settle(unit, sources)", "overflow"),
        ("let s = \"x\"; loop { s += s }", "too large"),
        ("sleep(1); 1", "may not sleep"),
        ("import \"x\" as x; 1", "own.rhai:1"),
        ("eval(\"1\")", "eval"),
        ("throw \"no\"", "no (own.rhai:1)"),
        ("\"many\"", "which is not a number"),
        ("0.0 / 0.0", "which is not a number"),
    ] {
        let outcome = scripted(&format!("fn settle(unit, sources) {{ {body} }}"));
        assert!(outcome.contains(expected), "{body}: {outcome}");
    }
    assert!(scripted("1").contains("needs a `fn settle"));
}

fn sheet(text: &str) -> Result<String, Diagnostic> {
    from_sheet(&TextFile::new("units.csv", text), &RuleFiles::built_in()).map(|(text, _)| text)
}

#[test]
fn a_sheet_reads_the_same_however_it_was_saved() {
    let clean = sheet("unit,parents,share,max_wall,room\na,,1.5,2d,4G\nb b,,,120,B1\nc,a;b b,,,\n")
        .unwrap();
    let saved = "Units, 2026\r\n\r\nUnit;Parents;Share;Max Wall;Room;\r\na;;1,5;2d;4G\r\n;;\r\nb b;;;120; B1\r\nc;a, b b\r\n";
    assert_eq!(sheet(saved).unwrap(), clean);
    let slurms = sheet("unit,parents,MaxJobs,QOS,walltime\na,,3,normal long,2h").unwrap();
    assert!(slurms.contains("none of these: walltime."), "{slurms}");
    assert_eq!(
        ["max_jobs", "qos"].map(|it| shown(&read(&slurms), "a", it)),
        ["3", "[normal, long]"]
    );
    assert_eq!(
        findings("unit.a.set.CPUs = 4"),
        ["CPUs will not reach Slurm; its limit is spelt cpus"]
    );
    assert!(sheet("unit,parents,account\na,,bio").unwrap().contains("none of these: account."));
    assert!(sheet("unit,parents,cpus\n#1 lab,,4\nMarine Biology").is_ok());
    let org = read(&clean);
    assert_eq!([shown(&org, "c", "share"), shown(&org, "b b", "max_wall")], ["1.5", "2h"]);
    for (text, expected) in [
        ("unit,parents,cpus\na,,\"1,200\"", "thousands or a fraction"),
        ("unit,parents,cpus\na,,1\nb,a,many", "units.csv:3"),
        ("unit,parents\r\na,\r\nb,x", "units.csv:3"),
        ("unit,parents,users,cpus\na,,u1,u2", "`u2` is no amount of cpus"),
        ("unit,parents,cpus\na,,400 cores\nb,,4", "units.csv:2:4"),
        ("unit,parents\na,\nExported 2026-01-05", "this row is no unit"),
        ("unit,parents\n# note,\na,", "this row is no unit"),
        ("unit,parents\na,\na,", "duplicate unit"),
        ("unit,parents,cpus\na,,1\nTotal,,1", "this row is no unit"),
        ("unit;parents;cpus\na;;1.200", "thousands or a fraction"),
        ("unit,parents,max_wall\na,,2:00", "hours or minutes"),
        ("unit,parents,note\na,,\"x\nb,a,y", "not closed"),
        ("unit,parents,users\na,,Ada Kim", "logins"),
        ("a,b", "headings"),
    ] {
        let error = sheet(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn what_slurm_would_refuse_and_a_policy_for_nothing_are_findings() {
    assert_eq!(
        findings("policy.cpu = 'sum'\nunit.a.set.max_jobs = 'lots'"),
        [
            "Slurm needs max_jobs to be a number, not text",
            "cpu has a policy, but no unit states it; is it misspelt?"
        ]
    );
}

proptest! {
    #[test]
    fn no_text_causes_a_panic(text in "(?s).{0,60}", value in "[0-9.,:dhmMGé -]{0,8}") {
        let rules = RuleFiles::built_in();
        let _ = read_with(&text, &rules);
        let _ = sheet(&format!("unit,parents,p\n{text}"));
        if let Ok(imported) = sheet(&format!("unit,parents,p\na,,\"{value}\"")) {
            read(&imported);
        }
        let org = read(&format!("unit.a.set.p = '{value}'"));
        prop_assert!(org.dot(&[0]).contains("p = "));
    }
}
