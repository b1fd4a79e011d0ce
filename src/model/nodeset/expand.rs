//! From an expression to its names. As in ClusterShell, operators apply from left to right.

use std::collections::HashSet;
use std::ops::Range;

use super::pattern::{Flaw, NodePattern};
use super::{BadNodeSet, NODE_LIMIT, SyntaxFault};
use crate::model::NodeName;

/// Union, difference, intersection and symmetric difference.
const OPERATORS: [char; 4] = [',', '!', '&', '^'];

/// The most names that one expression may go through on the way to its result.
const WORK_LIMIT: usize = 10 * NODE_LIMIT;

/// A word that only an inventory can resolve.
#[derive(Clone, Copy, Debug)]
pub enum Reference<'a> {
    /// What follows `@`.
    Group(&'a str),
    /// A name with `*` or `?`.
    Wildcard(&'a str),
}

/// The names in an expression without groups, in order.
pub fn expand(expression: &str) -> Result<Vec<NodeName>, BadNodeSet> {
    expand_with(expression, |_| {
        Err(SyntaxFault::new("groups and wildcards cannot be used here", "name the nodes"))
    })
}

/// The names in an expression, in order.
pub fn expand_with(
    expression: &str,
    mut resolve: impl FnMut(Reference) -> Result<Vec<NodeName>, SyntaxFault>,
) -> Result<Vec<NodeName>, BadNodeSet> {
    let bad = |(span, fault)| BadNodeSet { expression: expression.to_owned(), span, fault };
    let (mut set, mut work) = (HashSet::new(), 0);
    for (operator, span) in terms(expression).map_err(bad)? {
        let shift = |(at, fault): Flaw| bad((span.start + at.start..span.start + at.end, fault));
        let names = names(&expression[span.clone()], &mut resolve).map_err(shift)?;
        work += names.len();
        match operator {
            '!' => names.iter().for_each(|name| _ = set.remove(name)),
            '&' => set = names.into_iter().filter(|name| set.contains(name)).collect(),
            '^' => names.into_iter().for_each(|name| _ = set.remove(&name) || set.insert(name)),
            _ => set.extend(names),
        }
        if set.len() > NODE_LIMIT || work > WORK_LIMIT {
            return Err(bad((span, too_many())));
        }
    }
    let mut names = Vec::from_iter(set);
    names.sort_unstable();
    Ok(names)
}

/// The words that add names to a sound expression.
pub fn added_words(expression: &str) -> impl Iterator<Item = &str> {
    let terms = terms(expression).unwrap_or_default().into_iter();
    terms.filter(|(operator, _)| *operator == ',').map(|(_, span)| &expression[span])
}

/// How many names an expression writes, whether or not it keeps them.
pub fn mentions(expression: &str) -> usize {
    let terms = terms(expression).unwrap_or_default().into_iter();
    terms
        .flat_map(|(_, span)| NodePattern::parse(&expression[span]))
        .map(|it| it.size().min(NODE_LIMIT as u64) as usize)
        .sum()
}

fn too_many() -> SyntaxFault {
    SyntaxFault::new(format!("a node set may name at most {NODE_LIMIT} nodes"), "check the ranges")
}

/// Each word, with the operator before it. Space between two words is a union.
fn terms(expression: &str) -> Result<Vec<(char, Range<usize>)>, Flaw> {
    let lacks = |side: &str, at: usize| {
        let message = format!("nothing stands {side} `{}`", &expression[at..=at]);
        Err((at..at + 1, SyntaxFault::new(message, "remove it, or add a name")))
    };
    // Parsing takes memory for each word and range, before their names are counted.
    let is_break = |c: char| c == '[' || c.is_whitespace() || OPERATORS.contains(&c);
    if expression.split(is_break).filter(|it| !it.is_empty()).nth(WORK_LIMIT).is_some() {
        return Err((0..0, too_many()));
    }
    let (mut terms, mut waiting) = (Vec::new(), None);
    let mut chars = expression.char_indices().peekable();
    while let Some((start, c)) = chars.next() {
        if OPERATORS.contains(&c) {
            if terms.is_empty() || waiting.replace((c, start)).is_some() {
                return lacks("before", start);
            }
        } else if !c.is_whitespace() {
            let ends = |c: char| c.is_whitespace() || OPERATORS.contains(&c);
            let mut inside = c == '[';
            while let Some((_, c)) = chars.next_if(|&(_, c)| inside || !ends(c)) {
                inside = c == '[' || inside && c != ']';
            }
            let end = chars.peek().map_or(expression.len(), |&(at, _)| at);
            terms.push((waiting.take().map_or(',', |(operator, _)| operator), start..end));
        }
    }
    waiting.map_or(Ok(terms), |(_, at)| lacks("after", at))
}

fn names(
    term: &str,
    resolve: &mut impl FnMut(Reference) -> Result<Vec<NodeName>, SyntaxFault>,
) -> Result<HashSet<NodeName>, Flaw> {
    let whole = |fault| (0..term.len(), fault);
    let pattern = NodePattern::parse(term)?;
    if pattern.size() > NODE_LIMIT as u64 {
        return Err(whole(too_many()));
    }
    let mut names = HashSet::new();
    for word in pattern.words() {
        if let Some(group) = word.strip_prefix('@') {
            names.extend(resolve(Reference::Group(group)).map_err(whole)?);
        } else if word.contains(['*', '?']) {
            names.extend(resolve(Reference::Wildcard(&word)).map_err(whole)?);
        } else {
            let name = word.parse::<NodeName>();
            names.insert(name.map_err(|error| whole(SyntaxFault::new(error.to_string(), "")))?);
        }
        if names.len() > NODE_LIMIT {
            return Err(whole(too_many()));
        }
    }
    Ok(names)
}
