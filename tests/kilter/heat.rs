//! Tests of heat.
