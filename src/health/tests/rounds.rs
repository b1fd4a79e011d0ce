//! What only several rounds can show.

use super::*;
use crate::model::request::Unread;

const KEY: &str = "memory/mc0/corrected";

#[test]
fn a_counter_survives_a_reset_a_wrap_and_a_reboot() {
    let mut room = Room::new(1);
    let step = |room: &mut Room, value: u64| {
        room.nodes[0].put(CORRECTED, value);
        room.later(1).look();
        room.nodes[0].total(KEY)
    };
    assert_eq!([10, 15, 2].map(|value| step(&mut room, value)), [10.0, 15.0, 17.0]);
    room.reboot();
    assert_eq!(step(&mut room, 5), 22.0);
    let before = step(&mut room, 4_294_967_290);
    assert_eq!(step(&mut room, 4) - before, 10.0);
}

#[test]
fn a_count_is_a_fault_while_it_rises_and_a_note_once_it_rests() {
    let mut room = Room::new(4);
    room.look();
    room.nodes[1].put(CORRECTED, 400);
    let report = room.later(10).look();
    assert_eq!(line(&report.faults[0]), "n1 warning memory-corrected");
    assert_eq!(report.faults[0].trend, "up by 383 errors in the last 10m, most recently 0s ago");
    assert_eq!(room.later(120).found(), ["n1 note memory-corrected"]);
}

#[test]
fn a_link_that_flaps_is_found_though_its_counter_is_cleared_in_between() {
    let mut room = Room::new(4);
    for value in [0, 1, 0] {
        room.nodes[2].put(&port("link_downed"), value);
        assert_eq!(room.later(5).found(), [""; 0]);
    }
    room.nodes[2].put(&port("link_downed"), 1);
    let report = room.later(5).look();
    assert_eq!(report.faults[0].summary, "InfiniBand mlx5_0 port 1 has lost its link 2 times");
    assert!(report.faults[0].drain);
}

#[test]
fn a_high_count_that_all_share_becomes_a_note_once_it_is_seen_to_rest() {
    let mut room = Room::new(4);
    room.nodes.iter_mut().for_each(|node| _ = node.put(CORRECTED, 18_234));
    assert_eq!(room.found()[0], "n0 warning memory-corrected");
    assert_eq!(room.later(61).found()[0], "n0 note memory-corrected");
}

#[test]
fn what_a_reboot_cleared_stays_as_a_note_for_a_day() {
    let mut room = Room::new(4);
    room.look();
    room.nodes[1].put(UNCORRECTABLE, 3).logs(-60, &["NVRM: Xid (PCI:0000:9b:00): 79, gone"]);
    assert_eq!(
        room.later(2).found(),
        ["n1 critical gpu-fatal", "n1 critical memory-uncorrectable"]
    );
    room.later(10).reboot();
    room.nodes[1].put(UNCORRECTABLE, 0).logs(0, &[]);
    let report = room.look();
    assert_eq!(
        Vec::from_iter(report.faults.iter().map(line)),
        ["n1 note gpu-fatal", "n1 note memory-uncorrectable"]
    );
    assert_eq!(
        report.faults[1].summary,
        "3 errors in memory on mc0 could not be corrected, before the last reboot"
    );
    assert_eq!(room.later(1_500).found(), [""; 0]);
}

#[test]
fn the_log_is_read_from_where_it_was_left() {
    let mut room = Room::new(1);
    let line = |second: i64| format!("<3>[{second}.000000] Out of memory: Killed process 1 (a)\n");
    let mut look = |end: &str, whole: &str| {
        room.nodes[0].prints("dmesg", whole).prints("-s 4096", end);
        room.later(1).look();
        let asked = room.nodes[0].ran.iter().filter(|it| it.starts_with("dmesg")).count();
        (room.nodes[0].total("oom/kills"), asked)
    };
    let [a, b, c, d, e] = [10, 20, 30, 40, 50].map(line);
    assert_eq!(look("", &format!("{a}{b}")), (2.0, 1));
    assert_eq!(look(&b, ""), (2.0, 1));
    assert_eq!(look(&format!("{b}{c}"), ""), (3.0, 1));
    // More was logged than the end holds; then the ring turned over.
    assert_eq!(look(&e, &format!("{b}{c}{d}{e}")), (5.0, 2));
    assert_eq!(look(&line(70), &(line(60) + &*line(70))), (7.0, 3));
}

#[test]
fn a_fault_does_not_end_by_going_unseen() {
    let mut room = Room::new(4);
    room.nodes[1].put(UNCORRECTABLE, 3).logs(60, &["NVRM: Xid (PCI:0000:9b:00): 79, gone"]);
    let seen = room.found();
    room.nodes[1].disk.files.insert(UNCORRECTABLE.to_owned(), Err(Unread::Denied));
    room.nodes[1].fails("dmesg", 1, "dmesg: read kernel buffer failed: Operation not permitted");
    let report = room.later(1).look();
    assert_eq!(Vec::from_iter(report.faults.iter().map(line)), seen);
    assert!(report.faults.iter().all(|it| it.trend.contains("can no longer be read")));
    assert_eq!(
        Vec::from_iter(report.unread.iter().map(|it| &*it.name)),
        ["memory/mc0/uncorrectable", "the kernel's log"]
    );
}

#[test]
fn slow_probes_take_turns_and_what_they_showed_stands_in_between() {
    let mut room = Room::new(1);
    room.nodes[0].prints("systemctl", "munge.service loaded failed failed MUNGE\n");
    room.look();
    let mut ran = Vec::new();
    for round in 1..=5 {
        let report = room.later(1).look_with(&SHIPPED, Extent::Turn(round));
        assert!(report.faults.iter().any(|it| &*it.check == "vital-unit"));
        ran.append(&mut room.nodes[0].ran);
    }
    let runs = |program| ran.iter().filter(|it| it.starts_with(program)).count();
    assert_eq!(["dmesg", "stat", "systemctl", "nvidia-smi", "sh"].map(runs), [5, 5, 1, 1, 1]);
}

#[test]
fn a_mount_that_hangs_gets_no_second_process_and_explains_those_that_wait() {
    let mut room = Room::new(1);
    let waiting = |pid: u32, flags: u32, ticks: u32| {
        format!("{pid} (a b) D 1 1 1 0 -1 {flags} 0 0 0 0 {ticks} 0 0 0 20 0 1 0 99 0\n")
    };
    let processes = |ticks| waiting(7, 0, 5) + &*waiting(8, 0, ticks) + &*waiting(9, 0x20_0040, 0);
    room.nodes[0].prints("grep", &processes(1));
    assert!(room.look().faults.iter().all(|it| &*it.check != "stuck-processes"));
    room.nodes[0].prints("grep", &processes(2));
    let report = room.later(5).look();
    assert_eq!(
        report.faults[0].summary,
        "stuck in the kernel for over two minutes: 1 process (a b, pid 7)"
    );

    room.nodes[0].put(MOUNTS, format!("{DISKS}3 1 0:9 / /home rw - nfs4 nas:/home rw\n"));
    room.nodes[0].fails("exec timeout", 137, "").prints("ask()", "0 hangs 4242\n");
    assert_eq!(room.later(1).found()[0], "n0 warning shared-mount");
    let found = room.later(2).found();
    assert!(
        found[0] == "n0 critical shared-mount" && !found.concat().contains("stuck"),
        "{found:?}"
    );
    let asked: Vec<_> = room.nodes[0].ran.iter().filter(|it| it.contains("timeout")).collect();
    assert!(asked.len() == 1 && asked[0].ends_with("sh 4242 /home"), "{asked:?}");
}

#[test]
fn a_fan_that_stops_everywhere_is_found_by_its_own_past() {
    let mut room = Room::new(4);
    room.look();
    room.nodes.iter_mut().for_each(|node| node.fans[0] = 0);
    assert_eq!(room.later(1).found().len(), 4);
    assert_eq!(room.later(20_000).found().len(), 4);
}
