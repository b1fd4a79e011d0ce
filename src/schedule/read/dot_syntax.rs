//! The grammar of DOT (graphviz.org/doc/info/lang.html), down to nodes and edges.
//!
//! It is ours since the crate dot-parser is under the GPL, and graphviz-rust brings a parser
//! generator and sets no limit to nesting.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{EDGE_LIMIT, TASK_LIMIT};
use crate::model::{Diagnostic, TextFile};

const DEPTH_LIMIT: usize = 64;
/// Not every node is a task.
const NODE_LIMIT: usize = 4 * TASK_LIMIT;
/// The attributes that say something of a task.
const KEPT: [&str; 4] = ["label", "shape", "style", "work"];

type Attributes = [Option<Arc<str>>; KEPT.len()];

/// A directed graph, without its drawing.
#[derive(Default)]
pub(super) struct DotGraph {
    pub name: String,
    /// In order of first mention.
    pub nodes: Vec<DotNode>,
    pub edges: Vec<(usize, usize)>,
}

/// A node, with the defaults that held where it was first named.
pub(super) struct DotNode {
    pub id: String,
    attributes: Attributes,
}

impl DotNode {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes[KEPT.iter().position(|it| *it == name)?].as_deref()
    }
}

impl DotGraph {
    pub fn begins(file: &TextFile) -> bool {
        let mut parser = Parser::at(file, 0);
        parser.keyword("strict");
        parser.keyword("digraph")
    }

    pub fn parse(file: &TextFile) -> Result<Self, Diagnostic> {
        // Some versions of Snakemake print their progress before the graph.
        let mut starts = [0].into_iter().chain(file.text.match_indices('\n').map(|it| it.0 + 1));
        let opens =
            |&at: &usize| ["digraph", "strict "].iter().any(|it| file.text[at..].starts_with(it));
        let start = if Self::begins(file) { 0 } else { starts.find(opens).unwrap_or(0) };
        let mut parser = Parser::at(file, start);
        parser.keyword("strict");
        if parser.keyword("graph") {
            return Err(parser.error("this graph's edges have no direction", "write a digraph"));
        }
        if !parser.keyword("digraph") {
            return Err(parser.expected("digraph"));
        }
        parser.graph.name = parser.id()?.unwrap_or_default().into_owned();
        parser.block(Attributes::default(), 0)?;
        match parser.rest().is_empty() {
            true => Ok(parser.graph),
            false => Err(parser.error("a file holds one graph", "remove what follows it")),
        }
    }
}

struct Parser<'a> {
    file: &'a TextFile,
    at: usize,
    graph: DotGraph,
    places: FxHashMap<Cow<'a, str>, usize>,
}

fn is_letter(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.') || !c.is_ascii() && !c.is_whitespace()
}

impl<'a> Parser<'a> {
    fn at(file: &'a TextFile, at: usize) -> Self {
        Self { file, at, graph: DotGraph::default(), places: FxHashMap::default() }
    }

    fn error(&mut self, message: &str, hint: &str) -> Diagnostic {
        let length = self.rest().chars().next().map_or(0, char::len_utf8);
        self.file.error(self.at..self.at + length, message, hint)
    }

    fn expected(&mut self, what: &str) -> Diagnostic {
        self.error(&format!("expected {what}"), "this is read as Graphviz's DOT")
    }

    /// The text from the next token on.
    fn rest(&mut self) -> &'a str {
        loop {
            let rest = self.file.text[self.at..].trim_start();
            self.at = self.file.text.len() - rest.len();
            let end = match rest.as_bytes() {
                [b'/', b'*', ..] => rest[2..].find("*/").map(|at| at + 4),
                [b'/', b'/', ..] | [b'#', ..] => rest.find('\n'),
                _ => return rest,
            };
            self.at += end.unwrap_or(rest.len());
        }
    }

    fn take(&mut self, mark: &str) -> bool {
        let is_next = self.rest().starts_with(mark);
        self.at += if is_next { mark.len() } else { 0 };
        is_next
    }

    fn keyword(&mut self, word: &str) -> bool {
        let next = self.rest().split(|c| !is_letter(c)).next().unwrap_or_default();
        next.eq_ignore_ascii_case(word) && self.take(next)
    }

    /// A word, a number, quoted texts joined by `+`, or HTML without its tags.
    fn id(&mut self) -> Result<Option<Cow<'a, str>>, Diagnostic> {
        let rest = self.rest();
        if rest.starts_with('<') {
            return self.html().map(|text| Some(text.into()));
        }
        if rest.starts_with('"') {
            let mut text = self.quoted()?;
            while self.take("+") {
                text += &self.quoted()?;
            }
            return Ok(Some(text.into()));
        }
        let sign = usize::from(rest.starts_with('-'));
        let length = rest[sign..].find(|c| !is_letter(c)).unwrap_or(rest.len() - sign);
        let word = (length > 0).then(|| &rest[..sign + length]);
        self.at += word.map_or(0, str::len);
        Ok(word.map(Cow::from))
    }

    fn need_id(&mut self) -> Result<Cow<'a, str>, Diagnostic> {
        self.id()?.ok_or_else(|| self.expected("a name"))
    }

    fn quoted(&mut self) -> Result<String, Diagnostic> {
        let Some(rest) = self.rest().strip_prefix('"') else {
            return Err(self.expected("a quote"));
        };
        let (mut text, mut letters) = (String::new(), rest.char_indices());
        while let Some((at, letter)) = letters.next() {
            match letter {
                '"' => {
                    self.at += at + 2;
                    return Ok(text);
                }
                '\\' => match letters.next().map(|it| it.1) {
                    Some('"') => text.push('"'),
                    Some('\r') => _ = letters.next(),
                    Some('\n') | None => {}
                    Some(other) => text.extend(['\\', other]),
                },
                _ => text.push(letter),
            }
        }
        Err(self.error("this quotation never ends", ""))
    }

    fn html(&mut self) -> Result<String, Diagnostic> {
        let (mut text, mut depth) = (String::new(), 0_usize);
        for (at, letter) in self.rest().char_indices() {
            match letter {
                '<' => depth += 1,
                '>' if depth == 1 => {
                    self.at += at + 1;
                    return Ok(text);
                }
                '>' => {
                    depth -= 1;
                    text.push(' ');
                }
                _ if depth == 1 => text.push(letter),
                _ => {}
            }
        }
        Err(self.error("this label never ends", ""))
    }

    fn attributes(&mut self, mut known: Attributes) -> Result<Attributes, Diagnostic> {
        while self.take("[") {
            while !self.take("]") {
                let name = self.need_id()?;
                if !self.take("=") {
                    return Err(self.expected("="));
                }
                let value = self.need_id()?;
                if let Some(at) = KEPT.iter().position(|it| *it == name) {
                    known[at] = Some(value.into());
                }
                _ = self.take(",") || self.take(";");
            }
        }
        Ok(known)
    }

    /// Statements in braces. Gives the nodes that they name.
    fn block(&mut self, mut usual: Attributes, depth: usize) -> Result<Vec<usize>, Diagnostic> {
        if depth > DEPTH_LIMIT {
            return Err(self.error(&format!("subgraphs are nested over {DEPTH_LIMIT} deep"), ""));
        }
        if !self.take("{") {
            return Err(self.expected("{"));
        }
        let mut named = Vec::new();
        while !self.take("}") {
            if self.keyword("node") {
                usual = self.attributes(usual)?;
            } else if self.keyword("graph") || self.keyword("edge") {
                self.attributes(Attributes::default())?;
            } else {
                named.extend(self.statement(&usual, depth)?);
            }
            _ = self.take(";") || self.take(",");
        }
        named.sort_unstable();
        named.dedup();
        Ok(named)
    }

    /// A setting, a node, a subgraph or a chain of edges.
    fn statement(&mut self, usual: &Attributes, depth: usize) -> Result<Vec<usize>, Diagnostic> {
        let start = self.at;
        if self.id()?.is_some() && self.take("=") {
            return self.need_id().map(|_| Vec::new());
        }
        self.at = start;
        let (mut named, mut is_chain) = (self.end(usual, depth)?, false);
        let mut tails = 0..named.len();
        while self.take("->") {
            let heads = self.end(usual, depth)?;
            if self.graph.edges.len() + tails.len() * heads.len() > EDGE_LIMIT {
                return Err(self.error(&format!("the limit is {EDGE_LIMIT} edges"), ""));
            }
            let pairs = named[tails].iter().flat_map(|&it| heads.iter().map(move |&to| (it, to)));
            self.graph.edges.extend(pairs);
            (tails, is_chain) = (named.len()..named.len() + heads.len(), true);
            named.extend(heads);
        }
        let given = self.attributes(Attributes::default())?;
        for &node in named.iter().filter(|_| !is_chain) {
            for (own, given) in self.graph.nodes[node].attributes.iter_mut().zip(&given) {
                *own = given.clone().or(own.take());
            }
        }
        Ok(named)
    }

    /// The nodes at one end of an edge.
    fn end(&mut self, usual: &Attributes, depth: usize) -> Result<Vec<usize>, Diagnostic> {
        if self.keyword("subgraph") || self.rest().starts_with('{') {
            self.id()?;
            return self.block(usual.clone(), depth + 1);
        }
        let id = self.need_id()?;
        while self.take(":") {
            self.need_id()?;
        }
        let next = self.graph.nodes.len();
        if next > NODE_LIMIT {
            return Err(self.error(&format!("the limit is {NODE_LIMIT} nodes"), ""));
        }
        let place = *self.places.entry(id.clone()).or_insert(next);
        if place == next {
            self.graph.nodes.push(DotNode { id: id.into_owned(), attributes: usual.clone() });
        }
        Ok(vec![place])
    }
}
