//! What a plan says of the workflow that it submits, so that its journal is enough to follow it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Plan;

/// The version of the plan format that brought [`WorkflowPart`].
const SINCE_VERSION: u64 = 2;

/// The part of a workflow that one plan submits: all of it, or what an earlier run left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorkflowPart {
    pub name: String,
    /// The run that this one takes over from.
    pub continues: Option<String>,
    /// By step: when its task should start, in seconds after the jobs are released.
    pub starts: BTreeMap<String, f64>,
}

impl WorkflowPart {
    pub fn title(&self) -> String {
        match &self.continues {
            Some(run) => format!("workflow {}: the rest of run {run}", self.name),
            None => format!("workflow {}", self.name),
        }
    }

    /// Version 1 kept all this in the title, and in step ids such as `task/2+60.0s`.
    fn from_version_1(plan: &Plan) -> Option<Self> {
        let title = plan.title.strip_prefix("workflow ")?;
        let (name, continues) = match title.rsplit_once(": the rest of run ") {
            Some((name, run)) => (name, Some(run.to_owned())),
            None => (title, None),
        };
        let start = |id: &str| {
            let seconds = id.strip_prefix("task/")?.split_once('+')?.1.strip_suffix('s')?;
            seconds.parse().ok().filter(|start: &f64| start.is_finite())
        };
        let starts = plan.steps.iter().filter_map(|it| Some((it.id.clone(), start(&it.id)?)));
        Some(Self { name: name.to_owned(), continues, starts: starts.collect() })
    }
}

impl Plan {
    pub fn for_workflow(mut self, part: WorkflowPart) -> Self {
        (self.version, self.workflow) = (SINCE_VERSION, Some(part));
        self.id = self.digest();
        self
    }

    /// An old plan is converted here and not as it is read, since that would change its id.
    pub fn workflow(&self) -> Option<Cow<'_, WorkflowPart>> {
        match &self.workflow {
            Some(part) => Some(Cow::Borrowed(part)),
            None if self.version < SINCE_VERSION => {
                WorkflowPart::from_version_1(self).map(Cow::Owned)
            }
            None => None,
        }
    }
}
