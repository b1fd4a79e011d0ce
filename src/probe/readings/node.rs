//! The node's fans, its clock, and the processes that are stuck in its kernel.

use jiff::{SignedDuration, Timestamp};

use super::{Exchange, whole_second};
use crate::model::Text;
use crate::model::readings::{Bookmarks, WaitingProcess};
use crate::model::request::Source;
use crate::model::sensor::Fan;
use crate::probe::facts::{Record, Shown};

/// As long as the kernel's own watchdog for hung tasks waits.
const STUCK_AFTER: SignedDuration = SignedDuration::from_secs(120);
const MOST_WAITING: usize = 256;
/// PF_KTHREAD. Some drivers' threads sleep uninterruptibly all their lives.
const KERNEL_THREAD: u64 = 0x0020_0000;

pub fn fan_records(fans: &[Fan]) -> Vec<Record<'_>> {
    fans.iter()
        .map(|fan| Record::default().with("name", &*fan.name).with("value", fan.rpm.to_string()))
        .collect()
}

pub fn clock_source() -> Source {
    Source::Command(["date", "+%s"].map(Text::from).into())
}

/// The least that the clock is off, so that a slow answer is never taken for a wrong clock.
pub fn clock_records(shown: &Shown, exchange: Exchange) -> Result<Vec<Record<'_>>, String> {
    let output = shown.output(&clock_source())?;
    let Ok(own) = output.stdout.trim().parse::<i64>() else { return Ok(Vec::new()) };
    let offset =
        own.saturating_sub(own.max(exchange.asked.as_second()).min(exchange.answered.as_second()));
    let way = match offset.signum() {
        1 => "ahead of",
        -1 => "behind",
        _ => "",
    };
    Ok(vec![Record::default().with("value", offset.unsigned_abs().to_string()).with("way", way)])
}

/// Not ps(1), which also reads files that hang with the process.
pub fn waiting_source() -> Source {
    Source::Command(
        ["sh", "-c", r#"exec grep -shF ") D " /proc/[0-9]*/stat"#].map(Text::from).into(),
    )
}

/// A user's process in uninterruptible sleep, and its name. The fields are in proc_pid_stat(5).
fn waiting(line: &str, since: Timestamp) -> Option<(WaitingProcess, &str)> {
    let (pid, rest) = line.split_once(" (")?;
    let (name, rest) = rest.rsplit_once(") ")?;
    let fields: Vec<_> = rest.split(' ').collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let ticks = field(14)?.wrapping_add(field(15)?).wrapping_add(field(22)?);
    (fields[0] == "D" && field(9)? & KERNEL_THREAD == 0)
        .then_some((WaitingProcess { pid: pid.parse().ok()?, ticks, since }, name))
}

/// Those that have waited since an earlier round without using any CPU time.
pub fn stuck_records<'a>(
    shown: &'a Shown,
    now: Timestamp,
    bookmarks: &mut Bookmarks,
) -> Result<Vec<Record<'a>>, String> {
    let output = shown.output(&waiting_source())?;
    let (before, mut records) = (std::mem::take(&mut bookmarks.waiting), Vec::new());
    let all = output.stdout.lines().filter_map(|line| waiting(line, whole_second(now)));
    for (process, name) in all.take(MOST_WAITING) {
        let same = before.iter().find(|it| (it.pid, it.ticks) == (process.pid, process.ticks));
        let process = same.cloned().unwrap_or(process);
        if now.duration_since(process.since) >= STUCK_AFTER {
            let record = Record::default().with("name", name).with("pid", process.pid.to_string());
            records.push(record.with("value", "1"));
        }
        bookmarks.waiting.push(process);
    }
    Ok(records)
}
