//! Whom a watcher tells: the `[notify]` table of the settings, and the flags that override it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};

/// The receivers as the admin wrote them. URLs may hold secrets.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifySettings {
    #[serde(deserialize_with = "one_or_more")]
    pub program: Vec<String>,
    #[serde(deserialize_with = "one_or_more")]
    pub webhook: Vec<String>,
    #[serde(deserialize_with = "one_or_more")]
    pub alertmanager: Vec<String>,
    /// Where to serve metrics.
    pub listen: Option<String>,
}

fn one_or_more<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected text in quotes, or a list of such")]
    enum Written {
        One(String),
        More(Vec<String>),
    }
    Ok(match Written::deserialize(from)? {
        Written::One(text) => vec![text],
        Written::More(texts) => texts,
    })
}

impl NotifySettings {
    /// Each of these that is given takes the place of the one `below`.
    pub fn over(self, below: Self) -> Self {
        let or = |own: Vec<String>, other| if own.is_empty() { other } else { own };
        Self {
            program: or(self.program, below.program),
            webhook: or(self.webhook, below.webhook),
            alertmanager: or(self.alertmanager, below.alertmanager),
            listen: self.listen.or(below.listen),
        }
    }
}

/// Text that quotes the settings or a program, with all but the scheme of each URL starred out.
pub fn without_urls(text: &str) -> Cow<'_, str> {
    #[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
    static URL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"://([^\s"']+)"#).unwrap());
    // As long as it was, so that a mark under the line still points at its place.
    URL.replace_all(text, |found: &regex::Captures| format!("://{}", "*".repeat(found[1].len())))
}
