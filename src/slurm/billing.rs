//! What Slurm bills jobs for: the partitions' TRESBillingWeights, and the running jobs' resources.

use std::collections::BTreeMap;

use super::client::SlurmClient;
use super::fields::{self, FieldEnd, setting};
use super::state::UsualMemory;
use super::{SlurmError, rules};
use crate::org::{Billing, BillingSum, PartitionRates};

impl SlurmClient {
    pub(super) async fn read_billing(&self) -> Result<Billing, SlurmError> {
        let config = self.ask_one(&rules::CONFIG).await?;
        let (partitions, mark) = (self.ask_one(&rules::PARTITIONS).await?, FieldEnd::new());
        let format = mark.format(&["JobArrayID", "tres-alloc"]);
        let states = "--states=running,suspended,completing,configuring";
        let jobs = ["squeue", "--noheader", "--all", "--noconvert", states, &format];
        let jobs = self.ask_one(&jobs).await?;
        // A job whose line cannot be read is billed as one that has yet to start.
        let job = |[id, tres]: [&str; 2]| Some((id.parse().ok()?, amounts(tres)));
        let running = mark.records("squeue", &jobs, &mut Vec::new(), job)?.into_iter().collect();
        Ok(Billing { running, ..read(&config, &partitions)? })
    }
}

fn amounts(tres: &str) -> BTreeMap<String, u64> {
    fields::resources(tres).map(|(name, amount)| (name.to_lowercase(), amount as u64)).collect()
}

/// `CPU=1.0,Mem=0.25G,GRES/gpu=2`. A suffix says for how much of the resource the weight is.
fn weights(text: &str) -> Option<BTreeMap<String, f64>> {
    let weight = |item: &str| {
        let (name, weight) = item.rsplit_once('=')?;
        let (name, number) = (name.to_lowercase(), weight.trim_end_matches(char::is_alphabetic));
        let suffix = weight[number.len()..].to_uppercase();
        let power =
            suffix.chars().next().map_or(Some(0), |it| Some("KMGTP".find(it)? as i32 + 1))?;
        // Sizes are counted in megabytes.
        let base = if name == "mem" || name.starts_with("bb/") { 2 } else { 0 };
        Some((name, number.parse::<f64>().ok()? / 1024_f64.powi((power - base).max(0))))
    };
    fields::list(text).map(weight).collect()
}

fn read(config: &str, partitions: &str) -> Result<Billing, SlurmError> {
    let configured = |name| rules::configured(config, name);
    let flags = Vec::from_iter(fields::list(configured("PriorityFlags").unwrap_or_default()));
    let sum = match () {
        _ if flags.contains(&"MAX_TRES_GRES") => BillingSum::LargestAndGres,
        _ if flags.contains(&"MAX_TRES") => BillingSum::Largest,
        _ => BillingSum::All,
    };
    let mut billing = Billing { sum, ..Billing::default() };
    for line in partitions.lines() {
        let Some(name) = setting(line, "PartitionName") else { continue };
        let (mb_a_cpu, mb_a_node) = match rules::usual_memory(config, line) {
            Some(UsualMemory::PerCpu(mb)) => (Some(mb), None),
            Some(UsualMemory::PerNode(mb)) => (None, Some(mb)),
            _ => (None, None),
        };
        let weights = weights(setting(line, "TRESBillingWeights").unwrap_or_default());
        let weights = weights.ok_or_else(|| fields::garbled("scontrol", &[line]))?;
        billing.partitions.insert(name.to_owned(), PartitionRates { weights, mb_a_cpu, mb_a_node });
        if setting(line, "Default") == Some("YES") {
            billing.default_partition = Some(name.to_owned());
        }
    }
    Ok(billing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::org::JobTotals;

    /// The first three are the examples of slurm.conf's manual.
    #[test]
    fn a_job_is_billed_as_slurm_bills_it() {
        let job = JobTotals { cpus: 1, memory_mb: 8_192, nodes: 1, ..JobTotals::default() };
        let usual = "CPU=1.0,Mem=0.25G,GRES/gpu=2.0";
        for (flags, weights, job, billed) in [
            ("", "mem=.25", job, 2_048),
            ("", usual, job, 3),
            ("NO_FAIR_TREE,MAX_TRES", usual, job, 2),
            ("MAX_TRES", usual, JobTotals { gpus: 2, ..job }, 4),
            ("MAX_TRES_GRES", usual, JobTotals { gpus: 2, ..job }, 6),
            ("", usual, JobTotals { cpus: 3, memory_mb: 0, ..job }, 4),
            ("", "CPU=0.5,GRES/gpu:a100=10", JobTotals { gpus: 1, ..job }, 10),
            ("", usual, JobTotals { partition: Some("plain"), cpus: 5, ..job }, 5),
        ] {
            let config =
                format!("DefMemPerCPU            = 2048\nPriorityFlags           = {flags}\n");
            let partitions = format!(
                "PartitionName=plain Default=NO DefMemPerNode=UNLIMITED\n\
                 PartitionName=main Default=YES DefMemPerNode=UNLIMITED TRESBillingWeights={weights}\n"
            );
            let billing = read(&config, &partitions).unwrap();
            assert_eq!(billing.amount(&job, "billing"), Some(billed), "{flags} {weights}");
        }
        assert!(read("", "PartitionName=a TRESBillingWeights=CPU=x").is_err());
        let held = amounts("cpu=2,mem=1.5G,billing=7,license/Ansys=3");
        assert_eq!([held["mem"], held["billing"], held["license/ansys"]], [1_536, 7, 3]);
    }
}
