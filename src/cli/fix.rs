//! `kilter fix`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::drift::require_known;
use super::{Context, Status, output};
use crate::cluster::Cluster;
use crate::drift::{BRIEF, KeyChoice, Report};
use crate::model::NodeName;
use crate::model::change::reads_as;
use crate::model::diagnostic::did_you_mean;
use crate::model::file::has_contents;
use crate::model::finding::{ABSENT, Finding, Side, shown};
use crate::model::text::some_of;
use crate::ops;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Plan fixes for the drift that is found, and preview them; changes nothing
    #[command(after_help = "Examples:
  kilter fix -o plan.json -w 'cn[001-200]'
  kilter fix -o plan.json --key sysctl/vm.swappiness --key 'thp/*'
  kilter fix -o plan.json --key 'sysctl*/net.ipv4.tcp_sack' --to 0")]
    Fix(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write the plan; a file that is there is replaced
    #[arg(short, long, value_name = "PLAN")]
    output: PathBuf,
    /// Only this key, in which * matches any text; may be repeated. A whole file is replaced only if named here
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
    /// In a split or a change under way, bring the nodes to this value
    #[arg(long, value_name = "VALUE", requires = "keys", allow_negative_numbers = true)]
    to: Option<String>,
    /// As --to, with the value that this node holds
    #[arg(long, value_name = "NODE", requires = "keys", conflicts_with = "to")]
    like: Option<NodeName>,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Fix(arguments) = self;
        arguments.run(cx).await
    }
}

impl Arguments {
    async fn run(self, cx: &Context) -> Result<Status> {
        let cluster = cx.cluster()?;
        // A mistake in the allowlist shows before any node is asked.
        cluster.allowlist()?;
        let report =
            cx.waiting("Finding drift", async |control| ops::drift::find(&cluster, control).await);
        let (mut report, fleet) = (report.await?, cluster.snapshot_with_peers());
        if report.judged == 0 && has_contents(&self.output) {
            let (path, why) = (self.output.display(), report.notes(BRIEF).join("\n"));
            bail!("no node could be read, so {path} is left as it is\n{why}");
        }
        let found = report.findings.iter().chain(&report.on_peers).map(|it| &*it.key);
        let is_mistyped = require_known(&fleet, &self.keys, found.clone()).is_err();
        for asked in &self.keys {
            let choice = KeyChoice::new(std::slice::from_ref(asked));
            if !found.clone().any(|key| choice.covers(key)) {
                let hint = did_you_mean(asked, found.clone());
                let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
                output::note(format!("warning: no finding has the key {asked}{hint}"));
            }
        }
        let choice = KeyChoice::new(&self.keys);
        report.keep_keys(&choice, &fleet);
        let mut findings = self.decided(&cluster, &report)?;
        findings.iter_mut().for_each(|finding| finding.asked |= choice.names(&finding.key));

        let plan = cx.waiting("Planning", async |control| {
            ops::fix::plan(&cluster, &findings, control).await
        });
        let plan = plan.await?;
        plan.save(&self.output)?;
        let (has_steps, preview) = (!plan.steps.is_empty(), ops::runs::preview(&cluster, plan)?);
        let unjudged = !report.unjudged().is_empty();
        match findings.is_empty() && !cx.global.json {
            true if unjudged => output::print("The plan is empty, but not every node was judged.")?,
            true => output::print("Nothing to fix. The plan is empty.")?,
            false => super::runs::show(cx, &preview)?,
        }
        report.notes(BRIEF).iter().for_each(|note| output::note(format!("warning: {note}")));
        if has_steps && !cx.global.json {
            let path = self.output.display();
            output::note(format!(
                "Nothing was changed. Next, with the same nodes: kilter apply {path}"
            ));
        }
        Ok(Status::look_if(!findings.is_empty() || unjudged || is_mistyped))
    }

    /// The findings to plan for, once the side that was chosen is taken.
    fn decided(&self, cluster: &Cluster, report: &Report) -> Result<Vec<Finding>> {
        let all: Vec<_> = report.findings.iter().chain(&report.on_peers).cloned().collect();
        let sides = || all.iter().flat_map(Finding::choices);
        // With nothing left to choose, the same command may be run again.
        if self.to.is_none() && self.like.is_none() || all.is_empty() {
            return Ok(report.findings.clone());
        }
        let is_right = |side: &Side| match (&self.to, &self.like) {
            (Some(to), _) => reads_as(side.value.as_deref().unwrap_or(ABSENT), to),
            (None, like) => like.as_ref().is_some_and(|node| side.nodes.contains(node)),
        };
        // A rollout that is nearly done has stragglers, and no longer sides.
        let is_norm =
            |it: &Finding| it.sides.iter().any(|side| side.value == it.expected && is_right(side));
        if !sides().any(is_right) && !all.iter().any(|it| !it.is_split() && is_norm(it)) {
            let values = some_of(sides().map(|side| shown(side.value.as_ref())), BRIEF);
            match values.is_empty() {
                true => bail!(
                    "no split or change under way has this key; to make a value the norm, use `kilter intend`"
                ),
                false => bail!(
                    "that is not one of the sides, which are {values}; for another value, use `kilter intend`"
                ),
            }
        }
        ops::fix::take_side(cluster, all, is_right)
    }
}
