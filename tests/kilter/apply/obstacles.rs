//! What keeps a write from happening is named, and leaves the node as it was.

use super::*;

const OLD: &str = "vm.swappiness = 60\n";

fn swappiness() -> Value {
    edit(TUNING, Some(OLD), Some(1), "vm.swappiness = 10")
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_disk_that_takes_no_write_stops_the_run_at_its_canary() {
    let site = Site::up(2);
    site.inside(1, "mount -n -t tmpfs -o size=64k small /etc/sysctl.d");
    site.plan(&[(1, swappiness()), (2, swappiness())]);
    [1, 2].into_iter().for_each(|node| site.put(node, TUNING, OLD));
    for (harm, mend, words) in [
        ("cat /dev/zero > filler || true", "rm filler", "the disk is full"),
        ("mount -n -o remount,ro .", "mount -n -o remount,rw .", "read-only"),
        ("chattr +i 90-hpc.conf", "chattr -i 90-hpc.conf", "immutable"),
        ("ln 90-hpc.conf twin", "rm twin", "hard links"),
        ("mkdir .ssh; mv 9* .ssh; ln -s .ssh/9* .", "mv .ssh/9* .; rmdir .ssh", "lock us out"),
    ] {
        site.inside(1, &format!("cd /etc/sysctl.d; {harm}"));
        let outcomes = site.kilter("apply plan.json", 1);
        assert_outcome(&outcomes[0], "failed", words);
        assert_eq!(outcomes[1], "untouched");
        let left = site.inside(1, &format!("cd /etc/sysctl.d; {mend}; ls -A; cat *"));
        assert_eq!(left, format!("90-hpc.conf\n{OLD}"));
    }
    assert_eq!(site.kilter("resume last", 0), ["verified", "verified"]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_value_that_the_kernel_refuses_is_said_to_be() {
    let site = Site::up(1);
    site.lab.ssh(1, &format!("echo 7 > {TIMEOUT}"));
    site.plan(&[(1, set(TIMEOUT, "7", "soon"))]);
    assert_outcome(&site.kilter("apply plan.json", 1)[0], "failed", "kernel refused the value");
    assert_eq!(site.lab.ssh(1, &format!("cat {TIMEOUT}")), "7\n");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn another_login_writes_through_sudo_or_is_told_why_not() {
    let site = Site::up(1);
    site.inside(
        1,
        "echo ops:x:1500:1500::/home:/bin/sh >> /etc/passwd; echo 'ops:*:19000::::::' >> /etc/shadow
         echo 127.0.0.1 node0001 >> /etc/hosts",
    );
    site.put(1, TUNING, OLD);
    let config = std::fs::read_to_string(site.config()).unwrap();
    std::fs::write(site.config(), config.replace("User root", "User ops")).unwrap();
    site.plan(&[(1, swappiness())]);
    for (sudoers, words) in [
        ("ops ALL=(ALL) ALL\n", "sudo wants a password"),
        ("Defaults requiretty\nops ALL=(ALL) NOPASSWD: ALL\n", "sudo wants a terminal"),
        ("Defaults !authenticate\nops ALL=(ALL) /bin/true\n", "allow it in sudoers"),
        ("Defaults !authenticate\n", "may not use sudo"),
    ] {
        site.put(1, "/etc/sudoers", sudoers);
        assert_outcome(&site.kilter("apply plan.json", 1)[0], "failed", words);
    }
    assert_eq!(site.get(1, TUNING), OLD);

    site.put(1, "/etc/sudoers", "ops ALL=(ALL) NOPASSWD: ALL\n");
    assert_eq!(site.kilter("resume last", 0), ["verified"]);
    let file = site.inside(1, &format!("stat -c '%U %a' {TUNING}; cat {TUNING}"));
    assert_eq!(file, "root 644\nvm.swappiness = 10\n");
    assert_eq!(site.kilter("undo last", 0), ["verified"]);
    assert_eq!(site.get(1, TUNING), OLD);
}
