//! Text on its way to a terminal, and the wording that many messages share.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Deserializer, de};
use sha2::{Digest, Sha256};

/// Text that thousands of nodes may share.
pub type Text = Arc<str>;

/// One copy of each text, for all the nodes that show it.
#[derive(Default)]
pub struct Texts(Mutex<FxHashSet<Text>>);

impl Texts {
    /// Others wait while this is held.
    pub fn sharing(&self) -> impl FnMut(&str) -> Text {
        let mut known = super::lock(&self.0);
        // Before the set grows, it forgets what no node shows any longer.
        if known.len() > known.capacity() / 8 * 7 {
            known.retain(|text| Text::strong_count(text) > 1);
            let kept = known.len();
            known.reserve(kept);
        }
        move |text| {
            known.get(text).cloned().unwrap_or_else(|| {
                let text = Text::from(text);
                known.insert(text.clone());
                text
            })
        }
    }
}

/// Controls move the cursor or start escapes; direction marks reorder what follows them.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line that a terminal only displays. What could steer it is spelled out, as `\n` or `\u{1b}`,
/// so that two different values never look the same.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push(' '),
            c if steers_terminal(c) => shown.extend(c.escape_default()),
            c => shown.push(c),
        }
    }
    shown.into()
}

/// In hex, as `sha256sum` prints it.
pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// "1 node", "2 nodes".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b, c", and of a long list the first `most` "and 3 more".
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Text that is cut in the middle. For one that stands beside others, see [`clipped_among`].
pub fn clipped(text: &str, most: usize) -> String {
    let letters: Vec<char> = text.chars().collect();
    if letters.len() <= most {
        return text.to_owned();
    }
    let (head, tail) = ((most - 2) / 2, letters.len() - (most - 1) / 2);
    letters[..head].iter().chain(&['.', '.']).chain(&letters[tail..]).collect()
}

/// As [`clipped_among`], for any number of others. In sorted order, the most like it are next to it.
pub fn clipped_in(text: &str, sorted: &[String], most: usize) -> String {
    const EACH_SIDE: usize = 8;
    let at = sorted.partition_point(|other| other.as_str() < text);
    let near = at.saturating_sub(EACH_SIDE)..sorted.len().min(at + EACH_SIDE);
    clipped_among(text, &sorted[near], most)
}

/// Text in at most `most` letters, cut so as to keep where it first differs from each of `others`.
pub fn clipped_among(text: &str, others: &[impl AsRef<str>], most: usize) -> String {
    if text.chars().nth(most).is_none() {
        return text.to_owned();
    }
    let letters: Vec<char> = text.chars().collect();
    let parting = |other: &str| {
        let shared = letters.iter().zip(other.chars()).take_while(|(a, b)| *a == b).count();
        (other != text).then_some(shared.min(letters.len() - 1))
    };
    let mut partings = Vec::from_iter(others.iter().filter_map(|other| parting(other.as_ref())));
    // The text that is most like it is the hardest to tell from it.
    partings.sort_unstable_by(|a, b| b.cmp(a));
    partings.dedup();
    if partings.is_empty() {
        partings.push(0);
    }
    // The rest of a number or a word that differs comes first, and then whatever is nearest.
    let mut wanted = Vec::new();
    for (nth, &parting) in partings.iter().enumerate() {
        for at in parting.saturating_sub(most)..letters.len().min(parting + most + 1) {
            let between = &letters[at.min(parting)..=at.max(parting)];
            let is_apart = at != parting && !between.iter().all(|it| it.is_alphanumeric());
            wanted.push((is_apart, at.abs_diff(parting), nth, at));
        }
    }
    wanted.sort_unstable();
    // A mark that stands for one letter would save nothing.
    let spelled = |kept: &BTreeSet<usize>| {
        let (mut text, mut next) = (Vec::new(), 0);
        for &at in kept.iter().chain([&letters.len()]) {
            text.extend((at > next).then(|| if at > next + 1 { '…' } else { letters[next] }));
            text.extend(letters.get(at));
            next = at + 1;
        }
        text
    };
    let mut kept = BTreeSet::new();
    for (.., at) in wanted {
        if kept.insert(at) && spelled(&kept).len() > most {
            kept.remove(&at);
            break;
        }
    }
    spelled(&kept).into_iter().take(most).collect()
}

/// Prose beside a label of `indent` columns. Paths and node sets stay whole, to be copied.
pub fn beside(label: &str, indent: usize, text: &str, width: usize) -> Vec<String> {
    let (first, rest) = (format!("{label:indent$}"), " ".repeat(indent));
    let options = textwrap::Options::new(width)
        .initial_indent(&first)
        .subsequent_indent(&rest)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&inert(text), options).into_iter().map(String::from).collect()
}

/// A typed number, from 0 to `most`.
pub fn number_up_to(text: &str, most: f64) -> Result<f64, String> {
    let sound = text.parse().ok().filter(|number| (0.0..=most).contains(number));
    sound.ok_or_else(|| format!("give a number from 0 to {most}"))
}

/// A setting that must be above 0. TOML also has `nan` and `inf`.
pub fn positive<'a, D: Deserializer<'a>>(from: D, what: &str) -> Result<f64, D::Error> {
    let sound = Some(f64::deserialize(from)?).filter(|it| it.is_finite() && *it > 0.0);
    sound.ok_or_else(|| de::Error::custom(format!("expected {what} above 0")))
}

/// A length of time in its largest unit: "45s", "3m", "2h", "41d".
pub fn age(seconds: i64) -> String {
    match seconds.max(0) {
        s @ ..120 => format!("{s}s"),
        s @ ..7_200 => format!("{}m", s / 60),
        s @ ..172_800 => format!("{}h", s / 3_600),
        s => format!("{}d", s / 86_400),
    }
}

pub fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A length of time in its two largest units: "45s", "1h 30m", "3d".
pub fn length(seconds: i64) -> String {
    let ((large, name), (small, small_name)) = match seconds {
        ..60 => return format!("{}s", seconds.max(0)),
        60..3_600 => ((60, "m"), (1, "s")),
        3_600..86_400 => ((3_600, "h"), (60, "m")),
        _ => ((86_400, "d"), (3_600, "h")),
    };
    match seconds % large / small {
        0 => format!("{}{name}", seconds / large),
        rest => format!("{}{name} {rest}{small_name}", seconds / large),
    }
}

/// Every time that is shown is in UTC, as typed ones are.
pub fn clock(time: jiff::Timestamp) -> String {
    time.strftime("%F %R UTC").to_string()
}

pub fn clock_with_seconds(time: jiff::Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_keeps_the_part_that_differs() {
        let cut =
            |all: &[&str], most| Vec::from_iter(all.iter().map(|it| clipped_among(it, all, most)));
        let kernels = ["5.14.0-362.8.1.el9_3.x86_64", "5.14.0-427.13.1.el9_4.x86_64"];
        assert_eq!(cut(&kernels, 16), ["5.14.0-362.8.1.…", "5.14.0-427.13.1…"]);
        assert_eq!(cut(&kernels, 5), ["…362…", "…427…"]);
        let three = cut(&[kernels[0], kernels[1], "5.14.0-427.13.1.el9_5.x86_64"], 14);
        assert!(three[2].contains("427") && three[2].contains("_5"), "{three:?}");
    }

    proptest::proptest! {
        #[test]
        fn two_texts_that_are_cut_still_differ(
            start in "[ab1.é-]{0,30}", a in "[a1.]{1,20}", b in "[b2-]{1,20}", most in 3..40usize,
        ) {
            let both = [format!("{start}{a}"), format!("{start}{b}")];
            let [a, b] = both.each_ref().map(|it| clipped_among(it, &both, most));
            proptest::prop_assert!(a != b && a.chars().count() <= most, "{} {}", a, b);
        }
    }

    #[test]
    fn escapes_are_spelled_out() {
        assert_eq!(inert("a\x1b[2J\nb\tc\u{202e}"), "a\\u{1b}[2J\\nb c\\u{202e}");
    }
}
