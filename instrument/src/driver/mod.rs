//! Runs a compiler command so that it gives the same messages and status, and instrumented code.
//!
//! The user's command runs as it is, for its diagnostics, dependency files and status. Alongside, each
//! C or C++ file is compiled with probes, and those objects then take the place of the plain ones.

mod mpi_flags;
mod object;
mod sanitizer;
mod shim;
mod single_pass;
mod unmeasured;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result};

pub use shim::is_cache_empty;

use object::Build;
use vali_front::Selection;
use vali_front::arguments::{Arguments, Role};
use vali_front::{Compiler, Language, compiler, interruption, on_large_stack};

/// Returns the compiler's exit status. `warn` is told of files that are compiled without probes.
pub fn compile(language: Language, words: &[OsString], warn: &mut dyn FnMut(String)) -> Result<u8> {
    let mut words = words.to_vec();
    let (compiler, language) = Compiler::take_from(&mut words, language)
        .unwrap_or_else(|| (Compiler::from_environment(language), language));
    let arguments = Arguments::parse(&words, language == Language::Cxx);
    interruption::watch(arguments.outputs()).context("cannot watch for signals")?;
    let status = run(&compiler, &arguments, &words, warn);
    // A compiler that the signal has ended has failed, but that is not how this process is to end.
    interruption::unless_interrupted(|| status)
}

fn run(
    compiler: &Compiler,
    arguments: &Arguments,
    words: &[OsString],
    warn: &mut dyn FnMut(String),
) -> Result<u8> {
    let mut plain = compiler.command();
    if Compiler::is_nested() || arguments.has(Role::NoCode) || arguments.is_trial() {
        let child = interruption::unless_interrupted(|| plain.args(words).spawn());
        return Ok(exit_code(child.with_context(|| compiler.not_found())?.wait()?));
    }

    let selection = Selection::from_environment()?;
    let is_sanitized = sanitizer::is_wanted()?;
    let mut shim = if arguments.links() { shim::link_arguments(compiler, arguments)? } else { Vec::new() };
    if is_sanitized && arguments.links() {
        shim.extend(sanitizer::link_arguments(compiler, arguments)?);
    }
    let scratch = interruption::scratch_folder("vali-cc-", &std::env::temp_dir())
        .context("cannot create a temporary folder")?;
    let input =
        arguments.sources().any(|(_, path, _)| path == Path::new("-")).then(|| scratch.path().join("input"));
    if let Some(input) = &input {
        std::io::copy(&mut std::io::stdin(), &mut File::create(input)?)
            .context("cannot read standard input")?;
        plain.stdin(File::open(input)?);
    }
    let is_single_pass = single_pass::applies(arguments)?;
    let build = Build {
        compiler,
        arguments,
        selection: &selection,
        input: input.as_deref(),
        is_sanitized,
        writes_dependencies: is_single_pass,
    };
    let note = |index: usize, reason: &str| {
        let folder = scratch.path().join(format!("note-{index}"));
        Some((index, build.note(arguments.0[index].path(), reason, &folder)?))
    };
    let reasons = arguments.0.iter().map(unmeasured::reason).enumerate();
    let mut notes = BTreeMap::from_iter(reasons.filter_map(|(index, reason)| note(index, reason?)));
    // A link may run twice, but a pipe can be read only once.
    let mut replaced = BTreeMap::new();
    for (index, pipe) in
        arguments.0.iter().enumerate().filter(|(_, input)| unmeasured::is_piped_source(input))
    {
        if arguments.links() && arguments.sources().next().is_some() {
            let object = scratch.path().join(format!("piped-{index}.o"));
            let status = build.compile_plain(pipe, &object)?;
            if !status.success() {
                return Ok(exit_code(status));
            }
            replaced.insert(index, object);
        }
    }
    let words = &if replaced.is_empty() { words.to_vec() } else { with_objects(arguments, &replaced, true) };
    let linked_notes = notes.values().filter(|_| arguments.links()).map(|note| &note.path);
    plain.args(&shim).args(linked_notes).args(words);
    let mut start_plain =
        || interruption::unless_interrupted(|| plain.spawn()).with_context(|| compiler.not_found());
    let mut child = (!is_single_pass).then(&mut start_plain).transpose()?;
    let instrument = |(index, path, language): (usize, &Path, Language)| {
        (index, on_large_stack(|| build.object(path, language, &scratch.path().join(index.to_string()))))
    };
    let built = Vec::from_iter(arguments.sources().map(instrument));
    if child.is_none() && built.iter().any(|(_, result)| result.is_err()) {
        child = Some(start_plain()?);
    }
    let status = child.map(|mut child| child.wait()).transpose()?;
    if let Some(failure) = status.filter(|status| !status.success()) {
        return Ok(exit_code(failure));
    }

    // What fails after a signal has failed because of it, and is worth no warning.
    let mut objects = interruption::unless_interrupted(BTreeMap::new);
    let mut has_failures = false;
    for (index, result) in built {
        let trouble =
            result.as_ref().map_or_else(|error| Some(format!("{error:#}")), |object| object.refusal.clone());
        trouble.iter().for_each(|trouble| {
            warn(format!("{} is not measured: {trouble}", arguments.0[index].path().display()))
        });
        match result {
            Ok(object) => _ = objects.insert(index, object),
            Err(error) => {
                has_failures = true;
                notes.extend(note(index, &format!("it does not compile with probes: {error:#}")));
            }
        }
    }
    if arguments.has(Role::CompileOnly) {
        for (index, object) in &objects {
            let output = arguments.object_of(arguments.0[*index].path());
            if output.is_file() || status.is_none() {
                build
                    .install(object, &output)
                    .with_context(|| format!("cannot write {}", output.display()))?;
            }
        }
        for (index, note) in &notes {
            let source = arguments.0[*index].path();
            let output = arguments.object_of(source);
            if output.is_file()
                && let Err(error) = unmeasured::attach(note, &output)
            {
                warn(format!("{} is not measured, and reports cannot name it: {error:#}", source.display()));
            }
        }
    } else if !objects.is_empty() || (has_failures && input.is_none()) {
        let notes = notes.values().map(|note| &note.path);
        replaced.extend(objects.into_iter().map(|(index, object)| (index, object.path)));
        let output = compiler.quietly(|command| {
            command.args(&shim).args(notes).args(with_objects(arguments, &replaced, false))
        })?;
        if output.status.success() && status.is_none() {
            std::io::stdout().write_all(&output.stdout)?;
            std::io::stderr().write_all(&output.stderr)?;
        } else if !output.status.success() {
            let status = status.map_or_else(|| anyhow::Ok(start_plain()?.wait()?), Ok)?;
            if !status.success() {
                return Ok(exit_code(status));
            }
            warn(format!(
                "the program is not measured, since it does not link with probes: {}",
                compiler::complaint(&output)
            ));
            let input = input.map(File::open).transpose()?.map_or(Stdio::null(), Stdio::from);
            return Ok(exit_code(
                compiler.quietly(|command| command.args(&shim).args(words).stdin(input))?.status,
            ));
        }
    }
    Ok(0)
}

fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// The link command with `objects` in the place of their sources. The options for warnings and dependency
/// files stay only with `keeps_report_options`.
fn with_objects(
    arguments: &Arguments,
    objects: &BTreeMap<usize, PathBuf>,
    keeps_report_options: bool,
) -> Vec<OsString> {
    let mut words = Vec::new();
    for (index, argument) in arguments
        .0
        .iter()
        .enumerate()
        .filter(|(_, argument)| keeps_report_options || argument.role != Role::Report)
    {
        match (objects.get(&index), &argument.language) {
            (Some(object), Some(language)) => {
                words.extend(["-x".into(), "none".into(), object.into(), "-x".into(), language.clone()])
            }
            (Some(object), None) => words.push(object.into()),
            (None, _) => words.extend(argument.words.iter().cloned()),
        }
    }
    words
}
