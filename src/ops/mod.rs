//! What Kilter does with a cluster. The console, the commands and the watch all call these.

pub mod allow;
pub mod balance;
pub mod benchmark;
pub mod changes;
pub mod discover;
pub mod doctor;
pub mod drift;
pub mod exec;
pub mod file_diff;
pub mod fitness;
pub mod fix;
pub mod forecast;
pub mod get;
pub mod gpus;
pub mod health;
pub mod heat;
pub mod inference;
pub mod job;
pub mod mln;
pub mod org;
pub mod place;
pub mod plans;
pub mod proposals;
pub mod requests;
mod rewrite;
pub mod rollout;
pub mod runs;
pub mod sample;
pub mod schedule;
pub mod select;
pub mod sense;
pub mod slurm;
pub mod snakemake;
pub mod workflow;

/// Fails on any rule or intent file that is wrong. Contacts no node.
pub fn check_rules(cluster: &crate::cluster::Cluster) -> anyhow::Result<()> {
    drift::check_rules(cluster)?;
    crate::thermal::Rules::read(&cluster.models())?;
    crate::health::HealthRules::read(&cluster.models())?;
    cluster.allowlist().map(drop)
}

/// Takes up the rule files if they have changed, and says whether they had. With a fault in any,
/// the old ones stay in force. Blocks on the disk.
pub fn reload_rules(cluster: &crate::cluster::Cluster) -> anyhow::Result<bool> {
    let rules = cluster.saved_rules()?;
    if rules.is_same(&cluster.models()) {
        return Ok(false);
    }
    let probes = std::sync::Arc::new(crate::probe::facts::Probes::load(&rules)?);
    drift::check_other_rules(cluster, &rules, probes.clone())?;
    crate::thermal::Rules::read(&rules)?;
    crate::health::HealthRules::read(&rules)?;
    crate::drift::fix::Allowlist::over(probes, &rules)?;
    cluster.take_rules(rules);
    Ok(true)
}
