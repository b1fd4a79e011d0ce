//! Amounts as Slurm spells them.

/// Slurm's, which is a power of 1024.
pub const MB: f64 = 1024.0 * 1024.0;

pub fn is_numeral(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

/// Digits and a point, with no sign or exponent.
pub fn decimal(text: &str) -> Option<f64> {
    let text = text.trim();
    text.chars().all(is_numeral).then(|| text.parse().ok())?
}

/// The forms in sbatch(1): M:S, H:M:S, D-H, D-H:M and D-H:M:S, in seconds.
pub fn slurm_time(text: &str) -> Option<f64> {
    let (days, clock) = match text.trim().split_once('-') {
        Some((days, clock)) => (Some(decimal(days)?), clock),
        None => (None, text),
    };
    let parts: Vec<_> = clock.split(':').map(decimal).collect::<Option<_>>()?;
    let units: &[f64] = match (days, parts.len()) {
        (None, 2) => &[60.0, 1.0],
        (None, 3) | (Some(_), 1..=3) => &[3_600.0, 60.0, 1.0],
        _ => return None,
    };
    let clock: f64 = parts.iter().zip(units).map(|(part, unit)| part * unit).sum();
    Some(days.unwrap_or(0.0) * 86_400.0 + clock)
}

pub fn minutes(field: &str) -> Option<u32> {
    Some((slurm_time(field)? / 60.0).ceil() as u32)
}

/// A number, whose K, M, G, T and P are powers of 1024.
pub fn amount(field: &str) -> Option<f64> {
    let power = "KMGTP".chars().position(|unit| field.ends_with(unit));
    let number: f64 = field[..field.len() - usize::from(power.is_some())].parse().ok()?;
    Some(number * 1024f64.powi(power.map_or(0, |power| power as i32 + 1)))
}

/// An allocation or limit of memory, which without a unit is in MB already.
pub fn megabytes(field: &str) -> Option<u64> {
    field.parse().ok().or_else(|| Some((amount(field)? / MB).round() as u64))
}
