//! `kilter diff`.

use super::*;

#[test]
fn two_nodes_differ_only_in_what_both_read_and_could_matter() {
    let site = Site::alike(3).set([2], SWAPPINESS, "60").set([2], "module/lustre", "");
    let site = site.set([1], "sysctl/kernel.hostname", "a").set([1], "gpu/0/ecc", "on");
    let site = site.set([1], "hw/memory_kb", "263000000").set([2], "hw/memory_kb", "263000012");
    let site = site.edit([2], |_, line| line["unread"] = json!({"gpu/": "timed out"}));
    let expected = "\
KEY                   cn001     cn002
module/lustre         (absent)  (empty)
sysctl/vm.swappiness  10        60

2 differences; 2 keys the same
Not read, so not compared: gpu/0/ecc
";
    assert_eq!(site.run("diff cn001 cn002").exits(1).out, expected);
    site.run("diff cn001 cn002 --key 'hw/*'").exits(0);
    site.run("diff cn001 cn002 --key gpu/0/ecc").exits(1);
    let ran = site.run("diff cn002 cn003 --key gpu/0/ecc").exits(1);
    assert!(ran.out.ends_with("Not read, so not compared: gpu/\n"), "{ran:?}");
    site.down([3]).run("diff cn001 cn003").refuses(&["cn003 is unreachable: timed out"]);
}

#[test]
fn a_node_is_compared_with_its_past() {
    let site =
        Site::alike(1).then("2026-03-09T12:00:00Z", &Site::alike(1).set([1], SWAPPINESS, "60"));
    for since in ["3d", "2026-03-03", NOON] {
        let diff = site.run(&format!("diff cn001 --since {since} --json")).exits(1).json();
        assert_eq!(diff["differences"], json!([{"key": SWAPPINESS, "a": "10", "b": "60"}]));
    }
    site.run("diff cn001 --since 30d").refuses(&["history knows nothing of cn001"]);
}

#[test]
fn a_mistyped_key_is_pointed_out() {
    let ran =
        crate::support::Home::new().kilter("diff cn01 cn02 --demo=12 --key sysctl/vm.swapiness");
    assert!(ran.exits(0).err.contains("did you mean `sysctl/vm.swappiness`?"));
}
