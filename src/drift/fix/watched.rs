//! Files that are compared by hash. Their text is fetched only on request, to show or to restore,
//! and is used only if every user of the node may read it.

use std::path::Path;

use similar::TextDiff;

use super::Fix;
use super::allowlist::Method;
use super::storage::Storage;
use crate::model::finding::{Finding, FindingKind};
use crate::model::request::Source;
use crate::model::text::sha256;
use crate::model::{NodeName, TextFile};
use crate::probe::facts::{Input, Masker, Probe, Probes, Shown, secrets};

/// How many agreeing peers are tried before giving up.
const PEERS: usize = 3;

/// The mode of a file that a plan creates.
pub(super) const NEW_MODE: u32 = 0o644;

/// One watched file.
#[derive(Clone, Copy, Debug)]
pub struct Watched<'a> {
    key: &'a str,
    probe: &'a Probe,
    masker: &'a Masker,
}

/// A watched file as one node has it.
#[derive(Clone, Debug)]
pub struct FileVersion {
    pub path: String,
    /// As a fact has it.
    pub hash: String,
    text: String,
    /// With its secrets masked.
    masked: String,
    pub mode: u32,
}

/// The version to restore.
#[derive(Clone, Debug)]
pub(super) struct WantedVersion {
    /// A peer, or a file on the admin's machine.
    pub source: String,
    pub version: FileVersion,
}

impl FileVersion {
    /// A plan and its journal quote the whole file, so one with a secret in it is left alone.
    pub(super) fn to_quote(&self) -> Result<String, String> {
        match self.masked == self.text {
            true => Ok(self.text.clone()),
            false => Err(format!("{} holds a secret, which a plan would copy.", self.path)),
        }
    }
}

/// The modes of a file, and then of the folders that lead to it.
fn modes_of(path: &str, target: &str) -> Source {
    let folders = [path, target].into_iter().flat_map(|own| Path::new(own).ancestors().skip(1));
    let words =
        ["stat", "-L", "-c", "%a", path].into_iter().chain(folders.filter_map(Path::to_str));
    Source::Command(words.map(Into::into).collect())
}

impl<'a> Watched<'a> {
    pub fn of(probes: &'a Probes, key: &'a str) -> Option<Self> {
        let included = || {
            let mut all = probes.iter().filter(|it| matches!(it.input, Input::SlurmIncludes));
            all.find(|probe| probe.keys.iter().any(|keys| keys.matches(key)))
        };
        let probe = probes.of(key).filter(|probe| matches!(probe.input, Input::Hashes(_)));
        let probe = probe.or_else(included)?;
        Some(Self { key, probe, masker: &probes.masker })
    }

    /// Its path, where that leads, and its hash, if the node has it.
    fn find(&self, shown: &Shown) -> Result<Option<[String; 3]>, String> {
        let readings = self.probe.read(shown).unwrap_or_default();
        let reading =
            readings.get(self.key).map_err(|why| format!("Cannot read the file: {why}."))?;
        let Some(reading) = reading else { return Ok(None) };
        let [(place, hash)] = &reading.places[..] else {
            return Err("This key stands for several files.".to_owned());
        };
        let target = Storage::new(self.probe, shown).target(place.path)?;
        if secrets::is_secret(&target) {
            return Err(format!("{} leads to a secret, which Kilter never reads.", place.path));
        }
        Ok(Some([place.path.to_owned(), target, hash.clone()]))
    }

    pub fn sources(&self, shown: &Shown) -> Vec<Source> {
        let mut sources = self.probe.input.sources(shown);
        sources.extend(Storage::new(self.probe, shown).sources());
        if let Ok(Some([path, target, _])) = self.find(shown) {
            sources.extend([modes_of(&path, &target), Source::Contents(vec![path.into()])]);
        }
        sources
    }

    pub fn version(&self, shown: &Shown) -> Result<Option<FileVersion>, String> {
        let Some([path, target, hash]) = self.find(shown)? else { return Ok(None) };
        let mode = public_mode(shown, &path, &target)?;
        let text = shown.text(&Source::Contents(vec![path.as_str().into()]), &path);
        let text = text.map_err(|why| format!("Cannot read {path}: {why}."))?;
        let text = text.filter(|text| sha256(text.as_bytes()) == hash);
        let text =
            text.ok_or(format!("{path} is not UTF-8 text, or changed while it was read."))?;
        let (hash, masked) = (self.masker.value(self.key, &hash), self.masker.text(text));
        Ok(Some(FileVersion {
            path,
            hash: hash.into(),
            text: text.into(),
            masked: masked.into(),
            mode,
        }))
    }
}

/// A file's mode, if every user of the node may read it.
fn public_mode(shown: &Shown, path: &str, target: &str) -> Result<u32, String> {
    let output = shown.output(&modes_of(path, target)).ok().filter(|output| output.status == 0);
    let modes = output.and_then(|output| {
        output
            .stdout
            .lines()
            .map(|mode| u32::from_str_radix(mode, 8).ok())
            .collect::<Option<Vec<_>>>()
    });
    let why = match modes.as_deref() {
        Some([file, ..]) if file & 0o004 == 0 => format!("is private (mode {file:o})"),
        Some([file, folders @ ..]) if folders.iter().all(|it| it & 0o001 != 0) => return Ok(*file),
        Some([_, ..]) => "is in a private folder".to_owned(),
        _ => "may be private (its mode is unknown)".to_owned(),
    };
    Err(format!("{path} {why}, so Kilter neither shows nor copies it."))
}

/// Some peers that have the expected value; in a split, some on the largest other side.
pub fn agreeing_peers(finding: &Finding) -> &[NodeName] {
    let side = finding.sides.iter().find(|side| match finding.kind {
        FindingKind::Drift => side.value == finding.expected,
        FindingKind::Split => finding.nodes.first().is_some_and(|own| !side.nodes.contains(own)),
    });
    side.map_or(&[], |side| &side.nodes[..side.nodes.len().min(PEERS)])
}

/// A unified diff, with secrets masked; empty when the two are the same.
pub fn diff(sides: [(&NodeName, Option<&FileVersion>); 2]) -> String {
    let [(old_name, old), (new_name, new)] = sides.map(|(node, version)| match version {
        Some(version) => (format!("{node}:{}", version.path), &*version.masked),
        None => (format!("{node} (no such file)"), ""),
    });
    TextDiff::from_lines(old, new).unified_diff().header(&old_name, &new_name).to_string()
}

impl<'a> Fix<'a> {
    /// The file that this fix restores, if it restores one.
    pub fn watched(&self) -> Option<Watched<'a>> {
        let (key, probe) = (self.allowed.key, self.allowed.probe);
        (self.allowed.method == Method::Restore).then_some(Watched {
            key,
            probe,
            masker: self.masker,
        })
    }

    /// Takes a peer's version as the one to restore, if it still has the expected hash.
    pub fn restore_from(&mut self, peer: &NodeName, shown: &Shown) -> Result<(), String> {
        let version = self.watched().map_or(Ok(None), |watched| watched.version(shown))?;
        let version = version.filter(|own| Some(&*own.hash) == self.finding.expected.as_deref());
        let version = version.ok_or("Its own file has changed since the drift was found.")?;
        version.to_quote()?;
        self.model = Some(WantedVersion { source: peer.to_string(), version });
        Ok(())
    }

    /// Takes a file of the admin's as the version to write.
    pub fn restore_to(&mut self, path: &str, local: &TextFile) -> Result<(), String> {
        let version = FileVersion {
            path: path.to_owned(),
            hash: self.finding.expected.as_deref().unwrap_or_default().to_owned(),
            text: local.text.clone(),
            masked: self.masker.text(&local.text).into(),
            mode: NEW_MODE,
        };
        version.to_quote()?;
        self.model = Some(WantedVersion { source: local.path.clone(), version });
        Ok(())
    }
}
