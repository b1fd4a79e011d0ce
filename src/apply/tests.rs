//! Runs on nodes that live in memory.
