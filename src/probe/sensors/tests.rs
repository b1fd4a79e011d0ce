//! Layouts against their known sensors.
