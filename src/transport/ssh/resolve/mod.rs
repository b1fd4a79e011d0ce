//! Asking `ssh -G` for a host's settings: once for all hosts that the same lines apply to.
//!
//! An `ssh -G` costs twice what a login does. Nothing here outlives the burst of logins that it
//! serves, so a changed setting holds for the next login, as it does with ssh.

mod outline;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use tokio::process::Command;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::timeout;

use super::config::SshSettings;
use super::faults;
use crate::model::lock;
use crate::model::request::Unreachable;
use crate::transport::child::{self, ChildLimits, Unfinished};
use outline::{ConfigOutline, Likeness};

/// How long an answer serves. An edit to a file ends it sooner, but a new file in an `Include` does not.
pub const FRESH: Duration = Duration::from_secs(2);
/// One host's `Match exec` or DNS must not hold up the others for longer.
const OUTLINE_PATIENCE: Duration = Duration::from_secs(3);

/// A site's wrapper script may treat each host in a way of its own.
static SSH_IS_A_PROGRAM: LazyLock<bool> = LazyLock::new(|| {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let ssh = std::env::split_paths(&folders).map(|it| it.join("ssh")).find(|it| it.is_file());
    let mut start = [0; 4];
    ssh.is_some_and(|ssh| std::fs::File::open(ssh).and_then(|mut it| it.read(&mut start)).is_ok())
        && start == *b"\x7fELF"
});

/// Runs `ssh -G`, and shares each answer among the hosts that it holds for.
pub struct Resolver {
    /// As in `ssh -F`.
    config: Option<PathBuf>,
    patience: Duration,
    /// Bounds the `ssh -G` children.
    children: Semaphore,
    latest: tokio::sync::Mutex<Option<Arc<Answers>>>,
}

/// What ssh has said of the files as they were at one time.
struct Answers {
    since: Instant,
    outline: Option<ConfigOutline>,
    by_lines: Mutex<HashMap<String, Arc<OnceCell<Option<String>>>>>,
}

impl Resolver {
    pub fn new(config: Option<PathBuf>, patience: Duration) -> Self {
        Self { config, patience, children: Semaphore::new(16), latest: Default::default() }
    }

    pub fn plain_ssh(&self) -> std::process::Command {
        let mut ssh = std::process::Command::new("ssh");
        if let Some(config) = &self.config {
            ssh.arg("-F").arg(config);
        }
        ssh
    }

    pub fn ssh(&self) -> Command {
        let mut ssh = Command::from(self.plain_ssh());
        // BatchMode does not reach the ssh of a ProxyJump, which would prompt over the console.
        ssh.env("SSH_ASKPASS_REQUIRE", "force").env("SSH_ASKPASS", "false").arg("-T");
        ssh
    }

    /// `arguments` name the host to ssh.
    pub async fn settings(&self, arguments: &[String]) -> Result<SshSettings, Unreachable> {
        if let Some(shared) = self.shared(arguments).await.as_deref().and_then(SshSettings::parse) {
            return Ok(shared);
        }
        let advice = "see what `ssh -G NODE` says";
        let output = self.ask(&[], arguments).await.map_err(|why| match why {
            Unfinished::Io(error) => faults::cannot_start(&error),
            Unfinished::Late(_) => {
                Unreachable::new("ssh did not finish reading its settings", advice)
            }
            Unfinished::Flood(_) => Unreachable::new(format!("ssh -G {why}"), advice),
        })?;
        let settings = SshSettings::parse(&String::from_utf8_lossy(&output.stdout));
        settings.filter(|_| output.status.success()).ok_or_else(|| {
            let said = String::from_utf8_lossy(&output.stderr);
            faults::recognise(&said).unwrap_or_else(|| {
                let said = said.lines().next().unwrap_or("it printed none").trim();
                Unreachable::new(format!("ssh's settings: {said}"), advice).needing_user()
            })
        })
    }

    async fn ask(&self, flags: &[&str], arguments: &[String]) -> Result<Output, Unfinished> {
        let _turn = self.children.acquire().await;
        let mut ssh = self.ssh();
        ssh.arg("-G").args(flags).args(arguments);
        child::output(ssh, ChildLimits { deadline: self.patience, output_mb: 1 }).await
    }

    /// What `ssh -G` would print for the host, if the answer for another will do.
    async fn shared(&self, arguments: &[String]) -> Option<String> {
        let [options @ .., _, name] = arguments else { return None };
        let answers = self.answers(name).await;
        let likeness = answers.outline.as_ref()?.likeness(options, name)?;
        let Likeness { lines, hostname, has_own_control_path } = likeness;
        let answer = lock(&answers.by_lines).entry(lines).or_default().clone();
        let ask = async || {
            let output = self.ask(&[], arguments).await.ok().filter(|it| it.status.success())?;
            let text = String::from_utf8(output.stdout).ok()?;
            let mut kept = String::new();
            for line in text.split_inclusive('\n') {
                match line.trim_end().split_once(' ') {
                    Some(("host", _)) => {}
                    Some(("hostname", found)) => (found == hostname).then_some(())?,
                    // All that matters of it is whether a master is open there.
                    Some(("controlpath", path)) if has_own_control_path => {
                        (!is_beside_a_socket(Path::new(path))).then_some(())?;
                    }
                    _ => kept.push_str(line),
                }
            }
            Some(kept)
        };
        Some(format!("hostname {hostname}\n{}", answer.get_or_init(ask).await.as_ref()?))
    }

    async fn answers(&self, name: &str) -> Arc<Answers> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        let serves = |answers: &&Arc<Answers>| {
            asked.saturating_duration_since(answers.since) < FRESH
                && answers.outline.as_ref().is_none_or(ConfigOutline::is_current)
        };
        if let Some(answers) = latest.as_ref().filter(serves) {
            return answers.clone();
        }
        let outline = timeout(OUTLINE_PATIENCE, self.outline(name)).await.ok().flatten();
        let answers = Answers { since: Instant::now(), outline, by_lines: Mutex::default() };
        latest.insert(Arc::new(answers)).clone()
    }

    async fn outline(&self, name: &str) -> Option<ConfigOutline> {
        SSH_IS_A_PROGRAM.then_some(())?;
        let output = self.ask(&["-vvv", "--"], &[name.to_owned()]).await.ok()?;
        let log = String::from_utf8(output.stderr).ok().filter(|_| output.status.success())?;
        tokio::task::spawn_blocking(move || ConfigOutline::read(&log)).await.ok()?
    }
}

fn is_beside_a_socket(path: &Path) -> bool {
    match path.parent().filter(|_| path.is_absolute()).map(Path::read_dir) {
        Some(Ok(names)) => {
            let mut kinds = names.map(|name| name?.file_type());
            kinds.any(|kind| kind.map_or(true, |kind| kind.is_socket() || kind.is_symlink()))
        }
        Some(Err(error)) => error.kind() != std::io::ErrorKind::NotFound,
        None => true,
    }
}
