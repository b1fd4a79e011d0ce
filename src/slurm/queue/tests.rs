use proptest::prelude::*;

use super::*;
use crate::slurm::state::{Job, NodeState};

const NODES: &str = "\
    n2~main*~up~mixed+drain~3/0/5/8~2~4~1~1000~300~gpu:a100:2(S:0,1)~gpu:1~a100,ib~7~fan\n2~\n\
    n2~gpu~up~mixed+drain~3/0/5/8~2~4~1~1000~300~gpu:a100:2(S:0,1)~gpu:1~a100,ib~7~fan\n2~\n\
    n10~main*~up~idle~0/8/0/8~2~4~1~1000~0~(null)~gpu:0~(null)~1~none~\n";
const RESERVATION: &str = "ReservationName=r StartTime=1 EndTime=2 Nodes=n1 Users=a Accounts=b\n";

/// An ordinary waiting job, as Slurm 22.05 shows it. Its other fields are `(null)`.
const JOB: [(&str, &str); 24] = [
    ("JobArrayID", "3_1"),
    ("UserName", "ann"),
    ("Account", "bio"),
    ("State", "PENDING"),
    ("Reason", "Priority"),
    ("Partition", "main"),
    ("NumCPUs", "6"),
    ("NumNodes", "2"),
    ("MaxNodes", "2"),
    ("tres-alloc", "cpu=6,mem=1.50G"),
    ("tres-per-node", "gres:gpu:2"),
    ("OverSubscribe", "OK"),
    ("Exclusive", ""),
    ("ReqNodes", "n[1-2]"),
    ("TimeLimit", "1-00:00:00"),
    ("RestartCnt", "0"),
    ("PriorityLong", "10"),
    ("MinCpus", "3"),
    ("cpus-per-task", "3"),
    ("MinMemory", "256M"),
    ("MinTmpDisk", "0"),
    ("SCT", "*:*:*"),
    ("CoreSpec", "N/A"),
    ("ExcNodes", "n9"),
];

type Changes<'a> = &'a [(&'a str, &'a str)];

/// What Slurm would print for these jobs, each an ordinary one with some changes.
fn printed(jobs: &[Changes]) -> [String; 5] {
    let lines = |fields: &[&str]| {
        let line = |changes: &Changes| {
            let value = |field: &&str| {
                let found = changes.iter().chain(&JOB).find(|it| it.0 == *field);
                format!("{}~", found.map_or("(null)", |it| it.1))
            };
            fields.iter().map(value).collect::<String>() + "\n"
        };
        jobs.iter().map(line).collect::<String>()
    };
    let (all, requests) = (lines(&jobs::FIELDS), lines(&jobs::request_fields()));
    [NODES.into(), all, requests, lines(&["JobArrayID", "ExcNodes"]), RESERVATION.into()]
}

fn under(topology: &str, printed: &[String; 5]) -> Result<Queue, SlurmError> {
    read(&FieldEnd("~".into()), printed, Some(topology), Timestamp::UNIX_EPOCH)
}

fn with_jobs(jobs: &[Changes]) -> Queue {
    under("", &printed(jobs)).unwrap()
}

fn with_nodes(from: &str, to: &str) -> Queue {
    let mut printed = printed(&[]);
    assert!(NODES.contains(from));
    printed[0] = NODES.replacen(from, to, 1);
    under("", &printed).unwrap()
}

fn job(changes: Changes) -> Job {
    with_jobs(&[changes]).jobs.remove(0)
}

#[test]
fn only_states_that_kilter_knows_take_jobs() {
    for (state, takes_jobs, is_usable) in [
        ("up~idle", true, true),
        ("up~idle+cloud+planned", true, true),
        ("up~idle+powered_down", false, true),
        ("up~allocated+not_responding+powering_up", false, true),
        ("up~idle+drain+powered_down", false, false),
        ("up~down+powered_down", false, false),
        ("up~idle+not_responding", false, false),
        ("up~idle+blocked", false, true),
        ("up~idle+some_new_flag", false, true),
        ("drain~idle", false, true),
    ] {
        let node = &with_nodes("up~idle", state).nodes[1];
        assert_eq!(
            (node.takes_jobs(), node.can_be_given_jobs()),
            (takes_jobs, is_usable),
            "{state}"
        );
        assert_eq!(node.waking_for_job, state.contains("powering_up"));
    }
}

#[test]
fn a_node_in_two_partitions_is_one_node() {
    let queue = with_jobs(&[]);
    let [two, _] = &queue.nodes[..] else { panic!("{queue:?}") };
    assert_eq!((two.status(), two.reason.as_deref()), ("draining", Some("fan\n2")));
    assert_eq!((two.free_cpus(), two.free_memory_mb(), two.free_gpus()), (5, 700, 1));
    assert_eq!(two.partitions, ["main".into(), "gpu".into()]);
    assert_eq!(two.gres, ["gpu:a100".into()]);
    assert_eq!((queue.unread.len(), queue.default_partition.as_deref()), (0, Some("main")));
}

#[test]
fn a_gpu_that_is_shared_out_is_not_free() {
    for (used, free) in
        [("0(0/4,0/4)", 2), ("0(IDX:N/A)", 2), ("3(3/4,0/4)", 1), ("1(IDX:0)", 1), ("3", 0)]
    {
        let queue = with_nodes("~gpu:1~", &format!("~gpu:a100:0(IDX:N/A),shard:a100:{used}~"));
        assert_eq!(queue.nodes[0].free_gpus(), free, "{used}");
    }
}

#[test]
fn a_node_whose_line_is_unread_is_neither_free_nor_absent() {
    for (from, to) in [("0/8/0/8", "eight"), ("0/8/0/8~2~4~", ""), ("~1~none~", "~1~none~more~")] {
        let queue = with_nodes(from, to);
        let [two, ten] = &queue.nodes[..] else { panic!("{queue:?}") };
        assert_eq!((two.status(), ten.state), ("draining", NodeState::Unknown), "{to}");
        assert!(!ten.can_be_given_jobs() && queue.is_unsure(&ten.name) && !queue.unread.is_empty());
    }
    let queue = with_nodes("n2~", "Welcome\nn2~");
    assert_eq!((queue.nodes.len(), &*queue.unread[0].line), (2, "Welcome"));
    let unsure = ["n2", "n3"].map(|name| queue.is_unsure(&name.parse().unwrap()));
    assert_eq!(unsure, [false, true]);
}

#[test]
fn an_odd_job_or_reservation_costs_only_itself() {
    let running = |nodes| [("JobArrayID", "4"), ("State", "RUNNING"), ("NodeList", nodes)];
    let mut printed = printed(&[&running("n[3-1]"), &running("cn[01-120]")]);
    printed[4] += &RESERVATION.replace("n1", "n[");
    let queue = under("", &printed).unwrap();
    assert_eq!((queue.jobs.len(), queue.jobs[0].nodes.len()), (1, 120));
    assert_eq!((queue.reservations.len(), queue.unread.len()), (1, 2));
}

#[test]
fn a_suspended_job_or_one_users_keeps_its_node() {
    let node = |state, sharing| {
        with_jobs(&[&[("State", state), ("NodeList", "n10"), ("OverSubscribe", sharing)]]).nodes[1]
            .clone()
    };
    assert!(node("SUSPENDED", "OK").has_jobs() && node("RUNNING", "OK").takes_jobs());
    assert_eq!(node("RUNNING", "USER").hindrance(), Some("dedicated"));
}

#[test]
fn exclusive_jobs_are_known_before_and_after_26_05() {
    for (sharing, exclusive, is_exclusive, is_left) in [
        ("OK", "", false, false),
        ("NO", "", true, false),
        ("USER", "", false, true),
        ("NO", "NO", false, false),
        ("NO", "NODE", true, false),
        ("NO", "TOPO", false, true),
    ] {
        let job = job(&[("OverSubscribe", sharing), ("Exclusive", exclusive)]);
        assert_eq!((job.exclusive, job.left_to_slurm.is_some()), (is_exclusive, is_left));
    }
    let without = &commands(&FieldEnd("~".into()), false)[1][5];
    assert!(without.contains("OverSubscribe:~~,Feature"), "{without}");
}

#[test]
fn a_job_that_asks_for_more_than_placement_models_is_left_to_slurm() {
    for plain in [("tres-per-node", "gres/gpu=2"), ("tres-per-task", "cpu=3"), ("MinMemory", "0")] {
        assert_eq!(job(&[plain]).left_to_slurm, None, "{plain:?}");
    }
    for (field, value, words) in [
        ("Reservation", "class", "a reservation"),
        ("tres-per-node", "gres:gpu:a100:1", "gpu:a100"),
        ("tres-per-node", "gres/gpu:1,gres/shard:2", "shard"),
        ("tres-per-job", "gres/gpu:a100", "gpu:a100"),
        ("tres-per-task", "cpu=3,gres/gpu=1", "each task"),
        ("JobArrayID", "20+0", "heterogeneous"),
        ("Partition", "short,long", "several partitions"),
        ("MaxNodes", "4", "range"),
        ("MinCpus", "5", "even share"),
        ("cpus-per-task", "2", "even share"),
        ("MinMemory", "1536M", "even share"),
        ("MinTmpDisk", "1M", "disk"),
        ("SCT", "2:*:*", "sockets"),
        ("ReqNodes", "n[1-", "could not read"),
        ("ExcNodes", "n{1}", "could not read"),
    ] {
        let why = job(&[(field, value)]).left_to_slurm.unwrap_or_default();
        assert!(why.contains(words), "{field}={value}: {why}");
    }
}

#[test]
fn switches_are_the_leaves_and_only_a_whole_tree_lets_a_job_span_any_nodes() {
    let leaves =
        "SwitchName=a Level=0 LinkSpeed=1 Nodes=n2\nSwitchName=b Level=0 LinkSpeed=1 Nodes=n10\n";
    let tree = format!("SwitchName=top Level=1 LinkSpeed=1 Nodes=n[2,10] Switches=a,b\n{leaves}");
    let blocks = "BlockName=b BlockIndex=0 Nodes=n[2,10]\n";
    for (topology, is_left) in [(&*tree, false), (leaves, true), (blocks, true)] {
        let queue = under(topology, &printed(&[&[]])).unwrap();
        assert_eq!(queue.nodes[1].switch.as_deref(), Some("b"));
        assert_eq!(queue.jobs[0].left_to_slurm.is_some(), is_left, "{topology}");
    }
}

#[test]
fn a_topology_that_slurm_did_not_tell_lets_no_job_span_nodes() {
    let queue = read(&FieldEnd("~".into()), &printed(&[&[]]), None, Timestamp::UNIX_EPOCH).unwrap();
    assert!(queue.jobs[0].left_to_slurm.as_ref().unwrap().contains("topology"));
}

#[test]
fn a_node_is_in_the_group_of_each_state_that_it_has() {
    for (state, groups) in
        [("~down+drain~", ["down", "drained"]), ("~mixed+reserved~", ["mixed", "reserved"])]
    {
        let all = with_nodes("~idle~", state).groups();
        assert_eq!(groups.map(|group| all[group].len()), [1, 1], "{state}");
    }
}

#[test]
fn no_job_is_pinned_where_a_reservation_begins_within_its_limit() {
    for (start, is_pinned) in [(3_600, false), (90_000, true)] {
        let mut printed = printed(&[&[("ReqNodes", "")]]);
        printed[4] = format!(
            "ReservationName=r StartTime={start} EndTime=99000 Nodes=n10 Users=a Accounts=b\n"
        );
        let queue = under("", &printed).unwrap();
        let pin =
            crate::slurm::plan::Draft::new(&queue).pin(&queue.jobs[0], &["n10".parse().unwrap()]);
        assert_eq!(pin.is_ok(), is_pinned, "{pin:?}");
    }
}

#[test]
fn a_waiting_array_is_its_first_tasks_and_all_arrays_together_are_bounded() {
    let ids = with_jobs(&[&[("JobArrayID", "7_[1-5:2,9%4]")]]).jobs.into_iter().map(|job| job.id);
    assert!(ids.eq(["7_1", "7_3", "7_5", "7_9"].map(|id| id.parse().unwrap())));
    let array: Changes = &[("JobArrayID", "7_[0-3999999]")];
    assert_eq!(with_jobs(&[array]).jobs.len(), 1_000);
    assert!((50_000..100_000).contains(&with_jobs(&[array; 500]).jobs.len()));
}

proptest! {
    #[test]
    fn any_name_comes_through_whole(name in "(?s)[^~]{0,30}") {
        let queue = with_jobs(&[&[("Name", &name), ("Comment", &name)], &[("Name", "next")]]);
        let [job, next] = &queue.jobs[..] else { panic!("{queue:?}") };
        prop_assert_eq!((&job.name, &*next.name), (&name, "next"));
        prop_assert_eq!((job.cpus_per_node(), job.memory_mb, job.gpus), (3, 1536, 4));
        prop_assert_eq!((job.pins.len(), &*job.excluded[0]), (2, "n9"));
    }

    #[test]
    fn damage_to_one_line_costs_no_other(which in 0..5usize, at in 0..60usize, noise in "(?s).{0,8}") {
        let mut printed = printed(&[&[], &[("JobArrayID", "5")]]);
        let first_line = printed[which].find('\n').unwrap();
        printed[which].insert_str(at % first_line, &noise);
        let queue = under("", &printed).unwrap();
        let last = queue.jobs.iter().find(|job| &*job.id == "5").unwrap();
        prop_assert_eq!(&last.left_to_slurm, &None);
        prop_assert!(queue.node(&"n10".parse().unwrap()).unwrap().takes_jobs());
    }
}
