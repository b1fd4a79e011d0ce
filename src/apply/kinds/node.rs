//! A node, as steps use it.

use super::Trouble;
use crate::model::change::{Change, IDLE_LOAD, Outcome};
use crate::model::request::{Answer, Source};
use crate::plan::never_touch;
use crate::transport::{Lane, Link, Permit, WriteError};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
/// A container keeps the kernel's boot id when it restarts, but gets a new first process.
const INIT: &str = "/proc/1/stat";

/// Whether two readings are of different boots. A part that either lacks says nothing.
pub(super) fn rebooted(then: &str, now: &str) -> bool {
    let mut parts = then.split(' ').zip(now.split(' '));
    parts.any(|(then, now)| then != now && !then.is_empty() && !now.is_empty())
}

/// The boot's id and when its first process started, as far as the login may read them.
fn boot(answer: Option<&Answer>) -> Option<String> {
    let Answer::Files(entries) = answer? else { return None };
    let text = |path| entries.iter().find(|it| it.path == path)?.text.as_deref().ok();
    // It is the 22nd field, and the second is a name in brackets that may hold spaces.
    let start = text(INIT).and_then(|stat| stat.rsplit_once(") ")?.1.split(' ').nth(19));
    let id = text(BOOT_ID);
    id.or(start).map(|_| format!("{} {}", id.unwrap_or(""), start.unwrap_or("")))
}

/// A link to a node, with the permit to write through it.
#[derive(Clone, Copy)]
pub struct TargetNode<'a> {
    pub link: &'a dyn Link,
    pub permit: Permit,
}

impl TargetNode<'_> {
    async fn ask(self, sources: &[Source]) -> Result<Vec<Answer>, Trouble> {
        let answers = self.link.read(Lane::Slow, sources).await;
        answers.map_err(|why| Trouble::Unreachable(format!("unreachable: {why}")))
    }

    /// For each answer, what it shows of the one file that was asked for. `None` is no file.
    fn texts(path: &str, answers: Vec<Answer>) -> Result<Vec<Option<String>>, Trouble> {
        let texts = answers.into_iter().map(|answer| match answer {
            Answer::Files(entries) => {
                entries.into_iter().next().map(|entry| entry.text).transpose()
            }
            Answer::Unread(why) => Err(why),
            Answer::Output(output) => Ok(Some(output.stdout)),
            Answer::Lines(lines) => Ok(Some(lines)),
        });
        let texts = texts.collect::<Result<_, _>>();
        texts.map_err(|why| Trouble::Failed(format!("cannot read {path}: {why}")))
    }

    /// A file that is about to be written.
    pub(super) async fn read(self, path: &str) -> Result<Option<String>, Trouble> {
        Self::guarded(path, self.ask(&Self::sources(path)).await?)
    }

    /// A running value that is about to be written, and the node's boot.
    pub(super) async fn read_in_boot(
        self,
        path: &str,
    ) -> Result<(Option<String>, Option<String>), Trouble> {
        let mut sources = Self::sources(path);
        sources.push(Source::Files(vec![BOOT_ID.into(), INIT.into()]));
        let mut answers = self.ask(&sources).await?;
        let boot = boot(answers.pop().as_ref());
        Ok((Self::guarded(path, answers)?, boot))
    }

    fn sources(path: &str) -> Vec<Source> {
        vec![Source::Paths(vec![path.into()]), Source::Contents(vec![path.into()])]
    }

    /// A link is no way round what is never written.
    fn guarded(path: &str, answers: Vec<Answer>) -> Result<Option<String>, Trouble> {
        let mut texts = Self::texts(path, answers)?.into_iter();
        if let Some(target) = texts.next().flatten()
            && let Some(why) = never_touch(&target)
        {
            return Err(Trouble::Failed(format!("{path} leads to {target}, never written: {why}")));
        }
        Ok(texts.next().flatten())
    }

    pub async fn require_idle(self) -> Result<(), Trouble> {
        let path = "/proc/loadavg";
        let answers = self.ask(&[Source::Files(vec![path.into()])]).await?;
        let shown = Self::texts(path, answers)?.pop().flatten();
        let load = shown.and_then(|text| text.split_whitespace().next()?.parse::<f64>().ok());
        match load {
            Some(load) if load < IDLE_LOAD => Ok(()),
            Some(_) => Err(Trouble::Moved(
                "high risk, and the node is busy; resume once it is idle".into(),
            )),
            None => Err(Trouble::Moved("high risk, and the node's load is unknown".into())),
        }
    }

    pub async fn change(self, change: &Change) -> Result<(), Trouble> {
        match self.link.change(self.permit, change).await {
            Ok(Outcome::Done) => Ok(()),
            Ok(Outcome::Moved { found }) => Err(Trouble::Moved(found)),
            Ok(Outcome::Failed { reason }) => Err(Trouble::Failed(reason)),
            Err(WriteError::NotSent(why)) => {
                Err(Trouble::Unreachable(format!("unreachable: {why}")))
            }
            Err(WriteError::Lost(why)) => Err(Trouble::Lost(why.reason)),
        }
    }
}
