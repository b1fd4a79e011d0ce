//! Recordings: JSON Lines of what nodes showed.

mod index;
mod intern;
mod line;
mod output;
mod past;
mod read;
mod write;

pub use index::Recording;
pub use intern::Interner;
pub use output::RecordingFile;
#[cfg(test)]
pub use tests::parse;
use write::write_header;
pub use write::write_line;

/// The newest version that can be read, and the one written.
const VERSION: u64 = 1;

/// What `write_line` wrote.
pub fn read_line(
    line: &[u8],
    texts: &mut Interner,
) -> serde_json::Result<crate::model::Observation> {
    serde_json::from_slice::<line::RecordedLine>(line).map(|line| line.into_observation(texts))
}

#[cfg(test)]
mod tests;
