//! Applying, resuming and undoing plans.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustc_hash::FxHashSet;
use tokio::sync::watch;

use super::Engine;
use crate::apply::{self, Cluster, Preview, Progress, Run, journal};
use crate::model::{Control, NodeName, nodeset};
use crate::plan::changes::Direction;
use crate::plan::{OriginKind, Plan, Step, ansible, targets_of};

impl Engine {
    pub fn is_chosen(&self, node: &NodeName) -> bool {
        self.position(node).is_some()
    }

    /// What applying a plan would do to the chosen nodes.
    pub fn preview(&self, plan: Plan) -> Result<Preview> {
        plan.check()?;
        Ok(Preview::apply(plan, &|node| self.is_chosen(node)))
    }

    /// What finishing a run, or its undo, would do to the chosen nodes.
    pub fn preview_resume(&self, run: Run) -> Preview {
        Preview::resume(run, &|node| self.is_chosen(node))
    }

    /// What undoing a run would do to the chosen nodes.
    pub fn preview_undo(&self, run: Run) -> Preview {
        Preview::undo(run, &|node| self.is_chosen(node))
    }

    /// Refuses steps that the allowlist does not name, whoever put them in the plan.
    fn require_allowed(&self, preview: &Preview) -> Result<()> {
        let allowlist = self.fixes()?;
        let mut judged = FxHashSet::default();
        for step in preview.steps().filter(|step| judged.insert((&step.action, step.needs_idle))) {
            if let Err(why) = allowlist.permits(step) {
                let Step { id, target, .. } = step;
                bail!("the plan is refused at step {id}, on {target}: {why}");
            }
        }
        Ok(())
    }

    /// A preview's changes for Ansible to make.
    pub fn playbook(&self, preview: &Preview) -> Result<String> {
        self.require_allowed(preview)?;
        ensure!(
            preview.steps().all(|step| step.action.slurm().is_none()),
            "a playbook cannot hold steps for Slurm; apply the plan, or skip those steps"
        );
        ensure!(
            !preview.steps().any(Step::only_measures),
            "a playbook cannot keep measurements; apply the plan with Kilter"
        );
        Ok(ansible::playbook(preview.plan(), preview.changes(), preview.wave_size()))
    }

    /// Says why a preview may not be carried out here, before anyone is asked to confirm it.
    pub async fn admit(&self, preview: &Preview) -> Result<()> {
        let (plan, here) = (preview.plan(), &self.origin);
        let origin = &plan.origin;
        match origin.kind {
            OriginKind::Replay => bail!(
                "the plan was made from {origin}, so it can only be previewed or exported; \
                 make it again on the live nodes"
            ),
            _ if origin == here => {}
            OriginKind::Demo => bail!(
                "the plan is for {origin}, not for {here}; add --{}",
                origin.cluster.replace('-', "=")
            ),
            OriginKind::Live => bail!(
                "the plan is for {origin}, not for {here}; give the -i and -F that it was made with"
            ),
        }
        // What a run wrote can be taken back even after the allowlist has been narrowed.
        if preview.direction() == Direction::Apply {
            self.require_allowed(preview)?;
        }
        self.admit_controller(preview).await?;
        let mut moved = BTreeMap::new();
        for (node, address) in self.addresses(targets_of(preview.steps())).await? {
            let address = address.with_context(|| format!("cannot tell where {node} leads"))?;
            if plan.addresses.get(&node) != Some(&address) {
                moved.insert(node, address);
            }
        }
        let Some((node, now)) = moved.first_key_value() else { return Ok(()) };
        bail!(
            "the address of {} has changed since the plan was made: {node} was {}, and is now {now}; \
             make the plan again, or leave them out with -x",
            nodeset::fold(moved.keys()),
            plan.addresses.get(node).map_or("unknown", String::as_str),
        )
    }

    /// Carries out a preview that the admin has confirmed. Cancelling `control` stops it after the
    /// steps under way. A node that fails is in the result, and is no error.
    pub async fn apply(
        &self,
        preview: &Preview,
        control: &Control,
        progress: &watch::Sender<Progress>,
    ) -> Result<Progress> {
        let permit = self.permit()?;
        self.admit(preview).await?;
        if !preview.allows_large_drain()
            && let Some(why) = self.large_drains(preview).await?.first()
        {
            bail!("nothing was changed: {why}, which needs a second confirmation");
        }
        let links = targets_of(preview.steps()).into_iter().map(|node| {
            let link = self.link(&node)?.clone();
            Ok((node, link))
        });
        let links = links.collect::<Result<_>>()?;
        let slurm = &*self.controller.slurm;
        let resting = self.resting(preview)?;
        let cluster = Cluster { permit, links, slurm, state: &self.state, user: who(), resting };
        let result = apply::carry_out(preview, &cluster, control, progress).await;
        if preview.steps().any(|step| step.action.slurm().is_some()) {
            self.expire_slurm().await;
        }
        let result = result?;
        self.keep_measurements(preview)?;
        Ok(result)
    }
}

/// The person at this console, as journals and locks name them.
fn who() -> String {
    let named = ["SUDO_USER", "LOGNAME", "USER"].into_iter().find_map(|v| std::env::var(v).ok());
    let user = named.unwrap_or_else(|| format!("uid{}", rustix::process::getuid().as_raw()));
    format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}

/// The journals under the folder that holds every cluster's state, the latest first: those of the
/// simulated clusters, or those of the real ones.
pub fn journals(state: &Path, demo: bool) -> Result<Vec<PathBuf>> {
    let folder = super::open::clusters_folder(state, demo);
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let clusters = folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let clusters: Vec<_> = clusters.with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(journal::list(clusters)?)
}

/// The journal of the run that `name` begins the name of. `last` is the one last worked on.
pub fn find_journal(state: &Path, demo: bool, name: &str) -> Result<PathBuf> {
    let name = name.trim().to_lowercase();
    let named = |demo| -> Result<Vec<_>> {
        let begins = |path: &PathBuf| {
            path.file_stem().is_some_and(|run| run.to_string_lossy().starts_with(&name))
        };
        Ok(journals(state, demo)?.into_iter().filter(begins).collect())
    };
    let mut found = match &*name {
        "" => Vec::new(),
        "last" => journals(state, demo)?.into_iter().take(1).collect(),
        // Finding the run of another kind of cluster lets the refusal say which it is.
        _ => [named(demo)?, named(!demo)?]
            .into_iter()
            .find(|all| !all.is_empty())
            .unwrap_or_default(),
    };
    ensure!(found.len() < 2, "{} runs begin with {name}; type more of the name", found.len());
    found.pop().ok_or_else(|| {
        anyhow!("there is no run {name:?} in {}; `kilter log` lists them", state.display())
    })
}
