//! The simulated cluster.

use std::path::Path;
use std::sync::Arc;

use crate::model::{Host, NodeName};
use crate::transport::Link;

pub const DEFAULT_SIZE: usize = 240;

pub struct Room {}

impl Room {
    pub fn new(size: usize) -> std::io::Result<Self> {
        todo!()
    }

    pub fn hosts(&self) -> Vec<Host> {
        todo!()
    }

    pub fn link(&self, name: &NodeName, state: &Path) -> std::io::Result<Arc<dyn Link>> {
        todo!()
    }
}
