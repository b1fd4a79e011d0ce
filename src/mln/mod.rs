//! A Markov Logic engine.
