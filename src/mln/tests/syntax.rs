//! The languages as people write them, and as they get them wrong.

use proptest::prelude::*;

use super::*;

const DECLARED: &str = "node = {A, B}\nP(node)\nQ(node)\nR(node, value)\n";

fn rules(text: &str) -> Vec<Rule> {
    Program::parse("test.mln", &format!("{DECLARED}{text}")).unwrap().rules
}

#[test]
fn formulas_may_be_broken_at_any_operator() {
    for text in [
        "1.5 P(x) ^ Q(x) => P(y) v Q(y)",
        "1.5 P(x) ^\r\n  Q(x) =>\r\n  P(y) v\r\n  Q(y)\r\n",
        "15e-1 P(x)\n ^ Q(x) // why\n => /* and\nso */ P(y)\n v Q(y)",
        "+1.5\nFORALL x, y P(x) ^ \\\n Q(x) => P(y) v Q(y)",
    ] {
        let [rule] = &rules(text)[..] else { panic!("not one rule: {text}") };
        assert_eq!((rule.weight, &*rule.text), (Weight::Soft(1.5), "P(x) ^ Q(x) => P(y) v Q(y)"));
    }
}

#[test]
fn a_rule_keeps_its_line_and_the_comment_directly_above() {
    let rules =
        rules("// far\n\n// near\n// and next\n-1 P(x) // beside\nQ(x).\n  // indented\n  Q(x)");
    let seen: Vec<_> =
        rules.iter().map(|rule| (rule.line, rule.weight, rule.comment.as_deref())).collect();
    let wanted = [
        (9, Weight::Soft(-1.0), Some("near and next")),
        (10, Weight::Hard, None),
        (12, Weight::Missing, Some("indented")),
    ];
    assert_eq!(seen, wanted);
}

#[test]
fn a_star_stands_for_both_signs() {
    let texts: Vec<_> = rules("*P(x) v *Q(x)").into_iter().map(|rule| rule.text).collect();
    assert_eq!(texts, ["P(x) v Q(x)", "!P(x) v Q(x)", "P(x) v !Q(x)", "!P(x) v !Q(x)"]);
}

#[test]
fn mistakes_are_named_and_marked() {
    let deep = format!("1 {}P(x)", "(".repeat(9999));
    for (text, marked, said) in [
        ("1 Pp(x) => Q(x)", "Pp", "unknown predicate"),
        ("1 P(x, y)", "P(x, y)", "takes 1 argument"),
        ("1 R(x, y) => P(y)", "y", "of type `node` here"),
        ("1 P(x).", ".", "not both"),
        ("1,5 P(x)", ",", "decimal point"),
        ("log(0.2/0.8) P(x)", "log(0.2/0.8)", "computed"),
        ("-ln(2 * (1 + 3)) !P(x)", "-ln(2 * (1 + 3))", "computed"),
        ("1/2 P(x)", "1/2", "computed"),
        ("(1/2) P(x)", "(1/2)", "computed"),
        ("Pp(1) => Q(x)", "Pp", "unknown predicate"),
        ("1e999 P(x)", "1e999", "at most"),
        ("1 P(x) =>", "=>", "stops short"),
        ("1 (P(x) v Q(x)\n2 P(x)", ")", "expected `)`"),
        ("1 P(x) Q(x)", "Q", "expected an operator"),
        ("1 P(x) ^ y = z", "y", "no type"),
        ("1 P(\"a)", "\"a)", "never ends"),
        ("/* 1 P(x)", "/*", "never ends"),
        ("node motherOf(node)", "motherOf", "functions"),
        ("1 P(motherOf(x))", "motherOf", "functions"),
        ("1 R(x, v) ^ v < 3", "<", "comparisons"),
        ("#include \"f.cpp\"", "#", "directives"),
        ("1 P(x), Q(x) => P(x)", ",", "Tuffy"),
        ("1 P(x) & Q(x)", "&", "operators"),
        ("0.3::P(x)", ":", "ProbLog"),
        ("n = {1, ..., 99999999999}", "...", "ranges may hold"),
        ("n = {A, ..., F}", "...", "integer"),
        (&deep, "(", "nest"),
    ] {
        let text = format!("{DECLARED}{text}");
        let mistake = Program::parse("test.mln", &text).unwrap_err();
        assert!(mistake.message.contains(said) && !mistake.hint.is_empty(), "{text}: {mistake:?}");
        assert_eq!(&text[mistake.span], marked);
    }
}

#[test]
fn constants_are_spelled_as_they_were_written() {
    let program = Program::parse("test.mln", DECLARED).unwrap();
    let mut evidence = Evidence::new(&program);
    for atom in ["R(cn-01,-5)", "R(Zürich,5.14.0)", r#"R("Cn1","a, \"b\" // \\")"#] {
        evidence.read(atom).unwrap();
        let (predicate, arguments) = evidence.atom(atom).unwrap();
        assert_eq!(evidence.spell(predicate, &arguments), atom);
    }
    for (text, said) in [
        ("0.7 P(A)", "probability"),
        ("A = f(B)", "functions"),
        ("P(A\nP(B)", "`)`"),
        ("P(A) P(B)", "end of the line"),
    ] {
        assert!(evidence.read(text).unwrap_err().message.contains(said), "{text}");
    }
}

fn survives(model: &str, facts: &str) {
    let program = match Program::parse("test.mln", model) {
        Ok(program) => program,
        Err(mistake) => return assert!(model.get(mistake.span).is_some()),
    };
    let mut evidence = Evidence::new(&program);
    if let Err(mistake) = evidence.read(facts) {
        assert!(facts.get(mistake.span).is_some());
    }
    let query =
        Query { predicates: program.predicates().collect(), every_atom: true, ..Query::default() };
    drop(marginals(&evidence, &query, &Unwatched));
    if let Ok(learned) = learn(&evidence, &query, 1.0, &Unwatched) {
        Program::parse("learned.mln", &learned.model).unwrap();
    }
}

proptest! {
    #[test]
    fn arbitrary_bytes_never_panic(bytes in prop::collection::vec(any::<u8>(), 0..60)) {
        let text = String::from_utf8_lossy(&bytes);
        survives(&text, "");
        survives(DECLARED, &text);
    }

    #[test]
    fn jumbled_tokens_never_panic(
        text in r#"(P\(x\)|Q\(\+x\)|R\(A, y\)|S\(\)|T\(t!\)|EXIST |forall x | v |=>|<=>|\.\.\.|1\.5 |[ \n\n\n!*?^(){}=.,"\\/xA1é-]){0,9}"#,
    ) {
        survives(&format!("{DECLARED}{text}"), "P(A)");
        survives(DECLARED, &text);
    }
}
