//! The options that several commands share, and the parsers of their values.
//!
//! The structs have plain comments, because clap would show a doc comment as the command's description.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use vali_elem::{Criterion, RankRole, View, criteria};
use vali_exec::Launcher;
use vali_front::compile_db::is_source;

// How one job is started.
#[derive(Args)]
pub struct JobOptions {
    /// The file that the program reads as standard input
    #[arg(long, value_name = "FILE")]
    pub stdin: Option<PathBuf>,
    /// Stop a run after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    pub timeout: Option<Duration>,
    /// A name for the run, or for the cases that gen writes
    #[arg(long)]
    pub name: Option<String>,
    #[command(flatten)]
    pub launcher: LauncherOption,
}

#[derive(Args)]
pub struct LauncherOption {
    /// The command that starts ranks; it is given `-n RANKS` [default: the mpiexec of the program's MPI]
    #[arg(long, value_name = "CMD")]
    pub launcher: Option<String>,
}

impl LauncherOption {
    /// The launcher that the user has named, if any.
    pub fn named(&self) -> Result<Option<Launcher>> {
        self.launcher.as_deref().map(Launcher::named).transpose()
    }
}

// Which elements are required, and which criteria are shown.
#[derive(Args)]
pub struct ViewOptions {
    /// A call in d loops is required at iterations 1 to k^d
    #[arg(short, default_value_t = View::default().k, value_parser = k, allow_negative_numbers = true)]
    k: u32,
    /// The most loops that count towards d
    #[arg(long, value_name = "D", default_value_t = View::default().max_depth)]
    max_depth: u32,
    /// How many callers tell the sites of an MPI call apart, from 0 to 3
    #[arg(long, value_name = "C", default_value_t = View::default().context)]
    context: usize,
    /// How many steps the proofs of infeasibility may take; with 0, nothing is proved
    #[arg(long, value_name = "STEPS", default_value_t = View::default().proof_budget, value_parser = steps, allow_negative_numbers = true)]
    proof_budget: u64,
    /// Only this criterion, in detail; it may be repeated
    #[arg(long = "criterion", value_name = "NAME", value_parser = criterion)]
    pub criteria: Vec<&'static Criterion>,
    /// Which ranks run a function, such as "worker(1,2)" [default: inferred from the code]
    #[arg(value_name = "ROLE", value_parser = operand)]
    operands: Vec<Operand>,
}

/// A positional argument. Roles and source files share one list, and a file's extension tells them apart.
#[derive(Clone)]
enum Operand {
    Role(RankRole),
    /// Only `vali gen` takes source files.
    Source(PathBuf),
}

fn operand(text: &str) -> Result<Operand, String> {
    Ok(if is_source(text.as_ref()) { Operand::Source(text.into()) } else { Operand::Role(text.parse()?) })
}

impl ViewOptions {
    /// Removes the source files from among the operands, and returns them.
    pub fn take_sources(&mut self) -> Vec<PathBuf> {
        let source = |operand| if let Operand::Source(path) = operand { Some(path) } else { None };
        self.operands
            .extract_if(.., |operand| matches!(operand, Operand::Source(_)))
            .filter_map(source)
            .collect()
    }

    /// The view, which decides what elements are required, for jobs of `ranks` ranks. With `None`, ranks are
    /// folded. A command that takes source files must call [`Self::take_sources`] first.
    pub fn view(&self, ranks: Option<u32>) -> Result<View> {
        let role = |operand: &Operand| match operand {
            Operand::Role(role) => Ok(role.clone()),
            // This command takes no source file, so the user gets the error for a malformed role.
            Operand::Source(path) => path.to_string_lossy().parse().map_err(anyhow::Error::msg),
        };
        let view = View {
            ranks,
            k: self.k,
            max_depth: self.max_depth,
            context: self.context,
            proof_budget: self.proof_budget,
            roles: self.operands.iter().map(role).collect::<Result<_>>()?,
        };
        view.check()?;
        Ok(view)
    }
}

pub fn criterion(name: &str) -> Result<&'static Criterion> {
    criteria::named(name)
}

fn positive_number(text: &str, most: u32) -> Result<u32, String> {
    text.parse()
        .ok()
        .filter(|number| (1..=most).contains(number))
        .ok_or_else(|| format!("it must be a whole number from 1 to {most}"))
}

fn k(text: &str) -> Result<u32, String> {
    positive_number(text, View::MAX_K)
}

fn steps(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "it must be a whole number of steps, or 0".into())
}

pub fn ranks(text: &str) -> Result<u32, String> {
    positive_number(text, View::MAX_RANKS)
}

pub fn threads(text: &str) -> Result<u32, String> {
    positive_number(text, 4096)
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= 1e8);
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "it must be a positive number of seconds".into())
}
