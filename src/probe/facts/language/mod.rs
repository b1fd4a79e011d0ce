//! Reading probes.toml. docs/rules.md describes the language.

mod measure;

use std::collections::BTreeMap;
use std::ops::Range;

use regex::Regex;
use serde::Deserialize;
use toml::Spanned;

use super::input::{Input, is_kernel_file};
use super::probe::{Probe, Repeats, StatusKey};
use super::process::Process;
use super::{Pattern, Template, secrets, sysctl};
use crate::model::diagnostic::did_you_mean;
use crate::model::rules::Words;
use crate::model::{Diagnostic, TextFile};
use crate::probe::readings::Builtin as Measured;

type Filters = BTreeMap<Spanned<String>, Spanned<Words>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    lists: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    probe: Vec<Spanned<WrittenProbe>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenProbe {
    key: Option<Spanned<String>>,
    value: Option<Spanned<String>>,
    #[serde(default)]
    facts: BTreeMap<Spanned<String>, Spanned<String>>,
    files: Option<Spanned<Words>>,
    hashes: Option<Spanned<Words>>,
    links: Option<Spanned<Words>>,
    command: Option<Spanned<Vec<String>>>,
    statuses: Option<Spanned<Vec<i32>>>,
    process: Option<WrittenProcess>,
    builtin: Option<Builtin>,
    #[serde(rename = "match")]
    lines: Option<Spanned<String>>,
    #[serde(default)]
    only: Filters,
    #[serde(default)]
    skip: Filters,
    unknown: Option<Spanned<Words>>,
    #[serde(default)]
    repeats: Repeats,
    otherwise: Option<Spanned<String>>,
    lowercase: Option<Spanned<Words>>,
    outcome: Option<WrittenOutcome>,
    gauge: Option<String>,
    counter: Option<String>,
    scale: Option<Spanned<f64>>,
    wraps_at: Option<Spanned<f64>>,
    slow: Option<Spanned<bool>>,
    root: Option<Spanned<bool>>,
    indented: Option<Spanned<bool>>,
    absent: Option<Spanned<Words>>,
    when: Option<Spanned<Words>>,
    label: Option<Spanned<String>>,
    detail: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenOutcome {
    key: Spanned<String>,
    faults: Option<Spanned<Words>>,
    device: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenProcess {
    pid_files: Spanned<Words>,
    name: Option<String>,
    file: Spanned<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Builtin {
    Sysctl,
    SysctlBoot,
    Mounts,
    Limits,
    SlurmIncludes,
    KernelLog,
    Filesystems,
    SharedMounts,
    Fans,
    Clock,
    StuckProcesses,
}

/// In `skip`, any component of a sysctl's path. The node itself passes over these.
const PART: &str = "part";

pub fn read(domain: &str, file: &TextFile) -> Result<Vec<Probe>, Diagnostic> {
    let written: Written = file.first_version()?;
    let reader = Reader { file, lists: written.lists };
    written.probe.into_iter().map(|p| reader.probe(domain, p.span(), p.into_inner())).collect()
}

struct Reader<'a> {
    file: &'a TextFile,
    lists: BTreeMap<String, Vec<String>>,
}

impl Reader<'_> {
    fn probe(
        &self,
        domain: &str,
        span: Range<usize>,
        mut written: WrittenProbe,
    ) -> Result<Probe, Diagnostic> {
        let input = self.input(&span, &mut written)?;
        let fields = input.fields();
        let measure = self.measure(&span, &written, &input)?.map(Box::new);
        let mut facts = Vec::new();
        let single = written.key.as_ref().map(|key| (key, written.value.as_ref()));
        for (key, value) in
            single.into_iter().chain(written.facts.iter().map(|(k, v)| (k, Some(v))))
        {
            let bare = Spanned::new(key.span(), "{value}".to_owned());
            facts.push((self.key(key, &fields)?, self.template(value.unwrap_or(&bare), &fields)?));
        }
        if facts.is_empty() || written.key.is_none() && written.value.is_some() {
            let hint = "add one, such as key = \"time/zone\"";
            return Err(self.file.error(span, "this probe has no `key`", hint));
        }
        if let Some(otherwise) = &written.otherwise
            && facts.iter().any(|(key, _)| key.names().next().is_some())
        {
            let message = "`otherwise` needs a key without {names}";
            return Err(self.file.error(otherwise.span(), message, "leave it out"));
        }
        if let Some(names) = &written.lowercase {
            names.get_ref().0.iter().try_for_each(|it| self.field(it, names.span(), &fields))?;
        }
        let outcome = written.outcome.map(|it| self.outcome(it, &input)).transpose()?;
        let keys = facts.iter().flat_map(|(key, _)| key_patterns(key, input.paths()));
        Ok(Probe {
            domain: domain.to_owned(),
            keys: keys.chain(outcome.iter().map(|it| Pattern::new(&it.key))).collect(),
            lowercase: written.lowercase.map_or(Vec::new(), |names| names.into_inner().0),
            outcome,
            measure,
            facts,
            only: self.filters(&written.only, &fields)?,
            skip: self.filters(&written.skip, &fields)?,
            unknown: written.unknown.map_or(Ok(Vec::new()), |words| self.patterns(&words))?,
            repeats: written.repeats,
            otherwise: written.otherwise.map(Spanned::into_inner),
            input,
        })
    }

    fn outcome(&self, written: WrittenOutcome, input: &Input) -> Result<StatusKey, Diagnostic> {
        if !matches!(input, Input::Command { lines: Some(_), .. }) {
            let message = "`outcome` goes with `command` and `match`";
            return Err(self.file.error(written.key.span(), message, ""));
        }
        self.key(&written.key, &[])?;
        let faults = written.faults.map_or(Ok(Vec::new()), |words| self.patterns(&words))?;
        Ok(StatusKey {
            key: written.key.into_inner(),
            faults,
            device: written.device.as_deref().map(Pattern::new),
        })
    }

    fn input(&self, span: &Range<usize>, written: &mut WrittenProbe) -> Result<Input, Diagnostic> {
        let lines = written.lines.as_ref().map(|text| self.expression(text)).transpose()?;
        let mut inputs = Vec::new();
        if let Some(paths) = &written.files {
            let open =
                |path: &Pattern| path.as_str().ends_with('*') && !is_kernel_file(path.stem());
            if self.paths(paths)?.iter().any(open) {
                let (message, hint) =
                    ("this could sweep up a secret", "end it with a suffix: *.conf");
                return Err(self.file.error(paths.span(), message, hint));
            }
            inputs.push(Input::Files { paths: self.paths(paths)?, lines: lines.clone() });
        }
        if let Some(WrittenProcess { pid_files, name, file }) = &written.process {
            let path =
                Spanned::new(file.span(), Words(vec![format!("/proc/1/{}", file.get_ref())]));
            self.paths(&path)?;
            let (pid_files, file) = (self.paths(pid_files)?, file.get_ref().clone());
            let process = Process { pid_files, name: name.clone(), file };
            inputs.push(Input::Process { process, lines: lines.clone() });
        }
        if let Some(lines) = lines.clone().filter(|_| written.builtin == Some(Builtin::KernelLog)) {
            inputs.push(Input::Measured(Measured::KernelLog(lines)));
        }
        if let Some(words) = &written.command {
            if words.get_ref().first().is_none_or(|name| name.is_empty() || name.contains(' ')) {
                let hint = "write it as [\"chronyc\", \"tracking\"]";
                return Err(self.file.error(
                    words.span(),
                    "a command is a program and its arguments",
                    hint,
                ));
            }
            let mut files = words.get_ref().iter().filter(|word| word.starts_with('/'));
            if let Some(secret) = files.find(|path| secrets::is_secret(path)) {
                let message = format!("this would read {secret}, a secret");
                return Err(self.file.error(words.span(), &message, "leave it out"));
            }
            let words = words.get_ref().iter().map(|word| word.as_str().into()).collect();
            let usual = written.outcome.is_none().then(|| vec![0]);
            let statuses = written.statuses.take().map(Spanned::into_inner).or(usual);
            inputs.push(Input::Command { words, statuses, lines });
        }
        if let Some(text) = written.lines.as_ref().filter(|_| inputs.is_empty()) {
            let message = "`match` goes with `files`, `command` or `process`";
            return Err(self.file.error(text.span(), message, ""));
        }
        if let Some(statuses) = &written.statuses {
            return Err(self.file.error(statuses.span(), "`statuses` goes with `command`", ""));
        }
        inputs.extend(
            written.hashes.as_ref().map(|paths| self.paths(paths)).transpose()?.map(Input::Hashes),
        );
        inputs.extend(
            written.links.as_ref().map(|paths| self.paths(paths)).transpose()?.map(Input::Links),
        );
        match written.builtin {
            Some(Builtin::KernelLog) if written.lines.is_none() => {
                let hint = "say which lines to count, as in match = 'LustreError'";
                return Err(self.file.error(span.clone(), "the kernel's log needs `match`", hint));
            }
            None | Some(Builtin::KernelLog) => {}
            Some(Builtin::Filesystems) => inputs.push(Input::Measured(Measured::Filesystems)),
            Some(Builtin::SharedMounts) => inputs.push(Input::Measured(Measured::SharedMounts)),
            Some(Builtin::Fans) => inputs.push(Input::Measured(Measured::Fans)),
            Some(Builtin::Clock) => inputs.push(Input::Measured(Measured::Clock)),
            Some(Builtin::StuckProcesses) => inputs.push(Input::Measured(Measured::StuckProcesses)),
            Some(Builtin::Mounts) => inputs.push(Input::Mounts),
            Some(Builtin::Limits) => inputs.push(Input::Limits),
            Some(Builtin::SlurmIncludes) => inputs.push(Input::SlurmIncludes),
            Some(builtin) => {
                let parts =
                    written.skip.remove(PART).map_or(Ok(Vec::new()), |w| self.patterns(&w))?;
                let skip = sysctl::skipped(parts.iter().map(Pattern::as_str));
                let running = builtin == Builtin::Sysctl;
                inputs.push(if running {
                    Input::Sysctl { skip }
                } else {
                    Input::SysctlBoot { skip }
                });
            }
        }
        inputs.pop().filter(|_| inputs.is_empty()).ok_or_else(|| {
            let hint = "give it one of files, hashes, links, command, process and builtin";
            self.file.error(span.clone(), "a probe reads exactly one thing", hint)
        })
    }

    fn expression(&self, text: &Spanned<String>) -> Result<Regex, Diagnostic> {
        self.file.need_room_for_regex()?;
        Regex::new(text.get_ref()).map_err(|error| {
            let said = error.to_string();
            let cause = said.rsplit_once("error: ").map_or(&*said, |(_, cause)| cause);
            self.file.error(text.span(), "this is not a regular expression", cause)
        })
    }

    /// `@name` stands for a list of this file.
    fn patterns(&self, words: &Spanned<Words>) -> Result<Vec<Pattern>, Diagnostic> {
        let mut patterns = Vec::new();
        for word in &words.get_ref().0 {
            let list = match word.strip_prefix('@') {
                None => std::slice::from_ref(word),
                Some(name) => self.lists.get(name).ok_or_else(|| {
                    let hint = did_you_mean(name, self.lists.keys().map(String::as_str));
                    let hint = hint
                        .as_deref()
                        .unwrap_or("add it under [lists], or write [@] for an at sign");
                    self.file.error(words.span(), &format!("there is no list `{name}`"), hint)
                })?,
            };
            patterns.extend(list.iter().map(|word| Pattern::new(word)));
        }
        Ok(patterns)
    }

    fn paths(&self, words: &Spanned<Words>) -> Result<Vec<Pattern>, Diagnostic> {
        let refuse = |message: String, hint| Err(self.file.error(words.span(), &message, hint));
        let paths = self.patterns(words)?;
        if paths.is_empty() {
            return refuse("this list names no file".to_owned(), "add one, or remove the probe");
        }
        for path in &paths {
            let text = path.as_str();
            let plain = |rest: &str| rest.split('/').all(|part| !matches!(part, "" | "." | ".."));
            if !text.strip_prefix('/').is_some_and(plain) || text.contains(char::is_control) {
                let hint = "begin with /, and leave out `..` and a last /";
                return refuse(format!("`{text}` is not a plain, absolute path"), hint);
            }
            if let Some(secret) = secrets::reached_by(path) {
                return refuse(
                    format!("this would read {secret}, a secret"),
                    "name the files more narrowly",
                );
            }
        }
        Ok(paths)
    }

    fn field(&self, name: &str, span: Range<usize>, fields: &[&str]) -> Result<(), Diagnostic> {
        if fields.contains(&name) {
            return Ok(());
        }
        let hint = did_you_mean(name, fields.iter().copied());
        let hint = hint.unwrap_or_else(|| format!("it has {}", fields.join(", ")));
        Err(self.file.error(span, &format!("this probe reads nothing named `{name}`"), &hint))
    }

    fn template(&self, text: &Spanned<String>, fields: &[&str]) -> Result<Template, Diagnostic> {
        let template = Template::new(text.get_ref());
        template.names().try_for_each(|name| self.field(name, text.span(), fields))?;
        Ok(template)
    }

    fn key(&self, text: &Spanned<String>, fields: &[&str]) -> Result<Template, Diagnostic> {
        let key = text.get_ref();
        let family = key.split_once('/').map_or("", |(family, _)| family);
        if family.is_empty()
            || family.contains('{')
            || key.ends_with('/')
            || key.contains(['*', '?', '['])
        {
            let hint = "write it like time/zone or net/{interface}/mtu";
            return Err(self.file.error(
                text.span(),
                "a key is a family, a slash and a name",
                hint,
            ));
        }
        self.template(text, fields)
    }

    fn filters(
        &self,
        filters: &Filters,
        fields: &[&str],
    ) -> Result<Vec<(String, Vec<Pattern>)>, Diagnostic> {
        let filter = |(name, words): (&Spanned<String>, _)| {
            self.field(name.get_ref(), name.span(), fields)?;
            Ok((name.get_ref().clone(), self.patterns(words)?))
        };
        filters.iter().map(filter).collect()
    }
}

/// Patterns for the keys of a template. `{path}` is narrowed to the probe's own files.
fn key_patterns(key: &Template, paths: &[Pattern]) -> Vec<Pattern> {
    let with =
        |path: &str| Pattern::new(&key.fill(|name| Some(if name == "path" { path } else { "*" })));
    match paths.is_empty() || key.names().all(|name| name != "path") {
        true => vec![with("*")],
        false => paths.iter().map(|path| with(&path.as_str()[1..])).collect(),
    }
}
