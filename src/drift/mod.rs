//! Configuration drift: facts in, findings and fixes out.

pub mod fix;
