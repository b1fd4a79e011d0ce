//! Workflows as people have them: a Snakefile, and the DOT that other systems export.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Home, SlurmLab, project};

/// Debian's, as `tests/lab/packages` unpacks it, or another that is to be tried.
fn snakemake() -> String {
    std::env::var("LAB_SNAKEMAKE").unwrap_or("/opt/kilter-lab-snakemake/bin/snakemake".into())
}

/// The example in a folder of alice's, with one of its outputs made already.
fn furnish(lab: &SlurmLab, folder: &Path) {
    fs::create_dir_all(folder.join("texts")).unwrap();
    fs::create_dir(folder.join("words")).unwrap();
    for name in ["Snakefile", "report.py"] {
        fs::copy(project("tests/cases/snakemake").join(name), folder.join(name)).unwrap();
    }
    for (name, text) in [("plain", "b a\n"), ("it's two, or $3", "e d c\n"), ("done", "f\n")] {
        fs::write(folder.join(format!("texts/{name}.txt")), text).unwrap();
    }
    fs::write(folder.join("words/done.txt"), "made before\n").unwrap();
    let options = format!("program = {:?}\narguments = ['--config', 'title=A title']", snakemake());
    fs::write(folder.join("flow.toml"), format!("account = 'bio'\n[snakemake]\n{options}"))
        .unwrap();
    lab.sh(&format!("cd '{}'; chown -R alice .; touch -d '1 hour ago' texts/*", folder.display()));
}

fn tasks(schedule: &Value) -> Vec<&str> {
    let placements = schedule["placements"].as_array().unwrap();
    let mut names = Vec::from_iter(placements.iter().map(|it| it["task"].as_str().unwrap()));
    names.sort();
    names
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_snakefile_makes_the_same_files_through_slurm_as_under_snakemake() {
    let (home, lab) = (Home::new(), SlurmLab::take());
    lab.enrol("alice", "bio");
    let [ours, plain] = ["through kilter", "plain"].map(|name| lab.home("alice", name));
    [&ours, &plain].into_iter().for_each(|folder| furnish(&lab, folder));
    let schedule = format!("schedule '{}/flow.toml' --algorithm heft", ours.display());
    let planned = lab.kilter(&home, &format!("{schedule} -o plan.json --json")).exits(0).json();
    assert_eq!(
        tasks(&planned),
        [
            "count",
            "remove temporary files",
            "report",
            "words[text=it's two, or $3]",
            "words[text=plain]"
        ]
    );
    lab.kilter(&home, "apply plan.json --yes").exits(0);
    let asked = lab
        .sh("squeue -hr -t all -o '%j %u %c %m %l' | grep ^words | sed 's/.* alice //' | sort -u");
    assert_eq!(asked, "2 300M 5:00");
    let run = format!("{} -q --cores 8 --scheduler greedy --config 'title=A title'", snakemake());
    lab.sh(&format!("cd '{}'; runuser -u alice -- {run} 2>&1", plain.display()));
    lab.wait_for("squeue -h", "");

    let files = |folder: &Path| {
        let found = "find . -name '*.txt' ! -path './.snakemake/*' -user alice | sort";
        lab.sh(&format!("cd '{}'; {found} | xargs -d '\\n' head", folder.display()))
    };
    let logs = || lab.sh(&format!("tail -n 30 '{}'/slurm-*", ours.display()));
    assert_eq!(files(&ours), files(&plain), "{}", logs());
    assert!(files(&ours).contains("A title\nwords/plain.txt 3\n"), "{}", files(&ours));
    assert_eq!(lab.sh(&format!("find '{}' ! -user alice", ours.display())), "");
    let followed = lab.kilter(&home, &format!("schedule '{}/flow.toml' --follow", ours.display()));
    followed.exits(0);
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_snakefile_is_read_only_as_its_user_and_a_checkpoint_is_refused() {
    let (home, lab) = (Home::new(), SlurmLab::take());
    let [snakefile, flow] = ["Snakefile", "flow.toml"].map(|name| lab.home("alice", name));
    let rules = "import os\nopen('read-by', 'w').write(os.environ['USER'] + str(os.getuid()))\n\
                 checkpoint split:\n    output: 'parts'\n    shell: 'touch parts'\n";
    fs::write(&snakefile, rules).unwrap();
    let schedule = |user: &str, options: &str| {
        fs::write(&flow, format!("{user}\n[snakemake]\nprogram = {:?}", snakemake())).unwrap();
        lab.sh(&format!("chown alice {} {}", flow.display(), snakefile.display()));
        lab.kilter(&home, &format!("schedule {} {options}", flow.display()))
    };
    schedule("user = 'root'", "").refuses(&["run as root, who does not own it"]);
    schedule("user = 'bob'", "").refuses(&["run as bob, who does not own it"]);
    schedule("", "--user root").refuses(&["for root's own file"]);
    let read_by = lab.home("alice", "read-by");
    assert!(!read_by.exists());
    // The admin's own TOML file leaves it alice's Python.
    lab.sh(&format!("chown root {}", flow.display()));
    fs::write(lab.home("alice", "json.py"), "raise SystemExit('not the library')").unwrap();
    let refused = lab.kilter(&home, &format!("schedule {}", flow.display()));
    refused.refuses(&["rule split decides which jobs follow it"]);
    assert_eq!(fs::read_to_string(read_by).unwrap(), "alice61001");
}

#[test]
fn snakemakes_dot_is_previewed_without_what_is_done_and_cannot_be_submitted() {
    let home = Home::new();
    fs::copy(project("tests/cases/snakemake/dag.dot"), home.path("dag.dot")).unwrap();
    let schedule = home.kilter("schedule dag.dot --algorithm heft --json").exits(0).json();
    assert_eq!(
        tasks(&schedule),
        ["all", "count", "report", "words text: it's two, or $3", "words text: plain"]
    );
    assert_eq!(schedule["makespan"], json!(240.0));
    home.kilter("schedule dag.dot --algorithm heft --demo=8 --user a --account b -o plan.json")
        .refuses(&["can only be previewed"]);
}
