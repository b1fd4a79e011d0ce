//! The limits over a job, from the controller. Only it knows how much of each is used.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::{CapOwner, JobLimits, JobRecord, JobWait, SlurmCap};
use crate::slurm::fields::{given, setting};
use crate::slurm::{SlurmClient, SlurmError};

/// No tree of accounts is this deep, and an answer that goes round in a circle must end.
const DEEPEST: usize = 32;

impl SlurmClient {
    async fn show(&self, what: &[&str]) -> Result<String, SlurmError> {
        self.ask_one(&[&["scontrol", "--all", "--oneliner", "show"], what].concat()).await
    }

    pub(in crate::slurm) async fn job_limits(
        &self,
        job: &JobRecord,
    ) -> Result<JobLimits, SlurmError> {
        let Some(wait) = &job.wait else { return Ok(JobLimits::default()) };
        let partitions = by_name(&self.show(&["partitions"]).await?, "PartitionName");
        let mut limits = JobLimits { partitions, ..JobLimits::default() };
        if wait.licences.is_some() {
            limits.licences = by_name(&self.show(&["licenses"]).await?, "LicenseName");
        }
        if !["Assoc", "QOS", "Max"].iter().any(|it| wait.reason.starts_with(it)) {
            return Ok(limits);
        }
        for name in &qos_over(job, wait, &limits) {
            let printed = self.show(&["assoc_mgr", "flags=qos", &format!("qos={name}")]).await?;
            limits.caps.extend(of_qos(&printed, name, job, wait));
        }
        // One account at a time, because a large site's whole tree is too much for one answer.
        let mut account = job.account.clone();
        for _ in 0..DEEPEST {
            let printed =
                self.show(&["assoc_mgr", "flags=assoc", &format!("accounts={account}")]).await?;
            if account == job.account {
                limits.caps.extend(of_user(&printed, job));
            }
            let Some(line) = association(&printed, &account, "", "") else { break };
            // The other limits of an account are only defaults, which its users' lines repeat.
            let shared = line.split(' ').filter(|word| word.starts_with("Grp"));
            limits.caps.extend(shared.flat_map(|it| caps(it, CapOwner::Account(account.clone()))));
            match setting(line, "ParentAccount").map(without_number).and_then(given) {
                Some(parent) => account = parent.to_owned(),
                None => break,
            }
        }
        Ok(limits)
    }
}

fn qos_over(job: &JobRecord, wait: &JobWait, limits: &JobLimits) -> IndexSet<String> {
    let of_partitions =
        job.partitions.iter().filter_map(|it| limits.partitions.get(it)?.get("QoS"));
    of_partitions.chain(&wait.qos).filter(|it| given(it).is_some()).cloned().collect()
}

fn by_name(printed: &str, key: &str) -> BTreeMap<String, BTreeMap<String, String>> {
    let entry = |line: &str| {
        let settings = line.split(' ').filter_map(|word| word.split_once('='));
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned()));
        Some((setting(line, key)?.to_owned(), settings.collect()))
    };
    printed.lines().filter_map(entry).collect()
}

/// `biology(3)` is `biology`.
fn without_number(name: &str) -> &str {
    name.split('(').next().unwrap_or(name)
}

fn association<'a>(
    printed: &'a str,
    account: &str,
    user: &str,
    partition: &str,
) -> Option<&'a str> {
    printed.lines().find(|line| {
        let is = |name, wanted: &str| {
            setting(line, name).is_some_and(|it| without_number(it).eq_ignore_ascii_case(wanted))
        };
        is("Account", account) && is("UserName", user) && is("Partition", partition)
    })
}

/// A user's association for the job's partition comes before the general one.
fn of_user(printed: &str, job: &JobRecord) -> Vec<SlurmCap> {
    let mut partitions = job.partitions.iter().map(String::as_str).chain([""]);
    let line = partitions.find_map(|it| association(printed, &job.account, &job.user, it));
    line.unwrap_or_default().split(' ').flat_map(|word| caps(word, CapOwner::User)).collect()
}

/// After a QOS's own limits come each account's and each user's: `bio={MaxJobsPA=N(1) ...}`. A user
/// is `1001`, or `ann(1001)`.
pub(super) fn of_qos(printed: &str, name: &str, job: &JobRecord, wait: &JobWait) -> Vec<SlurmCap> {
    let line = printed.lines().find(|it| setting(it, "QOS").map(without_number) == Some(name));
    let (mut found, mut inside) = (Vec::new(), None);
    for mut word in line.unwrap_or_default().split(' ') {
        if let Some((holder, first)) = word.split_once("={") {
            (inside, word) = (Some(without_number(holder)), first);
        }
        let is_the_jobs = |cap: &SlurmCap| match inside {
            None => true,
            Some(holder) if cap.setting.ends_with("PA") => holder == job.account,
            Some(holder) => holder == wait.uid || holder == job.user,
        };
        let owner = CapOwner::Qos(name.to_owned());
        found.extend(caps(word.trim_end_matches('}'), owner).filter(is_the_jobs));
    }
    found
}

/// `GrpJobs=5(2)`, `MaxWallPJ=60` or `GrpTRES=cpu=24(8),mem=N(400)`, where N is no limit.
fn caps(word: &str, owner: CapOwner) -> impl Iterator<Item = SlurmCap> {
    let is_limit = ["Grp", "Max", "MinTRES"].iter().any(|it| word.starts_with(it));
    let (setting, list) = word.split_once('=').filter(|_| is_limit).unwrap_or_default();
    list.split(',').filter_map(move |item| {
        let (resource, figures) = item.split_once('=').unwrap_or(("", item));
        let (limit, used) = figures.split_once('(').unwrap_or((figures, ""));
        Some(SlurmCap {
            owner: owner.clone(),
            setting: setting.to_owned(),
            resource: resource.to_owned(),
            limit: limit.parse().ok()?,
            used: used.trim_end_matches(')').parse().ok(),
        })
    })
}
