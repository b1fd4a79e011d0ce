//! What is planned unasked: only what is plainly a fault, and never a whole file.

use super::cases::twin;
use super::fix::Allowlist;
use crate::model::finding::{DeviceState, Finding};

/// Why a finding is not fixed as it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Kilter could bring the nodes to either side, and the admin must say which.
    Side,
    /// The node's own file may be meant to differ.
    WholeFile,
    ByHand,
}

impl Hold {
    /// With what to tell the admin. Asks no node.
    pub fn of(finding: &Finding, allowlist: &Allowlist) -> Option<(Self, String)> {
        let key = &finding.key;
        match finding.device.as_ref().map(|device| (&device.kind, &device.state)) {
            Some((_, DeviceState::Missing { advice })) => {
                return Some((Self::ByHand, advice.clone()));
            }
            Some((kind, DeviceState::Extra)) => {
                let advice = format!(
                    "The peers have no such {kind}. If it was added or renamed on purpose, accept it."
                );
                return Some((Self::ByHand, advice));
            }
            _ => {}
        }
        let matter = match &finding.under_way {
            Some(under_way) => format!("A change is under way: {}.", under_way.text()),
            None if finding.is_split() => "Peers are split, and no side is the norm.".to_owned(),
            None => {
                return match allowlist.fix(finding) {
                    Err(advice) => Some((Self::ByHand, advice)),
                    Ok(fix) if fix.watched().is_none() || finding.asked => None,
                    Ok(_) => Some((
                        Self::WholeFile,
                        format!(
                            "The file may differ on purpose. To replace it with a peer's, plan this \
                             finding alone: `kilter fix --key {}`.",
                            quoted(key)
                        ),
                    )),
                };
            }
        };
        let ways = finding.choices().take(2).filter_map(|side| finding.toward(side).next());
        let verdicts: Vec<_> = ways.map(|way| allowlist.verdict(&way)).collect();
        Some(match &verdicts[..] {
            [Err(advice), rest @ ..] if rest.iter().all(Result::is_err) => {
                let whom =
                    if finding.under_way.is_some() { " Change one side by hand:" } else { "" };
                (Self::ByHand, format!("{matter}{whom} {advice}"))
            }
            _ => {
                let both = twin(key).and(key.split_once('/')).map(|it| format!("sysctl*/{}", it.1));
                let key = quoted(both.as_deref().unwrap_or(key));
                (
                    Self::Side,
                    format!("{matter} Choose a side: `kilter fix --key {key} --to VALUE`."),
                )
            }
        })
    }
}

/// A key comes from a node, and the advice may be pasted into a shell.
fn quoted(key: &str) -> String {
    shlex::try_quote(key).map_or_else(|_| "KEY".to_owned(), String::from)
}
