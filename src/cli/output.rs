//! Printing. Everything passes through here, so no node can send a terminal its escapes.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::model::text::inert;

static READER_LEFT: AtomicBool = AtomicBool::new(false);

/// The most that is kept of what a command prints in the console, in bytes.
const MOST_CAPTURED: usize = 256 << 10;

tokio::task_local! {
    static CAPTURED: RefCell<Vec<u8>>;
}

/// Does `work` with all that it prints kept from the terminal, and returns that too.
pub async fn captured<T>(work: impl Future<Output = T>) -> (T, String) {
    let keeping = async {
        let done = work.await;
        let bytes = CAPTURED.with(RefCell::take);
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        if bytes.len() > MOST_CAPTURED {
            text += "\nThe rest is too long to show here; run the command from a shell.\n";
        }
        (done, text)
    };
    CAPTURED.scope(RefCell::default(), keeping).await
}

/// Writes to `stream`, unless printing is being captured.
fn write_to(
    mut stream: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if CAPTURED.try_with(|_| ()).is_err() {
        return write(&mut stream).and_then(|()| stream.flush());
    }
    let mut new = Vec::new();
    write(&mut new)?;
    CAPTURED.with(|kept| {
        let mut kept = kept.borrow_mut();
        kept.append(&mut new);
        kept.truncate(MOST_CAPTURED + 1);
    });
    Ok(())
}

/// Whether standard output was closed, as by `head`. That is no failure, and no all-clear either:
/// the command still ends with its own status.
pub fn reader_left() -> bool {
    READER_LEFT.load(Relaxed)
}

/// Writes to standard output as is: for formats that do their own escaping.
pub fn raw(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    match write_to(BufWriter::new(io::stdout().lock()), write) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            READER_LEFT.store(true, Relaxed);
            Ok(())
        }
        written => Ok(written?),
    }
}

/// One document on one line.
pub fn json(document: &impl Serialize) -> Result<()> {
    raw(|out| {
        serde_json::to_writer(&mut *out, document)?;
        writeln!(out)
    })
}

/// Text for people, ended with a newline.
pub fn print(text: impl Display) -> Result<()> {
    raw(|out| write_inert(out, &text.to_string()))
}

/// As [`print`], but no text makes no line.
pub fn print_any(text: &str) -> Result<()> {
    if text.is_empty() { Ok(()) } else { print(text) }
}

/// A warning or a prompt, on standard error.
pub fn note(text: impl Display) {
    // With standard error gone there is nowhere left to complain.
    let _ = write_to(io::stderr().lock(), |out| write_inert(out, &text.to_string()));
}

fn write_inert(out: &mut dyn Write, text: &str) -> io::Result<()> {
    text.strip_suffix('\n')
        .unwrap_or(text)
        .split('\n')
        .try_for_each(|line| writeln!(out, "{}", inert(line)))
}

/// Aligned columns under a header.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut lines = vec![header.map(str::to_owned)];
    lines.extend(rows.into_iter().map(|row| row.map(|cell| inert(&cell).into_owned())));
    let widths: [usize; N] =
        std::array::from_fn(|at| lines.iter().map(|line| line[at].width()).max().unwrap_or(0));
    raw(|out| {
        lines.iter().try_for_each(|line| {
            let cells = line
                .iter()
                .zip(widths)
                .map(|(cell, width)| cell.clone() + " ".repeat(width + 2 - cell.width()).as_str());
            writeln!(out, "{}", cells.collect::<String>().trim_end())
        })
    })
}
