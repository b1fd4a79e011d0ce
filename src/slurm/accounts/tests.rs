use super::*;
use crate::model::TextFile;

/// `own` has only the first fields of each line.
fn listed(own: &[&str]) -> Accounts {
    let padded = |line: &&str| match line.matches('|').count() {
        0 => format!("{line}\n"),
        bars => format!("{line}{}\n", "|".repeat((columns().count() + 2).saturating_sub(bars))),
    };
    let printed = [
        &own.iter().map(padded).collect::<String>(),
        "ann|bio|Operator|\nbo|bio|None|\n",
        "bio|WithCoordinators,UsersAreCoords|ann|uni|cells | genes\nand more\nroot|||root|root\n",
        "normal\nhigh\nlong\n",
        "AccountingStorageEnforce = associations\nAccountingStorageTRES   = cpu,mem,gres/gpu\n",
    ];
    read(&printed.map(str::to_owned), "bio|||grant 7\nbio|ann||\nbio|ann|gpu|other\n").unwrap()
}

fn shown(accounts: &Accounts) -> Vec<String> {
    accounts.associations.iter().map(|(holder, it)| format!("{holder}: {it}")).collect()
}

#[test]
fn all_that_an_undo_must_restore_is_read() {
    let accounts = listed(&[
        "root||||1||||long,normal",
        "bio|||root|30|cpu=40,mem=1.50G|5|02:00:00|+high,-long|9|||01:30:00|||||||mem=2G,cpu=100",
        "bio|ann|||parent",
        "bio|ann|gpu||1",
    ]);
    assert_eq!(
        shown(&accounts)[..2],
        [
            "account bio: Parent=root Fairshare=30 GrpTRES=cpu=40,mem=1536 MaxJobs=5 MaxWall=120 \
             QOS=+high,-long",
            "user ann in bio: Fairshare=parent"
        ]
    );
    let bio: Word = "bio".parse().unwrap();
    assert_eq!(accounts.in_force(&bio).qos_text(), "high,normal");
    assert_eq!(
        serde_json::to_value(&accounts.account(&bio).unwrap().others).unwrap(),
        serde_json::json!({
            "GrpJobs": "9", "GrpWall": "90", "MaxTRESMins": "mem=2048,cpu=100", "Comment": "grant 7",
            "Flags": "UsersAreCoords", "Organization": "uni", "Description": "cells | genes\nand more",
        })
    );
    assert_eq!(
        Vec::from_iter(accounts.privileges.values()),
        [
            "its coordinators (ann)",
            "ann's admin level Operator, coordination of bio, if ann is left with no account"
        ]
    );
    assert!(accounts.ignores_limits && accounts.resources.contains("gres/gpu"));
    assert_eq!(accounts.warnings, [""; 0]);
}

#[test]
fn a_line_that_cannot_be_read_costs_that_line() {
    let accounts = listed(&[
        "root||||1",
        "a word from a plugin",
        "odd|||root|1|cpu=lots|3",
        &format!("long|||root{}", "|7".repeat(40)),
        "bio|||root|30",
        "my lab|||bio|1",
        "chem|||root|1",
        "chem|ann lee|||1",
        "fine|||odd|1",
    ]);
    assert_eq!(accounts.warnings.len(), 5, "{:?}", accounts.warnings);
    let deleting =
        |name| accounts.admits(&holder(name, "").unwrap(), None).err().unwrap_or_default();
    assert!(deleting("odd").contains("cannot read") && deleting("long").contains("cannot read"));
    assert_eq!(deleting("bio"), "it still holds account \"my lab\"");
    assert_eq!(deleting("chem"), "it still holds user \"ann lee\" in chem");
    assert_eq!(deleting("fine"), "");
}

fn dumped(text: &str) -> Result<Accounts, String> {
    read_dump(&TextFile::new("lab.cfg", text)).unwrap().map_err(|error| error.to_string())
}

#[test]
fn a_dump_is_read_as_sacctmgr_writes_it_and_as_people_do() {
    let written = "# To edit this file start with a cluster line\nQOS - 'long':Description='a: b'\n\
        Cluster - 'lab':Fairshare=1:QOS='long,normal'\nParent - 'root'\n\
        Account - 'chem':Description='no. #1':Fairshare=2147483647:GrpTRES=cpu=30,gres/gpu:a100=2:\
        MaxWallDurationPerJob=90:QOS='-long'\nParent - 'chem'\n\
        User - 'ann':DefaultAccount='chem':Fairshare=1\nUser - 'bo':Partition='gpu'\n";
    let typed = "cluster - lab:QosLevel=normal,long\r\n\r\nparent - root\r\n\
        account - \"Chem\":FairShare=parent:GrpCPUs=30:GrpTRES=gres/gpu:a100=2:MaxJobs=-1:\
        MaxWall='1:30:00':QOS-=long  # new\r\nParent - chem\r\nUser - ann:\r\n";
    for text in [written, typed] {
        assert_eq!(
            shown(&dumped(text).unwrap()),
            [
                "account chem: Parent=root Fairshare=parent GrpTRES=cpu=30,gres/gpu:a100=2 \
                 MaxWall=90 QOS=-long",
                "user ann in chem: no limits of its own",
                "account root: QOS=long,normal"
            ]
        );
    }
    for (line, expected) in [
        ("Parent - 'nobody'", "unknown parent"),
        ("Account - 'chem'", "duplicate account"),
        ("Account - 'bio", "not closed"),
        ("Cluster - 'other'", "second cluster"),
        ("Acount - 'bio'", "no line of a dump"),
    ] {
        let error = dumped(&format!("{written}{line}")).unwrap_err();
        assert!(error.contains(expected) && error.contains("lab.cfg:9"), "{error}");
    }
    assert!(read_dump(&TextFile::new("a.csv", "Cluster - birch\nunit,parents\na,")).is_none());
}

#[test]
fn a_dump_loses_no_limit_silently() {
    for about in [
        "Description='bob's lab':GrpTRES=cpu=30:Organization='chem'",
        "Description='bob's lab':GrpTRES=cpu=30:Organization='st john's' # it's new",
        "Description=bob's lab:GrpTRES=cpu=30:Organization='the smiths''",
    ] {
        let accounts = dumped(&format!("Cluster - 'c'\nAccount - 'a':{about}")).unwrap();
        assert_eq!(shown(&accounts)[0], "account a: Parent=root GrpTRES=cpu=30");
        assert_eq!(accounts.warnings, [""; 0]);
    }
    let text = "QOS - 'q':MaxJobsPU=1\nAccount - 'a':GrpCPUMins=100:maxnodes=2:MaxCPUs=-1";
    assert_eq!(
        dumped(text).unwrap().warnings,
        ["the file does not hold GrpCPUMins of a, maxnodes of a, which Kilter does not know"]
    );
}

proptest::proptest! {
    #[test]
    fn any_text_is_read_or_refused(text in "[a1G=,:|\n'+é-]{0,60}") {
        let _ = read(&std::array::from_fn(|_| text.clone()), &text);
        let _ = dumped(&format!("Cluster - c\nAccount - a:QOS{text}"));
    }
}
