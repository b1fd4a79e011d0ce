//! proposals.
