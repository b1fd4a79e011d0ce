//! The map, coloured or grouped by any key.

use std::cmp::Reverse;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{Band, Metric, VIEW, Zoom, refresh};
use crate::model::Fleet;
use crate::model::compared::{ComparedValues, is_hash};
use crate::ops::get::{KeyReader, KeyValue};
use crate::tui::app::App;

/// These four differ in glyph and in colour in every theme.
const BANDS: [Band; 4] = [Band::Cool, Band::Warm, Band::Hot, Band::Alarm];

/// A key's values in a few classes: settings from the commonest, and readings from the lowest.
pub struct KeyColours {
    pub reader: KeyReader,
    pub legend: Vec<(Band, String)>,
    /// Each node's place in the legend; none where its value is unknown.
    pub classes: Vec<Option<usize>>,
}

impl KeyColours {
    pub fn new(reader: KeyReader, fleet: &Fleet) -> Self {
        let values = Vec::from_iter(fleet.nodes.iter().map(|node| reader.on(node)));
        let mut counts = FxHashMap::<_, usize>::default();
        values.iter().filter(|it| it.is_known()).for_each(|it| *counts.entry(it).or_default() += 1);
        let mut distinct = Vec::from_iter(counts.keys().copied());
        let (mut legend, mut places) = (Vec::new(), FxHashMap::default());
        if distinct.iter().any(|it| matches!(it, KeyValue::Number(..))) {
            let mut numbers =
                Vec::from_iter(distinct.iter().filter_map(|it| Some((it.number()?, *it))));
            numbers.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (low, high) = (numbers[0].0, numbers[numbers.len() - 1].0);
            let quarter = |number: f64| (((number - low) / (high - low) * 4.0) as usize).min(3);
            for alike in numbers.chunk_by(|a, b| quarter(a.0) == quarter(b.0)) {
                places.extend(alike.iter().map(|it| (it.1, legend.len())));
                let more = if alike.len() > 1 { "+" } else { "" };
                legend.push((BANDS[quarter(alike[0].0)], alike[0].1.shown() + more));
            }
            for other in distinct.into_iter().filter(|it| it.number().is_none()) {
                places.insert(other, legend.len());
                legend.push((Band::Normal, other.shown()));
            }
        } else {
            let name = names(&values);
            distinct.sort_by_cached_key(|it| (Reverse(counts[it]), name(it)));
            places.extend(distinct.iter().enumerate().map(|(at, it)| (*it, at.min(3))));
            legend.extend(BANDS.into_iter().zip(distinct.iter().copied().map(name)));
            if distinct.len() > BANDS.len() {
                legend[3].1 = format!("{} others", distinct.len() - 3);
            }
        }
        let classes = values.iter().map(|it| places.get(it).copied()).collect();
        Self { reader, legend, classes }
    }

    /// The value of the node at this place in the fleet.
    pub fn shown(&self, fleet: &Fleet, at: usize) -> String {
        let value = self.reader.on(&fleet.nodes[at]);
        match self.classes[at].filter(|_| value.text().is_some_and(|it| is_hash(it))) {
            Some(class) => self.legend[class].1.clone(),
            None => value.shown(),
        }
    }
}

/// Names values for people. A file's hashes are versions, from the commonest.
fn names(values: &[KeyValue]) -> impl Fn(&KeyValue) -> String {
    let mut hashes = indexmap::IndexMap::<_, usize>::new();
    let texts = values.iter().filter_map(KeyValue::text);
    texts.filter(|it| is_hash(it)).for_each(|it| *hashes.entry(it).or_default() += 1);
    hashes.sort_by(|_, a, _, b| b.cmp(a));
    let versions = ComparedValues::new(hashes.into_keys().map(Some));
    move |value| value.text().map_or_else(|| value.shown(), |text| versions.whole(Some(text)))
}

/// A key, with each node's value as the name of its group.
pub struct KeyGroups {
    reader: KeyReader,
    pub names: Vec<String>,
}

/// Takes in the latest values, and says whether a node has moved to another group.
pub fn keep_up(app: &mut App) -> bool {
    let (state, fleet) = (&mut app.fleet, &app.situation.fleet);
    let coloured = state.coloured.take().filter(|_| state.metric == Metric::Key);
    state.coloured = coloured.map(|it| KeyColours::new(it.reader, fleet));
    let Some(groups) = &mut state.grouped else { return false };
    let values = Vec::from_iter(fleet.nodes.iter().map(|node| groups.reader.on(node)));
    let name = names(&values);
    let new = values.iter().map(|value| match value {
        KeyValue::Unread(_) => "(unread)".to_owned(),
        KeyValue::Unreachable(_) => "(down)".to_owned(),
        known => name(known),
    });
    std::mem::replace(&mut groups.names, new.collect()) != groups.names
}

pub fn colour_by(app: &mut App, reader: KeyReader) -> Result<()> {
    app.fleet.coloured = Some(KeyColours::new(reader, &app.situation.fleet));
    app.fleet.metric = Metric::Key;
    show_map(app)
}

pub fn group_by(app: &mut App, reader: KeyReader) -> Result<()> {
    app.fleet.group_by = Some(reader.key.to_string());
    app.fleet.grouped = Some(KeyGroups { reader, names: Vec::new() });
    show_map(app)
}

fn show_map(app: &mut App) -> Result<()> {
    app.fleet.zoom = Zoom::Fit;
    refresh(app);
    app.show(&VIEW)
}
