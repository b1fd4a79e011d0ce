//! Habits that keep the source readable, and its output stable.

use crate::layers::sources;

/// `json!` takes any type that can be serialized, so a refactoring could change what scripts read.
#[test]
fn json_output_has_types_of_its_own() {
    let untyped = sources().into_iter().filter(|(.., code)| code.contains("json!"));
    assert_eq!(Vec::from_iter(untyped.map(|(_, path, _)| path)), [""; 0]);
}
