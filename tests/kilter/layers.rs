//! Imports point down the layers, and the solvers know nothing of the outside world.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::project;

/// From the top. A module may use those in its own row and below. The longest name that fits counts.
const LAYERS: [&[&str]; 9] = [
    &["cli", "tui"],
    &["watch"],
    &["ops"],
    &["cluster"],
    &["apply", "store", "slurm", "demo"],
    &["inventory", "transport"],
    &["drift", "health", "thermal", "org", "schedule", "resources"],
    &["probe", "plan", "mln", "slurm::plan", "slurm::state"],
    &["model"],
];
const FIRST_PURE_LAYER: usize = 6;

/// Of a module, or of anything in it.
fn layer(path: &str) -> usize {
    let holds = |name: &str| format!("{path}::").starts_with(&format!("{name}::"));
    let rows = LAYERS.iter().enumerate().flat_map(|(at, row)| row.iter().map(move |it| (at, *it)));
    let best = rows.filter(|(_, name)| holds(name)).max_by_key(|(_, name)| name.len());
    best.unwrap_or_else(|| panic!("{path} has no layer")).0
}

fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Each source file's module, path and text, without comments and tests.
pub fn sources() -> Vec<(String, String, String)> {
    let root = project("src");
    let comment = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let source = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        let (module, _) =
            name.rsplit_once('/').filter(|_| name.ends_with(".rs") && !name.contains("tests"))?;
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        Some((module.replace('/', "::"), name.clone(), comment.replace_all(code, "").into_owned()))
    };
    let sources: Vec<_> = files(&root).into_iter().filter_map(source).collect();
    assert!(sources.len() > 50);
    sources
}

#[test]
fn imports_point_down() {
    let (single, several) = (
        Regex::new(r"\bcrate::(\w+(?:::\w+)?)").unwrap(),
        Regex::new(r"\bcrate::\{([\w\s,]+)\}").unwrap(),
    );
    for (module, path, code) in sources() {
        let lists = single.captures_iter(&code).chain(several.captures_iter(&code));
        for used in lists.flat_map(|found| found.extract::<1>().1[0].split(',').map(str::trim)) {
            assert!(layer(used) >= layer(&module), "{path} uses {used}, which is above it");
            assert!(
                !module.starts_with("mln") || used.starts_with("mln"),
                "{path} uses {used}, but mln stands alone"
            );
        }
    }
}

#[test]
fn solvers_know_no_runtime_terminal_ssh_or_clock() {
    let outside = Regex::new(
        r"\b(tokio|ssh2|crossterm|ratatui|indicatif)::|\b(Instant|SystemTime|Timestamp|Zoned)::now",
    )
    .unwrap();
    for (_, path, code) in sources().iter().filter(|(module, ..)| layer(module) >= FIRST_PURE_LAYER)
    {
        assert_eq!(outside.find(code).map(|found| found.as_str()), None, "in {path}");
    }
}

#[test]
fn only_the_cluster_hands_out_permits() {
    let makers: Vec<_> =
        sources().into_iter().filter(|(.., code)| code.contains("Permit::unless")).collect();
    assert_eq!(makers.iter().map(|(_, path, _)| &**path).collect::<Vec<_>>(), ["cluster/mod.rs"]);
}
