//! The step that measures a node. It leaves the node as it was.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::check::check_path;
use crate::model::fleet::Metrics;

/// How to run Kilter's benchmarks on a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sense {
    /// The directory whose disk is measured, and where a copy of Kilter goes.
    pub scratch: String,
    /// Where the node has Kilter. `None` copies the one that applies the plan.
    pub program: Option<String>,
    /// Whether a busy node is measured too.
    pub busy: bool,
    /// Whether the node's link to the machine that applies the plan is measured too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub link: bool,
}

#[derive(Deserialize)]
struct Printed {
    metrics: Metrics,
}

impl Sense {
    /// A node is not measured again within this, which keeps the duty far under 1%.
    pub const REST: SignedDuration = SignedDuration::from_mins(4);

    pub fn new(scratch: &str, program: Option<String>, busy: bool, link: bool) -> Self {
        Self {
            scratch: scratch.strip_suffix('/').unwrap_or(scratch).to_owned(),
            program,
            busy,
            link,
        }
    }

    pub fn check(&self) -> Result<(), String> {
        check_path(&self.scratch)?;
        let Some(program) = &self.program else { return Ok(()) };
        check_path(program)?;
        // Otherwise a plan could run any program at all.
        match program.ends_with("/kilter") {
            true => Ok(()),
            false => Err(format!("the program must be a file called kilter, and {program} is not")),
        }
    }

    /// The command, for a Kilter at `program`.
    pub fn words<'a>(&'a self, program: &'a str) -> [&'a str; 6] {
        [program, "sense", "--on-node", "--json", "--scratch", &self.scratch]
    }

    /// What that command printed.
    pub fn figures(printed: &str) -> Option<Metrics> {
        let metrics = serde_json::from_str::<Printed>(printed).ok()?.metrics;
        (metrics.contains_key("flops") && metrics.values().all(|it| *it >= 0.0)).then_some(metrics)
    }

    pub fn note(&self) -> String {
        let copy = format!("Kilter is copied to a new folder in {}, and removed. ", self.scratch);
        let link = "Each node in turn sends to this machine at full speed for 70 ms, on a port \
                    that is opened here for it. ";
        format!(
            "{}It loads every CPU for half a second, takes up to 256 MB of memory, and writes up \
             to 64 MB. {}{} A node of another architecture, or measured in the last {} minutes, is \
             skipped.",
            if self.program.is_none() { &copy } else { "" },
            if self.link { link } else { "" },
            if self.busy { "Busy nodes are measured too." } else { "Busy nodes are skipped." },
            Self::REST.as_mins()
        )
    }
}
