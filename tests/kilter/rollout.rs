//! Rolling out sysctls and files on purpose.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Home, SlurmLab, SshLab, Terminal, project};

const CONF: &str = "/etc/slurm/slurm.conf";

fn keys(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap()).collect()
}

#[test]
fn a_rollout_is_the_norm_until_it_is_undone() {
    let home = Home::new();
    let demo = |line: &str| home.kilter(&format!("{line} --demo=8"));
    let rollout = "rollout sysctl net.core.somaxconn";
    let drift = || demo("drift --key '*somaxconn' --json").json()["findings"].take();
    let plan = demo(&format!("{rollout}=777 -w cn02 -o plan.json --json")).exits(0).json();
    assert_eq!(
        keys(&plan["changes"]),
        ["sysctl/net.core.somaxconn", "sysctl-boot/net.core.somaxconn"]
    );
    demo("apply plan.json --yes").exits(0);
    assert_eq!(drift(), json!([]));
    assert_eq!(demo("fix --key '*somaxconn' -o fix.json --json").json()["changes"], json!([]));

    // The same steps with no intention are a stray change, which goes back to the rollout's value.
    demo(&format!("{rollout}=888 -w cn02 -o stray.json")).exits(0);
    let mut stray: Value = home.read("stray.json").parse().unwrap();
    stray.as_object_mut().unwrap().remove("intends");
    home.write("stray.json", stray.to_string());
    demo("apply stray.json --yes").exits(0);
    assert_eq!((&drift()[0]["found"], &drift()[0]["expected"]), (&json!("888"), &json!("777")));

    let runs = demo("log --json").json()["runs"].take();
    for run in runs.as_array().unwrap() {
        demo(&format!("undo {} --yes", run["run"])).exits(0);
    }
    assert_eq!(drift(), json!([]));

    demo("intend sysctl/net.core.somaxconn 500 --reason old").exits(0);
    demo(&format!("{rollout}=777 -w cn02 --yes")).refuses(&["intends 500", "kilter intend"]);
}

#[test]
fn what_fix_would_never_write_is_refused_before_any_node_is_asked() {
    let home = Home::new();
    home.write("ssh_config", "Host *\n ProxyCommand false\n");
    home.write("plain", "a\n");
    home.write("dos", "a\r\n");
    home.write("secret", "StoragePass=hunter2hunter2\n");
    for (change, words) in [
        ("sysctl vm.swappiness", "NAME=VALUE"),
        ("sysctl kernel.modules_disabled=1", "cannot be undone"),
        ("sysctl kernel.yama.ptrace_scope=3", "without a reboot"),
        ("sysctl kernel.panic=1", "Not on the allowlist"),
        ("sysctl 'vm.swappiness=1;reboot'", "syntax"),
        ("sysctl vm.swappiness=1 vm/swappiness=2", "twice"),
        ("file plain /etc/ssh/sshd_config", "lock you out"),
        ("file plain /etc/modprobe.d/../shadow", "cannot roll out"),
        ("file plain nhc.conf", "whole path"),
        ("file dos /etc/nhc/nhc.conf", "DOS line ends"),
        ("file secret /etc/nhc/nhc.conf", "secret"),
        ("file missing /etc/nhc/nhc.conf", "cannot read missing"),
        ("sysctl vm.swappiness=1", "no node could be read"),
    ] {
        home.kilter(&format!("rollout {change} -w n1 -F ssh_config --yes")).refuses(&[words]);
    }
}

#[test]
fn intending_a_file_stores_its_hash() {
    let home = Home::new();
    home.write("new.conf", "abc");
    home.kilter("intend file/etc/slurm/slurm.conf ./new.conf --reason new").exits(0);
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert!(home.read("config/kilter/intent.toml").contains(&format!("value = \"{abc}\"")));
    home.kilter("intend file/etc/slurm/slurm.conf ./nwe.conf --reason new").refuses(&["neither"]);
    home.kilter("intend sysctl/kernel.core_pattern new.conf --reason path").exits(0);
    assert!(home.read("config/kilter/intent.toml").contains("value = \"new.conf\""));
}

#[test]
fn a_stored_rollout_of_version_3_opens_with_its_id() {
    let path = project("tests/fixtures/plan-rollout-v3.json");
    let stored: Value = fs::read_to_string(&path).unwrap().parse().unwrap();
    let line = format!("apply {} --demo=3 --dry-run --json", path.display());
    let preview = Home::new().kilter(&line).exits(0).json();
    assert_eq!((&stored["version"], &preview["digest"]), (&json!(3), &stored["id"]));
    assert_eq!(keys(&preview["changes"]), ["file/etc/slurm/slurm.conf", "reconfigure"]);
}

#[test]
fn the_console_rolls_out_a_file() {
    let home = Home::new();
    home.write("new.conf", "ClusterName=demo\nSlurmctldHost=head\nKillWait=9\n");
    let mut console = Terminal::open(&home, "--demo=3", (80, 24));
    console.sees("SIMULATED").press("3Fnew.conf\r").sees("path on the nodes");
    console
        .press(&format!("{CONF}\r"))
        .sees("controllers' copies")
        .press("\r")
        .sees("+ KillWait=9");
    console
        .press("A")
        .sees("Type the number")
        .press("3\r")
        .sees("finished   3 verified; 1 step verified in Slurm");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn the_winning_line_is_edited_and_unreachable_nodes_are_named_before_the_first_write() {
    let (home, lab) = (Home::new(), SshLab::up(3));
    let kilter = |line: &str| home.kilter(&format!("{line} {}", lab.nodes()));
    lab.ssh(1, "echo 'vm.swappiness=30' >/etc/sysctl.d/zz-site.conf; : >/etc/sysctl.conf");
    kilter("rollout sysctl vm.swappiness=5 -o plan.json").exits(0);
    lab.stop(2);
    lab.stop(3);
    let shown = kilter("apply plan.json --dry-run --json").exits(0).json();
    assert_eq!(shown["unreachable"], json!(["node0002", "node0003"]));
    let ran = kilter("apply plan.json --yes").exits(1);
    assert!(ran.err.contains("no answer node[0002-0003]"), "{}", ran.err);
    assert!(ran.out.contains(" -x 'node[0002-0003]'"), "{}", ran.out);
    let now = lab.ssh(1, "cat /proc/sys/vm/swappiness /etc/sysctl.d/zz-site.conf");
    assert_eq!(now, "5\nvm.swappiness=5\n");

    home.write("site.conf", "options mlx5_core prof_sel=2\n");
    let ran = kilter("rollout file site.conf /etc/modprobe.d/site.conf --yes").exits(1);
    assert!(ran.err.contains("unreachable  on node[0002-0003]"), "{}", ran.err);
    assert_eq!(lab.ssh(1, "cat /etc/modprobe.d/site.conf"), home.read("site.conf"));
    kilter("undo last --yes").exits(0);
    lab.ssh(1, "test ! -e /etc/modprobe.d/site.conf");
}

/// The SSH lab's nodes as n1 to n6 and labctl, whose file the Slurm lab reads until this is dropped.
struct SlurmSite {
    home: Home,
    slurm: SlurmLab,
    nodes: SshLab,
    conf: String,
}

impl SlurmSite {
    const CONTROLLER: usize = 7;

    fn up() -> Self {
        let (home, nodes, slurm) = (Home::new(), SshLab::up(Self::CONTROLLER), SlurmLab::take());
        slurm.serve_ssh(&home);
        let mut config = fs::read_to_string(nodes.path("ssh_config")).unwrap();
        for (from, to) in [("node*", "n? labctl"), ("node0007", "labctl"), ("node000", "n")] {
            config = config.replace(&format!("Host {from}"), &format!("Host {to}"));
        }
        home.write("ssh_config", home.read("ssh_config") + &config);
        home.write("hosts.toml", "cluster = 'lab'\nslurm = 'head'\n[[hosts]]\nnodes = 'n[1-6]'\n");
        let conf = slurm.sh("cat $SLURM_CONF") + "\n";
        let site = Self { home, slurm, nodes, conf };
        (1..=Self::CONTROLLER).for_each(|node| site.put(node, &site.conf));
        let own = site.nodes.node_path(Self::CONTROLLER, &CONF[1..]);
        site.slurm.sh(&format!("cp $SLURM_CONF kept.conf; ln -sf {} $SLURM_CONF", own.display()));
        site
    }

    fn put(&self, node: usize, text: &str) {
        let text = shlex::try_quote(text).unwrap();
        self.nodes.ssh(node, &format!("mkdir -p /etc/slurm; printf %s {text} >{CONF}"));
    }

    /// The hosts whose file is not as it was.
    fn changed(&self) -> Vec<usize> {
        let text = |node| fs::read_to_string(self.nodes.node_path(node, &CONF[1..])).unwrap();
        (1..=Self::CONTROLLER).filter(|node| text(*node) != self.conf).collect()
    }

    fn kill_wait(&self) -> String {
        self.slurm.sh("scontrol show config | awk '/^KillWait/ {print $3}'")
    }
}

impl Drop for SlurmSite {
    fn drop(&mut self) {
        self.slurm.sh("mv kept.conf $SLURM_CONF");
    }
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn slurm_conf_reaches_all_hosts_or_none_and_slurm_reads_it_both_ways() {
    let site = SlurmSite::up();
    let kilter = |line: &str| site.home.kilter(&format!("{line} -i hosts.toml -F ssh_config"));
    let new = site.conf.replace("KillWait=1", "KillWait=2");
    site.home.write("new.conf", &new);
    let plan =
        |nodes: &str| kilter(&format!("rollout file new.conf {CONF} -o plan.json -w {nodes}"));
    plan("n1").refuses(&["the controller labctl is not among"]);
    plan("labctl").refuses(&["all nodes or none", "not among the chosen nodes: n[1-6]"]);
    plan("labctl,n[1-6]").exits(0);
    kilter("apply plan.json --yes -x n3").refuses(&["n3 cannot be left out"]);
    kilter("apply plan.json --yes --skip reconfigure").refuses(&["can be skipped"]);
    site.nodes.stop(6);
    kilter("apply plan.json --yes").refuses(&["unreachable: n6"]);
    site.nodes.start(6);

    site.put(6, "edited by hand\n");
    let ran = kilter("apply plan.json --yes").exits(1);
    assert!(ran.out.contains("on n6, and is put back"), "{}", ran.out);
    assert_eq!((site.changed(), &*site.kill_wait()), (vec![6], "1"));
    site.put(6, &site.conf);

    site.home.write("bad.json", site.home.read("plan.json").replace("KillWait=2", "KillWhat=2"));
    let ran = kilter("apply bad.json --yes").exits(1);
    assert!(ran.out.contains("on the controller, and is put back"), "{}", ran.out);
    assert_eq!((site.changed(), &*site.kill_wait()), (vec![], "1"));

    site.slurm.sh("sbatch -w n1 --wrap 'sleep 300'");
    site.slurm.wait_for("squeue -ho %T", "RUNNING");
    kilter("apply plan.json --yes").exits(0);
    assert_eq!((site.changed().len(), &*site.kill_wait()), (7, "2"));
    kilter("undo last --yes").exits(0);
    assert_eq!((site.changed(), &*site.kill_wait()), (vec![], "1"));
    assert_eq!(site.slurm.sh("squeue -ho %T"), "RUNNING");

    // On a configless site the controller's copy is enough, and a node that has none gets none.
    let configless = "SlurmctldParameters=enable_configless\n";
    site.put(SlurmSite::CONTROLLER, &(site.conf.clone() + configless));
    site.nodes.ssh(1, &format!("rm {CONF}"));
    site.home.write("new.conf", new + configless);
    let shown = plan("labctl,n1 --json").exits(1).json();
    assert_eq!(shown["nodes"], json!(["labctl"]));
    assert_eq!(shown["advice"][0]["nodes"], json!(["n2", "n3", "n4", "n5", "n6"]));
}
