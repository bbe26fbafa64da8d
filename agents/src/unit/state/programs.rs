//! Finds the programs that the user has run and that hold the files under test, and invocations that cover their
//! functions.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use vali_elem::{Pcfg, View, criteria};
use vali_eval::Layouts;
use vali_exec::{Executable, Invocation, Launcher, Store, Suppressions};
use vali_front::compile_db::BuildSettings;
use vali_instrument::variants::ProgramBuild;
use vali_model::{Function, FunctionId, Program, Unit, UnitHash};

use crate::engine::budget::Budget;
use crate::program::{self, Case, cases_in};
use crate::unit::run::jobs::Rules;

/// State is taken from at most so many programs, the latest first.
const MAX_PROGRAMS: usize = 8;
/// The search for invocations gets half the budget of each function, for at most so many functions.
const MAX_BUDGETS: usize = 10;
/// A run on more ranks than this is not repeated as it is.
const MAX_RANKS: u32 = 16;

/// The part of a request that recording depends on.
pub struct StateRequest<'a> {
    pub rules: &'a Rules,
    pub store: &'a Store,
    pub suppressions: &'a Suppressions,
    /// The folder of tests, which may have cases.
    pub out: &'a Path,
    /// The rank counts that a test may have.
    pub ranks: &'a RangeInclusive<u32>,
    /// The budget of one function.
    pub budget: Budget,
    pub seed: u64,
    /// The arguments that the search never alters, and those that it never adds.
    pub keep: &'a [String],
    pub never: &'a [String],
    pub progress: &'a (dyn Fn(&str) + Sync),
}

pub struct RecordedProgram {
    executable: Executable,
    pub units: Vec<(UnitHash, Unit)>,
    pub build: ProgramBuild,
    /// The folder that it ran in, and its latest invocation.
    pub folder: PathBuf,
    pub invocation: Invocation,
}

/// The program and its units, if it has a function of one of `files`.
fn open_if_it_holds(path: &Path, files: &[PathBuf]) -> Option<(Executable, Vec<(UnitHash, Unit)>)> {
    let executable = Executable::any(path).ok()?;
    let units = executable.units().ok()?;
    let mut functions = units.iter().flat_map(|(_, unit)| &unit.functions);
    functions
        .any(|function| files.iter().any(|file| *file == Path::new(&function.files[0])))
        .then_some((executable, units))
}

impl RecordedProgram {
    /// The programs of the store's runs and of the folder's cases that have a function of `files`, whose paths are
    /// canonical. One that can't be built again gets a warning instead.
    pub fn all(
        request: &StateRequest,
        files: &[PathBuf],
        warnings: &mut Vec<String>,
    ) -> Vec<RecordedProgram> {
        let opened = RefCell::new(HashMap::new());
        let is_wanted = |path: &Path| {
            opened
                .borrow_mut()
                .entry(path.to_owned())
                .or_insert_with(|| open_if_it_holds(path, files))
                .is_some()
        };
        let mut starts = Vec::new();
        for (path, folder) in request.store.recorded_programs(&is_wanted) {
            let latest = request.store.invocations_of(&path, &folder).into_iter().next();
            starts.extend(latest.map(|invocation| (path, folder, invocation)));
        }
        for case in cases_in(request.out).unwrap_or_default().iter().filter_map(|path| Case::read(path).ok())
        {
            let path = vali_front::canonical(&case.program);
            if case.exit == Some(0) && is_wanted(&path) {
                starts.push((path, case.folder, case.invocation));
            }
        }
        let mut programs = Vec::new();
        for (path, folder, mut invocation) in starts {
            // Each program is taken out here, so only its first start counts.
            let Some((executable, units)) = opened.borrow_mut().remove(&path).flatten() else { continue };
            if invocation.ranks > MAX_RANKS.max(*request.ranks.end()) {
                invocation.ranks = *request.ranks.end();
            }
            invocation.threads = Some(1);
            match ProgramBuild::of(&executable.path, &executable.libraries) {
                Ok(build) => programs.push(RecordedProgram { executable, units, build, folder, invocation }),
                Err(error) => warnings.push(format!("no state is taken from real runs: {error:#}")),
            }
            if programs.len() == MAX_PROGRAMS {
                break;
            }
        }
        programs
    }

    /// `settings`, with the commands that built `programs` where the user has given no compilation database.
    pub fn with_their_commands(programs: &[RecordedProgram], settings: &BuildSettings) -> BuildSettings {
        let commands = programs.iter().flat_map(|program| {
            program.units.iter().filter_map(|(hash, _)| Some(program.build.unit(*hash).ok()?.command()))
        });
        let libraries = programs.first().map(|program| program.build.system_libraries());
        settings.or_recorded(commands.collect(), libraries.unwrap_or_default())
    }

    pub fn name(&self) -> String {
        self.executable.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub fn has(&self, is_wanted: &dyn Fn(&Function) -> bool) -> bool {
        self.units.iter().flat_map(|(_, unit)| &unit.functions).any(is_wanted)
    }

    /// Varies the user's invocations as `vali gen` does for a program, toward the branches of `functions`.
    /// `model` is that of this program.
    pub fn invocations_for(
        &self,
        request: &StateRequest,
        model: &Program,
        functions: HashSet<FunctionId>,
    ) -> Result<Vec<Invocation>> {
        let layouts = Layouts::new(model, self.units.iter().map(|(hash, unit)| (*hash, unit)));
        let pcfg =
            Pcfg::new(model, View { context: 0, proof_budget: 0, ..View::default() }, &HashSet::new())?;
        let shares = functions.len().min(MAX_BUDGETS);
        let given = self.invocation.ranks;
        let has_mpi = model.images.iter().any(|image| image.mpi.is_some());
        let ranks = if has_mpi {
            given.min(*request.ranks.start())..=given.max(*request.ranks.end())
        } else {
            given..=given
        };
        let rules = request.rules;
        let search = program::Request {
            campaign: &rules.campaign,
            executable: &self.executable,
            launcher: Launcher::named_or_found(rules.launcher.clone(), &self.executable, *ranks.end())?,
            folder: self.folder.clone(),
            start: self.invocation.clone(),
            ranks,
            threads: 1..=1,
            keep: request.keep,
            never: request.never,
            same_across: &[],
            has_feedback: true,
            criteria: &[criteria::FUNCTIONS, criteria::BRANCHES],
            budget: Budget {
                time: request.budget.time.map(|time| time / 2 * shares as u32),
                runs: request.budget.runs.map(|runs| runs.saturating_mul(shares)),
            },
            timeout: None,
            memory: None,
            seed: request.seed,
            out: std::path::absolute(request.out).context("cannot find the working folder")?,
            name: None,
            store: request.store,
            suppressions: request.suppressions,
            model: None,
            replies_per_question: 1,
        };
        let name = self.name();
        let mut report = |progress: program::Progress| {
            (request.progress)(&format!("varying the input of {name}: run {}", progress.runs))
        };
        program::invocations_covering(search, &pcfg, &layouts, functions, &mut report)
    }
}
