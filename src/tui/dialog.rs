//! Windows over a screen: a question, a choice among many, a text to read.

use anyhow::{Result, ensure};
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Block, Clear, Widget};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::app::App;
use super::global::MOVES;
use super::paint::{Page, Row, Table, plain, prose, styled};
use super::theme::Theme;
use super::view::{Cursor, Move, Scroll};

/// An error keeps the window open, with what was typed.
type Answered = Box<dyn Fn(&mut App, &str) -> Result<()> + Send>;
/// What tab makes of the text.
type Completer = fn(&str) -> String;
type Picked = Box<dyn FnOnce(&mut App, usize) -> Result<()> + Send>;

/// A window that takes the keys until it is answered or closed.
pub struct Dialog {
    pub title: String,
    kind: Kind,
}

enum Kind {
    Ask {
        text: String,
        input: Input,
        error: String,
        answered: Answered,
        complete: Option<Completer>,
    },
    Pick {
        choices: Vec<[String; 3]>,
        input: Input,
        cursor: Cursor,
        picked: Picked,
    },
    Read {
        text: String,
        scroll: Scroll,
    },
}

impl Dialog {
    pub fn complete_with(&mut self, completer: Completer) {
        if let Kind::Ask { complete, .. } = &mut self.kind {
            *complete = Some(completer);
        }
    }

    /// Begins with what was typed into `other`.
    pub fn take_over(&mut self, other: &Self) {
        if let (Kind::Ask { input, .. }, Kind::Ask { input: typed, .. }) =
            (&mut self.kind, &other.kind)
        {
            input.clone_from(typed);
        }
    }

    pub fn takes_text(&self) -> bool {
        !matches!(self.kind, Kind::Read { .. })
    }
}

/// Asks for one line. `typed` is there to begin with.
pub fn ask(
    app: &mut App,
    title: &str,
    text: impl Into<String>,
    typed: &str,
    answered: impl Fn(&mut App, &str) -> Result<()> + Send + 'static,
) {
    let kind = Kind::Ask {
        text: text.into(),
        input: typed.into(),
        error: String::new(),
        answered: Box::new(answered),
        complete: None,
    };
    app.dialog = Some(Dialog { title: title.to_owned(), kind });
}

/// Goes ahead only once `answer` has been typed.
pub fn confirm(
    app: &mut App,
    title: &str,
    text: impl Into<String>,
    answer: String,
    go: impl Fn(&mut App) -> Result<()> + Send + 'static,
) {
    ask(app, title, text, "", move |app, typed| {
        ensure!(typed == answer, "that is not {answer}, so nothing was changed");
        go(app)
    });
}

/// Offers choices of a name, a description and a note, narrowed by typing.
pub fn pick(
    app: &mut App,
    title: &str,
    choices: Vec<[String; 3]>,
    picked: impl FnOnce(&mut App, usize) -> Result<()> + Send + 'static,
) {
    let kind = Kind::Pick {
        choices,
        input: Input::default(),
        cursor: Cursor::default(),
        picked: Box::new(picked),
    };
    app.dialog = Some(Dialog { title: title.to_owned(), kind });
}

pub fn read(app: &mut App, title: &str, text: String) {
    app.dialog = Some(Dialog {
        title: title.to_owned(),
        kind: Kind::Read { text, scroll: Scroll::default() },
    });
}

/// The choices that match, best first: by name, then by description, then by letters in order.
fn matching(choices: &[[String; 3]], typed: &str) -> Vec<usize> {
    let typed = typed.trim().to_lowercase();
    let rank = |[name, about, _]: &[String; 3]| {
        let name = name.to_lowercase();
        let mut letters = name.chars();
        let scattered = typed.chars().all(|wanted| letters.any(|letter| letter == wanted));
        let tests = [
            name == typed,
            name.starts_with(&typed),
            name.contains(&typed),
            about.to_lowercase().contains(&typed),
            scattered,
        ];
        tests.iter().position(|&holds| holds)
    };
    let mut ranked: Vec<_> =
        choices.iter().enumerate().filter_map(|(at, choice)| Some((rank(choice)?, at))).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, at)| at).collect()
}

/// `dialog` has been taken from the app, and is put back unless the key closes it.
pub fn press(app: &mut App, mut dialog: Dialog, key: KeyEvent) -> Result<()> {
    if key.code == KeyCode::Esc
        || (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL)
    {
        return Ok(());
    }
    let action = app.keymap.find(app.view(), key).map(|action| action.name);
    let step = MOVES.iter().find(|(name, _)| Some(*name) == action).map(|(_, step)| *step);
    match (dialog.kind, key.code) {
        (Kind::Ask { text, input, answered, complete, .. }, KeyCode::Enter) => {
            let Err(error) = answered(app, input.value().trim()) else { return Ok(()) };
            dialog.kind =
                Kind::Ask { text, input, error: format!("{error:#}"), answered, complete };
        }
        (Kind::Pick { choices, input, cursor, picked }, KeyCode::Enter) => {
            return matching(&choices, input.value())
                .get(cursor.at)
                .map_or(Ok(()), |&at| picked(app, at));
        }
        (Kind::Read { .. }, KeyCode::Enter | KeyCode::Char('q' | '?')) => return Ok(()),
        (mut kind, code) => {
            match (&mut kind, step) {
                (Kind::Read { scroll, .. }, step) => {
                    step.into_iter().for_each(|step| scroll.steer(step))
                }
                (
                    Kind::Pick { choices, cursor, .. },
                    Some(step @ (Move::Up | Move::Down | Move::PageUp | Move::PageDown)),
                ) if code.as_char().is_none() => {
                    cursor.steer(step, choices.len());
                }
                (Kind::Pick { input, cursor, .. }, _) => {
                    input.handle_event(&Event::Key(key));
                    cursor.at = 0;
                }
                (Kind::Ask { input, complete: Some(complete), .. }, _) if code == KeyCode::Tab => {
                    *input = complete(input.value()).into();
                }
                (Kind::Ask { input, .. }, _) => drop(input.handle_event(&Event::Key(key))),
            }
            dialog.kind = kind;
        }
    }
    app.dialog = Some(dialog);
    Ok(())
}

fn typing(input: &Input, width: usize, theme: &Theme) -> Row {
    let mut letters =
        input.value().chars().skip(input.cursor().saturating_sub(width.saturating_sub(5)));
    let before: String =
        letters.by_ref().take(input.cursor().min(width.saturating_sub(5))).collect();
    let under = letters.next().unwrap_or(' ').to_string();
    Line::from(vec![
        styled(" > ", theme.key),
        plain(before),
        styled(under, theme.cursor),
        plain(letters.collect::<String>()),
    ])
}

pub fn draw(dialog: &mut Dialog, body: Rect, buffer: &mut Buffer, theme: &Theme) {
    let widest = if matches!(dialog.kind, Kind::Read { .. }) { 120 } else { 76 };
    let width = body.width.min(widest);
    let inside = usize::from(width.saturating_sub(2));
    let open = |rows: usize, keys: &str, buffer: &mut Buffer| {
        let height = (rows + 2).min(body.height.into()) as u16;
        let area = body.centered(Constraint::Length(width), Constraint::Length(height));
        let block = Block::bordered()
            .title(styled(format!(" {} ", dialog.title), theme.title))
            .title_bottom(styled(format!("─ {keys} "), theme.faint));
        let inner = block.inner(area);
        Clear.render(area, buffer);
        block.render(area, buffer);
        inner
    };
    match &mut dialog.kind {
        Kind::Ask { text, input, error, complete, .. } => {
            let tab = if complete.is_some() { "tab complete   " } else { "" };
            let mut rows = prose(text, inside, theme);
            rows.push(typing(input, inside, theme));
            rows.extend(prose(error, inside, theme).into_iter().map(|row| row.style(theme.danger)));
            let area = open(rows.len(), &format!("enter go ahead   {tab}esc cancel"), buffer);
            // Where it is too small, the line being typed matters most.
            let hidden = rows.len().saturating_sub(area.height.into());
            Page::new(area, buffer, theme).rows(rows.into_iter().skip(hidden));
        }
        Kind::Pick { choices, input, cursor, .. } => {
            let area =
                open(choices.len() + 1, "type to narrow   enter choose   esc cancel", buffer);
            let mut page = Page::new(area, buffer, theme);
            let (shown, table) = (
                matching(choices, input.value()),
                Table::new([""; 3], &*choices, inside.saturating_sub(1)),
            );
            page.row(typing(input, inside, theme));
            page.rows(shown.is_empty().then(|| styled(" nothing matches", theme.faint).into()));
            page.list(cursor, shown.len(), usize::MAX, |at| {
                plain(table.line(&choices[shown[at]])).into()
            });
        }
        Kind::Read { text, scroll } => {
            let rows = prose(text, inside, theme);
            let area = open(rows.len(), "up down scroll   esc close", buffer);
            Page::new(area, buffer, theme).scrolled(scroll, &rows);
        }
    }
}
