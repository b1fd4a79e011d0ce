//! One command on many nodes.
