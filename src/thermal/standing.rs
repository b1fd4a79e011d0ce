//! How far one node's parts stand above the same parts of like nodes, and above their own past.

use std::ops::Range;

use smallvec::SmallVec;

use super::fit::{Fit, Inputs};
use super::median;
use super::peers::Yardstick;
use super::series::{Basis, Cell, Meter, SeriesRow};

/// An excess must hold over this many readings and seconds. Watts and temperatures are read at
/// different moments, so one reading can pair a new job's heat with the watts before it.
const READINGS_RUNNING: usize = 3;
const SECONDS_RUNNING: i64 = 120;
/// Older readings are no part of the present.
const PRESENT_SECONDS: i64 = 1_200;
/// Drives within this of each other are alike, and nothing is predicted further past those seen.
pub(super) const LIKE_DRIVE: f64 = 0.2;
/// From this load on, every socket has work.
const EVERY_SOCKET: f64 = 0.85;
/// The largest standard error, in degrees, at which a group's curve is used as a yardstick.
const MOST_DOUBT: f64 = 5.0;

/// How much warmer a part is than expected, beside what chance would give.
#[derive(Clone, Copy, Debug)]
pub struct Excess {
    pub degrees: f64,
    /// The standard deviation of that figure on a healthy node.
    pub usual: f64,
}

impl Excess {
    pub(super) fn is_over(&self, degrees: f64, deviations: f64) -> bool {
        self.degrees >= degrees.max(deviations * self.usual)
    }

    /// Less is the room breathing.
    pub(super) fn is_change(&self) -> bool {
        Self { degrees: self.degrees.abs(), ..*self }.is_over(5.0, 3.5)
    }

    /// In deviations, of which none counts as less than 3 °C.
    fn size(&self) -> f64 {
        self.degrees / self.usual.max(3.0)
    }
}

/// A node over a few readings running. Each excess is the least over them, on the part that has
/// most, and leaves out what a warm inlet explains.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Standing {
    pub second: i64,
    /// The part that stands out most, its temperature, and the watts or load that it had.
    pub part: usize,
    pub celsius: f64,
    pub drawn: f64,
    pub load: Option<f64>,
    /// The mean over its parts.
    pub drive: f64,
    pub above_peers: Option<Excess>,
    pub above_past: Option<Excess>,
    /// How much further it is above the node's other sockets than on like nodes, and than it was.
    pub apart: Option<Excess>,
    pub moved_apart: Option<Excess>,
    /// The mean of all its parts, with nothing left out for the inlet. Shared cooling shows here.
    pub whole_above_peers: Option<Excess>,
    pub whole_above_past: Option<Excess>,
}

impl Standing {
    fn size(&self) -> f64 {
        let all = [self.above_peers, self.above_past, self.apart, self.moved_apart];
        all.iter().flatten().map(Excess::size).fold(0.0, f64::max)
    }
}

/// One part of like nodes.
#[derive(Clone, Copy, Debug)]
pub(super) struct UsualPart {
    pub fit: Fit,
    pub level: Option<Yardstick>,
    /// Of its lead over the node's other sockets.
    pub lead: Option<Yardstick>,
}

/// What is usual among like nodes, on one basis.
#[derive(Clone, Debug)]
pub(super) struct Usual {
    pub parts: Vec<UsualPart>,
    /// The watts or load of a drive of 1, and the drive of a node at rest.
    pub full: f64,
    pub resting: f64,
    pub inlet: Option<f64>,
}

/// One part in the older half of its history.
#[derive(Clone, Copy, Debug)]
pub(super) struct PastPart {
    pub fit: Fit,
    /// A standard deviation.
    pub noise: f64,
    /// The least and most at which it was seen.
    pub drives: [f64; 2],
}

/// Like nodes differ most in how well they shed heat, so they spread out under load.
pub(super) fn scale(drive: f64) -> f64 {
    0.4 + 0.6 * drive
}

/// One node, with what it is held against.
pub(super) struct PartJudge<'a> {
    pub meter: &'a Meter<'a>,
    pub usual: &'a Usual,
    /// For each part.
    pub past: &'a [Option<PastPart>],
    pub past_inlet: Option<f64>,
    pub past_leads: ByPart<f64>,
}

/// A figure for each part.
pub(super) type ByPart<T> = SmallVec<[Option<T>; 2]>;

/// How far one part's figure lies above the mean of the others'.
pub(super) fn lead(figures: &[Option<f64>], part: usize) -> Option<f64> {
    let (own, known) = (figures[part]?, figures.iter().flatten());
    let others = known.clone().count() - 1;
    (others > 0).then(|| own - (known.sum::<f64>() - own) / others as f64)
}

fn degrees(excesses: &[Option<Excess>]) -> ByPart<f64> {
    excesses.iter().map(|it| Some((*it)?.degrees)).collect()
}

fn mean(excesses: &[Option<Excess>]) -> Option<Excess> {
    let known = excesses.iter().flatten();
    let of = |figure: fn(&Excess) -> f64| {
        known.clone().map(figure).sum::<f64>() / known.clone().count() as f64
    };
    known.clone().next().map(|_| Excess { degrees: of(|it| it.degrees), usual: of(|it| it.usual) })
}

/// The least over some rows; unknown if the last of them cannot be judged.
fn least(mut all: impl DoubleEndedIterator<Item = Option<Excess>>) -> Option<Excess> {
    let last = all.next_back()??;
    Some(Excess {
        degrees: all.flatten().map(|it| it.degrees).fold(last.degrees, f64::min),
        ..last
    })
}

/// What one row shows of each part.
struct Excesses {
    peers: ByPart<Excess>,
    past: ByPart<Excess>,
    apart: ByPart<Excess>,
    moved_apart: ByPart<Excess>,
    whole_peers: Option<Excess>,
    whole_past: Option<Excess>,
}

impl Usual {
    /// Whether it is known how the work is divided among the sockets.
    pub fn is_divided(basis: Basis, row: &SeriesRow) -> bool {
        let load = row.load.unwrap_or_else(|| row.mean(|it| it.felt[0]));
        basis == Basis::PackageWatts || load >= EVERY_SOCKET
    }

    /// Degrees above the group's curve.
    pub fn offsets(&self, row: &SeriesRow) -> ByPart<f64> {
        let offset = |(cell, part): (&Cell, &UsualPart)| {
            // Peers that were never seen at such a load say nothing of it.
            (part.fit.doubt(cell.most) <= MOST_DOUBT)
                .then_some(cell.celsius? - part.fit.at(cell.most))
        };
        row.cells.iter().zip(&self.parts).map(offset).collect()
    }
}

/// A warm inlet excuses a node, but a cool one does not accuse it: water or a chassis's own fans may
/// keep the processors from following the air.
pub(super) fn excuse(row: &SeriesRow, usual_inlet: Option<f64>) -> f64 {
    row.inlet.zip(usual_inlet).map_or(0.0, |(own, usual)| (own - usual).max(0.0))
}

impl PartJudge<'_> {
    /// What a socket would gain if it had all of the node's work, where that may be so.
    fn allowance(&self, row: &SeriesRow, fit: &Fit, most: Inputs) -> f64 {
        if row.cells.len() == 1 || Usual::is_divided(self.meter.basis, row) {
            return 0.0;
        }
        let resting = self.usual.resting.min(most[0]);
        let all = (resting + (most[0] - resting) * row.cells.len() as f64).min(1.0);
        (fit.at(self.meter.inputs(all)) - fit.at(most)).max(0.0)
    }

    fn above_past(&self, row: &SeriesRow) -> ByPart<Excess> {
        let excess = |(cell, past): (&Cell, &Option<PastPart>)| {
            let (past, drive) = ((*past)?, cell.most[0]);
            // Like nodes are much alike at rest, and without watts only a node at rest shows the air.
            let least = if self.meter.basis == Basis::Load { 0.0 } else { past.drives[0] };
            if !(least - LIKE_DRIVE..=past.drives[1] + LIKE_DRIVE).contains(&drive) {
                return None;
            }
            let usual = past.fit.doubt(cell.most).hypot(self.meter.basis.blur(cell.most[0]));
            Some(Excess { degrees: cell.celsius? - past.fit.at(cell.most), usual })
        };
        row.cells.iter().zip(self.past).map(excess).collect()
    }

    /// How far each socket used to lead the others, beyond its curve, when all had work. Jobs that
    /// filled one socket first have bent those curves apart.
    pub fn leads_in(&self, older: &[SeriesRow]) -> ByPart<f64> {
        let divided = older.iter().rev().filter(|row| Usual::is_divided(self.meter.basis, row));
        let rises: Vec<_> = divided.take(30).map(|row| degrees(&self.above_past(row))).collect();
        let usual = |part| median(rises.iter().filter_map(|it| lead(it, part)));
        (0..self.past.len())
            .map(|it| usual(it).filter(|_| rises.len() >= READINGS_RUNNING))
            .collect()
    }

    /// Degrees by which the whole node was above its past.
    pub fn whole_above_past(&self, row: &SeriesRow) -> Option<f64> {
        Some(mean(&self.above_past(row))?.degrees)
    }

    fn excesses(&self, row: &SeriesRow) -> Excesses {
        let (basis, parts, offsets) =
            (self.meter.basis, 0..row.cells.len(), self.usual.offsets(row));
        let against = |part: usize, degrees: Option<f64>, yardstick: Option<Yardstick>| {
            let (yardstick, drive) = (yardstick?, row.cells[part].most[0]);
            let usual = (yardstick.deviation * scale(drive)).max(0.6 * basis.blur(drive));
            Some(Excess { degrees: degrees? - yardstick.middle, usual })
        };
        let peers = parts.clone().map(|it| against(it, offsets[it], self.usual.parts[it].level));
        let (mut peers, mut past): (ByPart<_>, _) = (peers.collect(), self.above_past(row));
        let (whole_peers, whole_past) = (mean(&peers), mean(&past));
        let is_divided = Usual::is_divided(basis, row);
        let apart = parts.clone().map(|part| {
            against(part, lead(&offsets, part).filter(|_| is_divided), self.usual.parts[part].lead)
        });
        let rises = degrees(&past);
        // How hard the job works the processors is the same for all sockets, and cancels out.
        let moved_apart = parts.clone().map(|part| {
            let (own, most) = (self.past[part].filter(|_| is_divided)?, row.cells[part].most);
            let usual = own.fit.doubt(most).hypot(basis.blur(most[0]).min(2.5));
            Some(Excess { degrees: lead(&rises, part)? - self.past_leads[part]?, usual })
        });
        for part in parts {
            let most = row.cells[part].most;
            if let Some(excess) = &mut peers[part] {
                let fit = &self.usual.parts[part].fit;
                excess.degrees -= excuse(row, self.usual.inlet) + self.allowance(row, fit, most);
            }
            if let Some((excess, own)) = past[part].as_mut().zip(self.past[part]) {
                excess.degrees -=
                    excuse(row, self.past_inlet) + self.allowance(row, &own.fit, most);
                excess.usual = excess.usual.max(own.noise);
            }
        }
        let (apart, moved_apart) = (apart.collect(), moved_apart.collect());
        Excesses { peers, past, apart, moved_apart, whole_peers, whole_past }
    }

    fn over(&self, rows: &[SeriesRow]) -> Option<Standing> {
        let (last, all) = (rows.last()?, Vec::from_iter(rows.iter().map(|row| self.excesses(row))));
        let worst = |of: fn(&Excesses) -> &ByPart<Excess>| {
            let held = |part| Some((part, least(all.iter().map(|it| of(it)[part]))?));
            (0..last.cells.len()).filter_map(held).max_by(|a, b| a.1.size().total_cmp(&b.1.size()))
        };
        let found = [
            worst(|it| &it.peers),
            worst(|it| &it.past),
            worst(|it| &it.apart),
            worst(|it| &it.moved_apart),
        ];
        let most = found.iter().flatten().max_by(|a, b| a.1.size().total_cmp(&b.1.size()));
        let part = most.map(|it| it.0).or(last.cells.iter().position(|it| it.celsius.is_some()))?;
        let [above_peers, above_past, apart, moved_apart] = found.map(|it| Some(it?.1));
        Some(Standing {
            second: last.second,
            part,
            celsius: last.cells[part].celsius?,
            drawn: last.cells[part].felt[0] * self.usual.full,
            load: last.load,
            drive: last.mean(|it| it.felt[0]),
            above_peers,
            above_past,
            apart,
            moved_apart,
            whole_above_peers: least(all.iter().map(|it| it.whole_peers)),
            whole_above_past: least(all.iter().map(|it| it.whole_past)),
        })
    }

    /// A node that is near its limit cannot wait for more readings.
    pub fn now(&self, rows: &[SeriesRow], is_strained: bool) -> Option<Standing> {
        let end = rows.last()?.second;
        let mut run = running(rows, rows.len());
        run.start = match is_strained {
            true => rows.len() - 1,
            false => run.start.max(rows.partition_point(|it| end - it.second > PRESENT_SECONDS)),
        };
        self.over(&rows[run])
    }

    /// The worst that it stood at a drive that it has not had since, if that is worse than `now`.
    /// A bad heat sink shows only under load, so a node at rest is not thereby well.
    pub fn earlier(&self, rows: &[SeriesRow], now: &Standing) -> Option<Standing> {
        let (mut tested, mut worst) = (0.0, None::<Standing>);
        for end in (READINGS_RUNNING..=rows.len()).rev() {
            if rows[end - 1].mean(|it| it.felt[0]) <= tested + LIKE_DRIVE {
                continue;
            }
            let run = &rows[running(rows, end)];
            let least = run.iter().map(|row| row.mean(|it| it.felt[0])).fold(1.0, f64::min);
            let most = run.iter().map(|row| row.mean(|it| it.most[0])).fold(0.0, f64::max);
            if least <= tested + LIKE_DRIVE || most - least > 0.75 * LIKE_DRIVE {
                continue;
            }
            tested = least;
            let then = self.over(run).filter(|_| end < rows.len());
            let to_beat = worst.as_ref().unwrap_or(now).size().max(3.0);
            worst = then.filter(|it| it.size() > to_beat).or(worst);
        }
        worst
    }
}

/// The readings running that end before `end`.
fn running(rows: &[SeriesRow], end: usize) -> Range<usize> {
    let since = rows[end - 1].second - SECONDS_RUNNING;
    let start = rows[..end].partition_point(|row| row.second <= since).saturating_sub(1);
    start.min(end.saturating_sub(READINGS_RUNNING))..end
}
