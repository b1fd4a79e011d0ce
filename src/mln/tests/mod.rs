//! The engine against brute force.

mod oracle;
mod syntax;

use super::explain::Unwatched;
use super::*;
use oracle::{Case, World, mass, spell};

/// A random program that the engine has read, with its possible worlds.
struct Trial<'a> {
    case: &'a Case,
    worlds: Vec<World>,
    evidence: Evidence<'a>,
    query: Query,
    atoms: Vec<(Predicate, Vec<Const>)>,
}

/// KILTER_TEST_SCALE runs that many times more programs.
fn for_random_programs(count: u64, test: impl Fn(Trial)) {
    for_programs(Case::random, count, test);
}

fn for_programs(make: fn(u64) -> Case, count: u64, test: impl Fn(Trial)) {
    let scale = std::env::var("KILTER_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let cases = (0..).map(|seed| (seed, make(seed)));
    for (seed, case, worlds) in cases
        .filter_map(|(seed, c)| c.worlds().map(|w| (seed, c, w)))
        .take((count * scale) as usize)
    {
        println!(
            "seed {seed}, open {:?}\n{}{}",
            case.open,
            case.model,
            case.evidence.replace('\n', " ")
        );
        let program = Program::parse("random.mln", &case.model).unwrap();
        let mut evidence = Evidence::new(&program);
        evidence.read(&case.evidence).unwrap();
        let predicates =
            case.open.iter().map(|&at| program.find(oracle::PREDICATES[at].0).unwrap()).collect();
        let query = Query { predicates, seed, every_atom: seed % 2 == 0, ..Query::default() };
        let atoms =
            case.atoms.iter().map(|(atom, _)| evidence.atom(&spell(atom)).unwrap()).collect();
        test(Trial { case: &case, worlds, evidence, query, atoms });
    }
}

impl Trial<'_> {
    /// With no room for tables at all, or room for those of small blocks.
    fn too_wide(&self, sweeps: usize) -> Query {
        Query {
            max_cells: self.query.seed % 2 * 12,
            max_sweeps: Some(sweeps),
            ..self.query.clone()
        }
    }

    /// None where both sides find the program contradictory.
    fn agree<'e>(&self, answer: Result<Marginals<'e>, Error>) -> Option<Marginals<'e>> {
        match answer {
            Err(Error::Contradiction(_) | Error::Evidence { .. }) if self.worlds.is_empty() => None,
            Ok(_) if self.worlds.is_empty() => panic!("an answer to a contradiction"),
            answer => Some(answer.unwrap()),
        }
    }

    fn assert_marginals(&self, marginals: &Marginals, tolerance: f64) {
        for (at, (predicate, arguments)) in self.atoms.iter().enumerate() {
            let wanted =
                mass(&self.worlds, |world| world.truths[at].into()) / mass(&self.worlds, |_| 1.0);
            let got = marginals.probability(*predicate, arguments);
            assert!(
                (got - wanted).abs() <= tolerance,
                "{} is {got}, not {wanted}",
                spell(&self.case.atoms[at].0)
            );
        }
    }

    fn assert_best(&self, query: Query) {
        let query = Query { every_atom: true, ..query };
        let Some(best) = self.agree(most_probable(&self.evidence, &query, &Unwatched)) else {
            return;
        };
        // Unknown atoms that no rule touches may go either way.
        let matches = |world: &&World| {
            self.atoms.iter().zip(&world.truths).all(|((predicate, arguments), &truth)| {
                let p = best.probability(*predicate, arguments);
                p == 0.5 || (p > 0.5) == truth
            })
        };
        let top = self.worlds.iter().map(World::score).fold(f64::NEG_INFINITY, f64::max);
        let got = self.worlds.iter().find(matches).expect("an impossible world").score();
        assert!(got > top - 1e-9, "scores {got}, not {top}");
    }
}

#[test]
fn exact_marginals_and_best_worlds_match_brute_force() {
    for_random_programs(80, |trial| {
        if let Some(marginals) = trial.agree(marginals(&trial.evidence, &trial.query, &Unwatched)) {
            assert!(marginals.exact);
            trial.assert_marginals(&marginals, 1e-9);
        }
        trial.assert_best(trial.query.clone());
    });
}

#[test]
fn sampling_is_within_its_stated_error() {
    for_random_programs(20, |trial| {
        let query = trial.too_wide(200);
        if let Some(marginals) = trial.agree(marginals(&trial.evidence, &query, &Unwatched)) {
            trial.assert_marginals(
                &marginals,
                if marginals.exact { 1e-9 } else { 0.01 + 6.0 * marginals.error },
            );
        }
    });
}

#[test]
fn search_finds_a_best_world() {
    for_random_programs(40, |trial| trial.assert_best(trial.too_wide(30)));
}

#[test]
fn leaving_out_what_hard_rules_do_not_reach_loses_no_best_world() {
    let closed = std::cell::Cell::new(0);
    for_programs(Case::chained, 80, |trial| {
        closed.set(closed.get() + derived(trial.evidence.program, &trial.query).len().min(1));
        trial.assert_best(trial.query.clone());
    });
    assert!(closed.get() > 20, "{closed:?}");
}

#[test]
fn shares_are_differences_in_expected_score() {
    for_random_programs(30, |trial| {
        let Some(marginals) = trial.agree(marginals(&trial.evidence, &trial.query, &Unwatched))
        else {
            return;
        };
        for (at, (predicate, arguments)) in trial.atoms.iter().enumerate() {
            let got = marginals.explain_watched(*predicate, arguments, &Unwatched).unwrap();
            let given = |truth| trial.worlds.iter().filter(move |world| world.truths[at] == truth);
            let [no, yes] = [false, true].map(|truth| mass(given(truth), |_| 1.0));
            let atom = spell(&trial.case.atoms[at].0);
            if no == 0.0 || yes == 0.0 {
                assert_eq!(got.log_odds, (yes / no).abs().ln(), "{atom}");
                assert!(got.given == got.forced_by.is_empty() && got.shares.is_empty(), "{atom}");
                continue;
            }
            assert!((got.log_odds - (yes / no).ln()).abs() < 1e-7, "{atom}: {got:?}");
            for rule in 0..trial.worlds[0].scores.len() {
                let score = |world: &World| world.scores[rule];
                let wanted = mass(given(true), score) / yes - mass(given(false), score) / no;
                let share =
                    got.shares.iter().find(|share| share.rule == rule).map_or(0.0, |s| s.log_odds);
                assert!(
                    (share - wanted).abs() < 1e-7,
                    "{atom}, rule {rule}: {share}, not {wanted}"
                );
            }
        }
    });
}

fn solved<T>(
    model: &str,
    facts: &str,
    query: Query,
    read: impl Fn(&Evidence, Marginals) -> T,
) -> T {
    let program = Program::parse("test.mln", model).unwrap();
    let mut evidence = Evidence::new(&program);
    evidence.read(facts).unwrap();
    let closed = |predicate: &Predicate| program.is_declared_closed(*predicate);
    let query =
        Query { predicates: program.predicates().filter(|p| !closed(p)).collect(), ..query };
    read(&evidence, marginals(&evidence, &query, &Unwatched).unwrap())
}

fn probability(evidence: &Evidence, marginals: &Marginals, atom: &str) -> f64 {
    let (predicate, arguments) = evidence.atom(atom).unwrap();
    marginals.probability(predicate, &arguments)
}

#[test]
fn sampling_crosses_hard_rules_too_entangled_for_a_block() {
    // Exactly one of twelve leads, so no single change connects two possible worlds.
    let model = "n = {1, ..., 12}\nLeads(n)\nEXIST a Leads(a).\nLeads(a) ^ a != b => !Leads(b).\n1.5 Leads(1)";
    let query = Query { max_cells: 0, max_sweeps: Some(200), ..Query::default() };
    solved(model, "", query, |evidence, marginals| {
        let (got, wanted) =
            (probability(evidence, &marginals, "Leads(1)"), 1.0 / (1.0 + 11.0 / 1.5f64.exp()));
        assert!(!marginals.exact && !marginals.chains_disagree);
        assert!((got - wanted).abs() < 0.04, "{got}, not {wanted}");
    });
}

#[test]
fn a_star_of_thousands_is_exact_and_explained() {
    let model = "*Reads(node, key, value)\n*Seen(key, value)\nNorm(key, value!)\nDrifted(node, key)\n\
        value = {1, ..., 50000}\nNorm(k, v) => Seen(k, v).\n\
        Reads(n, k, v) => (Drifted(n, k) <=> !Norm(k, v)).\n-4 Drifted(n, k)";
    let value = |node: usize| if node < 100 { node + 2 } else { 1 };
    let facts: String =
        (0..3000).map(|n| format!("Reads(N{n}, K, {0})\nSeen(K, {0})\n", value(n))).collect();
    // Without merged leaves and narrowed blocks, neither limit would be met.
    let query = Query { max_cells: 2000, max_groundings: 10_000, ..Query::default() };
    solved(model, &facts, query, |evidence, marginals| {
        let (drifted, arguments) = evidence.atom("Drifted(N7, K)").unwrap();
        let explanation = marginals.explain(drifted, &arguments);
        assert!(marginals.exact && probability(evidence, &marginals, "Drifted(N500, K)") < 1e-9);
        // Were N7 right, 2,999 nodes would have drifted rather than 100.
        assert!((explanation.log_odds - 4.0 * 2899.0).abs() < 1e-6, "{explanation:?}");
        assert!((explanation.shares[0].groundings + 2899.0).abs() < 1e-6, "{explanation:?}");
    });
}

#[test]
fn cancelled_work_stops() {
    struct Stopped;
    impl Progress for Stopped {
        fn begin(&self, _: usize) {}
        fn advance(&self, _: usize) {}
        fn is_cancelled(&self) -> bool {
            true
        }
    }
    let program = Program::parse("test.mln", "n = {A, B}\nP(n)\n1 P(a) => P(b)").unwrap();
    let (evidence, query) = (
        Evidence::new(&program),
        Query { predicates: program.predicates().collect(), ..Query::default() },
    );
    assert!(matches!(marginals(&evidence, &query, &Stopped), Err(Error::Cancelled)));
    assert!(matches!(learn(&evidence, &query, 1.0, &Stopped), Err(Error::Cancelled)));
}
