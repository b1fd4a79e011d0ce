//! Checking a whole rules folder, for `kilter rules check`.

use std::sync::Arc;

use super::Allowlist;
use crate::drift::check_domain;
use crate::health::{self, HealthRules};
use crate::model::RuleFiles;
use crate::model::diagnostic::did_you_mean;
use crate::model::rules::{DRIFT_FILES, Inquiry};
use crate::probe::facts::Probes;
use crate::resources::{Preferences, slow};

/// All that is wrong with a rules folder, so that one run shows every mistake.
#[derive(Debug, Default)]
pub struct Audit {
    pub domains: Vec<AuditedDomain>,
    /// These keep Kilter from running.
    pub errors: Vec<String>,
    /// These have no effect, which their writer can hardly have meant.
    pub warnings: Vec<String>,
}

/// What one folder of the rules was found to hold.
#[derive(Debug)]
pub struct AuditedDomain {
    pub name: String,
    pub probes: usize,
    pub files: Vec<String>,
}

pub fn audit(rules: &RuleFiles) -> Audit {
    let (mut audit, inquiry) = (Audit::default(), Arc::new(Inquiry::default()));
    let rules = &rules.clone().with_inquiry(inquiry.clone());
    let probes = Probes::load(rules).map_err(|error| audit.errors.push(error.to_string())).ok();
    let probes = probes.map(Arc::new);
    // Without the probes, the fixes' own mistakes still show, but not which are in vain.
    match Allowlist::over(probes.clone().unwrap_or_default(), rules) {
        Ok(list) if probes.is_some() => {
            audit.warnings.extend(list.warnings.iter().map(ToString::to_string))
        }
        Ok(_) => {}
        Err(error) => audit.errors.push(error.to_string()),
    }
    let (built_in, series) = (
        RuleFiles::built_in(),
        ["probes", "fixes", "preferences", "signs"].map(|kind| rules.all_of(kind)).concat(),
    );
    audit.errors.extend(Preferences::read(rules).err().map(|error| error.to_string()));
    audit.errors.extend(slow::SlowJudge::read(rules).err().map(|error| error.to_string()));
    match HealthRules::read(rules) {
        Ok(checks) => audit.warnings.extend(probes.iter().flat_map(|it| checks.in_vain(it))),
        Err(error) => audit.errors.push(error.to_string()),
    }
    let all_probes =
        || probes.iter().flat_map(|all| all.iter().chain(all.measuring().map(|(probe, _)| probe)));
    let known_files = || DRIFT_FILES.into_iter().chain(["signs.toml", health::MODEL]);
    let unread = |path| format!("Kilter does not read {path}; take .txt off its name");
    audit.warnings.extend(rules.saved_as_text.iter().map(unread));
    audit.warnings.extend(
        all_probes().filter_map(|probe| {
            Some(format!("a probe of {} {}", probe.domain, probe.input.slip()?))
        }),
    );
    for name in rules.domains() {
        audit.errors.extend(check_domain(rules, name).err().map(|error| error.to_string()));
        for (file_name, file) in rules.files(name) {
            let is_read = known_files().any(|known| known == file_name)
                || file_name.ends_with(".rhai")
                || built_in.get(name, file_name).is_some()
                || series.iter().any(|(_, own)| own.path == file.path);
            if !is_read {
                let hint = did_you_mean(file_name, known_files());
                let hint = hint.unwrap_or_else(|| {
                    format!("a domain has {}", Vec::from_iter(known_files()).join(", "))
                });
                audit.warnings.push(format!("Kilter does not read {}; {hint}", file.path));
            }
        }
        let own = all_probes().filter(|probe| probe.domain == name);
        let files = rules.files(name).map(|(_, file)| file.path.clone()).collect();
        let domain = AuditedDomain { name: name.to_owned(), probes: own.count(), files };
        let judges = ["model.mln", "keys.toml"].iter().any(|file| rules.get(name, file).is_some());
        if probes.is_some() && judges && domain.probes == 0 && !built_in.domains().contains(name) {
            audit.warnings.push(format!("the domain {name} has no probes, so it judges no key"));
        }
        audit.domains.push(domain);
    }
    audit.warnings.extend(inquiry.take_transcript().warnings);
    audit
}
