use crate::cluster::settings::Settings;
use crate::tui::tests::{Console, night};

#[test]
fn a_job_file_is_placed_with_before_and_after() {
    let mut console = Console::replay(&night(), Settings::default());
    console.keys("5 enter").shows("name a job file");
    let path = console.folder.path().join("jobs.toml");
    let jobs = "jobs = [{ name = 'wide', nodes = 4, cpus = 3 }, { name = 'small', cpus = 2 }, { name = 'huge', cpus = 9 }]";
    std::fs::write(&path, jobs).unwrap();
    console.keys(&format!("o {} enter", path.display())).shows("2 placed, 1 not");
    // The folder's name has any length, so the snapshot must not show it.
    console.app.place.file = Some("jobs.toml".into());
    console.snapshot("place").keys("m").shows("after coolest-first");
    console.keys("enter").shows("Left out n30: unreachable").keys("esc p").shows("names no user");
}

#[test]
fn the_demos_pending_jobs_are_placed_and_its_nodes_weighed_by_a_plan() {
    let mut console = Console::demo(24);
    console.keys("5 enter").shows("after kilter").shows("Slurm's pending jobs");
    console.keys("W").shows("weigh nodes by heat").shows("nothing has run");
}

#[test]
fn an_incident_is_three_keys_from_a_previewed_drain() {
    let mut console = Console::replay(&night(), Settings::default());
    console.shows("fan or heat sink").keys("i").snapshot("incident");
    console
        .keys("D")
        .shows("heat: fan or heat sink")
        .keys("enter")
        .shows("nothing has run")
        .shows("n17");
}
