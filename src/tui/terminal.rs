//! Taking the terminal, and giving it back.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
};
use crossterm::terminal::{self, BeginSynchronizedUpdate, ClearType, EndSynchronizedUpdate};
use crossterm::{cursor, execute, queue};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::model::lock;
use crate::model::text::inert;

static TAKEN: AtomicBool = AtomicBool::new(false);
/// The first message from each place.
static PANICS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// Ours for as long as this lives.
pub struct Terminal {
    /// What is on the screen; nothing when that is not known.
    shown: Option<Buffer>,
}

/// Serves quitting, panics, signals, suspending and shelling out alike.
pub fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        // After a hang-up there is no terminal left to fail on.
        let _ = execute!(
            io::stdout(),
            DisableMouseCapture,
            DisableBracketedPaste,
            terminal::LeaveAlternateScreen,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
        let panics = std::mem::take(&mut *lock(&PANICS));
        for (place, message) in panics {
            let _ =
                writeln!(io::stderr(), "Kilter has a bug at {place}; please report it: {message}");
        }
    }
}

/// While the screen is taken, a panic's report would be painted over. It is kept until [`restore`].
pub fn keep_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !TAKEN.load(Ordering::SeqCst) {
            return report(panic);
        }
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let message = inert(panic.payload_as_str().unwrap_or_default());
        lock(&PANICS).entry(place).or_insert_with(|| message.into_owned());
    }));
}

/// In how many places the program has panicked since the screen was taken.
pub fn panics() -> usize {
    lock(&PANICS).len()
}

impl Terminal {
    pub fn take(mouse: bool) -> io::Result<Self> {
        let mut taken = Self { shown: None };
        TAKEN.store(true, Ordering::SeqCst);
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), terminal::EnterAlternateScreen, EnableBracketedPaste, cursor::Hide)?;
        taken.mouse(mouse)?;
        Ok(taken)
    }

    pub fn mouse(&mut self, on: bool) -> io::Result<()> {
        if on {
            execute!(io::stdout(), EnableMouseCapture)
        } else {
            execute!(io::stdout(), DisableMouseCapture)
        }
    }

    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
    }

    pub fn repaint(&mut self) {
        self.shown = None;
    }

    /// Sends the cells that changed in one write, and nothing at all if none did.
    pub fn draw(&mut self, paint: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        let mut next = Buffer::empty(Rect::new(0, 0, width, height));
        paint(&mut next);
        if self.shown.as_ref() == Some(&next) {
            return Ok(());
        }
        let mut bytes = Vec::new();
        queue!(bytes, BeginSynchronizedUpdate)?;
        let shown = match self.shown.take().filter(|shown| shown.area == next.area) {
            Some(shown) => shown,
            None => {
                queue!(bytes, terminal::Clear(ClearType::All))?;
                Buffer::empty(next.area)
            }
        };
        CrosstermBackend::new(&mut bytes).draw(shown.diff(&next).into_iter())?;
        queue!(bytes, EndSynchronizedUpdate)?;
        self.shown = Some(next);
        let mut out = io::stdout().lock();
        out.write_all(&bytes)?;
        out.flush()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize};

    use super::*;

    /// The test runs itself again in a pseudo-terminal, and there plays the console.
    #[test]
    fn a_panic_on_any_thread_ends_nothing_and_can_be_read_afterwards() {
        const ROLE: &str = "KILTER_TEST_IS_THE_CONSOLE";
        if std::env::var_os(ROLE).is_some() {
            keep_panics();
            let _screen = Terminal::take(true).unwrap();
            std::thread::spawn(|| panic!("the poller broke")).join().unwrap_err();
            return assert_eq!(panics(), 1);
        }
        let pty = portable_pty::native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["a_panic_on_any_thread_ends_nothing", "--nocapture"]);
        command.env(ROLE, "1");
        command.env("RUST_BACKTRACE", "0");
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let (mut bytes, mut seen) = (Vec::new(), vt100::Parser::default());
        pty.master.try_clone_reader().unwrap().read_to_end(&mut bytes).unwrap();
        seen.process(&bytes);
        let (screen, modes) = (seen.screen(), pty.master.get_termios().unwrap().local_flags);
        assert_eq!(child.wait().unwrap().exit_code(), 0);
        assert!(String::from_utf8_lossy(&bytes).contains("\x1b[?1049h"), "the screen was taken");
        assert!(!screen.alternate_screen() && !screen.hide_cursor());
        assert!(screen.contents().contains("the poller broke"), "{}", screen.contents());
        assert!(format!("{modes:?}").contains("ICANON"));
    }
}
