//! Measuring a node with Kilter's own binary, as the login's user.
//!
//! A node that cannot be measured is skipped, and the run goes on. Only a copy that could not be
//! removed stops it.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use super::{JournalError, JournalEvent, StepContext, StepResult, StepStatus, TargetNode, Trouble};
use crate::model::request::Output;
use crate::plan::Sense;
use crate::plan::changes::Direction;
use crate::resources::{ALONE, LINK};
use crate::transport::speed::SpeedReceiver;
use crate::transport::{Invocation, WriteError};

/// Still the running program, even if its file has been replaced since.
const OWN_PROGRAM: &str = "/proc/self/exe";
/// A node's shell holds each piece of a copy in memory.
const PIECE: u64 = 1 << 20;
const DEADLINE: Duration = Duration::from_secs(60);

async fn run(node: TargetNode<'_>, words: &[&str], stdin: Vec<u8>) -> Result<String, String> {
    let (program, words) = (words[0], words.iter().map(|&word| word.to_owned()).collect());
    match node
        .link
        .run(node.permit, Invocation { words, stdin, as_root: false, deadline: DEADLINE })
        .await
    {
        Ok(Output { status: 0, stdout, .. }) => Ok(stdout),
        Ok(Output { status: 126, .. }) => {
            Err(format!("{program} may not be run; its filesystem may be mounted noexec"))
        }
        Ok(Output { status, stderr, .. }) => Err(match stderr.lines().next() {
            Some(line) => line.chars().take(300).collect(),
            None => format!("{program} ended with status {status}"),
        }),
        Err(WriteError::NotSent(why) | WriteError::Lost(why)) => Err(format!("unreachable: {why}")),
    }
}

fn unreadable(error: std::io::Error) -> String {
    format!("cannot read Kilter's own binary: {error}")
}

/// An ELF header names the processor in the two bytes at 18. The node's own shell is the measure.
async fn check_architecture(node: TargetNode<'_>, program: Option<&str>) -> Result<(), String> {
    let machine = async |path: &str| {
        let hex = run(node, &["od", "-An", "-tx1", "-j18", "-N2", path], Vec::new()).await?;
        Ok::<String, String>(hex.split_whitespace().collect())
    };
    let built_for = match program {
        Some(path) => machine(path).await?,
        None => {
            let mut header = [0; 20];
            File::open(OWN_PROGRAM)
                .and_then(|mut it| it.read_exact(&mut header))
                .map_err(unreadable)?;
            format!("{:02x}{:02x}", header[18], header[19])
        }
    };
    match machine("/bin/sh").await? == built_for {
        true => Ok(()),
        false => {
            Err("Kilter was built for another architecture; name the node's own with --program"
                .into())
        }
    }
}

async fn copy(node: TargetNode<'_>, to: &str) -> Result<(), String> {
    let (mut own, target) = (File::open(OWN_PROGRAM).map_err(unreadable)?, format!("of={to}"));
    for number in 0.. {
        let mut piece = Vec::new();
        if own.by_ref().take(PIECE).read_to_end(&mut piece).map_err(unreadable)? == 0 {
            break;
        }
        let (size, place) = (format!("bs={PIECE}"), format!("seek={number}"));
        run(node, &["dd", &target, &size, &place, "conv=notrunc"], piece).await?;
    }
    run(node, &["chmod", "700", to], Vec::new()).await.map(drop)
}

/// To the address that the node's sshd sees us at, which opening a port there shows to be ours.
async fn link_speed(node: TargetNode<'_>, program: &str) -> Result<f64, String> {
    let seen = run(node, &["printenv", "SSH_CONNECTION"], Vec::new()).await?;
    let address = seen.split(' ').next().and_then(|address| address.parse().ok());
    let address = address.ok_or("sshd does not say where the login comes from")?;
    let receiver = SpeedReceiver::open(address).await.map_err(|error| {
        format!("cannot listen at {address} ({error}); is a jump host or NAT in between?")
    })?;
    let port = receiver.address().map_err(|error| error.to_string())?.to_string();
    let greeting = receiver.greeting.clone();
    let words = [program, "sense", "--send", &port, "--greeting", &greeting];
    let mut sending = std::pin::pin!(run(node, &words, Vec::new()));
    tokio::select! {
        biased;
        speed = receiver.receive() => {
            sending.await?;
            speed.map_err(|error| format!("the stream broke off: {error}"))
        }
        sent = &mut sending => Err(sent.err().unwrap_or("the stream broke off".into())),
    }
}

async fn measure(sense: &Sense, node: TargetNode<'_>, program: &str, idle: bool) -> StepResult {
    let printed = run(node, &sense.words(program), Vec::new()).await;
    let no_figures = || "the program printed no measurements".to_owned();
    let mut figures = match printed.and_then(|it| Sense::figures(&it).ok_or_else(no_figures)) {
        Ok(figures) => figures,
        Err(why) => return skipped(why),
    };
    if !idle {
        figures.insert(ALONE.to_owned(), 0.0);
    }
    let mut detail = String::new();
    // A simulated node has no link, and states one among its figures.
    if sense.link && !figures.contains_key(LINK) {
        match link_speed(node, program).await {
            Ok(speed) => drop(figures.insert(LINK.to_owned(), speed)),
            Err(why) => detail = format!("measured, but not its link: {why}"),
        }
    }
    let outputs = figures.into_iter().map(|(name, value)| (name, value.to_string())).collect();
    StepResult { status: StepStatus::Verified, outputs, detail, ..StepResult::default() }
}

fn skipped(why: impl Into<String>) -> StepResult {
    StepResult { status: StepStatus::Skipped, detail: why.into(), ..StepResult::default() }
}

pub async fn carry_out(sense: &Sense, site: &StepContext<'_>) -> Result<StepResult, JournalError> {
    let Some((name, node)) = site.step.target.node().zip(site.node) else {
        return Ok(skipped("this kind of step needs a node"));
    };
    // Nodes may share the scratch directory. The name lets a resume or an undo find what was left.
    let folder = format!("{}/kilter-sense.{}.{name}", sense.scratch, site.journal.run().id);
    let copied = format!("{folder}/kilter");
    let remove = async || {
        let removed = run(node, &["rm", "-rf", &folder], Vec::new()).await;
        removed.err().map(|why| StepResult {
            in_effect: true,
            ..site.standing(StepStatus::Failed, format!("{folder} is left on the node: {why}"))
        })
    };
    if site.before.in_effect
        && let Some(left) = remove().await
    {
        return Ok(left);
    }
    if site.direction == Direction::Undo {
        return Ok(StepResult { status: StepStatus::Verified, ..StepResult::default() });
    }
    let idle = match site.idleness.require(name, node).await {
        Ok(()) => true,
        Err(Trouble::Moved(_)) if sense.busy => false,
        Err(Trouble::Moved(_)) => {
            return Ok(skipped("not known to be idle; --busy measures it anyway"));
        }
        Err(Trouble::Failed(why) | Trouble::Unreachable(why) | Trouble::Lost(why)) => {
            return Ok(skipped(why));
        }
    };
    if let Err(why) = check_architecture(node, sense.program.as_deref()).await {
        return Ok(skipped(why));
    }
    if let Some(program) = &sense.program {
        return Ok(measure(sense, node, program, idle).await);
    }
    site.journal.add(JournalEvent::Began { step: site.step.id.clone() })?;
    site.journal.sync().await?;
    // This fails if anything has that name already, so nobody can swap the program.
    if let Err(why) = run(node, &["mkdir", "-m", "700", &folder], Vec::new()).await {
        return Ok(skipped(why));
    }
    let result = match copy(node, &copied).await {
        Ok(()) => measure(sense, node, &copied, idle).await,
        Err(why) => skipped(why),
    };
    Ok(remove().await.unwrap_or(result))
}
