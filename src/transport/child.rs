//! Running a command on this machine to its end, with a deadline and a cap on what it prints.

use std::io;
use std::process::{Output, Stdio};
use std::time::Duration;

use futures_util::FutureExt;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

/// A command that ends within this time, as most do, is spared the cost of a guard.
const QUICK: Duration = Duration::from_millis(200);
/// In bytes.
const KEPT_ERRORS: u64 = 16 << 10;

/// When a local command is given up on.
#[derive(Clone, Copy, Debug)]
pub struct ChildLimits {
    pub deadline: Duration,
    /// For standard output, and again for standard error.
    pub output_mb: u64,
}

/// Reads as the rest of a sentence that names the command.
#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("did not end within {} s", .0.as_secs_f64())]
    Late(Duration),
    #[error("printed more than the limit of {0} MB")]
    Flood(u64),
}

/// What the command printed. If it passes a limit, or this is dropped, it ends with its children.
pub async fn output(mut command: Command, limits: ChildLimits) -> Result<Output, Unfinished> {
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut leader = Leader(command.spawn()?);
    let group = leader.group();
    let (Some(stdout), Some(stderr)) = (leader.0.stdout.take(), leader.0.stderr.take()) else {
        return Err(io::Error::from(io::ErrorKind::BrokenPipe).into());
    };
    let work = async {
        let most = limits.output_mb;
        let (stdout, stderr) = tokio::try_join!(read(stdout, most), read(stderr, most))?;
        Ok(Output { status: leader.0.wait().await?, stdout, stderr })
    };
    let wait = async {
        tokio::time::sleep(QUICK.min(limits.deadline)).await;
        let _guard = group.and_then(|group| guard(group).ok());
        tokio::time::sleep(limits.deadline.saturating_sub(QUICK)).await;
    };
    tokio::select! {
        biased;
        done = work => done,
        () = wait => Err(Unfinished::Late(limits.deadline)),
    }
}

/// Gives a command its input, and keeps the start of its standard error. It is done when it exits,
/// whatever it has left running. If it is late, or this is dropped, it ends with its children.
pub async fn feed(
    mut command: Command,
    input: &[u8],
    deadline: Duration,
) -> Result<Output, Unfinished> {
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let (mut leader, mut stderr) = (Leader(command.spawn()?), Vec::new());
    let (Some(mut to), Some(mut from)) = (leader.0.stdin.take(), leader.0.stderr.take()) else {
        return Err(io::Error::from(io::ErrorKind::BrokenPipe).into());
    };
    // It need not read its input, nor is it stopped by what it prints.
    let write = async move { to.write_all(input).await };
    let listen = async {
        (&mut from).take(KEPT_ERRORS).read_to_end(&mut stderr).await?;
        tokio::io::copy(&mut from, &mut tokio::io::sink()).await
    };
    let pipes = futures_util::future::join(write, listen).then(|_| std::future::pending::<()>());
    let status = tokio::select! {
        biased;
        () = pipes => return Err(Unfinished::Late(deadline)),
        status = tokio::time::timeout(deadline, leader.0.wait()) => status,
    };
    Ok(Output {
        status: status.map_err(|_| Unfinished::Late(deadline))??,
        stdout: Vec::new(),
        stderr,
    })
}

/// `output`, for code that is not async. It has its own thread, as runtimes do not nest.
pub fn blocking_output(command: Command, limits: ChildLimits) -> Result<Output, Unfinished> {
    let thread = std::thread::Builder::new().spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(output(command, limits))
    })?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

async fn read(pipe: impl AsyncRead + Unpin, most_mb: u64) -> Result<Vec<u8>, Unfinished> {
    let (mut bytes, most) = (Vec::new(), most_mb << 20);
    pipe.take(most + 1).read_to_end(&mut bytes).await?;
    if bytes.len() as u64 > most { Err(Unfinished::Flood(most_mb)) } else { Ok(bytes) }
}

/// Ctrl-C does not reach the group, so this member ends it if Kilter's end closes its input.
fn guard(group: Pid) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "trap '' HUP TTIN TTOU; read line; kill -s KILL 0"]);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.process_group(group.as_raw_nonzero().get()).kill_on_drop(true).spawn()
}

/// The first process of a group of its own.
struct Leader(Child);

impl Leader {
    /// Known until the leader has been waited for, which is as long as the id is its own.
    fn group(&self) -> Option<Pid> {
        Pid::from_raw(self.0.id()?.try_into().ok()?)
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        if let Some(group) = self.group() {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str, seconds: f64) -> Result<Output, Unfinished> {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]);
        blocking_output(
            shell,
            ChildLimits { deadline: Duration::from_secs_f64(seconds), output_mb: 1 },
        )
    }

    #[test]
    fn a_command_within_its_limits_is_heard_out() {
        let done = run("head -c 1048576 /dev/zero; sleep 0.3; echo no >&2; exit 3", 60.0).unwrap();
        assert_eq!((done.stdout.len(), &*done.stderr), (1 << 20, &b"no\n"[..]));
        assert_eq!(done.status.code(), Some(3));
    }

    #[tokio::test]
    async fn a_fed_command_is_done_when_it_exits() {
        let fed = async |script: &str, input: &[u8], seconds| {
            let mut shell = Command::new("sh");
            shell.args(["-c", script]);
            feed(shell, input, Duration::from_secs_f64(seconds)).await
        };
        let done = fed("cat >&2; sleep 0.1; exit 3", b"no", 60.0).await.unwrap();
        assert_eq!((done.status.code(), &*done.stderr), (Some(3), &b"no"[..]));
        // It reads nothing, says much, and leaves a child that holds its pipes for as long as we do.
        let script = "head -c 999999 /dev/zero >&2; while echo >&2; do sleep 0.1; done &";
        assert!(fed(script, &[0; 999_999], 60.0).await.unwrap().status.success());
        assert!(matches!(fed("sleep 600", b"", 0.1).await, Err(Unfinished::Late(_))));
    }

    #[test]
    fn a_flood_on_either_stream_is_cut_off() {
        for script in ["yes", "yes >&2"] {
            assert!(matches!(run(script, 60.0), Err(Unfinished::Flood(1))), "{script}");
        }
    }

    #[test]
    fn a_late_command_ends_with_its_children() {
        for ending in ["wait", "exit"] {
            let lock = tempfile::NamedTempFile::new().unwrap();
            let path = lock.path().display();
            let late = run(&format!("flock {path} sleep 600 & {ending}"), 0.5);
            assert!(matches!(late, Err(Unfinished::Late(_))), "{ending}");
            assert!(run(&format!("flock {path} true"), 60.0).unwrap().status.success());
        }
    }
}
