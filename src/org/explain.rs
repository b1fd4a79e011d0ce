//! Why a unit has a value: its sources, the paths from them, the policy, and where each is written.

use std::fmt;

use rustc_hash::FxHashMap;

use super::policy::{Policy, Unsettled};
use super::{Organization, PropertyId, UnitId, Value, some_of};

/// Stacked diamonds have more paths than could ever be listed, so they are counted.
const PATHS_LISTED: usize = 4;
const SOURCES_TRACED: usize = 100;

/// How one property of one unit came to its value.
pub struct ValueExplanation<'a> {
    pub unit: &'a str,
    pub property: &'a str,
    pub value: Option<&'a Value>,
    /// Why there is no value, where there are sources.
    pub conflict: Option<String>,
    /// `None` where there is nothing to settle: the unit states the value, or has no sources.
    pub policy: Option<ChosenPolicy<'a>>,
    pub sources: Vec<ValueSource<'a>>,
}

/// The policy that settled a value, and who chose it.
pub struct ChosenPolicy<'a> {
    pub name: &'a str,
    /// `unit`, `file` or `default`.
    pub by: &'static str,
    pub place: Option<String>,
    pub script: Option<&'a str>,
}

/// An ancestor, or the unit itself, whose value bears on the result.
pub struct ValueSource<'a> {
    pub unit: &'a str,
    pub value: Option<&'a Value>,
    /// `set`, `local`, or `settled by POLICY`.
    pub how: String,
    pub place: String,
    /// The first few, each from the source down to the unit.
    pub paths: Vec<Vec<&'a str>>,
    /// It stops at the largest that fits.
    pub path_count: u64,
}

impl Organization {
    pub fn explain(&self, unit: UnitId, id: PropertyId) -> ValueExplanation<'_> {
        let (property, resolved) = (&self.properties[id], self.resolved(unit, id));
        let (below, counts) = self.descents(unit, id);
        let sources =
            resolved.iter().flat_map(|it| it.sources()).enumerate().map(|(nth, source)| {
                let (how, place) = self.origin(source, id, source == unit);
                let paths =
                    if nth < SOURCES_TRACED { self.paths(source, &below) } else { Vec::new() };
                let value =
                    if source == unit { self.value(unit, id) } else { self.offer(source, id) };
                let path_count = counts.get(&source).copied().unwrap_or(1);
                ValueSource { unit: self.name(source), value, how, place, paths, path_count }
            });
        let own = property.choice(unit);
        let choice = own.or(property.policy.as_ref());
        let policy = ChosenPolicy {
            name: property.policy_at(unit),
            by: own.map(|_| "unit").or(choice.map(|_| "file")).unwrap_or("default"),
            place: choice.map(|choice| self.place(choice.at)),
            script: choice.and_then(|choice| match &choice.policy {
                Policy::Script(script) => Some(&*script.path),
                Policy::BuiltIn(_) => None,
            }),
        };
        ValueExplanation {
            unit: self.name(unit),
            property: &property.name,
            value: self.value(unit, id),
            conflict: self.conflict(unit, id),
            policy: Some(policy).filter(|_| resolved.is_some() && property.stated(unit).is_none()),
            sources: sources.collect(),
        }
    }

    /// How a source came by what it has itself, or else by what it passes on, and where.
    fn origin(&self, source: UnitId, property: PropertyId, itself: bool) -> (String, String) {
        let stated =
            if itself { self.stated(source, property) } else { self.set(source, property) };
        let property = &self.properties[property];
        match stated {
            Some(it) => (if it.local { "local" } else { "set" }.to_owned(), self.place(it.at)),
            None => {
                let at = property.choice(source).map_or(self.units[source].at, |choice| choice.at);
                (format!("settled by {}", property.policy_at(source)), self.place(at))
            }
        }
    }

    /// The line that does most to decide a value.
    pub fn place_of_value(&self, unit: UnitId, id: PropertyId) -> String {
        let property = &self.properties[id];
        let own = self.stated(unit, id).map(|it| it.at).or(property.choice(unit).map(|it| it.at));
        let sources = self.resolved(unit, id).into_iter().flat_map(|it| it.sources());
        let sources: Vec<_> = sources.take(2).collect();
        match (own, &sources[..], &property.policy) {
            (Some(at), ..) => self.place(at),
            (_, &[source], _) => self.origin(source, id, false).1,
            (_, [_, ..], Some(choice)) => self.place(choice.at),
            _ => self.place_of(unit),
        }
    }

    /// Where a value comes from, in a few words.
    pub fn provenance(&self, unit: UnitId, id: PropertyId) -> String {
        let (property, Some(resolved)) = (&self.properties[id], self.resolved(unit, id)) else {
            return String::new();
        };
        if let Some(stated) = property.stated(unit) {
            return if stated.local { "local" } else { "set here" }.to_owned();
        }
        let choice = property.choice(unit).or(property.policy.as_ref());
        let is_scripted = choice.is_some_and(|it| matches!(it.policy, Policy::Script(_)));
        let (policy, sources) = (property.policy_at(unit), self.names(resolved.sources()));
        match self.conflict(unit, id) {
            Some(conflict) => conflict,
            None if is_scripted => format!("by {policy} from {sources}"),
            None if resolved.sources().len() == 1 || policy == "agree" => format!("from {sources}"),
            None => format!("{policy} of {sources}"),
        }
    }

    /// Why a value is unsettled, if it is.
    pub fn conflict(&self, unit: UnitId, id: PropertyId) -> Option<String> {
        let side = |source: UnitId| {
            let value = self.offer(source, id).map(Value::to_string).unwrap_or_default();
            format!("{} says {value} ({})", self.name(source), self.origin(source, id, false).1)
        };
        Some(match self.resolved(unit, id)?.outcome.as_ref().err()? {
            Unsettled::Between(a, b) if self.properties[id].policy_at(unit) == "priority" => {
                format!("{} and {}, with the same priority", side(*a), side(*b))
            }
            Unsettled::Between(a, b) => format!("{} but {}", side(*a), side(*b)),
            Unsettled::Above(source) => format!("it is unsettled in {}", self.name(*source)),
            Unsettled::Script(why) => why.to_string(),
        })
    }

    /// For each ancestor that a property comes from or through: its children on the way to the
    /// unit, and the number of ways down.
    fn descents(
        &self,
        unit: UnitId,
        id: PropertyId,
    ) -> (FxHashMap<UnitId, Vec<UnitId>>, FxHashMap<UnitId, u64>) {
        let property = &self.properties[id];
        let (mut below, mut counts) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::default());
        counts.extend(property.stated(unit).is_none().then_some((unit, 1u64)));
        for &at in self.order.iter().rev() {
            let Some(&count) = counts.get(&at) else { continue };
            let is_source =
                property.statement(at, false).is_some() || property.choice(at).is_some();
            if at == unit || !is_source {
                for &parent in &self.units[at].parents {
                    below.entry(parent).or_default().push(at);
                    let ways = counts.entry(parent).or_default();
                    *ways = count.saturating_add(*ways);
                }
            }
        }
        (below, counts)
    }

    fn paths(&self, source: UnitId, below: &FxHashMap<UnitId, Vec<UnitId>>) -> Vec<Vec<&str>> {
        let (mut paths, mut path, mut ahead) = (Vec::new(), Vec::new(), vec![(source, 0)]);
        while let Some((unit, depth)) = ahead.pop().filter(|_| paths.len() < PATHS_LISTED) {
            path.truncate(depth);
            path.push(self.name(unit));
            match below.get(&unit) {
                Some(children) => ahead.extend(children.iter().map(|&child| (child, depth + 1))),
                None => paths.push(path.clone()),
            }
        }
        paths
    }
}

impl fmt::Display for ValueExplanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { unit, property, .. } = self;
        match (self.value, &self.conflict) {
            (Some(value), _) => writeln!(f, "{unit} has {property} = {value}")?,
            (_, Some(conflict)) => {
                writeln!(f, "{unit} has {property} unsettled\n  because  {conflict}")?
            }
            _ => writeln!(
                f,
                "{unit} has no {property}: it states none, and none is passed on to it"
            )?,
        }
        if let Some(ChosenPolicy { name, by, place, script }) = &self.policy {
            let chosen = place.as_ref().map(|place| format!("the {by}'s, at {place}"));
            let script = script.map(|path| format!("written in {path}"));
            let parts = [chosen.unwrap_or("the default".to_owned())].into_iter().chain(script);
            writeln!(f, "  policy   {name}, {}", some_of(parts))?;
        }
        for ValueSource { unit, value, how, place, paths, path_count } in &self.sources {
            let value = value.map_or("nothing".to_owned(), Value::to_string);
            writeln!(f, "  source   {unit} has {value}, {how} at {place}")?;
            for mut path in paths.iter().filter(|path| path.len() > 1).cloned() {
                if path.len() > 12 {
                    path.splice(5..path.len() - 5, ["..."]);
                }
                writeln!(f, "    path   {}", path.join(" > "))?;
            }
            match path_count {
                ..=1 => {}
                &u64::MAX => {
                    writeln!(f, "           counted once, though its paths are countless")?
                }
                count => writeln!(f, "           counted once, though it has {count} paths")?,
            }
        }
        Ok(())
    }
}
