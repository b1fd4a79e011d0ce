//! Changing the file.

use super::*;

pub fn edited(text: &str, unit: Option<&str>, edit: Edit) -> Result<OrgChange, OrgError> {
    OrgChange::new(read(text), unit, &[edit], &RuleFiles::built_in(), &Control::default())
}

pub fn state(property: &str, value: &str) -> Edit {
    Edit::State { property: property.into(), value: value.into(), local: None }
}

#[test]
fn edits_touch_only_their_own_words() {
    let text = "# top\r\n[unit.a] # first\r\nset = { cpus = 4, qos = ['x'] } # why\r\n\r\n\
                [unit.b.local]\r\n# paid\r\nfunding.a = 1 # yearly\r\n";
    let policy = Edit::Policy { property: "cpus".into(), policy: Some("max".into()) };
    for (unit, edit, old, new) in [
        ("a", state("cpus", "6"), "cpus = 4", "cpus = 6"),
        ("a", state("qos", "x, y"), "['x']", r#"["x", "y"]"#),
        ("a", state("max_wall", "12:00:00"), "['x']", r#"['x'], max_wall = "12:00:00""#),
        ("a", Edit::Unset { property: "qos".into() }, ", qos = ['x']", ""),
        ("a", policy, "# why", "# why\r\npolicy = { cpus = \"max\" }"),
        ("a", Edit::parents("b"), "# why", "# why\r\nparents = [\"b\"]"),
        ("b", state("funding.a", "2"), "a = 1", "a = 2"),
        ("c", Edit::Add, "# yearly", "# yearly\r\n\r\n[unit.c]"),
    ] {
        assert_eq!(edited(text, Some(unit), edit).unwrap().after.file.text, text.replace(old, new));
    }
}

#[test]
fn a_change_lists_every_descendant_and_refuses_a_cycle() {
    let change = edited(TWO_PARENTS, Some("biology"), state("max_jobs", "6")).unwrap();
    let effects = change.effects.iter().map(|it| (&*it.unit, it.to.as_deref().unwrap()));
    assert_eq!(effects.collect::<Vec<_>>(), [("biology", "6"), ("biophysics", "unsettled")]);
    assert_eq!(change.new_findings.len(), 1);
    let cycle = edited(TWO_PARENTS, Some("college"), Edit::parents("biophysics"));
    assert!(cycle.err().unwrap().to_string().contains("a cycle of parents"));
}

#[test]
fn comments_stay_with_their_names_and_outlive_their_keys() {
    let list = "[unit.a]\nusers = [ # all\n  # staff\n  \"alice\", # head\n  \"bob\" # left\n]\n";
    let after = |text, edit| edited(text, Some("a"), edit).unwrap().after.file.text.clone();
    let start = "[unit.a]\nusers = [ # all\n  # staff\n";
    assert_eq!(
        after(list, Edit::users("alice,carol")),
        format!("{start}  \"alice\", # head\n  \"carol\",\n]\n")
    );
    assert_eq!(
        after(list, Edit::users("bob,alice")),
        format!("{start}  \"bob\", # left\n  \"alice\", # head\n]\n")
    );
    let unset = Edit::Unset { property: "cpus".into() };
    assert_eq!(
        after("[unit.a.set]\n# Hardware\ncpus = 1\ngpus = 2\n", unset),
        "[unit.a.set]\n# Hardware\ngpus = 2\n"
    );
}
