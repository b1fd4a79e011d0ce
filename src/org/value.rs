//! What a property can hold, and how people spell it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexSet;

use crate::model::Text;
use crate::slurm::state::amount::{MB, decimal, is_numeral, slurm_time};

pub const MINUTE: f64 = 60.0;

const TIME_UNITS: [(f64, &[&str]); 5] = [
    (604_800.0, &["w", "week", "weeks"]),
    (86_400.0, &["d", "day", "days"]),
    (3_600.0, &["h", "hr", "hrs", "hour", "hours"]),
    (MINUTE, &["m", "min", "mins", "minute", "minutes"]),
    (1.0, &["s", "sec", "secs", "second", "seconds"]),
];
/// Powers of 1024, as in Slurm.
const SIZE_UNITS: &str = "KMGTP";

/// A property's type, which all its values share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueKind {
    Number,
    Duration,
    Size,
    Boolean,
    Text,
    List,
}

/// What a unit states or inherits for one property.
#[derive(Clone, Debug)]
pub enum Value {
    /// A number, a duration in seconds or a size in bytes. Infinity is `unlimited`; none is NaN.
    Amount(ValueKind, f64),
    Boolean(bool),
    Text(Text),
    /// Without repeats. Order does not count in comparisons.
    List(Arc<IndexSet<Value>>),
}

impl ValueKind {
    pub const ALL: [Self; 6] =
        [Self::Number, Self::Duration, Self::Size, Self::Boolean, Self::Text, Self::List];

    pub fn name(self) -> &'static str {
        match self {
            Self::Number => "number",
            Self::Duration => "duration",
            Self::Size => "size",
            Self::Boolean => "boolean",
            Self::Text => "text",
            Self::List => "list",
        }
    }

    /// As a sentence calls one value.
    pub(super) fn noun(self) -> String {
        if self == Self::Text { "text".to_owned() } else { format!("a {}", self.name()) }
    }

    pub(super) fn is_amount(self) -> bool {
        matches!(self, Self::Number | Self::Duration | Self::Size)
    }

    /// What a bare number counts, as in Slurm: minutes and megabytes.
    fn bare_unit(self) -> f64 {
        match self {
            Self::Duration => MINUTE,
            Self::Size => MB,
            _ => 1.0,
        }
    }

    /// A value as written, taken as one of this kind.
    pub(super) fn read(self, written: &Value) -> Option<Value> {
        let amount = match (self, written) {
            _ if written.kind() == self => return Some(written.clone()),
            (Self::Text, Value::Amount(..) | Value::Boolean(_)) => {
                return Some(Value::Text(written.to_string().into()));
            }
            (Self::List, Value::Text(text)) => return Some(Value::words(text.split(','))),
            (Self::Boolean | Self::Text | Self::List, _) => None,
            (_, Value::Amount(_, number)) => Some(number * self.bare_unit()),
            (_, Value::Text(text)) if is_unlimited(text) => Some(f64::INFINITY),
            (_, Value::Text(text)) => match (self, decimal(text)) {
                (_, Some(number)) => Some(number * self.bare_unit()),
                (Self::Duration, _) => slurm_time(text).or_else(|| spelled_time(text)),
                (Self::Size, _) => size(text),
                _ => None,
            },
            _ => None,
        };
        amount.map(|amount| Value::Amount(self, amount))
    }
}

impl Value {
    pub(super) fn number(number: f64) -> Self {
        Self::Amount(ValueKind::Number, number)
    }

    pub(super) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(Arc::new(items.into_iter().collect()))
    }

    pub(super) fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        let words = words.into_iter().map(str::trim).filter(|word| !word.is_empty());
        Self::list(words.map(|word| Self::Text(word.into())))
    }

    pub fn kind(&self) -> ValueKind {
        match self {
            Self::Amount(kind, _) => *kind,
            Self::Boolean(_) => ValueKind::Boolean,
            Self::Text(_) => ValueKind::Text,
            Self::List(_) => ValueKind::List,
        }
    }

    pub fn amount(&self) -> Option<f64> {
        if let Self::Amount(_, amount) = self { Some(*amount) } else { None }
    }

    /// In what Slurm counts: things, minutes or megabytes.
    pub(super) fn in_slurm_units(&self) -> Option<f64> {
        Some(self.amount()? / self.kind().bare_unit())
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &Self> {
        let items = if let Self::List(items) = self { Some(items.iter()) } else { None };
        items.into_iter().flatten()
    }

    /// The kind that it shows by itself. "120", "2-12" and "unlimited" could be several.
    pub(super) fn evident_kind(&self) -> Option<ValueKind> {
        let Self::Text(text) = self else { return Some(self.kind()) };
        match slurm_time(text) {
            _ if is_unlimited(text) || decimal(text).is_some() => None,
            Some(_) => text.contains(':').then_some(ValueKind::Duration),
            // 5m is minutes and 5M megabytes.
            None if !text.ends_with('M') && spelled_time(text).is_some() => {
                Some(ValueKind::Duration)
            }
            None => Some(if size(text).is_some() { ValueKind::Size } else { ValueKind::Text }),
        }
    }
}

pub fn is_unlimited(text: &str) -> bool {
    ["unlimited", "infinite"].iter().any(|word| text.trim().eq_ignore_ascii_case(word))
}

/// 90m, 1d12h, 2 hours.
fn spelled_time(text: &str) -> Option<f64> {
    let (mut rest, mut seconds) = (text.trim(), None);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeral(c))?);
        let (number, (unit, after)) =
            (decimal(number)?, after.split_at(after.find(is_numeral).unwrap_or(after.len())));
        let unit = unit.trim().to_lowercase();
        let (scale, _) = TIME_UNITS.iter().find(|(_, names)| names.contains(&&*unit))?;
        (rest, seconds) = (after, Some(seconds.unwrap_or(0.0) + number * scale));
    }
    seconds
}

/// 500G, 1.5 TB, 64GiB.
fn size(text: &str) -> Option<f64> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c| !is_numeral(c))?);
    let (number, unit) = (decimal(number)?, unit.trim().to_uppercase());
    let prefix = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(&unit);
    let power = SIZE_UNITS.find(prefix.parse::<char>().ok()?)?;
    Some(number * 1024f64.powi(power as i32 + 1))
}

/// Without the noise that arithmetic leaves in the last places.
fn rounded(number: f64) -> f64 {
    if number.abs() < 1e9 { (number * 1e6).round() / 1e6 + 0.0 } else { number }
}

fn write_time(f: &mut fmt::Formatter, seconds: f64) -> fmt::Result {
    let mut rest = seconds.round();
    if rest <= 0.0 {
        return write!(f, "{}s", rest + 0.0);
    }
    for (unit, names) in &TIME_UNITS[1..] {
        if rest >= *unit {
            write!(f, "{}{}", (rest / unit).floor(), names[0])?;
            rest %= unit;
        }
    }
    Ok(())
}

/// In the largest unit that gives it exactly, if one does.
fn write_size(f: &mut fmt::Formatter, bytes: f64) -> fmt::Result {
    let scaled =
        SIZE_UNITS.chars().zip(1..).map(|(unit, power)| (bytes / 1024f64.powi(power), unit));
    let fitting = scaled.filter(|(number, unit)| *number >= 1.0 || *unit == 'K');
    let exact = fitting.clone().filter(|(number, _)| (number * 4.0).fract() == 0.0).last();
    let (number, unit) = exact.or(fitting.last()).unwrap_or((0.0, 'K'));
    write!(f, "{}{unit}", (number * 100.0).round() / 100.0)
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Amount(_, amount) if amount.is_infinite() => f.write_str("unlimited"),
            Self::Amount(ValueKind::Duration, seconds) => write_time(f, *seconds),
            Self::Amount(ValueKind::Size, bytes) => write_size(f, *bytes),
            Self::Amount(_, number) => write!(f, "{}", rounded(*number)),
            Self::Boolean(truth) => write!(f, "{truth}"),
            Self::Text(text) => f.write_str(text),
            Self::List(items) => {
                write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Amount(kind, a), Self::Amount(same, b)) => {
                kind == same && (a == b || rounded(*a) == rounded(*b))
            }
            (Self::Boolean(a), Self::Boolean(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Amount(_, amount) => rounded(*amount).to_bits().hash(state),
            Self::Boolean(truth) => truth.hash(state),
            Self::Text(text) => text.hash(state),
            Self::List(items) => items.len().hash(state),
        }
    }
}
