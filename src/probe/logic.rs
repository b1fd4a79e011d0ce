//! The Markov Logic engine in the terms of the other layers.
