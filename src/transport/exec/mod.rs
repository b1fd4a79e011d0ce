//! An admin's own command, on a shell that is opened for it alone, so that no round or write waits.
//!
//! It is sent once. Whatever goes wrong after that is reported, and nothing here tries again.

use std::time::Duration;

use tokio::sync::watch;

use super::job;
use super::shell::{Broken, JobReply, Shell};
use crate::model::request::Unreachable;

const SUPERVISE: &str = include_str!("supervise.sh");
const CAPTURE: &str = include_str!("capture.sh");

/// Seconds for a command to end once it is told to: it gets TERM at once, and KILL after two.
const GRACE: u64 = 6;
const SECOND: Duration = Duration::from_secs(1);

/// Turns true when the admin wants the command stopped.
pub type StopSignal = watch::Receiver<bool>;

/// Text for a node's login shell, with its limits.
#[derive(Clone, Debug)]
pub struct RemoteCommand {
    pub text: String,
    /// Through `sudo -n`, unless the login is root.
    pub as_root: bool,
    /// From when it starts on the node.
    pub deadline: Duration,
    /// Of standard output, and again of standard error.
    pub most_bytes: usize,
}

/// How a command ended on one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CommandEnding {
    Exited(i32),
    /// It was ended at its deadline, and the node confirmed that.
    TimedOut,
    /// Likewise, because the admin asked.
    Stopped,
    /// It was sent, and may still be running.
    Unknown(String),
    /// The node certainly did not get it.
    NotRun(String),
}

/// What came of a command on one node. Nodes for which this is equal are folded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CommandOutcome {
    pub ending: CommandEnding,
    pub stdout: Vec<u8>,
    pub stderr: String,
    /// It printed more than is here.
    pub is_cut: bool,
}

impl CommandEnding {
    pub fn unstarted() -> Self {
        Self::NotRun("stopped before it began".to_owned())
    }
}

impl From<CommandEnding> for CommandOutcome {
    fn from(ending: CommandEnding) -> Self {
        Self { ending, stdout: Vec::new(), stderr: String::new(), is_cut: false }
    }
}

impl CommandOutcome {
    /// With no more than `most` bytes of each output.
    pub fn within(mut self, most: usize) -> Self {
        self.is_cut |= self.stdout.len().max(self.stderr.len()) > most;
        self.stdout.truncate(most);
        self.stderr.truncate(self.stderr.floor_char_boundary(most));
        self
    }
}

/// Returns once the admin wants the command stopped.
pub async fn stop_wanted(stop: &mut StopSignal) {
    _ = stop.wait_for(|wanted| *wanted).await;
}

fn request(command: &RemoteCommand) -> Vec<u8> {
    // sudo logs the whole command line, so the comments stay here.
    let bare = |script: &str| {
        let lines = script.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        lines.flat_map(|line| [line, "\n"]).collect::<String>()
    };
    // The node's own deadline comes later than ours, so that a status of 124 is the command's.
    let seconds = (command.deadline.as_secs() + 2).to_string();
    let (most, sudo) = ((command.most_bytes + 1).to_string(), command.as_root.then_some("sudo"));
    let supervise = bare(SUPERVISE);
    let words =
        [&*most, sudo.unwrap_or(""), "sh", "-c", &supervise, "kilter", &seconds, &command.text];
    job::line(&(bare(CAPTURE) + "k_exec"), words.map(str::as_bytes), "")
}

pub(super) async fn run(
    mut shell: Shell,
    command: &RemoteCommand,
    patience: Duration,
    mut stop: StopSignal,
) -> CommandOutcome {
    if let Err(broken) = shell.ask(request(command), false, patience).await {
        return CommandEnding::NotRun(Unreachable::from(broken).reason).into();
    }
    let (mut reply, cause) = tokio::select! {
        biased;
        reply = shell.reply(command.deadline) => (reply, CommandEnding::TimedOut),
        () = stop_wanted(&mut stop) => (Err(Broken::Stalled), CommandEnding::Stopped),
    };
    let ended_by = matches!(reply, Err(Broken::Stalled)).then_some(cause);
    for _ in 0..GRACE {
        if !matches!(reply, Err(Broken::Stalled)) {
            break;
        }
        // More than once, since a shell that reads ahead may have swallowed the first.
        _ = shell.send(b"\n".to_vec(), SECOND).await;
        reply = shell.reply(SECOND).await;
    }
    let unknown = |why: &str| CommandEnding::Unknown(why.to_owned()).into();
    match reply {
        Ok(JobReply { output, status, errors }) => {
            let ending = ended_by.unwrap_or(CommandEnding::Exited(status));
            CommandOutcome { ending, stdout: output, stderr: errors, is_cut: false }
                .within(command.most_bytes)
        }
        Err(Broken::Stalled) => unknown("it did not end when told to"),
        Err(Broken::Closed) => unknown("connection lost"),
        Err(Broken::Flooded) => unknown("the node's reply made no sense"),
    }
}
