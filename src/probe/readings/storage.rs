//! How full the local filesystems are, and whether the shared ones answer.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Text;
use crate::model::readings::{Bookmarks, Readings};
use crate::model::request::Source;
use crate::probe::facts::command::{NO_SUCH_PROGRAM, complaint};
use crate::probe::facts::mounts::{self, Mount};
use crate::probe::facts::{Probe, Record, Shown};

/// Of each kind, on one node.
const MOST_MOUNTS: usize = 64;

/// timeout(1) kills its own process group, and so ends even if stat cannot.
const ALL_ANSWER: &str = r#"exec timeout -s KILL 4 stat -f -- "$@" >/dev/null 2>&1"#;
const EACH_ANSWERS: &str = include_str!("shared-mounts.sh");

fn record<'a>(mount: &Mount<'a>) -> Record<'a> {
    let name = mount.point.strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("(root)");
    Record::default()
        .with("point", mount.point.clone())
        .with("name", name.to_owned())
        .with("type", mount.kind)
}

/// The top mount at each point, where the probe admits it; the shortest points first.
fn admitted<'a>(probe: &Probe, table: &[Mount<'a>]) -> Vec<Mount<'a>> {
    let top: BTreeMap<_, _> = table.iter().map(|it| ((it.point.len(), &it.point), it)).collect();
    top.into_values().filter(|mount| probe.admits(&record(mount))).cloned().collect()
}

fn command<'a>(words: &[&str], more: impl Iterator<Item = &'a str>) -> Source {
    Source::Command(
        words.iter().map(|&word| Text::from(word)).chain(more.map(Text::from)).collect(),
    )
}

/// One point of each filesystem that can be written to, since only those can fill up.
fn fillable<'a>(all: &'a [Mount]) -> Vec<&'a str> {
    let mut devices = BTreeSet::new();
    let open = all.iter().filter(|mount| !mount.is_read_only() && devices.insert(mount.device));
    open.map(|mount| &*mount.point).take(MOST_MOUNTS).collect()
}

fn usage(points: &[&str]) -> Option<Source> {
    let words = ["stat", "-f", "-c", "%b %f %a %c %d %n", "--"];
    (!points.is_empty()).then(|| command(&words, points.iter().copied()))
}

pub fn local_sources(probe: &Probe, shown: &Shown) -> Vec<Source> {
    let all = admitted(probe, &mounts::table(shown).unwrap_or_default());
    [mounts::source()].into_iter().chain(usage(&fillable(&all))).collect()
}

/// The shares of blocks and of inodes that are used, as df(1) has them: root's reserve is not free.
fn shares(line: &str, point: &str) -> Option<[Option<f64>; 2]> {
    let numbers = line.strip_suffix(point)?.strip_suffix(' ')?.split(' ');
    let numbers: Vec<f64> = numbers.map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let [blocks, free, available, inodes, free_inodes] = numbers[..] else { return None };
    let share = |used: f64, all: f64| (all > 0.0).then(|| (1e3 * used / all).round() / 10.0);
    Some([share(blocks - free, blocks - free + available), share(inodes - free_inodes, inodes)])
}

pub fn local_records<'a>(probe: &Probe, shown: &'a Shown) -> Result<Vec<Record<'a>>, String> {
    let all = admitted(probe, &mounts::table(shown)?);
    let points = fillable(&all);
    let output = usage(&points).map_or(Err(String::new()), |source| shown.output(&source));
    let read = |mount: &Mount<'a>| {
        let flag = |holds| if holds { "1" } else { "0" };
        let record = record(mount)
            .with("writable", flag(!mount.is_read_only() && !mount.was_forced_read_only()))
            .with("forced_read_only", flag(mount.was_forced_read_only()));
        let output = match &output {
            _ if !points.contains(&&*mount.point) => return record,
            Ok(output) => output,
            Err(why) => return record.failed(&format!("stat: {why}")),
        };
        let Some(shares) = output.stdout.lines().find_map(|line| shares(line, &mount.point)) else {
            // A mount that lies hidden under another has no path.
            let mut errors = output.stderr.lines().filter(|line| line.contains(&mount.point));
            return match errors.any(|line| line.ends_with("No such file or directory")) {
                true => record,
                false => record.failed(
                    &complaint(&["stat".into()], output, None)
                        .unwrap_or("stat gave no figures".into()),
                ),
            };
        };
        let known =
            ["used", "inodes"].into_iter().zip(shares).filter_map(|(name, it)| Some((name, it?)));
        known.fold(record, |record, (name, share)| record.with(name, share.to_string()))
    };
    Ok(all.iter().take(MOST_MOUNTS).map(read).collect())
}

/// Of what the automounter has mounted, one mount stands for its server: there may be thousands,
/// and each that is asked stays mounted.
fn shared<'a>(probe: &Probe, shown: &'a Shown) -> Result<Vec<Mount<'a>>, String> {
    let (table, mut servers) = (mounts::table(shown)?, BTreeSet::new());
    let mut all = admitted(probe, &table);
    all.retain(|mount| {
        let is_automatic = table.iter().any(|it| it.kind == "autofs" && it.holds(&mount.point));
        let is_new = servers.insert(mount.source.split(":/").next());
        !is_automatic || is_new
    });
    all.truncate(MOST_MOUNTS);
    Ok(all)
}

/// All mounts are asked by one process, and each by its own once that has failed.
fn question(all: &[Mount], earlier: Option<&Readings>, shown: &Shown) -> Source {
    let hung = earlier.map_or(&[][..], |it| &it.bookmarks.hung);
    let together = command(&["sh", "-c", ALL_ANSWER, "sh"], all.iter().map(|it| &*it.point));
    let has_failed =
        shown.output(&together).is_ok_and(|it| ![0, NO_SUCH_PROGRAM].contains(&it.status));
    if hung.is_empty() && !has_failed {
        return together;
    }
    let pid = |mount: &Mount| hung.iter().find(|it| *it.0 == mount.point).map_or(0, |it| it.1);
    let pairs: Vec<_> = all.iter().flat_map(|it| [pid(it).to_string(), it.point.clone()]).collect();
    command(&["sh", "-c", EACH_ANSWERS, "sh"], pairs.iter().map(String::as_str))
}

pub fn shared_sources(probe: &Probe, earlier: Option<&Readings>, shown: &Shown) -> Vec<Source> {
    let all = shared(probe, shown).unwrap_or_default();
    [mounts::source()]
        .into_iter()
        .chain((!all.is_empty()).then(|| question(&all, earlier, shown)))
        .collect()
}

pub fn shared_records<'a>(
    probe: &Probe,
    earlier: Option<&Readings>,
    shown: &'a Shown,
    bookmarks: &mut Bookmarks,
) -> Result<Vec<Record<'a>>, String> {
    let all = shared(probe, shown)?;
    if all.is_empty() {
        bookmarks.hung.clear();
        return Ok(Vec::new());
    }
    let question = question(&all, earlier, shown);
    let output = shown.output(&question).map_err(|why| format!("stat: {why}"))?;
    if output.status != 0 {
        return Err("it takes timeout(1) to ask a mount that may hang".to_owned());
    }
    let is_each = matches!(&question, Source::Command(words) if *words[2] == *EACH_ANSWERS);
    bookmarks.hung.clear();
    let read = |(number, mount): (usize, &Mount<'a>)| {
        let prefix = format!("{number} ");
        let said = output.stdout.lines().find_map(|line| line.strip_prefix(&prefix));
        let said = said.unwrap_or(if is_each { "" } else { "answers" });
        let record = record(mount);
        match said.split_once(' ').unwrap_or((said, "")) {
            ("answers", _) => record.with("value", "1"),
            ("hangs", pid) => {
                bookmarks.hung.push((mount.point.as_str().into(), pid.parse().unwrap_or(0)));
                record.with("value", "0").with("trouble", "does not answer")
            }
            (_, message) => match message.rsplit(": ").next().unwrap_or_default() {
                "" => record.failed(&"stat gave no answer"),
                "No such file or directory" => record,
                "Permission denied" => record.failed(&"denied"),
                why => record.with("value", "0").with("trouble", format!("fails: {why}")),
            },
        }
    };
    Ok(all.iter().enumerate().map(read).collect())
}
