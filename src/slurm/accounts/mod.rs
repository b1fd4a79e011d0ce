//! Accounts and their limits, from sacctmgr.

mod dump;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::{SlurmError, fields};
use crate::model::text::clipped;
use crate::slurm::state::{Accounts, Association, Fairshare, Holder, OTHER_SETTINGS, Word};
pub use dump::read_dump;

const KEY: &str = "Account,User,Partition";
const LIMITS: [&str; 6] = ["ParentName", "Share", "GrpTRES", "MaxJobs", "MaxWall", "QOS"];
/// The number that Slurm stores for `Fairshare=parent`.
const PARENTS_SHARE: &str = "2147483647";

fn columns() -> impl Iterator<Item = &'static str> {
    LIMITS.into_iter().chain(OTHER_SETTINGS.into_iter().take(OTHER_SETTINGS.len() - 5))
}

pub fn show(words: &[&str]) -> Vec<String> {
    ["sacctmgr", "-nP", "show"].iter().chain(words).map(|&word| word.to_owned()).collect()
}

pub fn commands(cluster: &str) -> [Vec<String>; 5] {
    let cluster = format!("Cluster={cluster}");
    let own = format!("format={KEY},{}", Vec::from_iter(columns()).join(","));
    let about = "format=Account,Flags,Coordinators,Organization,Description";
    [
        // These leave out what is inherited, and keep the signs in a relative list of QOS.
        show(&["assoc", &cluster, "WOPLimits", "WithRawQOSLevel", &own]),
        show(&["user", &cluster, "format=User,DefaultAccount,AdminLevel,DefaultWCKey"]),
        show(&["account", "WithCoordinators", about]),
        show(&["qos", "format=Name"]),
        super::rules::CONFIG.map(str::to_owned).into(),
    ]
}

/// Asked apart, since Slurm 22.05 has no comments and refuses the field.
pub fn comments(cluster: &str) -> Vec<String> {
    show(&["assoc", &format!("Cluster={cluster}"), &format!("format={KEY},Comment")])
}

/// Rows of N fields, of which the last is free text and may run over several lines.
fn rows<const N: usize>(printed: &str) -> Vec<[&str; N]> {
    let (mut rows, mut end) = (Vec::new(), printed.trim_end_matches('\n').len());
    for start in printed[..end].rmatch_indices('\n').map(|(at, _)| at + 1).chain([0]) {
        let row = &printed[start..end];
        if row.lines().next().is_some_and(|line| line.matches('|').count() + 1 >= N) {
            rows.extend(<[_; N]>::try_from(Vec::from_iter(row.splitn(N, '|'))));
            end = start.saturating_sub(1);
        }
    }
    rows
}

pub fn read(printed: &[String; 5], comments: &str) -> Result<Accounts, SlurmError> {
    let [own, users, about, qos, config] = printed;
    let setting = |name| super::rules::configured(config, name).map(str::to_lowercase);
    let resources = setting("AccountingStorageTRES").unwrap_or_default();
    let mut accounts = Accounts {
        qos: qos.lines().filter_map(|name| name.parse().ok()).collect(),
        resources: fields::list(&resources).map(str::to_owned).collect(),
        ignores_limits: setting("AccountingStorageEnforce")
            .is_some_and(|list| !["limits", "safe", "all"].iter().any(|it| list.contains(it))),
        ..Accounts::default()
    };
    let names: Vec<&str> = columns().collect();
    for line in own.lines().filter(|line| !line.trim().is_empty()) {
        match Vec::from_iter(line.split('|'))[..] {
            [account, user, partition, ref values @ ..] if !values.is_empty() => {
                let mut settings: Vec<(&str, &str)> = Vec::new();
                for (&name, &value) in names.iter().zip(values) {
                    settings.push((name, value));
                }
                // With a field too many or too few, no value is known to be in its place.
                if values.len() != names.len() {
                    settings.truncate(1);
                    settings.push(("line", line));
                }
                add(&mut accounts, [account, user, partition], settings.into_iter());
            }
            _ => accounts.warnings.push(fields::garbled("sacctmgr", &[line]).to_string()),
        }
    }
    if accounts.associations.is_empty() && !own.trim().is_empty() {
        return Err(fields::garbled("sacctmgr", &[own]));
    }
    describe(&mut accounts, rows(users), rows(about), rows(comments));
    Ok(accounts)
}

fn holder(account: &str, user: &str) -> Option<Holder> {
    let user = (!user.is_empty()).then(|| user.parse()).transpose().ok()?;
    Some(Holder { account: account.parse().ok()?, user })
}

/// Takes in one association. A setting that cannot be read costs only the right to change it.
fn add<'a>(
    accounts: &mut Accounts,
    [account, user, partition]: [&str; 3],
    settings: impl Iterator<Item = (&'a str, &'a str)>,
) {
    let (mut association, mut unread) = (Association::default(), Vec::new());
    for (name, value) in settings.filter(|(_, value)| !value.is_empty()) {
        if set(&mut association, name, value).is_none() {
            unread.push(format!("{name} {:?}", clipped(value, 60)));
        }
    }
    let Some(holder) = holder(account, user).filter(|_| partition.is_empty()) else {
        let (above, what) = match (user, partition) {
            ("", _) => (association.parent, format!("account {account:?}")),
            (_, "") => (account.parse().ok(), format!("user {user:?} in {account}")),
            _ => (
                account.parse().ok(),
                format!("user {user} in {account} for partition {partition}"),
            ),
        };
        if let Some(above) = above {
            let warning = format!("{what} is left alone, since no plan can hold that name");
            accounts.warnings.extend(partition.is_empty().then_some(warning));
            accounts.unlisted.insert(above, what);
        }
        return;
    };
    if !unread.is_empty() {
        let unread = unread.join(" or ");
        accounts
            .warnings
            .push(format!("{holder} is left alone, since Kilter cannot read its {unread}"));
        accounts.unread.insert(holder.clone());
    }
    accounts.associations.insert(holder, association);
}

/// Amounts are kept as plain numbers, which every version of sacctmgr takes back exactly.
fn set(association: &mut Association, name: &str, value: &str) -> Option<()> {
    let minutes = || value.parse().ok().or_else(|| fields::minutes(value));
    let limits = &mut association.limits;
    match name {
        "ParentName" => association.parent = Some(value.parse().ok()?),
        "Share" if value.eq_ignore_ascii_case("parent") || value == PARENTS_SHARE => {
            limits.fairshare = Fairshare::Parent
        }
        "Share" => limits.fairshare = Fairshare::Shares(value.parse().ok()?),
        "MaxWall" | "GrpWall" => association.set_cap((name, ""), minutes()?.into()),
        "QOS" => {
            for item in value.split(',').filter(|item| !item.is_empty()) {
                let (list, name) = match item.split_at_checked(1) {
                    Some(("+", name)) => (&mut limits.qos_added, name),
                    Some(("-", name)) => (&mut limits.qos_removed, name),
                    _ => (&mut limits.qos, item),
                };
                list.insert(name.to_lowercase().parse().ok()?);
            }
        }
        _ if !OTHER_SETTINGS.contains(&name) && !LIMITS.contains(&name) => return None,
        _ if name.contains("TRES") => {
            for item in fields::list(value) {
                let (resource, cap) = item.split_once('=')?;
                let resource: Word = resource.parse().ok()?;
                if !["NONE", "-1"].contains(&cap) {
                    association.set_cap((name, &resource), fields::megabytes(cap)?);
                }
            }
        }
        _ if name.starts_with("Grp") || name.starts_with("Max") => {
            association.set_cap((name, ""), value.parse::<u32>().ok()?.into())
        }
        _ => drop(association.others.insert(name.to_owned(), value.to_owned())),
    }
    Some(())
}

/// Adds what Slurm keeps of the users and accounts themselves, and the comments.
fn describe(
    accounts: &mut Accounts,
    users: Vec<[&str; 4]>,
    about: Vec<[&str; 5]>,
    comments: Vec<[&str; 4]>,
) {
    let mut keep = |holder: Option<Holder>, name: &str, value: &str| {
        let found = holder.and_then(|holder| accounts.associations.get_mut(&holder));
        if let Some(found) = found.filter(|_| !value.is_empty()) {
            found.others.insert(name.to_owned(), value.to_owned());
        }
    };
    for [account, user, _, comment] in comments.into_iter().filter(|row| row[2].is_empty()) {
        keep(holder(account, user), "Comment", comment);
    }
    let mut of_users = BTreeMap::<_, Vec<_>>::new();
    for [user, default, level, key] in users {
        keep(holder(default, user), "DefaultAccount", default);
        let own = of_users.entry(user).or_default();
        own.extend(fields::given(level).map(|level| format!("admin level {level}")));
        own.extend(fields::given(key).map(|_| "WCKeys".to_owned()));
    }
    for [account, flags, coordinators, organization, description] in about {
        // Some flags only echo the question.
        let is_stored = |flag: &&str| !flag.starts_with("With") && !flag.starts_with("No");
        let flags = Vec::from_iter(fields::list(flags).filter(is_stored)).join(",");
        keep(holder(account, ""), "Flags", &flags);
        keep(holder(account, ""), "Organization", organization);
        keep(holder(account, ""), "Description", description);
        for user in fields::list(coordinators) {
            of_users.entry(user).or_default().push(format!("coordination of {account}"));
        }
        let named = holder(account, "").zip(fields::given(coordinators));
        accounts
            .privileges
            .extend(named.map(|(it, who)| (it, format!("its coordinators ({who})"))));
    }
    for holder in accounts.associations.keys() {
        if let Some(user) = &holder.user
            && let Some(own) = of_users.get(&**user).filter(|own| !own.is_empty())
        {
            let own = crate::model::text::some_of(own, 4);
            let text = format!("{user}'s {own}, if {user} is left with no account");
            accounts.privileges.insert(holder.clone(), text);
        }
    }
}
