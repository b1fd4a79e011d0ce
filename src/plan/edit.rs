//! Line edits that compose: a file is always its planned text with some of the plan's edits made.

use super::EditLine;

/// All of a plan's edits of one file on one node, in the plan's order.
pub struct FileEdits<'a>(pub Vec<&'a EditLine>);

impl FileEdits<'_> {
    fn before(&self) -> Option<&str> {
        self.0.first()?.before.as_deref()
    }

    /// The file with those edits made that `made` marks. No other byte differs from the planned text.
    pub fn render(&self, made: &[bool]) -> Option<String> {
        let made = || self.0.iter().zip(made).filter(|(_, made)| **made).map(|(edit, _)| edit);
        let before = self.before().or(made().next().map(|_| ""))?;
        let mut text = String::with_capacity(before.len());
        for (at, (whole, bare)) in before.split_inclusive('\n').zip(before.lines()).enumerate() {
            text += made().find(|edit| edit.line == Some(at + 1)).map_or(bare, |edit| &edit.to);
            text += &whole[bare.len()..];
        }
        let ending = if before.contains("\r\n") { "\r\n" } else { "\n" };
        for edit in made().filter(|edit| edit.line.is_none()) {
            if !text.is_empty() && !text.ends_with('\n') {
                text += ending;
            }
            text += &edit.to;
            text += ending;
        }
        Some(text)
    }

    /// Which edits a file shows as made. `None` if anything else about it has changed.
    pub fn made_in(&self, file: Option<&str>) -> Option<Vec<bool>> {
        let lines: Vec<_> = file.unwrap_or("").lines().collect();
        let added = lines.get(self.before().unwrap_or("").lines().count()..)?;
        let is_made = |edit: &&EditLine| match edit.line {
            Some(line) => lines.get(line.wrapping_sub(1)) == Some(&&*edit.to),
            None => added.contains(&&*edit.to),
        };
        let made: Vec<_> = self.0.iter().map(is_made).collect();
        (self.render(&made).as_deref() == file).then_some(made)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn edit(before: Option<&str>, line: Option<usize>, to: &str) -> EditLine {
        EditLine { path: "/f".into(), before: before.map(Into::into), line, to: to.into() }
    }

    #[test]
    fn endings_are_kept_and_lines_never_fuse() {
        for (before, line, after) in [
            (Some("# a\r\nk=1\r\n; z"), Some(2), "# a\r\nk=2\r\n; z"),
            (Some("k=1\nk=1"), Some(2), "k=1\nk=2"),
            (Some("a=1"), None, "a=1\nk=2\n"),
            (Some("a=1\r\n"), None, "a=1\r\nk=2\r\n"),
            (None, None, "k=2\n"),
        ] {
            let edit = edit(before, line, "k=2");
            let edits = FileEdits(vec![&edit]);
            assert_eq!(edits.render(&[true]).as_deref(), Some(after));
            assert_eq!(edits.render(&[false]).as_deref(), before);
        }
    }

    proptest! {
        #[test]
        fn any_subset_is_recognised_and_nothing_else(
            before in proptest::option::of("[ab= \r\n]{0,24}"),
            made in proptest::collection::vec(any::<bool>(), 30),
        ) {
            let lines = before.as_deref().unwrap_or("").lines().count();
            let places = (1..=lines).map(Some).chain([None, None]).enumerate();
            let all: Vec<_> =
                places.map(|(at, line)| edit(before.as_deref(), line, &format!("k{at}"))).collect();
            let (edits, made) = (FileEdits(all.iter().collect()), &made[..all.len()]);
            let file = edits.render(made);
            prop_assert_eq!(edits.made_in(file.as_deref()), Some(made.to_vec()));
            prop_assert_eq!(edits.made_in(Some(&(file.unwrap_or_default() + "x"))), None);
        }
    }
}
