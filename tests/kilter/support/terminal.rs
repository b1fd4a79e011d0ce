//! The binary in a real pseudo-terminal.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use rustix::process::{Pid, Signal, kill_process};

use super::Home;

pub const SMALL: (u16, u16) = (80, 24);
const LARGE: (u16, u16) = (200, 50);
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Terminal {
    master: Box<dyn MasterPty>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    /// The screen, and every byte that was sent to it.
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

fn cells(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}

impl Terminal {
    pub fn open(home: &Home, line: &str, size: (u16, u16)) -> Self {
        Self::run(&home.command(line), size)
    }

    pub fn run(command: &std::process::Command, (cols, rows): (u16, u16)) -> Self {
        let pty = portable_pty::native_pty_system()
            .openpty(PtySize { rows, cols, ..PtySize::default() })
            .unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap_or_default()));
        builder.cwd(command.get_current_dir().unwrap());
        let child = pty.slave.spawn_command(builder).unwrap();
        let seen =
            Arc::new(Mutex::new((vt100::Parser::new(cells(rows), cells(cols), 0), Vec::new())));
        let (mut reader, shared) = (pty.master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 16_384];
            while let Ok(length @ 1..) = reader.read(&mut bytes) {
                let (parser, all) = &mut *shared.lock().unwrap();
                parser.process(&bytes[..length]);
                all.extend(&bytes[..length]);
            }
        });
        Self { keyboard: pty.master.take_writer().unwrap(), master: pty.master, child, seen }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn screen(&self) -> String {
        self.seen.lock().unwrap().0.screen().contents()
    }

    pub fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().1).into_owned()
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) -> &mut Self {
        let start = Instant::now();
        while !holds(self) {
            assert!(start.elapsed() < PATIENCE, "waited in vain for {what}:\n{}", self.screen());
            std::thread::sleep(Duration::from_millis(20));
        }
        self
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        self.until(text, |terminal| terminal.screen().contains(text))
    }

    /// Sees all of these on one large screen, and then on a small one, at which size it stays.
    #[track_caller]
    pub fn sees_at_each_size(&mut self, texts: &[&str]) -> &mut Self {
        // crossterm holds back a key that comes with a resize, until the next one.
        for text in texts {
            self.sees(text);
        }
        for size in [LARGE, SMALL] {
            // What was drawn for the other size must not count.
            self.seen.lock().unwrap().0.process(b"\x1b[2J");
            let rule = "─".repeat(size.0.into());
            self.resize(size).until(&format!("{texts:?} at {size:?}"), |terminal| {
                let screen = terminal.screen();
                screen.contains(&rule) && texts.iter().all(|text| screen.contains(text))
            });
        }
        self
    }

    #[track_caller]
    pub fn loses(&mut self, text: &str) -> &mut Self {
        self.until(&format!("{text} to go"), |terminal| !terminal.screen().contains(text))
    }

    pub fn resize(&mut self, (cols, rows): (u16, u16)) -> &mut Self {
        self.seen.lock().unwrap().0.screen_mut().set_size(cells(rows), cells(cols));
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap(), signal)
            .unwrap();
        self
    }

    /// Waits until the terminal is as a shell needs it: its own screen, a cursor, and whole lines echoed.
    #[track_caller]
    pub fn is_restored(&mut self) -> &mut Self {
        self.until("the terminal to be restored", |terminal| {
            let modes = format!("{:?}", terminal.master.get_termios().unwrap().local_flags);
            let seen = terminal.seen.lock().unwrap();
            modes.contains("ICANON")
                && !seen.0.screen().alternate_screen()
                && !seen.0.screen().hide_cursor()
        })
    }

    #[track_caller]
    pub fn exits(&mut self, status: u32) {
        self.until("the exit", |terminal| terminal.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().exit_code(), status, "{}", self.screen());
        self.is_restored();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(Signal::KILL);
            self.child.wait().unwrap();
        }
    }
}
