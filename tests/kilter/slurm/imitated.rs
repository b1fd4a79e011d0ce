//! Slurms that the lab cannot be: a later release, a broken one and a huge one. Scripts stand in
//! for their commands.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use super::says;
use crate::support::{Home, Ran};

/// Prints `rows` lines of the fields that it is asked for, from the `name=value` lines beside it.
/// `#` in a value is the line's number.
const PRINTER: &str = r##"#!/bin/sh
for word; do case $word in --[Ff]ormat=*) format=${word#*=} ;; esac; done
format=$(echo "$format" | sed 's/%i/JobArrayID:/; s/%x/,ExcNodes:/')
. "$0.first"
exec awk -v format="$format" '
    { at = index($0, "="); value[substr($0, 1, at - 1)] = substr($0, at + 1) }
    END {
        fields = split(format, field, ",")
        for (at = 1; at <= fields; at++) { split(field[at], it, ":"); line = line value[it[1]] it[2] }
        parts = split(line, part, "#")
        for (row = 1; row <= value["rows"] + 0; row++) {
            for (at = 1; at < parts; at++) printf "%s%d", part[at], row
            print part[parts]
        }
    }' "$0.values"
"##;
const NODES: &str = "rows=120 NodeList=cn# Partition=main* Available=up StateComplete=idle \
    CPUsState=0/8/0/8 Sockets=2 Cores=4 Threads=1 Memory=900 AllocMem=0 Weight=1 Reason=none";
const JOBS: &str = "rows=1 JobArrayID=# UserName=ann Account=bio State=PENDING Reason=Priority \
    Partition=main NumCPUs=1 NumNodes=1 OverSubscribe=OK RestartCnt=0 PriorityLong=1 Name=job";

/// A Slurm under a prefix of its own, which nothing but the PATH points to.
struct Imitation(Home);

impl Imitation {
    fn new(jobs: &str) -> Self {
        let home = Home::new();
        let control = "#!/bin/sh\ncase $* in *config) echo 'ClusterName = c' ;; esac\n";
        for (name, script, values) in
            [("sinfo", PRINTER, NODES), ("squeue", PRINTER, JOBS), ("scontrol", control, "")]
        {
            let path = home.write(&format!("opt/bin/{name}"), script);
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
            let more = if name == "squeue" { jobs } else { "" };
            home.write(
                &format!("opt/bin/{name}.values"),
                format!("{values} {more}").replace(' ', "\n"),
            );
            home.write(&format!("opt/bin/{name}.first"), "");
        }
        Self(home)
    }

    /// What squeue does before it prints.
    fn first(self, script: &str) -> Self {
        self.0.write("opt/bin/squeue.first", script);
        self
    }

    fn kilter(&self, line: &str) -> Ran {
        let mut shell = Command::new("sh");
        let capped = "ulimit -v 2000000 && exec \"$0\" \"$@\"";
        shell.args(["-c", capped, env!("CARGO_BIN_EXE_kilter")]).args(line.split(' '));
        shell.env_clear().envs(self.0.environment()).env_remove("SLURM_CONF");
        let path = format!("{}:/usr/bin:/bin", self.0.path("opt/bin").display());
        shell.env("PATH", path).current_dir(self.0.path("")).output().unwrap().into()
    }
}

#[test]
fn a_job_is_exclusive_as_each_release_has_it() {
    let exclusive = |slurm: Imitation| {
        slurm.kilter("queue --json").exits(0).json()["jobs"][0]["exclusive"].clone()
    };
    assert_eq!(exclusive(Imitation::new("OverSubscribe=NO Exclusive=NO")), false);
    assert_eq!(exclusive(Imitation::new("OverSubscribe=NO Exclusive=NODE")), true);
    let refusal = "case $format in *Exclusive*) echo 'Invalid job format specification: Exclusive' >&2; exit 1; esac";
    assert_eq!(exclusive(Imitation::new("OverSubscribe=NO").first(refusal)), true);
}

#[test]
fn a_line_that_cannot_be_read_costs_that_line() {
    let slurm = Imitation::new("State=RUNNING NodeList=cn[01-120]").first("echo 'Mind the quota'");
    let ran = slurm.kilter("queue --json").exits(1);
    let queue = ran.json();
    assert_eq!(queue["jobs"][0]["nodes"].as_array().unwrap().len(), 120);
    says(&ran, &["warning: Kilter cannot read", "squeue printed"]);
    assert_eq!(queue["unread"][0], json!("Mind the quota"));
}

#[test]
fn an_answer_that_floods_or_never_comes_is_refused() {
    Imitation::new("").first("exec yes").kilter("queue").refuses(&["squeue", "16 MB"]);
    let silent = Imitation::new("").first("exec sleep 600");
    silent.0.write("config/kilter/config.toml", "[timeouts]\nprobe_seconds = 3\n");
    silent.kilter("queue").refuses(&["timed out", "probe_seconds"]);
}

#[test]
fn the_largest_answer_fits_in_memory_whatever_its_lines_expand_to() {
    let arrays = "rows=55000 JobArrayID=#_[0-999999] ExcNodes=cn[1-2000] ReqNodes=cn[1-100]";
    says(&Imitation::new(arrays).kilter("queue --nodes").exits(0), &["cn[1-120]"]);
}
