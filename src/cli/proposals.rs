//! `kilter propose`, `proposals`, `approve` and `reject`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::Serialize;

use super::runs::{self, PreviewJson, StepChoice, preview_json};
use super::{Context, Status, output};
use crate::apply::{Confirmation, Preview};
use crate::cluster::{Cluster, Nodes, Options};
use crate::model::text::{age, clipped, count};
use crate::ops;
use crate::ops::proposals::{Proposal, ProposalState, Proposals};
use crate::plan::{OriginKind, Plan};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put a plan before a second admin; changes no node
    #[command(after_help = "Example:\n  kilter propose plan.json --note 'ticket 4711'")]
    Propose {
        /// A plan, as written by -o
        plan: PathBuf,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        note: String,
        #[command(flatten)]
        choice: StepChoice,
    },
    /// List the plans that wait for approval or to be applied, or show one's preview
    #[command(after_help = "Examples:\n  kilter proposals\n  kilter proposals 61fa07ba")]
    Proposals {
        /// A proposal's id, or its beginning
        id: Option<String>,
        /// Those that were applied or rejected, or have lapsed, too
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Read another admin's proposal, and approve it. This guards against mistakes, not against root
    #[command(after_help = "Example:\n  kilter approve 61fa07ba")]
    Approve {
        /// A proposal's id, or its beginning
        id: String,
        /// For whoever applies it
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Reject a proposal, or withdraw your own
    #[command(
        after_help = "Example:\n  kilter reject 61fa07ba --note 'not before the maintenance'"
    )]
    Reject {
        /// A proposal's id, or its beginning
        id: String,
        /// Why
        #[arg(long, value_name = "TEXT")]
        note: String,
    },
}

#[derive(Serialize)]
struct ListJson<'a> {
    proposals: Vec<ProposalJson<'a>>,
}

#[derive(Serialize)]
struct ProposalJson<'a> {
    id: &'a str,
    state: &'static str,
    title: &'a str,
    cluster: &'a str,
    summary: &'a str,
    events: Vec<EventJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preview: Option<PreviewJson<'a>>,
}

#[derive(Serialize)]
struct EventJson<'a> {
    event: &'static str,
    user: &'a str,
    time: Timestamp,
    note: &'a str,
    run: Option<&'a str>,
}

fn proposal_json<'a>(proposal: &'a Proposal, preview: Option<&'a Preview>) -> ProposalJson<'a> {
    let events = proposal.events.iter().map(|it| EventJson {
        event: it.event.word(),
        user: &it.user,
        time: it.time,
        note: &it.note,
        run: it.run.as_deref(),
    });
    ProposalJson {
        id: &proposal.id,
        state: proposal.state().word(),
        title: &proposal.title,
        cluster: &proposal.origin.cluster,
        summary: &proposal.summary,
        events: events.collect(),
        preview: preview.map(preview_json),
    }
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let options = cx.global.resolve()?;
        let store = Proposals::in_state(&options.state);
        let find = |id: &str| {
            let state = options.state.display();
            let missing =
                || format!("there is no proposal {id:?} in {state}; `kilter proposals` lists them");
            store.find(id)?.with_context(missing)
        };
        let (id, verdict, note) = match self {
            Self::Propose { plan, note, choice } => {
                let plan = Plan::read(&plan)?;
                let cluster = runs::cluster_of_plan(cx, &plan)?;
                let preview = choice.narrow(ops::runs::preview(&cluster, plan)?)?;
                return propose(cx, &cluster, &preview, &note).await;
            }
            Self::Proposals { id: None, all } => return list(cx, &options, all),
            Self::Proposals { id: Some(id), .. } => {
                let proposal = find(&id)?;
                let preview = store.preview(&proposal)?;
                match cx.global.json {
                    true => output::json(&proposal_json(&proposal, Some(&preview)))?,
                    false => output::print(preview)?,
                }
                return Ok(Status::Well);
            }
            Self::Approve { id, note } => (id, ProposalState::Approved, note.unwrap_or_default()),
            Self::Reject { id, note } => (id, ProposalState::Rejected, note),
        };
        let shown = find(&id)?;
        ops::proposals::admit_verdict(&options.settings, &shown, verdict)?;
        if verdict == ProposalState::Approved {
            let preview = store.preview(&shown)?;
            let Confirmation { number, noun } = preview.confirmation();
            output::note(&preview);
            let question =
                format!("\nApprove it, for {}? Type the number of {noun}s:", count(number, noun));
            cx.confirm(&question, &number.to_string()).await?;
        }
        let decided = store.decide(&shown, verdict, &note)?;
        let next = match verdict {
            ProposalState::Approved => {
                let options = runs::same_cluster(&options);
                format!(
                    "\nAny admin but you can now apply it, once:\n  kilter apply {}{options}",
                    decided.id
                )
            }
            _ => String::new(),
        };
        match cx.global.json {
            true => output::json(&proposal_json(&decided, None))?,
            false => {
                output::print(format!("Proposal {} is {}.{next}", decided.id, verdict.word()))?
            }
        }
        Ok(Status::Well)
    }
}

/// What any command that would apply a preview does with it under `--propose`.
pub async fn propose(
    cx: &Context,
    cluster: &Cluster,
    preview: &Preview,
    note: &str,
) -> Result<Status> {
    let proposal = ops::proposals::propose(cluster, preview, note).await?;
    let mut shown = Proposals::of(cluster).preview(&proposal)?;
    shown.unreachable =
        ops::runs::unreachable(cluster, crate::plan::targets_of(shown.steps())).await?;
    if cx.global.json {
        return output::json(&proposal_json(&proposal, Some(&shown))).map(|()| Status::Well);
    }
    let (id, options) = (&proposal.id, runs::same_cluster(&cx.global.resolve()?));
    let go = match preview.run().passes.is_empty() {
        true => format!("apply {id}"),
        false => format!("resume {}", preview.run().id),
    };
    output::print(format!(
        "{shown}\nNothing was changed. Another admin approves it, in the console or with:\n  \
         kilter approve {id}{options}\nThen:\n  kilter {go}{options}"
    ))?;
    Ok(Status::Well)
}

fn list(cx: &Context, options: &Options, all: bool) -> Result<Status> {
    let (mut proposals, damaged) = Proposals::in_state(&options.state).list(!all)?;
    let is_demo = matches!(options.nodes, Nodes::Demo(_));
    proposals.retain(|it| (it.origin.kind == OriginKind::Demo) == is_demo);
    damaged.iter().for_each(|error| output::note(format!("warning: {error:#}")));
    if cx.global.json {
        let proposals = proposals.iter().map(|it| proposal_json(it, None)).collect();
        output::json(&ListJson { proposals })?;
    } else if proposals.is_empty() {
        output::print(if all { "No plan has been proposed." } else { "No proposal is open." })?;
    } else {
        let rows = proposals.iter().map(|it| {
            let since = it.round().first().map(|it| Timestamp::now().duration_since(it.time));
            [
                it.id.chars().take(8).collect(),
                it.state().word().to_owned(),
                it.proposer().to_owned(),
                age(since.unwrap_or_default().as_secs()),
                it.origin.cluster.clone(),
                it.title.clone(),
                clipped(it.note(), 40),
            ]
        });
        output::table(["ID", "STATE", "BY", "AGE", "CLUSTER", "PLAN", "NOTE"], rows)?;
    }
    Ok(Status::look_if(!damaged.is_empty()))
}
