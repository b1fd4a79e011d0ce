//! Whose login runs a Snakefile's Python: that of the user whose jobs it is to become.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

/// What a job finds programs in, unless its user made the plan.
const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// What an environment that has Snakemake may have set.
const PASSED_ON: [&str; 4] = ["PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "CONDA_PREFIX"];

/// A user of this machine.
pub(super) struct LocalUser {
    pub name: String,
    uid: u32,
    home: String,
}

fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Of a link, its own owner: the workflow runs where the link is, on what its maker put there.
fn owner(path: &Path) -> Result<u32> {
    Ok(path.symlink_metadata().with_context(|| format!("cannot read {}", path.display()))?.uid())
}

impl LocalUser {
    /// By name or by number.
    async fn find(user: &str) -> Result<Self> {
        let found = Command::new("getent").args(["passwd", "--", user]).output().await;
        let found = found.context("cannot run getent")?;
        let line = String::from_utf8_lossy(&found.stdout);
        let read = || match Vec::from_iter(line.trim_end().split(':'))[..] {
            [name, _, uid, _, _, home, _] => {
                Some(Self { name: name.to_owned(), uid: uid.parse().ok()?, home: home.to_owned() })
            }
            _ => None,
        };
        read().with_context(|| {
            format!(
                "this machine has no user {user} to read the Snakefile as; name one with --user"
            )
        })
    }

    /// The user that the admin `asked` for, or else the owner of the file that was `named`. What
    /// that file has `written` is believed only of its own owner, or if the file is ours.
    pub async fn to_read(
        [named, snakefile]: [&Path; 2],
        asked: Option<&str>,
        written: Option<&str>,
    ) -> Result<Self> {
        let (files_owner, author) = (owner(named)?, owner(snakefile)?);
        // Our own TOML file does not make someone else's Python ours. A site's Snakefile is for all.
        let usual = if files_owner == own_uid() && author != 0 { author } else { files_owner };
        let user = Self::find(asked.or(written).unwrap_or(&usual.to_string())).await?;
        ensure!(
            asked.is_some() || [own_uid(), user.uid].contains(&files_owner),
            "{} would have its Python run as {}, who does not own it; confirm that with --user",
            named.display(),
            user.name
        );
        let is_roots = files_owner == 0 && [author, owner(&snakefile.canonicalize()?)?] == [0, 0];
        ensure!(
            user.uid != 0 || is_roots && asked.or(written) == Some("root"),
            "reading a Snakefile runs its Python, which Kilter does as root only with --user root \
             and for root's own file; name the user whose jobs they are with --user"
        );
        Ok(user)
    }

    /// The variables that Snakemake has beside a login's, both now and in the jobs.
    pub fn environment(&self, program: &str) -> Vec<(String, String)> {
        let own = PASSED_ON.into_iter().filter(|_| self.uid == own_uid());
        let mut set =
            Vec::from_iter(own.filter_map(|it| Some((it.into(), std::env::var(it).ok()?))));
        if set.first().is_none_or(|(name, _): &(String, String)| name != "PATH") {
            set.insert(0, ("PATH".into(), USUAL_PATH.into()));
        }
        // The tools of a rule are often installed beside Snakemake.
        if let Some((folder, _)) = program.rsplit_once('/') {
            set[0].1 = format!("{folder}:{}", set[0].1);
        }
        set.push(("LANG".into(), "C.UTF-8".into()));
        set
    }

    /// A command to which a program and its arguments are added. It leads a process group, and has
    /// nothing of our environment. Under root it cannot reach our terminal either.
    pub fn command(&self, environment: &[(String, String)]) -> Command {
        let mut command = match own_uid() {
            own if own == self.uid => Command::new("env"),
            0 => Command::new("setsid"),
            _ => Command::new("sudo"),
        };
        match own_uid() {
            own if own == self.uid => command.process_group(0),
            0 => (command.args(["runuser", "-u", &self.name, "--", "env"]))
                .env("PATH", format!("{USUAL_PATH}:/usr/sbin:/sbin")),
            _ => command.args(["-n", "-u", &self.name, "--", "env"]).process_group(0),
        };
        let login = [("HOME", &self.home), ("USER", &self.name), ("LOGNAME", &self.name)];
        let all = login.into_iter().chain(environment.iter().map(|(name, value)| (&**name, value)));
        command.arg("-i").args(all.map(|(name, value)| format!("{name}={value}"))).current_dir("/");
        command
    }
}
