//! Random small programs, and their exact answers by listing every world. It shares no code with
//! the engine: it writes text for the engine to parse, and evaluates its own syntax tree.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

/// Names, and the type of each argument: nodes (0) or values (1). `B` has blocks.
pub const PREDICATES: [(&str, &[usize]); 6] =
    [("P", &[0]), ("q", &[0]), ("B", &[0, 1]), ("R", &[0, 0]), ("E", &[0, 1]), ("S", &[1])];
const BLOCKS: usize = 2;
const MOST_UNKNOWN: usize = 13;

#[derive(Clone, Copy)]
enum Term {
    /// Of a type, and the first or second of it.
    Variable(usize, usize),
    Constant(usize, usize),
}

enum Tree {
    Atom(usize, Vec<Term>),
    Equal(Term, Term),
    Not(Box<Tree>),
    /// `<=>`, `=>`, `v` or `^`, by how tightly it binds.
    Binary(usize, Box<Tree>, Box<Tree>),
    /// Universal or not.
    Quantified(bool, usize, usize, Box<Tree>),
}

pub type Atom = (usize, Vec<usize>);
type Binding = [[usize; 2]; 2];

pub struct Case {
    sizes: [usize; 2],
    /// No weight makes it hard.
    rules: Vec<(Option<f64>, Tree)>,
    pub open: Vec<usize>,
    /// Every atom, with its truth unless that is unknown.
    pub atoms: Vec<(Atom, Option<bool>)>,
    pub model: String,
    pub evidence: String,
}

/// A possible world: each atom's truth, and each rule's weight times its true groundings.
pub struct World {
    pub truths: Vec<bool>,
    pub scores: Vec<f64>,
}

pub fn spell((predicate, arguments): &Atom) -> String {
    let (name, types) = PREDICATES[*predicate];
    let arguments = types.iter().zip(arguments).map(|(&t, &c)| Term::Constant(t, c).text());
    format!("{name}({})", arguments.collect::<Vec<_>>().join(","))
}

impl Term {
    fn random(random: &mut Pcg32, of_type: usize) -> Self {
        match random.random_range(0..8) {
            0 => Self::Constant(of_type, random.random_range(0..2)),
            n => Self::Variable(of_type, usize::from(n > 5)),
        }
    }

    fn text(self) -> String {
        match self {
            Self::Variable(of_type, at) => [["x", "y"], ["v", "w"]][of_type][at].to_owned(),
            Self::Constant(of_type, at) => format!("{}{at}", ["N", ""][of_type]),
        }
    }

    fn value(self, binding: Binding) -> usize {
        match self {
            Self::Variable(of_type, at) => binding[of_type][at],
            Self::Constant(_, at) => at,
        }
    }
}

impl Tree {
    fn atom(random: &mut Pcg32) -> Self {
        let predicate = random.random_range(0..PREDICATES.len());
        Self::Atom(
            predicate,
            PREDICATES[predicate].1.iter().map(|&t| Term::random(random, t)).collect(),
        )
    }

    fn random(random: &mut Pcg32, depth: usize) -> Self {
        let choice = if depth == 0 { 0 } else { random.random_range(0..12) };
        let inner = |random: &mut Pcg32| Box::new(Self::random(random, depth - 1));
        match choice {
            0 | 1 => Self::atom(random),
            2 | 3 => Self::Not(inner(random)),
            4 => {
                let (body, universal) = (inner(random), random.random());
                match body.free().first() {
                    Some(&(of_type, at)) => Self::Quantified(universal, of_type, at, body),
                    None => *body,
                }
            }
            5 => {
                let terms = vec![Term::Variable(0, 0), Term::Variable(0, 1)];
                let same = Self::Equal(terms[0], Term::random(random, 0));
                let pair = Self::Binary(
                    random.random_range(0..4),
                    Box::new(Self::Atom(3, terms)),
                    Box::new(same),
                );
                Self::Binary(random.random_range(0..4), Box::new(pair), inner(random))
            }
            _ => Self::Binary(random.random_range(0..4), inner(random), inner(random)),
        }
    }

    fn free(&self) -> Vec<(usize, usize)> {
        let of = |terms: &[Term]| -> Vec<_> {
            terms
                .iter()
                .filter_map(
                    |&term| if let Term::Variable(t, at) = term { Some((t, at)) } else { None },
                )
                .collect()
        };
        match self {
            Self::Atom(_, terms) => of(terms),
            Self::Equal(a, b) => of(&[*a, *b]),
            Self::Not(inner) => inner.free(),
            Self::Binary(_, a, b) => [a.free(), b.free()].concat(),
            Self::Quantified(_, t, at, body) => {
                body.free().into_iter().filter(|v| *v != (*t, *at)).collect()
            }
        }
    }

    /// With only the parentheses that precedence needs.
    fn text(&self, tightness: usize) -> String {
        match self {
            Self::Atom(predicate, terms) => {
                let terms: Vec<_> = terms.iter().map(|term| term.text()).collect();
                format!("{}({})", PREDICATES[*predicate].0, terms.join(", "))
            }
            Self::Equal(a, b) => format!("({} = {})", a.text(), b.text()),
            Self::Not(inner) => format!("!{}", inner.text(4)),
            Self::Binary(level, a, b) => {
                let text = format!(
                    "{} {} {}",
                    a.text(*level),
                    ["<=>", "=>", "v", "^"][*level],
                    b.text(level + 1)
                );
                if *level < tightness { format!("({text})") } else { text }
            }
            Self::Quantified(universal, of_type, at, body) => {
                let word = if *universal { "forall" } else { "EXIST" };
                format!("({word} {} {})", Term::Variable(*of_type, *at).text(), body.text(0))
            }
        }
    }

    fn holds(&self, case: &Case, truths: &[bool], binding: Binding) -> bool {
        let holds = |tree: &Self| tree.holds(case, truths, binding);
        match self {
            Self::Atom(predicate, terms) => {
                let first = case.atoms.partition_point(|(atom, _)| atom.0 < *predicate);
                let places = terms.iter().zip(PREDICATES[*predicate].1);
                truths[first
                    + places.fold(0, |at, (term, &t)| at * case.sizes[t] + term.value(binding))]
            }
            Self::Equal(a, b) => a.value(binding) == b.value(binding),
            Self::Not(inner) => !holds(inner),
            Self::Binary(0, a, b) => holds(a) == holds(b),
            Self::Binary(1, a, b) => !holds(a) || holds(b),
            Self::Binary(2, a, b) => holds(a) || holds(b),
            Self::Binary(_, a, b) => holds(a) && holds(b),
            Self::Quantified(universal, of_type, at, body) => {
                let mut each = (0..case.sizes[*of_type]).map(|constant| {
                    let mut binding = binding;
                    binding[*of_type][*at] = constant;
                    body.holds(case, truths, binding)
                });
                if *universal { each.all(|holds| holds) } else { each.any(|holds| holds) }
            }
        }
    }
}

impl Case {
    pub fn random(seed: u64) -> Self {
        Self::with_chains(seed, 0)
    }

    /// With hard rules by which atoms imply one another.
    pub fn chained(seed: u64) -> Self {
        Self::with_chains(seed, 4)
    }

    fn with_chains(seed: u64, chains: usize) -> Self {
        let random = &mut Pcg32::seed_from_u64(seed);
        let sizes = [random.random_range(2..4), random.random_range(2..5)];
        let mut model = format!("node = {{{}}}\n", ["N0", "N1", "N2"][..sizes[0]].join(", "));
        model += &format!("value = {{0, ..., {}}}\n", sizes[1] - 1);
        model += "P(node)\nq(node)\nB(node, value!)\nR(node, node)\nE(node, value)\nS(value)\n";
        let mut rules = Vec::new();
        for _ in 0..chains {
            let [a, b, head] = [(); 3].map(|()| Box::new(Tree::atom(random)));
            let rule = Tree::Binary(1, Box::new(Tree::Binary(3, a, b)), head);
            model += &format!("{}.\n", rule.text(0));
            rules.push((None, rule));
        }
        for _ in chains / 2..random.random_range(1..6) {
            let mut tree = Tree::random(random, 3);
            let mut weight = Some(f64::from(random.random_range(-12..13)) / 5.0);
            match random.random_range(0..10) {
                0 => {
                    (weight, tree) = (
                        None,
                        Tree::Binary(
                            1,
                            Box::new(Tree::atom(random)),
                            Box::new(Tree::random(random, 1)),
                        ),
                    )
                }
                1 => {
                    (weight, tree) =
                        (None, Tree::Binary(2, Box::new(Tree::random(random, 1)), Box::new(tree)))
                }
                _ => {}
            }
            model += &weight.map_or_else(
                || format!("{}.\n", tree.text(0)),
                |w| format!("{w} {}\n", tree.text(0)),
            );
            rules.push((weight, tree));
        }
        let open: Vec<_> = (0..PREDICATES.len())
            .filter(|&p| p == BLOCKS || random.random_bool([0.8, 0.2][p / 3]))
            .collect();
        let (mut atoms, mut evidence, mut unknown) = (Vec::new(), String::new(), 0);
        for (predicate, (_, types)) in PREDICATES.iter().enumerate() {
            let columns = types.get(1).map_or(1, |&of_type| sizes[of_type]);
            for at in 0..sizes[types[0]] * columns {
                let atom = (predicate, [at / columns, at % columns][..types.len()].to_vec());
                let is_open = open.contains(&predicate);
                let truth = match random.random_bool(if is_open { 0.85 } else { 0.05 }) {
                    true if unknown < MOST_UNKNOWN || predicate <= BLOCKS => None,
                    _ => Some(random.random_bool(if predicate == BLOCKS { 0.2 } else { 0.5 })),
                };
                unknown +=
                    usize::from(truth.is_none() && (predicate != BLOCKS || at % columns < 2));
                match (truth, is_open) {
                    (Some(true), _) => evidence += &format!("{}\n", spell(&atom)),
                    (Some(false), true) => evidence += &format!("!{}\n", spell(&atom)),
                    (None, false) => evidence += &format!("?{}\n", spell(&atom)),
                    _ => {}
                }
                atoms.push((atom, truth));
            }
        }
        Self { sizes, rules, open, atoms, model, evidence }
    }

    /// Every assignment that agrees with the evidence and gives each block one true atom.
    fn assignments(&self) -> Vec<Vec<bool>> {
        let mut worlds = vec![Vec::new()];
        for ((predicate, arguments), truth) in &self.atoms {
            let choices = truth.map_or(vec![false, true], |truth| vec![truth]);
            worlds = worlds
                .iter()
                .flat_map(|w| choices.iter().map(move |&c| [&w[..], &[c]].concat()))
                .collect();
            if *predicate == BLOCKS && arguments[1] + 1 == self.sizes[1] {
                worlds.retain(|world| {
                    world.iter().rev().take(self.sizes[1]).filter(|&&truth| truth).count() == 1
                });
            }
        }
        worlds
    }

    /// None if there are too many to list quickly.
    pub fn worlds(&self) -> Option<Vec<World>> {
        let assignments = Some(self.assignments()).filter(|all| all.len() <= 600)?;
        let bindings = self.rules.iter().map(|(_, tree)| {
            let mut bindings = vec![[[0; 2]; 2]];
            for (t, at) in
                [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().filter(|v| tree.free().contains(v))
            {
                let with = |mut binding: Binding, constant| {
                    binding[t][at] = constant;
                    binding
                };
                bindings = bindings
                    .iter()
                    .flat_map(|&b| (0..self.sizes[t]).map(move |c| with(b, c)))
                    .collect();
            }
            bindings
        });
        let bindings: Vec<_> = bindings.collect();
        let worlds = assignments.into_iter().filter_map(|truths| {
            let scores = self.rules.iter().zip(&bindings).map(|((weight, tree), bindings)| {
                let held =
                    bindings.iter().filter(|&&binding| tree.holds(self, &truths, binding)).count();
                weight
                    .map(|weight| weight * held as f64)
                    .or((held == bindings.len()).then_some(0.0))
            });
            Some(World { scores: scores.collect::<Option<_>>()?, truths })
        });
        Some(worlds.collect())
    }
}

impl World {
    pub fn score(&self) -> f64 {
        self.scores.iter().sum()
    }
}

/// The weight of some worlds, each times `value`.
pub fn mass<'w>(worlds: impl IntoIterator<Item = &'w World>, value: impl Fn(&World) -> f64) -> f64 {
    worlds.into_iter().map(|world| world.score().exp() * value(world)).sum()
}
