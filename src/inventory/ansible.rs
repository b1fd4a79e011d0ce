//! Ansible inventories. Ansible itself reads them, so every plugin and variable file works.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::process::Command;

use super::listed::mentions;
use super::login::check_word;
use super::{Inventory, InventoryError, ListedHosts, USUAL_LABELS, ssh_arguments, unusable};
use crate::model::name::Login;
use crate::model::text::clipped;
use crate::model::{Host, Labels, NodeName, TextFile};
use crate::transport::child::{ChildLimits, Unfinished, blocking_output};

/// The list repeats a group's variables for each of its hosts.
const OUTPUT_LIMIT_MB: u64 = 250;

type Variables = BTreeMap<String, Value>;

#[derive(Deserialize)]
struct List<'a> {
    #[serde(rename = "_meta", borrow)]
    meta: Meta<'a>,
    #[serde(flatten)]
    groups: BTreeMap<String, Group>,
}

#[derive(Deserialize)]
struct Meta<'a> {
    /// Read a host at a time, as values take many times the room of their text.
    #[serde(default, borrow)]
    hostvars: BTreeMap<NodeName, &'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    hosts: Vec<Value>,
    children: Vec<String>,
}

pub fn run(path: &Path, deadline: Duration) -> Result<Inventory, InventoryError> {
    let absolute = std::path::absolute(path).map_err(|error| unusable(path, error.to_string()))?;
    let mut command = Command::new("ansible-inventory");
    command
        .args(["--list".as_ref(), "-i".as_ref(), absolute.as_os_str()])
        // Otherwise a file that Ansible cannot parse gives a warning and a shorter list.
        .env("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")
        .env("ANSIBLE_INVENTORY_EXPORT", "false")
        .env("ANSIBLE_NOCOLOR", "true");
    let output = blocking_output(command, ChildLimits { deadline, output_mb: OUTPUT_LIMIT_MB });
    let output = output.map_err(|why| {
        let problem = match why {
            Unfinished::Io(error) if error.kind() == ErrorKind::NotFound => {
                "reading an Ansible inventory takes ansible-inventory; install ansible-core, or \
                 name a file with the output of `ansible-inventory --list`"
                    .to_owned()
            }
            Unfinished::Late(_) => format!(
                "ansible-inventory {why}; give it a file for any password that it would ask for, \
                 or raise ansible_seconds under [timeouts]"
            ),
            _ => format!("ansible-inventory {why}"),
        };
        unusable(path, problem)
    })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr[..output.stderr.len().min(1 << 20)]);
        return Err(unusable(
            path,
            format!("ansible-inventory cannot read it:\n{}", clipped(said.trim(), 4_000)),
        ));
    }
    parse(&TextFile::new(path.display().to_string(), String::from_utf8_lossy(&output.stdout)))
}

pub fn parse(file: &TextFile) -> Result<Inventory, InventoryError> {
    let bad = |problem: String| unusable(file.path.as_ref(), problem);
    file.need_room_for_json()?;
    // The text is not quoted in the error, as variables may hold passwords.
    let list: List = serde_json::from_str(&file.text).map_err(|error| bad(error.to_string()))?;
    let (mut listed, mut own) = (ListedHosts::default(), BTreeMap::new());
    for (group, Group { hosts, .. }) in &list.groups {
        let name = |host| text(host).unwrap_or_default().parse::<NodeName>();
        let names = hosts.iter().map(name).collect::<Result<Vec<_>, _>>();
        let names = names.map_err(|error| bad(error.to_string()))?;
        names.iter().try_for_each(|name| listed.host(name.clone(), Host::from).map(drop))?;
        own.insert(group, names);
    }
    let mut passed_over = BTreeMap::<String, Vec<NodeName>>::new();
    for (name, variables) in list.meta.hostvars {
        let bad = |problem: String| bad(format!("{name}: {problem}"));
        let variables: Variables = serde_json::from_str(variables.get())
            .map_err(|_| bad("its variables are not a mapping".to_owned()))?;
        let note = |problem| passed_over.entry(problem).or_default().push(name.clone());
        let (labels, login) = (labels(&variables), login(&variables, note).map_err(bad)?);
        listed.mention(mentions(&labels, &login))?;
        *listed.host(name.clone(), Host::from)? = Host { name: name.clone(), labels, login };
    }
    listed.warnings.extend(passed_over.into_iter().map(|(problem, nodes)| {
        let (path, nodes) = (&file.path, crate::model::nodeset::fold(&nodes));
        format!("{path}: {nodes}: {problem}. That is left out, so say it in ssh's configuration")
    }));
    // Ansible gives an empty group no entry, but lists it as a child.
    let children = |group: &String| list.groups.get(group).into_iter().flat_map(|it| &it.children);
    let names: BTreeSet<_> =
        list.groups.keys().chain(list.groups.keys().flat_map(children)).collect();
    let mut groups = Vec::new();
    for group in names {
        let (mut family, mut waiting) = (BTreeSet::new(), vec![group]);
        while let Some(next) = waiting.pop() {
            if family.insert(next) {
                waiting.extend(children(next));
            }
        }
        let members: Vec<_> =
            family.iter().filter_map(|it| own.get(it)).flatten().cloned().collect();
        listed.mention(family.len() + members.len() - own.get(group).map_or(0, Vec::len))?;
        groups.push((group.clone(), members));
    }
    Ok(listed.inventory().with_groups(groups))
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
    let usual = variables.iter().filter(|(name, _)| USUAL_LABELS.contains(&name.as_str()));
    let declared = variables.get("kilter_labels").and_then(Value::as_object).into_iter().flatten();
    let label = |(name, value): (&String, &Value)| Some((name.clone(), text(value)?));
    usual.chain(declared).filter_map(label).filter(|(_, value)| !value.contains("{{")).collect()
}

/// What cannot be followed is told to `passed_over`: one host's arguments must not cost the inventory.
fn login(variables: &Variables, mut passed_over: impl FnMut(String)) -> Result<Login, String> {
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
    let program = variables.get("ansible_ssh_executable").and_then(text);
    if program.is_some_and(|it| it != "ssh" && !it.ends_with("/bin/ssh")) {
        passed_over("Kilter cannot follow ansible_ssh_executable".to_owned());
    }
    let is_no = |value: &str| matches!(&*value.to_lowercase(), "false" | "no" | "off" | "0");
    let mut login = Login {
        address: word("ansible_host", get("host")?)?,
        identity_file: get("private_key_file")?,
        sudo: variables.get("ansible_become").and_then(text).filter(|it| is_no(it)).map(|_| false),
        ..Login::default()
    };
    let mut add = |login: &mut Login, suffix: &str| {
        // Some templates among the arguments do no harm.
        let arguments = match variables.get(&format!("ansible_ssh_{suffix}")).and_then(text) {
            Some(arguments) => arguments,
            None => get(suffix)?.unwrap_or_default(),
        };
        for problem in ssh_arguments::add(login, &arguments) {
            passed_over(format!("in ansible_ssh_{suffix}, {problem}"));
        }
        Ok::<_, String>(())
    };
    // In the order of Ansible's own command line.
    add(&mut login, "args")?;
    let port = get("port")?.map(|port| ssh_arguments::port(&port)).transpose()?;
    login.port = login.port.or(port);
    login.user = login.user.take().or(word("ansible_user", get("user")?)?);
    add(&mut login, "common_args")?;
    add(&mut login, "extra_args")?;
    Ok(login)
}
