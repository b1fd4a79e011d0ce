//! Which limit of an association or a QOS holds a job back. Slurm names only its kind.

use super::{CapOwner, JobLimits, JobRecord, JobWait, SlurmCap};
use crate::model::text::length;

/// The words of Slurm's reasons, with the resources that each stands for.
const RESOURCES: [(&str, &str); 10] = [
    ("cpu", "cpu"),
    ("mem", "mem"),
    ("memory", "mem"),
    ("node", "node"),
    ("gres", "gres/"),
    ("license", "license/"),
    ("bb", "bb/"),
    ("billing", "billing"),
    ("energy", "energy"),
    ("unknown", ""),
];

/// The kind of limit that a reason such as `AssocGrpCPURunMinutesLimit` names.
#[derive(Debug, PartialEq)]
pub struct CapKind {
    pub is_qos: bool,
    pub setting: String,
    /// How the resource's name begins.
    pub resource: &'static str,
}

/// The first of these pairs whose word `strip` takes off, and what is left.
fn take<'a>(
    text: &'a str,
    strip: fn(&'a str, &'static str) -> Option<&'a str>,
    pairs: &[(&'static str, &'static str)],
) -> (&'a str, &'static str) {
    pairs.iter().find_map(|(word, it)| Some((strip(text, word)?, *it))).unwrap_or((text, ""))
}

impl CapKind {
    pub fn named(reason: &str) -> Option<Self> {
        let (front, back) = (str::strip_prefix::<&str>, str::strip_suffix::<&str>);
        let reason = reason.to_lowercase();
        let (rest, scope) = take(&reason, front, &[("assoc", "assoc"), ("qos", "qos")]);
        let (rest, bound) = take(rest, front, &[("grp", "Grp"), ("max", "Max"), ("min", "Min")]);
        let (rest, _) = take(rest, back, &[("limit", ""), ("notsatisfied", "")]);
        let each = [("perjob", "PJ"), ("pernode", "PN"), ("peruser", "PU"), ("peraccount", "PA")];
        let (rest, each) = take(rest, back, &each);
        let times = [("runminutes", "RunMins"), ("runmins", "RunMins"), ("minutes", "Mins")];
        let (rest, time) = take(rest, back, &times);
        let (what, resource) = match rest {
            "jobs" => ("Jobs", ""),
            "submitjob" | "submitjobs" => ("SubmitJobs", ""),
            "wall" | "wallduration" => ("Wall", ""),
            _ => ("TRES", RESOURCES.iter().find(|it| it.0 == rest)?.1),
        };
        let each = if bound == "Min" { "PJ" } else { each };
        let setting = format!("{bound}{what}{time}{each}");
        (!bound.is_empty()).then_some(Self { is_qos: scope != "assoc", setting, resource })
    }

    fn covers(&self, cap: &SlurmCap) -> bool {
        matches!(cap.owner, CapOwner::Qos(_)) == self.is_qos
            && cap.setting == self.setting
            && cap.resource.starts_with(self.resource)
    }

    /// A sentence for each limit that the job does not fit under, and whether it never can.
    pub fn explain(
        &self,
        limits: &JobLimits,
        job: &JobRecord,
        wait: &JobWait,
    ) -> (Vec<String>, bool) {
        let claim = |cap| Claim { cap, job, asked: asked(cap, job, wait) };
        let claims: Vec<_> = limits.caps.iter().filter(|cap| self.covers(cap)).map(claim).collect();
        let mut over: Vec<_> = claims.iter().filter(|it| it.is_over()).collect();
        over.sort_by_key(|it| !it.is_hopeless());
        if let Some(first) = over.first() {
            return (over.iter().map(|it| it.sentence()).collect(), first.is_hopeless());
        }
        let whose = match self.is_qos {
            true => "its QOS or its partition's".to_owned(),
            false => format!("its user, of account {} or of one above", job.account),
        };
        let general = format!("Slurm last found it over the {} limit of {whose}", self.setting);
        let more = match claims.iter().min_by(|a, b| a.room().total_cmp(&b.room())) {
            Some(nearest) => format!(
                "by Slurm's figures it fits now: {}. It may start soon, unless it takes whole cores or \
                 nodes and so counts for more than it asks",
                nearest.sentence()
            ),
            None if limits.is_unread => "its figures could not be read".to_owned(),
            None => {
                "Slurm shows no such limit: it has been lifted, or PrivateData hides it".to_owned()
            }
        };
        (vec![general, more], false)
    }
}

/// What the job would add to the count of a limit.
fn asked(cap: &SlurmCap, job: &JobRecord, wait: &JobWait) -> f64 {
    let of = |resource: &str| wait.asked.get(resource).copied().unwrap_or(0.0);
    let (minutes, has) = (job.limit_minutes.map_or(0.0, f64::from), |it| cap.setting.contains(it));
    match () {
        // It is counted already.
        _ if has("SubmitJobs") => 0.0,
        _ if has("Jobs") => 1.0,
        _ if has("Wall") => minutes,
        _ if has("Mins") => of(&cap.resource) * minutes,
        _ if has("PN") => (of(&cap.resource) / of("node").max(1.0)).ceil(),
        _ => of(&cap.resource),
    }
}

/// A limit, and what one job asks of it.
struct Claim<'a> {
    cap: &'a SlurmCap,
    job: &'a JobRecord,
    asked: f64,
}

impl Claim<'_> {
    fn is_least(&self) -> bool {
        self.cap.setting.starts_with("Min")
    }

    fn room(&self) -> f64 {
        let room = self.cap.limit - self.cap.used.unwrap_or(0.0) - self.asked;
        if self.is_least() { -room } else { room }
    }

    fn is_over(&self) -> bool {
        // Among the limits on GRES, one that is full matters only to a job that wants some.
        let is_unwanted = self.asked == 0.0 && self.cap.resource.contains('/') && !self.is_least();
        let is_full = self.cap.used.is_some_and(|used| used >= self.cap.limit);
        !is_unwanted && (self.room() < 0.0 || is_full)
    }

    fn is_hopeless(&self) -> bool {
        self.is_least() || self.asked > self.cap.limit
    }

    fn amount(&self, number: f64) -> String {
        match self.cap.setting.contains("Wall") {
            true => length(number as i64 * 60),
            false => format!("{number:.0}"),
        }
    }

    fn unit(&self) -> String {
        let (SlurmCap { setting, resource, .. }, has) =
            (self.cap, |it| self.cap.setting.contains(it));
        let (many, one) = match &**resource {
            _ if has("SubmitJobs") => return "submitted jobs".to_owned(),
            _ if has("Jobs") => return "running jobs".to_owned(),
            _ if has("Wall") => return "of wall time".to_owned(),
            "cpu" => ("CPUs", "CPU"),
            "mem" => ("MB of memory", "MB"),
            "node" => ("nodes", "node"),
            "gres/gpu" => ("GPUs", "GPU"),
            other => (other, other),
        };
        match () {
            _ if setting.contains("RunMins") => format!("{one}-minutes in running jobs"),
            _ if setting.contains("Mins") => format!("{one}-minutes"),
            _ => many.to_owned(),
        }
    }

    fn owner(&self) -> String {
        let (JobRecord { user, account, .. }, ends) =
            (self.job, |it| self.cap.setting.ends_with(it));
        match &self.cap.owner {
            CapOwner::Qos(qos) if ends("PU") => format!("user {user} in QOS {qos}"),
            CapOwner::Qos(qos) if ends("PA") => format!("account {account} in QOS {qos}"),
            CapOwner::Qos(qos) => format!("QOS {qos}"),
            CapOwner::User => format!("user {user} in {account}"),
            CapOwner::Account(name) if name == account => format!("account {name}"),
            CapOwner::Account(name) if name == "root" => "the whole cluster".to_owned(),
            CapOwner::Account(name) => format!("parent {name}"),
        }
    }

    fn sentence(&self) -> String {
        let (owner, unit) = (self.owner(), self.unit());
        let (limit, asked) = (self.amount(self.cap.limit), self.amount(self.asked));
        let Some(used) = self.cap.used else {
            let rule = if self.is_least() { "needs at least" } else { "allows" };
            let each = if self.cap.setting.ends_with("PN") { "on each node" } else { "for a job" };
            return format!("{owner} {rule} {limit} {unit} {each}, and it asks for {asked}");
        };
        let state = format!("{owner} is at {} of {limit} {unit}", self.amount(used));
        match self.asked == 0.0 || self.cap.setting.contains("Jobs") {
            true => state,
            false => format!("{state}, and it asks for {asked}"),
        }
    }
}
