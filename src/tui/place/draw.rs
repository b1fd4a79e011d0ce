//! Two heat maps side by side, over the figures and the jobs.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::PLACING;
use crate::model::text::count;
use crate::ops::place::ProposedPlacement;
use crate::thermal::place::{Placed, RoomOutlook, Unplaced};
use crate::tui::app::App;
use crate::tui::fleet::layout::Map;
use crate::tui::paint::{Page, Table, fit, plain, styled};
use crate::tui::theme::Theme;

const RAMP: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

pub fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (theme, busy) = (app.theme.clone(), app.is(PLACING));
    let mut page = Page::new(area, buffer, &theme);
    let source = app
        .place
        .file
        .as_ref()
        .map_or("Slurm's pending jobs".to_owned(), |it| it.display().to_string());
    let Some(proposal) = app.place.proposal.clone() else {
        page.rule(&source);
        let hint = format!("{} opens a job file.", app.keymap.press("open-jobs"));
        let text = app
            .place
            .trouble
            .as_ref()
            .map_or(hint.clone(), |trouble| format!("{trouble}\n\n{hint}"));
        return page.text(if busy { "Learning profiles and placing…" } else { &text });
    };
    let (state, placement) = (&mut app.place, &proposal.placement);

    let room = (page.width() / 2, (page.rows_left() / 3).max(1));
    let map = state.map.fitted(&proposal.survey.fleet, room);
    let chosen =
        placement.placed.get(state.cursor.at).map(|job| &job.nodes[..]).unwrap_or_default();
    let chosen: Vec<_> =
        chosen.iter().filter_map(|node| proposal.survey.fleet.position(node)).collect();
    maps(&proposal, map, 1 + state.policy, &chosen, &mut page);

    let figures: Vec<_> = placement.outlooks.iter().map(RoomOutlook::cells).collect();
    let table = Table::new(RoomOutlook::HEADER, &figures, page.width());
    page.row(table.header(&theme));
    for (at, cells) in figures.iter().enumerate() {
        let text = format!(" {}", table.line(cells));
        page.row(if at == 1 + state.policy { styled(text, theme.title) } else { plain(text) });
    }

    let left_out = count(placement.left_out.values().map(Vec::len).sum(), "node");
    let (placed, unplaced) = (placement.placed.len(), placement.unplaced.len());
    page.rule(&format!("{source}: {placed} placed, {unplaced} not; {left_out} left out"));
    for text in state.trouble.iter().chain(&placement.notes).take(page.rows_left() / 4) {
        page.row(styled(format!(" {}", fit(text, page.width().saturating_sub(1))), theme.warning));
    }
    let waiting = placement.unplaced.iter().map(|Unplaced { job, why }| {
        let user = job.user.as_ref().map_or("-".to_owned(), ToString::to_string);
        [job.title(), user, job.size(), why.clone(), String::new(), String::new()]
    });
    let jobs: Vec<_> = placement.placed.iter().map(Placed::cells).chain(waiting).collect();
    let table = Table::new(Placed::HEADER, &jobs, page.width().saturating_sub(1)).favouring(3);
    page.row(table.header(&theme));
    page.list(&mut state.cursor, jobs.len(), usize::MAX, |at| {
        let text = table.line(&jobs[at]);
        if at < placed { plain(text) } else { styled(text, theme.warning) }.into()
    });
}

/// The Fleet screen's bands are too wide to show a few degrees, so these span what is predicted.
fn maps(proposal: &ProposedPlacement, map: &Map, after: usize, chosen: &[usize], page: &mut Page) {
    let (outlooks, theme) = (&proposal.placement.outlooks, page.theme);
    let all = || outlooks.iter().flat_map(|it| it.celsius.iter().flatten().copied());
    let (least, most) =
        (all().reduce(f64::min).unwrap_or(0.0), all().reduce(f64::max).unwrap_or(0.0));
    let level = |celsius: f64| ((celsius - least) / (most - least).max(1.0) * 7.99) as usize;
    let area = page.take(map.rows + 1);
    let half = area.width / 2;
    for (x, shown) in [(area.x, 0), (area.x + half, after)] {
        let outlook = &outlooks[shown];
        let mut side = Page::new(Rect { x, width: half, ..area }, page.buffer, theme);
        side.rule(&if shown == 0 {
            "before".to_owned()
        } else {
            format!("after {}", outlook.name)
        });
        map.draw_cells(&mut side, |cell| {
            let hottest = cell.iter().filter_map(|&at| outlook.celsius[at]).reduce(f64::max);
            let (text, mut style) = match hottest {
                None => ((if cell.is_empty() { " " } else { "-" }).to_owned(), theme.faint),
                Some(it) if map.cell_width > 1 => (format!("{it:.0}"), shade(level(it), theme)),
                Some(it) => (RAMP[level(it)].to_owned(), shade(level(it), theme)),
            };
            if shown <= 1 && cell.iter().any(|at| chosen.contains(at)) {
                style = style.patch(theme.marked);
            }
            styled(format!("{text:>0$}", map.cell_width), style)
        });
    }
    let scale = (map.cell_width == 1).then(|| format!("▁ {least:.0} to █ {most:.0}   "));
    let merged = map.merged.as_ref().map(|merged| format!("   a cell is the {merged}"));
    let legend = format!(
        " steady °C   {}- left out{}",
        scale.unwrap_or_default(),
        merged.unwrap_or_default()
    );
    page.row(styled(legend, theme.faint));
}

fn shade(level: usize, theme: &Theme) -> ratatui::style::Style {
    [theme.cool, theme.normal, theme.warm, theme.hot][level / 2]
}
