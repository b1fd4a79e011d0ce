//! If `ssh HOST` works, Kilter works, and where ssh refuses, so does Kilter. ssh is the oracle.

mod logins;
mod proxies;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::ssh_lab::output_of;
use crate::support::{Home, Running, SshLab};

fn until_there_is(socket: &std::path::Path, command: &mut Command) -> Running {
    let child = Running(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap());
    crate::support::until("the socket", || socket.exists());
    child
}

fn doctor(options: &str) -> Vec<Value> {
    Home::new().kilter(&format!("doctor --json {options}")).json()["groups"]
        .as_array()
        .unwrap()
        .clone()
}

fn group_of(groups: &[Value], node: usize) -> &Value {
    let name = json!(format!("node{node:04}"));
    groups.iter().find(|group| group["nodes"].as_array().unwrap().contains(&name)).unwrap()
}

/// Each node's error, or else the path that reached it. ssh must agree on which can be reached.
#[track_caller]
fn expect(lab: &SshLab, verdicts: &[&str]) {
    let groups = doctor(&lab.nodes());
    for (node, verdict) in (1..).zip(verdicts) {
        let group = group_of(&groups, node);
        assert_eq!(group["error"].as_str().or(group["path"].as_str()), Some(*verdict), "{group}");
        let ssh = lab.ssh_to(node).args(["-oRemoteCommand=none", "true"]).output().unwrap();
        assert_eq!(ssh.status.success(), group["error"].is_null(), "{group} {ssh:?}");
        if group["error"].is_null() {
            assert_eq!(group["sensors"], json!({"package": 2, "core": 8}), "{group}");
        }
    }
}

fn keygen(lab: &SshLab, line: &str) {
    let words = shlex::split(line).unwrap();
    output_of(Command::new("ssh-keygen").current_dir(lab.path("")).arg("-q").args(words));
}

/// Makes a key pair in the lab, and returns its public half.
fn new_key(lab: &SshLab, name: &str, kind: &str) -> String {
    keygen(lab, &format!("-t {kind} -N '' -f {name}"));
    fs::read_to_string(lab.path(&format!("{name}.pub"))).unwrap()
}

/// An agent that holds these keys of the lab's, and that ssh uses for every node.
fn agent(lab: &SshLab, keys: &[&str]) -> Running {
    let socket = lab.path("agent");
    let agent = until_there_is(&socket, Command::new("ssh-agent").arg("-Da").arg(&socket));
    let mut add = Command::new("ssh-add");
    output_of(add.env("SSH_AUTH_SOCK", &socket).current_dir(lab.path("")).args(keys));
    lab.configure("node*", &format!("IdentityAgent {}", socket.display()));
    agent
}

/// Connections that ended before their login did, once there are at least `expected`. sshd holds
/// each against the client's address.
fn failed_logins(lab: &SshLab, node: usize, expected: usize) -> usize {
    let count = || {
        let log = fs::read_to_string(lab.node_path(node, "log")).unwrap();
        let ends = ["Connection closed", "Connection reset", "Disconnect", "Unable to negotiate"];
        let ended = |line: &&str| ends.iter().any(|end| line.starts_with(end));
        log.lines().filter(ended).filter(|line| line.contains("[preauth]")).count()
    };
    crate::support::until("sshd's log", || count() >= expected);
    count()
}

fn host_key(lab: &SshLab, node: usize) -> String {
    fs::read_to_string(lab.node_path(node, "run/host_key.pub")).unwrap()
}

fn known_as(lab: &SshLab, node: usize) -> String {
    format!("[127.77.0.{node}]:{}", lab.port)
}

fn known(lab: &SshLab, node: usize) -> String {
    format!("{} {}", known_as(lab, node), host_key(lab, node))
}

#[test]
fn the_doctor_folds_the_demo_and_puts_trouble_first() {
    let text = Home::new().kilter("doctor --demo").exits(1).out;
    assert!(text.lines().nth(1).unwrap().starts_with("  failed"), "{text}");
    assert!(text.contains("simulated") && text.contains(" of 240 nodes."), "{text}");
    assert!(text.lines().count() < 80, "{text}");
}

#[test]
fn a_recording_cannot_be_examined() {
    let home = Home::new();
    home.write("r.jsonl", r#"{"node":"n1","time":"2026-01-05T03:00:00Z"}"#);
    home.kilter("doctor --from r.jsonl").refuses(&["recording", "-w"]);
}

#[test]
fn without_ssh_the_doctor_says_to_install_it() {
    let home = Home::new();
    home.write("empty", "");
    let ran =
        home.command("doctor -w n[1-3] -F empty").env("PATH", home.path("")).output().unwrap();
    let text = String::from_utf8(ran.stdout).unwrap();
    assert!(text.starts_with("n[1-3] (3 nodes)\n  failed   ssh is not installed"), "{text}");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn unknown_changed_and_revoked_keys_are_refused_unless_the_user_says_otherwise() {
    let lab = SshLab::up(7);
    let lines = [
        "not a line\n".to_owned(),
        known(&lab, 1),
        format!("{} {}", known_as(&lab, 3), host_key(&lab, 1)),
        known(&lab, 4),
        format!("@revoked {} {}", known_as(&lab, 4), host_key(&lab, 4)),
        known(&lab, 5),
        format!("pool-* {}", host_key(&lab, 7)),
    ];
    fs::write(lab.path("known_hosts"), lines.concat()).unwrap();
    let revoked = lab.node_path(5, "run/host_key.pub");
    lab.configure("node0005", &format!("RevokedHostKeys {}", revoked.display()));
    lab.configure("node0006", "StrictHostKeyChecking accept-new");
    lab.configure("node0007", "HostKeyAlias pool-a");
    let [unknown, changed, revoked] =
        ["host key is unknown", "host key has changed", "host key is revoked"];
    expect(&lab, &["built-in", unknown, changed, revoked, revoked, "system-ssh", "built-in"]);
    assert_eq!((2..=5).map(|node| lab.logged(node, "Accepted")).sum::<usize>(), 0);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn hashed_names_and_other_kinds_of_key_stay_on_the_fast_path() {
    let lab = SshLab::up(4);
    let mut lines = known(&lab, 1);
    for (node, kind) in [(2, "ecdsa"), (3, "rsa -b 2048"), (4, "ecdsa")] {
        let key = new_key(&lab, &format!("nodes/node{node:04}/run/second"), kind);
        lab.configure_sshd(node, "HostKey /run/second");
        lines += &format!("{} {key}", known_as(&lab, node));
    }
    // ssh prefers this kind, so the good key of another kind does not excuse it.
    lines += &format!("{} {}", known_as(&lab, 4), host_key(&lab, 1));
    fs::write(lab.path("known_hosts"), lines).unwrap();
    keygen(&lab, "-H -f known_hosts");
    expect(&lab, &["built-in", "built-in", "built-in", "host key has changed"]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn host_certificates_are_judged_by_ssh() {
    let lab = SshLab::up(2);
    let authority = new_key(&lab, "authority", "ed25519");
    fs::write(lab.path("known_hosts"), format!("@cert-authority * {authority}")).unwrap();
    for (node, dates) in [(1, "always:forever"), (2, "20200101:20200102")] {
        let key = format!("nodes/node{node:04}/run/host_key.pub");
        keygen(&lab, &format!("-s authority -h -I node -n 127.77.0.{node} -V {dates} {key}"));
        lab.configure_sshd(node, "HostCertificate /run/host_key-cert.pub");
    }
    expect(&lab, &["system-ssh", "host certificate is not valid"]);
    // A plain key that is known does not excuse a certificate from a revoked authority.
    fs::write(
        lab.path("known_hosts"),
        format!("{}{}@revoked * {authority}", known(&lab, 1), known(&lab, 2)),
    )
    .unwrap();
    expect(&lab, &["host key is revoked"; 2]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn every_key_in_the_agent_is_tried_unless_identities_are_named() {
    let lab = SshLab::up(3);
    new_key(&lab, "first", "ed25519");
    new_key(&lab, "second", "ecdsa");
    let third = new_key(&lab, "third", "rsa -b 2048");
    let _agent = agent(&lab, &["first", "second", "third"]);
    fs::remove_file(lab.path("third")).unwrap();
    (1..=3).for_each(|node| fs::write(lab.node_path(node, "run/authorized_keys"), &third).unwrap());
    lab.configure("node0001", "IdentitiesOnly no");
    lab.configure("node0002", &format!("IdentityFile {}", lab.path("third.pub").display()));
    expect(&lab, &["built-in", "built-in", "login refused"]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn an_open_control_master_serves_where_no_new_login_would() {
    let lab = SshLab::up(2);
    lab.configure("node*", &format!("ControlPath {}", lab.path("master-%n").display()));
    let _master = until_there_is(&lab.path("master-node0001"), lab.ssh_to(1).arg("-MN"));
    fs::write(lab.node_path(1, "run/authorized_keys"), "").unwrap();
    expect(&lab, &["system-ssh", "built-in"]);
    assert_eq!(lab.logged(1, "Accepted"), 1);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn odd_logins_and_servers_work() {
    let lab = SshLab::up(5);
    for node in [1, 2] {
        lab.ssh(node, "sed -i s,/bin/bash,/bin/tcsh, /etc/passwd");
        let banner = "echo Welcome; sh -c 'echo quota >&2'; echo -n 'no newline'\n";
        fs::write(lab.node_path(node, "home/.cshrc"), banner).unwrap();
        lab.configure_sshd(node, "Banner /etc/hostname");
    }
    lab.configure("node0002", "SetEnv A=b\nRequestTTY force\nRemoteCommand tmux attach");
    lab.configure_sshd(3, "KexAlgorithms sntrup761x25519-sha512@openssh.com");
    lab.ssh(4, "sed -i s,/bin/bash,/usr/sbin/nologin, /etc/passwd");
    lab.configure_sshd(5, "Ciphers chacha20-poly1305@openssh.com");
    expect(
        &lab,
        &["built-in", "system-ssh", "system-ssh", "the account may not log in", "built-in"],
    );
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_busybox_node_shows_the_same_as_its_peers() {
    let lab = SshLab::up(2);
    fs::create_dir(lab.node_path(2, "bin")).unwrap();
    for tool in "sh bash cat head tail find grep sha256sum readlink ls id".split(' ') {
        symlink("busybox", lab.node_path(2, &format!("bin/{tool}"))).unwrap();
    }
    lab.ssh(2, "sed -i s,/bin/bash,/bin/sh, /etc/passwd");
    lab.configure_sshd(2, "");
    assert!(lab.ssh(2, "head --help 2>&1; :").contains("BusyBox"));
    expect(&lab, &["built-in", "built-in"]);

    let home = Home::new();
    home.kilter(&format!("gather -o seen.jsonl {}", lab.nodes())).exits(0);
    let seen = home.read("seen.jsonl");
    let lines = seen.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let facts = lines.filter_map(|line| line["facts"].as_object().cloned());
    let mut facts: Vec<_> = facts.collect();
    for facts in &mut facts {
        // The lab's own doing.
        facts.retain(|key, _| !key.ends_with("/usr/bin") && key != "sysctl/kernel.hostname");
        assert_eq!(facts["sysctl/net.ipv4.tcp_fin_timeout"], "60");
    }
    assert_eq!(facts[0], facts[1]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn user_port_and_ipv6_go_together() {
    let lab = SshLab::up(1);
    let (address, port) = ("::ffff:127.77.0.1", lab.port);
    let lines = format!("{}[{address}]:{port} {}", known(&lab, 1), host_key(&lab, 1));
    fs::write(lab.path("known_hosts"), lines).unwrap();
    let config = fs::read_to_string(lab.path("ssh_config")).unwrap();
    let config = config.replace("Host node*", "Host *").replace("User root", "User nobody");
    fs::write(lab.path("ssh_config"), config.replace(&format!("Port {port}"), "Port 1")).unwrap();
    lab.configure(address, &format!("Port {port}"));
    let hosts = format!("root@{address},root@127.77.0.1:{port}");
    let groups = doctor(&format!("-w {hosts} -F {}", lab.path("ssh_config").display()));
    assert_eq!((groups.len(), &groups[0]["path"]), (1, &json!("built-in")), "{groups:?}");
    assert_eq!((&groups[0]["error"], lab.logged(1, "Accepted")), (&Value::Null, 2));
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn the_doctor_names_what_keeps_a_user_from_root() {
    let lab = SshLab::up(4);
    let rules = ["NOPASSWD: ALL", "ALL", "NOPASSWD: ALL\nDefaults requiretty"];
    for (node, rule) in (1..).zip(rules) {
        lab.add_user(node, rule);
    }
    lab.configure("node* !node0004", "User ops");
    let groups = doctor(&lab.nodes());
    let found: Vec<_> = (1..=4).map(|node| group_of(&groups, node)["root"].clone()).collect();
    assert_eq!(
        found,
        ["sudo", "sudo-wants-password", "sudo-wants-terminal", "login"],
        "{groups:?}"
    );
}
