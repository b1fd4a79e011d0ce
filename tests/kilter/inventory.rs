//! Naming hosts, through `kilter hosts`.

use serde_json::{Value, json};

use crate::support::{Home, SshLab, project, until};

/// With copies of the example inventories.
fn home() -> Home {
    let home = Home::new();
    for name in ["cluster.toml", "list.txt", "genders", "ansible.ini"] {
        home.write(name, std::fs::read(project("hosts").join(name)).unwrap());
    }
    home
}

#[track_caller]
fn hosts(home: &Home, options: &str) -> String {
    home.kilter(&format!("hosts {options}")).exits(0).out.trim_end().to_owned()
}

#[track_caller]
fn described(home: &Home, options: &str) -> Value {
    home.kilter(&format!("hosts --json {options}")).exits(0).json()["nodes"][0].take()
}

#[test]
fn a_selection_is_listed_in_each_form() {
    let home = Home::new();
    let chosen = "-w 'r[1-2]n[1-3]' -w login -x 'r[1-2]n3'";
    assert_eq!(hosts(&home, chosen), "login,r[1-2]n[1-2]");
    assert_eq!(hosts(&home, &format!("{chosen} --format slurm")), "login,r1n[1-2],r2n[1-2]");
    assert_eq!(hosts(&home, "-w n10,n9,me@fd00::1 --format lines"), "me@fd00::1\nn9\nn10");
    assert!(!home.path("state").exists(), "listing hosts needs no state");
}

#[test]
fn bad_selections_are_refused_with_their_place() {
    let home = Home::new();
    home.kilter("hosts -w 'n[1-3];true'").refuses(&["node set:1:7"]);
    home.kilter("hosts -w=-oProxyCommand").refuses(&["do not begin with -"]);
    home.kilter("hosts -w 'n[1-99999999999]'").refuses(&["at most 200000"]);
    home.kilter("hosts -w n1 -x @nosuchgroup").refuses(&["no group @nosuchgroup"]);
    home.kilter("hosts -w ''").refuses(&["no nodes"]);
}

#[test]
fn labels_and_groups_choose_nodes() {
    let home = home();
    for (expression, expected) in [
        ("@gpu", "r5g[01-08]"),
        ("@rack:r[1-2]&@slot:07", "r[1-2]n07"),
        ("@leaf1", "r[1-2]n[01-32]"),
        ("@batch", "r1n[05-32],r[2-4]n[01-32]"),
        ("@*!r*", "cloud[1-4],head1,spare1"),
    ] {
        assert_eq!(hosts(&home, &format!("-i cluster.toml -w '{expression}'")), expected);
    }
    // An unknown group may be Slurm's, and the example's Slurm is not ours to ask.
    home.write("ssh_config", "ProxyCommand false\n");
    home.write("direct.toml", home.read("cluster.toml").replace("\njump = ", "\n# jump = "));
    home.kilter("hosts -i direct.toml -F ssh_config -w @gup").refuses(&["did you mean `gpu`?"]);
    home.kilter("hosts -i direct.toml -F ssh_config -x @rak:r1")
        .refuses(&["did you mean `rack:r1`?"]);
    home.kilter("hosts -i cluster.toml -x 'node*'").refuses(&["no node matches"]);
    let groups = hosts(&home, "-i cluster.toml -w @debug --format groups");
    assert!(groups.contains("@rack:r1       4      r1n[01-04]"), "{groups}");
    let table = hosts(&home, "-i cluster.toml -w @burst --format table");
    assert!(table.contains("cloud[1-4],spare1  pool=burst role=compute  user=root"), "{table}");
}

#[test]
fn a_value_of_two_labels_must_say_which() {
    let home = Home::new();
    home.write("genders", "a1 role=gpu\nb1 pool=gpu\n");
    home.kilter("hosts -i genders -w @gpu").refuses(&["@pool:gpu or @role:gpu"]);
}

#[test]
fn toml_settings_reach_each_node() {
    let home = home();
    assert_eq!(
        described(&home, "-i cluster.toml -w r5g03"),
        json!({
            "node": "r5g03",
            "labels": {"rack": "r5", "slot": "03", "role": "gpu", "switch": "leaf3"},
            "address": "r5g03-mgmt", "user": "admin", "port": null,
            "identity_file": "~/.ssh/birch", "jump": "gate.example.org", "sudo": true,
            "ssh_options": [],
        })
    );
    let spare = described(&home, "-i cluster.toml -w spare1");
    assert_eq!([&spare["port"], &spare["sudo"]], [&json!(2222), &json!(false)]);
    let unlisted = described(&home, "-i cluster.toml -w r9n01");
    assert_eq!([&unlisted["jump"], &unlisted["labels"]["rack"]], ["gate.example.org", "r9"]);
    let all = home.kilter("hosts -i cluster.toml --json").exits(0).json();
    assert_eq!([&all["cluster"], &all["slurm"]], ["birch", "head1"]);
}

#[test]
fn the_configured_inventory_and_its_key_are_found_beside_their_files() {
    let home = Home::new();
    home.write("config/kilter/config.toml", "inventory = 'site.toml'");
    home.write("config/kilter/site.toml", "[[hosts]]\nnodes = 'n1'\nssh.identity_file = 'key'");
    assert_eq!(described(&home, "")["identity_file"], json!(home.path("config/kilter/key")));
}

#[test]
fn bad_toml_is_refused_with_its_place() {
    let home = Home::new();
    for (line, entry, words) in [
        ("cluster = '../etc'", "", ["h.toml:1:11", "cannot name a cluster"]),
        ("version = 2\nnew = 1", "", ["h.toml:1:11", "upgrade"]),
        ("slurm = '-oX'", "", ["h.toml:1:9", "not a node name"]),
        ("ssh.address = 'one'", "", ["h.toml:1:15", "share this address"]),
        ("labels_from_name = ['(?<a>']", "", ["h.toml:1:21", "unclosed group"]),
        ("labels_from_name = ['(?<a>x)']", "", ["h.toml:1:21", "matches no node"]),
        ("groups.a = 'n[2-4]'", "", ["h.toml:1:12", "lists n[3-4]"]),
        ("groups.a = 'n1,@a'", "", ["h.toml:1:16", "no group @a"]),
        ("", "lables = {}", ["h.toml:4:1", "labels"]),
        ("", "ssh.user = '$(id)'", ["h.toml:4:12", "no shell text"]),
        ("", "ssh.jump = '-oX'", ["h.toml:4:12", "leading -"]),
        ("", "ssh.port = 0", ["h.toml:4:12", "nonzero"]),
        ("", "ssh.address = 'one'", ["h.toml:3:9", "share one address"]),
        ("", "[[hosts]]\nnodes = ['a', 'b[2-1]']", ["h.toml:5:18", "backwards"]),
    ] {
        home.write("h.toml", format!("{line}\n[[hosts]]\nnodes = 'n[1-2]'\n{entry}"));
        home.kilter("hosts -i h.toml").refuses(&words);
    }
}

#[test]
fn host_lists_are_read_as_people_save_them() {
    let home = home();
    let listed = "admin@storage1,cn[001-064],gpu[01-04],head1,2001:db8::20";
    assert_eq!(hosts(&home, "-i list.txt"), listed);
    for text in ["\u{feff}n1\r\n\r\n  n2 \r\nn3", "n1\rn2\rn3\r", "n1,\nn2, n3\n", "n1\tn2 n3\nn1"]
    {
        home.write("nodes", text);
        assert_eq!(hosts(&home, "-i nodes"), "n[1-3]", "{text:?}");
    }
    for text in [
        "NODELIST\nn[1-3]",
        "Rack 2\nHostname\nn1\nn[2,3]",
        "sep=;\n\"Server\"\n\"n1\";;\n\"n[2,3]\"",
    ] {
        home.write("nodes.csv", text);
        assert_eq!(hosts(&home, "-i nodes.csv"), "n[1-3]", "{text:?}");
    }
    for text in ["n1\nHOSTNAMES\nn[2-3]", "n1,n2,n3\nn1,n2", "n1 ! n4\nn[2-3] ! n5"] {
        home.write("nodes", text);
        assert_eq!(hosts(&home, "-i nodes"), "n[1-3]", "{text:?}");
    }
    home.write("nodes", "server\nn1,g1\nn2,g2\n");
    assert_eq!(hosts(&home, "-i nodes"), "g[1-2],n[1-2],server");
    for text in [
        "n1\nn2 64\n",
        "n1 r1\nn2 r1\n",
        "n1\nRack 2\n",
        "n1\nn2 compute\n",
        "n1\n192.0.2.2 n2\n",
        "n1\nn2;n3\n",
    ] {
        home.write("nodes", text);
        home.kilter("hosts -i nodes").refuses(&["nodes:2:"]);
    }
    home.write("nodes", "# none yet\n");
    home.kilter("hosts -i nodes").refuses(&["lists no hosts"]);
}

#[test]
fn genders_attributes_are_groups_and_labels() {
    let home = home();
    assert_eq!(hosts(&home, "-i genders -w '@compute&@rack:r2,@head'"), "cn[033-064],head1");
    let labels = json!({"rack": "r3", "bmc": "gpu01-bmc"});
    assert_eq!(described(&home, "-i genders -w @bmc")["labels"], labels);
    home.write("genders", "n[1-2] rack=r1\nn2 rack=r2\n");
    home.kilter("hosts -i genders").refuses(&["genders:2:4", "n2 has rack=r1 already"]);
}

#[test]
fn clustershell_groups_come_from_commands_and_yaml() {
    let home = Home::new();
    let write = |name: &str, text: &str| home.write(&format!("config/clustershell/{name}"), text);
    write(
        "groups.conf",
        "[Main]\ndefault: flat\nconfdir: $CFGDIR/conf.d\nautodir: $CFGDIR/auto.d\n\n[flat]\n\
         map: grep '^$GROUP:' $CFGDIR/flat | cut -d: -f2\nlist: cut -d: -f1 flat\n",
    );
    write("flat", "login: l[1-2]\ncompute: c[1-8]\nboth: @login,@compute\nidle:\n");
    write(
        "conf.d/more.conf",
        "[echo,e]\nmap: echo $SOURCE-$GROUP\n[down]\nmap: echo no >&2; false",
    );
    write(
        "auto.d/site.yaml",
        "racks:\n  r1: 'c[1-4]'\n  r2: [c5, 'c[6-8]']\n  old: '@r[1-2]!@flat:login!c8'\n\
         odd:\n  a: '@b'\n  b: '@a'\n",
    );
    for (expression, expected) in [
        ("@both", "c[1-8],l[1-2]"),
        ("@*!c*", "l[1-2]"),
        ("@compute!@racks:old", "c8"),
        ("@racks:*", "c[1-8]"),
        ("@e:x1,@idle", "e-x1"),
    ] {
        assert_eq!(hosts(&home, &format!("-w '{expression}'")), expected);
    }
    home.kilter("hosts -w c1 -x @compte").refuses(&["did you mean `compute`?"]);
    home.kilter("hosts -w @r1").refuses(&["did you mean `racks:r1`?"]);
    home.kilter("hosts -w @odd:a").refuses(&["contains itself"]);
    home.kilter("hosts -w @down:x").refuses(&["source down failed: no"]);
    home.kilter("hosts -w '@e:x*'").refuses(&["no group"]);
}

#[test]
fn a_saved_ansible_list_needs_no_ansible() {
    let home = Home::new();
    let list = |variables: Value| {
        json!({
            "_meta": {"hostvars": {"n1": variables}},
            "all": {"children": ["a", "empty"]},
            "a": {"children": ["b"], "hosts": ["n1"]},
            "b": {"children": ["a"], "hosts": [{"__ansible_unsafe": "n2"}]},
        })
        .to_string()
    };
    let variables = json!({
        "slot": 4, "db_password": "secret", "kilter_labels": {"pdu": "p1"},
        "ansible_ssh_extra_args": "-C -Jgate:22", "ansible_become": "no",
    });
    home.write("saved.json", list(variables));
    assert_eq!(hosts(&home, "-i saved.json -w @b -x @empty"), "n[1-2]");
    let node = described(&home, "-i saved.json");
    assert_eq!(node["labels"], json!({"slot": "4", "pdu": "p1"}));
    assert_eq!([&node["jump"], &node["sudo"]], [&json!("gate:22"), &json!(false)]);
    home.write("saved.json", list(json!({"ansible_host": "{{ address }}"})));
    home.kilter("hosts -i saved.json").refuses(&["n1: ansible_host is a template"]);
}

#[test]
fn a_missing_ansible_is_named() {
    let home = home();
    let output = home.command("hosts -i ansible.ini").env("PATH", home.path("none")).output();
    crate::support::Ran::from(output.unwrap()).refuses(&["install ansible-core"]);
}

#[test]
#[ignore = "needs ansible-core: tests/run"]
fn ansible_reads_its_own_inventories() {
    let home = home();
    // Found before the machine's own configuration.
    home.write("ansible.cfg", "");
    home.write("group_vars/gpu.yml", "role: gpu\n");
    let all = home.kilter("hosts -i ansible.ini --json -w '@role:gpu,@workers&@r3,@head'").exits(0);
    let all = all.json();
    assert_eq!(all["nodeset"], "gpu[01-04],head1");
    let (gpu, head) = (&all["nodes"][0], &all["nodes"][4]);
    assert_eq!([&gpu["user"], &gpu["jump"], &gpu["labels"]["rack"]], ["admin", "head1", "r3"]);
    assert_eq!([&head["address"], &head["port"]], [&json!("192.0.2.10"), &json!(2222)]);
    home.write("bad.ini", "[a]\nn1\n[b:children]\nmissing\n");
    home.kilter("hosts -i bad.ini").refuses(&["ansible-inventory cannot read it", "missing"]);
}

#[test]
fn headings_are_never_taken_for_nodes() {
    let home = Home::new();
    for (name, text) in [("list", "Host Name\ncn1\n"), ("genders", "node attributes\ncn1 a=b\n")] {
        home.write(name, text);
        assert_eq!(hosts(&home, &format!("-i {name}")).trim(), "cn1");
    }
    for (name, text, words) in
        [("list", "GPU:\ncn1\n", "a heading"), ("genders", "cn1 a;b=c", "a;b=c")]
    {
        home.write(name, text);
        home.kilter(&format!("hosts -i {name}")).refuses(&[words, ":1:"]);
    }
}

#[test]
fn a_tables_other_columns_are_never_taken_for_nodes() {
    let home = Home::new();
    for (name, text) in [
        ("a.txt", "cn1,r1,u1\ncn2,r1,u2\n"),
        ("b.txt", "\ncn1\tr1\n"),
        ("c.csv", "\ncn1,r1\n"),
        ("e.txt", "cn1,10.0.0.1\ncn2,10.0.0.2\n"),
        ("f.txt", "\ncn01 16 cn02 16\n"),
    ] {
        home.write(name, text);
        home.kilter(&format!("hosts -i {name}")).refuses(&["looks like a table", ":2:1"]);
    }
    home.write("pairs.txt", "cn1,gpu1\ncn2,gpu2\n");
    assert_eq!(hosts(&home, "-i pairs.txt").trim(), "cn[1-2],gpu[1-2]");
    home.write("d.csv", "Hostname\r\ncn1,\r\ncn2,\r\n");
    let listed = home.kilter("hosts -i d.csv").exits(0).out;
    assert!(listed.contains("cn[1-2]") && !listed.contains("Hostname"), "{listed}");
}

#[test]
fn a_table_with_a_header_gives_names_and_the_usual_labels() {
    let home = Home::new();
    for text in [
        "name,rack,password\ncn1,r1,x\ncn2,r1,y\n",
        "Birch, 2026\r\n\r\nRack;Name;Host Name\r\nr1;first;cn1\r\n;;\r\nr1;second;cn2\r\n",
        "node\track\trole\n# a remark\ncn[1-2]\tr1\tn/a\n",
    ] {
        home.write("t", text);
        assert_eq!(hosts(&home, "-i t"), "cn[1-2]", "{text}");
        assert_eq!(described(&home, "-i t")["labels"], json!({"rack": "r1"}), "{text}");
    }
    home.write("t", "node,slot\ncn1,7.0\n");
    assert_eq!(described(&home, "-i t")["labels"], json!({"slot": "7"}));
    for (text, words) in [
        ("name,host\na,b\n", "several columns"),
        ("node,cpus\ncn1,4\nTotal,4\n", "names no node"),
        ("node,rack\ncn1,cn2,r1\n", "more cells"),
        ("node,rack\ncn1,r1\ncn1,r2\n", "rack=r1 already"),
    ] {
        home.write("t", text);
        home.kilter("hosts -i t").refuses(&[words]);
    }
}

#[test]
fn pdshs_includes_are_followed() {
    let home = Home::new();
    home.write("lists/all", "#include rack1\n#include the new racks soon\n# include none\nlogin1");
    home.write("lists/rack1", "cn[1-2]\n#include all\n#include ./here # as pdsh finds it");
    home.write("here", "cn3");
    assert_eq!(hosts(&home, "-i lists/all"), "cn[1-3],login1");
    home.write("here", "cn3\n#include rack2");
    home.kilter("hosts -i lists/all").refuses(&["no file lists/rack2", "here:2:1"]);
}

#[test]
fn mpis_counts_are_not_part_of_a_name() {
    let home = Home::new();
    for text in [
        "cn1:16\ncn2:128\ncn1:16\n",
        "cn1 slots=4 max_slots=8\ncn2 slots=4\n",
        "cn1:4 binding=core\ncn2:4 ifhn=cn2-ib\n",
    ] {
        home.write("machines", text);
        assert_eq!(hosts(&home, "-i machines"), "cn[1-2]", "{text}");
    }
    home.write("machines", "cn1 slots=4 port=2222\n");
    home.kilter("hosts -i machines").refuses(&["ports go in a TOML inventory"]);
}

#[test]
fn a_line_with_two_readings_keeps_its_meaning_and_is_named() {
    let home = Home::new();
    for (name, text, nodes, warning) in [
        ("list", "Inventory\ncn1\n", 2, "may be a title, at list:1"),
        ("genders", "Birch cluster\ncn1 compute\n", 2, "may be a title, at genders:1"),
        ("list", "cn1,r1,u1\n", 3, "may be a table"),
        ("list", "cn1:128\n", 1, "may be MPI's count"),
        ("list", "Master,\ncn1:22\ncn1:2222\nlogin\n", 4, ""),
        ("list", "Frodo\nSam\n", 2, ""),
        ("list", "Inventory\nhostname\ncn1,cn2\n", 2, ""),
    ] {
        home.write(name, text);
        let ran = home.kilter(&format!("hosts -i {name} --format lines")).exits(0);
        assert_eq!(ran.out.lines().count(), nodes, "{text}");
        assert!(
            ran.err.contains(warning) && ran.err.is_empty() == warning.is_empty(),
            "{}",
            ran.err
        );
    }
}

#[test]
fn another_tools_file_is_named() {
    let home = Home::new();
    for (text, kind) in [
        ("ClusterName=birch\nNodeName=cn[1-4] CPUs=8", "slurm.conf"),
        ("SwitchName=s0 Nodes=cn[1-4]", "topology.conf"),
        ("PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\ngpu* up infinite 1 idle g1", "sinfo"),
        ("127.0.0.1\tlocalhost\n192.0.2.1 cn1", "/etc/hosts"),
        ("Host cn1\n  HostName 192.0.2.1", "ssh's configuration"),
        ("cn1 ssh-ed25519 AAAAC3Nza+/", "known_hosts"),
        ("compute: cn[1-4]", "ClusterShell's groups"),
    ] {
        home.write("file", text);
        home.kilter("hosts -i file").refuses(&[kind, "not of an inventory"]);
    }
}

#[test]
fn a_setting_that_is_no_positive_number_is_refused() {
    let home = Home::new();
    let timeouts = ["connect", "sensor", "probe", "group", "ansible"];
    let keys = timeouts.map(|it| format!("timeouts.{it}_seconds"));
    for key in keys.iter().map(String::as_str).chain(["polling.hot_celsius"]) {
        for value in ["0", "-1", "nan", "inf"] {
            home.write("config/kilter/config.toml", format!("{key} = {value}"));
            home.kilter("hosts -w n1").refuses(&["config.toml:1:", "above 0"]);
        }
    }
}

#[test]
fn a_group_command_that_hangs_or_floods_is_ended() {
    let home = Home::new();
    home.write(
        "config/clustershell/groups.conf",
        "[slow]\nmap: sleep 600\nlist: touch asked\n[loud]\nmap: yes n1\n[mute]\nmap: true\nlist: false",
    );
    home.kilter("hosts -w @loud:a").refuses(&["source loud printed more than the limit of 16 MB"]);
    home.kilter("hosts -w n1 -x '@mute:*'").refuses(&["`list` command", "failed"]);
    home.write("config/kilter/config.toml", "timeouts.group_seconds = 0.3");
    home.write("list", "@slow:a");
    for options in ["-w @slow:a", "-i list"] {
        home.kilter(&format!("hosts {options}")).refuses(&["within 0.3 s", "group_seconds"]);
    }
    assert!(!home.path("config/clustershell/asked").exists());
}

#[test]
fn a_group_command_does_not_outlive_kilter() {
    let home = Home::new();
    let map = "exec 9>lock; flock 9; sleep 2; touch begun; sleep 600";
    home.write("config/clustershell/groups.conf", format!("[slow]\nmap: {map}"));
    let mut kilter = home.command("hosts -w @slow:a").spawn().unwrap();
    until("the command has begun", || home.path("config/clustershell/begun").exists());
    kilter.kill().and_then(|()| kilter.wait()).unwrap();
    let lock = std::fs::File::open(home.path("config/clustershell/lock")).unwrap();
    until("its processes have ended", || lock.try_lock().is_ok());
}

fn saved_list(host: &str, variables: Value) -> String {
    json!({"_meta": {"hostvars": {host: variables}}}).to_string()
}

#[test]
fn ansibles_ssh_arguments_are_kept_or_named_as_left_out() {
    let home = Home::new();
    let variables = json!({
        "ansible_ssh_args": "-F site.cfg -l first", "ansible_user": "second", "ansible_port": 2200,
        "ansible_ssh_common_args": "-o ProxyCommand='relay secret %h' -p 9",
    });
    home.write("saved.json", saved_list("n1", variables));
    let node = described(&home, "-i saved.json");
    assert_eq!([&node["user"], &node["port"]], [&json!("first"), &json!(2200)]);
    assert_eq!(node["ssh_options"], json!(["-F", "ProxyCommand"]));
    for (name, value, words) in [
        ("ansible_ssh_extra_args", "-N", "ssh's -N"),
        ("ansible_ssh_args", "{{ proxy }}", "template"),
        ("ansible_ssh_executable", "tsh", "cannot follow"),
    ] {
        home.write("saved.json", saved_list("n1", json!({name: value})));
        let ran = home.kilter("hosts -i saved.json").exits(0);
        assert!(ran.out == "n1\n" && ran.err.contains(name) && ran.err.contains(words), "{ran:?}");
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn ansibles_proxy_command_carries_the_login() {
    let (home, lab) = (Home::new(), SshLab::up_with(2, &[("LAB_NETNS", "0")]));
    let config = lab.path("ssh_config").display().to_string();
    let arguments = format!("-F {config} -tt -o ProxyCommand='ssh -F {config} -W %h:%p node0002'");
    home.write("saved.json", saved_list("node0001", json!({"ansible_ssh_common_args": arguments})));
    home.kilter(&format!("gather -i saved.json -F {config} -o seen.jsonl")).exits(0);
    assert!(home.read("seen.jsonl").contains("sysctl/vm.swappiness"));
    assert!(lab.logged(2, "Accepted publickey") > 0);
}

#[test]
#[ignore = "needs ansible-core: tests/run"]
fn a_dynamic_inventory_that_hangs_is_ended() {
    use std::os::unix::fs::PermissionsExt;
    let home = Home::new();
    home.write("ansible.cfg", "");
    home.write("config/kilter/config.toml", "timeouts.ansible_seconds = 1");
    let script = home.write("dynamic", "#!/bin/sh\nsleep 600\n");
    std::fs::set_permissions(script, std::fs::Permissions::from_mode(0o755)).unwrap();
    home.kilter("hosts -i dynamic").refuses(&["did not end within 1 s", "ansible_seconds"]);
}
