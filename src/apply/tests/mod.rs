//! Runs on nodes that live in memory.

mod reboots;
mod rig;

use std::num::NonZeroUsize;

use super::*;
use crate::model::TextFile;
use crate::plan::{Plan, SetValue, Step, StepAction, Target};
use StepStatus::*;
use rig::{Fault, Files, Rig, name};

const SWAPPINESS: &str = "/proc/sys/vm/swappiness";
const CONF: &str = "/etc/sysctl.conf";
const JOURNAL: &str = include_str!("../../../tests/fixtures/journal-v1.jsonl");

fn mixed_plan() -> Plan {
    Plan::parse(&TextFile::new("plan", include_str!("../../../tests/fixtures/plan-v1.json")))
        .unwrap()
}

fn files(value: &str, conf: &str, motd: &str) -> Files {
    let all =
        [(1, SWAPPINESS, value), (2, SWAPPINESS, value), (1, CONF, conf), (2, "/etc/motd", motd)];
    all.into_iter().map(|(node, path, text)| ((node, path.into()), text.into())).collect()
}

fn old() -> Files {
    files("60", "# site\nvm.swappiness = 60\n", "Welcome\nto borealis\n")
}

fn new() -> Files {
    files("10", "# site\nvm.swappiness = 10\nvm.zone_reclaim_mode = 0\n", "Welcome\nto aurora\n")
}

fn all(plan: Plan) -> Preview {
    Preview::apply(plan, &|_| true)
}

/// One running value to set on each of `size` nodes.
fn fleet(size: usize) -> (Rig, Plan) {
    let mut plan = mixed_plan();
    let first = plan.steps[0].clone();
    let step =
        |n: usize| Step { id: n.to_string(), target: Target::Node(name(n)), ..first.clone() };
    plan.steps = (1..=size).map(step).collect();
    plan.addresses = (1..=size).map(|n| (name(n), String::new())).collect();
    (Rig::new((1..=size).map(|n| ((n, SWAPPINESS.into()), "60".into())).collect()), plan)
}

fn statuses(progress: &RunProgress) -> Vec<StepStatus> {
    progress.targets.iter().map(|target| target.status).collect()
}

fn put(rig: &Rig, node: usize, path: &str, text: &str) {
    rig.world().files.insert((node, path.into()), text.into());
}

fn get(rig: &Rig, node: usize, path: &str) -> String {
    rig.world().files[&(node, path.into())].clone()
}

#[tokio::test]
async fn a_fault_at_any_request_can_be_resumed_or_undone() {
    let faults = [false, true].map(|acted| [Fault::Lost { acted }, Fault::Killed { acted }]);
    for fault in faults.into_iter().flatten().chain([Fault::Stop]) {
        // Two locks, two unlocks, and for five steps a look, a write and a look.
        for (at, resume) in (1..=19).flat_map(|at| [(at, true), (at, false)]) {
            let rig = Rig::new(old());
            rig.world().fault = Some((at, fault));
            rig.try_run(&all(mixed_plan())).await;
            assert!(rig.world().requests >= at);
            if resume {
                assert!(rig.resume().await.is_well(), "{fault:?} at {at}");
                assert_eq!(rig.world().files, new());
                assert_eq!(rig.world().writes.len(), 5);
                assert!(rig.world().locked.is_empty(), "{fault:?} at {at}");
                // The undo meets the same fault.
                let next = rig.world().requests + at;
                rig.world().fault = Some((next, fault));
                rig.try_run(&Preview::undo(rig.recorded(), &|_| true)).await;
                assert!(rig.resume().await.is_well(), "{fault:?} at {at} of the undo");
            } else {
                assert!(rig.undo().await.is_well(), "{fault:?} at {at}");
            }
            assert_eq!(rig.world().files, old(), "{fault:?} at {at}");
            assert!(rig.world().locked.is_empty(), "{fault:?} at {at}");
        }
    }
}

#[tokio::test]
async fn a_connection_lost_in_a_write_is_unknown_until_the_node_is_read() {
    let (rig, plan) = fleet(2);
    rig.world().fault = Some((3, Fault::Lost { acted: true }));
    assert_eq!(statuses(&rig.run(all(plan)).await), [Unknown, Untouched]);
    rig.world().down = Some(1);
    assert_eq!(statuses(&rig.resume().await), [Unknown, Untouched]);
    rig.world().down = None;
    assert_eq!(statuses(&rig.resume().await), [Verified, Verified]);
    assert_eq!(rig.world().writes, [1, 2]);
}

#[tokio::test]
async fn a_stale_canary_is_followed_by_another_and_a_failure_ends_the_waves() {
    let (rig, plan) = fleet(9);
    put(&rig, 1, SWAPPINESS, "33");
    rig.world().down = Some(6);
    let mut preview = all(plan);
    preview.set_wave_size(NonZeroUsize::new(2).unwrap());
    let result = rig.run(preview).await;
    let waves: Vec<_> = result.targets.iter().map_while(|target| target.wave).collect();
    assert_eq!(waves, [0, 0, 1, 1, 2, 2]);
    assert_eq!(result.tally(), "4 verified, 1 failed, 1 skipped, 3 untouched");
    assert_eq!(result.stopped.as_deref(), Some("after a failure on node0006"));

    let result = rig.run(Preview::resume(rig.recorded(), &|node| *node != name(6))).await;
    assert_eq!(
        (result.tally().as_str(), get(&rig, 1, SWAPPINESS)),
        ("7 verified, 1 skipped", "33".into())
    );
}

#[test]
fn each_kind_of_change_has_its_own_canary() {
    let WaveOrder { canaries, waves } = all(mixed_plan()).waves();
    assert_eq!((canaries.len(), waves.len()), (2, 0));
    let WaveOrder { canaries, waves } = all(fleet(90).1).waves();
    assert_eq!((canaries.len(), waves.len(), waves[0].len()), (1, 10, 9));
}

#[tokio::test]
async fn undo_leaves_what_others_did_and_passes_a_node_that_is_down() {
    let (rig, plan) = fleet(4);
    put(&rig, 4, SWAPPINESS, "10");
    assert_eq!(statuses(&rig.run(all(plan)).await), [Verified, Verified, Verified, Skipped]);
    rig.world().down = Some(1);
    put(&rig, 2, SWAPPINESS, "33");
    assert_eq!(statuses(&rig.undo().await), [Failed, Skipped, Verified]);
    assert_eq!(rig.world().files.values().collect::<Vec<_>>(), ["10", "33", "60", "10"]);
}

#[tokio::test]
async fn a_value_that_the_kernel_clamps_is_a_failure_and_can_be_undone() {
    let (rig, plan) = fleet(2);
    rig.world().clamp = Some((1, "16"));
    let result = rig.run(all(plan)).await;
    assert_eq!(statuses(&result), [Failed, Untouched]);
    assert!(result.targets[0].detail.ends_with("(it reads 16)"));
    assert!(rig.undo().await.is_well());
    assert_eq!(get(&rig, 1, SWAPPINESS), "60");
}

#[tokio::test]
async fn an_undo_of_one_node_does_not_end_the_run() {
    let (rig, plan) = fleet(2);
    rig.world().clamp = Some((1, "16"));
    rig.run(all(plan)).await;
    rig.run(Preview::undo(rig.recorded(), &|node| *node == name(1))).await;
    assert!(rig.resume().await.is_well());
    assert_eq!(rig.world().files.values().collect::<Vec<_>>(), ["60", "10"]);
    assert!(rig.undo().await.is_well());
    assert_eq!(Preview::resume(rig.recorded(), &|_| true).summary(), "nothing to change");
}

#[tokio::test]
async fn a_risky_step_waits_for_an_idle_node() {
    let (rig, mut plan) = fleet(3);
    plan.steps.iter_mut().for_each(|step| step.needs_idle = true);
    put(&rig, 1, "/proc/loadavg", "0.98 1.00 1.00 2/300 99");
    put(&rig, 2, "/proc/loadavg", "0.03 8.00 9.00 1/300 99");
    assert_eq!(statuses(&rig.run(all(plan)).await), [Skipped, Verified, Skipped]);
    put(&rig, 1, "/proc/loadavg", "0.10 1.00 1.00 1/300 99");
    assert_eq!(statuses(&rig.resume().await), [Verified, Verified, Skipped]);
}

#[tokio::test]
async fn a_skipped_change_holds_back_its_followers_but_not_its_file() {
    let rig = Rig::new(old());
    let mut preview = all(mixed_plan());
    preview.skip(0, true);
    assert!(preview.to_string().contains("1 step must follow a skipped one"));
    let result = rig.run(preview).await;
    assert_eq!(statuses(&result), [Partial, Verified]);
    assert!(!result.can_go_on());
    assert_eq!(*result.targets[0].changed, ["sysctl-boot/vm.zone_reclaim_mode"]);
    assert!(result.targets[0].detail.ends_with("; changed: sysctl-boot/vm.zone_reclaim_mode"));
    rig.resume().await;
    let conf = "# site\nvm.swappiness = 60\nvm.zone_reclaim_mode = 0\n";
    assert_eq!(rig.world().files, files("60", conf, "Welcome\nto aurora\n"));
}

#[tokio::test]
async fn steps_wait_across_nodes_and_are_undone_in_reverse() {
    let (rig, mut plan) = fleet(3);
    plan.steps.reverse();
    plan.steps[1].after = vec!["3".into()];
    plan.steps[2].after = vec!["2".into()];
    rig.run(all(plan)).await;
    rig.undo().await;
    assert_eq!(rig.world().writes, [3, 2, 1, 1, 2, 3]);
}

#[tokio::test]
async fn the_latest_write_that_was_not_undone_is_in_effect() {
    let (rig, plan) = fleet(3);
    let in_effect = || {
        let written = index::in_effect(rig.state.path(), index::Holding::Settings, &[]).unwrap();
        Vec::from_iter(written.into_iter().map(|it| format!("{} {}", it.node, it.value.unwrap())))
    };
    rig.run(all(plan.clone())).await;
    let (first, mut second) = (rig.recorded(), plan);
    let action = StepAction::SetValue(SetValue {
        path: SWAPPINESS.into(),
        from: "10".into(),
        to: "5".into(),
    });
    second.steps.iter_mut().for_each(|step| step.action = action.clone());
    rig.run(Preview::apply(second, &|node| *node != name(3))).await;
    assert_eq!(in_effect(), ["node0001 5", "node0002 5", "node0003 10"]);
    rig.run(Preview::undo(rig.recorded(), &|node| *node == name(2))).await;
    // The first run is now the one last worked on, but its other writes are no newer for that.
    rig.run(Preview::undo(first, &|node| *node == name(3))).await;
    assert_eq!(in_effect(), ["node0001 5", "node0002 10"]);
    for kept in rig.state.path().join("runs/index-2").read_dir().unwrap() {
        std::fs::write(kept.unwrap().path(), "{\"torn").unwrap();
    }
    assert_eq!(in_effect(), ["node0001 5", "node0002 10"]);
}

#[tokio::test]
async fn a_preview_is_good_for_one_use() {
    let (rig, plan) = fleet(1);
    let preview = all(plan);
    rig.run(preview.clone()).await;
    let again = rig.try_run(&preview).await;
    assert!(matches!(again, Some(Err(journal::JournalError::Outdated(_)))));
}

#[test]
fn a_preview_folds_nodes_and_files_and_shows_values_as_text() {
    let mut plan = mixed_plan();
    for cpu in 0..3 {
        let path = format!("/sys/devices/system/cpu/cpufreq/policy{cpu}/scaling_governor");
        let action =
            StepAction::SetValue(SetValue { path, from: "a\x1b[2J".into(), to: "$(b)\nc".into() });
        let (id, subject) = (format!("g{cpu}"), "cpu/governor".into());
        plan.steps.push(Step { id, subject, action, needs_idle: true, ..plan.steps[0].clone() });
    }
    insta::assert_snapshot!(all(plan).to_string());
}

fn read(journal: &[u8]) -> Result<Run, journal::JournalError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, journal).unwrap();
    journal::read(file.path())
}

#[tokio::test]
async fn a_version_1_journal_with_a_torn_end_is_resumed() {
    let rig = Rig::new(old());
    put(&rig, 1, SWAPPINESS, "10");
    let path = journal::path(rig.state.path(), "1b2c3d4e");
    std::fs::create_dir(path.parent().unwrap()).unwrap();
    std::fs::write(path, format!("{JOURNAL}{{\"time\":\"20")).unwrap();
    assert_eq!(statuses(&rig.resume().await), [Verified]);
    assert_eq!(rig.world().files, old());
    let run = rig.recorded();
    assert_eq!([0, 1, 2].map(|at| run.ending(at)), ["stopped", "interrupted", "finished"]);
}

#[test]
fn a_newer_or_damaged_journal_is_refused() {
    for (from, to, words) in [
        ("\"version\":1", "\"version\":2", "newer Kilter"),
        ("\"step\":\"4\"", "\"step\":\"9\"", "damaged at line 7"),
        ("/etc/motd\",\"from", "/etc/fstab\",\"from", "never writes"),
        ("1b2c3d4e", "../../x", "not the name of a run"),
    ] {
        let error = read(JOURNAL.replacen(from, to, 1).as_bytes()).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

proptest::proptest! {
    #[test]
    fn no_journal_causes_a_panic(at in 0..JOURNAL.len(), cut in 0..200usize, noise: Vec<u8>) {
        let (head, tail) = JOURNAL.as_bytes().split_at(at);
        let noise = &noise[..noise.len() % 4];
        if let Ok(run) = read(&[head, noise, tail.get(cut..).unwrap_or_default()].concat()) {
            proptest::prop_assert!(!run.story(&|_| true, true).is_empty());
        }
    }
}
