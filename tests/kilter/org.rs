//! `kilter org`, on files, on the demo and on a real Slurm.

use serde_json::{Value, json};

use crate::support::{Home, SlurmLab, project};

const TWO_PARENTS: &str = r#"[policy]
cpus = "sum"

[unit.college]
set = { max_wall = "2h" }

[unit.biology]
parents = ["college"]
users = ["bob"]
set = { cpus = 4 }  # bought in 2024

[unit.physics]
parents = ["college"]
set = { cpus = 8 }

[unit.biophysics]
parents = ["biology", "physics"]
users = ["alice"]
"#;

fn home_with(org: &str) -> Home {
    let home = Home::new();
    home.write("config/kilter/config.toml", "org = '../../org.toml'");
    home.write("org.toml", org);
    home
}

fn keys(preview: &Value) -> Vec<&str> {
    preview["changes"].as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap()).collect()
}

#[test]
fn values_come_with_their_sources_paths_and_lines() {
    let home = home_with(TWO_PARENTS);
    assert_eq!(
        home.kilter("org show --json").exits(0).json()["units"]["biophysics"],
        json!({
            "cpus": { "value": 12, "sources": ["biology", "physics"] },
            "max_wall": { "value": 7200, "sources": ["college"], "text": "2h" },
        })
    );
    assert_eq!(
        home.kilter("org explain biophysics max_wall org.toml").exits(0).out,
        "biophysics has max_wall = 2h\n  policy   agree, the default\n  \
         source   college has 2h, set at org.toml:5\n    path   college > biology > biophysics\n    \
         path   college > physics > biophysics\n           counted once, though it has 2 paths\n"
    );
    assert!(home.kilter("org dot").exits(0).out.contains(r#""physics" -> "biophysics";"#));
    home.kilter("org explain biophysic cpus").refuses(&["did you mean `biophysics`"]);
    Home::new().kilter("org check").refuses(&["no organization file"]);
}

#[test]
fn the_university_has_its_two_findings_and_a_funded_share() {
    let home = Home::new();
    let checked = home.kilter("org check --demo=4 --json").exits(1).json();
    let found =
        checked["findings"].as_array().unwrap().iter().map(|it| json!([it["kind"], it["unit"]]));
    assert_eq!(
        Value::from_iter(found),
        json!([["conflict", "plasma-lab"], ["overpromised", "life-sciences"]])
    );
    // 2800 * 210/1400 of chemistry's, and 1600 * 400/3200 of medicine's.
    assert_eq!(
        home.kilter("org explain drug-design cpus --demo=4 --json").exits(0).json()["value"],
        620
    );
}

#[test]
fn an_edit_needs_a_yes_and_keeps_comments() {
    let home = home_with(TWO_PARENTS);
    let edit = "org edit biology --set cpus=6";
    assert!(
        home.kilter(&format!("{edit} --dry-run"))
            .exits(0)
            .out
            .contains("biophysics  cpus: 12 -> 14")
    );
    home.kilter(edit).refuses(&["--yes"]);
    home.kilter(&format!("{edit} --yes --read-only")).refuses(&["read-only"]);
    home.kilter("org edit biology --set cpus=lots --yes").refuses(&["mix of types"]);
    assert_eq!(home.read("org.toml"), TWO_PARENTS);
    home.kilter(&format!("{edit} --yes")).exits(0);
    assert_eq!(home.read("org.toml"), TWO_PARENTS.replace("cpus = 4", "cpus = 6"));
}

#[test]
fn a_sheet_is_imported_but_never_over_a_file() {
    let home = Home::new();
    let import = format!("org import {} -o org.toml", project("hosts/units.csv").display());
    home.kilter(&import).exits(0);
    let shown = home.kilter("org show org.toml --json").exits(0).json();
    assert_eq!(shown["units"]["biology"]["max_wall"]["text"], "7d");
    home.kilter(&import).refuses(&["cannot write a new file"]);
}

#[test]
fn a_dump_is_imported() {
    let home = Home::new();
    home.write(
        "birch.cfg",
        "Cluster - 'birch':QOS='long,normal'\nParent - 'root'\n\
         Account - 'chem':Fairshare=10:GrpTRES=cpu=30:GrpJobs=4:QOS='-long'\n\
         Parent - 'chem'\nUser - 'alice':Fairshare=parent\n",
    );
    let imported = home.kilter("org import birch.cfg").exits(0);
    let unit = "[unit.chem]\nusers = [\"alice\"]\nset = { qos = [\"normal\"] }\n\
                local = { cpus = 30, fairshare = 10 }\n";
    assert!(imported.out.ends_with(unit), "{}", imported.out);
    assert!(imported.err.contains("does not hold GrpJobs"), "{}", imported.err);
}

#[test]
fn version_1_is_read() {
    let show = format!("org show {} --json", project("tests/fixtures/org-v1.toml").display());
    let physics = &Home::new().kilter(&show).exits(0).json()["units"]["physics"];
    assert_eq!((&physics["max_jobs"]["value"], &physics["cpus"]), (&json!(20), &Value::Null));
}

#[test]
fn a_site_writes_its_own_policy_and_has_it_checked() {
    let home = home_with(&TWO_PARENTS.replace("\"sum\"", "\"half\""));
    home.write("rules/org/half.rhai", "fn settle(unit, sources) {\n  sources[0].value / 2\n}");
    home.kilter("rules check rules").exits(0);
    assert_eq!(home.kilter("org explain biophysics cpus --rules rules --json").json()["value"], 2);
    home.kilter("org show").refuses(&["unknown policy `half`"]);
    home.write("rules/org/half.rhai", "fn settle(unit, sources) {\n  sauces[0].value / 2\n}");
    home.kilter("rules check rules").refuses(&["half.rhai:2:3", "sauces"]);
}

#[test]
fn the_demo_takes_its_university_and_gives_it_back() {
    let home = Home::new();
    let before = home.kilter("org import --demo=4").exits(0).out;
    home.kilter("org plan --demo=4 -o plan.json").exits(1);
    home.kilter("apply plan.json --demo=4 --yes").exits(0);
    assert_eq!(keys(&home.kilter("org plan --demo=4 --json").json()), [""; 0]);
    home.kilter("undo last --demo=4 --yes").exits(0);
    assert_eq!(home.kilter("org import --demo=4").out, before);
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn importing_from_slurm_and_planning_gives_an_empty_plan() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.sh("sacctmgr -i add account college Fairshare=30 GrpTRES=cpu=40,mem=1500 MaxJobs=20 MaxWall=36:00:00 QOS=normal
            sacctmgr -i add account biology parent=college Fairshare=parent GrpTRES=node=2 MaxJobs=5
            sacctmgr -i add account physics parent=college
            sacctmgr -i add user alice account=biology MaxJobs=1
            sacctmgr -i add user bob account=biology,physics");
    lab.kilter(&home, "org import -o org.toml").exits(0);
    let expected = std::fs::read_to_string(project("tests/fixtures/org-v1.toml")).unwrap();
    assert_eq!(home.read("org.toml"), expected);
    let plan = lab.kilter(&home, "org plan org.toml --prune").exits(0);
    assert_eq!(plan.out, "Slurm agrees. The plan is empty.\n");
}

/// Submits one-CPU jobs, and waits until so many run and the limit holds back all the others.
#[track_caller]
fn fill(lab: &SlurmLab, user: &str, account: &str, jobs: usize, running: usize) {
    let submit = format!("runuser -u {user} -- sbatch -A {account} --mem=10 -t 10 -o /dev/null");
    lab.wait_for(&format!("{submit} --test-only --wrap true 2>/dev/null && echo yes"), "yes");
    lab.sh(&format!("for job in $(seq {jobs}); do {submit} --wrap 'sleep 600'; done"));
    let states = format!(
        "echo $(squeue -h -A {account} -t R | wc -l) \
              $(squeue -h -A {account} -t PD -o %r | grep -c AssocGrpCpuLimit)"
    );
    lab.wait_for(&states, &format!("{running} {}", jobs - running));
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_group_with_two_parents_runs_up_to_its_limit_under_both_exports() {
    let (lab, home) = (SlurmLab::take(), home_with(TWO_PARENTS));
    let accounts =
        || lab.sh("sacctmgr -nP show assoc format=account,parentname,user,grptres,maxwall | sort");
    let carry_out = |options: &str| {
        let preview = lab.kilter(&home, &format!("org plan -o plan.json {options}")).exits(1).out;
        lab.kilter(&home, "apply plan.json --yes").exits(0);
        lab.kilter(&home, &format!("org plan {options}")).exits(0);
        preview.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let empty_queue = || {
        lab.sh("scancel -u alice; scancel -u bob");
        lab.wait_for("squeue -h | wc -l", "0");
    };
    lab.sh("sacctmgr -i add account guests GrpTRES=cpu=1");

    assert!(carry_out("").contains("charged to college, not to biology, physics"));
    fill(&lab, "alice", "biophysics", 14, 12);
    fill(&lab, "bob", "biology", 5, 4);
    empty_queue();
    let hoisted = accounts();

    assert!(carry_out("--export split --prune").contains("charged to physics"));
    fill(&lab, "alice", "biophysics-biology", 6, 4);
    fill(&lab, "alice", "biophysics-physics", 10, 8);
    fill(&lab, "bob", "biology", 1, 0);
    empty_queue();
    assert!(accounts().contains("guests|root||cpu=1") && !accounts().contains("biophysics|"));

    lab.kilter(&home, "undo last --yes").exits(0);
    assert_eq!(accounts(), hoisted);
}

/// All that Slurm keeps of accounts and users, as it writes it itself.
fn dump(lab: &SlurmLab) -> String {
    lab.sh("sacctmgr dump lab file=lab.cfg 2>/dev/null; grep -v '^#' lab.cfg | sort
            sacctmgr -nP show account format=account,flags")
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn relative_lists_and_other_settings_outlast_an_import_a_change_and_a_deletion() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.sh("sacctmgr -i add qos long,high
            sacctmgr -i add account science qos=normal,long
            sacctmgr -i add account chem,bio,old parent=science
            sacctmgr -i modify account chem set qos-=long
            sacctmgr -i modify account bio set qos+=high
            sacctmgr -i modify account old set qos=+high,-long MaxTRESRunMins=cpu=100,mem=1536 GrpWall=90
            sacctmgr -i add user alice account=chem
            sacctmgr -i add user alice account=old qos=-high
            # Later versions have these too.
            sacctmgr -i modify account old set Comment='grant 7 | ends in may' || true
            sacctmgr -i modify account old set Flags=UsersAreCoords || true");
    let before = dump(&lab);
    let imported = lab.kilter(&home, "org import").exits(0).out;
    assert!(imported.contains("[\"alice\"]\nset = { qos = [\"normal\"] }"), "{imported}");
    let dumped = lab.kilter(&home, &format!("org import {}/lab.cfg", lab.sh("pwd"))).exits(0).out;
    assert_eq!(dumped, imported);
    home.write("org.toml", &imported);
    lab.kilter(&home, "org plan org.toml --prune").exits(0);

    let (kept, _) = imported.split_once("[unit.old]").unwrap();
    home.write("org.toml", kept.replace("[\"normal\"]", "[\"high\"]") + "local.cpus = 3");
    let preview = lab.kilter(&home, "org plan org.toml --delete old -o plan.json").exits(1).out;
    assert!(preview.contains("Undo cannot restore its past usage"), "{preview}");
    lab.kilter(&home, "apply plan.json --yes").exits(0);
    assert_eq!(lab.sh("sacctmgr -nP show assoc account=chem,old format=qos"), "high\nhigh");
    lab.kilter(&home, "undo last --yes").exits(0);
    assert_eq!(dump(&lab), before);
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_new_child_of_two_imported_accounts_runs_what_they_allow_and_no_more() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.sh("sacctmgr -i add account bio Fairshare=20 GrpTRES=cpu=2 GrpSubmit=30 MaxWall=60
            sacctmgr -i add account phys Fairshare=40 GrpTRES=cpu=3 GrpSubmit=40 MaxWall=90");
    lab.kilter(&home, "org import -o org.toml").exits(0);
    lab.kilter(&home, "org edit both --add --parents bio,phys --users alice -f org.toml --yes");
    lab.kilter(&home, "org plan org.toml -o plan.json").exits(1);
    lab.kilter(&home, "apply plan.json --yes").exits(0);
    assert_eq!(
        lab.sh("sacctmgr -nP show assoc account=both user= format=share,grptres,grpsubmit,maxwall"),
        "20|cpu=5|70|01:00:00"
    );
    fill(&lab, "alice", "both", 7, 5);
    assert_eq!(keys(&lab.kilter(&home, "org plan org.toml --prune --json").json()), [""; 0]);
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn the_university_goes_into_a_slurm_that_lacks_its_gpus_and_qos_and_comes_out_again() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    let (before, plan) =
        (dump(&lab), format!("org plan {}", project("hosts/university.toml").display()));
    let preview = lab.kilter(&home, &format!("{plan} -o plan.json")).exits(1).out;
    let preview = preview.split_whitespace().collect::<Vec<_>>().join(" ");
    for said in ["Add gres/gpu to AccountingStorageTRES", "sacctmgr add qos debug,gpu,long"] {
        assert!(preview.contains(said), "{preview}");
    }
    lab.kilter(&home, "apply plan.json --yes").exits(0);
    assert_eq!(keys(&lab.kilter(&home, &format!("{plan} --json")).exits(1).json()), [""; 0]);
    lab.kilter(&home, "undo last --yes").exits(0);
    assert_eq!(dump(&lab), before);
}
