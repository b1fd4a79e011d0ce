//! Stored requests for nodes.
