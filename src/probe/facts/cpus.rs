//! Passing over CPUs that are offline, whose settings have no effect and may refuse to be read.

use super::Pattern;
use super::shown::Shown;
use crate::model::request::{FileEntry, Source, Unread};

const ROOT: &str = "/sys/devices/system/cpu/";
const ONLINE: &str = "/sys/devices/system/cpu/online";

fn is_setting(path: &str) -> bool {
    path.starts_with(ROOT) && (path.contains("/cpufreq/") || path.contains("/cpuidle/"))
}

fn list() -> Source {
    Source::Files(vec![ONLINE.into()])
}

/// What else to ask, beside these paths.
pub fn source(paths: &[Pattern]) -> Option<Source> {
    paths.iter().any(|path| is_setting(path.as_str())).then(list)
}

/// Tells whether a file is a setting of CPUs that are offline.
pub fn is_offline(shown: &Shown) -> impl Fn(&FileEntry) -> bool {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    let text = shown.text(&list(), ONLINE).ok().flatten();
    let online =
        text.and_then(|text| text.trim().split(',').map(range).collect::<Option<Vec<_>>>());
    move |file| {
        let is_out = |prefix: &str| {
            let cpu = file.path.strip_prefix(ROOT)?.strip_prefix(prefix)?.split('/').next()?;
            let cpu = cpu.parse().ok()?;
            Some(!online.as_ref()?.iter().any(|range| range.contains(&cpu)))
        };
        // A policy bears the number of its first CPU, and answers while any of them is online.
        is_setting(&file.path)
            && match &file.text {
                Err(Unread::Failed(why)) if why.ends_with("esource busy") => true,
                Err(_) => is_out("cpufreq/policy").or_else(|| is_out("cpu")) == Some(true),
                Ok(_) => is_out("cpu") == Some(true),
            }
    }
}
