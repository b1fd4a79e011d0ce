//! Tests of mln.
