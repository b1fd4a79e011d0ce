//! Changing a TOML file that people keep, without disturbing what they wrote.

use toml_edit::{Item, TableLike, Value};

/// Sets or removes a key. A value that is replaced keeps the comment beside it.
pub fn put(table: &mut dyn TableLike, key: &str, value: Option<Value>) {
    match (value, table.get_mut(key)) {
        (Some(mut value), Some(Item::Value(old))) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        (Some(value), _) => drop(table.insert(key, value.into())),
        (None, _) => drop(table.remove(key)),
    }
}

/// `new`, with the line ends that `old` has.
pub fn with_line_ends_of(old: &str, new: String) -> String {
    if old.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new }
}
