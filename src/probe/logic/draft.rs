//! A model's file with other weights, or with rules switched off. All else stays as it was written.

use std::ops::Range;

use super::parse;
use crate::mln::Weight;
use crate::model::{Diagnostic, TextFile};

/// Begins each line of a rule that is switched off, so that it can be switched on again.
const OFF: &str = "// switched off: ";

#[derive(Clone, Debug)]
pub struct ModelDraft {
    /// With every rule switched on.
    file: TextFile,
    pub rules: Vec<DraftRule>,
}

/// One rule's edited weight and switch, beside what its file has.
#[derive(Clone, Debug)]
pub struct DraftRule {
    pub weight: Weight,
    pub is_on: bool,
    /// As the file has them.
    written: (Weight, bool),
    /// `file:line`, as in the reasons for a finding.
    pub source: String,
    /// On one line.
    pub formula: String,
    pub comment: Option<String>,
    span: Range<usize>,
}

impl DraftRule {
    pub fn is_changed(&self) -> bool {
        (self.weight, self.is_on) != self.written
    }

    pub fn meaning(&self) -> &str {
        self.comment.as_ref().unwrap_or(&self.formula)
    }

    /// Its text in the file, without the weight or the period.
    fn bare<'a>(&self, text: &'a str) -> &'a str {
        let text = &text[self.span.clone()];
        let in_number = |c: char| c.is_ascii_digit() || "+-.eE".contains(c);
        match self.written.0 {
            Weight::Soft(_) => text.trim_start_matches(in_number).trim_start_matches([' ', '\t']),
            Weight::Hard => text.strip_suffix('.').unwrap_or(text),
            Weight::Missing => text,
        }
    }
}

impl ModelDraft {
    pub fn read(file: &TextFile) -> Result<Self, Diagnostic> {
        let (mut text, mut marks) = (String::new(), Vec::new());
        for piece in file.text.split(OFF) {
            marks.push(text.len());
            text += piece;
        }
        // A site's own comment may begin with the same words.
        Self::of(TextFile::new(&file.path, text), &marks[1..])
            .or_else(|_| Self::of(file.clone(), &[]))
    }

    fn of(file: TextFile, marks: &[usize]) -> Result<Self, Diagnostic> {
        let program = parse(&file)?;
        let rules = program.rules.iter().enumerate().map(|(at, rule)| {
            let (weight, is_on) = (rule.weight, !marks.contains(&rule.span.start));
            let mut draft = DraftRule {
                weight,
                is_on,
                written: (weight, is_on),
                source: program.place(at),
                formula: rule.text.clone(),
                comment: rule.comment.clone(),
                span: rule.span.clone(),
            };
            if program.rules.get(at + 1).is_some_and(|next| next.span == rule.span) {
                draft.formula = Vec::from_iter(draft.bare(&file.text).split_whitespace()).join(" ");
            }
            draft
        });
        let mut rules: Vec<_> = rules.collect();
        // A formula with `*` stands for several rules.
        rules.dedup_by_key(|rule| rule.span.clone());
        Ok(Self { file, rules })
    }

    pub fn rule(&self, formula: &str) -> Option<&DraftRule> {
        self.rules.iter().find(|rule| rule.formula == formula)
    }

    /// Each rule keeps its line.
    pub fn file(&self) -> TextFile {
        self.file_without(|_| false)
    }

    /// Leaves out some rules, each with the line of comment above it.
    pub fn file_without(&self, is_dropped: impl Fn(&DraftRule) -> bool) -> TextFile {
        let (source, mut text, mut copied) = (&self.file.text, String::new(), 0);
        for rule in &self.rules {
            let before = &source[copied..rule.span.start];
            copied = rule.span.end;
            if is_dropped(rule) {
                // The comment itself may hold a `//`, as in a URL.
                let line = before.trim_end().rfind('\n').map_or(0, |at| at + 1);
                let comment = before[line..].find("//").map(|at| line + at);
                let comment = comment.filter(|_| rule.comment.is_some());
                text += before[..comment.unwrap_or(before.len())].trim_end();
                continue;
            }
            let bare = rule.bare(source);
            let spelled = match rule.weight {
                same if same == rule.written.0 => source[rule.span.clone()].to_owned(),
                Weight::Soft(weight) => format!("{weight:?} {bare}"),
                Weight::Hard => format!("{bare}."),
                Weight::Missing => bare.to_owned(),
            };
            text += before;
            if rule.is_on {
                text += &spelled;
                continue;
            }
            text.extend(spelled.split_inclusive('\n').flat_map(|line| [OFF, line]));
            let rest = source[copied..].lines().next().unwrap_or_default().trim();
            if !rest.is_empty() && !rest.starts_with("//") {
                text.push('\n');
            }
        }
        TextFile::new(&self.file.path, text + &source[copied..])
    }
}
