//! Opening a cluster of live, simulated or recorded nodes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};

use super::facts::{Gathering, masker};
use super::history::{HistorySource, Replay};
use super::models::Models;
use super::{Cluster, Settings, inventory_host};
use crate::demo;
use crate::inventory::{ChosenHosts, Inventory};
use crate::model::text::sha256;
use crate::model::{Host, Node, NodeName, RuleFiles, lock};
use crate::plan::{Origin, OriginKind};
use crate::probe::facts::Masker;
use crate::slurm::{Controller, local_cluster};
use crate::store::cluster::Folder;
use crate::transport::{Connector, Link};

/// Where the nodes are.
#[derive(Clone, Debug, PartialEq)]
pub enum Nodes {
    Ssh,
    Local,
    Demo(usize),
    Recorded(PathBuf),
}

/// Which cluster to open, and which of its nodes to choose.
#[derive(Clone, Debug)]
pub struct Options {
    pub nodes: Nodes,
    /// Node sets to take and to leave out.
    pub take: Vec<String>,
    pub leave: Vec<String>,
    /// The user's settings, with the command line's over them.
    pub settings: Settings,
    /// The folder that holds every cluster's state.
    pub state: PathBuf,
    /// Only a given one fixes the draws that should otherwise differ from run to run.
    pub seed: Option<u64>,
}

const NO_HOSTS: &str = "no nodes were named. Name them in one of these ways:

    kilter -w 'cn[001-200]'      a node set, as for clush
    kilter -i hosts.toml         an inventory: TOML, a host list, genders or Ansible
    kilter --local               this machine

or try the simulated cluster first:

    kilter --demo";

/// Under the state folder, that of the simulated clusters or that of the real ones.
pub fn clusters_folder(state: &Path, demo: bool) -> PathBuf {
    state.join(if demo { "demo" } else { "clusters" })
}

impl Options {
    /// Whether -w or -x was given.
    pub fn is_narrowed(&self) -> bool {
        !(self.take.is_empty() && self.leave.is_empty())
    }

    /// Whether anything says which nodes are meant.
    pub fn names_nodes(&self) -> bool {
        !self.take.is_empty()
            || self.settings.inventory.is_some()
            || !matches!(self.nodes, Nodes::Ssh)
    }

    pub fn rules(&self) -> Result<RuleFiles> {
        let folder = self.rules_folder();
        Ok(match self.settings.rules.is_some() || folder.is_dir() {
            true => RuleFiles::with_site(&folder)?,
            false => RuleFiles::built_in(),
        })
    }

    /// Two ssh configurations may give one name to different machines, so each has its own state.
    fn live_cluster(&self, inventory: &Inventory) -> Result<String> {
        Ok(match (&inventory.cluster, &self.settings.ssh_config) {
            (Some(name), _) => name.clone(),
            (None, None) => "default".to_owned(),
            (None, Some(path)) => {
                let path = path
                    .canonicalize()
                    .with_context(|| format!("cannot read {}", path.display()))?;
                format!("ssh-{}", &sha256(path.as_os_str().as_encoded_bytes())[..8])
            }
        })
    }
}

/// What differs between live, simulated and recorded nodes.
struct Parts {
    origin: Origin,
    inventory: Inventory,
    choice: ChosenHosts,
    links: Vec<Arc<dyn Link>>,
    state: PathBuf,
    history: HistorySource,
    demo: Option<Arc<demo::DemoRoom>>,
    masker: Masker,
    controller: Controller,
}

impl Parts {
    fn over_ssh(options: &Options) -> Result<Self> {
        let settings = &options.settings;
        let connector = Connector::new(settings.ssh_config.clone(), settings.timeouts);
        connector.keep_notes_in(options.state.join("system-ssh"));
        let with_controller = |inventory: Inventory| {
            (Controller::live(inventory.slurm.as_ref(), &connector, &settings.slurm), inventory)
        };
        let (controller, mut inventory) = match &settings.inventory {
            Some(path) => match inventory_host(path) {
                Some(host) => Controller::as_inventory(host, &connector, &settings.slurm)?,
                None => with_controller(Inventory::read(path, settings.timeouts)?),
            },
            None if options.take.is_empty() => bail!(NO_HOSTS),
            None => with_controller(Inventory::default()),
        };
        inventory.timeouts = settings.timeouts;
        let name = options.live_cluster(&inventory)?;
        let link = |host: &Host, _: &Path| Ok(connector.ssh(host));
        Self::linked(options, None, name, inventory, |_| controller, link)
    }

    fn local(options: &Options) -> Result<Self> {
        let name: NodeName = rustix::system::uname().nodename().to_string_lossy().parse()?;
        let connector = Connector::new(None, options.settings.timeouts);
        let inventory = Inventory::of(vec![name.clone().into()]);
        let controller = |_: &Path| Controller::live(None, &connector, &options.settings.slurm);
        Self::linked(options, None, "local".to_owned(), inventory, controller, |host, _| {
            ensure!(host.name == name, "--local looks at {name} only, not at {}", host.name);
            Ok(connector.local())
        })
    }

    fn demo(options: &Options, size: usize) -> Result<Self> {
        let room = Arc::new(demo::DemoRoom::new(size)?);
        Self::linked(
            options,
            Some(room.clone()),
            format!("demo-{size}"),
            Inventory::of(room.hosts()),
            |state| Controller::new(room.slurm(state)),
            |host, state| Ok(room.link(&host.name, state)?),
        )
    }

    fn linked(
        options: &Options,
        demo: Option<Arc<demo::DemoRoom>>,
        cluster: String,
        inventory: Inventory,
        controller: impl FnOnce(&Path) -> Controller,
        link: impl Fn(&Host, &Path) -> Result<Arc<dyn Link>>,
    ) -> Result<Self> {
        let kind = if demo.is_some() { OriginKind::Demo } else { OriginKind::Live };
        let clusters = clusters_folder(&options.state, demo.is_some());
        let controller = controller(&clusters.join(&cluster));
        let inventory =
            controller.lend_groups(inventory, options.take.iter().chain(&options.leave))?;
        let mut choice = inventory.choose(&options.take, &options.leave)?;
        let folder = match (&options.nodes, &inventory.cluster) {
            (Nodes::Ssh, None) => Folder::find(
                &clusters,
                &cluster,
                local_cluster(),
                (&inventory.hosts, &choice.hosts),
            ),
            _ => Folder::at(clusters.join(&cluster)),
        };
        let state = folder.path.clone();
        if kind == OriginKind::Live {
            choice.sample_peers();
        }
        let links = choice.hosts.iter().chain(&choice.peers).map(|host| link(host, &state));
        let links = links.collect::<Result<_>>()?;
        let masker = masker(&options.state);
        let history = HistorySource::on_disk(folder, masker.clone(), demo.clone());
        let origin = Origin { kind, cluster };
        Ok(Self { origin, inventory, choice, links, state, history, demo, masker, controller })
    }

    fn recorded(options: &Options, path: &Path) -> Result<Self> {
        let masker = masker(&options.state);
        let replay = Replay::read(path, masker.clone())?;
        let inventory = Inventory::of(replay.hosts());
        let cluster = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            origin: Origin { kind: OriginKind::Replay, cluster },
            choice: inventory.choose(&options.take, &options.leave)?,
            inventory,
            links: Vec::new(),
            state: options.state.join("replay"),
            demo: None,
            history: HistorySource::replaying(replay),
            masker,
            controller: Controller::recorded(),
        })
    }
}

impl Cluster {
    /// Contacts no node.
    pub fn open(options: &Options) -> Result<Arc<Self>> {
        let mut cluster = Self::read(options)?;
        Ok(Arc::new_cyclic(|shared| {
            cluster.attachment.cluster = shared.clone();
            cluster
        }))
    }

    fn read(options: &Options) -> Result<Self> {
        let rules = options.rules()?;
        let parts = match &options.nodes {
            Nodes::Ssh => Parts::over_ssh(options)?,
            Nodes::Local => Parts::local(options)?,
            Nodes::Demo(size) => Parts::demo(options, *size)?,
            Nodes::Recorded(path) => Parts::recorded(options, path)?,
        };
        let ChosenHosts { mut hosts, mut peers, slip } = parts.choice;
        hosts.iter_mut().chain(&mut peers).for_each(|host| parts.masker.labels(&mut host.labels));
        ensure!(!hosts.is_empty(), "the selection holds no nodes; check -w and -x");
        let nodes = hosts.iter().chain(&peers).map(|host| Arc::new(Node::new(host))).collect();
        let demo_state = parts.demo.is_some().then_some(&*parts.state);
        let cluster = Self {
            models: Models::read(options, &rules, demo_state)?,
            nodes: Mutex::new(nodes),
            origin: parts.origin,
            inventory: parts.inventory,
            hosts,
            peers,
            slip,
            links: parts.links,
            state: parts.state,
            history: parts.history,
            demo: parts.demo,
            slurm: parts.controller,
            settings: options.settings.clone(),
            seed: options.seed.unwrap_or(0),
            draw_seed: options.seed.unwrap_or_else(|| rand::random::<u32>().into()),
            is_narrowed: options.is_narrowed(),
            problems: Mutex::default(),
            polling: Default::default(),
            attachment: Default::default(),
            gathering: Gathering::new(parts.masker),
        };
        cluster.seek(None);
        Ok(cluster)
    }

    /// A watcher's cluster as its files now have it. Nodes that are reached as before keep what is
    /// known of them and, if `keeps_logins`, their connections.
    pub fn reopen(&self, options: &Options, keeps_logins: bool) -> Result<Arc<Self>> {
        let mut options = options.clone();
        // It may have been Slurm's for want of any other.
        options.settings.inventory = options.settings.inventory.or(self.settings.inventory.clone());
        let mut new = Self::read(&options)?;
        ensure!(
            new.state == self.state,
            "the files now name another cluster than {}; start the watcher again",
            self.origin
        );
        let (known, mut nodes) = (lock(&self.nodes).clone(), lock(&new.nodes).clone());
        for (at, host) in new.hosts.iter().chain(&new.peers).enumerate() {
            let was = self.position_with_peers(&host.name).filter(|&was| {
                let old =
                    self.hosts.get(was).unwrap_or_else(|| &self.peers[was - self.hosts.len()]);
                old.login == host.login
            });
            let Some(was) = was else { continue };
            let mut node = Node::clone(&known[was]);
            node.labels = nodes[at].labels.clone();
            nodes[at] = Arc::new(node);
            if keeps_logins {
                new.links[at] = self.links[was].clone();
            }
        }
        new.nodes = Mutex::new(nodes);
        new.attachment.forbid();
        Ok(Arc::new(new))
    }
}
