//! One job's parts, from squeue and from sacct.

use indexmap::IndexMap;

use super::{JobRecord, JobRecords, JobWait};
use crate::slurm::fields::{self, FieldEnd, Sets, given};
use crate::slurm::state::{JobId, JobState};
use crate::slurm::{SlurmClient, SlurmError};

const QUEUED: [&str; 21] = [
    "JobArrayID",
    "UserName",
    "Account",
    "State",
    "Partition",
    "NodeList",
    "SubmitTime",
    "StartTime",
    "EndTime",
    "TimeLimit",
    "Name",
    "Reason",
    "tres-alloc",
    "ReqNodes",
    "QOS",
    "UserId",
    "Dependency",
    "Reservation",
    "Licenses",
    "Feature",
    "EligibleTime",
];
/// The same as the first of `QUEUED`.
const ACCOUNTED: &str =
    "--format=JobID,User,Account,State,Partition,NodeList,Submit,Start,End,Timelimit,JobName";

impl SlurmClient {
    pub(in crate::slurm) async fn job_records(&self, id: &JobId) -> Result<JobRecords, SlurmError> {
        let (mark, chosen) = (FieldEnd::new(), format!("--jobs={id}"));
        let format = mark.format(&QUEUED);
        let squeue =
            ["squeue", "--noheader", "--all", "--noconvert", "--states=all", &chosen, &format];
        let queued = match self.ask_one(&squeue).await {
            Err(error) if error.to_string().contains("Invalid job id") => Vec::new(),
            printed => read(&mark, "squeue", &printed?, queued)?,
        };
        // A plain job that is still going has no other part to find.
        if matches!(&queued[..], [only] if is_going(only) && only.id == **id) {
            return Ok(JobRecords { parts: queued, unaccounted: None });
        }
        let delimiter = format!("--delimiter={}", mark.0);
        let sacct = [
            "sacct",
            "--allusers",
            "-X",
            "--noheader",
            "--parsable",
            ACCOUNTED,
            &delimiter,
            &chosen,
        ];
        let past = self.ask_one(&sacct).await.and_then(|it| read(&mark, "sacct", &it, record));
        let unaccounted = past.as_ref().err().map(SlurmError::to_string);
        Ok(JobRecords { parts: merge(id, queued, past.unwrap_or_default()), unaccounted })
    }
}

/// While a job is cleaned up, squeue lists only the nodes that are not done yet.
fn is_going(job: &JobRecord) -> bool {
    !job.state.has_ended() && job.status != "completing"
}

fn merge(id: &JobId, queued: Vec<JobRecord>, past: Vec<JobRecord>) -> Vec<JobRecord> {
    let mut parts: IndexMap<_, _> = queued.into_iter().map(|it| (it.id.clone(), it)).collect();
    for job in past.into_iter().filter(|it| it.state.has_ended()) {
        if !parts.get(&job.id).is_some_and(is_going) {
            parts.insert(job.id.clone(), job);
        }
    }
    // squeue answers for one part of a heterogeneous job with all of them.
    parts.retain(|part, _| !id.contains('+') || **part == **id);
    parts.sort_by_cached_key(|part, _| (part.contains('['), part.len(), part.clone()));
    parts.into_values().collect()
}

/// A part that is left out could be the very one that is asked about, so none may be unread.
fn read<'a, const N: usize>(
    mark: &FieldEnd,
    program: &'static str,
    printed: &'a str,
    row: fn([&'a str; N], &mut Sets<'a>) -> Option<JobRecord>,
) -> Result<Vec<JobRecord>, SlurmError> {
    let (mut sets, mut unread) = (Sets::default(), Vec::new());
    let parts = mark.records(program, printed, &mut unread, |fields| row(fields, &mut sets))?;
    // A wrapper's greeting has no fields.
    match unread.iter().find(|it| it.line.contains('|')) {
        Some(first) => Err(fields::garbled(program, &[&first.line])),
        None => Ok(parts),
    }
}

fn record<'a>(row: [&'a str; 11], sets: &mut Sets<'a>) -> Option<JobRecord> {
    let [id, user, account, state, partitions, nodes, submitted, start, end, limit, name] = row;
    Some(JobRecord {
        id: id.to_owned(),
        name: name.to_owned(),
        user: user.to_owned(),
        account: given(account).unwrap_or_default().to_owned(),
        state: fields::job_state(state),
        status: state.split(' ').next()?.to_lowercase(),
        partitions: fields::list(partitions).map(str::to_owned).collect(),
        nodes: sets.copy(nodes)?,
        submitted: fields::time(submitted),
        start: fields::time(start),
        end: fields::time(end),
        limit_minutes: fields::minutes(limit),
        wait: None,
    })
}

fn queued<'a>(row: [&'a str; 21], sets: &mut Sets<'a>) -> Option<JobRecord> {
    let job = record(*row.first_chunk()?, sets)?;
    let [.., reason, tres, pins, qos, uid, dependency, reservation, licences, feature, eligible] =
        row;
    let text = |field| given(field).map(str::to_owned);
    let asked = fields::resources(tres).map(|(name, amount)| (name.to_owned(), amount));
    let wait = JobWait {
        reason: text(reason).unwrap_or_default(),
        asked: asked.collect(),
        pins: sets.copy(pins)?,
        qos: text(qos),
        uid: uid.to_owned(),
        dependency: text(dependency),
        reservation: text(reservation),
        licences: text(licences),
        constraint: text(feature),
        eligible: fields::time(eligible),
    };
    Some(JobRecord { wait: (job.state == JobState::Pending).then_some(wait), ..job })
}
