//! The rules in force. Kilter itself changes only their Markov Logic models.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::{Cluster, Options};
use crate::model::{RuleFiles, lock};

/// The rules in force, which a saved model or changed files replace without a restart.
pub(super) struct Models {
    /// Laid over the built-in rules, in this order.
    folders: [PathBuf; 2],
    /// The first was named, so it is a fault if it has gone.
    is_named: bool,
    present: Mutex<Arc<RuleFiles>>,
}

impl Options {
    /// The folder that is named, or else the one in which Kilter saves models for want of that.
    pub(super) fn rules_folder(&self) -> PathBuf {
        self.settings.rules.clone().unwrap_or_else(|| self.state.join("rules"))
    }
}

impl Models {
    /// `demo` is the simulated cluster's state: trying the demo must not edit a site's rules.
    pub(super) fn read(options: &Options, rules: &RuleFiles, demo: Option<&Path>) -> Result<Self> {
        let site = options.rules_folder();
        let own = demo.map(|state| state.join("rules"));
        let present =
            own.iter().filter(|it| it.is_dir()).try_fold(rules.clone(), |all, it| all.under(it))?;
        let is_named = options.settings.rules.is_some();
        Ok(Self {
            folders: [site.clone(), own.unwrap_or(site)],
            is_named,
            present: Arc::new(present).into(),
        })
    }
}

impl Cluster {
    /// The rules as their files now have them. Blocks on the disk.
    pub fn saved_rules(&self) -> Result<RuleFiles> {
        let Models { folders: [site, own], is_named, .. } = &self.models;
        let folders = [(site, *is_named || site.is_dir()), (own, own != site && own.is_dir())];
        let mut folders = folders.into_iter().filter(|(_, is_read)| *is_read);
        Ok(folders.try_fold(RuleFiles::built_in(), |all, (it, _)| all.under(it))?)
    }

    /// Puts other rules in force, which the caller has checked.
    pub fn take_rules(&self, rules: RuleFiles) {
        *lock(&self.models.present) = Arc::new(rules);
        self.gathering.forget_rules();
    }

    /// The rules, with the models as they were last saved. Whatever judges takes them from here.
    pub fn models(&self) -> Arc<RuleFiles> {
        lock(&self.models.present).clone()
    }

    /// Where a changed model is saved. It may not exist yet.
    pub fn models_folder(&self) -> &Path {
        &self.models.folders[1]
    }

    /// Reads one model again, by its `DOMAIN/FILE`. Blocks on the disk.
    pub fn reload_model(&self, name: &str) -> Result<()> {
        let saved = self.saved_rules()?;
        if let Some((_, file)) = saved.models().find(|it| it.0 == name) {
            Arc::make_mut(&mut lock(&self.models.present)).insert(name, file.clone());
        }
        Ok(())
    }
}
