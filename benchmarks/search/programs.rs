//! The programs of the benchmark: their seeds, and how they are built.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::output;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benchmarks/search");

/// The part of an invocation that AFL++ mutates.
#[derive(Clone, Copy)]
pub enum Input {
    Arguments,
    /// The seed file of this name, which the program opens.
    File(&'static str),
    /// Standard input, which starts as the seed file of this name.
    Stdin(&'static str),
}

pub struct Program {
    pub name: &'static str,
    /// Debian's source package.
    package: &'static str,
    /// The fewest ranks that the program accepts.
    pub min_ranks: usize,
    pub arguments: &'static [&'static str],
    /// The files of `seeds/NAME` that the working folder holds besides the input.
    pub files: &'static [&'static str],
    pub input: Input,
    /// A file to which every run appends, and which would fill the working folder of AFL++.
    pub log: Option<&'static str>,
}

pub const PROGRAMS: [Program; 3] = [
    Program {
        name: "ij",
        package: "hypre",
        min_ranks: 1,
        arguments: &["-n", "4", "4", "4"],
        files: &[],
        input: Input::Arguments,
        log: None,
    },
    Program {
        name: "hpcc",
        package: "hpcc",
        min_ranks: 1,
        arguments: &[],
        files: &[],
        input: Input::File("hpccinf.txt"),
        log: Some("hpccoutf.txt"),
    },
    Program {
        name: "tree-puzzle",
        package: "tree-puzzle",
        min_ranks: 2,
        arguments: &["-randseed1", "alignment.phy"],
        files: &["alignment.phy"],
        input: Input::Stdin("menu.txt"),
        log: None,
    },
];

impl Program {
    pub fn seed_file(&self, name: &str) -> PathBuf {
        Path::new(HERE).join("seeds").join(self.name).join(name)
    }

    /// The input that AFL++ starts from.
    pub fn seed(&self) -> Result<Vec<u8>> {
        match self.input {
            Input::Arguments => Ok(self.arguments.join(" ").into()),
            Input::File(name) | Input::Stdin(name) => Ok(fs::read(self.seed_file(name))?),
        }
    }

    /// Builds the program for `tool`, which is `vali` or `afl`, below `cache`. Returns the executable.
    pub fn build(&self, cache: &Path, tool: &str) -> Result<PathBuf> {
        eprintln!("{}: building for {tool}", self.name);
        let download = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/debian-source");
        let source = output(Command::new(download).arg(self.package))?;
        let folder = cache.join(self.name).join(tool);
        fs::create_dir_all(&folder)?;

        let binaries = Path::new(env!("CARGO_BIN_EXE_vali-cc")).parent().context("vali-cc has no folder")?;
        let mut make = Command::new("nice");
        make.args(["-n", "19", "make", "--silent", "--file", &format!("{HERE}/Makefile")]);
        make.args([format!("PROGRAM={}", self.name), format!("SOURCE={}", source.trim())]);
        make.arg(format!("TOOL={tool}")).current_dir(&folder);
        make.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH")?));
        output(&mut make)?;
        Ok(folder.join("program"))
    }
}
