//! What is reported but never fixed, whatever an allowlist says. `plan::never_touch` has the rest.

use super::allowlist::Method;
use crate::plan::{never_touch, one_way};
use crate::probe::facts::{Pattern, secrets, sysctl};

const HARDWARE: [&str; 5] = ["hw/", "numa/", "firmware/", "pcie/", "ib/"];

/// Under /proc/sys, patterns apart by spaces. The kernel reports these, and takes no write.
const READ_ONLY: &str = "kernel/arch kernel/os* kernel/version kernel/bootloader_* \
    kernel/cap_last_cap kernel/ngroups_max kernel/seccomp/actions_avail kernel/random/* \
    */*available* */*hash_entries fs/aio-nr fs/file-nr fs/inode-nr fs/*-state \
    */nr fs/quota/* */nf_conntrack_count crypto/* dev/cdrom/info net/*/mc_forwarding";

/// Writable, but not settings that nodes share.
const NOT_SHARED: &str = "kernel/hostname kernel/ns_last_pid kernel/tainted kernel/*_next_id";

/// Writing either of a pair zeroes the other, and a zero means that the other is in use.
const PAIRS: [(&str, &str); 3] = [
    ("vm.dirty_ratio", "vm.dirty_bytes"),
    ("vm.dirty_background_ratio", "vm.dirty_background_bytes"),
    ("vm.overcommit_ratio", "vm.overcommit_kbytes"),
];

const VALUE_LIMIT: usize = 1024;

pub fn key(key: &str) -> Option<&'static str> {
    HARDWARE.iter().any(|family| key.starts_with(family)).then_some("it is a matter of hardware")
}

pub fn path(path: &str) -> Option<&'static str> {
    let among = |patterns: &str| {
        let name = path.strip_prefix(sysctl::ROOT);
        name.is_some_and(|name| {
            patterns.split_whitespace().any(|own| Pattern::new(own).matches(name))
        })
    };
    never_touch(path)
        .or(secrets::is_secret(path).then_some("it holds a secret"))
        .or_else(|| among(READ_ONLY).then_some("the kernel only reports it"))
        .or_else(|| among(NOT_SHARED).then_some("it is each node's own"))
}

pub fn sysctl_change(name: &str, from: Option<&str>, to: Option<&str>) -> Option<String> {
    let either = |value| from == Some(value) || to == Some(value);
    let path = sysctl::path(name);
    if [from, to].into_iter().flatten().any(|value| one_way(&path, value).is_some()) {
        return Some("one of these values cannot be left without a reboot".to_owned());
    }
    PAIRS.iter().find_map(|&(ratio, amount)| {
        let other = if name == amount { ratio } else { amount };
        (name == amount || name == ratio && either("0"))
            .then(|| format!("writing it zeroes {other}, which undo would not restore"))
    })
}

/// Whether text from a node could mean more than itself in a configuration file, which a shell
/// may well read.
pub fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || " _-+.,:/@%=*^~".contains(c))
}

/// Peers' values are untrusted, so only what stays a value wherever it goes is written.
pub fn check_value(method: Method, value: &str) -> Result<(), String> {
    let why = match method {
        _ if value.is_empty() => "is empty",
        _ if secrets::is_masked(value) => "stands for a secret",
        _ if value.len() > VALUE_LIMIT => "is too long",
        _ if !value.chars().all(|c| c == ' ' || c.is_ascii_graphic()) => "is not printable ASCII",
        Method::KernelFiles if value.contains(", ") => "differs among each peer's own devices",
        Method::Line if !is_plain(value) => {
            "holds quotes or other signs that a file may take for syntax"
        }
        _ => return Ok(()),
    };
    Err(format!("The expected value {why}, so Kilter does not write it. Set it by hand."))
}
