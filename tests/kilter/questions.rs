//! `get`, `exec` and the fleet's `diff --since`.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::ssh_lab::output_of;
use crate::support::{Home, Ran, SshLab, Terminal, project, until};

/// These fields of each item of a list.
fn fields(list: &Value, names: &[&str]) -> Value {
    let item = |item: &Value| Value::from_iter(names.iter().map(|name| item[name].clone()));
    list.as_array().unwrap().iter().map(item).collect()
}

/// On the 2nd n1 has another kernel, a package more and one less. n3 cannot read its sysctls any
/// more, n4 is down, and n5 is new.
fn two_days(home: &Home) {
    let usual = json!({ "kernel/release": "5.14", "package/old": "1", "sysctl/vm.x": "", "sysctl/fs.file-nr": "1" });
    let line = |node: &str, day: u8, mut rest: Value| {
        (rest["node"], rest["time"]) = (node.into(), format!("2026-01-0{day}T03:00:00Z").into());
        format!("{rest}\n")
    };
    let first = ["n1", "n2", "n3", "n4"].map(|node| line(node, 1, json!({ "facts": usual })));
    let mut counted = usual.clone();
    counted["sysctl/fs.file-nr"] = "2".into();
    let upgraded = json!({ "kernel/release": "6.1\u{1b}[2J", "package/new": "2", "sysctl/vm.x": "", "cmdline/password": "hunter2hunter2" });
    let blind = json!({ "kernel/release": "5.14", "package/old": "1" });
    let second = [
        line("n1", 2, json!({ "facts": upgraded })),
        line("n2", 2, json!({ "facts": counted })),
        line("n3", 2, json!({ "facts": blind, "unread": { "sysctl/": "denied" } })),
        line("n4", 2, json!({ "error": "no route" })),
        line("n5", 2, json!({ "facts": usual })),
    ];
    home.write("days.jsonl", first.concat() + &*second.concat());
}

#[test]
fn get_tells_absent_empty_unread_and_unreachable_apart() {
    let home = Home::new();
    two_days(&home);
    let get = |rest: &str| home.kilter(&format!("get --from days.jsonl {rest}"));
    let all = get("sysctl/vm.x 'package/n*' --json").exits(1).json();
    let expected = json!([
        ["sysctl/vm.x", "", ["n1", "n2", "n5"]],
        ["package/new", null, ["n2", "n3", "n5"]],
        ["package/new", "2", ["n1"]],
    ]);
    assert_eq!(fields(&all["values"], &["key", "value", "nodes"]), expected);
    assert_eq!(
        all["unread"],
        json!([{ "key": "sysctl/vm.x", "reason": "denied", "nodes": ["n3"] }])
    );
    assert_eq!(all["unreachable"], json!([{ "reason": "no route", "nodes": ["n4"] }]));

    let text = get("kernel/release 'cmdline/*' -x n4").exits(0).out;
    assert!(text.contains("n[2-3,5] (3)") && text.contains("<secret:"), "{text}");
    assert!(!text.contains('\u{1b}') && !text.contains("hunter2"), "{text}");
    get("kernel/relaese").refuses(&["did you mean", "kernel/release"]);
    get("release").refuses(&["did you mean", "kernel/release"]);
    get("'nothing/*'").refuses(&["matches nothing/*"]);
    assert!(get("package/olf -x n4").exits(1).err.contains("package/old"));
}

#[test]
fn get_gives_readings_and_completes_keys_from_history() {
    let home = Home::new();
    let keys = |start: &str| home.kilter(&format!("get --keys {start}")).exits(0).out;
    assert_eq!(keys("package/"), "package/\n");
    let line = "get --demo=2 'fs/*/used' sensor/cpu package/munge label/rack --json";
    let values = home.kilter(line).exits(0).json()["values"].clone();
    let of = |key: &str| values.as_array().unwrap().iter().find(|it| it["key"] == key).unwrap();
    assert!(of("fs/(root)/used")["value"].is_number() && of("fs/(root)/used")["unit"] == "%");
    assert!(
        of("sensor/cpu")["value"].as_f64() > Some(20.0) && of("label/rack")["value"].is_string()
    );
    assert_eq!(keys("package/m"), "package/munge\n");
    // Only some modules are looked for, so this one is not known to be absent.
    home.kilter("get --demo=2 module/ext4").refuses(&["no probe looks for"]);

    home.write("complete", home.kilter("completions bash").exits(0).out);
    let typed = format!(
        ". ./complete; COMP_WORDS=({} get 'fs/\\(root\\)/us'); COMP_CWORD=2; _kilter_keys; echo $COMPREPLY",
        env!("CARGO_BIN_EXE_kilter")
    );
    let mut bash = Command::new("bash");
    bash.args(["-c", &typed]).envs(home.environment()).current_dir(home.path(""));
    assert_eq!(output_of(&mut bash), "fs/\\(root\\)/used\n");
    for shell in ["zsh", "fish"] {
        assert!(home.kilter(&format!("completions {shell}")).out.contains("kilter get --keys"));
    }
}

#[test]
fn the_fleets_diff_names_what_it_cannot_compare() {
    let home = Home::new();
    two_days(&home);
    let diff = |rest: &str| home.kilter(&format!("diff --from days.jsonl --since 12h {rest}"));
    let all = diff("--json").exits(1).json();
    let expected = json!([
        ["kernel/release", "5.14", "6.1\u{1b}[2J", ["n1"], null],
        ["package/new", null, "2", ["n1"], null],
        ["package/old", "1", null, ["n1"], null],
    ]);
    let changes = fields(&all["changes"], &["key", "from", "to", "nodes", "run"]);
    assert_eq!(changes.as_array().unwrap()[1..], expected.as_array().unwrap()[..]);
    assert_eq!(all["changes"][1]["after"], "2026-01-01T03:00:00Z");
    assert_eq!(all["unchanged"], json!(["n2"]));
    let gaps = json!([["no history that far back", ["n5"]], ["unreachable: no route", ["n4"]]]);
    assert_eq!(fields(&all["not_compared"], &["reason", "nodes"]), gaps);
    assert_eq!(all["unread"], json!([{ "key": "sysctl/vm.x", "nodes": ["n3"] }]));
    assert!(diff("-w n2").exits(0).out.contains("0 nodes changed, 1 unchanged"));
    diff("-w n[1-2] --key 'sysctl/*'").exits(0);
    let stale = home.kilter("diff --from days.jsonl --since 2026-01-03 -w n2").exits(1).out;
    assert!(stale.contains("n2 (1): not read since then"), "{stale}");
    diff("--key kernel/relaese").refuses(&["did you mean"]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn the_fleets_diff_credits_a_run_with_its_own_changes_only() {
    let (home, lab) = (Home::new(), SshLab::up(3));
    let kilter = |line: &str| home.kilter(&format!("{line} {}", lab.nodes()));
    let set =
        |node, value| std::fs::write(lab.node_path(node, "sysctl/vm/swappiness"), value).unwrap();
    let changes = |since: jiff::Timestamp| {
        let all = kilter(&format!("diff --since {since} --key 'sysctl*swappiness' --json")).json();
        fields(&all["changes"], &["key", "from", "to", "nodes", "action"])
    };
    (1..=3).for_each(|node| set(node, "60\n"));
    lab.ssh(1, "sed -i '/swappiness/s/10/60/' /etc/sysctl.conf");
    home.write("intent.toml", "");
    home.kilter("intend sysctl/vm.swappiness 10 --reason site --intent intent.toml").exits(0);
    kilter("fix --intent intent.toml --key 'sysctl*swappiness' -o plan.json");
    let before = jiff::Timestamp::now();
    kilter("apply plan.json --yes -x node0003").exits(0);
    // By hand: the run's value on a node that it left out, and another over what it wrote.
    set(3, "10\n");
    set(2, "11\n");
    let expected = json!([
        ["sysctl/vm.swappiness", "60", "10", ["node0003"], null],
        ["sysctl/vm.swappiness", "60", "11", ["node0002"], null],
        ["sysctl-boot/vm.swappiness", "60", "10", ["node0001"], "apply"],
        ["sysctl/vm.swappiness", "60", "10", ["node0001"], "apply"],
    ]);
    assert_eq!(changes(before), expected);

    let applied = jiff::Timestamp::now();
    set(2, "10\n");
    home.kilter(&format!("undo last --yes -w node0001 -F {}", lab.path("ssh_config").display()))
        .exits(0);
    let expected = json!([
        ["sysctl/vm.swappiness", "11", "10", ["node0002"], null],
        ["sysctl-boot/vm.swappiness", "10", "60", ["node0001"], "undo"],
        ["sysctl/vm.swappiness", "10", "60", ["node0001"], "undo"],
    ]);
    assert_eq!(changes(applied), expected);
}

#[test]
fn a_new_identity_is_a_change_and_what_was_never_read_is_named() {
    let home = Home::new();
    let lines = [(1, "/dev/sda"), (2, "/dev/sdb")].map(|(day, root)| {
        let (time, facts) = (format!("2026-01-0{day}T03:00:00Z"), json!({ "cmdline/root": root }));
        json!({ "node": "n1", "time": time, "facts": facts, "unread": { "sshd/": "denied" } })
    });
    home.write("boots.jsonl", format!("{}\n{}\n", lines[0], lines[1]));
    let all = home.kilter("diff --from boots.jsonl --since 1h --json").exits(1).json();
    assert_eq!(fields(&all["changes"], &["key", "to"]), json!([["cmdline/root", "/dev/sdb"]]));
    assert_eq!(all["never_read"], json!([{ "key": "sshd/", "nodes": ["n1"] }]));
}

#[test]
fn a_whole_file_is_credited_by_its_hash() {
    let home = Home::new();
    let kilter = |line: &str| home.kilter(&format!("{line} --demo=16"));
    let file = "/etc/modprobe.d/x.conf";
    home.write("x.conf", "options x y=1\n");
    kilter("drift");
    kilter(&format!("rollout file x.conf {file} -w cn01 -o plan.json"));
    let before = jiff::Timestamp::now();
    let run = kilter("apply plan.json --yes --json").exits(0).json()["run"].clone();
    let all = kilter(&format!("diff --since {before} --json")).exits(1).json();
    assert_eq!(fields(&all["changes"], &["key", "run"]), json!([[format!("file{file}"), run]]));
    // A file that one node lacks has a diff too.
    let shown = kilter("diff cn02 cn01 --key 'file/*'").exits(1).out;
    assert!(shown.contains("+options x y=1"), "{shown}");
}

#[test]
fn exec_is_guarded_and_logged_and_never_undone() {
    let home = Home::new();
    two_days(&home);
    let exec = |rest: &str| home.kilter(&format!("exec --demo=4 -x cn02 {rest}"));
    exec("true").refuses(&["cn[01,03-04] (3 nodes), as a simulated root", "--yes"]);
    exec("true --yes --read-only").refuses(&["read-only"]);
    exec("--yes -- reboot -w cn01").refuses(&["put it before --"]);
    exec("--fanout 2 -- grep -w root /etc/passwd").refuses(&["2 at a time", "--yes"]);
    exec("' ' --yes").refuses(&["empty"]);
    home.kilter("exec true --yes --from days.jsonl").refuses(&["a recording"]);
    assert_eq!(home.kilter("log --demo=4").out, "No run is on record.\n");
    assert!(exec("--yes -- reboot now").exits(1).out.contains("knows only these"));

    home.write("config/kilter/config.toml", "require_approval = true");
    exec("true --yes").refuses(&["require_approval", "--without-approval"]);
    let ran = exec("'echo password=hunter2hunter2' --yes --json --without-approval outage")
        .exits(0)
        .json();
    assert_eq!(ran["results"][0]["stdout"], "password=hunter2hunter2\n");
    let (id, log) =
        (ran["id"].as_str().unwrap(), home.kilter("log --demo=4 --json").exits(0).json());
    let expected =
        json!([["echo password=<secret>", "outage", "finished"], ["reboot now", null, "finished"]]);
    assert_eq!(fields(&log["commands"], &["command", "without_approval", "state"]), expected);
    assert!(!home.read(log["commands"][0]["journal"].as_str().unwrap()).contains("hunter2"));
    home.kilter("undo last --demo=4 --yes").refuses(&["there is no run"]);
    home.kilter(&format!("undo {id} --demo=4 --yes")).refuses(&["cannot be undone"]);

    let kept = std::fs::read(project("tests/fixtures/command-v1.jsonl")).unwrap();
    home.write("state/kilter/demo/demo-4/commands/5e1f00aa.jsonl", kept);
    let story = home.kilter("log 5e1f --demo=4").exits(0).out;
    assert!(story.contains("cn04: MAY STILL BE RUNNING: connection lost"), "{story}");
    assert!(story.contains("without approval: outage") && !story.contains(id), "{story}");
}

fn exec_on(home: &Home, lab: &SshLab, command: &str, rest: &str) -> Command {
    home.command(&format!(
        "exec {} --yes {rest} {}",
        shlex::try_quote(command).unwrap(),
        lab.nodes()
    ))
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn exec_folds_caps_and_compares_what_real_nodes_print() {
    let (home, lab) = (Home::new(), SshLab::up(4));
    let exec = |command, rest| Ran::from(exec_on(&home, &lab, command, rest).output().unwrap());
    lab.ssh(3, "echo odd >/tmp/word");
    lab.stop(4);
    let command = r"cat; echo 'it''s' >>/tmp/ran; printf 'a\033[2J\n'; cat /tmp/word";
    let results = exec(command, "--json --diff").exits(1).json()["results"].clone();
    let expected = json!([
        [["node0001", "node0002"], "exited", 1, "a\u{1b}[2J\n"],
        [["node0003"], "exited", 0, "a\u{1b}[2J\nodd\n"],
        [["node0004"], "not-run", null, ""],
    ]);
    assert_eq!(fields(&results, &["nodes", "ending", "status", "stdout"]), expected);
    assert_eq!(results[0]["stderr"], "cat: /tmp/word: No such file or directory\n");
    assert!(results[1]["diff"].as_str().unwrap().contains("+ odd\n"));
    assert_eq!(lab.ssh(1, "cat /tmp/ran"), "its\n");

    // What a command leaves in the background on purpose stays.
    exec("(sleep 1; touch /tmp/later) >/dev/null 2>&1 & exit 124", "-x node[0002-0004]").exits(1);
    until("the background job", || lab.ssh(1, "ls /tmp").contains("later"));

    // The cap cuts the output, and lets the command run to its end.
    let flood = r"printf '\033'; seq 200000; seq 200000 >&2 && touch /tmp/whole";
    let text = exec(flood, "--max-output 1 -x node0004").exits(1).out;
    assert!(text.starts_with("node[0001-0003] (3): exit 0; output cut"), "{text}");
    assert!(text.len() < 8_000 && !text.contains('\u{1b}'));
    lab.ssh(2, "test -e /tmp/whole");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn exec_names_a_whole_group_that_answered_in_parts() {
    let (home, lab) = (Home::new(), SshLab::up(2));
    lab.ssh(1, "touch /tmp/go");
    let mut command = exec_on(&home, &lab, "until [ -e /tmp/go ]; do sleep 0.1; done; echo a", "");
    let out = std::fs::File::create(home.path("out")).unwrap();
    let child = command.stdout(out).stderr(Stdio::piped()).spawn().unwrap();
    until("the first node", || home.read("out").contains("node0001 (1)"));
    lab.ssh(2, "touch /tmp/go");
    let said = Ran::from(child.wait_with_output().unwrap()).exits(0).err;
    assert!(home.read("out").ends_with("node0002 (1): exit 0\n  (as node0001 above)\n"));
    assert!(said.contains("as node0001 in all: node[0001-0002] (2): exit 0"), "{said}");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn exec_leaves_nothing_running_unnoticed() {
    let (home, lab) = (Home::new(), SshLab::up(2));
    let sleepers = |node| lab.ssh(node, "cat /proc/[0-9]*/comm 2>/dev/null | grep -c '^nap$' || :");
    (1..=2).for_each(|node| drop(lab.ssh(node, "ln -s /bin/sleep /tmp/nap")));
    // One node is deaf to TERM, and on the other only a child in the background is left.
    lab.ssh(1, "touch /tmp/deaf");
    let command =
        "echo begun; if [ -e /tmp/deaf ]; then trap '' TERM; /tmp/nap 99; fi; /tmp/nap 99 &";
    let late = Ran::from(exec_on(&home, &lab, command, "--timeout 1 --json").output().unwrap());
    let expected = json!([[["node0001", "node0002"], "timed-out", "begun\n"]]);
    assert_eq!(fields(&late.exits(1).json()["results"], &["nodes", "ending", "stdout"]), expected);
    assert_eq!([sleepers(1), sleepers(2)], ["0\n", "0\n"]);

    let start = |rest: &str| {
        let mut command = exec_on(&home, &lab, "echo . >>/tmp/ran; /tmp/nap 99", rest);
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        until("the command to start", || sleepers(1) == "1\n");
        child
    };
    let logged = || {
        home.kilter(&format!("log -n 1 --json {}", lab.nodes())).json()["commands"][0]["state"]
            .clone()
    };
    let child = start("--fanout 1 --json");
    assert_eq!(logged(), "running");
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let stopped = Ran::from(child.wait_with_output().unwrap()).exits(1).json();
    assert_eq!(fields(&stopped["results"], &["ending"]), json!([["stopped"], ["not-run"]]));

    // The node keeps the deadline by itself.
    let mut child = start("--timeout 2 -x node0002");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(logged(), "interrupted");
    until("the node to end it", || sleepers(1) == "0\n");

    let child = start("--json -x node0002");
    assert_eq!(lab.ssh(1, "cat /tmp/ran"), ".\n.\n.\n");
    lab.stop(1);
    let lost = Ran::from(child.wait_with_output().unwrap()).exits(1).json();
    assert_eq!(
        fields(&lost["results"], &["ending", "reason"]),
        json!([["unknown", "connection lost"]])
    );
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn the_console_runs_commands_over_its_own_connections() {
    let (home, lab) = (Home::new(), SshLab::up(2));
    lab.ssh(2, "touch /tmp/slow");
    let mut terminal = Terminal::open(&home, &lab.nodes(), (80, 24));
    terminal.sees("2/2 up");
    let logins = || [1, 2].map(|node| lab.logged(node, "Accepted"));
    let before = logins();
    terminal.press("VE").sees("(2 nodes)").press("[ -e /tmp/slow ] && sleep 99; echo qu''ick\r");
    terminal.sees("Run on 2 nodes?").sees(", as ").press("2\r");
    terminal.sees("quick").sees("waiting for node0002").press("X").sees("stopped on 1 node");
    terminal.press(":run\rget kernel/release\r").sees("node[0001-0002] (2)");
    terminal.press("q:run\rget hw/cpus -w node0002\r").sees("node0002 (1)");
    assert_eq!(logins(), before);
}
