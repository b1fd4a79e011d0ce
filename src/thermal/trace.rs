//! One node's past, and what can be read off it without a model.

use jiff::Timestamp;

use super::fit::Gap;

/// A reading speaks for the load around it for this long.
const LOAD_HOLDS_SECONDS: i64 = 1_200;
/// Nodes of one round answer within this of each other.
const ROUND_SECONDS: i64 = 5;
const TREND_SECONDS: i64 = 300;
const RECENT_POINTS: usize = 30;
/// No heat sink lets a processor swing this far, again and again, at steady load.
const LEAP: f64 = 15.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub second: i64,
    /// The share of its CPUs that were busy since the point before.
    pub load: Option<f64>,
    /// The hottest CPU sensor.
    pub celsius: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub(super) points: Vec<Point>,
    /// How far each socket lies below the hottest.
    pub(super) sockets: Vec<Gap>,
}

/// The share of CPUs that are busy.
pub(super) fn share(busy: Option<f64>, cpus: Option<u32>) -> Option<f64> {
    let (busy, cpus) = busy.zip(cpus).filter(|&(busy, cpus)| cpus > 0 && busy.is_finite())?;
    Some((busy / f64::from(cpus)).clamp(0.0, 1.0))
}

impl Trace {
    /// Readings come oldest first; one that is no later than the last replaces it.
    pub fn push(
        &mut self,
        time: Timestamp,
        (busy, cpus): (Option<f64>, Option<u32>),
        celsius: Option<f64>,
        sockets: impl IntoIterator<Item = Option<f64>>,
    ) {
        let (second, load) = (time.as_second(), share(busy, cpus));
        let celsius = celsius.filter(|celsius| celsius.abs() < 1e3);
        while self.points.pop_if(|last| last.second >= second).is_some() {}
        self.points.push(Point { second, load, celsius });
        let Some((load, hottest)) = load.zip(celsius) else { return };
        for (socket, own) in sockets.into_iter().enumerate() {
            self.sockets.resize(self.sockets.len().max(socket + 1), Gap::default());
            own.into_iter().for_each(|own| self.sockets[socket].add(load, own - hottest));
        }
    }

    /// This node's load at each of another's points.
    pub(super) fn loads_at(&self, points: &[Point]) -> Vec<Option<f64>> {
        let (mut own, mut latest) = (self.points.iter().peekable(), None::<&Point>);
        let load = |point: &Point| {
            while let Some(next) = own.next_if(|own| own.second <= point.second + ROUND_SECONDS) {
                latest = Some(next);
            }
            latest.filter(|own| point.second - own.second <= LOAD_HOLDS_SECONDS)?.load
        };
        points.iter().map(load).collect()
    }

    /// Degrees a minute over the last five, if there is a minute to go by.
    pub(super) fn trend(&self) -> Option<f64> {
        let end = self.points.last()?.second;
        let recent = self.points.iter().rev().take_while(|it| end - it.second <= TREND_SECONDS);
        let recent = recent.filter_map(|it| Some(((it.second - end) as f64 / 60.0, it.celsius?)));
        let (mut line, mut earliest) = (Gap::default(), 0.0);
        for (minute, celsius) in recent {
            line.add(minute, celsius);
            earliest = minute;
        }
        (earliest <= -1.0).then(|| line.line(0.0).1)
    }

    /// The reading has not moved, though the load has.
    pub(super) fn is_stuck(&self) -> bool {
        let Some(last) = self.points.last().filter(|it| it.celsius.is_some()) else { return false };
        let same = self.points.iter().rev().take_while(|it| it.celsius == last.celsius);
        let mut loads: Vec<_> = same.filter_map(|it| it.load).collect();
        loads.sort_by(f64::total_cmp);
        // The two lowest and highest may be moments that the heat sink rode out.
        loads.len() >= 8 && loads[loads.len() - 3] - loads[2] >= 0.25
    }

    /// The reading has lately leapt both ways while the load held.
    pub(super) fn is_jumpy(&self) -> bool {
        let recent = &self.points[self.points.len().saturating_sub(RECENT_POINTS)..];
        let leaps = recent.windows(3).filter_map(|three| {
            let [a, b, c] = [three[0].load?, three[1].load?, three[2].load?];
            let steady = (a - b).abs().max((b - c).abs()) < 0.15;
            let leap = three[2].celsius? - three[1].celsius?;
            (steady && three[2].second - three[1].second <= 120).then_some(leap)
        });
        let leaps: Vec<_> = leaps.filter(|leap| leap.abs() >= LEAP).collect();
        leaps.len() >= 3 && leaps.iter().any(|&it| it > 0.0) && leaps.iter().any(|&it| it < 0.0)
    }
}
