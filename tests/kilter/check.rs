//! `kilter check`: one verdict, the vendor's report, and Slurm running it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::support::{Home, SlurmLab, SshLab, Terminal, project};

const UNCORRECTABLE: &str = "sys/devices/system/edac/mc/mc0/ue_count";

fn put(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[track_caller]
fn shows(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}

#[test]
fn each_sick_node_of_the_demo_is_unfit_for_its_own_reason() {
    let home = Home::new();
    let said =
        home.kilter("check --demo --brief cn003,cn029,cn064,cn078,cn153,gpu007").exits(1).out;
    let expected = [
        "cn003 fit",
        "cn029 unfit drift: ",
        "cn064 unknown ssh: it does not answer",
        "cn078 unfit health: InfiniBand mlx5_0 port 1",
        "cn153 unfit health: ",
        "gpu007 unfit health: a GPU has logged a fault that needs a reset: xid/0000:81:00/48",
    ];
    assert_eq!(said.lines().count(), expected.len(), "{said}");
    said.lines().zip(expected).for_each(|(line, start)| assert!(line.starts_with(start), "{said}"));
    home.kilter("check --demo").refuses(&["name the node"]);
    home.kilter("check --demo cn[001-100]").refuses(&["up to 64"]);
}

#[test]
fn the_vendor_gets_the_failing_module_with_its_serial_number_and_no_rules() {
    let home = Home::new();
    let shown = home.kilter("check cn153 --demo --report vendor.txt").exits(1).out;
    assert!(shown.lines().all(|line| line.chars().count() <= 80), "{shown}");
    let report = home.read("vendor.txt");
    shows(&report, &["(DIMM_A4)", "DIMM_A4  Demo DM-3200R 32 GB, serial D", "Demo E525"]);
    assert!(!report.contains(".mln") && !report.contains("kilter"), "{report}");
}

#[test]
fn the_console_checks_a_node_and_writes_to_its_vendor() {
    let home = Home::new();
    let mut console = Terminal::open(&home, "--demo=24 -w cn05", (80, 24));
    console.sees(" up  ").press("C").sees("cn05 is unfit for service").press("q");
    console.press("W").sees("vendor.txt").press("\r").sees("wrote ");
    shows(&home.read("vendor.txt"), &["firmware/bios is 1.6.5", "DB-2S", "serial D"]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_node_is_fit_once_it_is_mended_and_never_while_unseen() {
    let (lab, home) = (SshLab::up(4), Home::new());
    (1..=4).for_each(|node| put(&lab.node_path(node, UNCORRECTABLE), "0\n"));
    let check = |status: i32| -> Value {
        let line = format!("check node0002 {} --json --report vendor.txt", lab.nodes());
        home.kilter(&line).exits(status).json()["nodes"][0].clone()
    };
    put(&lab.node_path(2, "sys/class/dmi/id/product_serial"), "7XK2\x1b[2J\n");
    put(&lab.node_path(2, "sysctl/vm/swappiness"), "60\n");
    let drifted = check(1);
    assert_eq!(
        (&drifted["verdict"], &drifted["faults"][0]["kind"]),
        (&"unfit".into(), &"drift".into())
    );
    let report = home.read("vendor.txt");
    shows(&report, &["vm.swappiness is 60", "serial 7XK2"]);
    assert!(!report.contains('\x1b'));

    put(&lab.node_path(2, "sysctl/vm/swappiness"), "10\n");
    assert_eq!(check(0)["verdict"], "fit");

    put(&lab.node_path(2, UNCORRECTABLE), "garbled\n");
    let blind = check(1);
    assert_eq!(
        (&blind["verdict"], &blind["unseen"][0]["label"]),
        (&"unknown".into(), &"health".into())
    );

    put(&lab.node_path(2, UNCORRECTABLE), "3\n");
    shows(check(1)["reason"].as_str().unwrap(), &["health: ", "could not be corrected"]);

    lab.stop(2);
    assert_eq!(check(1)["verdict"], "unknown");
    shows(&home.read("vendor.txt"), &["does not answer", "serial numbers unread"]);
}

/// Takes the health check out of the lab, which other tests share.
struct Configured<'a> {
    lab: &'a SlurmLab,
    undo: String,
}

impl Drop for Configured<'_> {
    fn drop(&mut self) {
        self.lab.sh(&self.undo);
    }
}

/// Slurm's nodes share this machine's files, so Kilter runs on a pretend node that stands for each.
#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn the_manuals_health_check_program_drains_unfit_nodes_and_no_others() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    let (folder, ssh_lab) = (home.path("").display().to_string(), project("tests/lab/ssh-lab"));
    let nodes = format!("LAB_STATE={folder}lab LAB_CORES=2 {}", ssh_lab.display());
    let undo = format!("sed -i /^HealthCheck/d $SLURM_CONF; scontrol reconfigure; {nodes} down");
    let _configured = Configured { lab: &lab, undo };
    lab.sh(&format!("{nodes} up 2"));
    for (node, errors) in [("node0001", "3\n"), ("node0002", "0\n")] {
        put(&home.path(&format!("lab/nodes/{node}/{UNCORRECTABLE}")), errors);
        let (built, copy) =
            (env!("CARGO_BIN_EXE_kilter"), home.path(&format!("lab/nodes/{node}/home/kilter")));
        fs::copy(built, copy).unwrap();
    }
    // n1 and n3 are sick and n2 is well. On the others, Kilter cannot run.
    let kilter = format!(
        "#!/bin/sh\ncase $SLURMD_NODENAME in n1|n3) at=1 ;; n2) at=2 ;; *) exit 2 ;; esac\n\
         ssh -F {folder}lab/ssh_config node000$at SLURM_CONF=$SLURM_CONF /home/kilter \"$@\" |\n\
         tee -a {folder}said-$SLURMD_NODENAME\n"
    );
    let recipe = fs::read_to_string(project("docs/slurm-health-check")).unwrap();
    let in_lab = format!("export SLURM_CONF={} PATH={folder}bin:", lab.sh("echo $SLURM_CONF"));
    for (name, text) in
        [("bin/kilter", kilter), ("recipe", recipe.replace("export PATH=", &in_lab))]
    {
        fs::set_permissions(home.write(name, text), fs::Permissions::from_mode(0o755)).unwrap();
    }
    lab.sh(&format!(
        "scontrol update NodeName=n3 State=DRAIN Reason='awaiting a part'
         printf 'HealthCheck%s\\n' Program={folder}recipe Interval=5 >>$SLURM_CONF
         scontrol reconfigure"
    ));
    // A second answer means that the first run has ended.
    let answered = format!("for n in 1 2 3; do sed -n 2p {folder}said-n$n; done | wc -l");
    lab.wait_for(&answered, "3");
    lab.wait_for("sinfo -hN -p main -t drain -o %N | paste -sd,", "n1,n3");
    shows(&lab.sh("sinfo -h -n n1 -p main -o %E"), &["kilter: health: ", "could not be corrected"]);
    assert_eq!(lab.sh("sinfo -h -n n3 -p main -o %E"), "awaiting a part");
    shows(&home.read("said-n2"), &[" unknown ", "too few peers"]);
}
