//! Inference and learning on the files that a user names.
