//! The times of a table's rows, and whether they are in order.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, Weekday};
use regex::Regex;

use crate::model::sheet::SheetRow;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const HEADINGS: [&str; 5] = ["time", "timestamp", "epoch", "date", "datetime"];
/// Under these, a number is a time only if it is as large as 20240105.
const SHORT_HEADINGS: [&str; 6] = ["t", "ts", "day", "unix", "unixtime", "unix_time"];
/// Where year, month and day stand in each reading of a date such as 01/02/03.
const READINGS: [[usize; 3]; 3] = [[0, 1, 2], [2, 1, 0], [2, 0, 1]];
const HOUR: f64 = 3_600.0;

#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:\.[0-9]+)?))?\s*([AaPp]\.?[Mm])?").unwrap()
});

#[derive(Clone, Copy)]
struct Moment {
    date: Option<Date>,
    /// Since midnight, if it is a clock's; else any number that grows.
    seconds: f64,
    is_clock: bool,
}

impl Moment {
    /// A bare number is a time only as 20240105, or as Unix time in any unit.
    fn unix_seconds(self) -> Option<f64> {
        let midnight =
            |date: Date| date.duration_since(jiff::civil::date(1970, 1, 1)).as_secs_f64();
        match self.date {
            Some(date) => Some(midnight(date) + self.seconds),
            None if self.is_clock => Some(self.seconds),
            None if self.seconds < 1e9 => self.seconds.to_string().parse().ok().map(midnight),
            None => [1.0, 1e3, 1e6, 1e9]
                .map(|unit| self.seconds / unit)
                .into_iter()
                .find(|it| (1e9..1e10).contains(it)),
        }
    }

    fn follows(self, before: Self) -> bool {
        let back = before.seconds - self.seconds;
        let hour = (self.seconds / HOUR).floor();
        match self.date {
            _ if (self.date, self.seconds) >= (before.date, before.seconds) => true,
            // A clock without a date passes midnight.
            None => self.is_clock && back > 12.0 * HOUR,
            // When summer time ends, an hour of a Sunday's night comes twice.
            Some(date) => {
                before.date == Some(date)
                    && date.weekday() == Weekday::Sunday
                    && (1.0..=3.0).contains(&hour)
                    && (HOUR / 2.0..HOUR).contains(&back)
            }
        }
    }
}

/// The cell's date in each of the `READINGS` that makes one.
fn dates(text: &str) -> [Option<Date>; 3] {
    let is_letter = |c: char| c.is_ascii_alphabetic();
    let month = text.split(|c| !is_letter(c)).find_map(|word| {
        MONTHS.iter().position(|it| word.get(..3).is_some_and(|word| word.eq_ignore_ascii_case(it)))
    });
    let mut parts: Vec<_> =
        text.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty()).collect();
    let month = month.map(|at| (at + 1).to_string());
    let has_long_year = parts.iter().any(|it| it.len() == 4);
    let has_points = text.contains('.');
    match (&month, parts.len()) {
        (Some(month), 2) => parts.insert(1, month),
        (Some(month), 1) if has_long_year => parts = vec!["1", month.as_str(), parts[0]],
        (None, 2) if parts[0].len() == 4 && !has_points => parts.push("1"),
        (None, 3..) if has_long_year => {}
        // Names and versions have three numbers too.
        (None, 3) if text.trim().len() == 8 && !text.contains(is_letter) || text.contains('/') => {}
        _ => return [None; 3],
    }
    READINGS.map(|[year, of_month, day]| {
        // With points or a month's name, the month is in the middle, and a short year is last.
        let is_fixed = month.is_some() || has_points;
        let is_possible = (!is_fixed || of_month == 1 && (has_long_year || year == 2))
            && parts[year].len() == if has_long_year { 4 } else { 2 };
        let year = parts[year].parse::<i16>().ok()? + if has_long_year { 0 } else { 2000 };
        let date = Date::new(year, parts[of_month].parse().ok()?, parts[day].parse().ok()?).ok();
        date.filter(|_| is_possible && (1900..2200).contains(&year))
    })
}

/// Seconds since midnight, and what stands before them.
fn clock(cell: &str) -> Option<(f64, &str)> {
    let found = CLOCK.captures(cell)?;
    let part = |at| found.get(at).and_then(|it| it.as_str().parse().ok()).unwrap_or(0.0);
    let hour = match found.get(4) {
        Some(half) => {
            part(1) % 12.0 + if half.as_str().starts_with(['P', 'p']) { 12.0 } else { 0.0 }
        }
        None => part(1),
    };
    Some((hour * HOUR + part(2) * 60.0 + part(3), &cell[..found.get(0)?.start()]))
}

/// The row's time in each of the `READINGS`. A date's clock may have the next column.
fn moments(header: &SheetRow, row: &SheetRow, at: usize) -> [Option<Moment>; 3] {
    let cell = row.get(at).unwrap_or_default();
    let heading = header.get(at).unwrap_or_default().to_lowercase();
    let is_time = HEADINGS.contains(&&*heading);
    let undated = |seconds, is_clock| [Some(Moment { date: None, seconds, is_clock }); 3];
    // Beyond the first column, a `time` that is small says how long something took.
    if let Ok(number) = cell.parse::<f64>() {
        let is_stamp = SHORT_HEADINGS.contains(&&*heading) && number >= 19e6;
        let counts = number.is_finite() && (is_stamp || is_time && (at == 0 || number >= 1e9));
        return if counts { undated(number, false) } else { [None; 3] };
    }
    if let Ok(instant) = cell.parse::<Timestamp>() {
        return undated(instant.as_duration().as_secs_f64(), false);
    }
    let beside = || clock(row.get(at + 1)?).filter(|(_, before)| before.is_empty());
    let (seconds, date) = match clock(cell) {
        Some((seconds, "")) if is_time && at == 0 => return undated(seconds, true),
        Some(both) => both,
        None => (beside().map_or(0.0, |(seconds, _)| seconds), cell),
    };
    // date(1) puts the year last.
    let is_year = |it: &&str| it.len() == 4 && it.bytes().all(|it| it.is_ascii_digit());
    let year = cell[date.len()..].rsplit(' ').next().filter(is_year).unwrap_or_default();
    dates(&format!("{date}{year}"))
        .map(|date| date.and(Some(Moment { date, seconds, is_clock: true })))
}

/// The rows so far, in one of the `READINGS`.
#[derive(Default)]
struct Reading {
    last: Option<Moment>,
    /// How many rows had no time, and how many had a later one.
    unread: usize,
    later: usize,
    earlier: Option<SheetRow>,
}

/// The rows' times so far, under each way of reading them.
pub struct RowOrder<'a> {
    pub column: usize,
    /// The times are bare numbers.
    pub is_count: bool,
    header: &'a SheetRow,
    first: SheetRow,
    readings: [Reading; 3],
}

impl<'a> RowOrder<'a> {
    /// Goes by the first column that has a time in the first row.
    pub fn of(header: &'a SheetRow, first: &SheetRow, values_at: usize) -> Option<Self> {
        let has_time =
            |at| at != values_at && moments(header, first, at).iter().any(Option::is_some);
        let column = (0..first.len()).find(|&at| has_time(at))?;
        let is_count = first[column].parse::<f64>().is_ok_and(|it| it < 1e9);
        let readings = Default::default();
        let mut order = Self { column, is_count, header, first: first.clone(), readings };
        order.see(first);
        Some(order)
    }

    /// Says whether the row has a time.
    pub fn see(&mut self, row: &SheetRow) -> bool {
        let moments = moments(self.header, row, self.column);
        for (reading, now) in self.readings.iter_mut().zip(moments) {
            let Some(now) = now else {
                reading.unread += 1;
                continue;
            };
            match reading.last.replace(now) {
                Some(before) if !now.follows(before) => {
                    reading.earlier.get_or_insert_with(|| row.clone());
                }
                Some(before) => {
                    reading.later +=
                        usize::from((before.date, before.seconds) != (now.date, now.seconds))
                }
                None => {}
            }
        }
        moments.iter().any(Option::is_some)
    }

    /// Of the readings that fit the column best, one in which it is in order, if there is one.
    fn best(&self) -> Option<(usize, &Reading)> {
        let least = self.readings.iter().map(|it| it.unread).min()?;
        let fitting = self.readings.iter().enumerate().filter(|(_, it)| it.unread == least);
        fitting.max_by_key(|(_, it)| (it.earlier.is_none(), it.later == 0))
    }

    /// A row that is out of order in every reading that fits the column best.
    pub fn fault(&self) -> Option<(&SheetRow, &'static str)> {
        let (_, best) = self.best()?;
        Some(match best.earlier.as_ref()? {
            _ if best.later == 0 => (&self.first, "the newest row is first"),
            row => (row, "this time is earlier than the one above it"),
        })
    }

    /// A row's time, once all rows have been seen. A clock without a date counts from its midnight.
    pub fn seconds(&self, row: &SheetRow) -> Option<f64> {
        moments(self.header, row, self.column)[self.best()?.0]?.unix_seconds()
    }
}
