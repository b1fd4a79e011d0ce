//! The console without a terminal: a fixture, some keys, a size, and the screen that results.

use std::fmt::Write;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use serde_json::json;
use tempfile::TempDir;

use super::app::{App, Effect};
use super::keys::{self, Keymap};
use super::theme::{Depth, Theme};
use super::{VIEWS, drift, frame};
use crate::engine::settings::Settings;
use crate::engine::{Engine, Nodes, Options};

pub const SIZES: [(u16, u16); 2] = [(80, 24), (200, 50)];

pub struct Console {
    pub app: App,
    /// What the console asked of the terminal.
    pub asked: Vec<Effect>,
    pub folder: TempDir,
    runtime: tokio::runtime::Runtime,
}

impl Console {
    pub fn open(folder: TempDir, nodes: Nodes, settings: Settings) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let intent = folder.path().join("intent.toml");
        std::fs::write(&intent, "").unwrap();
        let settings = Settings { intent: Some(intent), ..settings };
        let options = Options {
            nodes,
            take: vec![],
            leave: vec![],
            settings,
            state: folder.path().into(),
            seed: Some(1),
        };
        let engine = runtime.block_on(async { Engine::open(&options) }).unwrap();
        let theme = Theme::load(None, folder.path(), Depth::Indexed).unwrap();
        let app = App::new(engine, theme, Keymap::new(&Default::default()).unwrap());
        let mut console = Self { app, asked: Vec::new(), folder, runtime };
        drift::infer(&mut console.app).unwrap();
        console.settle();
        console
    }

    pub fn demo(size: usize) -> Self {
        Self::open(TempDir::new().unwrap(), Nodes::Demo(size), Settings::default())
    }

    pub fn replay(recording: &str, settings: Settings) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("night.jsonl");
        std::fs::write(&path, recording).unwrap();
        Self::open(folder, Nodes::Recorded(path), settings)
    }

    /// Finishes all background work.
    pub fn settle(&mut self) {
        let _inside = self.runtime.enter();
        while !self.app.effects.is_empty() {
            match self.app.effects.remove(0) {
                Effect::Work(job) => {
                    let update = self.runtime.block_on(job);
                    self.app.refresh();
                    let outcome = update(&mut self.app);
                    self.app.report(outcome);
                }
                other => self.asked.push(other),
            }
        }
    }

    /// Each word is a key; any other word is typed letter by letter.
    pub fn keys(&mut self, words: &str) -> &mut Self {
        for word in words.split_whitespace() {
            let letters =
                || word.chars().map(|letter| keys::parse(&letter.to_string()).unwrap()).collect();
            for key in keys::parse(word).map_or_else(letters, |key| vec![key]) {
                self.buffer(SIZES[0]);
                self.app.press(key);
                self.settle();
            }
        }
        self
    }

    pub fn buffer(&mut self, (width, height): (u16, u16)) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        frame::draw(&mut self.app, &mut buffer);
        buffer
    }

    pub fn screen(&mut self, size: (u16, u16)) -> String {
        let buffer = self.buffer(size);
        let rows = buffer
            .content
            .chunks(size.0.into())
            .map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
        rows.map(|row| row.trim_end().to_owned() + "\n").collect()
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen(SIZES[0]);
        assert!(screen.contains(text), "no {text:?} on:\n{screen}");
        self
    }

    #[track_caller]
    pub fn hides(&mut self, text: &str) -> &mut Self {
        let screen = self.screen(SIZES[0]);
        assert!(!screen.contains(text), "{text:?} is on:\n{screen}");
        self
    }

    /// Compares the screen at both sizes with its snapshots, but for what differs from run to run.
    pub fn snapshot(&mut self, name: &str) -> &mut Self {
        let folder = regex::escape(&self.folder.path().to_string_lossy());
        let varying = [
            (r"\b[0-9a-f]{8}\b", "________"),
            (&*folder, "STATE"),
            (r"\.mln:\d+", ".mln:__"),
            (r" +(\d+/\d+ up)  (live|polled \w+ ago)", "  $1"),
            (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+  (\w+) by \S+", "TIME  $1 by USER,"),
        ];
        for size in SIZES {
            let screen = varying.iter().fold(self.screen(size), |screen, (pattern, stand_in)| {
                regex::Regex::new(pattern).unwrap().replace_all(&screen, *stand_in).into_owned()
            });
            insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
                insta::assert_snapshot!(format!("{name}-{}x{}", size.0, size.1), screen);
            });
        }
        self
    }
}

/// Three racks over ten minutes: n17 heats up, n30 goes down, n05 has drifted, and n48 has no sensor.
pub fn night() -> String {
    let mut lines = String::new();
    for (minute, node) in (0..10).flat_map(|minute| (1..=48).map(move |node| (minute, node))) {
        let mut line = json!({ "node": format!("n{node:02}"), "time": format!("2026-01-05T03:{minute:02}:00Z") });
        line["labels"] = json!({ "rack": format!("r{}", (node + 15) / 16), "slot": ((node - 1) % 16 + 1).to_string() });
        let package = if node == 17 { 58 + 4 * minute } else { 44 + node * 7 % 20 };
        let sensor = |kind, index: i32, celsius| json!({ "kind": kind, "socket": 0, "index": index, "celsius": celsius, "crit": 100 });
        let cores = [0, 1, 4, 9].map(|core| sensor("core", core, package - core));
        if node == 30 && minute > 6 {
            line["error"] = "connection timed out".into();
        } else {
            let swappiness = if node == 5 { "60\u{1b}[2J" } else { "10" };
            line["facts"] = json!({ "hw/product": "X1", "sysctl/vm.swappiness": swappiness });
            line["sensors"] = cores
                .into_iter()
                .chain([sensor("package", 0, package)])
                .filter(|_| node != 48)
                .collect();
            (line["cpus"], line["busy"]) = (4.into(), (node % 5).into());
        }
        writeln!(lines, "{line}").unwrap();
    }
    lines
}

fn replay() -> Console {
    Console::replay(&night(), Settings::default())
}

#[test]
fn the_watching_screens() {
    let mut console = replay();
    console.snapshot("fleet").keys("z").snapshot("table").keys("enter t").snapshot("node");
    console
        .keys("2")
        .snapshot("drift")
        .keys("?")
        .snapshot("help")
        .keys("esc : inten")
        .snapshot("palette");
    console.keys("esc 3").snapshot("no-plan").keys("5").snapshot("schedule");
}

#[test]
fn a_fix_is_previewed_confirmed_applied_and_undone() {
    let mut console = Console::demo(16);
    console.keys("2 / swappiness enter P").snapshot("plan").keys("A").snapshot("confirm");
    console.keys("2 enter").shows("that is not 1").keys("esc 2 r").shows("sysctl/vm.swappiness");
    console.keys("3 A 1 enter").snapshot("run").keys("L").snapshot("log");
    console.keys("2").hides("sysctl/vm.swappiness");
    console.keys("3 U").shows("Undo run").keys("A 1 enter").shows("1 verified");
    console.keys("2").shows("sysctl/vm.swappiness");
}

#[test]
fn an_answer_typed_before_any_work_has_ended_reaches_its_question() {
    let mut console = Console::demo(16);
    console.keys("2 / swappiness enter P");
    for key in ["A", "1", "enter"] {
        console.app.press(keys::parse(key).unwrap());
    }
    console.settle();
    console.shows("1 verified");
}

#[test]
fn a_plan_that_would_be_refused_takes_its_question_away() {
    let mut console = Console::demo(16);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/plan-slurm-v1.json");
    super::plan::propose(&mut console.app, crate::plan::Plan::read(path.as_ref()).unwrap())
        .unwrap();
    console.keys("A").shows("the plan is for").hides("Type the number");
}

#[test]
fn a_large_drain_is_asked_about_twice() {
    let mut console = Console::demo(16);
    console.keys("r V D ctrl-u work enter A");
    let screen = console.screen(SIZES[0]);
    let nodes = regex::Regex::new(r"on (\d+) nodes").unwrap().captures(&screen).expect(&screen);
    console.keys(&format!("{} enter", &nodes[1])).shows("Type drain").keys("yes enter");
    console.shows("that is not drain").keys("ctrl-u drain enter").shows("verified");
}

#[test]
fn a_skipped_change_is_not_applied() {
    let mut console = Console::demo(16);
    console
        .keys("2 / swappiness enter P space")
        .shows("1 skipped")
        .keys("A 1 enter 2")
        .shows("1 of 1: sysctl");
}

#[test]
fn read_only_says_why_nothing_can_be_applied() {
    let settings = Settings { read_only: true, ..Settings::default() };
    let mut console = Console::open(TempDir::new().unwrap(), Nodes::Demo(16), settings);
    console.shows("READ-ONLY").keys("2 P A").shows("read-only here").hides("Type the number");
}

#[test]
fn an_accepted_finding_is_hidden_and_its_reason_kept() {
    let mut console = replay();
    console
        .keys("2 i enter")
        .shows("give a reason")
        .keys("testing enter 30d enter")
        .hides("sysctl/vm.swappiness");
    assert!(
        std::fs::read_to_string(console.folder.path().join("intent.toml"))
            .unwrap()
            .contains("testing")
    );
    console.keys("a").shows("sysctl/vm.swappiness");
}

#[test]
fn a_replay_steps_through_time() {
    let mut console = replay();
    console.shows("n17  94°C").shows("47/48 up").keys(", , ,").shows("n17  82°C").shows("48/48 up");
    console.keys(".").shows("n17  86°C");
}

#[test]
fn filtered_nodes_are_marked_and_copied_as_a_set() {
    let mut console = replay();
    console.keys("/ rack=r2 space temp>60 space !down enter V y");
    assert!(matches!(&console.asked[..], [Effect::Copy(nodes)] if nodes == "n[17,31]"));
    console.keys("/ ctrl-u colour=red enter").shows("no node has a label `colour`");
}

#[test]
fn the_cursor_is_in_reverse_video_on_the_hottest_node() {
    let buffer = replay().buffer(SIZES[0]);
    let reversed = buffer.content.iter().filter(|cell| cell.modifier.contains(Modifier::REVERSED));
    assert_eq!(reversed.map(|cell| cell.symbol()).collect::<String>(), " 94");
}

#[test]
fn ascii_is_ascii() {
    let mut console = Console::replay(&night(), Settings { ascii: true, ..Settings::default() });
    for keys in ["", "enter", "2", "?"] {
        assert!(console.keys(keys).screen(SIZES[0]).is_ascii());
    }
}

/// Whatever is pressed at whatever size, nothing panics and no escape reaches the screen.
#[test]
fn random_keys_at_random_sizes() {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    let actions = VIEWS.iter().flat_map(|view| keys::actions(view));
    // Those that write files would write them here.
    let keys: Vec<_> = actions
        .flat_map(|action| action.keys.split_whitespace())
        .filter(|key| !"wW:".contains(key))
        .collect();
    let mut random = rand_pcg::Pcg32::seed_from_u64(7);
    let mut console = replay();
    for _ in 0..1_500 {
        console.keys(keys.choose(&mut random).unwrap());
        let size = (random.random_range(1..130), random.random_range(1..40));
        assert!(!console.screen(size).contains('\x1b'));
    }
}

#[test]
fn no_filter_key_or_theme_causes_a_panic() {
    let console = replay();
    let theme = console.folder.path().join("own.toml");
    let words = "(temp|load|ctrl-|@|!|rack|n|\\[|\\]|[<>=#'\"{}, -]|[0-9]|fg|hot|\\PC){0,12}";
    proptest::proptest!(|(typed in words, bytes: Vec<u8>)| {
        let _ = super::filter::Filter::parse(&typed, &console.app.engine);
        let _ = Keymap::new(&[("quit".to_owned(), typed.clone())].into());
        for text in [format!("hot = {{ fg = ['{typed}'] }}").into_bytes(), bytes] {
            std::fs::write(&theme, text).unwrap();
            let _ = Theme::load(Some("own"), console.folder.path(), Depth::Indexed);
        }
    });
}

#[test]
fn heat_drift_and_jobs_meet_on_a_row_and_a_drain_is_named_and_copied() {
    let mut console = Console::demo(16);
    console
        .keys("r / cn02 enter D ctrl-u fan enter A 1 enter")
        .shows("cn02")
        .shows("y copy")
        .keys("y");
    assert!(matches!(console.asked.last(), Some(Effect::Copy(nodes)) if nodes == "cn02"));
    let screen = console.keys("1 z").shows("JOBS").screen(SIZES[1]);
    assert!(
        regex::Regex::new(r"cn02 .*draining .* \d{6,} \w+").unwrap().is_match(&screen),
        "{screen}"
    );
}

#[test]
fn the_table_is_sorted_either_way_and_what_is_unknown_stays_last() {
    let mut console = replay();
    console.keys("z g").shows("> n17").keys("S g").shows("> n40").keys("G").shows("> n48");
    console.keys("/ r1 enter").shows("16 nodes");
}

#[test]
fn the_palette_leads_to_another_screens_action() {
    let mut console = replay();
    console.keys(": zzzz").shows("nothing matches").keys("esc : intend enter").shows("[2 Drift]");
    console.shows("press I to declare");
}

#[test]
fn intending_a_boot_value_intends_the_running_one() {
    let line = |node: usize| {
        let value = if node.is_multiple_of(2) { "10" } else { "60" };
        let facts = json!({"sysctl/vm.swappiness": value, "sysctl-boot/vm.swappiness": value});
        format!(
            "{}\n",
            json!({"node": format!("n{node}"), "time": "2026-01-05T03:00:00Z", "facts": facts})
        )
    };
    let mut console = Console::replay(&String::from_iter((1..=8).map(line)), Settings::default());
    console.keys("2 / boot enter I 60 enter").shows("now and at boot").keys("why enter enter esc");
    console.shows("2 findings").hides("split");
}
