//! A run as the log tells it: who changed what, and when.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::run::{StepResult, TimedResult};
use super::{Chosen, Run};
use crate::model::nodeset;
use crate::model::text::{age, clock_with_seconds, inert};
use crate::plan::changes::{self, Tone, TonedLine};
use crate::plan::nodes_of;

impl Run {
    /// Who started it and when, and who last worked on it if that was someone else.
    pub fn whose(&self) -> Option<String> {
        let (first, last) = self.passes.first().zip(self.passes.last())?;
        let ago = age(Timestamp::now().duration_since(first.time).as_secs());
        let mut text =
            format!("applied by {} at {}, {ago} ago", first.user, clock_with_seconds(first.time));
        if last.user != first.user {
            text += &format!("; then {} by {}", self.verb(self.passes.len() - 1), last.user);
        }
        Some(inert(&text).into_owned())
    }

    /// What became of each step of a pass on the chosen nodes, with its position in the plan.
    pub fn results<'a>(
        &'a self,
        pass: usize,
        chosen: Chosen<'a>,
    ) -> impl Iterator<Item = (usize, &'a TimedResult)> {
        let results = self.passes[pass].results.iter();
        results
            .filter(move |(at, _)| self.plan.steps[**at].nodes().all(chosen))
            .map(|(&at, result)| (at, result))
    }

    /// Each apply, resume and undo, with what it came to on the chosen nodes.
    pub fn story(&self, chosen: Chosen, with_diffs: bool) -> Vec<TonedLine> {
        let heading = format!("run {}  {}  ({})", self.id, self.plan.title, self.plan.origin);
        let mut lines = vec![(Tone::Heading, heading)];
        for (at, pass) in self.passes.iter().enumerate() {
            let steps: Vec<_> = self.results(at, chosen).map(|(step, _)| step).collect();
            if steps.is_empty() {
                continue;
            }
            let time = clock_with_seconds(pass.time);
            let (verb, user, ending) = (self.verb(at), &pass.user, self.ending(at));
            let why = pass.stopped.as_ref().map_or_else(String::new, |why| format!(" {why}"));
            lines.push((Tone::Plain, format!("  {time}  {verb} by {user}, {ending}{why}")));
            for change in changes::fold(&self.plan, &steps, pass.direction) {
                lines.push((Tone::Plain, format!("    {}", change.subject)));
                if with_diffs {
                    let diff = change.paths.iter().take(1).chain(&change.diff);
                    lines.extend(diff.map(|line| (Tone::Plain, format!("      {line}"))));
                }
                let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
                for step in &change.steps {
                    let StepResult { status, detail, .. } = &pass.results[step].standing;
                    alike.entry((*status, detail)).or_default().push(&self.plan.steps[*step]);
                }
                for ((status, detail), steps) in alike {
                    let tone = if status.is_reached() { Tone::Plain } else { Tone::Warning };
                    let nodes = nodeset::fold(&nodes_of(steps));
                    let line = format!("      {:10}{nodes}", status.word());
                    lines.push((tone, line.trim_end().to_owned()));
                    if !detail.is_empty() {
                        lines.extend(changes::labelled("", 16, detail).map(|line| (tone, line)));
                    }
                }
            }
        }
        lines.into_iter().map(|(tone, text)| (tone, inert(&text).into_owned())).collect()
    }
}
