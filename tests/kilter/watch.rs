//! `kilter status` and `kilter watch`: problems are opened, kept and cleared with nobody there.

use std::fs::{self, File};
use std::process::Child;

use serde_json::Value;

use crate::support::{Home, SshLab, until};

/// A watcher, which is killed as by a crash when this is dropped.
struct Watching<'a>(Child, &'a Home);

impl<'a> Watching<'a> {
    fn start(home: &'a Home, nodes: &str) -> Self {
        let events = File::create(home.path("events")).unwrap();
        Self(home.command(&format!("watch --json {nodes}")).stdout(events).spawn().unwrap(), home)
    }

    /// The problems of a kind of which this event was told.
    fn told(&self, event: &str, kind: &str) -> Vec<Value> {
        let text = self.1.read("events");
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let events = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        let wanted = events.filter(|it| it["event"] == event && it["problem"]["kind"] == kind);
        wanted.map(|it| it["problem"].clone()).collect()
    }

    #[track_caller]
    fn awaits(&self, event: &str, kind: &str, node: &str) -> Value {
        let is_on = |it: &Value| it["nodes"].as_array().unwrap().contains(&node.into());
        let find = || self.told(event, kind).into_iter().find(is_on);
        until(&format!("{event} {kind} on {node}"), || find().is_some());
        find().unwrap()
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn of_kind<'a>(status: &'a Value, kind: &str) -> &'a Value {
    status["problems"].as_array().unwrap().iter().find(|it| it["kind"] == kind).unwrap()
}

#[test]
fn a_problem_keeps_its_id_and_its_mark_and_bars_its_nodes() {
    let home = Home::new();
    let first = home.kilter("status --demo=48 --json").exits(1).json();
    let is_fault = |it: &&Value| it["kind"] == "drift" && it["unfit"] == true;
    let drift = first["problems"].as_array().unwrap().iter().find(is_fault).unwrap();
    let (id, node) = (drift["id"].as_str().unwrap(), drift["nodes"][0].as_str().unwrap());
    home.kilter(&format!("silence {id} --demo=48 --note '<b>parts</b>' --until 2h")).exits(0);
    home.kilter("ack zz --demo=48 --note x").refuses(&["no problem \"zz\"", "kilter status"]);

    let again = home.kilter(&format!("status {id} --demo=48 --json")).exits(1).json();
    assert_eq!((&again["since"], &again["mark"]["kind"]), (&drift["since"], &"silenced".into()));
    let handover = home.kilter("status --demo=48 --since 8h").exits(1).out;
    for part in ["Nobody watched from", "## What is open", r"\<b\>parts\</b\>", "## Whose jobs"] {
        assert!(handover.contains(part), "no {part} in:\n{handover}");
    }

    let barred = format!("problem {id}");
    assert!(
        home.kilter("select --nodes 2 --prefer cool=1 --busy --demo=48")
            .exits(0)
            .err
            .contains(&barred)
    );
    home.kilter(&format!("drain {node} --demo=48 --reason x --yes")).exits(0);
    let preview = home.kilter(&format!("undrain {node} --demo=48 -o plan.json")).out;
    assert!(Vec::from_iter(preview.split_whitespace()).join(" ").contains(&barred), "{preview}");
    home.kilter(&format!("close {id} --demo=48 --note retired")).exits(0);
    assert!(
        !home
            .kilter("select --nodes 2 --prefer cool=1 --busy --demo=48")
            .exits(0)
            .err
            .contains(&barred)
    );
}

#[test]
#[ignore = "needs the SSH lab"]
fn a_watcher_follows_its_fleet_and_its_files_and_outlives_a_crash() {
    let (home, lab) = (Home::new(), SshLab::up(6));
    home.write("config/kilter/config.toml", "[polling]\nfacts_seconds = 4\nretry_seconds = 1\n");
    home.write("hosts", "node[0001-0005]\n");
    let nodes = format!("-i hosts -F {}", lab.path("ssh_config").display());
    let swappiness = |node| lab.node_path(node, "sysctl/vm/swappiness");
    fs::write(swappiness(6), "60\n").unwrap();
    lab.stop(5);

    let watching = Watching::start(&home, &nodes);
    let down = watching.awaits("opened", "down", "node0005");
    home.kilter(&format!("watch {nodes}")).refuses(&["already has a watcher"]);
    home.write("hosts", "node[0001-0006]\n");
    let drift = watching.awaits("opened", "drift", "node0006");
    assert_eq!(lab.logged(1, "Accepted publickey"), 1, "a new inventory keeps the logins");
    drop(watching);

    let watching = Watching::start(&home, &nodes);
    lab.start(5);
    fs::write(swappiness(5), "10\n").unwrap();
    home.kilter(&format!("accept sysctl/vm.swappiness 60 --reason meant {nodes}")).exits(0);
    assert_eq!(watching.awaits("cleared", "drift", "node0006")["id"], drift["id"]);
    assert_eq!(watching.awaits("cleared", "down", "node0005")["since"], down["since"]);
    assert!(watching.told("opened", "down").is_empty(), "a restart pages for nothing again");
    drop(watching);

    let past = home.kilter(&format!("status --since 1h --json {nodes}")).json();
    assert!(of_kind(&past, "down")["cleared"].is_string());
}
