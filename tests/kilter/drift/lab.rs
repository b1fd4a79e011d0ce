//! Real servers, and real kernel settings.

use super::rollouts::steps;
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

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_canary_that_kilter_wrote_is_not_taken_back_unasked() {
    let (lab, home) = (SshLab::up(5), Home::new());
    let kilter = |line: &str| home.kilter(&format!("{line} {}", lab.nodes()));
    let key = "sysctl/net.ipv4.tcp_fin_timeout";
    home.kilter(&format!("intend {key} 7 -w node0002 --reason canary --intent trial.toml"))
        .exits(0);
    kilter("fix -o plan.json --intent trial.toml").exits(1);
    let run = kilter("apply plan.json --yes --json").exits(0).json()["run"].clone();

    let under_way = &kilter("drift --json").exits(1).json()["findings"][0]["under_way"];
    assert_eq!(under_way["text"], format!("run {} wrote 7", run.as_str().unwrap()));
    kilter("fix -o plan.json").exits(1);
    assert_eq!(steps(&home), NOTHING);
    kilter(&format!("fix -o plan.json --key {key} --to 7")).exits(1);
    assert_eq!(steps(&home), ["node0001>7", "node0003>7", "node0004>7", "node0005>7"]);

    // What someone else wrote over it is a lone change again.
    lab.ssh(2, "echo 9 > /proc/sys/net/ipv4/tcp_fin_timeout");
    kilter("fix -o plan.json").exits(1);
    assert!(matches!(&steps(&home)[..], [step] if step.starts_with("node0002>")));
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_whole_file_is_replaced_only_when_it_is_asked_for() {
    let (lab, home) = (SshLab::up(5), Home::new());
    for node in 1..=5 {
        let own = if node == 5 { "forwarding=enabled" } else { "" };
        let text = format!("options lnet networks=o2ib0 {own}");
        lab.ssh(
            node,
            &format!("mkdir -p /etc/modprobe.d; echo {text} > /etc/modprobe.d/lustre.conf"),
        );
    }
    let fix = |options: &str| home.kilter(&format!("fix -o plan.json {options} {}", lab.nodes()));
    for options in ["", "--key '*'"] {
        assert!(fix(options).exits(1).out.contains("may differ on purpose"));
        assert_eq!(steps(&home), NOTHING);
    }
    fix("--key 'file/etc/modprobe.d/*'").exits(1);
    assert_eq!(steps(&home), ["node0005"]);
}
