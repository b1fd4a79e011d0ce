//! The rules above, the findings below. Each list shows how it bears on the other's chosen row.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::{Bench, State, TRYING};
use crate::mln::Weight;
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::ops::inference::{Fate, FatedConclusion, tally};
use crate::probe::logic::{DraftRule, spell};
use crate::tui::app::App;
use crate::tui::paint::{Page, Row, Table, fit, prose, styled};
use crate::tui::view::Cursor;

/// Two headings, two rows of column names, and the formula.
const AROUND_LISTS: usize = 5;
const SUPPOSED_SHOWN: usize = 2;

fn weight(rule: &DraftRule) -> String {
    match rule.weight {
        _ if !rule.is_on => "off".to_owned(),
        Weight::Hard => "hard".to_owned(),
        other => format!("{:+.2}", other.value()),
    }
}

fn share(share: Option<f64>) -> String {
    share.map(|share| format!("{share:+6.1}")).unwrap_or_default()
}

fn rule_cells(bench: &Bench, rule: &DraftRule, chosen: Option<&FatedConclusion>) -> [String; 6] {
    let shares: Vec<_> = bench.outcomes.iter().filter_map(|it| bench.share(rule, it)).collect();
    let [speaks_for, against] =
        [1.0, -1.0].map(|sign| match shares.iter().filter(|&it| sign * it > 0.0).count() {
            0 => String::new(),
            number => format!("{number:3}"),
        });
    let was = bench.former(rule).map(|former| former.map_or("new".to_owned(), weight));
    let here = share(chosen.and_then(|it| bench.share(rule, it)));
    [
        format!("{:>6}", weight(rule)),
        was.unwrap_or_default(),
        speaks_for,
        against,
        here,
        rule.meaning().to_owned(),
    ]
}

fn finding_cells(
    bench: &Bench,
    outcome: &FatedConclusion,
    chosen: Option<&DraftRule>,
) -> [String; 6] {
    let FatedConclusion { fate, conclusion, was } = outcome;
    let chance = format!("{:.2}", conclusion.probability);
    let (word, now, was) = match fate {
        Fate::Comes => ("comes", chance, String::new()),
        Fate::Goes => ("goes", String::new(), chance),
        Fate::Stays => {
            let was = was.map(|was| format!("{was:.2}")).filter(|was| *was != chance);
            ("", chance, was.unwrap_or_default())
        }
    };
    let here = share(chosen.and_then(|rule| bench.share(rule, outcome)));
    [word.to_owned(), now, was, here, fold(&conclusion.nodes), conclusion.summary.clone()]
}

/// The list that the keys do not move has a mark, and no bar.
fn list(
    page: &mut Page,
    cursor: &mut Cursor,
    rows: Vec<(String, Style)>,
    height: usize,
    has_keys: bool,
) {
    if has_keys {
        return page.list(cursor, rows.len(), height, |at| styled(&rows[at].0, rows[at].1).into());
    }
    let (area, theme) = (page.take(height), page.theme);
    let window = cursor.window(rows.len(), area.height.into());
    let mark = |at| if at == cursor.at { '>' } else { ' ' };
    let shown = window.map(|at| styled(format!("{}{}", mark(at), rows[at].0), rows[at].1).into());
    Page::new(area, page.buffer, theme).rows(shown);
}

fn notes(bench: &Bench, page: &Page) -> Vec<Row> {
    let supposed = bench.supposed.iter().rev().take(SUPPOSED_SHOWN).map(|it| {
        let is_idle =
            bench.after.as_ref().is_some_and(|after| !after.transcript.applied.contains(it));
        let verb = if is_idle { "No case is about" } else { "Supposing" };
        format!(" {verb} {}{}", if it.holds { "" } else { "!" }, spell(&it.claim))
    });
    supposed.map(|note| styled(fit(&note, page.width()), page.theme.warning).into()).collect()
}

pub fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (is_busy, is_changed) = (app.is(TRYING), app.inference.is_changed());
    let [across, refresh] = ["right", "refresh"].map(|name| app.keymap.press(name));
    let mut page = Page::new(area, buffer, &app.theme);
    let State { bench: Some(bench), rules, findings, on_findings } = &mut app.inference else {
        return;
    };
    let (bench, theme, room) = (&*bench, page.theme, page.width().saturating_sub(1));
    let notes = notes(bench, &page);
    let rows = page.rows_left().saturating_sub(AROUND_LISTS + notes.len());
    let below = if bench.failure.is_some() {
        rows / 2
    } else {
        bench.outcomes.len().clamp(2, (rows / 2).max(2))
    };
    let above = bench.draft.rules.len().min(rows.saturating_sub(below));

    let mut title = format!("{}: {}", bench.trial.model, count(bench.draft.rules.len(), "rule"));
    if is_changed {
        title += &format!(
            "; TRIAL of {} changed, {} supposed",
            bench.changed_rules(),
            bench.supposed.len()
        );
    }
    page.rule(&title);
    let (rule, outcome) = (bench.draft.rules.get(rules.at), bench.outcomes.get(findings.at));
    let cells: Vec<_> = bench.draft.rules.iter().map(|it| rule_cells(bench, it, outcome)).collect();
    let table = Table::new(["WEIGHT", "WAS", "FOR", "AGAINST", " SHARE", "RULE"], &cells, room);
    let table = table.without(if is_changed { &[] } else { &[1] });
    page.row(table.header(theme));
    let lines = bench.draft.rules.iter().zip(&cells).map(|(rule, cells)| {
        let plain = if rule.is_on { Style::new() } else { theme.faint };
        (table.line(cells), if bench.former(rule).is_some() { theme.warning } else { plain })
    });
    list(&mut page, rules, lines.collect(), above, !*on_findings);
    let formula = rule.map(|it| {
        format!(" line {}: {}", it.source.rsplit(':').next().unwrap_or_default(), it.formula)
    });
    page.row(styled(fit(&formula.unwrap_or_default(), page.width()), theme.faint));

    let unjudged = bench.after.as_ref().map(|it| it.unjudged).filter(|&nodes| nodes > 0);
    let unjudged = unjudged.map(|nodes| format!("; {nodes} not judged")).unwrap_or_default();
    let found =
        if is_changed { tally(&bench.outcomes) } else { count(bench.outcomes.len(), "finding") };
    let other = if *on_findings { "the rules" } else { "them" };
    page.rule(&match &bench.failure {
        _ if is_busy => "judging…".to_owned(),
        Some(_) => "the model fails".to_owned(),
        None => format!(
            "{found} at {}{unjudged}; {across} goes to {other}",
            bench.trial.fleet.now.strftime("%R UTC")
        ),
    });
    page.rows(notes);
    if let Some(failure) = &bench.failure {
        return page.rows(
            prose(failure, page.width(), theme).into_iter().map(|row| row.style(theme.danger)),
        );
    }
    if bench.outcomes.is_empty() && !is_busy {
        return page
            .text(&format!("The model finds nothing. {refresh} judges the fleet as it is now."));
    }
    let cells: Vec<_> = bench.outcomes.iter().map(|it| finding_cells(bench, it, rule)).collect();
    let table = Table::new(["", "P", "WAS", " SHARE", "NODES", "FINDING"], &cells, room);
    let table = table.without(if is_changed { &[] } else { &[0, 2] }).favouring(5);
    page.row(table.header(theme));
    let lines = bench.outcomes.iter().zip(&cells).map(|(outcome, cells)| {
        let style = match outcome.fate {
            Fate::Comes => theme.warning,
            Fate::Goes => theme.good,
            Fate::Stays => Style::new(),
        };
        (table.line(cells), style)
    });
    list(&mut page, findings, lines.collect(), usize::MAX, *on_findings);
}
