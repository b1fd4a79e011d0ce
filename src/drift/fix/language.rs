//! Reading fixes.toml. docs/rules.md describes the language.

use std::ops::Range;

use indexmap::IndexSet;
use serde::Deserialize;
use toml::Spanned;

use super::allowlist::{Addition, FixRule, FixRuling, FixTerms, Risk};
use crate::model::rules::Words;
use crate::model::{Diagnostic, TextFile};
use crate::probe::facts::{Pattern, Template, spelling};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    fix: Vec<Spanned<WrittenFix>>,
    #[serde(default)]
    advice: Vec<Spanned<WrittenAdvice>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenFix {
    keys: Option<Spanned<Words>>,
    sysctls: Option<Spanned<Words>>,
    risk: Risk,
    note: Option<String>,
    add: Option<WrittenAddition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenAddition {
    file: Spanned<String>,
    line: Spanned<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenAdvice {
    keys: Option<Spanned<Words>>,
    sysctls: Option<Spanned<Words>>,
    text: String,
}

/// A file's rules, weakest first: its advice, then its fixes.
pub fn read(file: &TextFile) -> Result<Vec<FixRule>, Diagnostic> {
    let written: Written = file.first_version()?;
    let mut rules = Vec::new();
    for advice in written.advice {
        let (span, advice) = (advice.span(), advice.into_inner());
        let keys = keys(file, span, advice.keys, advice.sysctls)?;
        rules.push(FixRule { keys, ruling: FixRuling::Advice(advice.text) });
    }
    for fix in written.fix {
        let (span, fix) = (fix.span(), fix.into_inner());
        let keys = keys(file, span, fix.keys, fix.sysctls)?;
        let add = fix.add.map(|add| addition(file, add, &keys)).transpose()?;
        rules.push(FixRule {
            keys,
            ruling: FixRuling::Fix(FixTerms { risk: fix.risk, note: fix.note, add }),
        });
    }
    Ok(rules)
}

fn keys(
    file: &TextFile,
    span: Range<usize>,
    keys: Option<Spanned<Words>>,
    sysctls: Option<Spanned<Words>>,
) -> Result<Vec<Spanned<Pattern>>, Diagnostic> {
    let mut patterns = Vec::new();
    for (words, families) in [(keys, &[""][..]), (sysctls, &["sysctl/", "sysctl-boot/"])] {
        let Some(words) = words else { continue };
        for word in &words.get_ref().0 {
            let list = words.span();
            let quoted = |quote| file.text[list.clone()].find(&format!("{quote}{word}{quote}"));
            let own = quoted('"').or_else(|| quoted('\''));
            let span =
                own.map_or(list.clone(), |at| list.start + at..list.start + at + word.len() + 2);
            let mut texts = IndexSet::new();
            for family in families {
                let typed = format!("{family}{word}");
                texts.extend(spelling::keys(&typed).into_iter().chain([typed]));
            }
            patterns.extend(texts.iter().map(|it| Spanned::new(span.clone(), Pattern::new(it))));
        }
    }
    if patterns.is_empty() {
        return Err(file.error(span, "this rule names no key", "give it `keys` or `sysctls`"));
    }
    Ok(patterns)
}

fn addition(
    file: &TextFile,
    written: WrittenAddition,
    keys: &[Spanned<Pattern>],
) -> Result<Addition, Diagnostic> {
    let WrittenAddition { file: path, line } = written;
    if !path.get_ref().starts_with('/') {
        return Err(file.error(path.span(), "this is not an absolute path", "begin with /"));
    }
    let template = Template::new(line.get_ref());
    let known = |name: &&str| {
        *name == "value" || keys.iter().all(|key| key.get_ref().names().any(|own| own == *name))
    };
    if let Some(name) = template.names().find(|name| !known(name)) {
        let hint = "a line may use {value}, and the {names} that each of `keys` has";
        return Err(file.error(line.span(), &format!("nothing here is named `{name}`"), hint));
    }
    Ok(Addition { file: path.into_inner(), line: template })
}
