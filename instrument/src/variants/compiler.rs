//! Starts the real compiler as a build record says that it was started.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Result, ensure};
use vali_front::{Compiler, Language};

use crate::build_record::{CompilerSetting, RECORDED_VARIABLES};

impl CompilerSetting {
    pub(super) fn folder(&self) -> &Path {
        Path::new(&self.folder)
    }

    /// The compiler behind `env`, which gives the recorded variables the values that they had.
    pub(super) fn compiler(&self, language: Language) -> Compiler {
        let mut words = Vec::from_iter(RECORDED_VARIABLES.iter().flat_map(|name| ["-u".into(), name.into()]));
        for (name, value) in &self.variables {
            words.push([name.as_ref(), value.as_os_str()].join("=".as_ref()));
        }
        // `env` would take a program with a `=` in its path for a variable, so `nice` stands between them.
        words.extend(["nice", "-n", "0"].map(OsString::from));
        words.extend(self.words.iter().cloned());
        Compiler::with_arguments(language, "env".as_ref(), &words)
    }

    /// Runs the compiler in its folder, with its output captured. `arguments` completes the command.
    pub(super) fn run(&self, arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<Output> {
        self.compiler(Language::C).quietly(|command| arguments(command.current_dir(self.folder())))
    }

    /// Fails if the folder or the compiler is gone.
    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.folder().is_dir(), "the build folder {} is gone", self.folder.display());
        let program = self.words.first().cloned().unwrap_or_default();
        ensure!(which::which(&program).is_ok(), "the compiler {} is gone", program.display());
        Ok(())
    }
}
