//! A spreadsheet's CSV: a row for each unit, with its parents, users and properties.

use std::collections::BTreeSet;

use super::build::OrgBuilder;
use super::import::{ImportedUnit, write};
use super::layout::{LIMIT_NAMES, Limit};
use super::{Value, ValueKind};
use crate::model::sheet::{Notation, Sheet, SheetRow, TwoReadings, is_total};
use crate::model::text::{inert, some_of};
use crate::model::{Diagnostic, RuleFiles, TextFile};

const UNIT_HEADINGS: [&str; 5] = ["unit", "units", "name", "account", "group"];
/// In the file these say how a unit reaches Slurm, but as columns they are mere properties.
const UNIT_FIELDS: [&str; 2] = ["account", "export"];
const BETWEEN_NAMES: [char; 4] = [';', ',', '|', '\n'];

fn cell(row: &SheetRow, column: usize) -> &str {
    row.get(column).unwrap_or("")
}

/// "Max Jobs" is `max_jobs`, and so is Slurm's own "MaxJobs".
fn headings(row: &SheetRow) -> Vec<String> {
    let heading = |cell: &str| {
        let name = cell.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase();
        Limit::meant_by(&name).map_or(name, String::from)
    };
    row.iter().map(heading).collect()
}

fn is_parents(heading: &str) -> bool {
    heading.starts_with("parent")
}

fn unit_column(headings: &[String]) -> Option<usize> {
    UNIT_HEADINGS.iter().find_map(|name| headings.iter().position(|heading| heading == name))
}

fn is_header(row: &SheetRow) -> bool {
    let headings = headings(row);
    unit_column(&headings).is_some() && headings.iter().any(|it| is_parents(it))
}

/// Sheets end in totals, and have rows of units of measure or of dashes.
fn could_be_unit(name: &str) -> bool {
    !is_total(name) && name.contains(char::is_alphanumeric)
}

fn names(cell: &str) -> impl Iterator<Item = &str> {
    cell.split(BETWEEN_NAMES).map(str::trim).filter(|name| !name.is_empty())
}

/// "Alice Kim" is one person, and "akim bo" two logins.
fn is_full_name(name: &str) -> bool {
    let is_name = |word: &str| {
        word.strip_prefix(char::is_uppercase)
            .is_some_and(|rest| rest.chars().all(char::is_lowercase))
    };
    name.contains(' ') && name.split_whitespace().all(is_name)
}

/// A sheet writes hours and minutes as Slurm writes minutes and seconds.
fn is_clock(cell: &str) -> bool {
    cell.split_once(':').is_some_and(|(a, b)| [a, b].iter().all(|it| it.parse::<u32>().is_ok()))
}

fn value(
    cell: &str,
    heading: &str,
    is_list: bool,
    notation: Notation,
) -> Result<Value, TwoReadings> {
    let is_code = cell.starts_with('0') && cell[1..].starts_with(|c: char| c.is_ascii_digit());
    Ok(match &*cell.to_lowercase() {
        _ if heading == "qos" => Value::words(names(cell).flat_map(str::split_whitespace)),
        _ if is_list => Value::words(names(cell)),
        "true" | "yes" => Value::Boolean(true),
        "false" | "no" => Value::Boolean(false),
        _ if is_code => Value::Text(cell.into()),
        _ => notation.read(cell)?.map_or_else(|| Value::Text(cell.into()), Value::number),
    })
}

/// The text of an organization file, and any warning. Mistakes are reported at their rows in the sheet.
pub fn from_sheet(
    file: &TextFile,
    rules: &RuleFiles,
) -> Result<(String, Option<String>), Diagnostic> {
    let hint = "the first row should be like unit,parents,cpus,max_wall";
    let headless = || file.error(0..0, "no row has the headings `unit` and `parents`", hint);
    let sheet = Sheet::find(file, is_header)?.ok_or_else(headless)?;
    let headings = headings(&sheet.header);
    file.need_room(file.weigh(&[("\n\r", 600), (",;\t|", 150)]))?;
    let rows = sheet.body().filter(|row| !row.as_ref().is_ok_and(|it| it.as_slice().is_empty()));
    let rows = rows.collect::<Result<Vec<_>, _>>()?;
    let mut notations = vec![sheet.notation(); headings.len()];
    for row in &rows {
        notations.iter_mut().zip(row).for_each(|(notation, cell)| notation.learn(cell));
    }
    let names_at = unit_column(&headings).ok_or_else(headless)?;
    let known: BTreeSet<_> = rows.iter().map(|row| cell(row, names_at)).collect();
    let cells = rows.iter().flat_map(|row| row.iter().enumerate());
    let lists: BTreeSet<_> = cells.filter(|it| it.1.contains([';', '|'])).map(|it| it.0).collect();

    let (mut builder, mut entries) = (OrgBuilder::new(file, rules), Vec::new());
    let mut texts = BTreeSet::new();
    for row in &rows {
        let span = sheet.span(row);
        let error = |message: String, hint: &str| file.error(span.clone(), &message, hint);
        let mut entry =
            ImportedUnit { name: cell(row, names_at).to_owned(), ..ImportedUnit::default() };
        // A remark stands alone: after a `#`, or as a footer that is narrower than all the rows.
        let is_alone = || {
            row.iter().filter(|cell| !cell.is_empty()).count() == 1
                && file.text.matches(&entry.name).count() == 1
        };
        let is_footer = || {
            let has_number =
                entry.name.contains(' ') && entry.name.contains(|c: char| c.is_ascii_digit());
            has_number
                && row.len() == 1
                && rows.split_last().is_some_and(|(last, others)| {
                    last == row && others.iter().all(|it| it.len() >= headings.len())
                })
        };
        if !could_be_unit(&entry.name)
            || (entry.name.starts_with("# ") || is_footer()) && is_alone()
        {
            return Err(error("this row is no unit".to_owned(), "take it out, or name its unit"));
        }
        let unit = builder.unit(&entry.name, span.clone())?;
        let filled = row.iter().enumerate().filter(|(at, it)| *at != names_at && !it.is_empty());
        for (column, cell) in filled {
            match headings.get(column).map_or("", String::as_str) {
                "" => return Err(error(format!("`{cell}` is in a column with no heading"), "")),
                "users" | "user" | "members" if names(cell).any(is_full_name) => {
                    return Err(error(
                        format!("`{cell}` seems to name people"),
                        "give their logins",
                    ));
                }
                "users" | "user" | "members" => entry
                    .users
                    .extend(names(cell).flat_map(str::split_whitespace).map(String::from)),
                // A unit's name may hold what otherwise stands between names.
                name if is_parents(name) && known.contains(cell) => {
                    entry.parents.push(cell.to_owned())
                }
                name if is_parents(name) => entry.parents.extend(names(cell).flat_map(|name| {
                    let words = name.split_whitespace();
                    let are_units =
                        !known.contains(name) && words.clone().all(|it| known.contains(it));
                    if are_units {
                        words.map(String::from).collect()
                    } else {
                        vec![name.to_owned()]
                    }
                })),
                name => {
                    if is_clock(cell) {
                        let hint = "hours or minutes? write it as in 2h, 2m or 2:00:00";
                        return Err(error(format!("`{cell}` under {name} is ambiguous"), hint));
                    }
                    let value = value(cell, name, lists.contains(&column), notations[column])
                        .map_err(|two| {
                            sheet.error(row, cell, &two.to_string(), TwoReadings::HINT)
                        })?;
                    let (property, local) =
                        name.strip_prefix("local.").map_or((name, false), |it| (it, true));
                    // A room may be 4G or B12, but a limit that is not an amount is a slip.
                    match Limit::of(property) {
                        _ if value.evident_kind() != Some(ValueKind::Text) => {}
                        Some(limit) if limit.kinds().iter().all(|kind| kind.is_amount()) => {
                            let hint = "write a bare amount or `unlimited`, or nothing to inherit";
                            return Err(sheet.error(
                                row,
                                cell,
                                &format!("`{cell}` is no amount of {name}"),
                                hint,
                            ));
                        }
                        Some(_) => {}
                        None => _ = texts.insert(property),
                    }
                    builder.state(unit, property, value.clone(), local, span.start);
                    if local { &mut entry.local } else { &mut entry.set }
                        .push((property.to_owned(), value));
                }
            }
        }
        entry.parents.iter().for_each(|name| builder.parent(unit, name, span.clone()));
        entries.push(entry);
    }
    let looks_like_more =
        |(_, value): &&(String, Value)| value.evident_kind() != Some(ValueKind::Text);
    let values = entries.iter().flat_map(|entry| entry.set.iter().chain(&entry.local));
    let doubtful: BTreeSet<_> = values.filter(looks_like_more).map(|(name, _)| &**name).collect();
    let texts: Vec<_> = texts.intersection(&doubtful).copied().collect();
    texts.iter().for_each(|property| builder.declare(property, ValueKind::Text));
    builder.finish()?;
    let is_column =
        |name: &str| headings.iter().enumerate().any(|(at, it)| it == name && at != names_at);
    let fields = UNIT_FIELDS.iter().filter(|name| is_column(name));
    let others = doubtful.iter().filter(|name| Limit::of(name).is_none()).chain(fields);
    let warning = Some(some_of(others, 20)).filter(|names| !names.is_empty()).map(|names| {
        format!(
            "Slurm will enforce none of these: {}.\nIts limits are {}.",
            inert(&names),
            LIMIT_NAMES.join(", ")
        )
    });
    let remark = warning.as_ref().map(|text| format!(" {}", text.replace('\n', "\n# ")));
    let heading = format!("Imported from a spreadsheet.{}", remark.unwrap_or_default());
    Ok((write(&heading, &texts, &entries), warning))
}
