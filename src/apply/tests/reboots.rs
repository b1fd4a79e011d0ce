//! A status tells what is on the node now.

use super::*;

/// Gives a node a new boot, in which it has this value.
fn boot(rig: &Rig, node: usize, id: &str, value: &str) {
    put(rig, node, "/proc/sys/kernel/random/boot_id", id);
    put(rig, node, SWAPPINESS, value);
}

/// After the run, node 1 reboots to the old value and node 2 to another, which a person gives node 3.
async fn after_reboots() -> Rig {
    let (rig, plan) = fleet(4);
    (1..=4).for_each(|node| boot(&rig, node, "a", "60"));
    assert!(rig.run(all(plan)).await.is_well());
    boot(&rig, 1, "b", "60");
    boot(&rig, 2, "b", "33");
    boot(&rig, 3, "a", "33");
    rig
}

fn values(rig: &Rig) -> [String; 4] {
    [1, 2, 3, 4].map(|node| get(rig, node, SWAPPINESS))
}

#[tokio::test]
async fn a_resume_writes_again_what_a_reboot_took() {
    let rig = after_reboots().await;
    let result = rig.resume().await;
    assert_eq!(statuses(&result), [Verified, Verified, Skipped, Verified]);
    assert_eq!(values(&rig), ["10", "10", "33", "10"]);
    assert_eq!(rig.world().writes[4..], [1, 2]);
}

#[tokio::test]
async fn an_undo_finds_it_done_and_advises_no_resume_that_cannot_work() {
    let rig = after_reboots().await;
    let result = rig.undo().await;
    assert_eq!(statuses(&result), [Verified, Verified, Skipped, Verified]);
    assert_eq!(values(&rig), ["60", "33", "33", "60"]);
    assert!(result.targets[1].detail.contains("reboot") && !result.can_go_on());
}

#[tokio::test]
async fn a_node_that_went_down_in_a_write_is_known_by_its_boot_too() {
    for resume in [true, false] {
        let (rig, plan) = fleet(1);
        boot(&rig, 1, "a", "60");
        rig.world().fault = Some((3, Fault::Lost { acted: true }));
        assert_eq!(rig.run(all(plan)).await.locked, [name(1)]);
        boot(&rig, 1, "b", "33");
        assert!(if resume { rig.resume().await } else { rig.undo().await }.is_well());
        assert_eq!(get(&rig, 1, SWAPPINESS), if resume { "10" } else { "33" });
    }
}

#[tokio::test]
async fn a_node_without_a_disk_gets_its_files_again() {
    let rig = Rig::new(old());
    rig.run(all(mixed_plan())).await;
    rig.world().files = old();
    assert!(rig.resume().await.is_well());
    assert_eq!(rig.world().files, new());
}

#[tokio::test]
async fn a_node_that_cannot_be_read_again_is_unknown_and_holds_up_no_other() {
    let (rig, plan) = fleet(3);
    rig.world().down = Some(2);
    rig.run(all(plan)).await;
    rig.world().down = Some(1);
    let result = rig.resume().await;
    assert_eq!(statuses(&result), [Unknown, Verified, Verified]);
    assert!(result.can_go_on());
}
