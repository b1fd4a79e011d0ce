use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::cluster::Nodes;
use crate::cluster::settings::Settings;
use crate::tui::tests::Console;

const UNIVERSITY: &str = include_str!("../../../hosts/university.toml");

/// On a recording, which has neither Slurm nor a clock.
fn console(text: &str, read_only: bool) -> (Console, PathBuf) {
    let folder = TempDir::new().unwrap();
    let [org, recording] = ["org.toml", "night.jsonl"].map(|name| folder.path().join(name));
    fs::write(&org, text).unwrap();
    fs::write(&recording, r#"{"node":"n1","time":"2026-01-05T03:00:00Z"}"#).unwrap();
    let settings = Settings { org: Some(org.clone()), read_only, ..Settings::default() };
    let mut console = Console::open(folder, Nodes::Recorded(recording), settings);
    console.keys("4");
    (console, org)
}

#[test]
fn a_unit_is_under_each_parent_and_explains_itself() {
    let (mut console, _) = console(UNIVERSITY, false);
    console.keys("/ biophys enter").hides("chemistry").keys("]").snapshot("org");
    console.keys("enter").shows("path   biology > biophysics").keys("esc");
    console.keys("esc").shows("chemistry");
    console.keys("g j h").shows("+life-sciences").hides("genomics").keys("l").shows("genomics");
    console
        .keys("z")
        .hides("genomics")
        .keys("n")
        .shows("qos unsettled")
        .keys("n")
        .shows("promised");
}

#[test]
fn an_edit_is_previewed_and_then_saved_with_its_comments() {
    let (mut console, path) = console(UNIVERSITY, false);
    console.keys("/ biology enter s max_wall enter 36h enter").snapshot("org-preview").keys("esc");
    assert_eq!(fs::read_to_string(&path).unwrap(), UNIVERSITY);
    console
        .keys("s cpus enter 2700 enter")
        .shows("cpus: 5000 -> 4900")
        .keys("enter")
        .shows("saved");
    let saved = UNIVERSITY.replace("cpus = 2800, max_jobs", "cpus = 2700, max_jobs");
    assert_eq!(fs::read_to_string(&path).unwrap(), saved);
    console.keys("/ ctrl-u plasma enter c qos enter union enter here enter").shows("No longer so");
    console
        .keys("enter")
        .shows("1 finding")
        .keys("P ctrl-u physics enter")
        .shows("max_wall: 3d -> 7d");
    console.keys("esc g P biophysics enter").shows("a cycle of parents");
}

#[test]
fn nothing_is_saved_over_another_edit_or_when_read_only() {
    for (read_only, text, why) in
        [(false, "[unit.other]", "has changed"), (true, "[unit.a]", "read-only")]
    {
        let (mut console, path) = console("[unit.a]", read_only);
        console.keys("a b enter");
        fs::write(&path, text).unwrap();
        console.keys("enter");
        assert!(console.app.notice.as_ref().unwrap().text.contains(why));
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn a_broken_file_is_shown_above_its_last_sound_state() {
    let (mut console, path) = console("[unit.college]", false);
    fs::write(&path, "[unit.a]\nparents = ['b']").unwrap();
    console.keys("r").shows("unknown parent `b`").shows("as it last was").shows("college");
}

#[test]
fn the_demo_shows_use_saves_a_copy_and_plans_its_accounts() {
    let mut console = Console::demo(12);
    console.keys("4").shows("in use").shows("Slurm differs");
    console.keys("s max_jobs enter 150 enter enter");
    let copy = fs::read_to_string(console.app.cluster.state.join("university.toml")).unwrap();
    assert!(copy.contains("max_jobs = 150"));
    console.keys("p").shows("account university");
}

#[test]
fn no_keys_at_any_size_cause_a_panic() {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    let chain = (1..40).map(|n| format!("[unit.u{n}]\nparents = 'u{}'\n", n - 1));
    let text =
        format!("{UNIVERSITY}[unit.u0]\nset.note = \"\\u001b[2J\"\n{}", String::from_iter(chain));
    let (mut console, _) = console(&text, false);
    let keys =
        Vec::from_iter("j j k h l G g [ ] n N m z space / s c P x a enter enter esc 4".split(' '));
    let mut random = rand_pcg::Pcg32::seed_from_u64(7);
    for _ in 0..400 {
        console.keys(keys.choose(&mut random).unwrap());
        let size = (random.random_range(1..130), random.random_range(1..40));
        assert!(!console.screen(size).contains('\x1b'));
    }
}

#[test]
fn the_cursor_goes_to_a_unit_that_is_added() {
    let (mut console, _) = console(UNIVERSITY, false);
    console.keys("/ biology enter a zoology enter enter").shows("saved");
    let (org, unit) = console.app.org.current().unwrap();
    assert_eq!(org.name(unit), "zoology");
}
