//! Judging drift, on recordings unless a test says otherwise.

mod accuracy;
mod compare;
mod devices;
mod evidence;
mod families;
mod gaps;
mod intent;
mod lab;
mod learning;
mod losses;
mod peers;
mod rollouts;
mod rules;
mod sample;
mod versions;

use serde_json::{Value, json};

use crate::support::{Home, Ran};

const SWAPPINESS: &str = "sysctl/vm.swappiness";
const NOON: &str = "2026-03-02T12:00:00Z";
const LATER: &str = "2026-03-03T09:14:00Z";

/// The lines of a recording.
#[derive(Clone, Default)]
struct Site(Vec<Value>);

impl Site {
    /// Nodes cn001 to N, all with a swappiness of 10.
    fn alike(count: usize) -> Self {
        Self::default().with("cn", count, json!({"hw/product": "R650", SWAPPINESS: "10"}))
    }

    /// Adds nodes, numbered on from those that have the prefix already.
    fn with(mut self, prefix: &str, count: usize, facts: Value) -> Self {
        let named = |line: &&Value| line["node"].as_str().unwrap().starts_with(prefix);
        let first = self.0.iter().filter(named).count() + 1;
        for number in first..first + count {
            self.0.push(
                json!({"node": format!("{prefix}{number:03}"), "time": NOON, "facts": facts}),
            );
        }
        self
    }

    /// Edits lines, counted from 1.
    fn edit(
        mut self,
        lines: impl IntoIterator<Item = usize>,
        edit: impl Fn(usize, &mut Value),
    ) -> Self {
        lines.into_iter().for_each(|number| edit(number, &mut self.0[number - 1]));
        self
    }

    fn set(self, lines: impl IntoIterator<Item = usize>, key: &str, value: &str) -> Self {
        self.edit(lines, |_, line| line["facts"][key] = value.into())
    }

    fn unset(self, lines: impl IntoIterator<Item = usize>, key: &str) -> Self {
        self.edit(lines, |_, line| drop(line["facts"].as_object_mut().unwrap().remove(key)))
    }

    fn down(self, lines: impl IntoIterator<Item = usize>) -> Self {
        self.edit(lines, |_, line| {
            *line = json!({"node": line["node"], "time": NOON, "error": "timed out"})
        })
    }

    fn racks_of(self, size: usize) -> Self {
        let all = 1..=self.0.len();
        self.edit(all, |n, line| line["labels"]["rack"] = format!("r{}", (n - 1) / size).into())
    }

    /// Adds a later round.
    fn then(mut self, time: &str, round: &Site) -> Self {
        let round = round.clone().edit(1..=round.0.len(), |_, line| line["time"] = time.into());
        self.0.extend(round.0);
        self
    }

    fn run_in(&self, home: &Home, command: &str) -> Ran {
        home.write("site.jsonl", self.0.iter().map(|line| format!("{line}\n")).collect::<String>());
        home.kilter(&format!("{command} --from site.jsonl"))
    }

    fn run(&self, command: &str) -> Ran {
        self.run_in(&Home::new(), command)
    }

    fn report(&self) -> Value {
        self.run("drift --json").json()
    }

    fn rows(&self) -> Vec<String> {
        rows(&self.report()["findings"])
    }
}

/// Each finding as "drift KEY NODES FOUND>EXPECTED" or "split KEY COUNTS".
fn rows(findings: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let row = |finding: &Value| {
        let list = |name: &str| finding[name].as_array().unwrap().clone();
        let key = text(&finding["key"]);
        if finding["kind"] == "split" {
            let counts: Vec<_> =
                list("sides").iter().map(|side| side["count"].to_string()).collect();
            return format!("split {key} {}", counts.join(":"));
        }
        let nodes = list("nodes").iter().map(text).collect::<Vec<_>>().join(",");
        format!("drift {key} {nodes} {}>{}", text(&finding["found"]), text(&finding["expected"]))
    };
    findings.as_array().unwrap().iter().map(row).collect()
}

const NOTHING: [&str; 0] = [];
