//! `kilter drift`, `diff`, `accept` and `intend`.

mod changes;
mod declare;
mod diff;
mod json;
mod report;

use anyhow::{Result, bail};

use super::{Context, Status};
use crate::drift::KeyChoice;
use crate::model::Fleet;
use crate::model::diagnostic::did_you_mean;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find settings in which nodes differ from their peers
    #[command(after_help = "Examples:
  kilter drift -w 'cn[001-200]'
  kilter drift --demo --explain --key 'sysctl*'
  kilter drift -i hosts.toml --node cn017 --peers 8")]
    Drift(report::Arguments),
    /// Compare two nodes, or a node or the whole fleet with its own past
    #[command(after_help = "Examples:
  kilter diff cn017 cn018
  kilter diff cn017 cn018 --key file/etc/slurm/slurm.conf
  kilter diff cn017 --since 3d
  kilter diff --since 1d")]
    Diff(diff::Arguments),
    /// Accept a difference on the nodes that -w names, so that it is no longer a finding
    #[command(after_help = "Example:
  kilter accept sysctl/vm.swappiness 60 -w cn017 --until 30d --reason 'swap trial'")]
    Accept(declare::Accept),
    /// Declare the value that a key should have, whatever the nodes hold
    #[command(after_help = "Example:
  kilter intend cpu/governor performance --where role=compute --reason 'site policy'")]
    Intend(declare::Intend),
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Drift(arguments) => arguments.run(cx).await,
            Self::Diff(arguments) => arguments.run(cx).await,
            Self::Accept(arguments) => arguments.run(cx),
            Self::Intend(arguments) => arguments.run(cx),
        }
    }
}

/// A mistyped key must not read as an all-clear. Each pattern must match one of the keys `found`,
/// or one that a node has or could not read.
pub(super) fn require_known<'a>(
    fleet: &'a Fleet,
    patterns: &[String],
    found: impl Iterator<Item = &'a str> + Clone,
) -> Result<()> {
    let nodes = || fleet.nodes.iter().filter_map(|node| node.facts());
    let keys = |most| nodes().take(most).flat_map(|facts| facts.values()).map(|(key, _)| &**key);
    for pattern in patterns.iter().filter(|_| nodes().next().is_some()) {
        let choice = KeyChoice::new(std::slice::from_ref(pattern));
        let mut unread = nodes().flat_map(|facts| &facts.unread).map(|(name, _)| &**name);
        if !found.clone().chain(keys(usize::MAX)).any(|key| choice.covers(key))
            && !unread.any(|name| choice.reaches(name))
        {
            let hint = did_you_mean(pattern, keys(1));
            let hint = hint.unwrap_or("write it as `kilter drift` does".to_owned());
            bail!("no node has the key {pattern}; {hint}");
        }
    }
    Ok(())
}
