//! Jobs that have ended, and what they used, from sacct.

use std::collections::BTreeSet;

use super::SlurmError;
use super::fields::{self, FieldEnd, Sets};
use crate::slurm::state::amount::{MB, slurm_time};
use crate::slurm::state::{ARRAY_LIMIT, FinishedFilter, FinishedJob, JobId, UnreadLine};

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
        FinishedFilter::OfUser { user, names, days } => {
            let names =
                Vec::from_iter(names.iter().filter(|it| !it.contains([',', '"', '\''])).cloned());
            let chosen = |names: &[String]| {
                let (since, names) = (format!("--starttime=now-{days}days"), names.join(","));
                let whose = [format!("--user={user}"), format!("--name={names}")];
                let mut words = command([[since, "--endtime=now".into()], whose].concat());
                words.retain(|word| word != "--allusers");
                words.into_iter().chain(["--allocations".to_owned()]).collect()
            };
            names.chunks(100).map(chosen).collect()
        }
        FinishedFilter::Jobs(ids) => {
            // Tasks that never started have one record between them, under their array's id.
            let ids = BTreeSet::from_iter(ids.iter().filter_map(|id| id.split('_').next()));
            let ids = Vec::from_iter(ids);
            ids.chunks(1_000)
                .map(|ids| command(vec![format!("--jobs={}", ids.join(","))]))
                .collect()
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
    let mut unstarted = Vec::new();
    mark.records("sacct", printed, unread, |row: [&str; 13]| {
        let [id, .., read, written, _] = row;
        match id.split_once('.') {
            None if id.contains('[') => {
                let tasks = JobId::each(id).into_iter().flatten().take(ARRAY_LIMIT);
                let tasks = tasks.filter(|_| matches!(which, FinishedFilter::Jobs(_)));
                unstarted.extend(tasks.filter_map(|id| job(id, row, &mut sets)));
            }
            None => jobs.push(job(id.parse().ok()?, row, &mut sets)?),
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
    // That record may still name tasks that have since had their own.
    let own = BTreeSet::from_iter(jobs.iter().map(|job| job.id.clone()));
    jobs.extend(unstarted.into_iter().filter(|job| !own.contains(&job.id)));
    jobs.retain(|job| job.state.has_ended());
    if let FinishedFilter::Named { name, .. } = which {
        jobs.retain(|job| job.name == *name);
    }
    Ok(jobs)
}

fn job<'a>(id: JobId, row: [&'a str; 13], sets: &mut Sets<'a>) -> Option<FinishedJob> {
    let [_, user, account, state, nodes, cpus, tres, start, end, cpu_time, _, _, name] = row;
    Some(FinishedJob {
        id,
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
