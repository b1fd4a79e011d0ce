//! Node weights that follow heat.
