//! One state folder, and real Unix users inside and outside its group.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::{Command, Stdio};

use super::Watcher;
use crate::support::ssh_lab::output_of;
use crate::support::{Home, Ran, SshLab};

const ADMINS: u32 = 61_000;
const USERS: [&str; 3] = ["ada", "bob", "eve"];

fn id_of(user: &str) -> u32 {
    ADMINS + 1 + USERS.iter().position(|it| *it == user).unwrap() as u32
}

/// A folder that all may enter, with the program, each user's settings and the team's `shared`.
struct Site(Home);

impl Site {
    fn new(mode: u32) -> Self {
        let home = Home::new();
        let program = env!("CARGO_BIN_EXE_kilter");
        let linked = fs::hard_link(program, home.path("kilter"));
        linked.or_else(|_| fs::copy(program, home.path("kilter")).map(drop)).unwrap();
        home.write("config/kilter/config.toml", "state = '../../shared'\n");
        home.write("no-keys", "Host *\n ProxyCommand false\n");
        home.write("hosts.toml", "cluster = 'aurora'\n[[hosts]]\nnodes = 'node[0001-0002]'\n");
        let users =
            USERS.iter().zip(ADMINS + 1..).map(|(it, id)| format!("{it}:x:{id}:{id}::/:\n"));
        home.write("passwd", users.collect::<String>());
        output_of(Command::new("chmod").args(["-R", "a+rX"]).arg(home.path("")));
        fs::create_dir(home.path("shared")).unwrap();
        chown(home.path("shared"), None, Some(ADMINS)).unwrap();
        fs::set_permissions(home.path("shared"), Permissions::from_mode(mode)).unwrap();
        Self(home)
    }

    /// ada and bob are admins, each with a group of their own as well, and eve is not.
    fn command(&self, user: &str, line: &str) -> Command {
        let id = id_of(user);
        let group = if user == "eve" { id } else { ADMINS };
        let mut command = Command::new("unshare");
        // ssh refuses a user who has no name.
        let named = "mount --bind passwd /etc/passwd && exec setpriv \"$@\"";
        command.args(["--mount", "sh", "-c", named, "sh"]);
        command.args([
            format!("--reuid={id}"),
            format!("--regid={id}"),
            format!("--groups={group}"),
        ]);
        command.args(["sh", "-c", &format!("umask 077; exec {line}")]);
        command.env_clear().envs(self.0.environment()).env("USER", user);
        command.current_dir(self.0.path("")).stdin(Stdio::null());
        command
    }

    fn kilter(&self, user: &str, line: &str) -> Ran {
        self.command(user, &format!("./kilter {line}")).output().unwrap().into()
    }

    /// Gives a user their own key and ssh configuration for the lab, as `USER.ssh`.
    fn let_in(&self, user: &str, lab: &SshLab) {
        let mut config = fs::read_to_string(lab.path("ssh_config")).unwrap();
        let own = |name: &str, text: Vec<u8>| {
            let path = self.0.write(&format!("{user}.{name}"), text);
            fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
            chown(&path, Some(id_of(user)), None).unwrap();
            path
        };
        for name in ["key", "known_hosts"] {
            let copy = own(name, fs::read(lab.path(name)).unwrap());
            config = config.replace(lab.path(name).to_str().unwrap(), copy.to_str().unwrap());
        }
        own("ssh", config.into_bytes());
    }

    /// What is open to others, or not wholly open to the team.
    fn strays(&self) -> String {
        let find = "find shared -mindepth 1 ( ! -group 61000 -o ! -perm -060 -o -perm /007 ) ! -name .attempt-*";
        let mut words = find.split(' ');
        output_of(Command::new(words.next().unwrap()).args(words).current_dir(self.0.path("")))
    }
}

#[test]
#[ignore = "needs root: tests/run"]
fn one_admin_undoes_what_another_applied_and_others_read_nothing() {
    // The laxest that counts: the group is not handed down, and others may enter.
    let site = Site::new(0o775);
    assert_eq!(site.kilter("ada", "drift --demo=48").exits(1).err, "");
    site.kilter("ada", "fix --demo=48 -o shared/plan.json");
    site.kilter("ada", "apply shared/plan.json --demo=48 --yes").exits(0);
    fs::remove_file(site.0.path("shared/plan.json")).unwrap();
    let runs = site.kilter("bob", "log --demo=48 --json").exits(0).json();
    let run = runs["runs"][0]["run"].as_str().unwrap();
    site.kilter("bob", &format!("undo {run} --demo=48 --yes")).exits(0);
    assert_eq!(site.kilter("bob", "drift --demo=48").exits(1).err, "");
    let story = site.kilter("ada", &format!("log {run} --demo=48")).out;
    assert!(story.contains("ada@") && story.contains("bob@"), "{story}");
    assert_eq!(site.strays(), "");

    let readable = site.command("eve", "find shared -mindepth 1 -readable").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&readable.stdout), "");
    assert!(!site.kilter("eve", "log --demo=48").out.contains(run));
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn an_admin_without_a_key_reads_through_the_watcher_and_an_outsider_cannot() {
    let (site, lab) = (Site::new(0o2770), SshLab::up(2));
    let nodes = format!("-i hosts.toml -F {}", lab.path("ssh_config").display());
    let _watcher = Watcher::start(&site.0, &nodes, "shared");
    let keyless = |user, line: &str| site.kilter(user, &format!("{line} -i hosts.toml -F no-keys"));
    let read = keyless("bob", "temps --json").exits(0);
    assert_eq!(
        (read.json()["nodes"][1]["sensors"][0]["celsius"].is_number(), &*read.err),
        (true, "")
    );
    assert!(keyless("bob", "drift").out.contains("Too few peers to judge 2 nodes"));
    assert_eq!(site.strays(), "");

    let shut_out = keyless("eve", "temps --json");
    assert!(shut_out.status != Some(0) && !shut_out.out.contains("temp1_input"), "{shut_out:?}");
    assert_eq!(lab.logged(1, "Accepted"), 1);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn one_admin_rolls_out_what_a_second_approved_and_the_second_undoes_it_alone() {
    let (site, lab) = (Site::new(0o2770), SshLab::up(2));
    site.0.write("config/kilter/config.toml", "state = '../../shared'\nrequire_approval = true\n");
    ["ada", "bob"].iter().for_each(|user| site.let_in(user, &lab));
    let run = |user, line: &str| site.kilter(user, &format!("{line} -i hosts.toml -F {user}.ssh"));
    let swappiness = || lab.ssh(2, "cat /proc/sys/vm/swappiness /etc/sysctl.conf");

    let proposed = run("ada", "rollout sysctl vm.swappiness=5 --propose 'less swap' --json");
    let id = proposed.exits(0).json()["id"].as_str().unwrap().to_owned();
    run("ada", &format!("apply {id} --yes")).refuses(&["still waits for another login"]);
    assert!(
        run("bob", &format!("approve {id} --yes")).exits(0).err.contains("+ vm.swappiness = 5")
    );
    let applied = run("ada", &format!("apply {id} --yes --json")).exits(0).json();
    assert_eq!(swappiness(), "5\nvm.swappiness = 5\n");

    let name = applied["run"].as_str().unwrap();
    assert!(run("bob", "log").exits(0).out.contains(name));
    run("bob", &format!("undo {name} --yes")).exits(0);
    assert_eq!(swappiness(), "10\nvm.swappiness = 10\n");
    assert_eq!(site.strays(), "");
    assert!(!site.kilter("eve", "proposals --all").out.contains("less swap"));
}
