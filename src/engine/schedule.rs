//! The engine's part of schedule.
