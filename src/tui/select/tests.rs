use serde_json::json;

use crate::tui::tests::Console;

/// Two racks of fast nodes and one of slow, of which every fourth has a fast disk.
fn recording() -> String {
    let line = |at: usize| {
        let metrics = json!({
            "flops": if at < 32 { 900 + at } else { 600 + at },
            "memory": 100,
            "io": if at.is_multiple_of(4) { 2_000 } else { 400 },
        });
        let labels =
            json!({"rack": format!("r{}", at / 16 + 1), "slot": (at % 16 + 1).to_string()});
        let (node, time) = (format!("cn{:02}", at + 1), "2026-01-05T03:00:00Z");
        json!({"node": node, "time": time, "labels": labels, "metrics": metrics}).to_string() + "\n"
    };
    (0..48).map(line).collect()
}

#[test]
fn clusters_show_on_the_map_and_follow_the_preference() {
    let mut console = Console::replay(&recording(), Default::default());
    console.keys("5 j j enter").shows("2 clusters").shows("not counted: idle");
    console.keys("p flops=3,io=2 enter n 1 0 enter").shows("4 clusters").snapshot("select");
    console.keys("e rack=r3 enter n 1 7 enter").shows("Only 16 can serve");
    console.keys("c 0 enter").shows("1 cluster ");
    console.keys("p flop=1 enter").shows("did you mean `flops`?");
    for size in [(1, 1), (20, 6), (60, 12)] {
        console.keys("p data enter").screen(size);
    }
}

#[test]
fn a_draw_is_made_again_when_one_of_its_nodes_is_lost() {
    let lost = json!({"node": "cn48", "time": "2026-01-05T03:01:00Z", "error": "timed out"});
    let mut console = Console::replay(&format!("{}{lost}\n", recording()), Default::default());
    console.keys(", 5 j j enter e rack=r3 enter n 1 6 enter").shows("-w cn[33-48]");
    console.keys(".").shows("Only 15 can serve");
}

#[test]
fn the_demo_has_figures_at_once_and_sensing_waits_for_a_confirmation() {
    let mut console = Console::demo(12);
    console.keys("5 j j enter b").shows(" -w cn");
    console.keys("s enter enter down enter").shows("measure performance").shows("70 ms");
}
