//! What the watcher drains and lifts, and what the gate lets through.

use super::super::gate::covers;
use super::super::store::{ApprovalKind, ApprovalSignature, ChangedWeight, ChangedWeights};
use super::*;
use crate::model::nodeset::{expand, fold};
use crate::model::problem::{Mark, MarkKind, Symptom};
use crate::plan::{Origin, OriginKind, Step, StepAction};
use crate::slurm::state::{QueueNode, Reservation};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const HOUR: SignedDuration = SignedDuration::from_hours(1);

fn names(set: &str) -> Vec<NodeName> {
    expand(set).unwrap()
}

/// Twenty nodes, of which an approval with a cap of 2 covers the first ten.
struct Night {
    approval: Approval,
    problems: Vec<Problem>,
    queue: Queue,
    made: Vec<MadeDrain>,
}

impl Night {
    fn new(kind: ApprovalKind) -> Self {
        let node = |name| QueueNode {
            state: NodeState::Idle,
            reason: None,
            weight: 1,
            partitions: vec!["main".into()],
            ..QueueNode::unknown(name)
        };
        let approval = Approval {
            id: "a".into(),
            kind,
            nodes: names("n[1-10]").into_iter().collect(),
            cap: 2,
            reason: "night".into(),
            until: NOW + HOUR,
            origin: Origin { kind: OriginKind::Live, cluster: "c".into() },
            controller: "s".into(),
            confirmed: ApprovalSignature { by: "ann@a".into(), time: NOW - HOUR },
            needs_second: false,
            seconded: None,
            revoked: None,
            replaced_by: None,
        };
        let nodes = names("n[1-20]").into_iter().map(node).collect();
        Self {
            approval,
            problems: Vec::new(),
            queue: Queue { nodes, time: NOW, ..Queue::default() },
            made: Vec::new(),
        }
    }

    fn fail(&mut self, nodes: &str) -> &mut Problem {
        let remedy = Some(Remedy::Drain { reason: "heat: fan".into() });
        let symptom = Symptom {
            severity: Severity::Critical,
            nodes: names(nodes),
            remedy,
            ..Symptom::default()
        };
        let id = format!("p{}", self.problems.len());
        self.problems.push(Problem {
            id,
            symptom,
            since: NOW - HOUR,
            seen: NOW,
            ..Problem::default()
        });
        self.problems.last_mut().unwrap()
    }

    fn set(&mut self, name: &str, reason: Option<&str>) {
        let node = self.queue.nodes.iter_mut().find(|it| &*it.name == name).unwrap();
        (node.drained, node.reason) = (reason.is_some(), reason.map(str::to_owned));
    }

    /// Does what is decided, and returns the nodes drained, lifted and held back.
    fn turn(&mut self) -> [String; 3] {
        let Self { approval, problems, queue, made } = &*self;
        let grounds = Grounds {
            approval: Some(approval),
            problems,
            queue,
            made,
            is_fit: &|_| true,
            share: 0.2,
            now: NOW,
        };
        let Decision { drain, lift, held_back } = grounds.decide();
        drain.iter().for_each(|it| self.set(&it.node, Some(&it.reason)));
        lift.iter().for_each(|node| self.set(node, None));
        let done = [
            fold(drain.iter().map(|it| &it.node)),
            fold(&lift),
            fold(held_back.iter().flat_map(|it| &it.nodes)),
        ];
        self.made.extend(drain);
        done
    }

    fn covers(&self, changed: &ChangedWeights, draft: impl Fn(&mut Draft)) -> Result<(), String> {
        let mut steps = Draft::new(&self.queue);
        draft(&mut steps);
        covers(&self.approval, &steps.steps, &self.queue, changed, NOW).map_err(|it| it.to_string())
    }
}

#[test]
fn a_node_is_drained_once_lifted_when_seen_well_and_kept_after_a_relapse() {
    let mut night = Night::new(ApprovalKind::Drains);
    night.fail("n1");
    night.fail("n2").symptom.severity = Severity::Warning;
    night.fail("n3").symptom.remedy = None;
    night.fail("n4").seen = NOW - HOUR;
    night.fail("n11");
    night.fail("n5").symptom.kind = "down".into();
    assert_eq!(night.turn(), ["n1", "", ""]);
    assert_eq!(night.turn(), ["", "", ""]);
    night.problems[0].clear(NOW);
    assert_eq!(night.turn(), ["", "n1", ""]);
    night.fail("n1");
    assert_eq!(night.turn(), ["n1", "", ""]);
    night.problems[6].clear(NOW);
    assert_eq!(night.turn(), ["", "", "n1"]);
}

#[test]
fn what_a_person_has_done_stands() {
    let mark = |kind| Mark { kind, by: "ann".into(), time: NOW, note: "x".into(), until: None };
    let mut night = Night::new(ApprovalKind::Drains);
    night.approval.cap = 3;
    night.fail("n[1-3]");
    night.fail("n4").marks.push(mark(MarkKind::Silenced));
    assert_eq!(night.turn(), ["n[1-3]", "", ""]);
    night.set("n1", None);
    night.set("n2", Some("fan ordered"));
    assert_eq!(night.turn(), ["", "", ""], "n1 is not drained again");
    night.problems[0].marks.push(mark(MarkKind::Closed));
    night.problems[0].clear(NOW);
    assert_eq!(night.turn(), ["", "", "n3"], "closed is not seen well");
    night.problems[0].marks.clear();
    assert_eq!(night.turn(), ["", "n3", ""]);
}

#[test]
fn many_failures_a_full_cap_and_a_large_share_are_left_to_a_person() {
    let mut night = Night::new(ApprovalKind::Drains);
    night.fail("n1");
    night.fail("n[11-12]");
    assert_eq!(night.turn(), ["", "", "n1"], "nodes outside the approval count too");
    night.problems[1].clear(NOW);
    night.fail("n2");
    assert_eq!(night.turn(), ["n[1-2]", "", ""]);
    night.problems.iter_mut().for_each(|it| it.seen = NOW - HOUR);
    night.fail("n3");
    assert_eq!(night.turn(), ["", "", "n3"]);
    night.approval.cap = 5;
    ["n19", "n20"].into_iter().for_each(|node| night.set(node, Some("repair")));
    assert_eq!(night.turn(), ["", "", "n3"], "a fifth of the partition is drained");
    night.set("n20", None);
    assert_eq!(night.turn(), ["n3", "", ""]);
}

#[test]
fn a_drain_that_outlasts_its_problem_is_still_told_of() {
    let mut night = Night::new(ApprovalKind::Drains);
    night.fail("n1").worsened = Some(NOW);
    assert_eq!(night.turn(), ["", "", ""], "it has only just become critical");
    night.problems[0].worsened = None;
    assert_eq!(night.turn(), ["n1", "", ""]);
    night.problems.clear();
    assert_eq!(night.turn(), ["", "", "n1"]);

    night.fail("n[2-4]").since = NOW - FRESH;
    ["n3", "n4"].into_iter().for_each(|node| night.set(node, Some("health check")));
    assert_eq!(night.turn(), ["", "", "n[1-2]"], "what others have drained counts as failing");
}

#[test]
fn the_gate_checks_kind_nodes_cap_and_expiry() {
    let (mut night, mut changed) = (Night::new(ApprovalKind::Weights), ChangedWeights::default());
    let weigh = |set: &'static str, to| {
        move |it: &mut Draft| names(set).iter().for_each(|node| it.weigh(node, to).unwrap())
    };
    let drain = |set: &'static str, reason: &'static str| {
        move |it: &mut Draft| it.drain(&names(set), reason).unwrap()
    };
    let refuses = |outcome: Result<(), String>, words| {
        assert!(outcome.as_ref().unwrap_err().contains(words), "{outcome:?}")
    };
    assert_eq!(night.covers(&changed, weigh("n[1-2]", 5)), Ok(()));
    refuses(night.covers(&changed, weigh("n[1-3]", 5)), "its cap is 2");
    refuses(night.covers(&changed, weigh("n11", 5)), "not for n11");
    refuses(night.covers(&changed, drain("n1", "kilter watch: x")), "it is for weights");
    let on_a_node = |it: &mut Draft| {
        weigh("n1", 5)(it);
        let set =
            serde_json::from_str(r#"{"path": "/proc/sys/vm/swappiness", "from": "1", "to": "2"}"#);
        it.steps[0] = Step { action: StepAction::SetValue(set.unwrap()), ..it.steps[0].clone() };
    };
    refuses(night.covers(&changed, on_a_node), "it is for weights");

    night.approval.needs_second = true;
    night.approval.seconded = Some(ApprovalSignature { by: "ann@b".into(), time: NOW });
    refuses(night.covers(&changed, weigh("n1", 5)), "waiting");
    night.approval.until = NOW;
    changed.nodes.insert(names("n1").remove(0), ChangedWeight { own: 7, given: vec![1] });
    refuses(night.covers(&changed, weigh("n1", 5)), "expired");
    assert_eq!(night.covers(&changed, weigh("n1", 7)), Ok(()), "putting back");

    let mut night = Night::new(ApprovalKind::Drains);
    night.set("n1", Some("kilter watch: x"));
    night.set("n2", Some("repair"));
    assert_eq!(night.covers(&changed, drain("n3", "kilter watch: x")), Ok(()));
    refuses(night.covers(&changed, drain("n[3-4]", "kilter watch: x")), "would make 3");
    assert_eq!(night.covers(&changed, |it| it.undrain(&names("n1")).unwrap()), Ok(()));
    refuses(night.covers(&changed, |it| it.undrain(&names("n2")).unwrap()), "it is for drains");

    let mut night = Night::new(ApprovalKind::Reservations);
    let reservation = |name: &str, set| Reservation {
        name: name.into(),
        nodes: names(set).into_iter().collect(),
        users: ["ann".into()].into(),
        accounts: [].into(),
        start: NOW,
        end: NOW + HOUR,
    };
    let reserve = |name: &'static str, set: &'static str| {
        move |it: &mut Draft| it.reserve(name, Some(reservation(name, set))).unwrap()
    };
    night.queue.reservations = vec![reservation("kilter-a", "n1"), reservation("upkeep", "n[5-9]")];
    assert_eq!(night.covers(&changed, reserve("kilter-a", "n[2-3]")), Ok(()));
    refuses(night.covers(&changed, reserve("kilter-b", "n[2-3]")), "would make 3");
}
