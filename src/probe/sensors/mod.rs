//! Temperatures, and what goes with them: load, power, fans, frequency and throttling.
//!
//! A node is surveyed once a boot, which yields its [`SensorLayout`]. Each round then asks for one list of
//! files.

pub mod advice;
pub mod bmc;
mod cooling;
mod energy;
#[cfg(test)]
pub mod fake;
mod hwmon;
mod layout;
mod load;
mod meters;
mod names;
pub mod nvidia;
mod processors;
mod survey;
#[cfg(test)]
mod tests;
mod topology;
mod value;
mod zones;

pub use energy::EnergyCounters;
pub use layout::{Depth, SensorLayout};
pub use load::Load;
pub use survey::sources as survey_sources;
pub use value::plausible;
