//! The job that this process is part of, through Slurm's commands and as its own user.

use std::process::Command;

use super::SlurmError;
use super::fields::{self, FieldEnd, Sets, given, setting};
use super::state::JobId;
use crate::model::NodeName;

/// A running job, as it sees itself. All of this blocks on Slurm.
pub struct OwnJob {
    /// As the queue lists it.
    pub id: JobId,
    pub restarts: u32,
    pub comment: String,
}

/// What a command printed, and whether it succeeded.
fn run(program: &str, arguments: &[&str]) -> Result<Result<String, String>, SlurmError> {
    let mut command = Command::new(program);
    // The user's own filters and formats would hide the job.
    let is_filter = |name: &str| name.starts_with("SQUEUE_") || name.starts_with("SCONTROL_");
    for (name, _) in std::env::vars_os().filter(|it| it.0.to_str().is_some_and(is_filter)) {
        command.env_remove(name);
    }
    let output =
        command.args(arguments).env("SLURM_BITSTR_LEN", "0").output().map_err(|error| {
            SlurmError::Failed(format!("cannot run {program}: {error}; put it on the job's PATH"))
        })?;
    let [out, err] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    Ok(match output.status.success() {
        true => Ok(out.into_owned()),
        false => Err(format!("{program}: {}", format!("{err}{out}").trim())),
    })
}

impl OwnJob {
    /// `None` outside a job.
    pub fn find() -> Result<Option<Self>, SlurmError> {
        let Ok(number) = std::env::var("SLURM_JOB_ID") else { return Ok(None) };
        let mark = FieldEnd::new();
        let format = mark.format(&["JobID", "JobArrayID", "RestartCnt", "Comment"]);
        let printed = run("squeue", &["--noheader", &format!("--jobs={number}"), &format])?;
        let printed = printed.map_err(SlurmError::Failed)?;
        // An array or a heterogeneous job lists its other parts too.
        let own = |[raw, id, restarts, comment]: [&str; 4]| {
            let comment = given(comment).unwrap_or_default().to_owned();
            let job = Self { id: id.parse().ok()?, restarts: restarts.parse().ok()?, comment };
            (raw == number).then_some(job)
        };
        let found = mark.records("squeue", &printed, &mut Vec::new(), own)?.pop();
        found.map(Some).ok_or_else(|| SlurmError::Failed(format!("job {number} is not running")))
    }

    pub fn set_comment(&self, comment: &str) -> Result<(), SlurmError> {
        let (job, comment) = (format!("JobId={}", self.id), format!("Comment={comment}"));
        run("scontrol", &["update", &job, &comment])?.map(drop).map_err(SlurmError::Failed)
    }

    /// The nodes of a reservation, if it exists and has begun.
    pub fn reserved(name: &str) -> Result<Vec<NodeName>, SlurmError> {
        let printed = match run("scontrol", &["--oneliner", "show", "reservation", name])? {
            Err(said) if said.contains("not found") => return Ok(Vec::new()),
            printed => printed.map_err(SlurmError::Failed)?,
        };
        match setting(&printed, "Nodes").filter(|_| setting(&printed, "State") == Some("ACTIVE")) {
            Some(nodes) => {
                Sets::default().copy(nodes).ok_or_else(|| fields::garbled("scontrol", &[&printed]))
            }
            None => Ok(Vec::new()),
        }
    }
}
