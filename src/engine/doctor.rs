//! Why nodes can or cannot be reached.
