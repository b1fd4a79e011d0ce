//! ClusterShell's group sources, as groups.conf(5) describes them: commands, and YAML files.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use tokio::process::Command;
use yaml_rust2::{Yaml, YamlLoader};

use crate::model::TextFile;
use crate::model::nodeset::SyntaxFault;
use crate::transport::child::{ChildLimits, Unfinished, blocking_output};

/// Enough for the most nodes that a set may have, with long names.
const OUTPUT_LIMIT_MB: u64 = 16;

type Section = BTreeMap<String, String>;
/// Of an upcall that ended: what it printed, if the source has it, or why it failed.
type Printed = Result<Option<String>, SyntaxFault>;

/// Every source of groups that ClusterShell is configured with.
#[derive(Default)]
pub struct GroupSources {
    /// The source of a group that names none.
    pub default: String,
    by_name: BTreeMap<String, Source>,
    /// For each command.
    deadline: Duration,
}

enum Source {
    /// Node sets by group.
    Listed(Section),
    /// The site's shell commands (`map`, `all`, `list`), and the folder that they run in.
    Upcalls(Section, PathBuf),
}

fn broken(problem: impl ToString) -> SyntaxFault {
    SyntaxFault::new(problem.to_string(), "correct ClusterShell's group configuration")
}

impl GroupSources {
    pub fn of_this_machine(deadline: Duration) -> Result<Self, SyntaxFault> {
        if let Some(folder) = std::env::var_os("CLUSTERSHELL_CFGDIR") {
            return Self::read(&[folder.into()], deadline);
        }
        let mut folders = vec![PathBuf::from("/etc/clustershell")];
        if let Ok(user) = Xdg::new() {
            folders.push(user.home_dir().join(".local/etc/clustershell"));
            folders.push(user.config_dir().join("clustershell"));
        }
        Self::read(&folders, deadline)
    }

    /// Each folder's groups.conf overrides those before it, and the last one found is `$CFGDIR`.
    fn read(folders: &[PathBuf], deadline: Duration) -> Result<Self, SyntaxFault> {
        let (mut sources, mut sections, mut home) =
            (Self { deadline, ..Self::default() }, BTreeMap::new(), None);
        for folder in folders.iter().filter(|folder| is_readable(&folder.join("groups.conf"))) {
            read_sections(&folder.join("groups.conf"), &mut sections)?;
            home = Some(std::path::absolute(folder).map_err(broken)?);
        }
        let Some(home) = home else { return Ok(sources) };
        let main = sections.remove("Main").unwrap_or_default();
        for path in files(main.get("groupsdir").or(main.get("confdir")), &home, "conf") {
            let mut sections = BTreeMap::new();
            read_sections(&path, &mut sections)?;
            sources.add_upcalls(sections, path.parent().unwrap_or(&home));
        }
        for path in files(main.get("autodir"), &home, "yaml") {
            sources.add_yaml(&TextFile::read(&path).map_err(broken)?)?;
        }
        sources.add_upcalls(sections, &home);
        let named = main.get("default").filter(|name| !name.is_empty());
        sources.default = named.or(sources.by_name.keys().next()).cloned().unwrap_or_default();
        Ok(sources)
    }

    fn add_upcalls(&mut self, sections: BTreeMap<String, Section>, folder: &Path) {
        for (names, upcalls) in sections {
            for name in names.split(',') {
                let source = Source::Upcalls(upcalls.clone(), folder.to_owned());
                self.by_name.insert(name.trim().to_owned(), source);
            }
        }
    }

    fn add_yaml(&mut self, file: &TextFile) -> Result<(), SyntaxFault> {
        let shape = || broken(format!("{}: expected sources, with groups under each", file.path));
        let documents = YamlLoader::load_from_str(&file.text)
            .map_err(|error| broken(format!("{}: {error}", file.path)))?;
        for document in documents.iter().filter(|document| !document.is_null()) {
            for (name, groups) in document.as_hash().ok_or_else(shape)? {
                let groups = groups.as_hash().ok_or_else(shape)?.iter();
                let groups = groups.map(|(group, nodes)| Some((words(group)?, words(nodes)?)));
                let source = Source::Listed(groups.collect::<Option<_>>().ok_or_else(shape)?);
                self.by_name.insert(words(name).ok_or_else(shape)?, source);
            }
        }
        Ok(())
    }

    /// The node set that a group stands for; `*` is all of a source.
    pub fn definition(&self, name: &str, group: &str) -> Result<Option<String>, SyntaxFault> {
        let Some(source) = self.by_name.get(name) else { return Ok(None) };
        if group == "*" {
            let all = match source {
                Source::Listed(groups) => groups.get("all").cloned(),
                Source::Upcalls(..) => self.call(name, "all", "")??,
            };
            let every_group =
                || Ok(Some(self.groups(name)?.iter().map(|it| format!("@{it} ")).collect()));
            return all.filter(|all| !all.is_empty()).map_or_else(every_group, |all| Ok(Some(all)));
        }
        // The name is pasted into the site's command, so it must be one plain word.
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-+:".contains(c);
        if group.is_empty() || group.starts_with('-') || !group.chars().all(plain) {
            return Ok(None);
        }
        if let Source::Listed(groups) = source {
            return Ok(groups.get(group).cloned());
        }
        // Commands print nothing, or fail, both for an empty group and for one that does not exist.
        match self.call(name, "map", group)? {
            Ok(Some(nodes)) if !nodes.is_empty() => Ok(Some(nodes)),
            answer => match self
                .groups(name)
                .map_err(|of_list| answer.clone().err().unwrap_or(of_list))?
            {
                listed if listed.iter().any(|known| known == group) => answer,
                listed if listed.is_empty() => answer.map(|_| None),
                _ => Ok(None),
            },
        }
    }

    /// Groups as `source:group`: those of `asked`, and those known without running a command.
    pub fn names(&self, asked: &str) -> Vec<String> {
        let mut names = Vec::new();
        for (name, source) in &self.by_name {
            if name == asked || matches!(source, Source::Listed(_)) {
                names.extend(
                    self.groups(name).iter().flatten().map(|group| format!("{name}:{group}")),
                );
            }
        }
        names
    }

    fn groups(&self, name: &str) -> Result<Vec<String>, SyntaxFault> {
        if let Some(Source::Listed(groups)) = self.by_name.get(name) {
            return Ok(groups.keys().cloned().collect());
        }
        let list = self.call(name, "list", "")??.unwrap_or_default();
        Ok(list.split_whitespace().map(str::to_owned).collect())
    }

    /// Fails if the upcall does not end, after which no other is worth waiting for.
    fn call(&self, name: &str, upcall: &str, group: &str) -> Result<Printed, SyntaxFault> {
        let Some(Source::Upcalls(upcalls, folder)) = self.by_name.get(name) else {
            return Ok(Ok(None));
        };
        let Some(template) = upcalls.get(upcall) else { return Ok(Ok(None)) };
        let values = [("GROUP", group), ("SOURCE", name), ("CFGDIR", &folder.to_string_lossy())];
        let fault = |what: String, more: &str| {
            let message = format!("the `{upcall}` command of the group source {name} {what}");
            SyntaxFault::new(message, format!("it is set under {}{more}", folder.display()))
        };
        let mut shell = Command::new("sh");
        shell.args(["-c", &substitute(template, &values)]).current_dir(folder);
        let limits = ChildLimits { deadline: self.deadline, output_mb: OUTPUT_LIMIT_MB };
        let output = blocking_output(shell, limits).map_err(|why| match why {
            Unfinished::Late(_) => fault(why.to_string(), "; [timeouts] has group_seconds"),
            _ => fault(why.to_string(), ""),
        })?;
        if !output.status.success() {
            let (said, status) =
                (String::from_utf8_lossy(&output.stderr), output.status.to_string());
            return Ok(Err(fault(
                format!("failed: {}", said.lines().last().unwrap_or(&status)),
                "",
            )));
        }
        Ok(Ok(Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())))
    }
}

/// As Python's `Template.safe_substitute`: `$NAME`, `${NAME}` and `$$`, leaving other names alone.
fn substitute(template: &str, values: &[(&str, &str)]) -> String {
    let (mut done, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('$') {
        let variable = values.iter().find_map(|&(name, value)| {
            let goes_on = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let bare = after.strip_prefix(name).filter(|rest| !rest.starts_with(goes_on));
            Some((value, bare.or(after.strip_prefix(&format!("{{{name}}}")))?))
        });
        let value;
        (value, rest) = variable.unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
        done.extend([before, value]);
    }
    done + rest
}

/// ClusterShell passes over files that the user may not read.
fn is_readable(path: &Path) -> bool {
    File::open(path).is_ok()
}

/// The files of one extension in a setting's folders.
fn files(folders: Option<&String>, home: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for folder in folders.and_then(|list| shlex::split(list)).unwrap_or_default() {
        let folder = substitute(&folder, &[("CFGDIR", &home.to_string_lossy())]);
        let start = found.len();
        let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        found.extend(
            paths.filter(|it| it.extension() == Some(extension.as_ref()) && is_readable(it)),
        );
        found[start..].sort();
    }
    found
}

/// The dialect of Python's configparser: `:` or `=`, and indented lines that continue a value.
fn read_sections(path: &Path, sections: &mut BTreeMap<String, Section>) -> Result<(), SyntaxFault> {
    let file = TextFile::read(path).map_err(broken)?;
    let (mut name, mut last_key) = (String::new(), None::<(String, usize)>);
    for (line, number) in file.text.lines().zip(1..) {
        let (text, indent) = (line.trim(), line.len() - line.trim_start().len());
        if text.is_empty() || text.starts_with(['#', ';']) {
            continue;
        }
        if let Some((key, _)) = last_key.as_ref().filter(|(_, depth)| indent > *depth) {
            let section = sections.entry(name.clone()).or_default();
            section.entry(key.clone()).or_default().extend(["\n", text]);
        } else if let Some((header, _)) = text.strip_prefix('[').and_then(|it| it.split_once(']')) {
            (name, last_key) = (header.to_owned(), None);
        } else if let Some((key, value)) = text.split_once([':', '=']) {
            let key = key.trim().to_lowercase();
            sections.entry(name.clone()).or_default().insert(key.clone(), value.trim().to_owned());
            last_key = Some((key, indent));
        } else {
            return Err(broken(format!(
                "{}:{number}: expected [source] or `key: value`",
                file.path
            )));
        }
    }
    Ok(())
}

/// A scalar, or a list of node sets as one.
fn words(yaml: &Yaml) -> Option<String> {
    match yaml {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Null => Some(String::new()),
        Yaml::Array(items) => Some(items.iter().map(words).collect::<Option<Vec<_>>>()?.join(",")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_variables_are_replaced() {
        let done = substitute("$GROUP ${GROUP}s $GROUPS $f $$GROUP $", &[("GROUP", "gpu")]);
        assert_eq!(done, "gpu gpus $GROUPS $f $GROUP $");
    }

    proptest::proptest! {
        #[test]
        fn no_configuration_causes_a_panic(text in "(\\[|\\]|Main|map|[:=$ {}\n#-]|GROUP|\\PC){0,24}") {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join("groups.conf"), &text).unwrap();
            let _ = read_sections(&folder.path().join("groups.conf"), &mut BTreeMap::new());
            let _ = GroupSources::default().add_yaml(&TextFile::new("g.yaml", &*text));
            substitute(&text, &[("GROUP", "g")]);
        }
    }

    #[test]
    fn a_users_configuration_adds_to_the_sites() {
        let root = tempfile::tempdir().unwrap();
        let folders = ["site", "none", "user"].map(|name| root.path().join(name));
        let texts = ["[Main]\ndefault: a\n[a]\nmap: echo a1", "[b]\nmap = echo b1\n  echo b2"];
        for (folder, text) in [&folders[0], &folders[2]].into_iter().zip(texts) {
            std::fs::create_dir(folder).unwrap();
            std::fs::write(folder.join("groups.conf"), text).unwrap();
        }
        let sources = GroupSources::read(&folders, Duration::from_secs(60)).unwrap();
        assert_eq!(sources.default, "a");
        assert_eq!(sources.definition("a", "x").unwrap().unwrap(), "a1");
        assert_eq!(sources.definition("b", "x").unwrap().unwrap(), "b1\nb2");
    }
}
