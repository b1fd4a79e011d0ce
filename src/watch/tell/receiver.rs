//! The kinds of receiver, and handing one an event.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::process::Command;

use super::alertmanager::Alertmanager;
use super::event::{Happening, ProblemEvent};
use super::http::Endpoint;
use crate::cluster::notify::{NotifySettings, without_urls};
use crate::cluster::settings::from_home;
use crate::model::text::{clipped, sha256};
use crate::transport::child;

const PROGRAM_DEADLINE: Duration = Duration::from_secs(30);

type Print = Arc<dyn Fn(&ProblemEvent) -> Result<()> + Send + Sync>;

/// Someone to tell.
pub struct Receiver {
    /// For people. It is free of secrets.
    pub name: String,
    /// For history. The same receiver has the same one in every run.
    pub(super) key: String,
    pub(super) way: Way,
}

/// How a receiver is reached.
pub(super) enum Way {
    Output(Print),
    Program { path: PathBuf, arguments: Vec<String> },
    Webhook(Endpoint),
    Alertmanager(Alertmanager),
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// A pager that cannot be run is better found at the start than at night.
fn program(line: &str, folder: &Path) -> Result<(String, Way)> {
    let words =
        if folder.join(line).is_file() { Some(vec![line.to_owned()]) } else { shlex::split(line) };
    let words = words.context("it has a quote that is not closed")?;
    let (first, arguments) = words.split_first().context("it is empty")?;
    let search = std::env::var_os("PATH").filter(|_| !first.contains('/')).unwrap_or_default();
    let on_path =
        std::env::split_paths(&search).filter(|it| it.is_absolute()).map(|it| it.join(first));
    let path = on_path.chain([folder.join(from_home(first.as_ref())?)]).find(|it| is_program(it));
    let path = path.with_context(|| {
        format!("cannot run `{}`; check its path and its mode", without_urls(first))
    })?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok((name, Way::Program { path: std::path::absolute(path)?, arguments: arguments.to_vec() }))
}

impl Receiver {
    /// The watcher's own output, which also has notes and silenced problems.
    pub fn output(print: impl Fn(&ProblemEvent) -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            name: "standard output".to_owned(),
            key: "output".to_owned(),
            way: Way::Output(Arc::new(print)),
        }
    }

    /// A program's path is relative to `folder`. Nobody is contacted.
    pub fn all(settings: &NotifySettings, folder: &Path) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        let mut add = |kind: &str, written: &str, made: Result<(String, Way)>| {
            let (shown, way) = made.with_context(|| format!("cannot use the {kind} to notify"))?;
            let (key, plain) =
                (sha256(format!("{kind} {written}").as_bytes()), format!("{kind} {shown}"));
            let numbered =
                (1..).map(|nth| if nth == 1 { plain.clone() } else { format!("{plain} #{nth}") });
            let name = numbered.into_iter().find(|name| all.iter().all(|it| it.name != *name));
            if all.iter().all(|it| it.key != key) {
                all.push(Self { name: name.unwrap_or_default(), key, way });
            }
            anyhow::Ok(())
        };
        for line in &settings.program {
            add("program", line, program(line, folder))?;
        }
        for url in &settings.webhook {
            add("webhook", url, Endpoint::new(url).map(|it| (it.host.clone(), Way::Webhook(it))))?;
        }
        for url in &settings.alertmanager {
            let server = Alertmanager::new(url);
            add(
                "alertmanager",
                url,
                server.map(|it| (it.host().to_owned(), Way::Alertmanager(it))),
            )?;
        }
        Ok(all)
    }

    pub(super) fn pages(&self) -> bool {
        !matches!(self.way, Way::Output(_))
    }

    /// Tells of a made-up problem and of its end, so that no pager is left with it.
    pub async fn try_out(&self, event: &ProblemEvent) -> Result<()> {
        self.send(event).await?;
        if matches!(self.way, Way::Alertmanager(_)) {
            return Ok(());
        }
        let mut end = ProblemEvent { happening: Happening::Cleared, ..event.clone() };
        end.problem.cleared = Some(event.time);
        self.send(&end).await
    }

    /// One attempt. A failure's text is free of secrets.
    pub(super) async fn send(&self, event: &ProblemEvent) -> Result<()> {
        match &self.way {
            Way::Output(print) => {
                let (print, event) = (print.clone(), event.clone());
                // Whoever reads the output may have stopped.
                tokio::task::spawn_blocking(move || print(&event)).await?
            }
            Way::Program { path, arguments } => run(path, arguments, event).await,
            Way::Webhook(endpoint) => endpoint.post("", &event.json()).await,
            Way::Alertmanager(server) => server.send_briefly(event).await,
        }
    }
}

async fn run(path: &Path, arguments: &[String], event: &ProblemEvent) -> Result<()> {
    let mut command = Command::new(path);
    command.args(arguments).env("KILTER_EVENT", event.happening.name());
    command.env("KILTER_SEVERITY", event.problem.symptom.severity.name());
    command.env("KILTER_TEXT", event.text());
    let line = serde_json::to_string(&event.json())? + "\n";
    let fed = child::feed(command, line.as_bytes(), PROGRAM_DEADLINE).await;
    let ended = fed.map_err(|why| anyhow!("it {why}"))?;
    let said = String::from_utf8_lossy(&ended.stderr);
    let said = said.lines().rfind(|line| !line.trim().is_empty());
    let said = said.map(|line| format!(" ({})", clipped(&without_urls(line.trim()), 200)));
    ensure!(ended.status.success(), "it ended with {}{}", ended.status, said.unwrap_or_default());
    Ok(())
}
