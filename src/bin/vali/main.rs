//! The `vali` command.

mod analyze;
mod campaign;
mod clean;
mod defaults;
mod doctor;
mod elem;
mod evidence;
mod explain;
mod explore;
mod generate;
mod input;
mod job;
mod manuals;
mod merge;
mod model_options;
mod mutate;
mod options;
mod output;
mod replay;
mod report;
mod run;
mod runs;
mod test;
mod units;
mod user_command;
mod waive;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

/// Coverage and test generation for MPI and OpenMP programs. Build with vali-cc or vali-c++ first.
#[derive(Parser)]
#[command(
    name = "vali",
    version,
    after_help = "Example:\n  vali-cc gcd.c -o gcd\n  echo 8 3 2 | vali run -n 3 -- ./gcd\n  vali report -n 3"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Take no defaults from vali.toml
    #[arg(long, global = true, display_order = 900)]
    no_config: bool,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Report(report::Report),
    Runs(runs::Runs),
    Elem(elem::Elem),
    Waive(waive::Waive),
    Replay(replay::Replay),
    Explore(explore::Explore),
    Analyze(analyze::Analyze),
    Gen(Box<generate::Generate>),
    Test(test::Test),
    Merge(merge::Merge),
    Clean(clean::Clean),
    Mutate(mutate::Mutate),
    Doctor(doctor::Doctor),
    Completions(manuals::Completions),
    Man(manuals::Man),
}

fn main() -> ExitCode {
    vali::main_of("vali", || {
        if let Some(status) = vali_exec::run_helper(&Vec::from_iter(std::env::args_os().skip(1))) {
            return status;
        }
        let _cleanup = vali_exec::CleanupGuard::default();
        run(parse()?)
    })
}

fn run(command: Command) -> Result<u8> {
    match command {
        Command::Run(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Runs(command) => command.run(),
        Command::Elem(command) => command.run(),
        Command::Waive(command) => command.run(),
        Command::Replay(command) => command.run(),
        Command::Explore(command) => command.run(),
        Command::Analyze(command) => command.run(),
        Command::Gen(command) => command.run(),
        Command::Test(command) => command.run(),
        Command::Merge(command) => command.run(),
        Command::Clean(command) => command.run(),
        Command::Mutate(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Completions(command) => command.run(Arguments::command()),
        Command::Man(command) => command.run(Arguments::command()),
    }
}

/// A bad value gets one line, like any other bad input. Other mistakes get the usage too.
fn parse() -> Result<Command> {
    match Arguments::try_parse_from(defaults::apply(&Arguments::command(), std::env::args_os().collect())?) {
        Ok(arguments) => Ok(arguments.command),
        Err(error) if error.kind() == ErrorKind::ValueValidation => {
            bail!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
        }
        Err(error) => error.exit(),
    }
}
