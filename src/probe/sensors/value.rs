//! Telling a temperature from a failed or absurd reading.

use crate::model::{Celsius, Text};

/// A real reading passes however alarming it is. Only what no working part can show is refused.
pub fn plausible(degrees: f64) -> Result<Celsius, Text> {
    // An input with nothing wired to it rests at zero, or at an end of a signed byte.
    if degrees == 0.0 || (127.0..=128.0).contains(&degrees.abs()) {
        Err(format!("stuck at {degrees}").into())
    } else if degrees > -40.0 && degrees <= 150.0 {
        Ok(Celsius(degrees))
    } else {
        Err(format!("absurd reading {degrees}").into())
    }
}

/// The text of a sysfs file, which counts millidegrees.
pub fn reading(text: &str) -> Result<Celsius, Text> {
    match text.trim() {
        "" => Err("empty".into()),
        text => plausible(text.parse::<i64>().map_err(|_| "not a number")? as f64 / 1000.0),
    }
}

/// Drivers spell "no limit" as zero, absolute zero or a huge number.
pub fn limit(millidegrees: i64) -> Option<Celsius> {
    (1..=200_000).contains(&millidegrees).then(|| Celsius(millidegrees as f64 / 1000.0))
}
