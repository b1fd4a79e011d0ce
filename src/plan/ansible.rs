//! A plan as an Ansible playbook, for sites where every change goes through Ansible.
//!
//! Whatever came from a node is tagged `!unsafe`, which keeps Ansible from reading it as Jinja.

use indexmap::IndexMap;

use super::changes::PlannedChange;
use super::{EditLine, Plan, ReplaceFile, SetValue, StepAction};
use crate::model::NodeName;
use crate::model::change::{IDLE_LOAD, setting};
use crate::model::text::sha256;

/// A YAML string in printable ASCII, which is never a template.
fn literal(text: &str) -> String {
    let mut yaml = String::from("!unsafe \"");
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\t' => yaml.extend(c.escape_default()),
            ' '..='~' => yaml.push(c),
            _ => yaml += &format!("\\U{:08x}", u32::from(c)),
        }
    }
    yaml + "\""
}

fn list<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    format!("[{}]", items.into_iter().map(literal).collect::<Vec<_>>().join(", "))
}

/// One play for each change, with a canary and then waves of `wave` nodes.
pub fn playbook(plan: &Plan, changes: &[PlannedChange], wave: usize) -> String {
    let mut yaml = String::from(
        "# A Kilter plan. Each task leaves alone what has changed since the plan was made.\n",
    );
    let mut plays = String::new();
    for change in changes.iter().filter(|change| !change.skipped) {
        // Nodes with more CPUs have more files for the same change.
        let mut paths: IndexMap<&NodeName, Vec<&str>> = IndexMap::new();
        for step in change.steps.iter().map(|&at| &plan.steps[at]) {
            if let Some(node) = step.target.node() {
                paths.entry(node).or_default().extend(step.action.path());
            }
        }
        let mut hosts: IndexMap<Vec<&str>, Vec<&str>> = IndexMap::new();
        for (node, paths) in paths {
            hosts.entry(paths).or_default().push(node);
        }
        for (paths, hosts) in hosts {
            let (name, hosts) = (literal(&change.subject), list(hosts));
            plays += &format!(
                "
- name: {name}
  hosts: {hosts}
  become: true
  gather_facts: false
  any_errors_fatal: true
  serial: [1, {wave}]
  tasks:"
            );
            if change.needs_idle {
                plays += &only_if_idle();
            }
            plays += &match &plan.steps[change.steps[0]].action {
                StepAction::SetValue(set) => set_value(set, paths),
                StepAction::EditLine(edit) => edit_line(edit),
                StepAction::ReplaceFile(file) => replace_file(file),
                // The engine refuses to export a plan that holds one of these.
                StepAction::Slurm(_) | StepAction::Sense(_) | StepAction::Reconfigure {} => {
                    String::new()
                }
            };
        }
    }
    yaml += if plays.is_empty() { "[]\n" } else { &plays };
    yaml
}

fn only_if_idle() -> String {
    format!(
        "
    - name: Require an idle node
      ansible.builtin.command: cat /proc/loadavg
      register: load
      check_mode: false
      changed_when: false
      failed_when: load.stdout.split()[0] | float >= {IDLE_LOAD}"
    )
}

fn set_value(set: &SetValue, paths: Vec<&str>) -> String {
    let (paths, from, to) = (list(paths), literal(&setting(&set.from)), literal(&set.to));
    format!(
        r#"
    - name: Read the running value
      ansible.builtin.command:
        argv: [cat, "{{{{ item }}}}"]
      loop: {paths}
      register: running
      check_mode: false
      changed_when: false
    - name: Set the running value
      ansible.builtin.command:
        argv: [tee, "{{{{ item.item }}}}"]
        stdin: {to}
      loop: "{{{{ running.results }}}}"
      loop_control:
        label: "{{{{ item.item }}}}"
      vars:
        old: {from}
      when: item.stdout.split() == old.split() or '[' ~ old ~ ']' in item.stdout.split()
"#
    )
}

fn edit_line(edit: &EditLine) -> String {
    let path = literal(&edit.path);
    let how = match edit.old_line() {
        // With backrefs, nothing is added when the old line has gone; backslashes are then escapes.
        Some(old) => format!(
            "regexp: {}\n        line: {}\n        backrefs: true",
            literal(&format!("^{}\\r?$", regex::escape(old))),
            literal(&edit.to.replace('\\', "\\\\")),
        ),
        None => format!("line: {}\n        create: true", literal(&edit.to)),
    };
    format!(
        "
    - name: Edit the line
      ansible.builtin.lineinfile:
        path: {path}
        {how}
"
    )
}

fn replace_file(file: &ReplaceFile) -> String {
    let (path, to) = (literal(&file.path), literal(&file.to));
    let unchanged = match &file.from {
        Some(text) => format!("found.stat.checksum | default('') == '{}'", sha256(text.as_bytes())),
        None => "not found.stat.exists".to_owned(),
    };
    format!(
        "
    - name: Hash the file
      ansible.builtin.stat:
        path: {path}
        follow: true
        checksum_algorithm: sha256
      register: found
    - name: Replace the file
      ansible.builtin.copy:
        dest: {path}
        content: {to}
        follow: true
      when: {unchanged}
"
    )
}
