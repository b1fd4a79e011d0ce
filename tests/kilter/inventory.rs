//! Naming hosts, through `kilter hosts`.

use serde_json::{Value, json};

use crate::support::{Home, project};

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
    home.kilter("hosts -i cluster.toml -w @gup").refuses(&["did you mean `gpu`?"]);
    home.kilter("hosts -i cluster.toml -x @rak:r1").refuses(&["did you mean `rack:r1`?"]);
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
        ("a.txt", "name,rack\ncn1,r1\n"),
        ("b.txt", "cn1\tr1\n"),
        ("c.csv", "cn1,r1\n"),
        ("e.txt", "cn1,10.0.0.1\ncn2,10.0.0.2\n"),
    ] {
        home.write(name, text);
        home.kilter(&format!("hosts -i {name}")).refuses(&["looks like a table", ":1:1"]);
    }
    home.write("pairs.txt", "cn1,gpu1\ncn2,gpu2\n");
    assert_eq!(hosts(&home, "-i pairs.txt").trim(), "cn[1-2],gpu[1-2]");
    home.write("d.csv", "Hostname\r\ncn1,\r\ncn2,\r\n");
    let listed = home.kilter("hosts -i d.csv").exits(0).out;
    assert!(listed.contains("cn[1-2]") && !listed.contains("Hostname"), "{listed}");
}
