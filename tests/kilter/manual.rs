//! The manual agrees with the binary and with the tree.

use std::path::PathBuf;

use regex::Regex;

use crate::support::{Home, Terminal, project};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = project("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .chain([project("README.md")]);
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn page(name: &str) -> String {
    std::fs::read_to_string(project(&format!("docs/{name}.md"))).unwrap()
}

/// The arguments of each example, without what a shell or a reader would take for its own.
fn examples(text: &str) -> Vec<String> {
    let typed =
        r#"(?m)^(?: {4}\$? ?|\$ |)kilter (.*?)(?: {2,}.*| [|<>#] .*)?$|"\$\(kilter (.*?)\)""#;
    let found = Regex::new(typed)
        .unwrap()
        .captures_iter(text)
        .map(|it| it.extract::<1>().1[0])
        .collect::<Vec<_>>();
    found.into_iter().map(|line| line.replace("~/", "")).collect()
}

/// A page's fenced blocks in one language.
fn blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// A home with the files that examples name.
fn furnished() -> Home {
    let home = Home::new();
    std::os::unix::fs::symlink(project("hosts"), home.path("hosts")).unwrap();
    std::os::unix::fs::symlink(project("docs/site-rules"), home.path("site-rules")).unwrap();
    home.write("load.csv", "time,cpu\n1,40\n2,42\n3,41\n");
    home.write("flow.toml", blocks(&page("schedules"), "toml")[0]);
    let inference = page("inference");
    let [model, evidence] = blocks(&inference, "text")[..2] else { panic!() };
    home.write("votes.mln", model);
    home.write("model.mln", model);
    home.write("votes.db", evidence);
    home.write("train.db", format!("{evidence}Norm(On)\nDrifted(N4)\n"));
    home
}

/// As it is written, but on the simulated cluster and without waiting.
fn on_the_demo(line: &str) -> String {
    let edits = [
        (r" ?(-i (hosts\.toml|slurm)|--local|--demo|--yes|--partition main|-w 'node\S+)", ""),
        (r"cn\[001-200\]", "cn[001-020]"),
        (r"--rounds \d+ --interval \d+", "--rounds 2 --interval 0"),
        (r"^sense$", "sense --busy"),
        (r"--since 3d", "--since 2100-01-01"),
    ];
    let edit = |line: String, (from, to): (&str, &str)| {
        Regex::new(from).unwrap().replace_all(&line, to).into_owned()
    };
    let line = edits.into_iter().fold(line.to_owned(), edit);
    let has_nodes = line.contains("--from") || line.contains("-i hosts/");
    format!("{line} --yes {}", if has_nodes { "" } else { "--demo=100" })
}

/// Each page's examples run in their order. Finding something is fine, and failing to run is not.
#[test]
fn every_example_runs() {
    let mut seen = 0;
    for (path, text) in pages() {
        let home = furnished();
        for line in examples(&text) {
            // What the demo stands in for is at least parsed.
            home.kilter(&format!("{line} --help")).exits(0);
            if line.starts_with('-') {
                Terminal::open(&home, &on_the_demo(&line), (80, 24))
                    .sees(" up  ")
                    .press("q")
                    .exits(0);
            // A watcher never ends, and its receivers are the reader's.
            } else if !line.starts_with("watch") {
                let ran = home.kilter(&on_the_demo(&line));
                assert!(
                    matches!(ran.status, Some(0 | 1)),
                    "{}: kilter {line}\n{}",
                    path.display(),
                    ran.err
                );
            }
            seen += 1;
        }
    }
    assert!(seen > 50, "{seen}");
}

#[test]
fn every_file_that_is_shown_is_read() {
    let (settings, rules) = ("config/kilter/config.toml", "rules check site");
    let rule_files = ["probes-a", "probes-b", "probes-c", "signs-a", "fixes-a"];
    let uses = [
        ("console", "toml", vec![(settings, "rules check")]),
        ("watch", "toml", vec![(settings, "rules check --state state"), (settings, "rules check")]),
        ("temperatures", "toml", vec![(settings, "rules check")]),
        ("drift", "toml", vec![("f", "drift --demo=8 --intent f")]),
        ("hosts", "toml", vec![("f.toml", "hosts -i f.toml"), (settings, "rules check")]),
        ("heat", "toml", vec![("f", "place f --demo=8")]),
        ("history", "json", vec![("f", "temps --from f")]),
        ("organizations", "toml", vec![("f", "org check f")]),
        ("organizations", "rust", vec![("site/org/half.rhai", rules)]),
        ("schedules", "toml", vec![("f", "schedule f --demo=8")]),
        ("rules", "toml", rule_files.map(|name| (name, rules)).into()),
    ];
    for (name, language, uses) in &uses {
        let text = page(name);
        assert_eq!(blocks(&text, language).len(), uses.len(), "{name}");
        for (block, (file, line)) in blocks(&text, language).into_iter().zip(uses) {
            let home = Home::new();
            let file = if *name == "rules" {
                format!("site/config/{file}.toml")
            } else {
                file.to_string()
            };
            home.write(&file, block);
            let ran = home.kilter(line);
            assert!(matches!(ran.status, Some(0 | 1)), "{name}: {}", ran.err);
        }
    }
    let shown = pages().iter().map(|(_, text)| blocks(text, "toml").len()).sum::<usize>();
    assert_eq!(shown, uses.iter().filter(|it| it.1 == "toml").map(|it| it.2.len()).sum::<usize>());
}

#[test]
fn what_is_shown_as_printed_is_printed() {
    let (home, inference, hosts) = (furnished(), page("inference"), page("hosts"));
    let explain = examples(&inference).into_iter().find(|it| it.contains("--explain")).unwrap();
    let explained = home.kilter(&explain).exits(0).out;
    assert!(explained.contains(blocks(&inference, "text")[2]), "{explained}");
    assert!(hosts.contains(&home.kilter(&examples(&hosts)[0]).exits(0).out));
}

#[test]
fn the_readmes_commands_find_fix_and_undo_on_the_demo() {
    let home = Home::new();
    let lines = examples(&std::fs::read_to_string(project("README.md")).unwrap());
    let statuses = lines.iter().filter(|line| !line.starts_with('-')).map(|line| {
        home.kilter(&format!("{} --demo=16 --yes", line.replace("-w 'cn[001-200]'", "")))
            .status
            .unwrap()
    });
    assert_eq!(statuses.collect::<Vec<_>>(), [1, 1, 1, 1, 0, 0]);
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]+)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        heading
            .replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "")
            .trim()
            .replace(' ', "-")
            .to_lowercase()
    };
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = path.with_file_name(&found[1]);
            let has_heading = |wanted: regex::Match| {
                let page = std::fs::read_to_string(&target).unwrap();
                page.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            assert!(
                target.exists() && found.get(2).is_none_or(has_heading),
                "{}: {}",
                path.display(),
                &found[0]
            );
        }
    }
}
