//! Who has which value.
