//! The values in Slurm's output.

use jiff::Timestamp;
use rand::distr::{Alphanumeric, SampleString};

use super::SlurmError;
use crate::model::queue::JobState;
use crate::model::queue::amount::{MB, slurm_time};
use crate::model::{NodeName, nodeset};

/// Ends each field. Users choose their jobs' names, so it is new and unguessable each time.
pub struct Mark(pub String);

impl Mark {
    pub fn new() -> Self {
        Self(format!("~{}", Alphanumeric.sample_string(&mut rand::rng(), 6)))
    }

    /// The argument of `--Format`. Without a width, no field is cut short.
    pub fn format(&self, fields: &[&str]) -> String {
        let fields = fields.iter().map(|field| format!("{field}:{}", self.0));
        format!("--Format={}", fields.collect::<Vec<_>>().join(","))
    }

    /// Reads records of N fields, any of which may hold newlines.
    pub fn records<'a, T, const N: usize>(
        &self,
        program: &str,
        text: &'a str,
        read: impl Fn([&'a str; N]) -> Option<T>,
    ) -> Result<Vec<T>, SlurmError> {
        let mut fields: Vec<_> = text.split(&self.0).collect();
        let rest = fields.pop().unwrap_or_default();
        let (records, odd) = fields.as_chunks::<N>();
        if !rest.trim().is_empty() || !odd.is_empty() {
            return Err(garbled(program, &[odd, &[rest]].concat()));
        }
        let record = |fields: &[&'a str; N]| {
            let mut fields = *fields;
            fields[0] = fields[0].trim();
            read(fields).ok_or_else(|| garbled(program, &fields))
        };
        records.iter().map(record).collect()
    }
}

pub fn garbled(program: &str, fields: &[&str]) -> SlurmError {
    let shown: String = fields.join("|").chars().take(200).collect();
    SlurmError::Failed(format!("cannot read what {program} printed: {shown:?}"))
}

/// Slurm has many words for nothing.
pub fn given(field: &str) -> Option<&str> {
    Some(field).filter(|field| !["", "(null)", "N/A", "n/a", "None", "none"].contains(field))
}

pub fn list(field: &str) -> impl Iterator<Item = &str> {
    given(field).into_iter().flat_map(|field| field.split(','))
}

pub fn nodes(field: &str) -> Option<Vec<NodeName>> {
    match given(field).filter(|field| *field != "None assigned") {
        None => Some(Vec::new()),
        Some(set) => set.parse().map(|name| vec![name]).or_else(|_| nodeset::expand(set)).ok(),
    }
}

/// Under SLURM_TIME_FORMAT=%s.
pub fn time(field: &str) -> Option<Timestamp> {
    Timestamp::from_second(field.parse().ok()?).ok()
}

pub fn minutes(field: &str) -> Option<u32> {
    Some((slurm_time(field)? / 60.0).ceil() as u32)
}

/// A number, whose K, M, G, T and P are powers of 1024.
pub fn amount(field: &str) -> Option<f64> {
    let power = "KMGTP".chars().position(|unit| field.ends_with(unit));
    let number: f64 = field[..field.len() - usize::from(power.is_some())].parse().ok()?;
    Some(number * 1024f64.powi(power.map_or(0, |power| power as i32 + 1)))
}

/// An allocation or limit of memory, which without a unit is in MB already.
pub fn megabytes(field: &str) -> Option<u64> {
    field.parse().ok().or_else(|| Some((amount(field)? / MB).round() as u64))
}

/// One resource of a list such as `cpu=4,mem=2G,gres/gpu=1`.
pub fn resource<'a>(field: &'a str, name: &str) -> Option<&'a str> {
    list(field).find_map(|item| item.strip_prefix(name)?.strip_prefix('='))
}

/// The GPUs in `gpu:a100:4(S:0,1),mps:100`, `gres:gpu:2` or `gres/gpu`.
pub fn gpus(field: &str) -> u32 {
    let outside_brackets: String = field.split(['(', ')']).step_by(2).collect();
    let count = |item: &str| {
        let mut parts = item.split([':', '/', '=']).skip_while(|part| *part == "gres");
        (parts.next()? == "gpu").then(|| parts.last().and_then(|n| n.parse().ok()).unwrap_or(1))
    };
    outside_brackets.split(',').filter_map(count).fold(0, u32::saturating_add)
}

/// A state that Kilter does not know counts as running, which keeps hands off the job's nodes.
pub fn job_state(field: &str) -> JobState {
    match field.split(' ').next().unwrap_or_default() {
        "PENDING" | "REQUEUED" | "REQUEUE_HOLD" | "REQUEUE_FED" | "RESV_DEL_HOLD"
        | "SPECIAL_EXIT" => JobState::Pending,
        "COMPLETED" => JobState::Completed,
        "FAILED" | "TIMEOUT" | "OUT_OF_MEMORY" | "DEADLINE" | "PREEMPTED" => JobState::Failed,
        "CANCELLED" | "REVOKED" => JobState::Cancelled,
        "NODE_FAIL" | "BOOT_FAIL" => JobState::NodeFailed,
        _ => JobState::Running,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_are_counted_in_every_spelling() {
        for (field, count) in [
            ("(null)", 0),
            ("gpu:0", 0),
            ("gpu:(null):3(IDX:0,2-3),mps:100", 3),
            ("gpu:a100:4(S:0,1),gpu:t4:2(S:1)", 6),
            ("gres:gpu:2", 2),
            ("gres/gpu:a100", 1),
            ("gres/gpumem:10", 0),
        ] {
            assert_eq!(gpus(field), count, "{field}");
        }
    }

    #[test]
    fn durations_and_sizes_are_read_in_slurms_units() {
        assert_eq!(slurm_time("01:02.500"), Some(62.5));
        assert_eq!(["1-02:00:00", "10:00", "UNLIMITED"].map(minutes), [Some(1560), Some(10), None]);
        assert_eq!(["1.50G", "700", "2T"].map(megabytes), [Some(1536), Some(700), Some(2 << 20)]);
    }

    #[test]
    fn output_that_is_cut_short_is_refused() {
        let read = |text| Mark("~".into()).records("squeue", text, |[id, name]| Some((id, name)));
        assert_eq!(read("1~a|b\nc~\n2~~\n").unwrap(), [("1", "a|b\nc"), ("2", "")]);
        assert!(read("1~a~\n2~").is_err() && read("1~a~\n2").is_err());
    }
}
