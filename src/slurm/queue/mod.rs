//! Nodes, jobs and reservations, from sinfo, squeue and scontrol.
//!
//! Their `--json` changes shape from one release to the next, so the fields are asked for by name.

mod jobs;
mod nodes;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

use super::SlurmError;
use super::fields::{self, FieldEnd, Sets, setting};
use crate::slurm::state::{Queue, Reservation, UnreadLine};
pub use jobs::EXCLUSIVE;
pub use nodes::{DOUBTFUL_WEIGHT, read_weights};

pub const TOPOLOGY: [&str; 3] = ["scontrol", "show", "topology"];

/// `has_exclusive` is false for an squeue that refuses that field.
pub fn commands(mark: &FieldEnd, has_exclusive: bool) -> [Vec<String>; 5] {
    // Without the field, the mark alone stands for an empty one.
    let jobs = match has_exclusive {
        true => mark.format(&jobs::FIELDS),
        false => mark.format(&jobs::FIELDS).replace(&format!(",{}:", jobs::EXCLUSIVE), ""),
    };
    let (nodes, requests) = (mark.format(&nodes::FIELDS), mark.format(&jobs::request_fields()));
    // Before 23.02, --Format has no name for the nodes that a job excludes.
    let excluded = format!("--format=%i{0}%x{0}", mark.0);
    [
        &["sinfo", "--noheader", "--all", "--Node", &nodes][..],
        &["squeue", "--noheader", "--all", "--noconvert", "--states=all", &jobs],
        &["squeue", "--noheader", "--all", "--noconvert", "--states=pending", &requests],
        &["squeue", "--noheader", "--all", "--states=pending", &excluded],
        &["scontrol", "--oneliner", "show", "reservations"],
    ]
    .map(|words| words.iter().map(|&word| word.to_owned()).collect())
}

/// `topology` is `None` if Slurm did not tell it.
pub fn read(
    mark: &FieldEnd,
    printed: &[String; 5],
    topology: Option<&str>,
    time: Timestamp,
) -> Result<Queue, SlurmError> {
    let [nodes, jobs, requests, excluded, reservations] = printed.each_ref().map(String::as_str);
    let (mut queue, mut sets) = (Queue { time, ..Queue::default() }, Sets::default());
    nodes::read(mark, nodes, &mut queue)?;
    for line in reservations.lines().filter(|line| line.starts_with("ReservationName=")) {
        match reservation(line, &mut sets) {
            Some(reservation) => queue.reservations.push(reservation),
            None => queue.unread.push(UnreadLine { program: "scontrol", line: line.to_owned() }),
        }
    }
    let may_span = topology.is_some_and(|it| nodes::read_topology(it, &mut sets, &mut queue));
    jobs::read(mark, [jobs, requests, excluded], may_span, &mut sets, &mut queue)?;
    Ok(queue)
}

fn reservation<'a>(line: &'a str, sets: &mut Sets<'a>) -> Option<Reservation> {
    let (name, _) = line.strip_prefix("ReservationName=")?.split_once(" StartTime=")?;
    let names = |name| Some(fields::list(setting(line, name)?).map(str::to_owned).collect());
    Some(Reservation {
        name: name.to_owned(),
        nodes: sets.copy(setting(line, "Nodes")?)?.into_iter().collect(),
        users: names("Users")?,
        accounts: names("Accounts")?,
        start: fields::time(setting(line, "StartTime")?)?,
        end: fields::time(setting(line, "EndTime")?)?,
    })
}
