//! Recordings and history, as the commands use them.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags};

use crate::support::{Home, Ran, Running, project};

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

#[test]
fn two_writers_killed_outright_leave_sound_history_and_recordings() {
    let home = Home::new();
    // Each takes half of the nodes, so history is whole only once both have written.
    let names = home.kilter("hosts --demo=8 --format lines").exits(0).out;
    let names: Vec<_> = names.lines().collect();
    let gather = |(half, number): (&[&str], u32)| {
        let rounds = "--only temps --rounds 9999 --interval 0.2";
        let line = format!("gather --demo=8 -w {} -o {number}.jsonl {rounds}", half.join(","));
        Running(home.command(&line).stdout(Stdio::null()).spawn().unwrap())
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

fn mode(home: &Home, name: &str) -> u32 {
    home.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn state_and_recordings_are_private() {
    let home = Home::new();
    home.kilter("gather --demo=8 -o night.jsonl");
    let modes = ["night.jsonl", HISTORY, "state/kilter/demo/demo-8"].map(|name| mode(&home, name));
    assert_eq!(modes, [0o600, 0o600, 0o700]);
}

#[test]
fn an_output_never_replaces_an_input() {
    let home = Home::new();
    let inputs = [
        ("r.jsonl", recording()),
        ("intent.toml", "version = 1\n".to_owned()),
        ("hosts", "cn1\n".to_owned()),
        ("ssh_config", "ProxyCommand false\n".to_owned()),
    ];
    inputs.iter().for_each(|(name, text)| _ = home.write(name, text));
    std::os::unix::fs::symlink("r.jsonl", home.path("link")).unwrap();
    for line in [
        "fix --from r.jsonl -o r.jsonl",
        "fix --from r.jsonl -o link",
        "fix --demo=8 --intent intent.toml -o ./intent.toml",
        "gather -i hosts -F ssh_config -o hosts",
        "gather -i hosts -F ssh_config -o ssh_config",
    ] {
        home.kilter(line).refuses(&["one of this command's inputs"]);
    }
    inputs.iter().for_each(|(name, text)| assert_eq!(home.read(name), *text));
}

#[test]
fn an_old_recording_outlives_a_gather_that_fails() {
    let home = Home::new();
    home.write("night.jsonl", recording());
    home.write("ssh_config", "ProxyCommand false\n");
    home.kilter("gather -w cn[1-2] -F ssh_config -o night.jsonl").refuses(&["left as it was"]);
    assert_eq!(home.read("night.jsonl"), recording());

    // A limit on the size of files stands for a full disk.
    let line = format!(
        "trap '' XFSZ; ulimit -f 8; exec {} gather --demo=8 -o night.jsonl",
        env!("CARGO_BIN_EXE_kilter")
    );
    let mut limited = Command::new("sh");
    limited.args(["-c", &line]).current_dir(home.path("")).env_clear().envs(home.environment());
    Ran::from(limited.output().unwrap()).refuses(&["left as it was", "night.jsonl.partial"]);
    assert_eq!(home.read("night.jsonl"), recording());

    home.kilter("gather --demo=8 -o night.jsonl");
    assert_eq!(home.kilter("hosts --from night.jsonl --format lines").out.lines().count(), 8);
    assert!(!home.path("night.jsonl.old").exists());
}

#[test]
fn a_recording_opens_from_a_pipe_and_with_a_byte_order_mark() {
    let home = Home::new();
    let wide = format!("\u{feff}{}", recording())
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    home.write("wide.jsonl", wide);
    assert_eq!(home.kilter("hosts --from wide.jsonl").exits(0).out, "cn[001-002]\n");
    let (pipe, mut feed) = std::io::pipe().unwrap();
    feed.write_all(recording().as_bytes()).unwrap();
    drop(feed);
    let piped = home.command("hosts --from /dev/stdin").stdin(pipe).output().unwrap();
    assert_eq!(Ran::from(piped).exits(0).out, "cn[001-002]\n");
}

#[test]
fn an_x_that_misses_is_a_warning_to_readers_and_stops_writers() {
    let home = Home::new();
    let ran = home.kilter("hosts -w cn[01-04] -x cn03-cn04").exits(0);
    assert!(ran.err.contains("did you mean -x 'cn[03-04]'?"), "{ran:?}");
    home.kilter("fix --demo -o plan.json").exits(1);
    home.kilter("apply plan.json --demo --yes -x nowhere7").refuses(&["nothing was changed"]);
    assert_eq!(home.kilter("log --demo --json").json()["runs"], serde_json::json!([]));
}

#[test]
fn secrets_are_scrubbed_from_old_history_and_masked_in_old_recordings() {
    let home = Home::new();
    let old = std::fs::read(project("tests/fixtures/history-v1.sqlite")).unwrap();
    let paths =
        [HISTORY, "state/kilter/demo/retired/history.sqlite"].map(|it| home.write(it, &old));
    for path in &paths {
        let planted = r#"
            INSERT INTO names VALUES (90, 'cmdline/rootpw'), (91, 'cmdline/https://a:S3CRET@b/ks');
            INSERT INTO changes VALUES (90, 1, 5, 1, 'S3CRET1', 'S3CRET2'), (90, 1, 6, 1, 'S3CRET3', '');
            DELETE FROM changes WHERE time = 6;
            UPDATE facts SET facts = json_insert(facts, '$.values[#]', json('[90, "S3CRET2"]'));"#;
        Connection::open(path).unwrap().execute_batch(planted).unwrap();
    }
    home.kilter("temps --demo=8");
    for path in &paths {
        for file in path.parent().unwrap().read_dir().unwrap().flatten() {
            let bytes = std::fs::read(file.path()).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains("S3CRET"), "{file:?}");
        }
        let select = "SELECT old != new AND instr(facts, new) FROM changes, facts WHERE key = 90";
        assert_eq!(
            Connection::open(path).unwrap().query_row(select, [], |row| row.get(0)),
            Ok(true)
        );
    }

    let line = |(node, time): (u32, u32)| {
        let facts = serde_json::json!({"cmdline/rootpw": format!("S3CRET{}", node * time / 5)});
        let time = format!("2026-01-05T0{time}:00:00Z");
        serde_json::json!({"node": format!("n{node}"), "time": time, "facts": facts}).to_string()
            + "\n"
    };
    home.write(
        "r.jsonl",
        (1..=5).flat_map(|node| [(node, 0), (node, 1)]).map(line).collect::<String>(),
    );
    let found = home.kilter("drift --from r.jsonl --json").exits(1);
    assert_eq!(found.json()["findings"][0]["nodes"], serde_json::json!(["n5"]));
    assert!(!found.out.contains("S3CRET"), "{found:?}");
}

#[test]
fn two_inventories_with_the_same_names_keep_their_own_history() {
    let home = Home::new();
    home.write("ssh_config", "ProxyCommand false\n");
    for address in ["a", "b", "a"] {
        home.write(
            "hosts.toml",
            format!("[[hosts]]\nnodes = 'cn1'\nssh = {{ address = '{address}' }}"),
        );
        home.kilter("temps -i hosts.toml -F ssh_config").exits(1);
    }
    let clusters = home.path("state/kilter/clusters").read_dir().unwrap().flatten();
    let nodes = clusters.map(|cluster| nodes_in(&cluster.path().join("history.sqlite")));
    assert_eq!(Vec::from_iter(nodes), [Some(1), Some(1)]);
}

#[test]
fn standard_output_that_appends_to_a_file_keeps_what_it_held() {
    let home = Home::new();
    for line in ["gather --demo=8 -o /dev/stdout", "fix --demo=8 -o /dev/stdout"] {
        let path = home.write("all", recording());
        let file = std::fs::File::options().append(true).open(path).unwrap();
        home.command(line).stdout(file).output().unwrap();
        assert!(home.read("all").strip_prefix(&recording()).unwrap().contains("\"kilter\""));
    }
}

#[test]
fn a_node_that_is_looked_at_seldom_is_forecast_from_the_last_day() {
    let home = Home::new();
    let line = |hour: u32| {
        let sensors = serde_json::json!([{"kind": "package", "celsius": 50 + hour}]);
        let time = format!("2026-01-05T0{hour}:00:00Z");
        serde_json::json!({"node": "n1", "time": time, "sensors": sensors}).to_string() + "\n"
    };
    home.write("r.jsonl", [0, 2, 4, 6].map(line).concat());
    let ran = home.kilter("forecast --from r.jsonl --metric temperature --json");
    assert_eq!(ran.json()["series"][0]["samples"], 4);
}
