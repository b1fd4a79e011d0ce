use super::*;
use crate::model::RuleFiles;

const WORDS: Vocabulary = Vocabulary {
    given: &[("Suspect", 1), ("Noisy", 1)],
    added: &[("Smoking", 1), ("Leaking", 1)],
    answer: "Broken(node)",
    also_asked: &[],
    manual: "docs/x.md",
};

fn read(text: &str) -> Result<Model, LogicError> {
    let mut rules = RuleFiles::built_in();
    rules.insert("x/x.mln", TextFile::new("x.mln", text));
    Model::read(&rules, "x", "x.mln", &WORDS)
}

/// The log-odds that a noisy, smoking node is broken.
fn odds(text: &str) -> f64 {
    let mut premises = Premises::default();
    ["Suspect", "Noisy", "Smoking"].iter().for_each(|it| premises.state(it, &["cn1"]));
    let ask = |beliefs: &Beliefs| beliefs.probability("Broken", &["cn1"]);
    let chance = read(text).unwrap().infer(&premises, 0, &Control::default(), ask).unwrap();
    ((chance / (1.0 - chance)).ln() * 1e6).round() / 1e6
}

fn refusal(text: &str) -> String {
    read(text).err().unwrap().to_string()
}

const OLD: &str = "Noisy(node)\nBroken(node)\n2 Noisy(n) ^ Broken(n)\n";

#[test]
fn a_model_may_do_without_evidence() {
    assert_eq!(odds(OLD), 2.0);
    assert_eq!(odds(&format!("{OLD}Smoking(node)\n3 Smoking(n) ^ Broken(n)")), 5.0);
}

#[test]
fn any_other_predicate_is_inferred() {
    let own = "Loud(node)\nLoud(n) <=> Noisy(n).\n-3 Loud(n) ^ Broken(n)";
    assert_eq!(odds(&format!("{OLD}{own}")), -1.0);
}

#[test]
fn a_stored_model_keeps_a_name_that_kilter_took_later() {
    assert_eq!(odds(&format!("{OLD}Smoking(node, node)\nLeaning(node)")), 2.0);
}

#[test]
fn slips_are_refused() {
    assert!(refusal(&OLD.replace("Noisy", "Nosiy")).contains("did you mean `Noisy`?"));
    assert!(refusal(&format!("{OLD}Smoking(node)\nLeaning(node)")).contains("`Leaking`"));
    assert!(refusal("Noisy(node, node)\nBroken(node)").contains("`Noisy` is given 1"));
    assert!(refusal("Noisy(node)").contains("declare `Broken(node)`; docs/x.md"));
}
