//! Who uses the simulated cluster, and what they run.

use std::hash::Hash;

use crate::demo::layout::chance;
use crate::slurm::state::{Accounts, Association, AssociationLimits, Fairshare, Holder};

/// Account, parent, fairshare and users.
const ACCOUNTS: [(&str, &str, u32, &[&str]); 7] = [
    ("life-sciences", "root", 40, &[]),
    ("physical-sciences", "root", 45, &[]),
    ("engineering", "root", 15, &["tbauer", "lmoreau"]),
    ("biology", "life-sciences", 60, &["akim", "rpatel"]),
    ("medicine", "life-sciences", 40, &["jokafor"]),
    ("physics", "physical-sciences", 55, &["mrossi", "ychen"]),
    ("chemistry", "physical-sciences", 45, &["snovak", "dsilva"]),
];

/// Something that a simulated user runs, with its appetite.
pub struct Application {
    pub name: &'static str,
    pub user: &'static str,
    pub account: &'static str,
    pub gpus: bool,
    /// The shares of its CPU time and of its memory that it uses.
    pub cpu: f64,
    pub memory: f64,
    pub io_mb_per_second: f64,
}

const fn program(names: [&'static str; 3], gpus: bool, [cpu, memory, io]: [f64; 3]) -> Application {
    let [name, user, account] = names;
    Application { name, user, account, gpus, cpu, memory, io_mb_per_second: io }
}

pub const PROGRAMS: [Application; 9] = [
    program(["gromacs", "akim", "biology"], false, [0.97, 0.10, 0.4]),
    program(["blast", "rpatel", "biology"], false, [0.45, 0.55, 310.0]),
    program(["gatk", "jokafor", "medicine"], false, [0.35, 0.85, 180.0]),
    program(["lattice-qcd", "mrossi", "physics"], false, [0.99, 0.30, 2.0]),
    program(["vasp", "snovak", "chemistry"], false, [0.95, 0.70, 5.0]),
    program(["lammps", "dsilva", "chemistry"], false, [0.98, 0.08, 1.0]),
    program(["openfoam", "tbauer", "engineering"], false, [0.70, 0.45, 40.0]),
    program(["train", "lmoreau", "engineering"], true, [0.40, 0.60, 220.0]),
    program(["nbody", "ychen", "physics"], true, [0.25, 0.20, 3.0]),
];

pub fn program_for(gpus: bool, occasion: impl Hash) -> &'static Application {
    let fitting: Vec<_> = PROGRAMS.iter().filter(|program| program.gpus == gpus).collect();
    fitting[(chance(("program", occasion)) * fitting.len() as f64) as usize]
}

/// The accounts before any plan has changed them.
pub fn accounts() -> Accounts {
    let qos =
        ["normal", "high", "long", "gpu", "debug"].iter().filter_map(|name| name.parse().ok());
    let mut accounts = Accounts { qos: qos.collect(), ..Accounts::default() };
    for (name, parent, shares, users) in
        [("root", "", 1, &["root"][..])].into_iter().chain(ACCOUNTS)
    {
        let Ok(account) = name.parse().map(Holder::account) else { continue };
        for user in users {
            let holder = Holder { user: user.parse().ok(), ..account.clone() };
            accounts.set(holder, Some(Association::default()));
        }
        let limits = AssociationLimits {
            fairshare: Fairshare::Shares(shares),
            ..AssociationLimits::default()
        };
        let parent = parent.parse().ok();
        accounts.set(account, Some(Association { parent, limits, ..Association::default() }));
    }
    accounts
}
