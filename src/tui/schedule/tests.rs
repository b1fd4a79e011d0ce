use std::sync::Arc;

use ratatui::layout::Position;

use crate::slurm::state::Queue;
use crate::tui::tests::{Console, SIZES};

#[test]
fn it_opens_on_the_queue_the_weights_the_approvals_and_the_requests() {
    let mut console = Console::demo(16);
    console.keys("5").shows("3 pending").shows("1 on every node").shows("of 16 nodes idle");
    console.shows("No request is open").shows("There is none").shows("No job that Kilter");
    assert!(console.screen(SIZES[1]).contains("running jobs, the nearest"));

    console.keys("R n pair enter 2 enter esc").shows("> Requests").shows(" pair  ");
    console.keys("O n enter enter enter enter even enter 1 6 enter esc");
    console.shows("weights  in force").shows("16 nodes").hides("There is none");

    let mut queue = Queue::clone(console.app.situation.queue.as_ref().unwrap());
    queue.nodes[0].weight = 40;
    let comment = Some("kilter:7f3a:job-1".to_owned());
    queue.jobs.iter_mut().for_each(|job| job.comment = comment.clone());
    (console.app.frozen, console.app.situation.queue) = (true, Some(Arc::new(queue)));
    console.keys("5").shows("1 on 15 nodes, 40 on 1 node").shows("plan 7f3a");
}

#[test]
fn each_way_in_is_a_key_or_two_clicks_away() {
    let mut console = Console::replay(&crate::tui::tests::night(), Default::default());
    for (key, view) in [("p", "place"), ("w", "workflow"), ("s", "select"), ("R", "requests")] {
        console.keys(&format!("5 {key}")).shows(&format!("schedule > {view}"));
    }
    let screen = console.keys("5").shows("no queue").screen(SIZES[0]);
    let row = screen.lines().position(|line| line.contains(" Workflow ")).unwrap();
    for shown in ["> Workflow", "schedule > workflow"] {
        super::click(&mut console.app, Position::new(30, row as u16 + 1)).unwrap();
        console.shows(shown);
    }
}
