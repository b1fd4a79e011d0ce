//! Which lines of ssh's configuration apply to a host, so that hosts with the same lines can share
//! one `ssh -G`. What those lines mean is left to ssh, and so is every host that raises a doubt.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::MetadataExt;

use wildmatch::WildMatch;

use crate::model::file::FILE_LIMIT_MB;

/// As in ssh, which also ends a file that includes itself this way.
const DEEPEST_INCLUDE: usize = 16;
/// Criteria of `Match` that two hosts meet alike if the same lines have applied to them so far.
const BARE_CRITERIA: [&str; 3] = ["all", "canonical", "final"];
const CRITERIA: [&str; 4] = ["user", "localuser", "localnetwork", "tagged"];

/// The files that ssh reads, with no more meaning than choosing among their lines needs.
pub struct ConfigOutline {
    files: Vec<Vec<Line>>,
    /// Every pattern of `Match host` and `Match originalhost`.
    matched: Vec<WildMatch>,
    stamps: Vec<(String, Stamp)>,
}

enum Line {
    Host(Vec<Pattern>),
    Match,
    Include(Vec<Vec<Line>>),
    HostName(String),
    /// The keyword in lower case, a space, and the rest.
    Setting(String),
}

struct Pattern {
    glob: WildMatch,
    is_negated: bool,
    /// Versions of ssh differ on what follows a `#`, and might on capitals.
    is_doubtful: bool,
}

/// What ssh would make of a host.
pub struct Likeness {
    /// Equal for hosts whose settings differ only in their names.
    pub lines: String,
    pub hostname: String,
    /// Its ControlPath is made from its name.
    pub has_own_control_path: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Applies {
    No,
    /// Under a `Match`, which only ssh judges.
    Perhaps,
    Yes,
}

#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    length: u64,
    changed: (i64, i64),
}

fn stamp(path: &str) -> Option<Stamp> {
    let about = fs::metadata(path).ok().filter(|it| it.is_file() || path == "/dev/null")?;
    let changed = (about.ctime(), about.ctime_nsec());
    Some(Stamp { inode: about.ino(), length: about.len(), changed })
}

/// By `FILE line N`, what each `Include` read.
type Includes<'a> = HashMap<&'a str, Vec<&'a str>>;

impl ConfigOutline {
    /// `log` is what `ssh -vvv -G` said on standard error, where it names every file that it read.
    pub fn read(log: &str) -> Option<Self> {
        let (mut top, mut includes, mut is_included) = (Vec::new(), Includes::new(), false);
        let said = log.lines().filter_map(|line| line.strip_prefix("debug")?.split_once(": "));
        for (_, said) in said.take_while(|(_, said)| *said != "re-parsing configuration") {
            if let Some(path) = said.strip_prefix("Reading configuration data ") {
                top.extend((!std::mem::take(&mut is_included)).then_some(path));
            } else if let Some((place, rest)) = said.split_once(": Including file ") {
                includes.entry(place).or_default().push(rest.rsplit_once(" depth ")?.0);
                is_included = true;
            } else if let Some((place, _)) = said.split_once(": include ") {
                includes.entry(place).or_default();
            }
        }
        let mut outline = Self { files: Vec::new(), matched: Vec::new(), stamps: Vec::new() };
        let files = top.iter().map(|path| outline.file(path, &includes, 0));
        outline.files = files.collect::<Option<_>>()?;
        // An ssh that names no file may be one whose log we do not understand.
        (!top.is_empty()).then_some(outline)
    }

    /// Whether every file is as it was read.
    pub fn is_current(&self) -> bool {
        self.stamps.iter().all(|(path, then)| stamp(path).as_ref() == Some(then))
    }

    fn file(&mut self, path: &str, includes: &Includes, depth: usize) -> Option<Vec<Line>> {
        let found = stamp(path).filter(|it| it.length <= FILE_LIMIT_MB << 20)?;
        // ssh's log cuts a longer path short.
        (depth <= DEEPEST_INCLUDE && path.len() < 200).then_some(())?;
        self.stamps.push((path.to_owned(), found));
        let mut lines = Vec::new();
        for (line, number) in fs::read_to_string(path).ok()?.split('\n').zip(1..) {
            let line = line.trim_matches([' ', '\t', '\r']);
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (keyword, rest) = split_keyword(line)?;
            lines.push(match &*keyword {
                "host" => Line::Host(patterns(rest)?),
                "match" => self.criteria(rest).map(|()| Line::Match)?,
                "hostname" => Line::HostName((*words(rest)?.first()?).to_owned()),
                "include" if rest.contains('%') => return None,
                "include" => {
                    let mut seen = HashSet::new();
                    let paths = includes.get(&*format!("{path} line {number}"))?.iter();
                    let paths = paths.filter(|path| seen.insert(**path));
                    let files = paths.map(|path| self.file(path, includes, depth + 1));
                    Line::Include(files.collect::<Option<_>>()?)
                }
                _ => Line::Setting(format!("{keyword} {rest}")),
            });
        }
        Some(lines)
    }

    /// `None` for `exec`, whose answer no text foretells, and for any criterion that is new to us.
    fn criteria(&mut self, text: &str) -> Option<()> {
        let text = text.to_ascii_lowercase();
        let mut words = words(&text)?.into_iter();
        while let Some(word) = words.next() {
            match word.trim_start_matches('!') {
                "host" | "originalhost" => {
                    let globs =
                        words.next()?.split(',').map(|it| it.strip_prefix('!').unwrap_or(it));
                    self.matched.extend(globs.map(WildMatch::new));
                }
                word if CRITERIA.contains(&word) => _ = words.next()?,
                word if BARE_CRITERIA.contains(&word) => {}
                _ => return None,
            }
        }
        Some(())
    }

    /// `options` are those before the name on ssh's command line. `None` if only ssh can tell.
    pub fn likeness(&self, options: &[String], name: &str) -> Option<Likeness> {
        name.bytes().all(is_plain).then_some(())?;
        let mut walk = Walk::default();
        let mut options = options.iter();
        while let Some(option) = options.next() {
            let (keyword, rest) = match &**option {
                "-l" | "-p" | "-i" => (option.clone(), &**options.next()?),
                _ => split_keyword(option.strip_prefix("-o")?)?,
            };
            (keyword != "hostname").then_some(())?;
            walk.setting(&format!("{keyword} {rest}"))?;
        }
        self.files.iter().try_for_each(|lines| walk.file(lines, name, Applies::Yes))?;
        let hostname = walk.hostname.unwrap_or(name).replace("%h", name).to_ascii_lowercase();
        // ssh respells an address such as 127.1.
        let is_name = hostname.starts_with(|first: char| first.is_ascii_alphabetic());
        (is_name && hostname.bytes().all(is_plain) || hostname.parse::<Ipv4Addr>().is_ok())
            .then_some(())?;
        // `Match final`, which Red Hat sets, has ssh read everything again with the hostname.
        walk.lines.push_str("again\n");
        self.files.iter().try_for_each(|lines| walk.file(lines, &hostname, Applies::Yes))?;
        let answers = self.matched.iter().flat_map(|it| [it.matches(name), it.matches(&hostname)]);
        walk.lines.extend(answers.map(|matches| if matches { '1' } else { '0' }));
        let Walk { lines, has_own_control_path, .. } = walk;
        Some(Likeness { lines, hostname, has_own_control_path })
    }
}

/// One host's way through the files.
#[derive(Default)]
struct Walk<'a> {
    lines: String,
    hostname: Option<&'a str>,
    has_own_control_path: bool,
}

impl<'a> Walk<'a> {
    fn file(&mut self, lines: &'a [Line], name: &str, outer: Applies) -> Option<()> {
        let mut applies = outer;
        for line in lines {
            match line {
                Line::Host(patterns) => {
                    applies = if chooses(patterns, name)? { outer } else { Applies::No };
                    continue;
                }
                Line::Match => applies = Applies::Perhaps,
                _ if applies == Applies::No => continue,
                Line::Include(files) => {
                    files.iter().try_for_each(|lines| self.file(lines, name, applies))?;
                }
                Line::HostName(_) if applies == Applies::Perhaps => return None,
                // A later `Match host` sees it, so its place counts.
                Line::HostName(value) => {
                    self.hostname.get_or_insert(value);
                    self.lines.push_str("hostname\n");
                }
                Line::Setting(text) => self.setting(text)?,
            }
            // Equal text under another `Match` is not the same line.
            if applies == Applies::Perhaps {
                writeln!(self.lines, "at {line:p}").ok()?;
            }
        }
        Some(())
    }

    fn setting(&mut self, text: &str) -> Option<()> {
        let names_host = |text: &str| ["%h", "%n", "%k", "%C"].iter().any(|it| text.contains(it));
        let (keyword, value) = text.split_once(' ')?;
        match keyword {
            // These ask DNS. A proxy costs an ssh of its own anyway, and ssh compares it with the host.
            "canonicalizehostname"
            | "canonicalizepermittedcnames"
            | "proxyjump"
            | "proxycommand"
                if !["no", "none"].contains(&value) =>
            {
                return None;
            }
            "controlpath" if !names_host(value.rsplit_once('/').unwrap_or_default().0) => {
                self.has_own_control_path |= names_host(value);
            }
            _ if names_host(value) => return None,
            _ => {}
        }
        writeln!(self.lines, "{text}").ok()
    }
}

fn is_plain(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b'_')
}

fn split_keyword(line: &str) -> Option<(String, &str)> {
    let (keyword, rest) = line.split_at(line.find([' ', '\t', '='])?);
    let rest = rest.trim_start_matches([' ', '\t']);
    let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start_matches([' ', '\t']);
    let is_word = !keyword.is_empty() && keyword.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let has_controls = rest.chars().any(|it| it.is_control() && it != '\t');
    (is_word && !has_controls).then(|| (keyword.to_ascii_lowercase(), rest))
}

/// `None` where versions of ssh would split them differently.
fn words(text: &str) -> Option<Vec<&str>> {
    (!text.contains(['"', '\'', '\\', '='])).then(|| text.split_ascii_whitespace().collect())
}

fn patterns(text: &str) -> Option<Vec<Pattern>> {
    let mut in_comment = false;
    let pattern = |word: &str| {
        in_comment |= word.starts_with('#');
        let glob = word.strip_prefix('!').unwrap_or(word);
        Pattern {
            glob: WildMatch::new(&glob.to_ascii_lowercase()),
            is_negated: word.starts_with('!'),
            is_doubtful: in_comment || glob.bytes().any(|byte| byte.is_ascii_uppercase()),
        }
    };
    Some(words(text)?.into_iter().map(pattern).collect())
}

fn chooses(patterns: &[Pattern], name: &str) -> Option<bool> {
    let (mut is_chosen, mut is_refused) = (false, false);
    for pattern in patterns.iter().filter(|pattern| pattern.glob.matches(name)) {
        (!pattern.is_doubtful).then_some(())?;
        *(if pattern.is_negated { &mut is_refused } else { &mut is_chosen }) = true;
    }
    Some(is_chosen && !is_refused)
}
