use serde_json::json;

use crate::tui::tests::Console;

/// Six home nodes on two switches and two outside. A minute later, n1 is lost.
fn recording() -> String {
    let lines = (1..=8).map(|at: usize| {
        let mut labels = json!({"switch": format!("s{}", at.div_ceil(3))});
        if at > 6 {
            labels["pool"] = "partner".into();
        }
        json!({"node": format!("n{at}"), "time": "2026-01-05T03:00:00Z", "labels": labels})
    });
    let lost = json!({"node": "n1", "time": "2026-01-05T03:01:00Z", "error": "timed out"});
    lines.chain([lost]).map(|line| format!("{line}\n")).collect()
}

#[test]
fn requests_are_repaired_widened_and_left_waiting_with_a_reason() {
    let mut console = Console::replay(&recording(), Default::default());
    console.keys(", 5 G enter").shows("Press n to open");
    console.keys("n mpi enter 2,same:switch enter").shows("n[1-2]");
    console.keys("1 .").shows("standing request has changed").keys("5 G enter").shows("n[2-3]");
    console.keys("n sweep enter 2 enter a 2 enter").shows("outside   n7");
    console.keys("n late enter 2 enter").shows("1 lost").snapshot("requests");
    console.keys("k d").hides("waiting");
    console.screen((10, 5));
    console.keys("p alice enter").shows("reservation kilter-mpi");
}
