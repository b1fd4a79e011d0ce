//! Real OpenSSH servers, from `tests/lab/ssh-lab`. The transport's own tests include this file too.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// Nodes node0001 to N, which end when this is dropped.
pub struct SshLab {
    pub port: u16,
    folder: TempDir,
    size: usize,
    environment: Vec<(String, String)>,
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl SshLab {
    pub fn up(size: usize) -> Self {
        Self::up_with(size, &[])
    }

    /// `settings` are the lab's environment variables.
    pub fn up_with(size: usize, settings: &[(&str, &str)]) -> Self {
        let port = TcpListener::bind("127.77.0.1:0").unwrap().local_addr().unwrap().port();
        let number = port.to_string();
        let environment = [&[("LAB_PORT", &*number), ("LAB_CORES", "4")], settings].concat();
        let environment =
            environment.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let lab =
            Self { port, folder: TempDir::with_prefix("kilter-lab-").unwrap(), size, environment };
        lab.control("up", size);
        for node in 1..=size {
            // As in the nodes' sysctl.conf, whatever this machine's is.
            fs::write(lab.node_path(node, "sysctl/vm/swappiness"), "10\n").unwrap();
        }
        lab
    }

    fn script(&self) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/ssh-lab"));
        command.env("LAB_STATE", self.path("")).envs(self.environment.clone());
        command
    }

    fn control(&self, verb: &str, number: usize) {
        output_of(self.script().args([verb, &number.to_string()]));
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

    /// The system's ssh, with the lab's configuration.
    pub fn ssh_to(&self, node: usize) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.arg("-F").arg(self.path("ssh_config")).arg(format!("node{node:04}"));
        ssh
    }

    /// Runs a command that must succeed, and returns all that it printed.
    #[track_caller]
    pub fn ssh(&self, node: usize, command: &str) -> String {
        output_of(self.ssh_to(node).arg(command))
    }

    /// Puts settings for some hosts ahead of the lab's, so that they win.
    pub fn configure(&self, hosts: &str, settings: &str) {
        let rest = fs::read_to_string(self.path("ssh_config")).unwrap();
        fs::write(self.path("ssh_config"), format!("Host {hosts}\n{settings}\n{rest}")).unwrap();
    }

    /// Boots a node again with more settings for its sshd.
    pub fn configure_sshd(&self, node: usize, settings: &str) {
        let path = self.node_path(node, "run/sshd_config");
        fs::write(&path, format!("{settings}\n{}", fs::read_to_string(&path).unwrap())).unwrap();
        self.stop(node);
        self.start(node);
    }

    /// Gives a node the user `ops`, with this rule in sudoers.
    pub fn add_user(&self, node: usize, rule: &str) {
        let user = "echo ops:x:1000:1000::/:/bin/sh >>passwd; echo 'ops:*:19000::::::' >>shadow";
        let sudoers = format!("Defaults !fqdn\nops ALL = {rule}");
        self.ssh(node, &format!("cd /etc; {user}; echo '{sudoers}' >sudoers; chmod 440 sudoers"));
    }

    /// How often a node's sshd has logged these words since it booted.
    pub fn logged(&self, node: usize, words: &str) -> usize {
        fs::read_to_string(self.node_path(node, "log")).unwrap().matches(words).count()
    }

    /// Cuts a node's power.
    pub fn stop(&self, node: usize) {
        self.control("stop", node);
    }

    pub fn start(&self, node: usize) {
        self.control("start", node);
    }

    /// Halts a node's processes, and leaves its connections open.
    pub fn freeze(&self, node: usize) {
        self.control("freeze", node);
    }

    pub fn thaw(&self, node: usize) {
        self.control("thaw", node);
    }
}

impl Drop for SshLab {
    fn drop(&mut self) {
        let _ = self.script().arg("down").output();
    }
}
