//! The types that every layer shares.

pub mod change;
pub mod control;
pub mod diagnostic;
pub mod facts;
pub mod finding;
pub mod fleet;
pub mod name;
pub mod nodeset;
pub mod request;
pub mod rules;
pub mod sensor;
pub mod text;

pub use control::{Cancelled, Control};
pub use diagnostic::Diagnostic;
pub use facts::{Fact, Facts};
pub use fleet::{Fleet, Node, Observation};
pub use name::{Host, Labels, NodeName};
pub use rules::RuleFiles;
pub use sensor::{Celsius, Sensor, SensorKind};
pub use text::{Text, TextFile};
