//! A plan's id is a digest of all else in it, so that what is approved by id cannot change.

use super::Plan;
use crate::model::text::sha256;

/// In hex digits: too many to find a second plan with a given id.
const LENGTH: usize = 20;

impl Plan {
    /// It does not depend on how the file is laid out.
    pub fn digest(&self) -> String {
        let Self {
            kilter: _,
            version: _,
            id: _,
            edited_from: _,
            title,
            created,
            origin,
            addresses,
            controller,
            workflow,
            intends,
            steps,
            advice,
        } = self;
        let contents = (title, created, origin, addresses, controller, steps, advice);
        // Every map here has text for keys, so this cannot fail.
        let text = match workflow {
            _ if !intends.is_empty() => serde_json::to_vec(&(contents, workflow, intends)),
            Some(workflow) => serde_json::to_vec(&(contents, workflow)),
            None => serde_json::to_vec(&contents),
        };
        sha256(&text.unwrap_or_default())[..LENGTH].to_owned()
    }

    /// An id of another form is a mere name, given by hand or by an early Kilter. It is kept,
    /// since the jobs that the plan has submitted are known by it.
    pub fn has_digest_for_id(&self) -> bool {
        self.id.len() == LENGTH && self.id.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// The id that it should have, as it is now.
    pub fn true_id(&self) -> String {
        if self.has_digest_for_id() { self.digest() } else { self.id.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::TextFile;

    #[test]
    fn any_edit_but_of_the_layout_gives_another_id() {
        let read = |text: &str| Plan::parse(&TextFile::new("p.json", text)).unwrap();
        let named = include_str!("../../tests/fixtures/plan-v1.json");
        assert_eq!(read(named).id, "7f3a90c2");
        let id = read(named).digest();
        let text = named.replace("7f3a90c2", &id);
        let laid_out = format!("{:#}", text.parse::<serde_json::Value>().unwrap());
        assert_eq!((&read(&laid_out).id, read(&laid_out).edited_from), (&id, None));
        for (from, to) in [
            ("\"to\":\"10\"", "\"to\":\"11\""),
            ("\"needs_idle\":false", "\"needs_idle\":true"),
            ("192.0.2.1", "192.0.2.9"),
            ("Fix 3", "Fix 4"),
            ("\"after\":[\"1\"],", ""),
        ] {
            let edited = read(&text.replacen(from, to, 1));
            assert!(edited.id != id && edited.edited_from.as_ref() == Some(&id), "{from}");
        }
    }
}
