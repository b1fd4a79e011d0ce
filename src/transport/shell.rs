//! A long-lived POSIX shell: requests in, framed replies out.
//!
//! Replies are divided by a random mark that lives only in the shell's memory: in no file, no
//! argument list and no environment. Nothing that a node holds or prints can therefore forge one.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use memchr::memmem::Finder;
use tokio::time::timeout;

use super::pipe::Pipe;
use crate::model::request::{Output, Unreachable};

/// The most that one job may print.
pub const REPLY_LIMIT: usize = 16 << 20;
/// The most that a login may print before the shell answers.
const BANNER_LIMIT: usize = 256 << 10;
/// How many requests a shell keeps as functions, and how long each may be.
const REMEMBERED: (usize, usize) = (8, 16 << 10);

static PRELUDE: LazyLock<String> = LazyLock::new(|| {
    let lines = include_str!("prelude.sh").lines().map(str::trim);
    lines.filter(|line| !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect()
});

/// What a shell is opened for. Writes have a shell of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Reading,
    Writing,
}

impl Purpose {
    /// What the login shell runs. It means the same to sh, tcsh and fish.
    pub fn command(self) -> &'static str {
        match self {
            // `cat` sees the input close even while the shell hangs, and then ends all that we
            // started: sshd gives each session a process group, which `$$` leads.
            Self::Reading => {
                "exec /bin/sh -c 'cd /; { cat; kill -9 -$$; } | { /bin/sh; kill -9 -$$; }'"
            }
            // A write that has begun runs to its end, whatever becomes of the connection.
            Self::Writing => "exec /bin/sh",
        }
    }
}

/// Why a shell is of no more use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broken {
    Closed,
    Stalled,
    Flooded,
}

impl From<Broken> for Unreachable {
    fn from(broken: Broken) -> Self {
        match broken {
            Broken::Closed => Self::new("connection lost", "check whether the node rebooted"),
            Broken::Stalled => Self::new(
                "not answering",
                "the node is frozen or overloaded, or its login hangs; look at its console",
            ),
            Broken::Flooded => Self::new(
                "the login keeps printing",
                "look in the shell's start-up files for a program that prints without end",
            ),
        }
    }
}

/// What one job printed.
#[derive(Debug, Default)]
pub struct JobReply {
    pub output: Vec<u8>,
    pub status: i32,
    pub errors: String,
}

impl From<JobReply> for Output {
    fn from(reply: JobReply) -> Self {
        let stdout = String::from_utf8_lossy(&reply.output).into_owned();
        Self { status: reply.status, stdout, stderr: reply.errors }
    }
}

/// One open shell, with the requests that it has been taught and need not be sent again.
pub struct Shell {
    pipe: Pipe,
    mark: Finder<'static>,
    buffer: Vec<u8>,
    remembered: Vec<Vec<u8>>,
    requests_remembered: usize,
}

/// A shell that never answered, and what was said instead.
pub struct NoShell {
    pub broken: Broken,
    pub said: String,
}

impl Shell {
    /// Waits out banners and start-up files.
    pub async fn greet(pipe: Pipe, patience: Duration) -> Result<Self, NoShell> {
        let [left, right] = rand::random::<[u64; 2]>().map(|half| format!("{half:016x}"));
        // In two halves, so that a login which echoes its input does not seem to answer.
        let hello = format!(
            "unset k_mark k_err k_input; k_mark=K{left}''{right}\n{}k_end 0\n",
            PRELUDE.as_str()
        );
        let mark = Finder::new(&format!("K{left}{right}")).into_owned();
        let mut shell =
            Self { pipe, mark, buffer: Vec::new(), remembered: Vec::new(), requests_remembered: 0 };
        // If this fails, reading shows why.
        shell.pipe.send(hello.into()).await;
        let answered = timeout(patience, shell.next_reply(BANNER_LIMIT)).await;
        match answered.unwrap_or(Err(Broken::Stalled)) {
            Ok(_) => Ok(shell),
            Err(Broken::Closed) => {
                let said = String::from_utf8_lossy(&shell.buffer).into_owned();
                Err(NoShell {
                    broken: Broken::Closed,
                    said: said + shell.pipe.last_words().await.as_str(),
                })
            }
            Err(broken) => Err(NoShell { broken, said: String::new() }),
        }
    }

    /// Sends commands as one compound, of which a shell runs nothing until it has the whole.
    ///
    /// A request that `recurs` becomes a function, since bash reads a pipe a byte at a time.
    pub async fn ask(
        &mut self,
        script: Vec<u8>,
        recurs: bool,
        patience: Duration,
    ) -> Result<(), Broken> {
        if self.pipe.receive(&mut self.buffer).now_or_never() == Some(false) {
            return Err(Broken::Closed);
        }
        if !self.buffer.is_empty() {
            // It would pass for the start of a reply.
            return Err(Broken::Flooded);
        }
        let request = if !recurs || script.len() > REMEMBERED.1 {
            [b"{\n", &*script, b"}\n"].concat()
        } else if let Some(slot) = self.remembered.iter().position(|known| *known == script) {
            format!("k_{slot}\n").into()
        } else {
            let slot = self.requests_remembered % REMEMBERED.0;
            self.requests_remembered += 1;
            let (open, close) = (format!("k_{slot}() {{\n"), format!("}}; k_{slot}\n"));
            let request = [open.as_bytes(), &script, close.as_bytes()].concat();
            self.remembered.resize(self.remembered.len().max(slot + 1), Vec::new());
            self.remembered[slot] = script;
            request
        };
        self.send(request, patience).await
    }

    /// Asks, and waits for one reply whose content is of no interest.
    pub async fn exchange(mut self, script: Vec<u8>, patience: Duration) -> Result<Self, Broken> {
        self.ask(script, false, patience).await?;
        self.reply(patience).await?;
        Ok(self)
    }

    /// On failure, not all of it was sent.
    pub async fn send(&mut self, bytes: Vec<u8>, patience: Duration) -> Result<(), Broken> {
        match timeout(patience, self.pipe.send(bytes)).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Broken::Closed),
            Err(_) => Err(Broken::Stalled),
        }
    }

    pub async fn reply(&mut self, patience: Duration) -> Result<JobReply, Broken> {
        timeout(patience, self.next_reply(REPLY_LIMIT)).await.unwrap_or(Err(Broken::Stalled))
    }

    async fn next_reply(&mut self, limit: usize) -> Result<JobReply, Broken> {
        let width = self.mark.needle().len();
        let (mut marks, mut searched) = ([0; 3], 0);
        for mark in &mut marks {
            *mark = loop {
                if let Some(at) = self.mark.find(&self.buffer[searched..]) {
                    break searched + at;
                }
                searched = searched.max(self.buffer.len().saturating_sub(width));
                if self.buffer.len() > limit {
                    return Err(Broken::Flooded);
                }
                if !self.pipe.receive(&mut self.buffer).await {
                    return Err(Broken::Closed);
                }
            };
            searched = *mark + width;
        }
        // The reply takes the buffer's memory with it, so an idle shell holds none.
        let rest = self.buffer.split_off(searched);
        let mut output = std::mem::replace(&mut self.buffer, rest);
        let field = |n: usize| String::from_utf8_lossy(&output[marks[n] + width..marks[n + 1]]);
        let status = field(0).parse().map_err(|_| Broken::Flooded)?;
        let errors = field(1).into_owned();
        output.truncate(marks[0]);
        Ok(JobReply { output, status, errors })
    }
}
