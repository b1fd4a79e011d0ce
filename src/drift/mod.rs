//! Configuration drift: facts in, findings and fixes out.
//!
//! `table` turns the fleet into a column for each key, `peers` divides a column's voters by
//! `traits`, `cases` keeps the groups that disagree, `evidence` and `past` add what else is known,
//! and `model` has a domain's Markov Logic rules decide.

mod cases;
mod compare;
mod evidence;
mod explain;
pub mod fix;
pub mod intent;
mod judge;
mod keys;
mod model;
mod past;
mod peers;
mod report;
pub mod sample;
mod table;
mod traits;
mod values;
mod verdicts;

pub use compare::Comparison;
pub use explain::explain;
use judge::Domain;
pub use judge::{Judge, check_domain};
pub use report::Report;
