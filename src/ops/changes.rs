//! What changed in the fleet.
