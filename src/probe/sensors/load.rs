//! How many CPUs are busy.

pub const STAT: &str = "/proc/stat";
pub const LOAD_AVERAGE: &str = "/proc/loadavg";

/// The kernel counts hundredths of a second, so a shorter span than this gives mostly rounding.
const SHORTEST_SPAN_TICKS: u64 = 50;

#[derive(Clone, Copy)]
struct Ticks {
    busy: u64,
    all: u64,
}

/// One node's load, from the change in /proc/stat between readings.
#[derive(Default)]
pub struct Load {
    since: Option<Ticks>,
    busy: Option<f64>,
    cpus: Option<u32>,
}

impl Load {
    /// The logical CPUs, and how many were busy. The load average lags by a minute and counts tasks
    /// that wait for a disk, so it serves only until there are two readings to compare. `stat` may
    /// be the first line alone, once the CPUs have been counted.
    pub fn read(
        &mut self,
        stat: Option<&str>,
        average: Option<&str>,
    ) -> (Option<u32>, Option<f64>) {
        let mut lines = stat.unwrap_or("").lines().take_while(|line| line.starts_with("cpu"));
        let now = lines.next().and_then(ticks);
        let cpus = u32::try_from(lines.count()).ok().filter(|&cpus| cpus > 0).or(self.cpus);
        match (self.since, now.zip(cpus)) {
            (Some(then), Some((now, cpus))) if now.all >= then.all => {
                let span = now.all - then.all;
                if span >= SHORTEST_SPAN_TICKS * u64::from(cpus) {
                    let share = now.busy.saturating_sub(then.busy) as f64 / span as f64;
                    let busy = (share.min(1.0) * f64::from(cpus) * 100.0).round() / 100.0;
                    (self.since, self.busy) = (Some(now), Some(busy));
                }
            }
            _ => {
                let average = average.and_then(|text| text.split(' ').next()?.parse().ok());
                let most = cpus.map_or(f64::MAX, f64::from);
                let busy = average.filter(|&tasks: &f64| tasks >= 0.0).map(|tasks| tasks.min(most));
                (self.since, self.busy) = (now, busy);
            }
        }
        self.cpus = cpus;
        (cpus, self.busy)
    }
}

/// The columns are user, nice, system, idle, iowait, irq, softirq and steal. Guests count as user.
fn ticks(line: &str) -> Option<Ticks> {
    let mut ticks = Ticks { busy: 0, all: 0 };
    for (column, word) in line.strip_prefix("cpu ")?.split_ascii_whitespace().take(8).enumerate() {
        let spent = word.parse().ok()?;
        ticks.all = ticks.all.checked_add(spent)?;
        ticks.busy += if matches!(column, 3 | 4) { 0 } else { spent };
    }
    Some(ticks)
}
