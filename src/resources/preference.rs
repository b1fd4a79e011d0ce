//! What an application cares about: weights on metrics, given outright, by name or by its past.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::model::diagnostic::did_you_mean;
use crate::model::{Diagnostic, RuleFiles};
use crate::slurm::state::{FinishedJob, JobState};

const METRIC_LIMIT: usize = 32;
/// A job that moves this many MB/s on each node is taken to be bound by its files.
const HEAVY_IO: f64 = 200.0;

/// What `--prefer` said, before names and past jobs are turned into weights.
#[derive(Clone, Debug, PartialEq)]
pub enum Preference {
    Given(Weights),
    Named(String),
    /// That of the past runs of jobs with this name.
    Job(String),
}

/// Above zero, summing to 1.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "IndexMap<String, f64>")]
pub struct Weights(IndexMap<String, f64>);

/// Why a preference gives no weights.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadPreference(String);

impl TryFrom<IndexMap<String, f64>> for Weights {
    type Error = BadPreference;

    fn try_from(mut weights: IndexMap<String, f64>) -> Result<Self, BadPreference> {
        let sum: f64 = weights.values().sum();
        if !(sum.is_finite() && sum > 0.0) || weights.values().any(|weight| *weight < 0.0) {
            return Err(BadPreference("weights are numbers from 0 up, and not all 0".into()));
        }
        if weights.len() > METRIC_LIMIT {
            return Err(BadPreference(format!("a preference has at most {METRIC_LIMIT} metrics")));
        }
        weights.values_mut().for_each(|weight| *weight /= sum);
        weights.retain(|_, weight| *weight > 0.0);
        Ok(Self(weights))
    }
}

impl Weights {
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(metric, weight)| (&**metric, *weight))
    }

    /// The same, with the weight of one metric given to another.
    pub fn moved(mut self, from: &str, to: &str) -> Self {
        if let Some(weight) = self.0.shift_remove(from) {
            *self.0.entry(to.to_owned()).or_default() += weight;
        }
        self
    }

    /// The same without some metrics, if those that are left have at least half the weight.
    pub fn without(&self, metrics: &[&str]) -> Option<Self> {
        let mut left = self.0.clone();
        left.retain(|metric, _| !metrics.contains(&&**metric));
        (left.values().sum::<f64>() >= 0.5).then(|| left.try_into().ok())?
    }

    /// Weighs each resource by how hard the completed runs used it. Longer runs count for more.
    pub fn of_jobs(jobs: &[FinishedJob]) -> Option<Self> {
        let mut sums = IndexMap::<String, f64>::new();
        for job in jobs.iter().filter(|job| job.state == JobState::Completed) {
            let seconds = job.end.zip(job.start).map(|(end, start)| end.duration_since(start));
            let seconds = seconds.map_or(0.0, |time| time.as_secs_f64());
            let Some(cpu_seconds) = job.cpu_seconds.filter(|_| seconds > 0.0) else { continue };
            let nodes = job.nodes.len().max(1) as f64;
            // Accounting counts no messages, so the number of nodes has to speak for them.
            let spread = 1.0 - 1.0 / nodes;
            let held = job.peak_memory_mb.map(|peak| peak / job.memory_mb as f64);
            let uses = [
                ("flops", 1.0, Some(cpu_seconds / (seconds * f64::from(job.cpus)))),
                ("memory", 0.5, held),
                ("io", 1.0, job.io_mb.map(|moved| moved / seconds / nodes / HEAVY_IO)),
                ("net", 0.2, Some(spread)),
                ("fabric", 0.3, Some(spread)),
            ];
            for (metric, most, used) in uses {
                let used = used.filter(|used| used.is_finite()).unwrap_or(0.0).clamp(0.0, 1.0);
                *sums.entry(metric.into()).or_default() += seconds * most * used;
            }
        }
        let sum: f64 = sums.values().sum();
        sums.retain(|_, part| *part >= sum / 100.0);
        sums.try_into().ok()
    }
}

impl fmt::Display for Weights {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = self
            .iter()
            .map(|(metric, weight)| format!("{metric}={}", (weight * 1e3).round().max(1.0) / 1e3));
        f.write_str(&Vec::from_iter(parts).join(","))
    }
}

impl FromStr for Preference {
    type Err = BadPreference;

    fn from_str(text: &str) -> Result<Self, BadPreference> {
        let text = text.trim();
        let bad = |what: String| {
            BadPreference(format!("{what}; write flops=0.7,io=0.3, a name, or job:NAME"))
        };
        match text.strip_prefix("job:").map(str::trim) {
            Some("") => return Err(bad("the job has no name".into())),
            Some(name) => return Ok(Self::Job(name.into())),
            None if !text.is_empty() && !text.contains(['=', ',']) => {
                return Ok(Self::Named(text.into()));
            }
            None => {}
        }
        let mut weights = IndexMap::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let pair = part.split_once('=').filter(|(metric, _)| !metric.is_empty());
            let pair = pair.and_then(|(it, weight)| Some((it.trim(), weight.trim().parse().ok()?)));
            let (metric, weight) = pair.ok_or_else(|| bad(format!("`{part}` is no weight")))?;
            if weights.insert(metric.to_owned(), weight).is_some() {
                return Err(bad(format!("{metric} has two weights")));
            }
        }
        Ok(Self::Given(weights.try_into()?))
    }
}

impl fmt::Display for Preference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Given(weights) => weights.fmt(f),
            Self::Named(name) => f.write_str(name),
            Self::Job(name) => write!(f, "job:{name}"),
        }
    }
}

/// The named preferences of every `preferences*.toml` among the rules.
pub struct Preferences(pub BTreeMap<String, Weights>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    prefer: BTreeMap<String, Weights>,
}

impl Preferences {
    pub fn read(rules: &RuleFiles) -> Result<Self, Diagnostic> {
        let mut all = BTreeMap::new();
        for (_, file) in rules.all_of("preferences") {
            let File { prefer, .. } = file.first_version()?;
            all.extend(prefer.into_iter().map(|(name, weights)| (name.to_lowercase(), weights)));
        }
        Ok(Self(all))
    }

    pub fn get(&self, name: &str) -> Result<&Weights, BadPreference> {
        self.0.get(&name.to_lowercase()).ok_or_else(|| {
            let names = || self.0.keys().map(String::as_str);
            let all = Vec::from_iter(names()).join(", ");
            let hint = did_you_mean(name, names())
                .unwrap_or(format!("there are {all}; for one metric, write {name}=1"));
            BadPreference(format!("no preference is called {name}; {hint}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn weights_are_brought_to_a_sum_of_one() {
        let read = |text: &str| text.parse::<Preference>().ok().map(|it| it.to_string());
        assert_eq!(read(" flops = 3, io=1,net=0,").unwrap(), "flops=0.75,io=0.25");
        for wrong in ["", "a=-1,b=2", "a=0", "a=nan", "a=inf", "a=1,a=2", "a=0,7", "job:", "=1"] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
        let named = Preferences::read(&RuleFiles::built_in()).unwrap();
        assert!(named.0.keys().eq(["communication", "compute", "cool", "data"]));
    }

    #[test]
    fn a_jobs_past_says_what_it_is_bound_by() {
        let job = |state, cpu_seconds, io_mb| FinishedJob {
            id: 1.into(),
            name: "blast".into(),
            user: "u".into(),
            account: "a".into(),
            state,
            nodes: vec!["n1".parse().unwrap()],
            cpus: 4,
            memory_mb: 0,
            start: Timestamp::from_second(0).ok(),
            end: Timestamp::from_second(100).ok(),
            cpu_seconds,
            peak_memory_mb: Some(5.0),
            io_mb,
        };
        let runs = [
            job(JobState::Completed, Some(100.0), Some(15e3)),
            job(JobState::Failed, Some(4e2), None),
        ];
        assert_eq!(Weights::of_jobs(&runs).unwrap().to_string(), "flops=0.25,io=0.75");
        assert_eq!(Weights::of_jobs(&[job(JobState::Completed, None, None)]), None);
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_refused_or_sums_to_one(text in "[ab=,.0-9e é-]{0,16}") {
            if let Ok(Preference::Given(weights)) = text.parse() {
                let sum: f64 = weights.iter().map(|(_, weight)| weight).sum();
                proptest::prop_assert!((sum - 1.0).abs() < 1e-9);
            }
        }
    }
}
