use ratatui::style::Modifier;
use serde_json::json;

use super::{Band, Metric};
use crate::tui::tests::{Console, SIZES, night};
use crate::tui::theme::{ColourDepth, Theme};

fn bands(console: &Console) -> Vec<Band> {
    console.app.fleet.readings.iter().map(|it| it.band).collect()
}

#[test]
fn cells_are_filled_by_band_and_the_cursor_and_the_marks_show_on_them() {
    let mut console = Console::replay(&night(), Default::default());
    let theme = console.app.theme.clone();
    // At 40 columns a cell has no number.
    for size in [(40, 24), SIZES[0], SIZES[1]] {
        let buffer = console.keys("esc g space l").buffer(size);
        let cell = |node: usize| {
            let own = |point: &_| super::map::node_at(&console.app.fleet, *point) == Some(node);
            &buffer[buffer.area.positions().filter(own).last().unwrap()]
        };
        for (node, band) in
            [(2, Band::Cool), (16, Band::Alarm), (29, Band::Down), (47, Band::Unknown)]
        {
            assert_eq!(Some(cell(node).bg), band.fill(&theme).unwrap().bg, "{node} at {size:?}");
        }
        let (marked, cursor) = (cell(0), cell(1));
        assert!(marked.modifier.contains(Modifier::UNDERLINED) && marked.fg != marked.bg);
        assert!(cursor.modifier.contains(Modifier::REVERSED) && cursor.bg == Default::default());
    }
}

#[test]
fn without_colour_the_glyphs_and_their_legend_tell_the_bands() {
    let mut console = Console::replay(&night(), Default::default());
    console.app.theme = Theme::load(None, console.folder.path(), ColourDepth::None).unwrap();
    let screen = console.screen((44, 24));
    assert!(
        screen.contains(">r2 !▁▁.▁▁.▁▁.▁▁.x▁.  94") && screen.contains(". <50  ▁ 50+"),
        "{screen}"
    );
    let buffer = console.buffer(SIZES[1]);
    assert!(buffer.content.iter().all(|it| it.bg == Default::default() && it.fg == it.bg));
}

/// n1's GPU is cool and n2's hot, n3 has none, n4's has no driver, and one of n5's is unread.
fn gpus() -> Console {
    let line = |node: usize| {
        let gpu =
            |index, celsius| json!({"kind": "gpu", "index": index, "celsius": celsius, "crit": 90});
        let mut sensors = vec![json!({"kind": "package", "socket": 0, "celsius": 50})];
        sensors.extend(match node {
            1 => vec![gpu(0, Some(30))],
            2 => vec![gpu(0, Some(87))],
            5 => vec![gpu(0, Some(30)), gpu(1, None)],
            _ => vec![],
        });
        let mut line = json!({"node": format!("n{node}"), "time": "2026-01-05T03:00:00Z",
            "sensors": sensors, "facts": {"hw/gpus": if node == 3 { "0" } else { "2" }}});
        if node <= 2 {
            line["watts"] = [300, 2_140][node - 1].into();
        }
        format!("{line}\n")
    };
    Console::replay(&String::from_iter((1..=5).map(line)), Default::default())
}

#[test]
fn an_unknown_gpu_or_meter_and_a_missing_gpu_are_not_low() {
    use Band::*;
    let mut console = gpus();
    console.keys("m m m m").shows("hottest GPU").shows(" 30!87  /  ??30").shows("/ no GPU");
    assert_eq!(bands(&console), [Cool, Alarm, Absent, Unknown, Unknown]);
    console.keys("m").shows("watts of the whole node").shows(" 300 2k1   ?").shows("watts 2140");
    assert_eq!(bands(&console), [Cool, Hot, Unknown, Unknown, Unknown]);
    // No node meters its sockets, and none has readings.
    console.keys("m").shows("hottest CPU sensor");
}

#[test]
fn health_is_the_worst_fault_and_unknown_without_readings() {
    let line = |node: u32| {
        let mut line = json!({"node": format!("n{node}"), "time": "2026-01-05T03:00:00Z"});
        let errors = json!({"key": "machine-check/uncorrected", "value": u32::from(node == 1),
            "unit": "errors", "counter": true});
        if node < 5 {
            line["readings"] = json!({"values": [errors]});
        }
        format!("{line}\n")
    };
    let mut console = Console::replay(&String::from_iter((1..=5).map(line)), Default::default());
    console.keys("m m m m").shows("─ health").shows("HEALTH");
    let bands = bands(&console);
    assert!(bands[0] >= Band::Hot, "{bands:?}");
    assert_eq!(bands[1..], [Band::Cool, Band::Cool, Band::Cool, Band::Unknown]);
}

#[test]
fn trends_begin_from_history_keep_an_outage_as_a_gap_and_follow_a_replay() {
    let mut console = Console::replay(&night(), Default::default());
    let last = |console: &Console, node| {
        console.app.fleet.trends.of_node(node, Metric::Heat).split_off(52)
    };
    assert_eq!(last(&console, 16), [78, 82, 82, 86, 86, 90, 90, 94].map(|it| Some(it.into())));
    assert_eq!(
        last(&console, 29),
        [Some(54.0), Some(54.0), Some(54.0), None, None, None, None, None]
    );
    assert_eq!(last(&console, 47), [None; 8]);
    let [median, highest] = console.app.fleet.trends.of_fleet(Metric::Heat);
    assert_eq!((median[59], highest[59], highest[30]), (Some(53.0), Some(94.0), None));
    console.keys(", , ,");
    assert_eq!(last(&console, 16)[5..], [Some(78.0), Some(78.0), Some(82.0)]);
}

#[test]
fn a_large_terminal_has_the_nodes_detail_and_moving_asks_for_nothing() {
    let mut console = Console::demo(48);
    for keys in ["", "z"] {
        let screen = console.keys(keys).screen(SIZES[1]);
        for words in ["fleet median", "fleet heat", "socket 1", "─ 1 job ", " problem"] {
            assert!(screen.contains(words), "no {words} in:\n{screen}");
        }
        for key in ["j", "k"] {
            console.app.press(crate::tui::keys::parse(key).unwrap());
            console.buffer(SIZES[1]);
            assert!(console.app.effects.is_empty());
        }
        console.keys("i");
    }
}
