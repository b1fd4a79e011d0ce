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
    // The nodes of a wave work at once.
    assert!(matches!(rig.world().writes[4..], [1, 2] | [2, 1]));
}

#[tokio::test]
async fn a_resume_writes_over_no_value_that_its_preview_did_not_show() {
    let rig = after_reboots().await;
    let preview = rig.preview_resume(rig.recorded()).await;
    assert!(preview.to_string().contains("is now 33 on node[0002-0003]"), "{preview}");
    put(&rig, 2, SWAPPINESS, "44");
    rig.run(preview).await;
    assert_eq!(values(&rig), ["10", "44", "33", "10"]);
}

#[tokio::test]
async fn a_resume_leaves_what_a_later_run_has_set_for_the_boot() {
    let rig = Rig::new(old());
    boot(&rig, 1, "a", "60");
    let (mut first, mut second) = (mixed_plan(), mixed_plan());
    first.steps.truncate(1);
    rig.run(all(first)).await;
    let first = rig.recorded();
    second.steps = vec![Step { after: Vec::new(), ..second.steps.remove(1) }];
    if let StepAction::EditLine(edit) = &mut second.steps[0].action {
        edit.to = "vm.swappiness = 30".into();
    }
    assert!(rig.run(all(second)).await.is_well());
    boot(&rig, 1, "b", "30");
    let result = rig.run(rig.preview_resume(first).await).await;
    assert_eq!((statuses(&result), get(&rig, 1, SWAPPINESS)), (vec![Skipped], "30".into()));
    assert!(!result.can_go_on());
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
