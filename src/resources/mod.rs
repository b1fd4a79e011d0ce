//! The resources solvers.
