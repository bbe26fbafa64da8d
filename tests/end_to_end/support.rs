//! A scratch project, and readers of what vali prints.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::Value;
use tempfile::TempDir;
use vali_elem::{Pcfg, View, criteria};
use vali_eval::{Coverage, Events, Layouts, reference};
use vali_exec::{Recordings, Store};

pub const GCD: &str = include_str!("../../examples/gcd.c");
/// The folder of files that released versions of vali wrote.
pub const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores");

#[derive(Clone, Copy, Debug)]
pub struct Toolchain {
    pub mpi: &'static str,
    pub compiler: &'static str,
}

pub const MPICH: Toolchain = Toolchain { mpi: "mpich", compiler: "gcc" };
pub const OPEN_MPI: Toolchain = Toolchain { mpi: "openmpi", compiler: "clang" };
/// Each MPI and each compiler once.
pub const TWO: [Toolchain; 2] = [MPICH, OPEN_MPI];
pub const ALL: [Toolchain; 4] =
    [MPICH, OPEN_MPI, Toolchain { compiler: "clang", ..MPICH }, Toolchain { compiler: "gcc", ..OPEN_MPI }];

/// A search has a budget of wall time, so it gets the machine to itself.
static MACHINE: RwLock<()> = RwLock::new(());

pub struct Project {
    folder: TempDir,
    pub toolchain: Toolchain,
    _shared: Option<RwLockReadGuard<'static, ()>>,
    _alone: Option<RwLockWriteGuard<'static, ()>>,
}

#[derive(Debug)]
pub struct Done {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Done {
    #[track_caller]
    pub fn exits(self, status: i32) -> Done {
        assert_eq!(self.status, status, "\n{}\n{}", self.stdout, self.stderr);
        self
    }
}

fn real_compiler(name: &str) -> PathBuf {
    let names = (14..40).rev().map(|version| format!("{name}-{version}")).chain([name.into()]);
    names
        .into_iter()
        .find_map(|name| which::which(name).ok())
        .unwrap_or_else(|| panic!("{name} is not installed"))
}

impl Project {
    pub fn new(toolchain: Toolchain) -> Project {
        let shared = Some(MACHINE.read().unwrap_or_else(|poisoned| poisoned.into_inner()));
        Project { folder: Self::folder(), toolchain, _shared: shared, _alone: None }
    }

    pub fn alone(toolchain: Toolchain) -> Project {
        let alone = Some(MACHINE.write().unwrap_or_else(|poisoned| poisoned.into_inner()));
        Project { folder: Self::folder(), toolchain, _shared: None, _alone: alone }
    }

    /// A project whose store has two runs of `tests/programs/traffic.c` on two ranks, and no source file. The
    /// runs are `halo 40`, and `noise 30 unreceived` with `VALI_MMAP=0`.
    pub fn with_traffic_store() -> Project {
        let project = Project::new(MPICH);
        project.sh(&format!("cp -r '{STORES}/format-2' .vali"));
        project
    }

    /// Every test runs in a path with a space and an accent.
    fn folder() -> TempDir {
        tempfile::Builder::new().prefix("vali tést ").tempdir().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    /// Runs a shell script under a time-out, with vali on the PATH, `$MPICC` and `$MPICXX` the plain
    /// wrappers, and `$PLAIN_CC` and `$PLAIN_CXX` the compilers beneath.
    pub fn try_sh(&self, script: &str) -> Done {
        let binaries = Path::new(env!("CARGO_BIN_EXE_vali")).parent().unwrap();
        let (mpicc, compiler) =
            (format!("mpicc.{}", self.toolchain.mpi), real_compiler(self.toolchain.compiler));
        let mpicxx = format!("mpicxx.{}", self.toolchain.mpi);
        let cxx = real_compiler(if self.toolchain.compiler == "gcc" { "g++" } else { "clang++" });
        let output = Command::new("timeout")
            .args(["-k", "5", "1800", "bash", "-ec", script])
            .current_dir(&self.folder)
            .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
            .envs([("VALI_CC", &mpicc), ("MPICC", &mpicc)])
            .envs([("MPICH_CC", &compiler), ("OMPI_CC", &compiler), ("PLAIN_CC", &compiler)])
            .envs([("VALI_CXX", &mpicxx), ("MPICXX", &mpicxx)])
            .envs([("MPICH_CXX", &cxx), ("OMPI_CXX", &cxx), ("PLAIN_CXX", &cxx)])
            .env("MPI", self.toolchain.mpi)
            .env("VALI_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"))
            .env("VALI_DIR", self.path(".vali"))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Done {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> Done {
        self.try_sh(script).exits(0)
    }

    /// Builds `NAME` from `NAME.c`.
    #[track_caller]
    pub fn build(&self, name: &str, source: &str, flags: &str) {
        self.write(&format!("{name}.c"), source);
        let done = self.sh(&format!("vali-cc {name}.c -o {name} {flags}"));
        assert!(!done.stderr.contains("vali:"), "{}", done.stderr);
    }

    /// Builds `NAME` from `NAME.cpp`.
    #[track_caller]
    pub fn build_cxx(&self, name: &str, source: &str, flags: &str) {
        self.write(&format!("{name}.cpp"), source);
        let done = self.sh(&format!("vali-c++ {name}.cpp -o {name} {flags}"));
        assert!(!done.stderr.contains("vali:"), "{}", done.stderr);
    }

    pub fn uncovered_lines(&self) -> BTreeSet<u64> {
        let lines = self.elements("report", "lines").into_iter().filter(|line| line["status"] == "uncovered");
        lines.map(|line| line["node"]["line"].as_u64().unwrap()).collect()
    }

    /// The files that have lines in the report.
    pub fn files(&self) -> BTreeSet<String> {
        self.elements("report", "lines")
            .iter()
            .map(|line| line["node"]["file"].as_str().unwrap().into())
            .collect()
    }

    /// The JSON of `vali report` or `vali elem`, in which nothing may be unexpected.
    #[track_caller]
    pub fn json(&self, command: &str) -> Value {
        let report: Value =
            serde_json::from_str(&self.sh(&format!("vali {command} --format json")).stdout).unwrap();
        for (name, counts) in report["criteria"].as_object().into_iter().flatten() {
            assert_eq!(counts["unexpected"], 0, "{name} under {:?}", self.toolchain);
        }
        report
    }

    /// The elements of one criterion.
    #[track_caller]
    pub fn elements(&self, command: &str, criterion: &str) -> Vec<Value> {
        self.json(&format!("{command} --criterion {criterion}"))["criteria"][criterion]["elements"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn recordings(&self) -> Recordings {
        Recordings::read(&Store { path: self.path(".vali") }).unwrap()
    }

    /// For a store of runs that were built with `VALI_TRACE=paths`.
    #[track_caller]
    pub fn assert_probes_agree_with_paths(&self, view: View) {
        let recordings = self.recordings();
        let program = recordings.program();
        let layouts = Layouts::new(&program, recordings.units.iter().map(|(hash, unit)| (*hash, unit)));
        let jobs = Events::of_runs(&recordings.runs, &layouts, &view);
        let pcfg = Pcfg::new(&program, view.clone(), &Events::seen(&jobs, &view)).unwrap();
        for events in &jobs {
            let (fast, slow) = (Coverage::of(&pcfg, events), reference::coverage(&pcfg, events));
            assert!(slow.elements().count() > 0);
            for criterion in criteria::ALL {
                let (fast, slow) = (fast.covered(&pcfg, &[criterion]), slow.covered(&pcfg, &[criterion]));
                let (only_fast, only_slow) =
                    (Vec::from_iter(fast.difference(&slow)), Vec::from_iter(slow.difference(&fast)));
                assert!(
                    fast == slow,
                    "{}: only the probes have {only_fast:?}, only the paths {only_slow:?}",
                    criterion.name
                );
            }
        }
    }
}

/// Covered, and all.
pub fn counts(report: &Value, criterion: &str) -> (u64, u64) {
    let count = |status: &str| report["criteria"][criterion][status].as_u64().unwrap();
    (count("covered"), count("covered") + count("uncovered") + count("infeasible"))
}

pub fn covered(elements: &[Value]) -> Vec<Value> {
    elements.iter().filter(|element| element["status"] == "covered").cloned().collect()
}

/// The lines of `source` that have the comment `@mark`.
pub fn marked(source: &str, mark: &str) -> BTreeSet<u64> {
    (1..)
        .zip(source.lines())
        .filter(|(_, line)| line.contains(&format!("/* @{mark} */")))
        .map(|(number, _)| number)
        .collect()
}

/// An end as `mark/rank#iteration`, by its line's `@mark` or else by its number.
pub fn name(source: &str, end: &Value) -> String {
    let line = end["line"].as_u64().unwrap();
    let mark =
        source.lines().nth(line as usize - 1).and_then(|text| text.split_once("/* @")?.1.split(' ').next());
    let part = |key: &str, sign: &str| end.get(key).map(|value| format!("{sign}{value}")).unwrap_or_default();
    mark.map_or(line.to_string(), String::from) + &part("rank", "/") + &part("iteration", "#")
}

/// Each element as the names of these of its ends.
pub fn names(source: &str, elements: &[Value], ends: &[&str]) -> BTreeSet<String> {
    elements
        .iter()
        .map(|element| Vec::from_iter(ends.iter().map(|end| name(source, &element[end]))).join(" "))
        .collect()
}

pub fn set<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
    names.map(String::from).into()
}
