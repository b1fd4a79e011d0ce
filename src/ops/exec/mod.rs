//! One command on many nodes. Kilter cannot know that it only reads, so it is treated as a write.

mod record;
mod results;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::cluster::Cluster;
use crate::model::text::count;
use crate::model::{Control, NodeName, nodeset};
use crate::ops;
use crate::plan::OriginKind;
use crate::transport::{CommandEnding, RemoteCommand};
pub use record::{CommandRecord, has_records, records};
pub use results::{ExecResults, OutputGroup, ending_name, ending_reason};

pub const USUAL_SECONDS: u64 = 60;
pub const USUAL_KB: usize = 64;
pub const MOST_KB: usize = 4096;
/// Linux takes no argument of over 128 KiB.
const LONGEST_COMMAND: usize = 100_000;
/// Of the replies that may be on their way at once. Many nodes lower each one's cap to fit.
const MOST_UNDER_WAY: usize = 1 << 30;
const GLANCE: Duration = Duration::from_millis(50);

/// What an admin asks to run.
#[derive(Clone, Debug)]
pub struct ExecRequest {
    pub command: RemoteCommand,
    /// The most nodes at once; all of them if none.
    pub fanout: Option<usize>,
    /// Why it runs with no second admin's approval, where plans need one.
    pub without_approval: Option<String>,
}

impl ExecRequest {
    /// With the usual limits.
    pub fn new(text: String) -> Self {
        let (deadline, most_bytes) = (Duration::from_secs(USUAL_SECONDS), USUAL_KB << 10);
        let command = RemoteCommand { text, as_root: false, deadline, most_bytes };
        Self { command, fanout: None, without_approval: None }
    }
}

/// What would run, where and as whom. Only this can be run, so what ran is what was shown.
#[derive(Clone, Debug)]
pub struct ExecPreview {
    pub request: ExecRequest,
    /// In name order.
    pub nodes: Vec<NodeName>,
    /// The nodes of each user that it would run as.
    users: BTreeMap<String, Vec<NodeName>>,
}

impl fmt::Display for ExecPreview {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ExecRequest { command, fanout, without_approval } = &self.request;
        for (at, line) in command.text.lines().enumerate() {
            writeln!(f, "{:10}{line}", if at == 0 { "command" } else { "" })?;
        }
        for (user, nodes) in &self.users {
            let (set, number) = (nodeset::fold(nodes), count(nodes.len(), "node"));
            writeln!(f, "on        {set} ({number}), as {user}")?;
        }
        let (seconds, kb) = (command.deadline.as_secs(), command.most_bytes >> 10);
        writeln!(f, "limits    ended after {seconds} s; {kb} KB of each node's output is kept")?;
        if let Some(most) = fanout {
            writeln!(f, "fanout    {most} at a time; a failure does not stop the rest")?;
        }
        if let Some(why) = without_approval {
            writeln!(f, "approval  none: {why}")?;
        }
        write!(f, "Kilter cannot tell what this changes, and cannot undo it.")
    }
}

/// Says why no command may run on this cluster.
pub fn admit(cluster: &Cluster) -> Result<()> {
    ensure!(
        !cluster.is_recorded(),
        "a recording has no nodes to run a command on; name live ones with -w or -i"
    );
    cluster.permit().map(drop)
}

pub fn needs_approval(cluster: &Cluster) -> bool {
    cluster.settings.require_approval
}

/// Contacts no node.
pub async fn preview(
    cluster: &Cluster,
    mut nodes: Vec<NodeName>,
    mut request: ExecRequest,
) -> Result<ExecPreview> {
    admit(cluster)?;
    let command = &mut request.command;
    ensure!(!command.text.trim().is_empty(), "the command is empty");
    ensure!(
        command.text.len() <= LONGEST_COMMAND && !command.text.contains('\0'),
        "a command has at most {LONGEST_COMMAND} bytes, and no NUL; put the rest in a script"
    );
    request.without_approval.take_if(|why| why.trim().is_empty() || !needs_approval(cluster));
    ensure!(
        !needs_approval(cluster) || request.without_approval.is_some(),
        "nothing was run: require_approval is set, and a command is no plan that another admin can \
         approve; to run it on your own word, add --without-approval REASON, which the log shows"
    );
    nodes.retain(|node| cluster.is_chosen(node));
    nodes.sort();
    nodes.dedup();
    ensure!(!nodes.is_empty(), "none of these nodes is among the chosen; check -w and -x");
    let at_once = request.fanout.unwrap_or(usize::MAX).clamp(1, nodes.len());
    command.most_bytes = command.most_bytes.min(MOST_UNDER_WAY / 2 / at_once);

    let mut users = BTreeMap::<_, Vec<_>>::new();
    for (node, address) in ops::plans::addresses(cluster, nodes.clone()).await? {
        let login = match address.as_deref().ok().map(|it| it.rsplit_once('@')) {
            _ if cluster.origin.kind == OriginKind::Demo => "a simulated root".to_owned(),
            Some(Some((user, _))) => user.to_owned(),
            Some(None) => format!("you (uid {})", rustix::process::geteuid().as_raw()),
            None => "whoever ssh logs in as".to_owned(),
        };
        let uses_sudo = command.as_root && login != "root" && cluster.demo.is_none();
        let host = cluster.hosts.binary_search_by(|host| host.name.cmp(&node));
        ensure!(
            !uses_sudo || host.is_ok_and(|at| cluster.hosts[at].login.sudo != Some(false)),
            "nothing was run: the inventory forbids sudo on {node}; leave it out with -x"
        );
        let user = if uses_sudo { format!("root, by sudo from {login}") } else { login };
        users.entry(user).or_default().push(node);
    }
    Ok(ExecPreview { request, nodes, users })
}

/// Runs a preview that the admin has confirmed, and folds each node's outcome into `results` as it
/// comes. Cancelling `control` ends the command on the nodes. A node that fails is no error.
pub async fn run(
    cluster: &Cluster,
    preview: &ExecPreview,
    control: &Control,
    results: &watch::Sender<ExecResults>,
) -> Result<()> {
    let permit = cluster.permit()?;
    let links = preview.nodes.iter().map(|node| Ok((node.clone(), cluster.link(node)?.clone())));
    let links = links.collect::<Result<Vec<_>>>()?;
    let journal = record::CommandJournal::begin(cluster, preview).await?;
    results.send_replace(ExecResults::new(journal.id.clone(), &preview.nodes));
    control.begin(links.len());

    let (stop, mut running) = (watch::Sender::new(control.is_cancelled()), JoinSet::new());
    let at_once = preview.request.fanout.unwrap_or(usize::MAX).max(1);
    let (mut waiting, command) = (links.into_iter(), Arc::new(preview.request.command.clone()));
    while waiting.len() + running.len() > 0 {
        for (node, link) in waiting.by_ref().take(at_once - running.len()) {
            let (command, stop) = (command.clone(), stop.subscribe());
            running.spawn(async move {
                let is_stopped = *stop.borrow();
                match is_stopped {
                    true => (node, CommandEnding::unstarted().into()),
                    false => (node, link.exec(permit, &command, stop).await),
                }
            });
        }
        if let Ok(Some(ended)) = tokio::time::timeout(GLANCE, running.join_next()).await {
            let (node, outcome) = ended?;
            results.send_modify(|results| results.add(node, outcome));
            control.advance(1);
        }
        if control.is_cancelled() && !*stop.borrow() {
            stop.send_replace(true);
        }
    }
    let endings = results.borrow().endings();
    // The outputs matter more than the record's last line, so its failure is shown beside them.
    if let Err(error) = journal.end(endings).await {
        results.send_modify(|results| results.warning = Some(format!("{error:#}")));
    }
    Ok(())
}
