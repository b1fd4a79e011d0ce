//! The commands: arguments in, text or JSON out. All else is in `watch` and `ops`.

mod allow;
mod check;
mod context;
mod doctor;
mod drift;
mod exec;
mod fix;
mod get;
mod health;
mod heat;
mod help;
mod hosts;
mod inside;
mod job;
mod log_file;
mod mln;
mod options;
mod org;
mod output;
mod place;
mod proposals;
mod request;
mod resources;
mod rollout;
mod rules;
mod runs;
mod schedule;
mod setup;
mod slurm;
mod status;
mod temps;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue};
use clap::{Parser, Subcommand};

use crate::cluster::panics;
use context::Context;
pub use inside::run_in_console;

/// Live heat, configuration drift and careful fixes for HPC clusters, over SSH and with no agent.
///
/// Without a command, opens the console. Exit status: 0 all is well, 1 there is something to look
/// at, 2 it could not run.
#[derive(Parser)]
#[command(name = "kilter", version, max_term_width = 100, help_template = help::template())]
#[command(
    after_help = "Examples:\n  kilter --demo\n  kilter -w 'cn[001-200]'\n  kilter drift -i hosts.toml"
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: options::Global,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Status(status::Command),
    #[command(flatten)]
    Watch(watch::Command),
    #[command(flatten)]
    Temps(temps::Command),
    #[command(flatten)]
    Hosts(hosts::Command),
    #[command(flatten)]
    Doctor(doctor::Command),
    #[command(flatten)]
    Check(check::Command),
    #[command(flatten)]
    Drift(drift::Command),
    #[command(flatten)]
    Fix(fix::Command),
    #[command(flatten)]
    Rules(rules::Command),
    #[command(flatten)]
    Runs(runs::Command),
    #[command(flatten)]
    Heat(heat::Command),
    #[command(flatten)]
    Health(health::Command),
    #[command(flatten)]
    Place(place::Command),
    #[command(flatten)]
    Org(org::Command),
    #[command(flatten)]
    Schedule(schedule::Command),
    #[command(flatten)]
    Resources(resources::Command),
    #[command(flatten)]
    Slurm(slurm::Command),
    #[command(flatten)]
    Mln(mln::Command),
    #[command(flatten)]
    Allow(allow::Command),
    #[command(flatten)]
    Get(get::Command),
    #[command(flatten)]
    Exec(exec::Command),
    #[command(flatten)]
    Job(job::Command),
    #[command(flatten)]
    Rollout(rollout::Command),
    #[command(flatten)]
    Proposals(proposals::Command),
    #[command(flatten)]
    Request(request::Command),
    #[command(flatten)]
    Setup(setup::Command),
}

/// How a command that could run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Well = 0,
    /// A finding, an unreachable node, a failed step.
    Look = 1,
}

impl Status {
    fn look_if(something: bool) -> Self {
        if something { Self::Look } else { Self::Well }
    }
}

async fn dispatch(command: Option<Command>, cx: &Context) -> Result<Status> {
    match command {
        None => crate::tui::open(cx.cluster()?).await.map(|()| Status::Well),
        Some(Command::Status(command)) => command.run(cx).await,
        Some(Command::Watch(command)) => command.run(cx).await,
        Some(Command::Temps(command)) => command.run(cx).await,
        Some(Command::Hosts(command)) => command.run(cx).await,
        Some(Command::Doctor(command)) => command.run(cx).await,
        Some(Command::Check(command)) => command.run(cx).await,
        Some(Command::Drift(command)) => command.run(cx).await,
        Some(Command::Fix(command)) => command.run(cx).await,
        Some(Command::Rules(command)) => command.run(cx),
        Some(Command::Place(command)) => command.run(cx).await,
        Some(Command::Runs(command)) => command.run(cx).await,
        Some(Command::Slurm(command)) => command.run(cx).await,
        Some(Command::Mln(command)) => command.run(cx).await,
        Some(Command::Heat(command)) => command.run(cx).await,
        Some(Command::Health(command)) => command.run(cx).await,
        Some(Command::Org(command)) => command.run(cx).await,
        Some(Command::Schedule(command)) => command.run(cx).await,
        Some(Command::Resources(command)) => command.run(cx).await,
        Some(Command::Allow(command)) => command.run(cx).await,
        Some(Command::Get(command)) => command.run(cx).await,
        Some(Command::Exec(command)) => command.run(cx).await,
        Some(Command::Job(command)) => command.run(cx).await,
        Some(Command::Rollout(command)) => command.run(cx).await,
        Some(Command::Proposals(command)) => command.run(cx).await,
        Some(Command::Request(command)) => command.run(cx).await,
        Some(Command::Setup(command)) => command.run(cx),
    }
}

/// Polling is thousands of small replies, and waking up for one costs more than handling it. So few
/// threads share them, and each naps before it waits, which lets replies gather.
/// With nobody waiting the nap is longer.
fn runtime(is_unattended: bool) -> std::io::Result<tokio::runtime::Runtime> {
    let nap = move || {
        let is_awaited = !is_unattended || crate::watch::socket::has_callers();
        std::thread::sleep(std::time::Duration::from_millis(if is_awaited { 2 } else { 10 }));
    };
    let workers =
        std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 8));
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(workers).on_thread_park(nap).enable_all().build()
}

fn execute(cli: Cli) -> Result<Status> {
    if let Some(path) = &cli.options.log {
        log_file::start(path, cli.options.log_level)?;
    }
    let cx = Context::new(cli.options, None);
    let runtime = runtime(match &cli.command {
        Some(Command::Watch(_)) => true,
        Some(Command::Temps(command)) => command.is_paced(),
        _ => false,
    })?;
    let status = runtime.block_on(panics::catch_async(dispatch(cli.command, &cx)));
    cx.close();
    // A login that hangs on the blocking pool must not keep us from leaving.
    runtime.shutdown_background();
    status?
}

/// `--demo` takes its size after an equals sign only, since a command may follow it.
fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|mut error| {
        let words: Vec<_> =
            std::env::args_os().map(|it| it.to_string_lossy().into_owned()).collect();
        let sized = words.windows(2).find(|it| it[0] == "--demo" && it[1].parse::<u32>().is_ok());
        if let Some([_, size]) = sized {
            let tip = format!("write --demo={size}").into();
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
        }
        if error.use_stderr() {
            runs::note_failure();
        }
        error.exit()
    })
}

pub fn run() -> ExitCode {
    match execute(parse()) {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => {
            output::note(format!("error: {error:#}"));
            runs::note_failure();
            ExitCode::from(2)
        }
    }
}
