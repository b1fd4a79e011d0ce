//! The Plan screen: preview and confirm, watch a run, and look back at the log.

mod log;
mod preview;
mod rollout;
mod running;

use anyhow::{Result, ensure};
use ratatui::style::Style;

use super::app::App;
use super::paint::{Row, styled, wrap};
use super::theme::Theme;
use crate::apply::Preview;
use crate::ops;
use crate::plan::Plan;
use crate::plan::changes::{Tone, TonedLine};
pub use log::{LOG, show_story};
pub use preview::VIEW;
pub use running::{RUN, is_running};

/// A plan that waits, the latest run, and the log.
#[derive(Default)]
pub struct State {
    waiting: Option<preview::WaitingPlan>,
    latest: Option<running::LatestRun>,
    log: log::State,
}

/// Shows a plan. Every change that the console makes starts here, and waits for a confirmation.
pub fn propose(app: &mut App, plan: Plan) -> Result<()> {
    let preview = ops::runs::preview(&app.cluster, plan)?;
    offer(app, preview)
}

pub fn offer(app: &mut App, preview: Preview) -> Result<()> {
    ensure!(
        !is_running(app),
        "a plan is being applied; wait for it, or stop it with {}",
        app.keymap.press("stop")
    );
    // A question that is open was about something else, and its answer must not confirm this.
    app.dialog = None;
    app.plan.waiting = Some(preview::WaitingPlan::new(preview));
    app.show(&VIEW)
}

pub fn toned(lines: &[TonedLine], width: usize, theme: &Theme) -> Vec<Row> {
    let rows = lines.iter().flat_map(|(tone, text)| {
        let style = match tone {
            Tone::Heading => theme.title,
            Tone::Plain => Style::new(),
            Tone::Removed | Tone::Warning => theme.warning,
            Tone::Added => theme.good,
        };
        wrap(&format!(" {text}"), width.saturating_sub(1))
            .into_iter()
            .map(move |line| styled(line, style).into())
    });
    rows.collect()
}
