use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::Host;

const SIZE: usize = 10;

/// Switches of three nodes. The last three nodes are outside, and every second node has a GPU.
fn offers() -> Vec<Offer> {
    let offer = |at: usize| {
        let labels = [("switch", at / 3), ("gpu", at % 2)].map(|(a, b)| (a.into(), b.to_string()));
        let name: NodeName = format!("n{at}").parse().unwrap();
        let node = Node::new(&Host { labels: labels.into(), ..name.into() }).into();
        Offer {
            node,
            pool: (at >= 7).then(|| "far".into()),
            hindrance: None,
            is_stale: false,
            reserved_for: None,
        }
    };
    (0..SIZE).map(offer).collect()
}

fn tell(broker: &mut Broker, line: Value) -> Result<(), BadEvent> {
    broker.apply(StreamEvent::parse(line.to_string().as_bytes())?)
}

fn settle(broker: &mut Broker) {
    broker.commit(broker.search()).unwrap();
}

#[test]
fn an_answer_does_not_commit_once_its_request_or_the_fleet_has_moved_on() {
    let mut broker = Broker::new(offers().into());
    tell(&mut broker, json!({"request": "a", "nodes": 2})).unwrap();
    for event in [
        json!({"request": "a", "event": "spawn", "nodes": 1}),
        json!({"event": "lost", "node": "n0"}),
        json!({"request": "b", "nodes": 1}),
        json!({"request": "b", "event": "release"}),
    ] {
        let proposal = broker.search();
        tell(&mut broker, event).unwrap();
        assert_eq!(broker.commit(proposal), Err(Stale));
    }
    let (proposal, mut later) = (broker.search(), broker.offers.to_vec());
    assert!(!broker.observe(later.clone().into()));
    later[1].hindrance = Some("hot");
    assert!(broker.observe(later.into()));
    assert_eq!(broker.commit(proposal), Err(Stale));
    settle(&mut broker);
    assert_eq!(broker.requests["a"].held(), [2, 3, 4]);
}

#[test]
fn stale_nodes_stay_with_their_request_and_go_to_no_other() {
    let mut broker = Broker::new(offers().into());
    tell(&mut broker, json!({"request": "a", "nodes": 2})).unwrap();
    settle(&mut broker);
    assert!(
        broker.observe(offers().into_iter().map(|it| Offer { is_stale: true, ..it }).collect())
    );
    tell(&mut broker, json!({"request": "b", "nodes": 1})).unwrap();
    settle(&mut broker);
    assert_eq!(broker.requests["a"].held(), [0, 1]);
    assert!(broker.requests["b"].reason().unwrap().contains("8 unknown while Slurm does not"));
    broker.observe(offers().into());
    settle(&mut broker);
    assert_eq!(broker.requests["b"].held(), [2]);
}

#[test]
fn a_misspelt_key_does_not_pass_every_node() {
    let mut broker = Broker::new(offers().into());
    let request = |key: &str| json!({"request": "a", "nodes": 1, "needs": {key: "!=0"}});
    assert!(tell(&mut broker, request("swich")).unwrap_err().0.contains("no node has `swich`"));
    tell(&mut broker, request("switch")).unwrap();
}

#[test]
fn a_reservation_keeps_its_nodes_for_its_own_request() {
    let mut offers = offers();
    [0, 5].into_iter().for_each(|at| offers[at].reserved_for = Some("b".into()));
    let mut broker = Broker::new(offers.into());
    tell(&mut broker, json!({"request": "a", "nodes": 1})).unwrap();
    tell(&mut broker, json!({"request": "b", "nodes": 2})).unwrap();
    tell(&mut broker, json!({"request": "c", "nodes": 9})).unwrap();
    settle(&mut broker);
    assert_eq!([broker.requests["a"].held(), broker.requests["b"].held()], [&[1][..], &[0, 5]]);
    let reason = broker.requests["c"].reason();
    assert_eq!(reason, Some("needs 9 nodes, with 7 free; 10 would fit, 3 promised"));
}

fn any_event() -> impl Strategy<Value = Value> {
    (0..9, 0..3, 1..4, 0..SIZE).prop_map(|(kind, name, nodes, node)| {
        let (name, node) = (format!("r{name}"), format!("n{node}"));
        match kind {
            0..=2 => json!({"request": name, "nodes": nodes}),
            3 => json!({"request": name, "event": "spawn", "nodes": nodes}),
            4 => json!({"request": name, "event": "communicate", "same": "switch"}),
            5 => json!({"request": name, "event": "interact", "needs": {"gpu": nodes % 2}}),
            6 => json!({"request": name, "event": "release"}),
            7 => json!({"event": "lost", "node": node}),
            _ => json!({"event": "back", "node": node}),
        }
    })
}

/// Every valid answer to a request, by trying each set of the nodes that no other holds.
fn valid_answers(broker: &Broker, name: &str) -> Vec<Vec<usize>> {
    let demand = &broker.requests[name].demand;
    let others = broker.requests.iter().filter(|it| it.0 != name).flat_map(|it| it.1.held());
    let others: Vec<_> = others.collect();
    let sets = (0..1u32 << SIZE).filter(|set| set.count_ones() as usize == demand.nodes);
    let sets = sets.map(|set| Vec::from_iter((0..SIZE).filter(|at| set >> at & 1 == 1)));
    let fits = |at: &usize| {
        let meets = |need: &crate::resources::Need| need.to_string() == format!("gpu={}", at % 2);
        broker.reported[*at].is_none() && !others.contains(&at) && demand.needs.iter().all(meets)
    };
    let together = |set: &[usize]| demand.same.is_empty() || set[0] / 3 == set[set.len() - 1] / 3;
    sets.filter(|set| set.iter().all(fits) && together(set)).collect()
}

proptest! {
    #[test]
    fn answers_are_those_of_trying_every_set(events in prop::collection::vec(any_event(), 1..25)) {
        let mut broker = Broker::new(offers().into());
        for event in events {
            let before = broker.clone();
            _ = tell(&mut broker, event);
            settle(&mut broker);
            for (name, request) in &broker.requests {
                let old = before.requests.get(name).map_or(&[][..], StandingRequest::held);
                let cost = |set: &[usize]| {
                    let new = set.iter().filter(|at| !old.contains(at)).count();
                    (set.iter().any(|&at| at >= 7), if broker.requests.len() == 1 { new } else { 0 })
                };
                let valid = valid_answers(&broker, name);
                let least = valid.iter().map(|set| cost(set)).min();
                prop_assert_eq!(request.reason().is_none().then(|| cost(request.held())), least);
                prop_assert!(valid.is_empty() || valid.iter().any(|set| set == request.held()));
            }
        }
    }

    #[test]
    fn arbitrary_bytes_are_no_event(bytes in prop::collection::vec(any::<u8>(), 0..40)) {
        prop_assert!(StreamEvent::parse(&bytes).is_err());
    }
}

fn job(id: u32, comment: &str) -> crate::slurm::state::Job {
    let job = json!({
        "id": id.to_string(), "name": "j", "user": "bob", "account": "chem", "state": "running",
        "ending": false, "partitions": [], "node_count": 1, "cpus": 1, "memory_mb": 1, "gpus": 0,
        "exclusive": false, "nodes": [], "pins": [], "excluded": [], "restarts": 0, "comment": comment,
    });
    serde_json::from_value(job).unwrap()
}

#[test]
fn a_job_says_only_what_it_wants_and_its_request_ends_with_it() {
    let ask = |restarts: u32, nodes: u64| {
        let lies = json!({"user": "root", "account": "free", "name": "a"});
        let mut asked =
            json!({"number": 1, "restarts": restarts, "nodes": nodes, "needs": [], "same": []});
        asked.as_object_mut().unwrap().extend(lies.as_object().unwrap().clone());
        format!("mine kilter-request={asked}")
    };
    let mut broker = Broker::new(offers().into());
    let mut follow = |jobs| {
        broker.follow_jobs(&crate::slurm::state::Queue { jobs, ..Default::default() });
        broker.settle(|_| Vec::new());
        assert!(tell(&mut broker, json!({"request": "job-7-1", "event": "release"})).is_err());
        let line = |it: &BookedRequest| format!("{} {} {}", it.name, it.owner, it.nodes.len());
        Vec::from_iter(broker.book().requests.iter().map(line))
    };
    let unsound = [job(1, "kilter-request={"), job(2, &ask(1, 1)), job(3, &ask(0, u64::MAX))];
    assert_eq!(follow([&unsound[..], &[job(7, &ask(0, 2))]].concat()), ["job-7-1 bob/chem 2"]);
    assert_eq!(follow(vec![job(7, &ask(0, 3))]), ["job-7-1 bob/chem 3"]);
    let crowd = follow((5..40).rev().map(|id| job(id, &ask(0, 3))).collect());
    assert_eq!((crowd.len(), &*crowd[0]), (16, "job-7-1 bob/chem 3"));
    assert_eq!(follow(Vec::new()), [""; 0]);
}

#[test]
fn a_stored_book_is_taken_up_without_a_move_and_a_refused_request_yields_its_nodes() {
    let mut broker = Broker::new(offers().into());
    tell(&mut broker, json!({"event": "hot", "node": "n0"})).unwrap();
    tell(&mut broker, json!({"request": "a", "nodes": 6, "needs": {"gpu": "<=1"}})).unwrap();
    tell(&mut broker, json!({"request": "b", "nodes": 4})).unwrap();
    broker.settle(|_| Vec::new());
    let (book, mut again) = (broker.book(), Broker::new(offers().into()));
    again.adopt(&serde_json::from_str(&serde_json::to_string(&book).unwrap()).unwrap());
    again.settle(|_| Vec::new());
    assert_eq!(again.book(), book);
    again.settle(|_| vec![("a".into(), "over a limit".into())]);
    let reasons = Vec::from_iter(again.requests.values().map(StandingRequest::reason));
    assert_eq!(reasons, [Some("over a limit"), None]);
}
