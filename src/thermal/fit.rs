//! Least squares with a prior, which lets a node with little history lean on what is usual.
//!
//! Every model here is `celsius = a + b * x + c * y`. `profile` and `series` say what x and y are.

use super::median;

pub const USUAL_LAG: f64 = 45.0;
/// Readings closer than this repeat each other's errors.
const INDEPENDENT_SECONDS: i64 = 30;
/// After a longer silence, the load before it no longer matters.
const FORGOTTEN_SECONDS: i64 = 300;

/// What heats a part: x and y.
pub type Inputs = [f64; 2];

/// A model's terms, and how far each is expected to stray.
#[derive(Clone, Copy, Debug)]
pub struct Prior {
    pub terms: [f64; 3],
    pub spread: [f64; 3],
}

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

/// Fitted terms, and how firmly the data fix them.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub terms: [f64; 3],
    precision: Matrix,
}

impl Fit {
    pub fn at(&self, [x, y]: Inputs) -> f64 {
        dot(self.terms, [1.0, x, y])
    }

    /// The standard error of that prediction.
    pub fn doubt(&self, [x, y]: Inputs) -> f64 {
        dot([1.0, x, y], solve(&self.precision, [1.0, x, y])).max(0.0).sqrt()
    }

    /// Of a group. Each node has one vote, and one that fits badly has less.
    pub fn of_group(nodes: &[Sums], prior: &Prior) -> Self {
        let (mut fit, mut tolerance) = (Sums::default().fit(prior, 0.0), f64::INFINITY);
        for _ in 0..5 {
            let pooled = nodes.iter().fold(Sums::default(), |pooled, own| {
                pooled.plus(own, 1.0 / (1.0 + own.error(&fit) / tolerance) / own.count().max(1.0))
            });
            fit = pooled.fit(prior, 0.1);
            tolerance = 4.0 * median(nodes.iter().map(|own| own.error(&fit))).unwrap_or(0.0) + 4.0;
        }
        fit
    }
}

impl Sums {
    pub fn add(&mut self, [x, y]: Inputs, celsius: f64) {
        for (term, by) in [1.0, x, y].into_iter().enumerate() {
            let row = &mut self.xx[term];
            *row = [row[0] + by, row[1] + by * x, row[2] + by * y];
            self.xy[term] += by * celsius;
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

    pub fn mean_inputs(&self) -> Inputs {
        [1, 2].map(|term| self.xx[0][term] / self.count().max(1.0))
    }

    /// Whether x moved enough to tell its effect from the constant.
    pub fn has_varied(&self) -> bool {
        let n = self.count();
        n >= 20.0 && self.xx[1][1] / n - (self.xx[0][1] / n).powi(2) >= 0.01
    }

    /// The mean squared error of a fit.
    fn error(&self, &Fit { terms, .. }: &Fit) -> f64 {
        let squares = dot(terms, self.xx.map(|row| dot(row, terms)));
        (self.yy - 2.0 * dot(terms, self.xy) + squares).max(0.0) / self.count().max(1.0)
    }

    /// `weight` is the inverse of one reading's variance.
    fn fit(&self, prior: &Prior, weight: f64) -> Fit {
        let (mut precision, mut right) =
            (self.xx.map(|row| row.map(|it| it * weight)), self.xy.map(|it| it * weight));
        for (term, (mean, spread)) in prior.terms.into_iter().zip(prior.spread).enumerate() {
            precision[term][term] += spread.powi(-2);
            right[term] += mean * spread.powi(-2);
        }
        Fit { terms: solve(&precision, right), precision }
    }

    /// The mean squared error that no fit removes.
    pub fn noise(&self) -> f64 {
        const LOOSE: Prior = Prior { terms: [36.0, 32.0, 2.0], spread: [15.0, 15.0, 5.0] };
        self.error(&self.fit(&LOOSE, 1.0))
    }
}

/// One part's readings.
#[derive(Clone, Copy, Debug, Default)]
pub struct FitRecord {
    /// The half that a recent fault has not touched.
    pub older: Sums,
    pub newer: Sums,
    /// The share of the readings that count as independent.
    independence: f64,
}

impl FitRecord {
    /// An empty one, for readings that come these seconds apart.
    pub fn for_steps(steps: impl ExactSizeIterator<Item = i64>) -> Self {
        let count = steps.len().max(1) as f64;
        let span: i64 = steps.map(|seconds| seconds.min(INDEPENDENT_SECONDS)).sum();
        Self { independence: span as f64 / INDEPENDENT_SECONDS as f64 / count, ..Self::default() }
    }

    pub fn half(&mut self, at: usize, of: usize) -> &mut Sums {
        if 2 * at < of { &mut self.older } else { &mut self.newer }
    }

    pub fn whole(&self) -> Sums {
        self.older.plus(&self.newer, 1.0)
    }

    /// Whether the older half is long enough to stand for the node's past.
    pub fn has_past(&self) -> bool {
        self.older.count() * self.independence >= 8.0
    }

    /// What speaks for the node among its peers.
    pub fn vote(&self) -> Sums {
        if self.has_past() { self.older } else { self.whole() }
    }

    pub fn fit(&self, sums: &Sums, prior: &Prior) -> Fit {
        sums.fit(prior, self.independence / sums.noise().max(1.0))
    }
}

/// Smooths inputs as a heat sink does.
#[derive(Clone, Copy, Debug)]
pub struct HeatSink {
    lag: f64,
    /// The latest step, and the share of the heat that outlasts it. Steps repeat, and `exp` is slow.
    seconds: i64,
    kept: f64,
    before: Inputs,
    pub felt: Inputs,
    /// The least and most that it can feel. Inputs may change at any moment between two readings.
    pub least: Inputs,
    pub most: Inputs,
}

impl HeatSink {
    pub fn new(lag: f64) -> Self {
        let none = [0.0; 2];
        Self { lag, seconds: 0, kept: 1.0, before: none, felt: none, least: none, most: none }
    }

    /// The first step must be `i64::MAX` seconds long.
    pub fn step(&mut self, seconds: i64, inputs: Inputs) {
        if seconds > FORGOTTEN_SECONDS {
            (self.before, self.felt, self.least, self.most) = (inputs, inputs, inputs, inputs);
            return;
        }
        if seconds != self.seconds {
            (self.seconds, self.kept) = (seconds, (-seconds as f64 / self.lag).exp());
        }
        for (of, (now, before)) in inputs.into_iter().zip(self.before).enumerate() {
            let settle = |felt: &mut f64, to: f64| *felt = to + (*felt - to) * self.kept;
            settle(&mut self.felt[of], now);
            settle(&mut self.least[of], now.min(before));
            settle(&mut self.most[of], now.max(before));
        }
        self.before = inputs;
    }
}

/// A straight line through points.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    n: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
}

impl Line {
    pub fn add(&mut self, x: f64, y: f64) {
        self.join(&Self { n: 1.0, x, y, xx: x * x, xy: x * y });
    }

    pub fn join(&mut self, other: &Self) {
        let Self { n, x, y, xx, xy } = *other;
        *self = Self {
            n: self.n + n,
            x: self.x + x,
            y: self.y + y,
            xx: self.xx + xx,
            xy: self.xy + xy,
        };
    }

    pub fn variance(&self) -> f64 {
        self.xx / self.n.max(1.0) - (self.x / self.n.max(1.0)).powi(2)
    }

    /// Its height at zero and its slope, which `stiffness` pulls towards none.
    pub fn terms(&self, stiffness: f64) -> Option<[f64; 2]> {
        let Self { n, x, y, xx, xy } = *self;
        let slope = (xy - x * y / n) / (xx - x * x / n + stiffness).max(1e-9);
        (n > 0.0).then_some([(y - slope * x) / n, slope])
    }
}
