//! `--log FILE`.

use super::*;
use crate::support::SshLab;

#[test]
#[ignore = "needs the SSH lab"]
fn the_log_has_logins_rounds_judgements_and_steps_and_no_values() {
    let (home, lab) = (Home::new(), SshLab::up(6));
    lab.ssh(3, "echo 73737 >/proc/sys/net/ipv4/tcp_fin_timeout");
    lab.ssh(
        2,
        "mkdir -p /etc/modprobe.d; echo 'options x password=hunter2' >/etc/modprobe.d/x.conf",
    );
    lab.stop(6);
    let flags = format!("{} --log log --log-level debug", lab.nodes());
    home.kilter(&format!("status {flags}")).exits(1);
    home.kilter(&format!("fix --key sysctl/net.ipv4.tcp_fin_timeout -o plan.json {flags}"));
    home.kilter(&format!("apply plan.json --yes {flags}")).exits(0);

    let log = home.read("log");
    for words in [
        "INFO login node=\"node0001\" purpose=Reading",
        "WARN login failed node=\"node0006\"",
        "INFO round node=\"node0001\"",
        "INFO judged duty=\"drift\"",
        "on=\"node0003\" subject=\"sysctl/net.ipv4.tcp_fin_timeout\" status=\"verified\"",
    ] {
        assert!(log.contains(words), "no {words} in:\n{log}");
    }
    let said = Vec::from_iter(log.lines().filter_map(|line| line.split_once(' ')).map(|it| it.1));
    assert!(!said.iter().any(|it| it.contains("73737") || it.contains("hunter2")), "{log}");
}

#[test]
fn the_log_is_private_and_is_never_appended_to_another_kind_of_file() {
    let home = Home::new();
    home.kilter("hosts -w n1 --log log").exits(0);
    let mode = || fs::metadata(home.path("log")).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o600);
    fs::set_permissions(home.path("log"), Permissions::from_mode(0o644)).unwrap();
    home.kilter("hosts -w n1 --log log").exits(0);
    assert_eq!((mode(), home.read("log").matches("INFO start").count()), (0o600, 2));
    home.write("hosts", "n1\n");
    home.kilter("hosts -i hosts --log hosts").refuses(&["cannot log to hosts", "something else"]);
    assert_eq!(home.read("hosts"), "n1\n");
}
