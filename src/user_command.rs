//! Works out how to start the command of `vali run` or `vali replay`: its program, its launcher, and the
//! runtime library that it needs.
//!
//! The command may be a measured program, a wrapper around one (`valgrind ./solver`), a Python driver, or a
//! script that starts its own jobs (`make check`).

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use vali_exec::{Executable, Launcher};

/// A command as the user gave it.
pub(crate) struct UserCommand<'a> {
    /// The program and its arguments. There is at least one word.
    pub words: &'a [OsString],
    /// Absent for a command that starts its own jobs.
    pub ranks: Option<u32>,
    /// The user's `--launcher`.
    pub launcher: Option<&'a str>,
    /// The folder in which the command will run.
    pub folder: &'a Path,
    /// Whether `folder` is not vali's working folder, as when a run is replayed from somewhere else.
    pub runs_elsewhere: bool,
}

/// A command that is ready to be started.
pub(crate) struct PreparedCommand {
    /// The program and its arguments, with whatever must go before an interpreter.
    pub words: Vec<OsString>,
    /// Absent for a command that starts its own jobs.
    pub launcher: Option<Launcher>,
    pub is_python: bool,
}

/// A Python interpreter, or a Python script, that a command starts as its ranks.
struct PythonWord {
    /// Its index among the command's words.
    position: usize,
    executable: Executable,
}

impl UserCommand<'_> {
    pub fn prepare(&self, warn: &mut dyn FnMut(String)) -> Result<PreparedCommand> {
        let mut words = self.words.to_vec();
        // The program sees its name as it was typed, unless the launcher could not find it by that name.
        if !self.shell_finds(&words[0]) {
            words[0] = self.locate(&words[0])?.into();
        }
        let python = self.python()?;
        let launcher = self.ranks.map(|ranks| self.find_launcher(ranks, python.as_ref())).transpose()?;
        if let Some(PythonWord { position, executable }) = &python {
            words.splice(*position..*position, executable.prefix());
        }
        // This is only a warning, since the command may never start the program whose runtime is missing.
        if self.ranks.is_none()
            && let Err(error) = self.restore_runtimes()
        {
            warn(format!("{error:#}"));
        }
        Ok(PreparedCommand { words, launcher, is_python: python.is_some() })
    }

    /// Whether a shell in the command's folder would find a program by this word.
    fn shell_finds(&self, word: &OsStr) -> bool {
        which::which_in(word, std::env::var_os("PATH"), self.folder).is_ok()
    }

    /// A name by which vali finds, from its working folder, the file that `word` names in the command's
    /// folder.
    fn name_from_here(&self, word: &OsStr) -> OsString {
        let is_on_path = || !word.as_bytes().contains(&b'/') && self.shell_finds(word);
        if self.runs_elsewhere && !is_on_path() { self.folder.join(word).into() } else { word.into() }
    }

    fn locate(&self, word: &OsStr) -> Result<PathBuf> {
        Executable::locate(&self.name_from_here(word))
    }

    /// The first word that names a program built with `vali-cc`. It may follow a wrapper such as `env`.
    fn measured_program(&self) -> Result<Executable> {
        let open = |word: &OsString| Executable::open_in(&self.name_from_here(word), self.folder);
        open(&self.words[0])
            .or_else(|error| self.words[1..].iter().find_map(|word| open(word).ok()).ok_or(error))
    }

    /// The Python that the command starts as its ranks, if it starts one.
    fn python(&self) -> Result<Option<PythonWord>> {
        let first_of_rank = match (self.ranks, self.words.iter().position(Launcher::is_named_by)) {
            (Some(_), _) => 0,
            (None, Some(launcher)) => launcher + 1,
            // Without a launcher, Python is a script like any other, which may start jobs of any MPI.
            (None, None) => return Ok(None),
        };
        for (position, word) in self.words.iter().enumerate().skip(first_of_rank) {
            // The words before the program are `env`, its variables and the launcher's options.
            if !Path::new(word).ends_with("env")
                && let Ok(path) = self.locate(word)
                && which::which(&path).is_ok()
            {
                let python = Executable::python(&path, self.folder)?;
                return Ok(python.map(|executable| PythonWord { position, executable }));
            }
        }
        Ok(None)
    }

    /// Puts back the runtime of the programs that the command may start, in case vali's cache has been
    /// deleted.
    fn restore_runtimes(&self) -> Result<()> {
        for path in self.words.iter().filter_map(|word| self.locate(word).ok()) {
            vali_exec::restore_runtime_of(&path)?;
        }
        if vali_instrument::is_cache_empty() { vali_exec::restore_runtimes(self.folder) } else { Ok(()) }
    }

    /// The launcher that the user named, or else that of the program's MPI. A script that starts the program
    /// does not show which MPI that is, so it needs a named one.
    fn find_launcher(&self, ranks: u32, python: Option<&PythonWord>) -> Result<Launcher> {
        let executable = match python {
            Some(python) => Ok(python.executable.clone()),
            None => self.measured_program(),
        };
        match (executable, self.launcher.map(Launcher::named).transpose()?) {
            (Ok(executable), Some(named)) => Ok(named.suited_to(&executable)),
            (Ok(executable), None) => Launcher::find(&executable, ranks),
            (Err(_), Some(named)) if self.is_script() => Ok(named),
            (Err(error), None) if self.is_script() => bail!("{error}, or name a --launcher for the script"),
            (Err(error), _) => Err(error),
        }
    }

    fn is_script(&self) -> bool {
        let Ok(path) = self.locate(&self.words[0]) else { return false };
        let mut start = [0; 2];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && &start == b"#!"
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// Prepares a one-word command for a folder, other than the working one, that holds the script `job.sh`.
    fn prepare(word: &str, ranks: Option<u32>, launcher: Option<&str>) -> Result<(PathBuf, PreparedCommand)> {
        let folder = tempfile::tempdir()?;
        let script = folder.path().join("job.sh");
        std::fs::write(&script, "#!/bin/sh\n")?;
        std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755))?;
        let command = UserCommand {
            words: &[word.into()],
            ranks,
            launcher,
            folder: folder.path(),
            runs_elsewhere: true,
        };
        Ok((script, command.prepare(&mut |warning| panic!("{warning}"))?))
    }

    #[test]
    fn a_program_keeps_the_name_that_was_typed_if_a_shell_in_its_folder_finds_it() {
        for word in ["./job.sh", "true"] {
            assert_eq!(prepare(word, None, None).unwrap().1.words, [word]);
        }
    }

    #[test]
    fn a_file_in_the_commands_folder_needs_no_dot_and_slash() {
        let (script, prepared) = prepare("job.sh", None, None).unwrap();
        assert_eq!(prepared.words, [script]);
    }

    #[test]
    fn a_file_in_valis_working_folder_is_not_taken_for_one_in_the_commands() {
        let error = prepare("Cargo.toml", None, None).err().unwrap();
        assert!(error.to_string().starts_with("cannot find the program"), "{error}");
    }

    #[test]
    fn a_script_as_the_ranks_needs_a_named_launcher() {
        let error = prepare("./job.sh", Some(2), None).err().unwrap();
        assert!(error.to_string().ends_with("or name a --launcher for the script"), "{error}");
        assert!(prepare("./job.sh", Some(2), Some("mpiexec")).unwrap().1.launcher.is_some());
    }
}
