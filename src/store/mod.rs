//! What Kilter keeps on disk.

pub mod history;
pub mod recording;
