//! Exported plans, under the real ansible-playbook.

use std::process::Stdio;

use super::*;

const THP: &str = "/sys/kernel/mm/transparent_hugepage/enabled";

#[test]
#[ignore = "needs the SSH lab and Ansible: tests/run"]
fn ansible_makes_the_same_changes_and_reads_no_value_as_a_template() {
    let site = Site::up(2);
    let conf = |value| format!("# {{{{ 6*7 }}}}\nvm.swappiness = {value}\n");
    let (old, value) = ("{{ 1+1 }}", "{{ 6*7 }} '$(id)' $HOME \\1");
    let steps = [1, 2].map(|node| {
        let line = edit(TUNING, Some(&conf(old)), Some(2), "vm.swappiness = 10");
        [set(THP, "madvise", value), line, replace(MODULES, Some("old"), HOSTILE)]
            .map(|a| (node, a))
    });
    site.plan(steps.as_flattened());
    // The second node has moved on since.
    for (node, thp, swappiness, modules) in
        [(1, "always [madvise] never\n", old, "old"), (2, "[always] madvise\n", "33", "newer")]
    {
        site.put(node, THP, thp);
        site.put(node, TUNING, &conf(swappiness));
        site.put(node, MODULES, modules);
    }
    site.home.kilter(&format!("playbook plan.json -o fix.yml -F {}", site.config())).exits(0);

    let settings =
        format!("[ssh_connection]\nssh_args = -F {}\npipelining = true\n", site.config());
    let mut ansible = Command::new("ansible-playbook");
    ansible.env_clear().envs(site.home.environment()).stdin(Stdio::null());
    ansible.env("ANSIBLE_CONFIG", site.home.write("ansible.cfg", settings));
    ansible.args([
        "-i",
        "node0001,node0002",
        "-u",
        "root",
        "-e",
        "ansible_python_interpreter=/usr/bin/python3",
    ]);
    Ran::from(ansible.arg(site.home.path("fix.yml")).output().unwrap()).exits(0);

    let state = |node| [THP, TUNING, MODULES].map(|path| site.get(node, path));
    assert_eq!(state(1), [format!("{value}\n"), conf("10"), HOSTILE.into()]);
    assert_eq!(state(2), ["[always] madvise\n".into(), conf("33"), "newer".into()]);
}
