//! The user's `config.toml`. Every setting has a default, so the file need not exist.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use serde::Deserialize;

use super::inventory_host;
use super::notify::{NotifySettings, without_urls};
use super::temps::Pace;
use crate::model::TextFile;
use crate::slurm::SlurmSettings;
use crate::transport::Timeouts;

/// What `kilter init` writes.
pub const STARTER: &str = include_str!("starter.toml");

/// What holds for every command, unless its options say otherwise.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub inventory: Option<PathBuf>,
    pub ssh_config: Option<PathBuf>,
    pub rules: Option<PathBuf>,
    /// Intended values and accepted findings.
    pub intent: Option<PathBuf>,
    /// The organization file.
    pub org: Option<PathBuf>,
    /// The folder for history and journals, which a team may share.
    pub state: Option<PathBuf>,
    pub read_only: bool,
    /// Whether a plan needs the approval of a second login.
    pub require_approval: bool,
    pub theme: Option<String>,
    pub ascii: bool,
    pub mouse: bool,
    pub polling: Pace,
    pub timeouts: Timeouts,
    pub slurm: SlurmSettings,
    pub notify: NotifySettings,
    /// Console actions, by name, with the keys that replace theirs.
    pub keys: BTreeMap<String, String>,
}

fn xdg() -> Result<Xdg> {
    Xdg::new().context("cannot find the home directory; set HOME")
}

pub fn config_folder() -> Result<PathBuf> {
    Ok(xdg()?.config_dir().join("kilter"))
}

pub fn default_state_folder() -> Result<PathBuf> {
    Ok(xdg()?
        .state_dir()
        .context("cannot find a state directory; name one with --state")?
        .join("kilter"))
}

impl Settings {
    /// Paths in the file are relative to its folder.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("config.toml");
        let read = if path.exists() { TextFile::read(&path)?.toml() } else { Ok(Self::default()) };
        // A mistake is shown with its line, which may hold a receiver's token.
        let mut settings =
            read.map_err(|mistake| anyhow!("{}", without_urls(&mistake.to_string())))?;
        let of_slurm = settings.inventory.clone().filter(|it| inventory_host(it).is_some());
        let paths = [
            &mut settings.inventory,
            &mut settings.ssh_config,
            &mut settings.rules,
            &mut settings.intent,
            &mut settings.org,
            &mut settings.state,
        ];
        for path in paths.into_iter().flatten().filter(|path| Some(&**path) != of_slurm.as_ref()) {
            *path = folder.join(from_home(path)?);
        }
        Ok(settings)
    }
}

/// With a leading `~` spelled out.
pub fn from_home(path: &Path) -> Result<PathBuf> {
    Ok(match path.strip_prefix("~") {
        Ok(rest) => xdg()?.home_dir().join(rest),
        Err(_) => path.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_in_the_starter_file_exists() {
        let uncommented = regex::Regex::new(r"(?m)^# (\w+ = )").unwrap().replace_all(STARTER, "$1");
        let settings: Settings = TextFile::new("config.toml", uncommented).toml().unwrap();
        assert_eq!(settings.inventory, Some("hosts.toml".into()));
        assert_eq!(settings.polling.hot_celsius, Pace::default().hot_celsius);
    }
}
