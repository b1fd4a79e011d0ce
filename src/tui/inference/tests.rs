use super::super::tests::Console;

const FINDING: &str = "sysctl/vm.swappiness is 60";

/// Of twelve like nodes, n05 differs in one key.
fn drifted() -> Console {
    let line = |number: usize| {
        let facts =
            serde_json::json!({"sysctl/vm.swappiness": if number == 5 { "60" } else { "10" }});
        let line = serde_json::json!({"node": format!("n{number:02}"), "time": "2026-01-05T03:00:00Z", "facts": facts});
        format!("{line}\n")
    };
    Console::replay(&(1..=12).map(line).collect::<String>(), Default::default())
}

impl Console {
    fn on_rule(&mut self, formula: &str) -> &mut Self {
        let rules = &self.app.inference.bench.as_ref().unwrap().draft.rules;
        self.app.inference.rules.at = rules.iter().position(|it| it.formula == formula).unwrap();
        self
    }

    fn problem_ids(&self) -> Vec<String> {
        let problems = self.app.watch.problems().borrow().clone();
        problems.iter().filter(|it| it.is_open()).map(|it| it.id.to_string()).collect()
    }

    fn findings(&self) -> usize {
        self.app.situation.drift.as_ref().unwrap().findings.len()
    }
}

#[test]
fn a_trial_changes_nothing_until_it_is_kept() {
    let mut console = drifted();
    let (problems, saved) =
        (console.problem_ids(), console.folder.path().join("rules/config/model.mln"));
    console.keys("M").shows("1 finding").shows(FINDING);
    console.keys("n G n").shows("In(n, g, k) ^ Faulty(n, k)");
    console.keys("= much enter").shows("write a number").keys("esc = -20 enter");
    console
        .shows("0 come, 1 goes")
        .shows("TRIAL of 1 changed")
        .keys("m")
        .shows("a trial is under way");
    assert!(!problems.is_empty() && console.problem_ids() == problems);
    assert!(console.findings() == 1 && !saved.exists());
    console.keys("D").shows("1 finding").hides("TRIAL");

    console
        .keys("= -20 enter K")
        .shows("1 changed rule")
        .keys("no enter")
        .shows("nothing was changed");
    console.keys("esc K yes enter").shows("0 findings").hides("TRIAL");
    assert_eq!(console.findings(), 0);
    assert!(
        std::fs::read_to_string(saved).unwrap().contains("\n-20.0 In(n, g, k) ^ Faulty(n, k)\n")
    );
    console
        .keys("space")
        .shows("1 comes")
        .keys("K yes enter")
        .shows("off")
        .keys("space")
        .shows("1 goes");
}

#[test]
fn a_model_that_changed_meanwhile_is_not_overwritten() {
    let mut console = drifted();
    let saved = console.folder.path().join("rules/config/model.mln");
    console.keys("M g space");
    std::fs::create_dir_all(saved.parent().unwrap()).unwrap();
    std::fs::write(&saved, "Drifted(node, key)\n").unwrap();
    console.keys("K yes enter").shows("nothing was saved");
    assert_eq!(std::fs::read_to_string(saved).unwrap(), "Drifted(node, key)\n");
}

#[test]
fn a_fact_is_supposed_and_withdrawn() {
    let mut console = drifted();
    console.keys("M right enter").shows("Reads(n05, \"sysctl/vm.swappiness\", 60)");
    console.keys("esc s Accepted enter").shows("Supposing Accepted(n05").shows("1 goes");
    console.keys("K").shows("never kept").keys("s down enter").shows("1 finding");
    console.keys("s enter Acepted(n05,x) enter").shows("did you mean `Accepted`?");
    console.keys("esc s enter Accepted(n05,x) enter").shows("No case is about Accepted(n05, x)");
    // Hard rules that clash are shown, and end nothing.
    console.keys("D s enter Drifted(n06,\"sysctl/vm.swappiness\") enter");
    console.keys("s enter !Faulty(n06,\"sysctl/vm.swappiness\") enter").shows("the model fails");
    console.keys("w").shows("mend it").keys("D").shows(FINDING);
}

#[test]
fn heat_and_health_are_tried_in_the_same_way() {
    let mut console = Console::demo(40);
    console
        .keys("M m triage enter")
        .shows("heat/triage.mln")
        .on_rule("Suspect(n) ^ Cause(n, Sensor)");
    console.keys("= 40 enter").shows("comes").shows("goes").shows("sensor");
    console.keys("D m fitness enter").shows("gets no jobs").on_rule("Candidate(n) ^ Fit(n)");
    console.keys("= 40 enter").shows("0 come").shows("0 stay");
    console
        .keys("D m readings enter")
        .shows("health/readings.mln")
        .on_rule("Suspect(n, k) ^ Sick(n, k)");
    console.keys("= -40 enter").shows("goes");
}

#[test]
fn verdicts_are_learned_as_a_trial() {
    let mut console = Console::demo(16);
    console.keys("M L").shows("no verdicts");
    console.keys("2 i ours enter enter M L").shows("accepted)").shows("refitted");
}
