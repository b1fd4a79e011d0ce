//! A schedule, a comparison or a run, as text and as JSON.

use super::json::{ComparisonJson, FollowJson};
use crate::cli::{Context, Status, output};
use crate::schedule::follow::WorkflowProgress;
use crate::schedule::{ScheduleOutcome, duration};
use anyhow::Result;

pub fn print_placements(outcome: &ScheduleOutcome) -> Result<()> {
    let lanes = outcome.bars();
    let rows = lanes.iter().flat_map(|(machine, bars)| {
        bars.iter().map(|bar| {
            [
                machine.clone(),
                duration(bar.start),
                duration(bar.finish),
                bar.label.clone(),
                bar.detail.clone(),
            ]
        })
    });
    output::table(["MACHINE", "START", "FINISH", "TASK", ""], rows)?;
    if outcome.front.len() > 1 {
        let label =
            |at: usize| format!("{}{}", at + 1, if at == outcome.chosen { " (shown)" } else { "" });
        let mut header = ScheduleOutcome::COLUMNS;
        header[0] = "PICK";
        output::print("")?;
        output::table(
            header,
            outcome.front.iter().enumerate().map(|(at, it)| outcome.cells(label(at), it)),
        )?;
    }
    Ok(())
}

pub fn show_comparison(cx: &Context, outcomes: &[ScheduleOutcome]) -> Result<Status> {
    match cx.global.json {
        true => output::json(&ComparisonJson::new(outcomes))?,
        false => output::table(
            ScheduleOutcome::COLUMNS,
            outcomes.iter().map(|it| it.cells(it.request.algorithm, it.solution())),
        )?,
    }
    Ok(Status::Well)
}

pub fn show_run(cx: &Context, following: &WorkflowProgress) -> Result<Status> {
    if cx.global.json {
        output::json(&FollowJson::new(following))?;
    } else {
        let time = |seconds: Option<f64>| seconds.map(duration).unwrap_or_default();
        let rows = following.jobs.iter().map(|job| {
            let (state, planned) =
                (following.standing(job).word().to_owned(), duration(job.planned.start));
            [
                job.job.to_string(),
                match job.start.is_none() && !job.among.is_empty() {
                    true => format!("1 of {}", job.among.len()),
                    false => job.node.to_string(),
                },
                state,
                planned,
                time(job.start),
                time(job.end),
                job.task.clone(),
            ]
        });
        output::table(["JOB", "NODE", "STATE", "PLANNED", "STARTED", "ENDED", "TASK"], rows)?;
        output::print(format!("\n{}", following.summary().join("\n")))?;
        if following.needs_a_new_plan() {
            output::print("next      --replan -o PLAN makes a plan for the rest")?;
        }
    }
    Ok(Status::look_if(following.needs_a_new_plan() || !following.missed().is_empty()))
}
