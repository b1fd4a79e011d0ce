//! `kilter watch`.

mod listen;
mod metrics;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use futures_util::future::join_all;
use jiff::Timestamp;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::{Context, Status, output};
use crate::cluster::notify::NotifySettings;
use crate::cluster::{Cluster, settings};
use crate::model::text::count;
use crate::watch::Watcher;
use crate::watch::tell::{ProblemEvent, Receiver, Teller};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep looking with nobody there, and tell of each problem
    #[command(after_help = "Examples:\n  kilter watch -i hosts.toml --notify ./page-me\n  \
        kilter watch --alertmanager http://monitor:9093 --listen 127.0.0.1:9817")]
    Watch(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Run this for each event, with its JSON on standard input
    #[arg(long, value_name = "PROGRAM")]
    notify: Vec<String>,
    /// POST each event's JSON here. Keep a secret URL in config.toml, where ps does not show it
    #[arg(long, value_name = "URL")]
    webhook: Vec<String>,
    /// Send problems to this Alertmanager as alerts
    #[arg(long, value_name = "URL")]
    alertmanager: Vec<String>,
    /// Serve Prometheus metrics at /metrics
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Send each receiver a made-up problem, and exit
    #[arg(long)]
    test: bool,
}

#[derive(Serialize)]
struct TrialJson<'a> {
    receiver: &'a str,
    error: Option<String>,
}

#[derive(Serialize)]
struct TrialsJson<'a> {
    receivers: Vec<TrialJson<'a>>,
}

impl Arguments {
    /// The receivers and the address to listen on, from the flags or else the settings.
    fn resolve(self, cluster: &Cluster) -> Result<(Vec<Receiver>, Option<String>)> {
        let Self { notify: program, webhook, alertmanager, listen, .. } = self;
        let folder =
            if program.is_empty() { settings::config_folder()? } else { Path::new(".").to_owned() };
        // Trying the demo must not wake whoever is on call.
        let configured = cluster.demo.is_none().then(|| cluster.settings.notify.clone());
        let all = NotifySettings { program, webhook, alertmanager, listen }
            .over(configured.unwrap_or_default());
        Ok((Receiver::all(&all, &folder)?, all.listen))
    }
}

async fn try_out(cx: &Context, cluster: &Cluster, receivers: &[Receiver]) -> Result<Status> {
    ensure!(
        !receivers.is_empty(),
        "there is no receiver to test; name one with --notify, --webhook or --alertmanager"
    );
    let event = ProblemEvent::trial(cluster.origin.cluster.clone(), Timestamp::now());
    let outcomes = join_all(receivers.iter().map(|it| it.try_out(&event))).await;
    let trials = receivers.iter().zip(outcomes).map(|(receiver, outcome)| TrialJson {
        receiver: &receiver.name,
        error: outcome.err().map(|error| format!("{error:#}")),
    });
    let receivers: Vec<_> = trials.collect();
    let status = Status::look_if(receivers.iter().any(|it| it.error.is_some()));
    if cx.global.json {
        return output::json(&TrialsJson { receivers }).map(|()| status);
    }
    for TrialJson { receiver, error } in receivers {
        output::print(format!(
            "{receiver}: {}",
            error.map_or("told".to_owned(), |why| format!("failed: {why}"))
        ))?;
    }
    Ok(status)
}

/// `unread` is notified once nobody reads the output.
fn printer(is_json: bool, unread: Arc<Notify>) -> Receiver {
    Receiver::output(move |event| {
        match is_json {
            true => output::json(&event.json())?,
            false => output::print(format!("{} {}", event.time.strftime("%FT%TZ"), event.line()))?,
        }
        if output::reader_left() {
            unread.notify_one();
        }
        Ok(())
    })
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let (Self::Watch(arguments), cluster) = (self, cx.cluster_or_slurms()?);
        let is_test = arguments.test;
        let (mut receivers, address) = arguments.resolve(&cluster)?;
        if is_test {
            return try_out(cx, &cluster, &receivers).await;
        }
        let global = cx.global.clone();
        let watcher = Watcher::start(cluster.clone(), Arc::new(move || global.resolve()))?;
        let mut terminations = signal(SignalKind::terminate())?;
        let (watch, unread, start) =
            (watcher.watch.clone(), Arc::new(Notify::new()), Timestamp::now());

        let mut greeting = format!("Watching {}", count(cluster.hosts.len(), "node"));
        let names = Vec::from_iter(receivers.iter().map(|it| &*it.name)).join(", ");
        greeting.extend((!names.is_empty()).then(|| format!("; telling {names}")));
        let only_prints = receivers.is_empty() && address.is_none();
        receivers.push(printer(cx.global.json, unread.clone()));
        let (teller, mut parts) = (Teller::new(receivers, output::note), JoinSet::new());
        if let Some(address) = address {
            let (listener, watch, teller) =
                (listen::bind(&address).await?, watch.clone(), teller.clone());
            greeting += &format!("; metrics at http://{}/metrics", listener.local_addr()?);
            parts.spawn(listen::serve(listener, move || {
                metrics::page(&watch, &teller.deliveries(), start)
            }));
        }
        let open = cluster
            .open_problems()
            .map_or(0, |all| all.iter().filter(|it| it.needs_a_look()).count());
        greeting.extend(
            (open > 0).then(|| format!("; {} still open (kilter status)", count(open, "problem"))),
        );
        output::note(greeting);
        if let Err(why) = &watcher.socket {
            output::note(format!("warning: {why:#}; consoles cannot attach"));
        }

        parts.spawn(teller.run(watch.clone()));
        parts.spawn(watch.run());
        tokio::select! {
            // Half a watcher would pass for a whole one. Its service starts it again.
            _ = parts.join_next() => bail!("a bug in Kilter has ended the watch"),
            () = unread.notified(), if only_prints => {}
            _ = terminations.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        Ok(Status::Well)
    }
}
