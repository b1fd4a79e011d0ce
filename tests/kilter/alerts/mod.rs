//! A watcher's receivers and metrics, and `--log`. Every receiver is one of ours, on loopback.

mod log;
mod prometheus;

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::{Home, Running, until};

/// It has warnings and critical problems from the first look.
const DEMO: &str = "--demo=48";

/// A watcher on the demo, and where it serves its metrics.
fn watcher(home: &Home, flags: &str) -> (Running, String) {
    let mut command = home.command(&format!("watch {DEMO} --listen 127.0.0.1:0 {flags}"));
    let [out, err] = ["out", "err"].map(|name| File::create(home.path(name)).unwrap());
    let running = Running(command.stdout(out).stderr(err).spawn().unwrap());
    until("the watcher's first line", || home.read("err").contains('\n'));
    let said = home.read("err");
    let address = said.split_once("metrics at http://").unwrap_or_else(|| panic!("{said}")).1;
    (running, address.split('/').next().unwrap().to_owned())
}

/// The body of the answer, if there is a server.
fn get(address: &str, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut answer).ok()?;
    Some(answer.split_once("\r\n\r\n")?.1.to_owned())
}

fn program(home: &Home, name: &str, script: &str) {
    let path = home.write(name, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

/// The ids of the problems that page, as a `status` opens them.
fn open_problems(home: &Home) -> Vec<String> {
    let status = home.kilter(&format!("status {DEMO} --json")).exits(1).json();
    let paging =
        status["problems"].as_array().unwrap().iter().filter(|it| it["severity"] != "note");
    paging.map(|it| it["id"].as_str().unwrap().to_owned()).collect()
}

/// Each event that these lines of JSON have of a problem.
fn events_of(id: &str, lines: &str) -> Vec<String> {
    let events = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let own = events.filter(|it| it["problem"]["id"] == id && it["event"] != "changed");
    own.map(|it| it["event"].as_str().unwrap().to_owned()).collect()
}

/// A server that keeps the heads and the bodies of the requests that it accepts.
struct Hook {
    address: String,
    heard: Arc<Mutex<(String, String)>>,
}

impl Hook {
    /// `status` chooses the answer to a body.
    fn new(mut status: impl FnMut(&str) -> u16 + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hook =
            Self { address: listener.local_addr().unwrap().to_string(), heard: Arc::default() };
        let heard = hook.heard.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let lines = reader.by_ref().lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|it| {
                    it.to_lowercase().strip_prefix("content-length: ")?.parse().ok()
                });
                let body =
                    std::io::read_to_string(reader.take(length.unwrap_or(0))).unwrap_or_default();
                let status = status(&body);
                if status == 200 {
                    let (heads, bodies) = &mut *heard.lock().unwrap();
                    *heads += &head.join("\n");
                    *bodies += &format!("{}\n", body.trim_end());
                }
                _ = write!(
                    &stream,
                    "HTTP/1.1 {status} X\r\nlocation: /\r\ncontent-length: 0\r\n\r\n"
                );
            }
        });
        hook
    }

    fn bodies(&self) -> String {
        self.heard.lock().unwrap().1.clone()
    }
}

#[test]
fn each_receiver_hears_of_each_problem_once_whatever_the_others_do_and_across_a_crash() {
    let home = Home::new();
    let ids = open_problems(&home);
    let [silenced, refused, first, ..] = &ids[..] else { panic!("{ids:?}") };
    home.kilter(&format!("silence {silenced} {DEMO} --note parts")).exits(0);
    program(&home, "pager", "cat >>paged");
    program(
        &home,
        "broken",
        "test -e mended || { echo 'no route to https://sms/SECRET' >&2; exit 3; }; cat >>late",
    );
    ["paged", "late"].into_iter().for_each(|name| _ = home.write(name, ""));
    let (mut failures, unwanted) = ([500, 302].into_iter(), refused.clone());
    let hook = Hook::new(move |body| {
        failures.next().unwrap_or(if body.contains(&unwanted) { 400 } else { 200 })
    });
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!(
        "--json --log log --log-level debug --webhook http://{}/SECRET --notify ./broken --notify ./pager \
         --webhook http://ops:SECRET@{}/SECRET?key=SECRET",
        hanging.local_addr().unwrap(),
        hook.address
    );

    let (running, address) = watcher(&home, &flags);
    let has_all = |lines: String, from: usize| {
        ids[from..].iter().all(|id| events_of(id, &lines) == ["opened"])
    };
    until("the pages", || {
        has_all(home.read("paged"), 1) && has_all(hook.bodies(), 2) && has_all(home.read("out"), 0)
    });
    assert!(events_of(silenced, &home.read("paged")).is_empty());
    let heads = hook.heard.lock().unwrap().0.clone();
    assert!(
        heads.contains("POST /SECRET?key=SECRET ") && heads.contains("Basic b3BzOlNFQ1JFVA=="),
        "{heads}"
    );
    let metrics = || get(&address, "/metrics").unwrap();
    until("the failure", || {
        metrics().contains("kilter_receiver_failing{receiver=\"program broken\"} 1")
    });
    for receiver in ["program pager", "standard output"] {
        until("the pages to be saved", || {
            let page = metrics();
            let is_0 = |name| page.contains(&format!("_{name}{{receiver=\"{receiver}\"}} 0"));
            is_0("waiting") && !is_0("sent_total")
        });
    }
    assert!(
        home.read("err")
            .contains("cannot tell program broken: it ended with exit status: 3 (no route to")
    );
    for shown in [metrics(), home.read("err"), home.read("out"), home.read("log")] {
        assert!(!shown.contains("SECRET"), "{shown}");
    }
    drop(running);

    home.kilter(&format!("close {first} {DEMO} --note retired")).exits(0);
    home.write("mended", "");
    let _running = watcher(&home, &flags);
    until("the end", || events_of(first, &home.read("paged")) == ["opened", "cleared"]);
    until("the mended pager", || events_of(first, &home.read("late")) == ["cleared"]);
    assert_eq!(
        [home.read("paged"), home.read("late")].map(|it| events_of(refused, &it)),
        [["opened"]; 2]
    );
    assert!(events_of(refused, &home.read("out")).is_empty());
}

#[test]
fn clients_that_say_nothing_do_not_keep_a_scrape_out() {
    let home = Home::new();
    let (_running, address) = watcher(&home, "");
    let _silent: Vec<_> = (0..100).map(|_| TcpStream::connect(&address).unwrap()).collect();
    assert!(
        get(&address, "/metrics").unwrap().contains("kilter_watch_duty_age_seconds{duty=\"heat\"}")
    );
    assert_eq!(get(&address, "/").unwrap(), "Kilter serves /metrics.\n");
    home.kilter(&format!("watch --demo=4 --state other --listen {address}"))
        .refuses(&["cannot listen on", "HOST:PORT"]);
}

#[test]
fn receivers_come_from_the_settings_and_a_wrong_one_is_refused_without_its_secret() {
    let (home, hook) = (Home::new(), Hook::new(|_| 200));
    program(&home, "config/kilter/say", "echo \"$1 $KILTER_EVENT $KILTER_TEXT\" >>said");
    let settings =
        |text: &str| home.write("config/kilter/config.toml", format!("[notify]\n{text}\n"));
    settings(&format!("program = \"./say 'to ops'\"\nwebhook = [\"http://{}/x\"]", hook.address));
    let told = home.kilter("watch --test -w n1").exits(0).out;
    assert_eq!(told, format!("program say: told\nwebhook {}: told\n", hook.address));
    assert!(
        home.read("said").starts_with("to ops opened ") && hook.bodies().contains("\"cleared\"")
    );
    home.kilter("watch --test --demo=4").refuses(&["no receiver"]);
    assert!(
        home.kilter("watch --test -w n1 --notify false")
            .exits(1)
            .out
            .starts_with("program false: failed")
    );

    home.kilter("watch --demo=4 --notify ./absent").refuses(&["cannot run `./absent`"]);
    for (line, said) in [
        ("webhook = \"hooks/SECRET\"", "must begin with http"),
        ("webhook = \"https://hooks/SECRET", "config.toml:2"),
        ("webhok = \"https://hooks/SECRET\"", "webhook"),
        ("alertmanager = 9093", "text in quotes"),
    ] {
        settings(line);
        let refusal = home.kilter("watch --test -w n1").exits(2).err;
        assert!(refusal.contains(said) && !refusal.contains("SECRET"), "{refusal}");
    }
}
