//! Recordings and history, as the commands use them.

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags};

use crate::support::{Home, project};

const HISTORY: &str = "state/kilter/demo/demo-8/history.sqlite";

fn recording() -> String {
    std::fs::read_to_string(project("tests/fixtures/recording-v1.jsonl")).unwrap()
}

/// None while the file or its tables are not there yet.
fn nodes_in(history: &Path) -> Option<u32> {
    let db = Connection::open_with_flags(history, OpenFlags::SQLITE_OPEN_READ_WRITE).ok()?;
    db.query_row("SELECT count(DISTINCT node) FROM samples", [], |row| row.get(0)).ok()
}

#[test]
fn a_replay_shows_the_recording_and_writes_no_state() {
    let home = Home::new();
    home.write("r.jsonl", recording());
    let shown = home.kilter("temps --from r.jsonl --json").exits(1).json();
    assert_eq!(shown["nodes"][0]["celsius"], 61.0);
    assert_eq!(shown["nodes"][1]["error"], "connection timed out");
    assert_eq!(home.kilter("hosts --from r.jsonl -w @rack:r1").exits(0).out, "cn001\n");
    let stranger = home.kilter("temps --from r.jsonl -w cn9 --json").exits(1).json();
    assert_eq!(stranger["nodes"][0]["error"], "not in the recording");
    assert!(!home.path("state").exists());
}

#[test]
fn a_cut_last_line_is_a_warning_and_any_other_bad_line_an_error() {
    let home = Home::new();
    home.write("r.jsonl", recording() + r#"{"node":"cn003","ti"#);
    let ran = home.kilter("hosts --from r.jsonl").exits(0);
    assert_eq!(ran.out, "cn[001-002]\n");
    assert!(ran.err.contains("r.jsonl:4: the last line is cut short"), "{}", ran.err);
    home.write("r.jsonl", recording() + "{\"node\":\"cn003\",\"ti\n" + &recording());
    home.kilter("hosts --from r.jsonl").refuses(&["r.jsonl:4:"]);
}

#[test]
fn broken_state_is_a_warning_and_never_a_failed_poll() {
    for broken in [HISTORY, &format!("{HISTORY}/folder-in-the-way")] {
        let home = Home::new();
        home.write(broken, "no database, but long enough to be taken for one");
        let ran = home.kilter("temps --demo=8 --json");
        assert!(ran.json()["nodes"][0]["celsius"].is_number() && ran.status != Some(2), "{ran:?}");
        assert!(ran.err.contains("history was not saved"), "{}", ran.err);
    }
}

/// Killed with SIGKILL when dropped.
struct Gathering(Child);

impl Drop for Gathering {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn two_writers_killed_outright_leave_sound_history_and_recordings() {
    let home = Home::new();
    // Each takes half of the nodes, so history is whole only once both have written.
    let names = home.kilter("hosts --demo=8 --format lines").exits(0).out;
    let names: Vec<_> = names.lines().collect();
    let gather = |(half, number): (&[&str], u32)| {
        let rounds = "--only temps --rounds 9999 --interval 0.2";
        let line = format!("gather --demo=8 -w {} -o {number}.jsonl {rounds}", half.join(","));
        Gathering(home.command(&line).stdout(Stdio::null()).spawn().unwrap())
    };
    let writers: Vec<_> = names.chunks(4).zip(1..).map(gather).collect();
    let deadline = Instant::now() + Duration::from_secs(120);
    while nodes_in(&home.path(HISTORY)) != Some(8) {
        assert!(Instant::now() < deadline, "history was not written");
        std::thread::sleep(Duration::from_millis(100));
    }
    drop(writers);

    let next = home.kilter("temps --demo=8");
    assert!(next.status != Some(2) && !next.err.contains("history"), "{next:?}");
    let db = Connection::open(home.path(HISTORY)).unwrap();
    let verdict: String = db.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
    let recorded = home.kilter("hosts --from 1.jsonl --format lines").exits(0).out;
    assert_eq!(recorded.lines().collect::<Vec<_>>(), names[..4]);
}
