//! Carrying out plans. Nothing else writes to a node.
