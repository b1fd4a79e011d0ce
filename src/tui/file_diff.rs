//! The diff of the watched file under the cursor, which is read in the background.

use ratatui::style::Style;

use super::app::App;
use super::paint::{Row, styled, wrap};
use super::theme::Theme;
use crate::ops::file_diff::FileVersions;

/// No screen is taller.
const MOST_LINES: usize = 200;

/// What was last asked for and, once it has come, its diff.
#[derive(Default)]
pub struct State(Option<(FileVersions, Option<String>)>);

impl State {
    pub fn text(&self, wanted: &FileVersions) -> &str {
        match self.0.as_ref().filter(|(asked, _)| asked == wanted) {
            Some((_, diff)) => diff.as_deref().unwrap_or("Reading the file from two nodes…"),
            // As while the display is frozen.
            None => "The file has not been read.",
        }
    }

    pub fn rows(&self, wanted: Option<FileVersions>, width: usize, theme: &Theme) -> Vec<Row> {
        let text = wanted.map_or("", |wanted| self.text(&wanted));
        let rows = text.lines().take(MOST_LINES).flat_map(|line| {
            let style = match line.chars().next() {
                Some('-') => theme.warning,
                Some('+') => theme.good,
                _ => Style::new(),
            };
            let parts = wrap(line, width.saturating_sub(2)).into_iter();
            parts.map(move |part| styled(format!(" {part}"), style).into())
        });
        rows.collect()
    }
}

/// Asks for a diff, unless it is the one that was last asked for.
pub fn follow(app: &mut App, wanted: Option<FileVersions>) {
    if app.file_diff.0.as_ref().map(|(asked, _)| asked) == wanted.as_ref() {
        return;
    }
    app.file_diff.0 = wanted.clone().map(|wanted| (wanted, None));
    let Some(wanted) = wanted else { return };
    app.start(
        "reading the file",
        |cluster, _| async move { Ok((wanted.diff(&cluster).await, wanted)) },
        |app, (diff, wanted)| {
            app.file_diff.0 = Some((wanted, Some(diff)));
            Ok(())
        },
    );
}
