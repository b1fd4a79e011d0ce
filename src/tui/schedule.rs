//! The Schedule screen: the way in to each kind of deciding where work runs.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::app::App;
use super::keys::action;
use super::paint::{Page, plain};
use super::view::View;
use super::{discover, place, select, workflow};

static CHOICES: [(&View, &str); 4] = [
    (&place::VIEW, "place jobs so that heat is even"),
    (&workflow::VIEW, "schedule a workflow across unlike nodes"),
    (&select::VIEW, "choose nodes by what an application prefers"),
    (&discover::VIEW, "keep standing requests for nodes served"),
];

pub static VIEW: View = View {
    name: "Schedule",
    actions: &[&[action("open", "enter", "open", "open it", |app| {
        app.show(CHOICES[app.schedule.at].0)
    })]],
    draw,
    steer: |app, step| app.schedule.steer(step, CHOICES.len()),
    list: |app| Some(app.schedule),
    ..View::BLANK
};

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let mut page = Page::new(area, buffer, &app.theme);
    page.rule("where work should run");
    page.list(&mut app.schedule, CHOICES.len(), CHOICES.len(), |at| {
        plain(format!("{:10}{}", CHOICES[at].0.name, CHOICES[at].1)).into()
    });
    page.text("\nEach of these only proposes. Nothing reaches Slurm until you confirm its plan.");
}
