//! Learns what is usual for each group of like nodes, and holds every node against it.

use rayon::prelude::*;

use super::fit::{Fit, FitRecord, Line, Prior, Sums, USUAL_LAG};
use super::peers::{self, FEWEST_PEERS, Group, Offset, Yardstick};
use super::profile::{Curve, Past, Profile, SocketCurve};
use super::series::{Basis, Meter, SeriesRow, record};
use super::standing::{PartJudge, PastPart, Standing, Usual, UsualPart, excuse, lead, scale};
use super::{USUAL_LIMIT, median, quantile, signs};
use crate::model::{Cancelled, Control, Fleet};

/// The weight of a node's present beside its past, so that a load that is new to all has a curve.
const PRESENT_WEIGHT: f64 = 0.3;
/// Enough of a rack to tell whether it was warm at some time.
const WITNESSES: usize = 12;

/// A node's processors, or its GPUs.
#[derive(Clone, Debug)]
pub(super) struct Comparison {
    pub basis: Basis,
    pub now: Standing,
    /// Worse than now, at a load that it has not had since.
    pub earlier: Option<Standing>,
    /// It is with most like nodes, but they are warm, and a few are far cooler at the same load.
    pub has_far_cooler_peers: bool,
    pub inlet_above_peers: Option<f64>,
    /// What a usual job's watts would make of each socket.
    curves: Vec<SocketCurve>,
    /// Seconds, and the degrees by which the whole node was then above its past.
    rises: Vec<(i64, f32)>,
}

impl Comparison {
    /// What it is judged by.
    pub fn worst(&self) -> &Standing {
        self.earlier.as_ref().unwrap_or(&self.now)
    }

    fn rise_at(&self, second: i64) -> Option<f64> {
        let after = self.rises.partition_point(|it| it.0 < second);
        let around = self.rises[after.saturating_sub(1)..].iter().take(2);
        Some(around.min_by_key(|it| (it.0 - second).abs())?.1.into())
    }
}

/// Each has an entry for each node.
pub(super) struct Comparisons {
    pub cpus: Vec<Option<Comparison>>,
    pub gpus: Vec<Option<Comparison>>,
}

/// What a group needs to know of one member's rows.
struct Member<'a> {
    at: usize,
    meter: Meter<'a>,
    records: Vec<FitRecord>,
    present: SeriesRow,
    least_drive: f64,
    drive_by_load: Line,
}

impl<'a> Member<'a> {
    fn of(at: usize, meter: Meter<'a>, full: f64) -> Option<Self> {
        let mut rows = meter.rows(full);
        let records = (0..meter.parts()).map(|part| record(&rows, part)).collect();
        let (mut least_drive, mut drive_by_load) = (1.0f64, Line::default());
        for row in &rows {
            let drive = row.mean(|it| it.felt[0]);
            least_drive = least_drive.min(drive);
            row.load.into_iter().for_each(|load| drive_by_load.add(load, drive));
        }
        Some(Self { at, meter, records, present: rows.pop()?, least_drive, drive_by_load })
    }

    fn vote(&self, part: usize) -> Option<Sums> {
        let (past, cell) = (self.records.get(part)?.vote(), self.present.cells[part]);
        let mut present = Sums::default();
        present.add(cell.felt, cell.celsius?);
        Some(past.plus(&present, PRESENT_WEIGHT * past.count()))
    }
}

/// One group on one basis.
struct Panel<'a> {
    fleet: &'a Fleet,
    members: Vec<Member<'a>>,
    usual: Usual,
    /// The drives of a node at rest and under a usual full job, where loads have varied.
    drives: Option<[f64; 2]>,
}

impl<'a> Panel<'a> {
    fn of(fleet: &'a Fleet, basis: Basis, meters: &[(usize, Meter<'a>)]) -> Option<Self> {
        let peaks: Vec<_> = meters.par_iter().filter_map(|it| it.1.peak()).collect();
        // One meter that once read far too much must not set the scale.
        let full = if basis == Basis::Load { 1.0 } else { quantile(peaks, 0.9)? };
        let members: Vec<_> =
            meters.par_iter().filter_map(|&(at, meter)| Member::of(at, meter, full)).collect();
        let parts = (0..members.iter().map(|it| it.records.len()).max()?).map(|part| {
            let votes: Vec<_> = members.iter().filter_map(|it| it.vote(part)).collect();
            UsualPart { fit: Fit::of_group(&votes, &basis.prior()), level: None, lead: None }
        });
        let resting = match basis {
            Basis::Load => 0.0,
            _ => quantile(members.iter().map(|it| it.least_drive), 0.02)?,
        };
        let inlet = median(members.iter().filter_map(|it| it.present.inlet));
        let mut usual = Usual { parts: parts.collect(), full, resting, inlet };
        let offsets: Vec<_> = members.iter().map(|it| usual.offsets(&it.present)).collect();
        for (part, usual) in usual.parts.iter_mut().enumerate() {
            let (mut levels, mut leads) = (Vec::new(), Vec::new());
            for (Member { at, present, .. }, offsets) in members.iter().zip(&offsets) {
                let Some(degrees) = offsets.get(part).copied().flatten() else { continue };
                let margin = signs::margin(&fleet.nodes[*at]).filter(|_| basis != Basis::GpuWatts);
                let (scale, margin) =
                    (scale(present.cells[part].most[0]), margin.unwrap_or(USUAL_LIMIT));
                levels.push(Offset { degrees: degrees - excuse(present, inlet), scale, margin });
                let lead = lead(offsets, part).filter(|_| Usual::is_divided(basis, present));
                leads.extend(lead.map(|degrees| Offset { degrees, scale, margin: USUAL_LIMIT }));
            }
            (usual.level, usual.lead) = (Yardstick::of(levels), Yardstick::of(leads));
        }
        let mut line = Line::default();
        members.iter().for_each(|it| line.join(&it.drive_by_load));
        let drives = line.terms(0.0).filter(|_| line.variance() >= 0.01);
        let drives =
            drives.map(|[idle, rise]| [idle, idle + rise].map(|it| it.max(resting).min(1.0)));
        Some(Self { fleet, members, usual, drives })
    }

    /// One part's own prior: it is much like the same part of its peers.
    fn prior(&self, basis: Basis, part: usize) -> Prior {
        let terms = self.usual.parts[part].fit.terms;
        let loose = if self.members.len() < FEWEST_PEERS { 2.5 } else { 1.0 };
        let spread = [4.0, 1.0 + 0.2 * terms[1].abs(), basis.prior().spread[2] / 3.0];
        Prior { terms, spread: spread.map(|it| it * loose) }
    }

    fn compare(&self, member: &Member) -> Option<Comparison> {
        let (Member { at, meter, records, present, .. }, usual) = (member, &self.usual);
        let (rows, basis) = (meter.rows(usual.full), meter.basis);
        let older = &rows[..rows.len().div_ceil(2)];
        let past = records.iter().enumerate().map(|(part, record)| {
            record.has_past().then(|| PastPart {
                fit: record.fit(&record.older, &self.prior(basis, part)),
                noise: record.older.noise().sqrt(),
                drives: [f64::min, f64::max].map(|pick| {
                    older.iter().map(|row| row.cells[part].felt[0]).reduce(pick).unwrap_or(0.0)
                }),
            })
        });
        let past: Vec<_> = past.collect();
        let past_inlet = median(older.iter().filter_map(|row| row.inlet));
        let mut judge =
            PartJudge { meter, usual, past: &past, past_inlet, past_leads: Default::default() };
        judge.past_leads = judge.leads_in(older);
        let now = judge.now(&rows, signs::is_strained(&self.fleet.nodes[*at]))?;
        let is_doubted = |(offset, part): (Option<f64>, &UsualPart)| {
            let from = part.level.and_then(|it| it.doubted_from);
            from.zip(offset).is_some_and(|(from, it)| it - excuse(present, usual.inlet) >= from)
        };
        // A row every two minutes is enough to say when its rack was warm.
        let mut sampled = i64::MIN;
        let rises = rows
            .iter()
            .filter(|row| std::mem::replace(&mut sampled, row.second / 120) != row.second / 120);
        let rises = rises.filter_map(|row| Some((row.second, judge.whole_above_past(row)? as f32)));
        Some(Comparison {
            basis,
            earlier: judge.earlier(&rows, &now),
            has_far_cooler_peers: usual
                .offsets(present)
                .into_iter()
                .zip(&usual.parts)
                .any(is_doubted),
            inlet_above_peers: present.inlet.zip(usual.inlet).map(|(own, usual)| own - usual),
            curves: self.curves(member, &past, &now),
            rises: rises.collect(),
            now,
        })
    }

    /// A socket that has changed keeps the shape of its past, moved to where it is now.
    fn curves(
        &self,
        member: &Member,
        past: &[Option<PastPart>],
        now: &Standing,
    ) -> Vec<SocketCurve> {
        let Member { meter, records, present, .. } = member;
        let Some(drives) = self.drives.filter(|_| meter.basis != Basis::Load) else {
            return Vec::new();
        };
        let changes = [now.above_past, now.whole_above_past];
        let has_changed = changes.iter().flatten().any(|it| it.degrees > 0.0 && it.is_change());
        let curves = (0..).zip(records).zip(past).zip(&present.cells).filter_map(
            |(((socket, record), past), cell)| {
                let (fit, moved) = match past.filter(|_| has_changed) {
                    Some(past) => (past.fit, cell.celsius? - past.fit.at(cell.felt)),
                    None => {
                        let prior = self.prior(meter.basis, socket as usize);
                        (record.fit(&record.whole(), &prior), cell.celsius.map(|_| 0.0)?)
                    }
                };
                let [idle, full] = drives.map(|drive| fit.at(meter.inputs(drive)) + moved);
                let curve = Curve { idle, rise: (full - idle).max(1.0), below: 0.0 };
                Some(SocketCurve {
                    socket,
                    curve,
                    celsius_per_watt: Some(fit.terms[1] / self.usual.full),
                })
            },
        );
        curves.collect()
    }
}

/// Also puts the profiles of nodes that have watts on that basis.
pub(super) fn all(
    fleet: &Fleet,
    past: &Past,
    profiles: &mut [Option<Profile>],
    control: &Control,
) -> Result<Comparisons, Cancelled> {
    let mut found =
        Comparisons { cpus: vec![None; profiles.len()], gpus: vec![None; profiles.len()] };
    for Group { members, threads_per_core, .. } in past.groups {
        let meters = |basis| {
            let meters = members.iter().filter(|&&at| past.is_present[at]).map(|&at| {
                let lag = profiles[at].as_ref().map_or(USUAL_LAG, |it| it.lag);
                (at, Meter::new(basis, &fleet.nodes[at], &past.traces[at], *threads_per_core, lag))
            });
            (basis, Vec::from_iter(meters.filter(|it| it.1.reads_now())))
        };
        // A basis that enough peers share is worth more than a better one that they lack.
        let mut bases = Basis::OF_CPUS.map(meters);
        bases.sort_by_key(|(_, meters)| meters.len() < FEWEST_PEERS);
        for (basis, meters) in bases.into_iter().chain([meters(Basis::GpuWatts)]) {
            control.check()?;
            let found = if basis == Basis::GpuWatts { &mut found.gpus } else { &mut found.cpus };
            let is_needed = meters.iter().any(|it| found[it.0].is_none());
            let Some(panel) = is_needed.then(|| Panel::of(fleet, basis, &meters)).flatten() else {
                continue;
            };
            let wanting = panel.members.par_iter().filter(|it| found[it.at].is_none());
            let compared: Vec<_> = wanting.map(|it| (it.at, panel.compare(it))).collect();
            compared.into_iter().for_each(|(at, comparison)| found[at] = comparison);
        }
    }
    for (profile, comparison) in profiles.iter_mut().zip(&mut found.cpus) {
        if let Some((profile, comparison)) = profile.as_mut().zip(comparison.as_mut()) {
            profile.go_by(comparison.basis, std::mem::take(&mut comparison.curves));
        }
    }
    for rack in peers::racks(fleet).values() {
        forget_shared_heat(rack, &mut found);
    }
    Ok(found)
}

/// A rack that was warm and is so no longer leaves no fault on its nodes: that shows at any load.
fn forget_shared_heat(rack: &[usize], found: &mut Comparisons) {
    let was_warm = |at: usize, then: Option<Standing>, cpus: &[Option<Comparison>]| {
        let others = rack.iter().step_by(rack.len().div_ceil(WITNESSES)).filter(|&&it| it != at);
        let rises = others.filter_map(|&it| cpus[it].as_ref()?.rise_at(then?.second));
        let rises: Vec<_> = rises.collect();
        rises.len() >= 2 && median(rises) >= Some(5.0)
    };
    for &at in rack {
        let earlier = |of: &[Option<Comparison>]| of[at].as_ref()?.earlier;
        let shared = [&found.cpus, &found.gpus].map(|of| was_warm(at, earlier(of), &found.cpus));
        for (of, _) in [&mut found.cpus, &mut found.gpus].into_iter().zip(shared).filter(|it| it.1)
        {
            of[at].iter_mut().for_each(|it| it.earlier = None);
        }
    }
}
