//! The engine's part of resources.
