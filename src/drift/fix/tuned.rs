//! Whether tuned owns a setting, and would undo a fix. Profiles are read as tuned.conf(5) says.

use indexmap::IndexMap;

use crate::model::request::Source;
use crate::model::{Facts, Text};
use crate::probe::facts::{Pattern, Place, Shown, numbered_lines, spelling, sysctl};

const PROFILE: &str = "kernel/tuned_profile";
const MAIN_FILE: &str = "/etc/tuned/tuned-main.conf";
const LAST_PROFILE: &str = "/etc/tuned/post_loaded_profile";
const PID_FILE: &str = "/run/tuned/tuned.pid";

/// The admin's before the vendor's. Since version 2.23, profiles have a folder of their own.
const FOLDERS: [&str; 4] =
    ["/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned"];

/// A plugin, its option, and the key that this sets.
const OPTIONS: [(&str, &str, &str); 11] = [
    ("cpu", "governor", "cpu/governor"),
    ("cpu", "energy_performance_preference", "cpu/epp"),
    ("cpu", "no_turbo", "cpu/no_turbo"),
    ("cpu", "boost", "cpu/boost"),
    ("vm", "transparent_hugepages", "thp/enabled"),
    ("vm", "transparent_hugepage", "thp/enabled"),
    ("vm", "transparent_hugepage.defrag", "thp/defrag"),
    // These zero the ratios, or with a per cent sign set them.
    ("vm", "dirty_bytes", "sysctl/vm.dirty_ratio"),
    ("vm", "dirty_background_bytes", "sysctl/vm.dirty_background_ratio"),
    ("vm", "dirty_ratio", "sysctl/vm.dirty_ratio"),
    ("vm", "dirty_background_ratio", "sysctl/vm.dirty_background_ratio"),
];

type Section<'a> = IndexMap<&'a str, (&'a str, Place<'a>)>;

fn sections<'a>(path: &'a str, text: &'a str) -> IndexMap<&'a str, Section<'a>> {
    let (mut sections, mut current) = (IndexMap::<_, Section>::new(), "");
    for (number, _, line) in numbered_lines(text) {
        let line = line.split('#').next().unwrap_or(line).trim();
        if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            current = name;
        } else if let Some((option, value)) = line.split_once('=') {
            let place = Place { path, line: Some(number), span: None };
            let value = value.trim().trim_matches('"');
            sections.entry(current).or_default().insert(option.trim(), (value, place));
        }
    }
    sections
}

/// Whether an option is given, and is true.
fn flag(section: &Section, option: &str) -> Option<bool> {
    let value = section.get(option)?.0.to_ascii_lowercase();
    Some(["1", "true", "yes", "y", "t"].contains(&&*value))
}

pub fn files() -> Source {
    let profiles = FOLDERS.iter().map(|folder| format!("{folder}/*/tuned.conf").into());
    Source::Contents(profiles.chain([MAIN_FILE, LAST_PROFILE, PID_FILE].map(Text::from)).collect())
}

fn active(facts: &Facts) -> Option<&str> {
    let is_masked = facts.value("service/tuned.service").is_some_and(|it| &**it == "masked");
    facts.value(PROFILE).map(|names| &**names).filter(|names| !names.is_empty() && !is_masked)
}

/// A node's active profiles, merged.
pub struct Tuned<'a> {
    profile: &'a str,
    shown: &'a Shown,
    runs: bool,
    sections: IndexMap<&'a str, Section<'a>>,
    read: Vec<&'a str>,
    /// A profile could not be found or read, so it may set anything.
    is_partial: bool,
}

impl<'a> Tuned<'a> {
    pub fn of(facts: &'a Facts, shown: &'a Shown) -> Option<Self> {
        let text = |path| shown.text(&files(), path).ok().flatten();
        let (profile, sections, read) = (active(facts)?, IndexMap::new(), Vec::new());
        let runs = text(PID_FILE).is_some() || facts.value("service/tuned.service").is_some();
        let mut tuned = Self { profile, shown, runs, sections, read, is_partial: false };
        tuned.load(profile);
        tuned.load(text(LAST_PROFILE).unwrap_or_default());
        Some(tuned)
    }

    /// Later profiles win. A file is read once, so a copy in /etc can include the vendor's.
    fn load(&mut self, names: &str) {
        let entries = self.shown.entries(&files()).unwrap_or_default();
        for name in names.split([' ', ',', ';', '\n']).filter(|name| !name.is_empty()) {
            let bare = name.trim_start_matches('-');
            let paths = FOLDERS.map(|folder| format!("{folder}/{bare}/tuned.conf"));
            let own = paths.iter().filter_map(|path| entries.iter().find(|it| it.path == *path));
            let own: Vec<_> = own.collect();
            self.is_partial |= own.is_empty() && bare == name;
            let Some(file) = own.iter().find(|it| !self.read.contains(&&*it.path)) else {
                continue;
            };
            self.read.push(&file.path);
            self.is_partial |= file.text.is_err();
            let mut own = sections(&file.path, file.text.as_deref().unwrap_or_default());
            if let Some((included, _)) = own.shift_remove("main").unwrap_or_default().get("include")
            {
                self.load(included);
            }
            for (name, section) in own {
                let merged = self.sections.entry(name).or_default();
                if flag(&section, "replace") == Some(true) {
                    merged.clear();
                }
                merged.extend(section);
            }
        }
    }

    /// Whether tuned loads the admin's sysctl files again after its own values, as it does unless
    /// told not to.
    pub fn yields_to_boot_files(&self) -> bool {
        let main = self.shown.text(&files(), MAIN_FILE).ok().flatten().unwrap_or_default();
        sections(MAIN_FILE, main).get("").and_then(|it| flag(it, "reapply_sysctl")) != Some(false)
    }

    /// The last line that sets a running `key`, which is read from `path`, and whether it holds
    /// only on some machines.
    fn line(&self, key: &str, path: &str) -> Option<(&(&'a str, Place<'a>), bool)> {
        let enabled = self.sections.iter().filter(|(_, it)| flag(it, "enabled") != Some(false));
        enabled.rev().find_map(|(name, section)| {
            let plugin = section.get("type").map_or(*name, |it| it.0);
            let sets = |option: &str| match plugin {
                "sysctl" if option.contains('/') && !option.contains('.') => {
                    key.strip_prefix("sysctl/") == Some(&sysctl::swap_separators(option))
                }
                "sysctl" => key.strip_prefix("sysctl/") == Some(option),
                "sysfs" => Pattern::new(option).capture_path(path).is_some(),
                _ => OPTIONS.contains(&(plugin, option, key)),
            };
            let (_, line) = section.iter().rev().find(|(option, _)| sets(option))?;
            Some((line, section.keys().any(|option| option.ends_with("_regex"))))
        })
    }

    /// What to say of setting a running `key` to `value`, and whether tuned is sure to undo it.
    pub fn warning(&self, key: &str, path: &str, value: &str) -> Option<(String, bool)> {
        let profile = self.profile;
        let Some(((own, place), is_conditional)) = self.line(key, path) else {
            let said = format!("tuned (profile {profile}) may set it again.");
            return self.is_partial.then_some((said, false));
        };
        // Of `a|b`, tuned takes the first that the CPU has.
        if spelling::value(key, own.split(['|', '%']).next().unwrap_or(own)) == value {
            return None;
        }
        let is_sure = self.runs && !is_conditional && !own.contains(['$', '<', '>', '|']);
        let when = match (self.runs, is_sure) {
            (false, _) => "will put that back if it is started",
            (true, true) => "will put that back when it restarts, and at boot",
            (true, false) => "may put that back when it restarts, and at boot",
        };
        let said = format!("tuned (profile {profile}) sets it to {own} at {place}, and {when}.");
        Some((format!("{said} Change the profile too."), is_sure))
    }
}
