//! A real Slurm, through its own commands on this machine or another.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::OnceCell;

use super::fields::{self, FieldEnd};
use super::inquiry::{JobLimits, JobRecord, JobRecords};
use super::rules;
use super::{FOLDERS, Slurm, SlurmError, SlurmReply, SlurmSettings, accounts, finished, queue};
use crate::model::lock;
use crate::model::request::{Answer, Output, Source, Unreachable, Unread};
use crate::model::text::count;
use crate::org::Billing;
use crate::slurm::state::{
    Accounts, FinishedFilter, FinishedJob, Holder, JobId, JobRules, Order, Queue, UnreadLine, Word,
};
use crate::transport::{Invocation, Lane, Link, Permit, WriteError};

const DEADLINE: Duration = Duration::from_secs(120);

/// Runs a command without the login's own filters and formats, such as SQUEUE_USERS.
const PLAINLY: &str = "unset $(env | sed -nE 's/^((SINFO|SQUEUE|SACCT|SCANCEL|SCONTROL)_[A-Z_]*)=.*/\\1/p') \
                       SLURM_CLUSTERS SLURM_TOPO_LEN; SLURM_BITSTR_LEN=0 SLURM_TIME_FORMAT=%s TZ=UTC exec \"$@\"";

/// Runs Slurm's commands over a link, and reads what they print.
pub struct SlurmClient {
    link: Arc<dyn Link>,
    /// Where the commands run, for messages.
    place: String,
    settings: SlurmSettings,
    cluster: OnceCell<Word>,
    /// Until squeue refuses that field.
    has_exclusive: AtomicBool,
    /// About the latest answer on each subject.
    warnings: Mutex<BTreeMap<&'static str, String>>,
}

impl SlurmClient {
    pub fn new(link: Arc<dyn Link>, place: &str, settings: &SlurmSettings) -> Self {
        let (place, settings) = (place.to_owned(), settings.clone());
        let (has_exclusive, warnings) = (true.into(), Mutex::default());
        Self { link, place, settings, cluster: OnceCell::new(), has_exclusive, warnings }
    }

    /// Keeps a warning about the lines of an answer that could not be read, until the next one.
    fn note(&self, subject: &'static str, unread: &[UnreadLine]) {
        let mut warnings = lock(&self.warnings);
        let Some(UnreadLine { program, line }) = unread.first() else {
            return drop(warnings.remove(subject));
        };
        let (lines, line) = (count(unread.len(), "line"), format!("{line:.120}"));
        let text = format!(
            "Kilter cannot read {lines} of Slurm's {subject}, and leaves alone what is there; {program} printed {line:?}"
        );
        warnings.insert(subject, text);
    }

    /// `script`, with `before` and then the command as its arguments.
    fn through(&self, script: &str, before: &[&str], command: &[String]) -> Vec<String> {
        let script = format!("PATH=$PATH:{}\n{script}", FOLDERS.join(":"));
        let head = ["sh", "-c", &script, "sh"].into_iter().chain(before.iter().copied());
        let mut words: Vec<_> = head.map(str::to_owned).collect();
        let program = words.len();
        words.extend_from_slice(command);
        if let Some(folder) = &self.settings.bin {
            words[program] = folder.join(&words[program]).display().to_string();
        }
        words
    }

    fn unreachable(&self, why: &Unreachable) -> String {
        format!("cannot reach Slurm on {}: {why}; {}", self.place, why.advice)
    }

    fn stdout(&self, program: &str, output: Output) -> Result<String, SlurmError> {
        let said = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
        let is_unconfigured = said.contains("establish a configuration source");
        let said = said.lines().take(3).map(str::trim).collect::<Vec<_>>().join("; ");
        let place = &self.place;
        let lacks = || {
            let searched =
                self.settings.bin.as_deref().map_or("its PATH".into(), Path::to_string_lossy);
            format!(
                "{place} has no {program} in {searched}; under [slurm] in config.toml, name its folder \
                 with `bin`, or set `local = false` if this machine has no Slurm"
            )
        };
        match output.status {
            // scontrol exits 0 even when it could not fetch the topology.
            0 if !output.stderr.contains("slurm_load_topo") => Ok(output.stdout),
            // A site may do without accounting. A queue that cannot be read is not an empty one.
            127 if program.starts_with("sacct") => Err(SlurmError::Missing(lacks())),
            127 => Err(SlurmError::Failed(lacks())),
            _ if is_unconfigured => Err(SlurmError::Failed(format!(
                "{place} has Slurm's commands, but they find no configuration; set SLURM_CONF, or \
                 `local = false` under [slurm] in config.toml if this machine has no Slurm"
            ))),
            _ if said.contains("accounting storage is disabled") => Err(SlurmError::Missing(said)),
            // The controller may still act on a request whose answer came too late.
            _ if said.contains("timed out") => Err(SlurmError::Lost(format!("{program}: {said}"))),
            _ if said.contains("Invalid user id") || said.contains("permission denied") => {
                Err(SlurmError::Failed(format!(
                    "{said}; log in to {place} as one of Slurm's admins, or set `sudo = true` under [slurm]"
                )))
            }
            _ if said.starts_with(program) => Err(SlurmError::Failed(said)),
            _ => Err(SlurmError::Failed(format!("{program}: {said}"))),
        }
    }

    /// One after another, so that a controller that is silent is waited for only once.
    async fn ask<const N: usize>(
        &self,
        commands: [Vec<String>; N],
    ) -> Result<[String; N], SlurmError> {
        let mut printed = [const { String::new() }; N];
        for (command, text) in commands.iter().zip(&mut printed) {
            let words = self.through(PLAINLY, &[], command).into_iter().map(Into::into).collect();
            let answers = self.link.read(Lane::Slow, &[Source::Command(words)]).await;
            let mut answers = answers.map_err(|why| SlurmError::Failed(self.unreachable(&why)))?;
            let (program, place) = (&command[0], &self.place);
            *text = match answers.pop() {
                Some(Answer::Output(output)) => self.stdout(program, output)?,
                Some(Answer::Unread(why)) => {
                    let hint = match why {
                        Unread::TimedOut => {
                            "; if Slurm is only slow, raise `probe_seconds` under [timeouts]"
                        }
                        Unread::TooLarge => "; one answer from Slurm is at most 16 MB",
                        _ => "",
                    };
                    return Err(SlurmError::Failed(format!("{program} on {place}: {why}{hint}")));
                }
                _ => return Err(fields::garbled(program, &[])),
            };
        }
        Ok(printed)
    }

    pub(super) async fn ask_one(&self, words: &[&str]) -> Result<String, SlurmError> {
        let [printed] = self.ask([words.iter().map(|&word| word.to_owned()).collect()]).await?;
        Ok(printed)
    }

    async fn ask_queue(&self, mark: &FieldEnd) -> Result<[String; 5], SlurmError> {
        let has_exclusive = self.has_exclusive.load(Ordering::Relaxed);
        match self.ask(queue::commands(mark, has_exclusive)).await {
            Err(error) if has_exclusive && error.to_string().contains(queue::EXCLUSIVE) => {
                self.has_exclusive.store(false, Ordering::Relaxed);
                self.ask(queue::commands(mark, false)).await
            }
            printed => printed,
        }
    }

    /// For a field of sacctmgr's that older versions refuse. Those have nothing to print.
    async fn ask_if_known(&self, command: Vec<String>) -> Result<String, SlurmError> {
        match self.ask([command]).await {
            Err(error) if error.to_string().contains("Unknown field") => Ok(String::new()),
            printed => printed.map(|[printed]| printed),
        }
    }

    async fn cluster(&self) -> Result<&Word, SlurmError> {
        let ask = || async {
            let printed = self.ask_one(&rules::CONFIG).await?;
            let name = rules::configured(&printed, "ClusterName").and_then(|it| it.parse().ok());
            name.ok_or_else(|| fields::garbled("scontrol", &[&printed]))
        };
        self.cluster.get_or_try_init(ask).await
    }

    async fn tell(
        &self,
        permit: Permit,
        command: &[String],
        order: &Order,
    ) -> Result<String, SlurmError> {
        let (words, stdin) = match order {
            Order::Submit { job, .. } => {
                (self.through(include_str!("submit.sh"), &[&job.user], command), job.bound_script())
            }
            _ => (self.through(PLAINLY, &[], command), String::new()),
        };
        let run = Invocation {
            words,
            stdin: stdin.into(),
            as_root: self.settings.sudo,
            deadline: DEADLINE,
        };
        match self.link.run(permit, run).await {
            Ok(output) => self.stdout(&command[0], output),
            Err(WriteError::NotSent(why)) => Err(SlurmError::Failed(self.unreachable(&why))),
            Err(WriteError::Lost(why)) => Err(SlurmError::Lost(self.unreachable(&why))),
        }
    }

    /// Deleting an account from one cluster leaves its record, which goes once no cluster has it.
    async fn forget(&self, permit: Permit, account: &str, order: &Order) -> Result<(), SlurmError> {
        let used =
            ["sacctmgr", "-nP", "show", "assoc", &format!("Account={account}"), "format=Cluster"];
        if !self.ask_one(&used).await?.trim().is_empty() {
            return Ok(());
        }
        // Slurm 24.11 leaves the old lineage on some of what is below an account that has moved,
        // and would delete whatever has this account in its lineage. The bare record does no harm.
        let lineages = self.ask_if_known(accounts::show(&["assoc", "format=Lineage"])).await?;
        if !lineages.contains(&format!("/{account}/")) {
            let delete =
                ["sacctmgr", "-i", "delete", "account", "where", &format!("Name={account}")];
            self.tell(permit, &delete.map(str::to_owned), order).await?;
        }
        Ok(())
    }
}

impl Slurm for SlurmClient {
    fn warning(&self) -> Option<String> {
        lock(&self.warnings).values().cloned().reduce(|all, next| format!("{all}. {next}"))
    }

    fn address(&self) -> SlurmReply<'_, String> {
        Box::pin(async { Ok(format!("cluster {} on {}", self.cluster().await?, self.place)) })
    }

    fn queue(&self) -> SlurmReply<'_, Queue> {
        Box::pin(async {
            let mark = FieldEnd::new();
            let printed = self.ask_queue(&mark).await?;
            let topology = self.ask_one(&queue::TOPOLOGY).await.ok();
            let mut queue = queue::read(&mark, &printed, topology.as_deref(), Timestamp::now())?;
            self.note("queue", &queue.unread);
            if queue.nodes.iter().any(|node| node.weight >= queue::DOUBTFUL_WEIGHT) {
                let nodes = ["scontrol", "--all", "--oneliner", "show", "nodes"];
                queue::read_weights(&mut queue, &self.ask_one(&nodes).await?);
            }
            Ok(queue)
        })
    }

    fn accounts(&self) -> SlurmReply<'_, Accounts> {
        Box::pin(async {
            let cluster = self.cluster().await?;
            let printed = self.ask(accounts::commands(cluster)).await?;
            let comments = self.ask_if_known(accounts::comments(cluster)).await?;
            accounts::read(&printed, &comments)
        })
    }

    fn finished<'a>(&'a self, which: &'a FinishedFilter) -> SlurmReply<'a, Vec<FinishedJob>> {
        Box::pin(async move {
            let (mark, mut jobs, mut unread) = (FieldEnd::new(), Vec::new(), Vec::new());
            for command in finished::commands(&mark, which) {
                let [printed] = self.ask([command]).await?;
                jobs.extend(finished::read(&mark, &printed, which, &mut unread)?);
            }
            self.note("past jobs", &unread);
            Ok(jobs)
        })
    }

    fn job<'a>(&'a self, id: &'a JobId) -> SlurmReply<'a, JobRecords> {
        Box::pin(self.job_records(id))
    }

    fn limits<'a>(&'a self, job: &'a JobRecord) -> SlurmReply<'a, JobLimits> {
        Box::pin(self.job_limits(job))
    }

    fn job_rules(&self) -> SlurmReply<'_, JobRules> {
        Box::pin(async {
            let config = self.ask_one(&rules::CONFIG).await?;
            Ok(rules::read(&config, &self.ask_one(&rules::PARTITIONS).await?))
        })
    }

    fn billing(&self) -> SlurmReply<'_, Billing> {
        Box::pin(self.read_billing())
    }

    fn order<'a>(&'a self, permit: Permit, order: &'a Order) -> SlurmReply<'a, Option<JobId>> {
        Box::pin(async move {
            let mut printed = String::new();
            for command in order.commands(self.cluster().await?) {
                printed = self.tell(permit, &command, order).await?;
            }
            match order {
                Order::Submit { .. } => {
                    let id = printed.trim().split(';').next().and_then(|id| id.parse().ok());
                    let unread =
                        || SlurmError::Lost(format!("sbatch printed {printed:?}, not an id"));
                    id.ok_or_else(unread).map(Some)
                }
                Order::Delete { holder: Holder { account, user: None }, .. } => {
                    self.forget(permit, account, order).await.map(|()| None)
                }
                _ => Ok(None),
            }
        })
    }
}
