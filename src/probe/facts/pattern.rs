//! Shell patterns whose stars may have names, and the templates that those names fill.

use std::ops::Range;

/// `*`, `?` and `[...]` as in a shell, and `{name}`: a star that remembers what it matched.
#[derive(Clone, Debug)]
pub struct Pattern {
    parts: Vec<Part>,
    text: String,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Char(char),
    Any,
    Class { ranges: Vec<(char, char)>, negated: bool },
    Star(Option<String>),
}

impl Part {
    fn takes(&self, c: char) -> bool {
        match self {
            Self::Char(own) => *own == c,
            Self::Any => true,
            Self::Class { ranges, negated } => {
                ranges.iter().any(|&(low, high)| (low..=high).contains(&c)) != *negated
            }
            Self::Star(_) => false,
        }
    }
}

/// The name in `{name}`, and what follows; `text` begins after the brace.
fn placeholder(text: &str) -> Option<(&str, &str)> {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.split_once('}').filter(|(name, _)| !name.is_empty() && name.chars().all(plain))
}

/// A class and what follows it; `text` begins after the bracket.
fn class(text: &str) -> Option<(Part, &str)> {
    let body = text.strip_prefix(['!', '^']).unwrap_or(text);
    let (end, _) = body.char_indices().skip(1).find(|&(_, c)| c == ']')?;
    let members: Vec<char> = body[..end].chars().collect();
    let (mut members, mut ranges) = (&members[..], Vec::new());
    while let [low, '-', high, rest @ ..] | [low @ high, rest @ ..] = members {
        ranges.push((*low, *high));
        members = rest;
    }
    Some((Part::Class { ranges, negated: body.len() < text.len() }, &body[end + 1..]))
}

/// What each star took. Only the latest star is ever widened, so time is at most quadratic.
fn stars(parts: &[Part], text: &str) -> Option<Vec<Range<usize>>> {
    let (mut part, mut at, mut after_star) = (0, 0, 0);
    let mut spans: Vec<Range<usize>> = Vec::new();
    loop {
        match (parts.get(part), text[at..].chars().next()) {
            (None, None) => return Some(spans),
            (Some(Part::Star(_)), _) => {
                spans.push(at..at);
                part += 1;
                after_star = part;
            }
            (Some(next), Some(c)) if next.takes(c) => (part, at) = (part + 1, at + c.len_utf8()),
            _ => {
                let span = spans.last_mut()?;
                span.end += text[span.end..].chars().next()?.len_utf8();
                (part, at) = (after_star, span.end);
            }
        }
    }
}

impl Pattern {
    /// A bracket or brace that is never closed stands for itself.
    pub fn new(text: &str) -> Self {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some(c) = rest.chars().next() {
            let tail = &rest[c.len_utf8()..];
            let special = match c {
                '*' => Some((Part::Star(None), tail)),
                '?' => Some((Part::Any, tail)),
                '[' => class(tail),
                '{' => placeholder(tail).map(|(name, tail)| (Part::Star(Some(name.into())), tail)),
                _ => None,
            };
            let (part, tail) = special.unwrap_or((Part::Char(c), tail));
            parts.push(part);
            rest = tail;
        }
        Self { parts, text: Template::new(text).fill(|_| Some("*")) }
    }

    /// As a shell takes it, without names.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Star(name) => name.as_deref(),
            _ => None,
        })
    }

    /// What every match begins with.
    pub fn stem(&self) -> &str {
        let length = |part: &Part| if let Part::Char(c) = part { Some(c.len_utf8()) } else { None };
        &self.text[..self.parts.iter().map_while(length).sum()]
    }

    /// Here a star also matches slashes.
    pub fn matches(&self, text: &str) -> bool {
        stars(&self.parts, text).is_some()
    }

    /// As `matches`, with what each name stood for.
    pub fn capture<'a>(&'a self, text: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
        named(&self.parts, text)
    }

    /// As `capture`, but a star stays within one component.
    pub fn capture_path<'a>(&'a self, path: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
        let (mut components, mut captured) = (path.split('/'), Vec::new());
        for parts in self.parts.split(|part| *part == Part::Char('/')) {
            captured.extend(named(parts, components.next()?)?);
        }
        components.next().is_none().then_some(captured)
    }
}

fn named<'a>(parts: &'a [Part], text: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
    let spans = stars(parts, text)?;
    let names = parts.iter().filter_map(|part| match part {
        Part::Star(name) => Some(name.as_deref()),
        _ => None,
    });
    Some(names.zip(spans).filter_map(|(name, span)| Some((name?, &text[span]))).collect())
}

/// Text with `{name}` in places.
#[derive(Clone, Debug)]
pub struct Template {
    /// Each name, after the text that leads up to it.
    holes: Vec<(String, String)>,
    end: String,
}

impl Template {
    pub fn new(mut text: &str) -> Self {
        let (mut holes, mut lead) = (Vec::new(), String::new());
        while let Some((before, after)) = text.split_once('{') {
            lead.push_str(before);
            text = after;
            match placeholder(after) {
                Some((name, rest)) => {
                    holes.push((std::mem::take(&mut lead), name.to_owned()));
                    text = rest;
                }
                None => lead.push('{'),
            }
        }
        Self { holes, end: lead + text }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.holes.iter().map(|(_, name)| &**name)
    }

    /// Whether this is `{name}` and nothing else.
    pub fn is_only(&self, name: &str) -> bool {
        self.end.is_empty()
            && matches!(&self.holes[..], [(lead, own)] if lead.is_empty() && own == name)
    }

    /// A name without a value is left out.
    pub fn fill<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) -> String {
        self.try_fill(|name| value_of(name).or(Some(""))).unwrap_or_default()
    }

    /// The whole text; or, as an error, the text up to the first name without a value.
    pub fn try_fill<'a>(
        &self,
        value_of: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<String, String> {
        let mut text = String::new();
        for (lead, name) in &self.holes {
            text.push_str(lead);
            match value_of(name) {
                Some(value) => text.push_str(value),
                None => return Err(text),
            }
        }
        Ok(text + self.end.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_take_what_their_stars_matched() {
        let pattern = Pattern::new("/sys/node{n}/[a-c]?/{file}.conf");
        assert_eq!(pattern.as_str(), "/sys/node*/[a-c]?/*.conf");
        assert_eq!(pattern.stem(), "/sys/node");
        let captured = pattern.capture_path("/sys/node12/bé/a.b.conf");
        assert_eq!(captured.unwrap(), [("n", "12"), ("file", "a.b")]);
        assert_eq!(pattern.capture_path("/sys/node1/2/bx/a.conf"), None);
        assert!(pattern.matches("/sys/node1/2/bx/a.conf"));
    }

    #[test]
    fn a_template_stops_at_the_first_unknown_name() {
        let template = Template::new("ib/{device}/{port}/{rate");
        let device = |name: &str| (name == "device").then_some("mlx5_0");
        assert_eq!(template.try_fill(device), Err("ib/mlx5_0/".to_owned()));
        assert_eq!(template.fill(|_| Some("1")), "ib/1/1/{rate");
    }

    proptest::proptest! {
        #[test]
        fn agrees_with_a_regular_expression(
            glob in r"(a|b|/|\*|\?|\[ab\]|\[!a\]|\[b-c\]){0,6}",
            text in "[abc/]{0,7}",
        ) {
            let expression = glob.replace('*', ".*").replace('?', ".").replace('!', "^");
            let oracle = regex::Regex::new(&format!("^{expression}$")).unwrap();
            proptest::prop_assert_eq!(Pattern::new(&glob).matches(&text), oracle.is_match(&text));
        }

        #[test]
        fn any_text_is_a_pattern(glob in r"[\[\]{}!^*?aé/-]{0,12}", text in ".{0,8}") {
            let pattern = Pattern::new(&glob);
            proptest::prop_assert!(!pattern.matches(&text) || text.starts_with(pattern.stem()));
        }
    }
}
