//! Whether a line that was written takes effect, or another file has the last word.

use super::shown::{Record, Shown};
use super::{Input, Pattern};
use crate::model::request::Source;

/// One line of a file that is read together with others.
pub struct LineEffect {
    input: Input,
    /// The settings that the line gives a value, by name.
    wanted: Vec<(String, String)>,
}

/// The end of a record's key, and its value.
fn setting(record: &Record) -> (String, String) {
    let name = ["name", "who", "type", "item"].iter().filter_map(|field| record.field(field));
    let value = super::shown::tokens(record.field("value").unwrap_or_default());
    (name.map(|part| format!("/{part}")).collect(), value)
}

impl LineEffect {
    /// For a line of a limits or sysctl file. Of a line that sets several keys, only `key` counts.
    pub fn of(path: &str, line: &str, key: &str) -> Option<Self> {
        let reads = |input: &Input| {
            matches!(&input.sources(&Shown::default())[0], Source::Contents(patterns)
                if patterns.iter().any(|it| Pattern::new(it).capture_path(path).is_some()))
        };
        let input =
            [Input::Limits, Input::SysctlBoot { skip: Vec::new() }].into_iter().find(reads)?;
        let alone = input.shown_alone(path, line);
        let mut wanted: Vec<_> = input.records(&alone).ok()??.iter().map(setting).collect();
        if wanted.iter().any(|(name, _)| key.ends_with(name)) {
            wanted.retain(|(name, _)| key.ends_with(name));
        }
        (!wanted.is_empty()).then_some(Self { input, wanted })
    }

    pub fn sources(&self, shown: &Shown) -> Vec<Source> {
        self.input.sources(shown)
    }

    /// What keeps the line from taking effect, if anything is seen to.
    pub fn hindrance(&self, shown: &Shown) -> Option<String> {
        let records = self.input.records(shown).ok()??;
        self.wanted.iter().find_map(|(name, value)| {
            let winner = records.iter().find(|record| setting(record).0 == *name)?;
            let (found, place) = (setting(winner).1, winner.place.as_ref()?);
            (found != *value).then(|| format!("the line is there, but {place} makes it {found}"))
        })
    }
}
