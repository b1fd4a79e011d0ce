//! The schedule solvers.
