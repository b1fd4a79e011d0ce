//! Telling an inventory's format: by its name, or else by what it holds.

use std::path::Path;

use super::{Inventory, InventoryError, ansible, lists, native, unusable};
use crate::model::TextFile;
use crate::transport::Timeouts;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Native,
    HostList,
    Genders,
    Ansible,
    /// What `ansible-inventory --list` printed.
    AnsibleList,
}

pub fn read(path: &Path, timeouts: Timeouts) -> Result<Inventory, InventoryError> {
    let inventory = if path.is_dir() {
        ansible::run(path, timeouts.ansible())?
    } else {
        let file = TextFile::read(path)?;
        let explain = |error| lists::explain(&file, error);
        match format(path, &file.text) {
            Format::Native => native::parse(&file, timeouts)?,
            Format::HostList => lists::host_list(&file, timeouts).map_err(explain)?,
            Format::Genders => lists::genders(&file).map_err(explain)?,
            Format::Ansible => ansible::run(path, timeouts.ansible())?,
            Format::AnsibleList => ansible::parse(&file)?,
        }
    };
    // One without hosts is of use for its ssh settings, or to say where Slurm is.
    if inventory.hosts.is_empty() && inventory.slurm.is_none() && inventory.defaults.is_empty() {
        return Err(unusable(path, "this inventory lists no hosts"));
    }
    Ok(inventory)
}

fn format(path: &Path, text: &str) -> Format {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let any_line = |test: fn(&str) -> bool| lists::lines(text).any(|(_, line)| test(line));
    match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
        "toml" => Format::Native,
        "ini" | "yml" | "yaml" => Format::Ansible,
        _ if text.starts_with("#!") => Format::Ansible,
        _ if text.trim_start().starts_with('{') && text.contains("\"_meta\"") => {
            Format::AnsibleList
        }
        "json" => Format::Ansible,
        _ if name.contains("genders") => Format::Genders,
        _ if any_line(|line| line == "[[hosts]]") => Format::Native,
        _ if any_line(is_ansible) => Format::Ansible,
        _ if any_line(|line| line.contains('=')) => Format::Genders,
        _ => Format::HostList,
    }
}

/// A section of the INI form, a mapping of the YAML form, or a variable of either.
fn is_ansible(line: &str) -> bool {
    let section = line.strip_prefix('[').is_some_and(|rest| {
        rest.ends_with(']') && rest.starts_with(char::is_alphabetic) && !rest.contains("::")
    });
    section || line == "hosts:" || line.contains(" ansible_")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_name_decides_and_then_the_content() {
        for (name, text, expected) in [
            ("HOSTS.TOML", "", Format::Native),
            ("63", "[[hosts]]\nnodes = 'n1'", Format::Native),
            ("genders", "n1 compute", Format::Genders),
            ("hostfile", "n1 slots=4", Format::Genders),
            ("hosts", "[gpu]\ng[01:04]", Format::Ansible),
            ("hosts", "n1 ansible_port=22", Format::Ansible),
            ("hosts", "all:\n  hosts:\n    n1:", Format::Ansible),
            ("saved", r#"{"_meta": {}}"#, Format::AnsibleList),
            ("nodes.txt", "n[1-4] # [gpu] a=b\nfd00::1", Format::HostList),
        ] {
            assert_eq!(format(Path::new(name), text), expected, "{text}");
        }
    }

    #[test]
    fn a_header_hides_no_node_and_invents_none() {
        let read = |text: &str| lists::host_list(&TextFile::new("f", text), Timeouts::default());
        for (text, nodes, warnings) in [
            ("hostname,ipv4,rack\ncn1,10.0.0.1,r1", "cn1", 0),
            ("Birch, 2026\n;;\nHostname;Serial #;Rack\ncn1;7;r1", "cn1", 0),
            ("cn1\ncn2\nhost,gateway\ncn3", "cn[1-3],gateway,host", 0),
            ("cn1,r1\ncn2,r2\nlogin1", "cn[1-2],login1,r[1-2]", 1),
            ("cn1:16,cn2:16", "cn[1-2]", 0),
        ] {
            let found = read(text).unwrap();
            let folded = crate::model::nodeset::fold(found.hosts.iter().map(|host| &host.name));
            assert_eq!((&*folded, found.warnings.len()), (nodes, warnings), "{text}");
        }
        let refusal = read("cn[1-9]\nhostname,rack\ngpu1,r1").unwrap_err().to_string();
        assert!(refusal.contains("above a table's header"), "{refusal}");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_gives_hosts_or_a_message(text in "(?s)[n1\\[\\],=%# \t\r\né\"{}:-]{0,30}|[^@*?]{0,30}") {
            let file = TextFile::new("f", text);
            let timeouts = Timeouts::default();
            for read in [native::parse(&file, timeouts), lists::host_list(&file, timeouts), lists::genders(&file), ansible::parse(&file)] {
                match read {
                    Ok(found) => prop_assert!(found.hosts.is_sorted_by(|a, b| a.name < b.name)),
                    Err(error) => prop_assert!(error.to_string().contains("f:"), "{error}"),
                }
            }
        }
    }
}
