//! The first page of `--help`, with the commands grouped by job. clap can only list them in one run.

use std::fmt::Write;

use clap::Subcommand;
use clap::builder::StyledStr;

use crate::model::text::beside;

const WIDTH: usize = 80;
const NAME_WIDTH: usize = 15;

const JOBS: [(&str, &str); 9] = [
    ("See what is wrong", "status hot health drift check temps"),
    ("Be on call", "watch ack silence close allow"),
    ("Ask the nodes", "get diff exec gather"),
    ("Mend and change nodes", "fix accept intend rollout apply resume undo log playbook"),
    ("Have a second admin approve", "propose proposals approve reject"),
    ("Work with Slurm", "queue job drain notice undrain org"),
    ("Choose nodes for work", "place schedule select request discover sense forecast"),
    ("Write and try rules", "rules evidence infer learn"),
    ("Set up", "init hosts doctor completions man"),
];

fn commands() -> clap::Command {
    super::Command::augment_subcommands(clap::Command::new("kilter"))
}

pub fn template() -> StyledStr {
    let (all, mut text) = (commands(), StyledStr::new());
    let (heading, literal) = (all.get_styles().get_header(), all.get_styles().get_literal());
    text.push_str("{about-with-newline}\n{usage-heading} {usage}\n");
    for (job, names) in JOBS {
        _ = writeln!(text, "\n{heading}{job}:{heading:#}");
        for command in names.split(' ').filter_map(|name| all.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let (name, lines) = (command.get_name(), beside("", NAME_WIDTH, &about, WIDTH));
            let lines = lines.join("\n");
            let rest = lines.get(2 + name.len()..).unwrap_or_default();
            _ = writeln!(text, "  {literal}{name}{literal:#}{rest}");
        }
    }
    text.push_str("\n`kilter help COMMAND` explains one, with examples.\n");
    _ = write!(text, "\n{heading}Options of every command:{heading:#}\n{{options}}{{after-help}}");
    text
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_under_one_job() {
        let mut listed = Vec::from_iter(JOBS.iter().flat_map(|(_, names)| names.split(' ')));
        let mut all = crate::cli::Cli::command();
        let help = all.render_help().to_string();
        let shown = all.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
        let mut names = Vec::from_iter(shown.map(clap::Command::get_name));
        listed.sort_unstable();
        names.sort_unstable();
        assert_eq!(listed, names);
        for name in names {
            assert!(help.contains(&format!("\n  {name}  ")), "no {name} in:\n{help}");
        }
    }
}
