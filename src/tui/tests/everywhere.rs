//! What holds on every screen: the status line, values that are told apart, and fresh rules.

use super::*;
use crate::tui::view::Age;
use crate::tui::{VIEWS, global};

fn status(console: &mut Console, size: (u16, u16)) -> String {
    console.screen(size).lines().nth(1).unwrap().to_owned()
}

/// Sixteen like nodes on two days. On the second, n08 has another value of a key.
fn one_changed(key: &str, usual: &str, other: &str) -> Console {
    let lines = [4, 5].into_iter().flat_map(|day| (1..=16).map(move |node| (day, node)));
    let lines = lines.map(|(day, node)| {
        let value = if (day, node) == (5, 8) { other } else { usual };
        let (time, facts) =
            (format!("2026-01-0{day}T03:00:00Z"), json!({"hw/product": "X1", key: value}));
        format!("{}\n", json!({"node": format!("n{node:02}"), "time": time, "facts": facts}))
    });
    Console::replay(&String::from_iter(lines), Settings::default())
}

#[test]
fn every_screen_counts_the_problems_and_gives_an_age_under_a_long_filter() {
    let mut console = Console::demo(16);
    global::set_filter(&mut console.app, &"!nothing ".repeat(12)).unwrap();
    let whole = regex::Regex::new(r" \d+ problems? .* (live|ago|yet)$").unwrap();
    for view in VIEWS {
        _ = console.app.show(view);
        for size in [(80, 24), (40, 10)] {
            let line = status(&mut console, size);
            assert!(whole.is_match(&line), "{}: {line}", view.name);
        }
        assert!(status(&mut console, SIZES[0]).contains("/!not"), "{}", view.name);
    }
}

#[test]
fn no_problem_is_not_the_same_as_no_judgement() {
    let mut fresh =
        Console::unwatched(TempDir::new().unwrap(), Nodes::Demo(4), Settings::default());
    fresh.shows("not yet judged").hides("0 problems");
    let mut judged = Console::demo(4);
    judged.app.situation.problems = Default::default();
    judged.shows(" 0 problems ");
}

#[test]
fn a_screen_gives_the_age_of_what_it_shows_in_minutes() {
    let mut console = Console::demo(16);
    for (keys, age) in [
        ("2", "judged"),
        ("P", "planned"),
        ("7", "read"),
        ("B", "read"),
        ("5", "read"),
        ("1 m m", "judged"),
        ("enter R", "read"),
        ("T", "compared"),
    ] {
        console.keys(keys);
        assert!(
            matches!((console.app.view().age)(&console.app), Age::Of(verb, Some(_)) if verb == age)
        );
    }
    console.shows("compared <1m ago").keys("6");
    let then = console.app.cluster.now() - jiff::SignedDuration::from_secs(25 * 60 + 1);
    console.app.situation.duties.get_mut(&crate::watch::Duty::Drift).unwrap().done = Some(then);
    assert!(status(&mut console, SIZES[0]).ends_with("judged 25m ago"));
}

#[test]
fn two_kernels_are_told_apart_wherever_they_are_cut() {
    let kernel =
        |release| format!("5.14.0-1.1.1.1.1.1.1.1.1.1.1.1.1.1.1.1.1.{release}.13.1.el9_4.x86_64");
    let mut console = one_changed("kernel/release", &kernel(427), &kernel(362));
    for keys in ["2", "T"] {
        let screen = console.keys(keys).screen(SIZES[0]);
        let row = screen.lines().find(|line| line.starts_with('>')).unwrap();
        assert!(row.contains("362") && row.contains("427") && row.contains('…'), "{screen}");
    }
    console.keys("B / kernel enter").shows("362").shows("427");
    // The map's legend, its strips and the table. The cursor's own line gives one value in full.
    for keys in ["m", "B b", "z z"] {
        let screen = console.keys(keys).screen(SIZES[0]);
        let cut = String::from_iter(screen.split_whitespace().filter(|it| it.contains('…')));
        assert!(cut.contains("362") && cut.contains("427"), "{keys}: {screen}");
    }
}

#[test]
fn a_recordings_file_is_told_in_words_and_never_by_its_hash() {
    let mut console = one_changed("file/etc/slurm/slurm.conf", &"a".repeat(64), &"b".repeat(64));
    for keys in ["2", "T", "B / slurm enter"] {
        console.keys(keys).shows("version B").shows("only their hashes are known");
        console.hides("aaaa").hides("bbbb");
    }
    for keys in ["m", "B b", "6"] {
        console.keys(keys).hides("aaaa").hides("bbbb");
    }
}

#[test]
fn a_drain_counts_its_nodes() {
    let mut console = Console::demo(100);
    console.keys("/ cn[001-006] enter V D ctrl-u work enter A 6 enter");
    console.shows("finished   6 nodes verified in Slurm");
}

#[test]
fn a_refresh_takes_up_changed_rules_and_keeps_the_old_over_broken_ones() {
    let mut console = Console::demo(16);
    let folder = console.folder.path().join("rules/config");
    std::fs::create_dir_all(&folder).unwrap();
    let probe = "[[probe]]\nkey = 'site/name'\nfiles = '/proc/sys/kernel/osrelease'\n";
    std::fs::write(folder.join("probes-site.toml"), probe).unwrap();
    console.keys("2 r").shows("the changed rules are now in force");
    console.keys("B / site/ enter").shows("site/name");

    std::fs::write(folder.join("model.mln"), "Drifted(node, key)\n-4 Drfted(n, k)\n").unwrap();
    console.keys("2 r").shows("the rules stay as they were").shows("model.mln:2");
    console.keys("esc").shows("vm.swappiness");
}
