//! `kilter rules`.

use super::{Context, Status, output};
use crate::drift::fix::audit::audit;
use crate::model::text::count;
use anyhow::Result;
use serde::Serialize;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work with a site's own probes, models and fixes
    #[command(subcommand, after_help = "Example:\n  kilter rules check site-rules")]
    Rules(RulesCommand),
}

#[derive(clap::Subcommand)]
pub enum RulesCommand {
    /// Find the mistakes in a rules folder; contacts no node
    #[command(after_help = "Example:\n  kilter rules check site-rules")]
    Check {
        /// A folder laid out like rules/ [default: that of --rules or the settings]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
}

#[derive(Serialize)]
struct RulesJson<'a> {
    domains: Vec<DomainJson<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct DomainJson<'a> {
    domain: &'a str,
    probes: usize,
    files: &'a [String],
}

impl Command {
    pub fn run(self, cx: &Context) -> Result<Status> {
        let Self::Rules(RulesCommand::Check { folder }) = self;
        check(cx, folder)
    }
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
        let domains = audit.domains.iter().map(|it| DomainJson {
            domain: &it.name,
            probes: it.probes,
            files: &it.files,
        });
        output::json(&RulesJson { domains: domains.collect(), warnings: &audit.warnings })?;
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
