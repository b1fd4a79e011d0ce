//! Orders as Slurm's own command lines: what previews show, and what the back end runs.

use std::fmt::Display;

use jiff::Timestamp;

use super::{
    Association, AssociationLimits, Dependency, Holder, Order, Reservation, Start, Submission,
};
use crate::model::NodeName;
use crate::model::nodeset::fold_last_axis;

/// Names to one argument, which Linux caps at 128 KB.
const LIST_LIMIT: usize = 400;

type Words = Vec<String>;

fn words<const N: usize>(words: [&str; N]) -> Words {
    words.map(str::to_owned).into()
}

fn list<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn in_lists<T: Display>(items: &[T], command: impl Fn(String) -> Words) -> Vec<Words> {
    items.chunks(LIST_LIMIT).map(|some| command(list(some, ","))).collect()
}

fn update_nodes<T: Display>(nodes: &[T], settings: Words) -> Vec<Words> {
    in_lists(nodes, |nodes| {
        [words(["scontrol", "update", &format!("NodeName={nodes}")]), settings.clone()].concat()
    })
}

/// scontrol takes one pair of quotes off, so a reason with its own keeps them.
fn reason(text: &str) -> String {
    if text.contains('"') { format!("Reason=\"{text}\"") } else { format!("Reason={text}") }
}

impl Order {
    /// To be run in turn, with TZ=UTC. A submission's script goes to standard input.
    ///
    /// Without a `cluster`, sacctmgr would change every cluster that shares the database.
    pub fn commands(&self, cluster: &str) -> Vec<Words> {
        match self {
            Self::Drain { nodes, reason: why, failing } => {
                let state = if *failing { "State=FAIL" } else { "State=DRAIN" };
                update_nodes(nodes, words([state, &reason(why)]))
            }
            Self::Undrain { nodes, reason: why, failing } => {
                let drain =
                    |why: &String| update_nodes(nodes, words(["State=DRAIN", &reason(why)]));
                let lift = words(["State=UNDRAIN"]).into_iter().chain(why.as_deref().map(reason));
                failing.iter().flat_map(drain).chain(update_nodes(nodes, lift.collect())).collect()
            }
            Self::Weigh { nodes, weight } => update_nodes(nodes, vec![format!("Weight={weight}")]),
            Self::Pin { job, nodes, at_once } => {
                let update =
                    |what: &str| words(["scontrol", "update", &format!("JobId={job}"), what]);
                let pin = update(&format!("ReqNodeList={}", list(nodes, ",")));
                [pin].into_iter().chain(at_once.then(|| update("StartTime=now"))).collect()
            }
            Self::Submit { job, dependency, comment, excluded } => {
                vec![sbatch(job, dependency, comment, excluded)]
            }
            Self::Release { jobs } => in_lists(jobs, |jobs| words(["scontrol", "release", &jobs])),
            Self::Cancel { jobs } => in_lists(jobs, |jobs| words(["scancel", &jobs])),
            Self::Add { holder, association } => add(holder, association, cluster),
            Self::Modify { holder, from, to } => {
                let moved = to.parent.as_ref().filter(|_| from.parent != to.parent);
                let moved = moved.map(|parent| vec![format!("Parent={parent}")]);
                let between = from.limits.on_the_way_to(&to.limits);
                let stages: Vec<_> =
                    [&from.limits].into_iter().chain(&between).chain([&to.limits]).collect();
                let limits =
                    stages.windows(2).map(|it| it[1].changes(it[0])).filter(|set| !set.is_empty());
                let modify =
                    |set| [sacctmgr("modify", holder, cluster), words(["set"]), set].concat();
                moved.into_iter().chain(limits).map(modify).collect()
            }
            Self::Delete { holder, new_default } => {
                let default = holder.user.as_ref().zip(new_default.as_ref());
                let default = default.map(|(user, account)| set_default(user, account, cluster));
                default.into_iter().chain([sacctmgr("delete", holder, cluster)]).collect()
            }
            Self::Reserve { reservation, exists, start } => {
                vec![reserve(reservation, *exists, *start)]
            }
            Self::Reconfigure => vec![words(["scontrol", "reconfigure"])],
            Self::Unreserve { name } => {
                vec![words(["scontrol", "delete", &format!("ReservationName={name}")])]
            }
        }
    }
}

fn sbatch(
    job: &Submission,
    dependency: &Dependency,
    comment: &str,
    excluded: &[NodeName],
) -> Words {
    let option = |name: &str, value: Option<String>| Some(format!("--{name}={}", value?));
    let pinned = Some(&job.nodes).filter(|nodes| !nodes.is_empty());
    let waits = match dependency {
        Dependency::All { succeeded, ended } => {
            let kinds = [("afterok", succeeded), ("afterany", ended)].into_iter();
            let kinds = kinds.filter(|(_, jobs)| !jobs.is_empty());
            list(kinds.map(|(kind, jobs)| format!("{kind}:{}", list(jobs, ":"))), ",")
        }
        Dependency::Any(jobs) => list(jobs.iter().map(|job| format!("afterok:{job}")), "?"),
    };
    let options = [
        option("job-name", Some(job.name.clone())),
        option("account", Some(job.account.to_string())),
        option("partition", job.partition.as_ref().map(ToString::to_string)),
        option("nodelist", pinned.map(|nodes| list(nodes, ","))),
        option("nodes", pinned.map(|nodes| nodes.len().to_string())),
        option("nodes", (!job.among.is_empty()).then(|| "1".to_owned())),
        option("exclude", (!excluded.is_empty()).then(|| fold_last_axis(excluded))),
        option("constraint", Some(list(&job.features, "&")).filter(|all| !all.is_empty())),
        option("array", job.array.len().checked_sub(1).map(|last| format!("0-{last}"))),
        option("begin", job.begin_seconds.map(|seconds| format!("now+{seconds}"))),
        // Unlike a count of tasks, this leaves the script to say how it uses them.
        option("mincpus", job.cpus.map(|cpus| cpus.to_string())),
        option("mem", job.memory_mb.filter(|&mb| mb > 0).map(|mb| format!("{mb}M"))),
        option("gres", job.gpus.filter(|&gpus| gpus > 0).map(|gpus| format!("gpu:{gpus}"))),
        option("time", job.limit_minutes.map(|minutes| minutes.to_string())),
        option("chdir", job.directory.clone()),
        job.exclusive.then(|| "--exclusive".to_owned()),
        option("dependency", Some(waits).filter(|waits| !waits.is_empty())),
        option("comment", Some(comment.to_owned())),
    ];
    let mut command = words(["sbatch", "--parsable", "--hold", "--kill-on-invalid-dep=yes"]);
    command.extend(options.into_iter().flatten());
    command
}

impl Submission {
    /// The script as Slurm gets it: bound, if it is to be, by a line after its directives.
    pub fn bound_script(&self) -> String {
        if self.bind.is_empty() {
            return self.script.clone();
        }
        let heading = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
        let end = self.script.split_inclusive('\n').take_while(heading).map(str::len).sum();
        let (head, body) = self.script.split_at(end);
        let mut digits = vec![0u32; self.bind.iter().max().map_or(0, |&cpu| cpu as usize / 4 + 1)];
        self.bind.iter().for_each(|&cpu| digits[cpu as usize / 4] |= 1 << (cpu % 4));
        let mask: String = digits.iter().rev().map(|digit| format!("{digit:x}")).collect();
        // taskset binds the script and its children; the variable binds the steps that srun starts.
        format!(
            "{}\ntaskset -p {mask} $$ >/dev/null || exit; export SLURM_CPU_BIND=mask_cpu:0x{mask}\n{body}",
            head.trim_end()
        )
    }
}

/// `-i` always: on a closed standard input, sacctmgr's prompt loops for ever.
fn sacctmgr(verb: &str, holder: &Holder, cluster: &str) -> Words {
    let kind = if holder.user.is_some() { "user" } else { "account" };
    let mut command = words(["sacctmgr", "-i", verb, kind]);
    command.extend((verb != "add").then(|| "where".to_owned()));
    command.push(format!("Name={}", holder.user.as_ref().unwrap_or(&holder.account)));
    if holder.user.is_some() {
        command.push(format!("Account={}", holder.account));
        // Otherwise it would take in the user's associations for single partitions too.
        command.extend((verb != "add").then(|| "Partition=".to_owned()));
    }
    command.push(format!("Cluster={cluster}"));
    command
}

fn set_default(user: &str, account: &str, cluster: &str) -> Words {
    let (user, cluster) = (format!("Name={user}"), format!("Cluster={cluster}"));
    let default = format!("DefaultAccount={account}");
    words(["sacctmgr", "-i", "modify", "user", "where", &user, &cluster, "set", &default])
}

fn add(holder: &Holder, association: &Association, cluster: &str) -> Vec<Words> {
    let mut command = sacctmgr("add", holder, cluster);
    command.extend(association.parent.iter().map(|parent| format!("Parent={parent}")));
    command.extend(association.limits.changes(&AssociationLimits::default()));
    let others = association.others.iter().filter(|(name, _)| *name != "DefaultAccount");
    command.extend(others.map(|(name, value)| format!("{name}={value}")));
    let default =
        holder.user.as_ref().filter(|_| association.others.contains_key("DefaultAccount"));
    let default = default.map(|user| set_default(user, &holder.account, cluster));
    [command].into_iter().chain(default).collect()
}

impl AssociationLimits {
    /// The settings that turn `old` into these. -1 clears one, and GrpTRES merges.
    pub fn changes(&self, old: &Self) -> Words {
        let or_none = |limit: Option<u32>| limit.map_or(-1, i64::from);
        let set = self.grp_tres.iter().map(|(name, limit)| format!("{name}={limit}"));
        let cleared = old.grp_tres.keys().filter(|name| !self.grp_tres.contains_key(*name));
        let tres = list(set.chain(cleared.map(|name| format!("{name}=-1"))), ",");
        let settings = [
            (self.fairshare != old.fairshare, format!("Fairshare={}", self.fairshare)),
            (self.grp_tres != old.grp_tres, format!("GrpTRES={tres}")),
            (self.max_jobs != old.max_jobs, format!("MaxJobs={}", or_none(self.max_jobs))),
            (
                self.max_wall_minutes != old.max_wall_minutes,
                format!("MaxWall={}", or_none(self.max_wall_minutes)),
            ),
            (self.qos_text() != old.qos_text(), format!("QOS={}", self.qos_text())),
        ];
        settings.into_iter().filter(|(differs, _)| *differs).map(|(_, word)| word).collect()
    }
}

fn reserve(reservation: &Reservation, exists: bool, start: Start) -> Words {
    let utc = |time: Timestamp| time.strftime("%Y-%m-%dT%H:%M:%S").to_string();
    let name = format!("ReservationName={}", reservation.name);
    let mut command = match exists {
        true => words(["scontrol", "update", &name]),
        false => words(["scontrol", "create", "reservation", &name, "Flags=IGNORE_JOBS"]),
    };
    command.push(format!("Nodes={}", list(&reservation.nodes, ",")));
    for (name, allowed) in [("Users", &reservation.users), ("Accounts", &reservation.accounts)] {
        if exists || !allowed.is_empty() {
            command.push(format!("{name}={}", list(allowed, ",")));
        }
    }
    command.extend(match start {
        Start::Now => Some("StartTime=now".to_owned()),
        Start::AsStated => Some(format!("StartTime={}", utc(reservation.start))),
        Start::Unchanged => None,
    });
    command.push(format!("EndTime={}", utc(reservation.end)));
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binding_comes_after_the_directives() {
        let script = "#!/bin/sh\n\n#SBATCH -t 5\n./run\n# end\n".to_owned();
        let job = Submission::new("j".into(), "a".parse().unwrap(), "b".parse().unwrap(), script);
        assert_eq!(
            Submission { bind: vec![0, 1, 9], ..job }.bound_script(),
            "#!/bin/sh\n\n#SBATCH -t 5\n\
             taskset -p 203 $$ >/dev/null || exit; export SLURM_CPU_BIND=mask_cpu:0x203\n./run\n# end\n"
        );
    }

    #[test]
    fn ten_thousand_nodes_fit_the_kernels_limit_on_an_argument() {
        let nodes = (0..10_000).map(|n| format!("{n:0253}").parse().unwrap()).collect();
        let commands = Order::Weigh { nodes, weight: 1 }.commands("c");
        assert!(commands.iter().flatten().all(|word| word.len() < 128 << 10));
        assert_eq!(commands.iter().map(|words| words[2].split(',').count()).sum::<usize>(), 10_000);
    }
}
