//! Looking about: screens, keys, filters and the mouse.

use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::style::Modifier;

use super::*;
use crate::tui::{VIEWS, mouse};

#[test]
fn the_watching_screens() {
    let mut console = replay();
    console.snapshot("fleet").keys("z").snapshot("table").keys("enter t").snapshot("node");
    console
        .keys("2")
        .snapshot("drift")
        .keys("?")
        .snapshot("help")
        .keys("esc : inten")
        .snapshot("palette");
    console.keys("esc 3").snapshot("no-plan").keys("5").snapshot("schedule");
}

#[test]
fn a_replay_steps_through_time() {
    let mut console = replay();
    console.shows("n17  94°C").shows("47/48 up").keys(", , ,").shows("n17  82°C").shows("48/48 up");
    console.keys(".").shows("n17  86°C");
}

#[test]
fn filtered_nodes_are_marked_and_copied_as_a_set() {
    let mut console = replay();
    console.keys("/ rack=r2 space temp>60 space !down enter V y");
    assert!(matches!(&console.asked[..], [Effect::Copy(nodes)] if nodes == "n[17,31]"));
    console.keys("/ ctrl-u colour=red enter").shows("no node has a label `colour`");
}

#[test]
fn the_cursor_starts_on_the_hottest_node_and_hides_its_alarm_only_when_moved_there() {
    let mut console = replay();
    for (keys, expected) in [("", ""), ("l h", "!94")] {
        let cells = console.keys(keys).buffer(SIZES[0]).content;
        let reversed = cells.iter().filter(|cell| cell.modifier.contains(Modifier::REVERSED));
        assert_eq!(reversed.map(|cell| cell.symbol()).collect::<String>(), expected);
        console.shows(">r2 !94");
    }
}

#[test]
fn ascii_is_ascii() {
    let mut console = Console::replay(&night(), Settings { ascii: true, ..Settings::default() });
    for keys in ["", "enter", "2", "?"] {
        assert!(console.keys(keys).screen(SIZES[0]).is_ascii());
    }
}

/// Whatever is pressed at whatever size, nothing panics and no escape reaches the screen.
#[test]
fn random_keys_at_random_sizes() {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    let actions = VIEWS.iter().flat_map(|view| keys::actions(view));
    // Those that write files would write them here.
    let keys: Vec<_> = actions
        .flat_map(|action| action.keys.split_whitespace())
        .filter(|key| !"wW:".contains(key))
        .collect();
    let mut random = rand_pcg::Pcg32::seed_from_u64(7);
    let mut console = replay();
    for _ in 0..1_500 {
        console.keys(keys.choose(&mut random).unwrap());
        let size = (random.random_range(1..130), random.random_range(1..40));
        assert!(!console.screen(size).contains('\x1b'));
    }
}

#[test]
fn no_filter_key_or_theme_causes_a_panic() {
    let console = replay();
    let theme = console.folder.path().join("own.toml");
    let words = "(temp|load|ctrl-|@|!|rack|n|\\[|\\]|[<>=#'\"{}, -]|[0-9]|fg|hot|\\PC){0,12}";
    proptest::proptest!(|(typed in words, bytes: Vec<u8>)| {
        let _ = crate::tui::filter::Filter::parse(&typed, &console.app.cluster);
        let _ = Keymap::new(&[("quit".to_owned(), typed.clone())].into());
        for text in [format!("hot = {{ fg = ['{typed}'] }}").into_bytes(), bytes] {
            std::fs::write(&theme, text).unwrap();
            let _ = Theme::load(Some("own"), console.folder.path(), ColourDepth::Indexed);
        }
    });
}

#[test]
fn heat_drift_and_jobs_meet_on_a_row_and_a_drain_is_named_and_copied() {
    let mut console = Console::demo(16);
    console
        .keys("r / cn02 enter D ctrl-u fan enter A 1 enter")
        .shows("cn02")
        .shows("y copy")
        .keys("y");
    assert!(matches!(console.asked.last(), Some(Effect::Copy(nodes)) if nodes == "cn02"));
    let screen = console.keys("1 z").shows("JOBS").screen(SIZES[1]);
    assert!(
        regex::Regex::new(r"cn02 .*draining .* \d{6,} \w+").unwrap().is_match(&screen),
        "{screen}"
    );
}

#[test]
fn the_table_is_sorted_either_way_and_what_is_unknown_stays_last() {
    let mut console = replay();
    console.keys("z g").shows("> n17").keys("S g").shows("> n40").keys("G").shows("> n48");
    console.keys("/ r1 enter").shows("16 nodes");
}

#[test]
fn the_palette_leads_to_another_screens_action() {
    let mut console = replay();
    console.keys(": zzzz").shows("nothing matches").keys("esc : intend enter").shows("[2 Drift]");
    console.shows("press I to declare");
}

#[test]
fn a_finding_keeps_its_mark_and_the_cursor_when_a_node_joins_it() {
    let line = |(minute, node): (usize, usize)| {
        let odd = |is_odd| if is_odd { "60" } else { "10" };
        let facts = json!({"sysctl/a.a": odd(node == 1), "sysctl/vm.b": odd((2..=2 + minute).contains(&node))});
        let time = format!("2026-01-05T03:0{minute}:00Z");
        format!("{}\n", json!({"node": format!("n{node}"), "time": time, "facts": facts}))
    };
    let lines = (0..2).flat_map(|minute| (1..=40).map(move |node| (minute, node))).map(line);
    let mut console = Console::replay(&String::from_iter(lines), Settings::default());
    let screen = console.keys("2 ,").screen(SIZES[0]);
    let step = if screen.contains("1 of 2: sysctl/vm.b") { "" } else { "j" };
    console.keys(&format!("{step} space .")).shows("of 2: sysctl/vm.b").shows("n[2-3]").shows(">*");
}

#[test]
fn sorting_goes_through_every_column() {
    let mut console = replay();
    for order in
        ["hottest CPU", "°C above like", "drift findings", "busy CPUs", "name", "hottest CPU"]
    {
        console.keys("s").shows(&format!("48 nodes, by {order}"));
    }
}

#[test]
fn another_screens_key_says_where_it_acts() {
    replay().keys("A").shows("on the Plan screen: apply").keys("@").shows("? help");
}

#[test]
fn a_click_chooses_a_row_and_a_second_opens_it() {
    let mut console = replay();
    let screen = console.keys("z").screen(SIZES[0]);
    let (row, line) = screen.lines().enumerate().nth(9).unwrap();
    let (name, kind) =
        (line.split_whitespace().next().unwrap(), MouseEventKind::Down(MouseButton::Left));
    for shown in [format!("> {name}"), "fleet > node".to_owned()] {
        let click = MouseEvent { kind, column: 20, row: row as u16, modifiers: KeyModifiers::NONE };
        mouse::take_in(&mut console.app, click);
        console.shows(&shown).shows(name);
    }
}

#[test]
fn a_path_is_completed_and_a_mistake_in_it_can_be_mended() {
    let mut console = replay();
    let folder = console.folder.path().to_str().unwrap().to_owned();
    for name in ["units-a.toml", "units-b.toml"] {
        std::fs::write(format!("{folder}/{name}"), "[unit.lab]").unwrap();
    }
    console.keys(&format!("4 o {folder}/un tab enter")).shows("no such file").shows("/units- ");
    console.keys("b tab enter").shows("units-b.toml   1 unit");
}

#[test]
fn a_large_fleet_on_a_small_screen_shows_each_incident_and_its_cause() {
    let (folder, control) = (tempfile::tempdir().unwrap(), Default::default());
    // On a busy machine the readings would otherwise go stale before they are judged.
    let mut settings = Settings::default();
    settings.timeouts.sensor_seconds = 3_600.0;
    let mut console = Console::unwatched(folder, Nodes::Demo(2_000), settings);
    let watch = console.app.watch.clone();
    console.runtime.block_on(watch.perform(crate::watch::Duty::Heat, &control)).unwrap();
    console.runtime.block_on(watch.cluster().read_temps(&control));
    console.app.refresh();
    console.shows("only 0 of 2000 nodes have been judged");
    console.keys("r").shows("heat 1/2").shows("heat 2/2").hides("judged so far");
    console.keys("i").shows(" running ").shows(" seen ").shows("I evidence");
}
