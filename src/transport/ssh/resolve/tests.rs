//! The real `ssh -G` is the oracle for every shared answer.

use std::fs;
use std::os::unix::net::UnixListener;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tempfile::TempDir;

use super::*;

const NAMES: [&str; 8] = ["cn1", "cn2", "cn3", "cn10", "gpu1", "gpu2", "10.0.0.1", "10.0.0.2"];

/// `{dir}` in a file stands for their folder. The first is the configuration.
fn configured(files: &[&str]) -> (TempDir, Resolver) {
    let folder = tempfile::tempdir().unwrap();
    for (number, text) in files.iter().enumerate() {
        let text = text.replace("{dir}", folder.path().to_str().unwrap());
        fs::write(folder.path().join(format!("{number}.conf")), text).unwrap();
    }
    let resolver = Resolver::new(Some(folder.path().join("0.conf")), Duration::from_secs(60));
    (folder, resolver)
}

fn arguments(options: &str, name: &str) -> Vec<String> {
    options.split_whitespace().chain(["--", name]).map(str::to_owned).collect()
}

/// Whether the answer was shared. If so, it is what ssh says.
async fn is_shared(resolver: &Resolver, options: &str, name: &str) -> bool {
    let arguments = arguments(options, name);
    let Some(shared) = resolver.shared(&arguments).await else { return false };
    let own = String::from_utf8(resolver.ask(&[], &arguments).await.unwrap().stdout).unwrap();
    let is_left_out = |line: &str| {
        line.starts_with("host ")
            || line.starts_with("controlpath ") && !shared.contains("\ncontrolpath ")
    };
    let mut own: Vec<_> = own.lines().filter(|line| !is_left_out(line)).collect();
    own.sort_by_key(|line| !line.starts_with("hostname "));
    let files = resolver.config.as_ref().unwrap().parent().unwrap().read_dir().unwrap();
    let files: Vec<_> = files.map(|it| fs::read_to_string(it.unwrap().path())).collect();
    assert_eq!(shared.lines().collect::<Vec<_>>(), own, "{options} {name} with {files:#?}");
    true
}

async fn questions(resolver: &Resolver) -> usize {
    lock(&resolver.latest.lock().await.as_ref().unwrap().by_lines).len()
}

fn random_file(random: &mut Pcg64, number: usize) -> String {
    const GLOBS: &str = "* * cn* cn? cn1 cn2 gpu* gpu2 !cn2 !gpu* *.site cn1.site !*1.site \
        10.* 10.0.0.1 CN3 *1 cn1,cn3 #";
    const CRITERIA: &str = "all|final all|canonical all|final host G|host G|host G,G|!host G|\
        originalhost G|user ops|host G user ops|!final|host G final";
    const SETTINGS: &str = "User ops|User=root|  user = ada|Port 2222|Port 23 # old|\
        HostName %h.site|HostName %h.site|HOSTNAME CN1.Site|HostName 10.0.0.2|HostName gpu1|\
        HostName 127.1|HostName %%h|IdentityFile /a|IdentityFile /b|IdentitiesOnly yes|\
        HostKeyAlias pool|UserKnownHostsFile /k/%u|UserKnownHostsFile /k/%k|Compression yes|\
        ControlPath {dir}/%C|ControlPath {dir}/%r|ProxyJump none|ProxyJump gpu1|# Host cn1|";
    let mut pick = |from: &'static str, by| *Vec::from_iter(from.split(by)).choose(random).unwrap();
    let mut text = String::new();
    for _ in 0..[10, 6, 4][number] {
        let line = match pick("host host host match include a b c d e f g h", ' ') {
            "host" => format!("Host {} {}", pick(GLOBS, ' '), pick("||cn3|!cn1|gpu?", '|')),
            "match" => {
                let glob = pick(GLOBS, ' ').replace('#', "*");
                format!("Match {}", pick(CRITERIA, '|').replace('G', &glob))
            }
            "include" if number < 2 => format!("Include {{dir}}/[{}-9].conf /none", number + 1),
            _ => pick(SETTINGS, '|').to_owned(),
        };
        text.extend([&*line, pick("\n|\n|\r\n", '|')]);
    }
    text
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs OpenSSH: tests/run"]
async fn a_shared_answer_is_what_ssh_says_on_any_configuration() {
    let cases = std::env::var("PROPTEST_CASES").map_or(50, |cases| cases.parse().unwrap());
    let (mut shared, mut asked) = (0, 0);
    for seed in 0..cases {
        let random = &mut Pcg64::seed_from_u64(seed);
        let files = [0, 1, 2].map(|number| random_file(random, number));
        let (_folder, resolver) = configured(&files.each_ref().map(|text| &**text));
        for name in NAMES {
            let options = if random.random_ratio(1, 8) { "-l ops -oPort=24" } else { "" };
            shared += usize::from(is_shared(&resolver, options, name).await);
        }
        asked += questions(&resolver).await;
    }
    println!("{shared} shared answers from {asked} questions");
    assert!(shared > asked + cases as usize, "{shared} answers from {asked} questions");
}

#[tokio::test]
#[ignore = "needs OpenSSH: tests/run"]
async fn a_usual_configuration_needs_one_question_for_each_kind_of_host() {
    let blocks = (1..=3).map(|n| format!("Host cn{n}\n HostName 10.1.0.{n}\n User ops\n"));
    let rest = "Host *\n ControlPath {dir}/%C\nMatch final all\n Include {dir}/1.conf\n";
    let text = blocks.collect::<String>() + rest;
    let (folder, resolver) = configured(&[&text, "Ciphers aes256-ctr\n"]);
    for name in NAMES {
        assert!(is_shared(&resolver, "", name).await, "{name}");
    }
    assert!(questions(&resolver).await <= 2);

    let _master = UnixListener::bind(folder.path().join("master")).unwrap();
    let resolver = Resolver::new(resolver.config, resolver.patience);
    assert!(!is_shared(&resolver, "", "cn1").await);
}

#[tokio::test]
#[ignore = "needs OpenSSH: tests/run"]
async fn what_no_text_foretells_is_left_to_ssh() {
    for (options, text) in [
        ("", "Match exec \"test %h = cn2\"\n Port 23"),
        ("", "Host cn2\n Port 23\nMatch exec true"),
        ("", "CanonicalizeHostname yes\nCanonicalizeMaxDots 0\nHostName 127.0.0.1"),
        ("", "\"Host\" cn2\n Port 23"),
        ("", "Host \"cn2\"\n Port 23"),
        ("", "Match user *\n HostName elsewhere"),
        ("", "ControlPath {dir}/%h/master"),
        ("", "NoSuchSetting yes"),
        ("-oHostName=elsewhere", ""),
        ("-F/dev/null", ""),
        ("-J gpu1", ""),
    ] {
        assert!(!is_shared(&configured(&[text]).1, options, "cn1").await, "{options}{text}");
    }
}

#[tokio::test]
#[ignore = "needs OpenSSH: tests/run"]
async fn an_edit_holds_for_the_very_next_host() {
    let (folder, resolver) = configured(&["Include {dir}/[1-9].conf", "Port 23\n"]);
    let port = async |name| resolver.settings(&arguments("", name)).await.unwrap().port;
    assert_eq!(port("cn1").await, 23);
    fs::write(folder.path().join("1.conf"), "Host cn2\nPort 2424\n").unwrap();
    assert_eq!((port("cn2").await, port("cn3").await), (2424, 22));
    fs::write(folder.path().join("2.conf"), "Port 25\n").unwrap();
    tokio::time::sleep(FRESH).await;
    assert_eq!(port("cn3").await, 25);
}
