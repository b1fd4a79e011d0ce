//! Asking Snakemake which jobs a Snakefile has. That runs the file's Python.

mod login;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use crate::cluster::Cluster;
use crate::model::file::{FILE_LIMIT_MB, note_input};
use crate::model::{Cancelled, Control, TextFile};
use crate::schedule::{JobOwner, SnakemakeCall, Workflow};
use login::LocalUser;

const DEADLINE: Duration = Duration::from_secs(600);
/// Python would import from the working directory first, where others may have put a `json.py`.
const SCRIPT: &str =
    concat!("import sys; sys.path = [it for it in sys.path if it]\n", include_str!("jobs.py"));
/// Begins the line that `jobs.py` prints.
const MARK: &str = "\nkilter-jobs:";

/// A Snakefile, and how Snakemake is to be run on it.
pub struct Snakefile {
    /// The Snakefile itself, or the TOML file that names it.
    named: PathBuf,
    name: String,
    owner: JobOwner,
    options: Options,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(rename = "version")]
    _version: u64,
    name: Option<String>,
    user: Option<String>,
    account: Option<String>,
    partition: Option<String>,
    directory: Option<String>,
    snakemake: Options,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    file: PathBuf,
    targets: Vec<String>,
    arguments: Vec<String>,
    cores: Option<std::num::NonZeroU32>,
    program: Option<String>,
}

fn is_snakefile(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    matches!(name.rsplit('.').next(), Some("snakefile" | "smk"))
        || name.starts_with("snakefile")
            && !matches!(name.rsplit('.').next(), Some("toml" | "json" | "dot" | "gv"))
}

fn text(path: &Path) -> Result<String> {
    Ok(path.to_str().with_context(|| format!("{} is not named in UTF-8", path.display()))?.into())
}

impl Snakefile {
    /// If the file is a Snakefile, or a TOML file with a `[snakemake]` table. Runs nothing.
    pub fn named_by(path: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Head {
            snakemake: Option<IgnoredAny>,
        }
        let mut written = Written::default();
        if is_snakefile(path) {
            written.snakemake.file = path.file_name().unwrap_or_default().into();
        } else {
            // A pipe can be read only once.
            let Some(file) = path.is_file().then(|| TextFile::read(path)).transpose()? else {
                return Ok(None);
            };
            let has_table = |head: Head| head.snakemake.is_some();
            if !(file.text.contains("snakemake") && file.toml().is_ok_and(has_table)) {
                return Ok(None);
            }
            written = file.first_version()?;
        }
        let Written { name, user, account, partition, directory, snakemake: mut options, .. } =
            written;
        let named = std::path::absolute(path)?;
        let beside = |path: &Path| {
            let path = named.with_file_name("").join(path);
            path.canonicalize().with_context(|| format!("cannot read {}", path.display()))
        };
        if options.file.as_os_str().is_empty() {
            options.file = "Snakefile".into();
        }
        // A link to a shared Snakefile is run where the link is.
        let (folder, file) = (options.file.parent(), options.file.file_name());
        options.file = beside(folder.unwrap_or(Path::new("")))?.join(file.unwrap_or_default());
        note_input(&options.file);
        let folder = options.file.parent().unwrap_or(Path::new("/"));
        let directory = match directory {
            Some(directory) => beside(Path::new(&directory))?,
            // Snakemake's usual layout has the Snakefile in workflow/, and runs above that.
            None => {
                folder.parent().filter(|_| folder.ends_with("workflow")).unwrap_or(folder).into()
            }
        };
        let called = match named.file_stem().filter(|it| !it.eq_ignore_ascii_case("snakefile")) {
            None => directory.file_name().unwrap_or_default(),
            Some(stem) => stem,
        };
        let name = name.unwrap_or_else(|| called.to_string_lossy().into_owned());
        let owner = JobOwner { user, account, partition, directory: Some(text(&directory)?) };
        Ok(Some(Self { named, name, owner, options }))
    }

    /// Enough to follow its run by.
    pub fn without_tasks(self) -> Workflow {
        Workflow { name: self.name, owner: self.owner, ..Workflow::default() }
    }

    /// The jobs that are still to run, as tasks. `user` is the one that the admin names.
    pub async fn read(
        mut self,
        cluster: &Cluster,
        user: Option<&str>,
        control: &Control,
    ) -> Result<Workflow> {
        let files = [&*self.named, &*self.options.file];
        let user = LocalUser::to_read(files, user, self.owner.user.as_deref()).await?;
        let cores = match self.options.cores {
            Some(cores) => cores.get(),
            None => most_cpus(cluster, self.owner.partition.as_deref()).await?,
        };
        let program = self.options.program.as_deref().unwrap_or("snakemake");
        let call = SnakemakeCall {
            file: text(&self.options.file)?,
            cores,
            arguments: self.options.arguments.clone(),
            environment: user.environment(program),
        };
        let mut command = user.command(&call.environment);
        command.args(["sh", "-c", include_str!("start.sh"), "sh"]).args(&self.owner.directory);
        command.args([program, SCRIPT]).args(call.common_arguments());
        command.arg("--").args(&self.options.targets);
        let cannot = || format!("Snakemake cannot read {} as {}", call.file, user.name);
        let printed = run(command, control).await.with_context(cannot)?;
        let answer = printed.rsplit_once(MARK).and_then(|(_, rest)| rest.lines().next());
        let answer =
            answer.context("it printed no jobs; check its arguments").with_context(cannot)?;
        let Workflow { tasks, edges, .. } = call.workflow(answer)?;
        self.owner.user = Some(user.name);
        Ok(Workflow { tasks, edges, ..self.without_tasks() })
    }
}

/// Of any chosen node that the jobs may go to. Snakemake gives no rule more threads than this.
async fn most_cpus(cluster: &Cluster, partition: Option<&str>) -> Result<u32> {
    let queue = cluster.queue_or_empty().await?;
    let partition = partition.or(queue.default_partition.as_deref());
    let nodes = queue.nodes.iter().filter(|node| {
        let is_in = |name: &str| node.partitions.iter().any(|it| **it == *name);
        cluster.is_chosen(&node.name) && partition.is_none_or(is_in)
    });
    let here = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    Ok(nodes.map(|node| node.cpus).filter(|&cpus| cpus > 0).max().unwrap_or_else(here))
}

/// Ends all that a Snakefile has started, however its reading ends.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.inspect(|&leader| _ = kill_process_group(leader, Signal::KILL));
    }
}

async fn all_of(stream: Option<impl AsyncRead + Unpin>) -> Result<String> {
    let (mut bytes, limit) = (Vec::new(), FILE_LIMIT_MB << 20);
    stream.context("it has no output")?.take(limit).read_to_end(&mut bytes).await?;
    ensure!((bytes.len() as u64) < limit, "it printed over {FILE_LIMIT_MB} MB");
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

async fn run(mut command: Command, control: &Control) -> Result<String> {
    let command = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot start it")?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
    let (out, err) = (all_of(child.stdout.take()), all_of(child.stderr.take()));
    let cancelled = async {
        while !control.is_cancelled() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let ended = async { anyhow::Ok((tokio::try_join!(out, err)?, child.wait().await?)) };
    let ((out, err), status) = tokio::select! {
        ended = ended => ended?,
        () = cancelled => return Err(Cancelled.into()),
        () = tokio::time::sleep(DEADLINE) => bail!("it took over {} s", DEADLINE.as_secs()),
    };
    // Its number is now free for another process.
    group.0 = None;
    let said = Vec::from_iter(err.lines().chain(out.lines()).filter(|it| !it.trim().is_empty()));
    ensure!(status.success(), "{}", said[said.len().saturating_sub(20)..].join("\n"));
    Ok(out)
}
