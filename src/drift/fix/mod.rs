//! From findings to the steps that mend them.
