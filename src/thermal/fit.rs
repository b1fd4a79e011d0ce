//! Least squares with a prior, which lets a node with little history lean on what is usual.
//!
//! The model is `celsius = idle + rise * load + below * load of the slot below`, where both loads
//! are smoothed as a heat sink smooths them. The lag of that smoothing is found by trying several.

use super::trace::Point;

const LAGS: [f64; 9] = [10.0, 20.0, 30.0, 45.0, 65.0, 95.0, 140.0, 210.0, 320.0];
pub const USUAL_LAG: f64 = 45.0;
/// Readings closer than this repeat each other's errors.
const INDEPENDENT_SECONDS: f64 = 30.0;
/// After a longer silence, the load before it no longer matters.
const FORGOTTEN_SECONDS: i64 = 300;

/// A steady temperature as a function of load, which runs from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Curve {
    pub idle: f64,
    /// Degrees that its own full load adds.
    pub rise: f64,
    /// Degrees that a full load in the slot below adds.
    pub below: f64,
}

impl Curve {
    pub fn at(&self, [load, below]: [f64; 2]) -> f64 {
        self.idle + self.rise * load + self.below * below
    }

    fn terms(&self) -> [f64; 3] {
        [self.idle, self.rise, self.below]
    }
}

/// A curve, and how far each term is expected to stray from it.
#[derive(Clone, Copy, Debug)]
pub struct Prior {
    pub curve: Curve,
    pub spread: [f64; 3],
}

/// What is assumed of a server before any has been seen.
pub const ANY_SERVER: Prior =
    Prior { curve: Curve { idle: 36.0, rise: 32.0, below: 2.0 }, spread: [15.0, 15.0, 3.0] };

type Matrix = [[f64; 3]; 3];

/// Cramer's rule. A prior keeps the matrix well away from singular.
fn solve(matrix: &Matrix, right: [f64; 3]) -> [f64; 3] {
    let determinant = |[a, b, c]: Matrix| {
        a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0])
            + a[2] * (b[0] * c[1] - b[1] * c[0])
    };
    std::array::from_fn(|term| {
        let mut replaced = *matrix;
        replaced[term] = right;
        determinant(replaced) / determinant(*matrix)
    })
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// All that a fit needs of any number of readings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    xx: Matrix,
    xy: [f64; 3],
    yy: f64,
}

pub struct Fit {
    pub curve: Curve,
    precision: Matrix,
}

impl Fit {
    /// The standard error of its prediction at these loads.
    pub fn doubt(&self, [load, below]: [f64; 2]) -> f64 {
        let x = [1.0, load, below];
        dot(x, solve(&self.precision, x)).max(0.0).sqrt()
    }
}

impl Sums {
    fn add(&mut self, [load, below]: [f64; 2], celsius: f64) {
        for (term, x) in [1.0, load, below].into_iter().enumerate() {
            let row = &mut self.xx[term];
            *row = [row[0] + x, row[1] + x * load, row[2] + x * below];
            self.xy[term] += x * celsius;
        }
        self.yy += celsius * celsius;
    }

    pub fn plus(mut self, other: &Self, weight: f64) -> Self {
        for term in 0..3 {
            self.xy[term] += weight * other.xy[term];
            (0..3).for_each(|by| self.xx[term][by] += weight * other.xx[term][by]);
        }
        Self { yy: self.yy + weight * other.yy, ..self }
    }

    pub fn count(&self) -> f64 {
        self.xx[0][0]
    }

    /// Whether the load moved enough to tell rise from idle.
    pub fn has_varied(&self) -> bool {
        let n = self.count();
        n >= 20.0 && self.xx[1][1] / n - (self.xx[0][1] / n).powi(2) >= 0.01
    }

    /// The mean squared error of a curve.
    pub fn error(&self, curve: &Curve) -> f64 {
        let terms = curve.terms();
        let squares = dot(terms, self.xx.map(|row| dot(row, terms)));
        (self.yy - 2.0 * dot(terms, self.xy) + squares).max(0.0) / self.count().max(1.0)
    }

    /// `weight` is the inverse of one reading's variance.
    pub fn fit(&self, prior: &Prior, weight: f64) -> Fit {
        let (mut precision, mut right) =
            (self.xx.map(|row| row.map(|it| it * weight)), self.xy.map(|it| it * weight));
        for (term, (mean, spread)) in prior.curve.terms().into_iter().zip(prior.spread).enumerate()
        {
            precision[term][term] += spread.powi(-2);
            right[term] += mean * spread.powi(-2);
        }
        let [idle, rise, below] = solve(&precision, right);
        Fit { curve: Curve { idle, rise, below }, precision }
    }

    /// The mean squared error that no curve removes.
    pub fn noise(&self) -> f64 {
        self.error(&self.fit(&ANY_SERVER, 1.0).curve)
    }
}

/// A node's readings at the lag that suits them best.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digest {
    /// The older half, which a recent fault has not touched, and the newer.
    pub halves: [Sums; 2],
    pub lag: Option<f64>,
    /// The share of the readings that count as independent.
    independence: f64,
    /// The least and most that it can feel now of its own load and of that below. They differ
    /// because load may have changed at any moment between two readings.
    pub felt: [[f64; 2]; 2],
}

/// A point whose load is known.
struct Step {
    seconds: i64,
    loads: [f64; 2],
    celsius: Option<f64>,
}

/// Calls `visit` with each step's smoothed loads. `pick` chooses an interval's load from its ends.
fn smooth(
    steps: &[Step],
    lag: f64,
    pick: impl Fn(f64, f64) -> f64,
    mut visit: impl FnMut(usize, [f64; 2]),
) {
    let (mut felt, mut before, mut kept) = ([0.0; 2], [0.0; 2], (0, 1.0));
    for (at, &Step { seconds, loads, .. }) in steps.iter().enumerate() {
        if seconds > FORGOTTEN_SECONDS {
            (felt, before) = (loads, loads);
        } else if seconds != kept.0 {
            kept = (seconds, (-seconds as f64 / lag).exp());
        }
        let towards = [pick(before[0], loads[0]), pick(before[1], loads[1])];
        felt = [0, 1].map(|of| towards[of] + (felt[of] - towards[of]) * kept.1);
        before = loads;
        visit(at, felt);
    }
}

impl Digest {
    /// `below` holds the load of the slot below at each point, or is empty.
    pub fn of(points: &[Point], below: &[Option<f64>]) -> Self {
        // While the node below was silent its warmth is unknown, and would pass for this one's own.
        let needs_below = 4 * below.iter().flatten().count() > points.len();
        let (mut steps, mut previous, mut span) = (Vec::with_capacity(points.len()), None, 0);
        for (at, point) in points.iter().enumerate() {
            let Some(load) = point.load else { continue };
            let below = below.get(at).copied().flatten();
            let seconds = previous.replace(point.second).map(|before| point.second - before);
            span += seconds.unwrap_or(0).min(INDEPENDENT_SECONDS as i64);
            steps.push(Step {
                seconds: seconds.unwrap_or(i64::MAX),
                loads: [load, below.unwrap_or(0.0)],
                celsius: point.celsius.filter(|_| below.is_some() || !needs_below),
            });
        }
        let halves_at = |lag: f64| {
            let mut halves = [Sums::default(); 2];
            smooth(
                &steps,
                lag,
                |_, load| load,
                |at, felt| {
                    let half = &mut halves[usize::from(2 * at >= steps.len())];
                    steps[at].celsius.into_iter().for_each(|celsius| half.add(felt, celsius));
                },
            );
            halves
        };
        let (mut halves, mut lag) = (halves_at(USUAL_LAG), None);
        if halves[0].plus(&halves[1], 1.0).has_varied() {
            let tried = LAGS.map(|lag| (halves_at(lag), Some(lag)));
            let scored = tried.map(|it| (it.0[0].noise() * it.0[1].noise().max(0.1), it));
            let best = scored.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
            (halves, lag) = best.map_or((halves, lag), |(_, best)| best);
        }
        let felt = [f64::min, f64::max].map(|pick| {
            let mut last = [0.0; 2];
            smooth(&steps, lag.unwrap_or(USUAL_LAG), pick, |_, felt| last = felt);
            last
        });
        let independence = (1.0 + span as f64 / INDEPENDENT_SECONDS) / steps.len().max(1) as f64;
        Self { halves, lag, independence, felt }
    }

    pub fn whole(&self) -> Sums {
        self.halves[0].plus(&self.halves[1], 1.0)
    }

    /// Whether the older half is long enough to stand for the node's past.
    pub fn has_past(&self) -> bool {
        self.halves[0].count() * self.independence >= 8.0
    }

    pub fn fit(&self, sums: &Sums, prior: &Prior) -> Fit {
        sums.fit(prior, self.independence / sums.noise().max(1.0))
    }
}

/// A straight line through points: mostly, how a socket or a core differs from its whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gap {
    n: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
}

impl Gap {
    pub fn add(&mut self, x: f64, y: f64) {
        let Self { n, xx, xy, .. } = *self;
        *self = Self { n: n + 1.0, x: self.x + x, y: self.y + y, xx: xx + x * x, xy: xy + x * y };
    }

    /// Its height at zero and its slope, which `stiffness` pulls towards none.
    pub fn line(&self, stiffness: f64) -> (f64, f64) {
        let Self { n, x, y, xx, xy } = *self;
        let slope = (xy - x * y / n) / (xx - x * x / n + stiffness).max(1e-9);
        ((y - slope * x) / n, slope)
    }

    /// The curve of the part, given that of the whole.
    pub fn upon(&self, whole: &Curve) -> Option<Curve> {
        let (idle, rise) = (self.n > 0.0).then(|| self.line(0.2))?;
        Some(Curve { idle: whole.idle + idle, rise: whole.rise + rise, ..*whole })
    }
}
