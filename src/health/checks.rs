//! Reading signs.toml and readings.mln. docs/rules.md describes them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use toml::Spanned;

use super::signs::Condition;
use super::{DOMAIN, MODEL};
use crate::model::diagnostic::did_you_mean;
use crate::model::rules::Words;
use crate::model::{Diagnostic, RuleFiles, Text, TextFile};
use crate::probe::facts::{Pattern, Probes, Template};
use crate::probe::logic::{LogicError, Model, Vocabulary};

/// What Kilter states of a reading, beside `Check` and the signs that the rules name.
const STATED: [&str; 7] =
    ["Suspect", "Common", "Lasted", "Steady", "Saturated", "Rebooted", "Outside"];
const ASKED: [(&str, usize); 3] = [("Critical", 2), ("Drain", 2), ("Ignored", 2)];
/// What every template may use, beside the names in its keys.
const FIELDS: [&str; 3] = ["key", "value", "detail"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    check: Vec<WrittenCheck>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenCheck {
    name: Spanned<String>,
    keys: Spanned<Words>,
    summary: Option<Spanned<String>>,
    next: Option<Spanned<String>>,
    stops_at: Option<f64>,
    #[serde(default)]
    signs: BTreeMap<Spanned<String>, Spanned<Condition>>,
}

/// The signs that some readings can show, and the words for them.
pub(super) struct Check {
    pub domain: Text,
    pub name: Text,
    /// Of a node's readings that are equally sick, one that an earlier pattern names is shown.
    pub keys: Vec<Pattern>,
    pub summary: Template,
    pub next: Template,
    /// The counter's ceiling.
    pub stops_at: Option<f64>,
    pub signs: Vec<(String, Condition)>,
    /// `file:line`.
    pub place: String,
}

/// Every domain's checks, and the models that weigh their signs.
pub struct HealthRules {
    pub(super) checks: Vec<Check>,
    /// For numbers that are outside an intended range.
    pub(super) range: Check,
    models: BTreeMap<String, Model>,
}

impl WrittenCheck {
    fn check(self, domain: &str, file: &TextFile) -> Result<Check, Diagnostic> {
        let name = self.name.get_ref();
        if name.is_empty() || name.contains(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)) {
            return Err(file.error(
                self.name.span(),
                "a check's name is one word",
                "as in disk-full",
            ));
        }
        let keys: Vec<_> = self.keys.get_ref().0.iter().map(|it| Pattern::new(it.trim())).collect();
        if keys.is_empty() {
            return Err(file.error(self.keys.span(), "this list names no key", "add one"));
        }
        let everywhere = |name: &&str| keys.iter().all(|key| key.names().any(|it| it == *name));
        let fields: Vec<_> = keys[0].names().filter(everywhere).chain(FIELDS).collect();
        let template = |text: &Option<Spanned<String>>, otherwise| {
            let Some(text) = text else { return Ok(Template::new(otherwise)) };
            let template = Template::new(text.get_ref());
            if let Some(name) = template.names().find(|name| !fields.contains(name)) {
                let hint = did_you_mean(name, fields.iter().copied());
                let hint = hint.unwrap_or_else(|| format!("it has {}", fields.join(", ")));
                return Err(file.error(text.span(), &format!("this check has no `{name}`"), &hint));
            }
            Ok(template)
        };
        let summary = template(&self.summary, "{key} is {value}")?;
        let next = template(&self.next, "See how it got there on the node's screen.")?;
        let mut signs = Vec::new();
        for (sign, condition) in self.signs {
            let name = sign.get_ref().as_str();
            let asked = ASKED.iter().map(|it| it.0).chain(["Check", "Sick"]);
            if asked.chain(STATED).any(|it| it == name) {
                let message = format!("`{name}` has a meaning of its own, and cannot name a sign");
                return Err(file.error(sign.span(), &message, "name it as in PastBound or Far"));
            }
            if let Some((message, hint)) = condition.get_ref().mistake() {
                return Err(file.error(sign.span(), message, hint));
            }
            signs.push((sign.into_inner(), condition.into_inner()));
        }
        let (domain, place) = (domain.into(), file.place(self.name.span().start));
        Ok(Check {
            domain,
            name: name.as_str().into(),
            keys,
            summary,
            next,
            stops_at: self.stops_at,
            signs,
            place,
        })
    }
}

fn sign_names(file: &TextFile) -> Result<Vec<Spanned<String>>, Diagnostic> {
    let written: Written = file.first_version()?;
    Ok(written.check.into_iter().flat_map(|check| check.signs.into_keys()).collect())
}

impl HealthRules {
    /// Also finds whatever is wrong with the files.
    pub fn read(rules: &RuleFiles) -> Result<Self, LogicError> {
        let (files, mut checks) = (rules.all_of("signs"), Vec::new());
        for &(domain, file) in &files {
            for written in file.first_version::<Written>()?.check {
                checks.push(written.check(domain, file)?);
            }
        }
        // A sign that a model declares is evidence even where no check names it any longer.
        let usual = RuleFiles::built_in().get(DOMAIN, "signs.toml").map(sign_names).transpose()?;
        let usual: BTreeSet<_> = usual.iter().flatten().map(|it| it.get_ref().as_str()).collect();
        let mut models = BTreeMap::new();
        let judge_of = |domain| if rules.get(domain, MODEL).is_some() { domain } else { DOMAIN };
        for domain in rules.domains().into_iter().filter(|it| judge_of(it) == *it) {
            let mut named = Vec::new();
            for (_, file) in files.iter().filter(|(its, _)| judge_of(its) == domain) {
                named.extend(sign_names(file)?.into_iter().map(|name| (name, *file)));
            }
            let signs = named.iter().map(|it| it.0.get_ref().as_str()).chain(usual.iter().copied());
            let given =
                BTreeSet::from_iter(signs.chain(STATED).map(|it| (it, 2)).chain([("Check", 3)]));
            let vocabulary = Vocabulary {
                given: &Vec::from_iter(given),
                answer: "Sick(node, key)",
                also_asked: &ASKED,
                manual: "docs/rules.md",
                ..Vocabulary::default()
            };
            let model = Model::read(rules, domain, MODEL, &vocabulary)?;
            if let Some((name, file)) = named.iter().find(|it| !model.declares(it.0.get_ref())) {
                let known = || usual.iter().copied().filter(|it| model.declares(it));
                let hint = did_you_mean(name.get_ref(), known()).unwrap_or_else(|| {
                    format!(
                        "declare it in a {MODEL} of your own, or use {}",
                        Vec::from_iter(known()).join(", ")
                    )
                });
                let message = format!("{} weighs no sign `{}`", model.path(), name.get_ref());
                return Err(file.error(name.span(), &message, &hint).into());
            }
            models.insert(domain.to_owned(), model);
        }
        let range = Check {
            domain: DOMAIN.into(),
            name: "intended-range".into(),
            keys: Vec::new(),
            summary: Template::new("{key} is {value}, outside its intended range"),
            next: Template::new("Bring it back, or widen the range with `kilter intend`."),
            stops_at: None,
            signs: Vec::new(),
            place: String::new(),
        };
        Ok(Self { checks, range, models })
    }

    pub(super) fn models(&self) -> impl Iterator<Item = (&str, &Model)> {
        self.models.iter().map(|(domain, model)| (&**domain, model))
    }

    /// The domain whose model weighs a check's signs.
    pub(super) fn judge_of<'a>(&self, check: &'a Check) -> &'a str {
        if self.models.contains_key(&*check.domain) { &check.domain } else { DOMAIN }
    }

    /// The last check that names a key, and the place of the pattern that does.
    pub(super) fn check_of(&self, key: &str) -> Option<(&Check, usize)> {
        let mut checks = self.checks.iter().rev();
        checks.find_map(|check| Some((check, check.keys.iter().position(|it| it.matches(key))?)))
    }

    /// Checks of keys that no gauge or counter can yield, which their writer can hardly have meant.
    pub fn in_vain(&self, probes: &Probes) -> Vec<String> {
        let yielded: Vec<_> = probes.measuring().flat_map(|(probe, _)| &probe.keys).collect();
        let meets = |wanted: &Pattern| {
            let overlaps = |it: &&Pattern| match (it.stem(), wanted.stem()) {
                (key, _) if key == it.as_str() => wanted.matches(key),
                (_, key) if key == wanted.as_str() => it.matches(key),
                (a, b) => a.starts_with(b) || b.starts_with(a),
            };
            yielded.iter().any(overlaps)
        };
        let all =
            self.checks.iter().flat_map(|check| check.keys.iter().map(move |keys| (check, keys)));
        let warning = |(check, keys): (&Check, &Pattern)| {
            format!("{}: no probe with `gauge` or `counter` yields {}", check.place, keys.as_str())
        };
        all.filter(|(_, keys)| !meets(keys)).map(warning).collect()
    }
}
