//! An error that points at its place in a file.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::text::{clipped, inert};

/// A longer line is not quoted, as laying it out would take long; a longer message is cut.
const LONGEST: usize = 20_000;
/// No longer word is compared, as that takes the square of its length.
const LONGEST_WORD: usize = 300;

/// Displays as a message, `path:line:column`, the line itself, and a hint under the mark.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    rendered: String,
}

impl Diagnostic {
    /// `span` is in bytes of `text`; it is clamped, so a wrong one cannot panic.
    pub fn new(path: &str, text: &str, span: Range<usize>, message: &str, hint: &str) -> Self {
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);
        let (line, message) = (super::file::line_of(text, start), clipped(message, LONGEST));
        if line_end - line_start > LONGEST {
            let column = 1 + text[line_start..start].chars().count();
            let place = format!(" --> {path}:{line}:{column}");
            let lines = [&message, &place, hint].map(inert);
            return Self { rendered: lines.join("\n").trim_end().to_owned() };
        }
        let end = text.floor_char_boundary(span.end.clamp(start, line_end));
        let mark = AnnotationKind::Primary
            .span(start - line_start..end - line_start)
            .label((!hint.is_empty()).then_some(hint));
        let snippet = Snippet::source(&text[line_start..line_end])
            .line_start(line)
            .path(path)
            .annotation(mark);
        let report = Level::ERROR.no_name().primary_title(message).element(snippet);
        Self { rendered: Renderer::plain().render(&[report]) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.rendered)
    }
}

impl std::error::Error for Diagnostic {}

/// "did you mean `x`?", when one of `known` is close to `typed`.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let typed = Some(typed).filter(|typed| typed.len() <= LONGEST_WORD)?.to_lowercase();
    known
        .into_iter()
        .filter(|word| word.len() <= LONGEST_WORD)
        .map(|word| (strsim::normalized_damerau_levenshtein(&typed, &word.to_lowercase()), word))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, word)| format!("did you mean `{word}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_line_and_column() {
        let shown =
            Diagnostic::new("a.toml", "one\nx = Peeer\n", 8..13, "unknown", "try Peer").to_string();
        assert!(shown.starts_with("unknown"), "{shown}");
        assert!(shown.contains("a.toml:2:5") && shown.contains("^^^^^ try Peer"), "{shown}");
    }

    proptest::proptest! {
        #[test]
        fn any_span_of_any_text_renders(text in "(?s).{0,40}", start in 0..200usize, end in 0..200usize) {
            let shown = Diagnostic::new("f", &text, start..end, "wrong", "hint").to_string();
            proptest::prop_assert!(shown.contains("wrong") && !shown.contains('\x1b'));
        }
    }
}
