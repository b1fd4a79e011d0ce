//! What no plan may write. This is code, so that no rules folder and no edited plan can allow it.

use std::sync::LazyLock;

use wildmatch::WildMatch;

const LOGIN: &str = "a mistake there could lock us out";
const NETWORK: &str = "a mistake there could cut the node off";
const BOOT: &str = "a mistake there could keep the node from booting";
const ONE_WAY: &str = "it cannot be undone without a reboot";
const TRIGGER: &str = "writing it sets something off, which cannot be undone";
const COUPLED: &str = "writing it changes other settings, which undo would not restore";
const SECRET: &str = "it is a secret";

/// Patterns, apart by spaces, in which `*` also matches `/`.
const NEVER: [(&str, &str); 7] = [
    (
        LOGIN,
        "/etc/ssh/* */.ssh/* */pam.d/* /etc/pam.conf /etc/authselect/* /etc/sudo* /etc/passwd* \
         /etc/shadow* /etc/group* /etc/gshadow* /etc/nsswitch.conf /etc/sssd/* /etc/nologin \
         /etc/security/access.* /etc/security/pam_* /etc/hosts.allow /etc/hosts.deny /etc/shells \
         /etc/ld.so.preload /etc/selinux/config /etc/default/ssh /etc/sysconfig/sshd \
         /etc/crypto-policies/* */systemd/system/ssh* /sys/fs/selinux/*",
    ),
    (
        NETWORK,
        "/etc/network/* /etc/netplan/* /etc/NetworkManager/* /etc/sysconfig/network* \
         /etc/systemd/network/* /etc/iproute2/* /etc/nftables* /etc/iptables/* /etc/firewalld/* \
         /etc/sysconfig/ip*tables* /etc/ufw/* /sys/*/net/*/mtu /sys/*/net/*/mode \
         /sys/*/net/*/flags /sys/*/net/*/carrier /sys/*/net/*/bonding/* /proc/sys/net/*/mtu \
         /proc/sys/net/*/rp_filter /proc/sys/net/*/arp_ignore /proc/sys/net/*/arp_filter \
         /proc/sys/net/*/arp_announce /proc/sys/net/*/disable_ipv6 /proc/sys/net/*/accept_ra \
         /proc/sys/net/*/forwarding /proc/sys/net/ipv4/ip_forward",
    ),
    (BOOT, "/etc/fstab /etc/crypttab /etc/default/grub* /boot/* /sys/firmware/*"),
    (
        ONE_WAY,
        "/proc/sys/kernel/modules_disabled /proc/sys/kernel/kexec_load_disabled \
         /proc/sys/kernel/kexec_load_limit_* /sys/kernel/security/lockdown",
    ),
    (
        TRIGGER,
        "/proc/sys/vm/drop_caches /proc/sys/vm/compact_memory /proc/sys/vm/stat_refresh \
         /proc/sys/net/*/route/flush /proc/sys/fs/binfmt_misc/* /sys/power/* /sys/*/remove \
         /sys/*/delete /sys/*/unbind /sys/*/reset /sys/*/rescan",
    ),
    (COUPLED, "/proc/sys/vm/dirty_bytes /proc/sys/vm/dirty_background_bytes"),
    (
        SECRET,
        "/etc/munge/* /proc/sys/net/*/tcp_fastopen_key /proc/sys/net/*/stable_secret \
         /proc/sys/net/core/netdev_rss_key",
    ),
];

/// Settings of which only one value is a one-way street.
const LAST_VALUES: [(&str, &str); 3] = [
    ("/proc/sys/kernel/yama/ptrace_scope", "3"),
    ("/proc/sys/kernel/unprivileged_bpf_disabled", "1"),
    ("/sys/devices/system/cpu/smt/control", "forceoff"),
];

/// Why this path is never written, if it is not.
pub fn never_touch(path: &str) -> Option<&'static str> {
    static PATTERNS: LazyLock<Vec<(&str, &str, WildMatch, &str)>> = LazyLock::new(|| {
        let class = |(why, patterns): (&'static str, &'static str)| {
            patterns.split_whitespace().map(move |pattern| {
                let (head, tail) = (pattern.split('*').next(), pattern.rsplit('*').next());
                (head.unwrap_or(""), tail.unwrap_or(""), WildMatch::new(pattern), why)
            })
        };
        NEVER.into_iter().flat_map(class).collect()
    });
    // Every step of every plan comes here, and its ends rule out nearly every pattern.
    let mut near =
        PATTERNS.iter().filter(|(head, tail, ..)| path.starts_with(head) && path.ends_with(tail));
    near.find_map(|(.., pattern, why)| pattern.matches(path).then_some(*why))
}

/// Why this value is never written to this setting, if it is not.
pub fn one_way(path: &str, value: &str) -> Option<&'static str> {
    let (_, last) = LAST_VALUES.iter().find(|(setting, _)| *setting == path)?;
    // The kernel also reads 03 and 0x3 as 3.
    let value = value.split_whitespace().next()?.trim_start_matches(['0', 'x', 'X']);
    (value == *last).then_some(ONE_WAY)
}

/// Why this line is never written, if at the next boot it would set a sysctl that is never set.
pub(super) fn boot_line(line: &str) -> Option<&'static str> {
    let (key, value) = line.split_once('=')?;
    let key = key.trim().trim_start_matches(['-', '/']);
    let path = format!("/proc/sys/{}", key.replace('.', "/"));
    never_touch(&path).or_else(|| one_way(&path, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_could_lock_us_out_is_never_written() {
        for path in [
            "/etc/ssh/sshd_config.d/10-site.conf",
            "/root/.ssh/authorized_keys",
            "/etc/pam.d/sshd",
            "/etc/sudoers.d/ops",
            "/etc/fstab",
            "/sys/class/net/ib0/mtu",
            "/sys/devices/pci0000:00/0000:00:03.0/net/eth0/mtu",
            "/proc/sys/net/ipv4/conf/eth0.100/rp_filter",
            "/proc/sys/net/ipv4/route/flush",
        ] {
            assert!(never_touch(path).is_some(), "{path}");
        }
        for path in [
            "/etc/security/limits.conf",
            "/etc/sysctl.d/90-hpc.conf",
            "/proc/sys/net/ipv4/tcp_mtu_probing",
            "/sys/devices/system/cpu/smt/control",
        ] {
            assert_eq!(never_touch(path), None, "{path}");
        }
    }

    #[test]
    fn nor_is_it_written_for_the_next_boot() {
        assert_eq!(boot_line("-kernel.modules_disabled = 1"), Some(ONE_WAY));
        assert_eq!(boot_line("kernel/yama/ptrace_scope=0x3"), Some(ONE_WAY));
        assert_eq!(boot_line("net.ipv4.conf.*.rp_filter = 1"), Some(NETWORK));
        assert_eq!(boot_line("kernel.yama.ptrace_scope = 1"), None);
        assert_eq!(boot_line("# kernel.modules_disabled = 1"), None);
    }
}
