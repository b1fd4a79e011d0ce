use std::sync::Arc;

use super::*;
use crate::mln::{Query, Weight};
use crate::model::RuleFiles;
use crate::model::rules::{Inquiry, Supposition};

const WORDS: Vocabulary = Vocabulary {
    given: &[("Suspect", 1), ("Noisy", 1)],
    added: &[("Smoking", 1), ("Leaking", 1)],
    answer: "Broken(node)",
    also_asked: &[],
    manual: "docs/x.md",
};

fn read(text: &str) -> Result<Model, LogicError> {
    read_under(text, RuleFiles::built_in())
}

fn read_under(text: &str, mut rules: RuleFiles) -> Result<Model, LogicError> {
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
fn a_predicate_that_nothing_defines_is_warned_of() {
    let model = "Hot(node)\nFit(node)\nOnFire(node)\n-6 OnFire(n) ^ Fit(n)\n";
    let warnings = |text: &str| {
        let mut rules = RuleFiles::built_in();
        rules.insert("heat/fitness.mln", TextFile::new("fitness.mln", text));
        crate::drift::fix::audit::audit(&rules).warnings
    };
    let said = warnings(model);
    assert!(
        said.len() == 1 && said[0].starts_with("fitness.mln:4:") && said[0].contains("`OnFire`"),
        "{said:?}"
    );
    assert!(warnings(&format!("{model}OnFire(n) <=> Hot(n).")).is_empty());
}

#[test]
fn slips_are_refused() {
    assert!(refusal(&OLD.replace("Noisy", "Nosiy")).contains("did you mean `Noisy`?"));
    assert!(refusal(&format!("{OLD}Smoking(node)\nLeaning(node)")).contains("`Leaking`"));
    assert!(refusal("Noisy(node, node)\nBroken(node)").contains("`Noisy` is given 1"));
    assert!(refusal("Noisy(node)").contains("declare `Broken(node)`; docs/x.md"));
}

fn premises(atoms: &[(&str, &str)]) -> Premises {
    let mut premises = Premises::default();
    atoms.iter().for_each(|(predicate, node)| premises.state(predicate, &[node]));
    premises
}

#[test]
fn a_supposition_bears_only_on_the_cases_that_it_is_about() {
    let suppose = |node, holds| Supposition {
        model: "x/x.mln".to_owned(),
        claim: GroundAtom::new("Noisy", [node]),
        holds,
    };
    let inquiry = Arc::new(Inquiry::supposing(vec![suppose("cn1", false), suppose("cn9", true)]));
    let model = read_under(OLD, RuleFiles::built_in().with_inquiry(inquiry.clone())).unwrap();
    let chances = ["cn1", "cn2"].map(|node| {
        let ask = |beliefs: &Beliefs| beliefs.probability("Broken", &[node]);
        model.infer(&premises(&[("Noisy", node)]), 0, &Control::default(), ask).unwrap()
    });
    assert!(chances[0] == 0.5 && chances[1] > 0.88, "{chances:?}");
    assert_eq!(Vec::from_iter(inquiry.take_transcript().applied), [suppose("cn1", false)]);
}

#[test]
fn a_draft_changes_only_what_it_is_told_to() {
    let text = "P(t)\r\nQ(t)\r\n// Why\r\n1e0 P(x) ^\r\n  Q(x) // and more\r\nP(x) => Q(x).\r\n-2!P(x) v *Q(x)";
    let mut draft = ModelDraft::read(&TextFile::new("m.mln", text)).unwrap();
    assert_eq!((draft.rules.len(), &*draft.file().text), (3, text));
    draft.rules[0].is_on = false;
    (draft.rules[1].weight, draft.rules[2].weight) = (Weight::Soft(0.25), Weight::Hard);
    let changed = draft.file();
    let rules = parse(&changed).unwrap().rules;
    let lines: Vec<_> = rules.iter().map(|rule| (rule.line, rule.weight)).collect();
    assert_eq!(lines, [(6, Weight::Soft(0.25)), (7, Weight::Hard), (7, Weight::Hard)]);

    let mut again = ModelDraft::read(&changed).unwrap();
    assert_eq!((again.rules[0].is_on, again.rules[0].meaning()), (false, "Why"));
    again.rules[0].is_on = true;
    assert!(again.file().text.starts_with(&text[..text.find("P(x) =>").unwrap()]));
}

#[test]
fn the_fit_is_the_most_probable_weight() {
    let lesson = Lesson {
        premises: premises(&[("Noisy", "cn1")]),
        claims: vec![GroundAtom::new("Broken", ["cn1"])],
    };
    let lessons = [false, false, false, true].map(|holds| (&lesson, holds));
    let free = [Freedom { rule: 0, spread: 2.0 }];
    let fitted = read(OLD).unwrap().refitted(&lessons, &free, &Control::default()).unwrap();
    // There the prior pulls up as hard as the lessons pull down.
    let weight = fitted.program().rules[0].weight.value();
    let slope = (weight - 2.0) / 4.0 + 4.0 / (1.0 + (-weight).exp()) - 1.0;
    assert!(slope.abs() < 1e-3, "{weight}");
}

#[test]
fn stored_premises_are_checked() {
    let stored = serde_json::to_string(&premises(&[("Noisy", "cn1")])).unwrap();
    let read: Premises = serde_json::from_str(&stored).unwrap();
    assert_eq!(Vec::from_iter(read.claims()), [GroundAtom::new("Noisy", ["cn1"])]);
    assert!(serde_json::from_str::<Premises>(&stored.replace("[0,1]", "[0,2]")).is_err());
}

proptest::proptest! {
    #![proptest_config(proptest::prelude::ProptestConfig {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    /// Cases share nodes and keys, and disagree on what holds of them.
    #[test]
    fn exported_cases_keep_their_answers(
        cases in proptest::collection::vec((0..3usize, proptest::collection::vec((0..4usize, 0..4u8), 1..4)), 1..6),
    ) {
        let text = "In(node, key)\nOdd(node)\nLoud(key)\nBad(node, key)\nWave(key)\n\
            -1 Bad(n, k)\n2 In(n, k) ^ Odd(n) ^ Bad(n, k)\n1.5 In(n, k) ^ Wave(k) ^ Bad(n, k)\n-3 Loud(k) ^ Wave(k)";
        let (file, inquiry) = (TextFile::new("x.mln", text), Arc::new(Inquiry::default()));
        let mut rules = RuleFiles::built_in().with_inquiry(inquiry.clone());
        rules.insert("x/x.mln", file.clone());
        let given = &[("In", 2), ("Odd", 1), ("Loud", 1)];
        let words = Vocabulary { given, answer: "Bad(node, key)", ..Vocabulary::default() };
        let model = Model::read(&rules, "x", "x.mln", &words).unwrap();
        for (key, nodes) in &cases {
            let (key, mut premises) = (["a/b", "say \"x\"\n", "C"][*key], Premises::default());
            let name = |node: usize| ["cn1", "gpu-2.x", "N3", "4"][node];
            for &(node, signs) in nodes {
                premises.state("In", &[name(node), key]);
                match signs {
                    0 => premises.state("Odd", &[name(node)]),
                    1 => premises.state("Loud", &[key]),
                    _ => {}
                }
            }
            let ask = |it: &Beliefs| nodes.iter().for_each(|node| _ = it.probability("Bad", &[name(node.0), key]));
            model.infer(&premises, 0, &Control::default(), ask).unwrap();
        }
        let transcript = inquiry.take_transcript();
        let exported = export(&file, &transcript.given["x/x.mln"], &Vec::from_iter(&transcript.inferences)).unwrap();

        let program = parse(&file).unwrap();
        let mut evidence = Evidence::new(&program);
        assert!(evidence.read(&exported.atoms).unwrap().is_empty());
        let predicates = ["Bad", "Wave"].map(|name| program.find(name).unwrap()).to_vec();
        let marginals = mln::marginals(&evidence, &Query { predicates, ..Query::default() }, &Control::default()).unwrap();
        assert_eq!(exported.answers.len(), transcript.inferences.iter().map(|it| it.answers.len()).sum::<usize>());
        for (atom, probability) in &exported.answers {
            let (predicate, arguments) = evidence.atom(atom).unwrap();
            let inferred = marginals.probability(predicate, &arguments);
            assert!((inferred - probability).abs() < 1e-9, "{atom}: {inferred}, not {probability}\n{}", exported.atoms);
        }
    }
}
