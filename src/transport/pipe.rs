//! Bytes to and from a shell, over an SSH channel or a child process.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use super::ssh::Channel;

/// How much of a process's standard error is kept, from the end.
const LAST_WORDS: usize = 4096;
/// A process that says more than this on standard error is no longer listened to.
pub const CHATTER_LIMIT: usize = 1 << 20;

/// Dropping a pipe closes the shell's input.
pub enum Pipe {
    Channel(Channel),
    Process(Box<PipedProcess>),
}

/// A child whose input and output serve as a shell's.
pub struct PipedProcess {
    child: Child,
    input: ChildStdin,
    output: ChildStdout,
    errors: JoinHandle<Vec<u8>>,
    /// An `ssh` whose node froze would stay for ever. A local shell may be amid a write.
    kill_on_drop: bool,
}

impl Pipe {
    pub fn spawn(command: &mut Command, kill_on_drop: bool) -> io::Result<Self> {
        // In a group of its own, Ctrl-C at our terminal cannot cut a write short.
        command.process_group(0);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(input), Some(output), Some(errors)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let errors = tokio::spawn(drain(errors));
        Ok(Self::Process(Box::new(PipedProcess { child, input, output, errors, kill_on_drop })))
    }

    /// False once the other end has gone.
    pub async fn send(&mut self, bytes: Vec<u8>) -> bool {
        match self {
            Self::Channel(channel) => channel.send(bytes),
            Self::Process(process) => process.input.write_all(&bytes).await.is_ok(),
        }
    }

    /// Appends what arrives next; false once the other end has gone. Cancelling loses nothing.
    pub async fn receive(&mut self, buffer: &mut Vec<u8>) -> bool {
        match self {
            Self::Channel(channel) => channel.receive(buffer).await,
            Self::Process(process) => {
                buffer.reserve(8192);
                process.output.read_buf(buffer).await.is_ok_and(|length| length > 0)
            }
        }
    }

    /// What a process that has just ended said on standard error.
    pub async fn last_words(mut self) -> String {
        let Self::Process(process) = &mut self else { return String::new() };
        let words = tokio::time::timeout(Duration::from_secs(2), &mut process.errors).await;
        String::from_utf8_lossy(&words.ok().and_then(Result::ok).unwrap_or_default()).into_owned()
    }
}

async fn drain(errors: ChildStderr) -> Vec<u8> {
    let (mut errors, mut words) = (errors.take(CHATTER_LIMIT as u64), Vec::new());
    while errors.read_buf(&mut words).await.is_ok_and(|length| length > 0) {
        words.drain(..words.len().saturating_sub(LAST_WORDS));
    }
    words
}

impl Drop for PipedProcess {
    fn drop(&mut self) {
        self.errors.abort();
        // The child has not been waited for, so its id is still its own.
        let group = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let Some(group) = group.filter(|_| self.kill_on_drop) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
