//! Watts, inlets and a BMC's fans, over SSH and in what `temps` prints.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Home, SshLab, Terminal};

/// As strict as a build with file security, and it knows only the sensors in the list that it is given.
const IPMITOOL: &str = r#"#!/bin/sh
[ "$(id -u)" = 0 ] || { echo 'Could not open device at /dev/ipmi0' >&2; exit 1; }
case $* in
'mc info') [ -e /home/hung ] && sleep 600; cat /home/firmware ;;
'sdr dump '*) echo dump >>/home/calls; [ -f "$3" ] && cat /home/sdr >"$3" ;;
'-S '*' sdr list')
    [ -f "$2" ] && [ ! -L "$2" ] || exit 1
    while IFS='|' read -r name rest; do
        if grep -qaF "$name" "$2"; then echo "$name" >>/home/calls; echo "$name |$rest"; fi
    done </home/table ;;
*) echo 'Invalid command' >&2; exit 1 ;;
esac
"#;

const SENSORS: [(&str, u8, &str); 4] = [
    ("CPU 1 Temp", 1, "61 degrees C"),
    ("Ambient Temp", 1, "23 degrees C"),
    ("Sys Power", 6, "410 Watts"),
    ("Fan1A", 18, "5120 RPM"),
];

fn put(lab: &SshLab, node: usize, name: &str, mode: u32, contents: impl AsRef<[u8]>) {
    let path = lab.node_path(node, name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let new = path.with_extension("new");
    fs::write(&new, contents).unwrap();
    fs::set_permissions(&new, PermissionsExt::from_mode(mode)).unwrap();
    fs::rename(new, path).unwrap();
}

/// Gives a node a BMC, and a RAPL zone for each socket.
fn equip(lab: &SshLab, node: usize) {
    let record = |(name, unit, _): &(&str, u8, &str)| {
        // Quotes, percent signs and backslashes must survive the way back to the node.
        let mut bytes = *b"'%\\\0".repeat(12).as_array::<48>().unwrap();
        (bytes[3], bytes[4], bytes[21]) = (1, 43 + name.len() as u8, *unit);
        bytes[47] = 0xc0 | name.len() as u8;
        [&bytes, name.as_bytes()].concat()
    };
    put(lab, node, "home/sdr", 0o644, Vec::from_iter(SENSORS.iter().flat_map(record)));
    let table = SENSORS.map(|(name, _, value)| format!("{name}| {value} | ok\n"));
    put(lab, node, "home/table", 0o644, table.concat());
    put(lab, node, "home/firmware", 0o644, "Firmware Revision : 1.0\n");
    put(lab, node, "bin/ipmitool", 0o755, IPMITOOL);
    put(lab, node, "sys/class/ipmi/ipmi0/dev", 0o644, "239:0\n");
    for socket in 0..2 {
        let file = |name| format!("sys/class/powercap/intel-rapl:{socket}/{name}");
        put(lab, node, &file("name"), 0o644, format!("package-{socket}\n"));
        put(lab, node, &file("max_energy_range_uj"), 0o644, "262143328850\n");
    }
    lab.stop(node);
    lab.start(node);
}

/// Runs `work` while the counters of these nodes rise.
fn drawing<T>(lab: &SshLab, nodes: usize, work: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let count = |tick: u64| {
        for (node, socket) in (1..=nodes).flat_map(|node| [(node, 0), (node, 1)]) {
            let file = format!("sys/class/powercap/intel-rapl:{socket}/energy_uj");
            put(lab, node, &file, 0o400, format!("{}\n", tick * 5_000_000));
        }
    };
    count(0);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for tick in (1..).take_while(|_| !is_done.load(Relaxed)) {
                count(tick);
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        let _stop = Stop(&is_done);
        work()
    })
}

#[track_caller]
fn assert_metered(node: &Value) {
    assert_eq!((&node["watts"], &node["inlet"]), (&json!(410.0), &json!(23.0)), "{node}");
    assert_eq!(node["fans"], json!([{"name": "Fan1A", "rpm": 5120}]));
    assert!((0..2).all(|socket| node["package_watts"][socket].as_f64() > Some(0.0)), "{node}");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn the_bmcs_list_is_fetched_once_for_each_firmware_and_nothing_stays_on_the_node() {
    let (lab, home) = (SshLab::up(1), Home::new());
    equip(&lab, 1);
    let calls = || {
        let calls = fs::read_to_string(lab.node_path(1, "home/calls")).unwrap_or_default();
        put(&lab, 1, "home/calls", 0o644, "");
        calls.replace('\n', ",")
    };
    let temps = || home.kilter(&format!("temps --json {}", lab.nodes())).exits(0).json();
    drawing(&lab, 1, || {
        assert_metered(&temps()["nodes"][0]);
        assert_eq!(calls(), "dump,Ambient Temp,Sys Power,Fan1A,");
        let gather = "gather --only temps -o r.jsonl --rounds 3 --interval 0";
        home.kilter(&format!("{gather} {}", lab.nodes())).exits(0);
        assert_eq!(calls(), "Ambient Temp,Sys Power,Fan1A,");
        assert_metered(&home.kilter("temps --json --from r.jsonl").json()["nodes"][0]);
        put(&lab, 1, "home/firmware", 0o644, "Firmware Revision : 2.0\n");
        temps();
        assert!(calls().starts_with("dump,"));
    });
    // With so long a deadline, a command that waited for a hung BMC would seem to hang too.
    put(&lab, 1, "home/hung", 0o644, "");
    home.write("config/kilter/config.toml", "[timeouts]\nprobe_seconds = 900\n");
    let doctor = home.kilter(&format!("doctor {}", lab.nodes())).exits(0).out;
    assert!(doctor.contains("hung") && doctor.contains("the login is root"), "{doctor}");
    home.write("config/kilter/config.toml", "[polling]\nask_bmc = false\n");
    assert_eq!((&temps()["nodes"][0]["inlet"], &*calls()), (&Value::Null, ""));
    assert_eq!(lab.ssh(1, "ls -A /dev/shm"), "");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn sudo_reads_only_where_the_inventory_says_so_and_doctor_names_what_is_missing() {
    let (lab, home) = (SshLab::up(3), Home::new());
    for (node, rule) in
        (1..).zip(["NOPASSWD: /usr/bin/grep, /usr/bin/ipmitool", "NOPASSWD: ALL", "ALL"])
    {
        equip(&lab, node);
        lab.add_user(node, rule);
    }
    lab.configure("node*", "User ops");
    let hosts =
        "[[hosts]]\nnodes = 'node[0001,0003]'\nsudo = true\n[[hosts]]\nnodes = 'node0002'\n";
    home.write("hosts.toml", hosts);
    let options = format!("-i hosts.toml -F {}", lab.path("ssh_config").display());
    let (temps, doctor) = drawing(&lab, 3, || {
        let json = |command| home.kilter(&format!("{command} --json {options}")).exits(0).json();
        (json("temps"), json("doctor"))
    });
    assert_metered(&temps["nodes"][0]);
    assert_eq!(doctor["groups"][0]["power"], json!(["package_watts", "watts", "inlet", "fans"]));
    for (at, words) in [(1, "set sudo = true"), (2, "a password is required")] {
        let node = &temps["nodes"][at];
        assert!(node["celsius"].is_f64() && node["inlet"].is_null(), "{node}");
        assert!(node["package_watts"][0].is_null());
        for reading in ["package_watts", "inlet"] {
            let advice = &doctor["groups"][at]["missing_power"][reading];
            assert!(advice.as_str().unwrap().contains(words), "{advice}");
        }
    }
    let table = home.kilter(&format!("temps {options} -w node0002")).exits(0).out;
    assert!(table.contains("no watts or inlet, and `kilter doctor` says why: node0002"), "{table}");
}

#[test]
fn every_format_shows_power_and_leaves_the_unknown_out() {
    let line = |node: &str, mut fields: Value| {
        (fields["node"], fields["time"]) = (json!(node), json!("2026-01-05T03:00:00Z"));
        fields["sensors"] = json!([{"kind": "package", "socket": 0, "celsius": 60}]);
        format!("{fields}\n")
    };
    let all = json!({"watts": 910, "package_watts": [150, 90.5], "gpu_watts": [500], "inlet": 21});
    let lines = [
        line("n1", all),
        line("n2", json!({"package_watts": [80]})),
        line("n3", json!({"package_watts": [80, null]})),
    ];
    let home = Home::new();
    home.write("r.jsonl", lines.concat());
    let temps = |options: &str| home.kilter(&format!("temps --from r.jsonl {options}")).exits(0);
    let table = "\
NODE  CPU °C  HOTTEST           GPU °C  BUSY  WATTS   INLET  NOTE
n1    60.0    socket 0 package  -       -     910     21
n2    60.0    socket 0 package  -       -     80 CPU  -
n3    60.0    socket 0 package  -       -     -       -
";
    assert_eq!(&temps("").out[..table.len()], table);
    let mut console = Terminal::open(&home, "--from r.jsonl -w n1", (80, 24));
    console
        .sees("1/1 up")
        .press("\r")
        .sees("inlet 21°C   node 910 W   sockets 150 90 W   GPUs 500 W");
    assert!(temps("--sensors").out.contains("150 W"));
    assert_eq!(temps("--json").json()["nodes"][2]["package_watts"], json!([80.0, null]));
    let csv = temps("--format csv").out;
    let ends = Vec::from_iter(csv.lines().filter_map(|row| row.splitn(11, ',').nth(10)));
    assert_eq!(ends, ["watts,package_watts,gpu_watts,inlet", "910,240.5,500,21", ",80,,", ",,,"]);
    let metrics = temps("--format prometheus").out;
    let is_power = |line: &&str| line.contains("_watts{") || line.contains("_inlet_celsius{");
    assert_eq!(
        Vec::from_iter(metrics.lines().filter(is_power)),
        [
            r#"kilter_node_power_watts{node="n1"} 910"#,
            r#"kilter_node_inlet_celsius{node="n1"} 21"#,
            r#"kilter_package_power_watts{node="n1",socket="0"} 150"#,
            r#"kilter_package_power_watts{node="n1",socket="1"} 90.5"#,
            r#"kilter_package_power_watts{node="n2",socket="0"} 80"#,
            r#"kilter_package_power_watts{node="n3",socket="0"} 80"#,
            r#"kilter_gpu_power_watts{node="n1",index="0"} 500"#,
        ]
    );
}
