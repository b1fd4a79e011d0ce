//! One spelling for each setting, so that what people typed and what recordings hold compare with
//! what nodes show.

use std::borrow::Cow;

use super::{limits, sysctl};
use crate::model::{Facts, Text};

pub fn is_limit(key: &str) -> bool {
    key.starts_with("limits/")
}

/// The keys that a key, or a pattern for keys, stands for. A limit of type `-` is two.
pub fn keys(key: &str) -> Vec<String> {
    match key.split_once("/-/").filter(|_| is_limit(key)) {
        Some((who, item)) => ["hard", "soft"].map(|kind| format!("{who}/{kind}/{item}")).into(),
        None => vec![key.to_owned()],
    }
}

/// A value as a node would show it.
pub fn value<'a>(key: &str, value: &'a str) -> Cow<'a, str> {
    match key.split_once('/') {
        Some(("sysctl" | "sysctl-boot", name)) => sysctl::as_read_back(name, value),
        Some(("limits", name)) => {
            let usual = limits::value(name.rsplit('/').next().unwrap_or(name), value.trim());
            usual.filter(|usual| usual != value).map_or(value.into(), Cow::Owned)
        }
        _ => value.into(),
    }
}

/// A recording's facts, which may quote the lines of files as they stood. `None` if all is as usual.
pub fn facts(facts: &Facts) -> Option<Facts> {
    let is_odd = |(key, own): &(Text, Text)| {
        is_limit(key) && key.contains("/-/") || matches!(value(key, own), Cow::Owned(_))
    };
    let of = |family: &'static str| {
        let from = facts.values().partition_point(|(key, _)| &**key < family);
        facts.values()[from..].iter().take_while(move |(key, _)| key.starts_with(family))
    };
    of("limits/").chain(of("sysctl-boot/")).find(|pair| is_odd(pair))?;
    let origin = |key: &Text| facts.origins.iter().find(|(own, _)| own == key).map(|it| &it.1);
    // The later line wins. Where lines are not known, `-` sorts first, and so yields.
    let mut pairs: Vec<_> = facts.values().iter().collect();
    pairs.sort_by_cached_key(|(key, _)| {
        let (path, line) = origin(key).filter(|_| is_limit(key))?.rsplit_once(':')?;
        Some((limits::turn(path), line.parse::<usize>().ok()))
    });
    let (mut values, mut origins) = (Vec::new(), std::collections::BTreeMap::new());
    for (key, own) in pairs {
        let (names, usual) = match is_odd(&(key.clone(), own.clone())) {
            true => (keys(key).into_iter().map(Text::from).collect(), value(key, own).into()),
            false => (vec![key.clone()], own.clone()),
        };
        for name in names {
            origins.extend(origin(key).map(|place| (name.clone(), place.clone())));
            values.push((name, Text::clone(&usual)));
        }
    }
    let mut usual = Facts::new(values);
    usual.origins = origins.into_iter().collect();
    (usual.unread, usual.scope) = (facts.unread.clone(), facts.scope.clone());
    Some(usual)
}
