//! The arguments that an Ansible inventory gives ssh, as settings of a login.

use super::login::check_word;
use crate::model::name::Login;

/// Each flag of ssh(1) with the setting that it stands for. One without a value takes the next word.
const FLAGS: [(char, &str, &str); 25] = [
    ('4', "AddressFamily", "inet"),
    ('6', "AddressFamily", "inet6"),
    ('A', "ForwardAgent", "yes"),
    ('a', "ForwardAgent", "no"),
    ('B', "BindInterface", ""),
    ('b', "BindAddress", ""),
    ('C', "Compression", "yes"),
    ('c', "Ciphers", ""),
    ('I', "PKCS11Provider", ""),
    ('i', "IdentityFile", ""),
    ('J', "ProxyJump", ""),
    ('K', "GSSAPIAuthentication", "yes"),
    ('k', "GSSAPIDelegateCredentials", "no"),
    ('l', "User", ""),
    ('M', "ControlMaster", "yes"),
    ('m', "MACs", ""),
    ('p', "Port", ""),
    ('q', "LogLevel", "QUIET"),
    ('S', "ControlPath", ""),
    ('T', "RequestTTY", "no"),
    ('t', "RequestTTY", "yes"),
    ('v', "LogLevel", "DEBUG"),
    ('X', "ForwardX11", "yes"),
    ('x', "ForwardX11", "no"),
    ('Y', "ForwardX11", "yes"),
];

const TEMPLATE: &str = "only a playbook can fill in a template; give it a plain value";

pub fn port(text: &str) -> Result<u16, String> {
    text.parse().ok().filter(|&port| port != 0).ok_or(format!("{text:?} cannot be a port"))
}

/// The flags that take a value and have no bearing on a login, as those for forwarding ports.
const IDLE_WITH_VALUE: &str = "DEeLOQRWw";

/// Adds arguments to a login, and gives what is wrong with those that it cannot follow. As in ssh,
/// the first value that a setting gets stands.
pub fn add(login: &mut Login, arguments: &str) -> Vec<String> {
    let arguments = arguments.replace("{{ ", "{{").replace(" }}", "}}");
    let Some(words) = shlex::split(&arguments) else { return vec!["a quote is not closed".into()] };
    let (mut words, mut problems) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        problems.extend(add_word(login, &word, &mut words).err());
    }
    problems
}

fn add_word(
    login: &mut Login,
    word: &str,
    words: &mut impl Iterator<Item = String>,
) -> Result<(), String> {
    if word.starts_with("{{") {
        return Err(TEMPLATE.to_owned());
    }
    // The word is not shown, as it may be a secret.
    let mut flags = word
        .strip_prefix('-')
        .ok_or("a word is no option of ssh; put quotes around a value that has spaces")?
        .chars();
    while let Some(flag) = flags.next() {
        let mut value = || match std::mem::replace(&mut flags, "".chars()).as_str() {
            "" => words.next().ok_or(format!("-{flag} lacks its value")),
            attached => Ok(attached.to_owned()),
        };
        match (flag, FLAGS.iter().find(|it| it.0 == flag)) {
            // Kilter decides what ssh reads as its input.
            ('n', _) => {}
            ('F', _) => match value()? {
                file if file.contains("{{") => return Err(TEMPLATE.to_owned()),
                file => login.ssh_options.push(format!("-F{file}")),
            },
            ('o', _) => {
                let option = value()?;
                let (name, value) = option.trim().split_once(['=', ' ', '\t']).unwrap_or_default();
                set(login, name, value.trim_start_matches(['=', ' ', '\t']))?;
            }
            (_, Some((_, name, ""))) => match value()? {
                spaced if spaced.contains(' ') => set(login, name, &format!("\"{spaced}\""))?,
                word => set(login, name, &word)?,
            },
            (_, Some((_, name, value))) => set(login, name, value)?,
            (_, None) if IDLE_WITH_VALUE.contains(flag) => drop(value()?),
            (_, None) => return Err(format!("Kilter cannot follow ssh's -{flag}")),
        }
    }
    Ok(())
}

fn set(login: &mut Login, name: &str, value: &str) -> Result<(), String> {
    let bare = value.trim_matches('"');
    let word = |setting| check_word(setting, bare).map(|()| bare.to_owned());
    // Of ProxyJump and ProxyCommand, too, the first stands.
    let is_proxied = login.jump.is_some()
        || login.ssh_option_names().any(|it| it.eq_ignore_ascii_case("ProxyCommand"));
    match &*name.to_lowercase() {
        _ if name.is_empty() || value.is_empty() => return Err("-o takes NAME=VALUE".to_owned()),
        // These only share a connection, which Kilter does anyway.
        "controlmaster" | "controlpath" | "controlpersist" if value.contains("{{") => {}
        _ if value.contains("{{") => return Err(format!("for {name}, {TEMPLATE}")),
        "proxyjump" | "proxycommand" if is_proxied => {}
        "proxyjump" => login.jump = Some(word("a jump host")?),
        "user" => _ = login.user.get_or_insert(word("a user")?),
        "port" => _ = login.port.get_or_insert(port(bare)?),
        _ => login.ssh_options.push(format!("-o{name}={value}")),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(arguments: &str) -> Result<Login, String> {
        let mut login = Login::default();
        add(&mut login, arguments).into_iter().next().map_or(Ok(login), Err)
    }

    #[test]
    fn arguments_are_read_as_ssh_reads_them() {
        let login = read(
            "-4Cp2222 -o 'User ops' -l root -i 'my key' -F cfg -oProxyCommand='nc %h %p' -J gate",
        )
        .unwrap();
        assert_eq!(
            (login.port, login.user.as_deref(), login.jump),
            (Some(2222), Some("ops"), None)
        );
        assert_eq!(
            login.ssh_options,
            [
                "-oAddressFamily=inet",
                "-oCompression=yes",
                "-oIdentityFile=\"my key\"",
                "-Fcfg",
                "-oProxyCommand=nc %h %p"
            ]
        );
    }

    #[test]
    fn what_has_no_bearing_on_a_login_is_passed_over() {
        assert_eq!(read("-n -L 80:web:80 -o ControlPath={{ folder }}/%C"), Ok(Login::default()));
    }

    #[test]
    fn what_cannot_be_followed_is_named() {
        for (arguments, words) in [
            ("-o ProxyJump={{ gate }}", "template"),
            ("-CN", "ssh's -N"),
            ("-o ProxyCommand=ssh gate", "put quotes"),
            ("-o 'User=a", "not closed"),
            ("-J", "lacks its value"),
            ("-o Port", "NAME=VALUE"),
            ("-p 0", "cannot be a port"),
        ] {
            assert!(read(arguments).unwrap_err().contains(words), "{arguments}");
        }
    }
}
