//! Each kind of fault, at one look.

use super::*;
use crate::model::request::Unread;

const GPUS: &str =
    "0, 3, 0, Not Active, Not Active, Not Active\n1, 0, 0, Not Active, Not Active, Not Active\n";
const ROWS: &str = "00000000:9B:00.0, 0, No, No\n";
const HEADING: &str = "GPU 0: NVIDIA H100 (UUID: GPU-1)\n";

fn with_gpus(node: &mut Machine) -> &mut Machine {
    node.prints("--query-gpu", GPUS).prints("--query-remapped-rows", ROWS);
    node.prints(
        "nvlink -e",
        &format!("{HEADING}\t Link 0: Replay Errors: 0\n\t Link 0: CRC Errors: 0\n"),
    );
    node.prints("nvlink -s", &format!("{HEADING}\t Link 0: 26.562 GB/s\n\t Link 1: 26.562 GB/s\n"))
}

/// What is found on n1 of a room with GPUs, slurmd and a shared mount, once this is done to it.
fn found(plant: impl Fn(&mut Machine)) -> String {
    let mut room = Room::new(5);
    for node in &mut room.nodes {
        with_gpus(node).put("/run/slurmd.pid", 7).put("/proc/7/comm", "slurmd\n");
        node.put(MOUNTS, format!("{DISKS}3 1 0:9 / /home rw - nfs4 nas:/home rw\n"))
            .prints("exec timeout", "");
        node.prints("date", &room.now.as_second().to_string());
    }
    plant(&mut room.nodes[1]);
    room.found().join("; ").replace("n1 ", "")
}

#[test]
fn counters_that_differ_on_every_healthy_node_raise_nothing() {
    assert_eq!(found(|_| {}), "");
    let report = Room::new(10).look();
    assert!(report.faults.is_empty() && report.unread.is_empty(), "{report:?}");
}

#[test]
fn each_counter_is_weighed_by_its_size_and_its_kind() {
    let (eth, aer) = ("/sys/class/net/eno1", "/sys/bus/pci/devices/0000:3b:00.0/aer_dev");
    for (path, text, wanted) in [
        (UNCORRECTABLE.to_owned(), "1", "critical memory-uncorrectable"),
        (CORRECTED.to_owned(), "18234", "warning memory-corrected"),
        (CORRECTED.to_owned(), "400", "note memory-corrected"),
        (port("symbol_error"), "65535", "warning infiniband-errors"),
        (port("symbol_error"), "12", "note infiniband-errors"),
        (port("symbol_error"), "N/A (no PMA)", ""),
        (port("port_rcv_errors"), "4000", "warning infiniband-errors"),
        (port("link_downed"), "37", "warning infiniband-link"),
        (port("link_error_recovery"), "255", "warning infiniband-link"),
        (format!("{eth}/statistics/rx_crc_errors"), "90000", "warning ethernet-errors"),
        (format!("{eth}/carrier_changes"), "80", "warning ethernet-link"),
        (format!("{eth}/carrier_down_count"), "2", ""),
        ("/sys/class/net/veth1/carrier_down_count".to_owned(), "900", ""),
        (
            format!("{aer}_correctable"),
            "RxErr 9000\nTOTAL_ERR_COR 9000\n",
            "warning pcie-corrected",
        ),
        (format!("{aer}_fatal"), "DLP 1\nTOTAL_ERR_FATAL 1\n", "critical pcie-fatal"),
    ] {
        assert_eq!(found(|node| _ = node.put(&path, text)), wanted, "{path} {text}");
    }
}

#[test]
fn an_old_count_on_a_node_without_peers_proposes_no_drain() {
    let mut room = Room::new(1);
    room.nodes[0].put(CORRECTED, 600);
    assert!(room.look().faults.iter().all(|it| !it.drain));
}

#[test]
fn a_module_is_named_with_its_peers_and_what_to_do() {
    let mut room = Room::new(5);
    let module = "/sys/devices/system/edac/mc/mc0/dimm3";
    room.nodes[1].put(CORRECTED, 18_240).put(&format!("{module}/dimm_label"), "CPU1_DIMM_B2");
    for (at, node) in room.nodes.iter_mut().enumerate() {
        node.put(&format!("{module}/dimm_ce_count"), if at == 1 { 18_234 } else { at });
    }
    let [fault] = &room.look().faults[..] else { panic!() };
    assert_eq!(fault.summary, "18,234 errors corrected in memory on mc0 (CPU1_DIMM_B2)");
    assert_eq!(fault.peers, "0 to 4 errors on 4 like nodes, with a median of 2");
    assert_eq!(
        (&*fault.trend, fault.drain, fault.keys.len()),
        ("unknown at a first look", true, 2)
    );
    assert!(fault.because.iter().any(|it| it.text == "It is far beyond like nodes"), "{fault:?}");
}

#[test]
fn the_log_tells_a_bad_gpu_from_a_bad_program_and_a_node_from_a_job() {
    let xid = |code| format!("NVRM: Xid (PCI:0000:9b:00): {code}, pid=20, name=python, some words");
    let own_limit = "Memory cgroup out of memory: Killed process 12 (a.out)";
    let killed = "Out of memory: Killed process 12 (a.out)";
    let corrected = "mce: [Hardware Error]: Machine check events logged";
    for (ago, lines, wanted) in [
        (60, vec![&*xid(13); 40], "note gpu-program"),
        (200_000, vec![&*xid(31), &xid(43)], ""),
        (200_000, vec![&*xid(119)], "critical gpu-fatal"),
        (
            60,
            vec![&*xid(79), &xid(45), "NVRM: GPU 0000:9b:00.0: GPU has fallen off the bus."],
            "critical gpu-fatal",
        ),
        (60, vec![&*xid(94)], "note gpu-xid"),
        (60, vec![own_limit], ""),
        (60, vec![killed], "warning out-of-memory"),
        (20_000, vec![killed], "note out-of-memory"),
        (60, vec![corrected], "note machine-check"),
        (60, vec![corrected; 3], "warning machine-check"),
        (
            60,
            vec!["mce: Uncorrected hardware memory error in user-access at 3c0a1000"],
            "critical machine-check-uncorrected",
        ),
        (60, vec!["INFO: task cp:812 blocked for more than 120 seconds."], "warning hung-tasks"),
    ] {
        assert_eq!(found(|node| _ = node.logs(ago, &lines)), wanted, "{}", lines[0]);
    }
}

#[test]
fn programs_show_what_is_wrong_with_gpus_storage_and_the_node() {
    let second_gpu = |row: &str| format!("0, 0, 0, Not Active, Not Active, Not Active\n1, {row}\n");
    let disks = |scratch: &str| format!("100 60 60 50 40 /\n{scratch} /scratch\n");
    for (words, stdout, wanted) in [
        (
            "--query-gpu",
            second_gpu("0, 2, Not Active, Not Active, Not Active"),
            "critical gpu-ecc-uncorrectable",
        ),
        (
            "--query-gpu",
            second_gpu("5000, 0, Not Active, Not Active, Not Active"),
            "warning gpu-ecc-corrected",
        ),
        (
            "--query-gpu",
            second_gpu("[N/A], [N/A], Active, Active, Not Active"),
            "warning gpu-slowdown",
        ),
        ("--query-gpu", second_gpu("[GPU requires reset], 0, No, No, No"), "warning gpu-driver"),
        (
            "remapped",
            ROWS.replace("0, No, No", "1, Yes, No"),
            "warning gpu-remap-pending; note gpu-remapped",
        ),
        ("remapped", ROWS.replace("No, No", "No, Yes"), "critical gpu-remap-failed"),
        ("nvlink -e", format!("{HEADING}\t Link 3: CRC Errors: 65535\n"), "warning nvlink-errors"),
        (
            "nvlink -s",
            format!("{HEADING}\t Link 0: 26.562 GB/s\n\t Link 1: <inactive>\n"),
            "warning nvlink-down",
        ),
        ("%b %f", disks("100 6 1 50 40"), "warning filesystem-full"),
        ("%b %f", disks("100 60 60 5000 3"), "warning filesystem-inodes"),
        ("%b %f", disks("100 60 60 0 0"), ""),
        (
            "systemctl",
            "● kdump.service loaded failed failed Crash recovery\n".into(),
            "warning unit",
        ),
        ("systemctl", "munge.service loaded failed failed MUNGE\n".into(), "warning vital-unit"),
        ("systemctl", "user@1000.service loaded failed failed User Manager\n".into(), ""),
        ("date", "1799117000".into(), "warning clock"),
        (
            "chronyc",
            "System time     : 2.500000000 seconds slow of NTP time\n".into(),
            "warning clock-ntp",
        ),
    ] {
        assert_eq!(found(|node| _ = node.prints(words, &stdout)), wanted, "{stdout}");
    }
    assert_eq!(found(|node| _ = node.put("/proc/7/comm", "bash\n")), "warning slurmd");
    assert_eq!(
        found(|node| _ = node.fails("systemctl", 1, "System has not been booted with systemd")),
        ""
    );
    let stale =
        "0 fails stat: cannot read file system information for '/home': Stale file handle\n";
    assert_eq!(
        found(|node| _ = node.fails("exec timeout", 1, "").prints("ask()", stale)),
        "warning shared-mount"
    );
}

#[test]
fn read_only_is_a_fault_unless_it_was_meant() {
    let mounted = |own: &str, filesystem: &str| {
        DISKS.replace("rw - ext4 /dev/sda2 rw", &format!("{own} - ext4 /dev/sda2 {filesystem}"))
    };
    assert_eq!(
        found(|node| _ = node.put(MOUNTS, mounted("rw", "ro"))),
        "warning filesystem-failed"
    );
    assert_eq!(
        found(|node| _ = node.put(MOUNTS, mounted("rw", "rw,emergency_ro"))),
        "warning filesystem-failed"
    );
    assert_eq!(
        found(|node| _ = node.put(MOUNTS, mounted("ro", "ro"))),
        "warning filesystem-read-only"
    );
    let overlay = format!("{DISKS}3 1 0:9 / /opt rw - overlay image ro,lowerdir=/a:/b\n");
    assert_eq!(found(|node| _ = node.put(MOUNTS, &overlay)), "");
    let mut room = Room::new(4);
    for node in &mut room.nodes {
        node.put(MOUNTS, mounted("ro", "rw"))
            .prints("%b %f", "100 60 60 50 40 /\n100 0 0 50 0 /scratch\n");
    }
    assert_eq!(room.found(), [""; 0]);
}

#[test]
fn a_fan_is_slow_only_beside_its_peers_and_its_neighbours() {
    assert_eq!(found(|node| node.fans[1] = 0), "warning fan");
    assert_eq!(found(|node| node.fans[1] = 2_500), "warning fan");
    assert_eq!(found(|node| node.fans = vec![0; 3]), "warning fan");
    assert_eq!(found(|node| node.fans = vec![2_500, 2_600, 0]), "");
    let of_another_model =
        found(|node| node.put("/sys/class/dmi/id/product_name", "R750").fans[1] = 0);
    assert!(!of_another_model.contains("fan"), "{of_another_model}");
}

#[test]
fn a_driver_that_hangs_is_asked_once_and_a_node_without_gpus_needs_none() {
    let mut room = Room::new(3);
    room.nodes[0].programs.push(("nvidia-smi", Answer::Unread(Unread::TimedOut)));
    for (node, device) in
        room.nodes[1..].iter_mut().zip(["v000010DEd2330bc03sc02", "v00008086d0001bc06sc00"])
    {
        node.fails(
            "nvidia-smi",
            9,
            "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",
        );
        node.put("/sys/bus/pci/devices/0000:9b:00.0/modalias", format!("pci:{device}"));
    }
    let report = room.look();
    assert_eq!(
        Vec::from_iter(report.faults.iter().map(line)),
        ["n0 warning gpu-driver", "n1 warning gpu-driver"]
    );
    assert!(report.unread.iter().all(|it| &*it.node != "n2"), "{:?}", report.unread);
    assert_eq!(room.nodes[0].ran.iter().filter(|it| it.contains("nvidia-smi")).count(), 1);
}

#[test]
fn a_fault_that_the_whole_fleet_shares_is_found_and_has_one_cause() {
    let everywhere = |plant: &dyn Fn(&mut Machine)| {
        let mut room = Room::new(6);
        room.nodes.iter_mut().for_each(plant);
        let report = room.look();
        let [cause] = &report.by_cause()[..] else { panic!("{report:?}") };
        assert_eq!(cause.len(), 6);
        cause[0].severity.name()
    };
    assert_eq!(everywhere(&|node| _ = node.put(UNCORRECTABLE, 3)), "critical");
    assert_eq!(everywhere(&|node| _ = node.put(CORRECTED, 18_234)), "warning");
    assert_eq!(everywhere(&|node| _ = node.put(&port("symbol_error"), 65_535)), "warning");
    assert_eq!(
        everywhere(&|node| _ = node.prints("%b %f", "100 1 1 50 40 /\n100 60 60 50 40 /scratch\n")),
        "warning"
    );
    assert_eq!(
        everywhere(&|node| _ = node.prints("systemctl", "kdump.service loaded failed failed")),
        "note"
    );
}
