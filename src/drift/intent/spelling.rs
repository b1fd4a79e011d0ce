//! Entries as people typed them, put as facts have them.

use wildmatch::WildMatch;

use super::{Declaration, Intent, IntentEntry};
use crate::model::Text;
use crate::probe::facts::{Masker, spelling};

impl IntentEntry {
    /// One for each key that it stands for.
    fn respelt(&self, masker: &Masker) -> Vec<Self> {
        let usual =
            |key: &str, value: &Text| Text::from(masker.value(key, &spelling::value(key, value)));
        let condition = |(name, value): &(String, Text)| {
            Vec::from_iter(spelling::keys(name).into_iter().map(|key| (key, usual(name, value))))
        };
        let entry = |key: String| Self {
            values: self.values.iter().map(|it| Some(usual(&key, it.as_ref()?))).collect(),
            conditions: self.conditions.iter().flat_map(condition).collect(),
            pattern: WildMatch::new(&masker.key(&key)),
            key: masker.key(&key).into(),
            nodes: self.nodes.clone(),
            reason: self.reason.clone(),
            until: self.until,
            place: self.place.clone(),
        };
        spelling::keys(&self.key).into_iter().map(entry).collect()
    }
}

impl Intent {
    /// An entry whose mask cannot be compared is set aside, since every node would miss it.
    pub fn masked(mut self, masker: &Masker) -> Self {
        for entries in [&mut self.intended, &mut self.accepted] {
            *entries = entries.iter().flat_map(|entry| entry.respelt(masker)).collect();
            let foreign = entries.extract_if(.., |entry| {
                entry.values.iter().flatten().chain([&entry.key]).any(|it| masker.is_foreign(it))
            });
            self.foreign.extend(foreign.map(|entry| entry.place));
        }
        self
    }
}

impl Declaration {
    /// The file is meant for git, so it gets no secret. A typed hash stays, to hold on any machine.
    pub fn masked(&self, masker: &Masker) -> Self {
        let mask = |value: &Text| match masker.value(&self.key, value) {
            masked if masked.starts_with("<hash:") => value.clone(),
            masked => masked.into(),
        };
        let values = self.values.iter().map(|value| value.as_ref().map(mask)).collect();
        Self { key: masker.key(&self.key).into(), values, ..self.clone() }
    }
}
