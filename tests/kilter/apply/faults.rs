//! Kilter killed, and nodes cut, in the middle of a write.

use std::process::{Child, Stdio};

use super::*;
use crate::support::until;

const OLD: &str = "# site\nvm.swappiness = 60\n";
const NEW: &str = "# site\nvm.swappiness = 10\n";
const SWAPPINESS: &str = "/proc/sys/vm/swappiness";

/// Stands in for a program that the write scripts use, and holds them just before the call whose
/// number is in /home/trap, and just after the one before that.
const TRAP: &str = r#"#!/bin/sh
PATH=/usr/bin:/bin
point() {
    echo >>/home/calls
    [ "$(wc -l </home/calls)" = "$(cat /home/trap)" ] || return 0
    : >/home/held
    while [ -e /home/held ]; do sleep 0.02; done
}
point
"${0##*/}" "$@"
status=$?
point
exit $status
"#;

impl Site {
    /// Two nodes with a value and a file to fix, and traps on the first.
    fn trapped() -> Self {
        let site = Self::up(2);
        site.put(1, "/home/trap", "0");
        site.put(1, "/home/bin/ln", TRAP);
        site.inside(1, "cd /home/bin; chmod +x ln; for p in env dd mv; do cp ln $p; done");
        site.put(1, "/home/.bashrc", "PATH=/home/bin:$PATH\n");
        let steps = [1, 2].map(|node| {
            site.put(node, TUNING, OLD);
            site.put(node, SWAPPINESS, "60\n");
            let line = edit(TUNING, Some(OLD), Some(2), "vm.swappiness = 10");
            [(node, set(SWAPPINESS, "60", "10")), (node, line)]
        });
        site.plan(steps.as_flattened());
        site
    }

    /// Starts a command, and returns once the first node is held at a point.
    fn hold(&self, command: &str, point: usize) -> Child {
        self.put(1, "/home/calls", "");
        self.put(1, "/home/trap", &point.to_string());
        let mut command = self.home.command(&self.line(command));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        until("the trap", || {
            assert!(child.try_wait().unwrap().is_none(), "it ended before point {point}");
            self.lab.node_path(1, "home/held").exists()
        });
        child
    }

    fn release(&self) {
        std::fs::remove_file(self.lab.node_path(1, "home/held")).unwrap();
    }

    /// Lets a script whose Kilter has died run to its end.
    fn drain(&self) {
        self.release();
        let scripts = "grep -l 'kilter-don[e]' /proc/[0-9]*/cmdline 2>/dev/null || true";
        until("the script to end", || self.inside(1, scripts).is_empty());
    }

    #[track_caller]
    fn assert_all(&self, value: &str, file: &str) {
        for node in [1, 2] {
            assert_eq!([self.get(node, SWAPPINESS), self.get(node, TUNING)], [value, file]);
        }
    }

    /// The file is whole; then resume or undo finishes the job, and leaves the nodes as at first.
    fn recover(&self, resume: bool) {
        assert!([OLD, NEW].contains(&&*self.get(1, TUNING)));
        if resume {
            assert_eq!(self.kilter("resume last", 0), ["verified", "verified"]);
            self.assert_all("10\n", NEW);
            assert_eq!(self.inside(1, "ls -A /etc/sysctl.d | grep kilter || true"), "");
        }
        self.kilter("undo last", 0);
        self.assert_all("60\n", OLD);
        assert_eq!(self.inside(1, "ls -A /run /etc/sysctl.d | grep kilter || true"), "");
    }
}

/// Before and after each of: the lock, the value, the file's copy, and its rename.
const POINTS: std::ops::RangeInclusive<usize> = 1..=8;

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn kilter_killed_at_each_step_is_resumed_or_undone() {
    let site = Site::trapped();
    for (point, resume) in POINTS.flat_map(|point| [(point, true), (point, false)]) {
        kill(site.hold("apply plan.json", point));
        site.drain();
        site.recover(resume);
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn an_undo_that_is_killed_is_resumed() {
    let site = Site::trapped();
    site.kilter("apply plan.json", 0);
    kill(site.hold("undo last", 4));
    site.drain();
    let log = site.home.kilter("log").exits(0).out;
    assert!(
        log.contains("undo by ops@") && log.contains("interrupted") && log.contains("unknown"),
        "{log}"
    );
    assert_eq!(site.kilter("resume last", 0), ["verified", "verified"]);
    site.assert_all("60\n", OLD);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn undo_waits_for_a_write_that_outlived_its_kilter() {
    let site = Site::trapped();
    kill(site.hold("apply plan.json", 7));
    let mut undo = site.home.command(&site.line("undo last"));
    let undo = undo.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let waiting = "grep -lz '^1$' /proc/[0-9]*/cmdline 2>/dev/null || true";
    until("the lock's `sleep 1`", || !site.inside(1, waiting).is_empty());
    site.drain();
    Ran::from(undo.wait_with_output().unwrap()).exits(0);
    site.assert_all("60\n", OLD);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_node_cut_mid_write_is_unknown_and_its_file_whole() {
    let site = Site::trapped();
    for (point, resume) in [(4, true), (5, true), (6, false), (7, true), (8, true), (8, false)] {
        let child = site.hold("apply plan.json", point);
        site.lab.stop(1);
        let outcomes = outcomes(&Ran::from(child.wait_with_output().unwrap()).exits(1));
        assert_outcome(&outcomes[0], "unknown", "lost during the write");
        assert_eq!(outcomes[1], "untouched");
        site.release();
        site.lab.start(1);
        site.recover(resume);
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_value_that_a_reboot_took_is_written_again_or_found_undone() {
    let site = Site::up(1);
    let reboot = || {
        site.lab.stop(1);
        site.lab.start(1);
        site.put(1, SWAPPINESS, "33\n");
    };
    site.put(1, SWAPPINESS, "60\n");
    site.plan(&[(1, set(SWAPPINESS, "60", "10"))]);
    site.kilter("apply plan.json", 0);
    reboot();
    assert_eq!(site.kilter("resume last", 0), ["verified"]);
    assert_eq!(site.get(1, SWAPPINESS), "10\n");
    reboot();
    assert_outcome(&site.kilter("undo last", 0)[0], "verified", "reboot");
    assert_eq!(site.get(1, SWAPPINESS), "33\n");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_second_admin_is_told_who_holds_the_node() {
    let site = Site::trapped();
    let first = site.hold("apply plan.json", 3);
    let second = site.kilter("apply plan.json --state elsewhere", 1);
    assert_outcome(&second[0], "failed", "locked by ops@");
    site.home.kilter(&site.line("undo last")).refuses(&["another Kilter"]);
    assert_outcome(&site.kilter("apply plan.json", 1)[0], "failed", "locked by ops@");

    // The lock of a run that is known to have died is no obstacle.
    kill(first);
    site.drain();
    assert_eq!(site.kilter("apply plan.json", 0), ["verified", "verified"]);
    assert_eq!(site.inside(1, "ls /run | grep kilter || true"), "");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn ctrl_c_stops_after_the_current_step() {
    let site = Site::trapped();
    let child = site.hold("apply plan.json", 3);
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::INT,
    )
    .unwrap();
    site.release();
    let ran = Ran::from(child.wait_with_output().unwrap()).exits(1);
    assert_eq!(ran.json()["stopped"], "on request");
    assert_eq!((site.get(1, SWAPPINESS), &*outcomes(&ran)[1]), ("10\n".into(), "untouched"));
    site.recover(true);
}
