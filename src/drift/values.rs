//! Which values count as the same: spacing never matters, and neither does numeric jitter.

use std::cmp::Ordering;

use rustc_hash::FxHashMap;

use super::table::same;
use crate::model::Text;

/// Like machines differ by less than this in usable memory; one module of 48 is more.
const JITTER: f64 = 0.015;
/// Nobody chooses a value this close to the usual one.
const HAIR: f64 = 1e-4;

/// How far a key's numbers may differ and still count as one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    Exact,
    /// Jitter is forgiven if the values show that the key has it.
    Learned,
    Jitter,
}

/// The whole numbers that a value consists of.
pub fn numbers(value: &str) -> Option<Vec<f64>> {
    let numbers = value.split_whitespace().map(|word| word.parse::<u64>().ok().map(|n| n as f64));
    numbers.collect::<Option<Vec<_>>>().filter(|numbers| !numbers.is_empty())
}

/// How much of something a node has. What is absent, it has none of.
pub fn amount(value: Option<&Text>) -> Option<u64> {
    value.map_or(Some(0), |value| value.trim().parse().ok())
}

/// Orders versions as RPM does, and microcode revisions as the hexadecimal numbers that they are.
pub fn version_order(a: &str, b: &str) -> Option<Ordering> {
    let hex = |text: &str| u64::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok();
    let has_number = |text: &str| text.contains(|c: char| c.is_ascii_digit());
    match (hex(a), hex(b)) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => (has_number(a) && has_number(b))
            .then(|| rpm_version::rpm_evr_compare(a.trim(), b.trim())),
    }
}

/// Whether it begins as 1.13.2 does. Two numbers may be a fraction, and four an address.
pub fn looks_like_a_version(value: &str) -> bool {
    let value = value.trim().trim_start_matches('v');
    let numbers = value.split(['-', '+', '~', '_']).next().unwrap_or_default().split('.');
    numbers.clone().count() == 3 && numbers.into_iter().all(|number| number.parse::<u32>().is_ok())
}

/// Whether it could be an address or a host's name, and not a number or a choice.
pub fn looks_like_an_address(value: &str) -> bool {
    let is_number = |word: &str| word.parse::<f64>().is_ok() || word.starts_with("0x");
    value.split_whitespace().any(|word| !is_number(word) && word.contains(char::is_numeric))
}

fn within(share: f64, a: &[f64], b: &[f64]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() <= share * a.max(*b))
}

pub fn alike(a: Option<&Text>, b: Option<&Text>, tolerance: Tolerance) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
    let share = match tolerance {
        Tolerance::Exact => None,
        Tolerance::Learned => Some(HAIR),
        Tolerance::Jitter => Some(JITTER),
    };
    same(a, b)
        || a.split_whitespace().eq(b.split_whitespace())
        || share.is_some_and(|share| {
            numbers(a).zip(numbers(b)).is_some_and(|(a, b)| within(share, &a, &b))
        })
}

/// Whether `value` stands to `usual` as `size` does to `usual_size`.
pub fn in_proportion(value: &str, usual: &str, size: f64, usual_size: f64) -> bool {
    numbers(value).zip(numbers(usual)).is_some_and(|(value, usual)| {
        let scaled: Vec<_> = usual.iter().map(|number| number * size / usual_size).collect();
        // A small number that halves or falls to zero does so by coincidence.
        value.iter().all(|&number| number >= 100.0) && within(JITTER, &value, &scaled)
    })
}

/// Numbers the values so that those which count as the same share a number.
/// Also gives the tolerance that the key turned out to have.
pub fn classify<'a>(
    values: impl Iterator<Item = Option<&'a Text>>,
    mut tolerance: Tolerance,
) -> (Vec<usize>, Tolerance) {
    let mut distinct: Vec<Option<&Text>> = Vec::new();
    let mut known = FxHashMap::<Option<Vec<&str>>, usize>::default();
    let mut last: Option<(Option<*const str>, usize)> = None;
    let codes = values.map(|value| {
        let address = value.map(Text::as_ptr);
        let code = last.filter(|last| last.0 == address).map(|last| last.1).unwrap_or_else(|| {
            *known.entry(value.map(|text| text.split_whitespace().collect())).or_insert_with(|| {
                distinct.push(value);
                distinct.len() - 1
            })
        });
        last = Some((address, code));
        code
    });
    let mut codes: Vec<usize> = codes.collect();
    if tolerance == Tolerance::Exact {
        return (codes, tolerance);
    }

    let numeric = distinct.iter().enumerate();
    let mut numeric: Vec<_> =
        numeric.filter_map(|(code, value)| Some((numbers((*value)?)?, code))).collect();
    numeric.sort_by(|a, b| a.0[0].total_cmp(&b.0[0]));
    let clusters = |share: f64| numeric.chunk_by(move |a, b| within(share, &a.0, &b.0));
    // One near miss may be a typing error. Several are the key's nature, unless nearly all nodes
    // hit one value exactly.
    let mut holders = vec![0; distinct.len()];
    codes.iter().for_each(|&code| holders[code] += 1);
    let is_set = holders.iter().any(|&count| 5 * count >= 4 * codes.len());
    if numeric.len() - clusters(JITTER).count() >= 2 && !is_set {
        tolerance = Tolerance::Jitter;
    }
    let mut classes: Vec<usize> = (0..distinct.len()).collect();
    for cluster in clusters(if tolerance == Tolerance::Jitter { JITTER } else { HAIR }) {
        cluster.iter().for_each(|(_, code)| classes[*code] = cluster[0].1);
    }
    codes.iter_mut().for_each(|code| *code = classes[*code]);
    (codes, tolerance)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn distinct(values: &[&str], tolerance: Tolerance) -> usize {
        let values: Vec<Text> = values.iter().map(|&value| value.into()).collect();
        let (classes, _) = classify(values.iter().map(Some), tolerance);
        classes.iter().collect::<std::collections::BTreeSet<_>>().len()
    }

    #[test]
    fn spacing_never_matters() {
        assert_eq!(distinct(&["1\t2", "1 2", " 1  2\n", "12"], Tolerance::Exact), 2);
    }

    #[test]
    fn versions_are_ordered_by_their_numbers() {
        for (lower, higher) in [
            ("1.9.0", "1.13.2"),
            ("5.14.0-70.el9", "5.14.0-362.el9"),
            ("9.9-1", "1:1.0-1"),
            ("2.0~rc1", "2.0"),
            ("0xd0003a5", "0xd001000"),
            ("U32 v2.9", "U32 v2.10"),
        ] {
            assert_eq!(version_order(lower, higher), Some(Ordering::Less), "{lower} {higher}");
        }
        assert_eq!(version_order("unknown", "1.0"), None);
        let shapes = ["v1.13.2-4", "400.00", "10.0.0.1", "10.0.0.1@o2ib"];
        assert_eq!(shapes.map(looks_like_a_version), [true, false, false, false]);
    }

    #[test]
    fn jitter_is_learned_from_several_near_values() {
        assert_eq!(distinct(&["9000", "9000", "8990"], Tolerance::Learned), 2);
        assert_eq!(distinct(&["9000", "9011", "8990", "8400"], Tolerance::Learned), 2);
        assert_eq!(distinct(&["9000", "9011", "8990"], Tolerance::Exact), 3);
        assert_eq!(distinct(&["9000 18000", "8990 17980", "9000 9"], Tolerance::Jitter), 2);
    }
}
