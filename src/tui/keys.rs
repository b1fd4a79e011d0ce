//! The key table. It drives dispatch, the hints, the help and the palette.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::app::App;
use super::view::View;
use super::{TABS, VIEWS, global};
use crate::model::diagnostic::did_you_mean;

/// Something that the user can do. An error is shown as the reason why it cannot be done now.
pub struct Action {
    /// As the palette and the settings call it.
    pub name: &'static str,
    /// The default keys, apart by spaces. With none, it is in the palette only.
    pub keys: &'static str,
    /// A word or two for the bottom line, or nothing.
    pub hint: &'static str,
    pub help: &'static str,
    pub run: fn(&mut App) -> Result<()>,
}

pub const fn action(
    name: &'static str,
    keys: &'static str,
    hint: &'static str,
    help: &'static str,
    run: fn(&mut App) -> Result<()>,
) -> Action {
    Action { name, keys, hint, help, run }
}

const NAMED: [(KeyCode, &str); 14] = [
    (KeyCode::Enter, "enter"),
    (KeyCode::Esc, "esc"),
    (KeyCode::Tab, "tab"),
    (KeyCode::BackTab, "shift-tab"),
    (KeyCode::Char(' '), "space"),
    (KeyCode::Backspace, "backspace"),
    (KeyCode::Up, "up"),
    (KeyCode::Down, "down"),
    (KeyCode::Left, "left"),
    (KeyCode::Right, "right"),
    (KeyCode::PageUp, "pgup"),
    (KeyCode::PageDown, "pgdn"),
    (KeyCode::Home, "home"),
    (KeyCode::End, "end"),
];

/// A key as the table spells it: `a`, `A`, `enter`, `ctrl-z`.
pub fn spell(key: KeyEvent) -> Option<String> {
    let named =
        NAMED.iter().find(|(code, _)| *code == key.code).map(|(_, name)| (*name).to_owned());
    let name = named.or_else(|| key.code.as_char().map(String::from))?;
    match key.modifiers - KeyModifiers::SHIFT {
        KeyModifiers::NONE => Some(name),
        KeyModifiers::CONTROL => Some(format!("ctrl-{name}")),
        _ => None,
    }
}

/// The key that a spelling means.
pub fn parse(spelling: &str) -> Option<KeyEvent> {
    let lower = spelling.to_lowercase();
    let (name, modifiers) = match lower.strip_prefix("ctrl-") {
        Some(name) => (name, KeyModifiers::CONTROL),
        None => (spelling, KeyModifiers::NONE),
    };
    let named =
        NAMED.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)).map(|(code, _)| *code);
    Some(KeyEvent::new(named.or(name.parse().ok().map(KeyCode::Char))?, modifiers))
}

/// The table with the user's own keys over it.
#[derive(Debug, Default)]
pub struct Keymap {
    own: BTreeMap<String, String>,
    /// Actions, each with a default key that the user has given to another on some screen.
    displaced: BTreeSet<(&'static str, &'static str)>,
}

impl Keymap {
    pub fn new(own: &BTreeMap<String, String>) -> Result<Self> {
        let mut map = Self::default();
        let names = || VIEWS.iter().flat_map(|view| actions(view)).map(|action| action.name);
        for (name, keys) in own {
            if !names().any(|known| known == name) {
                let hint = did_you_mean(name, names())
                    .unwrap_or("the console's : palette lists them".to_owned());
                bail!("[keys] in config.toml: there is no action `{name}`; {hint}");
            }
            let spelled = keys.split_whitespace().map(|key| match parse(key).and_then(spell) {
                Some(key) => Ok(key),
                None => bail!(
                    "[keys] in config.toml: `{key}` is no key; write it as in a, A, enter or ctrl-r"
                ),
            });
            map.own.insert(name.clone(), spelled.collect::<Result<Vec<_>>>()?.join(" "));
        }
        for view in VIEWS {
            let mut taken = BTreeMap::new();
            for Action { name, .. } in actions(view) {
                for key in map.own.get(*name).into_iter().flat_map(|it| it.split_whitespace()) {
                    let first = *taken.entry(key).or_insert(name);
                    ensure!(
                        first == name,
                        "[keys] in config.toml: `{key}` is both {first} and {name}; remap one"
                    );
                }
            }
            // A key that a new release begins to use must not stop the console.
            for action in actions(view).filter(|it| !map.own.contains_key(it.name)) {
                let lost = action.keys.split_whitespace().filter(|key| taken.contains_key(key));
                map.displaced.extend(lost.map(|key| (action.name, key)));
            }
        }
        Ok(map)
    }

    /// Those that run it wherever it is offered.
    pub fn keys<'a>(&'a self, action: &Action) -> impl Iterator<Item = &'a str> + use<'a> {
        let name = action.name;
        let keys = self.own.get(name).map_or(action.keys, String::as_str).split_whitespace();
        keys.filter(move |key| !self.displaced.iter().any(|it| it.0 == name && it.1 == *key))
    }

    pub fn find(&self, view: &'static View, key: KeyEvent) -> Option<&'static Action> {
        let key = spell(key)?;
        let has = |keys: &str| keys.split_whitespace().any(|known| known == key);
        let own = actions(view).find(|it| self.own.get(it.name).is_some_and(|keys| has(keys)));
        own.or_else(|| actions(view).find(|it| !self.own.contains_key(it.name) && has(it.keys)))
    }

    /// What a letter does on the first screen that has it, for a screen that has not.
    pub fn elsewhere(&self, key: KeyEvent) -> Option<String> {
        let letter = key.code.as_char().filter(char::is_ascii_graphic).and(spell(key))?;
        let mut views = TABS.iter().chain(VIEWS);
        let (view, action) =
            views.find_map(|view| Some((view.name, self.find(view, key)?.help)))?;
        Some(format!("{letter} does nothing here; on the {view} screen: {action}"))
    }

    /// What to press for an action, for use in a sentence.
    pub fn press(&self, name: &str) -> String {
        let action = VIEWS.iter().flat_map(|view| actions(view)).find(|action| action.name == name);
        action.and_then(|action| self.keys(action).next()).map_or(format!(":{name}"), str::to_owned)
    }
}

/// All that can be done in a view: its own actions, then everyone's.
pub fn actions(view: &'static View) -> impl Iterator<Item = &'static Action> {
    view.actions.iter().copied().flatten().chain(global::ACTIONS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remap(name: &str, keys: &str) -> Result<Keymap> {
        Keymap::new(&BTreeMap::from([(name.to_owned(), keys.to_owned())]))
    }

    #[test]
    fn a_remapped_key_replaces_the_default() {
        let map = remap("quit", "Ctrl-X").unwrap();
        assert_eq!(map.find(VIEWS[0], parse("ctrl-x").unwrap()).unwrap().name, "quit");
        assert!(map.find(VIEWS[0], parse("q").unwrap()).is_none());
    }

    #[test]
    fn mistakes_fail_at_load() {
        assert!(remap("qiut", "x").unwrap_err().to_string().contains("did you mean `quit`"));
        assert!(remap("quit", "banana").unwrap_err().to_string().contains("is no key"));
        let both = [("quit", "Z"), ("help", "Z")].map(|(name, key)| (name.into(), key.into()));
        assert!(Keymap::new(&both.into()).unwrap_err().to_string().contains("is both"));
    }

    #[test]
    fn an_own_key_wins_over_another_actions_default() {
        let name = |map: &Keymap, view, key| map.find(view, parse(key).unwrap()).unwrap().name;
        for key in ["B", "E", "O", "T", "Y", "7", "j"] {
            assert_eq!(name(&remap("quit", key).unwrap(), VIEWS[0], key), "quit");
        }
        // Where the user's action is not offered, the key does what it did.
        let (map, drift) = (remap("plan-all", "B").unwrap(), &crate::tui::drift::VIEW);
        assert_eq!([name(&map, drift, "B"), name(&map, VIEWS[0], "B")], ["plan-all", "values"]);
        assert_eq!(map.press("values"), ":values");
    }

    #[test]
    fn no_screen_has_two_actions_on_one_default_key() {
        let keys = |it: &'static Action| it.keys.split_whitespace().map(|key| (key, it.name));
        for view in VIEWS {
            let mut taken = BTreeMap::new();
            for (key, name) in actions(view).flat_map(keys) {
                assert_eq!(*taken.entry(key).or_insert(name), name, "{key} on {}", view.name);
            }
        }
    }
}
