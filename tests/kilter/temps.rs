//! Tests of temps.
