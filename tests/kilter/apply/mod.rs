//! Applying, resuming and undoing plans, as an admin does it.

mod commands;
mod faults;
mod last;
mod obstacles;
mod playbook;
mod refusals;

use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Home, Ran, SshLab};

const TIMEOUT: &str = "/proc/sys/net/ipv4/tcp_fin_timeout";
const TUNING: &str = "/etc/sysctl.d/90-hpc.conf";
const MODULES: &str = "/etc/modprobe.d/site.conf";

/// What a peer's file may hold, and must stay mere text.
const HOSTILE: &str =
    "it's \"$(touch /tmp/pwned)\" `id` $HOME \\1 %s\n{{ 6*7 }} {% raw %}\r\n\x1b[2J\x07é\n\n";

fn set(path: &str, from: &str, to: &str) -> Value {
    json!({"kind": "set-value", "path": path, "from": from, "to": to})
}

fn edit(path: &str, before: Option<&str>, line: Option<usize>, to: &str) -> Value {
    json!({"kind": "edit-line", "path": path, "before": before, "line": line, "to": to})
}

fn replace(path: &str, from: Option<&str>, to: &str) -> Value {
    json!({"kind": "replace-file", "path": path, "from": from, "to": to})
}

fn node(number: usize) -> String {
    format!("node{number:04}")
}

fn plan(origin: Value, addresses: Value, steps: &[(usize, Value)]) -> String {
    let steps = steps.iter().enumerate().map(|(id, (number, action))| {
        json!({
            "id": id.to_string(), "target": {"node": node(*number)}, "subject": action["path"],
            "action": action, "survives_reboot": false,
        })
    });
    let plan = json!({
        "kilter": "plan", "version": 1, "id": "7f3a90c2", "title": "Test",
        "created": "2026-01-05T03:00:00Z", "origin": origin, "addresses": addresses,
        "steps": Value::from_iter(steps),
    });
    format!("{plan:#}")
}

/// Each node's status, and its reason.
fn outcomes(ran: &Ran) -> Vec<String> {
    let outcome = |node: &Value| match node["detail"].as_str() {
        Some(detail) => format!("{}: {detail}", node["status"].as_str().unwrap()),
        None => node["status"].as_str().unwrap().to_owned(),
    };
    ran.json()["nodes"].as_array().unwrap().iter().map(outcome).collect()
}

#[track_caller]
fn assert_outcome(outcome: &str, status: &str, words: &str) {
    assert!(outcome.starts_with(status) && outcome.contains(words), "{outcome}");
}

/// A lab, and an admin of it.
struct Site {
    lab: SshLab,
    home: Home,
}

impl Site {
    fn up(size: usize) -> Self {
        Self { lab: SshLab::up(size), home: Home::new() }
    }

    fn config(&self) -> String {
        self.lab.path("ssh_config").canonicalize().unwrap().display().to_string()
    }

    /// Writes plan.json.
    fn plan(&self, steps: &[(usize, Value)]) {
        let addresses = steps.iter().map(|&(number, _)| {
            let resolved =
                Command::new("ssh").args(["-G", "-F", &self.config(), &node(number)]).output();
            let resolved = Ran::from(resolved.unwrap()).out;
            let [user, host, port] = ["user ", "hostname ", "port "]
                .map(|name| resolved.lines().find_map(|line| line.strip_prefix(name)).unwrap());
            (node(number), json!(format!("{user}@{host}:{port}")))
        });
        let hash = Sha256::digest(self.config());
        let hash: String = hash[..4].iter().map(|byte| format!("{byte:02x}")).collect();
        let origin = json!({"kind": "live", "cluster": format!("ssh-{hash}")});
        self.home.write("plan.json", plan(origin, Value::Object(addresses.collect()), steps));
    }

    /// A confirmed command with JSON output, which takes its nodes from its plan or run.
    fn line(&self, command: &str) -> String {
        format!("{command} -F {} --yes --json", self.config())
    }

    #[track_caller]
    fn kilter(&self, command: &str, status: i32) -> Vec<String> {
        outcomes(&self.home.kilter(&self.line(command)).exits(status))
    }

    /// Runs a script in a node's mounts, with powers that its logins lack.
    #[track_caller]
    fn inside(&self, node: usize, script: &str) -> String {
        let pid = std::fs::read_to_string(self.lab.node_path(node, "pid")).unwrap();
        let pid = pid.split(' ').next().unwrap();
        let ran = Command::new("nsenter").args(["-t", pid, "-m", "sh", "-ec", script]).output();
        Ran::from(ran.unwrap()).exits(0).out
    }

    fn put(&self, node: usize, path: &str, text: &str) {
        let text = shlex::try_quote(text).unwrap();
        self.inside(node, &format!("mkdir -p $(dirname {path}); printf %s {text} > {path}"));
    }

    fn get(&self, node: usize, path: &str) -> String {
        self.inside(node, &format!("cat {path}"))
    }
}
