//! `kilter forecast`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::{Context, Status, output};
use crate::model::nodeset::fold;
use crate::model::text::{age, count};
use crate::model::{NodeName, TextFile};
use crate::ops;
use crate::ops::forecast::{LOAD, Outlook, TEMPERATURE};
use crate::resources::figure;
use crate::resources::forecast::table::{self, TimedColumn};
use crate::resources::forecast::{COVERAGE, Forecast, Horizon, Rise, STEP_LIMIT, Series};

#[derive(clap::Args)]
pub struct Arguments {
    /// A table with one row for each step, oldest first [default: the nodes' history]
    csv: Option<PathBuf>,
    /// The table's column
    #[arg(long, value_name = "NAME", default_value = "value", requires = "csv")]
    column: String,
    /// From history: temperature, load, or what `kilter sense` measures
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "csv")]
    #[arg(default_values = [TEMPERATURE, LOAD, "flops"])]
    metric: Vec<String>,
    /// How far ahead: a number of steps, or a time such as 30m or 1d
    #[arg(long, value_name = "STEPS", default_value = "1")]
    horizon: Horizon,
}

#[derive(Serialize)]
struct ForecastJson {
    value: f64,
    low: Option<f64>,
    high: Option<f64>,
    mean_error: Option<f64>,
    last_value_error: Option<f64>,
}

#[derive(Serialize)]
struct TableJson {
    forecasts: Vec<Option<f64>>,
    next: Option<f64>,
    horizon: Vec<ForecastJson>,
    step_seconds: Option<f64>,
    coverage: f64,
    mean_error: Option<f64>,
}

#[derive(Serialize)]
struct RiseJson {
    celsius_per_minute: f64,
    limit: f64,
    seconds_to_limit: i64,
}

#[derive(Serialize)]
struct SeriesJson<'a> {
    node: &'a NodeName,
    metric: &'a str,
    samples: usize,
    time: Timestamp,
    last: f64,
    next: ForecastJson,
    steps: usize,
    ahead_seconds: Option<f64>,
    end: ForecastJson,
    rising: Option<RiseJson>,
}

#[derive(Serialize)]
struct NodesJson<'a> {
    series: Vec<SeriesJson<'a>>,
    unknown: &'a [&'a NodeName],
    coverage: f64,
}

impl From<&Forecast> for ForecastJson {
    fn from(forecast: &Forecast) -> Self {
        let (low, high) = forecast.band.clone().map(RangeInclusive::into_inner).unzip();
        let (mean_error, last_value_error) =
            forecast.errors.map(|it| (it.own, it.last_value)).unzip();
        Self { value: forecast.value, low, high, mean_error, last_value_error }
    }
}

impl<'a> From<&'a Outlook> for SeriesJson<'a> {
    fn from(it: &'a Outlook) -> Self {
        Self {
            node: &it.node,
            metric: &it.metric,
            samples: it.samples,
            time: it.time,
            last: it.last,
            next: (&it.next).into(),
            steps: it.steps,
            ahead_seconds: it.ahead.map(|ahead| ahead.as_secs_f64()),
            end: (&it.end).into(),
            rising: it.rise.map(|Rise { celsius_per_minute, limit, to_limit }| RiseJson {
                celsius_per_minute,
                limit,
                seconds_to_limit: to_limit.as_secs(),
            }),
        }
    }
}

fn band(forecast: &Forecast) -> String {
    let band = forecast
        .band
        .as_ref()
        .map(|it| format!("{} to {}", figure(*it.start()), figure(*it.end())));
    band.unwrap_or("unknown".into())
}

impl Arguments {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        match &self.csv {
            Some(path) => self.of_table(cx, path).map(|()| Status::Well),
            None => self.of_nodes(cx).await,
        }
    }

    fn of_table(&self, cx: &Context, path: &Path) -> Result<()> {
        let TimedColumn { values, seconds } = table::column(&TextFile::read(path)?, &self.column)?;
        let known = values.iter().flatten().count();
        ensure!(known > 0, "{} has no numbers in the column `{}`", path.display(), self.column);
        let (series, places) = Series::timed(&seconds, &values);
        let steps = self.horizon.steps(series.step).with_context(|| {
            format!(
                "{} has no column of times, so give --horizon as a number of rows",
                path.display()
            )
        })?;
        ensure!(steps <= STEP_LIMIT, "that horizon is {steps} rows, and the limit is {STEP_LIMIT}");

        let (made, ahead) = (series.backtest(), series.ahead(&Vec::from_iter(1..=steps)));
        let mut forecasts: Vec<_> =
            [None].into_iter().chain(places.iter().map(|&at| made[at])).collect();
        let next = forecasts.pop().flatten();
        let errors: Vec<_> =
            forecasts.iter().zip(values).filter_map(|(&a, b)| Some((a? - b?).abs())).collect();
        let mean_error =
            (!errors.is_empty()).then(|| errors.iter().sum::<f64>() / errors.len() as f64);
        if cx.global.json {
            let (horizon, coverage) = (ahead.iter().map(Into::into).collect(), COVERAGE);
            let step_seconds = series.step.map(|step| step.as_secs_f64());
            return output::json(&TableJson {
                forecasts,
                next,
                horizon,
                step_seconds,
                coverage,
                mean_error,
            });
        }
        let rows = ahead.iter().zip(1..).map(|(it, step)| {
            let errors = it.errors.map(|it| [it.own, it.last_value].map(figure));
            let [own, last_value] = errors.unwrap_or_else(|| ["untried".to_owned(), String::new()]);
            [format!("+{step}"), figure(it.value), band(it), own, last_value]
        });
        output::table(
            ["STEP", "FORECAST", "9 TIMES IN 10", "MEAN ERROR", "OF THE LAST VALUE"],
            rows,
        )?;
        let apart = series.step.map(|step| format!(", {} apart", age(step.as_secs())));
        let error =
            mean_error.map(|it| format!("; one step ahead it erred by {} on average", figure(it)));
        output::print(format!(
            "From {}{}{}",
            count(known, "value"),
            apart.unwrap_or_default(),
            error.unwrap_or_default()
        ))
    }

    async fn of_nodes(&self, cx: &Context) -> Result<Status> {
        let cluster = cx.cluster()?;
        let work = async |control: &_| {
            ops::forecast::outlooks(&cluster, self.metric.clone(), self.horizon, control).await
        };
        let outlooks = cx.waiting("Forecasting", work).await?;
        ensure!(
            !outlooks.is_empty(),
            "history has no {} of these nodes; the console, `kilter gather` and `kilter sense` fill it",
            self.metric.join(" or ")
        );
        let known: BTreeSet<_> = outlooks.iter().map(|outlook| &outlook.node).collect();
        let names = cluster.hosts.iter().map(|host| &host.name);
        let unknown: Vec<_> = names.filter(|name| !known.contains(name)).collect();
        if cx.global.json {
            let series = outlooks.iter().map(Into::into).collect();
            output::json(&NodesJson { series, unknown: &unknown, coverage: COVERAGE })?;
        } else {
            let row = |Outlook { node, metric, last, ahead, end, .. }: &Outlook| {
                let ahead = ahead.map_or("next".to_owned(), |ahead| age(ahead.as_secs()));
                [
                    node.to_string(),
                    metric.clone(),
                    figure(*last),
                    ahead,
                    figure(end.value),
                    band(end),
                ]
            };
            let header = ["NODE", "METRIC", "LAST", "IN", "FORECAST", "9 TIMES IN 10"];
            output::table(header, outlooks.iter().map(row))?;
            // The most pressing are last, where a long table leaves them in sight.
            let mut rising: Vec<_> =
                outlooks.iter().filter_map(|it| Some((&it.node, it.rise?))).collect();
            rising.sort_by_key(|(_, rise)| Reverse(rise.to_limit));
            for (node, rise) in rising {
                output::print(format!("{node} is {rise}"))?;
            }
        }
        if !unknown.is_empty() {
            output::note(format!(
                "warning: history has nothing of {}",
                fold(unknown.iter().copied())
            ));
        }
        Ok(Status::look_if(!unknown.is_empty()))
    }
}
