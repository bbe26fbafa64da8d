//! Runs clang-tidy on a file, and reads what it prints.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use vali_front::{Language, Parsed, canonical};

const VARIABLE: &str = "VALI_CLANG_TIDY";
/// Added to clang-tidy's defaults, or to those of the project's `.clang-tidy`.
const CHECKS: &str = "--checks=mpi-*,openmp-exception-escape";
/// The options that clang shares with every compiler, and that decide what the code is.
const KEPT: [&str; 10] =
    ["-I", "-D", "-U", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-std=", "-fopenmp"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    pub file: String,
    pub line: u32,
    pub check: String,
    pub is_error: bool,
    pub message: String,
}

pub struct Tidy(PathBuf);

impl Tidy {
    /// `$VALI_CLANG_TIDY`, else the newest on the PATH, if there is one.
    pub fn find() -> Result<Option<Tidy>> {
        if let Some(name) = std::env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
            let path = which::which(&name);
            return Ok(Some(Tidy(path.with_context(|| format!("{VARIABLE} names {}", name.display()))?)));
        }
        let numbered = (14..40).rev().map(|version| format!("clang-tidy-{version}"));
        Ok(["clang-tidy".into()]
            .into_iter()
            .chain(numbered)
            .find_map(|name| which::which(name).ok())
            .map(Tidy))
    }

    pub(super) fn run(&self, parsed: &Parsed) -> Result<Vec<Diagnostic>> {
        let compilation = &parsed.compilation;
        let is_kept =
            |option: &&Vec<OsString>| KEPT.iter().any(|own| option[0].to_string_lossy().starts_with(own));
        let mut command = Command::new(&self.0);
        command.args(["--quiet", "--use-color=false", CHECKS]).arg(&compilation.file).arg("--");
        command.args(["-x", if compilation.language == Language::C { "c" } else { "c++" }]);
        command.args(compilation.options.iter().filter(is_kept).flatten());
        command.args(parsed.source.mpi_folder.iter().flat_map(|folder| [Path::new("-isystem"), folder]));
        let output = command
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run {}", self.0.display()))?;
        let found = Vec::from_iter(String::from_utf8_lossy(&output.stdout).lines().filter_map(diagnostic));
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

/// From `FILE:LINE:COLUMN: LEVEL: MESSAGE [CHECK]`.
fn diagnostic(text: &str) -> Option<Diagnostic> {
    let split = |level| Some((text.split_once(level)?, level == ": error: "));
    let ((place, rest), is_error) =
        [": warning: ", ": error: "].into_iter().filter_map(split).min_by_key(|own| own.0.0.len())?;
    let (file, line) = place.rsplit_once(':')?.0.rsplit_once(':')?;
    let (message, checks) = rest.strip_suffix(']')?.rsplit_once(" [")?;
    Some(Diagnostic {
        file: canonical(file.as_ref()).to_string_lossy().into(),
        line: line.parse().ok()?,
        check: checks.split(',').next()?.into(),
        is_error,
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
