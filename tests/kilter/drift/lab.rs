//! Real servers, and real kernel settings.

use super::*;
use crate::support::SshLab;

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_changed_kernel_setting_is_found_dated_compared_and_accepted() {
    let (lab, home) = (SshLab::up(6), Home::new());
    let kilter = |line: &str| home.kilter(&format!("{line} {}", lab.nodes()));
    kilter("drift").exits(0);

    let file = "/proc/sys/net/ipv4/tcp_fin_timeout";
    let usual = lab.ssh(3, &format!("cat {file}; echo 7 > {file}"));
    let row = [format!("drift sysctl/net.ipv4.tcp_fin_timeout node0003 7>{}", usual.trim())];
    let findings = &kilter("drift --json").exits(1).json()["findings"];
    assert_eq!(rows(findings), row);
    assert!(findings[0]["since"].is_string(), "{findings}");
    assert!(kilter("diff node0003 node0004").exits(1).out.contains("tcp_fin_timeout"));

    lab.stop(5);
    let sampled = kilter("drift --json --node node0003 --peers 4").exits(1).json();
    assert_eq!((rows(&sampled["findings"]), &sampled["judged"]), (row.to_vec(), &json!(5)));

    home.kilter("accept sysctl/net.ipv4.tcp_fin_timeout 7 -w node0003 --reason trial").exits(0);
    let out = kilter("drift").exits(1).out;
    assert!(out.contains("1 accepted, hidden") && out.contains("Unreachable: node0005"), "{out}");
}
