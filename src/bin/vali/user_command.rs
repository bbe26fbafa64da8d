//! Works out how to start the command of `vali run`: its program, its launcher and the runtime that it needs.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};
use vali_exec::{Executable, Launcher};

use crate::output;

pub struct UserCommand<'a> {
    pub command: &'a [OsString],
    /// Absent for a command that starts its own jobs.
    pub ranks: Option<u32>,
    /// The user's `--launcher`.
    pub launcher: Option<&'a str>,
}

pub struct Prepared {
    /// The program and its arguments.
    pub words: Vec<OsString>,
    /// Absent for a command that starts its own jobs.
    pub launcher: Option<Launcher>,
    pub is_python: bool,
}

impl UserCommand<'_> {
    /// `folder` is the working folder.
    pub fn prepare(&self, folder: &Path) -> Result<Prepared> {
        let mut words = self.command.to_vec();
        // The program sees its name as it was typed, unless the launcher could not find it so.
        if which::which(&words[0]).is_err() {
            words[0] = Executable::locate(&words[0])?.into();
        }
        let python = self.python(folder)?;
        let hosted = python.as_ref().map(|(_, executable)| executable);
        let launcher = self.ranks.map(|ranks| self.launcher(ranks, hosted)).transpose()?;
        if let Some((position, executable)) = &python {
            words.splice(*position..*position, executable.prefix());
        }
        // The command may never start the program whose runtime can't be put back.
        if let Some(Err(error)) = self.ranks.is_none().then(|| self.restore_runtimes(folder)) {
            output::warn(&[format!("{error:#}")]);
        }
        Ok(Prepared { words, launcher, is_python: python.is_some() })
    }

    /// The program may follow a wrapper such as `env` or `valgrind`.
    fn measured_program(&self) -> Result<Executable> {
        let later_word = || self.command[1..].iter().find_map(|word| Executable::open(word).ok());
        Executable::open(&self.command[0]).or_else(|error| later_word().ok_or(error))
    }

    /// The Python that the command starts as its ranks, if it does, and the position of its word.
    fn python(&self, folder: &Path) -> Result<Option<(usize, Executable)>> {
        // Without a launcher, Python is a script that may start jobs of any MPI.
        let launcher = self.command.iter().position(Launcher::is_named_by);
        let Some(first) = self.ranks.map(|_| 0).or(launcher.map(|position| position + 1)) else {
            return Ok(None);
        };
        let words =
            self.command.iter().enumerate().skip(first).filter(|(_, word)| !Path::new(word).ends_with("env"));
        let mut programs = words.filter_map(|(position, word)| {
            Some((position, Executable::locate(word).ok().filter(|path| which::which(path).is_ok())?))
        });
        let Some((position, path)) = programs.next() else { return Ok(None) };
        Ok(Executable::python(&path, folder)?.map(|python| (position, python)))
    }

    /// Puts back the runtime of the programs that a command may start, if the cache has been deleted.
    fn restore_runtimes(&self, folder: &Path) -> Result<()> {
        for path in self.command.iter().filter_map(|word| Executable::locate(word).ok()) {
            vali_exec::restore_runtime_of(&path)?;
        }
        if vali_instrument::is_cache_empty() { vali_exec::restore_runtimes(folder) } else { Ok(()) }
    }

    /// The program may also be started by a script.
    fn launcher(&self, ranks: u32, python: Option<&Executable>) -> Result<Launcher> {
        let executable = python.cloned().map_or_else(|| self.measured_program(), Ok);
        match (executable, self.launcher.map(Launcher::named).transpose()?) {
            (Ok(executable), Some(named)) => Ok(named.suited_to(&executable)),
            (Ok(executable), None) => Launcher::find(&executable, ranks),
            (Err(_), Some(named)) if is_script(&self.command[0]) => Ok(named),
            (Err(error), None) if is_script(&self.command[0]) => {
                bail!("{error}, or name a --launcher for the script")
            }
            (Err(error), _) => Err(error),
        }
    }
}

fn is_script(name: &OsString) -> bool {
    let mut start = [0; 2];
    Executable::locate(name)
        .is_ok_and(|path| File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok())
        && &start == b"#!"
}
