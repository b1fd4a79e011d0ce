//! One node: every sensor, live, over a chart of its past.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::app::App;
use super::fleet::{self, Band};
use super::keys::action;
use super::paint::{Page, Row, fit, plain, rule, styled};
use super::theme::Theme;
use super::view::{Age, Scroll, View};
use super::{chart, drift, readings};
use crate::model::text::{age, count};
use crate::model::{Node, Power, Sensor, SensorKind, Watts};
use crate::ops;
use crate::resources::forecast::Rise;

const RANGES: [i64; 5] = [600, 1_800, 7_200, 86_400, 604_800];
const SMALLEST_CHART: usize = 5;

pub static VIEW: View = View {
    name: "Node",
    actions: &[
        &[
            action("previous-node", "[", "previous", "open the previous node", |app| {
                sibling(app, -1)
            }),
            action("next-node", "]", "next", "open the next node", |app| sibling(app, 1)),
            action("time-range", "t", "time range", "chart 10 minutes to a week", range),
            action(
                "open",
                "enter",
                "findings",
                "show the node's findings on the Drift screen",
                drift::show_node,
            ),
            action("readings", "R", "readings", "list and chart its gauges and counters", |app| {
                app.show(&readings::VIEW)
            }),
            action("refresh", "r", "", "poll now, and try refused logins again", fleet::poll),
        ],
        fleet::incidents::ACTIONS,
        fleet::check::ACTIONS,
        drift::NODE_ACTIONS,
        drift::COMPARE,
    ],
    draw,
    steer: |app, step| app.node.scroll.steer(step),
    shown,
    refreshed: refresh,
    nodes: |app| vec![opened(app).name.clone()],
    hinted,
    age: |app| Age::Polled(opened(app).answered),
    ..View::BLANK
};

/// The chart's range and points, and how far the page is scrolled.
#[derive(Default)]
pub struct State {
    range: usize,
    /// The hottest CPU sensor: from history, then from each snapshot.
    points: Vec<(Timestamp, Option<f64>)>,
    rise: Option<Rise>,
    scroll: Scroll,
    pub readings: readings::State,
}

impl State {
    /// A rise is read from more than the shortest chart shows.
    fn kept(&self) -> SignedDuration {
        SignedDuration::from_secs(RANGES[self.range]).max(Rise::PAST)
    }
}

/// What can be done for a node that needs it comes before looking about.
fn hinted(app: &App, name: &str) -> bool {
    let is_drained = fleet::incidents::is_drained(app);
    let has_findings = app.fleet.readings[app.fleet.cursor()].findings > Some(0);
    match name {
        "incidents" => false,
        "previous-node" | "next-node" | "time-range" => !is_drained && !has_findings,
        "readings" => !is_drained,
        _ => fleet::incidents::suits(app, name),
    }
}

fn opened(app: &App) -> &Node {
    &app.situation.fleet.nodes[app.fleet.cursor()]
}

fn shown(app: &mut App) -> Result<()> {
    app.fleet.cursor = Some(app.fleet.cursor());
    app.node = State { range: app.node.range, ..State::default() };
    let (name, since) =
        (opened(app).name.clone(), app.situation.fleet.now.checked_sub(app.node.kept())?);
    app.cluster.focus(Some(&name));
    refresh(app);
    app.start_blocking(
        "reading history",
        move |cluster, _| cluster.history.samples(&name, since),
        |app, samples| {
            let live = app.node.points.first().map(|(time, _)| *time);
            let past = samples.iter().filter(|sample| live.is_none_or(|live| sample.time < live));
            app.node.points.splice(
                ..0,
                past.map(|sample| (sample.time, sample.celsius.map(|celsius| celsius.0))),
            );
            refresh(app);
            Ok(())
        },
    );
    Ok(())
}

fn refresh(app: &mut App) {
    let (now, celsius) = (app.situation.fleet.now, app.fleet.readings[app.fleet.cursor()].celsius);
    let (kept, points) = (app.node.kept(), &mut app.node.points);
    if points.last().is_none_or(|(time, _)| time.as_second() < now.as_second()) {
        points.push((now, celsius));
    }
    let older = |span| points.partition_point(|(time, _)| now.duration_since(*time) > span);
    let (old, recent) = (older(kept), &points[older(Rise::PAST)..]);
    let recent: Vec<_> =
        recent.iter().filter_map(|&(time, celsius)| Some((time, celsius?))).collect();
    points.drain(..old);
    app.node.rise = ops::forecast::rise(&app.cluster, opened(app), now, &recent);
}

fn sibling(app: &mut App, direction: isize) -> Result<()> {
    let (state, size) = (&mut app.fleet, app.situation.fleet.nodes.len() as isize);
    let mut others =
        (1..=size).map(|nth| (state.cursor() as isize + nth * direction).rem_euclid(size) as usize);
    state.cursor = others.find(|&at| state.readings[at].admitted).or(state.cursor);
    shown(app)
}

fn range(app: &mut App) -> Result<()> {
    app.node.range = (app.node.range + 1) % RANGES.len();
    shown(app)
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let mut scroll = app.node.scroll;
    let (node, theme) = (opened(app), &app.theme);
    let mut page = Page::new(area, buffer, theme);
    page.row(heading(app));
    let mut rows = fleet::incidents::about_node(app, page.width());
    rows.extend(app.node.rise.map(|rise| {
        Line::from(vec![styled(" forecast ", theme.faint), styled(rise.to_string(), theme.warning)])
    }));
    rows.extend(super::problems::about_node(app, &node.name, page.width()));
    let mut parts = [
        drift::about_node(app, &node.name, page.width()),
        sensors(node, !app.cluster.is_recorded(), page.width(), theme),
    ];
    // What is wrong with it comes first, since at 80x24 the rest must be scrolled to.
    if app.fleet.readings[app.fleet.cursor()].band >= Band::Hot {
        parts.reverse();
    }
    rows.extend(parts.into_iter().flatten().chain(fleet::incidents::profile(app, page.width())));
    let chart_rows = page.rows_left().saturating_sub(rows.len() + 1).clamp(SMALLEST_CHART, 32);
    let top = page
        .take(page.rows_left().saturating_sub(chart_rows + 1).clamp(2.min(rows.len()), rows.len()));
    Page::new(top, page.buffer, theme).scrolled(&mut scroll, &rows);

    let (seconds, limit) = (RANGES[app.node.range], app.fleet.readings[app.fleet.cursor()].limit);
    let reading = &app.fleet.readings[app.fleet.cursor()];
    let usual = reading.celsius.zip(reading.above_peers).map(|(own, above)| (own - above).round());
    let peers = usual.map(|usual| format!("; ┄ like nodes are at {usual:.0}°C"));
    page.rule(&format!("hottest CPU sensor, last {}{}", age(seconds), peers.unwrap_or_default()));
    let height = chart_rows.min(page.rows_left());
    chart::draw(
        &mut page,
        height,
        &app.node.points,
        (app.situation.fleet.now, seconds),
        usual,
        |celsius| Band::of_heat(celsius, limit).line(theme),
    );
    app.node.scroll = scroll;
}

fn heading(app: &App) -> Row {
    let (node, at) = (opened(app), app.fleet.cursor());
    let product = node.facts().and_then(|facts| facts.value("hw/product")).map(ToString::to_string);
    let load = app.fleet.readings[at].load.zip(node.cpus);
    let load = load
        .map(|(percent, cpus)| format!("{percent:.0}% of {} busy", count(cpus as usize, "CPU")));
    let labels = node.labels.iter().map(|(name, value)| format!("{name}={value}"));
    let condition = Some(fleet::condition(app, at)).filter(|text| !text.is_empty());
    Line::from(vec![
        styled(format!(" {}  ", node.name), app.theme.title),
        styled(condition.map(|text| text + "  ").unwrap_or_default(), app.theme.danger),
        plain([product, load].into_iter().flatten().map(|text| text + "  ").collect::<String>()),
        styled(labels.collect::<Vec<_>>().join(" "), app.theme.faint),
    ])
}

/// The last readings of a node that is down are shown, but never in the colours of live ones.
fn degrees(node: &Node, sensor: &Sensor, theme: &Theme) -> Span<'static> {
    let Some(celsius) = sensor.celsius else { return styled("   ?", theme.warning) };
    let band = Band::of_heat(celsius.0, sensor.crit.map(|crit| crit.0));
    let flag = if band == Band::Alarm && sensor.kind != SensorKind::Other { "!" } else { "" };
    let style = if node.is_up() && sensor.kind != SensorKind::Other {
        band.cell(theme)
    } else {
        theme.faint
    };
    styled(format!("{:>4}", format!("{flag}{:.0}", celsius.0)), style)
}

/// `is_asked` is false for a recording, of which `doctor` can say nothing.
pub fn sensors(node: &Node, is_asked: bool, width: usize, theme: &Theme) -> Vec<Row> {
    let mut rows = Vec::new();
    let on_cpus = || node.sensors().iter().filter(|sensor| sensor.kind.is_cpu());
    for socket in on_cpus().map(|sensor| sensor.socket).collect::<BTreeSet<_>>() {
        let of =
            |kind| on_cpus().filter(move |sensor| (sensor.socket, sensor.kind) == (socket, kind));
        let mut title = socket.map_or("CPU".to_owned(), |socket| format!("socket {socket}"));
        for package in of(SensorKind::Package) {
            let name = package
                .label
                .as_deref()
                .filter(|label| label.starts_with('T'))
                .unwrap_or("package");
            title += &format!(
                "   {name} {}°C",
                degrees(node, package, theme).content.trim_start_matches([' ', '!'])
            );
            title.extend(package.crit.map(|crit| format!(", critical {:.0}", crit.0)));
        }
        rows.push(rule(&title, width, theme));
        for (kind, name) in
            [(SensorKind::Core, "core"), (SensorKind::Ccd, "chiplet"), (SensorKind::Zone, "zone")]
        {
            rows.extend(grid(node, name, of(kind).collect(), width, theme));
        }
    }
    if rows.is_empty() && node.is_up() {
        rows.push(
            plain(" No CPU sensor was found. `kilter doctor` says which driver to load.").into(),
        );
    }

    let of = |kind| node.sensors().iter().filter(move |sensor| sensor.kind == kind);
    rows.extend(grid(node, "GPU", of(SensorKind::Gpu).collect(), width, theme));
    let named = |name: &str, text: String| {
        Line::from(vec![styled(format!(" {}", fit(name, 8)), theme.faint), plain(text)])
    };
    let label = |sensor: &Sensor| {
        sensor
            .label
            .as_ref()
            .or(sensor.source.as_ref())
            .map_or("sensor".into(), ToString::to_string)
    };
    let others: Vec<_> = of(SensorKind::Other)
        .filter_map(|sensor| Some(format!("{} {:.0}", label(sensor), sensor.celsius?.0)))
        .collect();
    let power = match power(node.power()) {
        text if text.is_empty() && is_asked && node.is_up() => {
            "no watts or inlet; `kilter doctor` says why".to_owned()
        }
        text => text,
    };
    for (name, text) in [("power", power), ("other", others.join(", "))] {
        let lines = textwrap::wrap(&text, width.saturating_sub(10));
        rows.extend(lines.iter().filter(|it| !it.is_empty()).map(|it| named(name, it.to_string())));
    }
    if let Some(cooling) = &node.cooling {
        let fans: Vec<_> = cooling.fans.iter().map(|fan| fan.rpm.to_string()).collect();
        let facts = [
            (!fans.is_empty()).then(|| format!("fans {} rpm", fans.join(" "))),
            cooling.mhz.map(|mhz| format!("{:.1} GHz", mhz / 1e3)),
            cooling
                .throttles
                .filter(|events| *events > 0)
                .map(|events| format!("{events} throttles")),
        ];
        let text = facts.into_iter().flatten().collect::<Vec<_>>().join("   ");
        rows.extend((!text.is_empty()).then(|| named("cooling", text)));
    }
    for sensor in node.sensors() {
        rows.extend(
            sensor
                .fault
                .as_ref()
                .map(|fault| named("unread", format!("{}: {fault}", label(sensor)))),
        );
    }
    rows
}

fn power(power: &Power) -> String {
    let parts = |name: &str, watts: &[Option<Watts>]| {
        let each = watts.iter().map(|it| it.map_or("?".to_owned(), |it| format!("{:.0}", it.0)));
        (!watts.is_empty()).then(|| format!("{name} {} W", Vec::from_iter(each).join(" ")))
    };
    let known = [
        power.inlet.map(|it| format!("inlet {:.0}°C", it.0)),
        power.watts.map(|it| format!("node {:.0} W", it.0)),
        parts("sockets", &power.package_watts),
        parts("GPUs", &power.gpu_watts),
    ];
    known.into_iter().flatten().collect::<Vec<_>>().join("   ")
}

/// Numbers over temperatures, in as many pairs of rows as it takes.
fn grid(
    node: &Node,
    name: &str,
    mut sensors: Vec<&Sensor>,
    width: usize,
    theme: &Theme,
) -> Vec<Row> {
    sensors.sort_by_key(|sensor| sensor.index);
    let number = |sensor: &&Sensor| {
        format!("{:>4}", sensor.index.map_or("-".to_owned(), |index| index.to_string()))
    };
    let pairs = sensors.chunks((width.saturating_sub(8) / 4).max(1)).flat_map(|sensors| {
        let numbers =
            format!(" {}{}", fit(name, 7), sensors.iter().map(number).collect::<String>());
        let values = sensors.iter().map(|sensor| degrees(node, sensor, theme));
        [
            styled(numbers, theme.faint).into(),
            [styled(" °C     ", theme.faint)].into_iter().chain(values).collect(),
        ]
    });
    pairs.collect()
}
