//! What a simulated node makes of an admin's command: a few that only read, and no shell syntax.

use crate::model::request::Output;

const KNOWN: &str = "a simulated node has no shell, and knows only these: cat FILE, echo TEXT, \
    false, hostname, rpm -qa, sysctl -n NAME, true, uname -r\n";

/// `file` gives the node's files, and `program` runs what its probes do.
pub fn run(
    command: &str,
    file: impl Fn(&str) -> Option<String>,
    program: impl Fn(&str) -> Output,
) -> Output {
    let printed = |stdout| Output { stdout, ..Output::default() };
    let cat = |path: &str| {
        let stderr = format!("{path}: No such file or directory\n");
        file(path).map_or(Output { status: 1, stderr, ..Output::default() }, printed)
    };
    let sysctl = |name: &str| cat(&format!("/proc/sys/{}", name.replace('.', "/")));
    let is_plain = !command.contains(|c| "|&;<>$`*?(\n".contains(c));
    let words = shlex::split(command).filter(|_| is_plain).unwrap_or_default();
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["cat", path] => cat(path),
        ["echo", ref rest @ ..] => printed(rest.join(" ") + "\n"),
        ["false"] => Output { status: 1, ..Output::default() },
        ["true"] => Output::default(),
        ["hostname"] => sysctl("kernel.hostname"),
        ["uname", "-r"] => sysctl("kernel.osrelease"),
        ["sysctl", "-n", name] => sysctl(name),
        ["rpm", "-qa"] => program("rpm"),
        _ => Output { status: 127, stderr: KNOWN.to_owned(), ..Output::default() },
    }
}
