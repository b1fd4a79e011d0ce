//! ClusterShell node sets: `cn[001-200]!cn017`.

use super::NodeName;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadNodeSet(String);

/// The names in an expression without groups, in order.
pub fn expand(expression: &str) -> Result<Vec<NodeName>, BadNodeSet> {
    let set: nodeset::NodeSet =
        expression.parse().map_err(|error| BadNodeSet(format!("{error}")))?;
    let names = set.iter().map(|name| name.parse().map_err(|error| BadNodeSet(format!("{error}"))));
    let mut names = names.collect::<Result<Vec<NodeName>, _>>()?;
    names.sort();
    Ok(names)
}

/// A short expression for exactly these names.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a NodeName>) -> String {
    let list = names.into_iter().map(|name| &**name).collect::<Vec<_>>().join(",");
    list.parse::<nodeset::NodeSet>().map_or(list, |set| set.to_string())
}
