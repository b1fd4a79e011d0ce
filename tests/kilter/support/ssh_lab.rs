//! Real OpenSSH servers, from `tests/lab/ssh-lab`.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{Ran, project};

/// Nodes node0001 to N, which end when this is dropped.
pub struct SshLab {
    folder: TempDir,
    size: usize,
    environment: Vec<(String, String)>,
}

impl SshLab {
    pub fn up(size: usize) -> Self {
        Self::up_with(size, &[])
    }

    /// `settings` are the lab's environment variables.
    pub fn up_with(size: usize, settings: &[(&str, &str)]) -> Self {
        let port =
            TcpListener::bind("127.77.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let environment = [&[("LAB_PORT", &*port), ("LAB_CORES", "4")], settings].concat();
        let environment =
            environment.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let lab = Self { folder: TempDir::with_prefix("kilter-lab-").unwrap(), size, environment };
        lab.control(&["up", &size.to_string()]).exits(0);
        for node in 1..=size {
            // As in the nodes' sysctl.conf, whatever this machine's is.
            std::fs::write(lab.node_path(node, "sysctl/vm/swappiness"), "10\n").unwrap();
        }
        lab
    }

    fn control(&self, words: &[&str]) -> Ran {
        let mut command = Command::new(project("tests/lab/ssh-lab"));
        command.args(words).env("LAB_STATE", self.path("")).envs(self.environment.clone());
        command.output().unwrap().into()
    }

    /// A file of the lab, such as `ssh_config` or `known_hosts`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("lab").join(name)
    }

    /// A node's file as seen from outside: under `sys`, `sysctl`, `home` or `run`.
    pub fn node_path(&self, node: usize, name: &str) -> PathBuf {
        self.path(&format!("nodes/node{node:04}/{name}"))
    }

    /// The options that choose every node.
    pub fn nodes(&self) -> String {
        format!("-w node[0001-{:04}] -F {}", self.size, self.path("ssh_config").display())
    }

    /// Runs a command that must succeed, and returns all that it printed.
    #[track_caller]
    pub fn ssh(&self, node: usize, command: &str) -> String {
        let mut ssh = Command::new("ssh");
        ssh.arg("-F").arg(self.path("ssh_config")).arg(format!("node{node:04}")).arg(command);
        Ran::from(ssh.output().unwrap()).exits(0).out
    }

    /// Cuts a node's power.
    pub fn stop(&self, node: usize) {
        self.control(&["stop", &node.to_string()]).exits(0);
    }

    pub fn start(&self, node: usize) {
        self.control(&["start", &node.to_string()]).exits(0);
    }
}

impl Drop for SshLab {
    fn drop(&mut self) {
        self.control(&["down"]);
    }
}
