//! Builds the variant of a program that has the recorder, and runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectSymbol};
use rayon::prelude::*;
use tempfile::TempDir;
use vali_eval::{Ending, Schedule};
use vali_exec::{Executable, Invocation, Launcher, Limits, ResultFile, TrialRunner};
use vali_front::compiler::failure_line;
use vali_instrument::variants::UnitBuild;
use vali_model::UnitHash;

use super::debug_entries::{self, Entries};
use super::defaults::{self, ChangedDefault, OptionNames, Sites, UnitDefaults};
use super::edits::{self, Edit};
use super::hooks::{self, Hooking, Hooks};
use super::log::Log;
use super::programs::{RecordedProgram, StateRequest};
use super::types::ProgramTypes;
use super::{debug_types, mpi_wrappers};
use crate::unit::build::preamble::HomeUnit;

const SOURCE: &str = concat!(
    include_str!("../../../harness/vali_mpi_handles.h"),
    include_str!("../../../recorder/basics.h"),
    include_str!("../../../recorder/heap.h"),
    include_str!("../../../recorder/calls.h"),
    include_str!("../../../recorder/image.h"),
    include_str!("../../../recorder/mpi.h"),
    include_str!("../../../recorder/datatypes.h"),
    include_str!("../../../recorder/clocks.h"),
    include_str!("../../../recorder/defaults.h"),
    include_str!("../../../recorder/hooks.h"),
    include_str!("../../../recorder/accesses.h"),
);
/// The functions that [`SOURCE`] wraps itself.
const WRAPPED: [&str; 6] = ["memcpy", "memmove", "memset", "memcmp", "_Znwm", "_Znam"];
/// Without optimisation, every access that the source makes is seen, and every argument has its place on the stack.
const OPTIONS: [&str; 6] =
    ["-O0", "-gdwarf-4", "-g2", "-fno-sanitize=all", "-fsanitize=thread", "-fno-omit-frame-pointer"];
const GCC_OPTIONS: [&str; 1] = ["-femit-class-debug-always"];
/// clang would otherwise leave out a read that a write of the same place follows.
const CLANG_OPTIONS: [&str; 3] = ["-fstandalone-debug", "-mllvm", "-tsan-instrument-read-before-write"];
/// A variable that is never set then holds a value that no test reproduces, so no result that copies it is asserted. Older
/// compilers lack the option.
const FILLING_OPTION: &str = "-ftrivial-auto-var-init=pattern";
/// How long one run of the variant may take, if the budget sets no longer time.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// What compiling one unit has shown.
struct CompiledUnit {
    object: PathBuf,
    has_mpi: bool,
    is_cxx: bool,
    /// The functions that it has hooks for, by their numbers.
    functions: Vec<usize>,
    directives: Vec<String>,
    defaults: UnitDefaults,
}

/// What one run of the variant is given.
#[derive(Clone, Debug)]
pub struct RecordedRun {
    pub invocation: Invocation,
    pub changed_defaults: Vec<ChangedDefault>,
}

impl RecordedRun {
    /// Such as "`block_size` as 2 instead of 1".
    pub fn changes_in_words(&self) -> String {
        let change = |ChangedDefault { name, default, value, .. }: &ChangedDefault| {
            format!("`{name}` as {value} instead of {default}")
        };
        Vec::from_iter(self.changed_defaults.iter().map(change)).join(", and ")
    }
}

pub struct LoggedRun {
    pub log: Log,
    pub has_passed: bool,
    pub elapsed: Duration,
}

pub struct Recorder {
    /// It is dropped first, which stops the trials before their program is removed.
    trials: TrialRunner,
    time_limit: Duration,
    /// The variant's file.
    bytes: Vec<u8>,
    pub types: ProgramTypes,
    /// The first unit that holds each function, by the function's number.
    pub home_units: BTreeMap<usize, HomeUnit>,
    /// The options whose defaults a run may change.
    pub defaults: UnitDefaults,
    _scratch: TempDir,
}

/// Compiles a unit with as many hooks and changeable defaults as it takes.
fn compile(
    unit: UnitBuild,
    all_hooks: &BTreeMap<usize, Hooks>,
    option_names: &OptionNames,
    filling: Option<&str>,
    object: PathBuf,
) -> Result<CompiledUnit> {
    let source = unit.compilation().preprocess()?;
    let (functions, hooks): (Vec<usize>, Vec<&Hooks>) =
        all_hooks.iter().filter(|(_, hooks)| hooks.body_in(&source).is_some()).unzip();
    let bodies = Vec::from_iter(hooks.iter().filter_map(|hooks| hooks.body_in(&source)));
    let mut options =
        [&OPTIONS[..], if source.dialect.is_clang { &CLANG_OPTIONS } else { &GCC_OPTIONS }].concat();
    options.extend(filling);
    options.extend((!hooks.is_empty()).then_some("-fsanitize-coverage=trace-pc"));
    let compile_with = |hooking: Hooking, sites: &Sites| {
        let declarations = Edit::insertion(source.top, defaults::DECLARATIONS.concat() + hooks::DECLARATIONS);
        let all =
            [declarations].into_iter().chain(hooks::edits(&source, &hooks, hooking)).chain(sites.edits());
        unit.compile_text(&edits::apply(&source.compilable, all.collect()), &options, &object)
    };
    let mut error = String::new();
    for hooking in [Hooking::ArgumentsAndResults, Hooking::Arguments, Hooking::Nothing] {
        let mut sites = Sites::find(&source, option_names, &bodies);
        let mut output = compile_with(hooking, &sites)?;
        while !output.status.success() && sites.drop_blamed(&String::from_utf8_lossy(&output.stderr)) {
            tracing::debug!("a unit does not compile with all its defaults: {}", failure_line(&output));
            output = compile_with(hooking, &sites)?;
        }
        if output.status.success() {
            let last_include = source.directives.iter().rposition(|line| line.starts_with("#include"));
            let directives = source.directives[..last_include.map_or(0, |last| last + 1)].to_vec();
            return Ok(CompiledUnit {
                object,
                has_mpi: source.has_mpi,
                is_cxx: source.dialect.cxx > 0,
                functions,
                directives,
                defaults: sites.defaults,
            });
        }
        error = failure_line(&output);
        tracing::debug!("a unit does not compile with the hooks of {hooking:?}: {error}");
        if hooks.is_empty() || vali_exec::interrupted().is_some() {
            break;
        }
    }
    bail!("{error}")
}

/// The names that an object leaves to the linker, and those that it defines.
fn symbols_of(object: &Path) -> Result<[BTreeSet<String>; 2]> {
    let bytes = std::fs::read(object)?;
    let file = object::File::parse(&*bytes)?;
    let names = |is_undefined: bool| {
        let symbols =
            file.symbols().filter(|symbol| symbol.is_global() && symbol.is_undefined() == is_undefined);
        symbols.filter_map(|symbol| symbol.name().ok()).map(String::from).collect()
    };
    Ok([names(true), names(false)])
}

/// Compiles the recorder like one of `units`, and returns the words that link it in.
fn recorder_words(units: &[(UnitHash, UnitBuild, CompiledUnit)], scratch: &Path) -> Result<Vec<OsString>> {
    let (_, like, compiled) =
        units.iter().max_by_key(|(_, _, compiled)| compiled.has_mpi).context("it has no units")?;
    let mut called = BTreeSet::new();
    for (_, _, unit) in units {
        let [undefined, defined] = symbols_of(&unit.object)?;
        ensure!(!defined.contains("malloc"), "it has a `malloc` of its own");
        called.extend(undefined);
    }
    let wrappers =
        called.iter().filter_map(|name| Some((&**name, mpi_wrappers::wrapper(name, compiled.has_mpi)?)));
    let (names, wrappers): (Vec<&str>, String) = wrappers.unzip();
    let mut options =
        vec!["-O2", "-fno-sanitize=all", if compiled.is_cxx { "-std=gnu++14" } else { "-std=gnu11" }];
    options.extend(compiled.has_mpi.then_some("-DVALI_RECORDS_MPI"));
    let object = scratch.join("recorder.o");
    like.compile_support(&format!("{SOURCE}{wrappers}"), &options, &object)?;
    let wraps = WRAPPED.into_iter().chain(names).map(|name| format!("-Wl,--wrap={name}").into());
    // At a fixed address, the addresses in the program are those of its debug information.
    Ok([object.into(), "-no-pie".into()].into_iter().chain(wraps).collect())
}

impl Recorder {
    /// `hooks` are those of the functions under test, by their numbers.
    pub fn build(
        request: &StateRequest,
        program: &RecordedProgram,
        hooks: &BTreeMap<usize, Hooks>,
        option_names: &OptionNames,
    ) -> Result<Recorder> {
        let campaign = &request.rules.campaign;
        let scratch = campaign.scratch(None)?;
        let first_unit = program.units.iter().find_map(|(hash, _)| program.build.unit(*hash).ok());
        let takes_filling = |unit: &UnitBuild| {
            unit.compile_support("int vali_probe;", &[FILLING_OPTION], &scratch.path().join("probe.o"))
                .is_ok()
        };
        let filling = first_unit.filter(takes_filling).map(|_| FILLING_OPTION);
        let compile = |(hash, unit): &(UnitHash, vali_model::Unit)| {
            let build = program
                .build
                .unit(*hash)
                .with_context(|| format!("{} can't be compiled again", unit.source))?;
            let compiled = compile(
                build,
                hooks,
                option_names,
                filling,
                scratch.path().join(format!("{:016x}.o", hash.0)),
            );
            Ok((*hash, build, compiled.with_context(|| format!("{} does not compile again", unit.source))?))
        };
        let distinct = BTreeMap::from_iter(program.units.iter().map(|unit| (unit.0, unit)));
        let units = distinct.into_par_iter().map(|(_, unit)| compile(unit)).collect::<Result<Vec<_>>>()?;
        let objects = units.iter().map(|(hash, _, compiled)| (*hash, compiled.object.clone())).collect();
        let path = program.build.link_as_one_file(
            &objects,
            recorder_words(&units, scratch.path())?,
            scratch.path(),
        )?;

        let mut home_units = BTreeMap::new();
        let mut defaults = UnitDefaults::default();
        for (_, build, compiled) in &units {
            defaults.add(&compiled.defaults);
            for function in &compiled.functions {
                let source = vali_front::canonical(&build.compilation().file);
                home_units
                    .entry(*function)
                    .or_insert(HomeUnit { source, directives: compiled.directives.clone() });
            }
        }
        let bytes = std::fs::read(&path)?;
        let file = object::File::parse(&*bytes)?;
        let types = debug_types::read(&Entries::read(&debug_entries::sections(&file)?)?, &file);
        let executable = Executable::any(&path)?;
        let launcher =
            Launcher::named_or_found(request.rules.launcher.clone(), &executable, *request.ranks.end())?;
        let trials = TrialRunner::new(
            campaign,
            &executable,
            launcher,
            &program.folder,
            &program.invocation,
            request.out,
        )?;
        let time_limit = request.budget.time.unwrap_or_default().max(TIME_LIMIT);
        Ok(Recorder { trials, time_limit, bytes, types, home_units, defaults, _scratch: scratch })
    }

    /// Gives a function that finds the file and the line of the instruction at an address.
    pub fn line_finder(&self) -> Result<impl Fn(u64) -> Option<(PathBuf, u32)>> {
        let lines =
            addr2line::Context::from_dwarf(debug_entries::sections(&object::File::parse(&*self.bytes)?)?)?;
        Ok(move |address: u64| {
            let location = lines.find_location(address).ok()??;
            Some((vali_front::canonical(location.file?.as_ref()), location.line?))
        })
    }

    /// Runs the variant with one thread. Without `captured`, that is a survey. With it, the run logs the memory of the
    /// calls with these positions of instances and these numbers. A run that fails has logged the calls before that.
    /// `time_limit` can only shorten the usual one.
    pub fn run(
        &self,
        run: &RecordedRun,
        captured: Option<&BTreeSet<(usize, u64)>>,
        time_limit: Option<Duration>,
    ) -> Result<LoggedRun> {
        let entry = |(position, instance): (usize, &super::types::Instance)| {
            let calls = captured.into_iter().flat_map(|calls| calls.range((position, 0)..(position + 1, 0)));
            let numbers: String = calls.map(|(_, number)| format!(" {number}")).collect();
            format!("{} {}{numbers};", instance.code.start, instance.code.end)
        };
        let limits = Limits {
            time: Some(self.time_limit.min(time_limit.unwrap_or(Duration::MAX))),
            ..Limits::default()
        };
        let invocation = Invocation { threads: Some(1), ..run.invocation.clone() };
        let mut job = self.trials.job_spec(&invocation, &Schedule::default(), limits);
        job.result_file = Some(ResultFile { variable: "VALI_STATE_LOG", prefix: "" });
        job.environment
            .push(("VALI_STATE_PLAN", self.types.instances.iter().enumerate().map(entry).collect()));
        job.environment.push(("VALI_STATE_DEFAULTS", ChangedDefault::variable(&run.changed_defaults)));
        job.environment.extend(captured.map(|_| ("VALI_STATE_CAPTURES", "1".into())));
        let trial = self.trials.run_spec(&job, None)?;
        ensure!(vali_exec::interrupted().is_none(), "interrupted");
        tracing::debug!(
            "the recorded run of {:?} ends with {:?}: {}",
            invocation.arguments,
            trial.ending,
            trial.stderr
        );
        Ok(LoggedRun {
            has_passed: trial.ending == Ending::Exited(0) && trial.violation.is_none(),
            elapsed: trial.elapsed,
            log: Log::read(&trial.result.unwrap_or_default()),
        })
    }
}
