//! Colour themes: a style for each role.

use std::path::Path;

use anyhow::{Result, bail};
use include_dir::{Dir, include_dir};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use toml::Spanned;

use crate::model::TextFile;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/themes");

/// How many colours the terminal can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ColourDepth {
    None,
    Named,
    Indexed,
    True,
}

impl ColourDepth {
    pub fn of_terminal() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        if !variable("NO_COLOR").is_empty() {
            Self::None
        } else if matches!(&*variable("COLORTERM"), "truecolor" | "24bit") {
            Self::True
        } else if variable("TERM").contains("256") {
            Self::Indexed
        } else {
            Self::Named
        }
    }

    fn needed_for(color: Color) -> Self {
        match color {
            Color::Rgb(..) => Self::True,
            Color::Indexed(_) => Self::Indexed,
            _ => Self::Named,
        }
    }
}

/// Something for each role that text can have: as written in a theme, or as a style.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound = "S: Deserialize<'de> + Default")]
pub struct Roles<S> {
    pub faint: S,
    pub title: S,
    pub key: S,
    pub cursor: S,
    pub marked: S,
    pub good: S,
    pub warning: S,
    pub danger: S,
    pub cool: S,
    pub normal: S,
    pub warm: S,
    pub hot: S,
    pub alarm: S,
    pub cells: CellRoles<S>,
}

/// The heat map's cells, which are filled where these have a background.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CellRoles<S> {
    pub cool: S,
    pub normal: S,
    pub warm: S,
    pub hot: S,
    pub alarm: S,
    pub unknown: S,
    pub down: S,
}

/// The styles that screens draw with, fitted to the terminal's colours.
pub type Theme = Roles<Style>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    fg: Vec<Spanned<String>>,
    bg: Vec<Spanned<String>>,
    bold: bool,
    dim: bool,
    underline: bool,
    reverse: bool,
}

pub fn built_in() -> impl Iterator<Item = (&'static str, &'static str)> {
    BUILT_IN
        .files()
        .filter_map(|file| Some((file.path().file_stem()?.to_str()?, file.contents_utf8()?)))
}

impl Theme {
    /// `name` is a file in the user's `themes` folder, a built-in theme, or a path.
    pub fn load(name: Option<&str>, folder: &Path, depth: ColourDepth) -> Result<Self> {
        let name = if depth == ColourDepth::None { "monochrome" } else { name.unwrap_or("dark") };
        let own = folder.join(format!("{name}.toml"));
        let file = match built_in().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            _ if own.is_file() => TextFile::read(&own)?,
            Some((name, text)) => TextFile::new(format!("themes/{name}.toml"), text),
            None if Path::new(name).is_file() => TextFile::read(name.as_ref())?,
            None => {
                let known: Vec<_> = built_in().map(|(name, _)| name).collect();
                bail!(
                    "there is no theme `{name}`; use {}, or write {}",
                    known.join(", "),
                    own.display()
                )
            }
        };
        Self::parse(&file, depth)
    }

    fn parse(file: &TextFile, depth: ColourDepth) -> Result<Self> {
        let color = |choices: &[Spanned<String>]| -> Result<Option<Color>> {
            let parsed = choices.iter().map(|name| {
                let hint = "write \"#rrggbb\", a number to 255, or a name such as \"cyan\"";
                name.get_ref()
                    .parse::<Color>()
                    .map_err(|_| file.error(name.span(), "unknown colour", hint))
            });
            let colors = parsed.collect::<Result<Vec<_>, _>>()?;
            Ok(colors.into_iter().find(|&color| ColourDepth::needed_for(color) <= depth))
        };
        let style = |role: Written| -> Result<Style> {
            let mut modifier = Modifier::empty();
            modifier.set(Modifier::BOLD, role.bold);
            modifier.set(Modifier::DIM, role.dim);
            modifier.set(Modifier::UNDERLINED, role.underline);
            modifier.set(Modifier::REVERSED, role.reverse);
            Ok(Style {
                fg: color(&role.fg)?,
                bg: color(&role.bg)?,
                ..Style::new().add_modifier(modifier)
            })
        };
        let roles: Roles<Written> = file.toml()?;
        let cursor = style(roles.cursor)?;
        Ok(Self {
            faint: style(roles.faint)?,
            title: style(roles.title)?,
            key: style(roles.key)?,
            // No theme may leave the cursor invisible.
            cursor: if cursor == Style::new() { cursor.reversed() } else { cursor },
            marked: style(roles.marked)?,
            good: style(roles.good)?,
            warning: style(roles.warning)?,
            danger: style(roles.danger)?,
            cool: style(roles.cool)?,
            normal: style(roles.normal)?,
            warm: style(roles.warm)?,
            hot: style(roles.hot)?,
            alarm: style(roles.alarm)?,
            cells: CellRoles {
                cool: style(roles.cells.cool)?,
                normal: style(roles.cells.normal)?,
                warm: style(roles.cells.warm)?,
                hot: style(roles.cells.hot)?,
                alarm: style(roles.cells.alarm)?,
                unknown: style(roles.cells.unknown)?,
                down: style(roles.cells.down)?,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(name: &str, depth: ColourDepth) -> Theme {
        Theme::load(Some(name), Path::new("/nonexistent"), depth).unwrap()
    }

    #[test]
    fn each_terminal_gets_the_best_colour_it_can_show() {
        assert_eq!(load("dark", ColourDepth::True).warm.fg, Some(Color::Rgb(0xfe, 0xe0, 0x90)));
        assert_eq!(load("dark", ColourDepth::Indexed).warm.fg, Some(Color::Indexed(222)));
        assert_eq!(load("dark", ColourDepth::Named).warm.fg, Some(Color::Yellow));
    }

    #[test]
    fn every_theme_loads_and_has_no_colour_when_asked() {
        assert_eq!(built_in().count(), 4);
        for (name, _) in built_in() {
            assert!(load(name, ColourDepth::True).cursor.add_modifier.contains(Modifier::REVERSED));
            let alarm = load(name, ColourDepth::None).alarm;
            assert_eq!((alarm.fg, alarm.bg), (None, None));
        }
    }

    /// WCAG 2's relative luminance. The 16 named colours are the terminal's own, so they have none.
    fn luminance(color: Color) -> Option<f64> {
        let cube = |level: u8| if level == 0 { 0 } else { 55 + 40 * level };
        let channels = match color {
            Color::Rgb(r, g, b) => [r, g, b],
            Color::Indexed(at @ 232..) => [8 + 10 * (at - 232); 3],
            Color::Indexed(at @ 16..) => [36, 6, 1].map(|each| cube((at - 16) / each % 6)),
            _ => return None,
        };
        let [r, g, b] = channels.map(|it| match f64::from(it) / 255.0 {
            it @ ..=0.04045 => it / 12.92,
            it => ((it + 0.055) / 1.055).powf(2.4),
        });
        Some(0.2126 * r + 0.7152 * g + 0.0722 * b)
    }

    #[test]
    fn each_kind_of_cell_has_a_fill_of_its_own_under_legible_digits() {
        for name in ["dark", "light", "high-contrast"] {
            for depth in [ColourDepth::Named, ColourDepth::Indexed, ColourDepth::True] {
                let CellRoles { cool, normal, warm, hot, alarm, unknown, down } =
                    load(name, depth).cells;
                let mut fills = std::collections::HashSet::new();
                for cell in [cool, normal, warm, hot, alarm, unknown, down] {
                    let (ink, fill) = (cell.fg.unwrap(), cell.bg.unwrap());
                    assert!(ink != fill && fills.insert(fill), "{name} {cell:?}");
                    if depth > ColourDepth::Named {
                        let [a, b] = [ink, fill].map(|it| luminance(it).unwrap() + 0.05);
                        assert!((a / b).max(b / a) >= 4.5, "{name} {cell:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_bad_colour_has_its_place() {
        let error = Theme::parse(
            &TextFile::new("mine.toml", "\nhot = { fg = [\"ornge\"] }"),
            ColourDepth::True,
        );
        assert!(error.unwrap_err().to_string().contains("mine.toml:2:15"));
    }
}
