//! Temperature sensors.
