//! A real Slurm, from `tests/lab/slurm-lab`, whose header describes its nodes and users.
//!
//! Slurm's commands must only ever run inside it: unconfigured, they look for a controller in DNS.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{Home, Ran, SshLab, project};

/// The lab in `LAB_DIR`, for which tests take turns, or else one that ends when this is dropped.
pub struct SlurmLab {
    folder: PathBuf,
    own: Option<TempDir>,
    _turn: File,
}

impl SlurmLab {
    /// Waits for the lab, and has it with no jobs, drains, weights, reservations or accounts.
    pub fn take() -> Self {
        let shared = std::env::var_os("LAB_DIR").map(PathBuf::from);
        let own = shared.is_none().then(|| TempDir::with_prefix("kilter-slurm-").unwrap());
        let folder = shared.unwrap_or_else(|| own.as_ref().unwrap().path().to_owned());
        let turn = File::open(&folder).unwrap();
        turn.lock().unwrap();
        let lab = Self { folder, own, _turn: turn };
        lab.control(&[if lab.own.is_some() { "up" } else { "clean" }]).exits(0);
        lab
    }

    fn script(&self) -> Command {
        let mut command = Command::new(project("tests/lab/slurm-lab"));
        command.env("LAB_DIR", &self.folder).stdin(Stdio::null());
        command
    }

    fn control(&self, words: &[&str]) -> Ran {
        self.script().args(words).output().unwrap().into()
    }

    /// Kilter inside the lab, where Slurm is this machine's. `line` is split as by a shell.
    pub fn command(&self, home: &Home, line: &str) -> Command {
        self.through(&[], home, line)
    }

    /// As `command`, leaving in the file `pid` the id that the process has inside the lab.
    pub fn command_noting_pid(&self, home: &Home, line: &str) -> Command {
        self.through(&["sh", "-c", "echo $$ >pid; exec \"$@\"", "sh"], home, line)
    }

    fn through(&self, wrapper: &[&str], home: &Home, line: &str) -> Command {
        let mut command = self.script();
        command.env_clear().envs(home.environment()).env("LAB_DIR", &self.folder);
        command.arg("exec").args(wrapper).arg(env!("CARGO_BIN_EXE_kilter"));
        command.args(shlex::split(line).unwrap()).current_dir(home.path(""));
        command
    }

    pub fn kilter(&self, home: &Home, line: &str) -> Ran {
        self.command(home, line).output().unwrap().into()
    }

    /// Runs a script as root inside the lab. It must succeed; its output comes back trimmed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let script = format!("cd \"$LAB_DIR/tmp\"; {script}");
        self.control(&["exec", "sh", "-ec", &script]).exits(0).out.trim().to_owned()
    }

    /// Runs a script again and again until it prints `expected`.
    #[track_caller]
    pub fn wait_for(&self, script: &str, expected: &str) {
        let (start, script) = (Instant::now(), format!("{{ {script}; }} || true"));
        loop {
            let printed = self.sh(&script);
            if printed == expected {
                return;
            }
            assert!(
                start.elapsed().as_secs() < 120,
                "`{script}` prints {printed:?}, not {expected:?}"
            );
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Gives alice or bob an account under root, and waits until the controller knows.
    pub fn enrol(&self, user: &str, account: &str) {
        self.sh(&format!("sacctmgr -i add account {account} || true; sacctmgr -i add user {user} account={account}"));
        let trial = format!("runuser -u {user} -- sbatch --test-only -A {account} --wrap true");
        self.wait_for(&format!("{trial} 2>/dev/null && echo yes"), "yes");
    }

    /// Writes `ssh_config`, in which the host `head` is an sshd inside the lab.
    pub fn serve_ssh(&self, home: &Home) {
        let (keys, lab) = (home.path("").display().to_string(), self.folder.display());
        self.sh(&format!(
            "mkdir -p /run/sshd; cd {keys}
             ssh-keygen -q -t ed25519 -N '' -f host; ssh-keygen -q -t ed25519 -N '' -f user
             echo \"head $(cat host.pub)\" >known_hosts"
        ));
        home.write("sshd_config", format!(
            "HostKey {keys}host\nAuthorizedKeysFile {keys}user.pub\nStrictModes no\nPermitUserRC no\n\
             SetEnv SLURM_CONF={lab}/etc/slurm.conf HOME={keys}\n"
        ));
        home.write("ssh_config", format!(
            "Host head\nUser root\nIdentityFile {keys}user\nIdentitiesOnly yes\nIdentityAgent none\n\
             UserKnownHostsFile {keys}known_hosts\nGlobalKnownHostsFile /dev/null\n\
             ProxyCommand env LAB_DIR={lab} {} exec /usr/sbin/sshd -i -f {keys}sshd_config\n",
            project("tests/lab/slurm-lab").display()
        ));
    }

    /// As `serve_ssh`, and Slurm's n1 to n6 are the first nodes of an SSH lab.
    pub fn serve_ssh_with(&self, home: &Home, nodes: &SshLab) {
        self.serve_ssh(home);
        let config = std::fs::read_to_string(nodes.path("ssh_config")).unwrap();
        let config = (1..=6).fold(config.replace("Host node*", "Host node* n?"), |config, node| {
            config.replace(&format!("Host node{node:04}"), &format!("Host node{node:04} n{node}"))
        });
        home.write("ssh_config", home.read("ssh_config") + &*config);
    }

    /// A file in the home of alice or bob, where their jobs run.
    pub fn home(&self, user: &str, name: &str) -> PathBuf {
        self.folder.join("home").join(user).join(name)
    }

    /// Ends slurmctld, slurmdbd or a node's slurmd. The next test gets it back.
    pub fn stop(&self, daemon: &str) {
        self.control(&["stop", daemon]).exits(0);
    }
}

impl Drop for SlurmLab {
    fn drop(&mut self) {
        if self.own.is_some() {
            self.control(&["down"]);
        }
    }
}
