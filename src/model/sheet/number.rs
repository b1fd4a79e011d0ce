//! Numbers as spreadsheets write them: `1,234.5`, `1.234,5`, `1 234,5` or `1'234.5`.

/// The decimal marks. Each parts thousands where the other is the decimal one.
const MARKS: [char; 2] = ['.', ','];
const GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// A cell such as `1,200`, of which its column does not say what it means.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` could be thousands or a fraction")]
pub struct TwoReadings(String);

impl TwoReadings {
    pub const HINT: &str = "write it as in 1200 or 1.2";
}

/// What the cells of one column prove of each of the `MARKS`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Notation {
    decimal: [bool; 2],
    thousands: [bool; 2],
    /// With nothing proved, `1.200` is a fraction.
    pub trusts_points: bool,
}

impl Notation {
    pub fn learn(&mut self, cell: &str) {
        let decimal = match readings(cell) {
            [Some(_), None] => 0,
            [None, Some(_)] => 1,
            _ => return,
        };
        self.decimal[decimal] |= cell.contains(MARKS[decimal]);
        self.thousands[1 - decimal] |= cell.contains(MARKS[1 - decimal]);
    }

    /// `None` if the cell is no finite number.
    pub fn read(&self, cell: &str) -> Result<Option<f64>, TwoReadings> {
        let readings = readings(cell);
        if readings.contains(&None) || readings[0] == readings[1] {
            return Ok(readings[0].or(readings[1]));
        }
        let mark = usize::from(cell.contains(','));
        match (self.decimal[mark], self.thousands[mark]) {
            (true, false) => Ok(readings[mark]),
            (false, true) => Ok(readings[1 - mark]),
            (false, false) if mark == 0 && self.trusts_points && !self.decimal[1] => {
                Ok(readings[0])
            }
            _ => Err(TwoReadings(cell.to_owned())),
        }
    }
}

/// The cell's value with a decimal point, and with a decimal comma.
fn readings(cell: &str) -> [Option<f64>; 2] {
    if let Ok(whole) = cell.parse::<i32>() {
        return [Some(whole.into()); 2];
    }
    // 192.168.100.200 is an address.
    if cell.matches('.').count() > 2 && !cell.contains(',') {
        return [None; 2];
    }
    let cell = cell.replace('−', "-");
    [0, 1].map(|decimal| {
        let (whole, fraction) = cell.split_once(MARKS[decimal]).unwrap_or((&cell, ""));
        let parts = |c| c == MARKS[1 - decimal] || GAPS.contains(&c);
        let mut groups = whole.trim_start_matches(['-', '+']).split(parts);
        let leads =
            groups.next().is_some_and(|it| matches!(it.len(), 1..=3) && !it.starts_with('0'));
        if !groups.all(|it| leads && it.len() == 3 && it.bytes().all(|it| it.is_ascii_digit())) {
            return None;
        }
        let mut plain = whole.replace(parts, "");
        if whole.len() < cell.len() {
            plain.extend([".", fraction]);
        }
        plain.parse().ok().filter(|number: &f64| number.is_finite())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(cell: &str, beside: &str) -> Result<Option<f64>, TwoReadings> {
        let mut notation = Notation::default();
        notation.learn(beside);
        notation.read(cell)
    }

    #[test]
    fn a_cell_with_one_reading_needs_no_other() {
        for cell in ["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", "1'234.5", "1,2345E+03"] {
            assert_eq!(read(cell, ""), Ok(Some(1234.5)), "{cell}");
        }
        assert_eq!(read("−0,125", ""), Ok(Some(-0.125)));
        assert_eq!(read("1.234.567", ""), Ok(Some(1_234_567.0)));
        for cell in ["", ".", "1 2", "1,2,3", "1.2.3", "192.168.100.200", "inf", "1e999", "4G"] {
            assert_eq!(read(cell, ""), Ok(None), "{cell}");
        }
    }

    #[test]
    fn a_cell_with_two_readings_follows_its_column() {
        for (cell, beside, value) in [
            ("1,200", "0,5", Some(1.2)),
            ("1,200", "2,345.5", Some(1200.0)),
            ("1.200", "0.125", Some(1.2)),
            ("1.200", "2.345,5", Some(1200.0)),
            ("1,200", "950", None),
            ("1,200", "0.5", None),
            ("1.200", "0,5", None),
        ] {
            assert_eq!(read(cell, beside).ok(), value.map(Some), "{cell} beside {beside}");
        }
    }

    proptest! {
        #[test]
        fn a_number_is_read_right_or_not_at_all(
            whole in prop_oneof![0..2_000u32, 0..999_999_999u32],
            fraction in "[0-9]{0,4}",
            (decimal, gap) in prop::sample::select(
                &[(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " ")][..]),
        ) {
            let digits = whole.to_string();
            let groups = digits.as_bytes().rchunks(3).rev().map(|it| str::from_utf8(it).unwrap());
            let cell = format!("{}{decimal}{fraction}", Vec::from_iter(groups).join(gap));
            let (cell, meant) = (cell.trim_end_matches(decimal), format!("{whole}.{fraction}").parse().ok());
            prop_assert_eq!(read(cell, "").unwrap_or(meant), meant);
            prop_assert_eq!(read(cell, &format!("1{gap}234{decimal}5")), Ok(meant));
        }
    }
}
