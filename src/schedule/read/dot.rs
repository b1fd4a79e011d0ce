//! Graphviz's DOT, as Nextflow and Snakemake export it. It has no commands, so it is for previews.

use rustc_hash::{FxHashMap, FxHashSet};

use super::dot_syntax::{DotGraph, DotNode};
use super::{EDGE_LIMIT, Source, UNKNOWN_WORK, stand_ins};
use crate::model::{Diagnostic, TextFile};
use crate::schedule::workflow::{Edge, Task, Workflow};

pub(super) fn is_dot(file: &TextFile) -> bool {
    let ending = file.path.rsplit('.').next().unwrap_or_default().to_lowercase();
    matches!(&*ending, "dot" | "gv") || DotGraph::begins(file)
}

/// Nextflow draws channels and operators without a label, and Snakemake dashes what is done.
fn is_task(node: &DotNode, is_snakemakes: bool) -> bool {
    let is_done = is_snakemakes && node.get("style").is_some_and(|it| it.contains("dashed"));
    let is_blank = node.get("label").is_some_and(|it| it.trim().is_empty());
    !(is_done || is_blank || node.get("shape") == Some("point"))
}

/// Its label on one line.
fn label(node: &DotNode) -> String {
    let label = node.get("label").unwrap_or("\\N").replace("\\N", &node.id);
    let label = ["\\n", "\\l", "\\r"].iter().fold(label, |label, end| label.replace(end, " "));
    Vec::from_iter(label.split_whitespace()).join(" ")
}

pub(super) fn read(source: Source) -> Result<Workflow, Diagnostic> {
    let graph = DotGraph::parse(source.0)?;
    let is_snakemakes = graph.name == "snakemake_dag";
    let kept = graph.nodes.iter().enumerate().filter(|(_, node)| is_task(node, is_snakemakes));
    let kept = Vec::from_iter(kept.map(|(at, node)| (at, node, label(node))));
    if kept.is_empty() {
        return Err(source.error("digraph", "the graph has no task that is still to run", ""));
    }
    let mut uses = FxHashMap::<&str, usize>::default();
    kept.iter().for_each(|(.., label)| *uses.entry(label).or_default() += 1);
    let mut tasks = Vec::new();
    for (_, node, label) in &kept {
        let is_own = uses[&**label] == 1 && !label.is_empty();
        let name = if is_own { label.clone() } else { format!("{label} ({})", node.id) };
        let work = node.get("work").map_or(Ok(UNKNOWN_WORK), |work| {
            let message = format!("the work of `{name}` is not a number: {work}");
            work.parse().map_err(|_| source.error(work, &message, "give its seconds"))
        })?;
        tasks.push(Task { name, work, ..Task::default() });
    }
    source.names(tasks.iter().map(|task| &*task.name))?;

    let places: FxHashMap<_, _> = kept.iter().map(|(at, ..)| *at).zip(0..).collect();
    let mut next = vec![Vec::new(); graph.nodes.len()];
    graph.edges.iter().for_each(|&(from, to)| next[from].push(to));
    // A task waits for each task from which a path leads to it through no other.
    let (mut edges, mut steps) = (Vec::new(), 0);
    for (from, (at, ..)) in kept.iter().enumerate() {
        let (mut ahead, mut seen) = (next[*at].clone(), FxHashSet::default());
        while let Some(node) = ahead.pop() {
            steps += 1;
            if steps > 2 * EDGE_LIMIT {
                let message = format!("the limit is {EDGE_LIMIT} edges between tasks");
                return Err(source.error("digraph", &message, "split the workflow"));
            }
            match places.get(&node) {
                _ if !seen.insert(node) => {}
                Some(&to) => edges.push(Edge { from, to, data: 0.0 }),
                None => ahead.extend(&next[node]),
            }
        }
    }
    edges.sort_by_key(|edge| (edge.from, edge.to));
    let machines = stand_ins();
    Ok(Workflow { tasks, edges, machines, machines_are_past: true, ..Workflow::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::read;

    /// Each task, with those that wait for it.
    fn shape(text: &str) -> Result<String, String> {
        let Workflow { tasks, edges, .. } =
            read(&TextFile::new("dag.dot", text)).map_err(|it| it.to_string())?;
        let line = |(at, task): (usize, &Task)| {
            let next = edges.iter().filter(|it| it.from == at).map(|it| &*tasks[it.to].name);
            format!("{}>{}", task.name, Vec::from_iter(next).join(","))
        };
        Ok(Vec::from_iter(tasks.iter().enumerate().map(line)).join("; "))
    }

    #[test]
    fn nextflows_channels_and_operators_only_join_its_processes() {
        let text = r#"digraph "flow" {
            p0 [shape=point,label="",fixedsize=true,width=0.1,xlabel="Channel.fromPath"];
            p1 [label="RNA:INDEX"]; p0 -> p1 [label="reads"];
            p2 [shape=circle,label="",fixedsize=true,width=0.1,xlabel="collect"];
            p1 -> p2; p2 -> p3; p2 -> p4; p1 -> p3
            p3 [label="QUANT"]; p4 [label="QUANT"]; p5 [shape=point]; p4 -> p5 }"#;
        assert_eq!(
            shape(text).unwrap(),
            "RNA:INDEX>QUANT (p3),QUANT (p4); QUANT (p3)>; QUANT (p4)>"
        );
    }

    #[test]
    fn the_language_is_read_as_graphviz_defines_it() {
        let text = "Building DAG of jobs...\r\nstrict DiGraph {\r\n# 1 \"x\"\n rankdir=LR; /* c */ \
                    \"a \" + \"b\":out:s -> {c; é} -> -1.5 // d\n subgraph s { node [shape=point] x } \
                    edge [a=b][c=d]; c -> x -> y; y [label=<<b>Y</b>>]; c [label=\"\\N\\n\\\"2\\\"\"] }";
        assert_eq!(shape(text).unwrap(), "a b>c \"2\",é; c \"2\">-1.5,Y; é>-1.5; -1.5>; Y>");
    }

    #[test]
    fn what_is_no_workflow_is_refused_with_its_cause() {
        let deep = format!("digraph {}", "{".repeat(100_000));
        for (text, said) in [
            ("graph { a -- b }", "no direction"),
            ("digraph { a -> b -> a }", "a -> b -> a"),
            ("digraph { a -> \"b }", "never ends"),
            ("digraph { a -> b", "expected"),
            ("digraph { a [work=long] }", "not a number"),
            ("digraph { a [work=-1] }", "negative"),
            ("digraph { a } digraph { b }", "one graph"),
            (&deep, "nested"),
        ] {
            assert!(shape(text).unwrap_err().contains(said), "{text:.40}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(text in r#"digraph \{([ab{}\[\]=;:"<>\\é#+\n]|->|/\*|node|subgraph){0,16}\}"#) {
            drop(shape(&text));
        }
    }
}
