//! `kilter discover`.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use indexmap::IndexMap;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::cli::{Context, Status, output};
use crate::cluster::{Cluster, Nodes};
use crate::model::NodeName;
use crate::ops::discover::{HOURS, NodePools, ReservationTerms};
use crate::resources::discover::{BadEvent, RequestBook, ReservationOwner};
use crate::slurm::state::Word;
use crate::watch::requests::Discovery;

const LINE_LIMIT: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The home partition; Slurm's others become outside pools
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// Another inventory, as an outside pool; may be repeated
    #[arg(long = "pool", value_name = "FILE")]
    pools: Vec<PathBuf>,
    /// Act on the stored requests, which outlast the stream and which a watcher keeps served
    #[arg(long, conflicts_with_all = ["partition", "pools", "from"])]
    keep: bool,
    /// Keep a plan here that reserves the answers in Slurm; nothing is changed until it is applied
    #[arg(short, long, value_name = "PLAN")]
    output: Option<PathBuf>,
    /// Who may use the reservation of a request that names nobody
    #[arg(long, value_name = "NAME", requires = "output")]
    user: Option<Word>,
    /// As --user, for an account
    #[arg(long, value_name = "NAME", requires = "output")]
    account: Option<Word>,
    /// How long a new reservation lasts
    #[arg(long, value_name = "N", default_value_t = HOURS, requires = "output")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    hours: u16,
}

#[derive(Serialize)]
struct Line<'a> {
    /// Of the input; none where the fleet changed by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    requests: IndexMap<&'a str, Answer<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Answer<'a> {
    Served {
        nodes: &'a [NodeName],
        outside: Vec<&'a NodeName>,
        pools: BTreeSet<&'a str>,
        swaps: usize,
    },
    Waiting {
        reason: &'a str,
    },
}

fn answers(book: &RequestBook) -> IndexMap<&str, Answer<'_>> {
    let answers = book.requests.iter().map(|request| {
        let answer = match &request.reason {
            Some(reason) => Answer::Waiting { reason },
            None => Answer::Served {
                nodes: &request.nodes,
                outside: request.outside.keys().collect(),
                pools: request.outside.values().map(String::as_str).collect(),
                swaps: request.swaps,
            },
        };
        (&*request.name, answer)
    });
    answers.collect()
}

/// The lines of standard input. Of one that is too long, only enough is kept to tell so.
fn lines() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, lines) = mpsc::channel(16);
    std::thread::spawn(move || {
        let decoder = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(io::stdin());
        let mut input = io::BufReader::new(decoder);
        let mut next = || {
            let mut line = Vec::new();
            input.by_ref().take(LINE_LIMIT as u64 + 1).read_until(b'\n', &mut line)?;
            if line.len() > LINE_LIMIT && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            Ok((!line.is_empty()).then_some(line))
        };
        std::iter::from_fn(|| next().transpose()).try_for_each(|line| sender.blocking_send(line))
    });
    lines
}

impl Arguments {
    fn node_pools(&self, cx: &Context) -> Result<NodePools> {
        let (home, mut pools) = (cx.cluster_or_slurms()?, Vec::new());
        for path in &self.pools {
            let mut options = cx.global.resolve()?;
            let live = matches!(options.nodes, Nodes::Ssh);
            ensure!(live, "--pool is for live nodes; elsewhere, label outside nodes with a `pool`");
            (options.take, options.settings.inventory) = (Vec::new(), Some(path.clone()));
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            pools.push((name, Cluster::open(&options)?));
        }
        NodePools::new(home, self.partition.clone(), pools)
    }

    async fn save_plan(
        &self,
        discovery: &Discovery,
        book: &RequestBook,
        afresh: bool,
    ) -> Result<()> {
        let Some(path) = &self.output else { return Ok(()) };
        let [user, account] =
            [&self.user, &self.account].map(|it| it.as_ref().map(Word::to_string));
        let usual = ReservationOwner { user, account, job: None };
        let terms =
            ReservationTerms { usual, hours: self.hours, renews: self.keep, ..Default::default() };
        Ok(discovery.desk.node_pools.plan(book, &terms, afresh).await?.save(path)?)
    }

    pub async fn run(self, cx: &Context) -> Result<Status> {
        let node_pools = self.node_pools(cx)?;
        let opening = cx.waiting("Reading the nodes", async |control| {
            Discovery::open(node_pools, self.keep, control).await
        });
        let (mut discovery, mut lines, mut number, mut refused) =
            (opening.await?, lines(), 0, false);
        let mut interrupt = std::pin::pin!(tokio::signal::ctrl_c());
        let mut shown = discovery.desk.book();
        self.save_plan(&discovery, &shown, false).await?;
        while !output::reader_left() {
            let (book, line, error) = tokio::select! {
                _ = &mut interrupt => break,
                book = discovery.changed() => (book?, None, None),
                text = lines.recv() => {
                    let Some(text) = text.transpose().context("cannot read the input")? else { break };
                    number += 1;
                    let told = match text.len() > LINE_LIMIT {
                        true => Err(format!("a line has at most {LINE_LIMIT} bytes")),
                        false => match discovery.tell(&text).await {
                            Err(error) => Err(error.downcast::<BadEvent>()?.to_string()),
                            Ok(book) => Ok(book),
                        },
                    };
                    let error = told.as_ref().err().cloned();
                    (told.unwrap_or_else(|_| discovery.desk.book()), Some(number), error)
                }
            };
            let is_news = line.is_some() || book.has_moved_since(&shown);
            // The plan is there before the answer is, for whoever acts on the answer. They may have
            // applied the last one, so Slurm is asked again, unless another line is waiting.
            self.save_plan(&discovery, &book, is_news && lines.is_empty()).await?;
            refused |= error.is_some();
            if is_news {
                output::json(&Line { line, error, requests: answers(&book) })?;
            }
            shown = book;
        }
        Ok(Status::look_if(refused || shown.is_any_waiting()))
    }
}
