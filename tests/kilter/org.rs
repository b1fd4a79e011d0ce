//! Tests of org.
