//! What passes over a watcher's socket.
//!
//! A caller sends a line of JSON for each `CallerRequest`. It names nodes by their place in the watcher's
//! own list, and there is no way to send a command, a probe or a path. The watcher sends frames: a
//! length, and lines that the caller takes in as one. The first is its `Greeting`.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::news::FactsNews;
use crate::model::NodeName;
use crate::model::problem::{Problem, Symptom};

/// The number after the slash rises with any change to what is sent.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/1");

/// In the cluster's state folder.
pub const SOCKET: &str = "watch.sock";
/// Beside it. It holds `USER@MACHINE, process PID`.
pub const LOCK: &str = "watch.lock";

/// How often the watcher sends a frame, even an empty one.
pub const BEAT: Duration = Duration::from_millis(500);

/// A watcher that sends nothing for ten beats is stopped, or too busy to be believed.
pub(super) const SILENCE: Duration = Duration::from_secs(5);

const FRAME_LIMIT: u32 = 256 << 20;

/// A path to the socket that is short enough whatever the folder's is: the kernel takes 107 bytes.
pub struct SocketPath {
    pub path: PathBuf,
    _folder: OwnedFd,
}

impl SocketPath {
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(folder, flags, Mode::empty())?;
        let path = format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into();
        Ok(Self { path, _folder: folder })
    }
}

/// What a watcher says of itself to each caller.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub version: String,
    pub round: Duration,
    /// A digest of the rules that say what to read.
    pub probes: String,
    /// Each with what the inventory says of its address.
    pub nodes: Vec<(NodeName, String)>,
}

/// All that a caller can ask of a watcher.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum CallerRequest {
    /// Tell me what is known of the node, and from now on what changes.
    Follow { node: usize, parts: NodeParts },
    /// Read the node now, and answer with `Done`.
    Read { id: u64, node: usize, what: Reread },
    /// Read this node's cores every round.
    Focus(Option<usize>),
    /// Poll every node now, even those that are waiting out a failure.
    Hurry,
    /// Tell me the problems, and from now on when they change. `afresh` has it look for new marks first.
    Problems { afresh: bool },
}

/// Which of what is known of a node a caller wants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeParts {
    pub sensors: bool,
    /// What the probes in the rules yield.
    pub probed: bool,
}

/// What a watcher can be asked to read afresh.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reread {
    Temps,
    Facts,
    /// Its facts, unless the watcher has them already.
    KnownFacts,
    Readings,
    /// Only whether its GPUs answer.
    Gpus,
}

impl Reread {
    /// What the answer brings up to date.
    pub fn parts(self) -> NodeParts {
        NodeParts {
            sensors: self == Self::Temps,
            probed: !matches!(self, Self::Temps | Self::Gpus),
        }
    }

    pub fn needs_probes(self) -> bool {
        self != Self::Temps
    }
}

/// How a `Read` went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RereadOutcome {
    /// The caller is to try for itself: it may have a key that the watcher lacks.
    NoAnswer,
    Answered,
    GpuFails,
}

/// A line of a frame, after a `!`. Every other line is an observation, as in a recording.
#[derive(Serialize, Deserialize)]
pub enum WatcherLine {
    Facts(FactsNews),
    Done { id: u64, outcome: RereadOutcome },
    Problems(Arc<Vec<Problem>>),
    Unconfirmed(Arc<Vec<Symptom>>),
    Duties(Vec<WatchersDuty>),
}

/// How old a part of the watcher's situation is, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchersDuty {
    pub name: String,
    pub done: Option<Timestamp>,
    pub failure: Option<String>,
}

/// What a watcher has concluded, as of the last frame.
#[derive(Clone, Default)]
pub struct Conclusions {
    pub problems: Arc<Vec<Problem>>,
    pub unconfirmed: Arc<Vec<Symptom>>,
    pub duties: Vec<WatchersDuty>,
}

impl WatcherLine {
    pub fn write(&self, frame: &mut Vec<u8>) -> io::Result<()> {
        frame.push(b'!');
        serde_json::to_writer(&mut *frame, self)?;
        frame.push(b'\n');
        Ok(())
    }
}

pub async fn send_frame(to: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    to.write_u32(frame.len().try_into().map_err(io::Error::other)?).await?;
    to.write_all(frame).await
}

/// The limit is on each pause, since it may be the caller that was stopped halfway through a frame.
pub(super) async fn receive_frame(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = timeout(SILENCE, from.read_u32()).await??;
    if length > FRAME_LIMIT {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let (mut frame, mut rest) = (Vec::with_capacity(length as usize), from.take(length.into()));
    while rest.limit() > 0 {
        if timeout(SILENCE, rest.read_buf(&mut frame)).await?? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(frame)
}
