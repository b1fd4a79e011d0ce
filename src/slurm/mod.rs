//! All that knows Slurm's words. `state` and `plan` are pure, and the solvers use them. The rest
//! reads and drives Slurm through one interface, which the demo's simulation has too.

mod accounts;
mod billing;
mod client;
mod controller;
mod fields;
mod finished;
pub mod inquiry;
mod own_job;
pub mod plan;
mod queue;
mod rules;
pub mod state;

use std::path::{Path, PathBuf};

use futures_util::future::BoxFuture;

use crate::org::Billing;
use crate::slurm::state::{Accounts, FinishedFilter, FinishedJob, JobId, JobRules, Order, Queue};
use crate::transport::Permit;
pub use accounts::read_dump;
use client::SlurmClient;
pub use controller::Controller;
use inquiry::{JobLimits, JobRecord, JobRecords};
pub use own_job::OwnJob;

/// Where sites keep Slurm's commands, which cron and sudo leave off the PATH.
const FOLDERS: [&str; 4] = [
    "/usr/local/bin",
    "/opt/slurm/bin",
    "/usr/local/slurm/bin",
    "/cm/shared/apps/slurm/current/bin",
];
const CONFIGURATIONS: [&str; 3] =
    ["/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"];

/// Why Slurm gave no answer, and whether an order may have taken effect all the same.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SlurmError {
    /// This cluster has no Slurm that Kilter knows of, which is no fault.
    #[error("{0}")]
    Missing(String),
    /// Nothing was changed, or Slurm said why not.
    #[error("{0}")]
    Failed(String),
    /// An order may or may not have been carried out.
    #[error("{0}")]
    Lost(String),
}

/// An answer to come. It is boxed, so that a real and a simulated Slurm can stand behind one type.
pub type SlurmReply<'a, T> = BoxFuture<'a, Result<T, SlurmError>>;

/// All that Kilter asks of a scheduler, real or simulated.
pub trait Slurm: Send + Sync {
    /// The cluster's name and where it is asked, which a plan records.
    fn address(&self) -> SlurmReply<'_, String>;

    fn queue(&self) -> SlurmReply<'_, Queue>;

    fn accounts(&self) -> SlurmReply<'_, Accounts>;

    fn finished<'a>(&'a self, which: &'a FinishedFilter) -> SlurmReply<'a, Vec<FinishedJob>>;

    /// What an id stands for, in the queue and in accounting.
    fn job<'a>(&'a self, id: &'a JobId) -> SlurmReply<'a, JobRecords>;

    /// The limits over a waiting job.
    fn limits<'a>(&'a self, job: &'a JobRecord) -> SlurmReply<'a, JobLimits>;

    fn job_rules(&self) -> SlurmReply<'_, JobRules> {
        Box::pin(async { Ok(JobRules::default()) })
    }

    /// What jobs are billed for. Unless a scheduler says more, that is their CPUs.
    fn billing(&self) -> SlurmReply<'_, Billing> {
        Box::pin(async { Ok(Billing::default()) })
    }

    /// What could not be read of the latest answers.
    fn warning(&self) -> Option<String> {
        None
    }

    /// A submission answers with its job's id.
    fn order<'a>(&'a self, permit: Permit, order: &'a Order) -> SlurmReply<'a, Option<JobId>>;
}

/// The `[slurm]` table of the settings.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SlurmSettings {
    /// Whether to ask this machine's Slurm when no host is named. Unset, it is asked if configured.
    pub local: Option<bool>,
    /// The folder of Slurm's commands, where they are not on the PATH.
    pub bin: Option<PathBuf>,
    /// Whether changes go through `sudo -n`, for a login that is not one of Slurm's admins.
    pub sudo: bool,
    /// Draining more than this share of a partition needs a second confirmation.
    pub drain_share: f64,
}

impl Default for SlurmSettings {
    fn default() -> Self {
        Self { local: None, bin: None, sudo: false, drain_share: 0.1 }
    }
}

impl SlurmSettings {
    /// Whether this machine has a Slurm to ask.
    pub fn is_local(&self) -> bool {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        self.local.unwrap_or_else(|| match set("SLURM_CONF") {
            Some(file) => Path::new(&file).exists(),
            None => {
                let path = set("PATH").unwrap_or_default();
                set("SLURM_CONF_SERVER").is_some()
                    || CONFIGURATIONS.iter().any(|it| Path::new(it).exists())
                    || self.bin.is_some()
                    || std::env::split_paths(&path).chain(FOLDERS.map(PathBuf::from)).any(is_built)
            }
        })
    }
}

/// The `ClusterName` of this machine's Slurm, from its file, so that no controller need answer.
pub fn local_cluster() -> Option<String> {
    let named = std::env::var_os("SLURM_CONF").filter(|it| !it.is_empty()).map(PathBuf::from);
    let file = named.or_else(|| CONFIGURATIONS.iter().map(PathBuf::from).find(|it| it.exists()))?;
    let text = String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned();
    let name = conf_values(&text, "ClusterName").next()?.split_whitespace().next()?;
    Some(name.trim_matches('"').to_lowercase())
}

/// The values of a parameter of slurm.conf(5), whose names are in any case.
pub fn conf_values<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| {
        let (own, value) = line.split('#').next()?.split_once('=')?;
        own.trim().eq_ignore_ascii_case(name).then(|| value.trim().trim_matches('"'))
    })
}

/// Whether a folder has a Slurm that a site installed, and that knows where its configuration is.
/// The distribution's may have come along with another package, and would look for one in DNS.
fn is_built(folder: PathBuf) -> bool {
    let is_own = |path: &Path| path.canonicalize().is_ok_and(|it| !it.starts_with("/usr/bin"));
    let sinfo = folder.join("sinfo");
    sinfo.is_file() && (is_own(&folder) || is_own(&sinfo))
}

/// Stands in for Slurm where there is none, and says why to whoever asks.
pub struct Absent(pub &'static str);

impl Absent {
    fn reply<T>(&self) -> SlurmReply<'_, T> {
        Box::pin(async { Err(SlurmError::Missing(self.0.to_owned())) })
    }
}

impl Slurm for Absent {
    fn address(&self) -> SlurmReply<'_, String> {
        self.reply()
    }

    fn queue(&self) -> SlurmReply<'_, Queue> {
        self.reply()
    }

    fn accounts(&self) -> SlurmReply<'_, Accounts> {
        self.reply()
    }

    fn finished<'a>(&'a self, _: &'a FinishedFilter) -> SlurmReply<'a, Vec<FinishedJob>> {
        self.reply()
    }

    fn job<'a>(&'a self, _: &'a JobId) -> SlurmReply<'a, JobRecords> {
        self.reply()
    }

    fn limits<'a>(&'a self, _: &'a JobRecord) -> SlurmReply<'a, JobLimits> {
        self.reply()
    }

    fn order<'a>(&'a self, _: Permit, _: &'a Order) -> SlurmReply<'a, Option<JobId>> {
        self.reply()
    }
}
