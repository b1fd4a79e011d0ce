//! The thermal solvers.
