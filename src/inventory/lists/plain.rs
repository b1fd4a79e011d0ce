//! Host lists: node sets, with pdsh's `#include`.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::{Names, explain, is_heading, is_titled, lines, raw_lines, table};
use crate::inventory::groups::GroupResolver;
use crate::inventory::{Inventory, InventoryError, ListedHosts};
use crate::model::{Host, NodeName, TextFile};
use crate::transport::Timeouts;

/// How many lines a title may take above the header.
const TITLE_LINES: usize = 5;
/// How many columns are searched for signs of a table.
const WIDEST: usize = 8;
const TABLE_HINT: &str = "put a header such as hostname,rack above it, or keep only the names";

pub fn host_list(file: &TextFile, timeouts: Timeouts) -> Result<Inventory, InventoryError> {
    let folder = Path::new(&file.path).parent().unwrap_or(Path::new(""));
    let (mut listed, mut waiting) = (ListedHosts::default(), includes(file, folder)?);
    let mut seen = BTreeSet::from_iter(Path::new(&file.path).canonicalize());
    let nothing = Inventory { timeouts, ..Inventory::default() };
    read(file, &nothing, &mut listed)?;
    while let Some(path) = waiting.pop() {
        if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            let file = TextFile::read(&path)?;
            waiting.extend(includes(&file, folder)?);
            read(&file, &nothing, &mut listed).map_err(|error| explain(&file, error))?;
        }
    }
    Ok(listed.inventory())
}

/// As pdsh has it: beside the first list, or from the working directory if the path begins with dots.
fn includes(file: &TextFile, folder: &Path) -> Result<Vec<PathBuf>, InventoryError> {
    let mut paths = Vec::new();
    for (start, line) in raw_lines(&file.text) {
        let rest = line.strip_prefix("#include").filter(|it| it.starts_with([' ', '\t']));
        let mut words = rest.unwrap_or_default().split_whitespace();
        let Some(name) = words.next() else { continue };
        let is_here = name.starts_with("./") || name.starts_with("../");
        let path = if is_here { name.into() } else { folder.join(name) };
        // "#include the new racks" is a remark.
        if path.is_file() {
            paths.push(path);
        } else if words.next().is_none_or(|word| word.starts_with('#')) {
            let message = format!("there is no file {} to include", path.display());
            let hint = "correct the name, or put a space after # if this is a remark";
            return Err(file.error(start..start + line.len(), &message, hint).into());
        }
    }
    Ok(paths)
}

fn read(
    file: &TextFile,
    nothing: &Inventory,
    listed: &mut ListedHosts,
) -> Result<(), InventoryError> {
    let mut names = Names::of(file, GroupResolver::new(nothing));
    match table::find(file) {
        Some(sheet) => table::read(&sheet, &mut names, listed)?,
        None => read_lines(&mut names, listed)?,
    }
    names.finish(listed);
    Ok(())
}

fn read_lines(names: &mut Names, listed: &mut ListedHosts) -> Result<(), InventoryError> {
    let file = names.file;
    let is_header = |nth, line: &str| is_heading(line.trim_end_matches([',', ';']), nth == 0);
    let mut top = lines(&file.text).take(1 + TITLE_LINES).enumerate();
    let titles = top.position(|(nth, (_, line))| is_header(nth, line)).unwrap_or(0);
    let is_csv = [".csv", ".tsv"].iter().any(|end| file.path.to_lowercase().ends_with(end));
    let mut columns = Columns::default();
    for (nth, (place, line)) in lines(&file.text).enumerate() {
        let refuse = |message, hint| Err(file.error(place.clone(), message, hint).into());
        // Lists that are wrapped over lines end them with a comma.
        let line = line.trim_end_matches([',', ';']);
        let unquoted = line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let unquoted = unquoted.filter(|inside| !inside.contains('"'));
        let line = unquoted.unwrap_or(line);
        let has_cells = unquoted.is_none() && line.contains([',', ';']) && !line.contains('[');
        if line.is_empty()
            || is_header(nth, line)
            || nth < titles && (is_prose(line) || is_titled(line))
        {
            continue;
        } else if line.ends_with(':') && !line.ends_with("::") {
            return refuse("this looks like a heading", "begin it with #");
        } else if is_prose(line) {
            let hint = "separate names with commas, begin a remark with #, or call a genders file `genders`";
            return refuse("this line seems to hold more than names", hint);
        } else if is_csv && has_cells || columns.prove_table(line) {
            return refuse("this looks like a table, not a list of hosts", TABLE_HINT);
        }
        for name in names.read(line, &place, listed)? {
            listed.host(name, Host::from)?;
        }
    }
    if let Some((place, _)) = lines(&file.text).nth(titles).filter(|_| columns.could_be_table()) {
        let message = "every word is read as a node, but this may be a table";
        names.doubt(
            &place,
            message,
            "give each node a line, or put a header such as hostname,rack above",
        );
    }
    Ok(())
}

fn is_address(word: &str) -> bool {
    word.parse::<IpAddr>().is_ok()
}

/// A title, an attribute or an alias as in /etc/hosts would otherwise be taken for a node.
pub(super) fn is_prose(line: &str) -> bool {
    let is_word = |word: &str| !word.contains(|c: char| c.is_ascii_digit() || "@!&^".contains(c));
    let mut pairs = line.split_whitespace().zip(line.split_whitespace().skip(1));
    pairs.any(|(a, b)| {
        !a.ends_with(',') && (is_word(a) || is_word(b) || is_address(a) != is_address(b))
    })
}

/// Tells `cn1,r1,u1`, a table's row, from `cn1,gpu1`, a row of nodes.
#[derive(Default)]
struct Columns<'a> {
    /// Each word that is unlike the first of its line, by its column, with that first.
    seen: HashMap<(usize, &'a str), &'a str>,
    lines: usize,
    /// Of those, how many have unlike words, and how many an address beside a name.
    unlike: usize,
    aliased: usize,
}

impl<'a> Columns<'a> {
    /// A rack recurs in its column, a count is a bare number, and tabs come from a spreadsheet.
    fn prove_table(&mut self, line: &'a str) -> bool {
        let stem = |word: &'a str| word.split(|c: char| !c.is_alphabetic()).next();
        let words = || line.split([',', ' ', '\t']).filter(|it| !it.is_empty());
        let is_plain = |word: &str| word.parse::<NodeName>().is_ok() && !word.contains('@');
        self.lines += 1;
        let Some(first) = words().next() else { return false };
        let is_unlike = |word: &'a str| stem(word) != stem(first);
        if !words().any(is_unlike) {
            return false;
        } else if line.contains('\t') || !words().all(is_plain) {
            return line.contains('\t');
        }
        self.unlike += 1;
        self.aliased += usize::from(words().any(is_address));
        let mut others = words().enumerate().take(WIDEST).filter(|(_, word)| is_unlike(word));
        others.any(|(column, word)| {
            word.parse::<u32>().is_ok()
                || *self.seen.entry((column, word)).or_insert(first) != first
        }) || self.aliased > 1 && self.aliased == self.lines
    }

    fn could_be_table(&self) -> bool {
        self.unlike >= self.lines.clamp(1, 2) && 2 * self.unlike >= self.lines
    }
}
