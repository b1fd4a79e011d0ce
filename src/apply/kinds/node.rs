//! A node, as steps use it.

use super::Trouble;
use crate::model::change::{Change, IDLE_LOAD, Outcome};
use crate::model::request::{Answer, Source};
use crate::plan::never_touch;
use crate::transport::{Lane, Link, Permit, WriteError};

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub link: &'a dyn Link,
    pub permit: Permit,
}

impl Node<'_> {
    /// For each source, what it shows of the one file that it names. `None` is no file.
    async fn ask(self, path: &str, sources: &[Source]) -> Result<Vec<Option<String>>, Trouble> {
        let answers = self.link.read(Lane::Slow, sources).await;
        let answers = answers.map_err(|why| Trouble::Unreachable(format!("unreachable: {why}")))?;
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

    /// A file that is about to be written. A link is no way round what is never written.
    pub(super) async fn read(self, path: &str) -> Result<Option<String>, Trouble> {
        let sources = [Source::Paths(vec![path.into()]), Source::Contents(vec![path.into()])];
        let mut texts = self.ask(path, &sources).await?.into_iter();
        if let Some(target) = texts.next().flatten()
            && let Some(why) = never_touch(&target)
        {
            return Err(Trouble::Failed(format!("{path} leads to {target}, never written: {why}")));
        }
        Ok(texts.next().flatten())
    }

    pub async fn require_idle(self) -> Result<(), Trouble> {
        let path = "/proc/loadavg";
        let shown = self.ask(path, &[Source::Files(vec![path.into()])]).await?.pop().flatten();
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
