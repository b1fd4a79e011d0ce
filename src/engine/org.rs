//! The engine's part of org.
