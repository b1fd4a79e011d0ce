//! A shift's handover in Markdown: what is open, what happened, what was done, whose jobs were hit.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use jiff::Timestamp;

use super::Watch;
use super::describe::{self, clock};
use crate::model::problem::{Problem, Severity};
use crate::model::text::inert;
use crate::ops::allow::{self, ApprovalKind};
use crate::ops::runs::{Unattended, journals_of};

/// Text from nodes and users, as Markdown that only shows it.
fn plain(text: &str) -> String {
    let mut shown = String::new();
    for letter in inert(text).chars() {
        shown.extend("\\`*_[]<>|&~$".contains(letter).then_some('\\'));
        shown.push(letter);
    }
    shown
}

fn item(problem: &Problem, ending: &str) -> String {
    let symptom = &problem.symptom;
    format!(
        "- **{} {}** on `{}`: {}\n  - Problem {}, {}{ending}.\n",
        symptom.severity.name(),
        plain(&symptom.kind),
        describe::nodes(problem),
        plain(&symptom.summary),
        problem.id,
        describe::onset(problem),
    )
}

fn section(text: &mut String, title: &str, items: impl IntoIterator<Item = String>, none: &str) {
    let items = Some(String::from_iter(items)).filter(|it| !it.is_empty());
    *text += &format!("\n## {title}\n\n{}", items.unwrap_or(format!("{none}\n")));
}

impl Watch {
    /// Blocks on the disk.
    pub fn handover(&self, since: Timestamp) -> Result<String> {
        let (cluster, situation) = (self.cluster(), self.situation());
        let (problems, now) = (self.problems_since(since)?, situation.fleet.now);
        let mut text = format!("# Handover for {}\n\n", plain(&cluster.origin.to_string()));
        writeln!(
            text,
            "From {} to {}. {}.",
            clock(since),
            clock(now),
            describe::tally(&situation)
        )?;
        for (from, to) in cluster.history.gaps(since, now)? {
            writeln!(
                text,
                "\nNobody watched from {} to {}, so what came and went then is missing.",
                clock(from),
                clock(to)
            )?;
        }

        let open = problems.iter().filter(|it| it.is_open()).map(|it| {
            let mark =
                it.mark(now).map(|mark| format!("  - Now {}\n", plain(&describe::mark(mark))));
            let ending = format!(", open for {}", describe::lasted(it, now));
            format!(
                "{}  - Next: {}.\n{}",
                item(it, &ending),
                plain(it.symptom.next.trim_end_matches('.')),
                mark.unwrap_or_default()
            )
        });
        section(&mut text, "What is open", open, "Nothing.");

        let mut ended: Vec<_> =
            problems.iter().filter(|it| it.symptom.severity > Severity::Note).collect();
        ended.sort_by_key(|it| it.since);
        let ended = ended.into_iter().filter_map(|it| {
            let whole = it.part_of.as_ref().map(|id| format!(", as part of problem {id}"));
            let (end, length) = (clock(it.cleared?), describe::lasted(it, now));
            Some(item(it, &format!(", ended {end} after {length}{}", whole.unwrap_or_default())))
        });
        section(&mut text, "What happened and is over", ended, "Nothing.");

        let mut done = Vec::new();
        let mut unattended = Unattended::default();
        for journal in
            journals_of(vec![cluster.state.clone()])?.iter().take_while(|it| it.order >= since)
        {
            if unattended.hides(journal) {
                continue;
            }
            // Every drain is news, and only the latest weights and reservations are.
            if allow::kind_of(&journal.path) != Some(ApprovalKind::Drains) {
                unattended.show(journal);
            }
            let line = match journal.summary() {
                Ok(run) => {
                    let users = BTreeSet::from_iter(run.users.iter().map(|it| &*it.user));
                    let users = Vec::from_iter(users).join(", ");
                    let nodes = Some(&run.nodes)
                        .filter(|it| !it.is_empty())
                        .map(|it| format!(" on `{it}`"));
                    format!(
                        "{}{}: {} by {}",
                        plain(&run.title),
                        nodes.unwrap_or_default(),
                        run.state,
                        plain(&users)
                    )
                }
                Err(error) => plain(&error.to_string()),
            };
            done.push((journal.order, format!("run {}, {line}.", journal.run())));
        }
        for problem in &problems {
            let marks = problem.marks.iter().filter(|it| it.time >= since);
            done.extend(marks.map(|it| {
                let (id, word) = (&problem.id, it.kind.name());
                (it.time, format!("problem {id} {word} by {}: {}", plain(&it.by), plain(&it.note)))
            }));
        }
        done.sort();
        let done = done.into_iter().map(|(time, line)| format!("- {}: {line}\n", clock(time)));
        section(&mut text, "What was done", done, "No run, and no mark.");

        let harmful = problems.iter().filter(|it| it.symptom.unfit);
        let hit = harmful.clone().flat_map(|problem| {
            let users = describe::jobs_by_user(problem.jobs.iter().flatten()).into_iter();
            let (kind, id) = (plain(&problem.symptom.kind), &problem.id);
            users.map(move |(user, jobs)| {
                format!("- {}: {}, by {kind} problem {id}.\n", plain(user), plain(&jobs))
            })
        });
        let unknown = harmful.clone().filter(|it| it.jobs.is_none()).map(|it| &*it.id);
        let unknown = Some(Vec::from_iter(unknown).join(", ")).filter(|it| !it.is_empty());
        let unknown =
            unknown.map(|ids| format!("- Unknown for {ids}, since Slurm's jobs were not known.\n"));
        section(
            &mut text,
            "Whose jobs were hit",
            BTreeSet::from_iter(hit).into_iter().chain(unknown),
            "Nobody's.",
        );
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_from_a_node_makes_no_link_heading_or_html() {
        let shown = super::plain("[a](b) <img>\n# `x` *y*");
        assert_eq!(shown, r"\[a\](b) \<img\>\\n# \`x\` \*y\*");
    }
}
