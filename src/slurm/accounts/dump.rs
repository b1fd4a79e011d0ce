//! The file that `sacctmgr dump` writes and `sacctmgr load` reads.

use std::collections::BTreeSet;

use super::{add, holder};
use crate::model::text::{clipped, some_of};
use crate::model::{Diagnostic, TextFile};
use crate::slurm::state::{Accounts, OTHER_SETTINGS};

const KINDS: [&str; 5] = ["cluster", "parent", "account", "user", "qos"];

/// Other spellings of settings, each with its column in `show assoc`.
const SPELLINGS: [(&str, &str); 12] = [
    ("Fairshare", "Share"),
    ("Share", "Share"),
    ("Shares", "Share"),
    ("GrpTRES", "GrpTRES"),
    ("MaxJobs", "MaxJobs"),
    ("MaxWall", "MaxWall"),
    ("MaxWallDurationPerJob", "MaxWall"),
    ("QOS", "QOS"),
    ("QOSLevel", "QOS"),
    ("GrpSubmitJobs", "GrpSubmit"),
    ("MaxSubmitJobs", "MaxSubmit"),
    ("MaxTRESPerJob", "MaxTRES"),
];
/// From before Slurm had TRES, and still loaded.
const RESOURCES: [(&str, &str); 3] =
    [("GrpCPUs", "cpu"), ("GrpNodes", "node"), ("GrpMemory", "mem")];

/// `Account - 'chem':Fairshare=10` is its kind, and the rest.
fn entry(line: &str) -> Option<(&'static str, &str)> {
    let (kind, rest) = line.split_once('-')?;
    let kind = KINDS.into_iter().find(|known| known.eq_ignore_ascii_case(kind.trim()))?;
    rest.starts_with([' ', '\t', '\'', '"']).then_some((kind, rest.trim()))
}

/// A line's name and settings, without their quotes and its comment. `None` if a quote stays open.
fn parts(text: &str) -> Option<Vec<String>> {
    let (mut parts, mut part, mut quote) = (Vec::new(), String::new(), None);
    for (at, c) in text.char_indices() {
        // sacctmgr does not escape the apostrophe in `'bob's lab'`.
        let is_at_start = || part.trim_end().chars().next_back().is_none_or(|it| it == '=');
        let is_at_end =
            || text[at + 1..].trim_start().chars().next().is_none_or(|it| ":#".contains(it));
        // A resource may have a colon in its name, as `gres/gpu:a100=2` has.
        let is_in_resource =
            || part.rsplit([',', '=']).next().is_some_and(|it| it.starts_with("gres/"));
        match (quote, c) {
            (None, '\'' | '"') if is_at_start() => quote = Some(c),
            (Some(open), _) if c == open && is_at_end() => quote = None,
            (None, '#') => break,
            (None, ':') if !is_in_resource() => parts.push(std::mem::take(&mut part)),
            _ => part.push(c),
        }
    }
    parts.push(part);
    quote.is_none().then_some(parts)
}

/// A setting as `show assoc` would print it. `None` for one that Kilter does not know.
fn setting(name: &str, value: &str) -> Option<(&'static str, String)> {
    let is_named = |(spelling, _): &(&str, &str)| spelling.eq_ignore_ascii_case(name);
    if let Some((_, resource)) = RESOURCES.into_iter().find(is_named) {
        return Some(("GrpTRES", format!("{resource}={value}")));
    }
    let others = OTHER_SETTINGS.map(|name| (name, name));
    let mut known =
        SPELLINGS.into_iter().chain(others).chain([("MaxTRESMinsPerJob", "MaxTRESMins")]);
    known.find(is_named).map(|(_, column)| (column, value.to_owned()))
}

/// `None` if the file is something else.
pub fn read_dump(file: &TextFile) -> Option<Result<Accounts, Diagnostic>> {
    let lines = file.text.split_inclusive(['\n', '\r']).scan(0, |at, line| {
        *at += line.len();
        Some((*at - line.len(), line.trim()))
    });
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    // A sheet may have a title such as "Cluster - birch", but no second line like it.
    let is_dump = lines.clone().take(2).filter_map(|(_, line)| entry(line)).count() == 2;
    is_dump.then(|| read(file, lines))
}

fn read<'a>(
    file: &TextFile,
    lines: impl Iterator<Item = (usize, &'a str)>,
) -> Result<Accounts, Diagnostic> {
    let (mut accounts, mut parent, mut has_cluster) =
        (Accounts::default(), "root".to_owned(), false);
    let mut unknown = BTreeSet::new();
    for (at, line) in lines {
        let error = |message: &str, hint: &str| file.error(at..at + 1, message, hint);
        let hint = "a line of a dump reads as in Account - 'chem':Fairshare=10";
        let (kind, rest) = entry(line).ok_or_else(|| error("this is no line of a dump", hint))?;
        let parts = parts(rest).ok_or_else(|| error("a quote is not closed", hint))?;
        let (name, mut partition, mut settings) = (parts[0].trim().to_lowercase(), "", Vec::new());
        for part in parts[1..].iter().filter(|part| !part.trim().is_empty()) {
            let (key, value) = part.split_once('=').ok_or_else(|| {
                error(
                    &format!("`{part}` is no setting"),
                    "write NAME=VALUE, and quote a value with a colon",
                )
            })?;
            // `QOS+=high` is `QOS=+high`.
            let (key, sign) = key.trim().split_at(key.trim().trim_end_matches(['+', '-']).len());
            if key.eq_ignore_ascii_case("Partition") {
                partition = value;
            }
            let value = format!("{sign}{}", value.trim().replace(',', &format!(",{sign}")));
            let is_limit =
                key.get(..3).is_some_and(|it| ["grp", "max"].contains(&&*it.to_lowercase()));
            match setting(key, &value) {
                _ if value == "-1" => {}
                None if is_limit && kind != "qos" => {
                    unknown.insert(format!("{} of {}", clipped(key, 40), clipped(&name, 40)));
                }
                known => settings.extend(known),
            }
        }
        let key = match kind {
            "cluster" if std::mem::replace(&mut has_cluster, true) => {
                return Err(error(
                    "this is a second cluster",
                    "import each from a file of its own",
                ));
            }
            "cluster" => ["root", "", ""],
            "account" => {
                settings.push(("ParentName", parent.clone()));
                [&name, "", ""]
            }
            "user" => [&parent, &name, partition],
            "parent" => {
                let is_known = |it| name == "root" || accounts.associations.contains_key(&it);
                if !holder(&name, "").is_none_or(is_known) {
                    let hint = "its Account line must come first";
                    return Err(error(&format!("unknown parent `{name}`"), hint));
                }
                parent = name;
                continue;
            }
            _ => continue,
        };
        if kind == "account"
            && holder(&name, "").is_some_and(|it| accounts.associations.contains_key(&it))
        {
            return Err(error(&format!("duplicate account `{name}`"), "an account has one parent"));
        }
        add(&mut accounts, key, settings.iter().map(|(name, value)| (*name, &**value)));
    }
    if !unknown.is_empty() {
        let unknown = some_of(unknown, 8);
        accounts
            .warnings
            .push(format!("the file does not hold {unknown}, which Kilter does not know"));
    }
    Ok(accounts)
}
