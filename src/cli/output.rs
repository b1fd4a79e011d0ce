//! Printing. Everything passes through here, so no node can send a terminal its escapes.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::model::text::inert;

static READER_LEFT: AtomicBool = AtomicBool::new(false);

/// Whether standard output was closed, as by `head`. That is no failure, and no all-clear either:
/// the command still ends with its own status.
pub fn reader_left() -> bool {
    READER_LEFT.load(Relaxed)
}

/// Writes to standard output as is: for formats that do their own escaping.
pub fn raw(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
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

/// A warning or a prompt, on standard error.
pub fn note(text: impl Display) {
    // With standard error gone there is nowhere left to complain.
    let _ = write_inert(&mut io::stderr().lock(), &text.to_string());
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
