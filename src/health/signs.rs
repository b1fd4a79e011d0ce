//! The conditions under which a reading shows a sign.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::Deserialize;

use super::peers::PeerValues;
use crate::model::readings::{REMEMBERED, Reading};

/// Every part that is given must hold.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a condition, such as { above = 95 }")]
pub(super) struct Condition {
    above: Option<f64>,
    below: Option<f64>,
    /// Times the upper quartile of like nodes.
    over_peers: Option<f64>,
    /// Times the median of like nodes.
    under_peers: Option<f64>,
    /// Times the most that this reading has shown.
    under_past: Option<f64>,
    /// Times the most that the node shows under the same check.
    under_siblings: Option<f64>,
    /// The least difference that those four count.
    by: Option<f64>,
    rises: Option<f64>,
    within: Option<Window>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Window(SignedDuration);

impl TryFrom<String> for Window {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let span = text.trim().parse::<Span>().ok();
        let length = span.and_then(|it| it.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
        let length = length.filter(|it| it.is_positive() && *it <= REMEMBERED);
        length.map(Self).ok_or("expected a length of time up to 7d, such as 15m or 1h")
    }
}

/// A reading, and what it is measured against.
pub(super) struct Setting<'a> {
    pub reading: &'a Reading,
    pub now: Timestamp,
    pub peers: &'a PeerValues,
    /// Whether there are like nodes, be it without this key.
    pub has_like_nodes: bool,
    /// The most that the node shows under the same check.
    pub siblings: &'a dyn Fn() -> f64,
}

impl Condition {
    /// A message and a hint.
    pub fn mistake(&self) -> Option<(&'static str, &'static str)> {
        let relative = [self.over_peers, self.under_peers, self.under_past, self.under_siblings];
        let (is_relative, bounds) =
            (relative.iter().any(Option::is_some), [self.above, self.below]);
        let amounts = || relative.iter().chain([&self.by, &self.rises]).flatten();
        if self.rises.is_some() != self.within.is_some() {
            Some(("`rises` and `within` go together", "as in { rises = 100, within = \"1h\" }"))
        } else if self.by.is_some() && !is_relative {
            Some(("`by` goes with a comparison", "as in { over_peers = 10, by = 500 }"))
        } else if !is_relative && self.rises.is_none() && bounds == [None, None] {
            Some(("this sign has no condition", "as in { above = 95 }"))
        } else if amounts().any(|it| !it.is_finite() || *it <= 0.0) {
            Some(("factors and amounts are numbers above 0", ""))
        } else if bounds.iter().flatten().any(|it| !it.is_finite()) {
            Some(("a bound is a number", ""))
        } else {
            let is_empty = self.above.zip(self.below).is_some_and(|(above, below)| above >= below);
            is_empty.then_some(("no value is both above and below these", "name two signs"))
        }
    }

    /// Whether its bounds hold of a value.
    pub fn bounds(&self, value: f64) -> bool {
        self.above.is_none_or(|it| value > it) && self.below.is_none_or(|it| value < it)
    }

    pub fn holds(&self, setting: &Setting) -> bool {
        let Setting { reading, now, peers, has_like_nodes, siblings } = setting;
        let (value, by) = (reading.value, self.by.unwrap_or(0.0));
        let over = |factor: f64, usual: f64| value > factor * usual && value - usual >= by;
        let under = |factor: f64, usual: f64| value < factor * usual && usual - value >= by;
        // Like nodes that lack a counter have counted nothing.
        let none = (reading.is_counter && *has_like_nodes).then_some(0.0);
        let high = || peers.quantile(0.75, value).or(none);
        self.bounds(value)
            && self
                .over_peers
                .is_none_or(|it| value >= by && high().is_some_and(|usual| over(it, usual)))
            && self
                .under_peers
                .is_none_or(|it| peers.quantile(0.5, value).is_some_and(|usual| under(it, usual)))
            && self.under_past.is_none_or(|it| under(it, reading.highest()))
            && self.under_siblings.is_none_or(|it| under(it, siblings()))
            && self.rises.zip(self.within).is_none_or(|(rise, it)| reading.rise(it.0, *now) >= rise)
    }
}
