//! A fixed mix of floating-point work, in the manner of Curnow and Wichmann's Whetstone: array
//! arithmetic, trigonometry, procedure calls and standard functions.
//!
//! Figures in history are comparable only while the mix stays as it is.

use std::hint::black_box;

/// How often a round does each of its four modules.
const REPEATS: [u32; 4] = [40, 4, 90, 8];
/// The operations in one pass of each, with a function counted as one.
const OPERATIONS: [u32; 4] = [16, 11, 6, 4];

pub fn operations_per_round() -> f64 {
    REPEATS.iter().zip(OPERATIONS).map(|(repeats, each)| f64::from(repeats * each)).sum()
}

#[inline(never)]
fn procedure(x: f64, y: f64, damping: f64) -> f64 {
    let first = damping * (x + y);
    (first + damping * (first + y)) / 2.0
}

/// Every round starts afresh from values that the compiler cannot see, so each costs the same.
pub fn round() -> f64 {
    let (damping, start) = black_box((0.499_975, 0.75));
    let mut cells = [start, -start, -start, -start];
    for _ in 0..REPEATS[0] {
        cells[0] = (cells[0] + cells[1] + cells[2] - cells[3]) * damping;
        cells[1] = (cells[0] + cells[1] - cells[2] + cells[3]) * damping;
        cells[2] = (cells[0] - cells[1] + cells[2] + cells[3]) * damping;
        cells[3] = (cells[1] - cells[0] + cells[2] + cells[3]) * damping;
    }
    let mut angle: f64 = start;
    for _ in 0..REPEATS[1] {
        let ratio = 2.0 * angle.sin() * angle.cos() / ((angle + start).cos() + 2.0);
        angle = damping * ratio.atan() + start;
    }
    let called = (0..REPEATS[2]).fold(start, |x, _| procedure(x, start, damping));
    let rooted =
        (0..REPEATS[3]).fold(start, |x: f64, _| (x.ln() / (damping + 0.000_05)).exp().sqrt());
    black_box(cells.iter().sum::<f64>() + angle + called + rooted)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_work_stays_among_ordinary_numbers_and_the_mix_is_fixed() {
        assert!(super::round().is_normal());
        assert_eq!(super::operations_per_round(), 1_256.0);
    }
}
