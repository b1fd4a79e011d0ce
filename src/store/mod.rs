//! What Kilter keeps on disk.

pub mod cluster;
pub mod history;
pub mod recording;
