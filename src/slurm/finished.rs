//! Jobs that have ended, and what they used, from sacct.

use super::SlurmError;
use super::fields::{self, FieldEnd, Sets};
use crate::slurm::state::amount::{MB, slurm_time};
use crate::slurm::state::{FinishedFilter, FinishedJob, UnreadLine};

const FIELDS: &str = "JobID,User,Account,State,NodeList,AllocCPUS,AllocTRES,Start,End,TotalCPU,\
                      TRESUsageInTot,TRESUsageOutTot,JobName";

pub fn commands(mark: &FieldEnd, which: &FinishedFilter) -> Vec<Vec<String>> {
    let command = |chosen: Vec<String>| {
        let (format, delimiter) = (format!("--format={FIELDS}"), format!("--delimiter={}", mark.0));
        let words = ["sacct", "--allusers", "--noheader", "--parsable", "--noconvert"];
        words.map(str::to_owned).into_iter().chain([format, delimiter]).chain(chosen).collect()
    };
    match which {
        FinishedFilter::Named { name, days } => {
            let mut chosen = vec![format!("--starttime=now-{days}days"), "--endtime=now".into()];
            // sacct would read these as a list, or as quotes.
            chosen.extend((!name.contains([',', '"', '\''])).then(|| format!("--name={name}")));
            vec![command(chosen)]
        }
        FinishedFilter::Jobs(ids) => {
            let lists = ids.chunks(1_000).map(|ids| ids.iter().map(|id| &**id).collect::<Vec<_>>());
            lists.map(|ids| command(vec![format!("--jobs={}", ids.join(","))])).collect()
        }
    }
}

/// Each job's line is followed by its steps', which hold the use of memory and disk.
pub fn read(
    mark: &FieldEnd,
    printed: &str,
    which: &FinishedFilter,
    unread: &mut Vec<UnreadLine>,
) -> Result<Vec<FinishedJob>, SlurmError> {
    let (mut jobs, mut sets) = (Vec::<FinishedJob>::new(), Sets::default());
    mark.records("sacct", printed, unread, |row: [&str; 13]| {
        let [id, .., read, written, _] = row;
        match id.split_once('.') {
            None if id.contains('[') => {}
            None => jobs.push(job(row, &mut sets)?),
            Some((id, _)) => {
                let Some(job) = jobs.last_mut().filter(|job| *job.id == *id) else {
                    return Some(());
                };
                let used = |field, name| Some(fields::amount(fields::resource(field, name)?)? / MB);
                let memory = [job.peak_memory_mb, used(read, "mem")];
                job.peak_memory_mb = memory.into_iter().flatten().reduce(f64::max);
                let io = [job.io_mb, used(read, "fs/disk"), used(written, "fs/disk")];
                job.io_mb = io.into_iter().flatten().reduce(|sum, more| sum + more);
            }
        }
        Some(())
    })?;
    jobs.retain(|job| job.state.has_ended());
    if let FinishedFilter::Named { name, .. } = which {
        jobs.retain(|job| job.name == *name);
    }
    Ok(jobs)
}

fn job<'a>(row: [&'a str; 13], sets: &mut Sets<'a>) -> Option<FinishedJob> {
    let [id, user, account, state, nodes, cpus, tres, start, end, cpu_time, _, _, name] = row;
    Some(FinishedJob {
        id: id.parse().ok()?,
        name: name.to_owned(),
        user: user.to_owned(),
        account: account.to_owned(),
        state: fields::job_state(state),
        nodes: sets.copy(nodes)?,
        cpus: cpus.parse().ok()?,
        memory_mb: fields::resource(tres, "mem").and_then(fields::megabytes).unwrap_or(0),
        start: fields::time(start),
        end: fields::time(end),
        cpu_seconds: slurm_time(cpu_time).filter(|&seconds| seconds > 0.0),
        peak_memory_mb: None,
        io_mb: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINTED: &str = "\
        4~ann~bio~COMPLETED~n[1-2]~8~cpu=8,mem=800M~10~70~07:00.250~~~a|b\nc~\n\
        4.batch~~bio~COMPLETED~n1~4~cpu=4~10~70~00:00.250~fs/disk=1048576,mem=2M~fs/disk=0~batch~\n\
        4.0~~bio~COMPLETED~n[1-2]~8~cpu=8~10~70~07:00~fs/disk=2M,mem=512000K~fs/disk=3M~dd~\n\
        5~ann~bio~CANCELLED by 0~None assigned~1~~None~80~00:00:00~~~x~\n\
        6~ann~bio~RUNNING~n1~1~cpu=1~90~Unknown~00:00:00~~~x~\n";

    #[test]
    fn use_is_gathered_from_the_steps_and_is_otherwise_unknown() {
        let jobs = read(
            &FieldEnd("~".into()),
            PRINTED,
            &FinishedFilter::Jobs(Vec::new()),
            &mut Vec::new(),
        )
        .unwrap();
        let used: Vec<_> =
            jobs.iter().map(|j| (j.cpu_seconds, j.peak_memory_mb, j.io_mb)).collect();
        assert_eq!(used, [(Some(420.25), Some(500.0), Some(6.0)), (None, None, None)]);
    }

    proptest::proptest! {
        #[test]
        fn damage_never_panics(at in 0..PRINTED.len(), noise in "(?s).{0,8}") {
            let text = format!("{}{noise}{}", &PRINTED[..at], &PRINTED[at..]);
            let _ = read(&FieldEnd("~".into()), &text, &FinishedFilter::Jobs(Vec::new()), &mut Vec::new());
        }
    }
}
