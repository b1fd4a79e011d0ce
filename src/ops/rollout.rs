//! Planning a change on purpose.
