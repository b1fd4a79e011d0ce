//! The organization as a Graphviz graph.

use std::fmt::Write;

use super::{Organization, PropertyId};
use crate::model::text::inert;

fn escaped(text: &str) -> String {
    inert(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

impl Organization {
    /// Each box lists these properties. One with a conflict among them has a double, red border.
    pub fn dot(&self, shown: &[PropertyId]) -> String {
        let mut dot = String::from("digraph organization {\n  rankdir=LR;\n  node [shape=box];\n");
        for (id, unit) in self.units.iter().enumerate() {
            let values: Vec<_> = self.values(id).filter(|(it, _)| shown.contains(it)).collect();
            let lines = values.iter().map(|(property, resolved)| {
                let line = format!("{} = {}", self.properties[*property].name, resolved.text());
                format!("{}\\l", escaped(&line))
            });
            let (name, lines) = (escaped(&unit.name), lines.collect::<String>());
            let unsettled = values.iter().any(|(_, resolved)| resolved.value().is_none());
            let style = if unsettled { ", color=red, peripheries=2" } else { "" };
            _ = writeln!(dot, "  \"{name}\" [label=\"{name}\\n{lines}\"{style}];");
            for &parent in &unit.parents {
                _ = writeln!(dot, "  \"{}\" -> \"{name}\";", escaped(self.name(parent)));
            }
        }
        dot + "}\n"
    }
}
