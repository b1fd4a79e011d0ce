//! Changes under way, and what was not judged.

use serde_json::{Value, json};

use crate::cluster::settings::Settings;
use crate::tui::tests::Console;

/// Sixteen like nodes yesterday, which `today` edits by their number.
fn overnight(today: impl Fn(usize, &mut Value)) -> Console {
    let lines = [4, 5].into_iter().flat_map(|day| (1..=16).map(move |node| (day, node)));
    let lines = lines.map(|(day, node)| {
        let facts = json!({"hw/product": "X1", "hw/gpus": "4", "sysctl/vm.swappiness": "10",
            "firmware/bios": "1.13.2", "file/etc/modprobe.d/lustre.conf": "aa"});
        let time = format!("2026-01-0{day}T03:00:00Z");
        let mut line = json!({"node": format!("n{node:02}"), "time": time, "facts": facts});
        if day == 5 {
            today(node, &mut line);
        }
        format!("{line}\n")
    });
    Console::replay(&String::from_iter(lines), Settings::default())
}

fn changed(nodes: &[usize], key: &str, value: &str) -> Console {
    overnight(|node, line| {
        if nodes.contains(&node) {
            line["facts"][key] = value.into();
        }
    })
}

#[test]
fn a_change_under_way_waits_for_a_side_to_be_chosen() {
    let mut console = changed(&[3, 4], "sysctl/vm.swappiness", "0");
    console.keys("2").shows("(under way)").shows("2 nodes moved to 0 lately").shows("choose");
    console.keys("P").shows("chooses a side");
    console.keys("p").shows("to which value?").shows("changed last").keys("enter");
    console.shows("n[03-04]").keys("2 p down enter").shows("n[01-02,05-16]");
}

#[test]
fn a_side_of_a_split_is_chosen_for_the_nodes_in_sight() {
    let mut console = changed(&[1, 2, 3, 4, 5, 6, 7], "sysctl/vm.swappiness", "0");
    console.keys("2 / n[06-09] enter p down enter").shows("n[08-09]").hides("n[08-16]");
}

#[test]
fn a_whole_file_is_planned_only_on_its_own_row() {
    let mut console = changed(&[8], "file/etc/modprobe.d/lustre.conf", "bb");
    console.keys("2").shows("if asked").keys("P").shows("p on the finding replaces");
    console.keys("p").shows("Cannot copy the file");
}

#[test]
fn a_report_for_a_vendor_says_what_is_known_of_the_change() {
    let mut console = changed(&[8], "firmware/bios", "1.9.0");
    let path = console.folder.path().join("vendor.txt");
    console.keys(&format!("2 w ctrl-u {} enter", path.display()));
    let text = std::fs::read_to_string(path).unwrap();
    assert!(text.contains("1.9.0 (changed last)"), "{text}");
    assert!(text.contains("between 2026-01-04 03:00 and 2026-01-05 03:00 UTC"), "{text}");
}

#[test]
fn what_was_not_judged_is_named_and_no_all_clear() {
    let mut console = overnight(|node, line| match node {
        1..=7 => line["unread"] = json!({ format!("site/part{node}/"): "timed out" }),
        16 => line["facts"]["hw/product"] = "X2".into(),
        _ => {}
    });
    console.keys("2").shows("No drift among 15 nodes; 1 not judged").hides("Nothing to look at");
    console.shows("Too few peers: n16").keys("n").shows("site/part7/ on n07").keys("esc");
    console.keys(": accept-few enter head enter enter").shows("No drift among 16 nodes");
}

#[test]
fn sizes_are_accepted_node_by_node() {
    let mut console = changed(&[15, 16], "hw/gpus", "8");
    console.keys("2").shows("4 | 8").keys("i bought enter enter").hides("4 | 8");
    let text = std::fs::read_to_string(console.folder.path().join("intent.toml")).unwrap();
    assert!(text.contains("value = \"8\"\nnodes = \"n[15-16]\""), "{text}");
}

#[test]
fn a_missing_gpu_is_one_row_until_it_is_unfolded_and_is_accepted_whole() {
    let mut console = overnight(|node, line| match node {
        8 => line["facts"]["hw/gpus"] = "3".into(),
        _ => ["gpu/3/name", "gpu/3/ecc"].iter().for_each(|key| line["facts"][key] = "x".into()),
    });
    console.keys("2").shows("1 of 1: GPU 3").shows("missing").keys("I").shows("u shows each");
    console.keys("u").shows("1 of 3: ").keys("u i lent enter enter").shows("No drift among 16");
}

#[test]
fn differences_between_families_are_a_note_and_a_list() {
    let mut console = overnight(|node, line| {
        if node > 12 {
            line["facts"]["hw/product"] = "X2".into();
            line["facts"]["sysctl/vm.swappiness"] = "60".into();
        }
    });
    console.keys("2").shows("No drift among 16").shows("1 difference between families");
    console.keys("F").shows("n[13-16], beside n[01-12]").shows("is 60, not 10");
}
