//! Recordings: JSON Lines of what nodes showed.

mod intern;
mod line;
mod read;
mod write;

pub use read::Recording;
pub use write::{write_header, write_line};

/// The newest version that can be read, and the one written.
const VERSION: u64 = 1;

#[cfg(test)]
mod tests;
