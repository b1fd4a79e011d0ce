//! What `@name` and wildcards stand for: the inventory's groups, then its labels, then ClusterShell's.

use std::collections::{BTreeMap, HashMap};

use wildmatch::WildMatch;

use super::Inventory;
use super::clustershell::GroupSources;
use crate::model::NodeName;
use crate::model::diagnostic::did_you_mean;
use crate::model::nodeset::{self, BadNodeSet, Reference, SyntaxFault};
use crate::model::text::some_of;

/// How deep ClusterShell's groups may nest.
const DEPTH_LIMIT: usize = 32;
/// Each label and wildcard goes through all hosts, and a range can write thousands of them.
const SEARCH_LIMIT: usize = 500 * nodeset::NODE_LIMIT;

type Members = Result<Vec<NodeName>, SyntaxFault>;

/// Expands group references, each once, and refuses those that go round in a circle.
pub struct GroupResolver<'a> {
    inventory: &'a Inventory,
    /// Read when first needed.
    sources: Option<GroupSources>,
    /// ClusterShell's groups as `source:group`: those done, and those being worked out.
    done: HashMap<String, Vec<NodeName>>,
    open: Vec<String>,
    searched: usize,
}

impl<'a> GroupResolver<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let sources = inventory.self_contained.then(GroupSources::default);
        Self { inventory, sources, done: HashMap::new(), open: Vec::new(), searched: 0 }
    }

    pub fn expand(&mut self, expression: &str) -> Result<Vec<NodeName>, BadNodeSet> {
        nodeset::expand_with(expression, |reference| match reference {
            Reference::Group(name) => self.group(name),
            Reference::Wildcard(pattern) => matching(pattern, self.group("*")?),
        })
    }

    fn group(&mut self, name: &str) -> Members {
        let Inventory { hosts, groups, .. } = self.inventory;
        if let Some(members) = groups.get(name) {
            return Ok(members.clone());
        }
        self.searched += hosts.len();
        if self.searched > SEARCH_LIMIT {
            let message =
                format!("labels and wildcards are tried on nodes over {SEARCH_LIMIT} times");
            return Err(SyntaxFault::new(message, "write fewer, or name the nodes"));
        }
        if let Some(members) = self.labelled(name)? {
            return Ok(members);
        }
        if matches!(name, "*" | "all") && !hosts.is_empty() {
            return Ok(hosts.iter().map(|host| host.name.clone()).collect());
        }
        self.site_group(name, None)
    }

    /// `label:value`, or a bare value if all labels that have it agree on its nodes.
    fn labelled(&self, name: &str) -> Result<Option<Vec<NodeName>>, SyntaxFault> {
        let (wanted_label, wanted) = split_source(name);
        let mut by_label = BTreeMap::<&str, Vec<NodeName>>::new();
        for host in &self.inventory.hosts {
            for (label, value) in &host.labels {
                if value == wanted && wanted_label.is_none_or(|wanted| wanted == label) {
                    by_label.entry(label).or_default().push(host.name.clone());
                }
            }
        }
        let first = by_label.values().next();
        if by_label.values().any(|members| Some(members) != first) {
            let choices: Vec<_> = by_label.keys().map(|label| format!("@{label}:{name}")).collect();
            let message = format!("several labels have the value {name}, on different nodes");
            return Err(SyntaxFault::new(message, format!("write {}", choices.join(" or "))));
        }
        Ok(by_label.into_values().next())
    }

    fn sources(&mut self) -> Result<&GroupSources, SyntaxFault> {
        let sources = self
            .sources
            .take()
            .map_or_else(|| GroupSources::of_this_machine(self.inventory.timeouts.group()), Ok)?;
        Ok(self.sources.insert(sources))
    }

    /// A bare name within a source's group means a group of that source.
    fn site_group(&mut self, name: &str, within: Option<&str>) -> Members {
        let (source, group) = split_source(name);
        let default = self.sources()?.default.clone();
        let source = source.or(within).unwrap_or(&default);
        let full_name = format!("{source}:{group}");
        if let Some(members) = self.done.get(&full_name) {
            return Ok(members.clone());
        }
        if self.open.contains(&full_name) || self.open.len() >= DEPTH_LIMIT {
            let message = format!("@{full_name} contains itself, or nests over {DEPTH_LIMIT} deep");
            return Err(SyntaxFault::new(message, "correct ClusterShell's groups"));
        }
        let Some(expression) = self.sources()?.definition(source, group)? else {
            return Err(self.unknown(name, source));
        };
        self.open.push(full_name.clone());
        let members = nodeset::expand_with(&expression, |reference| match reference {
            Reference::Group(name) => self.site_group(name, Some(source)),
            Reference::Wildcard(pattern) => matching(pattern, self.site_group("*", Some(source))?),
        });
        self.open.pop();
        let members = members.map_err(|BadNodeSet { fault, .. }| {
            SyntaxFault::new(
                format!("in ClusterShell's @{full_name}: {}", fault.message),
                fault.hint,
            )
        })?;
        self.done.insert(full_name, members.clone());
        Ok(members)
    }

    fn unknown(&self, name: &str, source: &str) -> SyntaxFault {
        if name == "*" {
            return SyntaxFault::new("there is no list of all nodes", "name an inventory with -i");
        }
        let mut known: Vec<String> = self
            .inventory
            .groups_among(&self.inventory.hosts)
            .unwrap_or_default()
            .into_keys()
            .collect();
        known.extend(self.sources.iter().flat_map(|sources| sources.names(source)));
        if known.is_empty() {
            let hint =
                "groups come from an inventory (-i FILE), or from ClusterShell's groups.conf";
            return SyntaxFault::new(format!("there is no group @{name}"), hint);
        }
        // Of a bare name, the part after the colon is what was mistyped.
        let spelled = |known| if name.contains(':') { known } else { split_source(known).1 };
        let exact = known.iter().find(|known| split_source(known).1 == name);
        let hint = exact
            .map(|known| format!("did you mean `{known}`?"))
            .or_else(|| did_you_mean(name, known.iter().map(|known| spelled(known))))
            .unwrap_or_else(|| {
                format!("there are {}", some_of(known.iter().map(|it| format!("@{it}")), 5))
            });
        SyntaxFault::new(format!("there is no group @{name}"), hint)
    }
}

fn split_source(name: &str) -> (Option<&str>, &str) {
    name.split_once(':').map_or((None, name), |(source, group)| (Some(source), group))
}

fn matching(pattern: &str, mut names: Vec<NodeName>) -> Members {
    let wildcard = WildMatch::new(pattern);
    names.retain(|name| wildcard.matches(name));
    if names.is_empty() {
        return Err(SyntaxFault::new(
            format!("no node matches {pattern}"),
            "`kilter hosts` lists them",
        ));
    }
    Ok(names)
}
