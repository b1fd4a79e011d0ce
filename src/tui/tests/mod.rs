//! The console without a terminal: a fixture, some keys, a size, and the screen that results.

mod bugs;
mod changing;
mod everywhere;
mod watching;

use std::fmt::Write;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use serde_json::json;
use tempfile::TempDir;

use super::app::{App, Effect};
use super::frame;
use super::keys::{self, Keymap};
use super::theme::{ColourDepth, Theme};
use crate::cluster::settings::Settings;
use crate::cluster::{Cluster, Nodes, Options};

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
        let mut console = Self::unwatched(folder, nodes, settings);
        console.runtime.block_on(console.app.watch.look(&Default::default())).unwrap();
        console.settle();
        console
    }

    fn unwatched(folder: TempDir, nodes: Nodes, settings: Settings) -> Self {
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
        let cluster = runtime.block_on(async { Cluster::open(&options) }).unwrap();
        let theme = Theme::load(None, folder.path(), ColourDepth::Indexed).unwrap();
        let app = App::new(cluster, theme, Keymap::new(&Default::default()).unwrap());
        Self { app, asked: Vec::new(), folder, runtime }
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
        loop {
            for duty in self.app.watch.due() {
                drop(self.runtime.block_on(self.app.watch.perform(duty, &Default::default())));
            }
            self.app.refresh();
            if self.app.effects.is_empty() {
                return;
            }
            match self.app.effects.remove(0) {
                Effect::Work(job) => {
                    let update = self.runtime.block_on(job);
                    self.app.refresh();
                    self.app.attempt(update);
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
            (r"\b[0-9a-f]{20}\b", "____________________"),
            (&*folder, "STATE"),
            (r"\.mln:\d+", ".mln:__"),
            (r"Busy now: 1 node\.", "                 "),
            (r" +(\d+ problems?( so far)?|not yet judged)  (\d+/\d+ up)", "  $3"),
            (r"(\d+ up)  (live|\w+ <?\w+ ago|not \w+ yet)", "$1"),
            (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+  (\w+) by \S+", "TIME  $1 by USER,"),
        ];
        for size in SIZES {
            let screen = varying.iter().fold(self.screen(size), |screen, (pattern, stand_in)| {
                regex::Regex::new(pattern).unwrap().replace_all(&screen, *stand_in).into_owned()
            });
            insta::with_settings!({ snapshot_path => "../snapshots", prepend_module_to_snapshot => false, omit_expression => true }, {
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
