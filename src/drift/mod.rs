//! Configuration drift: facts in, findings and fixes out.
//!
//! `families` sorts the nodes and `table` turns them into a column for each key. `survey` goes
//! through a column family by family, has `peers` divide each by its `traits`, and keeps the `cases`
//! that disagree. `evidence`, `past` and `elsewhere` add what else is known, and `model` has a
//! domain's Markov Logic rules decide. `falls` compares a node with its own past, `rollout` marks the
//! changes under way, `devices` and `stories` fold findings, and `gaps` names what was not judged.

mod cases;
mod compare;
mod devices;
mod elsewhere;
mod evidence;
mod explain;
mod falls;
mod families;
pub mod fix;
mod gaps;
pub mod habits;
mod hold;
pub mod intent;
mod judge;
mod keys;
mod model;
mod names;
mod past;
mod peers;
mod report;
mod rollout;
pub mod sample;
mod stories;
mod survey;
mod table;
mod traits;
mod values;
mod verdicts;

pub use cases::twin;
pub use compare::{Difference, FactsDiff};
pub use devices::{FindingRow, rows};
pub use elsewhere::FamilyDifference;
pub use gaps::{BRIEF, FEW_PEERS};
pub use hold::Hold;
use judge::Domain;
pub use judge::{Judge, check_domain};
pub use keys::KeyChoice;
pub use report::Report;
