//! `kilter fix`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Context, Status, output};
use crate::drift::Report;
use crate::model::diagnostic::did_you_mean;
use crate::model::nodeset::fold;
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
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Fix { output, keys } = self;
        fix(cx, &output, &keys).await
    }
}

async fn fix(cx: &Context, path: &Path, keys: &[String]) -> Result<Status> {
    let engine = cx.engine()?;
    // A mistake in the allowlist shows before any node is asked.
    engine.fixes()?;
    let report = cx.waiting("Finding drift", async |control| engine.find_drift(control).await);
    let Report { mut findings, warnings, .. } = report.await?;
    warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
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
    match findings.is_empty() && !cx.global.json {
        true => output::print("Nothing to fix. The plan is empty.")?,
        false => super::runs::show(cx, &preview)?,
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
