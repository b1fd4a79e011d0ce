//! How several sources' values become one.

use std::sync::Arc;

use super::script::{self, Script};
use super::{UnitId, Value, ValueKind};
use crate::model::{RuleFiles, Text};

/// The policies that need no script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuiltIn {
    Agree,
    Min,
    Max,
    Sum,
    Mean,
    First,
    Priority,
    Union,
    Intersection,
    All,
    Any,
}

const BUILT_IN: [(BuiltIn, &str, &str); 11] = [
    (BuiltIn::Agree, "agree", "the sources must agree"),
    (BuiltIn::Min, "min", "the smallest"),
    (BuiltIn::Max, "max", "the largest"),
    (BuiltIn::Sum, "sum", "their sum"),
    (BuiltIn::Mean, "mean", "their mean"),
    (BuiltIn::First, "first", "the first, in parent order"),
    (BuiltIn::Priority, "priority", "that of the source with the highest priority"),
    (BuiltIn::Union, "union", "what is in any of the lists"),
    (BuiltIn::Intersection, "intersection", "what is in all of the lists"),
    (BuiltIn::All, "all", "true if all are"),
    (BuiltIn::Any, "any", "true if any is"),
];

/// A way to settle several sources' values: one of Kilter's, or a site's script.
#[derive(Clone)]
pub enum Policy {
    BuiltIn(BuiltIn),
    Script(Arc<Script>),
}

/// Why a unit has no value.
#[derive(Clone, Debug)]
pub enum Unsettled {
    /// These two sources differ, and the policy cannot choose.
    Between(UnitId, UnitId),
    /// This source has none itself.
    Above(UnitId),
    /// What a script said, or what went wrong in it.
    Script(Text),
}

/// The one value, or why the policy could give none.
pub type Settlement = Result<Value, Unsettled>;

impl Policy {
    pub fn name(&self) -> &str {
        match self {
            Self::BuiltIn(policy) => BUILT_IN[*policy as usize].1,
            Self::Script(script) => &script.name,
        }
    }

    pub fn fits(&self, kind: ValueKind) -> bool {
        if let Self::BuiltIn(policy) = self { policy.fits(kind) } else { true }
    }

    /// The quick way for a policy of arithmetic. `None` for any other, or if an amount is NaN.
    pub fn combine(&self, amounts: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
        if let Self::BuiltIn(policy) = self { policy.combine(amounts) } else { None }
    }
}

/// The name and description of each policy that can settle this kind of value.
pub fn policies(rules: &RuleFiles, kind: Option<ValueKind>) -> Vec<(&str, &str)> {
    let fitting = BUILT_IN.iter().filter(|(policy, ..)| kind.is_none_or(|kind| policy.fits(kind)));
    let own = script::files(rules).map(|(name, file)| (name, script::summary(file)));
    fitting.map(|&(_, name, about)| (name, about)).chain(own).collect()
}

impl BuiltIn {
    pub fn named(name: &str) -> Option<Self> {
        BUILT_IN.iter().find(|(_, known, _)| known.eq_ignore_ascii_case(name)).map(|it| it.0)
    }

    fn fits(self, kind: ValueKind) -> bool {
        match self {
            Self::Agree | Self::First | Self::Priority => true,
            Self::Min | Self::Max | Self::Sum | Self::Mean => kind.is_amount(),
            Self::Union | Self::Intersection => kind == ValueKind::List,
            Self::All | Self::Any => kind == ValueKind::Boolean,
        }
    }

    fn combine(self, amounts: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
        if !matches!(self, Self::Min | Self::Max | Self::Sum | Self::Mean) {
            return None;
        }
        let (count, mut sum) = (amounts.len() as f64, 0.0);
        let (mut least, mut most) = (f64::INFINITY, f64::NEG_INFINITY);
        for amount in amounts {
            sum += amount;
            least = if amount < least { amount } else { least };
            most = if amount > most { amount } else { most };
        }
        (!sum.is_nan()).then_some(match self {
            Self::Min => least,
            Self::Max => most,
            Self::Sum => sum,
            _ => sum / count,
        })
    }

    /// There is at least one offer, and all are of one kind, which this policy fits.
    pub fn settle(self, offers: &[(UnitId, &Value)], priorities: &[f64]) -> Settlement {
        let first = offers[0].1;
        let values = || offers.iter().map(|(_, value)| *value);
        let is_true = |value: &Value| *value == Value::Boolean(true);
        Ok(match self {
            Self::Agree => return agreed(offers),
            Self::Priority => {
                let priority = |(unit, _): &(UnitId, &Value)| priorities[*unit];
                let highest = offers.iter().map(priority).fold(f64::NEG_INFINITY, f64::max);
                let leaders = offers.iter().filter(|offer| priority(offer) == highest);
                return agreed(&leaders.copied().collect::<Vec<_>>());
            }
            Self::First => first.clone(),
            Self::Min | Self::Max | Self::Sum | Self::Mean => {
                let amount = self.combine(values().map(|it| it.amount().unwrap_or(f64::NAN)));
                // Only sums that overflow both ways have no value.
                let between = || Unsettled::Between(offers[0].0, offers[offers.len() - 1].0);
                Value::Amount(first.kind(), amount.ok_or_else(between)?)
            }
            Self::Union => Value::list(values().flat_map(Value::items).cloned()),
            Self::Intersection => {
                let is_shared = |item: &&Value| {
                    values().all(|list| matches!(list, Value::List(items) if items.contains(*item)))
                };
                Value::list(first.items().filter(is_shared).cloned())
            }
            Self::All => Value::Boolean(values().all(is_true)),
            Self::Any => Value::Boolean(values().any(is_true)),
        })
    }
}

fn agreed(offers: &[(UnitId, &Value)]) -> Settlement {
    let (first, value) = offers[0];
    match offers.iter().find(|(_, other)| *other != value) {
        Some((other, _)) => Err(Unsettled::Between(first, *other)),
        None => Ok(value.clone()),
    }
}
