//! Accounts that differ from the organization file, as symptoms.
