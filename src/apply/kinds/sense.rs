//! Measuring a node with Kilter's own binary, as the login's user.
//!
//! A node that cannot be measured is skipped, and the run goes on. Only a copy that could not be
//! removed stops it.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use super::{Event, JournalError, Node, Outputs, Site, Standing, Status, Trouble};
use crate::model::request::Output;
use crate::plan::Sense;
use crate::plan::changes::Direction;
use crate::transport::{Run, WriteError};

/// Still the running program, even if its file has been replaced since.
const OWN_PROGRAM: &str = "/proc/self/exe";
/// A node's shell holds each piece of a copy in memory.
const PIECE: u64 = 1 << 20;
const DEADLINE: Duration = Duration::from_secs(60);

async fn run(node: Node<'_>, words: &[&str], stdin: Vec<u8>) -> Result<String, String> {
    let (program, words) = (words[0], words.iter().map(|&word| word.to_owned()).collect());
    match node.link.run(node.permit, Run { words, stdin, as_root: false, deadline: DEADLINE }).await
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
async fn check_architecture(node: Node<'_>, program: Option<&str>) -> Result<(), String> {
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

async fn copy(node: Node<'_>, to: &str) -> Result<(), String> {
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

async fn measure(
    sense: &Sense,
    node: Node<'_>,
    program: &str,
    idle: bool,
) -> Result<Outputs, String> {
    let printed = run(node, &sense.words(program), Vec::new()).await?;
    let mut figures = Sense::figures(&printed).ok_or("the program printed no measurements")?;
    if !idle {
        figures.insert(crate::resources::ALONE.to_owned(), 0.0);
    }
    Ok(figures.into_iter().map(|(name, value)| (name, value.to_string())).collect())
}

fn ended(result: Result<Outputs, String>) -> Standing {
    match result {
        Ok(outputs) => Standing { status: Status::Verified, outputs, ..Standing::default() },
        Err(detail) => Standing { status: Status::Skipped, detail, ..Standing::default() },
    }
}

pub async fn carry_out(sense: &Sense, site: &Site<'_>) -> Result<Standing, JournalError> {
    let Some((name, node)) = site.step.target.node().zip(site.node) else {
        return Ok(ended(Err("this kind of step needs a node".into())));
    };
    // Nodes may share the scratch directory. The name lets a resume or an undo find what was left.
    let folder = format!("{}/kilter-sense.{}.{name}", sense.scratch, site.journal.run().id);
    let copied = format!("{folder}/kilter");
    let remove = async || {
        let removed = run(node, &["rm", "-rf", &folder], Vec::new()).await;
        removed.err().map(|why| Standing {
            in_effect: true,
            ..site.standing(Status::Failed, format!("{folder} is left on the node: {why}"))
        })
    };
    if site.before.in_effect
        && let Some(left) = remove().await
    {
        return Ok(left);
    }
    if site.direction == Direction::Undo {
        return Ok(ended(Ok(Outputs::new())));
    }
    let idle = match site.idleness.require(name, node).await {
        Ok(()) => true,
        Err(Trouble::Moved(_)) if sense.busy => false,
        Err(Trouble::Moved(_)) => {
            return Ok(ended(Err("not known to be idle; --busy measures it anyway".into())));
        }
        Err(Trouble::Failed(why) | Trouble::Unreachable(why) | Trouble::Lost(why)) => {
            return Ok(ended(Err(why)));
        }
    };
    if let Err(why) = check_architecture(node, sense.program.as_deref()).await {
        return Ok(ended(Err(why)));
    }
    if let Some(program) = &sense.program {
        return Ok(ended(measure(sense, node, program, idle).await));
    }
    site.journal.add(Event::Began { step: site.step.id.clone() })?;
    site.journal.sync().await?;
    // This fails if anything has that name already, so nobody can swap the program.
    if let Err(why) = run(node, &["mkdir", "-m", "700", &folder], Vec::new()).await {
        return Ok(ended(Err(why)));
    }
    let result = match copy(node, &copied).await {
        Ok(()) => measure(sense, node, &copied, idle).await,
        Err(why) => Err(why),
    };
    Ok(remove().await.unwrap_or_else(|| ended(result)))
}
