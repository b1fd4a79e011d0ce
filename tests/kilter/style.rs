//! Habits that keep the source readable, and its output stable.

use std::collections::BTreeMap;

use regex::Regex;

use crate::layers::sources;

/// `json!` takes any type that can be serialized, so a refactoring could change what scripts read.
#[test]
fn json_output_has_types_of_its_own() {
    let untyped = sources().into_iter().filter(|(.., code)| code.contains("json!"));
    assert_eq!(Vec::from_iter(untyped.map(|(_, path, _)| path)), [""; 0]);
}

#[test]
fn a_public_type_has_a_name_of_its_own() {
    let public = Regex::new(r"(?m)^pub(?:\(.*?\))? (?:struct|enum|trait|type) (\w+)").unwrap();
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for (module, path, code) in sources() {
        // Each command and each screen has these, and they are only ever used with their module's name.
        let is_usual = |name: &str| {
            let front = module.split("::").next();
            matches!((front, name), (Some("cli"), "Command" | "Arguments") | (Some("tui"), "State"))
        };
        for name in
            public.captures_iter(&code).map(|it| it[1].to_owned()).filter(|it| !is_usual(it))
        {
            places.entry(name).or_default().push(path.clone());
        }
    }
    assert!(places.len() > 500);
    places.retain(|_, paths| paths.len() > 1);
    assert!(places.is_empty(), "rename all but one of each: {places:#?}");
}

/// Typed times are read as UTC, so a time in another zone could not be typed back.
#[test]
fn all_times_are_in_one_zone() {
    let is_local = |code: &str| code.contains("TimeZone::system") || code.contains("Zoned::now");
    let local = sources().into_iter().filter(|(.., code)| is_local(code));
    assert_eq!(Vec::from_iter(local.map(|(_, path, _)| path)), [""; 0]);
}
