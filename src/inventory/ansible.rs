//! Ansible inventories. Ansible itself reads them, so every plugin and variable file works.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::Value;

use super::login::check_word;
use super::{Inventory, InventoryError, Listed, unusable};
use crate::model::name::Login;
use crate::model::{Host, Labels, NodeName, TextFile};

/// Other variables may hold secrets, and labels end up in recordings.
const LABELS: [&str; 5] = ["rack", "slot", "switch", "role", "pool"];

type Variables = BTreeMap<String, Value>;

#[derive(Deserialize)]
struct List {
    #[serde(rename = "_meta")]
    meta: Meta,
    #[serde(flatten)]
    groups: BTreeMap<String, Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Meta {
    hostvars: BTreeMap<NodeName, Variables>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    hosts: Vec<Value>,
    children: Vec<String>,
}

pub fn run(path: &Path) -> Result<Inventory, InventoryError> {
    let absolute = std::path::absolute(path).map_err(|error| unusable(path, error.to_string()))?;
    let output = Command::new("ansible-inventory")
        .args(["--list".as_ref(), "-i".as_ref(), absolute.as_os_str()])
        // Otherwise a file that Ansible cannot parse gives a warning and a shorter list.
        .env("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")
        .env("ANSIBLE_INVENTORY_EXPORT", "false")
        .env("ANSIBLE_NOCOLOR", "true")
        .stdin(Stdio::null())
        .output()
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => unusable(
                path,
                "reading an Ansible inventory takes ansible-inventory; install ansible-core, or \
                 name a file with the output of `ansible-inventory --list`",
            ),
            _ => unusable(path, format!("cannot run ansible-inventory: {error}")),
        })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(unusable(path, format!("ansible-inventory cannot read it:\n{}", said.trim())));
    }
    parse(&TextFile::new(path.display().to_string(), String::from_utf8_lossy(&output.stdout)))
}

pub fn parse(file: &TextFile) -> Result<Inventory, InventoryError> {
    let bad = |problem: String| unusable(file.path.as_ref(), problem);
    // The text is not quoted in the error, as variables may hold passwords.
    let list: List = serde_json::from_str(&file.text).map_err(|error| bad(error.to_string()))?;
    let (mut listed, mut own) = (Listed::default(), BTreeMap::new());
    for (group, Group { hosts, .. }) in &list.groups {
        let name = |host| text(host).unwrap_or_default().parse::<NodeName>();
        let names = hosts.iter().map(name).collect::<Result<Vec<_>, _>>();
        let names = names.map_err(|error| bad(error.to_string()))?;
        names.iter().try_for_each(|name| listed.host(name.clone(), Host::from).map(drop))?;
        own.insert(group, names);
    }
    for (name, variables) in list.meta.hostvars {
        let host = listed.host(name, Host::from)?;
        host.labels = labels(&variables);
        host.login =
            login(&variables).map_err(|problem| bad(format!("{}: {problem}", host.name)))?;
    }
    // Ansible gives an empty group no entry, but lists it as a child.
    let children = |group: &String| list.groups.get(group).into_iter().flat_map(|it| &it.children);
    let names: BTreeSet<_> =
        list.groups.keys().chain(list.groups.keys().flat_map(children)).collect();
    let groups = names.into_iter().map(|group| {
        let (mut family, mut waiting) = (BTreeSet::new(), vec![group]);
        while let Some(next) = waiting.pop() {
            if family.insert(next) {
                waiting.extend(children(next));
            }
        }
        (group.clone(), family.iter().filter_map(|it| own.get(it)).flatten().cloned().collect())
    });
    Ok(listed.into_inventory().with_groups(groups))
}

/// A scalar. Ansible wraps text that came from a plugin or a script.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => text(value.get("__ansible_unsafe")?),
    }
}

fn labels(variables: &Variables) -> Labels {
    let usual = variables.iter().filter(|(name, _)| LABELS.contains(&name.as_str()));
    let declared = variables.get("kilter_labels").and_then(Value::as_object).into_iter().flatten();
    let label = |(name, value): (&String, &Value)| Some((name.clone(), text(value)?));
    usual.chain(declared).filter_map(label).filter(|(_, value)| !value.contains("{{")).collect()
}

fn login(variables: &Variables) -> Result<Login, String> {
    // Where a variable has two spellings, Ansible prefers the one with `ssh_`.
    let get = |suffix: &str| {
        let names = [format!("ansible_ssh_{suffix}"), format!("ansible_{suffix}")];
        let found = names.iter().find_map(|name| variables.get_key_value(name));
        let Some((name, value)) = found.filter(|(_, value)| !value.is_null()) else {
            return Ok(None);
        };
        text(value).filter(|text| !text.contains("{{")).map(Some).ok_or_else(|| {
            format!("{name} is a template or a secret, which only a playbook can fill in; give it a plain value")
        })
    };
    let word = |setting: &str, value: Option<String>| {
        value.map(|value| check_word(setting, &value).map(|()| value)).transpose()
    };
    let port = get("port")?.map(|port| {
        port.parse()
            .ok()
            .filter(|&port| port != 0)
            .ok_or(format!("{port:?} cannot be ansible_port"))
    });
    let arguments = [get("common_args")?, get("extra_args")?];
    let is_no = |value: &str| matches!(&*value.to_lowercase(), "false" | "no" | "off" | "0");
    Ok(Login {
        address: word("ansible_host", get("host")?)?,
        user: word("ansible_user", get("user")?)?,
        port: port.transpose()?,
        identity_file: get("private_key_file")?,
        jump: word("a jump host", arguments.iter().flatten().find_map(|it| jump_host(it)))?,
        sudo: variables.get("ansible_become").and_then(text).filter(|it| is_no(it)).map(|_| false),
        ..Login::default()
    })
}

/// From `-J HOST` or `-o ProxyJump=HOST`.
fn jump_host(arguments: &str) -> Option<String> {
    let mut words = shlex::split(arguments)?.into_iter();
    while let Some(word) = words.next() {
        let Some((flag @ ("-J" | "-o"), attached)) = word.split_at_checked(2) else { continue };
        let value = if attached.is_empty() { words.next()? } else { attached.to_owned() };
        match value.split_once(['=', ' ']) {
            _ if flag == "-J" => return Some(value),
            Some((option, host)) if option.eq_ignore_ascii_case("ProxyJump") => {
                return Some(host.trim().to_owned());
            }
            _ => {}
        }
    }
    None
}
