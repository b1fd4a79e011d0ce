//! Configuration drift: facts in, findings and fixes out.
//!
//! `table` turns the fleet into a column for each key, `peers` divides a column's voters by
//! `traits`, `cases` keeps the groups that disagree, `evidence` and `past` add what else is known,
//! and `model` has a domain's Markov Logic rules decide. `falls` compares a node with its own past,
//! `rollout` marks the changes under way, and `gaps` names what could not be judged.

mod cases;
mod compare;
mod evidence;
mod explain;
mod falls;
pub mod fix;
mod gaps;
mod hold;
pub mod intent;
mod judge;
mod keys;
mod model;
mod past;
mod peers;
mod report;
mod rollout;
pub mod sample;
mod table;
mod traits;
mod values;
mod verdicts;

pub use cases::twin;
pub use compare::Comparison;
pub use explain::explain;
pub use gaps::{BRIEF, FEW_PEERS};
pub use hold::Hold;
use judge::Domain;
pub use judge::{Judge, check_domain};
pub use keys::KeyChoice;
pub use report::Report;
