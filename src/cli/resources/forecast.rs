//! `kilter forecast`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::cli::{Context, Status, output};
use crate::model::TextFile;
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::ops;
use crate::ops::forecast::{LOAD, Outlook, TEMPERATURE};
use crate::resources::figure;
use crate::resources::forecast::{COVERAGE, Forecast, Forecaster, Horizon, table};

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
    /// How far ahead: a number of steps or, from history, a time such as 30m
    #[arg(long, value_name = "STEPS", default_value = "1")]
    horizon: Horizon,
}

fn forecast_json(forecast: &Forecast) -> Value {
    let (low, high) = forecast.band.unzip();
    json!({ "value": forecast.value, "low": low, "high": high })
}

fn band(forecast: &Forecast) -> String {
    let band = forecast.band.map(|(low, high)| format!("{} to {}", figure(low), figure(high)));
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
        let Horizon::Steps(steps) = self.horizon else {
            bail!("for a table, give --horizon as a number of rows");
        };
        let values = table::column(&TextFile::read(path)?, &self.column)?;
        let mut forecaster = Forecaster::default();
        let (forecasts, error) = forecaster.backtest(&values);
        let (ahead, known) = (forecaster.ahead(steps), values.iter().flatten().count());
        ensure!(known > 0, "{} has no numbers in the column `{}`", path.display(), self.column);
        if cx.global.json {
            return output::json(&json!({
                "forecasts": forecasts,
                "next": forecaster.next_value(),
                "horizon": Value::from_iter(ahead.iter().map(forecast_json)),
                "coverage": COVERAGE,
                "mean_error": error,
            }));
        }
        let rows = ahead
            .iter()
            .zip(1..)
            .map(|(it, step)| [format!("+{step}"), figure(it.value), band(it)]);
        output::table(["STEP", "FORECAST", "9 TIMES IN 10"], rows)?;
        let error =
            error.map(|error| format!("; one step ahead it erred by {} on average", figure(error)));
        output::print(format!("From {}{}", count(known, "value"), error.unwrap_or_default()))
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
            let series = outlooks.iter().map(|it| {
                json!({
                    "node": it.node, "metric": it.metric, "samples": it.samples,
                    "time": it.last.0, "last": it.last.1, "next": forecast_json(&it.next),
                    "steps": it.end.0, "end": forecast_json(&it.end.1),
                })
            });
            let series = Value::from_iter(series);
            output::json(&json!({ "series": series, "unknown": unknown, "coverage": COVERAGE }))?;
        } else {
            let row = |Outlook { node, metric, last, end: (steps, end), .. }: &Outlook| {
                [
                    node.to_string(),
                    metric.clone(),
                    figure(last.1),
                    format!("+{steps}"),
                    figure(end.value),
                    band(end),
                ]
            };
            let header = ["NODE", "METRIC", "LAST", "STEP", "FORECAST", "9 TIMES IN 10"];
            output::table(header, outlooks.iter().map(row))?;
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
