//! An admin's jobs from start to end, in a real terminal, on the SSH and Slurm labs together.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::support::terminal::SMALL;
use crate::support::{Home, Running, SlurmLab, SshLab, Terminal, until};

const NODES: &str = "-i slurm:head -F ssh_config";
const LUSTRE: &str = "/etc/modprobe.d/lustre.conf";
const SWAPPINESS: &str = "sysctl/vm/swappiness";

/// Six nodes that both sshd and Slurm know as n1 to n6.
fn site(settings: &str) -> (Home, SshLab, SlurmLab) {
    let (home, nodes, slurm) = (Home::new(), SshLab::up(6), SlurmLab::take());
    slurm.serve_ssh_with(&home, &nodes);
    home.write("config/kilter/config.toml", settings);
    (home, nodes, slurm)
}

#[track_caller]
fn applies(console: &mut Terminal, nodes: usize, tally: &str) {
    console.sees("nothing has run").press("A").sees_at_each_size(&["Type the number of nodes"]);
    console.press(&format!("{nodes}\r")).sees_at_each_size(&[&format!("finished   {tally}")]);
}

#[test]
#[ignore = "needs the SSH and Slurm labs: tests/run"]
fn a_page_for_heat_leads_to_a_drain_and_a_handover() {
    let (home, nodes, slurm) = site("[notify]\nprogram = './page'\n");
    let pages = home.write("pages", "");
    let pager = home.write("config/kilter/page", format!("#!/bin/sh\ncat >>{}\n", pages.display()));
    fs::set_permissions(pager, fs::Permissions::from_mode(0o755)).unwrap();
    slurm.enrol("alice", "bio");
    let job = slurm.sh(
        "runuser -u alice -- sbatch --parsable -A bio -J gromacs -w n2 -o /dev/null --wrap 'sleep 600'",
    );
    slurm.wait_for("squeue -h -o %T", "RUNNING");
    let hit = format!("alice: job {job} (gromacs)");

    let mut watch = home.command(&format!("watch {NODES}"));
    let _watcher = Running(watch.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let sensors = nodes.node_path(2, "sys/class/hwmon/hwmon[01]/temp*_input");
    for sensor in glob::glob(sensors.to_str().unwrap()).unwrap() {
        fs::write(sensor.unwrap(), "99000\n").unwrap();
    }
    until("the page", || home.read("pages").contains("critical heat n2: 99°C"));

    let mut console = Terminal::open(&home, NODES, SMALL);
    console.sees_at_each_size(&["n2", "99°C", " problem", "live, attached"]);
    console.press("6").sees_at_each_size(&[">critical  heat", "drain it", &hit, "judged <1m ago"]);
    console.press("p").sees_at_each_size(&["Drain 1 node", "> heat: "]).press("\r");
    console.sees_at_each_size(&["State=DRAIN", "1 job of alice will run on", "planned <1m ago"]);
    applies(&mut console, 1, "1 node verified in Slurm");
    assert_eq!(slurm.sh("sinfo -hN -p main -n n2 -o %T"), "draining");

    console.press("6a").sees("What should the team know?").press("fan ordered\r");
    console.sees("Until when?").press("\r").sees_at_each_size(&["[acknowledged]", "fan ordered"]);
    console.press("w").sees_at_each_size(&["Since when?"]).press("\r").sees("handover.md");
    console.press("\r").sees("wrote ").press("q").exits(0);
    let handover = home.read("handover.md");
    for part in ["**critical heat** on `n2`", "drain: heat", "apply finished", "fan ordered", &hit]
    {
        assert!(handover.contains(part), "no {part:?} in:\n{handover}");
    }
    assert!(!handover.contains("..\n"), "{handover}");
}

#[test]
#[ignore = "needs the SSH and Slurm labs: tests/run"]
fn a_repaired_node_is_checked_mended_and_undrained() {
    let (home, nodes, slurm) = site("[polling]\nretry_seconds = 1\n");
    for node in 1..=6 {
        let peers = if node == 3 { 8 } else { 32 };
        let line = format!("options ko2iblnd peer_credits={peers}");
        nodes.ssh(node, &format!("mkdir -p /etc/modprobe.d; echo {line} >{LUSTRE}"));
    }
    slurm.sh("scontrol update NodeName=n3 State=DRAIN Reason='board swap'");
    nodes.stop(3);
    fs::write(nodes.node_path(3, SWAPPINESS), "60\n").unwrap();

    let mut console = Terminal::open(&home, NODES, SMALL);
    console.sees("5/6 up").press("/n3\r").sees_at_each_size(&["/n3", "connection refused"]);
    nodes.start(3);
    console.sees("6/6 up").press("C");
    console.sees_at_each_size(&["n3 is unfit for service", "  next  "]);

    console.press("q2").sees("vm.swappiness").press("/ lustre\r");
    let diff = ["-options ko2iblnd peer_credits=32", "+options ko2iblnd peer_credits=8"];
    console.sees_at_each_size(&["version B", diff[0], diff[1], "judged <1m ago"]).press("p");
    applies(&mut console, 1, "1 verified");
    console.press("2/\x15n3\r").sees("vm.swappiness").loses("lustre").press("P");
    console.sees_at_each_size(&["echo 10 >", "1 change on 1 node; "]);
    applies(&mut console, 1, "1 verified");
    let mended = nodes.ssh(3, &format!("cat /proc/sys/vm/swappiness {LUSTRE}"));
    assert_eq!(mended, "10\noptions ko2iblnd peer_credits=32\n");

    console.press("1C").sees_at_each_size(&["n3 is fit for service", "drained (board swap)"]);
    console.press("qu").sees_at_each_size(&["- drained: board swap", "+ takes jobs"]);
    applies(&mut console, 1, "1 node verified in Slurm");
    // Slurm marks the node as silent until it has pinged it.
    slurm.wait_for("sinfo -hN -p main -n n3 -o %T", "idle");
    console.press("q").exits(0);
}

#[test]
#[ignore = "needs the SSH and Slurm labs: tests/run"]
fn a_second_admin_approves_a_rollout() {
    let (home, nodes, _slurm) = site("require_approval = true\n");
    let [mut ada, mut bob] = ["ada", "bob"].map(|user| {
        Terminal::run(home.command(NODES).env("USER", "root").env("SUDO_USER", user), SMALL)
    });
    ada.sees("6/6 up").press("3svm.swappiness=5\r").sees_at_each_size(&["n[1-6]"]).press("\r");
    ada.sees_at_each_size(&["2 changes on 6 nodes", "P propose"]);
    ada.press("A").sees("require_approval is set");
    ada.press("Pless swap\r").sees("proposed by ada@").press("a").sees("yourself");

    bob.sees_at_each_size(&["Y: 1 proposal"]).press("Y");
    bob.sees_at_each_size(&["less swap", "+ 5", "proposed <1m ago"]).press("a");
    bob.sees_at_each_size(&["from ada?"]).press("6\r").sees("approved by bob@");
    bob.loses("Y: 1 proposal");

    ada.sees_at_each_size(&["approved by bob@"]).press("A");
    applies(&mut ada, 6, "6 verified");
    bob.sees_at_each_size(&["applied by ada@"]);
    assert_eq!(
        nodes.ssh(6, "cat /proc/sys/vm/swappiness /etc/sysctl.conf"),
        "5\nvm.swappiness = 5\n"
    );

    // An undo waits for nobody.
    bob.press("3L").sees("apply finished").press("U").sees("Undo run");
    applies(&mut bob, 6, "6 verified");
}
