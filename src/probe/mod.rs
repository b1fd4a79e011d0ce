//! What to read on a node, and what the answers mean.

pub mod facts;
pub mod logic;
pub mod parts;
pub mod readings;
pub mod sensors;
