//! The engine's part of heat.
