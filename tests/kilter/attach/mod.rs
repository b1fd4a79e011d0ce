//! Consoles and commands beside a running watcher.

mod team;

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Home, SshLab, Terminal, until};

const FIN_TIMEOUT: &str = "/proc/sys/net/ipv4/tcp_fin_timeout";

/// `kilter watch`, from when it has its socket until this is dropped.
struct Watcher {
    child: Child,
    socket: PathBuf,
}

impl Watcher {
    fn start(home: &Home, options: &str, state: &str) -> Self {
        let pattern = home.path(state).join("*/*/watch.sock");
        let find = || glob::glob(pattern.to_str().unwrap()).unwrap().next().map(Result::unwrap);
        find().map(fs::remove_file);
        let mut watch = home.command(&format!("watch {options}"));
        let child = watch.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut watcher = Self { child, socket: PathBuf::new() };
        until("the watcher's socket", || {
            assert_eq!(watcher.child.try_wait().unwrap(), None);
            find().is_some()
        });
        watcher.socket = find().unwrap();
        watcher
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn logins(lab: &SshLab, nodes: usize) -> Vec<usize> {
    (1..=nodes).map(|node| lab.logged(node, "Accepted")).collect()
}

fn heat(lab: &SshLab, node: usize, input: usize, celsius: u32) {
    let path = lab.node_path(node, &format!("sys/class/hwmon/hwmon0/temp{input}_input"));
    fs::write(path, format!("{celsius}000\n")).unwrap();
}

/// Without what differs from one reading to the next.
fn timeless(mut value: Value) -> Value {
    match &mut value {
        Value::Array(all) => all.iter_mut().for_each(|it| *it = timeless(it.take())),
        Value::Object(all) => {
            all.retain(|key, _| !["time", "busy"].contains(&&**key));
            all.values_mut().for_each(|it| *it = timeless(it.take()));
        }
        _ => {}
    }
    value
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn commands_read_afresh_through_the_watcher_and_log_in_only_for_what_it_lacks() {
    let (home, lab) = (Home::new(), SshLab::up(5));
    // Longer than the path of a socket may be.
    let state = "long".repeat(30);
    home.write("config/kilter/config.toml", "[polling]\nround_seconds = 600\n");
    let all = format!("{} --state {state}", lab.nodes());
    let four = format!("{all} -x node0005");
    let _watcher = Watcher::start(&home, &four, &state);
    home.kilter(&format!("drift {four}")).exits(0);

    lab.ssh(3, &format!("echo 7 > {FIN_TIMEOUT}"));
    heat(&lab, 2, 3, 71);
    let before = logins(&lab, 5);
    let drift = home.kilter(&format!("drift {four} --json")).exits(1).json();
    assert_eq!(drift["findings"][0]["nodes"], serde_json::json!(["node0003"]));
    let temps = home.kilter(&format!("temps {four} --json")).exits(0).json();
    assert!(temps["nodes"][1].to_string().contains("71.0"), "{temps}");
    for command in ["hot", "health", "status", "select -n 1 --prefer idle=1", "gather -o all.jsonl"]
    {
        let ran = home.kilter(&format!("{command} {four}"));
        assert!(ran.status < Some(2), "{command}: {ran:?}");
    }
    assert!(
        home.read("all.jsonl").contains("71.0") && home.read("all.jsonl").contains("fin_timeout")
    );
    assert_eq!(logins(&lab, 5), before);

    home.kilter(&format!("temps {all}")).exits(0);
    assert_eq!(logins(&lab, 5), [&before[..4], &[1]].concat());
    let alone = home.kilter(&format!("temps {} -x node0005 --json", lab.nodes())).json();
    assert_eq!(timeless(alone), timeless(temps));

    let probe = "version = 1\n[[probe]]\nkey = 'site/issue'\nfiles = '/etc/issue'\n";
    home.write("rules/config/probes-site.toml", probe);
    let before = logins(&lab, 1)[0];
    home.kilter(&format!("temps {four} --rules rules")).exits(0);
    assert_eq!(logins(&lab, 1), [before]);
    home.kilter(&format!("drift {four} --rules rules")).exits(1);
    assert_eq!(logins(&lab, 1), [before + 1]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_console_follows_the_watcher_and_carries_on_without_it() {
    let (home, lab) = (Home::new(), SshLab::up(2));
    home.write(
        "config/kilter/config.toml",
        "[polling]\nround_seconds = 0.3\ncores_seconds = 600\n",
    );
    let watcher = Watcher::start(&home, &lab.nodes(), "state/kilter");
    let mut console = Terminal::open(&home, &lab.nodes(), (80, 24));
    console.sees("attached").sees("2/2 up");
    heat(&lab, 1, 3, 73);
    console.press("\r").sees("73");
    assert_eq!(logins(&lab, 2), [1, 1]);

    drop(watcher);
    console.sees("the watcher has ended").loses("attached");
    heat(&lab, 1, 3, 77);
    console.sees("77");

    let watcher = Watcher::start(&home, &lab.nodes(), "state/kilter");
    console.sees("attached");
    watcher.signal(Signal::STOP);
    let ran = home.kilter(&format!("temps {}", lab.nodes())).exits(0);
    assert!(ran.err.contains("the watcher has not answered") && ran.out.contains("77"), "{ran:?}");
    console.loses("attached");
    heat(&lab, 1, 3, 79);
    console.sees("79").press("q").exits(0);
}

#[test]
fn callers_that_stall_or_talk_nonsense_harm_nobody() {
    let home = Home::new();
    let watcher = Watcher::start(&home, "--demo=240", "state/kilter");
    let mut stalled = UnixStream::connect(&watcher.socket).unwrap();
    for node in 0..240 {
        let parts = r#"{"sensors":true,"probed":true}"#;
        writeln!(stalled, r#"{{"Follow":{{"node":{node},"parts":{parts}}}}}"#).unwrap();
    }
    for nonsense in [r#"{"Run":"id"}"#, r#"{"Focus":240}"#, &"[".repeat(1000)] {
        let mut caller = UnixStream::connect(&watcher.socket).unwrap();
        writeln!(caller, "{nonsense}").unwrap();
        // It ends only if the watcher hangs up.
        _ = caller.read_to_end(&mut Vec::new());
    }
    let ran = home.kilter("temps --demo=240 --json");
    assert_eq!((ran.json()["nodes"].as_array().unwrap().len(), &*ran.err), (240, ""));
}

#[test]
fn a_watcher_of_another_version_is_named_and_left_alone() {
    let home = Home::new();
    let socket = home.write("state/kilter/demo/demo-4/watch.sock", "");
    fs::remove_file(&socket).unwrap();
    let listener = UnixListener::bind(socket).unwrap();
    let older = std::thread::spawn(move || {
        let (mut caller, mut asked) = (listener.accept().unwrap().0, Vec::new());
        let greeting = br#"{"version": "9.9.9/7", "nodes": "of another shape"}"#;
        caller.write_all(&[&(greeting.len() as u32).to_be_bytes()[..], greeting].concat()).unwrap();
        caller.read_to_end(&mut asked).unwrap()
    });
    let ran = home.kilter("temps --demo=4 --json");
    assert!(
        ran.err.contains("the watcher is Kilter 9.9.9/7") && ran.out.contains("package"),
        "{ran:?}"
    );
    assert_eq!(older.join().unwrap(), 0);
    // The socket that it leaves is no news.
    assert_eq!(home.kilter("temps --demo=4").err, "");
}

#[test]
fn a_watcher_on_another_machine_is_named() {
    let home = Home::new();
    let lock = home.write("state/kilter/demo/demo-4/watch.lock", "ops@faraway, process 7\n");
    drop(UnixListener::bind(lock.with_extension("sock")).unwrap());
    let ran = home.kilter("temps --demo=4");
    assert!(ran.err.contains("another machine (ops@faraway, process 7)"), "{ran:?}");
}

#[test]
fn status_gives_the_watchers_problems_with_the_latest_marks_and_outlasts_a_reload() {
    let home = Home::new();
    home.write("config/kilter/config.toml", "");
    let watcher = Watcher::start(&home, "--demo=48", "state/kilter");
    let first = |line: &str| home.kilter(line).exits(1).json()["problems"][0].clone();
    let id = first("status --demo=48 --json --log own")["id"].as_str().unwrap().to_owned();
    assert!(!home.read("own").contains("judged"), "{}", home.read("own"));
    home.kilter(&format!("ack {id} --demo=48 --note mine")).exits(0);
    assert!(home.kilter(&format!("status {id} --demo=48")).out.contains("mine"));

    let mut console = Terminal::open(&home, "--demo=48", (80, 24));
    console.sees("attached").press("6").sees("acknowledged");
    let greeting = || {
        let mut caller = UnixStream::connect(&watcher.socket).unwrap();
        let mut start = [0; 100];
        caller.read_exact(&mut start).map(|()| String::from_utf8_lossy(&start).into_owned())
    };
    home.write("config/kilter/config.toml", "[polling]\nround_seconds = 7\n");
    until("the reload", || greeting().is_ok_and(|it| it.contains(r#""secs":7"#)));
    home.kilter(&format!("silence {id} --demo=48 --note later")).exits(0);
    console.sees("silenced").sees("attached");
    assert!(!console.bytes().contains("has ended"));
}
