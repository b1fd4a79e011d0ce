//! The socket through which consoles and commands read what a watcher knows.
//!
//! Whoever may enter the state folder may call. A caller can have the watcher's own probes read on
//! the watcher's own nodes, and nothing else: `cluster::attach::wire` has all that it can say.

mod relay;
mod session;

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use tokio::net::UnixListener;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::Watch;
use crate::cluster::attach::wire::{SOCKET, SocketPath};
use crate::model::file::private_socket;

/// Further callers wait, and after a few seconds read the nodes themselves.
const MOST_CALLERS: usize = 256;

/// Held by each session.
static CALLERS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// Whether anyone is waiting on this process through a socket.
pub fn has_callers() -> bool {
    Arc::strong_count(&CALLERS) > 1
}

/// A watcher's socket, which answers until this is dropped.
pub struct WatcherSocket {
    /// Dropping it ends the thread that answers.
    _answering: oneshot::Sender<()>,
    place: SocketPath,
}

impl WatcherSocket {
    /// Only for the holder of the folder's lock, to whom any socket there is a dead watcher's.
    pub(super) fn open(folder: &Path, watch: Arc<Watch>) -> Result<Self> {
        let open = || {
            let place = SocketPath::in_folder(folder)?;
            _ = fs::remove_file(&place.path);
            let listener = std::os::unix::net::UnixListener::bind(&place.path)?;
            listener.set_nonblocking(true)?;
            private_socket(&folder.join(SOCKET))?;
            // On the threads that poll, each step of an answer would wait behind a whole round.
            let (polling, (alive, ended)) = (Handle::current(), oneshot::channel());
            std::thread::Builder::new().name("socket".to_owned()).spawn(move || {
                Builder::new_current_thread().enable_all().build()?.block_on(async {
                    let listener = UnixListener::from_std(listener)?;
                    tokio::select! {
                        () = answer(listener, watch, polling) => {}
                        _ = ended => {}
                    }
                    std::io::Result::Ok(())
                })
            })?;
            std::io::Result::Ok(Self { _answering: alive, place })
        };
        open().with_context(|| format!("cannot make {}", folder.join(SOCKET).display()))
    }
}

async fn answer(listener: UnixListener, watch: Arc<Watch>, polling: Handle) {
    let mut sessions = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = sessions.join_next() => {}
            caller = listener.accept(), if sessions.len() < MOST_CALLERS => match caller {
                Ok((stream, _)) => {
                    let counted = CALLERS.clone();
                    let session = session::serve(stream, watch.clone(), polling.clone());
                    sessions.spawn(session.map(|()| drop(counted)));
                }
                // Out of descriptors, most likely, which may pass.
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            },
        }
    }
}

impl Drop for WatcherSocket {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.place.path);
    }
}
