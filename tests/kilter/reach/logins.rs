//! No login fails that ssh itself would not fail: from 9.8, sshd locks an address out for a few.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::Ran;

fn authorize(lab: &SshLab, node: usize, key: &str) {
    fs::write(lab.node_path(node, "run/authorized_keys"), key).unwrap();
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn host_based_logins_never_fail_first() {
    let lab = SshLab::up_with(2, &[("LAB_NETNS", "0")]);
    // ssh signs with the host key in /etc/ssh, so the client is a node too.
    let settings = format!(
        "EnableSSHKeysign yes\nHostbasedAuthentication yes\nPort {}\nIdentityFile /home/stranger",
        lab.port
    );
    let key = lab.ssh(
        1,
        &format!(
            "cd /etc/ssh; rm -f ssh_host_*; ssh-keygen -q -t ed25519 -N '' -f ssh_host_ed25519_key
         ssh-keygen -q -t ed25519 -N '' -f /home/stranger
         echo '{settings}' >ssh_config; echo '{}' >ssh_known_hosts; cat ssh_host_ed25519_key.pub",
            known(&lab, 2)
        ),
    );
    lab.ssh(
        2,
        &format!("echo 'localhost {key}' >/etc/ssh/ssh_known_hosts; echo localhost >.shosts"),
    );
    lab.configure_sshd(
        2,
        "HostbasedAuthentication yes\nHostbasedUsesNameFromPacketOnly yes\nIgnoreRhosts no\n\
         AuthenticationMethods hostbased publickey",
    );
    fs::copy(env!("CARGO_BIN_EXE_kilter"), lab.node_path(1, "home/kilter")).unwrap();
    lab.ssh(1, "for n in 1 2 3 4 5 6; do ./kilter temps -w 127.77.0.2 --state s$n || exit; done");
    assert_eq!((lab.logged(2, "Accepted hostbased"), failed_logins(&lab, 2, 0)), (6, 0));
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn kerberos_sends_a_host_to_ssh_only_while_there_is_a_ticket() {
    let (home, lab) = (Home::new(), SshLab::up(2));
    lab.configure("node0002", "PreferredAuthentications publickey");
    lab.configure("node*", "GSSAPIAuthentication yes");
    let path = format!("{}:{}", home.path("bin").display(), std::env::var("PATH").unwrap());
    for (status, first) in [(0, "system-ssh"), (1, "built-in")] {
        let klist = home.write("bin/klist", format!("#!/bin/sh\nexit {status}\n"));
        fs::set_permissions(klist, fs::Permissions::from_mode(0o755)).unwrap();
        let mut kilter = home.command(&format!("doctor --json {}", lab.nodes()));
        let found = Ran::from(kilter.env("PATH", &path).output().unwrap()).exits(0).json();
        let paths = [1, 2].map(|node| &group_of(found["groups"].as_array().unwrap(), node)["path"]);
        assert_eq!(paths, [first, "built-in"]);
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn keys_are_offered_as_ssh_offers_them() {
    let lab = SshLab::up(5);
    let kinds = [("a", "ecdsa"), ("b", "rsa -b 2048"), ("c", "ed25519"), ("d", "ed25519")];
    let [_, b, c, d] = kinds.map(|(name, kind)| new_key(&lab, name, kind));
    let _agent = agent(&lab, &["a", "b", "c"]);
    let named = |name: &str| format!("IdentityFile {}\n", lab.path(name).display());
    // Only the locked file says which of the agent's keys is meant.
    keygen(&lab, "-p -N secret -f c");
    fs::remove_file(lab.path("c.pub")).unwrap();
    fs::rename(lab.path("d"), lab.path("d-node0004")).unwrap();
    for (node, (settings, key, sshd)) in (1..).zip([
        (named("c") + &*named("b"), &b, ""),
        (named("c"), &c, ""),
        ("IdentitiesOnly no\nPubkeyAcceptedAlgorithms ssh-ed25519".into(), &c, ""),
        (named("d-%n"), &d, ""),
        (
            named("b") + "PubkeyAcceptedAlgorithms rsa-sha2-256",
            &b,
            "PubkeyAcceptedAlgorithms rsa-sha2-256",
        ),
    ]) {
        lab.configure(&format!("node{node:04}"), &settings);
        authorize(&lab, node, key);
        lab.configure_sshd(node, &format!("MaxAuthTries 1\n{sshd}"));
    }
    let config = fs::read_to_string(lab.path("ssh_config")).unwrap();
    fs::write(lab.path("ssh_config"), config.replace(&named("key"), "\n")).unwrap();
    expect(&lab, &["built-in", "built-in", "built-in", "system-ssh", "built-in"]);
    assert_eq!((1..=5).map(|node| failed_logins(&lab, node, 0)).sum::<usize>(), 0);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_login_that_ssh_would_fail_is_failed_once() {
    let lab = SshLab::up(3);
    for name in ["a", "b"] {
        new_key(&lab, name, "ed25519");
    }
    let _agent = agent(&lab, &["a", "b"]);
    lab.configure("node*", "IdentitiesOnly no");
    authorize(&lab, 1, "");
    lab.configure_sshd(2, "MaxAuthTries 2");
    lab.configure_sshd(3, "AuthenticationMethods password");
    let groups = doctor(&lab.nodes());
    let errors = ["login refused", "login refused: too many keys offered", "login refused"];
    for (node, error) in (1..).zip(errors) {
        assert_eq!(group_of(&groups, node)["error"], error);
        assert_eq!(failed_logins(&lab, node, 1), 1, "node {node}");
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_server_that_asks_for_no_proof_gets_none() {
    let lab = SshLab::up(1);
    lab.ssh(1, "sed -i 's/^root:[*]/root:/' /etc/shadow");
    let config = lab.node_path(1, "run/sshd_config");
    let settings = fs::read_to_string(&config).unwrap();
    fs::write(config, settings.replace("AuthenticationMethods publickey", "")).unwrap();
    authorize(&lab, 1, "");
    lab.configure_sshd(1, "PermitEmptyPasswords yes\nPermitRootLogin yes");
    expect(&lab, &["built-in"]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn what_only_a_connection_can_show_is_tried_once_for_many_commands() {
    let (home, lab) = (Home::new(), SshLab::up(1));
    lab.configure_sshd(1, "KexAlgorithms sntrup761x25519-sha512@openssh.com");
    for _ in 0..3 {
        home.kilter(&format!("temps {}", lab.nodes())).exits(0);
    }
    assert_eq!((lab.logged(1, "Accepted"), failed_logins(&lab, 1, 1)), (3, 1));
}
