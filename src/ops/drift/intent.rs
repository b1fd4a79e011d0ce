//! Where the intent file is, and writing to it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::apply::index::{self, Holding};
use crate::cluster::settings::{Settings, config_folder};
use crate::cluster::{Cluster, Options, facts};
use crate::drift::FEW_PEERS;
use crate::drift::fix::watched::Watched;
use crate::drift::intent::{Declaration, Intent, Verb};
use crate::model::finding::Finding;
use crate::model::text::sha256;
use crate::model::{NodeName, Text, TextFile};
use crate::ops;
use crate::ops::rewrite::rewrite;
use crate::probe::facts::{Masker, Probes, secrets};

const NAME: &str = "intent.toml";

/// The file of intended values and accepted findings, which need not exist yet.
pub struct IntentFile {
    path: PathBuf,
    /// A file that was named must exist to be read: a slip in its name would drop every intention.
    named: bool,
    masker: Masker,
}

impl IntentFile {
    /// The one for real nodes, live or recorded.
    pub fn of_site(options: &Options) -> Result<Self> {
        Self::named_in(&options.settings, facts::masker(&options.state))
    }

    fn named_in(settings: &Settings, masker: Masker) -> Result<Self> {
        Ok(match &settings.intent {
            Some(path) => Self { path: path.clone(), named: true, masker },
            None => Self { path: config_folder()?.join(NAME), named: false, masker },
        })
    }

    fn text(&self, must_exist: bool) -> Result<TextFile> {
        Ok(match must_exist || self.path.exists() {
            true => TextFile::read(&self.path)?,
            false => TextFile::new(self.path.display().to_string(), ""),
        })
    }

    pub(in crate::ops) fn read(&self, now: Timestamp) -> Result<Intent> {
        Ok(Intent::read(&self.text(self.named)?, now)?.masked(&self.masker))
    }

    /// With what the cluster's rollouts have made the norm.
    pub(super) fn read_for(&self, cluster: &Cluster) -> Result<Intent> {
        // Judging warns of journals that cannot be read.
        let rolled_out = index::in_effect(&cluster.state, Holding::Intentions, &[]);
        let written = Intent::read(&self.text(self.named)?, cluster.now())?;
        Ok(written.with_rollouts(&rolled_out.unwrap_or_default()).masked(&self.masker))
    }

    /// Writes an entry, and returns its place.
    pub fn declare(&self, declaration: &Declaration) -> Result<String> {
        let declaration = declaration.masked(&self.masker);
        rewrite(&self.path, || Ok(declaration.written_into(&self.text(false)?)?))
    }
}

/// A value as it is declared. A watched file's is its hash, for which a file here may be named.
pub fn declared_value(options: &Options, key: &str, typed: &str) -> Result<Text> {
    if crate::model::text::is_sha256(typed) || secrets::is_masked(typed) {
        return Ok(typed.into());
    }
    if Watched::of(&Probes::load(&options.rules()?)?, key.trim()).is_none() {
        return Ok(typed.into());
    }
    ensure!(
        Path::new(typed).is_file(),
        "{key} is compared by its hash, and {typed} is neither a file here nor a SHA-256; \
         nothing was written"
    );
    Ok(sha256(ops::rollout::read_local(Path::new(typed))?.text.as_bytes()).into())
}

pub fn intent_file(cluster: &Cluster) -> Result<IntentFile> {
    let masker = cluster.masker();
    match cluster.demo.is_some() && cluster.settings.intent.is_none() {
        true => Ok(IntentFile { path: cluster.state.join(NAME), named: false, masker }),
        false => IntentFile::named_in(&cluster.settings, masker),
    }
}

/// Accepts a finding as it stands, and returns the entry's place. No node is changed.
pub fn accept(
    cluster: &Cluster,
    finding: &Finding,
    reason: &str,
    until: Option<Timestamp>,
) -> Result<String> {
    let (file, all) = (intent_file(cluster)?, Declaration::accepting(finding, reason, until));
    if !finding.is_split() || !ops::drift::judge(cluster)?.is_amount(&finding.key) {
        return file.declare(&all);
    }
    // Each node keeps its own size, or one that fell to the other side's would go unnoticed.
    finding.sides.iter().try_fold(String::new(), |_, side| {
        let (values, nodes) = (vec![side.value.clone()], side.nodes.clone());
        file.declare(&Declaration { values, nodes, ..all.clone() })
    })
}

/// Accepts that these nodes have too few peers, and returns the entry's place.
pub fn accept_few_peers(
    cluster: &Cluster,
    nodes: &[NodeName],
    reason: &str,
    until: Option<Timestamp>,
) -> Result<String> {
    intent_file(cluster)?.declare(&Declaration {
        verb: Verb::Accept,
        key: FEW_PEERS.to_owned(),
        values: Vec::new(),
        nodes: nodes.to_vec(),
        conditions: Default::default(),
        reason: reason.to_owned(),
        until,
    })
}

/// Intends a value for a finding's nodes and their peers, and returns the entry's place. A boot
/// value is intended for the running kernel too, or a rollout would be finished only by half.
pub fn intend(
    cluster: &Cluster,
    finding: &Finding,
    value: Option<&Text>,
    reason: &str,
    until: Option<Timestamp>,
) -> Result<String> {
    let (file, declared) =
        (intent_file(cluster)?, Declaration::intending(finding, value, reason, until));
    if let Some(name) = finding.key.strip_prefix("sysctl-boot/").filter(|_| value.is_some()) {
        file.declare(&Declaration { key: format!("sysctl/{name}"), ..declared.clone() })?;
    }
    file.declare(&declared)
}
