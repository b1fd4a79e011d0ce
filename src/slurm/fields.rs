//! The values in Slurm's output.

use std::sync::Arc;

use jiff::Timestamp;
use rand::distr::{Alphanumeric, SampleString};
use rustc_hash::FxHashMap;

use super::SlurmError;
use crate::model::{NodeName, nodeset};
pub use crate::slurm::state::amount::{amount, megabytes, minutes};
use crate::slurm::state::{JobState, UnreadLine};

/// Ends each field. Users choose their jobs' names, so it is new and unguessable each time.
pub struct FieldEnd(pub String);

impl FieldEnd {
    pub fn new() -> Self {
        Self(format!("~{}", Alphanumeric.sample_string(&mut rand::rng(), 6)))
    }

    /// The argument of `--Format`. Without a width, no field is cut short.
    pub fn format(&self, fields: &[&str]) -> String {
        let fields = fields.iter().map(|field| format!("{field}:{}", self.0));
        format!("--Format={}", fields.collect::<Vec<_>>().join(","))
    }

    /// Reads records of N fields, any but the first of which may hold newlines. What `read` refuses
    /// goes to `unread`, as do lines of another shape.
    pub fn records<'a, T, const N: usize>(
        &self,
        program: &'static str,
        text: &'a str,
        unread: &mut Vec<UnreadLine>,
        mut read: impl FnMut([&'a str; N]) -> Option<T>,
    ) -> Result<Vec<T>, SlurmError> {
        // Nobody can say how much is missing.
        if !text.is_empty() && !text.ends_with('\n') {
            return Err(garbled(program, &[text.rsplit('\n').next().unwrap_or(text)]));
        }
        let mut pass_over = |fields: &[&str]| {
            let line = fields.join("|").trim().to_owned();
            unread.extend((!line.is_empty()).then_some(UnreadLine { program, line }));
        };
        let (mut pieces, mut records) = (Vec::from_iter(text.split(&self.0)), Vec::new());
        let mut at = 0;
        while at + 1 < pieces.len() {
            let (before, first) = pieces[at].rsplit_once('\n').unwrap_or(("", pieces[at]));
            pass_over(&[before]);
            pieces[at] = first.trim();
            let is_whole = pieces.get(at + N).is_some_and(|next| next.starts_with('\n'));
            let fields = pieces[at..].first_chunk::<N>().filter(|_| is_whole);
            let length = match fields {
                Some(_) => N,
                None => 1 + pieces[at + 1..].iter().take_while(|it| !it.contains('\n')).count(),
            };
            match fields.and_then(|fields| read(*fields)) {
                Some(record) => records.push(record),
                None => pass_over(&[&pieces[at..at + length], &[""]].concat()),
            }
            at += length;
        }
        pass_over(&pieces[at..]);
        Ok(records)
    }
}

/// Expands each node set of an answer once. A short line can name many nodes, so all the names
/// together are bounded, and past that a set counts as unreadable.
#[derive(Default)]
pub struct Sets<'a> {
    known: FxHashMap<&'a str, Arc<[NodeName]>>,
    bytes: usize,
}

impl<'a> Sets<'a> {
    /// Some two million names, or eight million mentions of them.
    const BYTES: usize = 128 << 20;

    pub fn nodes(&mut self, field: &'a str) -> Option<Arc<[NodeName]>> {
        let Some(set) = given(field).filter(|field| *field != "None assigned") else {
            return Some(Arc::default());
        };
        if !self.known.contains_key(set) && self.bytes < Self::BYTES {
            let names =
                set.parse().map(|name| vec![name]).or_else(|_| nodeset::expand(set)).ok()?;
            self.bytes += names.iter().map(|name| 56 + name.len()).sum::<usize>();
            self.known.insert(set, names.into());
        }
        self.known.get(set).cloned()
    }

    /// As `nodes`, for whoever keeps a list of their own.
    pub fn copy(&mut self, field: &'a str) -> Option<Vec<NodeName>> {
        let names = self.nodes(field).filter(|it| it.is_empty() || self.bytes < Self::BYTES)?;
        self.bytes += size_of_val(&*names);
        Some(names.to_vec())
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

/// The first `name=value` on one of scontrol's lines.
pub fn setting<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

/// Under SLURM_TIME_FORMAT=%s.
pub fn time(field: &str) -> Option<Timestamp> {
    Timestamp::from_second(field.parse().ok()?).ok()
}

/// One resource of a list such as `cpu=4,mem=2G,gres/gpu=1`.
pub fn resource<'a>(field: &'a str, name: &str) -> Option<&'a str> {
    list(field).find_map(|item| item.strip_prefix(name)?.strip_prefix('='))
}

/// Each resource of such a list, with sizes in MB.
pub fn resources(field: &str) -> impl Iterator<Item = (&str, f64)> {
    list(field).filter_map(|item| {
        let (name, it) = item.split_once('=')?;
        let is_size = name == "mem" || name.starts_with("bb/");
        Some((name, if is_size { megabytes(it)? as f64 } else { amount(it)? }))
    })
}

/// One generic resource: `gpu:a100:4(S:0,1)`, `gres:gpu:2`, `gres/gpu=2` or `gres/gpu`.
pub struct Gres<'a> {
    pub name: &'a str,
    model: Option<&'a str>,
    pub count: u32,
    /// What stands in its brackets.
    pub detail: &'a str,
}

impl Gres<'_> {
    /// `gpu`, or `gpu:a100`.
    pub fn kind(&self) -> String {
        self.model.map_or_else(|| self.name.to_owned(), |model| format!("{}:{model}", self.name))
    }
}

pub fn gres(field: &str) -> impl Iterator<Item = Gres<'_>> {
    let mut inside = false;
    let items = given(field).unwrap_or_default().split(move |c| {
        inside = c == '(' || inside && c != ')';
        c == ',' && !inside
    });
    items.filter_map(|item| {
        let bracket = item.strip_suffix(')').and_then(|item| item.rsplit_once('('));
        let (item, detail) = bracket.unwrap_or((item, ""));
        let mut parts: Vec<_> =
            item.split([':', '/', '=']).skip_while(|it| *it == "gres").collect();
        let count = parts.get(1..)?.last().and_then(|last| amount(last));
        parts.truncate(parts.len() - usize::from(count.is_some()));
        let model = parts.get(1).and_then(|model| given(model)).filter(|it| *it != "no_consume");
        let count = count.map_or(1, |count| count as u32);
        Some(Gres { name: given(parts[0])?, model, count, detail })
    })
}

pub fn gpus(field: &str) -> u32 {
    gres(field).filter(|it| it.name == "gpu").map(|it| it.count).fold(0, u32::saturating_add)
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
        assert_eq!(crate::slurm::state::amount::slurm_time("01:02.500"), Some(62.5));
        assert_eq!(["1-02:00:00", "10:00", "UNLIMITED"].map(minutes), [Some(1560), Some(10), None]);
        assert_eq!(["1.50G", "700", "2T"].map(megabytes), [Some(1536), Some(700), Some(2 << 20)]);
    }

    #[test]
    fn the_names_of_one_answer_are_bounded() {
        let mut sets = Sets::default();
        let copies = (0..20_000).take_while(|_| sets.copy("n[1-1000]").is_some()).count();
        assert!((8_000..9_000).contains(&copies) && sets.nodes("m[1-2]").is_none());
    }

    #[test]
    fn output_that_is_cut_short_is_refused() {
        let read = |text| {
            FieldEnd("~".into())
                .records("squeue", text, &mut Vec::new(), |[id, name]| Some((id, name)))
        };
        assert_eq!(read("1~a|b\nc~\n2~~\n").unwrap(), [("1", "a|b\nc"), ("2", "")]);
        assert!(read("1~a~\n2~").is_err() && read("1~a~\n2").is_err());
    }
}
