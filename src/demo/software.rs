//! The operating system that every simulated node was installed with.

use super::files::Image;
use super::hardware::ServerModel;

pub const SITE_CONF_PATH: &str = "/etc/sysctl.d/90-hpc.conf";
pub const SITE_CONF: &str = "\
# Site tuning for compute nodes
vm.swappiness = 10
vm.zone_reclaim_mode = 0
net.core.rmem_max = 16777216
net.core.wmem_max = 16777216
";

const SYSCTLS: &[(&str, &str)] = &[
    ("fs/aio-max-nr", "65536"),
    ("kernel/numa_balancing", "0"),
    ("kernel/osrelease", "5.14.0-427.el9"),
    ("kernel/perf_event_paranoid", "2"),
    ("kernel/pid_max", "4194304"),
    ("kernel/random/boot_id", "5f0c6d0e-7d61-4a0b-9c55-0de30de30de3"),
    ("kernel/sem", "32000\t1024000000\t500\t32000"),
    ("net/core/rmem_max", "16777216"),
    ("net/core/somaxconn", "4096"),
    ("net/core/wmem_max", "16777216"),
    ("net/ipv4/conf/all/rp_filter", "0"),
    ("net/ipv4/tcp_fin_timeout", "60"),
    ("net/ipv4/tcp_keepalive_time", "7200"),
    ("net/ipv4/tcp_rmem", "4096\t131072\t6291456"),
    ("vm/overcommit_memory", "0"),
    ("vm/swappiness", "10"),
    ("vm/zone_reclaim_mode", "0"),
];

const FILES: &[(&str, &str)] = &[
    (SITE_CONF_PATH, SITE_CONF),
    ("/etc/security/limits.conf", "* - memlock unlimited"),
    ("/etc/slurm/slurm.conf", "ClusterName=demo\nSlurmctldHost=head"),
    ("/etc/systemd/system/multi-user.target.wants/slurmd.service", "[Service]"),
    ("/proc/cmdline", "BOOT_IMAGE=/vmlinuz-5.14.0-427.el9 ro quiet iommu=pt"),
    (
        "/proc/self/mountinfo",
        "21 1 8:2 / / rw,relatime - xfs /dev/sda2 rw\n35 21 0:44 / /home rw,relatime - nfs4 home:/export rw,vers=4.2",
    ),
    ("/sys/devices/system/clocksource/clocksource0/current_clocksource", "tsc"),
    ("/sys/kernel/mm/transparent_hugepage/defrag", "always defer [madvise] never"),
    ("/sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never"),
    ("/sys/module/mlx5_core/version", "24.01-0.3.3"),
];

pub fn install(model: &ServerModel, image: &mut Image) {
    image.folder("/proc/sys", SYSCTLS);
    FILES.iter().for_each(|(path, text)| image.set(*path, text));
    // These differ by hardware, and are no drift.
    image.set("/proc/sys/kernel/threads-max", (model.memory_kb / 128).to_string());
    image.set("/proc/sys/vm/max_map_count", if model.gpus > 0 { "1048576" } else { "65530" });
}
