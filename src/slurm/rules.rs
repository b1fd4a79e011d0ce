//! The site's rules for new jobs, from scontrol.

use super::fields::{self, setting};
use super::state::{ARRAY_LIMIT, JobRules};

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
    let usual = |line: &str| {
        let minutes = |name| fields::minutes(setting(line, name)?);
        let name = line.strip_prefix("PartitionName=")?.split(' ').next()?;
        Some((name.to_owned(), minutes("DefaultTime").or(minutes("MaxTime"))?))
    };
    JobRules {
        most_in_array: ARRAY_LIMIT.min(indices).min(tasks.unwrap_or(usize::MAX)),
        usual_minutes: partitions.lines().filter_map(usual).collect(),
    }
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
        let usual = read("", partitions).usual_minutes;
        assert_eq!(usual, [("a".to_owned(), 1_440), ("b".to_owned(), 30)].into());
    }
}
