//! A chart as an SVG picture.

use super::chart::{Bar, BarKind, Chart, tick};
use super::duration;
use crate::model::text::inert;

const WIDTH: f64 = 1_200.0;
const ROW: f64 = 24.0;
const TOP: f64 = 56.0;
/// The width of a letter.
const LETTER: f64 = 7.3;

fn escaped(text: &str) -> String {
    let text = inert(text).replace(['\u{fffe}', '\u{ffff}'], "?");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn text(x: f64, y: f64, words: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\">{}</text>\n", escaped(words))
}

/// Outlines tell the marks apart where colours do not.
fn block(x: f64, y: f64, width: f64, mark: BarKind, tip: &str) -> String {
    let style = match mark {
        BarKind::Planned => r##"fill="#bcd7ee" stroke="#567""##,
        BarKind::Duplicate => r##"fill="#f0f0f0" stroke="#567" stroke-dasharray="3 2""##,
        BarKind::Critical => r##"fill="#f6c477" stroke="#000" stroke-width="2""##,
        BarKind::Running => r##"fill="#f3ea8c" stroke="#567""##,
        BarKind::Done => r##"fill="#a5dbc0" stroke="#567""##,
        BarKind::Failed => r##"fill="#ee9a86" stroke="#000" stroke-dasharray="1 2""##,
    };
    let (height, tip) = (ROW - 6.0, escaped(tip));
    format!(
        "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height}\" {style}><title>{tip}</title></rect>\n"
    )
}

impl Chart {
    pub fn svg(&self) -> String {
        let longest = self.lanes.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let (left, span) = (20.0 + LETTER * longest.min(40) as f64, self.span());
        let x = |time: f64| left + time / span * (WIDTH - left - 60.0);
        let bottom = TOP + ROW * self.lanes.len() as f64;
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {}\" font-family=\"monospace\" \
             font-size=\"12\">\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n",
            bottom + 2.0 * ROW
        );
        svg += &text(10.0, 20.0, &format!("{}: {}", self.title, duration(span)));
        let step = tick(span / 12.0);
        for time in (0..).map(|nth| f64::from(nth) * step).take_while(|&time| time <= span) {
            svg +=
                &format!("<path d=\"M{:.1} {} V{bottom}\" stroke=\"#ddd\"/>\n", x(time), TOP - 8.0);
            svg += &text(x(time), TOP - 12.0, &duration(time));
        }
        for (row, (name, bars)) in self.lanes.iter().enumerate() {
            let y = TOP + ROW * row as f64;
            svg += &text(10.0, y + 13.0, name);
            for Bar { label, start, finish, mark, detail } in bars {
                let width = (x(*finish) - x(*start)).max(1.0);
                let tip =
                    format!("{label}, {} to {} {detail}", duration(*start), duration(*finish));
                svg += &block(x(*start), y, width, *mark, tip.trim_end());
                let shown: String = label.chars().take(((width - 4.0) / LETTER) as usize).collect();
                svg.extend((!shown.is_empty()).then(|| text(x(*start) + 3.0, y + 13.0, &shown)));
            }
        }
        for (nth, mark) in self.marks().into_iter().enumerate() {
            let (x, y) = (left + 120.0 * nth as f64, bottom + ROW / 2.0);
            svg += &block(x, y, 18.0, mark, mark.word());
            svg += &text(x + 24.0, y + 13.0, mark.word());
        }
        svg + "</svg>\n"
    }
}
