//! Accounts and their limits, from sacctmgr.

use std::collections::BTreeMap;

use super::{SlurmError, fields};
use crate::model::queue::{Accounts, Association, Fairshare, Holder, Limits, OTHER_SETTINGS, Word};

const KEY: &str = "Account,User,Partition";
const LIMITS: &str = "ParentName,Share,GrpTRES,MaxJobs,MaxWall,QOS";
const OTHER_COLUMNS: usize = OTHER_SETTINGS.len() - 3;

pub fn commands(cluster: &str) -> [Vec<String>; 5] {
    let cluster = format!("Cluster={cluster}");
    let own = format!("format={KEY},{LIMITS},{}", OTHER_SETTINGS[..OTHER_COLUMNS].join(","));
    [
        // WOPLimits leaves out what is inherited.
        &["assoc", &cluster, "WOPLimits", &own][..],
        &["assoc", &cluster, &format!("format={KEY},QOS")],
        &["user", &cluster, "format=User,DefaultAccount"],
        &["account", "format=Account,Organization,Description"],
        &["qos", "format=Name"],
    ]
    .map(|words| ["sacctmgr", "-nP", "show"].iter().chain(words).map(|&w| w.to_owned()).collect())
}

pub fn read(printed: &[String; 5]) -> Result<Accounts, SlurmError> {
    let [own, in_force, users, descriptions, qos] = printed;
    let in_force: BTreeMap<_, _> = in_force.lines().filter_map(|l| l.rsplit_once('|')).collect();
    let defaults: BTreeMap<_, _> = users.lines().filter_map(|l| l.split_once('|')).collect();
    let about: BTreeMap<_, _> = descriptions.lines().filter_map(|l| l.split_once('|')).collect();
    let qos = qos.lines().filter_map(|name| name.parse().ok()).collect();
    let mut accounts = Accounts { qos, ..Accounts::default() };
    for line in own.lines() {
        let garbled = || fields::garbled("sacctmgr", &[line]);
        let columns: Vec<_> = line.split('|').collect();
        let [account, user, partition, rest @ ..] = &columns[..] else { return Err(garbled()) };
        // A name that no plan could hold is left alone, as is whatever is below it.
        let Some(holder) = holder(account, user) else { continue };
        if !partition.is_empty() {
            accounts.by_partition.insert(holder);
            continue;
        }
        let qos = in_force.get(&*format!("{account}|{user}|")).copied();
        let mut association = association(rest, qos).ok_or_else(garbled)?;
        let mut keep = |name: &str, value: &str| {
            association.others.insert(name.to_owned(), value.to_owned());
        };
        match about.get(account).and_then(|about| about.split_once('|')) {
            Some((organization, description)) if user.is_empty() => {
                keep("Organization", organization);
                keep("Description", description);
            }
            _ if defaults.get(user) == Some(account) => keep("DefaultAccount", account),
            _ => {}
        }
        accounts.associations.insert(holder, association);
    }
    Ok(accounts)
}

fn holder(account: &str, user: &str) -> Option<Holder> {
    let user = (!user.is_empty()).then(|| user.parse()).transpose().ok()?;
    Some(Holder { account: account.parse().ok()?, user })
}

fn association(columns: &[&str], qos_in_force: Option<&str>) -> Option<Association> {
    let [parent, share, tres, jobs, wall, qos, others @ ..] = columns else { return None };
    let cap = |item: &str| {
        let (name, limit) = item.split_once('=')?;
        Some((name.parse::<Word>().ok()?, fields::megabytes(limit)?))
    };
    // A list that adds to the parent's, or takes from it, is shown without its signs.
    let qos = if qos.is_empty() { qos } else { qos_in_force.unwrap_or(qos) };
    let limits = Limits {
        fairshare: match *share {
            "parent" => Fairshare::Parent,
            "" => Fairshare::default(),
            shares => Fairshare::Shares(shares.parse().ok()?),
        },
        grp_tres: fields::list(tres).map(cap).collect::<Option<_>>()?,
        max_jobs: jobs.parse().ok(),
        max_wall_minutes: fields::minutes(wall),
        qos: qos.split(',').filter_map(|name| name.parse().ok()).collect(),
    };
    let others = OTHER_SETTINGS.iter().zip(others).filter(|(_, value)| !value.is_empty());
    let others = others.map(|(&name, &value)| (name.to_owned(), value.to_owned())).collect();
    Some(Association { parent: parent.parse().ok(), limits, others })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_qos_that_adds_to_the_parents_is_read_whole() {
        let printed = [
            "bio|||root|30|cpu=40,mem=1.50G|5|02:00:00|high|9\nbio|ann|||parent||||\nbio|ann|gpu||1||||",
            "bio|||high,normal\nbio|ann||high,normal",
            "ann|bio",
            "bio|uni|cells | genes",
            "normal\nhigh",
        ];
        let accounts = read(&printed.map(str::to_owned)).unwrap();
        let [bio, ann] = accounts.associations.values().collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!(
            bio.limits.changes(&Limits::default()).join(" "),
            "Fairshare=30 GrpTRES=cpu=40,mem=1536 MaxJobs=5 MaxWall=120 QOS=high,normal"
        );
        assert_eq!((&*bio.others["GrpJobs"], &*bio.others["Description"]), ("9", "cells | genes"));
        assert_eq!(ann.limits, Limits { fairshare: Fairshare::Parent, ..Limits::default() });
        assert_eq!((&*ann.others["DefaultAccount"], accounts.by_partition.len()), ("bio", 1));
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_read_or_refused(text in "[a1G=,:|\n-é]{0,60}") {
            let _ = read(&std::array::from_fn(|_| text.clone()));
        }
    }
}
