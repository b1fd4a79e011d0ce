//! Kilter's own inventory, in TOML.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::Path;

use regex::Regex;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::groups::GroupResolver;
use super::listed::mentions;
use super::login::check_word;
use super::{Inventory, InventoryError, ListedHosts, find};
use crate::model::name::Login;
use crate::model::{Diagnostic, Host, Labels, NodeName, TextFile, nodeset};
use crate::transport::Timeouts;

/// In an address, stands for the node's name.
const NAME: &str = "{name}";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: Option<u32>,
    cluster: Option<Spanned<String>>,
    slurm: Option<NodeName>,
    sudo: Option<bool>,
    labels_from_name: Vec<Spanned<String>>,
    ssh: Ssh,
    hosts: Vec<HostsTable>,
    groups: BTreeMap<String, Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[hosts]] table with `nodes`")]
struct HostsTable {
    nodes: Spanned<Value>,
    #[serde(default)]
    labels: BTreeMap<String, Spanned<Value>>,
    #[serde(default)]
    ssh: Ssh,
    sudo: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of ssh settings")]
struct Ssh {
    address: Option<Spanned<String>>,
    user: Option<Spanned<String>>,
    port: Option<NonZeroU16>,
    identity_file: Option<String>,
    jump: Option<Spanned<String>>,
}

/// What a file says of every node.
#[derive(Clone, Debug, Default)]
pub struct Defaults {
    login: Login,
    patterns: Vec<Regex>,
}

impl Defaults {
    pub fn is_empty(&self) -> bool {
        self.login == Login::default() && self.patterns.is_empty()
    }

    pub fn host(&self, name: NodeName) -> Host {
        let mut host = Host::from(name);
        set_login(&mut host, &self.login);
        for pattern in &self.patterns {
            let Some(found) = pattern.captures(&host.name) else { continue };
            for label in pattern.capture_names().flatten() {
                host.labels.extend(found.name(label).map(|it| (label.into(), it.as_str().into())));
            }
        }
        host
    }
}

fn set_login(host: &mut Host, login: &Login) {
    let before = std::mem::take(&mut host.login);
    host.login = Login {
        address: login.address.as_ref().map(|it| it.replace(NAME, &host.name)).or(before.address),
        user: login.user.clone().or(before.user),
        port: login.port.or(before.port),
        identity_file: login.identity_file.clone().or(before.identity_file),
        jump: login.jump.clone().or(before.jump),
        sudo: login.sudo.or(before.sudo),
        ..before
    };
}

pub fn parse(file: &TextFile, timeouts: Timeouts) -> Result<Inventory, InventoryError> {
    let document: Document = file.first_version()?;
    if let Some(address) = document.ssh.address.as_ref().filter(|it| !it.get_ref().contains(NAME)) {
        let hint = format!("put {NAME} in it, or move it to one node's entry");
        return Err(file.error(address.span(), "all nodes would share this address", &hint).into());
    }
    let patterns = document.labels_from_name.iter().map(|text| pattern(file, text));
    let defaults = Defaults {
        login: document.ssh.login(file, document.sudo)?,
        patterns: patterns.collect::<Result<_, _>>()?,
    };
    let nothing = Inventory { timeouts, defaults, ..Inventory::default() };
    let mut listed = hosts(file, &document.entries(file)?, &nothing)?;
    let mut inventory = Inventory { hosts: listed.inventory().hosts, ..nothing };
    inventory.cluster = document.cluster.map(|name| cluster(file, name)).transpose()?;
    inventory.slurm = document.slurm.map(|name| inventory.host(name));
    for (pattern, text) in inventory.defaults.patterns.iter().zip(&document.labels_from_name) {
        let hosts = &inventory.hosts;
        if !hosts.is_empty() && !hosts.iter().any(|host| pattern.is_match(&host.name)) {
            let hint = format!("try it on a name such as {}", hosts[0].name);
            return Err(file.error(text.span(), "this pattern matches no node", &hint).into());
        }
    }
    add_groups(file, document.groups, inventory, listed)
}

/// An entry's labels and login, checked.
struct Checked<'a> {
    nodes: &'a Spanned<Value>,
    labels: Labels,
    login: Login,
}

impl Document {
    fn entries(&self, file: &TextFile) -> Result<Vec<Checked<'_>>, Diagnostic> {
        let mut entries = Vec::new();
        for HostsTable { nodes, labels, ssh, sudo } in &self.hosts {
            let labels = labels.iter().map(|(name, value)| match value.get_ref() {
                Value::String(text) => Ok((name.clone(), text.clone())),
                Value::Integer(number) => Ok((name.clone(), number.to_string())),
                _ => Err(file.error(value.span(), "a label is text or a whole number", "quote it")),
            });
            let labels = labels.collect::<Result<_, _>>()?;
            entries.push(Checked { nodes, labels, login: ssh.login(file, *sudo)? });
        }
        Ok(entries)
    }
}

/// A node may stand in several entries; a later one overrides what it sets.
fn hosts(
    file: &TextFile,
    entries: &[Checked],
    nothing: &Inventory,
) -> Result<ListedHosts, InventoryError> {
    let (mut listed, mut resolver) = (ListedHosts::default(), GroupResolver::new(nothing));
    for entry in entries {
        let names = nodes(file, entry.nodes, &mut resolver, &mut listed)?;
        listed.mention(names.len() * mentions(&entry.labels, &entry.login))?;
        if names.len() > 1 && entry.login.address.as_ref().is_some_and(|it| !it.contains(NAME)) {
            let hint = format!("give each its own entry, or put {NAME} in the address");
            return Err(file
                .error(entry.nodes.span(), "these nodes share one address", &hint)
                .into());
        }
        for name in names {
            let host = listed.host(name, |name| nothing.defaults.host(name))?;
            host.labels.extend((*entry.labels).clone());
            set_login(host, &entry.login);
        }
    }
    Ok(listed)
}

/// A group may use labels, and the groups above it.
fn add_groups(
    file: &TextFile,
    groups: BTreeMap<String, Spanned<Value>>,
    mut inventory: Inventory,
    mut listed: ListedHosts,
) -> Result<Inventory, InventoryError> {
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, value)| value.span().start);
    for (name, value) in groups {
        let members = nodes(file, &value, &mut GroupResolver::new(&inventory), &mut listed)?;
        listed.mention(members.len())?;
        let strangers =
            nodeset::fold(members.iter().filter(|it| find(&inventory.hosts, it).is_none()));
        if !strangers.is_empty() {
            let message = format!("no [[hosts]] entry lists {strangers}");
            return Err(file.error(value.span(), &message, "add one, or correct the name").into());
        }
        inventory = inventory.with_groups([(name, members)]);
    }
    Ok(inventory)
}

/// A node set, or a list of them.
fn nodes(
    file: &TextFile,
    value: &Spanned<Value>,
    resolver: &mut GroupResolver,
    listed: &mut ListedHosts,
) -> Result<Vec<NodeName>, InventoryError> {
    let items = value.get_ref().as_array().map_or(std::slice::from_ref(value.get_ref()), |it| it);
    let mut names = Vec::new();
    for item in items {
        let hint = r#"write "cn[001-200]" or ["cn001", "cn002"]"#;
        let text =
            item.as_str().ok_or_else(|| file.error(value.span(), "expected a node set", hint))?;
        names.extend(listed.expand(resolver, text, file, value.span())?);
        if names.len() > nodeset::NODE_LIMIT {
            return Err(InventoryError::TooMany);
        }
    }
    Ok(names)
}

impl Ssh {
    fn login(&self, file: &TextFile, sudo: Option<bool>) -> Result<Login, Diagnostic> {
        let word = |setting, value: &Option<Spanned<String>>| {
            let Some(value) = value else { return Ok(None) };
            let plain = match setting {
                "an address" => value.get_ref().replace(NAME, "name"),
                _ => value.get_ref().clone(),
            };
            check_word(setting, &plain)
                .map_err(|problem| file.error(value.span(), &problem, ""))?;
            Ok::<_, Diagnostic>(Some(value.get_ref().clone()))
        };
        // ssh expands `~` itself. Other paths are relative to the inventory.
        let beside = |key: &String| match Path::new(&file.path).parent() {
            Some(folder) if !key.starts_with('~') => folder.join(key).display().to_string(),
            _ => key.clone(),
        };
        Ok(Login {
            address: word("an address", &self.address)?,
            user: word("a user", &self.user)?,
            port: self.port.map(NonZeroU16::get),
            identity_file: self.identity_file.as_ref().map(beside),
            jump: word("a jump host", &self.jump)?,
            sudo,
            ..Login::default()
        })
    }
}

fn pattern(file: &TextFile, text: &Spanned<String>) -> Result<Regex, Diagnostic> {
    let error =
        |message: &str| file.error(text.span(), message, r"write as '^(?<rack>r\d+)n(?<slot>\d+)'");
    file.need_room_for_regex()?;
    let pattern = Regex::new(text.get_ref()).map_err(|cause| {
        let cause = cause.to_string();
        let cause = cause.rsplit("error: ").next().unwrap_or_default();
        error(&format!("this is not a regular expression: {cause}"))
    })?;
    if pattern.capture_names().flatten().next().is_none() {
        return Err(error("this pattern names no label"));
    }
    Ok(pattern)
}

/// The name becomes that of a folder.
fn cluster(file: &TextFile, name: Spanned<String>) -> Result<String, Diagnostic> {
    let text = name.get_ref();
    let sound = text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if !sound {
        let hint = "use up to 64 letters, digits and . _ -, beginning with a letter or digit";
        return Err(file.error(name.span(), "this cannot name a cluster", hint));
    }
    Ok(name.into_inner())
}
