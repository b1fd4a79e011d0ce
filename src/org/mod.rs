//! The org solvers.
