//! Behind a proxy, an odd node costs only itself, and a jump host that fails is left in peace.

use super::*;

fn lab(size: usize) -> SshLab {
    SshLab::up_with(size, &[("LAB_NETNS", "0")])
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn nodes_are_reached_through_a_jump_host() {
    let lab = lab(5);
    lab.configure("node0002 node0004 node0005", "ProxyJump node0001");
    let proxy =
        format!("ProxyCommand ssh -F {} -W %h:%p node0001", lab.path("ssh_config").display());
    lab.configure("node0003", &proxy);
    lab.stop(4);
    fs::write(lab.node_path(5, "run/authorized_keys"), "").unwrap();
    expect(&lab, &["built-in", "system-ssh", "system-ssh", "connection refused", "login refused"]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn odd_nodes_behind_a_proxy_cost_only_themselves() {
    let lab = lab(5);
    lab.configure_sshd(2, "KexAlgorithms diffie-hellman-group14-sha1");
    lab.configure_sshd(3, "MaxAuthTries 0");
    lab.stop(4);
    for way in ["ProxyJump node0001", "ProxyCommand busybox nc %h %p"] {
        lab.configure("node* !node0001", way);
        let odd = ["no algorithm in common", "login refused: too many keys offered"];
        // The first goes alone, so whatever it was blamed for would reach the rest.
        for (first, error) in (2..).zip(odd.into_iter().chain(["connection refused"])) {
            let config = lab.path("ssh_config");
            let groups = doctor(&format!("-w node000{first},node0005 -F {}", config.display()));
            assert_eq!(group_of(&groups, first)["error"], error, "{way}");
            assert_eq!(group_of(&groups, 5)["error"], Value::Null, "{way}");
        }
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_jump_host_that_refuses_is_asked_once_however_quiet_its_ssh() {
    let lab = lab(4);
    fs::write(lab.node_path(1, "run/authorized_keys"), "").unwrap();
    let config = lab.path("ssh_config");
    for way in [
        "ProxyJump node0001".to_owned(),
        format!("ProxyCommand ssh -F {} -W %h:%p -q node0001", config.display()),
        format!("ProxyJump node0001\nControlPersist 60\nControlPath {}", lab.path("%n").display()),
    ] {
        lab.configure("node* !node0001", &way);
        lab.configure_sshd(1, "");
        let groups = doctor(&format!("{} -x node0001", lab.nodes()));
        assert_eq!(groups[0]["nodeset"], "node[0002-0004]", "{way}");
        assert_eq!(groups[0]["error"], "jump host: login refused", "{way}");
        assert_eq!(failed_logins(&lab, 1, 1), 1, "{way}");
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_second_hop_that_refuses_costs_only_the_nodes_behind_it() {
    let lab = lab(5);
    lab.configure("node0003 node0004", "ProxyJump node0001,node0002");
    lab.configure("node0005", "ProxyJump node0001");
    fs::write(lab.node_path(2, "run/authorized_keys"), "").unwrap();
    let groups = doctor(&format!("{} -x node[0001-0002]", lab.nodes()));
    assert_eq!(groups[0]["nodeset"], "node[0003-0004]");
    assert_eq!(groups[0]["error"], "jump host: login refused");
    assert_eq!((&group_of(&groups, 5)["error"], failed_logins(&lab, 2, 1)), (&Value::Null, 1));
}
