//! Probes declared in rules.
