//! `kilter allow`.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::{Context, Status, output};
use crate::cluster::{Cluster, Options};
use crate::drift::intent::expiry;
use crate::model::text::count;
use crate::model::{NodeName, nodeset};
use crate::ops::allow::{
    self, Approval, ApprovalKind, ApprovalSignature, AskedApproval, ListedApproval,
};
use crate::ops::{balance, runs};
use crate::plan::changes::labelled;

const RUNS_SHOWN: usize = 3;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let the watcher change Slurm unattended, within limits; alone, list the approvals
    #[command(after_help = "Examples:\n  kilter allow weights --until 7d --reason 'even heat'\n  \
        kilter allow drains -w @gpu --cap 2 --until 3d --reason 'long weekend'\n  kilter allow\n  \
        kilter allow revoke 1b2c3d4e")]
    Allow {
        #[command(subcommand)]
        what: Option<What>,
    },
}

#[derive(clap::Subcommand)]
pub enum What {
    /// Keep Slurm's node weights following the heat
    #[command(after_help = "Example:\n  kilter allow weights --until 7d --reason 'even heat'")]
    Weights(AllowArguments),
    /// Keep kilter-* reservations following the requests for nodes
    #[command(
        after_help = "Example:\n  kilter allow reservations --until 30d --reason 'elastic jobs'"
    )]
    Reservations(AllowArguments),
    /// Drain a few nodes that have a critical problem, and undrain them once they are well
    #[command(
        after_help = "Example:\n  kilter allow drains --cap 2 --until 3d --reason 'long weekend'"
    )]
    Drains(AllowArguments),
    /// Be the second login for an approval, under require_approval
    #[command(after_help = "Example:\n  kilter allow approve 1b2c3d4e")]
    Approve {
        /// The approval's id or its beginning, or its kind
        id: String,
    },
    /// End an approval now, and put back the weights that it changed
    #[command(after_help = "Example:\n  kilter allow revoke weights")]
    Revoke {
        /// The approval's id or its beginning, or its kind
        id: String,
    },
}

#[derive(clap::Args)]
pub struct AllowArguments {
    /// When it ends: 8h, 7d or 2027-03-01, within 90 days
    #[arg(long, value_name = "TIME")]
    until: String,
    /// Why, for the next admin
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// The most nodes weighed in a turn [default: a tenth, at least 32], reserved [half] or drained [2]
    #[arg(long, value_name = "N")]
    cap: Option<usize>,
    /// Show the terms, and stop there
    #[arg(long)]
    dry_run: bool,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Allow { what } = self;
        match what {
            None => list(cx),
            Some(What::Weights(terms)) => terms.give(cx, ApprovalKind::Weights).await,
            Some(What::Reservations(terms)) => terms.give(cx, ApprovalKind::Reservations).await,
            Some(What::Drains(terms)) => terms.give(cx, ApprovalKind::Drains).await,
            Some(What::Approve { id }) => approve(cx, &id).await,
            Some(What::Revoke { id }) => revoke(cx, &id).await,
        }
    }
}

fn text(heading: String, lines: Vec<(&str, String)>) -> String {
    let lines =
        lines.into_iter().flat_map(|(label, text)| labelled(&format!("  {label}"), 12, &text));
    lines.fold(heading, |all, line| all + "\n" + &*line)
}

async fn confirm(cx: &Context, approval: &Approval) -> Result<()> {
    let (kind, nodes) = (approval.kind.name(), approval.nodes.len());
    let question = format!(
        "\nAllow {kind} on {}, unattended? Type the number of nodes to go ahead:",
        count(nodes, "node")
    );
    cx.confirm(&question, &nodes.to_string()).await
}

impl AllowArguments {
    async fn give(self, cx: &Context, kind: ApprovalKind) -> Result<Status> {
        let Self { until, reason, cap, dry_run } = self;
        let (until, cluster) = (expiry(&until, Timestamp::now())?, cx.cluster_or_slurms()?);
        if !dry_run {
            cluster.permit()?;
        }
        let nodes = cluster.chosen();
        let draft =
            allow::draft(&cluster, AskedApproval { kind, nodes, cap, until, reason }).await?;
        let (approval, mut lines) = (&draft.approval, draft.approval.terms());
        lines.extend(draft.warnings.iter().map(|it| ("note", it.clone())));
        let preview = text(format!("A standing approval for {}", approval.origin), lines);
        if dry_run && !cx.global.json {
            return output::print(preview).map(|()| Status::Well);
        }
        output::note(preview);
        if dry_run {
            return output::json(&ApprovalJson { state: "draft", ..terms_json(approval) })
                .map(|()| Status::Well);
        }
        confirm(cx, approval).await?;
        allow::confirm(&cluster, approval)?;
        report(cx, &approval.id, "")
    }
}

/// Those of the cluster that the options name or, if they name none, of every cluster.
fn approvals(options: &Options) -> Result<Vec<ListedApproval>> {
    allow::list(&runs::state_folders(options)?, options.settings.require_approval)
}

/// By the beginning of its id or, if it has not ended, by its kind.
fn find(options: &Options, name: &str) -> Result<ListedApproval> {
    let (name, mut all) = (name.trim().to_lowercase(), approvals(options)?);
    all.retain(|it| {
        let is_current = !it.approval.state(Timestamp::now()).has_ended() || it.is_unfinished();
        let is_of_kind = it.approval.kind.name() == name && is_current;
        is_of_kind || !name.is_empty() && it.approval.id.starts_with(&name)
    });
    ensure!(all.len() < 2, "{name} could be any of {} approvals; give the whole id", all.len());
    all.pop().with_context(|| format!("there is no approval {name:?}; kilter allow lists them"))
}

fn find_to_change(options: &Options, name: &str) -> Result<ListedApproval> {
    ensure!(
        !options.settings.read_only,
        "Kilter is read-only here, so nothing was changed; run it without --read-only"
    );
    find(options, name)
}

fn heading(approval: &Approval) -> String {
    let Approval { id, kind, origin, .. } = approval;
    format!(
        "approval {id}  {}, {}  ({origin})",
        kind.name(),
        approval.state(Timestamp::now()).name()
    )
}

async fn approve(cx: &Context, name: &str) -> Result<Status> {
    let ListedApproval { approval, state, .. } = find_to_change(&cx.global.resolve()?, name)?;
    allow::may_second(&approval)?;
    output::note(text(heading(&approval), approval.terms()));
    confirm(cx, &approval).await?;
    allow::second(&state, &approval)?;
    report(cx, &approval.id, "")
}

async fn revoke(cx: &Context, name: &str) -> Result<Status> {
    let options = cx.global.resolve()?;
    let listed = find_to_change(&options, name)?;
    let Approval { id, kind, .. } = &listed.approval;
    if listed.approval.state(Timestamp::now()).has_ended() && !listed.is_unfinished() {
        return report(cx, id, "");
    }
    output::note(text(heading(&listed.approval), listed.lines()));
    cx.confirm(&format!("\nEnd approval {id}? Type revoke to go ahead:"), "revoke").await?;
    allow::revoke(&listed.state, &listed.approval)?;
    let mut back = Vec::new();
    if *kind == ApprovalKind::Weights {
        let put_back =
            async |control: &_| balance::put_back(&*cluster_of(options, &listed)?, control).await;
        back = (cx.waiting("putting weights back", put_back).await).with_context(|| {
            format!(
                "approval {id} has ended, but its weights are not back; a watcher will keep trying"
            )
        })?;
    }
    let back =
        (!back.is_empty()).then(|| format!(" {} got the old weights back.", nodeset::fold(&back)));
    report(cx, id, &back.unwrap_or_default())
}

/// Where the options name no nodes, the approval's own lead to its cluster, or else Slurm's do.
fn cluster_of(options: Options, listed: &ListedApproval) -> Result<Arc<Cluster>> {
    let mut ways = vec![options.clone()];
    if !options.names_nodes() {
        ways.push(options);
        ways[0].take = vec![nodeset::fold(&listed.approval.nodes)];
        ways[1].settings.inventory = Some("slurm".into());
    }
    for way in ways {
        let cluster = Cluster::open(&way)?;
        if cluster.state == listed.state {
            return Ok(cluster);
        }
    }
    bail!("it is for {}; give the -i and -F that it was made with", listed.approval.origin)
}

fn report(cx: &Context, id: &str, more: &str) -> Result<Status> {
    let listed = find(&cx.global.resolve()?, id)?;
    match (cx.global.json, listed.approval.state(Timestamp::now()).name()) {
        (true, _) => output::json(&approval_json(&listed))?,
        (_, state) => output::print(format!("Approval {id} is {state}.{more}"))?,
    }
    Ok(Status::look_if(listed.is_unfinished()))
}

fn list(cx: &Context) -> Result<Status> {
    let all = approvals(&cx.global.resolve()?)?;
    let status = Status::look_if(all.iter().any(ListedApproval::is_unfinished));
    if cx.global.json {
        return output::json(&ApprovalsJson { approvals: all.iter().map(approval_json).collect() })
            .map(|()| status);
    }
    let tell = |listed: &ListedApproval| {
        let ListedApproval { approval, runs, .. } = listed;
        let on_record = match runs.len() {
            0 => "none".to_owned(),
            runs => format!("{runs} on record: kilter log --approval {}", approval.id),
        };
        if approval.state(Timestamp::now()).has_ended() && !listed.is_unfinished() {
            let lines = vec![("reason", approval.reason.clone()), ("runs", on_record)];
            return text(heading(approval), lines) + "\n";
        }
        let mut lines = listed.lines();
        lines.push(("runs", on_record));
        let latest =
            runs.iter().take(RUNS_SHOWN).map(|it| format!("    {}\n", allow::run_line(it)));
        text(heading(approval), lines) + "\n" + &*String::from_iter(latest)
    };
    match all.is_empty() {
        true => output::print("There is no standing approval, so a watcher changes nothing.")?,
        false => output::print(Vec::from_iter(all.iter().map(tell)).join("\n"))?,
    }
    Ok(status)
}

#[derive(Serialize)]
struct ApprovalsJson<'a> {
    approvals: Vec<ApprovalJson<'a>>,
}

#[derive(Serialize)]
struct ApprovalJson<'a> {
    id: &'a str,
    kind: &'static str,
    state: &'static str,
    cluster: &'a str,
    slurm: &'a str,
    nodes: Vec<&'a NodeName>,
    cap: usize,
    until: Timestamp,
    reason: &'a str,
    confirmed: SignatureJson<'a>,
    seconded: Option<SignatureJson<'a>>,
    revoked: Option<SignatureJson<'a>>,
    replaced_by: Option<&'a str>,
    changed: &'a [NodeName],
    left_alone: &'a [NodeName],
    runs: Vec<ApprovedRunJson<'a>>,
}

#[derive(Serialize)]
struct SignatureJson<'a> {
    by: &'a str,
    time: Timestamp,
}

/// All but `run` and `time` are null if its journal is damaged.
#[derive(Serialize)]
struct ApprovedRunJson<'a> {
    run: &'a str,
    time: Timestamp,
    title: Option<String>,
    nodeset: Option<String>,
    state: Option<String>,
}

fn terms_json(approval: &Approval) -> ApprovalJson<'_> {
    fn signature(it: &ApprovalSignature) -> SignatureJson<'_> {
        SignatureJson { by: &it.by, time: it.time }
    }
    ApprovalJson {
        id: &approval.id,
        kind: approval.kind.name(),
        state: approval.state(Timestamp::now()).name(),
        cluster: &approval.origin.cluster,
        slurm: &approval.controller,
        nodes: approval.nodes.iter().collect(),
        cap: approval.cap,
        until: approval.until,
        reason: &approval.reason,
        confirmed: signature(&approval.confirmed),
        seconded: approval.seconded.as_ref().map(signature),
        revoked: approval.revoked.as_ref().map(signature),
        replaced_by: approval.replaced_by.as_deref(),
        changed: &[],
        left_alone: &[],
        runs: Vec::new(),
    }
}

fn approval_json(listed: &ListedApproval) -> ApprovalJson<'_> {
    let ListedApproval { approval, runs, changed, left_alone, .. } = listed;
    let runs = runs.iter().map(|journal| {
        let summary =
            journal.summary().ok().map(|it| (Some(it.title), Some(it.nodes), Some(it.state)));
        let (title, nodeset, state) = summary.unwrap_or_default();
        ApprovedRunJson { run: journal.run(), time: journal.order, title, nodeset, state }
    });
    ApprovalJson { changed, left_alone, runs: runs.collect(), ..terms_json(approval) }
}
