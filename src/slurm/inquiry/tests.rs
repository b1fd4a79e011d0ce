use jiff::{SignedDuration, Timestamp};

use super::capped::CapKind;
use super::*;
use crate::slurm::state::{Queue, QueueNode, Reservation};

fn waiting(reason: &str) -> JobRecord {
    let asked = [("cpu", 8.0), ("mem", 800.0), ("node", 2.0), ("gres/gpu", 1.0)];
    let wait = JobWait {
        reason: reason.to_owned(),
        asked: asked.map(|(name, amount)| (name.to_owned(), amount)).into(),
        uid: "1001".to_owned(),
        ..JobWait::default()
    };
    JobRecord {
        id: "7".to_owned(),
        name: "x".to_owned(),
        user: "ann".to_owned(),
        account: "bio".to_owned(),
        state: JobState::Pending,
        status: "pending".to_owned(),
        partitions: vec!["main".to_owned()],
        nodes: Vec::new(),
        submitted: None,
        start: None,
        end: None,
        limit_minutes: Some(90),
        wait: Some(wait),
    }
}

fn reason(job: &JobRecord, limits: &JobLimits, queue: &Queue) -> WaitReason {
    WaitingJob { job, wait: job.wait.as_ref().unwrap(), limits, queue }.reason()
}

#[test]
fn each_spelling_of_a_reason_leads_to_its_limit() {
    for (code, setting, resource) in [
        ("AssocGrpCpuLimit", "GrpTRES", "cpu"),
        ("AssocGrpCPURunMinutesLimit", "GrpTRESRunMins", "cpu"),
        ("AssocGrpGRESMinutes", "GrpTRESMins", "gres/"),
        ("AssocGrpSubmitJobsLimit", "GrpSubmitJobs", ""),
        ("AssocGrpWallLimit", "GrpWall", ""),
        ("AssocMaxJobsLimit", "MaxJobs", ""),
        ("AssocMaxMemPerNode", "MaxTRESPN", "mem"),
        ("AssocMaxNodeMinutesPerJob", "MaxTRESMinsPJ", "node"),
        ("QOSMaxWallDurationPerJobLimit", "MaxWallPJ", ""),
        ("QOSMaxSubmitJobPerUserLimit", "MaxSubmitJobsPU", ""),
        ("QOSMaxMemoryPerUser", "MaxTRESPU", "mem"),
        ("QOSMinCpuNotSatisfied", "MinTRESPJ", "cpu"),
        ("MaxJobsPerAccount", "MaxJobsPA", ""),
        ("MaxBillingRunMinsPerUser", "MaxTRESRunMinsPU", "billing"),
    ] {
        let is_qos = !code.starts_with("Assoc");
        assert_eq!(
            CapKind::named(code),
            Some(CapKind { is_qos, setting: setting.into(), resource })
        );
    }
    assert!(
        ["MaxMemPerLimit", "MaxPoweredUpNodes", "Node"]
            .iter()
            .all(|it| CapKind::named(it).is_none())
    );
}

#[test]
fn of_a_qos_only_the_jobs_own_user_and_account_count() {
    for ann in ["1001", "ann(1001)"] {
        let printed = format!(
            "QOS Records\nQOS=gpu(2) GrpTRES=cpu=N(9) MaxWallPJ=60 MaxTRESPN=cpu=2 MinTRESPJ=gres/gpu=2 \
             Account Limits= chem={{MaxJobsPA=3(0)}} bio={{MaxJobsPA=3(3)}} User Limits= \
             7={{MaxJobsPU=N(1) MaxTRESPU=gres/gpu=4(0)}} \
             {ann}={{MaxJobsPU=N(1) MaxTRESPU=gres/shard=2(2),gres/gpu=4(4)}}\n"
        );
        for (code, text, is_stuck) in [
            (
                "QOSMaxGRESPerUser",
                "user ann in QOS gpu is at 4 of 4 GPUs, and it asks for 1",
                false,
            ),
            ("MaxJobsPerAccount", "account bio in QOS gpu is at 3 of 3 running jobs", false),
            ("QOSMaxCpuPerNode", "QOS gpu allows 2 CPUs on each node, and it asks for 4", true),
            ("QOSMinGRES", "QOS gpu needs at least 2 GPUs for a job, and it asks for 1", true),
            (
                "QOSMaxWallDurationPerJobLimit",
                "QOS gpu allows 1h of wall time for a job, and it asks for 1h 30m",
                true,
            ),
        ] {
            let job = waiting(code);
            let caps = limits::of_qos(&printed, "gpu", &job, job.wait.as_ref().unwrap());
            let found =
                reason(&job, &JobLimits { caps, ..JobLimits::default() }, &Queue::default());
            assert_eq!(found, WaitReason { text: text.into(), details: Vec::new(), is_stuck });
        }
    }
}

#[test]
fn a_limit_with_room_is_not_blamed() {
    let cap = |name: &str, limit, used| SlurmCap {
        owner: CapOwner::Account(name.to_owned()),
        setting: "GrpTRES".to_owned(),
        resource: "cpu".to_owned(),
        limit,
        used: Some(used),
    };
    let says = |caps| {
        let limits = JobLimits { caps, ..JobLimits::default() };
        reason(&waiting("AssocGrpCpuLimit"), &limits, &Queue::default())
    };
    let full = says(vec![cap("bio", 16.0, 8.0), cap("life", 24.0, 24.0), cap("uni", 99.0, 24.0)]);
    assert_eq!(full.text, "parent life is at 24 of 24 CPUs, and it asks for 8");
    assert!(full.details.is_empty() && !full.is_stuck);
    assert!(says(vec![cap("bio", 16.0, 8.0)]).details[0].contains("it fits now"));
    assert!(says(Vec::new()).details[0].contains("no such limit"));
    let unread = JobLimits { is_unread: true, ..JobLimits::default() };
    let unread = reason(&waiting("AssocGrpCpuLimit"), &unread, &Queue::default());
    assert_eq!(unread.details, ["its figures could not be read"]);
}

#[test]
fn maintenance_ahead_is_named() {
    let (time, name) = (Timestamp::UNIX_EPOCH, || "n1".parse().unwrap());
    let node = QueueNode {
        state: crate::slurm::state::NodeState::Idle,
        partitions: vec!["main".into()],
        ..QueueNode::unknown(name())
    };
    let reservation = |title: &str, hours| Reservation {
        name: title.to_owned(),
        nodes: [name()].into(),
        users: Default::default(),
        accounts: Default::default(),
        start: time + SignedDuration::from_hours(hours),
        end: time + SignedDuration::from_hours(hours + 1),
    };
    let reservations = vec![reservation("later", 5), reservation("soon", 1)];
    let queue = Queue { time, nodes: vec![node], reservations, ..Queue::default() };
    let job = waiting("ReqNodeNotAvail, Reserved for maintenance");
    let found = reason(&job, &JobLimits::default(), &queue);
    assert!(found.text.contains("reservation soon, on n1 from 1970-01-01 01:00"), "{found:?}");
    assert!(found.details.is_empty() && !found.is_stuck);

    let mut queue = Queue { reservations: Vec::new(), ..queue };
    queue.nodes[0].drained = true;
    assert!(reason(&waiting("ReqNodeNotAvail"), &JobLimits::default(), &queue).is_stuck);
}

proptest::proptest! {
    #[test]
    fn any_reason_and_any_dependency_get_a_sentence(
        code in "(Assoc|QOS|Max|Grp|Cpu|PerJob|Dependency|,|.){0,4}",
        dependency in "(afterok|after|singleton|[:,?(_*+é7]){0,9}",
    ) {
        let mut job = waiting(&code);
        job.wait.iter_mut().for_each(|wait| wait.dependency = Some(dependency.clone()));
        proptest::prop_assert!(!reason(&job, &JobLimits::default(), &Queue::default()).text.is_empty());
    }
}
