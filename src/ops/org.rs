//! Where the organization file is, saving edits to it, and holding it against Slurm.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};

use super::rewrite::rewrite;
use crate::cluster::settings::Settings;
use crate::cluster::{Cluster, compute};
use crate::demo;
use crate::model::{Control, RuleFiles, TextFile};
use crate::ops;
use crate::org::{
    AccountTree, Billing, Export, Imported, Ledger, OrgChange, Organization, Pruning, UnitId,
};
use crate::plan::{Advice, Plan};
use crate::slurm::plan::Draft;
use crate::slurm::state::Queue;
use crate::slurm::{SlurmError, read_dump};

const UNIVERSITY: &str = include_str!("../../hosts/university.toml");

/// An organization's file, which is read anew for each use.
#[derive(Clone)]
pub struct OrgFile {
    pub path: PathBuf,
    /// What the demo has until it is first edited.
    built_in: Option<TextFile>,
}

impl OrgFile {
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), built_in: None }
    }

    /// The university, with limits that grow with the room.
    fn of_demo(state: &Path, nodes: usize) -> Result<Self> {
        let scale = nodes.div_ceil(demo::DEFAULT_SIZE);
        let text = Regex::new(r"([cg]pus = )(\d+)")?.replace_all(UNIVERSITY, |found: &Captures| {
            format!("{}{}", &found[1], found[2].parse().unwrap_or(0) * scale)
        });
        let built_in = Some(TextFile::new("university.toml", text));
        Ok(Self { path: state.join("university.toml"), built_in })
    }

    pub fn text(&self) -> Result<TextFile> {
        Ok(match self.built_in.as_ref().filter(|_| !self.path.exists()) {
            Some(built_in) => built_in.clone(),
            None => TextFile::read(&self.path)?,
        })
    }

    /// Whether it is on the disk, where an editor can open it.
    pub fn is_saved(&self, org: &Organization) -> bool {
        Path::new(&org.file.path) == self.path
    }

    /// `known` is handed back if the file still says the same.
    pub async fn read(
        &self,
        known: Option<Arc<Organization>>,
        rules: &RuleFiles,
        control: &Control,
    ) -> Result<Arc<Organization>> {
        let (file, rules, control) = (self.clone(), rules.clone(), control.clone());
        compute(move || {
            let text = file.text()?;
            match known.filter(|it| it.file.path == text.path && it.file.text == text.text) {
                Some(known) => Ok(known),
                None => Ok(Arc::new(Organization::read(&text, &rules, &control)?)),
            }
        })
        .await?
    }

    pub fn save(&self, change: &OrgChange, settings: &Settings) -> Result<()> {
        ensure!(!settings.read_only, "Kilter is read-only here, so the file was not changed");
        rewrite(&self.path, || {
            ensure!(
                self.text()?.text == change.before.file.text,
                "{} has changed since it was read, so nothing was saved; make the edit again",
                self.path.display()
            );
            Ok((change.after.file.text.clone(), ()))
        })
    }
}

/// As [`import`], from a dump of Slurm's accounts or from a spreadsheet.
pub fn import_file(file: &TextFile, rules: &RuleFiles) -> Result<Imported> {
    if let Some(accounts) = read_dump(file) {
        return Ok(crate::org::from_slurm(&accounts?));
    }
    let (text, warning) = crate::org::from_sheet(file, rules)?;
    Ok(Imported { text, warnings: warning.into_iter().collect() })
}

/// A plan for Slurm's accounts, and whether it had to leave out a limit.
pub struct OrgPlan {
    pub plan: Plan,
    pub is_incomplete: bool,
}

/// An organization beside what Slurm has now.
pub struct OrgInSlurm {
    pub ledger: Ledger,
    /// `None` where Slurm's accounts cannot be read.
    pub differences: Option<BTreeMap<UnitId, Vec<String>>>,
}

/// The units whose accounts are not as an organization's file has them, and how.
pub struct AccountDrift {
    pub file: String,
    pub units: BTreeMap<String, Vec<String>>,
}

/// The file that is named, or else the demo's or the configured one, if there is one.
pub fn file(cluster: &Cluster, named: Option<&Path>) -> Result<Option<OrgFile>> {
    Ok(match named {
        None if cluster.demo.is_some() => {
            Some(OrgFile::of_demo(&cluster.state, cluster.inventory.hosts.len())?)
        }
        _ => named.or(cluster.settings.org.as_deref()).map(OrgFile::at),
    })
}

/// The organization's limits with the running jobs charged. Without one, it admits every job.
pub async fn ledger(
    cluster: &Cluster,
    named: Option<&Path>,
    queue: &Queue,
    control: &Control,
) -> Result<Ledger> {
    let Some(file) = file(cluster, named)? else { return Ok(Ledger::default()) };
    let org = file.read(None, &cluster.models(), control).await?;
    let running: Vec<_> = queue.running().cloned().collect();
    let layout = Arc::new(compute(move || AccountTree::new(org.clone(), org.export)).await??);
    let billing = billing(cluster, &layout).await?;
    compute(move || Ledger::new(layout, billing, &running)).await
}

/// Slurm is asked only for an organization whose limits need it.
async fn billing(cluster: &Cluster, layout: &AccountTree) -> Result<Billing> {
    if !Ledger::needs_billing(layout) {
        return Ok(Billing::default());
    }
    cluster.slurm.driver.billing().await.context("cannot read what Slurm bills for")
}

/// How Slurm's accounts differ from the configured file. `None` without such a file or a Slurm.
pub async fn account_drift(cluster: &Cluster, control: &Control) -> Result<Option<AccountDrift>> {
    // The demo's accounts are not the site's.
    let Some(path) = cluster.settings.org.as_deref().filter(|_| cluster.demo.is_none()) else {
        return Ok(None);
    };
    let accounts = match cluster.slurm.accounts().await {
        Err(SlurmError::Missing(_)) => return Ok(None),
        accounts => accounts.context("cannot read Slurm's accounts")?,
    };
    let org = OrgFile::at(path).read(None, &cluster.models(), control).await?;
    compute(move || {
        let layout = AccountTree::new(org.clone(), org.export)?;
        let differences = layout.compare(&accounts, &Pruning::default())?.differences.into_iter();
        let units = differences.map(|(unit, how)| (org.name(unit).to_owned(), how)).collect();
        Ok(Some(AccountDrift { file: org.file.path.clone(), units }))
    })
    .await?
}

/// `None` without Slurm.
pub async fn standing(cluster: &Cluster, org: Arc<Organization>) -> Result<Option<OrgInSlurm>> {
    let queue = match cluster.slurm.queue().await {
        Err(SlurmError::Missing(_)) => return Ok(None),
        queue => queue?,
    };
    let accounts = cluster.slurm.accounts().await.ok();
    let layout = Arc::new(compute(move || AccountTree::new(org.clone(), org.export)).await??);
    let billing = billing(cluster, &layout).await?;
    compute(move || {
        let comparison = accounts.map(|it| layout.compare(&it, &Pruning::default()));
        let differences = comparison.transpose()?.map(|it| it.differences);
        Ok(Some(OrgInSlurm { ledger: Ledger::new(layout, billing, queue.running()), differences }))
    })
    .await?
}

/// An organization file for Slurm's accounts as they are.
pub async fn import(cluster: &Cluster) -> Result<Imported> {
    cluster.slurm.expire().await;
    let accounts = cluster.slurm.accounts().await.context("cannot read Slurm's accounts")?;
    compute(move || crate::org::from_slurm(&accounts)).await
}

/// What would give Slurm the organization's accounts, users and limits.
pub async fn plan(
    cluster: &Cluster,
    org: Arc<Organization>,
    export: Export,
    pruning: Pruning,
) -> Result<OrgPlan> {
    cluster.slurm.expire().await;
    let accounts = match cluster.slurm.accounts().await {
        // Only where there is no Slurm at all are its accounts known to be none.
        Err(SlurmError::Missing(_)) if cluster.slurm.driver.address().await.is_err() => {
            Arc::default()
        }
        accounts => accounts.context("cannot read Slurm's accounts")?,
    };
    let name = Path::new(&org.file.path).file_name().unwrap_or_default();
    let title = format!("accounts from {}", name.display());
    let (steps, advice, is_incomplete) = compute(move || {
        let mut comparison = AccountTree::new(org, export)?.compare(&accounts, &pruning)?;
        let no_queue = Queue::default();
        let mut draft = Draft::new(&no_queue);
        for (holder, at) in draft.associate(&accounts, comparison.wanted)? {
            let (own, note) = (comparison.notes.remove(&holder), &mut draft.steps[at].note);
            *note = own.into_iter().chain(note.take()).reduce(|own, more| format!("{own} {more}"));
        }
        anyhow::Ok((draft.steps, comparison.advice, comparison.is_incomplete))
    })
    .await??;
    let advice = advice.into_iter().map(|(subject, text)| Advice { subject, nodes: vec![], text });
    Ok(OrgPlan {
        plan: ops::plans::make(cluster, &title, steps, advice.collect()).await?,
        is_incomplete,
    })
}
