//! The wheel moves the cursor. A click chooses a tab, a cell or a row, and a second one opens it.

use anyhow::Result;
use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::app::App;
use super::view::Move;
use super::{fleet, frame, keys, schedule};

pub fn take_in(app: &mut App, event: MouseEvent) {
    match event.kind {
        MouseEventKind::ScrollUp => (app.view().steer)(app, Move::Up),
        MouseEventKind::ScrollDown => (app.view().steer)(app, Move::Down),
        MouseEventKind::Down(MouseButton::Left) => {
            app.notice = None;
            let outcome = click(app, Position::new(event.column, event.row));
            app.report(outcome);
        }
        _ => {}
    }
}

fn click(app: &mut App, point: Position) -> Result<()> {
    if let Some(tab) = frame::tab_at(app, point.x, point.y) {
        return app.show(tab);
    }
    if app.is_showing(&schedule::VIEW) {
        return schedule::click(app, point);
    }
    let view = app.view();
    let Some(cursor) = (view.list)(app) else { return fleet::click(app, point) };
    let Some(row) = cursor.row_at(point) else { return Ok(()) };
    let step = if row < cursor.at { Move::Up } else { Move::Down };
    (0..row.abs_diff(cursor.at)).for_each(|_| (view.steer)(app, step));
    let open = keys::actions(view).find(|action| action.name == "open" && row == cursor.at);
    open.map_or(Ok(()), |open| (open.run)(app))
}
