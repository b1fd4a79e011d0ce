//! The inlet, fans and power that a node's own BMC knows, through ipmitool.
//!
//! Most of ipmitool's time goes on fetching the list of sensors (the SDR). So Kilter fetches it once,
//! keeps the few records that it wants, and hands those back at each reading. A record holds the
//! scale of its sensor, so the list is trusted only while the BMC describes itself as it did then.

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::names;
use crate::model::power::plausible_inlet;
use crate::model::request::{Answer, Output, Source, as_root};
use crate::model::sensor::Fan;
use crate::model::text::{clipped, sha256};
use crate::model::{Celsius, Text, Watts};

const PROGRAM: &str = "ipmitool";
const SCRIPT: &str = include_str!("bmc.sh");
const CHECK_EVERY: SignedDuration = SignedDuration::from_hours(1);
/// ipmitool passes over a record that a busy BMC failed to give, so no list is kept for ever.
const LIST_LASTS: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Each is a call to the BMC at every reading.
const MOST_SENSORS: usize = 48;

/// IPMI 2.0, section 43.1: a full sensor record. Places count from the start of its header.
mod record {
    pub const HEADER: usize = 5;
    pub const KIND: usize = 3;
    pub const FULL: u8 = 1;
    pub const UNIT: usize = 21;
    pub const NAME_LENGTH: usize = 47;
    pub const CELSIUS: u8 = 1;
    pub const WATTS: u8 = 6;
    pub const RPM: u8 = 18;
}

/// The records of the sensors that Kilter reads, and what vouches for them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SensorList {
    /// A hash of the BMC's firmware version, and of its list's size and date.
    identity: String,
    fetched: Timestamp,
    records: Vec<Vec<u8>>,
    /// Why there are none, if fetching them failed. Trying is hard on a BMC, and slow for a command.
    failure: Option<String>,
}

/// Only sensors that had a reading are here. A stopped fan has one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BmcReadings {
    pub watts: Option<Watts>,
    pub inlet: Option<Celsius>,
    pub fans: Vec<Fan>,
}

/// All but `Other` last until an admin does something.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum BmcFailure {
    #[error("ipmitool is not installed")]
    NoProgram,
    #[error("only root may ask the BMC")]
    NeedsRoot,
    /// In sudo's words.
    #[error("{0}")]
    Sudo(String),
    #[error("ipmitool: {0}")]
    Other(String),
}

#[derive(Default)]
enum Step {
    #[default]
    Identify,
    Fetch {
        identity: String,
    },
    Read {
        checked: Timestamp,
        /// Whether to ask DCMI for the power too.
        dcmi: bool,
    },
}

/// One node's conversation with ipmitool: what to ask next, and what the answer means.
#[derive(Default)]
pub struct Bmc {
    pub list: Option<SensorList>,
    /// The user asked to try again, so a list that failed is fetched at once.
    pub is_retrying: bool,
    step: Step,
}

impl Bmc {
    pub fn request(&self, may_sudo: bool) -> Vec<Source> {
        let plain = |words: &str| Source::as_root(words.split(' ').map(Text::from), may_sudo);
        let scripted = |job: &str, records: String| {
            let words = ["sh", "-c", SCRIPT, "sh", job, &records].map(Text::from);
            Source::Command([words.to_vec(), as_root([PROGRAM.into()], may_sudo)].concat())
        };
        match self.step {
            Step::Identify => vec![plain("ipmitool mc info"), plain("ipmitool sdr info")],
            Step::Fetch { .. } => vec![scripted("list", String::new())],
            Step::Read { dcmi, .. } => {
                let mut octal = String::new();
                self.records().iter().flatten().for_each(|it| _ = write!(octal, "\\{it:o}"));
                // Given an empty list, ipmitool would fetch the whole one.
                let sensors = (!octal.is_empty()).then(|| scripted("read", octal));
                let power = dcmi.then(|| plain("ipmitool dcmi power reading"));
                sensors.into_iter().chain(power).collect()
            }
        }
    }

    pub fn is_fetching(&self) -> bool {
        matches!(self.step, Step::Fetch { .. })
    }

    fn records(&self) -> &[Vec<u8>] {
        self.list.as_ref().map_or(&[], |list| &list.records)
    }

    /// The BMC may have been flashed or replaced meanwhile.
    pub fn doubt(&mut self) {
        self.step = Step::Identify;
    }

    /// Takes the answers to `request`. `None` means ask again: a step on the way is done.
    pub fn read(
        &mut self,
        answers: &[Answer],
        now: Timestamp,
    ) -> Result<Option<BmcReadings>, BmcFailure> {
        match std::mem::take(&mut self.step) {
            Step::Identify => {
                let about = printed(answers.first())?.to_owned();
                let identity = about + printed(answers.get(1)).unwrap_or_default();
                let identity = sha256(identity.as_bytes());
                let is_retrying = std::mem::take(&mut self.is_retrying);
                let holds = |list: &&SensorList| {
                    let lasts = if list.failure.is_some() { CHECK_EVERY } else { LIST_LASTS };
                    list.identity == identity && now.duration_since(list.fetched).abs() < lasts
                };
                self.step = match self.list.as_ref().filter(holds).map(|list| &list.failure) {
                    Some(None) => Step::Read { checked: now, dcmi: true },
                    Some(Some(why)) if !is_retrying => return Err(BmcFailure::Other(why.clone())),
                    _ => Step::Fetch { identity },
                };
                Ok(None)
            }
            Step::Fetch { identity } => {
                let cut = || BmcFailure::Other("its sensor list is cut short".to_owned());
                let fetched =
                    printed(answers.first()).and_then(|it| wanted_records(it).ok_or_else(cut));
                let (records, failure) = match fetched {
                    Ok(records) => (records, None),
                    Err(BmcFailure::Other(why)) => (Vec::new(), Some(why)),
                    Err(refusal) => return Err(refusal),
                };
                self.list =
                    Some(SensorList { identity, fetched: now, records, failure: failure.clone() });
                failure.map_or(Ok(()), |why| Err(BmcFailure::Other(why)))?;
                self.step = Step::Read { checked: now, dcmi: true };
                Ok(None)
            }
            Step::Read { checked, dcmi } => {
                let table = if self.records().is_empty() { "" } else { printed(answers.first())? };
                let mut readings = parse(table);
                let by_dcmi = (dcmi && readings.watts.is_none())
                    .then(|| dcmi_watts(printed(answers.last()).ok()?))
                    .flatten();
                readings.watts = readings.watts.or(by_dcmi);
                if now.duration_since(checked).abs() < CHECK_EVERY {
                    self.step = Step::Read { checked, dcmi: by_dcmi.is_some() };
                }
                Ok(Some(readings))
            }
        }
    }
}

/// The script has no status of its own, so printing nothing is failure too.
fn printed(answer: Option<&Answer>) -> Result<&str, BmcFailure> {
    let Output { status, stdout, stderr } = match answer {
        Some(Answer::Output(output)) => output,
        Some(Answer::Unread(why)) => return Err(BmcFailure::Other(why.to_string())),
        _ => return Err(BmcFailure::Other("no answer".to_owned())),
    };
    let said = clipped(stderr.lines().next_back().unwrap_or("it printed nothing").trim(), 120);
    match status {
        0 if !stdout.trim().is_empty() => Ok(stdout),
        _ if said.contains("ipmitool") && said.contains("not found") => Err(BmcFailure::NoProgram),
        _ if said.contains("sudo") || said.starts_with("Sorry") => Err(BmcFailure::Sudo(said)),
        127 => Err(BmcFailure::NoProgram),
        // It says that there is no such file, whatever kept it from opening one.
        _ if said.starts_with("Could not open device") => Err(BmcFailure::NeedsRoot),
        _ => Err(BmcFailure::Other(said)),
    }
}

/// From the whole list in hex. `None` if that ends within a record.
fn wanted_records(hex: &str) -> Option<Vec<Vec<u8>>> {
    let bytes = hex.split_ascii_whitespace().map(|byte| u8::from_str_radix(byte, 16).ok());
    let bytes: Vec<u8> = bytes.collect::<Option<_>>()?;
    let (mut rest, mut wanted) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        let length = record::HEADER + usize::from(*rest.get(record::HEADER - 1)?);
        let (one, others) = rest.split_at_checked(length)?;
        wanted.extend(is_wanted(one).then(|| one.to_vec()));
        rest = others;
    }
    wanted.sort_by_key(|one| one[record::UNIT] == record::RPM);
    wanted.truncate(MOST_SENSORS);
    Some(wanted)
}

fn is_wanted(one: &[u8]) -> bool {
    let Some([length, name @ ..]) = one.get(record::NAME_LENGTH..) else { return false };
    let name = String::from_utf8_lossy(&name[..name.len().min(usize::from(length & 0x1f))]);
    one[record::KIND] == record::FULL
        && match one[record::UNIT] {
            record::CELSIUS => names::inlet_rank(&name).is_some(),
            record::WATTS => names::is_node_power(&name) || names::is_supply_input(&name),
            unit => unit == record::RPM,
        }
}

/// Rows such as `Inlet Temp | 23 degrees C | ok`. One without a reading has words for a value.
pub(super) fn parse(table: &str) -> BmcReadings {
    let (mut readings, mut inlets, mut supplies) = (BmcReadings::default(), Vec::new(), Vec::new());
    for row in table.lines() {
        let [name, value, _] = *row.split('|').map(str::trim).collect::<Vec<_>>() else { continue };
        let (number, unit) = value.split_once(' ').unwrap_or_default();
        match (number.parse::<f64>().ok(), unit) {
            (Some(degrees), "degrees C") => {
                inlets.extend(names::inlet_rank(name).zip(plausible_inlet(degrees)));
            }
            (Some(watts), "Watts") if names::is_node_power(name) => {
                readings.watts = readings.watts.or(Watts::plausible(watts));
            }
            (Some(watts), "Watts") if names::is_supply_input(name) => supplies.push(watts),
            (Some(rpm @ 0.0..1e6), "RPM") => {
                let is_taken = readings.fans.iter().any(|fan| *fan.name == *name);
                let nth = if is_taken { format!(" ({})", readings.fans.len()) } else { "".into() };
                readings.fans.push(Fan { name: format!("{name}{nth}").into(), rpm: rpm as u32 });
            }
            _ => {}
        }
    }
    readings.inlet = inlets.iter().min_by_key(|(rank, _)| rank).map(|(_, celsius)| *celsius);
    readings.watts = readings.watts.or(Watts::plausible(supplies.iter().sum()));
    readings
}

fn dcmi_watts(printed: &str) -> Option<Watts> {
    let field = |name| printed.lines().find_map(|it| Some(it.trim().strip_prefix(name)?.trim()));
    let watts = field("Instantaneous power reading:")?.strip_suffix(" Watts")?.parse().ok()?;
    Watts::plausible(watts).filter(|_| field("Power reading state is:") != Some("deactivated"))
}
