//! The simulated cluster. Its nodes answer requests from file trees in memory, so the demo runs
//! the same parsers, rules and plans as a real cluster does.

mod faults;
mod files;
mod hardware;
mod health;
mod heat;
mod layout;
mod load;
mod node;
mod past;
mod programs;
mod queue;
mod shell;
mod software;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::model::{Host, NodeName};
use crate::transport::Link;
use files::Image;
use layout::DemoMachine;

pub const DEFAULT_SIZE: usize = 240;
const LARGEST: usize = 20_000;

/// What was asked of the demo that it does not have.
#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error("the demo has from 1 to {LARGEST} nodes, not {0}")]
    Size(usize),
    #[error("the demo has no node {0}; `kilter hosts --demo` lists those it has")]
    NoSuchNode(NodeName),
}

/// All the simulated machines, from which links and a Slurm are made.
pub struct DemoRoom {
    machines: BTreeMap<NodeName, Arc<DemoMachine>>,
    images: BTreeMap<&'static str, Arc<Image>>,
}

impl DemoRoom {
    pub fn new(size: usize) -> Result<Self, DemoError> {
        if !(1..=LARGEST).contains(&size) {
            return Err(DemoError::Size(size));
        }
        let machines = layout::machines(size)
            .into_iter()
            .map(|machine| (machine.name.clone(), Arc::new(machine)));
        let images = hardware::MODELS.map(|model| (model.product, Arc::new(Image::of(model))));
        Ok(Self { machines: machines.collect(), images: images.into() })
    }

    pub fn hosts(&self) -> Vec<Host> {
        self.machines.values().map(|machine| machine.host()).collect()
    }

    /// What is written to the node is kept in `state`, so that it outlasts the command.
    pub fn link(&self, name: &NodeName, state: &Path) -> Result<Arc<dyn Link>, DemoError> {
        let machine = self.machines.get(name).ok_or_else(|| DemoError::NoSuchNode(name.clone()))?;
        let image = self.images[machine.model.product].clone();
        Ok(Arc::new(node::DemoNode::new(
            machine.clone(),
            image,
            state.join(format!("nodes/{name}.json")),
        )))
    }
}
