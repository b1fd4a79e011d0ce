//! A Gantt chart as data, for the console and for SVG.

use super::ScheduleOutcome;

/// What a bar stands for, which decides how it is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarKind {
    Planned,
    Duplicate,
    Critical,
    Running,
    Done,
    Failed,
}

impl BarKind {
    pub fn word(self) -> &'static str {
        ["planned", "duplicate", "critical", "running", "done", "failed"][self as usize]
    }
}

/// One run of a task, in seconds from the start.
#[derive(Clone, Debug)]
pub struct Bar {
    pub label: String,
    pub start: f64,
    pub finish: f64,
    pub mark: BarKind,
    pub detail: String,
}

/// A lane of bars for each machine, and more for one that runs several tasks at once.
#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub title: String,
    /// Each with its bars by start.
    pub lanes: Vec<(String, Vec<Bar>)>,
}

impl Chart {
    /// Bars that overlap by more than `slack` seconds get lanes of their own, numbered from 2.
    pub fn new(
        title: String,
        crowded: impl IntoIterator<Item = (String, Vec<Bar>)>,
        slack: f64,
    ) -> Self {
        let mut lanes = Vec::new();
        for (name, mut bars) in crowded {
            bars.sort_by(|a, b| a.start.total_cmp(&b.start));
            let mut rows: Vec<Vec<Bar>> = vec![Vec::new()];
            for bar in bars {
                let is_free = |row: &&mut Vec<Bar>| {
                    row.last().is_none_or(|it| it.finish - slack <= bar.start)
                };
                match rows.iter_mut().find(is_free) {
                    Some(row) => row.push(bar),
                    None => rows.push(vec![bar]),
                }
            }
            lanes.extend(rows.into_iter().enumerate().map(|(at, row)| match at {
                0 => (name.clone(), row),
                _ => (format!("{name} #{}", at + 1), row),
            }));
        }
        Self { title, lanes }
    }

    pub fn bars(&self) -> impl Iterator<Item = &Bar> {
        self.lanes.iter().flat_map(|(_, bars)| bars)
    }

    /// Never zero.
    pub fn span(&self) -> f64 {
        self.bars().map(|bar| bar.finish).fold(1e-3, f64::max)
    }

    /// Those in use, for a legend.
    pub fn marks(&self) -> Vec<BarKind> {
        let all = [
            BarKind::Critical,
            BarKind::Planned,
            BarKind::Duplicate,
            BarKind::Running,
            BarKind::Done,
            BarKind::Failed,
        ];
        all.into_iter().filter(|&mark| self.bars().any(|bar| bar.mark == mark)).collect()
    }
}

/// A round time between ticks, of at least `least` seconds.
pub fn tick(least: f64) -> f64 {
    let clock = [15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1_800.0].into_iter();
    let decimal = |unit: f64, powers: std::ops::Range<i32>| {
        powers.flat_map(move |power| [1.0, 2.0, 5.0].map(|it| it * unit * 10f64.powi(power)))
    };
    let mut steps = decimal(1.0, -2..1).chain([10.0]).chain(clock).chain(decimal(3_600.0, 0..9));
    steps.find(|&step| step >= least).unwrap_or(least)
}

impl ScheduleOutcome {
    pub fn chart(&self) -> Chart {
        Chart::new(
            format!("{} by {}", self.workflow.name, self.request.algorithm),
            self.bars(),
            0.0,
        )
    }

    /// Of each machine that has work, by start.
    pub fn bars(&self) -> Vec<(String, Vec<Bar>)> {
        let (workflow, solution) = (&self.workflow, self.solution());
        let mut lanes: Vec<_> =
            workflow.machines.iter().map(|it| (it.name.clone(), Vec::new())).collect();
        for (at, placed) in solution.schedule.placements.iter().enumerate() {
            let (mark, detail) = match (solution.critical[at], solution.duplicate[at]) {
                (true, true) => (BarKind::Critical, "critical, a duplicate"),
                (true, false) => (BarKind::Critical, "critical"),
                (false, true) => (BarKind::Duplicate, "a duplicate"),
                (false, false) => (BarKind::Planned, ""),
            };
            let label = format!(
                "{}{}",
                if solution.duplicate[at] { "+" } else { "" },
                workflow.tasks[placed.task].name
            );
            let (start, finish, detail) = (placed.start, placed.finish, detail.to_owned());
            lanes[placed.machine].1.push(Bar { label, start, finish, mark, detail });
        }
        lanes.retain(|(_, bars)| !bars.is_empty());
        lanes
    }
}
