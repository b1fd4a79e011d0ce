use crate::tui::tests::{Console, night};

#[test]
fn a_night_is_one_list_with_the_worst_first() {
    let mut console = Console::replay(&night(), Default::default());
    console.keys("6").snapshot("problems");
    console.keys("enter").shows("n17").shows("first seen").keys("esc n").shows("problems > node");
}

#[test]
fn one_key_leads_from_a_problem_to_its_plan() {
    let mut console = Console::demo(48);
    console.keys("6 / drift enter G p").shows("nothing has run");
    console.keys("6 esc / do wn enter p").shows("Drain").shows("does not answer");
}

#[test]
fn a_mark_is_kept_and_reaches_the_handover() {
    let mut console = Console::demo(48);
    console.keys("6 s parts enter enter").shows("[silenced]").shows(": parts");
    let handover = console.app.watch.handover(jiff::Timestamp::UNIX_EPOCH).unwrap();
    assert!(handover.contains("silenced by") && handover.contains(": parts"), "{handover}");
}
