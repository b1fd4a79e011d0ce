//! What surrounds every screen: tabs and mode, the status line, and the key hints.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::app::App;
use super::paint::{self, Page, Row, plain, styled};
use super::view::View;
use super::{TABS, dialog, keys, status};
use crate::cluster::panics;
use crate::plan::OriginKind;

const SMALLEST: (u16, u16) = (40, 10);

pub fn draw(app: &mut App, buffer: &mut Buffer) {
    guarded(app, buffer.area, buffer, |app, _, buffer| frame(app, buffer));
}

/// A part that panics is replaced by word of that, and the keys still work.
fn guarded(app: &mut App, area: Rect, buffer: &mut Buffer, draw: fn(&mut App, Rect, &mut Buffer)) {
    if let Err(bug) = panics::catch(|| draw(app, area, buffer)) {
        Clear.render(area, buffer);
        let mut page = Page::new(area, buffer, &app.theme);
        page.text("This cannot be drawn. Polling and any run carry on, and the keys still work.");
        page.text(&bug.to_string());
    }
}

fn frame(app: &mut App, buffer: &mut Buffer) {
    let (area, theme) = (buffer.area, app.theme.clone());
    let mut page = Page::new(area, buffer, &theme);
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        return page.text(&format!("Kilter needs {}x{}", SMALLEST.0, SMALLEST.1));
    }
    both_ends(&mut page, tabs(app, area.width), mode(app));
    page.row(status::line(app, area.width.into()));
    let footer = footer(app, page.width());
    let body = page.take(page.rows_left() - footer.len() - 1);
    page.rule("");
    page.rows(footer);
    let view = app.view();
    guarded(app, body, buffer, view.draw);
    if let Some(open) = &mut app.dialog {
        dialog::draw(open, body, buffer, &theme);
    }
    if app.cluster.settings.ascii {
        paint::to_ascii(buffer);
    }
}

/// The right end says what the data is, so it wins where the two overlap.
fn both_ends(page: &mut Page, left: Row, right: Row) {
    let area = page.take(1);
    let right_width = area.width.min(right.width() as u16);
    left.render(Rect { width: area.width - right_width, ..area }, page.buffer);
    right.right_aligned().render(area, page.buffer);
}

/// The fullest form that fits beside the mode.
fn tabs(app: &App, width: u16) -> Row {
    let room = usize::from(width).saturating_sub(mode(app).width());
    let row = |title: &str, name: fn(&'static str) -> &'static str| {
        let is_airy = title.len() > 1;
        let title = if is_airy || app.tab == 0 { title } else { "" };
        let tabs = TABS.iter().enumerate().map(|(at, tab)| {
            let gap = if is_airy || at + 1 == app.tab { " " } else { "" };
            match (at == app.tab, name(tab.name)) {
                (true, "") => styled(format!("[{} {}]", at + 1, tab.name), app.theme.key),
                (true, name) => styled(format!("[{} {name}]", at + 1), app.theme.key),
                (false, "") => plain(format!(" {}{gap}", at + 1)),
                (false, name) => plain(format!(" {} {name}{gap}", at + 1)),
            }
        });
        Line::from_iter([styled(title, app.theme.title)].into_iter().chain(tabs))
    };
    let short = |name| match name {
        "Schedule" => "Sched",
        "Problems" => "Probs",
        name => name,
    };
    let forms = [row(" kilter ", |name| name), row(" ", |name| name), row(" ", short)];
    forms.into_iter().find(|row| row.width() <= room).unwrap_or_else(|| row(" ", |_| ""))
}

/// The tab under the mouse.
pub fn tab_at(app: &App, column: u16, row: u16) -> Option<&'static View> {
    let (width, _) = crossterm::terminal::size().ok().filter(|_| row == 0)?;
    let mut end = 0;
    let under = tabs(app, width).spans.iter().position(|span| {
        end += span.width();
        usize::from(column) < end
    });
    TABS.get(under?.checked_sub(1)?).copied()
}

fn mode(app: &App) -> Row {
    let origin = &app.cluster.origin;
    let mut row = Line::from(match origin.kind {
        OriginKind::Live => plain(format!(" {} ", paint::fit(&origin.cluster, 13).trim_end())),
        OriginKind::Demo => styled(" SIMULATED ", app.theme.warning),
        OriginKind::Replay => styled(" REPLAY ", app.theme.warning),
    });
    match app.cluster.permit() {
        _ if origin.kind == OriginKind::Replay => {}
        Ok(_) => row.push_span(styled(" WRITE ", app.theme.title)),
        Err(_) => row.push_span(styled(" READ-ONLY ", app.theme.good)),
    }
    row
}

fn footer(app: &App, width: usize) -> Vec<Row> {
    let Some(notice) = &app.notice else { return vec![hints(app, width)] };
    let style = if notice.is_error { app.theme.danger } else { app.theme.good };
    paint::prose(&notice.text, width, &app.theme)
        .into_iter()
        .take(3)
        .map(|row| row.style(style))
        .collect()
}

/// As many of the view's hints as fit, and then always the global ones.
fn hints(app: &App, width: usize) -> Row {
    let pair = |action: &keys::Action, hint: &str| {
        let key = app.keymap.keys(action).next().filter(|_| !hint.is_empty())?;
        Some([styled(format!(" {key}"), app.theme.key), plain(format!(" {hint} "))])
    };
    let (view, hint) = (app.view(), |action: &keys::Action| pair(action, action.hint));
    let own = view.actions.iter().copied().flatten().filter(|it| (view.hinted)(app, it.name));
    let copy = keys::actions(view).find(|it| it.name == "copy" && !(view.nodes)(app).is_empty());
    let length = |spans: &[Span]| spans.iter().map(Span::width).sum::<usize>();
    let last: Vec<_> = super::global::ACTIONS.iter().filter_map(hint).flatten().collect();
    let mut spans = Vec::new();
    for pair in own.filter_map(hint).chain(copy.and_then(|it| pair(it, "copy"))) {
        if length(&spans) + length(&pair) + length(&last) > width {
            break;
        }
        spans.extend(pair);
    }
    spans.push(plain(" ".repeat(width.saturating_sub(length(&spans) + length(&last)))));
    spans.extend(last);
    Line::from(spans)
}
