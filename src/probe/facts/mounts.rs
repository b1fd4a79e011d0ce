//! The mount table, from /proc/self/mountinfo alone: a look at a dead mount would hang.

use std::collections::BTreeMap;

use super::shown::{Record, Shown};
use crate::model::request::Source;

const PATH: &str = "/proc/self/mountinfo";

pub const FIELDS: [&str; 5] = ["point", "name", "type", "source", "options"];

/// Options whose values belong to one host or one boot, or are secret.
const PER_HOST: [&str; 18] = [
    "addr",
    "clientaddr",
    "mountaddr",
    "mountport",
    "size",
    "nr_inodes",
    "lowerdir",
    "lowerdir+",
    "upperdir",
    "workdir",
    "uuid",
    "fd",
    "pgrp",
    "pipe_ino",
    "subvolid",
    "subvol",
    "secret",
    "password",
];

/// One line of mountinfo, with its escapes undone.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount<'a> {
    pub point: String,
    pub kind: &'a str,
    pub source: &'a str,
    /// `major:minor`, which the bind mounts of one filesystem share.
    pub device: &'a str,
    /// The mount's own, then its filesystem's.
    options: [&'a str; 2],
}

impl Mount<'_> {
    /// Whether `path` lies at or under the mount point.
    pub fn holds(&self, path: &str) -> bool {
        std::path::Path::new(path).starts_with(&self.point)
    }

    pub fn is_read_only(&self) -> bool {
        self.options.iter().any(|options| options.split(',').any(|option| option == "ro"))
    }

    /// After an error the kernel shuts the filesystem, and leaves its mounts as they were.
    pub fn was_forced_read_only(&self) -> bool {
        let has = |at: usize, wanted| self.options[at].split(',').any(|option| option == wanted);
        has(0, "rw") && (has(1, "ro") || has(1, "emergency_ro"))
    }

    fn lasting_options(&self) -> String {
        let access = if self.is_read_only() { "ro" } else { "rw" };
        let options = self.options.iter().flat_map(|options| options.split(','));
        let lasting = options.filter(|option| {
            let name = option.split_once('=').map_or(*option, |(name, _)| name);
            !matches!(name, "ro" | "rw") && !PER_HOST.contains(&name)
        });
        std::iter::once(access).chain(lasting).collect::<Vec<_>>().join(",")
    }
}

pub fn source() -> Source {
    Source::Contents(vec![PATH.into()])
}

/// In the order of mounting; empty where the node has no table.
pub fn table(shown: &Shown) -> Result<Vec<Mount<'_>>, String> {
    Ok(shown.text(&source(), PATH)?.unwrap_or_default().lines().filter_map(parse).collect())
}

/// The format is in proc_pid_mountinfo(5).
fn parse(line: &str) -> Option<Mount<'_>> {
    let (mount, filesystem) = line.split_once(" - ")?;
    let (mut mount, mut filesystem) = (mount.split(' ').skip(2), filesystem.split(' '));
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    let (device, point) = (mount.next()?, mount.nth(1)?.to_owned());
    Some(Mount {
        point: escapes.iter().fold(point, |point, (code, plain)| point.replace(code, plain)),
        kind: filesystem.next()?,
        source: filesystem.next()?,
        device,
        options: [mount.next()?, filesystem.next()?],
    })
}

/// The mount that a path without links lies on.
pub fn holding<'a, 'b>(table: &'a [Mount<'b>], path: &str) -> Option<&'a Mount<'b>> {
    table.iter().filter(|mount| mount.holds(path)).max_by_key(|mount| mount.point.len())
}

/// The top mount at each point. What the automounter mounts comes and goes, so only it is listed.
pub fn records(shown: &Shown) -> Result<Vec<Record<'_>>, String> {
    let table = table(shown)?;
    let automatic: Vec<_> = table.iter().filter(|mount| mount.kind == "autofs").collect();
    let lasts = |mount: &&Mount| {
        let covers = |auto: &&Mount| {
            auto.holds(&mount.point) && (mount.kind != "autofs" || auto.point != mount.point)
        };
        !automatic.iter().any(covers)
    };
    let top: BTreeMap<_, _> = table.iter().filter(lasts).map(|m| (&m.point, m)).collect();
    let records = top.into_values().map(|mount| {
        let name = mount.point.strip_prefix('/').filter(|name| !name.is_empty());
        Record::default()
            .with("point", mount.point.clone())
            .with("name", name.unwrap_or("(root)").to_owned())
            .with("type", mount.kind)
            .with("source", mount.source)
            .with("options", mount.lasting_options())
    });
    Ok(records.collect())
}
