//! Settings that are lines of files.
//!
//! Each edit is tried out first: the probe reads the edited text, and must find the expected value
//! and every other key as it was.

use super::allowlist::{Allowed, NO_ADDITION};
use super::never;
use super::storage::Storage;
use crate::plan::{EditLine, FileEdits};
use crate::probe::facts::spelling::is_limit;
use crate::probe::facts::{Place, Probe, Shown, numbered_lines, secrets};

/// Where a boot sysctl goes that no file of the admin's sets. The second outranks any number.
const SYSCTL_FILES: [&str; 2] = ["/etc/sysctl.d/99-kilter.conf", "/etc/sysctl.d/zz-kilter.conf"];

/// The most lines that are commented out to unset one key.
const REPEATS_LIMIT: usize = 16;

pub fn commented(line: &str) -> String {
    format!("# {line}")
}

/// The files and lines that could give a key this value, best first.
pub fn additions<'a>(allowed: &Allowed<'a>, value: &str) -> Vec<(&'a str, String)> {
    if let Some(name) = allowed.sysctl().filter(|name| never::is_plain(name)) {
        return SYSCTL_FILES.map(|file| (file, format!("{name} = {value}"))).into();
    }
    let mut names = allowed.pattern.capture(allowed.key).unwrap_or_default();
    names.push(("value", value));
    let text_of = |name: &str| names.iter().find(|(own, _)| *own == name).map(|(_, text)| *text);
    let add =
        allowed.remedy.add.iter().filter(|_| names.iter().all(|(_, text)| never::is_plain(text)));
    // One line may set a soft limit and a hard one.
    let as_both = |name: &str| if name == "type" { Some("-") } else { text_of(name) };
    let both = add.clone().filter(|_| is_limit(allowed.key));
    let both = both.map(|add| (&*add.file, add.line.fill(as_both)));
    add.map(|add| (&*add.file, add.line.fill(text_of))).chain(both).collect()
}

/// Works out the line edits that give one node's setting a value.
pub struct Editor<'a> {
    pub allowed: Allowed<'a>,
    pub shown: &'a Shown,
    pub storage: &'a Storage<'a>,
    /// Keys that an edit may change too, with the values that they are to have.
    pub also: &'a [(&'a str, &'a str)],
}

/// Edits, and what the preview should say of them.
type Edited = Result<(Vec<EditLine>, Option<String>), String>;

impl Editor<'_> {
    pub fn set(&self, places: &[(Place, String)], value: &str) -> Edited {
        let mut refusal = NO_ADDITION.to_owned();
        let outranked = match places {
            [] => None,
            [(place, _)] => {
                if place.span.is_some() && !self.storage.is_vendors(place.path)? {
                    match self.tried(vec![self.with_value(place, value)?], Some(value)) {
                        Ok(edits) => return Ok((edits, None)),
                        // The line may set the soft limit and the hard, of which one is right.
                        Err(why) if is_limit(self.allowed.key) => refusal = why,
                        Err(why) => return Err(why),
                    }
                }
                Some(format!("Overrides {place}, which stays as it is."))
            }
            _ => return Err("Several lines set it together. Edit them by hand.".to_owned()),
        };
        for (path, to) in additions(&self.allowed, value) {
            let edit = EditLine { path: path.to_owned(), before: self.text(path)?, line: None, to };
            match self.tried(vec![edit], Some(value)) {
                Ok(edits) => return Ok((edits, outranked)),
                Err(why) => refusal = why,
            }
        }
        Err(refusal)
    }

    /// As `set`, on the files as the `earlier` edits leave them, which may have done all.
    pub fn set_after(&self, earlier: &[EditLine], value: &str) -> Edited {
        let supposed = self.supposing(earlier);
        let readings = self.allowed.probe.read(&supposed).unwrap_or_default();
        let places = match readings.get(self.allowed.key)? {
            Some(reading) if reading.value == value => return Ok((Vec::new(), None)),
            reading => reading.map_or(&[][..], |reading| &reading.places),
        };
        let (mut edits, remark) = Editor { shown: &supposed, ..*self }.set(places, value)?;
        for edit in &mut edits {
            edit.before = self.text(&edit.path)?;
        }
        Ok((edits, remark))
    }

    /// Comments out the winning line, and then each line that would win in its place.
    pub fn unset(&self) -> Edited {
        let mut edits = Vec::new();
        for _ in 0..REPEATS_LIMIT {
            let supposed = self.supposing(&edits);
            let readings = self.allowed.probe.read(&supposed).unwrap_or_default();
            let reading = readings.get(self.allowed.key)?;
            let Some((place, _)) = reading.and_then(|reading| reading.places.first()) else {
                break;
            };
            if place.span.is_none() || self.storage.is_vendors(place.path)? {
                return Err(format!(
                    "Peers do not set it, but {place} is a vendor's line or sets other keys too."
                ));
            }
            let mut edit = self.with_value(place, "")?;
            edit.to = commented(edit.old_line().unwrap_or_default());
            edits.push(edit);
        }
        Ok((self.tried(edits, None)?, None))
    }

    /// A plan holds the whole file, so one with a secret in it is left alone.
    fn text(&self, path: &str) -> Result<Option<String>, String> {
        let contents = &self.allowed.probe.input.sources(self.shown)[0];
        let text =
            self.shown.text(contents, path).map_err(|why| format!("Cannot read {path}: {why}."))?;
        if text.is_some_and(secrets::is_in) {
            return Err(format!(
                "{path} holds a secret, which a plan would copy. Edit it by hand."
            ));
        }
        Ok(text.map(str::to_owned))
    }

    fn with_value(&self, place: &Place, value: &str) -> Result<EditLine, String> {
        let before = self.text(place.path)?;
        let to = before.as_deref().zip(place.span.clone()).and_then(|(text, span)| {
            let (_, start, line) = numbered_lines(text).nth(place.line? - 1)?;
            let (lead, rest) =
                (line.get(..span.start.checked_sub(start)?)?, line.get(span.end - start..)?);
            Some(format!("{lead}{value}{rest}"))
        });
        let to = to.ok_or_else(|| format!("Cannot find the value in {place}."))?;
        Ok(EditLine { path: place.path.to_owned(), before, line: place.line, to })
    }

    fn supposing(&self, edits: &[EditLine]) -> Shown {
        let mut supposed = self.shown.clone();
        for edit in edits {
            let of_file = FileEdits(edits.iter().filter(|other| other.path == edit.path).collect());
            let text = of_file.render(&vec![true; edits.len()]).unwrap_or_default();
            for path in self.storage.aliases(&edit.path) {
                supposed.suppose(path, &text);
            }
        }
        supposed
    }

    fn tried(&self, edits: Vec<EditLine>, value: Option<&str>) -> Result<Vec<EditLine>, String> {
        let (Allowed { probe, key, .. }, supposed) = (self.allowed, self.supposing(&edits));
        let (mut wanted, mut got) = (values(probe, self.shown), values(probe, &supposed));
        // A key that is fixed after this one may have any value meanwhile.
        let is_welcome = |(own, new): &mut (String, String)| {
            let is_due = |&(other, due): &(&str, &str)| other == own && (due == new || other > key);
            own != key && self.also.iter().any(is_due)
        };
        for (other, _) in got.extract_if(.., is_welcome) {
            wanted.retain(|(own, _)| *own != other);
        }
        wanted.retain(|(own, _)| own != key);
        wanted.extend(value.map(|value| (key.to_owned(), value.to_owned())));
        wanted.sort();
        match edits.first() {
            Some(edit) if got != wanted => Err(format!(
                "The line `{}` in {} would not set just this key to the expected value. Edit it by hand.",
                edit.to, edit.path
            )),
            _ => Ok(edits),
        }
    }
}

fn values(probe: &Probe, shown: &Shown) -> Vec<(String, String)> {
    let readings = probe.read(shown).unwrap_or_default().values.into_iter();
    readings.map(|reading| (reading.key, reading.value)).collect()
}
