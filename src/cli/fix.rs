//! `kilter fix` and `kilter rules`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::{Context, Status, output};
use crate::drift::fix::audit::audit;
use crate::model::diagnostic::did_you_mean;
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::probe::facts::Pattern;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Plan fixes for the drift that is found, and preview them; changes nothing
    #[command(after_help = "Examples:
  kilter fix -o plan.json -w 'cn[001-200]'
  kilter fix -o plan.json --key sysctl/vm.swappiness --key 'thp/*'")]
    Fix {
        /// Where to write the plan; a file that is there is replaced
        #[arg(short, long, value_name = "PLAN")]
        output: PathBuf,
        /// Only this key, in which * matches any text; may be repeated
        #[arg(long = "key", value_name = "KEY")]
        keys: Vec<String>,
    },
    /// Work with a site's own probes, models and fixes
    #[command(subcommand, after_help = "Example:\n  kilter rules check site-rules")]
    Rules(Rules),
}

#[derive(clap::Subcommand)]
pub enum Rules {
    /// Find the mistakes in a rules folder; contacts no node
    #[command(after_help = "Example:\n  kilter rules check site-rules")]
    Check {
        /// A folder laid out like rules/ [default: that of --rules or the settings]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Fix { output, keys } => fix(cx, &output, &keys).await,
            Self::Rules(Rules::Check { folder }) => check(cx, folder),
        }
    }
}

async fn fix(cx: &Context, path: &Path, keys: &[String]) -> Result<Status> {
    let engine = cx.engine()?;
    // A mistake in the allowlist shows before any node is asked.
    engine.fixes()?;
    let report = cx.waiting("Finding drift", async |control| engine.find_drift(control).await);
    let mut findings = report.await?.findings;
    let names = |asked: &str, key: &str| asked == key || Pattern::new(asked).matches(key);
    for asked in keys.iter().filter(|asked| !findings.iter().any(|f| names(asked, &f.key))) {
        let hint = did_you_mean(asked, findings.iter().map(|finding| &*finding.key));
        let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        output::note(format!("warning: no finding has the key {asked}{hint}"));
    }
    findings.retain(|f| keys.is_empty() || keys.iter().any(|asked| names(asked, &f.key)));
    let plan = cx.waiting("Planning", async |control| engine.plan_fixes(&findings, control).await);
    let plan = plan.await?;
    plan.save(path)?;
    let (has_steps, preview) = (!plan.steps.is_empty(), engine.preview(plan)?);
    match cx.global.json {
        true => output::json(&super::runs::preview_json(&preview))?,
        false if findings.is_empty() => output::print("Nothing to fix. The plan is empty.")?,
        false => output::print(&preview)?,
    }
    if has_steps && !cx.global.json {
        let path = path.display();
        output::note(format!(
            "Nothing was changed. Next, with the same nodes: kilter apply {path}"
        ));
    }
    let fleet = engine.snapshot();
    let down: Vec<_> = fleet.nodes.iter().filter(|n| n.error.is_some()).map(|n| &n.name).collect();
    if !down.is_empty() {
        output::note(format!(
            "warning: unreachable, so not in the plan: {}",
            fold(down.iter().copied())
        ));
    }
    Ok(Status::look_if(!findings.is_empty() || !down.is_empty()))
}

fn check(cx: &Context, folder: Option<PathBuf>) -> Result<Status> {
    let mut options = cx.global.resolve()?;
    options.settings.rules = folder.or(options.settings.rules);
    let rules = options.rules()?;
    let mut audit = audit(&rules);
    audit.errors.extend(crate::org::check_scripts(&rules).iter().map(ToString::to_string));
    audit.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
    audit.errors.iter().for_each(|error| output::note(format!("error: {error}")));
    anyhow::ensure!(
        audit.errors.is_empty(),
        "the rules have {}",
        count(audit.errors.len(), "mistake")
    );
    if cx.global.json {
        let domains = audit.domains.iter().map(
            |domain| json!({"domain": domain.name, "probes": domain.probes, "files": domain.files}),
        );
        output::json(&json!({"domains": Vec::from_iter(domains), "warnings": audit.warnings}))?;
    } else {
        let rows = audit.domains.into_iter().flat_map(|domain| {
            let head = [domain.name, domain.probes.to_string()];
            let heads = std::iter::once(head).chain(std::iter::repeat_with(Default::default));
            heads.zip(domain.files).map(|([name, probes], file)| [name, probes, file])
        });
        output::table(["DOMAIN", "PROBES", "FILES"], rows)?;
    }
    Ok(Status::look_if(!audit.warnings.is_empty()))
}
