//! Files that are compared by hash. Their text is fetched only on request, to show or to restore.

use similar::TextDiff;

use super::Fix;
use super::allowlist::Method;
use super::storage::Storage;
use crate::model::NodeName;
use crate::model::finding::{Finding, FindingKind};
use crate::model::request::Source;
use crate::model::text::sha256;
use crate::probe::facts::{Input, Probe, Probes, Shown, secrets};

/// How many agreeing peers are tried before giving up.
const PEERS: usize = 3;

/// The mode of a file that a plan creates.
const NEW_MODE: &str = "644";

/// One watched file.
#[derive(Clone, Copy, Debug)]
pub struct Watched<'a> {
    key: &'a str,
    probe: &'a Probe,
}

/// A watched file as one node has it.
#[derive(Clone, Debug)]
pub struct Version {
    pub path: String,
    pub hash: String,
    pub text: String,
}

/// The version to restore.
#[derive(Clone, Debug)]
pub(super) struct Model {
    pub peer: NodeName,
    pub version: Version,
    /// Its mode on the peer, unless a new file would get the same.
    pub other_mode: Option<String>,
}

fn mode_of(path: &str) -> Source {
    Source::Command(["stat", "-L", "-c", "%a", path].map(Into::into).into())
}

impl<'a> Watched<'a> {
    pub fn of(probes: &'a Probes, key: &'a str) -> Option<Self> {
        let probe = probes.of(key).filter(|probe| matches!(probe.input, Input::Hashes(_)))?;
        Some(Self { key, probe })
    }

    /// Its path and hash, if the node has it.
    fn find(&self, shown: &Shown) -> Result<Option<(String, String)>, String> {
        let readings = self.probe.read(shown).unwrap_or_default();
        let reading =
            readings.get(self.key).map_err(|why| format!("Cannot read the file: {why}."))?;
        let Some(reading) = reading else { return Ok(None) };
        let [(place, hash)] = &reading.places[..] else {
            return Err("This key stands for several files.".to_owned());
        };
        if secrets::is_secret(&Storage::new(self.probe, shown).target(place.path)?) {
            return Err(format!("{} leads to a secret, which Kilter never reads.", place.path));
        }
        Ok(Some((place.path.to_owned(), hash.clone())))
    }

    pub fn sources(&self, shown: &Shown) -> Vec<Source> {
        let mut sources = self.probe.input.sources(shown);
        sources.extend(Storage::new(self.probe, shown).sources());
        if let Ok(Some((path, _))) = self.find(shown) {
            sources.extend([mode_of(&path), Source::Contents(vec![path.into()])]);
        }
        sources
    }

    pub fn version(&self, shown: &Shown) -> Result<Option<Version>, String> {
        let Some((path, hash)) = self.find(shown)? else { return Ok(None) };
        let text = shown.text(&Source::Contents(vec![path.as_str().into()]), &path);
        let text = text.map_err(|why| format!("Cannot read {path}: {why}."))?;
        match text.filter(|text| sha256(text.as_bytes()) == hash) {
            Some(text) if secrets::is_in(text) => Err(format!("{path} holds a secret.")),
            Some(text) => Ok(Some(Version { text: text.to_owned(), path, hash })),
            None => Err(format!("{path} is not UTF-8 text, or changed while it was read.")),
        }
    }
}

/// Some peers that have the expected value; in a split, some on the largest other side.
pub fn agreeing_peers(finding: &Finding) -> &[NodeName] {
    let side = finding.sides.iter().find(|side| match finding.kind {
        FindingKind::Drift => side.value == finding.expected,
        FindingKind::Split => finding.nodes.first().is_some_and(|own| !side.nodes.contains(own)),
    });
    side.map_or(&[], |side| &side.nodes[..side.nodes.len().min(PEERS)])
}

/// A unified diff; empty when the two are the same.
pub fn diff(sides: [(&NodeName, Option<&Version>); 2]) -> String {
    let [(old_name, old), (new_name, new)] = sides.map(|(node, version)| match version {
        Some(version) => (format!("{node}:{}", version.path), &*version.text),
        None => (format!("{node} (no such file)"), ""),
    });
    TextDiff::from_lines(old, new).unified_diff().header(&old_name, &new_name).to_string()
}

impl<'a> Fix<'a> {
    /// The file that this fix restores, if it restores one.
    pub fn watched(&self) -> Option<Watched<'a>> {
        let (key, probe) = (self.allowed.key, self.allowed.probe);
        (self.allowed.method == Method::Restore).then_some(Watched { key, probe })
    }

    /// Takes a peer's version as the one to restore, if it still has the expected hash.
    pub fn restore_from(&mut self, peer: &NodeName, shown: &Shown) -> Result<(), String> {
        let version = self.watched().map_or(Ok(None), |watched| watched.version(shown))?;
        let version = version.filter(|own| Some(&*own.hash) == self.finding.expected.as_deref());
        let version = version.ok_or("Its own file has changed since the drift was found.")?;
        let mode = shown.output(&mode_of(&version.path)).ok().filter(|output| output.status == 0);
        let mode = mode.map_or("unknown", |output| output.stdout.trim());
        let other_mode = (mode != NEW_MODE).then(|| mode.to_owned());
        self.model = Some(Model { peer: peer.clone(), version, other_mode });
        Ok(())
    }
}
