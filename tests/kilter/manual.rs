//! The manual agrees with the binary and with the tree.

use std::path::PathBuf;

use regex::Regex;

use crate::support::{Home, project};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = project("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .chain([project("README.md")]);
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The arguments of each example, without what a shell or a reader would take for its own.
fn examples(text: &str) -> Vec<String> {
    let example =
        Regex::new(r"(?m)^(?: {4}\$? ?|\$ |)kilter (.*?)(?: {2,}.*| [|<>#] .*| \\)?$").unwrap();
    example.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn every_example_is_a_valid_command() {
    let (home, mut seen) = (Home::new(), 0);
    for line in pages().iter().flat_map(|(_, text)| examples(text)) {
        // Arguments are checked from the left, and the help ends the run before it does anything.
        let ran = home.kilter(&format!("{line} --help"));
        assert_eq!(ran.status, Some(0), "kilter {line}\n{}", ran.err);
        seen += 1;
    }
    assert!(seen > 40, "{seen}");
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
    assert_eq!(statuses.collect::<Vec<_>>(), [1, 1, 1, 0, 0]);
}

#[test]
fn every_link_leads_somewhere_and_no_figure_is_missing() {
    let link = Regex::new(r"\]\(([^):#]+)(?:#[^)]*)?\)").unwrap();
    for (path, text) in pages() {
        assert!(!text.contains("TBD"), "{}", path.display());
        for found in link.captures_iter(&text) {
            assert!(
                path.with_file_name(&found[1]).exists(),
                "{} links to {}",
                path.display(),
                &found[1]
            );
        }
    }
}
