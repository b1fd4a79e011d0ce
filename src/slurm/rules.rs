//! The site's rules for new jobs, from scontrol.

use super::fields::{self, setting};
use super::state::{ARRAY_LIMIT, JobRules, PartitionRules, UsualMemory};

pub const CONFIG: [&str; 3] = ["scontrol", "show", "config"];
pub const PARTITIONS: [&str; 5] = ["scontrol", "--all", "--oneliner", "show", "partitions"];

/// A setting in what `CONFIG` prints.
pub fn configured<'a>(config: &'a str, name: &str) -> Option<&'a str> {
    let mut lines = config.lines().filter_map(|line| line.split_once('='));
    lines.find(|line| line.0.trim() == name).map(|line| line.1.trim())
}

pub fn read(config: &str, partitions: &str) -> JobRules {
    let value = |name| configured(config, name);
    // Indices are below MaxArraySize. If that cannot be read, single jobs are always taken.
    let indices = value("MaxArraySize").and_then(|it| it.parse().ok()).unwrap_or(0);
    let mut parameters = value("SchedulerParameters").unwrap_or_default().split(',');
    let tasks = parameters.find_map(|it| it.strip_prefix("max_array_tasks=")?.parse().ok());
    let selects = |name, word| value(name).is_some_and(|it| it.to_uppercase().contains(word));
    let usual = |line: &str| {
        let minutes = |name| fields::minutes(setting(line, name)?);
        let name = line.strip_prefix("PartitionName=")?.split(' ').next()?;
        let rules = PartitionRules {
            minutes: minutes("DefaultTime").or(minutes("MaxTime")),
            memory: match selects("SelectTypeParameters", "MEMORY") {
                true => usual_memory(config, line).unwrap_or(UsualMemory::All),
                false => UsualMemory::Uncounted,
            },
            is_exclusive: selects("SelectType", "LINEAR")
                || setting(line, "OverSubscribe") == Some("EXCLUSIVE")
                || setting(line, "Exclusive") == Some("NODE"),
        };
        Some((name.to_owned(), rules))
    };
    JobRules {
        most_in_array: ARRAY_LIMIT.min(indices).min(tasks.unwrap_or(usize::MAX)),
        partitions: partitions.lines().filter_map(usual).collect(),
    }
}

/// A partition's default, or else the cluster's. Where none is set, scontrol prints UNLIMITED.
pub fn usual_memory(config: &str, partition: &str) -> Option<UsualMemory> {
    let [per_cpu, per_node] = ["DefMemPerCPU", "DefMemPerNode"];
    let mb = |field: Option<&str>| field?.parse::<u64>().ok().filter(|&mb| mb > 0);
    let either =
        |cpu, node| mb(cpu).map(UsualMemory::PerCpu).or(mb(node).map(UsualMemory::PerNode));
    either(setting(partition, per_cpu), setting(partition, per_node))
        .or(either(configured(config, per_cpu), configured(config, per_node)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_on_arrays_holds_and_a_partition_gives_its_default_time() {
        let most = |config: &str| read(config, "").most_in_array;
        assert_eq!(
            [most("MaxArraySize   = 40001"), most("MaxArraySize = 0"), most("")],
            [1_000, 0, 0]
        );
        assert_eq!(
            most("MaxArraySize = 99\nSchedulerParameters = bf_continue,max_array_tasks=7"),
            7
        );
        let partitions = "PartitionName=a DefaultTime=NONE MaxTime=1-00:00:00 State=UP\n\
                          PartitionName=b DefaultTime=00:30:00 MaxTime=UNLIMITED State=UP\n\
                          PartitionName=c DefaultTime=NONE MaxTime=UNLIMITED State=UP\n";
        let usual = read("", partitions).partitions.into_values().map(|it| it.minutes);
        assert_eq!(Vec::from_iter(usual), [Some(1_440), Some(30), None]);
    }

    #[test]
    fn unstated_memory_is_the_partitions_default_or_the_sites_or_the_whole_node() {
        let rules = |config: &str, own: &str| {
            read(config, &format!("PartitionName=a {own}")).partitions["a"]
        };
        let (counted, unset) =
            ("SelectTypeParameters = CR_CORE_MEMORY\n", "DefMemPerNode=UNLIMITED");
        let site = format!("{counted}DefMemPerCPU = 100");
        assert_eq!(rules(&site, unset).memory, UsualMemory::PerCpu(100));
        assert_eq!(rules(&site, "DefMemPerNode=7").memory, UsualMemory::PerNode(7));
        assert_eq!(rules(counted, unset).memory, UsualMemory::All);
        assert_eq!(rules("SelectTypeParameters = CR_CORE", unset), PartitionRules::default());
        assert!(rules("SelectType = select/linear", unset).is_exclusive);
        assert!(rules("", "OverSubscribe=EXCLUSIVE").is_exclusive);
    }
}
