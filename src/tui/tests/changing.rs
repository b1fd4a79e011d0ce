//! Plans, confirmations and declarations.

use super::*;

#[test]
fn a_fix_is_previewed_confirmed_applied_and_undone() {
    let mut console = Console::demo(16);
    console.keys("2 / swappiness enter P").snapshot("plan").keys("A").snapshot("confirm");
    console.keys("2 enter").shows("that is not 1").keys("esc 2 r").shows("sysctl/vm.swappiness");
    console.keys("3 A 1 enter").snapshot("run").keys("L").snapshot("log");
    console.keys("2").hides("sysctl/vm.swappiness");
    console.keys("3 U").shows("Undo run").shows("applied by").keys("A 1 enter").shows("1 verified");
    console.keys("2").shows("sysctl/vm.swappiness");
}

#[test]
fn the_log_tells_the_run_under_the_cursor_and_a_resume_rereads_its_nodes() {
    let mut console = Console::demo(16);
    console.keys("2 / swappiness enter P A 1 enter R").shows("nothing is left to do");
    let first = crate::apply::index::list([console.app.cluster.state.clone()]).unwrap().remove(0);
    // An undo that the journal never heard of stands in for a reboot.
    let journal = std::fs::read(&first.path).unwrap();
    console.keys("U A 1 enter");
    std::fs::write(&first.path, journal).unwrap();
    console.keys("R").shows("Resume run").shows("no longer there");
    console.keys("A 1 enter").shows("1 verified");
    console.keys("1 D ctrl-u work enter A 1 enter L").hides("sysctl/vm.swappiness");
    console.keys("j").shows("resume by").shows("sysctl/vm.swappiness");
}

#[test]
fn an_answer_typed_ahead_reaches_its_question_and_confirms_nothing() {
    let mut console = Console::demo(16);
    console.keys("2 / swappiness enter P");
    for key in ["A", "1", "enter"] {
        console.app.press(keys::parse(key).unwrap());
    }
    console.settle();
    console.shows("Type the number").shows("> 1 ").keys("enter").shows("1 verified").keys("U");
    for key in ["A", "1", "enter", "esc"] {
        console.app.press(keys::parse(key).unwrap());
    }
    console.settle();
    console.hides("Type the number").shows("nothing has run");
}

#[test]
fn a_plan_that_would_be_refused_takes_its_question_away() {
    let mut console = Console::demo(16);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/plan-slurm-v1.json");
    crate::tui::plan::propose(&mut console.app, crate::plan::Plan::read(path.as_ref()).unwrap())
        .unwrap();
    console.keys("A").shows("the plan is for").hides("Type the number");
}

#[test]
fn a_large_drain_is_asked_about_twice() {
    let mut console = Console::demo(16);
    console.keys("r V D ctrl-u work enter A");
    let screen = console.screen(SIZES[0]);
    let nodes = regex::Regex::new(r"on (\d+) nodes").unwrap().captures(&screen).expect(&screen);
    console.keys(&format!("{} enter", &nodes[1])).shows("Type drain").keys("yes enter");
    console.shows("that is not drain").keys("ctrl-u drain enter").shows("verified");
}

#[test]
fn a_skipped_change_is_not_applied() {
    let mut console = Console::demo(16);
    console
        .keys("2 / swappiness enter P space")
        .shows("1 skipped, 1 lost at a reboot")
        .keys("j")
        .shows("lasts   lost at a reboot")
        .keys("A 1 enter 2")
        .shows("1 of 1: sysctl");
}

#[test]
fn read_only_says_why_nothing_can_be_applied() {
    let settings = Settings { read_only: true, ..Settings::default() };
    let mut console = Console::open(TempDir::new().unwrap(), Nodes::Demo(16), settings);
    console.shows("READ-ONLY").keys("2 P A").shows("read-only here").hides("Type the number");
}

#[test]
fn an_accepted_finding_is_hidden_and_its_reason_kept() {
    let mut console = replay();
    console
        .keys("2 i enter")
        .shows("give a reason")
        .keys("testing enter 30d enter")
        .hides("sysctl/vm.swappiness");
    assert!(
        std::fs::read_to_string(console.folder.path().join("intent.toml"))
            .unwrap()
            .contains("testing")
    );
    console.keys("a").shows("sysctl/vm.swappiness");
}

#[test]
fn intending_a_boot_value_intends_the_running_one() {
    let line = |node: usize| {
        let value = if node.is_multiple_of(2) { "10" } else { "60" };
        let facts = json!({"sysctl/vm.swappiness": value, "sysctl-boot/vm.swappiness": value});
        format!(
            "{}\n",
            json!({"node": format!("n{node}"), "time": "2026-01-05T03:00:00Z", "facts": facts})
        )
    };
    let mut console = Console::replay(&String::from_iter((1..=8).map(line)), Settings::default());
    console.keys("2 / boot enter I 60 enter").shows("now and at boot").keys("why enter enter esc");
    console.shows("2 findings").hides("split");
}
