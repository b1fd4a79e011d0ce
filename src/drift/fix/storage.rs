//! Where a file really lies: behind which link, and on what filesystem.

use super::never;
use crate::model::request::Source;
use crate::probe::facts::{Input, Probe, Shown, boot, includes, limits, mounts};

/// A write here would change every node that mounts it.
const SHARED: [&str; 17] = [
    "nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb3", "wekafs", "panfs", "pvfs2",
    "dvs", "gfs2", "ocfs2", "afs", "9p", "virtiofs",
];

const IN_MEMORY: [&str; 3] = ["tmpfs", "rootfs", "ramfs"];

/// An upgrade or a reboot would undo an edit here.
const VENDORS: [&str; 3] = ["/usr/", "/lib/", "/run/"];

/// The files of one probe on one node.
pub struct Storage<'a> {
    shown: &'a Shown,
    links: Source,
}

impl<'a> Storage<'a> {
    pub fn new(probe: &Probe, shown: &'a Shown) -> Self {
        let paths = probe.input.paths().iter().map(|path| path.as_str().into());
        let links = match probe.input {
            Input::SysctlBoot { .. } => boot::links(),
            Input::Limits => Source::Paths(limits::patterns()),
            Input::SlurmIncludes => Source::Paths(includes::paths(shown)),
            _ => Source::Paths(paths.collect()),
        };
        Self { shown, links }
    }

    /// A file that is yet to be made is placed by its folder.
    pub fn sources(&self) -> [Source; 3] {
        [self.links.clone(), self.folders(), mounts::source()]
    }

    fn folders(&self) -> Source {
        let paths = if let Source::Paths(paths) = &self.links { &paths[..] } else { &[] };
        let folders = paths.iter().filter_map(|path| path.rsplit_once('/'));
        Source::Paths(folders.filter(|(at, _)| !at.is_empty()).map(|(at, _)| at.into()).collect())
    }

    pub fn target(&self, path: &str) -> Result<String, String> {
        let unknown = |why| format!("Cannot tell where {path} leads: {why}.");
        if let Some(target) = self.shown.text(&self.links, path).map_err(unknown)? {
            return Ok(target.to_owned());
        }
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let folder = self.shown.text(&self.folders(), folder).map_err(unknown)?.unwrap_or(folder);
        Ok(format!("{folder}/{name}"))
    }

    /// `path`, and the probe's other names for the same file.
    pub fn aliases(&self, path: &'a str) -> Vec<&'a str> {
        let target = self.target(path).ok();
        let entries = self.shown.entries(&self.links).unwrap_or_default().iter();
        let same =
            entries.filter(|entry| target.is_some() && entry.text.as_ref().ok() == target.as_ref());
        same.map(|entry| &*entry.path).chain([path]).collect()
    }

    pub fn is_vendors(&self, path: &str) -> Result<bool, String> {
        let names = [path, &self.target(path)?];
        Ok(names.iter().any(|name| VENDORS.iter().any(|folder| name.starts_with(folder))))
    }

    /// Whether a write to `path` would outlive a reboot. The error says why it must not be made.
    pub fn lasts(&self, path: &str) -> Result<bool, String> {
        let target = self.target(path)?;
        if let Some((name, why)) =
            [path, &target].iter().find_map(|at| Some((at, never::path(at)?)))
        {
            return Err(format!("Kilter never writes {name}: {why}."));
        }
        if target.starts_with("/dev/") {
            return Err(format!("{path} is masked by a link to {target}."));
        }
        let table = mounts::table(self.shown)
            .map_err(|why| format!("Cannot tell what filesystem {path} is on: {why}."))?;
        let Some(mount) = mounts::holding(&table, &target) else { return Ok(true) };
        let kind = mount.kind;
        if SHARED.contains(&kind) || kind == "autofs" || kind.starts_with("fuse.") {
            return Err(format!(
                "{target} is on a shared filesystem ({kind}). Change it once, at its source."
            ));
        }
        if mount.is_read_only() {
            return Err(format!(
                "{target} is on a read-only filesystem. Change it in the node's image."
            ));
        }
        // An overlay keeps its changes on the node's disk, if the node has one.
        let root = mounts::holding(&table, "/").map_or("", |root| root.kind);
        let diskless =
            ["overlay", "squashfs"].iter().chain(&IN_MEMORY).chain(&SHARED).any(|own| *own == root);
        Ok(!(IN_MEMORY.contains(&kind) || kind == "overlay" && diskless))
    }
}
