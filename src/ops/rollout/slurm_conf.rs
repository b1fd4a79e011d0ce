//! A new slurm.conf, which every daemon must have before any reads it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;

use super::Rollout;
use crate::apply::Preview;
use crate::cluster::Cluster;
use crate::model::request::Source;
use crate::model::{NodeName, nodeset};
use crate::ops;
use crate::plan::changes::Direction;
use crate::plan::{Advice, Step, StepAction, Target};
use crate::slurm::conf_values;

const WHOLE: &str = "slurm.conf goes to all nodes or none";
const RECONFIGURE_NOTE: &str = "Running jobs carry on, and weights return to the file's. Slurm \
    takes some settings, and nodes that are added or removed, only at a restart.";

/// Whether slurmd can fetch its configuration from the controller.
fn is_configless(text: &str) -> bool {
    let mut options = conf_values(text, "SlurmctldParameters").flat_map(|it| it.split(','));
    options.any(|option| option.trim().eq_ignore_ascii_case("enable_configless"))
}

/// The hosts on which a slurm.conf runs its controllers, by their names among the chosen nodes.
pub fn controllers_in(cluster: &Cluster, text: &str) -> Vec<NodeName> {
    // The demo's controller is no host.
    let names = ["SlurmctldHost", "ControlMachine", "BackupController"];
    let names = names.into_iter().filter(|_| cluster.demo.is_none());
    let hosts = names.flat_map(|name| conf_values(text, name)).flat_map(|it| it.split(','));
    let short = |name: &str| name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let known = |host: &str| {
        let name = host.split('(').next()?.trim();
        let mut chosen = cluster.hosts.iter().map(|host| &host.name);
        let alike = chosen.find(|own| short(own) == short(name)).cloned();
        name.parse().ok().filter(|name| cluster.is_chosen(name)).or(alike).or(name.parse().ok())
    };
    hosts.filter_map(known).collect()
}

/// The file that is to go out, and who is to have it.
pub(super) struct SlurmConf<'a> {
    pub path: &'a str,
    pub text: &'a str,
    pub controllers: &'a [NodeName],
    /// The nodes that answered, and have no such file.
    pub without: &'a [NodeName],
}

impl SlurmConf<'_> {
    /// Refuses steps that would miss one of Slurm's daemons, and adds the reconfigure.
    pub async fn make_whole(
        &self,
        rollout: &mut Rollout<'_>,
        steps: &mut Vec<Step>,
        advice: &mut Vec<Advice>,
    ) -> Result<()> {
        let cluster = rollout.cluster;
        if let Some(Advice { nodes, text, .. }) = advice.first() {
            bail!("{WHOLE}, and {} cannot be given it. {text}", nodeset::fold(nodes));
        }
        let controllers = match self.controllers {
            [] => controllers_in(cluster, self.text),
            named => named.to_vec(),
        };
        ensure!(
            !controllers.is_empty() || cluster.demo.is_some(),
            "the file names no SlurmctldHost; if a file that it includes does, name the host with --controller"
        );
        let missed = nodeset::fold(controllers.iter().filter(|it| !rollout.was_asked(it)));
        ensure!(
            missed.is_empty(),
            "{WHOLE}, and the controller {missed} is not among the chosen nodes; add it with -w, \
             and give --controller if SSH knows it by another name"
        );
        let olds = steps.iter().filter_map(|step| match &step.action {
            StepAction::ReplaceFile(file) => step.target.node().zip(file.from.as_deref()),
            _ => None,
        });
        let olds = olds.filter(|(node, _)| controllers.is_empty() || controllers.contains(node));
        let olds = BTreeSet::from_iter(olds.map(|(_, text)| text));
        self.require_same_cluster(&olds)?;

        cluster.slurm.expire().await;
        let queue = cluster.slurm.queue().await.context("a new slurm.conf needs Slurm")?;
        ensure!(
            queue.unread.iter().all(|line| line.program != "sinfo"),
            "{WHOLE}, and Kilter cannot read all of Slurm's list of nodes"
        );
        let mut needed = BTreeSet::from_iter(&controllers);
        let nodes = queue.nodes.iter().map(|node| &node.name);
        if olds.into_iter().chain([self.text]).all(is_configless) {
            let unseen = nodes.filter(|node| !rollout.read.contains_key(*node)).cloned();
            let unseen = Vec::from_iter(unseen);
            advice.extend((!unseen.is_empty()).then(|| {
                Advice {
                    subject: "not read".to_owned(),
                    nodes: unseen,
                    text: "The site is configless, so these are taken to fetch the file from the \
                       controller. One that has its own keeps it."
                        .to_owned(),
                }
            }));
            rollout.silent.retain(|node, _| queue.node(node).is_none() || needed.contains(node));
        } else {
            needed.extend(nodes);
        }
        self.require_reached(rollout, &needed)?;
        let has_step = |node: &&NodeName| steps.iter().any(|it| it.target.node() == Some(*node));
        let ahead = nodeset::fold(controllers.iter().filter(|node| !has_step(node)));
        ensure!(
            steps.is_empty() || ahead.is_empty(),
            "{WHOLE}, and the controller {ahead} has the new file already, so neither a failure \
             nor an undo could put its old one back. Restore that, and roll out from a copy; \
             `kilter fix` mends nodes that have fallen behind"
        );
        if steps.is_empty() {
            advice.push(Advice {
                subject: "reconfigure".to_owned(),
                nodes: Vec::new(),
                text: "No host needs a write, so no reconfigure is planned. If Slurm has not read \
                       the file yet, run `scontrol reconfigure`."
                    .to_owned(),
            });
        } else {
            steps.iter_mut().for_each(|step| step.needs_idle = false);
            steps.push(Step {
                id: "reconfigure".to_owned(),
                target: Target::Controller,
                subject: "reconfigure".to_owned(),
                action: StepAction::Reconfigure {},
                after: Vec::new(),
                needs_idle: false,
                survives_reboot: true,
                note: Some(RECONFIGURE_NOTE.to_owned()),
            });
        }
        Ok(())
    }

    /// slurmctld exits on a name that is not that of its saved state.
    fn require_same_cluster(&self, olds: &BTreeSet<&str>) -> Result<()> {
        let name = |text: &str| conf_values(text, "ClusterName").last().map(str::to_lowercase);
        let new = name(self.text);
        match olds.iter().filter_map(|old| name(old)).find(|old| new.as_ref() != Some(old)) {
            Some(old) => bail!("the file does not say ClusterName={old}; is it this cluster's?"),
            None => Ok(()),
        }
    }

    fn require_reached(&self, rollout: &Rollout, needed: &BTreeSet<&NodeName>) -> Result<()> {
        let those = |test: &dyn Fn(&NodeName) -> bool| {
            nodeset::fold(needed.iter().copied().filter(|node| test(node)))
        };
        let without = format!("without {}", self.path);
        let obstacles = [
            ("not among the chosen nodes", those(&|node| !rollout.was_asked(node))),
            ("unreachable", those(&|node| rollout.silent.contains_key(node))),
            (&without, those(&|node| self.without.binary_search(node).is_ok())),
        ];
        let obstacles = obstacles.iter().filter(|(_, nodes)| !nodes.is_empty());
        let said = Vec::from_iter(obstacles.map(|(why, nodes)| format!("{why}: {nodes}")));
        ensure!(said.is_empty(), "{WHOLE}, so nothing was planned; {}", said.join("; "));
        Ok(())
    }
}

impl Rollout<'_> {
    fn was_asked(&self, node: &NodeName) -> bool {
        self.read.contains_key(node) || self.silent.contains_key(node)
    }
}

/// Refuses whatever would reconfigure Slurm while its hosts have different files.
pub async fn require_whole(cluster: &Cluster, preview: &Preview) -> Result<()> {
    let plan = preview.plan();
    if !plan.is_all_or_none() {
        return Ok(());
    }
    if preview.direction() == Direction::Undo {
        let is_whole = !preview.skips_any() && preview.left_out().is_empty();
        ensure!(
            is_whole || !preview.steps().any(Step::reconfigures),
            "{WHOLE}, and so does its undo, which goes on past nodes that do not answer; \
             to restore only some files, skip the reconfigure"
        );
        return Ok(());
    }
    ensure!(!preview.skips_any(), "{WHOLE}, so no change of this plan can be skipped");
    let hosts = plan.nodes_and_settled();
    let left_out = hosts.iter().filter(|node| !cluster.is_chosen(node)).chain(preview.left_out());
    let left_out = nodeset::fold(BTreeSet::from_iter(left_out));
    ensure!(left_out.is_empty(), "{WHOLE}, so {left_out} cannot be left out; check -w, -x and -i");
    let silent = nodeset::fold(ops::runs::unreachable(cluster, hosts.clone()).await?.keys());
    ensure!(silent.is_empty(), "{WHOLE}, so nothing was changed; unreachable: {silent}");

    // A plan may have waited for days, and a step rereads only its own node.
    let file = plan.steps.iter().find_map(|step| match &step.action {
        StepAction::ReplaceFile(file) => Some(file),
        _ => None,
    });
    let Some(file) = file else { return Ok(()) };
    let mut asked = Vec::new();
    for node in plan.intentions().iter().flat_map(|it| &it.already) {
        let link = cluster.link(node)?;
        asked.push(async move {
            let source = Source::Contents(vec![file.path.as_str().into()]);
            let shown = cluster.gathering.ask(&**link, |_| vec![source.clone()]).await;
            let is_same = shown.is_ok_and(|it| {
                it.text(&source, &file.path).is_ok_and(|text| text == Some(&*file.to))
            });
            (!is_same).then_some(node)
        });
    }
    let mut behind = BTreeSet::from_iter(join_all(asked).await.into_iter().flatten());
    let queue = cluster.slurm.driver.queue().await.context("the plan needs Slurm")?;
    let nodes = queue.nodes.iter().map(|node| &node.name);
    if !is_configless(&file.to) {
        behind.extend(nodes.filter(|node| hosts.binary_search(node).is_err()));
    }
    let behind = nodeset::fold(behind);
    ensure!(behind.is_empty(), "{WHOLE}, and this plan would now miss {behind}; make it again");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_read_in_any_case_and_not_from_comments() {
        let text = "#SlurmctldHost=old\n slurmctldhost = a(10.0.0.1) # first\nSlurmctldHost=b\n";
        assert_eq!(Vec::from_iter(conf_values(text, "SlurmctldHost")), ["a(10.0.0.1)", "b"]);
        assert!(is_configless("SlurmctldParameters=idle_on_node_suspend,Enable_Configless"));
        assert!(!is_configless("SlurmctldParameters=cloud_dns # enable_configless"));
    }
}
