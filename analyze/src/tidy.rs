//! Runs clang-tidy on a file and reads its diagnostics, which `vali analyze` shows beside its matches.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use vali_front::diagnostics::{self, Severity};
use vali_front::{Language, Parsed, canonical};

const VARIABLE: &str = "VALI_CLANG_TIDY";
/// The checks that are added to clang-tidy's defaults, or to those of the project's `.clang-tidy`.
const CHECKS: &str = "--checks=mpi-*,openmp-exception-escape";
/// The compiler options that are passed on: those that decide what the code is, and that clang shares with
/// every compiler.
const PASSED_OPTIONS: [&str; 10] =
    ["-I", "-D", "-U", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-std=", "-fopenmp"];

/// A warning or an error of clang-tidy's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct TidyDiagnostic {
    pub file: String,
    pub line: u32,
    pub check: String,
    pub is_error: bool,
    pub message: String,
}

/// The path of the clang-tidy program.
pub struct Tidy(PathBuf);

impl Tidy {
    /// The program that `$VALI_CLANG_TIDY` names; else `clang-tidy`, or the newest `clang-tidy-N`, on the
    /// `PATH`.
    pub fn find() -> Result<Option<Tidy>> {
        if let Some(name) = std::env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
            let path = which::which(&name);
            return Ok(Some(Tidy(path.with_context(|| format!("{VARIABLE} names {}", name.display()))?)));
        }
        let numbered = (14..40).rev().map(|version| format!("clang-tidy-{version}"));
        let path = ["clang-tidy".into()].into_iter().chain(numbered).find_map(|name| which::which(name).ok());
        if path.is_none() {
            tracing::debug!("clang-tidy is not on the PATH, so it is not run");
        }
        Ok(path.map(Tidy))
    }

    pub(super) fn run(&self, parsed: &Parsed) -> Result<Vec<TidyDiagnostic>> {
        let compilation = &parsed.compilation;
        let is_passed = |option: &&Vec<OsString>| {
            PASSED_OPTIONS.iter().any(|prefix| option[0].to_string_lossy().starts_with(prefix))
        };
        let mut command = Command::new(&self.0);
        command.args(["--quiet", "--use-color=false", CHECKS]).arg(&compilation.file).arg("--");
        command.args(["-x", if compilation.language == Language::C { "c" } else { "c++" }]);
        command.args(compilation.options.iter().filter(is_passed).flatten());
        command.args(parsed.source.mpi_folder.iter().flat_map(|folder| [Path::new("-isystem"), folder]));
        tracing::debug!("running {command:?}");
        let output = command
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run {}", self.0.display()))?;
        let found: Vec<_> = String::from_utf8_lossy(&output.stdout).lines().filter_map(diagnostic).collect();
        // clang-tidy also fails when it reports an error in the code, which is a result like any other.
        ensure!(
            output.status.success() || !found.is_empty(),
            "{} failed on {} ({}): {}",
            self.0.display(),
            compilation.file.display(),
            output.status,
            String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("it gave no reason")
        );
        Ok(found)
    }
}

/// Parses a line of the form `FILE:LINE:COLUMN: LEVEL: MESSAGE [CHECK]`. Notes and other lines give `None`.
fn diagnostic(text: &str) -> Option<TidyDiagnostic> {
    let parsed = diagnostics::Diagnostic::parse(text)?;
    if !parsed.is_error() && parsed.severity != Severity::Warning {
        return None;
    }
    let (message, checks) = parsed.message.strip_suffix(']')?.rsplit_once(" [")?;
    Some(TidyDiagnostic {
        file: canonical(parsed.file.as_ref()).to_string_lossy().into(),
        line: parsed.line?,
        check: checks.split(',').next()?.into(),
        is_error: parsed.is_error(),
        message: message.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_diagnostic_s_first_line_counts() {
        let found =
            diagnostic("/no where/a:b.c:12:3: error: x[1] is: warning: odd [mpi-x,-warnings-as-errors]")
                .unwrap();
        assert_eq!(
            (&*found.file, found.line, &*found.check, found.is_error),
            ("/no where/a:b.c", 12, "mpi-x", true)
        );
        assert_eq!(found.message, "x[1] is: warning: odd");
        assert_eq!(diagnostic("/a.c:1:1: note: assuming x [y]"), None);
        assert_eq!(diagnostic("   12 | puts(\": warning: \"); // [x]"), None);
    }
}
