//! Links to real OpenSSH servers that freeze, die, reboot and babble, on both paths.

#[path = "../../../tests/kilter/support/ssh_lab.rs"]
#[expect(dead_code, reason = "the tests of the binary use the rest")]
mod lab;

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use rand::{Rng, SeedableRng};

use crate::model::request::{Answer, Source, Unreachable, Unread};
use crate::model::text::sha256;
use crate::model::{Host, NodeName};
use crate::transport::tests::{command, eventually};
use crate::transport::{Connector, Invocation, Lane, Link, Permit, Route, Timeouts, WriteError};
use lab::SshLab;

const BOTH: [usize; 2] = [1, 2];

/// The first node is reached by the built-in client, the second by the system's ssh.
fn lab() -> SshLab {
    let lab = SshLab::up(2);
    lab.configure("node0002", "SetEnv A=b");
    lab
}

fn link(lab: &SshLab, node: usize, connect_seconds: f64) -> Arc<dyn Link> {
    let timeouts = Timeouts {
        connect_seconds,
        sensor_seconds: 2.0,
        probe_seconds: 60.0,
        ..Timeouts::default()
    };
    let name: NodeName = format!("node{node:04}").parse().unwrap();
    Connector::new(Some(lab.path("ssh_config")), timeouts).ssh(&Host::from(name))
}

async fn hostname(link: &dyn Link) -> Result<String, Unreachable> {
    let answers = link.read(Lane::Fast, &[Source::Files(vec!["/etc/hostname".into()])]).await?;
    let Answer::Files(entries) = &answers[0] else { panic!("{answers:?}") };
    Ok(entries[0].text.clone().unwrap())
}

fn run(script: &str, stdin: Vec<u8>) -> Invocation {
    let words = ["sh", "-c", script].map(String::from).into();
    Invocation { words, stdin, as_root: true, deadline: Duration::from_secs(120) }
}

/// Runs a scenario on both paths at once.
async fn on_both(scenario: impl AsyncFn(usize)) {
    futures_util::future::join_all(BOTH.map(|node| scenario(node))).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the SSH lab: tests/run"]
async fn three_shells_work_at_once_and_carry_megabytes() {
    let lab = lab();
    let mut stdin = vec![0; 6 << 20];
    rand_pcg::Pcg64::seed_from_u64(1).fill_bytes(&mut stdin);
    for node in BOTH {
        let link = link(&lab, node, 60.0);
        let flood = [command(&["yes"]), command(&["head", "-c", "5000000", "/dev/zero"])];
        let (written, read, name) = tokio::join!(
            link.run(Permit(()), run("sha256sum", stdin.clone())),
            link.read(Lane::Slow, &flood),
            hostname(&*link)
        );
        assert_eq!(written.unwrap().stdout[..64], sha256(&stdin));
        let read = read.unwrap();
        assert_eq!(read[0], Answer::Unread(Unread::TooLarge));
        assert!(matches!(&read[1], Answer::Output(output) if output.stdout.len() == 5_000_000));
        assert_eq!(name.unwrap(), format!("node{node:04}"));
        assert_eq!(link.route() == Route::BuiltIn, node == 1);
        assert_eq!(link.address().await.unwrap(), format!("root@127.77.0.{node}:{}", lab.port));
    }
    assert_eq!(lab.logged(1, "Accepted"), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the SSH lab: tests/run"]
async fn a_frozen_node_is_down_until_it_thaws_and_its_write_survives() {
    let lab = lab();
    on_both(async |node| {
        let link = link(&lab, node, 5.0);
        hostname(&*link).await.unwrap();
        let script = "touch /home/begun; until [ -e /home/go ]; do sleep 0.1; done; echo whole";
        let (written, ()) = tokio::join!(link.run(Permit(()), run(script, Vec::new())), async {
            eventually(|| lab.node_path(node, "home/begun").exists()).await;
            lab.freeze(node);
            assert_eq!(hostname(&*link).await.unwrap_err().reason, "not answering");
            lab.thaw(node);
            fs::write(lab.node_path(node, "home/go"), "").unwrap();
        });
        assert_eq!(written.unwrap().stdout, "whole\n");
        hostname(&*link).await.unwrap();
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the SSH lab: tests/run"]
async fn a_killed_node_says_whether_it_may_have_acted_and_comes_back() {
    let lab = lab();
    on_both(async |node| {
        let link = link(&lab, node, 60.0);
        hostname(&*link).await.unwrap();
        let write = || link.run(Permit(()), run("touch /home/begun; sleep 600", Vec::new()));
        let (written, ()) = tokio::join!(write(), async {
            eventually(|| lab.node_path(node, "home/begun").exists()).await;
            lab.stop(node);
        });
        assert!(matches!(written, Err(WriteError::Lost(_))), "{written:?}");
        assert!(matches!(write().await, Err(WriteError::NotSent(_))));
        let down = hostname(&*link).await.unwrap_err();
        assert_eq!((&*down.reason, down.needs_user), ("connection refused", false));
        for _ in 0..2 {
            lab.start(node);
            hostname(&*link).await.unwrap();
            lab.stop(node);
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the SSH lab: tests/run"]
async fn hung_files_leave_no_process_behind() {
    let lab = lab();
    on_both(async |node| {
        lab.ssh(node, "cd /home; mkfifo f1 f3; echo 2 >f2");
        let link = link(&lab, node, 60.0);
        let answers = link.read(Lane::Fast, &[Source::Files(vec!["/home/f*".into()])]).await;
        let [Answer::Files(entries)] = &answers.unwrap()[..] else { panic!() };
        let texts: Vec<_> = entries.iter().map(|entry| entry.text.clone()).collect();
        assert_eq!(texts, [Err(Unread::TimedOut), Ok("2".into()), Err(Unread::TimedOut)]);
        let running = |name| lab.ssh(node, "cat /proc/[0-9]*/comm || :").lines().any(|l| l == name);
        eventually(|| !running("head")).await;
        drop(link);
        eventually(|| !running("sh")).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the SSH lab: tests/run"]
async fn a_login_that_prints_without_end_is_named() {
    let lab = lab();
    on_both(async |node| {
        fs::write(lab.node_path(node, "home/.bashrc"), "yes").unwrap();
        let link = link(&lab, node, 60.0);
        assert_eq!(hostname(&*link).await.unwrap_err().reason, "the login keeps printing");
        fs::write(lab.node_path(node, "home/.bashrc"), "yes | head -c 600000 >&2").unwrap();
        hostname(&*link).await.unwrap();
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the SSH lab: tests/run"]
async fn an_idle_session_answers_the_servers_keepalives() {
    let lab = SshLab::up(1);
    lab.configure_sshd(1, "ClientAliveInterval 1\nClientAliveCountMax 2");
    let link = link(&lab, 1, 60.0);
    hostname(&*link).await.unwrap();
    tokio::time::sleep(Duration::from_secs(5)).await;
    hostname(&*link).await.unwrap();
    assert_eq!(lab.logged(1, "Accepted"), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the SSH lab: tests/run"]
async fn a_server_that_allows_one_session_gets_a_connection_for_each() {
    let lab = SshLab::up(1);
    lab.configure_sshd(1, "MaxSessions 1");
    let link = link(&lab, 1, 60.0);
    for _ in 0..2 {
        hostname(&*link).await.unwrap();
        link.read(Lane::Slow, &[command(&["true"])]).await.unwrap();
    }
    assert_eq!((lab.logged(1, "Accepted"), link.route()), (2, Route::BuiltIn));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the SSH lab: tests/run"]
async fn a_refused_login_waits_for_the_user() {
    let lab = SshLab::up(1);
    let keys = lab.node_path(1, "run/authorized_keys");
    fs::write(&keys, "").unwrap();
    let link = link(&lab, 1, 60.0);
    let refused = hostname(&*link).await.unwrap_err();
    assert_eq!((&*refused.reason, refused.needs_user), ("login refused", true));
    fs::copy(lab.path("key.pub"), keys).unwrap();
    assert_eq!(hostname(&*link).await.unwrap_err(), refused);
    eventually(|| lab.logged(1, "authenticating user") == 1).await;
    link.retry();
    hostname(&*link).await.unwrap();
    assert_eq!(link.route(), Route::BuiltIn);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the SSH lab: tests/run"]
async fn a_user_reads_as_itself_and_writes_through_sudo() {
    let lab = SshLab::up(1);
    lab.add_user(1, "NOPASSWD: ALL");
    lab.ssh(1, "mkdir -p /tmp/t/shut; cd /tmp/t; touch shut/a secret; chmod 700 shut secret");
    let connector = Connector::new(Some(lab.path("ssh_config")), Timeouts::default());
    let mut host = Host::from("ops@node0001".parse::<NodeName>().unwrap());
    let link = connector.ssh(&host);
    let sources = [
        Source::Tree { root: "/tmp/t".into(), skip: Vec::new() },
        Source::Files(vec!["/tmp/t/secret".into(), "/tmp/t/shut/*".into()]),
        Source::Hashes(vec!["/tmp/t/secret".into(), "/tmp/t/shut/a".into()]),
        Source::Paths(vec!["/tmp/t/shut/a".into(), "/tmp/t/shut/b".into()]),
    ];
    for answer in link.read(Lane::Slow, &sources).await.unwrap() {
        let Answer::Files(entries) = answer else { panic!("{answer:?}") };
        let texts: Vec<_> = entries.into_iter().map(|entry| entry.text).collect();
        assert_eq!(texts, [Err(Unread::Denied), Err(Unread::Denied)]);
    }
    let who = || run("id -u; cat", b"input".to_vec());
    assert_eq!(link.run(Permit(()), who()).await.unwrap().stdout, "0\ninput");
    host.login.sudo = Some(false);
    assert_eq!(connector.ssh(&host).run(Permit(()), who()).await.unwrap().stdout, "1000\ninput");
    let mut login = link.login(Permit(())).unwrap();
    assert_eq!(lab::output_of(login.arg("whoami")), "ops\n");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the SSH lab: tests/run"]
async fn each_new_login_follows_the_settings_of_its_time() {
    let lab = SshLab::up(2);
    let link = link(&lab, 1, 60.0);
    assert_eq!(hostname(&*link).await.unwrap(), "node0001");
    lab.stop(1);
    lab.configure("node0001", "HostName 127.77.0.2");
    tokio::time::sleep(super::resolve::FRESH).await;
    assert_eq!(hostname(&*link).await.unwrap(), "node0002");
}
