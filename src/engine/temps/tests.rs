//! Polling against scripted nodes.
