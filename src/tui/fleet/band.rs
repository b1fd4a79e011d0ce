//! The map's metrics, and the bands that turn their values into glyphs and colours.

use ratatui::style::Style;

use super::health::NodeHealth;
use crate::thermal::USUAL_LIMIT;
use crate::tui::theme::Theme;

/// In rising order of concern: a cell that stands for several nodes shows the greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Band {
    /// The node is known to have no such part.
    Absent,
    Cool,
    Normal,
    #[default]
    Waiting,
    Unknown,
    Warm,
    Down,
    Hot,
    Alarm,
}

pub const LEVELS: [Band; 5] = [Band::Cool, Band::Normal, Band::Warm, Band::Hot, Band::Alarm];

impl Band {
    /// Colour only repeats what the glyph says.
    pub fn glyph(self) -> &'static str {
        match self {
            Self::Absent => "/",
            Self::Cool => ".",
            Self::Normal => "▁",
            Self::Waiting => "·",
            Self::Unknown => "?",
            Self::Warm => "▄",
            Self::Down => "x",
            Self::Hot => "█",
            Self::Alarm => "!",
        }
    }

    /// Whether its glyph only shows a level, which a filled cell shows better.
    pub fn is_level(self) -> bool {
        LEVELS[..4].contains(&self)
    }

    /// For text.
    pub fn style(self, theme: &Theme) -> Style {
        match self {
            Self::Cool => theme.cool,
            Self::Normal => theme.normal,
            Self::Absent | Self::Waiting => theme.faint,
            Self::Unknown => theme.warning,
            Self::Warm => theme.warm,
            Self::Down => theme.danger,
            Self::Hot => theme.hot,
            Self::Alarm => theme.alarm,
        }
    }

    /// `None` where the theme leaves its cells unfilled.
    pub fn fill(self, theme: &Theme) -> Option<Style> {
        let fill = match self {
            Self::Absent | Self::Waiting => return None,
            Self::Cool => theme.cells.cool,
            Self::Normal => theme.cells.normal,
            Self::Unknown => theme.cells.unknown,
            Self::Warm => theme.cells.warm,
            Self::Down => theme.cells.down,
            Self::Hot => theme.cells.hot,
            Self::Alarm => theme.cells.alarm,
        };
        fill.bg.map(|_| fill)
    }

    pub fn cell(self, theme: &Theme) -> Style {
        self.fill(theme).unwrap_or(self.style(theme))
    }

    /// For a line or a sparkline, which has no glyph to set against an alarm's background.
    pub fn line(self, theme: &Theme) -> Style {
        if self == Self::Alarm { self.area(theme) } else { self.style(theme) }
    }

    /// For blocks that are to look like filled cells.
    pub fn area(self, theme: &Theme) -> Style {
        let colour = self.fill(theme).and_then(|it| it.bg);
        colour.map_or(self.min(Self::Hot).style(theme), |it| Style::new().fg(it))
    }

    pub fn of_heat(celsius: f64, limit: Option<f64>) -> Self {
        Metric::Heat.level(celsius, limit.unwrap_or(USUAL_LIMIT))
    }
}

/// What the map's cells are coloured by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Metric {
    #[default]
    Heat,
    AbovePeers,
    Drift,
    Load,
    GpuHeat,
    Watts,
    /// Kept apart from `Watts`, or a node without a meter of its own would seem to draw little.
    ChipWatts,
    Health,
    /// One that was chosen on the Values screen.
    Key,
}

impl Metric {
    /// As a key steps through them.
    pub const ORDER: [Self; 8] = [
        Self::Heat,
        Self::AbovePeers,
        Self::Drift,
        Self::Load,
        Self::GpuHeat,
        Self::Watts,
        Self::ChipWatts,
        Self::Health,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Heat => "hottest CPU sensor, °C",
            Self::AbovePeers => "°C above like nodes",
            Self::Drift => "drift findings",
            Self::Load => "busy CPUs, %",
            Self::GpuHeat => "hottest GPU, °C",
            Self::Watts => "watts of the whole node",
            Self::ChipWatts => "watts of sockets and GPUs",
            Self::Health => "health",
            Self::Key => "a key",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Heat => "heat",
            Self::Load => "load",
            Self::GpuHeat => "GPU heat",
            Self::Watts => "watts",
            Self::ChipWatts => "chip watts",
            other => other.title(),
        }
    }

    pub fn is_watts(self) -> bool {
        matches!(self, Self::Watts | Self::ChipWatts)
    }

    pub fn shown(self, value: f64) -> String {
        let number = value.round() as i64;
        match self {
            Self::AbovePeers => format!("{number:+}"),
            Self::Load => format!("{number}%"),
            Self::Health => NodeHealth::ALL[number as usize].word().to_owned(),
            _ => number.to_string(),
        }
    }

    /// Where each band above the lowest begins, and how far past its edge a value must go to
    /// leave it. Without that margin, noise at an edge would redraw cells at every poll.
    ///
    /// `limit` is a sensor's own, or the most watts that any node draws.
    fn edges(self, limit: f64) -> ([f64; 4], f64) {
        let below = |margins: [f64; 4]| margins.map(|margin| limit - margin);
        match self {
            Self::Heat => (below([50.0, 30.0, 20.0, 10.0]), 1.5),
            // A GPU at work runs nearer its limit than a processor does.
            Self::GpuHeat => (below([45.0, 20.0, 10.0, 5.0]), 1.5),
            Self::AbovePeers => ([0.0, 10.0, 18.0, 25.0], 1.5),
            Self::Drift | Self::Key => ([1.0, 2.0, 3.0, 5.0], 0.0),
            Self::Health => ([1.0, 2.0, 3.0, 4.0], 0.0),
            Self::Load => ([10.0, 40.0, 90.0, f64::INFINITY], 3.0),
            Self::Watts | Self::ChipWatts => {
                ([0.25, 0.5, 0.75, f64::INFINITY].map(|share| share * limit), 0.03 * limit)
            }
        }
    }

    pub fn level(self, value: f64, limit: f64) -> Band {
        LEVELS[self.edges(limit).0.partition_point(|edge| *edge <= value)]
    }

    pub fn band(self, value: f64, limit: f64, before: Band) -> Band {
        let (margin, at) = (self.edges(limit).1, |value| self.level(value, limit));
        let stays =
            LEVELS.contains(&before) && (at(value - margin)..=at(value + margin)).contains(&before);
        if stays && at(value) != Band::Alarm { before } else { at(value) }
    }

    /// Each band with the values that it stands for.
    pub fn legend(self, limit: f64) -> Vec<(Band, String)> {
        if self == Self::Health {
            return LEVELS.into_iter().zip(NodeHealth::ALL.map(|it| it.word().into())).collect();
        }
        let edges = self.edges(limit).0;
        let upper = LEVELS[1..].iter().zip(edges).filter(|(_, edge)| edge.is_finite());
        let mut legend = vec![(Band::Cool, format!("<{:.0}", edges[0]))];
        legend.extend(upper.map(|(band, edge)| (*band, format!("{edge:.0}+"))));
        legend.extend((self == Self::GpuHeat).then(|| (Band::Absent, "no GPU".to_owned())));
        legend
    }

    /// What a sparkline spans. It is fixed, so that noise stays flat and rows can be compared.
    pub fn span(self, limit: f64) -> (f64, f64) {
        match self {
            Self::Load => (0.0, 100.0),
            Self::Watts | Self::ChipWatts => (0.0, limit),
            _ => (limit - 70.0, limit),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_at_an_edge_keeps_the_band_but_an_alarm_shows_at_once() {
        let band = |celsius, before| Metric::Heat.band(celsius, USUAL_LIMIT, before);
        assert_eq!(band(71.0, Band::Normal), Band::Normal);
        assert_eq!(band(69.0, Band::Warm), Band::Warm);
        assert_eq!(band(72.0, Band::Normal), Band::Warm);
        assert_eq!(band(90.0, Band::Hot), Band::Alarm);
    }

    #[test]
    fn bands_follow_the_sensors_own_limit() {
        assert_eq!(Band::of_heat(76.0, Some(85.0)), Band::Alarm);
        assert_eq!(Band::of_heat(76.0, None), Band::Warm);
    }
}
