//! A command's journal: one line before it starts, and one when it has ended. No output is kept.
//!
//! These lie apart from the runs, so that `undo` and `resume` never meet one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ExecPreview;
use super::results::{ending_name, ending_reason, ending_words};
use crate::cluster::Cluster;
use crate::model::file::private_draft;
use crate::model::text::inert;
use crate::model::{NodeName, TextFile, nodeset};
use crate::plan::changes::{Tone, TonedLine};
use crate::plan::{Origin, check_version};
use crate::probe::facts::secrets;
use crate::transport::CommandEnding;
use crate::{apply, ops};

const FOLDER: &str = "commands";
const FORMAT: &str = "command";
const VERSION: u64 = 1;

/// The first line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandBegun {
    kilter: String,
    version: u64,
    pub id: String,
    pub time: Timestamp,
    pub user: String,
    pub origin: Origin,
    /// With its secrets hidden.
    pub command: String,
    /// A node set for each user that it ran as.
    pub logins: BTreeMap<String, String>,
    pub seconds: u64,
    pub without_approval: Option<String>,
}

/// The second line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandEnded {
    pub time: Timestamp,
    pub endings: Vec<RecordedEnding>,
}

/// The nodes on which it ended in one way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedEnding {
    pub ending: String,
    pub status: Option<i32>,
    pub reason: Option<String>,
    pub nodes: String,
}

/// A command as its journal tells it.
#[derive(Clone, Debug)]
pub struct CommandRecord {
    pub path: PathBuf,
    pub begun: CommandBegun,
    /// None while it runs, and for good if its Kilter died.
    pub ended: Option<CommandEnded>,
    pub is_running: bool,
}

/// The journal of a command that this process is running. Its lock tells readers so.
pub(super) struct CommandJournal {
    pub id: String,
    path: PathBuf,
    file: File,
}

fn add_line(mut file: &File, line: &impl Serialize) -> Result<()> {
    file.write_all((serde_json::to_string(line)? + "\n").as_bytes())?;
    Ok(file.sync_all()?)
}

impl CommandJournal {
    /// Returns once the command is on disk.
    pub async fn begin(cluster: &Cluster, preview: &ExecPreview) -> Result<Self> {
        let (request, id) = (&preview.request, apply::new_id());
        let logins = preview.users.iter().map(|(user, nodes)| (user.clone(), nodeset::fold(nodes)));
        let begun = CommandBegun {
            kilter: FORMAT.to_owned(),
            version: VERSION,
            id: id.clone(),
            time: Timestamp::now(),
            user: ops::runs::who(),
            origin: cluster.origin.clone(),
            command: secrets::hidden(&request.command.text).into_owned(),
            logins: logins.collect(),
            seconds: request.command.deadline.as_secs(),
            without_approval: request.without_approval.clone(),
        };
        let folder = cluster.state.join(FOLDER);
        let path = folder.join(format!("{id}.jsonl"));
        let failure = format!("nothing was run: cannot write the journal {}", path.display());
        let create = move || {
            let draft = private_draft(&folder)?;
            draft.as_file().lock()?;
            add_line(draft.as_file(), &begun)?;
            let file = draft.persist_noclobber(&path)?;
            File::open(&folder)?.sync_all()?;
            anyhow::Ok(Self { id, path, file })
        };
        tokio::task::spawn_blocking(create).await?.context(failure)
    }

    pub async fn end(self, endings: BTreeMap<CommandEnding, Vec<NodeName>>) -> Result<()> {
        let endings = endings.iter().map(|(ending, nodes)| {
            let (status, reason) = ending_reason(ending);
            let (ending, reason) = (ending_name(ending).to_owned(), reason.map(str::to_owned));
            RecordedEnding { ending, status, reason, nodes: nodeset::fold(nodes) }
        });
        let ended = CommandEnded { time: Timestamp::now(), endings: endings.collect() };
        let failure = format!("its end is not in the journal {}", self.path.display());
        tokio::task::spawn_blocking(move || add_line(&self.file, &ended)).await?.context(failure)
    }
}

pub fn has_records(state: &Path) -> bool {
    state.join(FOLDER).exists()
}

/// The commands that were run on the cluster with this state folder, in no set order.
pub fn records(state: &Path) -> Vec<Result<CommandRecord>> {
    let folder = state.join(FOLDER);
    let files = match folder.read_dir() {
        Ok(files) => files.flatten().map(|file| file.path()),
        Err(_) if !folder.exists() => return Vec::new(),
        Err(error) => return vec![Err(error).context(format!("cannot read {}", folder.display()))],
    };
    let read = |path: PathBuf| {
        CommandRecord::read(&path)
            .with_context(|| format!("cannot read the journal {}", path.display()))
    };
    files.filter(|path| path.extension().is_some_and(|it| it == "jsonl")).map(read).collect()
}

impl CommandRecord {
    fn read(path: &Path) -> Result<Self> {
        let is_running = apply::journal::is_running(path);
        let text = fs::read_to_string(path)?;
        // A line that a crash cut short counts for nothing.
        let mut lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let first = TextFile::new(path.display().to_string(), lines.next().unwrap_or_default());
        check_version(&first, FORMAT, VERSION)?;
        let ended = lines.next().map(serde_json::from_str).transpose()?;
        Ok(Self { path: path.to_owned(), begun: first.json()?, ended, is_running })
    }

    /// In name order.
    pub fn nodes(&self) -> Vec<NodeName> {
        let sets = self.begun.logins.values().flat_map(|set| nodeset::expand(set));
        let mut nodes = Vec::from_iter(sets.flatten());
        nodes.sort();
        nodes
    }

    /// In the words of a run's.
    pub fn state(&self) -> &'static str {
        match self {
            Self { ended: Some(_), .. } => "finished",
            Self { is_running: true, .. } => "running",
            _ => "interrupted",
        }
    }

    /// Each ending with those of its nodes that are chosen, if any are.
    pub fn endings(
        &self,
        chosen: &dyn Fn(&NodeName) -> bool,
    ) -> Vec<(&RecordedEnding, Vec<NodeName>)> {
        let all = self.ended.iter().flat_map(|it| &it.endings).map(|ending| {
            let nodes = nodeset::expand(&ending.nodes).unwrap_or_default();
            (ending, Vec::from_iter(nodes.into_iter().filter(chosen)))
        });
        all.filter(|(_, nodes)| !nodes.is_empty()).collect()
    }

    /// As the log tells it.
    pub fn story(&self, chosen: &dyn Fn(&NodeName) -> bool) -> Vec<TonedLine> {
        let CommandBegun { id, time, user, origin, command, logins, seconds, .. } = &self.begun;
        let (time, state) = (crate::model::text::clock_with_seconds(*time), self.state());
        let mut lines = vec![
            (Tone::Heading, format!("exec {id}  {command}  ({origin})")),
            (Tone::Plain, format!("  {time}  exec by {user}, {state}")),
        ];
        let logins = logins.iter().map(|(user, nodes)| format!("    as {user} on {nodes}"));
        lines.extend(logins.map(|line| (Tone::Plain, line)));
        let unapproved = self.begun.without_approval.iter();
        lines.extend(unapproved.map(|why| (Tone::Warning, format!("    without approval: {why}"))));
        for (ending, nodes) in self.endings(chosen) {
            let words = ending_words(&ending.ending, (ending.status, ending.reason.as_deref()));
            let tone = if ending.status == Some(0) { Tone::Plain } else { Tone::Warning };
            lines.push((tone, format!("      {}: {words}", nodeset::fold(&nodes))));
        }
        if state == "interrupted" {
            let text =
                format!("    its end was not seen; each node was to end it after {seconds} s");
            lines.push((Tone::Warning, text));
        }
        lines.into_iter().map(|(tone, text)| (tone, inert(&text).into_owned())).collect()
    }
}
