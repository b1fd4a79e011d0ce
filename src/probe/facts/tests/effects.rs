//! What nodes really do, wherever and however they say it.

use super::*;
use crate::model::text::sha256;

const LIMITS: &str = "/etc/security/limits.conf";

#[test]
fn limits_are_those_that_pam_gives() {
    for (main, later, soft, hard) in [
        ("* - memlock 64", "* soft memlock 8\n* hard memlock 9", "8", "9"),
        ("* soft memlock 8\n* hard memlock 9", "* - memlock 64", "64", "64"),
        ("* - memlock 4096", "* HARD MemLock 64", "64", "64"),
        ("* soft memlock -1", "* hard memlock INFINITY#why", "unlimited", "unlimited"),
        ("* - memlock 064k", "* - memlock lots\n* both memlock 1", "64", "64"),
        ("* hard memlock 18014398509481984", "", "(absent)", "unlimited"),
    ] {
        let node = FakeNode::with(&[(LIMITS, main), ("/etc/security/limits.d/a.conf", later)]);
        check(&node, &[("limits/*/soft/memlock", soft), ("limits/*/hard/memlock", hard)]);
    }
    let node = FakeNode::with(&[(LIMITS, "@rt - nice -1\nada -\n* - memlok 1")]);
    let wanted = [
        ("limits/@rt/soft/nice", "-1"),
        ("limits/ada/any/all", "exempt"),
        ("limits/*/soft/memlok", "(absent)"),
    ];
    check(&node, &wanted);
}

#[test]
fn boot_sysctls_are_numbers_as_the_kernel_takes_them() {
    let text =
        "net.ipv4.tcp_fastopen = 0x403\na.b = 010 -0x1 7\na.c = 08\na.flow_limit_cpu_bitmap = 010";
    let wanted = [
        ("sysctl-boot/net.ipv4.tcp_fastopen", "1027"),
        ("sysctl-boot/a.b", "8 -1 7"),
        ("sysctl-boot/a.c", "08"),
        ("sysctl-boot/a.flow_limit_cpu_bitmap", "010"),
    ];
    check(&FakeNode::with(&[("/etc/sysctl.conf", text)]), &wanted);
}

#[test]
fn a_recording_of_lines_as_they_stood_compares_with_their_effect() {
    let pairs = |pairs: &[(&str, &str)]| pairs.iter().map(|&(a, b)| (a.into(), b.into())).collect();
    let (both, soft) = ("limits/*/-/memlock", "limits/*/soft/memlock");
    let mut old = Facts::new(pairs(&[(both, "-1"), (soft, "64"), ("sysctl-boot/a.b", "0x10")]));
    let new = spelling::facts(&old).unwrap();
    let wanted = [("limits/*/hard/memlock", "unlimited"), (soft, "64"), ("sysctl-boot/a.b", "16")];
    assert_eq!(new, Facts::new(pairs(&wanted)));
    assert_eq!(spelling::facts(&new), None);
    old.origins =
        pairs(&[(both, "/etc/security/limits.conf:10"), (soft, "/etc/security/limits.conf:9")]);
    assert_eq!(&**spelling::facts(&old).unwrap().value(soft).unwrap(), "unlimited");
}

#[test]
fn slurmd_is_found_by_its_cgroup_among_its_children() {
    let limit = |number| format!("Max open files            {number}   {number}   files\n");
    for cgroup in ["system.slice/slurmd.service", "systemd/system.slice/slurmd.service"] {
        let node = FakeNode::with(&[
            ("/run/slurmd.pid", "5\n"),
            (&format!("/sys/fs/cgroup/{cgroup}/cgroup.procs"), "7\n8\n9\n"),
            ("/proc/5/comm", "bash\n"),
            ("/proc/5/limits", &limit(1)),
            ("/proc/8/comm", "slurmstepd\n"),
            ("/proc/8/limits", &limit(2)),
            ("/proc/9/comm", "slurmd\n"),
            ("/proc/9/limits", &limit(3)),
        ]);
        check(&node, &[("slurmd/limits/open", "3 3")]);
    }
}

#[test]
fn configless_slurm_and_included_files_are_watched() {
    let main = "ClusterName=Big\nInclude nodes.%c\ninclude /site/gone # why\n#include no\n\
                include slurmdbd.conf\ninclude slurm.conf";
    let node = FakeNode::with(&[
        ("/run/slurm/conf/slurm.conf", main),
        ("/run/slurm/conf/nodes.big", "INCLUDE /site/racks/*"),
        ("/run/slurm/conf/no", ""),
        ("/run/slurm/conf/slurmdbd.conf", ""),
        ("/site/racks/1", "NodeName=a"),
    ]);
    let hash = BUILT_IN.masker.value("file/a", &sha256(b"NodeName=a")).into_owned();
    let wanted = [
        ("file/run/slurm/conf/slurm.conf", &*sha256(main.as_bytes())),
        ("file/site/racks/1", &hash),
        ("file/site/gone", "(absent)"),
        ("file/run/slurm/conf/no", "(absent)"),
        ("file/run/slurm/conf/slurmdbd.conf", "(absent)"),
        ("file/site/other", "(unknown)"),
    ];
    assert!(check(&node, &wanted).value("file/run/slurm/conf/nodes.big").is_some());
}

#[test]
fn sshd_may_print_either_case() {
    let node =
        FakeNode::default().program("sshd", 0, "PermitRootLogin no\nListenAddress a:22\nport 22\n");
    let wanted =
        [("sshd/permitrootlogin", "no"), ("sshd/port", "22"), ("sshd/listenaddress", "(absent)")];
    check(&node, &wanted);
}

#[test]
fn settings_are_judged_on_the_cpus_that_are_online() {
    let path = |name: &str| format!("/sys/devices/system/cpu/{name}");
    let policy = |cpu: u8| path(&format!("cpufreq/policy{cpu}/scaling_governor"));
    let node = FakeNode::with(&[
        (&path("online"), "0,2-3\n"),
        (&policy(0), "powersave"),
        (&path("cpu0/cpuidle/state1/disable"), "1"),
        (&path("cpu1/cpuidle/state1/disable"), "0"),
    ])
    .failing(&policy(1), Unread::Failed("Invalid argument".into()))
    .failing(&policy(2), Unread::Failed("Device or resource busy".into()));
    check(&node, &[("cpu/governor", "powersave"), ("cpu/idle/state1/disable", "1")]);
    check(&node.failing(&policy(3), Unread::Denied), &[("cpu/governor", "(unread: denied)")]);
}

#[test]
fn a_failing_nvidia_smi_is_a_fact_and_its_good_rows_stay() {
    let row = "0, H100, 550.90, 96.00, Enabled, [N/A], Enabled, Default, 700.00, 16\n";
    let smi = |status, stdout: &str| FakeNode::default().program("nvidia-smi", status, stdout);
    let is_faulty = |facts: &Facts| command::gpu_fault(facts).is_some();
    assert!(!is_faulty(&check(&smi(0, row), &[("gpu/status", "ok"), ("gpu/1/ecc", "(absent)")])));
    assert!(!is_faulty(&check(&FakeNode::default(), &[("gpu/status", "(absent)")])));
    for (status, stdout, said) in [
        (14, format!("{row}WARNING: infoROM"), "nvidia-smi exited 14: WARNING: infoROM"),
        (0, format!("Unable to reach GPU1\n{row}"), "nvidia-smi warns: Unable to reach GPU1"),
        (
            0,
            row.replace("16", "[GPU requires reset]"),
            "gpu/0/pcie_width reads [GPU requires reset]",
        ),
    ] {
        let wanted = [("gpu/status", said), ("gpu/0/ecc", "Enabled")];
        assert!(is_faulty(&check(&smi(status, &stdout), &wanted)));
    }
    let hung = FakeNode::default().answering("nvidia-smi", Answer::Unread(Unread::TimedOut));
    assert!(is_faulty(&check(&hung, &[("gpu/status", "nvidia-smi: timed out")])));
    for (vendor, status) in [("10DE", "nvidia-smi exited 9: no driver"), ("1002", "(absent)")] {
        let (mut driverless, card) =
            (smi(9, "no driver"), format!("pci:v0000{vendor}d1bc03sc02i00"));
        driverless.files.insert("/sys/bus/pci/devices/a/modalias".into(), Ok(card));
        check(&driverless, &[("hw/gpus", "1"), ("gpu/status", status)]);
    }
}

#[test]
fn adapters_show_their_speed_and_link_layer() {
    let node = FakeNode::with(&[
        ("/sys/class/infiniband/mlx5_0/device/current_link_speed", "16.0 GT/s PCIe\n"),
        ("/sys/class/infiniband/mlx5_0/ports/1/link_layer", "Ethernet\n"),
        ("/sys/class/nvme/nvme0/device/current_link_speed", "8 GT/s\n"),
        ("/sys/class/net/eno1/device/current_link_speed", "2.5 GT/s PCIe\n"),
    ]);
    let wanted = [
        ("pcie/mlx5_0/speed", "16 GT/s"),
        ("pcie/nvme0/speed", "8 GT/s"),
        ("pcie/eno1/speed", "2.5 GT/s"),
        ("ib/mlx5_0/1/link_layer", "Ethernet"),
    ];
    check(&node, &wanted);
}
