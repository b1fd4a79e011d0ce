//! The options that every command takes.

use std::path::PathBuf;

use anyhow::Result;

use crate::cluster::settings::{self, Settings};
use crate::cluster::{Nodes, Options};
use crate::demo;
use crate::model::file::{note_input, note_state_folder};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Nodes to take: cn[001-200], @gpu
    #[arg(short = 'w', value_name = "NODESET", global = true)]
    pub take: Vec<String>,
    /// Nodes to leave out
    #[arg(short = 'x', value_name = "NODESET", global = true)]
    pub leave: Vec<String>,
    /// Inventory: TOML, a host list, genders, Ansible, slurm or slurm:HOST
    #[arg(short = 'i', long, value_name = "FILE", global = true)]
    inventory: Option<PathBuf>,
    /// ssh configuration, as in ssh -F
    #[arg(short = 'F', value_name = "FILE", global = true)]
    ssh_config: Option<PathBuf>,
    /// Look at this machine, without SSH
    #[arg(long, global = true, conflicts_with_all = ["demo", "from"])]
    local: bool,
    /// Use the simulated cluster, of N nodes
    #[arg(long, value_name = "N", global = true, require_equals = true, conflicts_with = "from")]
    demo: Option<Option<usize>>,
    /// Replay a recording in place of live nodes
    #[arg(long, value_name = "FILE", global = true)]
    from: Option<PathBuf>,
    /// Rule files that replace or add to the built-in ones
    #[arg(long, value_name = "DIR", global = true)]
    rules: Option<PathBuf>,
    /// Intended values and accepted findings
    #[arg(long, value_name = "FILE", global = true)]
    intent: Option<PathBuf>,
    /// History and journals [default: ~/.local/state/kilter]
    #[arg(long, value_name = "DIR", global = true)]
    state: Option<PathBuf>,
    /// Append a line for each login, judgement and step to this file
    #[arg(long, value_name = "FILE", global = true)]
    pub log: Option<PathBuf>,
    /// How much --log says: warn, info, or debug for every round
    #[arg(
        long,
        value_name = "LEVEL",
        global = true,
        default_value = "info",
        hide_possible_values = true
    )]
    pub log_level: super::log_file::Detail,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
    /// Fix random choices
    #[arg(long, value_name = "N", global = true)]
    seed: Option<u64>,
    /// Refuse every write to nodes and to Slurm
    #[arg(long, global = true)]
    pub read_only: bool,
    /// Confirm without a prompt
    #[arg(long, global = true)]
    pub yes: bool,
    /// The console's colours: dark, light, high-contrast, monochrome or your own
    #[arg(long, value_name = "NAME")]
    theme: Option<String>,
    /// Draw the console in ASCII only
    #[arg(long)]
    ascii: bool,
}

impl Global {
    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    /// These options over the user's settings.
    pub fn resolve(&self) -> Result<Options> {
        let configured = Settings::read(&settings::config_folder()?)?;
        let nodes = match (self.demo, &self.from) {
            (Some(size), _) => Nodes::Demo(size.unwrap_or(demo::DEFAULT_SIZE)),
            (_, Some(path)) => Nodes::Recorded(path.clone()),
            _ if self.local => Nodes::Local,
            _ => Nodes::Ssh,
        };
        // What a site intends says nothing of the demo, and trying the demo must not edit it.
        let configured_intent = configured.intent.filter(|_| self.demo.is_none());
        let settings = Settings {
            inventory: self.inventory.clone().or(configured.inventory),
            ssh_config: self.ssh_config.clone().or(configured.ssh_config),
            rules: self.rules.clone().or(configured.rules),
            intent: self.intent.clone().or(configured_intent),
            read_only: self.read_only || configured.read_only,
            theme: self.theme.clone().or(configured.theme),
            ascii: self.ascii || configured.ascii,
            ..configured
        };
        // Only ssh reads the one, and only some commands the other.
        settings.ssh_config.iter().chain(&settings.intent).for_each(|path| note_input(path));
        let state = self.state.as_ref().or(settings.state.as_ref()).cloned();
        let state = state.map_or_else(settings::default_state_folder, Ok)?;
        note_state_folder(&state);
        Ok(Options {
            nodes,
            take: self.take.clone(),
            leave: self.leave.clone(),
            settings,
            state,
            seed: self.seed,
        })
    }
}
