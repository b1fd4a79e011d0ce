//! Settings that bear on one another, and so must be written in an order.

use std::path::Path;

use rustc_hash::FxHashMap;

use crate::plan::{Step, StepAction};

pub const MAX_KHZ: &str = "cpu/max_khz";

/// Keys that switch turbo, with the value that turns it on. While it is off, the kernel cuts the
/// highest frequency down to the base frequency.
pub const TURBO: [(&str, &str); 2] = [("cpu/no_turbo", "0"), ("cpu/boost", "1")];

const GOVERNOR: &str = "cpu/governor";
const OVERCOMMIT_RATIO: &str = "sysctl/vm.overcommit_ratio";

fn written(step: &Step) -> &str {
    if let StepAction::SetValue(set) = &step.action { &set.to } else { "" }
}

/// A step that others may have to wait for, and what it clears the way for.
fn clears(step: &Step) -> Option<(String, Option<&Path>)> {
    let subject = &*step.subject;
    Some(match subject {
        // Under the performance governor, intel_pstate and amd-pstate take no other preference.
        GOVERNOR => ("cpu/epp".to_owned(), folder(step)),
        // Strict accounting under the old ratio could refuse running jobs their memory.
        OVERCOMMIT_RATIO => ("sysctl/vm.overcommit_memory".to_owned(), None),
        _ if TURBO.contains(&(subject, written(step))) => (MAX_KHZ.to_owned(), None),
        _ => {
            let (who, item) = subject.strip_prefix("limits/")?.split_once("/hard/")?;
            (format!("limits/{who}/soft/{item}"), None)
        }
    })
}

fn folder(step: &Step) -> Option<&Path> {
    Path::new(step.action.path()?).parent()
}

/// Sorts the steps, numbers them, and has each wait for those that it needs. Undo goes backwards.
pub fn arrange(steps: &mut [Step]) {
    let waiting: Vec<String> = {
        let mut keys: Vec<_> = steps.iter().filter_map(clears).map(|(key, _)| key).collect();
        keys.sort();
        keys.dedup();
        keys
    };
    // Turbo goes off, and CPUs go offline, only once their frequencies have been written.
    let rank = |step: &Step| match &*step.subject {
        "cpu/smt" => 2,
        key if TURBO.iter().any(|(own, on)| *own == key && *on != written(step)) => 2,
        key => usize::from(waiting.iter().any(|own| own == key)),
    };
    steps.sort_by_cached_key(rank);
    for (step, number) in steps.iter_mut().zip(1_u64..) {
        step.id = number.to_string();
    }
    let mut needed: FxHashMap<_, Vec<String>> = FxHashMap::default();
    for step in &*steps {
        if let Some(cleared) = clears(step) {
            needed.entry((&step.target, cleared)).or_default().push(step.id.clone());
        }
    }
    let after = |step: &Step| {
        let of = |folder| needed.get(&(&step.target, (step.subject.clone(), folder))).cloned();
        of(None).or_else(|| of(folder(step))).unwrap_or_default()
    };
    let after: Vec<_> = steps.iter().map(after).collect();
    steps.iter_mut().zip(after).for_each(|(step, after)| step.after = after);
}
