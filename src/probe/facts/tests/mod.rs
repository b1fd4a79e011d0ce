use std::sync::LazyLock;

use proptest::prelude::*;

mod effects;

use super::fake::{FakeNode, rules};
use super::*;
use crate::model::Fact;
use crate::model::request::{Answer, Unread};

static BUILT_IN: LazyLock<Probes> = LazyLock::new(|| Probes::load(&rules(&[])).unwrap());

/// Each key has that value, or is "(absent)", "(unknown)" or "(unread: why)".
#[track_caller]
fn check(node: &FakeNode, wanted: &[(&str, &str)]) -> Facts {
    let facts = node.facts(&BUILT_IN);
    for &(key, value) in wanted {
        let got = match facts.get(key) {
            Fact::Value(value) => value.to_string(),
            Fact::Absent => "(absent)".to_owned(),
            Fact::Unknown => "(unknown)".to_owned(),
            Fact::Unread(why) => format!("(unread: {why})"),
        };
        assert_eq!(got, value, "{key}");
    }
    facts
}

fn origin<'a>(facts: &'a Facts, key: &str) -> &'a str {
    &facts.origins.iter().find(|(own, _)| &**own == key).unwrap().1
}

#[test]
fn what_a_pattern_could_not_list_is_unread_and_not_absent() {
    let probes = "[[probe]]\nkey = 'x/app/{name}/size'\nfiles = '/app/{name}.conf'\nonly.name = 'a'\n\
                  [[probe]]\nkey = 'x/governor'\nfiles = '/cpu[0-9]*/governor'\n\
                  [[probe]]\nkey = 'x/file/{path}'\nhashes = ['/etc/a.d/*.conf', '/etc/b']";
    let node = FakeNode::default().failing("/app/*.conf", Unread::Denied);
    let node = node.failing("/cpu[0-9]*/governor", Unread::TimedOut);
    let node = node.failing("/etc/a.d/*.conf", Unread::TooLarge);
    let facts = node.facts(&Probes::load(&rules(&[("x/probes.toml", probes)])).unwrap());
    assert_eq!(
        ["x/app/a/size", "x/governor", "x/file/etc/a.d/1.conf", "x/file/etc/b"]
            .map(|key| facts.get(key)),
        [
            Fact::Unread("denied"),
            Fact::Unread("timed out"),
            Fact::Unread("too large"),
            Fact::Absent
        ]
    );
}

#[test]
fn hardware_has_its_fixed_keys() {
    let cpu = "processor\t: 0\ncpu family\t: 6\nmodel name\t: Xeon  Gold\nmicrocode\t: 0x2b\n\n";
    let node = FakeNode::with(&[
        ("/proc/cpuinfo", &cpu.repeat(3)),
        ("/proc/meminfo", "MemTotal:   1024 kB\nMemFree: 3 kB\n"),
        ("/sys/class/dmi/id/product_name", "R650 \n"),
        (
            "/sys/bus/pci/devices/a/modalias",
            "pci:v000010DEd00002335sv000010DEsd000018BEbc03sc02i00",
        ),
        (
            "/sys/bus/pci/devices/bmc/modalias",
            "pci:v00001A03d00002000sv00001A03sd00002000bc03sc00i00",
        ),
        (
            "/sys/bus/pci/devices/switch/modalias",
            "pci:v000010DEd000022A3sv000010DEsd00001796bc06sc80i00",
        ),
    ]);
    let wanted = [
        ("hw/product", "R650"),
        ("hw/cpu_model", "Xeon Gold"),
        ("hw/cpus", "3"),
        ("hw/memory_kb", "1024"),
        ("hw/gpus", "1"),
        ("firmware/microcode", "0x2b"),
    ];
    check(&node, &wanted);
    check(&FakeNode::default(), &[("hw/gpus", "0"), ("hw/dimms", "(absent)")]);
}

#[test]
fn absent_empty_denied_and_timed_out_stay_apart() {
    let node = FakeNode::with(&[("/proc/sys/kernel/empty", "\n")])
        .failing("/proc/sys/vm/mmap_rnd_bits", Unread::Denied)
        .answering("nvidia-smi", Answer::Unread(Unread::TimedOut))
        .program("sshd", 1, "no hostkeys available");
    let wanted = [
        ("sysctl/kernel.empty", ""),
        ("sysctl/kernel.missing", "(absent)"),
        ("sysctl/vm.mmap_rnd_bits", "(unread: denied)"),
        ("gpu/0/ecc", "(unread: nvidia-smi: timed out)"),
        ("sshd/port", "(unread: sshd exited 1: no hostkeys available)"),
        ("package/bash", "(absent)"),
        ("slurmd/limits/locked", "(unknown)"),
        ("elsewhere/key", "(unknown)"),
    ];
    check(&node, &wanted);
}

#[test]
fn a_value_known_only_in_part_does_not_vote() {
    let node = FakeNode::with(&[
        ("/sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "performance"),
        ("/etc/security/limits.conf", "* - memlock unlimited"),
        ("/etc/sysctl.conf", "vm.swappiness=1"),
    ])
    .failing("/sys/devices/system/cpu/cpufreq/policy1/scaling_governor", Unread::TimedOut)
    .failing("/sys/bus/pci/devices/a/modalias", Unread::TimedOut)
    .failing("/etc/security/limits.d/z.conf", Unread::Denied)
    .failing("/etc/sysctl.d/z.conf", Unread::Denied);
    let wanted = [
        ("cpu/governor", "(unread: timed out)"),
        ("hw/gpus", "(unread: timed out)"),
        ("limits/*/hard/memlock", "(unread: /etc/security/limits.d/z.conf: denied)"),
        ("sysctl-boot/vm.swappiness", "(unread: /etc/sysctl.d/z.conf: denied)"),
    ];
    check(&node, &wanted);
}

#[test]
fn sysctls_are_tokens_under_the_names_that_sysctl_prints() {
    let node = FakeNode::with(&[
        ("/proc/sys/net/ipv4/tcp_rmem", "4096\t131072\t6291456\n"),
        ("/proc/sys/net/ipv4/conf/eth0.100/rp_filter", "2\n"),
        ("/proc/sys/net/ipv4/conf/veth12ab/rp_filter", "2\n"),
        ("/proc/sys/net/ipv4/calipso_cache_enable", "1\n"),
        (
            "/etc/sysctl.conf",
            "net.ipv4.tcp_rmem=4096   131072 6291456\nnet/ipv4/conf/eth0.100/rp_filter=1",
        ),
    ]);
    let wanted = [
        ("sysctl/net.ipv4.tcp_rmem", "4096 131072 6291456"),
        ("sysctl-boot/net.ipv4.tcp_rmem", "4096 131072 6291456"),
        ("sysctl/net.ipv4.conf.eth0/100.rp_filter", "2"),
        ("sysctl-boot/net.ipv4.conf.eth0/100.rp_filter", "1"),
        ("sysctl/net.ipv4.conf.veth12ab.rp_filter", "(absent)"),
        ("sysctl/net.ipv4.calipso_cache_enable", "1"),
    ];
    check(&node, &wanted);
}

#[test]
fn boot_files_are_ordered_by_name_and_masked_by_folder() {
    let node = FakeNode::with(&[
        (
            "/etc/sysctl.d/10-site.conf",
            "a.late = admin\r\na.twice = 1\r\n; a.twice = 3\r\n-a.twice = 2 # why",
        ),
        ("/usr/lib/sysctl.d/50-vendor.conf", "# vendor\na.late = vendor\n"),
        ("/usr/lib/sysctl.d/10-site.conf", "a.hidden = 1"),
        ("/usr/lib/sysctl.d/60-masked.conf", "a.masked = 1"),
        ("/etc/sysctl.d/70-notes.txt", "a.late = notes"),
        ("/etc/sysctl.d/zz.conf", "a.main = folder"),
        ("/etc/sysctl.conf", "a.main = \"main\""),
    ])
    .link("/etc/sysctl.d/60-masked.conf", "/dev/null");
    let wanted = [
        ("sysctl-boot/a.late", "vendor"),
        ("sysctl-boot/a.twice", "2"),
        ("sysctl-boot/a.hidden", "(absent)"),
        ("sysctl-boot/a.masked", "(absent)"),
        ("sysctl-boot/a.main", "\"main\""),
    ];
    let facts = check(&node, &wanted);
    assert_eq!(origin(&facts, "sysctl-boot/a.late"), "/usr/lib/sysctl.d/50-vendor.conf:2");
    assert_eq!(origin(&facts, "sysctl-boot/a.twice"), "/etc/sysctl.d/10-site.conf:4");
    let under_systemd = node.link("/run/systemd/system", "/run/systemd/system");
    check(&under_systemd, &[("sysctl-boot/a.main", "folder")]);
}

#[test]
fn a_wildcard_yields_to_lines_that_name_the_key() {
    let mut node = FakeNode::with(&[(
        "/etc/sysctl.conf",
        "net.ipv4.conf.ib0.rp_filter = 0\nnet.ipv4.conf.*.rp_filter = 2\n-net.ipv4.conf.all.rp_filter\n",
    )]);
    for interface in ["all", "ib0", "eth0.7", "docker0"] {
        node.files.insert(format!("/proc/sys/net/ipv4/conf/{interface}/rp_filter"), Ok("1".into()));
    }
    let wanted = [
        ("sysctl-boot/net.ipv4.conf.ib0.rp_filter", "0"),
        ("sysctl-boot/net.ipv4.conf.eth0/7.rp_filter", "2"),
        ("sysctl-boot/net.ipv4.conf.all.rp_filter", "(absent)"),
        ("sysctl-boot/net.ipv4.conf.docker0.rp_filter", "(absent)"),
    ];
    check(&node, &wanted);
}

#[test]
fn secrets_reach_no_fact_whatever_the_rules() {
    let site = "[[probe]]\nkey = 'all/{name}'\nbuiltin = 'sysctl'\n\
                [[probe]]\nkey = 'app/{path}'\nhashes = '/etc/app/*'";
    let probes = Probes::load(&rules(&[("site/probes.toml", site)])).unwrap();
    let node = FakeNode::with(&[
        ("/proc/sys/net/ipv4/tcp_fastopen_key", "hush"),
        ("/proc/sys/net/ipv6/conf/lo/stable_secret", "hush"),
        ("/proc/sys/vm/swappiness", "1"),
        ("/etc/sysctl.conf", "net.core.netdev_rss_key = hush"),
        ("/proc/cmdline", "quiet rd.iscsi.password=hush api_token=hush"),
        ("/etc/app/hush.key", "hush"),
    ]);
    let facts = node.facts(&probes);
    assert!(facts.value("all/vm.swappiness").is_some());
    assert!(!format!("{facts:?}").contains("hush"));
}

#[test]
fn the_command_line_is_read_argument_by_argument() {
    let line = "BOOT_IMAGE=/vmlinuz nosmt console=tty0 console=ttyS0 ip=10.0.0.7 a=\"b c\" x=y=z\n";
    let facts = check(&FakeNode::with(&[("/proc/cmdline", line)]), &[]);
    let arguments = facts
        .values()
        .iter()
        .filter_map(|(key, value)| Some((key.strip_prefix("cmdline/")?, &**value)));
    let wanted = [("a", "\"b c\""), ("console", "tty0, ttyS0"), ("nosmt", "set"), ("x", "y=z")];
    assert_eq!(Vec::from_iter(arguments), wanted);
}

#[test]
fn mounts_leave_out_what_comes_and_goes() {
    let table = "1 0 8:1 / / rw,relatime shared:1 - xfs /dev/sda1 rw,noquota
2 1 0:4 / /archive rw - ext4 /dev/sdb rw
3 2 0:5 / /archive ro - nfs nas:/a rw,vers=3,addr=10.0.0.9,clientaddr=10.0.0.7
4 1 0:6 / /home rw - autofs auto.home rw,fd=7,pgrp=912
5 4 0:7 / /home/ada rw - nfs4 nas:/ada rw
6 1 0:8 / /run/user/1000 rw - tmpfs tmpfs rw
7 1 0:9 / /my\\040data rw - tmpfs  rw,size=12k
8 1 0:9 / /homework rw - xfs /dev/sdc rw
";
    let wanted = [
        ("mount/(root)", "xfs"),
        ("mount/archive", "nfs"),
        ("mount-options/archive", "ro,vers=3"),
        ("mount-source/archive", "nas:/a"),
        ("mount/home", "autofs"),
        ("mount/home/ada", "(absent)"),
        ("mount/homework", "xfs"),
        ("mount/run/user/1000", "(absent)"),
        ("mount/my data", "tmpfs"),
    ];
    check(&FakeNode::with(&[("/proc/self/mountinfo", table)]), &wanted);
}

#[test]
fn devices_software_and_limits_are_read() {
    let node = FakeNode::with(&[
        ("/sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never\n"),
        ("/sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "powersave"),
        ("/sys/devices/system/cpu/cpufreq/policy1/scaling_governor", "performance"),
        ("/sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n"),
        ("/etc/security/limits.conf", "#* - memlock 1\n*\t-\tmemlock\t64\n"),
        ("/etc/security/limits.d/ib.conf", "* - memlock unlimited # RDMA"),
        ("/run/slurmd.pid", "77\n"),
        ("/proc/77/limits", "Max locked memory         65536                unlimited            bytes\n"),
    ])
    .link("/etc/systemd/system/multi-user.target.wants/slurmd.service", "/lib/slurmd.service")
    .link("/etc/systemd/system/irqbalance.service", "/dev/null")
    .program("dpkg-query", 0, "ii bash 5.2-1\nrc gone 1.0\nhi held 2:1.0\n")
    .program("rpm", 0, "kernel 5.14-2\nkernel 5.14-1\n")
    .program("nvidia-smi", 0, "1, NVIDIA H200, 580.178.04, 96.00, Enabled, [Unknown Error], Enabled, Default, 700.00, 16\n");
    let wanted = [
        ("thp/enabled", "madvise"),
        ("cpu/governor", "performance, powersave"),
        ("ib/mlx5_0/1/state", "ACTIVE"),
        ("limits/*/soft/memlock", "unlimited"),
        ("slurmd/limits/locked", "65536 unlimited"),
        ("service/slurmd.service", "enabled"),
        ("service/irqbalance.service", "masked"),
        ("package/held", "2:1.0"),
        ("package/gone", "(absent)"),
        ("package/kernel", "5.14-1, 5.14-2"),
        ("gpu/0/ecc", "(absent)"),
        ("gpu/1/power_limit", "700.00"),
        ("gpu/1/mig", "(unread: [Unknown Error])"),
    ];
    let facts = check(&node, &wanted);
    assert_eq!(origin(&facts, "limits/*/hard/memlock"), "/etc/security/limits.d/ib.conf:1");
}

#[test]
fn nodes_share_their_texts() {
    let (node, texts) = (FakeNode::with(&[("/proc/sys/vm/swappiness", "10")]), Texts::default());
    let read = || BUILT_IN.facts(&node.ask(|shown| BUILT_IN.sources(shown)), &texts);
    let (one, other) = (read(), read());
    let mut pairs = one.values().iter().zip(other.values());
    assert!(
        pairs.len() > 1
            && pairs.all(|(a, b)| crate::model::Text::ptr_eq(&a.0, &b.0)
                && crate::model::Text::ptr_eq(&a.1, &b.1))
    );
}

#[test]
fn a_key_belongs_to_the_probe_that_names_it_most_closely() {
    let site = "[[probe]]\nkey = 'file/{path}'\nhashes = '/etc/chrony/*.conf'";
    let probes = Probes::load(&rules(&[("time/probes.toml", site)])).unwrap();
    assert_eq!(probes.domain_of("file/etc/chrony/chrony.conf"), "time");
    assert_eq!(probes.domain_of("file/etc/resolv.conf"), "config");
    assert_eq!(probes.domain_of("never/seen"), "config");
}

#[test]
fn mistakes_are_shown_at_their_place() {
    for (probe, line, said) in [
        ("key = 'a/b'", 1, "exactly one thing"),
        ("key = 'a/b'\nfiles = '/a'\nhashes = '/b'", 1, "exactly one thing"),
        ("files = '/a'", 1, "no `key`"),
        ("key = 'zone'\nfiles = '/a'", 2, "a family, a slash"),
        ("key = 'a/b'\nfile = '/a'", 3, "unknown field `file`"),
        ("key = 'a/b'\nfiles = 7", 3, "a list of strings"),
        ("key = 'a/b'\nfiles = 'etc/a'", 3, "absolute path"),
        ("key = 'a/{nmae}'\nfiles = '/sys/{name}'", 2, "did you mean `name`?"),
        ("key = 'a/b'\nfiles = '/a'\nmatch = '(a'", 4, "unclosed group"),
        ("key = 'a/b'\nfiles = '/a'\nskip.colour = 'red'", 4, "nothing named `colour`"),
        ("key = 'a/b'\nfiles = '@mine'", 3, "no list `mine`"),
        ("key = 'a/b'\ncommand = ['chronyc tracking']", 3, "a program and its arguments"),
        ("key = 'a/b'\nhashes = '/etc/munge/*'", 3, "munge.key, a secret"),
        ("key = 'a/b'\nfiles = '/etc/app/*'", 3, "sweep up a secret"),
        ("key = 'a/b'\ncommand = ['cat', '/etc/shadow']", 3, "a secret"),
    ] {
        let site = rules(&[("config/probes.toml", &format!("[[probe]]\n{probe}"))]);
        let error = Probes::load(&site).unwrap_err().to_string();
        assert!(error.contains(said) && error.contains(&format!("probes.toml:{line}:")), "{error}");
    }
    let newer = Probes::load(&rules(&[("config/probes.toml", "version = 2")])).unwrap_err();
    assert!(newer.to_string().contains("use a newer Kilter"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn any_text_from_a_node_is_only_data(text in r#"([-=#;./*\[\]a1é \t\r\n"]| - |.){0,80}"#) {
        let files = ["/etc/sysctl.conf", "/proc/self/mountinfo", "/proc/cmdline", "/run/slurmd.pid", "/etc/security/limits.conf", "/etc/slurm/slurm.conf"];
        let facts = FakeNode::with(&files.map(|path| (path, &*text))).program("rpm", 0, &text).facts(&BUILT_IN);
        prop_assert!(facts.values().iter().all(|(_, value)| !value.contains('\n')));
    }

    #[test]
    fn any_probe_loads_or_is_refused_with_its_place(key in "[a/{}*é]{0,8}", path in r"[a/{}*\[\]é]{0,8}", rest in "(?s).{0,3}") {
        let text = format!("[[probe]]\nkey = 'a/{key}'\nlinks = '/{path}'\n#{rest}");
        match Probes::load(&rules(&[("config/probes.toml", &text)])) {
            Ok(probes) => prop_assert!(FakeNode::with(&[("/a/é", "")]).facts(&probes).scope.is_some()),
            Err(error) => prop_assert!(error.to_string().contains("probes.toml:")),
        }
    }
}
