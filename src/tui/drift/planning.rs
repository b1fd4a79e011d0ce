//! From findings to a plan. What is not plainly a fault is planned only when it is picked out.

use anyhow::{Context, Result, bail, ensure};

use super::actions::{all_narrowed, shown};
use super::{Entry, admitted};
use crate::drift::{Hold, twin};
use crate::model::finding::{Finding, Side};
use crate::model::text::count;
use crate::ops;
use crate::tui::app::App;
use crate::tui::{dialog, plan};

pub fn plan_chosen(app: &mut App) -> Result<()> {
    let entries = app.drift.chosen()?;
    if let [Entry { finding, hold: Some((Hold::Side, _)), accepted: false, .. }] = entries[..] {
        let finding = finding.clone();
        choose_side(app, finding);
        return Ok(());
    }
    let findings = fixable(app, &entries, true)?;
    plan_fixes(app, findings)
}

pub fn plan_shown(app: &mut App) -> Result<()> {
    let findings = fixable(app, &shown(app)?, false)?;
    plan_fixes(app, findings)
}

fn fixable(app: &App, entries: &[&Entry], asked: bool) -> Result<Vec<Finding>> {
    let open: Vec<_> = entries.iter().filter(|entry| !entry.accepted).collect();
    let first = open.first().context("an accepted finding is left as it is")?;
    let is_held = |entry: &&&Entry| {
        entry.hold.as_ref().is_some_and(|(hold, _)| !asked || *hold != Hold::WholeFile)
    };
    if let Some((hold, advice)) = first.hold.as_ref().filter(|_| open.iter().all(is_held)) {
        let (key, press) = (&first.finding.key, app.keymap.press("plan-fix"));
        match hold {
            Hold::Side => bail!("{press} on the finding chooses a side of {key}"),
            Hold::WholeFile => bail!("{press} on the finding replaces {key} with a peer's"),
            Hold::ByHand => bail!("{key}: {advice}"),
        }
    }
    let findings = open.iter().flat_map(|entry| all_narrowed(app, entry));
    Ok(findings.map(|finding| Finding { asked: asked || finding.asked, ..finding }).collect())
}

/// A side, as a row of a dialog.
pub fn choice(finding: &Finding, side: &Side) -> [String; 3] {
    [
        finding.values().within(side.value.as_ref(), 40),
        format!("on {}", count(side.nodes.len(), "node")),
        if side.changed_last { "changed last" } else { "" }.to_owned(),
    ]
}

fn choose_side(app: &mut App, finding: Finding) {
    let values: Vec<_> = finding.choices().map(|side| side.value.clone()).collect();
    let title = format!("Bring {} to which value?", finding.key);
    let choices = finding.choices().map(|side| choice(&finding, side)).collect();
    dialog::pick(app, &title, choices, move |app, at| {
        let is_right = |side: &Side| side.value == values[at];
        // The boot value goes with the running one, or the next reboot would undo the choice.
        let twin = twin(&finding.key);
        let rows = app.drift.rows.iter().filter(|entry| !entry.accepted).map(|it| &it.finding);
        let twins = rows.filter(|it| {
            twin.as_deref() == Some(&*it.key)
                && it.family == finding.family
                && it.choices().any(is_right)
        });
        let findings = twins.chain([&finding]).cloned().collect();
        let mut findings = ops::fix::take_side(&app.cluster, findings, is_right)?;
        for drift in &mut findings {
            // The filter is asked about the row that it shows, and not about its twin.
            let row = Finding {
                key: finding.key.clone(),
                nodes: drift.nodes.clone(),
                ..Finding::default()
            };
            drift.nodes = admitted(app, &row).cloned().collect();
        }
        findings.retain(|finding| !finding.nodes.is_empty());
        ensure!(!findings.is_empty(), "every node shown has that value already");
        plan_fixes(app, findings)
    });
}

fn plan_fixes(app: &mut App, findings: Vec<Finding>) -> Result<()> {
    app.start(
        "planning",
        |cluster, control| async move { ops::fix::plan(&cluster, &findings, &control).await },
        plan::propose,
    );
    Ok(())
}
