//! Drawing the outline and a unit's values.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::tree::Branch;
use super::{Open, READING};
use crate::model::text::count;
use crate::org::{PropertyId, UnitId, Value};
use crate::tui::app::App;
use crate::tui::paint::{Page, Row, fit, plain, prose, styled, wrap};
use crate::tui::theme::Theme;

/// Of a deeper unit's ancestors, only the nearest get their lines.
const LEVELS_DRAWN: usize = 8;
/// The value and its use, beside a name.
const FIGURES: usize = 14;

pub fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (is_reading, keys) = (app.is(READING), &app.keymap);
    let mut page = Page::new(area, buffer, &app.theme);
    let failure = app.org.failure.as_deref().unwrap_or_default().lines();
    page.rows(
        failure
            .take(page.rows_left() / 2)
            .map(|it| styled(format!(" {it}"), app.theme.danger).into()),
    );
    let Some(open) = &mut app.org.open else {
        page.rule("org");
        return page.text(&match is_reading {
            true => "Reading the organization…".to_owned(),
            false => format!(
                "No organization is open. {} opens a file, and {} writes one from Slurm's accounts.\n\
                 `org = \"org.toml\"` in config.toml has one open from the start.",
                keys.press("open-file"),
                keys.press("import")
            ),
        });
    };
    let findings = count(open.findings.values().map(Vec::len).sum(), "finding");
    let sought = Some(&open.tree.sought).filter(|it| !it.is_empty()).map(|it| format!("   /{it}"));
    let file = std::path::Path::new(&open.org.file.path).file_name().unwrap_or_default().display();
    let stale = if app.org.failure.is_some() { ", as it last was" } else { "" };
    let units = count(open.org.units.len(), "unit");
    page.rule(&format!("{file}{stale}   {units}   {findings}{}", sought.unwrap_or_default()));
    let Some(unit) = open.tree.unit() else {
        return page.text(&match open.tree.sought.is_empty() {
            true => format!("It has no units yet; {} adds one.", keys.press("add-unit")),
            false => {
                format!("No unit or user matches; {} changes the search.", keys.press("filter"))
            }
        });
    };

    let outline = Constraint::Length((area.width * 12 / 25).min(64));
    let [left, bar, right] =
        Layout::horizontal([outline, Constraint::Length(1), Constraint::Fill(1)]).areas(page.area);
    draw_outline(open, Page::new(left, buffer, &app.theme));
    Page::new(bar, buffer, &app.theme).rows(std::iter::repeat(styled("│", app.theme.faint).into()));
    let mut page = Page::new(right, buffer, &app.theme);
    page.beginning(about(open, unit, page.width(), &app.theme), &keys.press("open"));
}

fn draw_outline(open: &mut Open, mut page: Page) {
    let (theme, metric) = (page.theme, open.metric());
    let width = page.width().saturating_sub(FIGURES + 3);
    let name = metric.map_or("", |it| &open.org.properties[it].name);
    let heading =
        format!("  {} {:>8}  USE", fit("UNIT", width), fit(&name.to_uppercase(), 8).trim_end());
    page.row(styled(heading, theme.faint));
    let (mut cursor, height) = (open.tree.cursor, page.rows_left().saturating_sub(1));
    page.list(&mut cursor, open.tree.rows.len(), height, |at| {
        let row = &open.tree.rows[at];
        let value = metric.and_then(|it| open.org.resolved(row.unit, it));
        let value = value.map(|it| it.value().map_or("?".to_owned(), Value::to_string));
        let share = metric.and_then(|it| open.share_in_use(row.unit, it));
        let is_full = share.is_some_and(|share| share >= 1.0);
        let share = share.map(|share| format!("{:.0}%", (share * 100.0).min(999.0)));
        let style = if row.is_repeat { theme.faint } else { Style::new() };
        Line::from(vec![
            styled(if open.has_problem(row.unit) { "!" } else { " " }, theme.warning),
            styled(fit(&label(open, row, (width / 5).min(LEVELS_DRAWN)), width), style),
            styled(format!(" {:>8}", fit(&value.unwrap_or_default(), 8).trim_end()), style),
            styled(
                format!(" {:>4}", share.unwrap_or_default()),
                if is_full { theme.warning } else { style },
            ),
        ])
    });
    open.tree.cursor = cursor;
    page.row(styled(" + folded  ^ also above  ! problem", theme.faint));
}

fn label(open: &Open, row: &Branch, levels: usize) -> String {
    let (tree, unit) = (&open.tree, &open.org.units[row.unit]);
    let lineage = std::iter::successors(Some(row), |row| row.under.map(|at| &tree.rows[at]));
    let lines =
        lineage.take(row.depth.min(levels)).enumerate().map(|(nth, it)| match (nth, it.is_last) {
            _ if nth + 1 == levels && row.depth > levels => " …",
            (0, true) => " └",
            (0, false) => " ├",
            (_, true) => "  ",
            (_, false) => " │",
        });
    let mut lines: Vec<_> = lines.collect();
    lines.reverse();
    let mark = match row.is_repeat {
        true => '^',
        false if tree.is_folded(row.unit) && !unit.children.is_empty() => '+',
        false => ' ',
    };
    format!("{}{mark}{}", lines.concat(), unit.name)
}

impl Open {
    fn in_use(&self, unit: UnitId, property: PropertyId) -> Option<Value> {
        self.standing.as_ref()?.as_ref().ok()?.ledger.in_use(unit, property)
    }

    fn share_in_use(&self, unit: UnitId, property: PropertyId) -> Option<f64> {
        let limit =
            self.org.value(unit, property)?.amount().filter(|&it| it > 0.0 && it.is_finite())?;
        Some(self.in_use(unit, property)?.amount()? / limit)
    }

    /// Parents and users.
    fn relations(&self, unit: UnitId) -> Vec<String> {
        let own = &self.org.units[unit];
        let parents: Vec<_> = own.parents.iter().map(|&parent| self.org.name(parent)).collect();
        let lists = [("in", parents.join(", ")), ("users", own.users.join(", "))].into_iter();
        lists
            .filter(|(_, list)| !list.is_empty())
            .map(|(label, list)| format!("{label} {list}"))
            .collect()
    }

    fn problems(&self, unit: UnitId) -> impl Iterator<Item = String> {
        self.findings.get(&unit).into_iter().flatten().map(|it| format!("! {}", it.text(&self.org)))
    }

    fn slurm(&self, unit: UnitId) -> Option<String> {
        Some(match self.standing.as_ref()? {
            Err(why) => format!("Slurm's side is unknown: {why}"),
            Ok(standing) => match standing.differences.as_ref().map(|all| all.get(&unit)) {
                Some(Some(differences)) => format!("Slurm differs: {}", differences.join("; ")),
                Some(None) => "Slurm agrees".to_owned(),
                None => "Slurm's accounts could not be read".to_owned(),
            },
        })
    }

    /// All that is known of a unit, each value with its explanation.
    pub(super) fn in_full(&self, unit: UnitId) -> String {
        let heading =
            self.relations(unit).into_iter().chain(self.problems(unit)).chain(self.slurm(unit));
        let values = self.org.values(unit).map(|(property, _)| {
            let used = self.in_use(unit, property).map(|used| format!("  in use   {used}\n"));
            format!("\n{}{}", self.org.explain(unit, property), used.unwrap_or_default())
        });
        heading.map(|line| line + "\n").chain(values).collect()
    }
}

fn about(open: &Open, unit: UnitId, width: usize, theme: &Theme) -> Vec<Row> {
    let org = &open.org;
    let mut rows = vec![styled(format!(" {}", org.name(unit)), theme.title).into()];
    let toned = |text: &str, style: Style| {
        prose(text, width, theme).into_iter().map(move |it| it.style(style))
    };
    rows.extend(toned(&open.relations(unit).join("; "), theme.faint));
    rows.extend(open.problems(unit).flat_map(|text| toned(&text, theme.warning)));
    let names = org.values(unit).map(|(property, _)| org.properties[property].name.chars().count());
    let label = names.max().unwrap_or(0).min(width / 4);
    for (property, resolved) in org.values(unit) {
        let used = open.in_use(unit, property).map(|used| format!(", {used} in use"));
        let (name, value) =
            (&org.properties[property].name, resolved.text() + used.unwrap_or_default().as_str());
        let style = if resolved.value().is_some() { Style::new() } else { theme.warning };
        let head = format!(" {name:label$} {value}");
        let is_told = open
            .findings
            .get(&unit)
            .is_some_and(|all| all.iter().any(|it| it.property == Some(property)));
        let why = if resolved.value().is_none() && is_told {
            String::new()
        } else {
            org.provenance(unit, property)
        };
        if head.chars().count() + 2 + why.chars().count() <= width {
            rows.push(Line::from(vec![styled(head, style), plain("  "), styled(why, theme.faint)]));
        } else {
            rows.extend(wrap(&head, width).into_iter().map(|line| styled(line, style).into()));
            rows.extend(toned(&format!("{:label$} {why}", ""), theme.faint));
        }
    }
    rows.extend(toned(&open.slurm(unit).unwrap_or_default(), Style::new()));
    rows
}
