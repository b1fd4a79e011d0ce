//! The console in a real terminal.

use rustix::process::Signal;

use crate::support::{Home, SshLab, Terminal, project};

const SMALL: (u16, u16) = (80, 24);
const SIZES: [(u16, u16); 2] = [SMALL, (200, 50)];
const FIN_TIMEOUT: &str = "/proc/sys/net/ipv4/tcp_fin_timeout";

#[test]
fn bare_kilter_says_how_to_name_hosts_and_offers_the_demo() {
    Home::new().kilter("").refuses(&["kilter -w", "kilter --demo"]);
}

#[test]
fn a_demos_size_without_its_equals_sign_gets_a_tip() {
    for line in ["--demo 2000", "temps --demo 2000"] {
        Home::new().kilter(line).refuses(&["--demo=2000"]);
    }
}

#[test]
fn the_console_needs_a_terminal() {
    Home::new().kilter("--demo=4").refuses(&["needs a terminal"]);
}

#[test]
fn bad_files_are_refused_with_their_place_before_the_screen_is_taken() {
    let home = Home::new();
    home.write("rules/config/model.mln", "Drifted(node, key)\n-4 Drfted(n, k)\n");
    home.kilter("--demo=4 --rules rules").refuses(&["model.mln:2:4"]);
    home.write("config/kilter/config.toml", "them = 'light'\n");
    home.kilter("--demo=4").refuses(&["config.toml:1:1", "theme"]);
}

#[test]
fn the_terminal_is_restored_however_the_console_ends() {
    let home = Home::new();
    for keys in ["q", "\x03"] {
        Terminal::open(&home, "--demo=4", SMALL).sees("SIMULATED").press(keys).exits(0);
    }
    for signal in [Signal::TERM, Signal::HUP, Signal::INT] {
        Terminal::open(&home, "--demo=4", SMALL).sees("SIMULATED").signal(signal).exits(0);
    }
}

#[test]
fn resizing_even_to_one_cell_does_no_harm() {
    let home = Home::new();
    let mut terminal = Terminal::open(&home, "--demo=48", SMALL);
    terminal.sees("47/48 up").resize((1, 1)).press("jl").resize((30, 8)).sees("needs 40x10");
    terminal.resize((120, 40)).sees("47/48 up").press("q").exits(0);
}

#[test]
fn pasted_text_is_never_taken_for_keys() {
    let home = Home::new();
    let mut terminal = Terminal::open(&home, "--demo=4", SMALL);
    terminal.sees("SIMULATED").press("\x1b[200~2PA1\rq\x1b[201~?").sees("Keys").sees("[1 Fleet]");
}

#[test]
fn a_command_runs_from_the_console_but_cannot_write() {
    let home = Home::new();
    home.write("m.mln", "n = {A}\nUp(n)\n1 Up(x)\n");
    home.kilter("fix --demo=16 -o plan.json").exits(1);
    let mut terminal = Terminal::open(&home, "--demo=16", SMALL);
    terminal.sees("SIMULATED").press(":run\rinfer m.mln -q Up\r").sees("0.731059");
    terminal.press("q:run\rapply plan.json --yes\r").sees("read-only here");
    // What one command read, a later one may write.
    terminal.press("q:run\rfix -o plan.json --json\r").sees("digest");
    terminal.press("q:run\rhosts -w cn03\r").sees("kilter hosts -w cn03").sees("cn03");
    home.write("org.toml", "[unit.a]\n");
    terminal.press("q:run\rorg edit a --set cpus=1 -f org.toml --yes\r").sees("read-only here");
    assert_eq!(home.read("org.toml"), "[unit.a]\n");
    terminal.press("q:run\rwatch\r").sees("run it from a shell");
}

#[test]
fn suspending_and_editing_hand_the_terminal_over_and_take_it_back() {
    let home = Home::new();
    home.kilter("init").exits(0);
    let editor = home.write("editor", "echo \"editing $1\"; read -r line");
    let mut command = home.command("--demo=16");
    let mut terminal =
        Terminal::run(command.env("EDITOR", format!("sh {}", editor.display())), SMALL);
    terminal
        .press("2")
        .sees("EXPECTED")
        .press("e")
        .sees("editing +")
        .is_restored()
        .press("\r")
        .sees("[2 Drift]");
    // A key that is typed just as the editor ends is not lost.
    terminal.press("e").loses("[2 Drift]").press("\nq").exits(0);

    // Only under a shell with job control does a process stop when it is told to.
    let mut shell = std::process::Command::new("bash");
    shell.args(["--norc", "-i"]).envs(home.environment()).current_dir(home.path(""));
    let mut terminal = Terminal::run(&shell, SMALL);
    terminal.press(&format!("{} --demo=4\r", env!("CARGO_BIN_EXE_kilter"))).sees("SIMULATED");
    terminal
        .press("\x1a")
        .sees("Stopped")
        .press("fg\r")
        .sees("SIMULATED")
        .press("q")
        .loses("SIMULATED");
}

#[test]
fn version_1_of_a_simulated_nodes_changes_opens() {
    let home = Home::new();
    let stored = std::fs::read(project("tests/fixtures/demo-node-v1.json")).unwrap();
    home.write("state/kilter/demo/demo-16/nodes/cn16.json", stored);
    let found = home.kilter("drift --demo=16").exits(1).out;
    assert!(found.contains("limits/") && !found.contains("tcp_fin_timeout"), "{found}");
}

#[test]
fn no_color_sends_no_colour() {
    let home = Home::new();
    let mut terminal = Terminal::run(home.command("--demo=48").env("NO_COLOR", "1"), SMALL);
    terminal.sees("47/48 up").press("q").exits(0);
    assert!(terminal.bytes().contains("\x1b[7m"), "the cursor is shown");
    assert!(!terminal.bytes().contains("38;"));
}

#[test]
fn init_writes_a_configuration_that_works_and_keeps_edits() {
    let home = Home::new();
    home.write("config/kilter/themes/dark.toml", "# mine\n");
    assert_eq!(
        home.kilter("init --json").exits(0).json()["kept"],
        serde_json::json!(["themes/dark.toml"])
    );
    assert_eq!(home.read("config/kilter/themes/dark.toml"), "# mine\n");
    let source = home.kilter("drift --demo=16 --json").exits(1).json()["findings"][0]["because"][0]
        ["source"]
        .clone();
    assert!(source.as_str().unwrap().contains("config/kilter/rules/config/model.mln:"), "{source}");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let home = Home::new();
    // A reader that leaves must not turn findings into an all-clear.
    for (line, status) in
        [("completions bash", 0), ("man", 0), ("hosts --demo", 0), ("drift --demo=16", 1)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = home.command(line).stdout(writer).output().unwrap();
        assert_eq!((ran.status.code(), &*ran.stderr), (Some(status), &[][..]), "{line}");
    }
}

#[test]
fn a_repaired_node_is_explained_fixed_and_written_up_for_its_vendor() {
    for size in SIZES {
        let home = Home::new();
        let mut terminal = Terminal::open(&home, "--demo=48", size);
        terminal.press("2").sees("cpu/governor").press("/cn06\r").sees("/cn06").loses("swappiness");
        terminal.press("\r").sees("model.mln:").press("q").loses("Evidence");
        terminal
            .press("P")
            .sees("2 changes on 1 node")
            .press("A")
            .sees("Type the number")
            .press("1\r")
            .sees("1 verified");
        terminal
            .press("2")
            .sees("firmware/bios")
            .loses("cpu/governor")
            .press("w")
            .sees("vendor.txt")
            .press("\r")
            .sees("wrote ");
        let report = home.read("vendor.txt");
        assert!(
            report.contains("firmware/bios")
                && report.contains("\ncn06  ")
                && !report.contains("model.mln")
                && report.contains("hw/memory_kb")
                && !report.contains("governor"),
            "{report}"
        );
        terminal.press("q").exits(0);
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn real_nodes_heat_up_go_down_recover_and_are_fixed() {
    let (home, lab) = (Home::new(), SshLab::up(5));
    let normal = lab.ssh(3, &format!("cat {FIN_TIMEOUT}; echo 7 > {FIN_TIMEOUT}"));
    let mut terminal = Terminal::open(&home, &lab.nodes(), SMALL);
    terminal.sees("5/5 up");
    for channel in [1, 4] {
        std::fs::write(
            lab.node_path(4, &format!("sys/class/hwmon/hwmon1/temp{channel}_input")),
            "97000\n",
        )
        .unwrap();
    }
    terminal.sees("node0004  97°C").press("\r").sees("socket 1   package 97°C").sees("!97");

    lab.stop(2);
    terminal.press("1").sees("down     node0002").press("2r").sees("Unreachable: node0002");
    lab.start(2);
    // A node that returns is judged unasked.
    terminal.sees("5/5 up").loses("Unreachable").press("1");
    lab.freeze(1);
    terminal.sees("node0001: not answering");
    lab.thaw(1);
    terminal.sees("5/5 up");

    terminal.press("2").sees("tcp_fin_timeout").press("p").sees("nothing has run");
    terminal.press("A").sees("Type the number").press("1\r").sees("finished   1 verified");
    assert_eq!(lab.ssh(3, &format!("cat {FIN_TIMEOUT}")), normal);
    terminal
        .press("U")
        .sees("Undo run")
        .press("A")
        .sees("Type the number")
        .press("1\r")
        .sees("undo of run")
        .sees("finished");
    assert_eq!(lab.ssh(3, &format!("cat {FIN_TIMEOUT}")), "7\n");
    terminal.press("q").exits(0);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_half_finished_rollout_is_declared_applied_cut_off_and_resumed() {
    let lab = SshLab::up(10);
    let summary = regex::Regex::new(r"1 change on (\d) node").unwrap();
    let swappiness = |node| lab.node_path(node, "sysctl/vm/swappiness");
    for size in SIZES {
        let home = Home::new();
        (1..=10).for_each(|node| {
            std::fs::write(swappiness(node), if node % 2 == 0 { "10\n" } else { "30\n" }).unwrap()
        });
        let mut terminal = Terminal::open(&home, &lab.nodes(), size);
        terminal.press("2").sees("split").press("p").sees("to which value?");
        terminal.press("\x1b").loses("to which value?");
        terminal
            .press("I")
            .sees("is intended?")
            .press("10\r")
            .sees("Why?")
            .press("rollout\r")
            .sees("Until")
            .press("\r");
        terminal.sees("auto").press("p").sees("1 change on 5 nodes").sees("canary");
        lab.stop(5);
        terminal.press("A").sees("Type the number").press("5\r").sees("STOPPED");
        lab.start(5);
        terminal.press("R").sees("Resume on which").press("\r").sees("Resume run");
        let left = summary.captures(&terminal.screen()).unwrap()[1].to_owned();
        terminal
            .press("A")
            .sees("Type the number")
            .press(&format!("{left}\r"))
            .sees("finished   5 verified");
        assert!(
            (1..=10).all(|node| std::fs::read_to_string(swappiness(node)).unwrap().trim() == "10")
        );
        terminal.press("q").exits(0);
    }
}
