//! `kilter sense`, `forecast`, `select` and `discover`.

mod discover;
mod forecast;
mod select;
mod sense;

use anyhow::Result;

use super::{Context, Status};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Measure what nodes deliver: this machine at once, or others through a confirmed plan
    #[command(after_help = "Examples:
  kilter sense --local
  kilter sense -w 'cn[001-200]' --scratch /var/tmp
  kilter sense -i hosts.toml --scratch /scratch --program /apps/bin/kilter -o sense.json")]
    Sense(sense::Arguments),
    /// Predict performance, load and temperature, from history or from a CSV file
    #[command(after_help = "Examples:
  kilter forecast -w cn017 --horizon 30m
  kilter forecast load.csv --column cpu --horizon 12")]
    Forecast(forecast::Arguments),
    /// Choose nodes by what an application prefers, and print them for sbatch -w
    #[command(after_help = "Examples:
  sbatch -N 8 -w \"$(kilter select -n 8 --prefer compute)\" job.sh
  kilter select -n 4 --prefer flops=0.7,io=0.3 --need hw/gpus=4
  kilter select -n 16 --prefer job:gromacs")]
    Select(select::Arguments),
    /// Keep standing requests for nodes served: JSON Lines in, an answer line out for each
    #[command(after_help = r#"Example:
  kilter discover -i slurm --user alice -o reserve.json
  {"request":"a","nodes":4,"needs":{"hw/gpus":"4"}}
  {"request":"a","event":"spawn","nodes":2}
  {"request":"a","event":"communicate","same":"switch"}
  {"request":"a","event":"interact","needs":{"mount/archive":"nfs"}}
  {"event":"lost","node":"cn003"}
  {"request":"a","event":"release"}"#)]
    Discover(discover::Arguments),
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Sense(arguments) => arguments.run(cx).await,
            Self::Forecast(arguments) => arguments.run(cx).await,
            Self::Select(arguments) => arguments.run(cx).await,
            Self::Discover(arguments) => arguments.run(cx).await,
        }
    }
}
