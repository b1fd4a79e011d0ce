//! Entries as people typed them, put as facts have them.

use wildmatch::WildMatch;

use super::{Declaration, Entry, Intent};
use crate::model::Text;
use crate::probe::facts::Masker;

impl Entry {
    fn mask(&mut self, masker: &Masker) {
        for value in self.values.iter_mut().flatten() {
            *value = masker.value(&self.key, value).into();
        }
        for (key, value) in self.conditions.iter_mut().filter(|(key, _)| key.contains('/')) {
            *value = masker.value(key, value).into();
        }
        self.key = masker.key(&self.key).into();
        self.pattern = WildMatch::new(&self.key);
    }
}

impl Intent {
    /// An entry whose mask cannot be compared is set aside, since every node would miss it.
    pub fn masked(mut self, masker: &Masker) -> Self {
        for entries in [&mut self.intended, &mut self.accepted] {
            entries.iter_mut().for_each(|entry| entry.mask(masker));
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
