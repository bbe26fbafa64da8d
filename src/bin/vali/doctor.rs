//! `vali doctor`.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use vali_eval::{Ending, Schedule};
use vali_exec::{Campaign, Confinement, Executable, Invocation, Launcher, Limits, Mpi, Sandbox};
use vali_front::{Compiler, Language};

use crate::output;

const SAMPLE: &str = "#include <mpi.h>\n#include <stddef.h>\nint main(void) { MPI_Init(NULL, NULL); return MPI_Finalize(); }\n";

/// Check that everything vali needs is there, and say how to get what isn't
#[derive(Args)]
#[command(after_help = "Example:\n  VALI_CC=mpicc.mpich vali doctor")]
pub struct Doctor {}

#[derive(Default)]
struct Checks {
    missing: usize,
}

impl Checks {
    /// Prints one line, and the remedy if the check failed.
    fn note<T>(&mut self, what: &str, result: Result<(String, T)>, remedy: &str) -> Result<Option<T>> {
        self.missing += usize::from(result.is_err());
        let line = match &result {
            Ok((found, _)) => format!("ok       {what}: {found}\n"),
            Err(error) => format!("MISSING  {what}: {error:#}\n         {remedy}\n"),
        };
        output::emit(&line, None)?;
        Ok(result.ok().map(|(_, value)| value))
    }
}

impl Doctor {
    /// Builds and runs a small job, as the user would.
    pub fn run(self) -> Result<u8> {
        vali::prepare_libclang();
        let mut checks = Checks::default();
        let scratch = vali_exec::scratch_folder()?;
        let (source, program) = (scratch.path().join("sample.c"), scratch.path().join("sample"));
        std::fs::write(&source, SAMPLE)?;

        let remedy = "Install version 14 or later (sudo apt-get install libclang-dev), or set LIBCLANG_PATH.";
        let clang =
            checks.note("libclang", vali_front::libclang_version().map(|version| (version, ())), remedy)?;
        let remedy = "Install an MPI (sudo apt-get install gcc mpich libmpich-dev), or set VALI_CC to your MPI's compiler.";
        let compiler = checks.note("MPI compiler", plain_compile(&source, &program), remedy)?;
        let remedy = "gen, explore, test and mutate need Linux 5.13 with Landlock, or bubblewrap (sudo apt-get install bubblewrap).";
        let mechanism = Confinement::mechanism().map(|name| (format!("by {name}"), ()));
        let is_confined = checks.note("confinement", mechanism, remedy)?.is_some();
        if clang.and(compiler).is_some() {
            let remedy = "Check that libclang's own headers are installed, and that $VALI_CACHE or ~/.cache is writable.";
            if let Some(executable) = checks.note("vali-cc", measured_compile(&source, &program), remedy)? {
                let remedy = "Install the launcher of that MPI (sudo apt-get install mpich, or openmpi-bin), or pass --launcher.";
                checks.note(
                    "a job of two ranks",
                    launch(&executable, scratch.path(), is_confined),
                    remedy,
                )?;
            }
        }
        Ok((checks.missing > 0).into())
    }
}

fn plain_compile(source: &Path, program: &Path) -> Result<(String, ())> {
    let compiler = Compiler::from_environment(Language::C);
    let status = compiler.command().arg(source).arg("-o").arg(program).stderr(Stdio::null()).status();
    ensure!(
        status.with_context(|| format!("cannot run `{}`", compiler.name()))?.success(),
        "`{}` cannot build an MPI program",
        compiler.name()
    );
    Ok((compiler.name(), ()))
}

fn measured_compile(source: &Path, program: &Path) -> Result<(String, Executable)> {
    let mut trouble = None;
    vali_instrument::compile(Language::C, &[source.into(), "-o".into(), program.into()], &mut |warning| {
        trouble = Some(warning)
    })?;
    trouble.map_or(Ok(()), |warning| Err(anyhow::anyhow!(warning)))?;
    let executable = Executable::open(program.as_os_str())?;
    let units = executable.units()?;
    units
        .iter()
        .flat_map(|(_, unit)| &unit.skipped)
        .try_for_each(|skipped| Err(anyhow::anyhow!("{}", skipped.reason)))?;
    Ok((
        format!("measures programs for {}", Mpi::of(&executable).map_or("this MPI", |(mpi, _)| mpi.name())),
        executable,
    ))
}

fn launch(executable: &Executable, folder: &Path, is_confined: bool) -> Result<(String, ())> {
    let (launcher, invocation) =
        (Launcher::find(executable, 2)?, Invocation { ranks: 2, ..Invocation::default() });
    let name = launcher.words[0].to_string_lossy().into_owned();
    let limits = Limits { time: Some(Duration::from_secs(30)), ..Limits::default() };
    let mut campaign = Campaign::default();
    campaign.confinement = Confinement::new(&[], !is_confined)?;
    let trial = Sandbox::within(&campaign, executable, launcher, folder, &invocation, folder)?.run(
        &invocation,
        &Schedule::default(),
        limits,
        None,
    )?;
    let reported = trial.run.ranks_reported();
    ensure!(
        trial.ending == Ending::Exited(0) && reported == 2,
        "with {name}, {reported} of 2 ranks reported. {}",
        trial.messages.trim()
    );
    Ok((format!("started by {name}"), ()))
}
