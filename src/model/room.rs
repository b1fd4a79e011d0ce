//! Refusing work for which there is no memory, as under `ulimit -v`. A failed allocation would abort.

use super::{Diagnostic, TextFile};

/// Less is taken for granted.
const TRIFLE: usize = 16 << 20;

/// Work that was refused, with the memory that it would have needed.
#[derive(Debug, thiserror::Error)]
#[error("there is not enough memory to {task}, which may take {} MB", .bytes >> 20)]
pub struct NoRoom {
    task: &'static str,
    bytes: usize,
}

/// Asks the allocator for about what a task will need, and hands it back untouched.
pub fn need(bytes: usize, task: &'static str) -> Result<(), NoRoom> {
    let ask = || std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok();
    if bytes < TRIFLE || ask() { Ok(()) } else { Err(NoRoom { task, bytes }) }
}

impl TextFile {
    pub fn need_room(&self, bytes: usize) -> Result<(), Diagnostic> {
        let hint = "make it smaller, or raise the limit on memory (ulimit -v)";
        need(bytes, "read this file").map_err(|lack| self.error(0..0, &lack.to_string(), hint))
    }

    /// So many bytes for each time that one of these characters occurs.
    pub fn weigh(&self, weights: &[(&str, usize)]) -> usize {
        let each =
            weights.iter().flat_map(|&(marks, bytes)| marks.bytes().map(move |it| (it, bytes)));
        each.map(|(mark, bytes)| bytes * memchr::memchr_iter(mark, self.text.as_bytes()).count())
            .sum()
    }

    /// The parser keeps every token and then a tree, which takes many times the size of the text.
    pub fn need_room_for_toml(&self) -> Result<(), Diagnostic> {
        self.need_room(16 * self.text.len() + self.weigh(&[("[{", 500), (",=.\n", 250), (" ", 50)]))
    }

    /// A short pattern may compile to several programs of 10 MB.
    pub fn need_room_for_regex(&self) -> Result<(), Diagnostic> {
        self.need_room(64 << 20)
    }

    /// An object may become a large struct, in a list that doubles as it grows.
    pub fn need_room_for_json(&self) -> Result<(), Diagnostic> {
        self.need_room(self.text.len() + self.weigh(&[("{", 800), (",[", 128)]))
    }
}
