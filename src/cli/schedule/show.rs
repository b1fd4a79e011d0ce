//! A schedule, a comparison or a run, as text and as JSON.

use crate::cli::{Context, Status, output};
use crate::schedule::follow::Following;
use crate::schedule::{Outcome, RELIABILITY_MODEL, Solution, duration};
use anyhow::Result;
use serde_json::{Value, json};

pub fn print_placements(outcome: &Outcome) -> Result<()> {
    let chart = outcome.chart();
    let rows = chart.lanes.iter().flat_map(|(machine, bars)| {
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
        let mut header = Outcome::COLUMNS;
        header[0] = "PICK";
        output::print("")?;
        output::table(
            header,
            outcome.front.iter().enumerate().map(|(at, it)| outcome.cells(label(at), it)),
        )?;
    }
    Ok(())
}

pub fn show_comparison(cx: &Context, outcomes: &[Outcome]) -> Result<Status> {
    match cx.global.json {
        true => output::json(
            &json!({ "algorithms": Value::from_iter(outcomes.iter().map(outcome_json)) }),
        )?,
        false => output::table(
            Outcome::COLUMNS,
            outcomes.iter().map(|it| it.cells(it.request.algorithm, it.solution())),
        )?,
    }
    Ok(Status::Well)
}

pub fn show_run(cx: &Context, following: &Following) -> Result<Status> {
    if cx.global.json {
        let jobs = following.jobs.iter().map(|job| {
            json!({
                "task": job.task, "machine": job.node, "job": job.job, "state": following.standing(job).word(),
                "planned_start": job.planned.start, "planned_finish": job.planned.end,
                "start": job.start, "finish": job.end,
            })
        });
        let (jobs, lost) = (Value::from_iter(jobs), following.stranded_on());
        output::json(
            &json!({ "run": following.run, "late": following.lateness(), "lost": lost, "jobs": jobs }),
        )?;
    } else {
        let time = |seconds: Option<f64>| seconds.map(duration).unwrap_or_default();
        let rows = following.jobs.iter().map(|job| {
            let (state, planned) =
                (following.standing(job).word().to_owned(), duration(job.planned.start));
            [
                job.job.to_string(),
                job.node.to_string(),
                state,
                planned,
                time(job.start),
                time(job.end),
                job.task.clone(),
            ]
        });
        output::table(["JOB", "NODE", "STATE", "PLANNED", "STARTED", "ENDED", "TASK"], rows)?;
        output::print(format!("\n{}", following.summary().join("\n")))?;
        if following.needs_a_look() {
            output::print("next      --replan -o PLAN makes a plan for the rest")?;
        }
    }
    Ok(Status::look_if(following.needs_a_look()))
}

pub fn outcome_json(outcome: &Outcome) -> Value {
    let (Outcome { workflow, request, service, .. }, solution) = (outcome, outcome.solution());
    let placements = solution.schedule.placements.iter().enumerate().map(|(at, placed)| {
        let task = &workflow.tasks[placed.task];
        let mut placement = json!({
            "task": task.name, "machine": workflow.machines[placed.machine].name,
            "start": placed.start, "finish": placed.finish,
            "critical": solution.critical[at], "duplicate": solution.duplicate[at],
        });
        if let Some(service) = service {
            placement["accuracy"] =
                service.versions[placed.task].map_or(1.0, |at| task.versions[at].accuracy).into();
        }
        placement
    });
    let machines = workflow.machines.iter().map(|it| json!({ "name": it.name, "speed": it.speed, "switch": it.switch, "failure_rate": it.failure_rate }));
    let point = |it: &Solution| json!({ "makespan": it.schedule.makespan, "failure_probability": it.failure });
    let mut document = json!({
        "workflow": workflow.name, "algorithm": request.algorithm.to_string(), "seed": request.seed,
        "makespan": solution.schedule.makespan, "lower_bound": outcome.lower_bound, "gap": outcome.gap(solution),
        "failure_probability": solution.failure, "reliability_model": RELIABILITY_MODEL,
        "front": Value::from_iter(outcome.front.iter().map(point)), "pick": outcome.chosen + 1,
    });
    document["unmet"] = outcome
        .unmet()
        .iter()
        .map(|(task, demand)| json!({ "task": task, "demand": demand }))
        .collect();
    document["machines"] = machines.collect();
    document["placements"] = placements.collect();
    if let Some(service) = service {
        let scores = service.scores.iter().map(|it| json!({ "method": it.method, "success_ratio": it.success_ratio, "net_utility": it.net_utility }));
        let refused = service.refused.iter().map(|it| json!({ "task": workflow.tasks[it.task].name, "demand": it.demand, "why": it.why }));
        document["service"] = scores.collect();
        document["refused"] = refused.collect();
    }
    if let Some(forecast) = outcome.forecast {
        let (ours, on_means) = (forecast.ours, forecast.on_means);
        document["forecast"] = json!({
            "mean": ours.mean, "p95": ours.p95, "quantile": request.quantile, "gain": forecast.gain(),
            "on_means": { "mean": on_means.mean, "p95": on_means.p95 },
        });
    }
    document
}
