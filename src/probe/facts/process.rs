//! Finding a daemon: through its pid file, or among the processes of its unit's cgroup.

use super::shown::Shown;
use super::{Pattern, input::texts};
use crate::model::request::Source;

/// The most processes that are looked at. A unit's cgroup may also hold what the daemon started.
const CANDIDATES: usize = 256;

/// How a probe finds a daemon, and which of its files it reads.
#[derive(Debug)]
pub struct Process {
    /// Each lists process ids, one to a line.
    pub pid_files: Vec<Pattern>,
    /// The program's name, which tells it from its children, and from the heir of an old id.
    pub name: Option<String>,
    /// Under /proc/PID.
    pub file: String,
}

impl Process {
    fn lists(&self) -> Source {
        Source::Files(texts(&self.pid_files))
    }

    fn pids(&self, shown: &Shown) -> Vec<u32> {
        let lists = shown.entries(&self.lists()).unwrap_or_default().iter();
        let words = lists.flat_map(|list| list.text.as_deref().unwrap_or("").split_whitespace());
        words.filter_map(|word| word.parse().ok()).take(CANDIDATES).collect()
    }

    fn files(&self, pids: &[u32]) -> Source {
        let paths = |pid| ["comm", &self.file].map(|name| format!("/proc/{pid}/{name}").into());
        Source::Contents(pids.iter().flat_map(paths).collect())
    }

    pub fn sources(&self, shown: &Shown) -> Vec<Source> {
        let pids = self.pids(shown);
        [self.lists()].into_iter().chain((!pids.is_empty()).then(|| self.files(&pids))).collect()
    }

    /// The file's text; `None` if no such process runs.
    pub fn text<'a>(&self, shown: &'a Shown) -> Result<Option<&'a str>, String> {
        shown.entries(&self.lists())?;
        let pids = self.pids(shown);
        let (files, mut failure) = (self.files(&pids), None);
        for pid in pids {
            let text = |name: &str| shown.text(&files, &format!("/proc/{pid}/{name}"));
            let names = text("comm").ok().flatten().zip(self.name.as_deref());
            if names.is_none_or(|(own, wanted)| own.trim_end() == wanted) {
                match text(&self.file) {
                    Ok(Some(text)) => return Ok(Some(text)),
                    Ok(None) => {}
                    Err(why) => failure = Some(why),
                }
            }
        }
        failure.map_or(Ok(None), Err)
    }
}
