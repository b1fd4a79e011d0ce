//! Planning a change on purpose. Each node that lacks the value becomes a finding, and `fix` plans
//! it as it would any other.

mod slurm_conf;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::cluster::Cluster;
use crate::drift::fix::FixDraft;
use crate::model::change::reads_as;
use crate::model::facts::Fact;
use crate::model::finding::{ABSENT, Finding};
use crate::model::text::{count, sha256};
use crate::model::{Control, Facts, NodeName, Text, TextFile, nodeset};
use crate::ops;
use crate::plan::changes::quoted;
use crate::plan::{Advice, Intention, Plan, ReplaceFile, Step, StepAction, Target, is_slurm_conf};
use crate::probe::facts::{spelling, sysctl};
pub use slurm_conf::controllers_in;
pub(super) use slurm_conf::require_whole;

/// As for any file of a plan.
const FILE_LIMIT_MB: u64 = 1;

/// A rollout in the making.
struct Rollout<'a> {
    cluster: &'a Arc<Cluster>,
    control: &'a Control,
    /// The nodes that answered.
    read: BTreeMap<NodeName, Arc<Facts>>,
    /// The others, and why not.
    silent: BTreeMap<NodeName, Text>,
    findings: Vec<Finding>,
    draft: FixDraft,
    intends: Vec<Intention>,
}

fn finding(key: &str, nodes: Vec<NodeName>, found: Option<Text>, wanted: &Text) -> Finding {
    let expected = Some(wanted.clone());
    Finding { key: key.into(), nodes, found, expected, asked: true, ..Finding::default() }
}

/// Refuses, before any node is asked, what no node could be given.
fn require_allowed(cluster: &Cluster, key: &str, value: &Text) -> Result<()> {
    let (allowlist, sample) =
        (cluster.allowlist()?, finding(key, vec![], Some(value.clone()), value));
    allowlist.verdict(&sample).map(drop).map_err(|why| anyhow!("cannot roll out {key}. {why}"))
}

impl<'a> Rollout<'a> {
    async fn onto(
        cluster: &'a Arc<Cluster>,
        nodes: &[NodeName],
        control: &'a Control,
    ) -> Result<Self> {
        cluster.refuse_slip()?;
        ensure!(!cluster.is_recorded(), "a rollout needs live nodes; name them with -w or -i");
        let strangers = nodeset::fold(nodes.iter().filter(|node| !cluster.is_chosen(node)));
        ensure!(strangers.is_empty(), "{strangers}: not among the chosen nodes; check -w and -i");
        let (mut read, mut silent) = (BTreeMap::new(), BTreeMap::new());
        for seen in cluster.read_facts(nodes, control).await? {
            match seen.facts {
                Some(facts) => drop(read.insert(seen.node, facts)),
                None => drop(silent.insert(seen.node, seen.error.unwrap_or("no answer".into()))),
            }
        }
        if let Some((node, why)) = silent.first_key_value().filter(|_| read.is_empty()) {
            bail!("no node could be read, so nothing was planned; {node}: {why}");
        }
        let (findings, draft, intends) = Default::default();
        Ok(Self { cluster, control, read, silent, findings, draft, intends })
    }

    /// The intent file outranks a rollout, so `fix` would take back one that goes against it.
    fn require_unopposed(&self, key: &str, value: &Text, typed: &str) -> Result<()> {
        let intent = ops::drift::intent_file(self.cluster)?.read(self.cluster.now())?;
        let fleet = self.cluster.snapshot();
        let nodes = self.read.keys().filter_map(|name| fleet.node(name));
        let opposed =
            nodes.filter_map(|node| Some((&node.name, intent.against(key, value, node)?)));
        let opposed = Vec::from_iter(opposed);
        let Some((_, entry)) = opposed.first() else { return Ok(()) };
        let nodes = nodeset::fold(opposed.iter().map(|(node, _)| *node));
        bail!(
            "{} intends {} for {} on {nodes}, so `fix` would take this back. Change that first: \
             kilter intend {} {} -w {} --reason TEXT",
            entry.place,
            entry.value().map_or(ABSENT, |value| value),
            entry.key,
            quoted(&entry.key),
            quoted(typed),
            quoted(&nodes),
        )
    }

    /// Adds the findings of those `nodes` that lack the value, and returns those that have it.
    fn want(&mut self, key: &str, value: &Text, nodes: &[NodeName]) -> Vec<NodeName> {
        let (mut lacking, mut already) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for node in nodes {
            let why = match self.read[node].get(key) {
                Fact::Value(own) if reads_as(own, value) => {
                    already.push(node.clone());
                    continue;
                }
                own @ (Fact::Value(_) | Fact::Absent) => {
                    lacking.entry(own.known().flatten().cloned()).or_default().push(node.clone());
                    continue;
                }
                Fact::Unread(why) => format!("It could not be read: {why}."),
                Fact::Unknown => "No probe looks for it.".to_owned(),
            };
            self.draft.advise(key, std::slice::from_ref(node), why);
        }
        self.findings
            .extend(lacking.into_iter().map(|(own, nodes)| finding(key, nodes, own, value)));
        already
    }

    /// The nodes that were read, apart by whether they are known to lack the key altogether.
    fn with_and_without(&self, key: &str) -> (Vec<NodeName>, Vec<NodeName>) {
        self.read.keys().cloned().partition(|node| self.read[node].get(key) != Fact::Absent)
    }

    /// `file` is the path on the nodes and the text for it, if the findings are of a file.
    async fn steps(&mut self, file: Option<(&str, &TextFile)>) -> Result<(Vec<Step>, Vec<Advice>)> {
        let (allowlist, mut fixes) = (self.cluster.allowlist()?, Vec::new());
        let mut draft = std::mem::take(&mut self.draft);
        for finding in &self.findings {
            let fix = allowlist.fix(finding).and_then(|mut fix| {
                file.map_or(Ok(()), |(path, local)| fix.restore_to(path, local)).map(|()| fix)
            });
            match fix {
                Ok(fix) => fixes.push(fix),
                Err(why) => draft.advise(&finding.key, &finding.nodes, why),
            }
        }
        ops::fix::add_steps(self.cluster, &fixes, &mut draft, self.control).await?;
        Ok(draft.finish())
    }

    async fn plan(self, title: &str, steps: Vec<Step>, mut advice: Vec<Advice>) -> Result<Plan> {
        if let Some((first, why)) = self.silent.first_key_value() {
            advice.push(Advice {
                subject: "unreachable".to_owned(),
                nodes: self.silent.keys().cloned().collect(),
                text: format!(
                    "Not in this plan: roll it out again once they answer. {first}: {why}"
                ),
            });
        }
        Ok(ops::plans::make(self.cluster, title, steps, advice).await?.intending(self.intends))
    }
}

/// `NAME=VALUE` as sysctl(8) takes it, or with a key of Kilter's for the name.
fn setting(typed: &str) -> Result<(String, Text)> {
    let parts = typed.split_once('=').map(|(name, value)| (name.trim(), value));
    let (name, value) = parts
        .filter(|(name, value)| !name.is_empty() && !value.trim().is_empty())
        .with_context(|| format!("write {typed:?} as NAME=VALUE, such as vm.swappiness=10"))?;
    let prefixes = ["sysctl/", "sysctl-boot/", sysctl::ROOT];
    let name = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let is_path = name.chars().find(|c| matches!(c, '.' | '/')) == Some('/');
    let name = if is_path { sysctl::swap_separators(name) } else { name.to_owned() };
    let value = Vec::from_iter(value.split_whitespace()).join(" ");
    let value = spelling::value(&format!("sysctl/{name}"), &value).into();
    Ok((name, value))
}

/// A plan that gives these nodes each `NAME=VALUE`, now and at every boot. Changes nothing.
pub async fn sysctls(
    cluster: &Arc<Cluster>,
    nodes: &[NodeName],
    typed: &[String],
    control: &Control,
) -> Result<Plan> {
    let mut settings = BTreeMap::new();
    for typed in typed {
        let (name, value) = setting(typed)?;
        for family in ["sysctl", "sysctl-boot"] {
            require_allowed(cluster, &format!("{family}/{name}"), &value)?;
        }
        ensure!(settings.insert(name.clone(), value).is_none(), "{name} is given twice");
    }
    ensure!(!settings.is_empty(), "name a setting, such as vm.swappiness=10");
    let mut rollout = Rollout::onto(cluster, nodes, control).await?;
    for (name, value) in &settings {
        let (key, at_boot) = (format!("sysctl/{name}"), format!("sysctl-boot/{name}"));
        rollout.require_unopposed(&key, value, value)?;
        rollout.require_unopposed(&at_boot, value, value)?;
        let (nodes, without) = rollout.with_and_without(&key);
        ensure!(!nodes.is_empty(), "none of these nodes has a sysctl {name}; check its name");
        if !without.is_empty() {
            rollout.draft.advise(&key, &without, "Their kernels have no such setting.".to_owned());
        }
        let (mut already, set) =
            (rollout.want(&key, value, &nodes), rollout.want(&at_boot, value, &nodes));
        already.retain(|node| set.binary_search(node).is_ok());
        rollout.intends.push(Intention { key, value: value.to_string(), already });
    }
    let title = match settings.first_key_value().filter(|_| settings.len() == 1) {
        Some((name, value)) => format!("Roll out {name} = {value}"),
        None => format!("Roll out {}", count(settings.len(), "sysctl")),
    };
    let (steps, advice) = rollout.steps(None).await?;
    rollout.plan(&title, steps, advice).await
}

/// The text to roll out.
pub fn read_local(local: &Path) -> Result<TextFile> {
    let file = TextFile::read_up_to(local, FILE_LIMIT_MB)?;
    ensure!(
        !file.text.contains('\r'),
        "{} has DOS line ends, which the nodes' programs misread; save it with Unix ones",
        file.path
    );
    ensure!(
        !file.text.is_empty(),
        "{} is empty; if it is meant to be, put a comment in it",
        file.path
    );
    Ok(file)
}

/// A plan that puts `local` at `path` on these nodes. Changes nothing. For slurm.conf,
/// `controllers` are the hosts that have the controllers' copies, if not those that it names.
pub async fn file(
    cluster: &Arc<Cluster>,
    nodes: &[NodeName],
    (local, path): (&TextFile, &str),
    controllers: &[NodeName],
    control: &Control,
) -> Result<Plan> {
    ensure!(
        path.starts_with('/') && !path.ends_with('/'),
        "give the file's whole path on the nodes, such as /etc/slurm/slurm.conf, not {path:?}"
    );
    let (key, hash) = (format!("file{path}"), sha256(local.text.as_bytes()));
    let value = Text::from(cluster.masker().value(&key, &hash));
    require_allowed(cluster, &key, &value)?;
    let sample = Step {
        id: String::new(),
        target: Target::Node(nodes.first().context("no node is chosen")?.clone()),
        subject: key.clone(),
        action: StepAction::ReplaceFile(ReplaceFile {
            path: path.into(),
            from: None,
            to: local.text.clone(),
        }),
        after: Vec::new(),
        needs_idle: true,
        survives_reboot: true,
        note: None,
    };
    let allowlist = cluster.allowlist()?;
    let permitted = sample.check().and_then(|()| allowlist.permits(&sample));
    permitted.map_err(|why| anyhow!("cannot roll out {}: {why}", local.path))?;
    ensure!(controllers.is_empty() || is_slurm_conf(path), "only slurm.conf needs a controller");

    let mut rollout = Rollout::onto(cluster, nodes, control).await?;
    rollout.require_unopposed(&key, &value, &local.path)?;
    // A node without a slurm.conf fetches Slurm's or has no use for one, and must not get one.
    let (mut nodes, without) = rollout.with_and_without(&key);
    if !is_slurm_conf(path) {
        nodes.extend_from_slice(&without);
        nodes.sort();
    }
    let already = rollout.want(&key, &value, &nodes);
    rollout.intends.push(Intention { key, value: hash, already });
    let (mut steps, mut advice) = rollout.steps(Some((path, local))).await?;
    if is_slurm_conf(path) {
        let new = slurm_conf::SlurmConf { path, text: &local.text, controllers, without: &without };
        new.make_whole(&mut rollout, &mut steps, &mut advice).await?;
    }
    rollout.plan(&format!("Roll out {path}"), steps, advice).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_read_as_people_type_it() {
        for (typed, name, value) in [
            ("vm.swappiness=10", "vm.swappiness", "10"),
            (" sysctl/vm.swappiness = 0x10 ", "vm.swappiness", "16"),
            ("/proc/sys/net/ipv4/tcp_rmem=4096\t8192  9000", "net.ipv4.tcp_rmem", "4096 8192 9000"),
            ("net/ipv4/conf/eth0.7/tag=1", "net.ipv4.conf.eth0/7.tag", "1"),
        ] {
            assert_eq!(setting(typed).unwrap(), (name.to_owned(), value.into()));
        }
        assert!(["vm.swappiness", "=1", "vm.swappiness= "].iter().all(|it| setting(it).is_err()));
    }
}
