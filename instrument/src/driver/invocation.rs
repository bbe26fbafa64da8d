//! The steps of one `vali-cc` command: start the user's own compile, build the probed objects meanwhile, and
//! then either put them over the plain objects (with `-c`) or link again with them. Whenever probes fail, the
//! user gets a warning and the plain result.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result};
use vali_front::arguments::{Arguments, Role};
use vali_front::{Compiler, Language, Preprocessed, Selection, compiler, interruption, on_large_stack};

use super::object::{self, Build, Object};
use super::object_cache::{self, Entry, ObjectCache};
use super::process::{ShownCommand, exit_code, start};
use super::{other_sources, placeholders, records, sanitizer, shim, single_pass};
use crate::link_order::with_runtime;

/// A value for some of the command's input files, by the index of each among the arguments.
type ByInput<T> = BTreeMap<usize, T>;

/// Runs the compiler with the arguments `words`, and gives its exit status. `warn` is told of files that are
/// compiled without probes.
pub fn compile(language: Language, words: &[OsString], warn: &mut dyn FnMut(String)) -> Result<u8> {
    let mut words = words.to_vec();
    let (compiler, language) = Compiler::take_from(&mut words, language)
        .unwrap_or_else(|| (Compiler::from_environment(language), language));
    let arguments = Arguments::parse(&words, language == Language::Cxx);
    interruption::watch(arguments.outputs()).context("cannot watch for signals")?;
    let status = run(&compiler, &arguments, words, warn);
    // If a signal ended the compiler, this process must die of that signal too, rather than report a failure.
    interruption::unless_interrupted(|| status)
}

fn run(
    compiler: &Compiler,
    arguments: &Arguments,
    words: Vec<OsString>,
    warn: &mut dyn FnMut(String),
) -> Result<u8> {
    if let Some(reason) = reason_to_pass_through(arguments) {
        tracing::debug!("the command gets no probes: {reason}");
        return Ok(exit_code(start(compiler, compiler.command().args(words))?.wait()?));
    }
    let selection = Selection::from_environment()?;
    let is_sanitized = sanitizer::is_wanted()?;
    let mut runtime_arguments = Vec::new();
    if arguments.links() {
        runtime_arguments = shim::link_arguments(compiler, arguments)?;
        if is_sanitized {
            runtime_arguments.extend(sanitizer::link_arguments(compiler, arguments)?);
        }
    }
    let scratch = interruption::scratch_folder("vali-cc-", &std::env::temp_dir())
        .context("cannot create a temporary folder")?;
    let input = save_standard_input(arguments, scratch.path())?;
    let is_single_pass = single_pass::is_wanted()? && single_pass::is_possible(arguments);
    let cache = ObjectCache::for_command(arguments)?;
    let build = Build {
        compiler,
        arguments,
        selection: &selection,
        input: input.as_deref(),
        is_sanitized,
        writes_dependencies: is_single_pass || cache.is_some(),
    };
    let invocation = CompilerCommand {
        build,
        is_single_pass,
        scratch: scratch.path(),
        words,
        runtime_arguments: runtime_arguments.clone(),
        placeholders: ByInput::new(),
        piped_objects: ByInput::new(),
        warn,
    };
    let status = invocation.run(cache.as_ref())?;
    if status == 0
        && let Err(error) = records::append_to_output(compiler, arguments, runtime_arguments)
    {
        tracing::debug!("the program has no record of its link, so it can't be mutated: {error:#}");
    }
    Ok(status)
}

/// Why the command is to run as it is, with nothing added.
fn reason_to_pass_through(arguments: &Arguments) -> Option<&'static str> {
    if Compiler::is_nested() {
        Some("vali-cc itself has started it")
    } else if arguments.has(Role::NoCode) {
        Some("it makes neither an object nor a program")
    } else if arguments.is_compiler_check() {
        Some("a build system is trying out the compiler")
    } else {
        None
    }
}

/// If standard input is a source, copies it to a file, since it is read more than once.
fn save_standard_input(arguments: &Arguments, scratch: &Path) -> Result<Option<PathBuf>> {
    if arguments.sources().all(|(_, path, _)| path != Path::new("-")) {
        return Ok(None);
    }
    let copy = scratch.join("input");
    std::io::copy(&mut std::io::stdin(), &mut File::create(&copy)?).context("cannot read standard input")?;
    Ok(Some(copy))
}

/// One command that compiles or links. The *plain* command is the user's own, without probes.
struct CompilerCommand<'a> {
    build: Build<'a>,
    /// The plain command runs only after a failure; see `single_pass`.
    is_single_pass: bool,
    scratch: &'a Path,
    /// The arguments of the plain command.
    words: Vec<OsString>,
    /// What links in vali's runtime, if the command links.
    runtime_arguments: Vec<OsString>,
    /// For each source that can't be measured, an object whose model says so; see `placeholders`.
    placeholders: ByInput<Object>,
    /// The plain objects of the sources that came from pipes.
    piped_objects: ByInput<PathBuf>,
    warn: &'a mut dyn FnMut(String),
}

/// The one source of a command whose result the cache may keep.
struct CachedSource {
    /// Its index among the arguments.
    index: usize,
    preprocessed: Preprocessed,
    key: u128,
}

impl CompilerCommand<'_> {
    fn run(mut self, cache: Option<&ObjectCache>) -> Result<u8> {
        let arguments = self.build.arguments;
        let cached = cache.and_then(|cache| Some((cache, self.cached_source()?)));
        if let Some((cache, source)) = &cached
            && let Some(entry) = cache.find(source.key)
        {
            return self.install_cached(source.index, &entry).map(|()| 0);
        }
        for (index, argument) in arguments.0.iter().enumerate() {
            if let Some(reason) = other_sources::reason_not_to_measure(argument) {
                self.add_placeholder(index, reason);
            }
        }
        if let Some(failure) = self.compile_piped_sources()? {
            return Ok(exit_code(failure));
        }

        let start_plain = || self.start_plain(cached.is_some());
        let mut plain = if self.is_single_pass { None } else { Some(start_plain()?) };
        let results = self.compile_with_probes(cached.as_ref().map(|(_, source)| &source.preprocessed));
        let has_failures = results.values().any(Result::is_err);
        // The error may be the user's own, and then only the plain command can show it properly.
        if plain.is_none() && has_failures {
            plain = Some(start_plain()?);
        }
        let has_run_plain = plain.is_some();
        let (status, diagnostics) = plain.map(ShownCommand::wait).transpose()?.unwrap_or_default();
        if !status.success() {
            return Ok(exit_code(status));
        }

        // What fails after a signal has failed because of it, and is worth no warning.
        interruption::unless_interrupted(|| ());
        let objects = self.warn_of_failures(results);
        if arguments.has(Role::CompileOnly) {
            self.install(&objects, has_run_plain)?;
        } else if !objects.is_empty() || (has_failures && self.build.input.is_none()) {
            return self.link(objects, has_run_plain);
        }
        if let Some((cache, source)) = cached
            && let Some(object) = objects.get(&source.index).filter(|object| object.refusal.is_none())
            && let Err(error) = cache.store(source.key, object, diagnostics)
        {
            tracing::debug!("the object is not cached: {error:#}");
        }
        Ok(0)
    }

    /// If the command's one source can be preprocessed, gives that text with its key in the cache.
    fn cached_source(&self) -> Option<CachedSource> {
        let Build { compiler, arguments, .. } = self.build;
        let (index, path, language) = arguments.sources().next()?;
        let preprocessed =
            self.build.preprocessor(path).preprocess(path, language, &self.folder(index)).ok()?;
        let key = object_cache::key(compiler, arguments, &preprocessed, self.scratch)?;
        Some(CachedSource { index, preprocessed, key })
    }

    /// Finishes the command with what the cache has for the source at `index`.
    fn install_cached(&self, index: usize, entry: &Entry) -> Result<()> {
        let path = self.input_path(index);
        tracing::debug!("the cache has the object of {}", path.display());
        let (cached, output) = (self.folder(index).join("cached.o"), self.build.arguments.object_of(path));
        std::fs::write(&cached, &entry.object)?;
        std::io::stderr().write_all(&entry.diagnostics)?;
        object::replace(&output, &cached).with_context(|| format!("cannot write {}", output.display()))
    }

    /// The folder for the intermediate files of the source at `index`.
    fn folder(&self, index: usize) -> PathBuf {
        self.scratch.join(index.to_string())
    }

    fn input_path(&self, index: usize) -> &Path {
        self.build.arguments.0[index].path()
    }

    fn add_placeholder(&mut self, index: usize, reason: &str) {
        let source = self.input_path(index);
        match self.build.placeholder(source, reason, &self.scratch.join(format!("note-{index}"))) {
            Ok(Some(placeholder)) => _ = self.placeholders.insert(index, placeholder),
            Ok(None) => {}
            Err(error) => tracing::debug!("reports cannot name {}: {error:#}", source.display()),
        }
    }

    /// A link may run twice, but a pipe can be read only once. So this compiles each piped source first, and
    /// puts its object in its place. It gives the status of a compile that failed.
    fn compile_piped_sources(&mut self) -> Result<Option<ExitStatus>> {
        let arguments = self.build.arguments;
        if !arguments.links() || arguments.sources().next().is_none() {
            return Ok(None);
        }
        for (index, pipe) in
            arguments.0.iter().enumerate().filter(|(_, input)| other_sources::is_piped_source(input))
        {
            let object = self.scratch.join(format!("piped-{index}.o"));
            let status = self.build.compile_plain(pipe, &object)?;
            if !status.success() {
                return Ok(Some(status));
            }
            self.piped_objects.insert(index, object);
        }
        if !self.piped_objects.is_empty() {
            self.words = with_objects(arguments, &self.piped_objects, true);
        }
        Ok(None)
    }

    /// Starts the plain command. If it links, it gets the runtime and the placeholders too, since a command
    /// without sources is linked only this once.
    fn start_plain(&self, keeps_diagnostics: bool) -> Result<ShownCommand> {
        let mut command = self.build.compiler.command();
        if self.build.arguments.links() {
            command.args(self.placeholders.values().map(|placeholder| &placeholder.path));
        }
        command.args(with_runtime(&self.words, &self.runtime_arguments));
        if let Some(input) = self.build.input {
            command.stdin(File::open(input)?);
        }
        ShownCommand::start(self.build.compiler, &mut command, keeps_diagnostics)
    }

    /// `preprocessed` is the text of the command's one source, if that has been preprocessed already.
    fn compile_with_probes(&self, preprocessed: Option<&Preprocessed>) -> ByInput<Result<Object>> {
        let build = &self.build;
        let mut results = ByInput::new();
        for (index, path, language) in build.arguments.sources() {
            let folder = self.folder(index);
            let compile = || match preprocessed {
                Some(preprocessed) => build.object_of_preprocessed(preprocessed, path, language, &folder),
                None => build.object(path, language, &folder),
            };
            results.insert(index, on_large_stack(compile));
        }
        results
    }

    /// Warns of each source that is not measured, and gives the objects that were built. A source without an
    /// object gets a placeholder.
    fn warn_of_failures(&mut self, results: ByInput<Result<Object>>) -> ByInput<Object> {
        let mut objects = ByInput::new();
        for (index, result) in results {
            let warning =
                |reason: &str| format!("{} is not measured: {reason}", self.input_path(index).display());
            match result {
                Ok(object) => {
                    if let Some(warning) = object.refusal.as_deref().map(warning) {
                        (self.warn)(warning);
                    }
                    objects.insert(index, object);
                }
                Err(error) => {
                    let warning = warning(&format!("{error:#}"));
                    (self.warn)(warning);
                    self.add_placeholder(index, &format!("it does not compile with probes: {error:#}"));
                }
            }
        }
        objects
    }

    /// Finishes a command with `-c`. An output that the plain command did not leave as a regular file, such
    /// as `/dev/null`, stays as it is.
    fn install(&mut self, objects: &ByInput<Object>, has_run_plain: bool) -> Result<()> {
        let arguments = self.build.arguments;
        for (index, object) in objects {
            let output = arguments.object_of(self.input_path(*index));
            if output.is_file() || !has_run_plain {
                self.build
                    .install(object, &output)
                    .with_context(|| format!("cannot write {}", output.display()))?;
            }
        }
        for (index, placeholder) in &self.placeholders {
            let source = arguments.0[*index].path();
            let output = arguments.object_of(source);
            if output.is_file()
                && let Err(error) = placeholders::attach(placeholder, &output)
            {
                (self.warn)(format!(
                    "{} is not measured, and reports cannot name it: {error:#}",
                    source.display()
                ));
            }
        }
        Ok(())
    }

    /// Finishes a command that links, by linking with the probed `objects` in the place of their sources.
    fn link(&mut self, objects: ByInput<Object>, has_run_plain: bool) -> Result<u8> {
        let Build { compiler, arguments, input, .. } = self.build;
        let mut replacements = self.piped_objects.clone();
        replacements.extend(objects.into_iter().map(|(index, object)| (index, object.path)));
        let output = compiler.quietly(|command| {
            command.args(self.placeholders.values().map(|placeholder| &placeholder.path));
            command
                .args(with_runtime(&with_objects(arguments, &replacements, false), &self.runtime_arguments))
        })?;
        if output.status.success() {
            if !has_run_plain {
                std::io::stdout().write_all(&output.stdout)?;
                std::io::stderr().write_all(&output.stderr)?;
            }
            return Ok(0);
        }

        if !has_run_plain {
            let (status, _) = self.start_plain(false)?.wait()?;
            if !status.success() {
                return Ok(exit_code(status));
            }
        }
        let complaint = compiler::failure_line(&output);
        (self.warn)(format!("the program is not measured, since it does not link with probes: {complaint}"));
        // The failed link may have deleted the plain program.
        let input = input.map(File::open).transpose()?.map_or(Stdio::null(), Stdio::from);
        let relinked = compiler.quietly(|command| {
            command.args(with_runtime(&self.words, &self.runtime_arguments)).stdin(input)
        })?;
        Ok(exit_code(relinked.status))
    }
}

/// The link command with `objects` in the place of their sources. The options for warnings and dependency
/// files stay only with `keeps_report_options`.
fn with_objects(
    arguments: &Arguments,
    objects: &ByInput<PathBuf>,
    keeps_report_options: bool,
) -> Vec<OsString> {
    let mut words = Vec::new();
    for (index, argument) in arguments.0.iter().enumerate() {
        if argument.role == Role::Report && !keeps_report_options {
            continue;
        }
        match (objects.get(&index), &argument.language) {
            // An `-x` that is in force would make the compiler read the object as source.
            (Some(object), Some(language)) => {
                words.extend(["-x".into(), "none".into(), object.into(), "-x".into(), language.clone()])
            }
            (Some(object), None) => words.push(object.into()),
            (None, _) => words.extend(argument.words.iter().cloned()),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_replaces_its_source_outside_the_reach_of_a_language_option() {
        let words: Vec<OsString> =
            "-Wall -x c a.txt b.txt -o program".split(' ').map(OsString::from).collect();
        let objects = ByInput::from([(2, PathBuf::from("a.o"))]);
        let linked = with_objects(&Arguments::parse(&words, false), &objects, false);
        assert_eq!(linked.join(" ".as_ref()), "-x c -x none a.o -x c b.txt -o program");
    }
}
