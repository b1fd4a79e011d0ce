//! Plans that wait for a second admin.
